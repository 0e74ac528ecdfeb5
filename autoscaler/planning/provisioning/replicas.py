"""Buys the nodes that a NodePool with `replicas` lacks."""

from autoscaler.cluster.karpenter import POOL_LABEL
from autoscaler.planning import reasons
from autoscaler.planning.model import Group, Grow, Offering, Plan, Purchases, Situation
from autoscaler.planning.settings import NodePool, static_pools


def keep_replicas(situation: Situation, earlier: Plan) -> Plan:
    """The cheapest that it admits, each in the zone that has the fewest of those."""
    fleet, plan, pools = situation.fleet, Plan(), static_pools(situation.settings)
    for pool, replicas in pools:
        groups = [group for group in fleet.groups.values() if group.origin and group.origin.pool == pool.name]
        missing = replicas - _size(situation, pool, groups)
        if missing <= 0 or any(group.unreadable for group in groups):
            continue
        purchases, reason = Purchases.after(situation, [*earlier.grow, *plan.grow]), None
        offerings = [each for group in groups if (each := group.offering()) and not fleet.unavailable(each)]
        offerings.sort(key=lambda each: (each.price.hourly, each.group))
        for _ in range(missing):
            if (chosen := _next(purchases, offerings)) is None:
                reason = purchases.blocker(offerings[0]) if offerings else "none of its offerings can be had"
                break
            purchases.add(chosen)
        why = reasons.BelowReplicas(pool.name, replicas)
        grow = [Grow(g.id, g.target, purchases.added[g.id], why) for g in groups if purchases.added[g.id]]
        warnings = [f"NodePool {pool.name} stays below its {replicas} replicas: {reason}"] if reason else []
        plan += Plan(grow=grow, warnings=warnings)
    return plan


def _next(purchases: Purchases, by_price: list[Offering]) -> Offering | None:
    cheapest = next((each for each in by_price if not purchases.blocker(each)), None)
    alike = [each for each in by_price if cheapest and each.price.hourly == cheapest.price.hourly]
    return next(iter(purchases.in_turn(alike)), None)


def _size(situation: Situation, pool: NodePool, groups: list[Group]) -> int:
    """With its nodes that no group lists just now, and without those that are on their way out."""
    fleet, nodes = situation.fleet, situation.snapshot.nodes
    own = (name for group in groups for name in group.nodes)
    leaving = sum(situation.is_leaving(nodes[name]) or name in fleet.notices for name in own)
    unlisted = (nodes[name] for name in nodes.keys() - fleet.members.keys())
    others = sum(node.ready and node.labels.get(POOL_LABEL) == pool.name for node in unlisted)
    # A command that is about to buy a replacement must not have it bought here too.
    ids = {group.id for group in groups}
    commands = (each for each in fleet.in_flight if not each.launches)
    coming = sum(o.group in ids for each in commands for o in each.command.placement.replacements)
    return sum(group.target for group in groups) - leaving + others + coming
