"""Replaces nodes that have been unhealthy for `--repair-after`."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from autoscaler.cluster.nodes import Node
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidates
from autoscaler.planning.disruption.wants import Wants
from autoscaler.planning.model import Memory, NodeState, Plan, Situation, bad_conditions
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import LifecycleSettings

_MOST_UNHEALTHY = 0.2
_SAME_TIME, _LONGEST_OUTAGE = 600, 24 * 3600
_NOT_JUDGED = (NodeState.STARTING, NodeState.SUSPENDED)


@dataclass(frozen=True)
class RepairMemory:
    """By node UID and condition, when we first saw one that does not say when it began."""

    seen_at: Mapping[tuple[str, str], float] = field(default_factory=dict)


def want(situation: Situation, candidates: Candidates) -> Wants:
    fleet, now = situation.fleet, situation.now
    before, seen_at = situation.memory.recall(RepairMemory).seen_at, {}
    held: dict[str, Reason] = {}
    unhealthy: dict[str, reasons.Unhealthy] = {}
    overdue, next_due = [], math.inf
    for pool, settings, nodes in candidates.of_pools(lambda settings: settings.repair_after):
        found = {}
        for node in (n for n in nodes if n.conditions and fleet.states[n.name] not in _NOT_JUDGED):
            times = []
            for name, since, tolerated in bad_conditions(node, settings):
                if since is None:
                    since = seen_at[node.uid, name] = before.get((node.uid, name), now)
                lasted = max(0, now - max(since, node.created))
                times.append((tolerated - lasted, lasted, name))
            if times:
                found[node.name] = min(times)
        onsets = [now - lasted for _, lasted, _ in found.values()]
        earliest, latest = max(min(onsets, default=now), now - _LONGEST_OUTAGE), max(onsets, default=now)
        size = _size_when(earliest, nodes, found)
        strays = _ill_with_them(situation, settings, latest) if found else 0
        sick, size = len(found) + strays, size + strays
        is_widespread = sick > max(1, _MOST_UNHEALTHY * size)
        for name, (left, lasted, condition) in found.items():
            unhealthy[name] = reasons.Unhealthy(condition, lasted)
            if left > 0:
                held[name] = reasons.NotUnhealthyLongEnough(condition, lasted, lasted + left)
                next_due = min(next_due, now + left)
                continue
            overdue.append(name)
            if by := fleet.groups[fleet.members[name].group_id].repaired_by.get(name):
                held[name] = reasons.RepairedByAnother(by)
            elif is_widespread:
                held[name] = reasons.TooManyUnhealthy(pool.name, sick, size)
    overdue.sort(key=lambda name: (-unhealthy[name].lasted, name))
    plan = Plan(due=next_due, memory=Memory(parts=(RepairMemory(seen_at),)))
    wanted = {name: unhealthy[name] for name in overdue}
    return Wants(cause="Unhealthy", nodes=wanted, held=held, plan=plan)


def _size_when(onset: float, nodes: Iterable[Node], unhealthy: Collection[str]) -> int:
    """The nodes that were bought for the pods of unhealthy ones must not make those seem few."""
    return sum(node.created <= onset or node.name in unhealthy for node in nodes)


def _ill_with_them(situation: Situation, settings: LifecycleSettings, since: float) -> int:
    """How many nodes of no group fell ill at about that time. Their group may only be unreadable."""
    fleet = situation.fleet
    strays = (n for name, n in situation.machines.items() if n.conditions and name not in fleet.members)
    judged = (node for node in strays if fleet.states[node.name] not in _NOT_JUDGED)
    return sum(
        any(abs((bad.since or 0) - since) <= _SAME_TIME for bad in bad_conditions(node, settings))
        for node in judged
    )
