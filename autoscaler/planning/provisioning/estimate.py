"""How many nodes some groups would need for the pending pods."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, MEMORY
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import Offering, Purchases
from autoscaler.scheduling.devices.amounts import share_taken
from autoscaler.scheduling.devices.needs import DeviceNeeds
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Simulation

T = TypeVar("T")

# Groups are compared on at most this many of the pending pods.
_SAMPLE_BATCHES, _SAMPLE_PODS = 100, 1500


@dataclass
class Estimate:
    """New nodes in the simulation, and the pods that were placed because of them."""

    nodes: dict[int, Offering] = field(default_factory=dict)  # by row
    placed: dict[Batch, list[int]] = field(default_factory=dict)
    """The rows of each batch's first pods. Some may be older rows, which the new nodes opened."""

    def pods(self) -> list[tuple[Pod, int]]:
        return [pair for batch, rows in self.placed.items() for pair in zip(batch.pods, rows, strict=False)]

    def pods_on_new_nodes(self) -> Counter[Batch]:
        pods = {batch: sum(row in self.nodes for row in rows) for batch, rows in self.placed.items()}
        return +Counter(pods)

    def is_complete(self) -> bool:
        return all(len(rows) == len(batch.pods) for batch, rows in self.placed.items())

    def redo(self, sim: Simulation) -> None:
        """The simulation must be as it was when this was made, so that the rows are the same."""
        for row in sorted(self.nodes):
            sim.add_nodes(self.nodes[row].template_node, 1)
        for batch, rows in self.placed.items():
            if rows:
                sim.place(batch.pods[: len(rows)], rows)

    def price(self) -> float:
        return sum(offering.price.hourly for offering in self.nodes.values())

    def price_per_pod(self) -> float:
        return self.price() / max(self.pods_on_new_nodes().total(), 1)

    def waste(self) -> float:
        """The idle share of the new nodes' cpu, plus those of their memory, GPUs and devices."""
        pods, idle = self.pods_on_new_nodes(), 0.0
        gpus = {offering.node.gpu_resource for offering in set(self.nodes.values())}
        for resource in (CPU, MEMORY, *sorted(filter(None, gpus))):
            offered = sum(offering.node.capacity.get(resource, 0) for offering in self.nodes.values())
            asked = sum(batch.demand.shape.amounts.get(resource, 0) * n for batch, n in pods.items())
            idle += 1 - asked / offered if offered else 0
        return idle + self._idle_devices()

    def _idle_devices(self) -> float:
        if not any(offering.template_node.slices for offering in self.nodes.values()):
            return 0
        asked: dict[Offering | None, Counter[DeviceNeeds]] = defaultdict(Counter)
        for batch, rows in self.placed.items():
            for offering, pods in Counter(map(self.nodes.get, rows if batch.demand.devices else ())).items():
                asked[offering][batch.demand.devices] += pods
        sim, offered, used = next(iter(self.placed)).demand.sim, 0, 0.0
        for offering, nodes in Counter(self.nodes.values()).items():
            row = sim.template_nodes[offering.template_node]
            if devices := sim.devices.count(row):
                offered += devices * nodes
                used += devices * min(share_taken(sim.devices, list(asked[offering].items()), row), nodes)
        return 1 - used / offered if offered else 0


def weighed(families: list[list[Offering]], pending: Sequence[Batch]) -> list[list[Offering]]:
    """Priced by their size over what the pods ask for, so that the cheapest fleet wastes least."""
    asked: Counter[str] = Counter()
    for batch in pending:
        asked.update({name: amount * len(batch.pods) for name, amount in batch.demand.shape.requests})
    needs = [(batch.demand.devices, len(batch.pods)) for batch in pending]
    claimed = sum((each.number + sum(amount for _, amount in each.extended)) * pods for each, pods in needs)

    def weigh(offering: Offering) -> Offering:
        capacity, gpu = offering.node.capacity, offering.node.gpu_resource
        weight = sum(capacity.get(name, 0) / asked[name] for name in (CPU, MEMORY, gpu or "") if asked[name])
        devices = sum(len(each.devices) for each in offering.template_node.slices)
        weight += devices / claimed if claimed else 0
        if (gpu and not asked[gpu]) or (devices and not claimed):
            weight *= 2
        return replace(offering, price=replace(offering.price, hourly=weight))

    return [list(map(weigh, family)) for family in families]


