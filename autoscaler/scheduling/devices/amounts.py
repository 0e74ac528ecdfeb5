"""Devices as amounts that add up like cores, for searches that cannot simulate each step.

The sums never refuse pods that fit a node together. For whole devices of separate kinds they are exact; with
constraints, partitions and shares they may admit too much, so every answer must still be simulated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoscaler.cluster.devices.quantities import Quantities
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.scheduling.devices.allocations import Allocations
from autoscaler.scheduling.devices.needs import DeviceNeeds
from autoscaler.scheduling.devices.pools import Stock
from autoscaler.scheduling.devices.search import Choice

Requests = Sequence[Sequence[Choice]]

UNLIMITED = 1e15
_WHOLE = 720_720  # a device or a counter; every number up to 16 divides it
# Needs past this many take nothing in the sums, and further kinds of device are not told apart.
_MOST_NEEDS, _MOST_KINDS = 80, 16
_ROUNDINGS = 4


class DeviceAmounts(NamedTuple):
    """Some pods fit a row only if their sizes add up to no more than its room, in every column."""

    sizes: NDArray[np.float64]  # by pod and column
    room: NDArray[np.float64]
    """By row and column. A pod may take more of one kind of node than of another, so a column is
    `UNLIMITED` on the rows that it is not about."""


def device_amounts(devices: Allocations, needs: Sequence[DeviceNeeds], rows: Ints) -> DeviceAmounts:
    """For pods with these needs, and the devices that are free on these rows."""
    distinct = list(filter(None, dict.fromkeys(needs)))[:_MOST_NEEDS]
    columns: dict[tuple[int, ...], NDArray[np.float64]] = {}  # by the sizes in it
    for alike in devices.alike(distinct, rows):
        scale = _Scale(devices.stock(int(rows[alike[0]])))
        requests = [devices.requests(each, int(rows[alike[0]])) for each in distinct]
        kinds = scale.kinds(requests)
        taken = np.array([scale.size(each, kinds).ravel() for each in requests]).T
        free = np.array([scale.free(devices.in_use(row), kinds).ravel() for row in rows[alike].tolist()]).T
        for column in np.flatnonzero(taken.any(axis=1)):
            room = columns.setdefault(tuple(taken[column].tolist()), np.full(len(rows), UNLIMITED))
            room[alike] = np.minimum(room[alike], free[column])
    index = {each: number for number, each in enumerate(distinct)}
    sizes = np.reshape([(*key, 0.0) for key in columns], (len(columns), len(distinct) + 1)).T
    room = np.reshape(list(columns.values()), (len(columns), len(rows))).T
    return DeviceAmounts(sizes[[index.get(each, -1) for each in needs]], room)


def share_taken(devices: Allocations, pods: Sequence[tuple[DeviceNeeds, int]], row: int) -> float:
    """How many nodes like this one so many pods of each need would fill, by their scarcest driver."""
    scale = _Scale(devices.stock(row), roundings=1)
    kinds = scale.kinds([])
    taken = sum(number * scale.size(devices.requests(needs, row), kinds) for needs, number in pods)
    return float((taken / np.maximum(scale.free((), kinds), 1)).max(initial=0))


class _Scale:
    """Weighs what is taken of one node's own devices, by kind of device and by measure.

    A measure is a capacity of shared devices, or a counter of partitions. Each is also weighed rounded, so
    that shares which no device holds two of count as whole devices.
    """

    def __init__(self, stock: Stock, roundings: int = _ROUNDINGS) -> None:
        self._stock = stock
        models = [slot.device.model for slot in stock.slots.values()]
        shared = sorted({each.name for model in models if model.is_shareable for each in model.capacity})
        counters = sorted({name for model in models for (_, name), _ in model.counters})
        self._capacities = shared or [""]
        self._counters = {name: index for index, name in enumerate(counters, len(self._capacities))}
        self._roundings = roundings if shared or counters else 1
        self._limits = {number: dict(pool.counters) for number, pool in stock.pools.items()}
        self._drivers = np.array([model.driver for model in models], str)
        self._shape = len(self._capacities) + len(counters), self._roundings
        self._weights: dict[tuple[int, Quantities | None], Ints] = {}

    def kinds(self, pods: Sequence[Requests]) -> Mask:
        """By kind and device: those of each driver, and those that each request selects."""
        kinds = [self._drivers == driver for driver in np.unique(self._drivers)]
        for choice in (choice for requests in pods for request in requests for choice in request):
            kinds.append(np.isin(np.arange(len(self._drivers)), [o.slot.number for o in choice.options]))
        distinct = list({kind.tobytes(): kind for kind in kinds}.values())[:_MOST_KINDS]
        return np.reshape(distinct, (len(distinct), len(self._drivers)))

    def size(self, requests: Requests, kinds: Mask) -> Ints:
        """By kind and measure, the least that these requests can take."""
        size = np.zeros((len(kinds), self._shape[0] * self._shape[1]), np.int64)
        for request in requests:
            if possible := [c for c in request if len(c.options) >= (c.request.number or 1)]:
                size += np.min([self._least(choice, kinds) for choice in possible], axis=0)
        return size

    def free(self, takes: Sequence[tuple[int, Quantities | None]], kinds: Mask) -> Ints:
        """By kind and measure, what these leave."""
        free = np.zeros((len(kinds), *self._shape), np.int64)
        free[:, : len(self._capacities)] = _WHOLE * kinds.sum(axis=1)[:, None, None]
        for limits in self._limits.values():
            for name in (name for _, name in limits if name in self._counters):
                free[:, self._counters[name]] += _WHOLE
        left = free.reshape(len(kinds), self._shape[0] * self._shape[1])
        for number, share in takes:
            left -= kinds[:, number, None] * self._weight(number, share)
        return np.maximum(left, 0)

    def _least(self, choice: Choice, kinds: Mask) -> Ints:
        """It takes the lightest of its options. Devices that nodes share, and admin access, weigh nothing."""
        own = [option for option in choice.options if option.slot.number >= 0]
        wanted = (choice.request.number or len(choice.options)) - (len(choice.options) - len(own))
        if wanted <= 0 or choice.request.admin_access or (choice.request.number is None and _shares(choice)):
            return np.zeros((len(kinds), self._shape[0] * self._shape[1]), np.int64)
        weights = np.array([self._weight(option.slot.number, option.share) for option in own])
        within = kinds[:, [option.slot.number for option in own], None] * weights
        least: Ints = np.sort(within, axis=1)[:, :wanted].sum(axis=1)
        return least

    def _weight(self, number: int, share: Quantities | None) -> Ints:
        if (number, share) not in self._weights:
            _, pool, device = self._stock.slots[number]
            weight, model = np.zeros(self._shape, np.int64), device.model
            values = {each.name: each.value for each in model.capacity}
            for index, name in enumerate(self._capacities):
                part = (1, 1) if share is None else (dict(share).get(name, 0), values.get(name, 0))
                weight[index] = self._rounded(*part)
            for counter, amount in () if model.is_shareable else model.counters:  # its users draw only once
                weight[self._counters[counter[1]]] += self._rounded(
                    amount, self._limits[pool].get(counter, 0)
                )
            self._weights[number, share] = weight.ravel()
        return self._weights[number, share]

    def _rounded(self, amount: int, whole: int) -> list[int]:
        """Its share, and that share rounded to wholes, halves and thirds (after Fekete and Schepers).

        Shares that fit one device still do when rounded. To halves, 0.4 is 0.5 and 0.3 is 0.
        """
        if not 0 < amount <= whole:
            return [0] * self._roundings
        plain = amount * _WHOLE // whole
        steps = (divmod((parts + 1) * amount, whole) for parts in range(1, self._roundings))
        return [plain, *(n * _WHOLE // parts if rest else plain for parts, (n, rest) in enumerate(steps, 1))]


def _shares(choice: Choice) -> bool:
    """A request for all shared devices gets only those that have capacity left."""
    return any(option.share is not None for option in choice.options)
