"""Compares the DRA devices that a group declares with those that its nodes publish."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from autoscaler.cluster.devices.quantities import UNIT
from autoscaler.cluster.devices.slices import Device, decode_slice
from autoscaler.control.device_pools import Slices, by_driver
from autoscaler.planning.reasons import count
from nodegroups import format_quantity

Found = tuple[str, bool]
"""A difference, and whether a pod may buy a node in vain by it."""

_TYPES = {"integer": "int", "boolean": "bool"}  # as a declaration spells them


def device_differences(declared: Slices, nodes: Sequence[dict[str, Slices]]) -> Iterator[Found]:
    """`nodes` holds what each has published, by driver. An undeclared attribute is no difference."""
    said = by_driver(declared)
    for driver in sorted({*said, *nodes[0]}):
        ours, real = _devices(said.get(driver, ())), [_devices(node.get(driver, ())) for node in nodes]
        least, most = min(map(len, real)), max(map(len, real))
        if most < len(ours) or least > len(ours):
            has = most if most < len(ours) else least
            yield (
                f"{driver} has {count(len(ours), 'device')} in the template, but {has} on nodes",
                has < len(ours),
            )
        if most:
            yield from _fields(driver, ours, [device for node in real for device in node])


def _fields(driver: str, declared: list[Device], real: list[Device]) -> Iterator[Found]:
    seen = {field for device in real for field in _described(device)}
    for name, value in sorted({field for device in declared for field in _described(device)} - seen):
        has = " or ".join(sorted({other for key, other in seen if key == name})[:3]) or "missing"
        short = name.removeprefix(f"{driver}/")
        yield f"{driver}'s {short} is {value} in the template, but {has} on nodes", True


def _devices(slices: Slices) -> list[Device]:
    return [device for each in slices for device in decode_slice(each).devices]


def _described(device: Device) -> Iterator[tuple[str, str]]:
    yield from (
        (name, f"{_TYPES.get(kind, kind)} {value!r}") for name, (kind, value) in device.attributes.items()
    )
    for capacity in device.model.capacity:
        name = capacity.name.removeprefix(f"{device.model.driver}/")
        yield f"capacity {name}", format_quantity(Fraction(capacity.value, UNIT))
    yield "sharing", "on" if device.model.is_shareable else "off"
