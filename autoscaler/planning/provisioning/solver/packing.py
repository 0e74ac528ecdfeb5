"""Packs pods onto new nodes in the simulation."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import Offering, Purchases
from autoscaler.planning.provisioning.estimate import Estimate, Estimator
from autoscaler.planning.provisioning.solver.offering_table import OfferingTable
from autoscaler.planning.provisioning.solver.problem import Bin, Problem
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.reserved import fill_reserved

# How many batches and nodes, in all, a greedy answer may try before it stops comparing families.
_GREEDY_EFFORT = 3000
# How many of a catalogue it compares.
_LIKELIEST_TYPES = 2
# Beyond so many nodes, a larger type is worth a little more, as small ones are slow to place.
_MANY_NODES = 100


class Packing:
    """One answer in the making. Every pod goes through the filters, and the batches are left as they are."""

    def __init__(self, table: OfferingTable, pending: list[Batch], purchases: Purchases, rows: Ints) -> None:
        self._table, self._sim = table, table.sim
        self._purchases = purchases.copy()
        self._open_rows = rows
        self.estimate = Estimate(placed={batch: [] for batch in pending})
        self._rest = {batch: Batch(batch.demand, batch.pods) for batch in pending}
        self._effort = _GREEDY_EFFORT
        self.turns: list[tuple[Batch, int]] = []
        """How many pods of which batch were placed, in order. That decides who has which device."""

    @property
    def limited(self) -> bool:
        """Whether a bound or a limit keeps a pod from a node that would hold it."""
        refused = [bool(self._purchases.blocker(offering)) for offering in self._table.offerings]
        return any(self._table.holds[batch][refused].any() for batch in self.waiting())

    @property
    def rows(self) -> Ints:
        return np.concatenate([self._open_rows, np.array(list(self.estimate.nodes), np.int64)])

    def waiting(self) -> dict[Batch, Batch]:
        """For each batch that is not all placed, the rest of it."""
        return {batch: rest for batch, rest in self._rest.items() if rest.pods}

    def first_fit(self, rows: Ints, *, only_followers: bool = False) -> None:
        waiting = self.waiting() if len(rows) else {}
        if only_followers:
            waiting = {batch: rest for batch, rest in waiting.items() if batch.follows_others}
        while [batch for batch, rest in waiting.items() if self._record(batch, rest.fill(rows))]:
            waiting = {batch: rest for batch, rest in waiting.items() if batch.follows_others}

    def buy_greedily(self, score: Callable[[Estimate], float]) -> None:
        """Buy from the family with the lowest score, then again for what is left."""
        waiting = self.waiting()
        estimator = Estimator(self._sim, list(waiting.values()))
        whole = {rest: batch for batch, rest in waiting.items()}
        while offerings := estimator.compare(partial(self._choose, score=score)):
            bought = estimator.estimate(offerings, self._purchases, self.rows)
            if not bought.nodes:
                return
            self.estimate.nodes |= bought.nodes
            for rest, rows in bought.placed.items():
                self._record(whole[rest], rows)
            self.first_fit(np.fromiter(bought.nodes, np.int64))
            self.first_fit(self.rows, only_followers=True)

    def lay_out(self, problem: Problem, bins: Sequence[Bin], existing: Sequence[Sequence[int]]) -> None:
        """Buy the bins, and give their places to the pods that the filters let in."""
        reserved: list[Counter[int]] = [Counter() for _ in problem.parts]
        unused = [iter(alike) for alike in existing]
        choices = [(self._offerings_for(problem, *each), *each) for each in bins]
        choices.sort(key=lambda choice: len(choice[0]))
        if problem.types is not None:
            choices = [
                choices[index] for index in _first_of_each_type(problem, [each[1:] for each in choices])
            ]
        for offerings, kind, pattern in choices:
            if kind >= len(self._table.offerings):
                row = next(unused[kind - len(self._table.offerings)])
            elif turn := self._purchases.in_turn(offerings):
                row = self._add(turn[0])
            else:
                continue
            for item in np.flatnonzero(pattern):
                reserved[item][row] = int(pattern[item])
        shared: dict[Batch, list[Counter[int]]] = {}
        for parts, places in zip(problem.parts, reserved, strict=True):
            for part in parts:
                shared.setdefault(part.batch, []).append(places)
        # Devices are given out in the order in which the next plan will.
        order = dict.fromkeys([*(b for b in self._rest if b.demand.devices and b in shared), *shared])
        for batch in sorted(order, key=lambda batch: bool(batch.demand.shape.affinity)):
            self._record(batch, fill_reserved(self._rest[batch], shared[batch]))

    def _offerings_for(self, problem: Problem, kind: int, pattern: Ints) -> list[Offering]:
        family: Iterable[int] = next((each for each in self._table.families if kind in each), ())
        return [self._table.offerings[k] for k in family if (problem.holds[k] >= pattern).all()]

    def _choose(self, estimator: Estimator, score: Callable[[Estimate], float]) -> list[Offering]:
        options: list[tuple[float, list[Offering]]] = []
        for offerings in self._likeliest_families():
            if options and self._effort <= 0:
                break
            with self._sim.trial():
                estimate = estimator.estimate(offerings, self._purchases.copy(), self.rows)
            self._effort -= len(estimate.placed) + len(estimate.nodes)
            if estimate.nodes:
                options.append((score(estimate), offerings))
        return min(options, key=lambda option: option[0])[1] if options else []

    def _likeliest_families(self) -> list[list[Offering]]:
        """Those that some pod wants; first those that would hold most of what is left for their price."""
        table, waiting = self._table, self.waiting()
        if not (waiting and table.offerings):
            return []
        holds = np.array([table.holds[batch] for batch in waiting])
        numbers = np.array([len(rest.pods) for rest in waiting.values()], float)
        load = (holds > 0).T @ (numbers[:, None] * [batch.demand.amounts for batch in waiting])
        by_count = (numbers[:, None] / np.where(holds, holds, np.inf)).max(axis=0)
        nodes = np.maximum((load / np.maximum(table.free, 1)).max(axis=1), by_count)
        served = (load / np.maximum(load.max(axis=0), 1)).sum(axis=1)
        rate = np.ceil(nodes) * table.prices / np.maximum(served, 1e-9) ** 2
        if is_catalogue := table.is_catalogue(self._purchases):
            rate *= np.maximum(nodes, _MANY_NODES) ** 0.1
        wanted = [family for family in table.families if served[family].any()]
        wanted.sort(key=lambda family: rate[family][served[family] > 0].min())
        families = filter(self._purchases.in_turn, ([table.offerings[kind] for kind in f] for f in wanted))
        if not is_catalogue:
            return list(families)
        if not any(not batch.independent for batch in waiting):
            return list(islice(families, _LIKELIEST_TYPES))
        # The best type of one domain is seldom that of the next, and pods that spread need all at once.
        keys = {key for batch in waiting for key in batch.demand.shape.topology_keys} - {HOSTNAME}
        by_domain: dict[tuple[str | None, ...], Offering] = {}
        for offering in chain.from_iterable(ranked := list(families)):
            if not self._purchases.blocker(offering):
                by_domain.setdefault((offering.zone, *map(offering.node.labels.get, keys)), offering)
        return [list(by_domain.values()), *ranked[1:_LIKELIEST_TYPES]] if ranked else []

    def _add(self, offering: Offering) -> int:
        (row,) = self._sim.add_nodes(offering.template_node, 1)
        self._purchases.add(offering)
        self.estimate.nodes[row] = offering
        return row

    def _record(self, batch: Batch, rows: list[int]) -> bool:
        if rows:
            self.estimate.placed[batch] += rows
            self._rest[batch].pods = self._rest[batch].pods[len(rows) :]
            self.turns.append((batch, len(rows)))
        return bool(rows)


def _first_of_each_type(problem: Problem, bins: Sequence[Bin]) -> list[int]:
    """An order in which, if groups run out, they go to the types that pods can least do without."""
    choice = np.count_nonzero(problem.holds, axis=0)
    order = sorted(range(len(bins)), key=lambda index: choice[bins[index][1] > 0].min())
    firsts = {bins[index][0]: index for index in reversed(order)}
    return [
        *(index for index in order if firsts[bins[index][0]] == index),
        *sorted(set(order) - set(firsts.values())),
    ]
