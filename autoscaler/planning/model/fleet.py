"""The groups and their nodes, as the planner is told of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from autoscaler.cluster import wire
from autoscaler.cluster.nodes import Node
from autoscaler.planning import reasons
from autoscaler.planning.model.commands import History, InFlight, Leaving
from autoscaler.planning.model.offerings import Offering, Price
from autoscaler.planning.reasons import Reason
from nodegroups import GroupOptions, GroupStatus, Instance, Membership, Notice, Origin


class NodeState(Enum):
    """Whether a node can take pods, and if not, why."""

    READY = auto()
    STARTING = auto()
    UNREADY = auto()
    SUSPENDED = auto()
    DELETING = auto()  # the cloud has agreed to delete its machine


@dataclass(frozen=True, kw_only=True)
class Group:
    """A node group: its size, its health, and the offerings that it delivers."""

    id: str
    min_size: int
    max_size: int
    target: int
    options: GroupOptions
    status: GroupStatus = field(default_factory=GroupStatus)
    offerings: Sequence[Offering] = ()
    """One for each zone that it launches in; the cloud chooses among them. Empty without a template."""
    declared: Node | None = None
    """Its template as the cloud gives it. The offerings' nodes are corrected by what real nodes showed."""
    seen: bool = False  # whether there has been such a node
    nodes: Sequence[str] = ()  # without those being deleted
    upcoming: int = 0  # machines that are expected, and have no node yet
    unlaunched: int = 0  # how many of its target have no machine
    unconfirmed: int = 0  # how many of its target we have asked for, and the cloud does not show yet
    atomic_requests: int = 0  # how many of its target are one increase, which is withdrawn only whole
    lost: Sequence[tuple[Instance, Reason]] = ()  # machines that will never be nodes
    unfilled: tuple[int, Reason] | None = None  # how many requests will never be machines
    unreadable: reasons.GroupUnreadable | None = None
    read_at: float = float("inf")
    """When it could last be read. Its later nodes are in no group."""
    unhealthy: reasons.GroupUnhealthy | None = None
    backed_off: reasons.BackedOff | None = None
    failed_at: float | None = None
    never_registers: bool = False  # so no pod counts on its machines that have no node yet
    stopped: reasons.BystanderRemoved | reasons.ResizeUndone | None = None
    """Why none of its nodes may go, by what came of earlier removals."""
    cannot_drain: reasons.DeletionFailed | reasons.ResizeUndone | None = None
    """Why only its empty nodes may."""
    cannot_delete: Mapping[str, str] = field(default_factory=dict)
    """By node name, why the cloud would refuse to delete its machine."""
    drifted: Mapping[str, str] = field(default_factory=dict)  # by node name, how
    repaired_by: Mapping[str, str] = field(default_factory=dict)  # by node name
    can_replace: bool = False  # whether a machine can be deleted without lowering the target
    floor: int | None = None  # how far a forced deletion can lower it; None if not below the minimum
    paused: bool = False  # by the stop button
    beyond_target: int = 0
    """How many successors of its noticed machines the cloud has launched early, beyond the target."""
    rests_since: float | None = None
    """Set for some minutes after one of its machines had notice of preemption. Others are preferred then."""
    machines: int = 0  # all that the cloud lists, those being deleted too
    origin: Origin | None = None  # set if we created it, or would
    exists: bool = True
    """If not, it stands for an offering of a pool, and the first order for it creates it."""
    creation_failed: bool = False  # whether we have tried to create it lately, and it has never been listed
    superseded: bool = False
    """Set for a created group that its pool will not buy from again, as after a change of the pattern."""
    reserved: bool = False  # whether its machines fill a reservation that still holds
    node_labels: Mapping[str, str] = field(default_factory=dict)  # those that we put on its nodes
    node_annotations: Mapping[str, str] = field(default_factory=dict)  # put there with the labels
    node_taints: frozenset[wire.Taint] | None = None
    """Set for a NodePool's group: what its nodes get in place of Karpenter's taint `unregistered`."""

    def offering(self, zone: str | None = None) -> Offering | None:
        """What its next machine is taken to be: the offering in this zone, or else the first."""
        in_zone = (offering for offering in self.offerings if offering.zone == zone)
        return next(in_zone, self.offerings[0] if self.offerings else None)

    def withdrawable(self, requests: int, spare: int) -> int:
        """How many to withdraw, when `requests` are given up and the minimum leaves `spare`."""
        if self.atomic_requests:
            return self.atomic_requests if requests >= self.atomic_requests else 0
        return max(0, min(requests, spare))

    @property
    def cannot_grow(self) -> Reason | None:
        if self.status.cannot_grow:
            return self.unreadable or reasons.GroupBlocked(self.status.cannot_grow)
        return self.unreadable or self.backed_off or self.unhealthy

    @property
    def cannot_shrink(self) -> Reason | None:
        if self.status.cannot_shrink:
            return self.unreadable or self.stopped or reasons.GroupBlocked(self.status.cannot_shrink)
        return self.unreadable or self.stopped

    @property
    def can_be_repaired(self) -> bool:
        """A controller that undoes removals is no reason to keep a machine that will never be a node."""
        is_unsafe = isinstance(self.stopped, reasons.BystanderRemoved)
        return not (self.unreadable or self.status.cannot_shrink or is_unsafe)


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """The managed groups, the state of every node, and what the executor is doing to them."""

    groups: Mapping[str, Group]
    members: Mapping[str, Membership]  # by node name, for the nodes of those groups
    states: Mapping[str, NodeState]  # by node name, for all nodes
    prices: Mapping[str, Price] = field(default_factory=dict)  # by node name, for the nodes of those groups
    spot_nodes: frozenset[str] = frozenset()
    leaving: Mapping[str, Leaving] = field(default_factory=dict)  # by node name
    in_flight: Sequence[InFlight] = ()
    history: History = field(default_factory=History)
    gpu_label: str = ""
    balancing_ignored_labels: frozenset[str] = frozenset()
    virtual_nodes: frozenset[str] = frozenset()  # those of no group that are not machines
    vacancies: Sequence[Node] = ()
    """Nodes that have gone, and that a group which is not listed may be replacing."""
    notices: Mapping[str, Notice] = field(default_factory=dict)
    """By name, for the managed nodes of the pools that handle interruptions, and those that we are
    deleting since before they registered."""
    unhealthy: reasons.ClusterUnhealthy | None = None
    unfinished: Sequence[str] = ()  # the created groups of which only parts exist
    maybe_created: frozenset[str] = frozenset()  # those that we asked for, and that no listing has shown
    unlisted: Sequence[Group] = ()
    """The groups that are remembered and not listed, as those that cannot be read since a restart."""
    all_paused: bool = False  # by the stop button, which then holds those too
    kinds: Mapping[str, int] = field(default_factory=dict)
    """By group. Offerings of the shortlist that have the same number differ only in size and price."""
    stale: bool = False  # whether the snapshot may be behind the cluster

    @property
    def destinations(self) -> set[str]:
        """The nodes that the commands in flight will move pods to."""
        return {name for each in self.in_flight for name in each.destinations.values()}

    @cached_property
    def cannot_delete(self) -> dict[str, str]:
        """Those of all groups, by node name."""
        return {name: why for group in self.groups.values() for name, why in group.cannot_delete.items()}

    def group_of(self, node: str) -> Group | None:
        return self.groups[self.members[node].group_id] if node in self.members else None

    def starting(self, group: Group) -> int:
        return sum(self.states[name] is NodeState.STARTING for name in group.nodes)

    def is_gone(self, node: str) -> bool:
        return self.states.get(node, NodeState.DELETING) is NodeState.DELETING

    def current(self, offering: Offering) -> Offering | None:
        """An earlier plan's offering, as it is now."""
        group = self.groups.get(offering.group)
        return group.offering(offering.zone) if group else None

    def outcomes(self, offering: Offering) -> Sequence[Offering]:
        """All that an order for it may bring, since a group of several zones chooses for itself."""
        return self.groups[offering.group].offerings

    def unavailable(self, offering: Offering) -> Reason | None:
        return self.groups[offering.group].cannot_grow or offering.unavailable
