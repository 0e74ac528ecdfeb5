"""Watches in place of polling, so that a benchmark leaves the processor to what it measures."""

import threading

from nodegroups.kube import Store
from nodegroups.kube._watch import Watch
from providers.clusterapi.mock import ClusterCloud


class WatchedClient:
    """A client whose `items` come from a watch, and so may be a moment old."""

    def __init__(self, client):
        self._client, self._stores, self._lock = client, {}, threading.Lock()

    def __getattr__(self, name):
        return getattr(self._client, name)

    def items(self, path, item_type=dict):
        with self._lock:
            if (store := self._stores.get((path, item_type))) is None:
                store = self._stores[path, item_type] = Store(self._client, path, item_type, id)
                store.start()
        if not store.wait_listed(60):
            raise TimeoutError(f"{path} was not listed: {store.error}")
        return store.items()

    def close(self):
        for store in self._stores.values():
            store.stop()


class WatchingCloud(ClusterCloud):
    """Cluster API's mock, whose controller rests until an object changes or a machine has booted.

    Its reads stay lists, since it counts on their order.
    """

    def __init__(self, clock, kubeconfig, kinds):
        self.sold = {k.name: {"cpu": k.cpu, "memory": f"{k.memory_gib}Gi", "price": k.price} for k in kinds}
        self._changed, self._reconciled = threading.Event(), 0
        super().__init__(clock, kubeconfig)
        for path in (self.path(self.kind), self.path("Machine"), self.templates):
            watch = Watch(self.objects, path, dict, lambda _: self._changed.set())
            watch.start()
            self.resources.callback(watch.stop)

    def reconcile(self):
        with self.lock:
            now, members = self.clock.now(), (m for group in self.groups.values() for m in group.members)
            if self._changed.is_set() or any(self._reconciled < m.boots_at <= now for m in members):
                self._changed.clear()
                try:
                    super().reconcile()
                except Exception:
                    self._changed.set()
                    raise
                self._reconciled = now
