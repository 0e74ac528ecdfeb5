"""Makes calls, and turns statuses into the kit's errors."""

from typing import Any

import grpc
from grpc import StatusCode

from nodegroups import CloudError, Conflict, Denied, OutcomeUnknown, OutOfCapacity, Refused, Throttled
from nodegroups.grpc._link import CHANNEL_OPTIONS, Address, MutualTls, read_pems
from nodegroups.grpc._status import CODES, ERROR_TRAILER
from nodegroups.grpc._wire import CALLS, SERVICE, WRITES, Message


class Unimplemented(Refused):
    """The server does not offer this call."""


class WriteFailed(OutcomeUnknown):
    """The server ended a write with a plain error, which does not say whether anything changed."""


_NAMED = {kind.__name__: kind for kind in CODES}
_REFUSALS: dict[StatusCode, type[CloudError]] = {
    StatusCode.UNIMPLEMENTED: Unimplemented,
    StatusCode.PERMISSION_DENIED: Denied,
    StatusCode.UNAUTHENTICATED: Denied,
    StatusCode.INVALID_ARGUMENT: Refused,
    StatusCode.FAILED_PRECONDITION: Refused,
    StatusCode.OUT_OF_RANGE: Refused,
    StatusCode.NOT_FOUND: Refused,
    StatusCode.ABORTED: Conflict,
}


class Client:
    """A channel to one server. It sends each call once."""

    def __init__(self, address: Address, tls: MutualTls | None, timeout: float) -> None:
        self._address, self._timeout = f"{address.host or 'localhost'}:{address.port}", timeout
        target = f"dns:///{self._address}"
        if tls is None:
            self._channel = grpc.insecure_channel(target, CHANNEL_OPTIONS)
        else:
            cert, key, cacert = read_pems(tls)
            credentials = grpc.ssl_channel_credentials(cacert, key, cert)
            self._channel = grpc.secure_channel(target, credentials, CHANNEL_OPTIONS)
        self._stubs = {
            call: self._channel.unary_unary(f"/{SERVICE}/{call}", request.SerializeToString, reply.FromString)
            for call, (request, reply) in CALLS.items()
        }

    def call(self, call: str, **fields: Any) -> Message:
        try:
            return self._stubs[call](CALLS[call][0](**fields), timeout=self._timeout)
        except grpc.RpcError as error:
            words = f"{call} at {self._address} failed ({error.code().name}): {error.details()}"
            if error.code() is StatusCode.DEADLINE_EXCEEDED:
                words += "; if the server needs longer, raise grpc_timeout in the cloud config"
            raise _classify(call, error)(words) from None

    def close(self) -> None:
        self._channel.close()


def _classify(call: str, error: Any) -> type[CloudError]:
    code, named = error.code(), dict(error.trailing_metadata() or ()).get(ERROR_TRAILER, "")
    if kind := _NAMED.get(named) or _REFUSALS.get(code):
        return kind
    if code is StatusCode.RESOURCE_EXHAUSTED:
        return OutOfCapacity if call == "NodeGroupIncreaseSize" else Throttled
    if call not in WRITES:
        return CloudError
    return WriteFailed if code is StatusCode.UNKNOWN else OutcomeUnknown
