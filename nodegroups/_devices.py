"""Devices that a node's DRA drivers publish, and that pods get through resource claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from nodegroups._units import Amounts, exact


@dataclass(frozen=True, init=False)
class Device:
    """One device of a ResourceSlice. Amounts are given as numbers or quantities, and read back exactly.

    The name of an attribute or a capacity belongs to the driver, unless it starts with a domain and a slash.
    """

    name: str
    attributes: Mapping[str, str | int | bool]
    versions: Mapping[str, str]
    """The attributes that are semantic versions, such as `9.0.0`."""
    capacity: Mapping[str, Fraction]
    shared: bool
    """Whether several claims may each take a part of its capacity."""
    consumes: Mapping[str, Mapping[str, Fraction]]
    """For a partition, what it takes of each of its pool's counter sets."""

    def __init__(
        self,
        name: str,
        *,
        attributes: Mapping[str, str | int | bool] | None = None,
        versions: Mapping[str, str] | None = None,
        capacity: Amounts | None = None,
        shared: bool = False,
        consumes: Mapping[str, Amounts] | None = None,
    ) -> None:
        vars(self).update(
            name=name,
            attributes=dict(attributes or {}),
            versions=dict(versions or {}),
            capacity=exact(capacity or {}),
            shared=shared,
            consumes={key: exact(counters) for key, counters in (consumes or {}).items()},
        )


@dataclass(frozen=True, init=False)
class DevicePool:
    """The devices that one driver publishes for a node, and that only that node can use."""

    driver: str
    devices: tuple[Device, ...]
    counters: Mapping[str, Mapping[str, Fraction]]
    """By the name of each counter set, what the partitions of one piece of hardware share."""

    def __init__(
        self, driver: str, devices: Sequence[Device], *, counters: Mapping[str, Amounts] | None = None
    ) -> None:
        sets = {key: exact(amounts) for key, amounts in (counters or {}).items()}
        vars(self).update(driver=driver, devices=tuple(devices), counters=sets)
