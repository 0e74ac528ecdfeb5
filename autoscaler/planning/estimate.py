"""How many nodes some groups would need for the pending pods."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, MEMORY
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.fleet import Group
from autoscaler.planning.limits import Headroom
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Prototype, Simulation


@dataclass(frozen=True, eq=False)
class Offer:
    """One kind of node that can be bought: a group, in one of its zones."""

    group: Group
    prototype: Prototype

    @property
    def hourly(self) -> float:
        return self.group.price.hourly if self.group.price else 0


@dataclass
class Cart:
    """The nodes chosen so far, and what bounds and limits leave."""

    headroom: Headroom
    room: dict[str, int]
    """By group, how many more it may get."""
    zones: Counter[tuple[str, str | None]]
    """How many nodes each group has in each zone."""
    added: Counter[str] = field(default_factory=Counter)

    def refusal(self, offer: Offer) -> Reason | None:
        if self.added[offer.group.id] >= self.room[offer.group.id]:
            return reasons.AtMaxSize(offer.group.max_size)
        exceeded = self.headroom.exceeded(self.headroom.share(offer.prototype.node))
        return reasons.LimitReached(exceeded[0]) if exceeded else None

    def add(self, offer: Offer) -> None:
        self.added[offer.group.id] += 1
        self.zones[_zone(offer)] += 1
        self.headroom.take(self.headroom.share(offer.prototype.node))

    def in_turn(self, offers: Sequence[Offer]) -> list[Offer]:
        """Those that may be bought: the smallest group first, and in a group the emptiest zone."""
        allowed = (offer for offer in offers if not self.refusal(offer))
        return sorted(allowed, key=lambda o: (o.group.target + self.added[o.group.id], self.zones[_zone(o)]))

    def copy(self) -> "Cart":
        return Cart(self.headroom.copy(), self.room, self.zones.copy(), self.added.copy())


def _zone(offer: Offer) -> tuple[str, str | None]:
    return offer.group.id, offer.prototype.node.labels.get(ZONE)


@dataclass
class Estimate:
    nodes: dict[int, Offer] = field(default_factory=dict)
    """By row."""
    placed: dict[Batch, list[int]] = field(default_factory=dict)
    """The rows of each batch's first pods. Some may be older rows, which the new nodes opened."""

    def pods(self) -> list[tuple[Pod, int]]:
        return [pair for batch, rows in self.placed.items() for pair in zip(batch.pods, rows, strict=False)]

    def pods_on_new_nodes(self) -> Counter[Batch]:
        return +Counter(
            {batch: sum(map(self.nodes.__contains__, rows)) for batch, rows in self.placed.items()}
        )

    def price(self) -> float:
        return sum(offer.hourly for offer in self.nodes.values())

    def price_per_pod(self) -> float:
        return self.price() / max(self.pods_on_new_nodes().total(), 1)

    def waste(self) -> float:
        """The idle share of the new nodes' cpu, plus that of their memory."""
        pods, idle = self.pods_on_new_nodes(), 0.0
        for resource in (CPU, MEMORY):
            offered = sum(offer.prototype.node.capacity.get(resource, 0) for offer in self.nodes.values())
            asked = sum(
                batch.demand.shape.amounts.get(resource, 0) * number for batch, number in pods.items()
            )
            idle += 1 - asked / offered if offered else 0
        return idle


class Estimator:
    """First fit, largest pods first, on nodes that it adds to the simulation."""

    def __init__(self, sim: Simulation, pending: Sequence[Batch]) -> None:
        self._sim, self._pending = sim, pending
        prototypes, rows = list(sim.prototypes), np.array(list(sim.prototypes.values()), np.int64)
        self._suitable = {
            batch: {prototypes[index] for index in np.flatnonzero(batch.demand.suits(rows))}
            for batch in pending
        }

    def wanting(self, offers: Sequence[Offer]) -> list[Batch]:
        """The batches that one of these offers might serve."""
        return [b for b in self._pending if b.pods and any(o.prototype in self._suitable[b] for o in offers)]

    def estimate(self, offers: Sequence[Offer], cart: Cart, open_rows: Ints) -> Estimate:
        """Adds the nodes to `cart`, and the nodes and pods to the simulation."""
        estimate = Estimate()
        size = np.maximum(self._sim.allocatable[self._sim.prototypes[offers[0].prototype], :2], 1)

        def order(batch: Batch) -> tuple[bool, float]:
            return bool(batch.demand.shape.affinity), -(batch.demand.amounts[:2] / size).sum()

        for batch in sorted(self.wanting(offers), key=order):
            suitable = [offer for offer in offers if offer.prototype in self._suitable[batch]]
            rows = np.array(list(estimate.nodes), np.int64)
            if batch.follows_others:
                roomy = (self._sim.free[open_rows] >= batch.demand.amounts)[:, batch.demand.columns].all(
                    axis=1
                )
                rows = np.concatenate([open_rows[roomy], rows])
            estimate.placed[batch] = batch.fill(rows)
            if batch.independent:
                self._add_at_once(estimate, batch, suitable, cart)
            else:
                self._add_one_by_one(estimate, batch, suitable, cart, rows)
        return estimate

    def _add_at_once(self, estimate: Estimate, batch: Batch, offers: Sequence[Offer], cart: Cart) -> None:
        left = batch.pods[len(estimate.placed[batch]) :]
        holds = {offer: room for offer in offers if left and (room := self._holds(batch, offer))}
        chosen: Counter[Offer] = Counter()
        room = 0
        while room < len(left) and (turn := cart.in_turn(list(holds))):
            cart.add(turn[0])
            chosen[turn[0]] += 1
            room += holds[turn[0]]
        added = {row: offer for offer, n in chosen.items() for row in self._sim.add_nodes(offer.prototype, n)}
        estimate.nodes |= added
        estimate.placed[batch] += batch.fill(np.array(list(added), np.int64), left)

    def _holds(self, batch: Batch, offer: Offer) -> int:
        with self._sim.trial():
            feasible = batch.demand.feasible(np.array(self._sim.add_nodes(offer.prototype, 1)))
            return int(batch.room(feasible).sum())

    def _add_one_by_one(
        self, estimate: Estimate, batch: Batch, offers: Sequence[Offer], cart: Cart, rows: Ints
    ) -> None:
        placed = estimate.placed[batch]
        while len(placed) < len(batch.pods):
            for offer in cart.in_turn(offers):
                mark = self._sim.mark()
                new = np.array(self._sim.add_nodes(offer.prototype, 1))
                if len(batch.demand.feasible(new)):
                    break
                self._sim.undo(mark)
            else:
                return
            cart.add(offer)
            estimate.nodes[int(new[0])] = offer
            rows = np.concatenate([rows, new])
            placed += batch.fill(rows, batch.pods[len(placed) :])
