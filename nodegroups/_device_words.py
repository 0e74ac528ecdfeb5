"""The value of `nodegroups/devices`, such as `driver=gpu.nvidia.com count=8 type=gpu capacity:memory=80Gi`.

It needs no comma, quote or bracket, since the tags of some clouds cannot hold those.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from nodegroups._devices import Device, DevicePool
from nodegroups._scalars import parse_bool
from nodegroups._units import parse_quantity

MOST_DEVICES = 256
_LONGEST_TEXT = 8192
# The API server's limits.
_MOST_FIELDS, _LONGEST_VALUE, _LONGEST_DOMAIN, _INT_LIMIT = 32, 64, 63, 2**63
_EXAMPLE = "driver=gpu.nvidia.com count=8 type=gpu capacity:memory=80Gi"
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NAME = re.compile(r"(?:([^/]*)/)?[A-Za-z_][A-Za-z0-9_]{0,31}")
_VERSION = re.compile(r"((0|[1-9][0-9]*)\.){2}(0|[1-9][0-9]*)(-[-0-9A-Za-z.]+)?(\+[-0-9A-Za-z.]+)?")


@dataclass
class _Kind:
    """Like devices of one driver."""

    driver: str
    count: int = 1
    shared: bool = False
    attributes: dict[str, str | int | bool] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    capacity: dict[str, Fraction] = field(default_factory=dict)

    def add(self, key: str, value: str) -> None:
        if key.lower() == "count":
            if not re.fullmatch(r"[0-9]{1,9}", value):
                raise ValueError(f"{value!r} is not a number of devices; write it like count=8")
            self.count = int(value)
        elif key.lower() == "shared":
            self.shared = parse_bool(value)
        else:
            kind, _, name = key.rpartition(":")
            self._add_field(kind.lower() or "string", _name(name), value)

    def _add_field(self, kind: str, name: str, value: str) -> None:
        if len(value.encode(errors="replace")) > _LONGEST_VALUE:
            raise ValueError(f"the value of {name} is too long; keep it to {_LONGEST_VALUE} bytes")
        if "=" in value or value.endswith((",", ";")):
            raise ValueError(
                f"{name}={value!r} has a separator; put a space, and no comma, between the words"
            )
        if value.startswith(("'", '"')):
            raise ValueError(f"the value of {name} is quoted; leave the quotes out, even if it holds spaces")
        if name in (self.capacity if kind == "capacity" else self.attributes | self.versions):
            raise ValueError(f"{name} is given twice; start each kind of device with driver=")
        if kind == "capacity":
            self.capacity[name] = _quantity(value)
        elif kind == "version":
            self.versions[name] = _version(value)
        else:
            self.attributes[name] = _attribute(kind, value)
        if len(self.attributes) + len(self.versions) + len(self.capacity) > _MOST_FIELDS:
            raise ValueError(f"a device has at most {_MOST_FIELDS} attributes and capacities; drop some")

    def device(self, name: str) -> Device:
        return Device(
            name,
            attributes=self.attributes,
            versions=self.versions,
            capacity=self.capacity,
            shared=self.shared,
        )


def parse_devices(text: str) -> list[DevicePool]:
    """One pool for each driver. Raises `ValueError`, with the remedy."""
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it is too long; keep it to {_LONGEST_TEXT} characters")
    kinds: list[_Kind] = []
    for key, value in _words(text):
        if key.lower() == "driver":
            kinds.append(_Kind(_domain(value)))
        elif kinds:
            kinds[-1].add(key, value)
        else:
            raise ValueError(f"it must start with the driver; write it like {_EXAMPLE}")
    if sum(kind.count for kind in kinds) > MOST_DEVICES:
        raise ValueError(f"a node may declare at most {MOST_DEVICES} devices; lower the count")
    by_driver = defaultdict[str, list[Device]](list)
    for kind in kinds:
        devices = by_driver[kind.driver]
        devices += [kind.device(f"device-{len(devices) + number}") for number in range(kind.count)]
    return [DevicePool(driver, devices) for driver, devices in by_driver.items() if devices]


def gpu_words(driver: str, count: str) -> str:
    """What the Cluster Autoscaler assumes of GPUs of which it knows only these. Raises `ValueError`."""
    if not re.fullmatch(r"[0-9]{1,9}", count):
        raise ValueError(f"it needs gpu-count, as a whole number such as 8, and that is {count!r}")
    return f"driver={_domain(driver)} count={count} type=gpu"


def plugin_resources(drivers: Sequence[str]) -> set[str]:
    """The resources whose device plugins these drivers replace: nvidia.com/gpu for gpu.nvidia.com."""
    return {f"{driver.removeprefix('gpu.')}/gpu" for driver in drivers if driver.startswith("gpu.")}


def _words(text: str) -> list[tuple[str, str]]:
    """A value may hold spaces, so it runs up to the next word that has a `=`."""
    pairs: list[tuple[str, str]] = []
    for word in text.split():
        key, equals, value = word.partition("=")
        if equals or not pairs:
            pairs.append((key, value))
        else:
            pairs[-1] = pairs[-1][0], f"{pairs[-1][1]} {word}"
    return pairs


def _domain(text: str) -> str:
    if len(text) > _LONGEST_DOMAIN or not _DOMAIN.fullmatch(text):
        raise ValueError(f"{text[:100]!r} is not a driver's name or a domain; write it like gpu.nvidia.com")
    return text


def _name(text: str) -> str:
    if not (match := _NAME.fullmatch(text)):
        raise ValueError(
            f"{text[:100]!r} is not a name; use at most 32 letters, digits and _, after any domain and /"
        )
    if match[1] is not None:
        _domain(match[1])
    return text


def _attribute(kind: str, text: str) -> str | int | bool:
    if kind == "string":
        return text
    if kind == "bool":
        return parse_bool(text)
    if kind != "int":
        raise ValueError(f"{kind[:100]!r} is not a type; use string, int, bool, version or capacity")
    if not re.fullmatch(r"-?[0-9]+", text) or abs(int(text)) >= _INT_LIMIT:
        raise ValueError(f"{text!r} is not a 64-bit whole number; write it like 4")
    return int(text)


def _version(text: str) -> str:
    if not _VERSION.fullmatch(text):
        raise ValueError(f"{text!r} is not a version; write all three numbers, like 9.0.0")
    return text


def _quantity(text: str) -> Fraction:
    if not 0 <= (amount := parse_quantity(text)) < _INT_LIMIT:
        raise ValueError(f"{text!r} is out of range; write a capacity like 80Gi")
    return amount
