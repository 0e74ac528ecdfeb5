"""What a provider tells its caller. All values are immutable; times are in seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction

from nodegroups._devices import DevicePool
from nodegroups._units import Amounts, exact

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


class InstanceState(StrEnum):
    """Where a machine is in its life. `RUNNING` does not imply that it has registered as a node."""

    CREATING = "creating"
    RUNNING = "running"
    DELETING = "deleting"


class LaunchFailure(StrEnum):
    """Why a machine could not be launched."""

    OUT_OF_CAPACITY = "out-of-capacity"
    OVER_QUOTA = "over-quota"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class LaunchError:
    """A failed launch: our class for it, and the cloud's own code and words."""

    kind: LaunchFailure
    code: str
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Instance:
    """One machine of a group, whether or not it is a node yet."""

    id: str
    """Unique in its group, and the same from creation to deletion. `delete_nodes` takes it."""
    state: InstanceState
    provider_id: str | None = None
    """The `spec.providerID` that its node has or will have, once known."""
    node_name: str | None = None
    """Its node's name, where the cloud knows it. Used to match a node that has no provider id."""
    created: float | None = None
    """Unix time."""
    error: LaunchError | None = None
    """Set only if it never came up. The autoscaler then deletes it, unless it is a node."""
    price: float | None = None
    """The cloud's price for an hour of this very machine, if known."""
    spot: bool | None = None
    """Whether the cloud may take it back; None if that is not known."""
    cannot_delete: str | None = None
    """Why `delete_nodes` would refuse it just now, as a clause. Its node is not drained meanwhile."""
    drift: str | None = None
    """How it differs from its group's template, as a clause. None if it is current, if that is not known,
    or if the cloud or a controller replaces such machines itself."""
    repaired_by: str | None = None
    """What replaces it if it falls ill, such as "MachineHealthCheck workers". None if nothing is known to."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeIdentity:
    """What a provider may read of a Kubernetes node to recognise its machine."""

    name: str
    provider_id: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Membership:
    """The group and the machine behind a node."""

    group_id: str
    instance_id: str


class Deletion(StrEnum):
    """How the deletion of one machine succeeded."""

    ACCEPTED = "accepted"
    """The cloud is removing it, and the target is one lower, unless the machine is being replaced."""
    ALREADY_GONE = "already-gone"
    """It is leaving already, or is not in this group. Nothing changed."""


@dataclass(frozen=True, slots=True, order=True)
class Taint:
    """A Kubernetes node taint. An unknown effect or an empty key raises `ValueError`."""

    key: str
    value: str = ""
    effect: str = "NoSchedule"

    def __post_init__(self) -> None:
        if not self.key:
            raise ValueError("a taint needs a key")
        if self.effect not in TAINT_EFFECTS:
            raise ValueError(f"{self.effect!r} is not a taint effect; use one of {', '.join(TAINT_EFFECTS)}")

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


@dataclass(frozen=True, init=False)
class NodeTemplate:
    """The node that a group's next machine will become.

    Amounts are given as numbers or quantities (`{"cpu": 4, "memory": "16Gi"}`), and read back as exact
    cores, bytes and counts. `pods` defaults to 110, and each allocatable amount to its capacity.
    """

    capacity: Mapping[str, Fraction]
    allocatable: Mapping[str, Fraction]
    labels: Mapping[str, str]
    """Without the hostname, which differs for each node."""
    taints: tuple[Taint, ...]
    zones: tuple[str, ...]
    """Every zone where the machine may land. With several, the cloud chooses."""
    spot: bool
    attach_limits: Mapping[str, int]
    """The most volumes per CSI driver."""
    static_pods: tuple[Mapping[str, Fraction], ...]
    """The requests of each pod that the machine starts by itself."""
    devices: tuple[DevicePool, ...]
    """What its DRA drivers publish. A device plugin's devices are in `capacity` instead."""

    def __init__(
        self,
        *,
        capacity: Amounts,
        allocatable: Amounts | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Sequence[Taint] = (),
        zones: Sequence[str] = (),
        spot: bool = False,
        attach_limits: Mapping[str, int] | None = None,
        static_pods: Sequence[Amounts] = (),
        devices: Sequence[DevicePool] = (),
    ) -> None:
        whole = exact({"pods": 110, **capacity})
        vars(self).update(
            capacity=whole,
            allocatable=whole | exact(allocatable or {}),
            labels=dict(labels or {}),
            taints=tuple(taints),
            zones=tuple(zones),
            spot=spot,
            attach_limits=dict(attach_limits or {}),
            static_pods=tuple(map(exact, static_pods)),
            devices=tuple(devices),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupOptions:
    """The autoscaler's settings that a group may override. Each is named after its flag."""

    scale_down_utilization_threshold: float = 0.5
    scale_down_gpu_utilization_threshold: float = 0.5
    scale_down_unneeded_time: float = 600
    scale_down_unready_time: float = 1200
    max_node_provision_time: float = 900
    max_node_startup_time: float = 900
    ignore_daemonsets_utilization: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupStatus:
    """What stands in a group's way just now. Each text is a clause for an operator to read."""

    cannot_grow: str | None = None
    cannot_shrink: str | None = None
    launch_error: LaunchError | None = None
    """Why requests that have no machine yet are failing. `decrease_target_size` withdraws them."""
    warnings: tuple[str, ...] = ()
    resized_by: str | None = None
    """The name of another controller that sets its size, if the cloud tells. Shown if ours is undone."""
