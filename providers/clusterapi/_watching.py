"""Watches that start together, and a cheap check that their server still answers."""

from typing import Any, TypeVar

from nodegroups import CloudError
from nodegroups.kube import Client, Store
from providers.clusterapi._objects import Named

LOCKSTEP = "CLUSTERAPI_LOCKSTEP"
"""If set, a refresh waits until each watch has reached the server's current version.

The loopback mock asks for this, as a virtual clock leaves a watch no time to deliver. A real server
reports a watch's progress too seldom for it.
"""
_PATIENCE, _STEP = 30, 0.05

T = TypeVar("T", bound=Named)


class Watches:
    def __init__(self, client: Client, probe_path: str, lockstep: bool) -> None:
        self._client, self._probe_path, self._lockstep = client, probe_path, lockstep
        self._paths: dict[Store[Any], str] = {}

    def add(self, path: str, item_type: type[T]) -> Store[T]:
        """Start to watch a collection. Its objects are keyed by namespace and name."""
        store = Store(self._client, path, item_type, _key)
        self._paths[store] = path
        store.start()
        return store

    def stop(self) -> None:
        for store in self._paths:
            store.stop()

    def synchronize(self) -> None:
        """Wait for the first lists. Raises `CloudError` if the server is gone, sooner than a watch can."""
        version = self._client.get(self._probe_path, Named, params={"limit": 1}).metadata.resource_version
        for store in self._paths:
            for _ in range(int(_PATIENCE / _STEP)):
                if store.error or store.wait_listed(_STEP):
                    break
            if self._lockstep and store.fresh:
                store.wait_for(version, _PATIENCE)

    def failure(self, store: Store[Any]) -> CloudError | None:
        if store.fresh:
            return None
        return CloudError(
            f"the watch of {self._paths[store]} is not current: {store.error or 'it is behind'}"
        )

    def require_fresh(self, *stores: Store[Any]) -> None:
        for store in stores:
            if failure := self.failure(store):
                raise failure


def _key(item: Named) -> tuple[str, str]:
    return item.metadata.namespace, item.metadata.name
