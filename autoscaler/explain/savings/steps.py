"""Settles the cluster under ever freer settings. Each step starts where the one before ended."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from autoscaler.cluster import keys
from autoscaler.cluster.managers import manager_of
from autoscaler.cluster.pod_templates import is_virtual
from autoscaler.cluster.resources import CPU, MEMORY
from autoscaler.explain import documents as d
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.savings.any_type import with_any_type
from autoscaler.explain.savings.blockers import blockers_by_price_held, costliest_blockers
from autoscaler.explain.savings.bound import lower_bound
from autoscaler.explain.savings.holds import is_frozen
from autoscaler.explain.savings.stage import Stage, starting_stage, with_pools
from autoscaler.planning.model import Group, Price, PriceOrigin, bases
from autoscaler.planning.reasons import count
from autoscaler.planning.settings import USUAL_BUDGET, Budget, NodePool, Pool, Settings

# Under the usual budget a small cluster could move only one node at a time, and so never merge any.
_SMALL_CLUSTER, _SMALL_BUDGET = 30, Budget(3)
_MANAGED_POOLS = {
    "eks.amazonaws.com/nodegroup": "EKS",
    "cloud.google.com/gke-nodepool": "GKE",
    "kubernetes.azure.com/agentpool": "AKS",
}
_STEADY = "The load is taken to be steady. While it changes, --optimize moves fewer pods and may save less."
_ALWAYS = (
    "Each step starts where the one before ends. Savings and moved pods count from now, and each pod once.",
    f"Requests stay as they are for a month of {d.HOURS_A_MONTH} hours. Only nodes are priced, and no "
    "commitment or discount is taken off.",
    "No node is replaced by spot from on demand, by another architecture, or in a way that unbalances zones.",
    "The bound cuts pods and machines into parts. It has room for the pods, their devices and buffers, and "
    "heeds no other blocker. It spends no more on spot, an architecture or a model of GPU than now or after "
    "the last step.",
)


def assess(forecast: Forecast, seconds: float) -> d.Savings:
    """`seconds` of processor time are for each step, and half as many for each search of its blockers."""
    start, left_out = starting_stage(forecast)
    budget = start.settings.consolidation.disruption_budget or (
        _SMALL_BUDGET if len(start.fleet.prices) < _SMALL_CLUSTER else USUAL_BUDGET
    )
    steps, prices = [_entry("now", start, start)], list(start.fleet.prices.values())

    half = seconds / 2

    def take(name: d.StepName, stage: Stage, needs: str) -> Stage:
        end, played = stage.settle(seconds, f"{name} node")
        step = _entry(name, start, end)
        step.needs, step.cut_short = needs, played.is_cut_short
        step.blockers = blockers_by_price_held(end) if step.cut_short else costliest_blockers(end, half)
        steps.append(step)
        prices.extend(end.fleet.prices.values())
        return end

    plain = _plain(start)
    changed = [pool for pool in start.settings.config.pools if pool not in plain.config.pools]
    as_plain = ", with policy: ScaleDown in each pool" * any(not isinstance(p, NodePool) for p in changed)
    if any(isinstance(pool, NodePool) for pool in changed):
        as_plain += ", which also takes a NodePool through the next step"
    stage = take(
        "scale-down", _with_types_in_use(replace(start, settings=plain)), f"autoscaler run{as_plain}"
    )

    flags = replace(start.settings.consolidation, consolidation_enabled=True, disruption_budget=budget)
    priced = ", and prices from the cloud or --config" * any(price.estimated for price in prices)
    switch = f"--optimize={flags.optimize}" if flags.optimize else "--consolidation-enabled"
    needs = f"{switch} --disruption-budget={budget.nodes}{priced}"
    stage = take(
        "consolidation", replace(stage, settings=replace(start.settings, consolidation=flags)), needs
    )

    offered = {**start.fleet.groups, **stage.fleet.groups}
    stage, without = with_any_type(replace(stage, fleet=replace(stage.fleet, groups=offered)))
    needs = "the same, and for each kind of node a pool in --config with a pattern and allow.spotToSpot"
    end = take("any-type", stage, needs)

    offered = {**stage.fleet.groups, **start.fleet.groups}
    whole = replace(start, fleet=replace(start.fleet, groups=offered), settings=stage.settings)
    steps.append(_bound(start, min(lower_bound(whole, end) or 0, end.hourly)))
    scaled = [replace(each, source=PriceOrigin.ESTIMATE) for each in prices if _is_scaled(each)]
    return d.Savings(
        steps=steps,
        estimated=bool(scaled) or any(price.estimated for price in prices),
        currency="USD" if prices and all(price.estimated for price in prices) else None,
        sources=[*bases(prices), *(f"new types {each}, and scaled to those" for each in bases(scaled)[:1])],
        assumptions=[
            *_without_requests(start),
            *_not_counted(forecast, left_out),
            *_not_in_bound(forecast),
            *_without_choice(without),
            *_not_copied(end),
            *[_STEADY] * bool(flags.optimize),
            *(_ALWAYS if prices else ()),
        ],
    )


def _is_scaled(price: Price) -> bool:
    return bool(price.table) and not price.estimated


def _plain(start: Stage) -> Settings:
    """A pool that is stricter than plain scale-down stays so."""

    def plain(pool: Pool) -> Pool:
        if pool.policy != "WhenEmptyOrUnderutilized" or pool.wait == math.inf:
            return pool
        return structs.replace(pool, policy="WhenEmpty" if is_frozen(pool, start.now) else "ScaleDown")

    flags = replace(start.settings.consolidation, consolidation_enabled=False, optimize="")
    return with_pools(replace(start.settings, consolidation=flags), plain)


def _with_types_in_use(stage: Stage) -> Stage:
    """Of the groups that a pool could create, it leaves only those."""

    def machine(group: Group) -> object:
        return group.origin and (group.origin.machine_type, group.origin.capacity_type)

    groups = stage.fleet.groups.values()
    in_use = {machine(group) for group in groups if group.nodes}
    kept = {group.id: group for group in groups if group.exists or machine(group) in in_use}
    return replace(stage, fleet=replace(stage.fleet, groups=kept))


def _entry(name: d.StepName, start: Stage, end: Stage) -> d.SavingsStep:
    nodes, members = end.snapshot.nodes, end.fleet.members
    gone = start.snapshot.nodes.keys() - nodes.keys()
    types = Counter(nodes[n].labels.get(keys.INSTANCE_TYPE, members[n].group_id) for n in end.fleet.prices)
    step = _bound(start, end.hourly)
    step.step, step.nodes, step.machines = name, types.total(), dict(types.most_common())
    step.moved_pods = sorted(pod.key for n in gone for pod in start.snapshot.pods_on(n) if pod.needs_eviction)
    return step


def _bound(start: Stage, hourly: float) -> d.SavingsStep:
    return d.SavingsStep(
        step="bound",
        hourly_price=d.money(hourly),
        monthly_saving=d.money((start.hourly - hourly) * d.HOURS_A_MONTH),
        nodes=None,
        machines=None,
        moved_pods=None,
        needs="",
        cut_short=False,
        blockers=[],
    )


def _without_requests(start: Stage) -> Iterator[str]:
    pods = [pod for name in start.fleet.prices for pod in start.snapshot.pods_on(name) if pod.needs_eviction]
    if bare := sorted(pod.key for pod in pods if not all(map(pod.shape.amounts.get, (CPU, MEMORY)))):
        yield (
            f"The savings may be too high: with no request for cpu or none for memory, {len(bare):,} of "
            f"{count(len(pods), 'pod')} seem to need none, such as {bare[0]}."
        )


def _not_copied(end: Stage) -> Iterator[str]:
    created = (group for group in end.fleet.groups.values() if group.nodes and not group.exists)
    labels = {label for group in created for each in group.offerings for label in each.node.labels}
    if services := [service for label, service in _MANAGED_POOLS.items() if label in labels]:
        yield f"A pattern cannot copy a group of {' or '.join(services)}: add groups of the new types there."


def _not_counted(forecast: Forecast, left_out: int) -> Iterator[str]:
    fleet, nodes = forecast.fleet, forecast.snapshot.nodes
    others = Counter(manager_of(node) for name, node in nodes.items() if name not in fleet.members)
    if others:
        parts = (
            f"{count(number, 'node')} {f'of {manager}' if manager else 'in no group'}"
            for manager, number in others.most_common()
        )
        yield f"Not ours, and in no figure: {', '.join(parts)}."
    coming = Counter({group.id: group.upcoming for group in fleet.groups.values()})
    for order in forecast.plan.grow:
        coming[order.group] += order.nodes
    offerings = ((fleet.groups[group].offering(), number) for group, number in (+coming).items())
    hourly = sum(offering.price.hourly * number for offering, number in offerings if offering)
    if left_out:
        yield f"Left out, for want of room: {count(left_out, 'pending pod')}."
    if hourly:
        yield f"Left out: {count(coming.total(), 'node')} still to come, at {hourly:,.3f} an hour."


def _not_in_bound(forecast: Forecast) -> Iterator[str]:
    """A ProvisioningRequest, or a Volcano Job that has no pods yet, holds its room only for a while."""
    outcomes = forecast.plan.gangs.items()
    if holders := [key for key, each in outcomes if each.nodes and all(map(is_virtual, each.rows))]:
        more = f" and {len(holders) - 1} more" * (len(holders) > 1)
        yield f"The steps keep room for the pods to come of {holders[0]}{more}, and the bound does not."


def _without_choice(groups: Sequence[str]) -> Iterator[str]:
    if groups:
        named = ", ".join(groups[:3]) + f" and {len(groups) - 3} more" * (len(groups) > 3)
        yield (
            f"No other machine type is known for {named}. Only the common ones of AWS, Google Cloud and "
            "Azure are, unless a pool in --config has a pattern and --cloud-provider lists its offerings."
        )
