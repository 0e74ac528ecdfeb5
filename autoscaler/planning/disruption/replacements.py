"""The offerings that may replace some nodes, whatever they cost."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cache, cached_property
from itertools import compress

import numpy as np

from autoscaler.cluster import keys
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate, Candidates, Nodes
from autoscaler.planning.disruption.spot_rules import SpotRules
from autoscaler.planning.model import Offering, Purchases, Situation
from autoscaler.planning.provisioning import contenders, expander_of
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import Batch, settle_all

Suits = Callable[[Offering], bool] | None
_MOST_REPLACEMENTS = 8
_DEARER = 1.5


class Replacements:
    """What can be bought now, and the pools' rules on what may take a node's place."""

    def __init__(
        self,
        situation: Situation,
        candidates: Candidates,
        purchases: Purchases,
        paused: Mapping[str, Reason],
        going: Collection[str],
    ) -> None:
        """`paused` has the groups that are not to replace any node."""
        self._paused = paused
        self._situation = situation
        self._candidates = candidates
        self.purchases = purchases
        fleet = situation.fleet
        offerings = filter(None, (group.offering() for group in fleet.groups.values()))
        available = (each for each in offerings if not self.blocker(each))
        self._offerings = sorted(
            available, key=lambda e: (e.price.hourly, purchases.would_create(e.group), e.group)
        )
        self.spot = SpotRules(situation, purchases.added, going)
        self._reaches: dict[frozenset[str] | None, list[Offering]] = {}
        self._rooms: dict[frozenset[str] | None, Ints] = {}
        self._free: dict[Offering, Ints] = {}

    def blocker(self, offering: Offering) -> Reason | None:
        unavailable = self._situation.fleet.unavailable(offering) or self._paused.get(offering.group)
        return unavailable or self.purchases.blocker(offering)

    def choose(
        self, old: Candidate, suits: Suits, own_only: bool, can_wait: bool, left: list[Batch]
    ) -> list[Offering] | Reason:
        """Those that may replace `old` and hold the pods `left`: by priority, and then cheapest first.

        Its own wins a tie. If none holds them all, it gives the one of which several cost least. A method
        that gives `suits` answers for whether spot does, and each zone. A node that `can_wait` for its own
        group gets nothing much dearer.
        """
        own, switch_for = old.group.offering(), self.switch_for([old], left, chosen=suits is not None)
        allowed = [each for each in self._of_pools([old]) if each is own or not own_only]
        allowed = [each for each in allowed if not (switch_for(each) or self.purchases.blocker(each))]
        allowed = [each for each in allowed if suits is None or suits(each)]
        most = dict.fromkeys(allowed, math.inf)
        is_closed = old.group.origin and old.group.status.cannot_grow  # then to wait for it is in vain
        if can_wait and own and not is_closed and self.holds(own, left):
            price, rank = _DEARER * max(own.price.hourly, old.price.hourly), self._priority(own.group)
            most |= {each: price for each in allowed if self._priority(each.group) <= rank}
        asked = _asked(left)
        holding = list(filter(self.holder(left), (e for e in allowed if (self.free(e) >= asked).all())))
        # `minValues` counts the dear ones too: it asks what could hold the pods, whatever is bought.
        shortfall = too_little_choice([old], holding) if holding and not own_only else None
        offerings = [] if shortfall else [each for each in holding if each.price.hourly <= most[each]]
        stays_covered = self.spot.stays_covered([old.name])
        if not left:  # no pod keeps the zones even
            offerings.sort(key=lambda each: old.zone not in self.zones(each))
        offerings.sort(key=lambda e: (*self._rank(e), not stays_covered(e), e.price.hourly, e is not own))
        offerings = self.spot.least_crowded_first(offerings, left)
        if not offerings:
            cheap = [each for each in allowed if each.price.hourly <= most[each]]
            counts_values = bool(old.pool.least_values) and not own_only
            tried = allowed if counts_values else self.worth_trying(cheap, left)
            needed = {each: 1 if each in holding else self._how_many(each, left) for each in tried}
            costs = {each: n * each.price.hourly for each, n in needed.items() if n and n > 1}
            affordable = (each for each in costs if costs[each] <= most[each])
            for each in sorted(affordable, key=lambda each: (*self._rank(each), costs[each])):
                rivals = [other for other, n in needed.items() if n and n <= (needed[each] or 0)]
                if not (counts_values and (shortfall := too_little_choice([old], rivals))):
                    return [each]
        if offerings or shortfall:
            return shortfall or offerings
        if suits and own and not suits(own):  # then what holds its own group explains nothing
            own = None
        if is_closed and not (own_only or suits):
            blocker = self._blocker_of_its_pool(old, left)
        else:
            blocker = self.blocker(own) if own else None
        if not left:
            return blocker or reasons.AtMinSize(old.group.min_size)
        return blocker or reasons.NoReplacementFits(left[0].pods[0].key)

    def _blocker_of_its_pool(self, old: Candidate, left: Sequence[Batch]) -> Reason | None:
        """What holds the cheapest offering that could take these pods. If none could, what holds its own."""
        pools, switch_for, holds = self._candidates.pools, self.switch_for([old], left), self.holder(left)
        groups = (g for g in self._situation.fleet.groups.values() if not g.status.cannot_grow)
        offerings = filter(None, (g.offering() for g in groups if pools[g.id].name == old.pool.name))
        asked = _asked(left)
        for each in sorted(offerings, key=lambda e: (e.price.hourly, e.group)):
            blocker = self.blocker(each)
            if blocker and not switch_for(each) and (self.free(each) >= asked).all() and holds(each):
                return blocker
        return old.group.cannot_grow

    def free(self, offering: Offering) -> Ints:
        """What a new node leaves for pods."""
        if offering not in self._free:
            self._free[offering] = self._situation.sim.free_when_new(offering.template_node).copy()
        return self._free[offering]

    def within_reach(self, old: Nodes) -> list[Offering]:
        """What may be bought to save money: nothing that rests after a notice, or takes a last group.

        Nor what could not be created: each try would taint a node. Cheapest first. Do not change the list.
        """
        if (pools := _pools(old)) not in self._reaches:
            groups, is_last = self._situation.fleet.groups, self.purchases.would_take_a_last_group
            rested = (each for each in self._of_pools(old) if groups[each.group].rests_since is None)
            likely = (each for each in rested if not groups[each.group].creation_failed)
            self._reaches[pools] = [each for each in likely if not is_last(each.group)]
        return self._reaches[pools]

    def _of_pools(self, old: Nodes) -> list[Offering]:
        """Those of their pools, unless the pools allow others."""
        if (names := _pools(old)) is None:
            return self._offerings
        return [each for each in self._offerings if self._candidates.pools[each.group].name in names]

    def large_enough(self, old: Nodes, left: Sequence[Batch]) -> list[Offering]:
        return self.with_room_for(old, _asked(left))

    def with_room_for(self, old: Nodes, asked: Ints | int) -> list[Offering]:
        """Of those within reach."""
        if not (offerings := self.within_reach(old)):
            return []
        if (pools := _pools(old)) not in self._rooms:
            self._rooms[pools] = np.array(list(map(self.free, offerings)))
        return list(compress(offerings, np.asarray((self._rooms[pools] >= asked).all(axis=1)).tolist()))

    def worth_trying(self, offerings: Sequence[Offering], left: Sequence[Batch]) -> list[Offering]:
        """Without those of created groups that another of the same rank dominates for these pods."""
        created = defaultdict(list)
        for each in offerings:
            if self.purchases.groups[each.group].origin:
                created[self._rank(each)].append([each])
        kept = {
            f[0]
            for own in created.values()
            for f in contenders(self._situation.sim, own, left, self.purchases)
        }
        return [each for each in offerings if each in kept or not self.purchases.groups[each.group].origin]

    def holder(self, left: Sequence[Batch]) -> Callable[[Offering], bool]:
        """`holds`, for offerings that have the room for these pods. It tries only one of each kind."""
        kinds, known = self._situation.fleet.kinds, dict[Hashable, bool]()
        mounts = any(batch.demand.volumes.own or batch.demand.volumes.shared for batch in left)

        def holds(offering: Offering) -> bool:
            limits = offering.template_node.attach_limits.items() if mounts else ()
            if (kind := (kinds.get(offering.group, offering), *limits)) not in known:
                known[kind] = self.holds(offering, left)
            return known[kind]

        return holds

    def _rank(self, offering: Offering) -> tuple[bool, float]:
        is_resting = self._situation.fleet.groups[offering.group].rests_since is not None
        return is_resting, -self._priority(offering.group)

    def _how_many(self, offering: Offering, left: Sequence[Batch]) -> int | None:
        """The fewest of its nodes that hold these pods, if so many may be bought."""
        purchases, pods = self.purchases.copy(), sum(len(batch.pods) for batch in left)
        asked = _asked(left)
        for nodes in range(1, min(pods, _MOST_REPLACEMENTS) + 1):
            if purchases.blocker(offering):
                break
            purchases.add(offering)
            if (
                nodes > 1
                and (self.free(offering) * nodes >= asked).all()
                and self.holds(offering, left, nodes)
            ):
                return nodes
        return None

    def holds(self, offering: Offering, left: Sequence[Batch], nodes: int = 1) -> bool:
        """In whichever zone they come."""
        sim = self._situation.sim
        for outcome in self._situation.fleet.outcomes(offering):
            trying = [Batch(batch.demand, batch.pods) for batch in left]
            with sim.trial():
                settle_all(trying, np.array(sim.add_nodes(outcome.template_node, nodes)))
            if any(batch.pods for batch in trying):
                return False
        return True

    def zones(self, offering: Offering) -> set[str | None]:
        return {outcome.zone for outcome in self._situation.fleet.outcomes(offering)}

    def switch_for(
        self, old: Nodes, left: Sequence[Batch] = (), *, chosen: bool = False
    ) -> Callable[[Offering], str | None]:
        """Gives the key of `allow` that an offering lacks, to replace `old` and take the pods `left`.

        One that a method has `chosen` needs none to be spot, or to be in another zone.
        """
        is_on_demand = not chosen and any(
            not (each.spot or each.pool.allow.on_demand_to_spot) for each in old
        )
        archs = {each.node.labels.get(keys.ARCH) for each in old if not each.pool.allow.other_architecture}
        priorities = [self._priority(each.group.id) for each in old if not each.pool.allow.lower_priority]
        moved = Counter(pod.node for batch in left for pod in batch.pods if not chosen)

        def switch(offering: Offering) -> str | None:
            if is_on_demand and offering.spot:
                return "onDemandToSpot"
            if archs - {None, offering.node.labels.get(keys.ARCH)}:
                return "otherArchitecture"
            if priorities and self._priority(offering.group) < max(priorities):
                return "lowerPriority"
            return "worseZoneBalance" if moved and self._unbalances(old, moved, offering) else None

        return switch

    def _unbalances(self, old: Nodes, moved: Counter[str], offering: Offering) -> bool:
        """Whether a pool's pods would crowd more into some zones. `moved` counts them by old node.

        Crowding is the sum of the squares: from 6 and 2 pods (40), a change to 4 and 4 (32) is allowed.
        """
        zones = self.zones(offering)
        change: Counter[tuple[str, str | None]] = Counter()
        for each in old:
            # A cloud that chooses among zones keeps them even by itself.
            if not (each.pool.allow.worse_zone_balance or each.zone is None or zones & {each.zone, None}):
                change[each.pool.name, each.zone] -= moved[each.name]
                change[each.pool.name, min(zones, key=str)] += moved[each.name]
        if not change:
            return False
        before = self._candidates.pods_by_zone
        return sum((before[zone] + pods) ** 2 - before[zone] ** 2 for zone, pods in change.items()) > 0

    @cached_property
    def _priority(self) -> Callable[[str], float]:
        return cache(expander_of(self._situation).priority)


def _pools(old: Nodes) -> frozenset[str] | None:
    """The names of those that may replace them. None stands for all."""
    is_free = all(each.pool.allow.groups_outside_pool for each in old)
    return None if is_free else frozenset(each.pool.name for each in old)


def _asked(left: Sequence[Batch]) -> Ints | int:
    return sum(batch.demand.amounts * len(batch.pods) for batch in left)


def too_little_choice(old: Nodes, offerings: Sequence[Offering], spot_to_spot: bool = False) -> Reason | None:
    """Whether these offerings leave less choice than a pool asks for."""
    for pool in {each.pool.name: each.pool for each in old}.values():
        for label, required in pool.least_values.items():
            found = len({offering.node.labels.get(label) for offering in offerings} - {None})
            if found < required:
                return reasons.TooFewValues(label, required, found)
    if spot_to_spot and len(old) == 1 and len(offerings) < (required := old[0].pool.spot_to_spot_min_groups):
        return reasons.TooFewSpotGroups(required, len(offerings))
    return None
