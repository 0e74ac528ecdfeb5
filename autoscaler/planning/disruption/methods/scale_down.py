"""Plain scale-down: removes a node that is little used, once its pods have long had room elsewhere."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.disruption.budgets import nodes_above_minimum
from autoscaler.planning.disruption.candidates import Candidate, command_for
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.drain_rules import drain_blockers
from autoscaler.planning.disruption.utilisation import UtilisationTable
from autoscaler.planning.model import Memory, Placement, Plan
from autoscaler.planning.reasons import Reason


@dataclass(frozen=True)
class ScaleDownMemory:
    """What plain scale-down remembers, besides since when each node is unneeded."""

    unremovable: Mapping[str, tuple[float, Reason]] = field(default_factory=dict)
    """Until when each node is not tried again, and why."""
    destinations: Mapping[str, str] = field(default_factory=dict)
    """The node that each pod of an unneeded node would move to. It is tried first next time."""


def decide(context: Context) -> Plan:
    situation = context.situation
    search = _Search(context)
    with situation.timed("findUnneeded"):
        unneeded = search.run()
    since = {each.name: situation.memory.unneeded_since.get(each.name, situation.now) for each in unneeded}
    pause = cache(context.growth_or_removal_pause)
    # What a group can spare is kept for its closed nodes, lest they be all that its minimum leaves.
    spare = nodes_above_minimum(situation)
    spare.subtract(each.group.id for each in unneeded if _is_closed(each))
    for each in sorted(unneeded, key=lambda each: each.pods > 0):
        waited, options = situation.now - since[each.name], each.group.options
        needed = options.scale_down_unneeded_time if each.ready else options.scale_down_unready_time
        can_be_spared = _is_closed(each) or spare[each.group.id] > 0
        if blocker := (
            context.budgets.minimum_blocker(each)
            or (None if can_be_spared else reasons.AtMinSize(each.group.min_size))
            or (reasons.NotUnneededLongEnough(waited, needed) if waited < needed else None)
            or pause(each.group.id)
            or _start(context, search, each, waited)
        ):
            search.kept[each.name] = blocker
        elif not _is_closed(each):
            spare[each.group.id] -= 1
    memory = ScaleDownMemory(search.unremovable, search.destinations)
    return Plan(kept=search.kept, memory=Memory(unneeded_since=since, parts=(memory,)))


def _is_closed(each: Candidate) -> bool:
    return not each.ready or each.node.cordoned


def _largest_group_first(candidates: list[Candidate]) -> list[Candidate]:
    """So that balanced groups shrink evenly. Empty nodes stay first, and each group keeps its order."""
    taken: Counter[str] = Counter()

    def turn(each: Candidate) -> tuple[bool, int]:
        taken[each.group.id] += 1
        return each.pods > 0, taken[each.group.id] - len(each.group.nodes)

    return sorted(candidates, key=turn)


def _start(context: Context, search: "_Search", each: Candidate, waited: float) -> Reason | None:
    cause = "Underutilized" if each.pods else "Empty"
    if blocker := context.blocker(each, cause):
        return blocker
    reason: Reason = reasons.Empty(waited)
    if not each.ready:
        reason = reasons.Unready(waited)
    elif each.pods:
        reason = reasons.Underused(search.utilisation[each.name], each.pods, waited)
    keys = (pod.key for pod in context.situation.snapshot.pods_on(each.name))
    placement = Placement({key: search.destinations[key] for key in keys if key in search.destinations})
    return context.start(command_for([each], placement, reason), cause)


class _Search:
    """Finds the unneeded nodes. It empties one after another, so that no room is promised twice."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._situation = situation = context.situation
        self._memory = situation.memory.recall(ScaleDownMemory)
        self._settings = settings = situation.settings.scale_down
        self.kept: dict[str, Reason] = {}
        self.utilisation: dict[str, float] = {}
        self.destinations: dict[str, str] = {}
        resting = (item for item in self._memory.unremovable.items() if item[0] in situation.snapshot.nodes)
        self.unremovable = {name: (until, why) for name, (until, why) in resting if until > situation.now}
        self._out_of_time = situation.work_limit(settings.scale_down_simulation_timeout)
        self._wanted = self._tries = math.inf
        if settings.scale_down_non_empty_candidates_count:
            share = math.ceil(len(situation.snapshot.nodes) * settings.scale_down_candidates_pool_ratio)
            self._wanted = settings.scale_down_non_empty_candidates_count
            self._tries = max(share, settings.scale_down_candidates_pool_min_count)

    def run(self) -> list[Candidate]:
        since, now = self._situation.memory.unneeded_since, self._situation.now
        candidates = self._little_used([e for e in self._context.removable() if not e.may_consolidate])
        if not candidates:
            return []
        candidates.sort(key=lambda c: (c.pods > 0, since.get(c.name, now), self.utilisation[c.name], c.name))
        if self._situation.settings.balance.balance_similar_node_groups:
            candidates = _largest_group_first(candidates)
        candidates.sort(key=_is_closed, reverse=True)
        # Pods go first to the nodes that stay, and last to the next candidate.
        rank = {each.row: len(candidates) - index for index, each in enumerate(candidates)}
        ready = self._context.rescheduler.ready.tolist()
        hosts = np.array(sorted(ready, key=lambda row: rank.get(row, 0)), np.int64)
        # Nodes that their group cannot spare are tried last, as they may be where others' pods should go.
        spare = nodes_above_minimum(self._situation)
        unneeded, bound_to_stay = [], []
        for each in candidates:
            if spare[each.group.id] <= 0 or each.group.cannot_shrink:
                bound_to_stay.append(each)
            elif self._is_unneeded(each, hosts):
                spare[each.group.id] -= 1
                unneeded.append(each)
        return unneeded + [each for each in bound_to_stay if self._is_unneeded(each, hosts)]

    def _little_used(self, candidates: list[Candidate]) -> list[Candidate]:
        table, found = UtilisationTable(self._situation), []
        in_use = cache(reasons.InUse)  # many nodes are equally full
        for each in candidates:
            used = table.read(each.node, each.group.options)
            if used is None and not self._settings.scale_down_unmeasurable_nodes:
                self.kept[each.name] = reasons.Unmeasurable()
            elif used and used.share > used.threshold:
                self.kept[each.name] = in_use(*used)
            elif each.name in self.unremovable:
                self.kept[each.name] = self.unremovable[each.name][1]
            else:
                self.utilisation[each.name] = used.share if used else 0
                found.append(each)
        return found

    def _is_unneeded(self, each: Candidate, hosts: Ints) -> bool:
        was_unneeded = each.name in self._situation.memory.unneeded_since
        blocker: Reason | None
        if not each.pods:
            blocker = self._empty(each, hosts)
        elif not self._wanted or not (self._tries or was_unneeded):
            blocker = reasons.NotLookedAt()
        elif self._out_of_time():
            blocker = reasons.WorkLimitReached()
        else:
            self._tries -= not was_unneeded
            if blocker := self._empty(each, hosts):
                until = self._situation.now + self._settings.unremovable_node_recheck_timeout
                self.unremovable[each.name] = until, blocker
            else:
                self._wanted -= 1
        if blocker:
            self.kept[each.name] = blocker
        return blocker is None

    def _empty(self, each: Candidate, hosts: Ints) -> Reason | None:
        """Move the node's pods, and leave it tainted. If one cannot go, change nothing and say why."""
        if blocker := next(drain_blockers(self._situation, each.name), None):
            return blocker
        sim = self._situation.sim
        mark = sim.mark()
        rescheduler, planned = self._context.rescheduler, self._memory.destinations
        placed, left = rescheduler.reschedule([each.name], [hosts], planned, in_order=True)
        if left:
            sim.undo(mark)
            return rescheduler.no_room(left[0].pods[0])
        self._context.spend_pdbs([each])
        self.destinations |= {key: sim.node(row).name for key, row in placed.items()}
        return None
