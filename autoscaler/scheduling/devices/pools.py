"""Puts resource slices together into pools, and numbers their devices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from autoscaler.cluster.devices.slices import Counters, Device, Slice


class Pool(NamedTuple):
    """The newest generation of one driver's pool of devices. Pools sort as the scheduler tries them."""

    binds_late: bool
    driver: str
    name: str
    slices: Sequence[Slice]
    devices: Sequence[Device]
    counters: Counters
    flaw: str
    """Why none of its devices can be allocated, if so."""

    @property
    def node(self) -> str:
        """The one node that all its slices name, if they do."""
        names = {each.spec.node_name for each in self.slices}
        return names.pop() if len(names) == 1 else ""


class Slot(NamedTuple):
    """A device, with its number and its pool's.

    Those of a node's own pools count up from 0. Those that nodes share count down from -1.
    """

    number: int
    pool: int
    device: Device


class Stock:
    """A node's own pools, or all those that nodes share."""

    def __init__(self, pools: Sequence[Pool] = (), *, shared: bool = False) -> None:
        self.pools = {~index if shared else index: pool for index, pool in enumerate(pools)}
        self.slots: dict[int, Slot] = {}
        for pool_number, pool in self.pools.items():
            for device in pool.devices:
                number = ~len(self.slots) if shared else len(self.slots)
                self.slots[number] = Slot(number, pool_number, device)


def gather(slices: Iterable[Slice]) -> list[Pool]:
    """`slices` are in the order of their names."""
    by_pool = defaultdict(list)
    for each in slices:
        by_pool[each.spec.driver, each.spec.pool.name].append(each)
    return sorted(_pool(driver, name, found) for (driver, name), found in by_pool.items())


def _pool(driver: str, name: str, slices: list[Slice]) -> Pool:
    generation = max(each.spec.pool.generation for each in slices)
    slices = [each for each in slices if each.spec.pool.generation == generation]
    devices = [device for each in slices for device in each.devices]
    counters = tuple(counter for each in slices for counter in each.counters)
    binds_late = any(device.model.binds_late for device in devices)
    flaw = _flaw(slices, devices, counters)
    return Pool(binds_late, driver, name, slices, devices, counters, flaw and f"a pool of {driver} {flaw}")


def _flaw(slices: Sequence[Slice], devices: Sequence[Device], counters: Counters) -> str:
    if len(slices) != (expected := slices[0].spec.pool.resource_slice_count):
        return f"has {len(slices)} of its {expected} slices"
    if len({device.name for device in devices}) < len(devices):
        return "has two devices of one name"
    sets = [group.name for each in slices for group in each.spec.shared_counters]
    if len(set(sets)) < len(sets):
        return "has two counter sets of one name"
    if {name for device in devices for name, _ in device.model.counters} - dict(counters).keys():
        return "lacks a counter that one of its devices draws on"
    return ""
