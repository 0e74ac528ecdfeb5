"""The least that any fleet could cost, if pods and machines could be cut into parts."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.control.list_prices import gpu_model_of
from autoscaler.explain.savings.stage import Stage
from autoscaler.planning.model import NodeState, Situation
from autoscaler.planning.provisioning import LinearProgram, shortlisted

# Beyond so many pairs of a set of pods and a set of nodes, the smallest sets of pods may run anywhere.
_MOST_PAIRS = 1500


class _Supply(NamedTuple):
    """A node that there is, or an offering."""

    row: int
    room: Ints
    hourly: float
    spot: bool
    most: float


def lower_bound(start: Stage, end: Stage) -> float | None:
    """For the pods on the managed nodes of `start`, with its offerings. None if the solver has no answer.

    Node selectors, taints and each node's overhead hold. No more is spent on spot, on an architecture or on a
    model of GPU than in one of the two stages. Nothing else holds, and open room on other nodes is free.
    """
    situation, _ = shortlisted(start.situation(), ())
    loads, masks, on_node = _loads(situation)
    supplies = list(_supplies(situation, on_node))
    if not (len(loads) and supplies):
        return 0
    loads, suits, market = _markets(loads, masks[:, [each.row for each in supplies]])
    asked = loads.any(axis=0)
    rooms = np.array([each.room for each in supplies])[:, asked]
    scale = np.maximum(rooms.max(axis=0), 1)
    needs, rooms = loads[:, asked] / scale, rooms / scale
    prices = np.array([each.hourly for each in supplies])
    traits = [_traits(situation.sim.columns.nodes[each.row], each.spot) for each in supplies]
    capped, before, after = sorted(set[str]().union(*traits)), _spending(start), _spending(end)
    caps = np.array([max(before[trait], after[trait]) for trait in capped])

    # Rows: each load is placed, each market has the room, and each cap holds.
    resources, first_market = np.arange(len(scale)), needs.size
    first_cap = first_market + suits.shape[1] * len(scale)
    least = np.concatenate([needs.ravel(), np.zeros(first_cap - first_market + len(caps))])
    program = LinearProgram(least, np.concatenate([np.full(first_cap, np.inf), caps * (1 + 1e-9)]))
    machines = np.zeros((len(supplies), len(least)))
    machines[np.arange(len(supplies))[:, None], first_market + market[:, None] * len(scale) + resources] = (
        rooms
    )
    machines[:, first_cap:] = np.array([[t in own for t in capped] for own in traits]) * prices[:, None]
    program.add(prices, machines, np.array([each.most for each in supplies]))
    for load, row in enumerate(suits):
        columns = (np.flatnonzero(row)[:, None] * len(scale) + resources).ravel()
        flows, index = np.zeros((len(columns), len(least))), np.arange(len(columns))
        flows[index, load * len(scale) + columns % len(scale)], flows[index, first_market + columns] = 1, -1
        program.add(np.zeros(len(columns)), flows)
    optimum = program.solve()
    return optimum.cost if optimum else None


def _loads(situation: Situation) -> tuple[Ints, Mask, dict[int, Ints]]:
    """What each set of pods asks for and the rows that suit it; and by row, what those on it ask for."""
    snapshot, columns = situation.snapshot, situation.sim.columns
    loads: dict[Hashable, Ints] = {}
    masks: dict[Hashable, Mask] = {}
    on_node: dict[int, Ints] = defaultdict(lambda: np.zeros(len(snapshot.resources), np.int64))
    for name in situation.fleet.prices:
        row = snapshot.rows[name]
        for shape, pods in Counter(p.shape for p in snapshot.pods_on(name) if situation.must_move(p)).items():
            if (key := (shape.nodes, shape.tolerations)) not in masks:
                masks[key] = columns.matching(shape.nodes) & columns.tolerated(shape.tolerations)
            masks[key][row] = True  # it may stay where it is
            asked = snapshot.demand(shape) * pods
            loads[key] = loads.get(key, 0) + asked
            on_node[row] += asked
    return np.array(list(loads.values())), np.array(list(masks.values())), on_node


def _supplies(situation: Situation, on_node: dict[int, Ints]) -> Iterator[_Supply]:
    fleet, sim, rows = situation.fleet, situation.sim, situation.snapshot.rows
    situation.drop_expendable_pods()
    for name, node in situation.snapshot.nodes.items():
        row, price = rows[name], fleet.prices.get(name)
        if price or (fleet.states[name] is NodeState.READY and not node.cordoned):
            room = np.maximum(sim.free[row], 0) + on_node[row]
            yield _Supply(row, room, price.hourly if price else 0, name in fleet.spot_nodes, 1)
    for offering in (each for group in fleet.groups.values() for each in group.offerings):
        template = offering.template_node
        room = np.maximum(sim.free_when_new(template), 0)
        yield _Supply(sim.template_nodes[template], room, offering.price.hourly, offering.spot, math.inf)


def _markets(loads: Ints, masks: Mask) -> tuple[Ints, Mask, Ints]:
    """Supplies that suit the same pods are one *market*, whose room is added up.

    Returns the loads, the markets that suit each, and each supply's market.
    """
    order = np.argsort(-loads[:, 0], kind="stable")
    loads, masks = loads[order], masks[order]
    while True:
        suits, market = np.unique(masks, axis=1, return_inverse=True)
        if suits.size <= _MOST_PAIRS:
            return loads, suits, market.ravel()
        kept = (len(loads) - 1) // 2
        loads = np.vstack([loads[:kept], loads[kept:].sum(axis=0)])
        masks = np.vstack([masks[:kept], masks[kept:].any(axis=0)])


def _spending(stage: Stage) -> dict[str, float]:
    spent: dict[str, float] = defaultdict(float)
    for name, price in stage.fleet.prices.items():
        for trait in _traits(stage.snapshot.nodes[name], name in stage.fleet.spot_nodes):
            spent[trait] += price.hourly
    return spent


def _traits(node: Node, spot: bool) -> set[str]:
    return set(filter(None, ["spot" * spot, node.labels.get(keys.ARCH), gpu_model_of(node)]))
