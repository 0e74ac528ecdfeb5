"""Pods and offerings as arrays: what the cutting-stock search knows of them.

It may simplify, since whatever it finds is placed through the scheduler's filters afterwards.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.planning.model import AMPLE_ROOM, Purchases
from autoscaler.planning.provisioning.estimate import Estimate
from autoscaler.planning.provisioning.solver.linear_program import Floats
from autoscaler.planning.provisioning.solver.offering_table import OfferingTable
from autoscaler.scheduling import topology
from autoscaler.scheduling.packing import Batch

Alike = Sequence[Sequence[int]]
Bin = tuple[int, Ints]
"""Its kind, and how many of each item it holds."""

_MOST_ITEMS = 80


@dataclass(frozen=True)
class BatchPart:
    """Some of a batch's pods, and how many of them a bin of each kind could hold."""

    batch: Batch
    pods: int
    holds: Ints


@dataclass(frozen=True)
class Problem:
    """Items go into bins. The kinds of bin are the table's offerings, and then some rows that exist."""

    parts: Sequence[Sequence[BatchPart]]  # by item, what it stands for
    sizes: Floats  # by item and resource; the last resources stand for devices
    demand: Ints
    urgency: Ints  # by item, the rank of its priority
    holds: Ints  # by kind and item
    clashes: Mask  # by item and item, whether they may not share a bin
    room: Floats  # by kind and resource
    prices: Floats
    uses: Floats  # by kind and limit
    limits: Floats
    types: Ints | None = None
    """For a catalogue, the kinds without those that only repeat another in a different zone."""


def pose(
    table: OfferingTable, purchases: Purchases, pending: dict[Batch, int], existing: Alike, greedy: Estimate
) -> Problem:
    """`existing` has lists of like rows. Pods that spread over zones keep those they have in `greedy`."""
    sim, rows = table.sim, np.array([alike[0] for alike in existing], np.int64)
    parts = (part for batch, pods in pending.items() for part in _parts(table, batch, pods, rows, greedy))
    items = _items([part for part in parts if part.holds.any()])
    demand = np.array([sum(part.pods for part in item) for item in items], np.int64)
    totals = [sum(part.pods * part.batch.demand.amounts.astype(float) for part in item) for item in items]
    devices = table.devices([item[0].batch for item in items], rows)
    room, prices = np.hstack([np.vstack([table.free, sim.free[rows]]), devices.room]), table.prices.copy()
    sizes = np.reshape(totals, (len(items), table.free.shape[1])) / demand[:, None]
    for family in table.families:  # a bin may be bought from any of them
        room[family], prices[family] = room[family].min(axis=0), prices[family].mean()
    uses, limits = _limits(table, purchases, [len(alike) for alike in existing])
    holds = np.reshape([_holds(item) for item in items], (len(items), len(room))).T
    return Problem(
        parts=items,
        sizes=np.hstack([sizes, devices.sizes]),
        demand=demand,
        urgency=np.unique([item[0].batch.demand.shape.priority for item in items], return_inverse=True)[1],
        holds=holds,
        clashes=_clashes([item[0].batch if len(item) == 1 else None for item in items]),
        room=np.maximum(room, 0),
        prices=np.pad(prices, (0, len(rows))),
        uses=uses,
        limits=limits,
        types=_types(table, holds, uses) if table.is_catalogue(purchases) else None,
    )


def _types(table: OfferingTable, holds: Ints, uses: Floats) -> Ints:
    """Where zones make no difference, one stands for all."""
    distinct = {
        (n, holds[k].tobytes(), uses[k].tobytes()): k
        for n, family in enumerate(table.families)
        for k in family
    }
    return np.array([*distinct.values(), *range(len(table.offerings), len(holds))], np.int64)


def _parts(table: OfferingTable, batch: Batch, pods: int, rows: Ints, greedy: Estimate) -> list[BatchPart]:
    sim, shape = table.sim, batch.demand.shape
    on_rows = np.zeros(len(rows), np.int64)
    if len(rows):
        usable = np.isin(rows, batch.demand.feasible(rows))
        on_rows[usable] = batch.room(rows[usable])
    holds = np.concatenate([table.holds[batch], on_rows])
    if any(term.key == HOSTNAME for term in shape.affinity):
        return []  # it follows its friends, once they have their nodes
    for rule in shape.spread:
        if rule.key == HOSTNAME:
            holds = np.minimum(holds, rule.max_skew)
    keys = {rule.key for rules in (shape.spread, shape.affinity, shape.anti_affinity) for rule in rules}
    if not (wide := sorted(keys - {HOSTNAME})):
        return [BatchPart(batch, pods, holds)]
    nodes = [*(offering.node for offering in table.offerings), *map(sim.node, rows)]
    domains = [tuple(map(node.labels.get, wide)) for node in nodes]
    rows_taken = greedy.placed.get(batch, ())[-pods:]
    hosts = (greedy.nodes[row].node if row in greedy.nodes else sim.node(row) for row in rows_taken)
    taken = Counter(tuple(map(host.labels.get, wide)) for host in hosts)
    if not table.offerings:  # then first fit may have run out of room that a better packing would leave
        roomy = dict.fromkeys(domain for domain, most in zip(domains, holds, strict=True) if most)
        for _ in range(pods - taken.total() if roomy else 0):
            taken[min(roomy, key=taken.__getitem__)] += 1
    return [BatchPart(batch, n, holds * [each == domain for each in domains]) for domain, n in taken.items()]


