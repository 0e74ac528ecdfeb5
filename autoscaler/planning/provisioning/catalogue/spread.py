"""Buys so that no spot type gets more than half of a workload."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.planning.model import Offering, Purchases, SpotShares, Tally, is_below
from autoscaler.planning.provisioning.estimate import Estimate
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Simulation

Solve = Callable[[list[Batch], Collection[str], Purchases], Estimate]
"""Gives the cheapest fleet for these pods without these spot types. It changes only the simulation."""

# A type that has less than this share of a fleet's price only takes the pods that others leave over.
_MINOR_SHARE = 0.1
# In a larger fleet, those pods cost too little to be worth another search.
_SMALL_FLEET = 50


class Spreader:
    """One purchase: for half of each workload, then for the rest without the types that this would crowd.

    Each half leaves some pods over for small nodes, so it ends by buying for those together. It reorders the
    pods of the batches, and leaves `purchases` as it is.
    """

    def __init__(
        self, sim: Simulation, shares: SpotShares, pending: list[Batch], purchases: Purchases, solve: Solve
    ) -> None:
        self._sim, self._shares, self._pending = sim, shares, pending
        self._purchases, self._solve = purchases, solve

    def buy(self, spot: Sequence[Offering]) -> Estimate | None:
        """None if there is nothing to spread over these offerings."""
        sim, mark = self._sim, self._sim.mark()
        rows = np.array([sim.template_nodes[each.template_node] for each in spot], np.int64)
        movable = [b for b in self._pending if not b.demand.shape.affinity and b.demand.suits(rows).any()]
        tally = self._shares.tally(pod for batch in movable for pod in batch.pods)
        halves = _first_halves(movable, tally)
        is_whole = all(number == len(batch.pods) for batch, number in halves.items())
        if is_whole and not tally.crowded_by(pod for batch in movable for pod in batch.pods):
            return None
        found = Estimate(placed={batch: [] for batch in self._pending})
        self._extend(found, tally, halves)
        self._extend(found, tally, {})
        return self._with_leftovers_joined(found, tally, mark)

    def _extend(self, estimate: Estimate, before: Tally, ends: Mapping[Batch, int]) -> None:
        """Buy for each batch's next pods, up to its end."""
        turn = {
            Batch(batch.demand, pods): batch
            for batch, rows in estimate.placed.items()
            if (pods := batch.pods[len(rows) : ends.get(batch)])
        }
        crowded = _with(before, estimate).crowded_by(pod for batch in turn for pod in batch.pods)
        purchases = self._purchases.copy()
        for offering in estimate.nodes.values():
            purchases.add(offering)
        found = self._solve(list(turn), crowded, purchases)
        estimate.nodes |= found.nodes
        for batch, rows in found.placed.items():
            estimate.placed[turn[batch]] += rows

    def _with_leftovers_joined(self, found: Estimate, before: Tally, mark: int) -> Estimate:
        """That, if it is cheaper and spread as well. `mark` is where the simulation was without `found`."""
        minor = _rows_of_minor_types(found) if len(found.nodes) <= _SMALL_FLEET else set()
        if len(minor) < 2 or not (found.is_complete() and all(each.independent for each in self._pending)):
            return found
        excess, order = _with(before, found).excess(), {batch: batch.pods for batch in self._pending}
        self._sim.undo(mark)
        joined = self._redone_without(found, minor)
        self._extend(joined, before, {})
        is_as_good = joined.is_complete() and _with(before, joined).excess() <= excess
        if is_as_good and is_below(joined.price(), found.price()):
            return joined
        self._sim.undo(mark)
        for batch, pods in order.items():
            batch.pods = pods
        found.redo(self._sim)
        return found

    def _redone_without(self, estimate: Estimate, dropped: Collection[int]) -> Estimate:
        """The pods of the `dropped` rows go last in their batches, and are not placed."""
        kept = sorted(row for row in estimate.nodes if row not in dropped)
        moved = dict(zip(kept, sorted(estimate.nodes), strict=False))
        rest = Estimate({moved[row]: estimate.nodes[row] for row in kept})
        for batch, rows in estimate.placed.items():
            pairs = sorted(zip(batch.pods, rows, strict=True), key=lambda pair: pair[1] in dropped)
            batch.pods = [pod for pod, _ in pairs]
            rest.placed[batch] = [moved.get(row, row) for _, row in pairs if row not in dropped]
        rest.redo(self._sim)
        return rest


def _with(tally: Tally, estimate: Estimate) -> Tally:
    tally = Tally(tally.totals, {owner: counts.copy() for owner, counts in tally.by_type.items()})
    tally.add((pod, estimate.nodes[row]) for pod, row in estimate.pods() if row in estimate.nodes)
    return tally


def _rows_of_minor_types(estimate: Estimate) -> set[int]:
    spent: dict[str, float] = defaultdict(float)
    for offering in estimate.nodes.values():
        spent[offering.machine_type] += offering.price.hourly
    least = _MINOR_SHARE * estimate.price()
    return {row for row, offering in estimate.nodes.items() if spent[offering.machine_type] < least}


def _first_halves(pending: Sequence[Batch], tally: Tally) -> dict[Batch, int]:
    """Put first in each batch the pods that make up half of their workload. Returns how many those are."""
    taken, early = Counter[object](), {}
    for batch in pending:
        by_owner, first, second = defaultdict(list), list[Pod](), list[Pod]()
        for pod in batch.pods:
            by_owner[pod.owner].append(pod)
        for owner, pods in by_owner.items():
            number = int(min(len(pods), tally.half(owner) - taken[owner]))
            taken[owner] += number
            first += pods[:number]
            second += pods[number:]
        batch.pods, early[batch] = first + second, len(first)
    return early
