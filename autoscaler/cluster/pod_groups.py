"""The PodGroups of coscheduling, of Volcano and of Kubernetes itself, and Volcano's queues."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.pod_group_refs import COSCHEDULING, NATIVE, VOLCANO, WORKLOAD, PodGroupRef
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, MEMORY, Amounts, exact, rounded
from autoscaler.cluster.selectors import NodeSelector

# Volcano sets its capability to the size of the cluster, which more nodes do raise.
_ROOT_QUEUE = "root"


@dataclass(frozen=True, slots=True, kw_only=True)
class PodGroup:
    """What any scheduler's group of pods asks for."""

    minimum: int
    created: float
    roles: Mapping[str, int] = field(default_factory=dict)  # the minimum of each
    succeeded: int = 0  # the members that have ended, if they count towards the minimum
    min_resources: Amounts = field(default_factory=dict)
    """What must be free before its scheduler tries it."""
    topology_key: str = ""
    needs_one_network: bool = False
    """Whether its nodes must be under one switch. Which that is, is not known before they boot."""
    queue: str = ""
    is_pending: bool = False  # whether its queue has yet to let it in


class Confinement(NamedTuple):
    """The value of its gang's topology key that the successor of a running member has to keep to."""

    key: str
    value: str
    nodes: NodeSelector
    """The nodes that have it, and the template nodes that are sure to."""

    def __str__(self) -> str:
        return f"its gang keeps to nodes with {self.key}={self.value}"


@dataclass(frozen=True, slots=True)
class Queue:
    """One of Volcano's queues."""

    is_open: bool
    left: Amounts  # of its capability
    parent: str


class PodGroups:
    """The cluster's groups of pods."""

    def __init__(self) -> None:
        kinds = COSCHEDULING, VOLCANO, NATIVE, WORKLOAD
        self.by_kind: dict[str, dict[str, Mapping[str, PodGroup]]] = {kind: {} for kind in kinds}
        """By kind and key, an object's groups. Only a Workload has several, and names for them."""
        self.queues: dict[str, Queue] = {}

    @property
    def have_topology(self) -> bool:
        """Whether any of them keeps its pods within one domain."""
        objects = (groups for by_key in self.by_kind.values() for groups in by_key.values())
        return any(
            each.topology_key or each.needs_one_network for groups in objects for each in groups.values()
        )

    def find(self, ref: PodGroupRef) -> PodGroup | None:
        return self.by_kind[ref.kind].get(ref.key, {}).get(ref.group)

    def gang_of(self, pod: Pod, unread: Container[str] = ()) -> PodGroupRef | None:
        """Its group, if that needs more than one pod, or might: one of an `unread` kind may have changed."""
        if (ref := pod.traits.pod_group) is None:
            return None
        group = self.find(ref)
        is_unknown = group is None or ref.kind in unread
        is_gang = (group and group.minimum > 1) or (is_unknown and not ref.is_automatic)
        return ref if is_gang else None

    def queues_of(self, group: PodGroup) -> dict[str, Queue]:
        """By name, its queue and those above it."""
        found, name = dict[str, Queue](), group.queue
        while name in self.queues and name != _ROOT_QUEUE and name not in found:
            found[name] = self.queues[name]
            name = found[name].parent
        return found


class _NetworkTopology(wire.Wire):
    mode: str = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


class _Spec(wire.Wire):
    """The spec of coscheduling's PodGroup, or of Volcano's."""

    min_member: int = 0
    min_resources: wire.Amounts | None = None
    min_task_member: dict[str, int] | None = None
    queue: str = ""
    network_topology: _NetworkTopology | None = None


class _Status(wire.Wire):
    phase: str = ""
    succeeded: int = 0


class CustomPodGroup(wire.Object):
    """Coscheduling's PodGroup, or Volcano's."""

    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class _Gang(wire.Wire):
    min_count: int = 0


