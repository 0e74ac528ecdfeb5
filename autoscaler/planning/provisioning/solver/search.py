"""The cheapest mixed fleet for some pods."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import OutOfTime, Purchases
from autoscaler.planning.provisioning.estimate import Estimate
from autoscaler.planning.provisioning.solver.cutting import cut
from autoscaler.planning.provisioning.solver.offering_table import Families, OfferingTable, lower_bound
from autoscaler.planning.provisioning.solver.packing import Packing
from autoscaler.planning.provisioning.solver.problem import pose
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Simulation

# The search plans for this many kinds of existing row, the roomiest. First fit fills the others.
_MOST_ROW_KINDS = 40


@dataclass(frozen=True)
class Solution:
    """A fleet for some pods, and how far from the best it may be."""

    estimate: Estimate
    unplaced: int
    price: float
    bound: float
    """No fleet holds the pods that went on new nodes for less."""


def cheapest_fleet(
    sim: Simulation,
    pending: Sequence[Batch],
    families: Families,
    purchases: Purchases,
    open_rows: Ints,
    out_of_time: OutOfTime,
) -> Solution:
    """Place as many pods as can be, the most urgent first, for the lowest price found.

    The offerings of one family share their growth, and room on `open_rows` is free. The nodes are added to
    `purchases`, and the nodes and pods to the simulation. The answer is never worse than the greedy one.
    """
    pending = [batch for batch in pending if batch.pods]
    table = OfferingTable(sim, families, pending)
    with sim.trial():
        greedy = Packing(table, pending, purchases, open_rows)
        greedy.first_fit(open_rows)
        greedy.buy_greedily(Estimate.waste)
    chosen = greedy
    if (
        (table.offerings or len(open_rows))
        and (greedy.estimate.nodes or greedy.waiting())
        # Even with no time, the search rounds to a far better fleet than one type of a catalogue makes.
        and (not out_of_time() or table.is_catalogue(purchases))
    ):
        with sim.trial():
            packing = Packing(table, pending, purchases, open_rows)
            _search(packing, table, purchases, greedy.estimate, out_of_time)
        chosen = min(greedy, packing, key=lambda each: rank_of(each.estimate))
    best = _install(sim, chosen, purchases)
    unplaced = sum(len(batch.pods) - len(rows) for batch, rows in best.placed.items())
    return Solution(best, unplaced, best.price(), lower_bound(table, best.pods_on_new_nodes()))


def _search(
    packing: Packing, table: OfferingTable, purchases: Purchases, greedy: Estimate, out_of_time: OutOfTime
) -> None:
    sim, rows = table.sim, packing.rows
    usable = np.zeros(len(rows), bool)
    for batch in packing.waiting() if len(rows) else ():
        roomy = (sim.free[rows] >= batch.demand.amounts)[:, batch.demand.columns].all(axis=1)
        usable |= (
            roomy & (sim.devices.room(batch.demand.devices, rows, 1) > 0) if batch.demand.devices else roomy
        )
    alike: dict[tuple[tuple[int, ...], Hashable], list[int]] = {}
    for row in rows[usable].tolist():
        alike.setdefault(((*-sim.free[row], sim.origin[row]), sim.devices.in_use(row)), []).append(row)
    kinds = [alike[key] for key in sorted(alike, key=itemgetter(0))]
    packing.first_fit(np.array([row for kind in kinds[_MOST_ROW_KINDS:] for row in kind], np.int64))
    waiting = {batch: len(rest.pods) for batch, rest in packing.waiting().items()}
    problem = pose(table, purchases, waiting, kinds[:_MOST_ROW_KINDS], greedy)
    packing.lay_out(problem, cut(problem, out_of_time), kinds)
    packing.first_fit(packing.rows)
    packing.buy_greedily(Estimate.price_per_pod)


def rank_of(estimate: Estimate) -> tuple[list[int], float, int]:
    """The better answer has the lower: by the pods placed of each priority, the price, and the nodes."""
    placed: Counter[int] = Counter()
    for batch, rows in estimate.placed.items():
        placed[batch.demand.shape.priority] += len(rows)
    return [-placed[p] for p in sorted(placed, reverse=True)], round(estimate.price(), 9), len(estimate.nodes)


def _install(sim: Simulation, packing: Packing, purchases: Purchases) -> Estimate:
    """Redo an answer that was undone, without the nodes that no pod came to."""
    tried = packing.estimate
    used, moved = {row for rows in tried.placed.values() for row in rows}, {}
    estimate = Estimate(placed={batch: [] for batch in tried.placed})
    for row, offering in tried.nodes.items():
        if row in used:
            (moved[row],) = sim.add_nodes(offering.template_node, 1)
            estimate.nodes[moved[row]] = offering
            purchases.add(offering)
    for batch, pods in packing.turns:
        turn = slice(len(estimate.placed[batch]), len(estimate.placed[batch]) + pods)
        estimate.placed[batch] += (moved.get(row, row) for row in tried.placed[batch][turn])
        sim.place(batch.pods[turn], estimate.placed[batch][turn])
    return estimate
