"""How much of a node's own devices is in use.

It is the Cluster Autoscaler's measure, except that in a pool with partitions the whole devices count too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

from autoscaler.cluster.devices.slices import CounterName, Device
from autoscaler.scheduling.devices.pools import Pool, Stock
from autoscaler.scheduling.devices.search import Take


def utilisation(stock: Stock, takes: Iterable[Take]) -> float | None:
    """That of its fullest pool. A device that is partly shared counts whole. None if it has no devices."""
    if not stock.slots:
        return None
    used = defaultdict(list)
    for number in {take.number for take in takes}:
        used[stock.slots[number].pool].append(stock.slots[number].device)
    return max((_of_pool(stock.pools[pool], devices) for pool, devices in used.items()), default=0.0)


def _of_pool(pool: Pool, used: list[Device]) -> float:
    """The mean over its whole devices and its counter sets. A set is as full as its fullest counter."""
    drawn = Counter[CounterName]()
    for device in used:
        drawn.update(dict(device.model.counters))
    sets: dict[str, float] = {}
    for name, value in pool.counters:
        sets[name[0]] = max(sets.get(name[0], 0), min(drawn[name] / value, 1) if value > 0 else 0)
    names = {device.name for device in used}
    whole = [device.name in names for device in pool.devices if not device.model.counters]
    return fmean([*sets.values(), *whole] or [1])
