"""Listens for calls, and turns failures into statuses."""

import logging
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import grpc

from nodegroups import BadConfiguration, Clock, CloudError, NodeGroupsError, OutcomeUnknown, Provider
from nodegroups._clock import SystemClock
from nodegroups.grpc._link import Address, MutualTls, read_pems
from nodegroups.grpc._service import Caller, NotKnown, Service
from nodegroups.grpc._status import CODES, ERROR_TRAILER
from nodegroups.grpc._wire import CALLS, SERVICE, WRITES, Message

_log = logging.getLogger("nodegroups.grpc")
_log.addHandler(logging.NullHandler())

_WORKERS = 64
_GRACE = 20
_LONGEST_DETAILS = 600  # characters; escaped, they must fit the 8 KiB that clients allow for trailers


class Server:
    """Serves `provider` in background threads, from now until `close`, which leaves the provider open.

    Whoever can connect can delete machines, so an `address` other than loopback needs `tls`, or else
    `insecure`. Port 0 picks a free port. Writes, failures and the provider's warnings go to the standard
    logger `nodegroups.grpc`.

    Raises:
        BadConfiguration: The address is unsafe, malformed or taken, or a TLS file is unusable.
    """

    address: str
    """Where it listens, as `HOST:PORT`."""

    def __init__(
        self,
        provider: Provider,
        address: str = "127.0.0.1:8086",
        *,
        tls: MutualTls | None = None,
        insecure: bool = False,
        clock: Clock | None = None,
    ) -> None:
        wanted = Address.parse(address)
        if not (wanted.is_loopback or tls or insecure):
            raise BadConfiguration(
                f"{address} is not a loopback address, and whoever can reach it could delete machines. "
                "Set up mutual TLS with --cert, --key and --cacert, or accept the risk with --insecure."
            )
        service = Service(provider, clock or SystemClock())
        handlers = {
            call: grpc.unary_unary_rpc_method_handler(
                partial(_answer, call, service.handlers[call]), request.FromString, reply.SerializeToString
            )
            for call, (request, reply) in CALLS.items()
        }
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="grpc")
        self._server = grpc.server(
            self._workers,
            handlers=[grpc.method_handlers_generic_handler(SERVICE, handlers)],
            options=[("grpc.so_reuseport", 0)],  # or a second server would silently take half of the calls
        )
        host = wanted.host or "[::]"
        self.address = f"{host}:{self._bind(f'{host}:{wanted.port}', tls)}"
        self._server.start()

    def close(self) -> None:
        """Stop listening, and let the calls in flight finish. Safe to repeat."""
        self._server.stop(_GRACE).wait()
        self._workers.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _bind(self, address: str, tls: MutualTls | None) -> int:
        try:
            if tls is None:
                return int(self._server.add_insecure_port(address))
            cert, key, cacert = read_pems(tls)
            credentials = grpc.ssl_server_credentials([(key, cert)], cacert, require_client_auth=True)
            return int(self._server.add_secure_port(address, credentials))
        except RuntimeError:
            raise BadConfiguration(
                f"Cannot listen on {address}. Choose a free port, on an address of this machine."
            ) from None


def _answer(
    call: str, handler: Callable[[Message, Caller], Message], request: Message, context: Any
) -> Message:
    failure: NodeGroupsError
    try:
        return handler(request, context)
    except NotKnown as absent:
        return context.abort(grpc.StatusCode.UNIMPLEMENTED, str(absent))
    except NodeGroupsError as error:
        failure = error
        _log.warning("%s failed: %s", call, error)
    except (
        Exception
    ) as error:  # an SDK's own words may quote credentials, so only its type and place are told
        words = f"the provider raised {type(error).__name__}"
        failure = OutcomeUnknown(words) if call in WRITES else CloudError(words)
        _log.error("%s failed: %s\n%s", call, words, "".join(traceback.format_tb(error.__traceback__)))
    kind = next((kind for kind in CODES if isinstance(failure, kind)), CloudError)
    context.set_trailing_metadata([(ERROR_TRAILER, kind.__name__)])
    return context.abort(CODES[kind], str(failure)[:_LONGEST_DETAILS])
