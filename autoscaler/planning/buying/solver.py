"""The cheapest mixed fleet for some pods."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.buying.bound import lower_bound
from autoscaler.planning.buying.cutting import cut
from autoscaler.planning.buying.draft import Draft
from autoscaler.planning.buying.market import Market
from autoscaler.planning.buying.problem import pose
from autoscaler.planning.estimate import Cart, Estimate, Offer
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Simulation

# The search plans for this many kinds of existing row, the roomiest. First fit fills the others.
_MOST_ROW_KINDS = 40


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    unplaced: int
    price: float
    bound: float
    """No fleet holds the pods that went on new nodes for less."""


def cheapest_fleet(
    sim: Simulation,
    pending: Sequence[Batch],
    families: Sequence[Sequence[Offer]],
    cart: Cart,
    open_rows: Ints,
    out_of_time: Callable[[], bool],
) -> Solution:
    """Place as many pods as can be, the most urgent first, for the lowest price found.

    The offers of one family share their growth, and room on `open_rows` is free. The nodes are added to
    `cart`, and the nodes and pods to the simulation. The answer is never worse than the greedy one.
    """
    pending = [batch for batch in pending if batch.pods]
    market = Market(sim, families, pending)
    with sim.trial():
        greedy = Draft(market, pending, cart, open_rows)
        greedy.first_fit(open_rows)
        greedy.buy_greedily(Estimate.waste)
    best = greedy.estimate
    if (market.offers or len(open_rows)) and (best.nodes or greedy.waiting()) and not out_of_time():
        with sim.trial():
            searched = _search(Draft(market, pending, cart, open_rows), market, cart, best, out_of_time)
        best = min(best, searched, key=_rank)
    best = _install(sim, best, cart)
    unplaced = sum(len(batch.pods) - len(rows) for batch, rows in best.placed.items())
    return Solution(best, unplaced, best.price(), lower_bound(market, best.pods_on_new_nodes()))


def _search(
    draft: Draft, market: Market, cart: Cart, greedy: Estimate, out_of_time: Callable[[], bool]
) -> Estimate:
    sim, rows = market.sim, draft.rows
    usable = np.zeros(len(rows), bool)
    for batch in draft.waiting() if len(rows) else ():
        usable |= (sim.free[rows] >= batch.demand.amounts)[:, batch.demand.columns].all(axis=1)
    alike: dict[tuple[int, ...], list[int]] = {}
    for row in rows[usable].tolist():
        alike.setdefault((*-sim.free[row], sim.origin[row]), []).append(row)
    kinds = [alike[key] for key in sorted(alike)]
    draft.first_fit(np.array([row for kind in kinds[_MOST_ROW_KINDS:] for row in kind], np.int64))
    waiting = {batch: len(rest.pods) for batch, rest in draft.waiting().items()}
    problem = pose(market, cart, waiting, kinds[:_MOST_ROW_KINDS], greedy)
    draft.lay_out(problem, cut(problem, out_of_time), kinds)
    draft.first_fit(draft.rows)
    draft.buy_greedily(Estimate.price_per_pod)
    return draft.estimate


def _rank(estimate: Estimate) -> tuple[list[int], float, int]:
    placed: Counter[int] = Counter()
    for batch, rows in estimate.placed.items():
        placed[batch.demand.shape.priority] += len(rows)
    return [-placed[p] for p in sorted(placed, reverse=True)], round(estimate.price(), 9), len(estimate.nodes)


def _install(sim: Simulation, tried: Estimate, cart: Cart) -> Estimate:
    """Redo an answer that was undone, without the nodes that no pod came to."""
    used, moved = {row for rows in tried.placed.values() for row in rows}, {}
    estimate = Estimate()
    for row, offer in tried.nodes.items():
        if row in used:
            (moved[row],) = sim.add_nodes(offer.prototype, 1)
            estimate.nodes[moved[row]] = offer
            cart.add(offer)
    for batch, rows in tried.placed.items():
        estimate.placed[batch] = [moved.get(row, row) for row in rows]
        if rows:
            sim.place(batch.pods[: len(rows)], estimate.placed[batch])
    return estimate
