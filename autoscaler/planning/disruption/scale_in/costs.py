"""The deletion costs that put one ReplicaSet's pods in order, with few writes."""

from bisect import bisect_right
from collections.abc import Sequence

# Leaves room to put pods in between later.
_STEP = 1024
_LEAST = -(2**31)


def costs_for(current: Sequence[int | None]) -> list[int]:
    """Negative costs that never fall along the sequence, and tie only where there is no room.

    As many as can be stay as they are.
    """
    costs: list[int] = []
    for index in [*_longest_ordered(current), len(current)]:
        upper = current[index] or 0 if index < len(current) else 0
        missing = index - len(costs)
        lower = costs[-1] if costs else upper - _STEP * (missing + 1)
        if lower < _LEAST:
            return [_STEP * (place - len(current)) for place in range(len(current))]
        costs += (lower + (upper - lower) * (place + 1) // (missing + 1) for place in range(missing))
        costs.append(upper)
    return costs[:-1]


def _longest_ordered(costs: Sequence[int | None]) -> list[int]:
    """The indices of a longest subsequence of negative costs that does not fall."""
    ends: list[int] = []  # by length, the lowest cost that such a subsequence ends with
    lengths: dict[int, int] = {}
    for index, cost in enumerate(costs):
        if cost is not None and cost < 0:
            lengths[index] = length = bisect_right(ends, cost)
            ends[length : length + 1] = [cost]
    found: list[int] = []
    for index, length in reversed(lengths.items()):
        if length == len(ends) - len(found) - 1:
            found.append(index)
    return found[::-1]
