"""All or nothing: a gang takes room, and buys nodes, only if its minimum can be met."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import groupby

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.model import Gang, GangOutcome, GangState, OutOfTime, Role, Situation
from autoscaler.planning.provisioning.choices import SLICE_TIME, Choice
from autoscaler.planning.provisioning.estimate import Estimate
from autoscaler.planning.provisioning.gangs.recovery import recover
from autoscaler.planning.provisioning.gangs.retries import group_to_retry, set_aside, sparing_others
from autoscaler.planning.provisioning.gangs.room import GangRoom
from autoscaler.planning.provisioning.gangs.search import GangSearch, Shared, missing, smallest_minimum
from autoscaler.planning.provisioning.gangs.trials import Trial
from autoscaler.planning.provisioning.orders import Orders
from autoscaler.planning.provisioning.placer import PendingPodPlacer
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import batches, settle_all

# How long the solver may search, for all gangs together.
_SOLVING_TIME = 1


class GangPlacer:
    """Gives gangs room in the plan's simulation, each wholly or not at all, and records what came of each."""

    def __init__(
        self, situation: Situation, placer: PendingPodPlacer, orders: Orders, gangs: Sequence[Gang]
    ) -> None:
        self._situation, self._sim, self._placer, self._orders = situation, situation.sim, placer, orders
        waiting = [*(pod for gang in gangs for pod in gang.pods), *placer.waiting]
        room = GangRoom(situation, placer, waiting)
        self._shared = Shared(situation, placer, orders, room, _SOLVING_TIME / len(gangs))
        self.outcomes: dict[str, GangOutcome] = {}
        self._rest: list[tuple[Gang, int | None]] = []
        """The pods beyond each minimum that is met, with a row of that minimum."""
        self._given: dict[str, Counter[str]] = defaultdict(Counter)  # by queue, what this plan's pods take
        self._hopeless: dict[Hashable, reasons.GangShort] = {}
        with self._expendable_pods_in_place():
            usable = (self._without_held_back(gang) for gang in gangs if not gang.blocker)
            whole = [
                each for each in usable if each.minimum and not missing(each, {p.key for p in each.pods})
            ]
            placer.planned.send(recover(self._shared, whole))

    def place(self, gangs: list[Gang], *, until_one_buys: bool = False) -> list[Gang]:
        """Returns those that are left."""
        with self._expendable_pods_in_place():
            for index, gang in enumerate(gangs):
                if not self._place(gang, may_order=not until_one_buys):
                    return gangs[index:]
        return []

    def place_the_rest(self) -> None:
        """The pods beyond the minimums are ordinary ones, but keep to their gang's domain and quota."""
        for gang, near in self._rest:
            pods = [pod for pod in gang.pods if self._take_quota(gang, pod)]
            if gang.topology_key and pods:
                with self._expendable_pods_in_place():
                    self._place_some(replace(gang, pods=pods), near)
            else:
                self._placer.enqueue(pods)
        self._rest.clear()

    def _place(self, whole: Gang, *, may_order: bool) -> bool:
        """Returns False, and does nothing, if it would buy or take others' new nodes, and may not yet."""
        gang = self._without_held_back(whole)
        if (
            obstacle := gang.blocker
            or self._held_back(whole, gang)
            or self._over_quota(gang, smallest_minimum(gang))
        ):
            self._refuse(whole, missing(gang, {pod.key for pod in gang.pods}), obstacle)
            return True
        found = self._search(gang) if missing(gang, set()) else None
        if isinstance(found, tuple):
            self._refuse(whole, *found)
            return True
        if found and not may_order and (found.bought or self._shared.room.takes_from_others(found.placed)):
            return False
        if found and (group := group_to_retry(self._situation, gang, found)):
            found = sparing_others(self._shared, gang, found, group, self._out_of_time)
            if found.buys.keys() - {group}:
                self.outcomes[gang.key] = self._outcome(whole, self._retry(gang, found, group), found)
                return True
        placed = self._commit(gang, found) if found else []
        self._spend(gang, (pod for pod, _ in placed))
        keys, near = {pod.key for pod, _ in placed}, placed[0][1] if placed else None
        rest = replace(gang, pods=[pod for pod in gang.pods if pod.key not in keys])
        if rest.pods and gang.may_buy:
            self._rest.append((rest, near))
        elif rest.pods:
            placed += self._place_some(rest, near)
            placed += self._place_on_unhealthy_nodes(rest, {pod.key for pod, _ in placed})
        self.outcomes[gang.key] = self._outcome(whole, placed, found)
        return True

    def _search(self, gang: Gang) -> Trial | tuple[int, Reason]:
        """A trial that meets its minimum, or else by how many pods it is short, and why."""
        if known := self._hopeless.get(likeness := self._likeness(gang)):
            return known.short, replace(known, gang=gang.key)
        search = GangSearch(self._shared, gang)
        if found := search.without_buying():
            return found
        if gang.may_buy:
            if node := self._shared.room.counted_twice(search.everyone):
                return search.short, reasons.AwaitsGroupOfNode(node)
            if not self._out_of_time() and (found := search.by_buying(self._out_of_time)):
                return found
            if self._out_of_time():
                return search.short, reasons.WorkLimitReached()
        self._hopeless[likeness] = search.reason
        return search.short, search.reason

    @cached_property
    def _out_of_time(self) -> OutOfTime:
        return self._orders.chooser.limit(SLICE_TIME)

    def _likeness(self, gang: Gang) -> Hashable:
        """Equal for gangs that fail alike, as long as no other has been given room in between."""
        if gang.roles or any(pod.claims or pod.disks or pod.device_claims for pod in gang.pods):
            return gang.key
        pods = frozenset(Counter(map(self._situation.snapshot.classes.of, gang.pods)).items())
        terms = gang.minimum, gang.topology_key, gang.topology_value, gang.may_buy, frozenset(gang.avoid)
        return pods, terms, self._sim.mark()

    def _without_held_back(self, gang: Gang) -> Gang:
        """Without the pods that may not buy. One that its scheduler has nominated has room already."""
        held = {pod.key: why for pod in gang.pods if (why := self._placer.held_back.get(pod.key))}
        if not held:
            return gang
        nominated = {key for key, why in held.items() if isinstance(why, reasons.Nominated)}
        roles = [Role(role.pods, max(0, role.minimum - len(role.pods & nominated))) for role in gang.roles]
        pods = [pod for pod in gang.pods if pod.key not in held]
        return replace(gang, pods=pods, minimum=max(0, gang.minimum - len(nominated)), roles=roles)

    def _held_back(self, whole: Gang, gang: Gang) -> Reason | None:
        if short := missing(whole, {pod.key for pod in whole.pods}):
            return reasons.TooFewMembers(gang.key, short)
        if short := missing(gang, {pod.key for pod in gang.pods}):
            held = filter(None, (self._placer.held_back.get(pod.key) for pod in whole.pods))
            cause = next(why for why in held if not isinstance(why, reasons.Nominated))
            return reasons.GangShort(gang.key, short, "", cause)
        return None

    def _over_quota(self, gang: Gang, pods: Sequence[Pod]) -> Reason | None:
        for quota in gang.quotas:
            for name, left in quota.left.items():
                asked = sum(pod.shape.amounts.get(name, 0) for pod in pods)
                if asked and asked + self._given[quota.queue][name] > left:
                    return reasons.QueueIsFull(gang.key, quota.queue, name)
        return None

    def _spend(self, gang: Gang, pods: Iterable[Pod]) -> None:
        for pod in pods if gang.quotas else ():
            for quota in gang.quotas:
                self._given[quota.queue].update(pod.shape.amounts)

    def _take_quota(self, gang: Gang, pod: Pod) -> bool:
        if full := self._over_quota(gang, [pod]):
            self._explain([pod], full)
        else:
            self._spend(gang, [pod])
        return not full

    def _place_some(self, gang: Gang, near: int | None) -> list[tuple[Pod, int]]:
        search = GangSearch(self._shared, replace(gang, minimum=len(gang.pods), roles=()))
        trial, cause = search.as_many_as_fit(near)
        self._explain((pod for batch in trial.left for pod in batch.pods), cause)
        return self._commit(gang, trial, whole=False)

    def _place_on_unhealthy_nodes(self, gang: Gang, placed: set[str]) -> list[tuple[Pod, int]]:
        """A booking buys nothing, so it keeps the only room where the scheduler would put its pods."""
        if not (rows := self._placer.unhealthy):
            return []
        left = batches(self._sim, (pod for pod in gang.pods if pod.key not in placed))
        return settle_all(left, np.array(rows, np.int64))

    def _retry(self, gang: Gang, trial: Trial, group: str) -> list[tuple[Pod, int]]:
        """Commit a trial without the nodes that it buys of other groups. Pods beyond the minimum wait too."""
        self._spend(gang, (pod for pod, _ in trial.placed))
        self._explain(gang.pods, reasons.AwaitsNode(group))
        for offering in trial.keep_purchases_of(group):
            set_aside(self._orders.purchases, offering)
        return self._commit(gang, trial)

    def _commit(self, gang: Gang, trial: Trial, *, whole: bool = True) -> list[tuple[Pod, int]]:
        """Do a trial again, for good. Returns the pods with their rows."""
        sim, placer, nodes = self._sim, self._placer, sorted((trial.unzoned | trial.bought).items())
        rows = {row: self._situation.upcoming.add(offering)[0] for row, offering in nodes}
        placed = [(pod, rows.get(row, row)) for pod, row in trial.placed]
        for _, run in groupby(placed, lambda each: self._situation.snapshot.classes.of(each[0])):
            sim.place(*zip(*run, strict=True))
        for pod, row in placed:
            if row in self._shared.room.tainted:
                placer.take_back(row, pod)
        placer.explain(placed)
        placer.count_unzoned(trial.unzoned.values())
        for offering in trial.bought.values():
            self._orders.purchases.add(offering)
        bought = Estimate({rows[row]: offering for row, offering in trial.bought.items()})
        self._orders.record(Choice(bought, trial.chosen_by), placed, gang.key if whole else "")
        return placed

    def _outcome(self, gang: Gang, placed: list[tuple[Pod, int]], trial: Trial | None) -> GangOutcome:
        upcoming, used = self._situation.upcoming.groups, sorted({row for _, row in placed})
        buys = trial.buys if trial else Counter[str]()
        awaits = Counter(upcoming[row] for row in used if row in upcoming) - buys
        state = GangState.BUYS if buys else GangState.AWAITS_NODES if awaits else GangState.HAS_ROOM
        nodes = [self._sim.node(row).name for row in used if row not in upcoming]
        rows = {pod.key: row for pod, row in placed}
        return GangOutcome(gang=gang, state=state, rows=rows, nodes=nodes, awaits=awaits, buys=buys)

    def _refuse(self, gang: Gang, short: int, reason: Reason) -> None:
        self.outcomes[gang.key] = GangOutcome(gang=gang, state=GangState.SHORT, short=short, reason=reason)
        self._explain((pod for pod in gang.pods if pod.key not in self._placer.held_back), reason)

    def _explain(self, pods: Iterable[Pod], reason: Reason) -> None:
        self._placer.reasons |= {pod.key: reason for pod in pods if pod.unschedulable}

    @contextmanager
    def _expendable_pods_in_place(self) -> Iterator[None]:
        """A gang's scheduler may never preempt, so it cannot count on their room."""
        for pod, row in self._placer.dropped:
            self._sim.place([pod], [row], with_devices=False)
        yield
        for pod, row in self._placer.dropped:
            self._sim.unplace(pod, row, with_devices=False)
