"""Drains a node before its cloud takes the machine.

Provisioning has bought for its pods by now, so a command has no replacements. Nor is there a choice to make:
no node budget holds it, and it is not given up for want of room. Pods that may not be evicted are left, and
the machine is never deleted under them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import command_for
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.drain_rules import drain_blockers
from autoscaler.planning.model import (
    INTERRUPTED,
    Group,
    InFlight,
    Memory,
    NodeState,
    Placement,
    Plan,
    Remove,
    Situation,
    Stage,
    Validation,
)
from autoscaler.planning.reasons import Reason

# Beyond the pods' grace periods: for evictions that are refused at first, and for a clock that is behind.
_MARGIN = 30
# Maintenance may be announced for a whole fleet, weeks ahead.
_FAR_OFF, _TURN_TIME = 3600, 120
# These keep a pod where it is only while the node may stay.
_MOOT = (
    reasons.BudgetExhausted,
    reasons.NotSimulated,
    reasons.BudgetNotSimulated,
    reasons.TooFewReplicas,
    reasons.SystemPod,
    reasons.LocalStorage,
)


@dataclass(frozen=True)
class InterruptionMemory:
    """When the next node may begin whose deadline is far off."""

    next_turn: float = -math.inf


def decide(context: Context) -> Plan:
    situation, fleet = context.situation, context.situation.fleet
    wanted = {n: reasons.InterruptionNotice(x.what) for n, x in fleet.notices.items() if not fleet.is_gone(n)}
    context.causes |= dict.fromkeys(wanted, INTERRUPTED)
    plan, review = Plan(wanted=wanted), _Review(context)
    for in_flight in fleet.in_flight:
        if in_flight.command.cause == INTERRUPTED:
            plan += review.of(in_flight)
    next_turn = situation.memory.recall(InterruptionMemory).next_turn
    for name in sorted(
        wanted.keys() & context.candidates.in_service.keys(), key=lambda n: (_deadline(context, n), n)
    ):
        deadline, blocker = _deadline(context, name), notice_blocker(situation, name)
        if not blocker and situation.now + _FAR_OFF < deadline < math.inf and not situation.is_forecast:
            if situation.now < next_turn:
                blocker = reasons.AwaitsItsTurn()
            else:
                next_turn = situation.now + _TURN_TIME
        if blocker:
            context.hold(name, blocker)
        else:
            command = command_for([context.candidates.in_service[name]], Placement(), wanted[name])
            context.force(replace(command, cause=INTERRUPTED, deadline=deadline))
    due = next_turn if next_turn > situation.now else math.inf
    return plan + Plan(memory=Memory(parts=(InterruptionMemory(next_turn),)), due=due)


def _deadline(context: Context, name: str) -> float:
    deadline = context.situation.fleet.notices[name].deadline
    return math.inf if deadline is None else deadline


def notice_blocker(situation: Situation, name: str) -> Reason | None:
    """What keeps even a node with notice from being drained."""
    node, group = situation.snapshot.nodes[name], situation.fleet.group_of(name)
    if group is None:
        return reasons.Unmanaged()
    if not situation.settings.scale_down.scale_down_enabled:
        return reasons.ScaleDownDisabled()
    if node.opted_out:
        return reasons.OptedOut(node.opted_out)
    if reasons.ControlPlaneNode() in drain_blockers(situation, name, INTERRUPTED):
        return reasons.ControlPlaneNode()
    return group.cannot_shrink if group.paused else None


def notice_pod_blockers(situation: Situation, name: str) -> list[Reason]:
    """Why some of its pods are left where they are."""
    return [each for each in drain_blockers(situation, name, INTERRUPTED) if not isinstance(each, _MOOT)]


class _Review:
    """Tells each command in flight when to evict, and when its machine may be deleted."""

    def __init__(self, context: Context) -> None:
        self._context, self._situation = context, context.situation
        self._fleet = fleet = context.situation.fleet
        self._spare = {group.id: group.target - group.min_size for group in fleet.groups.values()}
        for name, leaving in fleet.leaving.items():
            if leaving.stage is Stage.DELETING and leaving.group in self._spare and not fleet.is_gone(name):
                self._spare[leaving.group] -= 1

    def of(self, in_flight: InFlight) -> Plan:
        (removal,), situation = in_flight.command.removals, self._situation
        name = removal.node
        if self._fleet.is_gone(name):
            return Plan(abandon={name: reasons.NodeGone(name)})
        if blocker := notice_blocker(situation, name):
            return Plan(abandon={name: blocker})
        if name not in self._fleet.notices:
            return Plan(abandon={name: reasons.NoLongerWanted()})
        validation, due = self._evictions(in_flight, name)
        is_empty = not any(
            situation.snapshot.holds_node(p, situation.now) for p in situation.snapshot.pods_on(name)
        )
        if validation.evictable is not None and is_empty:
            validation = self._deletion(validation, removal)
        return Plan(validations=[validation], due=due if due > situation.now else math.inf)

    def _evictions(self, in_flight: InFlight, name: str) -> tuple[Validation, float]:
        """Also returns when they must begin at the latest."""
        situation, deadline = self._situation, _deadline(self._context, name)
        pods, blockers = situation.snapshot.pods_on(name), notice_pod_blockers(situation, name)
        protected = {getattr(each, "pod", None) for each in blockers}
        moving = [pod for pod in pods if situation.must_move(pod) and pod.key not in protected]
        places = {pod.key: self._ready_places[pod.key] for pod in moving if pod.key in self._ready_places}
        waiting = Validation(replace(in_flight.command, deadline=deadline), places)
        if blockers:
            self._context.hold(name, blockers[0])
        if in_flight.evictable is None:
            due = deadline - self._drain_time(moving)
            without_room = [p.key for p in moving if not (p.key in places or situation.sim.unsimulated(p))]
            if without_room and situation.now < due:
                self._context.hold(name, reasons.AwaitsRoom(without_room[0]))
                return waiting, due
            if self._fleet.leaving[name].stage is Stage.TAINTING:
                return waiting, math.inf
        # Renewed in each plan, as an opt-out may come or go.
        return replace(waiting, evictable=frozenset(p.uid for p in pods if p.key not in protected)), math.inf

    def _deletion(self, validation: Validation, removal: Remove) -> Validation:
        group = self._fleet.groups[removal.group]
        if blocker := self._deletion_blocker(group, removal.node):
            self._context.hold(removal.node, blocker)
            return validation
        in_place = self._keeps_target(group)
        self._spare[group.id] -= not in_place
        command = replace(validation.command, removals=(replace(removal, in_place=in_place),))
        return replace(validation, command=command, deletable=True)

    def _keeps_target(self, group: Group) -> bool:
        """To lower it would pass the minimum, or cost the successor that the cloud has launched early."""
        return self._spare[group.id] <= 0 or group.beyond_target > 0

    def _deletion_blocker(self, group: Group, name: str) -> Reason | None:
        """Meanwhile the node stays tainted, until the cloud takes it."""
        if why := group.cannot_delete.get(name):
            return reasons.GroupBlocked(why)
        if self._keeps_target(group) and (not group.can_replace or group.status.cannot_grow):
            return reasons.CannotRenew(group.id)
        has_failed = group.id in self._fleet.history.removal_failed_at
        return group.cannot_shrink or (self._context.failure_pauses[group.id] if has_failed else None)

    def _drain_time(self, pods: list[Pod]) -> float:
        longest = max((pod.traits.grace for pod in pods), default=0)
        return min(longest, self._situation.settings.removal.max_graceful_termination_sec) + _MARGIN

    @cached_property
    def _ready_places(self) -> dict[str, str]:
        """By pod key, the ready node on which provisioning found it room."""
        sim, states = self._situation.sim, self._fleet.states
        names = {key: sim.node(row).name for key, row in sim.arrivals().items() if row < sim.first_new_row}
        ready = {key: name for key, name in names.items() if states.get(name) is NodeState.READY}
        return {key: name for key, name in ready.items() if name not in self._situation.unhealthy}
