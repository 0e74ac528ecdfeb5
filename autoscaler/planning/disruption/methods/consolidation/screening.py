"""Which of the pools' nodes consolidation may try, and in which order."""

import math
from collections import Counter

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.methods.consolidation.memory import ConsolidationMemory, PodChurn
from autoscaler.planning.disruption.methods.consolidation.move_costs import MoveCosts
from autoscaler.planning.disruption.utilisation import UtilisationTable
from autoscaler.planning.model import Situation, buffer_of
from autoscaler.planning.reasons import Reason

_CHOSEN_TIME = 20
# A pool is in flux when the pods of this share of its nodes have just changed.
_WIDE_CHANGE, _LEAST_FLUX_TIME = 0.25, 60


class Screening:
    """The ready nodes of the consolidated pools, sorted into candidates and those that must wait."""

    def __init__(self, context: Context, memory: ConsolidationMemory) -> None:
        self._context = context
        self._memory = memory
        self._situation = situation = context.situation
        self.nodes = {n: each for n, each in context.candidates.in_service.items() if each.may_consolidate}
        self._table = UtilisationTable(situation)
        memory.churn = {name: self._churn(each, memory.churn.get(name)) for name, each in self.nodes.items()}
        self.move_costs = MoveCosts(context, self.nodes, memory)
        self._expected = _expected_pods(situation)
        memory.chosen_at = {n: at for n, at in memory.chosen_at.items() if situation.now - at < _CHOSEN_TIME}
        self.receiving: set[str] = set()  # the nodes that pods of leaving nodes are to go to
        for name, pods in self._expected.items():
            if any(pod.unschedulable for pod in pods):
                memory.chosen_at[name] = situation.now
            if any(pod.node in situation.fleet.leaving for pod in pods):
                self.receiving.add(name)
        one_of_each = {each.group.id: each for each in self.nodes.values()}
        self._group_blockers = {group: self._group_blocker(each) for group, each in one_of_each.items()}
        self._waits = {group: _wait(each) for group, each in one_of_each.items()}
        self._measured = {group for group, each in one_of_each.items() if self._has_threshold(each)}
        candidates = [each for each in context.removable() if each.name in self.nodes]
        self.blockers = {each.name: blocker for each in candidates if (blocker := self._blocker(each))}
        self._hold_pools_in_flux(candidates)
        self.candidates = sorted((e for e in candidates if e.name not in self.blockers), key=self._rank)

    def _rank(self, each: Candidate) -> tuple[float, str]:
        """Nodes with few pods, or unimportant ones, come first; and so do those near their `expireAfter`."""
        life_left = 1 - (self._situation.now - each.node.created) / each.pool.lifetime
        return self._memory.churn[each.name].eviction_cost * min(max(life_left, 0), 1), each.name

    def _hold_pools_in_flux(self, candidates: list[Candidate]) -> None:
        """Right after a wide change, the nodes that it spared would be emptied onto those that go next."""
        now, before = self._situation.now, self._memory.in_flux_since
        sizes = Counter(each.pool.name for each in self.nodes.values())
        recent = [name for name, why in self.blockers.items() if isinstance(why, reasons.RecentlyChanged)]
        changed = Counter(self.nodes[name].pool.name for name in recent)
        in_flux = {pool for pool, nodes in changed.items() if nodes >= _WIDE_CHANGE * sizes[pool]}
        in_flux.update(
            each.pool.name for each in map(self.nodes.__getitem__, recent) if self._goes_next(each)
        )
        since = {pool: before.get(pool, now) for pool in in_flux}
        self._memory.in_flux_since = since
        for each in candidates:
            if (
                each.pool.name in since
                and each.pods
                and each.pool.saving_threshold
                and not self._goes_next(each)
            ):
                wait = max(self._waits[each.group.id], _LEAST_FLUX_TIME)
                if now - since[each.pool.name] < wait:
                    self.blockers.setdefault(each.name, reasons.PoolInFlux(each.pool.name))

    def _goes_next(self, each: Candidate) -> bool:
        return each.pods > 0 and self._memory.churn[each.name].underused_since < math.inf

    def _group_blocker(self, each: Candidate) -> Reason | None:
        context, group = self._context, each.group
        if each.pool.wait == math.inf:
            return reasons.NeverConsolidated(each.pool.name)
        pause = context.growth_or_removal_pause(group.id) if each.pool.wait is None else None
        return group.cannot_shrink or pause or context.failure_pauses[group.id]

    def _blocker(self, each: Candidate) -> Reason | None:
        if blocker := self._group_blockers[each.group.id]:
            return blocker
        if each.pods and each.pool.policy == "WhenEmpty":
            return reasons.NotEmpty(each.pool.name)
        if each.name in self._memory.chosen_at or each.name in self._expected:
            return reasons.ExpectsPods()
        if each.group.id in self._measured and (used := self._table.read(each.node, each.group.options)):
            own = each.pool.utilization_threshold
            if used.share > (threshold := used.threshold if own is None else own):
                return reasons.InUse(used.resource, used.share, threshold)
        left = self._wait_ends(each) - self._situation.now
        return reasons.RecentlyChanged(left) if left > 0 else None

    def _wait_ends(self, each: Candidate) -> float:
        """Under `--optimize`, no later than plain scale-down's would, and the validation runs beside it."""
        wait, churn = self._waits[each.group.id], self._memory.churn[each.name]
        settings = self._situation.settings.consolidation
        if not settings.optimize:
            return churn.changed_at + wait
        ends, validation = (
            min(churn.changed_at, churn.underused_since) + wait,
            settings.consolidation_validation_time,
        )
        return max(ends - validation, churn.changed_at) + (0 if each.pods else validation)

    def _churn(self, each: Candidate, last: PodChurn | None) -> PodChurn:
        """A node that is new to us counts as changed now: we cannot know when a pod last left it."""
        situation = self._situation
        revision = situation.snapshot.revisions.get(each.row, 0)
        if last and last.revision == revision:
            return last
        pods = situation.snapshot.pods_on(each.name)
        uids = hash(frozenset(pod.uid for pod in pods if not pod.is_daemon_or_mirror))
        changed_at = last.changed_at if last and last.uids == uids else situation.now
        since = math.inf
        if situation.settings.consolidation.optimize and each.pool.wait is None:
            used = self._table.read(each.node, each.group.options)
            if used and used.share <= used.threshold:
                since = min(last.underused_since if last else math.inf, situation.now)
        return PodChurn(revision, uids, changed_at, sum(map(_eviction_cost, pods)), since)

    def _has_threshold(self, each: Candidate) -> bool:
        """The flags' thresholds are for plain scale-down, but one that a group sets for itself holds."""
        options, usual = each.group.options, self._situation.settings.groups
        return (
            each.pool.utilization_threshold is not None
            or options.scale_down_utilization_threshold != usual.scale_down_utilization_threshold
            or options.scale_down_gpu_utilization_threshold != usual.scale_down_gpu_utilization_threshold
        )


def _wait(each: Candidate) -> float:
    return each.group.options.scale_down_unneeded_time if each.pool.wait is None else each.pool.wait


def _eviction_cost(pod: Pod) -> float:
    return min(max(1 + (pod.traits.deletion_cost or 0) / 2**27 + pod.shape.priority / 2**25, -10), 10)


def _expected_pods(situation: Situation) -> dict[str, list[Pod]]:
    """By node, the pods that this plan has put on it so far. Those of buffers can be moved again."""
    snapshot, expected = situation.snapshot, {}
    if snapshot.unbound or snapshot.virtual or situation.fleet.leaving:
        sim, free = situation.sim, snapshot.allocatable - snapshot.requested
        for row in np.flatnonzero((sim.free[: len(free)] != free).any(axis=1)).tolist():
            name = sim.node(row).name
            if name and (
                pods := [pod for pod in sim.pods_on(row) if pod.node != name and not buffer_of(pod)]
            ):
                expected[name] = pods
    return expected
