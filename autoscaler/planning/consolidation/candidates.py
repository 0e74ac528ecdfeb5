"""The nodes that consolidation may take away."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.nodes import Node
from autoscaler.planning import reasons
from autoscaler.planning.config import Pool
from autoscaler.planning.consolidation import reasons as why
from autoscaler.planning.consolidation.tenancy import expected_pods, tenancies
from autoscaler.planning.drainability import blockers
from autoscaler.planning.fleet import Group, NodeState, Source
from autoscaler.planning.limits import is_leaving
from autoscaler.planning.plan import Plan
from autoscaler.planning.reasons import Reason
from autoscaler.planning.scale_down import cooldown
from autoscaler.planning.situation import Situation
from autoscaler.planning.unneeded import exemption
from autoscaler.planning.utilisation import Meter

_NOMINATION_TIME = 20
_WIDE_CHANGE, _CALMING_TIME = 0.25, 60


@dataclass(frozen=True, slots=True, eq=False)
class Resident:
    """A ready node of a pool, that is not on its way out."""

    node: Node
    row: int
    group: Group
    pool: Pool
    price: float
    estimated: bool
    spot: bool
    pods: int
    """How many would have to move."""
    cost: float
    """Of disturbing them."""

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def zone(self) -> str | None:
        return self.node.labels.get(ZONE)


class Census:
    """Reads no pod of a node that has not changed, until that node is about to be tried."""

    def __init__(self, situation: Situation, plan: Plan, pools: Mapping[str, Pool]) -> None:
        self._situation, self._plan, self.pools = situation, plan, pools
        fleet, nodes, now = situation.fleet, situation.snapshot.nodes, situation.now
        names = [
            name
            for group in pools
            for name in fleet.groups[group].nodes
            if fleet.states[name] is NodeState.READY and not is_leaving(situation, nodes[name])
        ]
        progress, self._expected = plan.memory.consolidation, expected_pods(situation)
        self._tenancies = tenancies(situation, names)
        self._nominated = {
            name: at for name, at in progress.nominated_at.items() if now - at < _NOMINATION_TIME
        }
        self._nominated |= {
            n: now for n, pods in self._expected.items() if any(p.unschedulable for p in pods)
        }
        plan.memory = replace(
            plan.memory,
            consolidation=replace(progress, tenancies=self._tenancies, nominated_at=self._nominated),
        )
        self.receiving = {
            n for n, pods in self._expected.items() if any(p.node in fleet.leaving for p in pods)
        }
        """The nodes that pods of departing nodes are bound for."""
        self._brakes = {group: self._brake(fleet.groups[group]) for group in pools}
        self._blockers: dict[Resident, Reason | None] = {}
        self.residents = {name: self._resident(name) for name in names}
        self.barred = {name: r for name, each in self.residents.items() if (r := self._screen(each))}
        """Why each that is no candidate is none, as far as its pods have been read."""
        self._let_pools_calm_down()
        self.candidates = sorted(
            (each for name, each in self.residents.items() if name not in self.barred),
            key=lambda each: (each.cost, each.name),
        )

    def drainable(self, candidate: Resident) -> bool:
        if candidate not in self._blockers:
            found = self._blockers[candidate] = next(
                iter(obstacles(self._situation, candidate.name, candidate.pool)), None
            )
            if found:
                self.barred[candidate.name] = found
        return self._blockers[candidate] is None

    def toll(self, each: Resident) -> float:
        """What moving a node's pods is reckoned to cost: a share of what as many cost in its pool."""
        (price, pods), pool = self._totals, each.pool
        return pool.saving_threshold * each.pods * price[pool.name] / max(pods[pool.name], 1)

    @cached_property
    def pods_by_zone(self) -> Counter[tuple[str, str | None]]:
        """By pool and zone."""
        pods: Counter[tuple[str, str | None]] = Counter()
        for each in self.residents.values():
            pods[each.pool.name, each.zone] += each.pods
        return pods

    @cached_property
    def _totals(self) -> tuple[dict[str, float], Counter[str]]:
        price = {pool.name: 0.0 for pool in self.pools.values()}
        pods: Counter[str] = Counter()
        for each in self.residents.values():
            price[each.pool.name] += each.price
            pods[each.pool.name] += each.pods
        return price, pods

    @cached_property
    def _meter(self) -> Meter:
        return Meter(self._situation)

    def _let_pools_calm_down(self) -> None:
        """Right after a wide change, the nodes that it spared would be emptied onto those that go next."""
        now, progress, stirred = self._situation.now, self._plan.memory.consolidation, {}
        sizes = Counter(each.pool.name for each in self.residents.values())
        changed = Counter(
            self.residents[name].pool.name
            for name, reason in self.barred.items()
            if isinstance(reason, why.RecentlyChanged)
        )
        for pool, nodes in changed.items():
            if nodes >= _WIDE_CHANGE * sizes[pool]:
                stirred[pool] = progress.stirred_at.get(pool, now)
        for name, each in self.residents.items() if stirred else ():
            since = stirred.get(each.pool.name, -math.inf)
            if (
                each.pods
                and each.pool.saving_threshold
                and now - since < max(self._wait(each), _CALMING_TIME)
            ):
                self.barred.setdefault(name, why.PoolInFlux(each.pool.name))
        self._plan.memory = replace(self._plan.memory, consolidation=replace(progress, stirred_at=stirred))

    @staticmethod
    def _wait(each: Resident) -> float:
        return each.group.options.scale_down_unneeded_time if each.pool.wait is None else each.pool.wait

    def _resident(self, name: str) -> Resident:
        fleet, snapshot = self._situation.fleet, self._situation.snapshot
        node, group, tenancy = snapshot.nodes[name], fleet.members[name].group_id, self._tenancies[name]
        pool, price = self.pools[group], fleet.prices[name]
        life_left = min(max(1 - (self._situation.now - node.created) / pool.lifetime, 0), 1)
        return Resident(
            node,
            snapshot.rows[name],
            fleet.groups[group],
            pool,
            price.hourly,
            price.source is Source.ESTIMATE,
            name in fleet.spot_nodes,
            tenancy.movable,
            tenancy.cost * life_left,
        )

    def _brake(self, group: Group) -> Reason | None:
        pool = self.pools[group.id]
        if pool.wait == math.inf:
            return why.NeverConsolidated(pool.name)
        eager = pool.wait is not None
        return group.cannot_shrink or cooldown(self._situation, self._plan, group.id, only_failures=eager)

    def _screen(self, each: Resident) -> Reason | None:
        name, pool = each.name, each.pool
        if reason := exemption(self._situation, each.node) or self._brakes[each.group.id]:
            return reason
        if each.pods and pool.policy == "WhenEmpty":
            return why.NotEmpty(pool.name)
        if name in self._nominated or name in self._expected:
            return why.ExpectsPods()
        left = self._tenancies[name].since + self._wait(each) - self._situation.now
        return self._too_busy(each) or (why.RecentlyChanged(left) if left > 0 else None)

    def _too_busy(self, each: Resident) -> Reason | None:
        """The flags' thresholds are for plain scale-down, but one that a group sets for itself holds."""
        options, usual, threshold = (
            each.group.options,
            self._situation.settings.groups,
            each.pool.utilization_threshold,
        )
        own = {
            options.scale_down_utilization_threshold != usual.scale_down_utilization_threshold,
            options.scale_down_gpu_utilization_threshold != usual.scale_down_gpu_utilization_threshold,
        }
        if (threshold is None and not any(own)) or (used := self._meter.read(each.node, options)) is None:
            return None
        threshold = used.threshold if threshold is None else threshold
        return reasons.InUse(used.resource, used.share, threshold) if used.share > threshold else None


def obstacles(situation: Situation, name: str, pool: Pool) -> Iterable[Reason]:
    """The drain rules, as the pool has loosened them."""
    allow, pods = pool.allow, situation.snapshot.pods_on(name)
    for reason in blockers(situation, pods):
        match reason:
            case reasons.NoController(pod=key):
                waived = allow.evict_ownerless_pods and not situation.snapshot.pods[key].traits.owner_kind
            case reasons.LocalStorage():
                waived = allow.evict_local_storage_pods
            case reasons.SystemPod():
                waived = allow.evict_system_pods
            case _:
                waived = False
        if not waived:
            yield reason
    for pod in () if allow.evict_job_pods else filter(situation.must_move, pods):
        if pod.traits.owner_kind == "Job" and pod.traits.safe_to_evict != "true":
            yield why.JobRunning(pod.key)
