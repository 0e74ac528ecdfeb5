"""Finds room for pending pods without buying: on nodes that exist or are upcoming, or by preemption."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.model import NodeState, Offering, Purchases, RemainingLimits, Situation, Stage
from autoscaler.planning.provisioning.estimate import Estimate, Estimator
from autoscaler.planning.provisioning.held_back import hold_back
from autoscaler.planning.provisioning.planned_nodes import PlannedNodes, Reservations
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.packing import Batch, batches, settle_all
from autoscaler.scheduling.preemption import Predictor, Preemption

# A wrong guess must not starve a pod: after this long, the scheduler is not going to preempt for it.
_PREDICTION_TIME = 60
# A pod that the scheduler has left untried for this long is some other scheduler's.
_UNTRIED_TIME = 60


@dataclass(frozen=True)
class ProvisioningMemory:
    """What provisioning remembers from one plan to the next."""

    reservations: Mapping[str, Reservations] = field(default_factory=dict)  # by group
    predicted_since: Mapping[str, float] = field(default_factory=dict)
    """By pod UID, when we first expected it to preempt."""
    gang_nodes: Mapping[str, str] = field(default_factory=dict)
    """By pod UID, the ready node that each pending pod had room on, while gangs wait."""


class PendingPodPlacer:
    """Places pods in the plan's simulation, and records why each that it places buys nothing."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._sim, self._fleet, self._upcoming = situation.sim, situation.fleet, situation.upcoming
        self._out_of_time = situation.work_limit(situation.settings.scale_up.max_binpacking_time)
        self._memory = situation.memory.recall(ProvisioningMemory)
        self.planned = PlannedNodes(situation, self._memory.reservations)
        self.reasons: dict[str, Reason] = {}  # by pod key
        self.on_ready: dict[str, int] = {}  # by pod UID, its row if that is not upcoming
        self.needed_again: dict[str, Reason] = {}  # the tainted nodes that took pods
        self.predicted_since: dict[str, float] = {}
        self.held_back: dict[str, Reason] = {}  # by key, the members of gangs that may not buy
        self.dropped: list[tuple[Pod, int]] = []  # the expendable pods that were taken off their rows
        self.waiting: list[Pod] = []
        self._untried: list[Pod] = []
        self.unzoned: dict[str, int] = {}  # by group, the upcoming machines that have no row yet
        self._guessed: dict[Batch, list[tuple[Pod, int]]] = defaultdict(list)
        """The pods that first fit, and no earlier plan, put on an upcoming node."""
        nodes, rows = situation.snapshot.nodes, situation.snapshot.rows
        ready = (rows[name] for name in nodes if self._fleet.states[name] is NodeState.READY)
        unhealthy = {rows[name] for name in situation.unhealthy}
        staying = [row for row in ready if not self._sim.leaving[row]]
        self.ready = [row for row in staying if row not in unhealthy]
        self.unhealthy = [row for row in staying if row in unhealthy]  # though Ready
        zoned = (group for group in self._fleet.groups.values() if len(group.offerings) > 1)
        self.zones = Counter((g.id, nodes[name].labels.get(ZONE)) for g in zoned for name in g.nodes)

    @property
    def rows(self) -> Ints:
        """Those that take pending pods."""
        return np.array([*self.ready, *self._upcoming.groups], np.int64)

    @property
    def lost_the_plan(self) -> bool:
        """Whether pods were placed on machines that no plan of ours is known for, as after a restart."""
        return any(row not in self.planned.rows for placed in self._guessed.values() for _, row in placed)

    def admit(self, pods: Sequence[Pod], members: Container[str]) -> None:
        """Queue the pods for `place`, but for the members of gangs, whose keys are given."""
        self._add_upcoming_nodes()
        if not self._situation.settings.scale_up.predict_preemption:
            self.dropped = self._situation.drop_expendable_pods()
        waiting, self._untried = self._split_unbound([pod for pod in pods if not pod.node], members)
        self.waiting = self._move_to_destinations([pod for pod in pods if pod.node]) + waiting

    def enqueue(self, pods: Iterable[Pod]) -> None:
        """Let these members of a gang go on as ordinary pods."""
        for pod in pods:
            (self.waiting if pod.unschedulable else self._untried).append(pod)

    def has_waiting(self, down_to: float) -> bool:
        return any(pod.shape.priority >= down_to for pod in self.waiting)

    def place(self, down_to: float) -> list[Batch]:
        """Place the queue down to this priority. Returns those that only a new node can help."""
        self._guessed.clear()
        left = self._place_by_priority(down_to)
        self._place_on_unzoned_nodes(left)
        self._take_back_tainted_nodes(left)
        if down_to == -math.inf:
            self.explain(settle_all(batches(self._sim, self._untried), self.rows))
        return [batch for batch in left if batch.pods]

    def hold_displaced(self, pending: list[Batch]) -> bool:
        """Returns whether these pods are better bought for a moment later, and if so takes them out."""
        if not (held := self.planned.hold(pending)):
            return False
        self.reasons |= {key: reasons.AwaitsLanding(group) for key, group in held.items()}
        for batch in pending:
            batch.pods = []
        return True

    def release_guesses(self, pending: list[Batch]) -> None:
        """Put the pods that first fit placed on upcoming nodes back in `pending`, for a better packing."""
        for batch, placed in self._guessed.items():
            for pod, row in placed:
                self._sim.unplace(pod, row)
            batch.pods = [pod for pod, _ in placed] + batch.pods
        pending[:] = sorted(dict.fromkeys([*self._guessed, *pending]), key=lambda b: -b.demand.shape.priority)
        self._guessed.clear()

    def accept(self, estimate: Estimate, pending: list[Batch]) -> list[tuple[Pod, int]]:
        """Count an estimate's nodes as upcoming, and place on them what else fits.

        Returns the pods that the new nodes serve, with their rows.
        """
        placed = estimate.pods()
        for batch, rows in estimate.placed.items():
            batch.pods = batch.pods[len(rows) :]
        self._upcoming.groups |= {row: offering.group for row, offering in estimate.nodes.items()}
        placed += settle_all(pending, np.array(list(estimate.nodes), np.int64))
        placed += settle_all([batch for batch in pending if batch.follows_others], self.rows)
        self.explain(placed)
        return placed

    def _add_upcoming_nodes(self) -> None:
        for group in self._fleet.groups.values():
            unregistered = self.planned.match(group, self._upcoming.replace_starting(group))
            if group.never_registers:  # or pods that could go elsewhere would share each doomed machine
                continue
            for planned in unregistered:
                if offering := group.offering(planned.zone):
                    self.planned.assign(planned, *self._upcoming.add(offering))
                    self.zones[group.id, planned.zone] += 1
            unplanned = group.upcoming - len(unregistered)
            if len(group.offerings) > 1:
                self.unzoned[group.id] = unplanned
            elif offering := group.offering():
                self._upcoming.add(offering, unplanned)

    def _split_unbound(self, pods: Sequence[Pod], members: Container[str]) -> tuple[list[Pod], list[Pod]]:
        """The pods that may buy, and those that only take room."""
        waiting, untried, held = [], [], hold_back(self._situation, pods)
        for pod in pods:
            reason = held.get(pod.key)
            is_new = reason is None and self._situation.now - pod.created < _UNTRIED_TIME
            if reason and pod.unschedulable:
                self.reasons[pod.key] = reason
            if pod.key in members:
                self.held_back |= {pod.key: reason} if reason else {}
            elif reason is None and pod.unschedulable:
                waiting.append(pod)
            elif is_new or isinstance(reason, reasons.TooYoung | reasons.OutlivesRequest):
                untried.append(pod)
        return waiting, untried

    def _move_to_destinations(self, pods: Iterable[Pod]) -> list[Pod]:
        """Move pods that are about to be evicted to their planned nodes. Returns those that no longer fit."""
        rows, ready = self._situation.snapshot.rows, set(self.ready)
        destinations = {key: to for each in self._fleet.in_flight for key, to in each.destinations.items()}
        without_room = []
        for pod in pods:
            self._sim.unplace(pod, rows[pod.node])
            self._situation.pdbs.spend([pod])
            row = rows.get(destinations.get(pod.key, ""))
            if row not in ready or not Batch(Demand(self._sim, pod), [pod]).fill(np.array([row])):
                without_room.append(pod)
        return [pod for pod in without_room if not self._sim.unsimulated(pod)]

    def _place_by_priority(self, down_to: float) -> list[Batch]:
        """Victims join the queue below their preemptor, so this ends."""
        left: list[Batch] = []
        if not self.has_waiting(down_to):
            return left
        lowest = min((c.shape.priority for c in self._situation.snapshot.classes if c.rows), default=2**31)
        while self.waiting and (top := max(pod.shape.priority for pod in self.waiting)) >= down_to:
            tier = batches(self._sim, (pod for pod in self.waiting if pod.shape.priority == top))
            self.waiting = [pod for pod in self.waiting if pod.shape.priority < top]
            self.explain(self.planned.place(tier))
            self._first_fit([batch for batch in tier if batch.pods])
            if top > lowest and self._situation.settings.scale_up.predict_preemption:
                for batch in tier:
                    self.waiting += self._preempt(batch)
            left += tier
        return left

    def _first_fit(self, waiting: list[Batch]) -> None:
        if not waiting:
            return
        # In a burst most rows are full, and need not be tried for each batch.
        least = np.min([batch.demand.amounts for batch in waiting], axis=0)
        rows = self.rows
        rows = rows[(self._sim.free[rows] >= least)[:, least > 0].all(axis=1)]
        batch_of = {pod.key: batch for batch in waiting for pod in batch.pods}
        placed = settle_all(waiting, rows) if len(rows) else []
        self.explain(placed)
        for pod, row in placed:
            if row in self._upcoming.groups and self._situation.awaits_room(pod):
                self._guessed[batch_of[pod.key]].append((pod, row))

    def _preempt(self, batch: Batch) -> list[Pod]:
        """Place what the scheduler will make room for. Returns the victims that will come back."""
        situation, sim = self._situation, self._sim
        predictor = Predictor(sim=sim, budgets=situation.pdbs, now=situation.now)
        predicted_since = {} if situation.memory.interrupted else self._memory.predicted_since
        victims: list[Pod] = []
        passed_over = []
        while batch.pods and not self._out_of_time():
            pod = batch.pods[0]
            since = predicted_since.get(pod.uid, situation.now)
            is_overdue = not pod.node and situation.now - since >= _PREDICTION_TIME
            if (
                is_overdue
                or pod.key in situation.snapshot.virtual
                or situation.snapshot.pod_groups.gang_of(pod)
            ):
                self.predicted_since[pod.uid] = since
                passed_over.append(batch.pods.pop(0))
                continue
            found = predictor.predict(pod, batch.demand)
            if not isinstance(found, Preemption):
                break
            row = situation.snapshot.rows[found.node]
            for victim in found.victims:
                sim.unplace(victim, row)
            sim.place([batch.pods.pop(0)], [row])
            situation.pdbs.spend(found.victims)
            self.predicted_since[pod.uid] = since
            if pod.unschedulable:
                self.reasons[pod.key] = reasons.WillPreempt(found.node, len(found.victims))
            victims += found.victims
            self.explain(batch.settle(np.array([row])))
        batch.pods += passed_over
        owned = (pod for pod in victims if pod.traits.owner_kind and not sim.unsimulated(pod))
        return list(filter(situation.must_move, owned))

    def estimate_unzoned(self, group_id: str, left: list[Batch], rows: Ints) -> Estimate:
        """Until a multi-zone group's machine arrives, assume that it comes where it is wanted."""
        group = replace(self._fleet.groups[group_id], target=0, max_size=self.unzoned[group_id])
        purchases = Purchases({group_id: group}, RemainingLimits({}), self.zones.copy())
        return Estimator(self._sim, left).estimate(group.offerings, purchases, rows)

    def count_unzoned(self, offerings: Iterable[Offering]) -> None:
        """These machines have rows now."""
        for offering in offerings:
            self.unzoned[offering.group] -= 1
            self.zones[offering.group, offering.zone] += 1

    def _place_on_unzoned_nodes(self, left: list[Batch]) -> None:
        for group_id, machines in self.unzoned.items():
            if machines > 0 and left:
                estimate = self.estimate_unzoned(group_id, left, self.rows)
                self.count_unzoned(estimate.nodes.values())
                self.accept(estimate, left)

    def tainted_rows(self) -> list[int]:
        """The leaving nodes that have lost no pod yet, and so are cheaper and quicker than new ones."""
        rows = []
        for name, leaving in self._fleet.leaving.items():
            is_untouched = leaving.stage in (Stage.TAINTING, Stage.TAINTED, Stage.UNDOING)
            is_usable = self._fleet.states.get(name) is NodeState.READY and name not in self._fleet.notices
            if is_untouched and is_usable:
                rows.append(self._situation.snapshot.rows[name])
        return rows

    def take_back(self, row: int, pod: Pod) -> None:
        """Return one of `tainted_rows` to service for this pod."""
        name = self._sim.node(row).name
        self._sim.set_leaving(row, False)
        if self._fleet.leaving[name].stage is not Stage.UNDOING:
            self.needed_again.setdefault(name, reasons.NeededAgain(pod.key))

    def _take_back_tainted_nodes(self, left: list[Batch]) -> None:
        """An unhealthy one is no room once it is back. Only a pod that the scheduler then binds gains."""
        virtual = self._situation.snapshot.virtual
        for row in self.tainted_rows() if left else ():
            mark, takers = self._sim.mark(), left
            if self._sim.node(row).name in self._situation.unhealthy:
                takers = [batch for batch in left if any(pod.key not in virtual for pod in batch.pods)]
            self._sim.set_leaving(row, False)
            if placed := settle_all(takers, np.array([row])):
                self.explain(placed)
                self.take_back(row, placed[0][0])
            else:
                self._sim.undo(mark)

    def explain(self, placed: Iterable[tuple[Pod, int]]) -> None:
        fits, upcoming = reasons.FitsExistingNode(), self._upcoming.groups
        awaits = {group: reasons.AwaitsNode(group) for group in self._fleet.groups}
        for pod, row in placed:
            if row not in upcoming:
                self.on_ready[pod.uid] = row
            if pod.unschedulable:
                self.reasons[pod.key] = awaits[upcoming[row]] if row in upcoming else fits
