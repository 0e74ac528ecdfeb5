"""Extended resources that a device class serves, on the nodes that do not list them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.devices.claims import ClaimSpec, Request
from autoscaler.cluster.snapshot import Ints, Snapshot
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.devices.allocator import Allocator
from autoscaler.scheduling.devices.needs import ALLOCATION_KINDS
from autoscaler.scheduling.devices.usage import UNUSED

_MOST_SHARES = 256


class Served(NamedTuple):
    """An extended resource that devices stand in for."""

    device_class: str
    amounts: Ints
    """By origin, the most that its devices could serve. 0 where the node lists the resource itself."""
    problem: str = ""
    """Why no node is known to have it, if so."""


def serve(
    snapshot: Snapshot, columns: NodeColumns, allocator_of: Callable[[str, tuple[ClaimSpec, ...]], Allocator]
) -> dict[str, Served]:
    """Those that some pod asks for. Of several classes for one, the newest serves it."""
    classes, found = snapshot.devices.classes, {}
    by_age = sorted(sorted(classes, reverse=True), key=lambda name: classes[name].created)
    serving = {resource: name for name in by_age for resource in classes[name].resources}
    for resource in serving.keys() & snapshot.resources:
        allocator = allocator_of("", (ClaimSpec(((Request(resource, serving[resource]),),)),))
        listed = np.array([node.allocatable.get(resource, 0) > 0 for node in columns.nodes], bool)
        _, first, inverse = np.unique(allocator.likeness, return_index=True, return_inverse=True)
        amounts = (
            np.array([_most(allocator, origin) for origin in first.tolist()], np.int64)[inverse] * ~listed
        )
        errors = (allocator.allocate(origin, UNUSED, UNUSED).error for origin in first.tolist())
        if amounts.any() and snapshot.unread.isdisjoint(ALLOCATION_KINDS):
            found[resource] = Served(serving[resource], amounts)
        elif not listed.any() and (error := next(filter(None, errors), "")):
            found[resource] = Served(serving[resource], amounts, error)
    return found


def _most(allocator: Allocator, origin: int) -> int:
    return sum(1 if option.share is None else _MOST_SHARES for option in allocator.options(origin))
