"""Pods that are of use only together, and what a plan makes of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import Amounts
from autoscaler.planning.reasons import AwaitsGroupOfNode, Reason, WorkLimitReached


@dataclass(frozen=True, slots=True)
class Role:
    """Some of a gang's pods, with a minimum of their own."""

    pods: frozenset[str]  # their keys
    minimum: int


@dataclass(frozen=True, slots=True)
class QueueRoom:
    """What a scheduler's queue may still give to pods, however many nodes there are."""

    queue: str
    left: Amounts


@dataclass(frozen=True, kw_only=True, eq=False)
class Gang:
    """Pods that take room, and buy nodes, only if at least `minimum` of them can have it."""

    key: str
    """Its kind and name, as users see it: `PodGroup ml/train`."""
    pods: Sequence[Pod]
    """Those that have no node. A virtual one needs the same key and UID in every plan."""
    minimum: int
    """How many of `pods` must have room. The others are then ordinary pods."""
    roles: Sequence[Role] = ()
    topology_key: str = ""
    """A label of which all their nodes must have the same value."""
    topology_value: str = ""  # that value, if running members fix it
    quotas: Sequence[QueueRoom] = ()
    may_buy: bool = True
    """If not, the pods beyond its minimum take what room there is in its turn, and are in its outcome."""
    priority: int = 0
    created: float = 0
    avoid: Collection[str] = ()  # the groups whose nodes it neither buys nor uses
    blocker: Reason | None = None
    """Why no node would help it. It then takes no room."""

    @property
    def order(self) -> tuple[int, float, str]:
        """Its place among gangs, which is the same in every plan and after a restart."""
        return -self.priority, self.created, self.key


class GangState(StrEnum):
    """Whether a gang's minimum has room, and where."""

    HAS_ROOM = "has-room"  # on ready nodes
    AWAITS_NODES = "awaits-nodes"  # with nodes that were upcoming before this plan
    BUYS = "buys"
    SHORT = "short"  # it takes no room, and buys nothing


@dataclass(frozen=True, kw_only=True)
class GangOutcome:
    """What one plan makes of a gang."""

    gang: Gang
    state: GangState
    short: int = 0
    """How many more of its pods would need room, or to exist, for its minimum."""
    reason: Reason | None = None  # why it is short
    rows: Mapping[str, int] = field(default_factory=dict)
    """By pod key, where its minimum is in the plan's simulation."""
    nodes: Sequence[str] = ()
    """The names of the ready nodes among those. None of them is removed."""
    awaits: Mapping[str, int] = field(default_factory=dict)
    """By group, how many of its nodes were upcoming already."""
    buys: Mapping[str, int] = field(default_factory=dict)
    """By group, how many nodes this plan orders for it."""

    @property
    def is_undecided(self) -> bool:
        """Whether it is short only in that this plan could not find out. A later one will."""
        return isinstance(self.reason, WorkLimitReached | AwaitsGroupOfNode)
