"""Whether a node is ready for pods, still starting, or broken."""

from collections.abc import Collection, Hashable, Iterator
from functools import cached_property

from autoscaler.cluster.devices.gpus import is_gpu_driver
from autoscaler.cluster.karpenter import POOL_LABEL, UNREGISTERED_TAINT
from autoscaler.cluster.keys import CA, INSTANCE_TYPE, UNSCHEDULABLE_TAINT
from autoscaler.cluster.node_storage import space_when_new
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.pools import POOL_LABELS
from autoscaler.cluster.resources import is_device
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.device_pools import SLICE_KIND, by_driver, pool_count, published
from autoscaler.control.notices import NOTICE_TAINTS
from autoscaler.control.profiles import Profile
from autoscaler.planning.model import NodeState
from autoscaler.planning.settings import Settings, node_pools
from autoscaler.scheduling.volumes import labels_read
from nodegroups import GroupOptions

_CONDITIONS = ("not-ready", "unreachable", "network-unavailable")
_PRESSURES = ("memory-pressure", "disk-pressure", "pid-pressure")
_ENDED = ("node.cloudprovider.kubernetes.io/shutdown", "node.kubernetes.io/out-of-service")
_STATUS_TAINTS = {
    UNSCHEDULABLE_TAINT,
    *(f"node.kubernetes.io/{condition}" for condition in _CONDITIONS + _PRESSURES),
    *_ENDED,
    *NOTICE_TAINTS,
    "NodeWithImpairedVolumes",
}
_STATUS_PREFIXES = (f"status-taint.{CA}", "aws-node-termination-handler/")
_UNINITIALIZED = ("node.cloudprovider.kubernetes.io/uninitialized", "node.cluster.x-k8s.io/uninitialized")
# How long a new node may keep a taint that no flag names, or lack a label, before we take that to be final.
_SURPRISE_TIME = 300
# How long a device plugin may take to offer a node's GPUs.
_PLUGIN_TIME = 900


