"""The limits of the cluster and of pools, CapacityQuotas, the pace of scale-up, and the groups' maximums."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, GIB, MEMORY
from autoscaler.planning import reasons
from autoscaler.planning.model.fleet import Fleet, Group, NodeState
from autoscaler.planning.model.offerings import Offering
from autoscaler.planning.model.orders import Grow
from autoscaler.planning.model.shares import CORES, NODES, Shares, limit_name, pool_limit_name
from autoscaler.planning.model.situation import Situation
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import LimitSettings, Range, Settings, static_pools
from nodegroups import Origin

# Each purchase counts 1 towards these. They come last, so that a lasting limit is named before them.
_UNREAD, _PACE = "unread quotas", "nodes per scale-up"
# How old a read may be while its group still counts as readable.
_READ_AGE = 120
_SPENDING, _MILLIONTHS = "spending", 10**6
# The last groups that may be created are kept for pods that no other can take.
_KEPT_BACK = 0.2
AMPLE_ROOM = 500
"""A created group that may grow by so many nodes is solved for as if it had no maximum."""


@dataclass
class RemainingLimits:
    """How much of each limited thing may still be added, or removed. None stands for unknown."""

    left: dict[str, int | None]
    shares: Shares = field(default_factory=Shares)
    causes: dict[str, Reason] = field(default_factory=dict)
    """What to say of each limit that is not one of the cluster's."""

    @classmethod
    def to_grow(cls, situation: Situation) -> "RemainingLimits":
        settings = situation.settings
        quotas = situation.snapshot.capacity_quotas if settings.limits.capacity_quotas_enabled else {}
        limited = [pool for pool in settings.config.pools if pool.most]
        pool_of = cache(settings.config.pool_of) if limited else None
        limits = cls(
            {}, Shares(situation.fleet.gpu_label, quotas.values(), situation.published_gpus, pool_of)
        )
        totals = limits._totals(situation)
        for name, bounds in _ranges(settings.limits).items():
            limits.left[name] = max(0, bounds.most - totals[name])
        for quota in limits.shares.quotas:
            for resource, most in quota.limits.items():
                name = limit_name(quota, resource)
                limits._set(name, most - totals[name], reasons.QuotaReached(quota.name, resource))
        for pool in limited:
            for resource, most in pool.most.items():
                name = pool_limit_name(pool, resource)
                limits._set(name, most - totals[name], reasons.PoolLimitReached(pool.name, resource))
        if unreadable := situation.unreadable_quotas:
            limits._set(_UNREAD, 0, unreadable)
        if most := settings.limits.max_nodes_per_scaleup:
            ordered = sum(nodes for _, nodes in situation.recent_orders)
            limits._set(_PACE, most - ordered, reasons.ScaleUpLimited(most, settings.loop.scan_interval))
        return limits

    def close_static_pools(self, settings: Settings) -> None:
        """For what is bought for pods. Such a pool always has a limit on its nodes."""
        for pool, _ in static_pools(settings):
            self._set(pool_limit_name(pool, NODES), 0, reasons.PoolIsStatic(pool.name))

    def _set(self, name: str, left: int, cause: Reason) -> None:
        self.left[name], self.causes[name] = max(0, left), cause

    def _totals(self, situation: Situation) -> Counter[str]:
        """Of all nodes, and of the machines that have none yet."""
        fleet, nodes = situation.fleet, situation.machines
        totals: Counter[str] = Counter()
        shares = []
        for name, node in nodes.items():
            group = fleet.group_of(name)
            if self.shares.quotas and group and fleet.states[name] is NodeState.STARTING:
                # It may lack labels that it will have.
                likely = (each.node for each in group.offerings if node.labels.get(ZONE) in (None, each.zone))
                shares.append(self.shares.at_most(node, likely, group))
            else:
                shares.append(self.shares.of(node, group or _likely_group(node, fleet)))
        for amounts, alike in Counter(tuple(each.items()) for each in shares).items():  # few are distinct
            totals.update({name: amount * alike for name, amount in amounts})
        for node in fleet.vacancies:
            totals.update(self.shares.of(node, _likely_group(node, fleet)))
        unmanaged = [node for name, node in nodes.items() if name not in fleet.members]
        for group in fleet.groups.values():
            if (unregistered := group.target - len(group.nodes)) <= 0:
                continue
            share = self.share_of_next(group.offering(), group)
            if group.unreadable:  # those that have registered meanwhile are counted already
                arrived = [node for node in unmanaged if _came_unseen(node, group)][:unregistered]
                unmanaged = [node for node in unmanaged if node not in arrived]
                unregistered -= len(arrived)
            totals.update({name: amount * unregistered for name, amount in share.items()})
        return totals

    @classmethod
    def to_shrink(cls, situation: Situation) -> "RemainingLimits":
        limits = cls({}, Shares(situation.fleet.gpu_label, (), situation.published_gpus))
        minimums = {name: r.least for name, r in _ranges(situation.settings.limits).items() if r.least}
        if not minimums:
            return limits
        totals: Counter[str] = Counter()
        unknown = set()
        for name, node in situation.machines.items():
            if not situation.is_leaving(node):
                share = limits.share(node, situation.fleet.group_of(name))
                totals.update(share)
                unknown |= {key for key, amount in share.items() if key.endswith(" GPUs") and not amount}
        for name, least in minimums.items():
            limits.left[name] = None if name in unknown else max(0, totals[name] - least)
        return limits

    def share(self, node: Node, group: Group | None = None) -> dict[str, int]:
        """What one node counts for."""
        return self.shares.of(node, group)

    def share_of_next(self, offering: Offering | None, group: Group) -> dict[str, int]:
        """Likewise for a machine to come. A group of several zones may launch it in any of them."""
        others = (each.node for each in group.offerings)
        share = self.shares.at_most(offering.node, others, group) if offering else self.shares.of_unknown()
        return share | {name: 1 for name in (_UNREAD, _PACE) if name in self.left}

    def blocker(self, share: Mapping[str, int]) -> Reason | None:
        exceeded = self.exceeded(share)
        return self.causes.get(exceeded[0]) or reasons.LimitReached(exceeded[0]) if exceeded else None

    def blocker_in_place(self, node: Node, group: Group) -> Reason | None:
        """The quota that the group's next machine could pass, though it takes this node's place."""
        old, new = self.share(node, group), self.share_of_next(group.offering(), group)
        quotas = (name for name in new if name in self.causes and name != _PACE)
        return self.blocker({name: new[name] - old.get(name, 0) for name in quotas})

    def exceeded(self, share: Mapping[str, int]) -> list[str]:
        return [name for name in share if name in self.left and share[name] > (self.left[name] or 0)]

    def room_for(self, share: Mapping[str, int]) -> int:
        """How many such nodes are within all limits."""
        limited = (name for name, amount in share.items() if amount and name in self.left)
        return max(0, min(((self.left[name] or 0) // share[name] for name in limited), default=0))

    def take(self, share: Mapping[str, int]) -> None:
        for name, amount in share.items():
            if (left := self.left.get(name)) is not None:
                self.left[name] = left - amount

    def copy(self) -> "RemainingLimits":
        return replace(self, left=dict(self.left))


@dataclass
class Purchases:
    """The nodes chosen so far, and what the groups' maximums and the cluster's limits leave."""

    groups: Mapping[str, Group]
    limits: RemainingLimits
    zones: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    """How many nodes each group has in each zone."""
    added: Counter[str] = field(default_factory=Counter)  # by group
    _shares: dict[Offering, dict[str, int]] = field(default_factory=dict)
    new_groups: int = 0  # how many more may be created
    most_groups: int = 0
    begun: frozenset[str] = frozenset()  # the groups that count toward that already, though none is listed
    _cores: Counter[tuple[str, str]] = field(default_factory=Counter)  # of created groups, by pool and zone

    @classmethod
    def after(cls, situation: Situation, orders: Iterable[Grow] = ()) -> "Purchases":
        """With these orders made. Nodes that are leaving count until they are gone."""
        purchases = cls(situation.fleet.groups, RemainingLimits.to_grow(situation))
        purchases.new_groups = room_for_groups(situation.fleet, situation.settings)
        purchases.begun = situation.fleet.maybe_created.union(situation.fleet.unfinished)
        purchases.most_groups = situation.settings.config.created_groups.max
        for group in purchases.groups.values():
            if group.origin and group.target and (offering := group.offering()):
                purchases._count_cores(offering, group.target)
        for grow in orders:
            if offering := purchases.groups[grow.group].offering():
                for _ in range(grow.nodes):
                    purchases.add(offering)
        return purchases

    def size(self, group_id: str) -> int:
        return self.groups[group_id].target + self.added[group_id]

    def room(self, group_id: str) -> int:
        return self.groups[group_id].max_size - self.size(group_id)

    def blocker(self, offering: Offering) -> Reason | None:
        if self.size(offering.group) >= (max_size := self.groups[offering.group].max_size):
            return reasons.AtMaxSize(max_size)
        if self.new_groups <= 0 and self.would_create(offering.group):
            return reasons.TooManyGroups(self.most_groups)
        return self.limits.blocker(self.share(offering))

    def add(self, offering: Offering) -> None:
        self.new_groups -= self.would_create(offering.group)
        self._count_cores(offering, 1)
        self.added[offering.group] += 1
        self.zones[offering.group, offering.zone] += 1
        self.limits.take(self.share(offering))

    def share(self, offering: Offering) -> dict[str, int]:
        """What one node counts for in each limit."""
        if offering not in self._shares:
            self._shares[offering] = self.limits.share_of_next(offering, self.groups[offering.group])
            if _SPENDING in self.limits.left:
                price = self.groups[offering.group].offerings[0].price
                self._shares[offering][_SPENDING] = round(price.hourly * _MILLIONTHS)
        return self._shares[offering]

    def in_turn(self, offerings: Sequence[Offering]) -> list[Offering]:
        """Those that may be bought: the smallest group first, and in a group the emptiest zone.

        Created groups go by the zone where their pool has the fewest cores.
        """
        allowed = (offering for offering in offerings if not self.blocker(offering))
        return sorted(allowed, key=self._turn)

    def copy(self) -> "Purchases":
        zones, added, cores = self.zones.copy(), self.added.copy(), self._cores.copy()
        return replace(self, limits=self.limits.copy(), zones=zones, added=added, _cores=cores)

    def spending_at_most(self, hourly: float) -> "Purchases":
        """A copy that also limits the price of all that is added from now on."""
        copy = replace(self.copy(), _shares={})
        copy.limits.left[_SPENDING] = round(hourly * _MILLIONTHS)
        return copy

    def would_create(self, group_id: str) -> bool:
        return not (self.groups[group_id].exists or self.size(group_id) or group_id in self.begun)

    def would_take_a_last_group(self, group_id: str) -> bool:
        return self.new_groups <= self.most_groups * _KEPT_BACK and self.would_create(group_id)

    def _turn(self, offering: Offering) -> tuple[int, ...]:
        group = offering.group
        if (origin := self.groups[group].origin) is None:
            return 0, 0, self.size(group), self.zones[group, offering.zone]
        cores = self._cores[origin.pool, origin.zone]
        return self.would_take_a_last_group(group), cores, self.would_create(group), self.size(group)

    def _count_cores(self, offering: Offering, nodes: int) -> None:
        if origin := self.groups[offering.group].origin:
            self._cores[origin.pool, origin.zone] += nodes * offering.node.capacity.get(CPU, 0)


def room_for_groups(fleet: Fleet, settings: Settings) -> int:
    """How many more groups may be created. Those of adopted machines are only names, and do not count.

    Nor do some superseded ones: they empty only into other groups, so at the cap none would ever go.
    """
    rules = settings.config.created_groups
    ours = [g for g in fleet.groups.values() if g.origin and g.origin.version != Origin.ADOPTED]
    taken = {group.id for group in ours if group.exists or group.target}
    taken.update(fleet.unfinished, fleet.maybe_created)
    uncounted = min(rules.surge, sum(group.superseded for group in ours))
    return max(0, rules.max + uncounted - len(taken))


def _came_unseen(node: Node, group: Group) -> bool:
    """Whether a node is just what the group would make, and too new for its last read to list."""
    return node.created > group.read_at - _READ_AGE and _would_make(group, node)


def _likely_group(node: Node, fleet: Fleet) -> Group | None:
    """For a node of no group. Its own may only be unreadable, and it still counts in that one's pool."""
    return next((group for group in fleet.unlisted if _would_make(group, node)), None)


def _would_make(group: Group, node: Node) -> bool:
    return any(
        node.capacity.get(CPU) == like.node.capacity.get(CPU)
        and all(value in (node.labels.get(key), like.node.name) for key, value in like.node.labels.items())
        for like in group.offerings
    )


def _ranges(limits: LimitSettings) -> dict[str, Range]:
    ranges = {
        CORES: Range(*(cores * 1000 for cores in limits.cores_total)),
        MEMORY: Range(*(gib * GIB for gib in limits.memory_total)),
        **{f"{gpus.type} GPUs": Range(gpus.least, gpus.most) for gpus in limits.gpu_total},
    }
    return ranges | ({NODES: Range(0, limits.max_nodes_total)} if limits.max_nodes_total else {})
