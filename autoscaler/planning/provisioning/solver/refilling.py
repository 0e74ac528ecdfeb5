"""Improves a fleet from a catalogue, where almost any load has a type that suits it.

It empties a few bins, fills one or two in many ways, and gives the rest the cheapest kind that holds it.
"""

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import OutOfTime
from autoscaler.planning.provisioning.solver.linear_program import Floats
from autoscaler.planning.provisioning.solver.pricing import fill_bins, most_promising
from autoscaler.planning.provisioning.solver.problem import Bin, Problem

_STEPS, _TRIES, _FIRSTS, _CHOICES = 24, 96, 12, 300
# A fleet that wastes less than this share of its price is left as it is.
_LITTLE_WASTE = 0.002


def refill(
    problem: Problem, bins: list[Bin], values: Floats, random: np.random.Generator, out_of_time: OutOfTime
) -> list[Bin]:
    """Bins for the same items that cost no more. `values` are what each item costs at best."""
    for step in range(min(_STEPS, len(bins) ** 2)):
        kinds = [kind for kind, _ in bins]
        prices = problem.prices[kinds]
        waste = np.maximum(prices - np.array([pattern for _, pattern in bins]) @ values, 0)
        if waste.sum() <= _LITTLE_WASTE * prices.sum() or out_of_time():
            break
        odds = waste / waste.sum() + 0.5 / len(bins)
        taken = random.choice(len(bins), min(len(bins), 2 + step % 2), replace=False, p=odds / odds.sum())
        old, kept = [bins[i] for i in taken], [each for i, each in enumerate(bins) if i not in taken]
        limits = problem.limits - problem.uses[[kind for kind, _ in kept]].sum(axis=0) + 1e-9
        bins = kept + (_cheaper(problem, old, limits, values, random) or old)
    return bins


def _cheaper(
    problem: Problem, old: list[Bin], limits: Floats, values: Floats, random: np.random.Generator
) -> list[Bin]:
    """At most three bins for the items of `old`, or none."""
    assert problem.types is not None
    items, price = np.sum([each for _, each in old], axis=0), problem.prices[[k for k, _ in old]].sum()
    allowed = problem.types[(problem.uses[problem.types] <= limits).all(axis=1)]
    allowed = allowed[problem.prices[allowed] < price]
    if not len(allowed):
        return []
    kinds = np.resize(most_promising(problem, allowed, problem.prices, values, items, random), _TRIES)
    # The last of these stands for no bin.
    patterns = np.vstack([fill_bins(problem, kinds, values, items, random), np.zeros_like(items)])
    prices = np.append(problem.prices[kinds], 0)
    waste = prices - patterns @ values
    firsts = np.append(np.argsort(waste[:-1] / prices[:-1], kind="stable")[:_FIRSTS], _TRIES)
    one, other = np.nonzero((patterns[firsts, None] + patterns <= items).all(axis=2))
    pairs = np.column_stack([firsts[one], other])
    pairs = pairs[np.argsort(waste[pairs].sum(axis=1), kind="stable")[:_CHOICES]]
    rests = items - patterns[pairs].sum(axis=1)
    lasts = _prices_to_hold(problem, allowed, rests)
    totals = prices[pairs].sum(axis=1) + lasts.min(axis=1)
    for best in np.argsort(totals, kind="stable")[: np.count_nonzero(totals < price * (1 - 1e-6))]:
        new = [(int(kinds[each]), patterns[each]) for each in pairs[best] if patterns[each].any()]
        new += [(int(allowed[lasts[best].argmin()]), rests[best])] if rests[best].any() else []
        if (problem.uses[[kind for kind, _ in new]].sum(axis=0) <= limits).all():
            return new
    return []


def _prices_to_hold(problem: Problem, kinds: Ints, patterns: Ints) -> Floats:
    """By pattern and kind. It is infinite where the items do not fit, and 0 where there are none."""
    fits = np.asarray((problem.room[kinds] >= (patterns @ problem.sizes)[:, None]).all(axis=2))
    for item in np.flatnonzero(patterns.any(axis=0)):
        fits &= problem.holds[kinds, item] >= patterns[:, item, None]
    fits &= ~((patterns > 0) @ problem.clashes & (patterns > 0)).any(axis=1, keepdims=True)
    return np.where(patterns.any(axis=1, keepdims=True), np.where(fits, problem.prices[kinds], np.inf), 0)
