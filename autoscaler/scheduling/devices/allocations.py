"""The devices of a simulation: where a pod's claims fit, and what placing it takes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set
from functools import cached_property

import numpy as np

from autoscaler.cluster.devices.claims import Allocation, Claim, ClaimSpec, Request
from autoscaler.cluster.devices.wire import SliceSpec
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.shapes import Shape
from autoscaler.cluster.snapshot import Ints, Mask, Snapshot
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.devices.allocator import Allocator, Extended, Takes
from autoscaler.scheduling.devices.budget import Budget
from autoscaler.scheduling.devices.extended import Served, serve
from autoscaler.scheduling.devices.inventory import SHARED, Inventory
from autoscaler.scheduling.devices.ledger import Holding, Ledger, Undo, private_key
from autoscaler.scheduling.devices.matching import Matcher
from autoscaler.scheduling.devices.needs import NO_NEEDS, DeviceNeeds, Need, NeedsReader, unsimulated_clause
from autoscaler.scheduling.devices.pools import Stock
from autoscaler.scheduling.devices.search import Choice
from autoscaler.scheduling.devices.usage import UNUSED, Usage, split
from autoscaler.scheduling.devices.utilisation import utilisation

_MOST_CONSUMERS = 256
_MOST_PODS = 256  # that are counted on one node at once


class Allocations:
    """The devices that are in use on each row of a simulation. All is built on demand."""

    def __init__(
        self,
        snapshot: Snapshot,
        columns: NodeColumns,
        new_slices: Mapping[int, Sequence[SliceSpec]],
        origin: Ints,
    ) -> None:
        """Template nodes have the `new_slices`, by row."""
        self._snapshot, self._columns, self._new_slices = snapshot, columns, new_slices
        self.origin = origin
        """The simulation's array of that name, which it replaces as it grows."""
        self._matcher, self._spent = Matcher(), Counter[str]()
        self._allocators: dict[Hashable, Allocator] = {}
        self._needs: dict[tuple[str, str], DeviceNeeds] = {}
        self._errors: dict[tuple[DeviceNeeds, Shape], str] = {}
        self.served: Mapping[str, Served] = serve(snapshot, columns, self._allocator_of) if self.exist else {}
        """By name, the requested extended resources that devices stand in for on some node."""
        self._reader = NeedsReader(snapshot, columns, {name: s.problem for name, s in self.served.items()})

    @property
    def exist(self) -> bool:
        """Whether any node or template node has devices."""
        return bool(self._snapshot.devices.slices or self._new_slices)

    def needs(self, pod: Pod) -> DeviceNeeds:
        """What it asks for or, if it has a node, what its successor will."""
        if not (pod.device_claims or (self.served and not self.served.keys().isdisjoint(pod.shape.amounts))):
            return NO_NEEDS
        if (key := (pod.key, pod.uid)) not in self._needs:
            self._needs[key] = self._reader.needs(pod)
        return self._needs[key]

    def unsimulated(self, pod: Pod) -> str:
        """Why its devices cannot be simulated, as a clause, if so."""
        if (needs := self.needs(pod)) is NO_NEEDS or needs.problem:
            return needs.problem
        if (needs, pod.shape) not in self._errors:
            self._errors[needs, pod.shape] = self._error(needs, pod)
        error = self._errors[needs, pod.shape] or self._allocator(needs, self._unallocated(needs)).gave_up
        return error and unsimulated_clause(error)

    def offered(self, needs: DeviceNeeds, rows: Ints) -> Mask:
        """Where the claims that are its own would fit if no device were in use."""
        if needs.problem:
            return np.zeros(len(rows), bool)
        allocator = self._allocator(needs, _own(needs))
        origins = self.origin[rows]
        _, first, inverse = np.unique(allocator.likeness[origins], return_index=True, return_inverse=True)
        outcomes = (allocator.allocate(origin, UNUSED, UNUSED) for origin in origins[first].tolist())
        return np.array([outcome.claims is not None for outcome in outcomes], bool)[inverse]

    def room(self, needs: DeviceNeeds, rows: Ints, most: int = _MOST_PODS) -> Ints:
        """How many pods with these needs each row could take, were it the only one. It counts to `most`."""
        if needs.problem:
            return np.zeros(len(rows), np.int64)
        first, later = self._allocator(needs, self._unallocated(needs)), self._allocator(needs, _own(needs))
        if first.gave_up:
            return np.zeros(len(rows), np.int64)
        most = min(most, _MOST_PODS, *map(self._places_left, needs.claims))
        origins = self.origin[rows]
        states = self._ledger.usages.codes(rows) * len(first.likeness) + first.likeness[origins]
        _, some, inverse = np.unique(states, return_index=True, return_inverse=True)
        counts = [self._count(first, later, row, most) for row in rows[some].tolist()]
        room: Ints = np.array(counts, np.int64)[inverse]
        for need in needs.claims:
            if need.shared:
                room *= self._confined(need, rows)
        return room

    def is_contended(self, needs: DeviceNeeds) -> bool:
        """Whether such a pod on one node bears on the room for them on another."""
        if not needs:
            return False
        return any(need.shared for need in needs.claims) or self._allocator(needs, needs.claims).is_shared

    def complaint(self, needs: DeviceNeeds, row: int) -> str:
        """Why `room` is 0 on this row, as a clause."""
        if needs.problem:
            return f"the pod {needs.problem}"
        for need in needs.claims:
            if not self._places_left(need):
                return f"claim {need.shared} is reserved for {_MOST_CONSUMERS} pods already"
            if not self._confined(need, np.array([row]))[0]:
                return f"claim {need.shared} is allocated to devices that the node does not reach"
        return self._allocator(needs, self._unallocated(needs)).complaint(*self._state(row))

    def utilisation(self, row: int) -> float | None:
        """The share of its fullest pool that is in use. None if it has no devices."""
        return utilisation(self.stock(row), self._ledger.usages.of(row).takes) if self.exist else None

    def utilisation_at_start(self, row: int, ignored: Set[str]) -> float | None:
        """The same before any move, and without the claims that only the pods with these keys have."""
        counted = (each for each in self._ledger.at_start.get(row, ()) if not each.consumers <= ignored)
        return utilisation(self.stock(row), [take for each in counted for take in split(each.takes)[0]])

    def count(self, row: int) -> int:
        """How many devices of its own it has. A template node's row may be asked about."""
        return len(self._inventory.own(int(self.origin[row])).slots) if self.exist else 0

    def stock(self, row: int) -> Stock:
        return self._inventory.own(int(self.origin[row]))

    def in_use(self, row: int) -> Takes:
        """What is occupied of its `stock`."""
        return self._ledger.usages.of(row).takes if self.exist else ()

    def requests(self, needs: DeviceNeeds, row: int) -> Sequence[Sequence[Choice]]:
        """What each request of the pod's own claims may choose from there."""
        return self._allocator(needs, _own(needs)).requests(int(self.origin[row]))

    def alike(self, needs: Sequence[DeviceNeeds], rows: Ints) -> list[Ints]:
        """The indices of the rows with devices, in sets that have the same `requests` for all these needs."""
        found = defaultdict(list)
        likeness = [self._allocator(each, _own(each)).likeness[self.origin[rows]].tolist() for each in needs]
        for index, key in enumerate(zip(*likeness, strict=True)):
            if count := self.count(int(rows[index])):
                found[count, key].append(index)
        return [np.array(indices, np.int64) for indices in found.values()]

    def place(self, pod: Pod, row: int, consumer: str = "") -> list[Undo]:
        """Allocate its claims if they fit. `consumer` names it in place of its key."""
        if not (needs := self.needs(pod)) or needs.problem:
            return []
        consumer, ledger, wanted = consumer or pod.key, self._ledger, self._unallocated(needs)
        undos = [ledger.join(need.shared, consumer) for need in needs.claims if need not in wanted]
        if (claims := self._allocator(needs, wanted).allocate(*self._state(row)).claims) is None:
            return undos
        private = claims[-1]
        for need, takes in zip(wanted, claims, strict=False):
            if need.shared:
                undos.append(ledger.join(need.shared, consumer, self._holding(takes, row)))
            else:
                private += takes
        return [*undos, ledger.join(private_key(consumer), consumer, Holding(private, row))]

    def unplace(self, pod: Pod) -> list[Undo]:
        return self._ledger.leave(pod.key) if pod.device_claims or self.needs(pod) else []

    def as_claims(self) -> dict[str, Claim]:
        return self._ledger.as_claims()

    def preview(self, pod: Pod, row: int) -> list[Allocation | None] | None:
        """What `place` would allocate on a real node, or None if that does not fit.

        There is one for each claim that needs it, and last one for the extended resources that need it.
        """
        wanted = self._unallocated(needs := self.needs(pod))
        if (
            needs.problem
            or (claims := self._allocator(needs, wanted).allocate(*self._state(row)).claims) is None
        ):
            return None
        node = self._columns.nodes[row].name
        new = (self._ledger.describe(self._holding(takes, row), node) for takes in claims)
        found = [next(new) if need in wanted else None for need in needs.claims]
        return [*found, next(new) if claims[-1] else None]

    def _count(self, first: Allocator, later: Allocator, row: int, most: int) -> int:
        """The first pod also allocates the claims that they share."""
        (origin, own, shared), usages = self._state(row), self._ledger.usages
        for count in range(most):
            outcome = (later if count else first).allocate(origin, own, shared)
            if outcome.claims is None:
                return count
            if count + 1 == most or (count and not outcome.takes):
                break
            of_own, of_shared = split(outcome.takes)
            own, shared = usages.plus(own, of_own), usages.plus(shared, of_shared)
        return most

    def _places_left(self, need: Need) -> int:
        if need.shared not in self._ledger.holdings:
            return _MOST_CONSUMERS
        return max(_MOST_CONSUMERS - self._ledger.reservations(need.shared), int(need.is_reserved))

    def _confined(self, need: Need, rows: Ints) -> Mask:
        """The rows that an allocated claim leaves to its pods."""
        if (holding := self._ledger.holdings.get(need.shared)) is None:
            return np.ones(len(rows), bool)
        allowed: Mask = rows == holding.row if holding.is_pinned else np.ones(len(rows), bool)
        for selector in holding.nodes:
            allowed &= self._columns.matching(selector)[self.origin[rows]]
        return allowed

    def _holding(self, takes: Takes, row: int) -> Holding:
        own, shared = split(takes)
        devices = [self._inventory.shared.slots[take.number].device for take in shared]
        is_pinned = bool(own) or not takes or any(device.pins for device in devices)
        return Holding(takes, row, nodes=tuple({device.nodes for device in devices}), is_pinned=is_pinned)

    def _error(self, needs: DeviceNeeds, pod: Pod) -> str:
        """An error on any node that the pod could go to ends the scheduler's whole attempt."""
        allocator = self._allocator(needs, needs.claims if pod.node else self._unallocated(needs))
        shape, columns = pod.shape, self._columns
        admitted = columns.matching(shape.nodes) & columns.tolerated(shape.tolerations)
        origins = np.flatnonzero(admitted[: len(self._snapshot.pods_by_row)])
        unlike = origins[np.unique(allocator.likeness[origins], return_index=True)[1]].tolist()
        errors = (allocator.allocate(origin, UNUSED, UNUSED).error for origin in unlike)
        return next(filter(None, errors), "")

    def _state(self, row: int) -> tuple[int, Usage, Usage]:
        usages = self._ledger.usages
        return int(self.origin[row]), usages.of(row), usages.of(SHARED)

    def _unallocated(self, needs: DeviceNeeds) -> list[Need]:
        return [need for need in needs.claims if not (need.shared and need.shared in self._ledger.holdings)]

    def _allocator(self, needs: DeviceNeeds, claims: Sequence[Need]) -> Allocator:
        return self._allocator_of(needs.namespace, tuple([need.spec for need in claims]), needs.extended)

    def _allocator_of(
        self, namespace: str, claims: tuple[ClaimSpec, ...], amounts: tuple[tuple[str, int], ...] = ()
    ) -> Allocator:
        key = namespace, claims, amounts
        if (found := self._allocators.get(key)) is None:
            extended = [
                Extended(Request(name, self.served[name].device_class, amount), self.served[name].amounts > 0)
                for name, amount in amounts
            ]
            budget = Budget(namespace, self._spent)
            found = Allocator(self._snapshot, self._inventory, self._matcher, budget, claims, extended)
            self._allocators[key] = found
        return found

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self._snapshot, self._columns, self._new_slices)

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self._snapshot, self._inventory)


def _own(needs: DeviceNeeds) -> list[Need]:
    return [need for need in needs.claims if not need.shared]
