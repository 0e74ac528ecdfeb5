"""The devices that each node of a simulation reaches."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.devices.claims import AllocatedDevice
from autoscaler.cluster.devices.quantities import Quantities
from autoscaler.cluster.devices.slices import Value, decode_slice
from autoscaler.cluster.devices.wire import SliceSpec
from autoscaler.cluster.selectors import NodeSelector
from autoscaler.cluster.snapshot import Ints, Snapshot
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.devices.budget import Budget
from autoscaler.scheduling.devices.matching import Names, attributes_of
from autoscaler.scheduling.devices.pools import Pool, Slot, Stock, gather

SHARED = -1
"""Stands for the row of the devices that nodes share."""

_NO_STOCK = Stock()


class Reach(NamedTuple):
    """What one node can be allocated from."""

    usable: Sequence[Slot]
    """In the order in which the scheduler tries them."""
    flaw: str
    """That of a pool which is left out."""
    own: Stock
    shared: Stock

    def slot(self, number: int) -> Slot:
        return (self.own if number >= 0 else self.shared).slots[number]

    def pool(self, number: int) -> Pool:
        return (self.own if number >= 0 else self.shared).pools[number]


class Inventory:
    """The devices that each origin reaches: its own, and those of pools that nodes share."""

    def __init__(
        self, snapshot: Snapshot, columns: NodeColumns, new_slices: Mapping[int, Sequence[SliceSpec]]
    ) -> None:
        """Template nodes have the `new_slices`, by row."""
        self._columns, self.size = columns, len(columns.nodes)
        slices, by_row = snapshot.devices.slices, defaultdict(list)
        for pool in gather(slices[name] for name in sorted(slices)):
            if (row := snapshot.rows.get(name) if (name := pool.node) else SHARED) is not None:
                by_row[row].append(pool)
        self.shared = Stock(by_row.pop(SHARED, ()), shared=True)
        self._own = {row: Stock(pools) for row, pools in by_row.items()}
        self._own |= {row: _template_stock(specs) for row, specs in new_slices.items()}
        self._likeness: dict[Hashable, Ints] = {}

    def own(self, origin: int) -> Stock:
        return self._own.get(origin, _NO_STOCK)

    def locate(self, device: AllocatedDevice) -> tuple[int, int] | None:
        """The row that has it, and its number there. None if no slice lists it any longer."""
        return self._places.get(device[:3])

    def describe(self, origin: int, number: int, share: Quantities | None) -> AllocatedDevice:
        """The inverse of `locate`."""
        stock = self.own(origin) if number >= 0 else self.shared
        _, pool, device = stock.slots[number]
        return AllocatedDevice(stock.pools[pool].driver, stock.pools[pool].name, device.name, share)

    def reach(self, origin: int) -> Reach:
        own = self.own(origin)
        slots = list(own.slots.values())
        pools = dict(own.pools)
        for selector in self._selectors_by_origin.get(origin, ()):
            slots += self._shared_slots[selector]
            pools |= {slot.pool: self.shared.pools[slot.pool] for slot in self._shared_slots[selector]}
        slots.sort(key=lambda slot: (pools[slot.pool][:3], abs(slot.number)))
        flaw = next((pool.flaw for pool in pools.values() if pool.flaw), "")
        return Reach([slot for slot in slots if not pools[slot.pool].flaw], flaw, own, self.shared)

    def likeness(self, selected: Names, constrained: frozenset[str], budget: Budget) -> Ints:
        """By origin, a number that is the same where claims that read only these attributes fare alike."""
        key = selected, constrained
        if key not in self._likeness:
            budget.spend(len(self._places) // 2)
            known: dict[Hashable, int] = {}
            signatures = (self._signature(row, selected, sorted(constrained)) for row in range(self.size))
            self._likeness[key] = np.array([known.setdefault(s, len(known)) for s in signatures], np.int64)
        return self._likeness[key]

    def _signature(self, origin: int, selected: Names, constrained: Sequence[str]) -> Hashable:
        own, reached = self.own(origin), tuple(self._selectors_by_origin.get(origin, ()))
        seen: dict[Value | None, int] = {None: 0}

        def compared(value: Value | None) -> Hashable:
            # Constraints only compare values, so a node's unique ones need not set it apart.
            return value if reached else seen.setdefault(value, len(seen))

        pools = [(p.flaw, p.counters, bisect(self._shared_order, p[:3])) for p in own.pools.values()]
        devices = [
            (
                pool,
                device.model,
                attributes_of(device, selected),
                *[compared(device.attributes.get(name)) for name in constrained],
            )
            for _, pool, device in own.slots.values()
        ]
        return reached, tuple(pools), tuple(devices)

    @cached_property
    def _shared_order(self) -> list[tuple[bool, str, str]]:
        return [pool[:3] for pool in self.shared.pools.values()]

    @cached_property
    def _shared_slots(self) -> dict[NodeSelector, list[Slot]]:
        found = defaultdict(list)
        for slot in self.shared.slots.values():
            found[slot.device.nodes].append(slot)
        return found

    @cached_property
    def _selectors_by_origin(self) -> dict[int, list[NodeSelector]]:
        found = defaultdict(list)
        for selector in self._shared_slots:
            for origin in np.flatnonzero(self._columns.matching(selector)).tolist():
                found[origin].append(selector)
        return found

    @cached_property
    def _places(self) -> dict[tuple[str, str, str], tuple[int, int]]:
        # A template node's pool may be named like the real one that it was learned from, which must win.
        return {
            (stock.pools[pool].driver, stock.pools[pool].name, device.name): (row, number)
            for row, stock in [*reversed(self._own.items()), (SHARED, self.shared)]
            for number, pool, device in stock.slots.values()
        }


def _template_stock(specs: Sequence[SliceSpec]) -> Stock:
    try:
        return Stock(gather(map(decode_slice, specs)))
    except ValueError:  # a bad quantity costs only this group its devices
        return _NO_STOCK
