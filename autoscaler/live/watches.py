"""Watches every kind, and applies what they see to the snapshot between plans."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from autoscaler.cluster.karpenter_kinds import KARPENTER_KINDS
from autoscaler.cluster.kind import Kind, key_of
from autoscaler.cluster.kinds import DEPLOYMENT, KINDS, is_built_in
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.ports import News, NewsCollector
from autoscaler.planning.settings import Settings, all_lifecycles
from nodegroups import Denied
from nodegroups.kube import Client, NotFound
from nodegroups.kube._events import Changed, ListBegan, ListEnded, Removed, Undecodable, WatchEvent
from nodegroups.kube._watch import Watch

ON_DEMAND: dict[str, Callable[[Settings], bool]] = {
    "CapacityQuota": lambda settings: settings.limits.capacity_quotas_enabled,
    DEPLOYMENT.name: lambda settings: any(each.start_successors_first for each in all_lifecycles(settings)),
    "CapacityBuffer": lambda settings: settings.headroom.reads_buffers,
    "ResourceQuota": lambda settings: settings.headroom.reads_quotas,
    "PodTemplate": lambda settings: (
        settings.headroom.reads_buffers or settings.requests.enable_provisioning_requests
    ),
    "ProvisioningRequest": lambda settings: settings.requests.enable_provisioning_requests,
    **{kind.name: lambda settings: settings.karpenter.karpenter_node_pools for kind in KARPENTER_KINDS},
}
"""For each kind that is watched on demand, whether these settings want it."""
ALWAYS = [kind for kind in KINDS.values() if not kind.on_demand]
# The Cluster Autoscaler's role can list these, so it is worth a warning that we cannot.
_MISSED = ("ConfigMap", "CSIDriver", "CSIStorageCapacity", "VolumeAttachment")
_BACKLOG = 10_000
# How long a kind that fails while the server is well may stop all scaling.
_PATIENCE = 60


def kinds_to_watch(settings: Settings) -> list[Kind]:
    return [
        kind for kind in (*KINDS.values(), DEPLOYMENT) if not kind.on_demand or ON_DEMAND[kind.name](settings)
    ]


def _is_quiet(kind: Kind) -> bool:
    """Whether it is usual that it is absent or forbidden."""
    return kind.often_absent or (kind.optional and not kind.on_demand and kind.name not in _MISSED)


def _may_fail_alone(kind: Kind) -> bool:
    """As with a conversion webhook that is down, or objects stored in an alpha version that has gone."""
    group = kind.api_group
    return kind.optional and (not is_built_in(group) or group in ("resource.k8s.io", "scheduling.k8s.io"))


class Watches:
    """The watches of every kind, which keep the snapshot current.

    Watch threads only decode and enqueue. `wake` is called from them when the loop should look.
    """

    def __init__(
        self, client: Client, namespace: str, wake: Callable[[], None], kinds: Iterable[Kind] = ALWAYS
    ) -> None:
        self._wake = wake
        self._kinds = {kind.name: kind for kind in kinds}
        self._queue: deque[tuple[Kind, str | ListBegan | ListEnded, Any, str | None]] = deque()
        self._unmentioned: dict[str, set[str]] = {}
        self._unreadable: dict[tuple[str, str], str] = {}
        self._unread: frozenset[str] = frozenset()
        self._failing_since: dict[str, float] = {}
        self._watches = {
            kind.name: Watch(
                client,
                kind.path.format(namespace=namespace),
                kind.wire,
                partial(self._take, kind),
                params=kind.params,
                optional=_is_quiet(kind),
            )
            for kind in self._kinds.values()
        }

    def start(self) -> None:
        for watch in self._watches.values():
            watch.start()

    def stop(self) -> None:
        for watch in self._watches.values():
            watch.stop()

    def sync(self, snapshot: Snapshot) -> News:
        # Asked first: a watch that turns fresh later may have enqueued more than we apply.
        stale = {name for name, watch in self._watches.items() if not watch.fresh}
        snapshot.unread = self._unread = self._done_without(stale)
        fresh = stale <= self._unread
        collector = NewsCollector()
        for _ in range(len(self._queue)):
            kind, key, value, warning = self._queue.popleft()
            if isinstance(key, str):
                if isinstance(value, Pod):
                    collector.pod(snapshot.pods.get(key), value)
                elif isinstance(value, Node):
                    collector.node(snapshot.nodes.get(key), value)
                elif kind.wakes:
                    collector.other(kind.table(snapshot).get(key), value)
                self._store(snapshot, kind, key, value, warning)
            elif isinstance(key, ListBegan):
                self._unmentioned[kind.name] = set(kind.table(snapshot))
            else:
                for gone in list(self._unmentioned.pop(kind.name)):
                    self._store(snapshot, kind, gone, None, None)
        snapshot.settle()
        return collector.news(fresh, self._warnings())

    def _store(self, snapshot: Snapshot, kind: Kind, key: str, value: Any, warning: str | None) -> None:
        kind.store(snapshot, key, value)
        if kind.name in self._unmentioned:
            self._unmentioned[kind.name].discard(key)
        if warning:
            # The first stands, or an object that keeps changing would be named again and again.
            self._unreadable.setdefault((kind.name, key), warning)
        elif self._unreadable:
            self._unreadable.pop((kind.name, key), None)

    def _take(self, kind: Kind, event: WatchEvent[Any]) -> None:
        key: str | ListBegan | ListEnded
        value = warning = None
        match event:
            case Changed(item):
                key, value, warning = kind.read(item)
            case Removed(item):
                key = key_of(item)
            case Undecodable(raw, removed=False):
                key, value, warning = kind.read(raw)
            case Undecodable(raw):
                key = kind.read(raw).key
            case _:
                key = event
        self._queue.append((kind, key, value, warning))
        waits = kind.wakes or (isinstance(value, Pod) and value.unschedulable)
        if waits or isinstance(value, Node) or isinstance(event, ListEnded) or len(self._queue) == _BACKLOG:
            self._wake()

    def _done_without(self, stale: set[str]) -> frozenset[str]:
        """The optional kinds that are absent, forbidden or long broken. Each stays so until it is fresh."""
        optional, now = {name for name in stale if self._kinds[name].optional}, time.monotonic()
        self._failing_since = {
            name: self._failing_since.get(name, now)
            for name in stale
            if stale == optional and self._watches[name].error and _may_fail_alone(self._kinds[name])
        }
        broken = (name for name, since in self._failing_since.items() if now - since >= _PATIENCE)
        refused = (name for name in optional if isinstance(self._watches[name].error, Denied | NotFound))
        return (self._unread & stale).union(broken, refused)

    def _warnings(self) -> tuple[str, ...]:
        warnings, is_retrying = list(self._unreadable.values()), False
        for name, watch in self._watches.items():
            kind, error = self._kinds[name], watch.error
            if isinstance(error, Denied | NotFound):
                if _is_quiet(kind):
                    continue
                effect = "doing without" if kind.optional else "not scaling, for lack of"
                effect = "the stop button will not work, for lack of" if name == "ConfigMap" else effect
                warnings.append(f"{effect} {name} objects; allow list and watch on them: {error}")
            elif error and name in self._unread and name in self._failing_since:
                warnings.append(f"doing without {name} objects, which cannot be watched just now: {error}")
            elif error:
                is_retrying = True
        if is_retrying:
            warnings.append("the API server cannot be watched just now; retrying")
        return tuple(warnings)
