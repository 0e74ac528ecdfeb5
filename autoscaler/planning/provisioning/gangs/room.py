"""The rows that a gang may use, in the order that leaves the most for others."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU
from autoscaler.planning.model import Gang, NodeState, Situation
from autoscaler.planning.provisioning.gangs.domains import Domains
from autoscaler.planning.provisioning.placer import PendingPodPlacer, ProvisioningMemory
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.packing import Batch

# How many classes of waiting pods are asked which groups suit them.
_MOST_CLASSES = 500
# How long a cloud may take to tell which group a node is in.
_CLAIMING_TIME = 120


class GangRoom:
    """The ready, upcoming and tainted nodes of one plan, as its gangs see them."""

    def __init__(self, situation: Situation, placer: PendingPodPlacer, waiting: Sequence[Pod]) -> None:
        self._situation, self._sim, self._placer, self._waiting = situation, situation.sim, placer, waiting
        self._domains: dict[str, Domains] = {}
        self.tainted = {r for r in placer.tainted_rows() if self._sim.node(r).name not in situation.unhealthy}
        self.unplanned = situation.upcoming.groups.keys() - placer.planned.rows
        """The upcoming rows that no plan of ours is known for, as after a restart."""
        rows = situation.snapshot.rows
        self._groups = {rows[name]: member.group_id for name, member in situation.fleet.members.items()}
        ready, before = set(placer.ready), situation.memory.recall(ProvisioningMemory).gang_nodes
        had = [(pod, rows[name]) for pod in waiting if (name := before.get(pod.uid, "")) in rows]
        placer.planned.send((pod, row) for pod, row in had if row in ready)
        self._counted_on = Counter(row for _, row in had)

    def ready_for(self, gang: Gang, rows: Iterable[int]) -> list[int]:
        """The ready ones. A gang that has nodes coming leaves to other pods those that they count on."""
        ready, own = [row for row in rows if self.is_ready(row)], self._placer.planned.sent_to(gang.pods)
        if all(map(self.is_ready, own)):
            return ready
        return [row for row in ready if self._counted_on[row] <= len(own.get(row, ()))]

    def takes_from_others(self, placed: Sequence[tuple[Pod, int]]) -> bool:
        """Whether one of these is on a new node that was planned for other pods."""
        others = self.planned_for_others(pod for pod, _ in placed)
        return any(row in others for _, row in placed)

    def planned_for_others(self, pods: Iterable[Pod]) -> set[int]:
        """The rows of the new nodes that the last plan meant for none of these pods."""
        planned = self._placer.planned
        return planned.rows - planned.sent_to(pods).keys()

    def sparing_waiting_pods(self, gang: Gang, rows: Iterable[int]) -> list[int]:
        """Without the upcoming ones that were bought for ordinary pods, which would only buy again."""
        planned = self._placer.planned
        theirs = planned.sent_to(self._placer.waiting).keys() - planned.sent_to(gang.pods).keys()
        return [row for row in rows if row not in theirs or row not in self._situation.upcoming.groups]

    def is_ready(self, row: int) -> bool:
        return row not in self._situation.upcoming.groups and row not in self.tainted

    def has_unzoned(self, groups: Iterable[str]) -> bool:
        unzoned = self._placer.unzoned
        return bool(unzoned) and any(unzoned.get(group, 0) > 0 for group in groups)

    def domains(self, key: str) -> Domains:
        if key not in self._domains:
            self._domains[key] = Domains(self._situation, self._placer.planned, key)
        return self._domains[key]

    def rows_for(self, gang: Gang, pods: Sequence[Batch]) -> list[int]:
        """Those with room for one of the pods. Last come those that may have been bought for others."""
        tainted = np.array(sorted(self.tainted) if gang.may_buy else [], np.int64)
        rows = np.concatenate([self._placer.rows, tainted])
        least = np.min([batch.demand.amounts for batch in pods], axis=0)
        roomy: list[int] = rows[(self._sim.free[rows] >= least)[:, least > 0].all(axis=1)].tolist()
        upcoming = self._situation.upcoming.groups
        groups = {row: upcoming.get(row) or self._groups.get(row, "") for row in roomy}
        others = self.planned_for_others(gang.pods)
        ranks = self._ranks(pods[0].demand) if self.unplanned and roomy else {}

        def order(row: int) -> tuple[bool, bool, bool, int, bool, float]:
            suitors, idle = ranks.get(groups[row], (0, 0))
            is_late = row in upcoming and not gang.may_buy  # lest booked room be promised again
            return row in self.tainted, is_late, row in others, suitors, row in upcoming, idle

        return sorted((row for row in roomy if groups[row] not in gang.avoid), key=order)

    def counted_twice(self, pods: Sequence[Batch]) -> str:
        """A node that these pods may see twice: as itself, and as a machine that is still upcoming."""
        for group, node in self._unclaimed.items():
            if any(batch.demand.suits(np.array([self._templates[group]]))[0] for batch in pods):
                return node
        return ""

    @cached_property
    def _unclaimed(self) -> dict[str, str]:
        """By group, a new node that is in none, and may be a machine that its last read had no node for."""
        situation, fleet = self._situation, self._situation.fleet
        unmanaged = (node for name, node in situation.machines.items() if name not in fleet.members)
        new = [node for node in unmanaged if situation.now - node.created < _CLAIMING_TIME]
        return {
            group.id: node.name
            for group in fleet.groups.values()
            for node in (new if group.upcoming else ())
            if fleet.states[node.name] is NodeState.READY
            and any(_may_be(node, o.node) for o in group.offerings)
        }

    def _ranks(self, demand: Demand) -> dict[str, tuple[int, float]]:
        """By group, how many kinds of waiting pod it suits, and the share of a node that these leave idle."""
        size = np.maximum(self._sim.allocatable[list(self._templates.values())][:, demand.columns], 1)
        amounts = demand.amounts[demand.columns]
        held = (size // amounts).min(axis=1)
        idle = 1 - (held[:, None] * amounts / size).max(axis=1)
        return {g: (self._suitors[g], share) for g, share in zip(self._templates, idle.tolist(), strict=True)}

    @cached_property
    def _templates(self) -> dict[str, int]:
        groups, rows = self._situation.fleet.groups.values(), self._sim.template_nodes
        return {group.id: rows[each.template_node] for group in groups if (each := group.offering())}

    @cached_property
    def _suitors(self) -> Counter[str]:
        examples = {self._situation.snapshot.classes.of(pod): pod for pod in self._waiting}
        rows, suitors = np.array(list(self._templates.values()), np.int64), Counter[str]()
        for pod in islice(examples.values(), _MOST_CLASSES):
            suited = Demand(self._sim, pod).suits(rows).tolist()
            suitors.update(group for group, suits in zip(self._templates, suited, strict=True) if suits)
        return suitors


def _may_be(node: Node, template: Node) -> bool:
    """Some labels come only after a node has registered."""
    labels = (value in (node.labels.get(key, value), template.name) for key, value in template.labels.items())
    return node.capacity.get(CPU) == template.capacity.get(CPU) and all(labels)
