"""Finds what holds nodes that the user could change, and gives the cluster as it would be without."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from autoscaler.cluster import keys
from autoscaler.cluster.pods import Pod
from autoscaler.explain.cluster_copy import ClusterCopy
from autoscaler.explain.savings.stage import Stage, with_pools
from autoscaler.planning import reasons
from autoscaler.planning.disruption import drain_blockers, node_blocker
from autoscaler.planning.model import Group, RemainingLimits, buffer_of
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import NodePool, Pool, Settings, pool_of

_BY_WORKLOAD = (
    reasons.NotSafeToEvict,
    reasons.DoNotDisrupt,
    reasons.TooFewReplicas,
    reasons.SystemPod,
    reasons.SeveralBudgets,
    reasons.ConsumerRunning,
)


class Hold(NamedTuple):
    """One blocker of one node."""

    subject: str
    reason: Reason
    pod: str = ""  # if it is about one


Holds = dict[str, list[Hold]]
"""By node name."""


def is_frozen(pool: Pool, now: float) -> bool:
    return any(budget.allowed(1, "Underutilized", now) == 0 for budget in pool.budgets or ())


def at_minimum(group: Group) -> Hold:
    return Hold(f"the minimum of group {group.id}", reasons.AtMinSize(group.min_size))


def buffers(stage: Stage) -> Holds:
    """The CapacityBuffers that have room on each node."""
    holds: Holds = defaultdict(list)
    for name, key in dict.fromkeys((name, buffer_of(pod) or "") for pod, name in stage.headroom()):
        holds[name].append(Hold(f"CapacityBuffer {key}", reasons.KeptForBuffer(key)))
    return dict(holds)


def without_buffers(stage: Stage) -> Stage:
    headroom = replace(stage.settings.headroom, capacity_buffer_pod_injection_enabled=False)
    return replace(stage, settings=replace(stage.settings, headroom=headroom))


def protections(stage: Stage) -> Holds:
    """Annotations, drain rules, budgets and settings, but for the groups' minimums."""
    situation, holds = stage.situation(), {}
    limits = RemainingLimits.to_shrink(situation)
    for group in stage.fleet.groups.values():
        for name in group.nodes:
            node = stage.snapshot.nodes[name]
            found = [
                node_blocker(situation, node),
                *_of_group(stage, group),
                *drain_blockers(situation, name),
            ]
            found += map(reasons.BelowClusterMinimum, limits.exceeded(limits.share(node, group)))
            if own := [hold for each in found if each and (hold := _hold(stage, group, each))]:
                holds[name] = own
    return holds


def _of_group(stage: Stage, group: Group) -> Iterator[Reason]:
    pool = pool_of(stage.settings, group.id)
    if group.status.cannot_shrink:
        yield reasons.GroupBlocked(group.status.cannot_shrink)
    if _is_static(pool):
        yield reasons.KeptForReplicas(pool.name)
    elif pool.budgets is None and _flag_allows_none(stage):
        yield reasons.PoolBudgetSpent(pool.name)
    elif _may_be_loosened(stage.settings, pool):
        if pool.wait == math.inf:
            yield reasons.NeverConsolidated(pool.name)
        elif pool.policy == "WhenEmpty":
            yield reasons.NotEmpty(pool.name)
        elif is_frozen(pool, stage.now):
            yield reasons.PoolBudgetSpent(pool.name)


def _flag_allows_none(stage: Stage) -> bool:
    budget = stage.settings.consolidation.disruption_budget
    return budget is not None and budget.allowed(1, "Underutilized", stage.now) == 0


def _may_be_loosened(settings: Settings, pool: Pool) -> bool:
    return _is_static(pool) or (settings.consolidation.consolidation_enabled and pool.consolidates)


def _is_static(pool: Pool) -> bool:
    return isinstance(pool, NodePool) and pool.replicas is not None


