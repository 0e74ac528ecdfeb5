"""Offerings as arrays, and the price that no fleet of them can beat."""

from collections.abc import Mapping, Sequence

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import Offering, Purchases
from autoscaler.planning.provisioning.solver.linear_program import Floats, LinearProgram
from autoscaler.scheduling.devices.amounts import DeviceAmounts, device_amounts
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Simulation

Families = Sequence[Sequence[Offering]]
"""Offerings, in sets that share their growth so as to stay balanced."""


class OfferingTable:
    """What is on offer, and how many pods of each batch an empty node of each offering holds."""

    def __init__(self, sim: Simulation, families: Families, pending: Sequence[Batch]) -> None:
        self.sim = sim
        self.offerings = [offering for family in families for offering in family]
        index = {offering: number for number, offering in enumerate(self.offerings)}
        self.families = [np.array([index[offering] for offering in family]) for family in families if family]
        """The indices of the offerings that share their growth."""
        self.prices = np.array([offering.price.hourly for offering in self.offerings], float)
        with sim.trial():
            rows = np.array([sim.add_nodes(each.template_node, 1)[0] for each in self.offerings], np.int64)
            self.free: Ints = np.maximum(sim.free[rows], 0)
            """By offering, what its DaemonSet and static pods leave."""
            self.holds = {batch: _holds(batch, rows) for batch in pending}

    def is_catalogue(self, purchases: Purchases) -> bool:
        """Whether it has offerings of a pattern. Those are too many to try each."""
        return any(purchases.groups[offering.group].origin for offering in self.offerings)

    def devices(self, pending: Sequence[Batch], rows: Ints) -> DeviceAmounts:
        """What these pods take of devices. The room is by offering, and then for these rows."""
        needs = [batch.demand.devices for batch in pending]
        if not any(needs):
            return DeviceAmounts(np.zeros((len(needs), 0)), np.zeros((len(self.offerings) + len(rows), 0)))
        with self.sim.trial():
            new = [self.sim.add_nodes(each.template_node, 1)[0] for each in self.offerings]
            return device_amounts(self.sim.devices, needs, np.array([*new, *rows], np.int64))


def _holds(batch: Batch, rows: Ints) -> Ints:
    """An upper limit: for a batch that follows others, it supposes the right neighbours."""
    demand = batch.demand
    usable = demand.suits(rows) if batch.follows_others else np.isin(rows, demand.feasible(rows))
    usable &= (demand.sim.free[rows][:, demand.columns] >= demand.amounts[demand.columns]).all(axis=1)
    holds = np.zeros(len(rows), np.int64)
    holds[usable] = batch.room(rows[usable])
    return holds


def lower_bound(table: OfferingTable, pods: Mapping[Batch, int]) -> float:
    """The highest of four floors: the dearest pod, the dearest batch, all resources, and all devices."""
    if not pods:
        return 0
    numbers, holds = np.array(list(pods.values())), np.array([table.holds[batch] for batch in pods])
    prices = np.where(holds > 0, table.prices, np.inf)
    one_pod = prices.min(axis=1).max()
    one_batch = ((prices / np.maximum(holds, 1)).min(axis=1) * numbers).max()

    # At any rates per resource, a pod owes its node at least its share of the node's worth.
    # The best rates are the duals of buying parts of nodes to cover the totals.
    scale = np.maximum(table.free.max(axis=0), 1)
    sizes, free = np.array([batch.demand.amounts for batch in pods]) / scale, table.free / scale
    useful = holds.any(axis=0)
    program = LinearProgram(numbers @ sizes, np.full(len(scale), np.inf))
    program.add(table.prices[useful], free[useful])
    optimum = program.solve()
    rates = np.maximum(optimum.duals if optimum else np.ones(len(scale)), 1e-12)
    resources = (prices / np.maximum(free @ rates, 1e-300)).min(axis=1) @ (sizes @ rates * numbers)
    return float(max(one_pod, one_batch, resources, _floor_of_devices(table, pods, prices)))


def _floor_of_devices(table: OfferingTable, pods: Mapping[Batch, int], prices: Floats) -> float:
    """A pod owes its node its share of the scarcest devices there. `prices` is by batch and offering."""
    sizes, room = table.devices(list(pods), np.zeros(0, np.int64))
    if not room.size:
        return 0
    numbers, room = np.array(list(pods.values())), np.maximum(room, 1)
    scarcest = (numbers @ sizes / room).argmax(axis=1)
    shares = sizes[:, scarcest] / room[np.arange(len(room)), scarcest]
    owed = np.where(np.isfinite(prices), table.prices * shares, np.inf)
    return float(owed.min(axis=1) @ numbers)
