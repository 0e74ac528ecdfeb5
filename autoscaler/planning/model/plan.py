"""What a plan says to do, and why."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from autoscaler.planning.model.commands import Command, Remove, Validation
from autoscaler.planning.model.gangs import GangOutcome
from autoscaler.planning.model.headroom import BufferOutcome, StoreTemplate
from autoscaler.planning.model.orders import DeleteGroup, Discard, Grow, Withdraw
from autoscaler.planning.model.requests import GiveBack, RequestOutcome
from autoscaler.planning.model.situation import Memory
from autoscaler.planning.model.statuses import Cleanup, StatusUpdate
from autoscaler.planning.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class Roll:
    """The progress of replacing a pool's nodes for one cause."""

    pool: str
    cause: str
    left: tuple[str, ...]
    """The nodes that are still to go, with those in flight."""
    in_flight: int
    gone: int  # since the roll was first seen
    idle: float  # seconds since a node last went, or else since then
    blockers: tuple[tuple[Reason, int], ...]
    """One reason of each kind, with how many nodes that kind holds. The commonest comes first."""
    ends_at: float | None
    """At the pace so far. None until a node has gone, and while nothing is in flight."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The orders and commands to carry out now, with a reason for all that is left as it is."""

    memory: Memory = field(default_factory=Memory)
    grow: Sequence[Grow] = ()
    withdraw: Sequence[Withdraw] = ()
    discard: Sequence[Discard] = ()
    delete_groups: Sequence[DeleteGroup] = ()
    commands: Sequence[Command] = ()
    """Those that begin now. Later plans launch their replacements."""
    validations: Sequence[Validation] = ()
    abandon: Mapping[str, Reason] = field(default_factory=dict)  # the leaving nodes that go back into service
    node_budgets: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """By pool and cause, how many nodes may be out of service at once."""
    soft_taints: Mapping[str, bool] = field(default_factory=dict)
    """The nodes whose soft taint is to change, and whether they should have it."""
    nominations: Mapping[str, str] = field(default_factory=dict)
    """By pod key, the node that the scheduler should try first; empty to take our nomination back."""
    deletion_costs: Mapping[str, tuple[str, int | None]] = field(default_factory=dict)
    """By pod key, its UID and the deletion cost that we should give it; None to take ours off."""
    pending: Mapping[str, Reason] = field(default_factory=dict)  # each unschedulable pod that buys nothing
    gangs: Mapping[str, GangOutcome] = field(default_factory=dict)  # by key, each that needs room
    kept: Mapping[str, Reason] = field(default_factory=dict)  # each node that is in none of `commands`
    wanted: Mapping[str, Reason] = field(default_factory=dict)
    """By node name, why it must go though it may be needed. If it cannot yet, `kept` says why."""
    buffers: Mapping[str, BufferOutcome] = field(default_factory=dict)  # by key
    templates: Sequence[StoreTemplate] = ()
    rolls: Sequence[Roll] = ()
    statuses: Sequence[StatusUpdate] = ()
    """For the objects whose status in the snapshot is not as it should be."""
    cleanups: Sequence[Cleanup] = ()
    requests: Mapping[str, RequestOutcome] = field(default_factory=dict)  # by the ProvisioningRequest's key
    give_back: Sequence[GiveBack] = ()  # those that begin now
    warnings: Sequence[str] = ()
    due: float = math.inf  # by when the next plan is wanted, even if nothing changes

    @property
    def remove(self) -> list[Remove]:
        return [removal for command in self.commands for removal in command.removals]

    @property
    def nodes_with_kept_room(self) -> set[str]:
        """The ready nodes on which a buffer, a gang or a request has room. The scheduler sees it as free."""
        buffers, gangs = self.buffers.values(), self.gangs.values()
        return set[str]().union(*(each.nodes for each in buffers), *(each.nodes for each in gangs))

    def __add__(self, later: "Plan") -> "Plan":
        """Two parts of one plan. Where both give a node a reason to stay, the earlier one's holds."""
        memory = Memory(
            unneeded_since={**self.memory.unneeded_since, **later.memory.unneeded_since},
            parts=self.memory.parts + later.memory.parts,
            interrupted=later.memory.interrupted,
        )
        own, more = vars(self), vars(later)
        parts: dict[str, Any] = {name: {**more[name], **own[name]} for name in _MAPPINGS}
        parts |= {name: [*own[name], *more[name]] for name in _SEQUENCES}
        return Plan(memory=memory, due=min(self.due, later.due), **parts)


_MAPPINGS = [name for name, empty in vars(Plan()).items() if isinstance(empty, Mapping)]
_SEQUENCES = [name for name, empty in vars(Plan()).items() if isinstance(empty, Sequence)]
