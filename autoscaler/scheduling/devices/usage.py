"""Which devices are occupied on each row of a simulation."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.scheduling.devices.inventory import SHARED
from autoscaler.scheduling.devices.search import Take


@dataclass(frozen=True, eq=False, slots=True)
class Usage:
    """What is occupied of one node's own devices, or of the shared ones. Equal ones are one object."""

    code: int
    takes: tuple[Take, ...]


UNUSED = Usage(0, ())


class Usages:
    """The usage of each row, and of the devices that nodes share."""

    def __init__(self) -> None:
        self._known = {UNUSED.takes: UNUSED}
        self._by_row: dict[int, Usage] = {}
        self._codes: Ints = np.zeros(0, np.int64)

    def of(self, row: int) -> Usage:
        return self._by_row.get(row, UNUSED)

    def codes(self, rows: Ints) -> Ints:
        """For each row, a number that is the same for equal usage."""
        self._reserve(int(rows.max(initial=0)))
        return self._codes[rows]

    def plus(self, usage: Usage, takes: Sequence[Take]) -> Usage:
        return self._intern(sorted([*usage.takes, *takes], key=itemgetter(0))) if takes else usage

    def occupy(self, row: int, takes: Sequence[Take], sign: int) -> None:
        """Take devices for a pod on this row, or with a negative sign free them."""
        own, shared = split(takes)
        for where, part in ((row, own), (SHARED, shared)):
            if part:
                self._set(where, self.plus(self.of(where), part) if sign > 0 else self._minus(where, part))

    def _minus(self, row: int, takes: Sequence[Take]) -> Usage:
        left = list(self.of(row).takes)
        for take in takes:
            left.remove(take)
        return self._intern(left)

    def _intern(self, takes: Sequence[Take]) -> Usage:
        key = tuple(takes)
        return self._known.setdefault(key, Usage(len(self._known), key))

    def _set(self, row: int, usage: Usage) -> None:
        self._by_row[row] = usage
        if row != SHARED:
            self._reserve(row)
            self._codes[row] = usage.code

    def _reserve(self, row: int) -> None:
        if row >= len(self._codes):
            self._codes = np.pad(self._codes, (0, row + 1))


def split(takes: Sequence[Take]) -> tuple[list[Take], list[Take]]:
    """Those of a node's own devices, and those of shared ones."""
    return [take for take in takes if take.number >= 0], [take for take in takes if take.number < 0]
