"""One pass of the simulated scheduler: each pod goes to the feasible node that scores highest."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from random import Random
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.budgets import RemainingPdbs
from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.devices.claims import Allocation
from autoscaler.cluster.pod_groups import PodGroup
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import equal_to
from autoscaler.cluster.snapshot import Ints
from autoscaler.sandbox.api import SimulatedApi
from autoscaler.sandbox.claims import EXTENDED, claim_keys, lacks_claims, lacks_class
from autoscaler.sandbox.gangs import UNMARKED, UNSCHEDULABLE, Gang, Gangs, group_of
from autoscaler.sandbox.scores import Scores
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.filters import DEVICES, Demand
from autoscaler.scheduling.preemption import NoPreemption, Predictor, Preemption
from autoscaler.scheduling.simulation import Simulation


class Binding(NamedTuple):
    """The node that a pod gets."""

    node: str
    allocations: Mapping[str, Allocation] | None
    """Those that are new, by the claim's key. None if it gets no devices."""


class Failure(NamedTuple):
    """What comes of a pod that gets no node."""

    mark: str
    preemption: Preemption | NoPreemption = NoPreemption("it does not preempt", clears_nomination=True)


Verdicts = list[tuple[Pod, Binding | Failure]]


def nomination(pod: Pod, verdict: Preemption | NoPreemption) -> str:
    if isinstance(verdict, Preemption):
        return verdict.node
    return "" if verdict.clears_nomination else pod.nominated


