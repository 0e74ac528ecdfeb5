"""Which claims are allocated in a simulation, and for which pods."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from autoscaler.cluster.devices.claims import Allocation, Claim, ClaimSpec
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import ANY_NODE, NAME_FIELD, NodeSelector, equal_to
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.scheduling.devices.inventory import SHARED, Inventory
from autoscaler.scheduling.devices.search import Take
from autoscaler.scheduling.devices.usage import Usages

Undo = Callable[[], None]

# The consumer of a claim that no running pod has. No pod's move frees such a claim.
_NOBODY = "nobody"


class Holding(NamedTuple):
    """An allocated claim."""

    takes: tuple[Take, ...]
    row: int
    """Of the node whose own devices it has."""
    consumers: frozenset[str] = frozenset()
    nodes: tuple[NodeSelector, ...] = ()
    """Its pods' nodes must match all of these."""
    is_pinned: bool = False
    """Whether its pods must be on `row`."""


def private_key(consumer: str) -> str:
    """The key of the one holding for all the claims that come and go with a pod. No real claim has it."""
    return f"claims of {consumer}"


class Ledger:
    """The allocated claims. It begins with the snapshot's."""

    def __init__(self, snapshot: Snapshot, inventory: Inventory) -> None:
        self._snapshot, self._inventory = snapshot, inventory
        self.usages = Usages()
        self.holdings: dict[str, Holding] = {}
        self._held_by: dict[str, set[str]] = defaultdict(set)
        running = defaultdict(set)
        for pod in snapshot.with_devices.values():
            if pod.node:
                for reference in pod.device_claims:
                    running[reference.claim].add(pod.key)
                self._cover_unknown(pod)
        for key, claim in snapshot.devices.claims.items():
            if claim.allocation:
                consumers = claim.consumers | running[key]
                if not any(each in snapshot.pods and snapshot.pods[each].node for each in consumers):
                    consumers |= {_NOBODY}
                self._set(key, _holding(claim.allocation, inventory)._replace(consumers=consumers))
        self.at_start: dict[int, list[Holding]] = {}
        """By row, before any move."""
        for holding in self.holdings.values():
            self.at_start.setdefault(holding.row, []).append(holding)

    def reservations(self, key: str) -> int:
        consumers = self.holdings[key].consumers
        return len(consumers) - (_NOBODY in consumers)

    def join(self, key: str, consumer: str, new: Holding | None = None) -> Undo:
        """Reserve a claim for a pod. One that is not allocated yet becomes `new`."""
        holding = self.holdings.get(key, new)
        return self._set(key, holding and holding._replace(consumers=holding.consumers | {consumer}))

    def leave(self, consumer: str) -> list[Undo]:
        """A claim is freed with its last consumer."""
        undos = []
        for key in sorted(self._held_by.get(consumer, ())):
            left = self.holdings[key].consumers - {consumer}
            undos.append(self._set(key, self.holdings[key]._replace(consumers=left) if left else None))
        return undos

    def as_claims(self) -> dict[str, Claim]:
        """The claims of a snapshot in which the moves have happened. All must be to the snapshot's rows."""
        before = self._snapshot.devices.claims
        names = {row: name for name, row in self._snapshot.rows.items()}
        real = (key for key in before if not key.startswith(private_key("")))
        claims = {key: before[key]._replace(allocation=None, consumers=frozenset()) for key in real}
        for key, holding in self.holdings.items():
            allocation = self.describe(holding, names.get(holding.row, ""))
            claims[key] = before.get(key, Claim(ClaimSpec()))._replace(
                allocation=allocation, consumers=holding.consumers - {_NOBODY}
            )
        return claims

    def describe(self, holding: Holding, node: str) -> Allocation:
        """`node` is the name of its row."""
        devices = (self._inventory.describe(holding.row, *take) for take in holding.takes)
        nodes = frozenset({equal_to({NAME_FIELD: node})}) if holding.is_pinned else ANY_NODE
        for selector in holding.nodes:
            nodes = frozenset(term | other for term in nodes for other in selector)
        return Allocation(tuple(devices), nodes)

    def _set(self, key: str, new: Holding | None) -> Undo:
        old = self.holdings.pop(key, None)
        before, after = (each.consumers if each else frozenset() for each in (old, new))
        for consumer in before - after:
            self._held_by[consumer].remove(key)
        for consumer in after - before:
            self._held_by[consumer].add(key)
        if new:
            self.holdings[key] = new
        if (changed := old or new) and not (old and new):
            self.usages.occupy(changed.row, changed.takes, 1 if new else -1)

        def undo() -> None:
            self._set(key, old)

        return undo

    def _cover_unknown(self, pod: Pod) -> None:
        """A running pod whose allocation we have not seen may have any of its node's devices."""
        snapshot, inventory = self._snapshot, self._inventory
        claims = (snapshot.devices.claims.get(r.claim) for r in pod.device_claims if r.claim is not None)
        is_known = all(claim and claim.allocation for claim in claims)
        if not (is_known or private_key(pod.key) in snapshot.devices.claims):
            row = snapshot.rows[pod.node]
            self.join(private_key(pod.key), pod.key, Holding(tuple(map(Take, inventory.own(row).slots)), row))


def _holding(allocation: Allocation, inventory: Inventory) -> Holding:
    row, takes = SHARED, []
    for device in allocation.devices:
        place = inventory.locate(device)
        if place and (SHARED in (row, place[0]) or row == place[0]):
            row = max(row, place[0])
            takes.append(Take(place[1], device.share))
    return Holding(tuple(takes), row, nodes=() if allocation.nodes == ANY_NODE else (allocation.nodes,))
