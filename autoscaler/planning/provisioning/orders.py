"""What one plan has chosen to buy, for whom, and why."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.model import Grow, Purchases, Situation
from autoscaler.planning.provisioning.choices import Choice, Chooser
from autoscaler.planning.provisioning.misfits import daemon_warnings
from autoscaler.planning.provisioning.placer import PendingPodPlacer
from autoscaler.planning.reasons import Reason


class Orders:
    """One plan's purchases, for gangs and ordinary pods alike. A plan that buys nothing builds none of it."""

    def __init__(self, situation: Situation, placer: PendingPodPlacer) -> None:
        self._situation, self._placer = situation, placer
        self.bought: dict[int, str] = {}  # by row, the group
        self._chosen_by: dict[str, str | Reason] = {}
        self._served: dict[str, list[str]] = defaultdict(list)
        self._gangs: dict[str, list[str]] = defaultdict(list)
        self._has_chosen = False

    @cached_property
    def chooser(self) -> Chooser:
        self._has_chosen = True
        return Chooser(self._situation)

    @cached_property
    def purchases(self) -> Purchases:
        purchases = Purchases.after(self._situation)
        purchases.limits.close_static_pools(self._situation.settings)
        return replace(purchases, zones=self._placer.zones)

    def record(self, choice: Choice, placed: Iterable[tuple[Pod, int]], gang: str = "") -> None:
        """Note a choice that is in `purchases` already, and the pods that it gave room."""
        self._chosen_by = choice.chosen_by | self._chosen_by
        self.bought |= {row: offering.group for row, offering in choice.estimate.nodes.items()}
        for group in choice.chosen_by if gang else ():
            self._gangs[group].append(gang)
        for pod, row in placed:
            if row in self.bought:
                self._served[self.bought[row]].append(pod.key)
                self._placer.reasons.pop(pod.key, None)

    def result(self) -> list[Grow]:
        added = self.purchases.added if self._has_chosen else {}
        return [self._grow(group, nodes) for group, nodes in added.items()]

    def warnings(self) -> list[str]:
        if not self._has_chosen:
            return []
        return self.chooser.warnings + daemon_warnings(self._situation, self.purchases.added)

    def _grow(self, group_id: str, nodes: int) -> Grow:
        group, pods = self._situation.fleet.groups[group_id], tuple(self._served[group_id])
        reason: Reason = reasons.BelowMinSize(group.min_size)
        if gangs := self._gangs[group_id]:
            reason = reasons.GangsNeedRoom(len(gangs), gangs[0], len(pods), self._chosen_by[group_id])
        elif pods:
            kind = reasons.PodsHaveNotice if all(map(self._has_notice, pods)) else reasons.PodsNeedRoom
            if not (existing := [key for key in pods if not self._is_uncreated(key)]):
                kind = reasons.PodsAreExpected
            reason = kind(len(pods), (existing or pods)[0], self._chosen_by[group_id])
        return Grow(group_id, group.target, nodes, reason, pods, atomic=bool(gangs))

    def _has_notice(self, key: str) -> bool:
        pod = self._situation.snapshot.pods.get(key)
        return pod is not None and pod.node in self._situation.fleet.notices

    def _is_uncreated(self, key: str) -> bool:
        snapshot = self._situation.snapshot
        return key in snapshot.virtual and snapshot.virtual[key].owner in snapshot.growing
