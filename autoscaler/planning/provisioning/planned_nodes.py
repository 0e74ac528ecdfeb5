"""Keeps pending pods on the nodes that were bought for them, from one plan to the next.

First fit cannot rebuild a tight packing. Pods of 5, 4, 3, 3, 3 and 2 cores fill two nodes of ten as 5+3+2
and 4+3+3; the next plan, by first fit, would find no room for the last pod and buy a third node.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.model import Group, NodeState, Situation
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.reserved import fill_reserved, place_as_planned

# How long pods that lost their place wait for the others of their purchase to be bound.
_BINDING_TIME = 30
_NOWHERE = -1


@dataclass(frozen=True)
class PlannedNode:
    """A new node, and the pods that it is meant to hold."""

    node: str  # empty until it has registered
    zone: str | None
    pods: Mapping[PodClass, int]
    """Those that have arrived included, so that any pod of a class can stand in for another."""
    uids: frozenset[str]  # the pods that are still to come


@dataclass(frozen=True)
class Reservations:
    """The planned nodes of one group."""

    planned: Sequence[PlannedNode] = ()
    known: frozenset[str] = frozenset()
    """The nodes that the group had. Any other is new, and is taken for a planned node that has no name."""
    displaced: Mapping[str, float] = field(default_factory=dict)
    """By UID, the pods that lost their place to another, and when."""


def has_our_nomination(snapshot: Snapshot, pod: Pod) -> bool:
    """It is ours no longer if the scheduler goes on to preempt on the very node that we named."""
    if not pod.nominated or pod.nominated != pod.steered_to:
        return False
    victims = (other for other in snapshot.terminating.values() if other.preempted)
    return not any(v.node == pod.nominated and v.shape.priority < pod.shape.priority for v in victims)


class PlannedNodes:
    """The last plan's reservations in this plan's simulation. Call `match`, then `place`, then `result`."""

    def __init__(self, situation: Situation, reservations: Mapping[str, Reservations]) -> None:
        self._situation = situation
        self._reservations = reservations
        self._sim, self._snapshot = situation.sim, situation.snapshot
        self.rows: set[int] = set()  # those that stand for a planned node
        self._names: dict[int, str] = {}  # by row, the registered nodes that are new
        self._reserved: dict[PodClass, Counter[int]] = defaultdict(Counter)
        self._machine_is_missing = False
        self._sent: dict[str, int] = {}  # by pod UID, the row that it was sent to
        self._displaced: dict[str, dict[str, float]] = defaultdict(dict)
        self._ours: set[str] = set()  # the keys of the pods that have our nomination
        self._nominated: dict[str, list[str]] = defaultdict(list)
        for key, pod in self._snapshot.unbound.items():
            if has_our_nomination(self._snapshot, pod):
                self._ours.add(key)
                self._nominated[pod.nominated].append(pod.uid)

    def match(self, group: Group, starting: Mapping[str, int]) -> list[PlannedNode]:
        """Match the group's nodes to planned ones. Returns those whose machine is still to register.

        `starting` has the rows that stand for its starting nodes.
        """
        reservations = self._reservations.get(group.id, Reservations())
        named = {each.node: each for each in reservations.planned if each.node}
        unnamed = [each for each in reservations.planned if not each.node]
        for name in group.nodes:
            row = starting.get(name, self._snapshot.rows[name])
            planned = named.get(name)
            if unnamed and name not in reservations.known:
                zone = self._sim.node(row).labels.get(ZONE)
                planned = unnamed.pop(next((i for i, each in enumerate(unnamed) if each.zone == zone), 0))
            is_ready = self._situation.fleet.states[name] is NodeState.READY and not self._sim.leaving[row]
            if name in starting or (is_ready and (planned or name in self._nominated)):
                self._names[row] = name
                if planned:
                    self.assign(planned, row)
                else:  # after a restart, the nominations are all that is left of the plan
                    self._sent |= dict.fromkeys(self._nominated.get(name, ()), row)
        machines = group.upcoming if group.offerings else 0
        self._machine_is_missing |= len(unnamed) > machines
        return unnamed[:machines]

    def assign(self, planned: PlannedNode, row: int) -> None:
        self.rows.add(row)
        self._sent |= dict.fromkeys(planned.uids, row)
        for pod_class, pods in planned.pods.items():
            if (missing := pods - self._arrived(pod_class, row)) > 0:
                self._reserved[pod_class][row] = missing

    def send(self, placed: Iterable[tuple[Pod, int]]) -> None:
        """Take these pods to have been sent to these rows by the last plan."""
        self._sent |= {pod.uid: row for pod, row in placed}

    def sent_to(self, pods: Iterable[Pod]) -> dict[int, list[Pod]]:
        """By row, those of these pods that the last plan sent there."""
        sent = defaultdict(list)
        for pod in pods:
            if pod.uid in self._sent:
                sent[self._sent[pod.uid]].append(pod)
        return sent

    def name_of(self, row: int) -> str:
        """The registered node that an upcoming row stands for, if any."""
        return self._names.get(row, "")

    def place(self, pending: Sequence[Batch]) -> list[tuple[Pod, int]]:
        """Place the pods that have a reservation, each on the node that it was sent to if it can be."""
        placed: list[tuple[Pod, int]] = []
        if not (self._sent or self._reserved):
            return placed
        for batch in sorted(pending, key=lambda batch: bool(batch.demand.shape.affinity)):
            reserved = self._reserved[batch.demand.pod_class]
            sent = defaultdict(list)
            for pod in batch.pods:
                sent[self._sent.get(pod.uid, _NOWHERE)].append(pod)
            batch.pods = sent.pop(_NOWHERE, [])
            kept = {row: pods[: reserved[row]] if row in self.rows else pods for row, pods in sent.items()}
            batch.pods += (pod for row, pods in sent.items() for pod in pods[len(kept[row]) :])
            returned, refused = place_as_planned(batch, kept)
            placed += returned
            batch.pods += refused
            reserved -= Counter(row for _, row in returned)
            rows = fill_reserved(batch, [reserved])
            placed += zip(batch.pods, rows, strict=False)
            batch.pods = batch.pods[len(rows) :]
        return placed

    def hold(self, pending: Sequence[Batch]) -> dict[str, str]:
        """By key, the group of each pod, if all have just lost their places and others may yet do so.

        One purchase for all that the scheduler displaces packs better than one for each node that opens.
        """
        now = self._situation.now
        lost: dict[str, tuple[str, float]] = {}
        for group, reservations in self._reservations.items():
            lost |= {uid: (group, now) for planned in reservations.planned for uid in planned.uids}
            lost |= {uid: (group, since) for uid, since in reservations.displaced.items()}
        pods = [pod for batch in pending for pod in batch.pods]
        others_wait = any(not pod.node for row in self.rows for pod in self._sim.pods_on(row))
        just_lost = all(pod.uid in lost and now - lost[pod.uid][1] < _BINDING_TIME for pod in pods)
        if self._machine_is_missing or not (others_wait and just_lost):
            return {}
        for pod in pods:
            group, since = lost[pod.uid]
            self._displaced[group][pod.uid] = since
        return {pod.key: lost[pod.uid][0] for pod in pods}

    def result(self, in_gangs: Container[str]) -> tuple[dict[str, Reservations], dict[str, str]]:
        """The reservations as the simulation has them now, and the nominations that they call for.

        No pod can stand in for those whose keys are `in_gangs`.
        """
        fleet = self._situation.fleet
        groups = {row: fleet.members[name].group_id for row, name in self._names.items()}
        planned = defaultdict(list)
        nominees: list[tuple[Pod, str]] = []
        for row, group in (groups | self._situation.upcoming.groups).items():
            name = self._names.get(row, "")
            pods = list(filter(self._situation.awaits_room, self._sim.pods_on(row)))
            classes = Counter(self._snapshot.classes.of(pod) for pod in pods if pod.key not in in_gangs)
            classes.update({pod_class: self._arrived(pod_class, row) for pod_class in classes})
            if name:
                nominees += ((pod, name) for pod in pods if self._may_nominate(pod))
            if pods:
                zone = self._sim.node(row).labels.get(ZONE)
                planned[group].append(PlannedNode(name, zone, classes, frozenset(pod.uid for pod in pods)))
        reservations = {}
        for group in (group for group in fleet.groups if group in planned or group in self._displaced):
            known = frozenset(fleet.groups[group].nodes)
            reservations[group] = Reservations(planned[group], known, self._displaced[group])
        return reservations, self._nominations(nominees)

    def _may_nominate(self, pod: Pod) -> bool:
        is_free = not pod.nominated or pod.key in self._ours
        return is_free and pod.unschedulable and pod.key not in self._snapshot.virtual

    def _nominations(self, nominees: list[tuple[Pod, str]]) -> dict[str, str]:
        """Withdrawals first, then the largest pods: those are the ones that get displaced."""
        if not self._situation.settings.scale_up.nominate_pods:
            return {}
        wanted = dict.fromkeys(self._ours - {pod.key for pod, _ in nominees}, "")
        if nominees:
            sizes = np.array([self._snapshot.demand(pod.shape) for pod, _ in nominees], float)
            if self._sim.devices.exist:
                sizes = np.column_stack([sizes, [self._sim.devices.needs(pod).number for pod, _ in nominees]])
            bulk = (sizes / np.maximum(sizes.sum(axis=0), 1)).max(axis=1)
            wanted |= {nominees[i][0].key: nominees[i][1] for i in np.argsort(-bulk, kind="stable")}
        return wanted

    def _arrived(self, pod_class: PodClass, row: int) -> int:
        return pod_class.rows.get(self._snapshot.rows[self._names[row]], 0) if row in self._names else 0
