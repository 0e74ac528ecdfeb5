"""What the nodes of a pattern, and of the groups created from it, tell of an offering that has had none.

Without it, an undeclared taint would have one offering after another bought for the same pod.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from autoscaler.cluster import keys, labels
from autoscaler.cluster.resources import CPU, MEMORY, PODS
from autoscaler.control.drivers import without_drivers
from autoscaler.control.profiles import Profile

_DISK = "ephemeral-storage"
# The labels that another type or capacity type has with other values, or not at all.
_OF_THE_MACHINE = re.compile(
    r"instance|machine|sku|gpu|accelerator|nvidia|cpu|feature\.node|lifecycle|capacity|spot|preempt|priority",
    re.IGNORECASE,
)


class Sample(NamedTuple):
    """A group that has had nodes."""

    declared: Profile
    expected: Profile  # as those nodes corrected it


class SizeCorrection(NamedTuple):
    """How a node's allocatable fell short of its declaration."""

    cpu: int = 0
    memory: float = 1  # the share that was there
    fixed: tuple[tuple[str, int], ...] = ()  # amounts that its bootstrap or its disk sets

    @classmethod
    def of(cls, sample: Sample) -> Self:
        declared, shown = sample.declared.allocatable, sample.expected.allocatable
        share = shown.get(MEMORY, 0) / declared[MEMORY] if declared.get(MEMORY) else 1
        fixed = tuple((n, shown[n]) for n in (PODS, _DISK) if n in shown and shown[n] != declared.get(n))
        return cls(max(0, declared.get(CPU, 0) - shown.get(CPU, 0)), min(1, share), fixed)


class Corrections:
    """Those for the offerings of one pattern and capacity type. Equal ones correct alike."""

    def __init__(self, alike: Sequence[Sample], sized: Sequence[Sample], missing: frozenset[str]) -> None:
        """`alike` tell of labels, taints and static pods, and `sized` of what is allocatable.

        `missing` names the DRA drivers that publish nothing.
        """
        self._missing = missing
        self._added, self._lacked = Profile(), frozenset[str]()
        if alike:
            extra = set.intersection(*(set(_undeclared_labels(each).items()) for each in alike))
            self._added = replace(
                alike[-1].expected,
                labels=dict(sorted(extra)),
                taints=frozenset.intersection(
                    *(each.expected.taints - each.declared.taints for each in alike)
                ),
            )
            self._lacked = frozenset.intersection(*map(_lacked_labels, alike))
        self._sizes = {each.declared.capacity.get(MEMORY, 0): SizeCorrection.of(each) for each in sized}
        added = self._added
        self.common = (
            added.labels,
            added.taints,
            added.static_pods,
            added.host_ports,
            added.storage,
            self._lacked,
            missing,
        )
        """All but the sizes, to compare."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Corrections) and (self.common, self._sizes) == (other.common, other._sizes)

    def size_for(self, declared: Profile) -> SizeCorrection:
        """That of the sample whose memory is nearest, since overhead is not in proportion."""
        own = max(1, declared.capacity.get(MEMORY, 0))
        nearest = min(self._sizes, key=lambda memory: abs(math.log(max(1, memory) / own)), default=None)
        return SizeCorrection() if nearest is None else self._sizes[nearest]

    def applied_to(self, declared: Profile) -> Profile:
        added, size, allocatable = self._added, self.size_for(declared), declared.allocatable
        cpu, memory = (
            max(0, allocatable.get(CPU, 0) - size.cpu),
            int(allocatable.get(MEMORY, 0) * size.memory),
        )
        return replace(
            declared,
            allocatable=allocatable | {CPU: cpu, MEMORY: memory} | dict(size.fixed),
            labels=added.labels | {k: v for k, v in declared.labels.items() if k not in self._lacked},
            taints=declared.taints | added.taints,
            static_pods=added.static_pods or declared.static_pods,
            host_ports=added.host_ports,
            storage=added.storage,
            slices=without_drivers(declared.slices, self._missing),
        )


def _undeclared_labels(sample: Sample) -> dict[str, str]:
    shown = sample.expected.labels
    known = sample.declared.labels.keys() | labels.of_zone(shown)
    return {
        key: value
        for key, value in shown.items()
        if key not in known and value != shown.get(keys.INSTANCE_TYPE) and not _OF_THE_MACHINE.search(key)
    }


def _lacked_labels(sample: Sample) -> frozenset[str]:
    lacked = sample.declared.labels.keys() - sample.expected.labels.keys()
    return frozenset(key for key in lacked if not _OF_THE_MACHINE.search(key))
