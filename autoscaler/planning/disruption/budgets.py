"""How many nodes may go now: the minimums, the pools' budgets, and the limits on parallelism."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from copy import copy

from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate, Candidates
from autoscaler.planning.model import INTERRUPTED, SAVING_CAUSES, NodeState, RemainingLimits, Situation, Stage
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import (
    USUAL_BUDGET,
    Pool,
    budgets_of,
    is_budgeted,
    replaces_parallelism,
    static_pools,
)


def nodes_above_minimum(situation: Situation) -> Counter[str]:
    """How many nodes each group can lose, beyond those that are going already."""
    fleet = situation.fleet
    # Machines that are asked for but not there do not make up a minimum: they may never come.
    spare = Counter({g.id: min(g.target, len(g.nodes)) - g.min_size for g in fleet.groups.values()})
    spare.subtract(leaving.group for name, leaving in fleet.leaving.items() if not fleet.is_gone(name))
    return spare


def nodes_above_replicas(situation: Situation, candidates: Candidates) -> dict[str, int]:
    """By name, how many nodes each NodePool with `replicas` can lose. Below 0, it lacks some."""
    return {
        pool.name: len(candidates.replicas_of(pool)) - replicas
        for pool, replicas in static_pools(situation.settings)
    }


class NodeBudgets:
    """How many more nodes may be taken out of service now.

    A pool of 20 with a budget of 10%, and one node that is draining or not ready, has 1 left. A node that
    is not ready needs none of its pool's budget to go, or two such nodes would keep each other for ever.
    """

    def __init__(self, situation: Situation, candidates: Candidates) -> None:
        self._situation = situation
        self._candidates, self._pools = candidates, candidates.pools
        settings, fleet = situation.settings, situation.fleet
        self.spare = nodes_above_minimum(situation)
        self.spare_replicas = nodes_above_replicas(situation, candidates)
        self._limits = RemainingLimits.to_shrink(situation)
        self._slots = settings.scale_down.max_scale_down_parallelism
        self._drain_slots = settings.scale_down.max_drain_parallelism
        self._causes = defaultdict[str, str](lambda: "Empty")  # as a drained node is
        self._causes |= {name: each.command.cause for each in fleet.in_flight for name in each.command.nodes}
        for name, leaving in fleet.leaving.items():
            group = fleet.groups.get(leaving.group)
            # A deletion that hangs in the cloud must not use up the other groups' turns.
            if not (leaving.stage is Stage.DELETING and group and group.status.cannot_shrink):
                is_ready = fleet.states.get(name) is not NodeState.UNREADY
                pool = self._pools.get(leaving.group) if is_ready else None
                self._take_slot(pool, leaving.drains, self._causes[name])
        cap = settings.config.max_disrupted_nodes
        self._left_in_all = math.inf if cap is None else cap
        self._sizes: Counter[str] | None = None
        self._out: Counter[str] = Counter()
        self.allowed: dict[tuple[str, str], int] = {}
        """By pool and cause, how many nodes may be out of service at once."""
        limited = {
            (pool.name, cause): pool
            for pool, lifecycle in candidates.pools_with(lambda _: True)
            for cause in (*SAVING_CAUSES, *lifecycle.causes)
            if budgets_of(settings, pool, cause) or pool.consolidates
        }
        self.allowed = {(name, cause): self._most(pool, cause) for (name, cause), pool in limited.items()}
        self._blockers: dict[Hashable, Reason | None] = {}
        """A cache: until a node is taken, all like nodes of a group get the same answer."""

    def minimum_blocker(self, candidate: Candidate, replaced: bool = False) -> Reason | None:
        """Why its group or the cluster cannot spare it. The minimums spare one `replaced` in its group."""
        group = candidate.group
        if self.spare[group.id] <= 0 and not replaced:
            return reasons.AtMinSize(group.min_size)
        if not replaced and (exceeded := self._limits.exceeded(self._limits.share(candidate.node, group))):
            return reasons.BelowClusterMinimum(exceeded[0])
        return group.cannot_shrink

    def is_at_a_minimum(self, candidate: Candidate) -> bool:
        below = self._limits.left and self._limits.exceeded(
            self._limits.share(candidate.node, candidate.group)
        )
        return self.spare[candidate.group.id] <= 0 or bool(below)

    def is_at_replicas(self, candidate: Candidate) -> bool:
        return self.spare_replicas.get(candidate.pool.name, 1) <= 0

    def blocker(self, each: Candidate, cause: str, replaced: bool = False) -> Reason | None:
        key = each.group.id, each.ready, each.pods > 0, cause, replaced
        if key not in self._blockers or self._limits.left:  # under a cluster minimum, each node's size counts
            self._blockers[key] = self.minimum_blocker(each, replaced) or self._busy_blocker(each, cause)
        return self._blockers[key] or self._drain_blocker(each)

    def is_frozen(self, pool: Pool, cause: str) -> bool:
        """Whether a budget lets no ready node go for this cause, however few are out of service."""
        return bool(budgets_of(self._situation.settings, pool, cause)) and self._most(pool, cause) == 0

    def take(self, candidate: Candidate, cause: str) -> None:
        self.spare[candidate.group.id] -= 1
        if candidate.pool.name in self.spare_replicas and candidate.name not in self._situation.fleet.notices:
            self.spare_replicas[candidate.pool.name] -= 1
        self._limits.take(self._limits.share(candidate.node, candidate.group))
        self._take_slot(candidate.pool if candidate.ready else None, candidate.pods > 0, cause)
        self._out[candidate.pool.name] += candidate.ready
        self._left_in_all -= is_budgeted(candidate.pool, cause)
        self._blockers = {}

    def copy(self) -> "NodeBudgets":
        other = copy(self)
        other.spare, other._limits, other._out = self.spare.copy(), self._limits.copy(), self._out.copy()
        other.spare_replicas = self.spare_replicas.copy()
        return other

    def _drain_blocker(self, candidate: Candidate) -> Reason | None:
        """Expendable pods count too: they need no room elsewhere, but would be evicted in vain."""
        if candidate.group.cannot_drain is None:
            return None
        pods = self._situation.snapshot.pods_on(candidate.name)
        evicts = candidate.pods or (candidate.ready and any(pod.needs_eviction for pod in pods))
        return candidate.group.cannot_drain if evicts else None

    def _busy_blocker(self, candidate: Candidate, cause: str) -> Reason | None:
        pool = candidate.pool
        is_limited = candidate.ready and budgets_of(self._situation.settings, pool, cause)
        is_capped = candidate.ready and is_budgeted(pool, cause)
        if is_limited or is_capped:
            self._count_nodes()
        if is_limited and self._out[pool.name] >= self._most(pool, cause):
            return reasons.PoolBudgetSpent(pool.name)
        if is_capped and self._left_in_all <= 0:
            return reasons.RemovalsBusy()
        if candidate.ready and replaces_parallelism(self._situation.settings, pool, cause):
            return None
        is_busy = self._slots <= 0 or (candidate.pods > 0 and self._drain_slots <= 0)
        return reasons.RemovalsBusy() if is_busy else None

    def _most(self, pool: Pool, cause: str) -> int:
        if (pool.name, cause) in self.allowed:
            return self.allowed[pool.name, cause]
        size, budgets = self._count_nodes()[pool.name], budgets_of(self._situation.settings, pool, cause)
        limits = (budget.allowed(size, cause, self._situation.now) for budget in budgets)
        # A pool whose only budget is a freeze must not lose all its nodes at once when that ends.
        usual = USUAL_BUDGET.allowed(size, cause, 0) if budgets and cause not in SAVING_CAUSES else None
        return min((limit for limit in limits if limit is not None), default=usual or size)

    def _take_slot(self, pool: Pool | None, drains: bool, cause: str) -> None:
        is_exempt = pool and replaces_parallelism(self._situation.settings, pool, cause)
        if not (is_exempt or cause == INTERRUPTED):
            self._slots -= 1
            self._drain_slots -= drains

    def _count_nodes(self) -> Counter[str]:
        """Count those that are out of service, once: most plans never ask. Returns each pool's size."""
        if self._sizes is not None:
            return self._sizes
        fleet, nodes, candidates = self._situation.fleet, self._situation.snapshot.nodes, self._candidates
        ready = {name: each.pool.name for name, each in candidates.in_service.items() if each.ready}
        sizes = self._sizes = Counter(ready.values())
        for name in fleet.members.keys() - ready.keys():
            pool, is_leaving = self._pools[fleet.members[name].group_id], name not in candidates.in_service
            if fleet.states[name] is not NodeState.STARTING:
                sizes[pool.name] += 1
                self._out[pool.name] += is_leaving or fleet.states[name] is NodeState.UNREADY
                self._left_in_all -= is_leaving and is_budgeted(pool, self._causes[name])
        # One that is being removed from a group which cannot be listed just now may be of any pool.
        unknown = sum(bool(nodes[n].removal and nodes[n].ready) for n in nodes.keys() - fleet.members.keys())
        self._out.update({pool.name: unknown for pool in self._pools.values()})
        self._left_in_all -= unknown
        return sizes
