"""Turns a kubeconfig's cluster and user into connections and a token, through the `kubernetes` package."""

import base64
import ipaddress
import math
import ssl
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

from nodegroups._errors import BadConfiguration, Denied
from nodegroups.kube._kubeconfig import Access

PLUGIN_TIMEOUT = 60.0
_TOKEN_FILE_LIFETIME = 60.0
_EXPIRY_MARGIN = 30.0
_POOL_SIZE = 64
_UNSUPPORTED = {
    "auth-provider": "Use an exec credential plugin, such as kubelogin or gke-gcloud-auth-plugin.",
    "as": "Use the credentials of that user instead of impersonating it.",
}


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None


class _Settings(msgspec.Struct, rename="kebab"):
    """The types that the `kubernetes` package assumes, and does not check."""

    server: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    exec: _Plugin | None = None


class _PluginReply(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


@dataclass(frozen=True)
class Session:
    pool: urllib3.PoolManager
    headers: Mapping[str, str] = field(repr=False)
    certificate: str | None


class Login:
    """Keeps a `Session` current. The constructor checks the settings, and runs no plugin."""

    def __init__(self, access: Access, env: Mapping[str, str]) -> None:
        self._access, self._env = access, dict(env)
        self._lock = threading.Lock()
        self._settings = _checked(access)
        self._url = _server_url(access.source, self._settings.server)
        self.server = self._url._replace(auth=None).url.rstrip("/")
        self._session = self._open(access.user)
        has_token = self._settings.token or self._settings.token_file
        self._plugin = None if has_token else self._settings.exec
        self._due = -math.inf

    def session(self) -> Session:
        """Raises `Denied` if the credentials are due and cannot be renewed."""
        with self._lock:
            if time.time() >= self._due:
                self._renew()
            return self._session

    def rejected(self, session: Session) -> None:
        """The server answered 401, so the next request should fetch its credentials anew."""
        if session is self._session:
            self._due = -math.inf

    def close(self) -> None:
        self._session.pool.clear()

    def _renew(self) -> None:
        user = dict(self._access.user)
        due = time.time() + _TOKEN_FILE_LIFETIME if self._settings.token_file else math.inf
        if self._plugin:
            reply = self._run_plugin(self._plugin)
            if reply.token:
                user["token"] = reply.token
            if reply.client_certificate_data:
                user["client-certificate-data"] = base64.b64encode(reply.client_certificate_data.encode())
                user["client-key-data"] = base64.b64encode(reply.client_key_data.encode())
            if reply.expiration_timestamp:
                expiry = reply.expiration_timestamp.timestamp()
                due = expiry - min(_EXPIRY_MARGIN, (expiry - time.time()) / 2)
        try:
            new, old = self._open(user), self._session
        except BadConfiguration as error:
            raise Denied(str(error)) from None
        pool = old.pool if new.certificate == old.certificate else new.pool
        self._session, self._due = Session(pool, new.headers, new.certificate), due

    def _run_plugin(self, plugin: _Plugin) -> _PluginReply:
        # Left to the package's loader, a plugin's failure is only logged, and requests go out anonymously.
        cluster = ConfigNode("cluster", dict(self._access.cluster))
        runner = ExecProvider(ConfigNode("exec", self._access.user["exec"]), None, cluster)
        runner.env = self._env | {variable.name: variable.value for variable in plugin.env or ()}
        outcome: Future[object] = Future()

        def run() -> None:
            try:
                outcome.set_result(runner.run())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="credential plugin", daemon=True).start()
        try:
            reply = msgspec.convert(outcome.result(PLUGIN_TIMEOUT), _PluginReply)
            if reply.token or reply.client_certificate_data:
                return reply
            problem = "gave neither a token nor a certificate"
        except TimeoutError:
            problem = f"did not finish in {PLUGIN_TIMEOUT:g} s"
        except OSError as error:
            problem = f"cannot be run ({error.strerror})"
        except ConfigException as error:
            problem = f"failed ({str(error).removeprefix('exec: ')})"
        except (ValueError, TypeError, msgspec.ValidationError):
            problem = "did not print an ExecCredential"
        raise Denied(
            f"{self._access.source}: the credential plugin {plugin.command} {problem}. "
            "Check that it is installed and logged in."
        )

    def _open(self, user: Mapping[str, Any]) -> Session:
        config = Configuration(proxy=self._proxy(), no_proxy="", connection_pool_maxsize=_POOL_SIZE)
        config.keep_alive = True
        if not self._settings.proxy_url:
            config.no_proxy = self._env.get("NO_PROXY") or self._env.get("no_proxy", "")
        skipped = ("exec", "token") if "tokenFile" in user else ("exec",)  # as in kubectl, the file wins
        only_context = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {**self._access.cluster, "server": self.server}}],
            "users": [{"name": "it", "user": {k: v for k, v in user.items() if k not in skipped}}],
        }
        try:
            KubeConfigLoader(only_context).load_and_set(config)
            self._check_certificates(config)
            authorization = config.api_key.get("BearerToken", "").strip()
            if authorization.isascii() and authorization.isprintable():
                headers = {"Authorization": authorization} if authorization else {}
                return Session(RESTClientObject(config).pool_manager, headers, config.cert_file)
            problem = "its token has a line break or another stray character. Copy it again."
        except ConfigException as error:
            problem = f"{error}. Correct the path."
        except OSError as error:
            problem = f"{error}. Check the path; embedded certificates also need a writable $TMPDIR."
        except (urllib3.exceptions.HTTPError, ImportError):
            problem = "its proxy cannot be used. Give proxy-url or $HTTPS_PROXY as http://HOST:PORT."
        except ValueError:
            problem = "a certificate or key in it is not base64, or its token is not text. Fetch it again."
        raise BadConfiguration(f"{self._access.source}: {problem}")

    def _check_certificates(self, config: Configuration) -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        part = "certificate-authority is not a PEM certificate"
        try:
            if config.ssl_ca_cert:
                tls.load_verify_locations(config.ssl_ca_cert)
            part = "client-certificate and client-key are not a matching, unencrypted PEM pair"
            if config.cert_file or config.key_file:
                tls.load_cert_chain(config.cert_file or config.key_file, config.key_file, password="")
        except ssl.SSLError:
            raise BadConfiguration(f"{self._access.source}: its {part}. Fetch it again.") from None

    def _proxy(self) -> str:
        """As in Go, the environment's proxy is never used for loopback."""
        host = (self._url.host or "").strip("[]")
        try:
            local = ipaddress.ip_address(host).is_loopback
        except ValueError:
            local = host == "localhost"
        name = f"{self._url.scheme}_proxy"
        proxy = "" if local else self._env.get(name.upper()) or self._env.get(name, "")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _checked(access: Access) -> _Settings:
    for key, remedy in _UNSUPPORTED.items():
        if key in access.user:
            raise BadConfiguration(f"{access.source}: its user has `{key}`, which is not supported. {remedy}")
    try:
        return msgspec.convert({**access.user, **access.cluster}, _Settings)
    except msgspec.ValidationError as error:
        raise BadConfiguration(
            f"{access.source}: its cluster or user has a bad setting ({error}). Correct that setting."
        ) from None


def _server_url(source: str, server: str) -> urllib3.util.Url:
    try:
        url = urllib3.util.parse_url(server.strip())
    except urllib3.exceptions.LocationParseError:
        url = urllib3.util.Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise BadConfiguration(f"{source}: its cluster has no valid server. Write it like https://HOST:6443.")
    return url
