"""How much of each workload runs on each spot type, whose machines an interruption takes together."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from autoscaler.cluster.pods import Pod
from autoscaler.planning.model.offerings import Offering
from autoscaler.planning.model.situation import Situation

Owner = tuple[str, str, str]


@dataclass
class Tally:
    """Some workloads' pods: how many there are, and how many are on each spot type."""

    totals: Counter[Owner]
    by_type: dict[Owner, Counter[str]]

    def half(self, owner: Owner) -> float:
        """The most that one type should have. Pods that are not counted have no such limit."""
        return math.ceil(self.totals[owner] / 2) if owner in self.by_type else math.inf

    def crowded_by(self, pods: Iterable[Pod]) -> set[str]:
        """The types that have some of a workload, and with these pods would have over half."""
        more = Counter(pod.owner for pod in pods)
        return {
            machine_type
            for owner in more.keys() & self.by_type.keys()
            for machine_type, there in self.by_type[owner].items()
            if there and there + more[owner] > self.half(owner)
        }

    def excess(self) -> float:
        """How many pods the types have beyond half of their workloads."""
        counts = ((owner, pods) for owner, each in self.by_type.items() for pods in each.values())
        return sum(max(pods - self.half(owner), 0) for owner, pods in counts)

    def add(self, placed: Iterable[tuple[Pod, Offering]]) -> None:
        for pod, offering in placed:
            if offering.spot and (counts := self.by_type.get(pod.owner)) is not None:
                counts[offering.machine_type] += 1


class SpotShares:
    """One plan's count of the pods on the spot nodes of the pools that have a pattern."""

    def __init__(self, situation: Situation) -> None:
        self._situation, self._groups = situation, situation.fleet.groups
        self._costs = {pool.name: pool.spot_spread_cost for pool in situation.settings.config.pools}

    def extra_cost(self, offering: Offering) -> float:
        """The share of its price that spreading may add. It is 0 for an offering that is not spread."""
        origin = self._groups[offering.group].origin
        return self._costs.get(origin.pool, 0) if origin and offering.spot else 0

    @cached_property
    def nodes(self) -> Mapping[str, Offering]:
        """By name, those that count."""
        offerings = filter(None, (group.offering() for group in self._groups.values() if group.nodes))
        return {name: o for o in offerings if self.extra_cost(o) for name in self._groups[o.group].nodes}

    def hosts(self, owner: Owner) -> Mapping[str, int]:
        """How many of its pods each of `nodes` has."""
        return self._hosts.get(owner, {})

    def tally(self, pods: Iterable[Pod]) -> Tally:
        """For the workloads of these pods, which are about to be placed and count towards no type.

        The pods that the plan has put on other nodes, or on upcoming ones, count there.
        """
        situation, own = self._situation, {pod.key: pod for pod in pods if pod.traits.owner_kind}
        totals = Counter(pod.owner for pod in own.values() if not pod.node)
        by_type: dict[Owner, Counter[str]] = {pod.owner: Counter() for pod in own.values()}
        for owner, counts in by_type.items():
            totals[owner] += situation.snapshot.bound_by_owner[owner]
            for name, there in self.hosts(owner).items():
                counts[self.nodes[name].machine_type] += there
        tally, sim = Tally(totals, by_type), situation.sim
        for pod in own.values():
            if pod.node in self.nodes and pod.node not in situation.fleet.notices:
                by_type[pod.owner][self.nodes[pod.node].machine_type] -= 1
        for row in set(sim.arrivals().values()) if situation.snapshot.unbound else ():
            group = situation.upcoming.groups.get(row)
            offering = self._groups[group].offering() if group else self.nodes.get(sim.node(row).name)
            planned = [pod for pod in sim.pods_on(row) if not pod.node and pod.owner in by_type]
            totals.update(pod.owner for pod in planned)
            tally.add((pod, offering) for pod in planned if offering)
        return tally

    @cached_property
    def _hosts(self) -> dict[Owner, Counter[str]]:
        hosts: dict[Owner, Counter[str]] = defaultdict(Counter)
        for name in self.nodes:
            for pod in self._situation.snapshot.pods_on(name):
                if pod.deleted is None:
                    hosts[pod.owner][name] += 1
        return hosts
