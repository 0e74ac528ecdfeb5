"""What moving pods is reckoned to cost, in money. A move must save more than that."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate, Nodes
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.methods.consolidation.memory import ConsolidationMemory
from autoscaler.planning.model import Trend, Trends, memory_span
from autoscaler.planning.settings import Pool

# A pool's dear pods must not set the bar for its cheap ones: none counts for more than this many like itself.
_MOST_TIMES_OWN_WORTH = 4
_BALANCE = 0.5  # as in Karpenter


class MoveCosts:
    """By the pool's `savingThreshold`, or under `--optimize` by the trend of its load.

    A saving is short-lived while load changes: a rise fills the gaps, and a fall empties nodes by itself.
    """

    def __init__(self, context: Context, nodes: Mapping[str, Candidate], memory: ConsolidationMemory) -> None:
        self._situation = situation = context.situation
        self._nodes, self._trends = nodes, context.earlier.memory.recall(Trends)
        self.by_trend: dict[str, float] = {}
        """By pool, the thresholds that `--optimize` sets. Under those a deletion must pay too."""
        if goal := situation.settings.consolidation.goal:
            memory.moved = _moved_lately(context, memory.moved)
            thresholds = {Trend.STEADY: goal.steady, Trend.CHANGING: goal.changing, Trend.RISING: goal.rising}
            for pool in {each.name: each for each in context.candidates.pools.values()}.values():
                if not pool.sets_threshold and (threshold := thresholds[self._trend(pool)]):
                    self.by_trend[pool.name] = threshold
        self._moved = memory.moved

    def of(self, each: Candidate) -> float:
        """With a threshold of 0.2, the 10 pods of one node cost 0.1 in a pool of 100 pods that costs 5."""
        price, used, pods, _ = self._totals[each.pool.name]
        if (threshold := self.by_trend.get(each.pool.name)) is None:
            return each.pool.saving_threshold * each.pods * price / max(pods, 1)
        worth = min(each.pods * used / max(pods, 1), _MOST_TIMES_OWN_WORTH * self._worth[each.name])
        again = min(self._moved_to[each.name] / max(each.pods, 1), 1)
        return threshold * worth * (1 + again)

    def least_saving(self, old: Nodes, *, buys: bool) -> float | None:
        """What emptying these nodes must save. None if it passes whatever it saves."""
        if any(each.pool.name in self.by_trend for each in old):
            return sum(map(self.of, old))
        if not buys:
            return None
        # A pool's dear pods must not set the bar for its cheap ones.
        share = sum(each.pool.saving_threshold * each.price.hourly for each in old)
        return min(sum(map(self.of, old)), share)

    def for_balance(self, each: Candidate) -> float:
        """What the policy `Balanced` demands of any move of this node, a deletion too.

        A node counts as one more pod. So one with 9 pods, in a pool of 10 nodes and 90 pods, must save 5%.
        """
        if each.pool.policy != "Balanced":
            return 0
        price, _, pods, nodes = self._totals[each.pool.name]
        return _BALANCE * price * (each.pods + 1) / (pods + nodes)

    def cannot_pay(self, each: Candidate) -> bool:
        """Whether it would not be worth moving its pods even if they needed no room."""
        return each.pool.name in self.by_trend and 0 < self.of(each) >= each.price.hourly

    def refusal(self, old: Nodes, saving: float, pods: int) -> reasons.SavesTooLittle:
        pool = old[0].pool
        if pool.name in self.by_trend and (trend := self._trend(pool)) is not Trend.STEADY:
            return reasons.LoadNotSteady(saving, pods, pool.name, trend.value)
        return reasons.SavesTooLittle(saving, pods)

    def _trend(self, pool: Pool) -> Trend:
        return self._trends.of(pool.name, self._situation.now)

    @cached_property
    def _moved_to(self) -> Counter[str]:
        return Counter(node for node, _ in self._moved.values())

    @cached_property
    def _worth(self) -> dict[str, float]:
        """By node, the part of its price that its pods use."""
        snapshot, rows = self._situation.snapshot, [each.row for each in self._nodes.values()]
        others = (snapshot.requested_by_daemons + snapshot.requested_by_mirrors)[rows]
        shares = (snapshot.requested[rows] - others) / np.maximum(snapshot.allocatable[rows] - others, 1)
        used = np.minimum(shares.max(axis=1), 1).tolist()
        return {e.name: e.price.hourly * share for e, share in zip(self._nodes.values(), used, strict=True)}

    @cached_property
    def _totals(self) -> dict[str, tuple[float, float, int, int]]:
        """By pool: its price, the part of that which pods use, its pods and its nodes."""
        totals: dict[str, tuple[float, float, int, int]] = {}
        for each in self._nodes.values():
            price, used, pods, nodes = totals.get(each.pool.name, (0, 0, 0, 0))
            used += self._worth[each.name] if self.by_trend else 0
            totals[each.pool.name] = price + each.price.hourly, used, pods + each.pods, nodes + 1
        return totals


def _moved_lately(context: Context, known: Mapping[str, tuple[str, float]]) -> dict[str, tuple[str, float]]:
    now, span = context.situation.now, memory_span(context.situation.settings)
    moved = {key: (node, at) for key, (node, at) in known.items() if now - at < span}
    for each in context.validations:
        if each.evictable is not None:
            moved |= {key: (node, now) for key, node in each.destinations.items()}
    return moved
