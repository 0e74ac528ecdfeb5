"""Authenticated calls to OpenStack's services, with the kit's errors.

The SDK has no model of a node group, so its proxies serve as HTTP clients that know the catalog.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import msgspec
import requests
from keystoneauth1 import exceptions as keystone_errors
from keystoneauth1.session import Session
from openstack import exceptions as sdk_errors
from openstack.connection import Connection

from nodegroups import CloudError, Conflict, Denied, OutcomeUnknown, Refused, Throttled
from providers.openstack._credentials import Credentials

T = TypeVar("T")

_TIMEOUT = 20
_PROXIES = {
    "Magnum": "container_infrastructure_management",
    "Nova": "compute",
    "Heat": "orchestration",
    "Glance": "image",
}
_SDK_ERRORS = (keystone_errors.ClientException, sdk_errors.SDKException, OSError, ValueError)
_KINDS: dict[int, type[CloudError]] = {401: Denied, 403: Denied, 413: Throttled, 429: Throttled}


class NotFound(CloudError):
    """A read was answered with 404."""


class Ambiguous(CloudError):
    """A read was answered with 409: several things have that name."""


@dataclass(frozen=True)
class SignIn:
    """Who Keystone takes us for."""

    user_id: str
    roles: frozenset[str]
    by_application_credential: bool
    is_restricted: bool
    """Whether that credential was created without `--unrestricted`."""


class _Http(requests.Session):
    """Takes its proxies from the given environment, where `requests` would read the process's."""

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__()
        self.trust_env = False
        self._proxies = {
            scheme: value
            for scheme in ("http", "https", "no")
            if (value := env.get(f"{scheme}_proxy") or env.get(f"{scheme.upper()}_PROXY"))
        }

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        direct = proxy_bypass_environment(urlsplit(request.url or "").netloc, self._proxies)
        return super().send(request, **options | {"proxies": {} if direct else self._proxies})


class Api:
    def __init__(self, credentials: Credentials, env: Mapping[str, str]) -> None:
        self._credentials = credentials
        self._http = _Http(env)
        self._session = Session(
            auth=credentials.auth,
            session=self._http,
            verify=credentials.verify,
            cert=credentials.client_certificate,
            timeout=_TIMEOUT,
            app_name="nodegroups",
        )
        self._connections: dict[str, Connection] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self._http.close()

    def sign_in(self) -> SignIn:
        """It calls Keystone only if the token is due."""
        with _translated("the login", CloudError):
            token = self._credentials.auth.get_access(self._session)
        roles = frozenset(role.lower() for role in token.role_names)
        by_credential = self._credentials.is_application_credential
        is_restricted = by_credential and token.application_credential["restricted"]
        return SignIn(token.user_id, roles, by_credential, is_restricted)

    def get(
        self, service: str, path: str, shape: type[T], *, version: str = "", query: Mapping[str, str] = {}
    ) -> T:
        return self.get_with_headers(service, path, shape, version=version, query=query)[0]

    def get_with_headers(
        self, service: str, path: str, shape: type[T], *, version: str = "", query: Mapping[str, str] = {}
    ) -> tuple[T, Mapping[str, str]]:
        what = f"{service} GET {path}"
        with _translated(what, CloudError):
            reply = self._proxy(service).get(path, params=dict(query), **_options(version))
        _check(reply, what, {404: NotFound, 409: Ambiguous}.get(reply.status_code, CloudError))
        try:
            return msgspec.json.decode(reply.content, type=shape), reply.headers
        except msgspec.DecodeError as error:
            raise CloudError(f"{what} gave a reply that is not understood: {error}") from error

    def write(
        self, service: str, method: str, path: str, body: Mapping[str, object] | None = None, *, version: str
    ) -> None:
        """Send a write once. Only a 401, which changes nothing, makes the SDK send it again."""
        what = f"{service} {method} {path}"
        with _translated(what, CloudError):
            proxy = self._proxy(service)
        with _translated(what, OutcomeUnknown):
            reply = proxy.request(path, method, json=body, **_options(version))
        status = reply.status_code
        _check(reply, what, OutcomeUnknown if status >= 500 else Conflict if status == 409 else Refused)

    def _proxy(self, service: str) -> Any:
        self._session.get_token()  # the SDK would report a failed login as a missing service
        with self._lock:
            if known := self._connections.get(service):
                return getattr(known, _PROXIES[service])
        connection = Connection(
            session=self._session,
            region_name=self._credentials.region or None,
            interface=self._credentials.interface,
        )
        # A connection remembers a failed look-up for ever, so it is kept only once that has worked.
        proxy = getattr(connection, _PROXIES[service])
        proxy.endpoint_override = proxy.get_endpoint()  # or each call would search the catalog again
        with self._lock:
            self._connections[service] = connection
        return proxy


def next_query(link: str | None) -> dict[str, str]:
    """The query of a link to the next page. Its host is not used: behind a proxy it is often wrong."""
    return dict(parse_qsl(urlsplit(link or "").query))


def _options(version: str) -> dict[str, Any]:
    # Not the SDK's `microversion=`, whose name for Magnum gets a 406 from releases before mid-2025.
    headers = {"OpenStack-API-Version": version} if version else {}
    return {"headers": headers, "connect_retries": 0, "status_code_retries": 0}


@contextmanager
def _translated(what: str, otherwise: type[CloudError]) -> Iterator[None]:
    try:
        yield
    except keystone_errors.HttpError as error:  # only the login raises these
        kind = _KINDS.get(error.http_status, CloudError)
        remedy = " Check the credentials in --cloud-config." if kind is Denied else ""
        raise kind(f"Keystone refused the login: {error}{remedy}") from error
    except _SDK_ERRORS as error:
        raise otherwise(f"{what} failed: {error}") from error


def _check(reply: Any, what: str, otherwise: type[CloudError]) -> None:
    try:
        sdk_errors.raise_from_response(reply)
    except sdk_errors.HttpException as error:
        kind = _KINDS.get(reply.status_code, otherwise)
        raise kind(f"{what} gave {reply.status_code}: {_magnum_detail(reply) or error.details}") from error


def _magnum_detail(reply: Any) -> str:
    """Magnum's errors have a form of their own, which the SDK does not read."""
    try:
        return "; ".join(error.get("detail") or error["title"] for error in reply.json()["errors"])
    except (ValueError, KeyError, TypeError, AttributeError):
        return ""
