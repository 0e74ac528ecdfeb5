"""The groups that a declared group becomes with other machine types. No I/O."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from nodegroups import BadConfiguration, CapacityType, NodeTemplate
from nodegroups.machines._api import InstanceType
from nodegroups.machines._config import GroupConfig
from nodegroups.machines._stamp import make_stamp

_TYPE, _ARCH, _ZONE = "node.kubernetes.io/instance-type", "kubernetes.io/arch", "topology.kubernetes.io/zone"
_OF_THE_TYPE = re.compile(r"instance-|gpu|accelerator", re.IGNORECASE)
# The kubelet's settings and the boot disk decide these, unless a type says otherwise.
_OF_THE_PATTERN = ("pods", "ephemeral-storage")
# Of a created group. The pool's limits and the cluster's are what bind.
MAX_SIZE = 1000


class Choice(NamedTuple):
    """What tells a pattern's offerings apart."""

    machine_type: str
    zone: str
    capacity_type: CapacityType


def choices(pattern: GroupConfig, kind: InstanceType) -> Iterator[tuple[Choice, float | None]]:
    """Each way to buy this type, with its price. None at all if the pattern's image cannot run on it."""
    like, capacity = pattern.template, _capacity(pattern, kind)
    allocatable = _allocatable(like, capacity)
    fits = allocatable["cpu"] > 0 and allocatable["memory"] > 0
    if not fits or kind.arch != like.labels[_ARCH] or _gpus(capacity) != _gpus(like.capacity):
        return
    prices = {CapacityType.ON_DEMAND: kind.price}
    if kind.spot_price is not None:
        prices[CapacityType.SPOT] = kind.spot_price
    for zone, (capacity_type, price) in product(kind.zones or like.zones or [""], prices.items()):
        yield Choice(kind.name, zone, capacity_type), price


def variant(pattern: GroupConfig, kind: InstanceType, choice: Choice) -> GroupConfig:
    """Its stamp is the version of the pattern, and leaves out what the type replaces."""
    like, capacity = pattern.template, _capacity(pattern, kind)
    shared = {key: value for key, value in like.labels.items() if not _OF_THE_TYPE.search(key)}
    # A storage driver has a label of its own for the zone.
    zonal = [_ZONE, *(key for key, value in shared.items() if value in like.zones and "zone" in key)]
    zone_labels = dict.fromkeys(zonal, choice.zone) if choice.zone else {}
    template = NodeTemplate(
        capacity=capacity,
        allocatable=_allocatable(like, capacity),
        labels={**shared, **kind.labels, **zone_labels, _TYPE: kind.name},
        taints=like.taints,
        zones=[choice.zone] if choice.zone else [],
        spot=choice.capacity_type is CapacityType.SPOT,
    )
    kept = {key: value for key, value in pattern.settings.items() if key not in kind.settings}
    return replace(
        pattern,
        min_size=0,
        max_size=MAX_SIZE,
        template=template,
        settings={**kept, **kind.settings},
        price=None,
        stamp=make_stamp(replace(like, labels=shared), kept, pattern.drift_ignores),
    )


def _capacity(pattern: GroupConfig, kind: InstanceType) -> Mapping[str, Fraction]:
    if not {"cpu", "memory"} <= kind.capacity.keys():
        raise BadConfiguration(f"machine type {kind.name!r} has no cpu or no memory. Mend the provider.")
    own = {name: amount for name, amount in pattern.template.capacity.items() if name in _OF_THE_PATTERN}
    return NodeTemplate(capacity={**own, **kind.capacity}).capacity


def _allocatable(like: NodeTemplate, capacity: Mapping[str, Fraction]) -> dict[str, Fraction]:
    """The bootstrap is the pattern's, so it reserves as much."""
    reserved = {name: amount - like.allocatable[name] for name, amount in like.capacity.items()}
    return {name: max(Fraction(0), amount - reserved.get(name, 0)) for name, amount in capacity.items()}


def _gpus(capacity: Mapping[str, Fraction]) -> set[str]:
    return {name for name, amount in capacity.items() if amount and name.endswith("/gpu")}
