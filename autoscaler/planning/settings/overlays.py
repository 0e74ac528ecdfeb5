"""Karpenter's NodeOverlays, which change the price and the extended resources of some offerings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Annotated

import msgspec
from msgspec import Meta

from autoscaler.cluster.resources import is_device
from autoscaler.cluster.selectors import Selector, matches
from autoscaler.planning.settings.offerings import NodeRequirement
from autoscaler.planning.settings.section import Section
from nodegroups import parse_quantity

_NUMBER = r"([0-9]{1,12}(\.[0-9]+)?|\.[0-9]+)"


class Overlay(Section, frozen=True):
    """The spec of a NodeOverlay."""

    requirements: Annotated[tuple[NodeRequirement, ...], Meta(max_length=100)] = ()
    price: str | None = None
    price_adjustment: str | None = None
    capacity: dict[str, str | int] = msgspec.field(default_factory=dict)
    weight: Annotated[int, Meta(ge=0, le=10_000)] = 0

    def __post_init__(self) -> None:
        if self.price is not None and self.price_adjustment is not None:
            raise ValueError("price and priceAdjustment exclude each other; keep one")
        if self.price is not None and not re.fullmatch(_NUMBER, self.price):
            raise ValueError('write price like "0.25"')
        if self.price_adjustment is not None and not re.fullmatch(f"[+-]{_NUMBER}%?", self.price_adjustment):
            raise ValueError('write priceAdjustment like "+0.1" or "-15%"')
        if not all(is_device(name) and 0 <= amount < 2**62 for name, amount in self.amounts.items()):
            raise ValueError("capacity adds only extended resources, such as example.com/fpga: 1")

    @cached_property
    def selector(self) -> Selector:
        return frozenset(each.requirement for each in self.requirements)

    @cached_property
    def amounts(self) -> dict[str, Fraction]:
        return {name: parse_quantity(str(amount)) for name, amount in self.capacity.items()}


def overlaid_price(overlays: Sequence[Overlay], labels: Mapping[str, str], hourly: float) -> float:
    """Of the overlays that select these labels, the first that sets a price has its way."""
    for overlay in _selecting(overlays, labels):
        if overlay.price is not None:
            return float(overlay.price)
        if change := overlay.price_adjustment:
            amount = float(change.removesuffix("%"))
            return max(0, hourly + (hourly * amount / 100 if change.endswith("%") else amount))
    return hourly


def overlaid_capacity(overlays: Sequence[Overlay], labels: Mapping[str, str]) -> dict[str, Fraction]:
    """Likewise, for each resource."""
    added: dict[str, Fraction] = {}
    for overlay in _selecting(overlays, labels):
        added = overlay.amounts | added
    return added


def _selecting(overlays: Sequence[Overlay], labels: Mapping[str, str]) -> Iterator[Overlay]:
    return (overlay for overlay in overlays if matches(overlay.selector, labels))