def _hold(stage: Stage, group: Group, reason: Reason) -> Hold | None:
    """None for one that `unprotected` cannot lift. Those with one remedy have one subject."""
    pod = stage.snapshot.pods.get(getattr(reason, "pod", ""))
    match reason:
        case reasons.BudgetExhausted() | reasons.SharesClaim() | reasons.BudgetNotSimulated():
            subject = f"disruption budget {reason.budget}"
        case reasons.LocalStorage():
            subject = f"local volume {reason.volume}"
        case reasons.GangRunning():
            subject = "running gangs"
        case reasons.JobRunning() if pod:
            subject = f"the Jobs in {pod.namespace}"
        case reasons.NoController() if pod:
            subject = f"the pods without a controller in {pod.namespace}"
        case _ if pod and isinstance(reason, _BY_WORKLOAD):
            subject = workload_of(pod)
        case reasons.OptedOut():
            subject = f"the nodes of {group.id} that opt out"
        case reasons.GroupBlocked() if group.status.cannot_shrink:
            subject = f"group {group.id}"
        case reasons.PoolBudgetSpent() if pool_of(stage.settings, group.id).budgets is None:
            subject = "the autoscaler's flags"
        case (
            reasons.NeverConsolidated()
            | reasons.NotEmpty()
            | reasons.PoolBudgetSpent()
            | reasons.KeptForReplicas()
        ):
            subject = f"pool {reason.pool}"
        case reasons.ScaleDownDisabled() | reasons.BelowClusterMinimum():
            subject = "the autoscaler's flags"
        case _:
            return None
    return Hold(subject, reason, pod.key if pod else "")


def workload_of(pod: Pod) -> str:
    namespace, kind, name = pod.owner
    return f"{kind} {namespace}/{name}" if kind else f"pod {pod.key}"


def unprotected(stage: Stage, holds: Holds) -> Stage:
    """Without these `protections`, and without the groups' minimums."""
    snapshot, settings = ClusterCopy(stage.snapshot, stage.fleet, {}).snapshot, stage.settings
    snapshot.budgets = {}
    for name, own in holds.items():
        node = snapshot.nodes[name]
        notes = {key: value for key, value in node.annotations.items() if key not in keys.NODE_OPT_OUTS}
        snapshot.set_node(name, structs.replace(node, annotations=notes))
        for pod in (snapshot.pods[hold.pod] for hold in own if hold.pod):
            traits = replace(pod.traits, safe_to_evict="true", do_not_disrupt=0, pod_group=None)
            snapshot.set_pod(pod.key, structs.replace(pod, traits=traits))
    snapshot.settle()

    def loosened(pool: Pool) -> Pool:
        if not _may_be_loosened(stage.settings, pool):
            return pool
        if isinstance(pool, NodePool):
            pool = structs.replace(pool, replicas=None)
        budgets = None if is_frozen(pool, stage.now) else pool.budgets
        return structs.replace(pool, policy="WhenEmptyOrUnderutilized", consolidate_after=0, budgets=budgets)

    limits, consolidation = settings.limits, settings.consolidation
    if _flag_allows_none(stage):
        consolidation = replace(consolidation, disruption_budget=None)
    settings = replace(
        with_pools(settings, loosened),
        consolidation=consolidation,
        scale_down=replace(settings.scale_down, scale_down_enabled=True),
        drain=replace(
            settings.drain, skip_nodes_with_system_pods=False, skip_nodes_with_custom_controller_pods=False
        ),
        limits=replace(
            limits,
            cores_total=limits.cores_total._replace(least=0),
            memory_total=limits.memory_total._replace(least=0),
            gpu_total=tuple(each._replace(least=0) for each in limits.gpu_total),
        ),
    )
    groups = {
        group.id: replace(group, min_size=0, status=replace(group.status, cannot_shrink=None))
        for group in stage.fleet.groups.values()
        if group.exists
    }
    return Stage(snapshot, replace(stage.fleet, groups={**stage.fleet.groups, **groups}), settings, stage.now)
