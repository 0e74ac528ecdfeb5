"""Cutting stock: column generation, a dive that rounds it, and an integer search over the last bins."""

from dataclasses import replace

import numpy as np

from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.planning.model import OutOfTime
from autoscaler.planning.provisioning.solver.linear_program import Floats, LinearProgram, Optimum
from autoscaler.planning.provisioning.solver.pricing import fill_bins, most_promising
from autoscaler.planning.provisioning.solver.problem import Bin, Problem
from autoscaler.planning.provisioning.solver.refilling import refill

_FIRST_ROUNDS, _LATER_ROUNDS, _ALL_ROUNDS = 40, 4, 150
_TRIES = 128
# With more items than this, the integer search over a catalogue takes a second.
_FEW_ITEMS = 6
_KEPT_COLUMNS, _INTEGER_COLUMNS = 300, 120
_LAST_BINS = 5
# Beyond this many bins, a better choice of the last few saves too little to be worth a search.
_SMALL_FLEET = 150
_TINY = 1e-6


def cut(problem: Problem, out_of_time: OutOfTime) -> list[Bin]:
    """Bins for as many items as the limits allow. When time is up, it rounds what it has."""
    return _Search(problem, out_of_time).run() if len(problem.demand) else []


class _Search:
    """The bins taken so far, and the columns (ways to fill a bin) that the next may come from."""

    def __init__(self, problem: Problem, out_of_time: OutOfTime) -> None:
        self._problem, self._out_of_time = problem, out_of_time
        self._random = np.random.default_rng(0)
        self._rounds = _ALL_ROUNDS
        # Of two fleets at one price, the one with fewer nodes wins.
        self._prices = problem.prices / (problem.prices.max() or 1) + 1e-5
        self._penalties = 10.0 ** (1 + np.maximum(problem.urgency - problem.urgency.max() + 3, 0))
        self._penalties *= 10 / self._penalties.min()
        self._left, self._limits = problem.demand.copy(), problem.limits.copy()
        kinds = np.arange(len(problem.prices))
        self._is_usable = np.isin(kinds, kinds if problem.types is None else problem.types)
        self._kinds, self._patterns = self._pure_columns()
        self._bins: list[Bin] = []

    def run(self) -> list[Bin]:
        rounds, ending, values = _FIRST_ROUNDS, None, None
        while self._left.any() and (optimum := self._relax(rounds)):
            amounts = optimum.values[len(self._left) :]
            if values is None:
                values = optimum.duals[: len(self._left)]
                self._keep_to_few_types(amounts)
            if ending is None and amounts.sum() <= _LAST_BINS and len(self._bins) <= _SMALL_FLEET:
                columns = self._best(optimum, _INTEGER_COLUMNS)
                ending = len(self._bins), self._left.copy(), self._limits.copy(), *columns
            if not self._round(amounts):
                break
            self._kinds, self._patterns = self._best(optimum, _KEPT_COLUMNS)
            rounds = _LATER_ROUNDS
        is_catalogue = self._problem.types is not None
        if ending and not self._out_of_time() and not (is_catalogue and len(self._left) > _FEW_ITEMS):
            self._search_ending(*ending)
        if is_catalogue and values is not None and len(self._bins) <= _SMALL_FLEET:
            problem = replace(self._problem, prices=self._prices)
            return refill(problem, self._bins, values, self._random, self._out_of_time)
        return self._bins

    def _keep_to_few_types(self, amounts: Floats) -> None:
        """In a large fleet, another type for one of the last bins saves too little to be worth a group."""
        if self._problem.types is not None and amounts.sum() > _SMALL_FLEET:
            self._is_usable &= (self._problem.prices == 0) | np.isin(
                np.arange(len(self._prices)), self._kinds[amounts > _TINY]
            )

    def _pure_columns(self) -> tuple[Ints, Ints]:
        """For each item, bins of it alone in the kinds where that is cheapest."""
        problem, items = self._problem, np.arange(len(self._left))
        by_resource = problem.room[:, None] // np.maximum(problem.sizes, 1e-9) + 1e9 * (problem.sizes == 0)
        fit = by_resource.min(axis=2)
        copies = np.minimum(np.minimum(problem.holds, self._left), fit).astype(np.int64)
        usable = (copies > 0) & self._affordable()[:, None]
        each = np.where(usable, self._prices[:, None] / np.maximum(copies, 1), np.inf)
        kinds = np.argsort(each, axis=0, kind="stable")[:2]
        patterns = np.eye(len(items), dtype=np.int64) * copies[kinds, items][:, :, None]
        return kinds.ravel(), patterns.reshape(-1, len(items))

    def _affordable(self) -> Mask:
        return np.asarray(self._is_usable & (self._problem.uses <= self._limits + 1e-9).all(axis=1))

    def _program(self) -> LinearProgram:
        """Its first columns leave an item out, at a penalty."""
        items, limits = len(self._left), len(self._limits)
        least = np.concatenate([self._left, np.full(limits, -np.inf)])
        program = LinearProgram(least, np.concatenate([np.full(items, np.inf), self._limits]))
        program.add(self._penalties, np.eye(items, items + limits))
        program.add(self._prices[self._kinds], self._columns(self._kinds, self._patterns))
        return program

    def _columns(self, kinds: Ints, patterns: Ints) -> Floats:
        return np.hstack([patterns, self._problem.uses[kinds]])

    def _relax(self, rounds: int) -> Optimum | None:
        """The best fleet if bins could be bought in part, adding columns while they lower its price."""
        kinds, patterns = self._pure_columns()
        patterns = np.vstack([np.minimum(self._patterns, self._left), patterns])
        self._kinds, self._patterns = self._tidy(np.concatenate([self._kinds, kinds]), patterns)
        program, costs = self._program(), []
        while (optimum := program.solve()) and rounds and self._rounds and not self._out_of_time():
            costs.append(optimum.cost)
            if len(costs) > 5 and costs[-6] - costs[-1] < 5e-4 * min(costs[-1], self._left.sum()):
                break
            rounds, self._rounds = rounds - 1, self._rounds - 1
            kinds, patterns = self._new_columns(optimum)
            if not len(kinds):
                break
            program.add(self._prices[kinds], self._columns(kinds, patterns))
            self._kinds = np.concatenate([self._kinds, kinds])
            self._patterns = np.vstack([self._patterns, patterns])
        return optimum

    def _new_columns(self, optimum: Optimum) -> tuple[Ints, Ints]:
        items = len(self._left)
        usable = np.flatnonzero(self._affordable() & self._problem.holds[:, self._left > 0].any(axis=1))
        in_use = self._kinds[optimum.values[items:] > _TINY]
        others = self._random.permutation(usable)
        if self._problem.types is not None:
            prices = self._prices - self._problem.uses @ optimum.duals[items:]
            others = most_promising(
                self._problem, others, prices, optimum.duals[:items], self._left, self._random
            )
        halves = others, in_use
        kinds = np.concatenate([np.resize(half, _TRIES // 2 if len(half) else 0) for half in halves])
        patterns = fill_bins(self._problem, kinds, optimum.duals[:items], self._left, self._random)
        kinds, patterns = self._tidy(kinds, patterns)
        gain = self._gain(optimum, kinds, patterns)
        best = np.argsort(-gain, kind="stable")[: min(40, int((gain > _TINY).sum()))]
        return kinds[best], patterns[best]

    def _gain(self, optimum: Optimum, kinds: Ints, patterns: Ints) -> Floats:
        gain: Floats = self._columns(kinds, patterns) @ optimum.duals / self._prices[kinds] - 1
        return gain

    def _best(self, optimum: Optimum, number: int) -> tuple[Ints, Ints]:
        best = np.argsort(-self._gain(optimum, self._kinds, self._patterns), kind="stable")[:number]
        return self._kinds[best], self._patterns[best]

    def _tidy(self, kinds: Ints, patterns: Ints) -> tuple[Ints, Ints]:
        """Without the empty, the repeated, and those that the limits no longer allow."""
        wanted = np.flatnonzero(patterns.any(axis=1) & self._affordable()[kinds])
        distinct = list({(kinds[i], patterns[i].tobytes()): i for i in wanted}.values())
        return kinds[distinct], patterns[distinct]

    def _round(self, amounts: Floats) -> bool:
        """Take the whole bins; if there are none, those nearest to whole. Returns whether it took any."""
        whole = (amounts + _TINY).astype(np.int64)
        if not whole.any():
            hurry = not self._rounds or self._out_of_time()
            nearest = np.argsort(-amounts, kind="stable")[: max(1, int(amounts.sum() / (2 if hurry else 5)))]
            whole[nearest] = amounts[nearest] > _TINY
        return self._take(whole)

    def _take(self, copies: Ints) -> bool:
        before = len(self._bins)
        for column in np.repeat(np.arange(len(copies)), copies):
            pattern, kind = np.minimum(self._patterns[column], self._left), int(self._kinds[column])
            if pattern.any() and (self._problem.uses[kind] <= self._limits + 1e-9).all():
                kind = self._cheapest_for(pattern, kind)
                self._bins.append((kind, pattern))
                self._left -= pattern
                self._limits = np.maximum(self._limits - self._problem.uses[kind], 0)
        return len(self._bins) > before

    def _cheapest_for(self, pattern: Ints, kind: int) -> int:
        """A bin that lost items in rounding may fit a cheaper kind, unless other bins may need that."""
        problem = self._problem
        fits = (problem.room >= pattern @ problem.sizes).all(axis=1) & (problem.holds >= pattern).all(axis=1)
        cheaper = np.flatnonzero(fits & self._is_usable & (self._prices < self._prices[kind]))
        bins = min(self._left.sum() - pattern.sum() + 1, 2 * _LAST_BINS)
        cheaper = cheaper[(problem.uses[cheaper] * bins <= self._limits).all(axis=1)]
        return int(cheaper[self._prices[cheaper].argmin()]) if len(cheaper) else kind

    def _search_ending(self, start: int, left: Ints, limits: Floats, kinds: Ints, patterns: Ints) -> None:
        """Rounding errs most on the last few bins, where an integer search is quick."""
        dived = self._bins[start:]
        cost = sum(self._prices[kind] for kind, _ in dived) + self._penalties @ self._left
        self._left, self._limits = left, limits
        self._kinds, self._patterns = self._tidy(
            np.concatenate([kinds, self._kinds, np.array([kind for kind, _ in dived], np.int64)]),
            np.minimum(np.vstack([patterns, self._patterns, *(pattern for _, pattern in dived)]), left),
        )
        if better := self._program().solve_in_whole_numbers(cost * (1 - 1e-4)):
            del self._bins[start:]
            self._take(np.rint(better.values[len(left) :]).astype(np.int64))
