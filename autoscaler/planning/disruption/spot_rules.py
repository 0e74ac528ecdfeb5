"""What a command owes to commitments, which it must not leave unused, and to the spread of spot types."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.model import Offering, Placement, Situation, SpotShares, is_below, unused_savings
from autoscaler.scheduling.packing import Batch

# Purchases aim at half. Without some slack, no pod could then move from one type to another.
_MOST_ON_ONE_TYPE = 0.6


class SpotRules:
    """One plan's rules. It reads `bought`, by group, and the nodes `going`, as the plan adds to them."""

    def __init__(self, situation: Situation, bought: Mapping[str, int], going: Collection[str]) -> None:
        self._situation, self._fleet, self._bought = situation, situation.fleet, bought
        self._going, self._shares = going, SpotShares(situation)
        self._plans = situation.settings.config.savings_plans

    def is_committed(self, old: Collection[str], new: Sequence[Offering] = ()) -> bool:
        """Whether more of a reservation or a savings plan would be unused, with `new` in their place."""
        return any(map(self._is_reserved, old)) or self.newly_unused(old, new) > 0

    def newly_unused(
        self, old: Collection[str], new: Sequence[Offering], kept: Collection[str] = ()
    ) -> float:
        """How much more of the savings plans would be unused, which adds to the bill. It may be less.

        `kept` are the nodes that would go, were it not for this change.
        """
        if not self._plans:
            return 0
        before = unused_savings(self._situation, bought=self._bought, without={*self._going, *kept})
        bought = Counter(self._bought) + Counter(offering.group for offering in new)
        after = unused_savings(self._situation, bought=bought, without={*self._going, *old})
        return round(sum(after) - sum(before), 9)

    def prepaid(self, old: Collection[str], offerings: Sequence[Offering]) -> list[Offering]:
        """Those of which a savings plan would cover a whole node. None, if one covers `old` already."""
        unused = unused_savings(self._situation, bought=self._bought, without=self._going)
        plans = [(plan, left) for plan, left in zip(self._plans, unused, strict=True) if left]
        covered = [
            each
            for each in (offerings if plans else ())
            if not each.spot
            and any(not is_below(left, each.price.hourly) and plan.covers(each.node) for plan, left in plans)
        ]
        return [] if not covered or self.is_committed(old) else covered

    def stays_covered(self, old: Collection[str]) -> Callable[[Offering], bool]:
        """Tells of an offering whether what has paid for `old`, if anything, could pay for it too."""
        if not self.is_committed(old):
            return lambda _: True
        nodes = [
            each.node for name in old if (group := self._fleet.group_of(name)) for each in group.offerings
        ]
        plans = [plan for plan in self._plans if any(map(plan.covers, nodes))]
        return lambda each: not each.spot and all(plan.covers(each.node) for plan in plans)

    def wastes_commitment(self, old: Collection[str], placement: Placement) -> bool:
        """The pods of a reserved node may only go to another, and covered ones to no spot node."""
        hosts, new = placement.existing_nodes, placement.replacements
        if any(map(self._is_reserved, old)):
            return bool(new) or not all(map(self._is_reserved, hosts))
        uses_spot = any(each.spot for each in new) or not hosts.isdisjoint(self._fleet.spot_nodes)
        return uses_spot and self.is_committed(old, new)

    def least_crowded_first(self, offerings: list[Offering], left: Sequence[Batch]) -> list[Offering]:
        """If these pods would crowd the first one's type, another comes before it that costs little more."""
        if not (offerings and (extra := self._shares.extra_cost(offerings[0]))):
            return offerings
        pods = [pod for batch in left for pod in batch.pods]
        crowded, most = self._shares.tally(pods).crowded_by(pods), offerings[0].price.hourly * (1 + extra)
        near = (each for each in offerings if self._shares.extra_cost(each) and each.price.hourly <= most)
        return list(dict.fromkeys([*(each for each in near if each.machine_type not in crowded), *offerings]))

    def same_types(self, old: Collection[str], rows: Ints) -> Ints:
        """Those of these rows that are of the spot type of one of `old`."""
        nodes = self._shares.nodes
        if not (types := {nodes[name].machine_type for name in old if name in nodes}):
            return rows[:0]
        alike = [self._situation.snapshot.rows[name] for name in nodes if nodes[name].machine_type in types]
        return rows[np.isin(rows, alike)]

    def crowding(
        self, old: Collection[str], placement: Placement
    ) -> tuple[reasons.CrowdsSpotType, float] | None:
        """A workload that it would put more of on one spot type, and the saving that would be worth that."""
        snapshot, nodes, new = self._situation.snapshot, self._shares.nodes, placement.replacements
        if not (nodes or any(map(self._shares.extra_cost, new))):
            return None
        arriving: dict[tuple[str, str, str], list[Offering]] = defaultdict(list)
        for key, place in placement.destinations.items():
            to, pod = new[place] if isinstance(place, int) else nodes.get(place), snapshot.pods.get(key)
            if pod and pod.traits.owner_kind and to and self._shares.extra_cost(to):
                arriving[pod.owner].append(to)
        found = []
        for owner, hosts in arriving.items():
            before, after = Counter[str](), Counter(each.machine_type for each in hosts)
            for name, pods in self._shares.hosts(owner).items():
                before[nodes[name].machine_type] += pods
                after[nodes[name].machine_type] += 0 if name in old else pods
            total, ((machine_type, most),) = snapshot.bound_by_owner[owner], after.most_common(1)
            if most > max(*before.values(), math.ceil(total / 2), _MOST_ON_ONE_TYPE * total):
                price = sum(self._fleet.prices[name].hourly for name in {*old, *self._shares.hosts(owner)})
                reason = reasons.CrowdsSpotType(
                    f"{owner[1]} {owner[0]}/{owner[2]}", machine_type, most, total
                )
                found.append((reason, price * self._shares.extra_cost(hosts[0])))
        return max(found, key=lambda each: each[1], default=None)

    def _is_reserved(self, name: str) -> bool:
        return bool((group := self._fleet.group_of(name)) and group.reserved)
