"""What the removal of nodes has to know of the buffers' pods, beyond moving them like any other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.model import (
    HeadroomMoves,
    Memory,
    NodeState,
    Plan,
    Situation,
    buffer_of,
    placed_headroom,
)
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.packing import batches
from autoscaler.scheduling.reserved import place_as_planned

# Of a node that holds no real pod, these only say that its buffer keeps it.
_FOR_ITS_PODS = (reasons.NotEmpty, reasons.NoCheaperGroup, reasons.NoReplacementFits, reasons.PriceUnknown)


@contextmanager
def without_headroom(situation: Situation, *, when: bool = True) -> Iterator[None]:
    """Take the buffers' pods out of the simulation, and afterwards put back those that still fit."""
    sim, placed = situation.sim, placed_headroom(situation) if when else []
    for pod, row in placed:
        sim.unplace(pod, row)
    yield
    rows = {pod.key: row for pod, row in placed}
    for batch in batches(sim, (pod for pod, _ in placed)):
        sent = defaultdict(list)
        for pod in batch.pods:
            sent[rows[pod.key]].append(pod)
        place_as_planned(batch, sent)


def buffer_in_the_way(situation: Situation, pod: Pod, others: Ints) -> Reason | None:
    """For a pod that found no room on these rows, if that is a buffer's doing."""
    if buffer := buffer_of(pod):
        return reasons.KeptForBuffer(buffer)
    sim, snapshot = situation.sim, situation.snapshot
    classes = [each for each in snapshot.classes if each.shape.is_headroom] if snapshot.buffers else []
    if not classes:
        return None
    demand, rows = Demand(sim, pod), others[~sim.leaving[others]]
    held = sum(np.outer(sim.count(c, [c].copy)[rows], snapshot.demand(c.shape)) for c in classes)
    lacking = (demand.amounts - sim.free[rows])[:, demand.columns]
    rows = rows[(lacking > 0).any(axis=1) & (lacking <= np.asarray(held)[:, demand.columns]).all(axis=1)]
    rows = rows[~demand.hopeless(rows)] if len(rows) else rows
    buffers = (buffer_of(each) for row in rows[:1].tolist() for each in sim.pods_on(row))
    return next((reasons.RoomHeldByBuffer(pod.key, buffer) for buffer in buffers if buffer), None)


def kept_for_buffers(situation: Situation, earlier: Plan, kept: Mapping[str, Reason]) -> dict[str, Reason]:
    """The plainer reason for each node that only a buffer keeps."""
    return {
        name: reasons.KeptForBuffer(key)
        for key, outcome in earlier.buffers.items()
        for name in outcome.nodes
        if isinstance(kept.get(name), _FOR_ITS_PODS)
        and not any(map(situation.must_move, situation.snapshot.pods_on(name)))
    }


def to_shield(situation: Situation, earlier: Plan, plan: Plan) -> set[str]:
    """The nodes whose room is kept for a buffer, a gang or a request, while pods are moved.

    The scheduler favours the emptiest node. A successor that took that room would have another node bought,
    and leave its own to be drained next.
    """
    fleet, in_flight = situation.fleet, situation.fleet.in_flight
    awaited = {group for each in earlier.gangs.values() for group in each.awaits}
    new = (name for group in awaited for name in fleet.groups[group].nodes)
    starting = {name for name in new if fleet.states[name] is NodeState.STARTING}
    if not (shielded := earlier.nodes_with_kept_room | starting):
        return set()
    commands = (*plan.commands, *(each.command for each in in_flight))
    pods = (pod for each in commands for name in each.nodes for pod in situation.snapshot.pods_on(name))
    moving = any(map(situation.must_move, pods)) or any(each.evictable for each in in_flight)
    return shielded if moving else set()


def note_moves(situation: Situation, plan: Plan) -> Plan:
    """First fit might not find again the room that validation has found."""
    places = (place for each in plan.validations for place in each.destinations.items())
    moves = {key: node for key, node in places if key in situation.snapshot.virtual}
    return Plan(memory=Memory(parts=(HeadroomMoves(moves),))) if moves else Plan()
