"""Bounds on the work that one pod's claims may cause."""

from collections import Counter

# A step is a few microseconds. Past its free ones, a set of claims draws on those of its namespace.
_FREE_STEPS, _MOST_STEPS = 500, 150_000
_NAMESPACE_STEPS = 300_000


class NoVerdict(Exception):
    """Whether some claims can be allocated is not known. The text says why, as a clause."""


class Exhausted(NoVerdict):
    """The search for devices was given up."""

    def __init__(self) -> None:
        super().__init__("the search for their devices takes too many steps")


class Budget:
    """The steps that one set of claims has left in one simulation."""

    def __init__(self, namespace: str, spent: Counter[str]) -> None:
        """`spent` is by namespace, and is shared by all budgets."""
        self._namespace, self._spent = namespace, spent
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _FREE_STEPS:
            self._spent[self._namespace] += steps
            if self._steps > _MOST_STEPS or self._spent[self._namespace] > _NAMESPACE_STEPS:
                raise Exhausted
