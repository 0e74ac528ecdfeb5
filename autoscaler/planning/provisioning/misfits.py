"""Says why a pod, or a DaemonSet, does not fit a group's next node."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, MEMORY, PODS
from autoscaler.planning import reasons
from autoscaler.planning.model import Group, Offering, Purchases, Situation
from autoscaler.planning.provisioning.catalogue.min_values import MinValues
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import pool_of
from autoscaler.scheduling.filters import DEVICES, FILTERS, ROOM, Demand, Filter
from nodegroups import format_quantity

# A pod that passes the earlier filters has come nearer to a node.
_NEARNESS: dict[Filter | None, int] = {each: number for number, each in enumerate([*FILTERS, None])}


def no_group_fits(
    situation: Situation,
    purchases: Purchases,
    demands: Sequence[Demand],
    min_values: Mapping[str, MinValues],
    barred: Callable[[str], Reason | None] = lambda _: None,
) -> list[Reason]:
    """For each demand, what rules out every group, unless `barred` tells first.

    Of a pool's created groups and offerings it names one: that which comes nearest to taking the pod.
    """
    sim, groups = situation.sim, situation.fleet.groups.values()
    made = [group for group in groups if not group.origin]
    pools: dict[str, list[Group]] = defaultdict(list)
    for group in sorted((g for g in groups if g.origin and g.offerings), key=_largest_first):
        pools[group.origin.pool if group.origin else ""].append(group)
    # One that could be had tells more than one that is out of the question.
    standing = {
        g.id: (not barred(g.id), not situation.fleet.unavailable(g.offerings[0]), not g.status.cannot_grow)
        for each in pools.values()
        for g in each
    }

    def nearest(own: list[Group], failures: dict[int, Filter]) -> Group:
        return max(
            own, key=lambda g: (standing[g.id][0], _NEARNESS[failures.get(rows[g.id])], standing[g.id])
        )

    def cause(group: Group, demand: Demand, failures: dict[int, Filter]) -> Reason:
        if found := barred(group.id):
            return found
        if (offering := group.offering()) is None:
            return group.unreadable or reasons.NoTemplate()
        if failed := failures.get(rows[group.id]):
            return misfit(demand, failed, offering, rows[group.id])
        if blocker := situation.fleet.unavailable(offering) or purchases.blocker(offering):
            return blocker
        rule = min_values.get(pool_of(situation.settings, group.id).name) if min_values else None
        if rule and (shortfall := rule.shortfall(demand)):
            return shortfall
        # All groups' nodes were added at once, which can even out a spread that one node alone cannot.
        return reasons.DoesNotFit("PodTopologySpread", "its topology spread would be too uneven")

    def reason(demand: Demand) -> Reason:
        failures = demand.failed_filters(np.array(list(rows.values()), np.int64))
        named = {pool: nearest(own, failures) for pool, own in pools.items()}
        causes = ((group.id, cause(group, demand, failures)) for group in (*made, *named.values()))
        return reasons.NoGroupFits(tuple(causes), tuple((group.id, pool) for pool, group in named.items()))

    with sim.trial():
        rows = {g.id: sim.add_nodes(each.template_node, 1)[0] for g in groups if (each := g.offering())}
        return list(map(reason, demands))


def limited_groups(reason: Reason) -> list[str]:
    """Those of a `NoGroupFits` that the cluster's limits or a quota rule out."""
    causes = reason.groups if isinstance(reason, reasons.NoGroupFits) else ()
    return [group for group, why in causes if isinstance(why, reasons.LimitReached | reasons.QuotaReached)]


def _largest_first(group: Group) -> tuple[bool, int, int]:
    """But those that exist before all others."""
    capacity = group.offerings[0].node.capacity
    return not group.exists, -capacity.get(CPU, 0), -capacity.get(MEMORY, 0)


def with_own_claims(reason: Reason, demand: Demand, pod: Pod) -> Reason:
    """A demand's reason as it reads for this pod. It names the claims of the first pod with that demand."""
    if not (pod.claims and isinstance(reason, reasons.NoGroupFits)):
        return reason
    words = demand.sim.mounts.claims.reworded(demand.pod, pod)

    def own(cause: Reason) -> Reason:
        if isinstance(cause, reasons.DoesNotFit) and cause.complaint in words:
            return reasons.DoesNotFit(cause.filter, words[cause.complaint])
        return cause

    return replace(reason, groups=tuple((group, own(cause)) for group, cause in reason.groups))


def misfit(demand: Demand, failed: Filter, offering: Offering, row: int) -> Reason:
    """Why a new, empty node does not take the pod. If the pods that come with the node do it, names one."""
    if demand.devices and not (
        demand.shape.gated or demand.sim.devices.offered(demand.devices, np.array([row]))[0]
    ):
        failed = DEVICES  # to mend anything else first would be in vain
    complaint = failed.explain(demand, row)
    if failed.plugin == ROOM.plugin and (overhead := _overhead(demand, offering, row)):
        return reasons.TakenByDaemons(complaint, *overhead)
    if failed.plugin == "NodePorts":
        daemons = demand.sim.daemons(offering.template_node).landing
        holders = (f"DaemonSet {pod.key}" for pod in daemons if pod.shape.shares_a_port(demand.shape))
        return reasons.TakenByDaemons(complaint, "it is held by", next(holders, "a static pod"))
    return reasons.DoesNotFit(failed.plugin, complaint)


def _overhead(demand: Demand, offering: Offering, row: int) -> tuple[str, str] | None:
    """How much of the node is not for pods, and whose that is. None if the machine is too small anyway."""
    node, lacking = offering.node, demand.lacking(row)
    asked = {PODS: 1, **demand.shape.amounts}
    if any(asked[name] > max(node.capacity.get(name, 0), node.allocatable.get(name, 0)) for name in lacking):
        return None
    resource, daemons = lacking[0], demand.sim.daemons(offering.template_node).landing
    implied = int(resource == PODS)
    takers = [(pod.shape.amounts.get(resource, implied), f"DaemonSet {pod.key}") for pod in daemons]
    takers += ((pod.get(resource, implied), "a static pod") for pod in offering.template_node.static_pods)
    taken, allocatable = sum(amount for amount, _ in takers), node.allocatable.get(resource, 0)

    def written(amount: int) -> str:
        return f"{amount / 1000:g}" if resource == CPU else format_quantity(amount)

    if asked[resource] <= allocatable:
        return (f"{written(taken)} goes to daemons, most to", max(takers)[1]) if taken else None
    to_daemons = f"{written(taken)} goes to daemons, and " if taken else ""
    return (
        f"{to_daemons}{written(node.capacity[resource] - allocatable)} is kept for",
        "the kubelet's reserve",
    )


def daemon_warnings(situation: Situation, group_ids: Iterable[str]) -> list[str]:
    """One for each DaemonSet that selects the nodes of these groups, and will stay pending there."""
    groups = defaultdict(list)
    for group_id in group_ids:
        if offering := situation.fleet.groups[group_id].offering():
            for pod, why in situation.sim.daemons(offering.template_node).left_out:
                groups[pod.key, why].append(group_id)
    unsimulated = [
        f"DaemonSet {key} {what}, so the room that it takes on a new node may be misjudged"
        for key, pod in situation.snapshot.next_daemons.items()
        if (what := situation.sim.unsimulated(pod))
    ]
    return unsimulated + [
        f"DaemonSet {key} does not fit the nodes of {', '.join(names)} ({why}), so no room is kept for it; "
        "change its requests, its ports or its node selector"
        for (key, why), names in groups.items()
    ]
