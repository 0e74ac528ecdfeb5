"""Commands, which remove nodes: as a method gives them, and as the executor reports them back."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from autoscaler.planning import reasons
from autoscaler.planning.model.offerings import Offering
from autoscaler.planning.model.orders import Grow
from autoscaler.planning.reasons import Reason

# How long consolidation pauses after the last of its stranded pods has found a node.
STRANDED_TIME = 1800
INTERRUPTED = "Interrupted"
"""The one cause that no node budget holds."""


@dataclass(frozen=True, slots=True)
class Remove:
    """One node of a command."""

    node: str
    group: str
    instance: str
    reason: Reason
    drains: bool  # whether it has pods that need room elsewhere
    in_place: bool = False
    """Whether its group keeps its target, and so launches another machine once this one is deleted."""


class Saving(NamedTuple):
    """What a command of consolidation saves, and the search that found it."""

    search: str
    hourly: float
    estimates: str  # what the estimated prices rest on, if there are any


@dataclass(frozen=True, slots=True)
class Placement:
    """Where the pods of some nodes go, and what must be bought for that."""

    destinations: Mapping[str, str | int] = field(default_factory=dict)
    """By pod key, the name of a node or an index into `replacements`."""
    replacements: tuple[Offering, ...] = ()
    fallbacks: tuple[Offering, ...] = ()
    """What to buy if a lone replacement cannot be had, cheapest first."""

    @property
    def existing_nodes(self) -> set[str]:
        return {place for place in self.destinations.values() if isinstance(place, str)}

    @property
    def groups(self) -> tuple[str, ...]:
        """Those of the replacements, and then of the fallbacks."""
        return tuple(offering.group for offering in (*self.replacements, *self.fallbacks))

    def describe(self, nodes: int, saving: Saving) -> reasons.Consolidated:
        bought = tuple(Counter(offering.group for offering in self.replacements).items())
        return reasons.Consolidated(nodes, bought, len(self.destinations), saving.hourly, saving.estimates)


@dataclass(frozen=True, slots=True)
class Command:
    """Nodes that go together, and where their pods go."""

    removals: tuple[Remove, ...]
    placement: Placement
    saving: Saving | None = None
    cause: str = ""
    """A `Cause`, or `INTERRUPTED`."""
    deadline: float | None = None
    """Only for `INTERRUPTED`: when the cloud takes the machine; infinite if it named no time."""
    takes_headroom: bool = False
    """Whether its pods may take the buffers' room, as no node can be bought until its own has gone."""

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(removal.node for removal in self.removals)

    @property
    def keeps_group_size(self) -> bool:
        """Whether one node makes way for another of its group, which comes even if no pod needs it."""
        bought = {offering.group for offering in self.placement.replacements}
        first = self.removals[0]
        return self.saving is None and len(self.removals) == 1 and (first.in_place or bought == {first.group})

    @property
    def reason(self) -> Reason:
        if self.saving is None:
            return self.removals[0].reason
        return self.placement.describe(len(self.removals), self.saving)


class Stage(Enum):
    """How far a node's removal has come."""

    TAINTING = auto()
    TAINTED = auto()
    """It waits to be validated. No pod has been evicted yet."""
    AWAITING = auto()  # likewise, and for its replacements
    DRAINING = auto()
    DELETING = auto()
    UNDOING = auto()

    @property
    def undecided(self) -> bool:
        """Whether the node is on its way out, and the cloud has not been asked yet."""
        return self not in (Stage.DELETING, Stage.UNDOING)


class Leaving(NamedTuple):
    """A node that the executor is removing, or putting back into service."""

    group: str
    stage: Stage
    drains: bool


class Launch(NamedTuple):
    """A group as it was when a command first asked it for replacements. What it gains later may be those."""

    time: float
    nodes: frozenset[str]
    upcoming: int


@dataclass(frozen=True, slots=True)
class InFlight:
    """A command that has begun, and whose pods have not all left."""

    command: Command
    began: float
    launches: Mapping[str, Launch] = field(default_factory=dict)  # by group
    destinations: Mapping[str, str] = field(default_factory=dict)
    """By pod key, the ready node that the last validation found for it."""
    evictable: frozenset[str] | None = None
    """The UIDs of the pods that it may evict. None until it has passed validation."""
    deletable: bool = False
    """Only for `INTERRUPTED`, which drains even a node whose machine cannot be deleted just now."""


@dataclass(frozen=True, slots=True)
class Validation:
    """What a plan says to a command in flight that may go on."""

    command: Command
    """A fallback may have taken the place of its replacement."""
    destinations: Mapping[str, str]
    launch: tuple[Grow, ...] = ()
    evictable: frozenset[str] | None = None
    deletable: bool = False


@dataclass
class History:
    """What came of earlier plans. Only `control` writes to it."""

    grown_at: dict[str, float] = field(default_factory=dict)  # by group, like the next two
    shrunk_at: dict[str, float] = field(default_factory=dict)
    removal_failed_at: dict[str, float] = field(default_factory=dict)
    failed_drains: dict[str, tuple[int, float]] = field(default_factory=dict)
    """By the name of a node that must go, how often its drain has failed, and when last."""
    came_back: set[tuple[str, str]] = field(default_factory=set)
    """The pods that were bound to a node in spite of its taint while it was drained, each with that node."""
    restart_refused: dict[str, tuple[float, str]] = field(default_factory=dict)
    """By Deployment, when and why the API server last refused to restart it."""
    stranded: tuple[str, ...] = ()
    """The keys of the successors that stayed pending after a command of consolidation, if that was lately."""
    stranded_at: float = 0  # when one of them was last seen pending
    ordered: list[tuple[float, int]] = field(default_factory=list)
    """When machines were lately ordered, and how many."""

    def orders_within(self, seconds: float, now: float) -> list[tuple[float, int]]:
        return [(time, nodes) for time, nodes in self.ordered if time <= now < time + seconds]
