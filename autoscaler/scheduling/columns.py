"""Nodes' labels and taints as arrays, so that a selector gives a mask over all nodes at once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from autoscaler.cluster import wire
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.selectors import NAME_FIELD, NodeSelector, Requirement, int64, tolerates
from autoscaler.cluster.snapshot import Ints, Mask

V = TypeVar("V", bound=Hashable)


def every(masks: Iterable[Mask]) -> Mask:
    return reduce(np.logical_and, masks)


def _encode(values: Iterable[V], first: V) -> tuple[Ints, dict[V, int]]:
    """A number for each value, and the numbers of the distinct values."""
    distinct = {first: 0}
    codes = np.array([distinct.setdefault(value, len(distinct)) for value in values], np.int64)
    return codes, distinct


def _where(column: tuple[Ints, dict[V, int]], test: Callable[[V], bool]) -> Mask:
    """Tests each distinct value once."""
    codes, values = column
    return np.array([test(value) for value in values], bool)[codes]


class NodeColumns:
    """Nodes' labels and taints as arrays, which turn a selector into a mask over all nodes.

    Built on demand, and good while the nodes stay the same. Callers must not write to what it returns.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self._labels: dict[str, tuple[Ints, dict[str | None, int]]] = {}
        self._integer_values: dict[str, list[str | None]] = {}
        self._matching: dict[NodeSelector, Mask] = {}
        self._tolerating: dict[frozenset[wire.Toleration], Mask] = {}

    def codes(self, key: str) -> Ints:
        """A number for each node's value of this label; 0 where it has none."""
        return self._label(key)[0]

    def matching(self, selector: NodeSelector) -> Mask:
        if selector not in self._matching:
            found = np.zeros(len(self.nodes), bool)
            for term in selector:
                # A label that no node has needs no column.
                if all(r.admits(None) for r in term if r.key not in self.keys):
                    found |= np.logical_and.reduce([self._admitted(r) for r in term if r.key in self.keys])
            self._matching[selector] = found
        return self._matching[selector]

    def tolerated(self, tolerations: frozenset[wire.Toleration]) -> Mask:
        if tolerations not in self._tolerating:
            self._tolerating[tolerations] = _where(
                self._taints, lambda taints: all(tolerates(tolerations, taint) for taint in taints)
            )
        return self._tolerating[tolerations]

    def declaring(self, features: frozenset[str]) -> Mask:
        # Where no node declares any, the scheduler is too old to ask.
        asked = any(self._features[1])
        return _where(self._features, lambda declared: not asked or declared is None or features <= declared)

    @cached_property
    def keys(self) -> set[str]:
        """The label keys that some node has."""
        return {NAME_FIELD}.union(*(node.labels for node in self.nodes))

    @cached_property
    def uncordoned(self) -> Mask:
        return np.array([not node.cordoned for node in self.nodes], bool)

    @cached_property
    def named(self) -> Mask:
        """A spare row has a node without a name."""
        return np.array([bool(node.name) for node in self.nodes], bool)

    @cached_property
    def hard_tainted(self) -> Mask:
        return np.array([node.hard_tainted is not None for node in self.nodes], bool)

    @cached_property
    def _taints(self) -> tuple[Ints, dict[frozenset[wire.Taint], int]]:
        return _encode((node.taints for node in self.nodes), frozenset())

    @cached_property
    def _features(self) -> tuple[Ints, dict[frozenset[str] | None, int]]:
        return _encode((node.features for node in self.nodes), None)

    def _admitted(self, requirement: Requirement) -> Mask:
        codes, numbers = self._label(requirement.key)
        # All values share one verdict but those that are listed or, for a comparison, are integers.
        verdicts = np.full(len(numbers), requirement.operator in ("NotIn", "Exists"))
        compares = requirement.operator in ("Gt", "Lt")
        special = self._integers(requirement.key) if compares else numbers.keys() & requirement.values
        for value in (None, *special):
            verdicts[numbers[value]] = requirement.admits(value)
        return verdicts[codes]

    def _integers(self, key: str) -> list[str | None]:
        if key not in self._integer_values:
            self._integer_values[key] = [value for value in self._label(key)[1] if int64(value) is not None]
        return self._integer_values[key]

    def _label(self, key: str) -> tuple[Ints, dict[str | None, int]]:
        if key not in self._labels and key not in self.keys:
            return np.zeros(len(self.nodes), np.int64), {None: 0}
        if key not in self._labels:
            values = (node.name if key == NAME_FIELD else node.labels.get(key) for node in self.nodes)
            self._labels[key] = _encode(values, None)
        return self._labels[key]
