"""The quantities of devices as integers, which are exact and quick to hash."""

import math

from autoscaler.cluster.devices.wire import Quantity
from nodegroups import parse_quantity

UNIT = 10**9
"""No quantity of the API is finer than a billionth."""

Quantities = tuple[tuple[str, int], ...]
"""Billionths by name, sorted."""


def billionths(quantity: Quantity) -> int:
    return math.ceil(parse_quantity(str(quantity)) * UNIT)


def quantities(amounts: dict[str, Quantity]) -> Quantities:
    return tuple(sorted((name, billionths(amount)) for name, amount in amounts.items()))
