"""Predicts whom the scheduler would evict to make room for a pod. It changes nothing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import sub

import numpy as np

from autoscaler.cluster.budgets import RemainingPdbs
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import PODS
from autoscaler.cluster.snapshot import Ints
from autoscaler.scheduling.filters import Demand, Filter
from autoscaler.scheduling.simulation import Simulation


@dataclass(frozen=True)
class Preemption:
    """A node on which a pod would fit, and the pods that would be evicted for it."""

    node: str
    victims: tuple[Pod, ...]
    """Most important first."""
    violations: int = 0
    """How many of them a disruption budget protects."""


@dataclass(frozen=True)
class NoPreemption:
    """Why no eviction would make room for a pod."""

    cause: str
    clears_nomination: bool = False
    failed: bool = False

    def __str__(self) -> str:
        return f"preemption: {self.cause}"


class PreemptionError(Exception):
    """The failure of an extender or a filter that cannot answer."""


@dataclass(frozen=True)
class Extender:
    """A scheduler extender's part in preemption."""

    process: Callable[[Pod, Mapping[str, Preemption]], Mapping[str, Preemption]] | None
    """Drops nodes or changes victims. None if it takes no part in preemption."""
    managed_resources: frozenset[str] = frozenset()
    ignorable: bool = False


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """The predictor of whom the scheduler would evict for a pod."""

    sim: Simulation
    budgets: RemainingPdbs
    now: float
    nominated: Mapping[str, Sequence[Pod]] = field(default_factory=dict)
    """By node, the nominated pods that `sim` does not hold."""
    extenders: Sequence[Extender] = ()
    min_candidates_percentage: int = 10
    min_candidates: int = 100
    offset: int = 0
    """Where the search starts among the nodes, by name. The scheduler draws it at random."""
    legacy: bool = False
    """Whether any terminating pod counts as a victim on its way out."""

    def predict(self, pod: Pod, demand: Demand | None = None) -> Preemption | NoPreemption:
        demand = demand or Demand(self.sim, pod)
        if not pod.shape.preempts:
            return NoPreemption("not eligible due to preemptionPolicy=Never.")
        if self._awaits_victims(pod, demand):
            return NoPreemption("not eligible due to a terminating pod on the nominated node.")
        try:
            candidates, rejections = self.candidates(pod, demand)
            if not candidates:
                counts = ", ".join(sorted(f"{count} {reason}" for reason, count in rejections.items()))
                return NoPreemption(
                    f"0/{len(self._rows())} nodes are available: {counts}.", clears_nomination=True
                )
            candidates = self._extend(pod, candidates)
        except PreemptionError as error:
            return NoPreemption(str(error), failed=True)
        return (
            min(candidates, key=self._harm)
            if candidates
            else NoPreemption("no candidate node for preemption")
        )

    def candidates(self, pod: Pod, demand: Demand) -> tuple[list[Preemption], Counter[str]]:
        """The nodes that the scheduler would choose among, and why others were rejected."""
        if not (rows := self._rows()):
            raise PreemptionError("no nodes available")
        potential = np.array(rows)[~demand.hopeless(np.array(rows))].tolist()
        rejections = +Counter({"Preemption is not helpful for scheduling": len(rows) - len(potential)})
        lower = self._lower_pods(pod.shape.priority).tolist()
        share = len(potential) * self.min_candidates_percentage // 100
        wanted = min(len(potential), max(share, self.min_candidates))
        clean: list[Preemption] = []
        violating: list[Preemption] = []
        errors = []
        for row in np.roll(potential, -self.offset).tolist():
            if not lower[row]:
                rejections["No preemption victims found for incoming pod"] += 1
                continue
            try:
                found = self._victims(pod, demand, row)
            except PreemptionError as error:
                errors.append(error)
                continue
            if not isinstance(found, Preemption):
                rejections.update(found)
            elif len(kept := violating if found.violations else clean) < wanted:
                kept.append(found)
            if clean and len(clean) + len(violating) >= wanted:
                break
        if errors and not (clean or violating):
            raise errors[0]
        return clean + violating, rejections

    def _rows(self) -> list[int]:
        sim, rows = self.sim, self.sim.snapshot.rows
        by_name = (rows[name] for name in sorted(sim.snapshot.nodes))
        return [row for row in by_name if sim.alive[row]]

    def _lower_pods(self, priority: int) -> Ints:
        classes = self.sim.snapshot.classes
        return self.sim.count(
            ("below", priority), lambda: [c for c in classes if c.shape.priority < priority]
        )

    def _awaits_victims(self, pod: Pod, demand: Demand) -> bool:
        if pod.nominated not in self.sim.snapshot.nodes:
            return False
        row = self.sim.snapshot.rows[pod.nominated]
        return not demand.hopeless(np.array([row]))[0] and any(
            other.shape.priority < pod.shape.priority
            and other.deleted is not None
            and (other.preempted or self.legacy)
            for other in self.sim.pods_on(row)
        )

    def _victims(self, pod: Pod, demand: Demand, row: int) -> Preemption | list[str]:
        """The least harmful victims on one node, or the reasons why none would do."""
        sim = self.sim
        lower = [other for other in sim.pods_on(row) if other.shape.priority < pod.shape.priority]
        lower.sort(key=self._importance)
        protected = self._protected(lower)
        queue = sorted(lower, key=lambda other: other.key not in protected)
        plain = demand.needs_only_room and sim.node(row).name not in self.nominated
        victims, reasons = _reckon(demand, row, queue) if plain else self._try_out(pod, demand, row, queue)
        if reasons:
            return reasons
        if not victims:
            raise PreemptionError(f"expected at least one victim pod on node {sim.node(row).name!r}")
        victims.sort(key=self._importance)
        return Preemption(
            sim.node(row).name, tuple(victims), sum(victim.key in protected for victim in victims)
        )

    def _try_out(self, pod: Pod, demand: Demand, row: int, lower: list[Pod]) -> tuple[list[Pod], list[str]]:
        """Those of `lower` that cannot be put back in turn, or why even removing all of them fails."""
        sim, victims = self.sim, []
        with sim.trial():
            for other in lower:
                sim.unplace(other, row, with_devices=False)
            if reasons := self._objections(pod, demand, row):
                return [], reasons
            for other in lower:
                mark = sim.mark()
                sim.place([other], [row], with_devices=False)
                if self._objections(pod, demand, row):
                    sim.undo(mark)
                    victims.append(other)
        return victims, []

    def _objections(self, pod: Pod, demand: Demand, row: int) -> list[str]:
        """The pod must fit both with the nominated pods that it cannot displace, and without them."""
        nominated = self.nominated.get(self.sim.node(row).name, ())
        ahead = [
            other
            for other in nominated
            if other.shape.priority >= pod.shape.priority and other.key != pod.key
        ]
        for company in [ahead, []] if ahead else [[]]:
            with self.sim.trial():
                for other in company:
                    self.sim.place([other], [row], with_devices=False)
                if failed := demand.failed_filters(np.array([row])).get(row):
                    return _reasons(failed, demand, row)
        return []

    def _protected(self, pods: Sequence[Pod]) -> set[str]:
        spent: Counter[str] = Counter()
        protected = set()
        for pod in pods:
            for budget in self.budgets.covering(pod) if pod.labels else ():
                if budget.selector and pod.name not in budget.disrupted:
                    spent[budget.key] += 1
                    if spent[budget.key] > self.budgets.left(budget):
                        protected.add(pod.key)
        return protected

    def _extend(self, pod: Pod, candidates: list[Preemption]) -> list[Preemption]:
        by_node: Mapping[str, Preemption] = {candidate.node: candidate for candidate in candidates}
        for extender in self.extenders:
            interested = (
                not extender.managed_resources or extender.managed_resources & pod.shape.amounts.keys()
            )
            if not (by_node and extender.process and interested):
                continue
            try:
                answer = extender.process(pod, by_node)
            except PreemptionError:
                if extender.ignorable:
                    continue
                raise
            by_node = {node: found for node, found in answer.items() if found.victims}
            if len(by_node) < len(answer) and not extender.ignorable:
                raise PreemptionError(
                    f"expected at least one victim pod on node {min(answer.keys() - by_node)!r}"
                )
        return list(by_node.values())

    def _importance(self, pod: Pod) -> tuple[int, float]:
        return -pod.shape.priority, self.now if pod.started is None else pod.started

    def _harm(self, found: Preemption) -> tuple[int, int, int, int, float, str]:
        rank, started = min(map(self._importance, found.victims))
        total = sum(victim.shape.priority + 2**31 for victim in found.victims)
        return found.violations, -rank, total, len(found.victims), -started, found.node


def _reckon(demand: Demand, row: int, lower: list[Pod]) -> tuple[list[Pod], list[str]]:
    """The answer of `Predictor._try_out` by arithmetic alone, for a pod that needs only room."""
    snapshot, columns = demand.sim.snapshot, demand.columns
    sizes = np.array([snapshot.demand(other.shape) for other in lower])[:, columns]
    spare = ((demand.sim.free[row] - demand.amounts)[columns] + sizes.sum(axis=0)).tolist()
    if lacking := demand.names(c for c, left in zip(columns, spare, strict=True) if left < 0):
        return [], _shortages(lacking)
    victims = []
    for other, size in zip(lower, sizes.tolist(), strict=True):
        if min(after := list(map(sub, spare, size))) < 0:
            victims.append(other)
        else:
            spare = after
    return victims, []


def _shortages(resources: list[str]) -> list[str]:
    return ["Too many pods" if name == PODS else f"Insufficient {name}" for name in resources]


def _reasons(failed: Filter, demand: Demand, row: int) -> list[str]:
    if failed.plugin == "NodeResourcesFit":
        return _shortages(demand.lacking(row))
    return [failed.explain(demand, row)]
