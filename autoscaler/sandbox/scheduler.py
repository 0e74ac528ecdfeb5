"""The scheduler of a simulated cluster: one pod at a time, on the least allocated feasible node."""

import numpy as np

from autoscaler.cluster.budgets import Allowances
from autoscaler.cluster.pods import Pod
from autoscaler.control.ports import Manifest
from autoscaler.sandbox.api import SimulatedApi
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.preemption import Predictor, Preemption
from autoscaler.scheduling.simulation import Simulation

_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def schedule(api: SimulatedApi, now: float) -> None:
    truth = api.truth
    queue = [pod for pod in truth.unbound.values() if pod.deleted is None and not pod.shape.gated]
    if not queue:
        return
    truth.settle()
    sim = Simulation(truth)
    rows = np.flatnonzero(sim.alive)
    predictor = Predictor(sim=sim, budgets=Allowances(truth.budgets.values()), now=now)
    lowest = min((pod_class.shape.priority for pod_class in truth.classes if pod_class.rows), default=2**31)
    verdicts: list[tuple[Pod, str | Preemption | None]] = []
    for pod in sorted(queue, key=lambda pod: (-pod.shape.priority, pod.created)):
        demand = Demand(sim, pod)
        if len(feasible := demand.feasible(rows)):
            left = (sim.free[feasible, :2] - demand.amounts[:2]) / np.maximum(
                sim.allocatable[feasible, :2], 1
            )
            shunned = np.array([sim.node(row).soft_tainted for row in feasible])
            row = int(feasible[np.argmax(left.mean(axis=1) - 3 * shunned)])
            sim.place([pod], [row])
            verdicts.append((pod, sim.node(row).name))
        else:
            found = predictor.predict(pod, demand) if pod.shape.priority > lowest else None
            verdicts.append((pod, found if isinstance(found, Preemption) else None))
            if (
                node := found.node
                if isinstance(found, Preemption)
                else pod.nominated
                if pod.nominated in truth.nodes
                else ""
            ):
                sim.place([pod], [truth.rows[node]])  # a nomination reserves the room
    for pod, verdict in verdicts:  # only now, as the simulation reads the truth
        _record(api, pod, verdict)


def _record(api: SimulatedApi, pod: Pod, verdict: str | Preemption | None) -> None:
    manifest: Manifest = api.objects["Pod"][pod.key]
    if isinstance(verdict, str):
        api.put(manifest | {"spec": manifest["spec"] | {"nodeName": verdict}, "status": {}})
    elif verdict:
        api.put(manifest | {"status": {"conditions": [_UNSCHEDULABLE], "nominatedNodeName": verdict.node}})
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        for victim in verdict.victims:
            api.edit("Pod", victim.key, lambda m: m.setdefault("status", {}).update(conditions=[condition]))
            api.terminate(victim, victim.traits.grace)
    elif not pod.unschedulable:
        api.put(manifest | {"status": {"conditions": [_UNSCHEDULABLE]}})
