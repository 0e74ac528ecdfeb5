"""What is to be simulated, once its file has been read. Times are seconds from its start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autoscaler.control.ports import Manifest
from autoscaler.planning.settings import Condition
from autoscaler.sandbox.history.reader import RecordedPod
from autoscaler.sandbox.inheritance import Inheritance
from nodegroups.testing import Fault, GroupSpec, MachineType


@dataclass(frozen=True, slots=True)
class Put:
    """Create or replace an object."""

    manifest: Manifest


@dataclass(frozen=True, slots=True)
class Misbehave:
    """Start or end a fault of the cloud, in one group or in all."""

    fault: Fault
    group: str | None
    on: bool


@dataclass(frozen=True, slots=True)
class NewTemplate:
    """A group, or each, gets a new image. The nodes of a bad one register, and never become ready."""

    group: str | None
    is_bad: bool


@dataclass(frozen=True, slots=True)
class Machines:
    """The oldest machines of a group, or of each; or the machine of one node."""

    group: str | None = None
    most: int | None = 1
    node: str | None = None


@dataclass(frozen=True, slots=True)
class Preempt:
    """The cloud takes machines back."""

    which: Machines


@dataclass(frozen=True, slots=True)
class GiveNotice:
    """The cloud says that it will take machines back, and does so after `seconds`."""

    which: Machines
    seconds: float


@dataclass(frozen=True, slots=True)
class Sicken:
    """Nodes report a condition, for so long or until they are healed."""

    which: Machines
    condition: Condition
    lasts: float | None = None


@dataclass(frozen=True, slots=True)
class Heal:
    """Nodes that were sickened are healthy again."""

    which: Machines


@dataclass(frozen=True, slots=True)
class Retire:
    """Nodes are annotated as `autoscaler retire` does it."""

    which: Machines


@dataclass(frozen=True, slots=True)
class Restart:
    """The autoscaler is killed, and starts again."""


@dataclass(frozen=True, slots=True)
class Chapter:
    """A line for the report."""

    story: str


@dataclass(frozen=True, slots=True)
class StartPod:
    """A pod of a history is created, on a node if a dump shows it there."""

    pod: RecordedPod
    node: str = ""


@dataclass(frozen=True, slots=True)
class EndPod:
    """A pod of a history is gone, wherever it or its successor then is."""

    pod: RecordedPod


FaultEvent = Misbehave | NewTemplate | Preempt | GiveNotice | Sicken | Heal | Retire
Event = Put | StartPod | EndPod | FaultEvent | Restart | Chapter


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The groups of a simulation, the cluster that it starts from, and what happens when."""

    name: str
    duration: float
    starts_at: float
    """Seconds after midnight, UTC."""
    warm_up: float = 0
    """How long it runs before its start, uncounted. Events of that time are at negative times."""
    seed: int
    node_ready_time: float
    pod_start_time: float
    pod_shutdown_time: float
    groups: Mapping[str, GroupSpec]
    machine_types: Sequence[MachineType] = ()
    """For the cloud in memory. Without any, it sells its usual ones."""
    inheritance: Inheritance | None
    events: Sequence[tuple[float, Event]]
    """In order of time."""
    notes: Sequence[str]
    """What had to be assumed."""
