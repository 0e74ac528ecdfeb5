"""The scheduler of a simulated cluster: one pod at a time, on the feasible node that scores highest."""

import itertools
from functools import cached_property
from random import Random

import numpy as np

from autoscaler.cluster.budgets import RemainingPdbs
from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.sandbox.api import SimulatedApi
from autoscaler.sandbox.scores import Scores
from autoscaler.scheduling.filters import DEVICES, Demand
from autoscaler.scheduling.preemption import NoPreemption, Predictor, Preemption
from autoscaler.scheduling.simulation import Simulation

_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
_RETRY_TIME = 300
_Verdict = str | Preemption | NoPreemption


class Scheduler:
    """The simulated kube-scheduler."""

    def __init__(self, api: SimulatedApi, seed: int) -> None:
        self._api, self._random = api, Random(seed)
        self._failed: dict[str, tuple[int, float]] = {}
        """By pod UID: the count of events that might have helped, and the time, at its last attempt."""

    def schedule(self, now: float) -> None:
        """A pod that failed is tried again only after an event that may help, or a long wait."""
        unbound = self._api.truth.unbound
        if not (queue := [pod for pod in unbound.values() if self._is_due(pod, now)]):
            return
        queue.sort(key=lambda pod: (-pod.shape.priority, pod.created))
        for pod, verdict in _Pass(self._api, self._random, now).judge(queue):
            self._record(pod, verdict)  # only now, as the pass reads the truth
        failed = self._failed | {pod.uid: (self._events(pod), now) for pod in queue}
        self._failed = {pod.uid: failed[pod.uid] for pod in unbound.values() if pod.uid in failed}

    def _is_due(self, pod: Pod, now: float) -> bool:
        events, tried = self._failed.get(pod.uid, (None, now))
        waits = events == self._events(pod) and now - tried < _RETRY_TIME and pod.unschedulable
        return not (waits or pod.deleted is not None or pod.shape.gated)

    def _events(self, pod: Pod) -> int:
        return self._api.openings + (self._api.bindings if pod.shape.affinity or pod.shape.spread else 0)

    def _record(self, pod: Pod, verdict: _Verdict) -> None:
        api = self._api
        manifest = api.objects["Pod"][pod.key]
        if isinstance(verdict, str):
            api.put(manifest | {"spec": manifest["spec"] | {"nodeName": verdict}, "status": {}})
            return
        nominated = _nomination(pod, verdict)
        if not pod.unschedulable or nominated != pod.nominated:
            api.put(manifest | {"status": {"conditions": [_UNSCHEDULABLE], "nominatedNodeName": nominated}})
        for victim in verdict.victims if isinstance(verdict, Preemption) else ():
            api.edit("Pod", victim.key, lambda m: m.setdefault("status", {}).update(conditions=[_PREEMPTED]))
            api.terminate(victim, victim.traits.grace)


def _nomination(pod: Pod, verdict: Preemption | NoPreemption) -> str:
    if isinstance(verdict, Preemption):
        return verdict.node
    return "" if verdict.clears_nomination else pod.nominated


class _Pass:
    """One pass of the scheduler over the pending pods."""

    def __init__(self, api: SimulatedApi, random: Random, now: float) -> None:
        api.truth.settle()
        self._api, self._truth, self._random = api, api.truth, random
        self._sim = Simulation(api.truth)
        self._rows = np.flatnonzero(self._sim.alive)
        self._predictor = Predictor(sim=self._sim, budgets=RemainingPdbs(api.truth.budgets.values()), now=now)
        self._lowest = min((each.shape.priority for each in api.truth.classes if each.rows), default=2**31)
        self._reserved: dict[str, int] = {}
        self._full: set[PodClass] = set()
        """The classes that have found no room, until some is given back."""

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self._api, self._sim)

    def judge(self, queue: list[Pod]) -> list[tuple[Pod, _Verdict]]:
        """A nomination holds its room against pods of the same or a lower priority."""
        nominated = [pod for pod in self._truth.unbound.values() if pod.nominated]
        nominated.sort(key=lambda pod: pod.shape.priority)
        verdicts = []
        for priority, pods in itertools.groupby(queue, lambda pod: pod.shape.priority):
            while nominated and nominated[-1].shape.priority >= priority:
                self._reserve(pod := nominated.pop(), pod.nominated)
            verdicts += [(pod, self._attempt(pod)) for pod in pods]
        return verdicts

    def _reserve(self, pod: Pod, node: str) -> None:
        if node in self._truth.nodes:
            self._reserved[pod.key] = self._truth.rows[node]
            self._sim.place([pod], [self._truth.rows[node]])

    def _attempt(self, pod: Pod) -> _Verdict:
        if (held := self._reserved.pop(pod.key, None)) is not None:
            self._sim.unplace(pod, held)
            self._full.clear()
        if (row := self._choose(pod, held)) is not None:
            self._sim.place([pod], [row])
            self._scores.bind(pod, row)
            return self._sim.node(row).name
        verdict: Preemption | NoPreemption
        if pod.shape.priority > self._lowest:
            verdict = self._predictor.predict(pod)
        else:
            verdict = NoPreemption("no pod has a lower priority", clears_nomination=pod.shape.preempts)
        self._reserve(pod, _nomination(pod, verdict))
        return verdict

    def _choose(self, pod: Pod, nominated: int | None) -> int | None:
        if self._truth.classes.of(pod) in self._full:
            return None
        demand = Demand(self._sim, pod)
        if nominated is not None and len(demand.feasible(np.array([nominated]))):
            return nominated
        left_out = DEVICES if demand.devices.problem else None  # as with all else that is not simulated
        if not len(feasible := self._sample(demand.feasible(self._rows, ignoring=left_out))):
            if demand.needs_only_room and not (pod.claims or pod.disks):
                self._full.add(demand.pod_class)
            return None
        if len(feasible) > 1:
            scores = self._scores.of(pod, feasible)
            feasible = feasible[scores == scores.max()]
        return int(feasible[self._random.randrange(len(feasible))])

    def _sample(self, feasible: Ints) -> Ints:
        """In a large cluster, the search stops once it has found enough nodes."""
        nodes = len(self._rows)
        enough = max(100, nodes * max(5, 50 - nodes // 125) // 100)
        if len(feasible) <= enough:
            return feasible
        return np.roll(feasible, self._random.randrange(len(feasible)))[:enough]
