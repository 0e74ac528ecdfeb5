"""Whether a node is ready for pods, still starting, or broken."""

from autoscaler.cluster.keys import CA, UNSCHEDULABLE_TAINT
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import is_extended
from autoscaler.planning.fleet import NodeState
from autoscaler.planning.settings import HealthSettings
from autoscaler.planning.templates import Profile
from nodegroups import GroupOptions

_CONDITIONS = (
    "not-ready",
    "unreachable",
    "memory-pressure",
    "disk-pressure",
    "pid-pressure",
    "network-unavailable",
)
_STATUS_TAINTS = {
    UNSCHEDULABLE_TAINT,
    *(f"node.kubernetes.io/{condition}" for condition in _CONDITIONS),
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
}
_UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
# How long a taint that no flag names may stay on a new node before we take it to be the group's own.
_SURPRISE_TIME = 300


class Readiness:
    def __init__(self, settings: HealthSettings, gpu_label: str, now: float) -> None:
        self._settings, self._gpu_label, self._now = settings, gpu_label, now
        self._startup_prefixes = (f"startup-taint.{CA}", f"ignore-taint.{CA}", *settings.startup_taint_prefix)

    def is_passing(self, key: str) -> bool:
        """Whether a taint comes and goes, and so does not belong in a template."""
        status = (
            key in _STATUS_TAINTS
            or key in self._settings.status_taint
            or key.startswith(f"status-taint.{CA}")
        )
        return status or self._is_startup(key)

    def state(
        self, node: Node, options: GroupOptions, promised: Profile | None, *, started: bool, new: bool
    ) -> NodeState:
        """`started`: it has been ready before. `new`: it was made from the declaration behind `promised`."""
        if node.suspended:
            return NodeState.SUSPENDED
        age = self._now - node.created
        young = not started and age < options.max_node_startup_time
        if not node.ready or any(self._is_startup(taint.key) for taint in node.taints):
            return NodeState.STARTING if young else NodeState.UNREADY
        if self._gpu_label in node.labels and not _devices(node):
            if young:
                return NodeState.STARTING
            if promised is None or _devices(promised):  # otherwise its devices are handed out by claims
                return NodeState.UNREADY
        if young and new and promised:
            brief = age < min(_SURPRISE_TIME, options.max_node_provision_time)
            surprises = (t for t in node.taints - promised.taints if t.effect != "PreferNoSchedule")
            if _devices(promised) - _devices(node) or (
                brief and not all(self.is_passing(t.key) for t in surprises)
            ):
                return NodeState.STARTING
        return NodeState.READY

    def _is_startup(self, key: str) -> bool:
        # Cilium and several CSI drivers call theirs agent-not-ready.
        well_known = key == _UNINITIALIZED or key.endswith("/agent-not-ready")
        return well_known or key in self._settings.startup_taint or key.startswith(self._startup_prefixes)


def _devices(node: Node | Profile) -> set[str]:
    return {name for name, amount in node.allocatable.items() if amount and is_extended(name)}