class Pass:
    """One pass of the scheduler over the pending pods. It writes nothing."""

    def __init__(self, api: SimulatedApi, random: Random, now: float, earlier: NodeColumns | None) -> None:
        api.truth.settle()
        self._api, self._truth, self._random, self._now = api, api.truth, random, now
        self._sim = Simulation(api.truth, earlier=earlier)
        self.columns = self._sim.columns
        self._rows = np.flatnonzero(self._sim.alive)
        self._predictor = Predictor(sim=self._sim, budgets=RemainingPdbs(api.truth.budgets.values()), now=now)
        self._lowest = min((each.shape.priority for each in api.truth.classes if each.rows), default=2**31)
        self._gangs = Gangs(api.truth)
        self._reserved: dict[str, int] = {}
        self._full: set[PodClass] = set()
        """The classes that have found no room, until some is given back."""

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self._api, self._sim)

    def judge(self, bound: Sequence[Pod], queue: Sequence[Pod]) -> Verdicts:
        """The `bound` pods lack only their devices. A gang is tried whole, at its first member's turn.

        A nomination holds its room against pods of the same or a lower priority.
        """
        nominated = [pod for pod in self._truth.unbound.values() if pod.nominated]
        nominated.sort(key=lambda pod: pod.shape.priority)
        verdicts, tried = self._allocate_in_place(bound), set()
        for priority, pods in itertools.groupby(queue, lambda pod: pod.shape.priority):
            while nominated and nominated[-1].shape.priority >= priority:
                self._reserve(pod := nominated.pop(), pod.nominated)
            for pod in pods:
                if (membership := group_of(pod, self._truth)) is None:
                    verdicts.append((pod, self._attempt(pod)))
                elif membership not in tried:
                    tried.add(membership)
                    verdicts += self._attempt_gang(gang := self._gangs[membership])
                    nominated = [each for each in nominated if each not in gang.waiting]
        return verdicts

    def _allocate_in_place(self, pods: Sequence[Pod]) -> Verdicts:
        devices, verdicts = self._sim.devices, Verdicts()
        pods = [pod for pod in pods if not devices.needs(pod).problem]
        for pod in pods:  # until now it was taken to hold every device of its node
            devices.unplace(pod)
        for pod in pods:
            if (binding := self._binding(pod, row := self._truth.rows[pod.node])).allocations is not None:
                devices.place(pod, row)
                verdicts.append((pod, binding))
        return verdicts

    def _reserve(self, pod: Pod, node: str) -> None:
        """A nomination holds no devices."""
        if node in self._truth.nodes:
            self._reserved[pod.key] = self._truth.rows[node]
            self._sim.place([pod], [self._truth.rows[node]], with_devices=False)

    def _release(self, pod: Pod) -> int | None:
        if (held := self._reserved.pop(pod.key, None)) is not None:
            self._sim.unplace(pod, held, with_devices=False)
            self._full.clear()
        return held

    def _attempt(self, pod: Pod) -> Binding | Failure:
        if binding := self._place(pod, self._rows, self._release(pod)):
            return binding
        verdict: Preemption | NoPreemption
        if pod.shape.priority > self._lowest:
            verdict = self._predictor.predict(pod)
        else:
            verdict = NoPreemption("no pod has a lower priority", clears_nomination=pod.shape.preempts)
        self._reserve(pod, nomination(pod, verdict))
        return Failure("SchedulerError" if self._selector_fails(pod) else UNSCHEDULABLE, verdict)

    def _attempt_gang(self, gang: Gang) -> Verdicts:
        held = {pod.key: self._release(pod) for pod in gang.waiting}
        if (mark := gang.refusal()) is not None:
            return [(pod, Failure(mark)) for pod in gang.waiting]
        assert gang.group
        ready = [pod for pod in gang.waiting if not lacks_claims(pod, self._truth)]
        fitting: dict[str, Binding] = {}
        for rows in self._domains(gang):
            before = self._sim.mark()
            fitting = self._place_members(gang.group, ready, rows, held)
            if gang.is_complete(placed := [pod for pod in ready if pod.key in fitting]):
                self._gangs.charge(gang.group, placed)
                return [(pod, fitting.get(pod.key) or Failure(UNSCHEDULABLE)) for pod in ready]
            mark = gang.mark(placed, self._now - max(pod.created for pod in gang.waiting))
            if mark != UNMARKED or any(pod.unschedulable for pod in placed):  # else they hold their room
                self._sim.undo(before)
                self._full.clear()
                for pod in placed:
                    self._scores.unbind(pod, self._truth.rows[fitting[pod.key].node])
        return [(pod, Failure(mark or UNMARKED if pod.key in fitting else UNSCHEDULABLE)) for pod in ready]

    def _domains(self, gang: Gang) -> list[Ints]:
        if gang.group is None or (values := gang.domains()) is None:
            return [self._rows]
        selectors = (frozenset({equal_to({gang.group.topology_key: value})}) for value in values)
        return [self._rows[self._sim.columns.matching(each)[self._rows]] for each in selectors]

    def _place_members(
        self, group: PodGroup, pods: Sequence[Pod], rows: Ints, nominated: Mapping[str, int | None]
    ) -> dict[str, Binding]:
        placed, bindings = list[Pod](), {}
        for pod in pods:
            is_admitted = self._gangs.queues_admit(group, [*placed, pod])
            if is_admitted and (binding := self._place(pod, rows, nominated[pod.key])):
                placed.append(pod)
                bindings[pod.key] = binding
        return bindings

    def _place(self, pod: Pod, rows: Ints, nominated: int | None) -> Binding | None:
        if pod.device_claims and (lacks_class(pod, self._truth) or self._selector_fails(pod)):
            return None
        if (row := self._choose(pod, rows, nominated)) is None:
            return None
        binding = self._binding(pod, row)
        self._sim.place([pod], [row])
        self._scores.bind(pod, row)
        return binding

    def _selector_fails(self, pod: Pod) -> bool:
        """Or the search for its devices runs out of time. Either ends the whole attempt."""
        return not self._sim.devices.needs(pod).problem and bool(self._sim.devices.unsimulated(pod))

    def _binding(self, pod: Pod, row: int) -> Binding:
        devices, node = self._sim.devices, self._sim.node(row).name
        if not devices.needs(pod) or (found := devices.preview(pod, row)) is None:
            return Binding(node, None)
        keys = [*claim_keys(pod), EXTENDED]
        return Binding(node, {key: new for key, new in zip(keys, found, strict=True) if new})

    def _choose(self, pod: Pod, rows: Ints, nominated: int | None) -> int | None:
        if self._truth.classes.of(pod) in self._full:
            return None
        demand = Demand(self._sim, pod)
        if nominated is not None and nominated in rows and len(demand.feasible(np.array([nominated]))):
            return nominated
        left_out = DEVICES if demand.devices.problem else None  # as with all else that is not simulated
        if not len(feasible := self._sample(demand.feasible(rows, ignoring=left_out))):
            if demand.needs_only_room and rows is self._rows and not (pod.claims or pod.disks):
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
