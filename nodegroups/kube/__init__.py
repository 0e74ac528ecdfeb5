"""Reads, writes and watches against a Kubernetes API server, decoded into msgspec types."""

from nodegroups.kube._client import Client, connect
from nodegroups.kube._errors import ApiError, NotFound
from nodegroups.kube._store import Store

__all__ = ["ApiError", "Client", "NotFound", "Store", "connect"]