class _Policy(wire.Wire):
    gang: _Gang = msgspec.field(default_factory=_Gang)


class _Topology(wire.Wire):
    key: str = ""


class _Constraints(wire.Wire):
    topology: tuple[_Topology, ...] = ()


class _NativeSpec(wire.Wire):
    scheduling_policy: _Policy = msgspec.field(default_factory=_Policy)
    scheduling_constraints: _Constraints | None = None


class NativePodGroup(wire.Object):
    """The PodGroup of Kubernetes 1.36."""

    spec: _NativeSpec = msgspec.field(default_factory=_NativeSpec)


class _WorkloadGroup(wire.Wire):
    name: str = ""
    policy: _Policy = msgspec.field(default_factory=_Policy)


class _WorkloadSpec(wire.Wire):
    pod_groups: tuple[_WorkloadGroup, ...] = ()


class Workload(wire.Object):
    """The Workload of Kubernetes 1.35."""

    spec: _WorkloadSpec = msgspec.field(default_factory=_WorkloadSpec)


class _QueueSpec(wire.Wire):
    capability: wire.Amounts | None = None
    parent: str = ""


class _QueueStatus(wire.Wire):
    state: str = ""
    allocated: wire.Amounts | None = None


class VolcanoQueue(wire.Object):
    """Volcano's Queue."""

    spec: _QueueSpec = msgspec.field(default_factory=_QueueSpec)
    status: _QueueStatus = msgspec.field(default_factory=_QueueStatus)


def _created(item: wire.Object) -> float:
    return wire.seconds(item.metadata.creation_timestamp) or 0


def _amounts(amounts: wire.Amounts | None) -> dict[str, int]:
    return rounded(exact(amounts or {}))


def decode_coscheduling(item: CustomPodGroup) -> dict[str, PodGroup]:
    """Its scheduler does not watch pods that have ended, so they do not count."""
    asked = _amounts(item.spec.min_resources)
    return {"": PodGroup(minimum=item.spec.min_member, created=_created(item), min_resources=asked)}


def decode_volcano(item: CustomPodGroup) -> dict[str, PodGroup]:
    """Volcano ignores the roles' minimums if they add up to more than the group's."""
    spec, is_pending = item.spec, item.status.phase in ("", "Pending")
    roles = {role: least for role, least in (spec.min_task_member or {}).items() if least > 0}
    network = spec.network_topology or _NetworkTopology()
    has_tier = network.highest_tier_allowed is not None or bool(network.highest_tier_name)
    group = PodGroup(
        minimum=spec.min_member,
        created=_created(item),
        roles=roles if sum(roles.values()) <= spec.min_member else {},
        succeeded=max(0, item.status.succeeded),
        min_resources=_amounts(spec.min_resources) if is_pending else {},
        needs_one_network=network.mode == "hard" and has_tier,
        queue=spec.queue or "default",
        is_pending=is_pending,
    )
    return {"": group}


def decode_native(item: NativePodGroup) -> dict[str, PodGroup]:
    topology = (item.spec.scheduling_constraints or _Constraints()).topology
    minimum, key = item.spec.scheduling_policy.gang.min_count, topology[0].key if topology else ""
    return {"": PodGroup(minimum=minimum, created=_created(item), topology_key=key)}


def decode_workload(item: Workload) -> dict[str, PodGroup]:
    groups = item.spec.pod_groups
    return {
        each.name: PodGroup(minimum=each.policy.gang.min_count, created=_created(item)) for each in groups
    }


def decode_queue(item: VolcanoQueue) -> Queue:
    """A capability of 0 cpu or memory is no limit."""
    limits, used = _amounts(item.spec.capability), _amounts(item.status.allocated)
    left = {
        name: max(0, most - used.get(name, 0))
        for name, most in limits.items()
        if most or name not in (CPU, MEMORY)
    }
    return Queue(item.status.state in ("", "Open"), left, item.spec.parent)
