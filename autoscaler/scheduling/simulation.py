"""A copy of the cluster on which pods and nodes can be moved, and the moves undone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from msgspec import structs

from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.devices.wire import SliceSpec
from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.node_storage import Space
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import PODS, Amounts
from autoscaler.cluster.selectors import SelectorIndex
from autoscaler.cluster.shapes import HostPort, Shape, Term
from autoscaler.cluster.snapshot import Ints, Mask, Snapshot
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.daemons import Daemons, land
from autoscaler.scheduling.devices.allocations import Allocations
from autoscaler.scheduling.mounts import Mounts

_NO_NODE = Node(name="")
# At 5,000 rows these take 40 MB. One that was dropped is soon counted again.
_COUNTS_KEPT = 1024

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class TemplateNode:
    """A node that does not exist yet."""

    node: Node
    static_pods: Sequence[Amounts] = ()
    attach_limits: Mapping[str, int] = field(default_factory=dict)
    host_ports: frozenset[HostPort] = frozenset()  # of its static pods
    storage: Mapping[str, Space] = field(default_factory=dict)  # that it will publish, by class
    slices: Sequence[SliceSpec] = ()
    """The devices that each such node has for itself. Their `nodeName` is not read."""


class Simulation:
    """A copy of the cluster on which pods and nodes can be moved, and the moves undone.

    Rows are the snapshot's, then one for each template node (never alive), then the nodes added.

    `origin` maps a row to the row whose labels and taints it has: itself, or its template node's.
    Arrays have room to spare beyond `size`, where nothing is alive.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        template_nodes: Sequence[TemplateNode] = (),
        earlier: NodeColumns | None = None,
    ) -> None:
        """The columns of an `earlier` simulation are used again if its nodes were the same."""
        self.snapshot = snapshot
        if template_nodes:
            snapshot.expect(each.node.allocatable for each in template_nodes)
        nodes = [_NO_NODE] * len(snapshot.pods_by_row)
        for name, node in snapshot.nodes.items():
            nodes[snapshot.rows[name]] = node
        self.template_nodes = {
            template_node: row for row, template_node in enumerate(template_nodes, len(nodes))
        }
        every = [*nodes, *(template_node.node for template_node in template_nodes)]
        self.columns = earlier if earlier and earlier.nodes == every else NodeColumns(every)
        self.size = self.first_new_row = len(self.columns.nodes)
        self.origin: Ints = np.arange(self.size)
        self.allocatable: Ints = np.vstack(
            [snapshot.allocatable, *(snapshot.vector(p.node.allocatable) for p in template_nodes)]
        )
        """By origin. It has the extended resources that devices stand in for."""
        new_slices = {row: each.slices for each, row in self.template_nodes.items() if each.slices}
        self.devices = Allocations(snapshot, self.columns, new_slices, self.origin)
        for name, served in self.devices.served.items():
            self.allocatable[:, snapshot.resources.index(name)] += served.amounts
        self.free: Ints = self.allocatable.copy()
        self.free[: len(nodes)] -= snapshot.requested
        self.alive: Mask = self.columns.named.copy()
        self.alive[len(nodes) :] = False
        self.leaving: Mask = self.columns.hard_tainted.copy()
        self.mounts = Mounts(
            snapshot,
            self.columns,
            {row: p.attach_limits for p, row in self.template_nodes.items()},
            {p.node.name: p.storage for p in template_nodes},
        )

        self._arrived: dict[int, dict[str, Pod]] = defaultdict(dict)
        self._departed: set[str] = set()
        self._moved: dict[PodClass, dict[int, int]] = defaultdict(dict)
        self._counts: dict[Hashable, Ints] = {}
        self._counted: dict[Hashable, list[PodClass]] = {}
        self._counted_in: dict[PodClass, set[Hashable]] = defaultdict(set)
        self._layout: dict[Hashable, Any] = {}
        self._daemons: dict[TemplateNode, tuple[Daemons, list[PodClass]]] = {}
        self._kept_free: Mapping[TemplateNode, Ints] = {}
        self._own_labels: dict[str, Mask] = {}
        self._journal: list[Callable[[], None]] = []

    # Reading

    def node(self, row: int) -> Node:
        return self.columns.nodes[int(self.origin[row])]

    def pods_on(self, row: int) -> list[Pod]:
        """Without the DaemonSet and static pods of an added node, which are only counted."""
        by_row = self.snapshot.pods_by_row
        real = by_row[row].values() if row < len(by_row) else ()
        return [*(pod for pod in real if pod.key not in self._departed), *self._arrived.get(row, {}).values()]

    def arrivals(self) -> dict[str, int]:
        """By key, the row of each pod that was placed."""
        return {key: row for row, pods in self._arrived.items() for key in pods}

    def unsimulated(self, pod: Pod) -> str:
        """What it has that we cannot simulate, as a clause. Such a pod buys nothing, and is not drained."""
        if pod.shape.unsimulated or not (pod.device_claims or self.devices.served):
            return pod.shape.unsimulated
        return self.devices.unsimulated(pod)

    def daemons(self, template_node: TemplateNode) -> Daemons:
        return self._daemons_of(template_node)[0]

    def free_when_new(self, template_node: TemplateNode) -> Ints:
        """What its DaemonSet and static pods leave."""
        daemons = self.daemons(template_node).landing
        return self._for_pods(template_node) - sum(self.snapshot.demand(pod.shape) for pod in daemons)

    def of_layout(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Something that pods have no bearing on, kept until a node comes, goes or is tainted."""
        if name not in self._layout:
            self._layout[name] = compute()
        found: T = self._layout[name]
        return found

    def domains(self, key: str) -> Ints:
        """For each row, a number for its value of this label; 0 where it has none. Do not write to it."""

        def compute() -> Ints:
            codes = self.columns.codes(key)[self.origin]
            rows = self.first_new_row + np.flatnonzero(self._has_own(key)[self.origin[self.first_new_row :]])
            codes[rows] = rows + 1
            return codes

        return self.of_layout(key, compute)

    def count(self, name: Hashable, classes: Callable[[], Iterable[PodClass]]) -> Ints:
        """How many pods of these classes each row holds now. Kept under `name` for the next to ask."""
        if (counts := self._counts.get(name)) is None:
            if len(self._counts) == _COUNTS_KEPT:
                self._forget_count(next(iter(self._counts)))
            counts = self._counts[name] = np.zeros(len(self.origin), np.int64)
            self._counted[name] = list(classes())
            for pod_class in self._counted[name]:
                self._counted_in[pod_class].add(name)
                for rows in (pod_class.rows, self._moved.get(pod_class)):
                    if rows:
                        counts[list(rows)] += list(rows.values())
        return counts

    @cached_property
    def static_ports(self) -> dict[int, Shape]:
        """By the row of each template node whose static pods bind host ports, a shape with those ports."""
        return {row: Shape(ports=p.host_ports) for p, row in self.template_nodes.items() if p.host_ports}

    @cached_property
    def repellers(self) -> SelectorIndex[tuple[Term, list[PodClass]]]:
        """Each anti-affinity term in the cluster, with the classes that have it."""
        holders = defaultdict(list)
        for pod_class in self.snapshot.classes:
            for term in dict.fromkeys(pod_class.shape.anti_affinity):
                holders[term].append(pod_class)
        return SelectorIndex((term.pods.selector, (term, classes)) for term, classes in holders.items())

    # Changing

    def mark(self) -> int:
        return len(self._journal)

    def undo(self, mark: int) -> None:
        while len(self._journal) > mark:
            self._journal.pop()()

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes all that is done inside."""
        mark = self.mark()
        try:
            yield
        finally:
            self.undo(mark)

    @contextmanager
    def keeping_free(self, amounts: Mapping[TemplateNode, Ints]) -> Iterator[None]:
        """The nodes that are added inside have so much less room."""
        self._kept_free = amounts
        try:
            yield
        finally:
            self._kept_free = {}

    def place(self, pods: Sequence[Pod], rows: Sequence[int], *, with_devices: bool = True) -> None:
        """Put pods of one class on these rows, fit or not."""
        self._record_move(pods, rows, 1)
        if with_devices and (pods[0].shape.claim_templates or self.devices.served):
            for pod, row in zip(pods, rows, strict=True):
                self._journal += self.devices.place(pod, row)

    def unplace(self, pod: Pod, row: int, *, with_devices: bool = True) -> None:
        """A pod that would have to be preempted goes without its devices, as none is preempted for those."""
        self._record_move([pod], [row], -1)
        if with_devices and (pod.device_claims or self.devices.served):
            self._journal += self.devices.unplace(pod)

    def set_leaving(self, row: int, leaving: bool = True) -> None:
        """Put the taint of a removal on a node, or lift it."""
        was, self.leaving[row] = self.leaving[row], leaving
        self._record_layout(lambda: self.leaving.put(row, was))

    def hide(self, row: int) -> None:
        """Take a node away, with its pods."""
        was, self.alive[row] = self.alive[row], False
        self._record_layout(lambda: self.alive.put(row, was))

    def add_nodes(self, template_node: TemplateNode, count: int) -> list[int]:
        """Add nodes, each with the DaemonSet and static pods that it will get."""
        first, self.size = self.size, self.size + count
        self._reserve(self.size)
        rows = list(range(first, self.size))
        origin, daemons = self.template_nodes[template_node], self._daemons_of(template_node)[1]
        added = slice(first, self.size)
        self.origin[added], self.alive[added], self.free[added] = origin, True, self._for_pods(template_node)
        for daemon in daemons:
            self._shift(daemon, rows, 1)

        def remove() -> None:
            for daemon in daemons:
                self._shift(daemon, rows, -1)
            self.alive[added], self.size = False, first

        self._record_layout(remove)
        for pod in filter(self.devices.needs, self.daemons(template_node).landing):
            for row in rows:
                self._journal += self.devices.place(pod, row, f"{pod.key} on {row}")
        return rows

    def _for_pods(self, template_node: TemplateNode) -> Ints:
        room: Ints = self.allocatable[self.template_nodes[template_node]]
        for pod in template_node.static_pods:
            room = room - self.snapshot.vector({**pod, PODS: 1})
        return room - self._kept_free[template_node] if template_node in self._kept_free else room

    def _has_own(self, key: str) -> Mask:
        """By origin, whether each node that is made from it has a value of its own for this label."""
        if key not in self._own_labels:
            own = self._own_labels[key] = np.zeros(self.first_new_row, bool)
            for template_node, row in self.template_nodes.items():
                own[row] = key == HOSTNAME or template_node.node.labels.get(key) == template_node.node.name
        return self._own_labels[key]

    def _record_layout(self, revert: Callable[[], None]) -> None:
        def undo() -> None:
            revert()
            self._layout.clear()

        self._layout.clear()
        self._journal.append(undo)

    def _record_move(self, pods: Sequence[Pod], rows: Sequence[int], sign: int) -> None:
        pods, rows, promised = tuple(pods), tuple(rows), self.mounts.promised
        self._move(pods, rows, sign)
        # A closure is seven objects, and one for each pod would have the collector walk the whole heap.
        self._journal.append(partial(self._undo_move, pods, rows, sign, promised))

    def _undo_move(
        self, pods: Sequence[Pod], rows: Sequence[int], sign: int, promised: Mapping[str, str]
    ) -> None:
        self._move(pods, rows, -sign)
        self.mounts.promised = promised

    def _forget_count(self, name: Hashable) -> None:
        del self._counts[name]
        for pod_class in self._counted.pop(name):
            self._counted_in[pod_class].discard(name)

    def _daemons_of(self, template_node: TemplateNode) -> tuple[Daemons, list[PodClass]]:
        """With the classes of those that land."""
        if template_node not in self._daemons:
            row = self.template_nodes[template_node]
            selecting = (
                pod
                for pod in self.snapshot.next_daemons.values()
                if self.columns.matching(pod.shape.nodes)[row]
                and self.columns.tolerated(pod.shape.tolerations)[row]
            )
            node = template_node.node
            served = {name: int(s.amounts[row]) for name, s in self.devices.served.items() if s.amounts[row]}
            node = structs.replace(node, allocatable={**node.allocatable, **served})
            daemons = land(selecting, node, template_node.static_pods)
            self._daemons[template_node] = daemons, list(map(self.snapshot.classes.of, daemons.landing))
        return self._daemons[template_node]

    def _move(self, pods: Sequence[Pod], rows: Sequence[int], sign: int) -> None:
        self._shift(self.snapshot.classes.of(pods[0]), rows, sign)
        for pod, row in zip(pods, rows, strict=True):
            if sign > 0 and pod.key in self._departed and self.snapshot.rows.get(pod.node) == row:
                self._departed.remove(pod.key)
            elif sign > 0:
                self._arrived[row][pod.key] = pod
            elif self._arrived[row].pop(pod.key, None) is None:
                self._departed.add(pod.key)
            if pod.claims or pod.disks:
                self.mounts.move(pod, row, int(self.origin[row]), sign)

    def _shift(self, pod_class: PodClass, rows: Sequence[int], sign: int) -> None:
        moved = self._moved[pod_class]
        for row in rows:
            moved[row] = moved.get(row, 0) + sign
        demand = self.snapshot.demand(pod_class.shape)
        if len(rows) == 1:  # the usual case, and several times quicker
            self.free[rows[0]] -= sign * demand
            for name in self._counted_in.get(pod_class, ()):
                self._counts[name][rows[0]] += sign
            return
        per_row = Counter(rows)
        where = np.fromiter(per_row, np.int64)
        pods = sign * np.fromiter(per_row.values(), np.int64)
        self.free[where] -= pods[:, None] * demand
        for name in self._counted_in.get(pod_class, ()):
            self._counts[name][where] += pods

    def _reserve(self, size: int) -> None:
        if size > len(self.origin):
            extra = (0, size - len(self.origin) + size // 4)
            self.origin = self.devices.origin = np.pad(self.origin, extra)
            self.alive, self.leaving = np.pad(self.alive, extra), np.pad(self.leaving, extra)
            self.free = np.pad(self.free, (extra, (0, 0)))
            self._counts = {name: np.pad(counts, extra) for name, counts in self._counts.items()}
