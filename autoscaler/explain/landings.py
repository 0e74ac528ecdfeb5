"""Where the scheduler would put the pods that plain scale-down moves."""

from dataclasses import replace

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.disruption import Rescheduler
from autoscaler.planning.model import Command, Plan, Situation
from autoscaler.scheduling.packing import batches
from autoscaler.scheduling.simulation import Simulation


def as_scheduled(situation: Situation, plan: Plan) -> Plan:
    """The plan, with each such pod on the emptiest node that stays. `situation` is the one that it used up.

    A plan packs pods, to show that there is room. The scheduler spreads them, which lifts other nodes over
    the utilisation threshold. So a forecast that packed them would go on to remove nodes that `run` keeps.
    """
    if not any(isinstance(command.reason, reasons.Underused) for command in plan.commands):
        return plan
    sim, rescheduler = situation.sim, Rescheduler(situation, ())
    for command in plan.commands:
        if not sim.leaving[sim.snapshot.rows[command.nodes[0]]]:  # a plan with a shortlist has its own `sim`
            rescheduler.reschedule(command.nodes, [], command.placement.destinations)
    rows = sim.arrivals()

    def spread(command: Command) -> Command:
        if not isinstance(command.reason, reasons.Underused):
            return command
        places = dict(command.placement.destinations)
        for key in sorted(places.keys() & rows.keys()):
            if (pod := sim.snapshot.pods.get(key)) and not pod.device_claims:
                places[key] = sim.node(_move_to_emptiest(sim, rescheduler, pod, rows[key])).name
        return replace(command, placement=replace(command.placement, destinations=places))

    return replace(plan, commands=list(map(spread, plan.commands)))


def _move_to_emptiest(sim: Simulation, rescheduler: Rescheduler, pod: Pod, row: int) -> int:
    """Of the nodes with the fewest like pods. Others keep their planned room, as steering has them do."""
    sim.unplace(pod, row)
    (batch,) = batches(sim, [pod])
    hosts = batch.demand.feasible(rescheduler.open_to(batch, rescheduler.ready))
    if len(hosts := hosts[~sim.leaving[hosts]]):
        left = (sim.free[hosts, :2] - batch.demand.amounts[:2]) / np.maximum(sim.allocatable[hosts, :2], 1)
        own = batch.demand.pod_class
        siblings = sim.count(("siblings", own), lambda: [own])[hosts]
        row = int(hosts[(left.mean(axis=1) - siblings).argmax()])
    sim.place([pod], [row])
    return row