class Readiness:
    """Tells the state of each node, for one observation."""

    def __init__(self, snapshot: Snapshot, settings: Settings, gpu_label: str, now: float) -> None:
        health = settings.health
        self._snapshot, self._settings, self._gpu_label, self._now = snapshot, health, gpu_label, now
        self._startup_prefixes = (f"startup-taint.{CA}", f"ignore-taint.{CA}", *health.startup_taint_prefix)
        self._status_taints = {*_STATUS_TAINTS, *health.status_taint, *settings.lifecycle.interruption_taint}
        self._pools = node_pools(settings)
        self._uninitialized = (*_UNINITIALIZED, UNREGISTERED_TAINT) if self._pools else _UNINITIALIZED
        self._startup_tainted: dict[Hashable, bool] = {}  # by NodePool and taints

    def is_transient_taint(self, key: str) -> bool:
        """Whether a taint comes and goes, and so does not belong in a template."""
        return key in self._status_taints or key.startswith(_STATUS_PREFIXES) or self._is_startup(key)

    def state(
        self, node: Node, options: GroupOptions, promised: Profile | None, *, started: bool, new: bool
    ) -> NodeState:
        """`started`: it has been ready before. `new`: it was made from the declaration behind `promised`."""
        if node.suspended:
            return NodeState.SUSPENDED
        age = self._now - node.created
        young = not started and age < options.max_node_startup_time
        if not node.ready or (node.taints and self._has_startup_taint(node)):
            is_over = any(taint.key in _ENDED for taint in node.taints)
            return NodeState.STARTING if young and not is_over else NodeState.UNREADY
        if promised is None:
            return NodeState.STARTING if young and self._lacks_gpus(node) else NodeState.READY
        if young and self._awaits_slices(node, promised):
            return NodeState.STARTING
        if self._lacks_gpus(node) and _gpus(promised):
            if young:
                return NodeState.STARTING
            return NodeState.READY if self._may_serve_claims(promised) else NodeState.UNREADY
        if young and new:
            brief = age < min(_SURPRISE_TIME, options.max_node_provision_time)
            if self._awaits_devices(node, promised) or (brief and self._falls_short(node, promised)):
                return NodeState.STARTING
        return NodeState.READY

    def awaits_labels(self, node: Node, keys: Collection[str]) -> bool:
        """Whether it lacks one of these that a pod depends on."""
        return any(key not in node.labels and key in self._awaited for key in keys)

    def stays_ready(self, node: Node) -> bool:
        """A quick answer for most nodes that have been ready. If it is no, ask for their `state`."""
        if not node.ready or node.suspended or (node.taints and self._has_startup_taint(node)):
            return False
        return not self._lacks_gpus(node)

    def _has_startup_taint(self, node: Node) -> bool:
        """A NodePool's hold for its own nodes only: on others, the same taint may be there to stay."""
        name = node.labels.get(POOL_LABEL, "")
        if (key := (name, node.taints)) not in self._startup_tainted:
            pool = self._pools.get(name)
            own = {(taint.key, taint.effect) for taint in pool.startup_taints} if pool else ()
            self._startup_tainted[key] = any(
                self._is_startup(t.key) or (t.key, t.effect) in own for t in node.taints
            )
        return self._startup_tainted[key]

    def _lacks_gpus(self, node: Node) -> bool:
        return self._gpu_label in node.labels and not (
            node.gpu_resource or _gpus(node) or self._serves_claims(node)
        )

    def _awaits_devices(self, node: Node, promised: Profile) -> bool:
        """Those of device plugins. A group that promises GPUs in both ways runs a plugin too."""
        if not (_devices(promised) - _devices(node) and _same_type(node, promised)):
            return False
        return _has_gpu_driver(promised) or not self._serves_claims(node)

    def _awaits_slices(self, node: Node, promised: Profile) -> bool:
        """Whether a DRA driver has yet to publish all of its pools."""
        if not promised.slices or SLICE_KIND in self._snapshot.unread or not _same_type(node, promised):
            return False
        found = published(self._snapshot.devices.slices_on(node.name))
        awaited = by_driver(promised.slices)
        return any(pool_count(found.get(driver, ())) < pool_count(own) for driver, own in awaited.items())

    def _may_serve_claims(self, promised: Profile) -> bool:
        """Whether a node that shows no GPUs may be working, with a driver that restarts or is unseen."""
        return _has_gpu_driver(promised) or self._has_unseen_devices

    @cached_property
    def _has_unseen_devices(self) -> bool:
        snapshot = self._snapshot
        return SLICE_KIND in snapshot.unread and (
            bool(snapshot.devices.classes) or any(pod.device_claims for pod in snapshot.pods.values())
        )

    def _serves_claims(self, node: Node) -> bool:
        """Whether its devices are handed out by resource claims, and so will never be among its resources."""
        drivers = published(self._snapshot.devices.slices_on(node.name))
        return any(map(is_gpu_driver, drivers)) or _kind(node) in self._kinds_with_claims

    @cached_property
    def _kinds_with_claims(self) -> set[tuple[str | None, ...]]:
        """Any pod may have a claim. Where like nodes offer GPUs, one on a starting node proves nothing."""
        nodes = [node for node in self._snapshot.nodes.values() if self._gpu_label in node.labels]
        offering = {_kind(node) for node in nodes if _gpus(node)}
        return {
            _kind(node)
            for node in nodes
            if not _gpus(node) and (_kind(node) not in offering or self._now - node.created > _PLUGIN_TIME)
            for pod in self._snapshot.pods_on(node.name)
            if pod.device_claims and pod.phase == "Running"
        }

    def _falls_short(self, node: Node, promised: Profile) -> bool:
        """Whether it has a taint, or lacks a label or storage, that may keep off the pod that bought it."""
        surprises = (t for t in node.taints - promised.taints if t.effect != "PreferNoSchedule")
        missing = promised.labels.keys() - node.labels.keys()
        has_lasting_taint = not all(self.is_transient_taint(taint.key) for taint in surprises)
        unpublished = promised.storage.keys() - space_when_new(self._snapshot.storage, node).keys()
        return has_lasting_taint or bool(unpublished or (missing and missing & self._awaited))

    @cached_property
    def _awaited(self) -> set[str]:
        """The node labels that pending pods depend on, and those of the nodes that are being removed."""
        snapshot = self._snapshot
        leaving = (name for name, node in snapshot.nodes.items() if node.hard_tainted is not None)
        moving = (pod for name in leaving for pod in snapshot.pods_on(name) if not pod.is_daemon_or_mirror)
        pods = {(pod.shape, pod.claims): pod for pod in (*snapshot.unbound.values(), *moving)}
        return {key for pod in pods.values() for key in self._labels_read_by(pod)}

    def _labels_read_by(self, pod: Pod) -> Iterator[str]:
        storage, shape = self._snapshot.storage, pod.shape
        for claim in filter(None, map(storage.claims.get, pod.claims)):
            if volume := storage.volumes.get(claim.spec.volume_name):
                yield from labels_read(volume)
            elif storage_class := storage.classes.get(claim.spec.storage_class_name):
                for topology in storage_class.allowed_topologies:
                    yield from (expression.key for expression in topology.match_label_expressions)
        yield from (requirement.key for term in shape.nodes for requirement in term)
        yield from (rule.key for rule in shape.spread)
        yield from (term.key for term in shape.affinity)

    def _is_startup(self, key: str) -> bool:
        # Cilium and several CSI drivers call theirs agent-not-ready.
        well_known = key in self._uninitialized or key.endswith("/agent-not-ready")
        return well_known or key in self._settings.startup_taint or key.startswith(self._startup_prefixes)


def _devices(node: Node | Profile) -> set[str]:
    return {name for name, amount in node.allocatable.items() if amount and is_device(name)}


def _gpus(node: Node | Profile) -> set[str]:
    """Its devices, but for those that any node may have."""
    return {name for name in _devices(node) if not name.startswith(("hugepages-", "vpc.amazonaws.com/"))}


def _has_gpu_driver(profile: Profile) -> bool:
    return any(is_gpu_driver(each.driver) for each in profile.slices)


def _same_type(node: Node, promised: Profile) -> bool:
    """A machine of another type, as a group of mixed types launches, will never get the promised devices."""
    return len({each.labels.get(INSTANCE_TYPE) for each in (node, promised)} - {None}) < 2


def _kind(node: Node) -> tuple[str | None, ...]:
    """Equal for nodes that get the same drivers, as far as their labels tell."""
    kind = tuple(map(node.labels.get, (INSTANCE_TYPE, *POOL_LABELS)))
    return kind if any(kind) else (node.name,)
