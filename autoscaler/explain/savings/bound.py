"""The least that any fleet could cost, if pods and machines could be cut into parts."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.control.list_prices import gpu_model_of
from autoscaler.explain.savings.claimed import claimed_devices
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

    The buffers' pods that have room count too, and so do claimed devices. Node selectors, taints and each
    node's overhead hold. No more is spent on spot, on an architecture or on a model of GPU than in one of the
    two stages. Nothing else holds, and open room on other nodes is free.
    """
    spare = [(pod, start.snapshot.rows[name]) for pod, name in start.headroom() if _is_supply(start, name)]
    situation, _ = shortlisted(start.situation(), ())
    sets = _sets_of_pods(situation, spare)
    loads, masks, on_node = _loads(situation, sets)
    supplies = list(_supplies(situation, on_node))
    if not (len(loads) and supplies):
        return 0
    rows = [each.row for each in supplies]
    claimed, devices = claimed_devices(situation.sim, sets, rows)
    loads, suits, market = _markets(np.hstack([loads, claimed]), masks[:, rows])
    asked = loads.any(axis=0)
    rooms = np.hstack([np.array([each.room for each in supplies]), devices])[:, asked]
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


def _is_supply(cluster: Stage | Situation, name: str) -> bool:
    is_open = cluster.fleet.states[name] is NodeState.READY and not cluster.snapshot.nodes[name].cordoned
    return is_open or name in cluster.fleet.prices


def _sets_of_pods(situation: Situation, spare: Sequence[tuple[Pod, int]]) -> list[list[tuple[Pod, int]]]:
    """The pods that need room, with their rows. Those of a set have one selector and the same tolerations."""
    snapshot = situation.snapshot
    pods = (pod for name in situation.fleet.prices for pod in snapshot.pods_on(name))
    running = ((pod, snapshot.rows[pod.node]) for pod in pods if situation.must_move(pod))
    sets: dict[Hashable, list[tuple[Pod, int]]] = defaultdict(list)
    for pod, row in (*running, *spare):
        sets[pod.shape.nodes, pod.shape.tolerations].append((pod, row))
    return list(sets.values())


def _loads(
    situation: Situation, sets: Sequence[Sequence[tuple[Pod, int]]]
) -> tuple[Ints, Mask, dict[int, Ints]]:
    """What each set of pods asks for and the rows that suit it; and by row, what those bound to it ask."""
    snapshot, columns = situation.snapshot, situation.sim.columns
    loads, masks = np.zeros((len(sets), len(snapshot.resources)), np.int64), []
    on_node: dict[int, Ints] = defaultdict(lambda: np.zeros(len(snapshot.resources), np.int64))
    for load, pods in zip(loads, sets, strict=True):
        like = pods[0][0].shape
        masks.append(columns.matching(like.nodes) & columns.tolerated(like.tolerations))
        for (shape, row), number in Counter((pod.shape, row) for pod, row in pods).items():
            masks[-1][row] = True  # it may stay where it is
            load += (asked := snapshot.demand(shape) * number)
            if not shape.is_headroom:  # whose room the simulation shows as free
                on_node[row] += asked
    return loads, np.array(masks), on_node


def _supplies(situation: Situation, on_node: dict[int, Ints]) -> Iterator[_Supply]:
    fleet, sim, rows = situation.fleet, situation.sim, situation.snapshot.rows
    situation.drop_expendable_pods()
    for name in situation.snapshot.nodes:
        row, price = rows[name], fleet.prices.get(name)
        if _is_supply(situation, name):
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
