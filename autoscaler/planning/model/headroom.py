"""The room that CapacityBuffers hold in a plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from autoscaler.cluster.capacity_buffers import CapacityBuffer
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.scalables import Reference
from autoscaler.planning.model.situation import Situation
from autoscaler.planning.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class BufferOutcome:
    """What one plan makes of a buffer."""

    pods: int
    """How many it has now, after its schedule, its limits and the quotas."""
    nodes: Mapping[str, int] = field(default_factory=dict)
    """By name, how many of them each ready node holds."""
    upcoming: int = 0  # how many are on nodes that are on their way
    hourly_price: float = 0
    estimated: bool = False
    reasons: tuple[Reason, ...] = ()
    """Why it has fewer pods than it asks for, or some of them no room."""

    @property
    def ready(self) -> int:
        return sum(self.nodes.values())

    @property
    def short(self) -> int:
        return self.pods - self.ready - self.upcoming


@dataclass(frozen=True, slots=True)
class StoreTemplate:
    """An order to store a buffer's pod as a PodTemplate, for whoever reads the buffer's status."""

    buffer: CapacityBuffer
    source: Reference  # a Pod, a PodTemplate or a workload
    revision: str
    """It changes whenever the stored one must."""


@dataclass(frozen=True)
class HeadroomMoves:
    """By key, the nodes that commands have chosen for the buffers' pods that they displace."""

    destinations: Mapping[str, str] = field(default_factory=dict)


def buffer_of(pod: Pod) -> str | None:
    """The key of the buffer whose virtual pod this is."""
    return f"{pod.namespace}/{pod.traits.owner_name}" if pod.shape.is_headroom else None


def placed_headroom(situation: Situation) -> list[tuple[Pod, int]]:
    """The buffers' pods that have room in the simulation, with their rows."""
    virtual = situation.snapshot.virtual
    if not (virtual and situation.snapshot.buffers):
        return []
    rows = situation.sim.arrivals()
    return [(pod, rows[key]) for key, pod in virtual.items() if key in rows and buffer_of(pod)]
