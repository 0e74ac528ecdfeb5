"""Writes that cannot overwrite another's edit, within the Cluster Autoscaler's permissions."""

import copy
from collections.abc import Callable

from nodegroups import Conflict, Denied
from nodegroups.kube import Client
from providers.clusterapi._objects import Json, Scalable

SCALE_TIMEOUT = 10
"""After this many seconds the server gives a scale write up, so it cannot land much later."""
_ATTEMPTS = 5


def update(client: Client, path: str, change: Callable[[Json], object]) -> str:
    """Read, `change` and put an object, keeping unknown fields. Returns its resourceVersion."""
    attempts = _ATTEMPTS
    while True:
        before = client.get(path)
        change(after := copy.deepcopy(before))
        try:
            return str(
                (before if after == before else client.put(path, after))["metadata"]["resourceVersion"]
            )
        except Conflict:
            if not (attempts := attempts - 1):
                raise


def scale(client: Client, path: str, read: Scalable, replicas: int) -> None:
    """Set the replicas, or raise `Conflict` if the resource has changed since it was `read`."""
    meta = read.metadata
    body = {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {
            "name": meta.name,
            "namespace": meta.namespace,
            "resourceVersion": meta.resource_version,
        },
        "spec": {"replicas": replicas},
    }
    url = f"{path}/scale?timeout={SCALE_TIMEOUT}s"
    try:
        client.put(url, body)
    except Denied:  # roles in the field grant one verb or the other
        client.patch(url, body)