class Estimator:
    """First fit, largest pods first, on nodes that it adds to the simulation."""

    def __init__(self, sim: Simulation, pending: Sequence[Batch]) -> None:
        self._sim, self._pending = sim, pending
        self._index = {template_node: index for index, template_node in enumerate(sim.template_nodes)}
        rows = np.array(list(sim.template_nodes.values()), np.int64)
        self._suits = np.reshape([batch.demand.suits(rows) for batch in pending], (len(pending), len(rows)))

    def wanting(self, offerings: Sequence[Offering]) -> list[Batch]:
        """The batches that one of these offerings might serve."""
        return [batch for index in self._suited(offerings) if (batch := self._pending[index]).pods]

    def compare(self, options: Callable[["Estimator"], T]) -> T:
        """Find `options` for a sample of a large burst, and for all of it only if that gives none."""
        waiting = [batch for batch in self._pending if batch.pods]
        some = waiting[:: len(waiting) // _SAMPLE_BATCHES + 1]
        every = sum(len(batch.pods) for batch in some) // _SAMPLE_PODS + 1
        if len(some) == len(waiting) and every == 1:
            return options(self)
        sample = Estimator(self._sim, [Batch(batch.demand, batch.pods[::every]) for batch in some])
        return options(sample) or options(self)

    def mismatch(self, offerings: Sequence[Offering]) -> float:
        """Without packing: the share of its cpu or memory that the pods would leave idle at best."""
        loads = (len(b.pods) * b.demand.amounts[:2].astype(float) for b in self.wanting(offerings))
        load = sum(loads, np.zeros(2))
        nodes = load / self._size(offerings[0])
        return float(1 - nodes.min() / nodes.max()) if nodes.any() else 1

    def _size(self, offering: Offering) -> Ints:
        return np.maximum(self._sim.allocatable[self._sim.template_nodes[offering.template_node], :2], 1)

    def _suited(self, offerings: Sequence[Offering]) -> list[int]:
        columns = [self._index[offering.template_node] for offering in offerings]
        return list(np.flatnonzero(self._suits[:, columns].any(axis=1)).tolist())

    def estimate(self, offerings: Sequence[Offering], purchases: Purchases, open_rows: Ints) -> Estimate:
        """Adds the nodes to `purchases`, and the nodes and pods to the simulation."""
        estimate = Estimate()
        size = self._size(offerings[0])

        def order(index: int) -> tuple[bool, float, float]:
            """Who gets which device depends on the order, so it is that of the next plan."""
            demand = self._pending[index].demand
            turn = index if demand.devices else math.inf
            return bool(demand.shape.affinity), turn, -(demand.amounts[:2] / size).sum()

        for index in sorted((i for i in self._suited(offerings) if self._pending[i].pods), key=order):
            batch = self._pending[index]
            suitable = [each for each in offerings if self._suits[index, self._index[each.template_node]]]
            rows = np.fromiter(estimate.nodes, np.int64)
            if batch.follows_others:
                has_room = (self._sim.free[open_rows] >= batch.demand.amounts)[:, batch.demand.columns]
                roomy = has_room.all(axis=1)
                rows = np.concatenate([open_rows[roomy], rows])
            estimate.placed[batch] = batch.fill(rows)
            if batch.independent:
                self._add_at_once(estimate, batch, suitable, purchases)
            else:
                self._add_one_by_one(estimate, batch, suitable, purchases, rows)
        return estimate

    def _add_at_once(
        self, estimate: Estimate, batch: Batch, offerings: Sequence[Offering], purchases: Purchases
    ) -> None:
        left = batch.pods[len(estimate.placed[batch]) :]
        holds = {offering: room for offering in offerings if left and (room := self._holds(batch, offering))}
        chosen: Counter[Offering] = Counter()
        room = 0
        while room < len(left) and (turn := purchases.in_turn(list(holds))):
            purchases.add(turn[0])
            chosen[turn[0]] += 1
            room += holds[turn[0]]
        added: dict[int, Offering] = {}
        for offering, number in chosen.items():
            added |= dict.fromkeys(self._sim.add_nodes(offering.template_node, number), offering)
        estimate.nodes |= added
        estimate.placed[batch] += batch.fill(np.array(list(added), np.int64), left)

    def _holds(self, batch: Batch, offering: Offering) -> int:
        with self._sim.trial():
            feasible = batch.demand.feasible(np.array(self._sim.add_nodes(offering.template_node, 1)))
            return int(batch.room(feasible).sum())

    def _add_one_by_one(
        self, estimate: Estimate, batch: Batch, offerings: list[Offering], purchases: Purchases, rows: Ints
    ) -> None:
        placed = estimate.placed[batch]
        while len(placed) < len(batch.pods):
            for offering in purchases.in_turn(offerings):
                mark = self._sim.mark()
                new = np.array(self._sim.add_nodes(offering.template_node, 1))
                if len(batch.demand.feasible(new)):
                    break
                self._sim.undo(mark)
            else:
                return
            purchases.add(offering)
            estimate.nodes[int(new[0])] = offering
            rows = np.concatenate([rows, new])
            placed += batch.fill(rows, batch.pods[len(placed) :])
