"""Addresses and certificates, for both ends of the link."""

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nodegroups import BadConfiguration

CHANNEL_OPTIONS = [
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),  # it would be read from the process's environment, not the context's
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.max_reconnect_backoff_ms", 5000),  # by default, a restarted server is shunned for two minutes
    ("grpc.use_local_subchannel_pool", 1),
]
_ADDRESS = re.compile(r"(\[[^\[\]\s/]+\]|[^\[\]\s/:]*):([0-9]{1,5})")


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    """In brackets if it is IPv6. May be empty."""
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ADDRESS.fullmatch(text.strip())
        if match is None or int(match[2]) > 65535:
            raise BadConfiguration(
                f"The address {text!r} is not HOST:PORT. Write it like 127.0.0.1:8086 or [::1]:8086."
            )
        return cls(match[1], int(match[2]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"


@dataclass(frozen=True, kw_only=True, repr=False)
class MutualTls:
    """The PEM files of one end of a link on which both ends prove who they are. They are read once."""

    cert: str | os.PathLike[str]
    key: str | os.PathLike[str]
    cacert: str | os.PathLike[str]
    """The authority that must have signed the other end's certificate."""


def read_pems(tls: MutualTls) -> tuple[bytes, bytes, bytes]:
    """The certificate, key and authority. They are checked here, as gRPC would only fail to connect."""
    cert, key, cacert = (read_pem(name, getattr(tls, name)) for name in ("cert", "key", "cacert"))
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        checker.load_cert_chain(tls.cert, tls.key, password="")  # so that it never prompts
    except ssl.SSLError:
        raise BadConfiguration(
            f"The TLS cert {tls.cert} and its key are not a pair. "
            "Give a PEM certificate and its own private key, with no passphrase."
        ) from None
    try:
        checker.load_verify_locations(tls.cacert)
    except ssl.SSLError:
        raise BadConfiguration(
            f"The TLS cacert {tls.cacert} holds no certificate. Give the authority's certificate, as PEM."
        ) from None
    return cert, key, cacert


def read_pem(name: str, path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_text(encoding="utf-8-sig").encode()
    except OSError as error:
        problem = error.strerror
    except ValueError:
        problem = "it is not text"
    # The path is not shown: people paste the key itself in its place.
    raise BadConfiguration(f"The TLS {name} file cannot be read ({problem}). Give the path of a PEM file.")
