"""Which offerings another makes needless: one that costs no more, and is at least as good in every way."""

from collections.abc import Hashable, Iterable, Sequence

import msgspec
import numpy as np

from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.planning.model import Offering
from autoscaler.planning.provisioning.solver.linear_program import Floats
from autoscaler.scheduling.mounts import UNLIMITED


def dominators(prices: Floats, merits: Floats) -> Mask:
    """Whether the second of each pair dominates the first. Of two equals, the earlier does.

    `merits` has a row for each offering, in which more is better.
    """
    columns = list({column.tobytes(): column for column in merits.T if np.ptp(column)}.values())
    rank = np.argsort(np.lexsort([*(-column for column in columns), prices]))
    found: Mask = rank < rank[:, None]
    for column in columns:
        found &= column >= column[:, None]
    return found


def likeness(offering: Offering) -> Hashable:
    """What must be equal for two offerings to be compared, apart from their labels."""
    template, node = offering.template_node, offering.node
    extras = template.static_pods, template.storage, template.slices
    return (
        (node.taints, node.features, node.gpu_resource, template.host_ports),
        msgspec.json.encode(extras) if any(extras) else None,
        offering.price.estimated,
    )


def attach_limits(offerings: Sequence[Offering]) -> list[list[int]]:
    """By driver, and then by offering."""
    limits = [offering.template_node.attach_limits for offering in offerings]
    return [[each.get(driver, UNLIMITED) for each in limits] for driver in sorted(set[str]().union(*limits))]


def numbered(values: Iterable[Hashable]) -> Ints:
    """A number for each, from 0, which equal values share."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)