def _items(parts: Sequence[BatchPart]) -> list[list[BatchPart]]:
    """Merge the parts that are alike: exactly if that leaves few enough, else ever more roughly."""
    amounts = np.array([part.batch.demand.amounts for part in parts], float)
    kin = [_kin(part) for part in parts]
    choosy = [_is_choosy(part.batch) and part.batch for part in parts]
    exact = [(*kin[i], amounts[i].tobytes(), choosy[i], p.holds.tobytes()) for i, p in enumerate(parts)]
    items = _merged(parts, exact)
    for ratio in (1.1, 1.25, 1.5, 2, 4):
        if len(items) > _MOST_ITEMS:
            classes = (np.log1p(amounts) // np.log(ratio)).tolist()
            items = _merged(parts, [(a[0], a[2], *b) for a, b in zip(kin, classes, strict=True)])
    items.sort(key=lambda item: -sum(part.pods * int(part.batch.demand.amounts[0]) for part in item))
    return items[:_MOST_ITEMS]  # the rest are left to first fit


def _kin(part: BatchPart) -> tuple[int, bytes, Hashable]:
    shape, where = part.batch.demand.shape, (part.holds > 0).tobytes()
    volumes = part.batch.demand.volumes
    zoned = shape.spread or shape.affinity or volumes.zones or volumes.nodes
    places = where if zoned else (shape.nodes, shape.tolerations)
    return shape.priority, where, (places, part.batch.demand.devices)


def _merged(parts: Sequence[BatchPart], keys: Sequence[Hashable]) -> list[list[BatchPart]]:
    found = defaultdict(list)
    for key, part in zip(keys, parts, strict=True):
        found[key].append(part)
    return list(found.values())


def _is_choosy(batch: Batch) -> bool:
    """Whether it matters which pods it shares a node with."""
    demand, shape = batch.demand, batch.demand.shape
    has_rules = shape.ports or shape.anti_affinity or shape.spread
    return bool(has_rules or demand.repelled)


def _holds(item: Sequence[BatchPart]) -> Ints:
    holds = np.array([part.holds for part in item])
    together = holds.sum(axis=0) if _is_choosy(item[0].batch) else holds.max(axis=0)
    return np.where(holds.all(axis=0), together, 0)


def _clashes(batches: Sequence[Batch | None]) -> Mask:
    clashes = np.zeros((len(batches), len(batches)), bool)
    choosy = {index: batch.demand for index, batch in enumerate(batches) if batch and _is_choosy(batch)}
    for i, one in choosy.items():
        for j, other in choosy.items():
            clashes[i, j] = i != j and (
                one.shape.shares_a_port(other.shape)
                or any(topology.selects(one.sim, t.pods, other.pod_class) for t in one.shape.anti_affinity)
            )
    return clashes | clashes.T


def _limits(table: OfferingTable, purchases: Purchases, existing: Sequence[int]) -> tuple[Floats, Floats]:
    """The groups' bounds, the cluster's limits, and that each row exists once."""
    rows = len(existing)
    offerings, groups = table.offerings, list(dict.fromkeys(offering.group for offering in table.offerings))
    groups = [g for g in groups if not (purchases.groups[g].origin and purchases.room(g) >= AMPLE_ROOM)]
    shares, bounded = (
        [purchases.share(offering) for offering in offerings],
        {g: i for i, g in enumerate(groups)},
    )
    left = {name: amount or 0 for name, amount in purchases.limits.left.items()}
    uses = np.zeros((len(offerings) + rows, len(groups) + len(left) + rows))
    limits = np.array([*map(purchases.room, groups), *left.values(), *existing], float)
    for kind, (offering, share) in enumerate(zip(offerings, shares, strict=True)):
        if offering.group in bounded:
            uses[kind, bounded[offering.group]] = 1
        uses[kind, len(groups) : len(groups) + len(left)] = [share.get(name, 0) for name in left]
    uses[len(offerings) :, len(groups) + len(left) :] = np.eye(rows)
    scale = np.maximum(uses.max(axis=0, initial=0), 1)  # bytes would be out of the LP's numeric range
    return uses / scale, np.maximum(limits, 0) / scale
