"""Reads, writes and watches against a Kubernetes API server, decoded into msgspec types."""

from nodegroups.kube._client import Client, connect
from nodegroups.kube._errors import ApiError, NotFound
from nodegroups.kube._events import Changed, ListBegan, ListEnded, Removed, Undecodable, WatchEvent
from nodegroups.kube._store import Store
from nodegroups.kube._watch import Watch

__all__ = [
    "ApiError",
    "Changed",
    "Client",
    "ListBegan",
    "ListEnded",
    "NotFound",
    "Removed",
    "Store",
    "Undecodable",
    "Watch",
    "WatchEvent",
    "connect",
]
