"""How long the loop may be left alone, because its plans would only repeat the last one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from autoscaler.control.loop import Loop
from autoscaler.planning import reasons
from autoscaler.planning.disruption import ConsolidationMemory, ScaleDownMemory
from autoscaler.planning.model import Fleet, Group, NodeState, Plan

# For the slow timers that no plan tells of: a budget's schedule, a system pod's age, a forgotten failure.
_LONGEST = 300
_LASTING_WAITS = (
    reasons.AwaitsNode,
    reasons.NoGroupFits,
    reasons.Expendable,
    reasons.NotSimulated,
    reasons.GangShort,
    reasons.TooFewMembers,
    reasons.PodGroupMissing,
    reasons.QueueIsFull,
    reasons.QueueIsClosed,
)
_PASSING = (
    reasons.NotLookedAt,
    reasons.WorkLimitReached,
    reasons.AwaitsPass,
    reasons.BeingValidated,
    reasons.ExpectsPods,
)


def rest_time(loop: Loop, booting: Mapping[str, Sequence[float]], now: float) -> float:
    """Ask just after a plan that changed nothing, in a cluster that has stood still since the one before.

    `booting` has, by group, the whole boot time of each machine that is about to register.
    """
    plan, fleet = loop.plan, loop.fleet
    if not (plan and fleet and loop.idle and loop.working) or _is_busy(plan, fleet):
        return 0
    for group in fleet.groups.values():
        timely = sum(time < group.options.max_node_provision_time for time in booting.get(group.id, ()))
        if group.lost or group.unreadable or not group.target - len(group.nodes) == group.upcoming == timely:
            return 0
    return min([_LONGEST, *(left for left in _timers(plan, loop.offered.values(), now) if left > 0)])


def _is_busy(plan: Plan, fleet: Fleet) -> bool:
    return bool(
        plan.grow
        or plan.delete_groups
        or plan.memory.recall(ConsolidationMemory).is_searching
        or NodeState.STARTING in fleet.states.values()
        or not all(isinstance(reason, _LASTING_WAITS) for reason in plan.pending.values())
        or any(isinstance(reason, _PASSING) for reason in plan.kept.values())
    )


def _timers(plan: Plan, groups: Iterable[Group], now: float) -> Iterator[float]:
    yield plan.due - now
    yield from (until - now for until, _ in plan.memory.recall(ScaleDownMemory).unremovable.values())
    yield from (group.backed_off.until - now for group in groups if group.backed_off)
    for reason in plan.kept.values():
        if isinstance(reason, reasons.NotUnneededLongEnough):
            yield reason.needed - reason.waited
        elif isinstance(reason, reasons.CoolingDown | reasons.RecentlyChanged):
            yield reason.left
