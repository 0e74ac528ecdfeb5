"""Places many like pods at once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.scheduling import topology
from autoscaler.scheduling.filters import SKEW, Demand
from autoscaler.scheduling.simulation import Simulation


@dataclass(eq=False)
class Batch:
    """Pods with one demand that are still to be placed."""

    demand: Demand
    pods: list[Pod]

    @cached_property
    def _keys(self) -> tuple[set[str], set[str]]:
        return topology.self_limiting_keys(self.demand.sim, self.demand.pod_class)

    @cached_property
    def _shares_devices(self) -> bool:
        return self.demand.sim.devices.is_contended(self.demand.devices)

    @property
    def _contended(self) -> bool:
        """Whether its pods compete across nodes, for volumes, devices or a claim."""
        return self.demand.volumes.contended or self._shares_devices

    @property
    def follows_others(self) -> bool:
        """Whether placing other pods, or adding nodes, can open a node that was closed to it."""
        return bool(self.demand.shape.spread or self.demand.shape.affinity)

    @property
    def independent(self) -> bool:
        """Whether every new node of one kind takes as many of its pods as the first does."""
        apart, _ = self._keys
        return apart <= {HOSTNAME} and not self.follows_others and not self._contended

    def room(self, rows: Ints) -> Ints:
        """How many of its pods each of these feasible rows could take, were it the only one."""
        demand, sim = self.demand, self.demand.sim
        if demand.shape.ports or HOSTNAME in self._keys[0]:
            return np.ones(len(rows), np.int64)
        room: Ints = (sim.free.take(rows, axis=0)[:, demand.columns] // demand.amounts[demand.columns]).min(
            axis=1
        )
        if demand.volumes.own:
            room = np.minimum(room, sim.mounts.room(demand.volumes, rows, sim.origin[rows]))
        if demand.devices:
            room = np.minimum(room, sim.devices.room(demand.devices, rows, int(room.max(initial=0))))
        return room

    def fill(self, rows: Ints, pods: Sequence[Pod] | None = None) -> list[int]:
        """Place as many as fit, on the earliest rows. Returns the row of each, from the first pod on.

        `pods` are those of the batch to try, if not all. The batch itself is left as it is.
        """
        pods = self.pods if pods is None else pods
        if len(pods) > 1 and self.only_spreads:
            if spread := self.spread_over(rows, len(pods)):
                self.demand.sim.place(pods[: len(spread)], spread)
            return spread
        placed: list[int] = []
        while len(placed) < len(pods) and len(feasible := self.demand.feasible(rows)):
            chosen = self._next_rows(feasible, len(pods) - len(placed)).tolist()
            self.demand.sim.place(pods[len(placed) : len(placed) + len(chosen)], chosen)
            placed += chosen
        return placed

    def settle(self, rows: Ints) -> list[tuple[Pod, int]]:
        """Fill, and take the pods that found a place out of the batch."""
        placed = list(zip(self.pods, self.fill(rows), strict=False))
        self.pods = self.pods[len(placed) :]
        return placed

    @property
    def only_spreads(self) -> bool:
        """Whether its pods bear on one another through spread, and otherwise only within a node."""
        apart, spread = self._keys
        return bool(spread and not (apart or self.demand.shape.affinity or self._contended))

    def spread_over(self, rows: Ints, wanted: int, most: Mapping[int, int] | None = None) -> list[int]:
        """Where `fill` would put pods that only spread, with no more on a row than `most` has for it.

        It asks the other filters once, keeps the skew up to date itself, and places nothing.
        """
        demand, sim = self.demand, self.demand.sim
        rows = demand.feasible(rows, ignoring=SKEW)
        skew, room = topology.Skew(sim, demand.pod_class), np.zeros(len(sim.origin), np.int64)
        room[rows] = self.room(rows)
        if most is not None:
            room[rows] = np.minimum(room[rows], [most[row] for row in rows.tolist()])
        placed: list[int] = []
        while len(placed) < wanted and len(feasible := rows.compress(skew.admits(rows))):
            chosen = self._one_per_domain(feasible)[: wanted - len(placed)]
            skew.add(chosen)
            room[chosen] -= 1
            if not room[chosen].all():
                rows = rows.compress(room.take(rows) > 0)
            placed += chosen.tolist()
        return placed

    def _one_per_domain(self, rows: Ints) -> Ints:
        for key in sorted(set.union(*self._keys)):
            domains = self.demand.sim.domains(key)
            codes, order = domains.take(rows), np.arange(len(rows))
            first = np.empty(len(domains) + 1, np.int64)
            first[codes[::-1]] = order[::-1]  # of several assignments to one place, the last holds
            rows = rows.compress(first.take(codes) == order)
        return rows

    def _next_rows(self, feasible: Ints, wanted: int) -> Ints:
        """Rows for as many pods as can go together without changing one another's verdict."""
        sim = self.demand.sim
        if (
            wanted == 1
            or self.demand.volumes.contended
            or topology.is_first_of_its_kind(sim, self.demand.pod_class)
        ):
            return feasible[:1]
        if self._shares_devices:
            feasible = feasible[:1]
        if any(self._keys):
            return self._one_per_domain(feasible)[:wanted]
        feasible = feasible[:wanted]
        return np.repeat(feasible, np.minimum(self.room(feasible), wanted))[:wanted]


def batches(sim: Simulation, pods: Iterable[Pod]) -> list[Batch]:
    """The pods in batches, in the order that the scheduler favours: by priority, and then largest first."""
    found: dict[Hashable, Batch] = {}
    classes, confined = sim.snapshot.classes, sim.snapshot.confined
    for pod in pods:
        # Only a pod that has a node heeds the terms that were not read.
        is_wary = bool(classes.with_unread_terms and pod.node)
        confinement = confined.get(pod.key) if confined and pod.node else None
        key = classes.of(pod), sim.mounts.claims.needs(pod), sim.devices.needs(pod), is_wary, confinement
        if key not in found:
            found[key] = Batch(Demand(sim, pod), [])
        found[key].pods.append(pod)
    return sorted(found.values(), key=_order) if len(found) > 1 else list(found.values())


def _order(batch: Batch) -> tuple[object, ...]:
    demand = batch.demand
    return -demand.shape.priority, demand.devices.order, *(-demand.amounts[:2]).tolist(), batch.pods[0].key


def settle_all(pending: Sequence[Batch], rows: Ints) -> list[tuple[Pod, int]]:
    """Settle each batch, and go back to those that others' pods may have opened a way for."""
    placed = [found for batch in pending for found in batch.settle(rows)]
    progress = placed
    while progress:
        progress = [found for batch in pending if batch.follows_others for found in batch.settle(rows)]
        placed += progress
    return placed
