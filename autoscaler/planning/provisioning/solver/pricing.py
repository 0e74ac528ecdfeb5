"""Finds new columns: which kinds of bin are worth filling, and ways to fill them."""

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.provisioning.solver.linear_program import Floats
from autoscaler.planning.provisioning.solver.problem import Problem

_PROMISING = 16
_DIRECTIONS, _LEVELS = 24, (0.5, 0.75, 0.9, 1)


def most_promising(
    problem: Problem, kinds: Ints, prices: Floats, values: Floats, left: Ints, random: np.random.Generator
) -> Ints:
    """The few of `kinds` that could hold the most value for their price."""
    if len(kinds) <= _PROMISING:
        return kinds
    worth = _most_worth(problem, kinds, values, left, random) / np.maximum(prices[kinds], 1e-9)
    return kinds[np.argsort(-worth, kind="stable")[:_PROMISING]]


def _most_worth(
    problem: Problem, kinds: Ints, values: Floats, left: Ints, random: np.random.Generator
) -> Floats:
    """For each of `kinds`, a ceiling on what the items in one bin can be worth.

    At any rates per resource, a bin is worth at most its room at those rates, plus what each item that it
    could hold is worth beyond its size. It tries the rates that fit the values best, and others near them.
    """
    items = np.flatnonzero(left)
    scale = np.maximum(problem.sizes[items].max(axis=0), 1e-9)
    sizes, worth = problem.sizes[items] / scale, np.maximum(values[items], 0)
    weights = 1 / np.linalg.norm(sizes, axis=1)
    fitted = np.maximum(np.linalg.lstsq(sizes * weights[:, None], worth * weights)[0], 0) + 1e-12
    fitted /= fitted.sum()
    mixed = np.linspace(0, 1, _DIRECTIONS)[:, None] ** 2
    directions = fitted * (1 - mixed) + random.dirichlet(np.full(len(scale), 0.5), _DIRECTIONS) * mixed
    directions *= sizes.any(axis=0)
    densities = np.sort(worth / np.maximum(directions @ sizes.T, 1e-12), axis=1)
    levels = densities[:, np.rint(np.multiply(_LEVELS, len(items) - 1)).astype(np.int64)]
    rates = (directions[:, None] * levels[:, :, None]).reshape(-1, len(scale))
    holds = np.minimum(problem.holds[np.ix_(kinds, items)], left[items])
    beyond = np.maximum(worth - rates @ sizes.T, 0)
    ceilings = problem.room[kinds] / scale @ rates.T + holds @ beyond.T
    least: Floats = np.minimum(ceilings.min(axis=1), holds @ worth)
    return least


def fill_bins(problem: Problem, kinds: Ints, values: Floats, left: Ints, random: np.random.Generator) -> Ints:
    """New columns: for each of `kinds`, a greedy knapsack on perturbed values. All run side by side."""
    patterns = np.zeros((len(kinds), len(left)), np.int64)
    items = np.flatnonzero(left)
    asked = np.flatnonzero(problem.sizes[items].any(axis=0))
    sizes, clashes = problem.sizes[np.ix_(items, asked)], problem.clashes[np.ix_(items, items)]
    squares, divisors, unasked = (sizes**2).T, np.maximum(sizes, 1e-9), 1e9 * (sizes == 0)
    allowed = np.minimum(problem.holds[np.ix_(kinds, items)], left[items])
    # Worthless items still fill gaps, which helps rounding.
    plain = np.maximum(values[items], 1e-9)
    noise = random.choice([0, 0.02, 0.1, 0.3, 0.6], len(kinds))
    worth = plain * np.exp(random.normal(size=allowed.shape) * noise[:, None])
    large_first = random.uniform(0.35, 0.5, (len(kinds), 1))
    room, tries = problem.room[np.ix_(kinds, asked)], np.arange(len(kinds))
    while len(tries):
        for resource in range(room.shape[1]):
            allowed[sizes[:, resource] > room[:, resource, None]] = 0
        # Squared shares of what is left favour the item that is shaped like the gap.
        bulk = np.maximum(room, 1) ** -2.0 @ squares
        best = np.where(allowed > 0, worth / bulk**large_first, -1).argmax(axis=1)
        each = np.arange(len(tries))
        fit = (room / divisors[best] + unasked[best]).min(axis=1)
        copies = np.minimum(allowed[each, best], np.maximum(fit // 3, 1).astype(np.int64))
        patterns[tries, items[best]] += copies
        room = room - copies[:, None] * sizes[best]
        allowed[each, best] -= copies
        allowed[clashes[best]] = 0
        # A value that never changed would take one item for as long as it fits.
        worth[each, best] = plain[best] * np.exp(random.normal(size=len(tries)) * noise[tries])
        going = copies > 0
        tries, room, allowed = tries[going], room[going], allowed[going]
        worth, large_first = worth[going], large_first[going]
    return patterns
