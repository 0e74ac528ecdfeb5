"""One HTTP exchange with the API server, and what its failure says about a write."""

import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProtocolError, ProxyError

from nodegroups._errors import CloudError, OutcomeUnknown
from nodegroups.kube._errors import DECODE_ERRORS, api_error

if TYPE_CHECKING:
    from nodegroups.kube._login import Login

T = TypeVar("T")
Params = Mapping[str, str | int]

CONNECT_TIMEOUT = 10.0
READ_TIMEOUT = 30.0
PAGE_SIZE = 500
_JSON, _PROTOBUF_MARK = "application/json", b"k8s\0"


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(default="", name="resourceVersion")
    next: str | None = msgspec.field(default=None, name="continue")


class Page(msgspec.Struct):
    items: list[msgspec.Raw] | None
    metadata: _ListMeta = msgspec.field(default_factory=_ListMeta)


class ProtobufPage(Page):
    """Its items are not JSON."""


class _Dropped(CloudError):
    """The connection was closed under a read, as a kept-alive one may be at any time."""


class Transport:
    def __init__(self, login: "Login") -> None:
        self._login = login
        self.server = login.server
        self.closed = False

    def read(self, path: str, into: type[T], params: Params | None) -> T:
        return self._decode("GET", path, self._fetch(path, params), into)

    def write(self, method: str, path: str, into: type[T], body: object) -> T:
        encoded = None if body is None else msgspec.json.encode(body)
        with self.request(method, path, None, encoded, READ_TIMEOUT) as response:
            reply = response.read()
        return self._decode(method, path, reply, into)

    def page(
        self,
        path: str,
        params: Params | None,
        after: Page | None,
        meanwhile: Callable[[], None] = lambda: None,
        *,
        protobuf: bool = False,
    ) -> Page:
        """The page that follows `after`, or the first. `meanwhile` is done once, as the server writes it."""
        token = {"continue": after.metadata.next} if after and after.metadata.next else {}
        accept = f"application/vnd.kubernetes.protobuf, {_JSON}" if protobuf else _JSON
        reply = self._fetch(path, {"limit": PAGE_SIZE, **(params or {}), **token}, accept, cache(meanwhile))
        if not reply.startswith(_PROTOBUF_MARK):
            return self._decode("GET", path, reply, Page)
        from nodegroups.kube._protobuf import read_list

        items, version, following = read_list(reply.removeprefix(_PROTOBUF_MARK))
        return ProtobufPage(list(map(msgspec.Raw, items)), _ListMeta(version, following))

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        params: Params | None,
        body: bytes | None,
        timeout: float,
        accept: str = _JSON,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """A 2xx reply with its body unread. Any failure, also while it is read, is a `CloudError`."""
        if self.closed:
            raise CloudError(f"the client of {self.server} is closed")
        session = self._login.session()
        headers = {"Accept": accept, "User-Agent": "nodegroups", **session.headers}
        if body is not None:
            headers["Content-Type"] = f"application/{'merge-patch+json' if method == 'PATCH' else 'json'}"
        query = ("&" if "?" in path else "?") + urlencode(params) if params else ""
        try:
            response = session.pool.urlopen(
                method,
                self.server + path + query,
                body=body,
                headers=headers,
                timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            with response:
                if response.status == 401:
                    self._login.rejected(session)
                if response.status >= 300:
                    retry_after = response.headers.get("Retry-After", "")
                    raise api_error(method, path, response.status, response.read(), retry_after)
                yield response
        except (HTTPError, OSError) as error:
            raise self._no_reply(method, path, error) from error

    def close(self) -> None:
        self.closed = True
        self._login.close()

    def _fetch(
        self,
        path: str,
        params: Params | None,
        accept: str = _JSON,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> bytes:
        def attempt() -> bytes:
            with self.request("GET", path, params, None, READ_TIMEOUT, accept) as response:
                meanwhile()
                return response.read()

        try:
            return attempt()
        except _Dropped:
            return attempt()

    def _decode(self, method: str, path: str, reply: bytes, into: type[T]) -> T:
        try:
            return msgspec.json.decode(reply or b"{}", type=into)
        except DECODE_ERRORS as error:
            kind = CloudError if method == "GET" else OutcomeUnknown
            raise kind(f"the reply to {method} {self.server}{path} cannot be decoded: {error}") from None

    def _no_reply(self, method: str, path: str, error: Exception) -> CloudError:
        cause = next((arg for arg in error.args if isinstance(arg, Exception)), error.__cause__ or error)
        # urllib3 counts a refused connection and an unknown host as a ConnectTimeoutError.
        unsent = isinstance(error, ConnectTimeoutError | ProxyError)
        if unsent or isinstance(cause, ssl.SSLCertVerificationError):
            return CloudError(f"cannot connect to the API server at {self.server}: {cause}")
        message = f"no full reply to {method} {self.server}{path}: {cause}"
        if method != "GET":
            return OutcomeUnknown(message)
        return _Dropped(message) if isinstance(error, ProtocolError) else CloudError(message)
