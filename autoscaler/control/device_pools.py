"""A node's own resource slices: whether they are whole, and what they have in common with another node's."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from autoscaler.cluster.devices.slices import decode_slice
from autoscaler.cluster.devices.wire import Attribute, Device, SliceSpec
from autoscaler.scheduling.devices.pools import gather
from nodegroups import DevicePool
from nodegroups._slices import slice_specs

Slices = tuple[SliceSpec, ...]

SLICE_KIND = "ResourceSlice"
_OWN_NAME = re.compile(r"uuid|guid|serial|(^|/)(mac|ip|ipv4|ipv6)(address)?$", re.IGNORECASE)
_OWN_VALUE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Where two nodes differ in these, the group has changed or mixes machines.
_DESCRIPTIVE = re.compile(r"version|product|model|architecture|brand|family|profile|type", re.IGNORECASE)
# Numbers that each node has for itself are replaced by those from here down, which no driver uses.
_OWN_NUMBER = -(2**31)


def declared_slices(pools: Sequence[DevicePool]) -> Slices:
    return msgspec.convert(slice_specs(pools, "declared"), Slices) if pools else ()


def by_driver(slices: Iterable[SliceSpec]) -> dict[str, Slices]:
    found = defaultdict[str, list[SliceSpec]](list)
    for each in slices:
        found[each.driver].append(each)
    return {driver: tuple(found[driver]) for driver in sorted(found)}


def published(slices: Iterable[SliceSpec]) -> dict[str, Slices]:
    """The current slices of each driver that has devices on the node, and no incomplete or invalid pool."""
    current = {driver: _current(own) for driver, own in by_driver(slices).items()}
    return {driver: own for driver, own in current.items() if any(each.devices for each in own)}


def _current(slices: Slices) -> Slices:
    pools = gather(map(decode_slice, slices))
    is_flawed = any(pool.flaw for pool in pools)
    return () if is_flawed else tuple(each.spec for pool in pools for each in pool.slices)


def devices_of(slices: Iterable[SliceSpec]) -> list[Device]:
    return [device for each in slices for device in each.devices]


def pool_count(slices: Slices) -> int:
    return len({each.pool.name for each in slices})


def is_tainted(slices: Slices) -> bool:
    return any(
        t.effect in ("NoSchedule", "NoExecute") for device in devices_of(slices) for t in device.taints
    )


def identifiers(slices: Slices) -> set[str]:
    """The attributes whose name or value shows that no other node has the same."""
    return {
        name
        for name, values in _values(slices).items()
        if _OWN_NAME.search(name) or any(_OWN_VALUE.search(str(value)) for value in values)
    }


def differing(one: Slices, other: Slices) -> set[str]:
    """The attributes of which each node has a value that the other lacks. A failed device causes none."""
    ours, theirs = _values(one), _values(other)
    return {
        name
        for name in ours.keys() & theirs.keys()
        if ours[name] - theirs[name] and theirs[name] - ours[name] and not _DESCRIPTIVE.search(name)
    }


def _values(slices: Slices) -> dict[str, set[str | int]]:
    values = defaultdict[str, set[str | int]](set)
    for device in devices_of(slices):
        for name, attribute in device.attributes.items():
            if (value := attribute.integer if attribute.string is None else attribute.string) is not None:
                values[name].add(value)
    return values


def contents(slices: Slices, own: Collection[str]) -> Counter[bytes]:
    """Their devices and counter sets, without their names, their order and the values of `own`."""

    def parts() -> Iterator[object]:
        for each in slices:
            yield from (counter_set.counters for counter_set in each.shared_counters)
        for device in devices_of(slices):
            attributes = {name: Attribute() if name in own else a for name, a in device.attributes.items()}
            draws = tuple(replace(draw, counter_set="") for draw in device.consumes_counters)
            yield replace(device, name="", attributes=attributes, consumes_counters=draws, taints=())

    return Counter(msgspec.json.encode(part, order="sorted") for part in parts())


def anonymous(slices: Slices, own: Collection[str]) -> Slices:
    """As any node of the group would publish them.

    Each value of `own` becomes one that no selector names. Equal ones stay equal, for `matchAttribute`.
    """
    numbers = defaultdict[str, dict[object, int]](dict)

    def stand_in(name: str, real: Attribute) -> Attribute:
        if name not in own or (real.string is None and real.integer is None):
            return real
        number = numbers[name].setdefault((real.string, real.integer), len(numbers[name]))
        if real.string is None:
            return Attribute(integer=_OWN_NUMBER - number)
        return Attribute(string=f"its own {number}")

    def device(real: Device) -> Device:
        attributes = {name: stand_in(name, value) for name, value in real.attributes.items()}
        return replace(real, attributes=attributes, taints=())

    pools = list(dict.fromkeys(each.pool.name for each in slices))
    return tuple(
        replace(
            each,
            node_name="learned",
            pool=replace(each.pool, name=f"learned/{pools.index(each.pool.name)}", generation=1),
            devices=tuple(map(device, each.devices)),
        )
        for each in slices
    )
