"""The gauges. They are worked out from the last view at each scrape, so a plan pays nothing for them."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client.core import GaugeMetricFamily

from autoscaler.cluster.resources import CPU, GIB, MEMORY
from autoscaler.control.created_groups import has_own_back_off
from autoscaler.control.dry_run import Comparison
from autoscaler.control.rolls import RollState, causes_of, shown, state_of
from autoscaler.live.view import View
from autoscaler.planning import reasons
from autoscaler.planning.model import INTERRUPTED, SAVING_CAUSES, NodeState, Trend, Trends
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import Cause

THEIRS, OURS = "cluster_autoscaler_", "nodegroups_"
Gauges = Iterator[GaugeMetricFamily]
_CAUSES = [cause for cause in (*get_args(Cause), INTERRUPTED) if cause not in SAVING_CAUSES]

# The Cluster Autoscaler labels an unremovable node with the number of its UnremovableReason.
_NOT_UNNEEDED_LONG_ENOUGH, _NOT_UNREADY_LONG_ENOUGH, _OTHER, _BLOCKED_BY_POD, _ON_COMPLETION = (
    4,
    5,
    12,
    15,
    18,
)
_UNREMOVABLE: dict[type[Reason], int] = {
    reasons.OptedOut: 1,
    reasons.UnreadyKept: 2,
    reasons.Unmanaged: 3,
    reasons.NotUnneededLongEnough: _NOT_UNNEEDED_LONG_ENOUGH,
    reasons.AtMinSize: 6,
    reasons.RemovalsBusy: 7,
    reasons.BelowClusterMinimum: 9,
    reasons.BeingRemoved: 10,
    reasons.InUse: 11,
    reasons.NoRoomElsewhere: 14,
    reasons.NotSafeToEvict: _BLOCKED_BY_POD,
    reasons.NoController: _BLOCKED_BY_POD,
    reasons.TooFewReplicas: _BLOCKED_BY_POD,
    reasons.ConsumerRunning: _BLOCKED_BY_POD,
    reasons.SystemPod: _BLOCKED_BY_POD,
    reasons.LocalStorage: _BLOCKED_BY_POD,
    reasons.BudgetExhausted: _BLOCKED_BY_POD,
    reasons.SeveralBudgets: _BLOCKED_BY_POD,
    reasons.BudgetNotSimulated: _BLOCKED_BY_POD,
    reasons.NotSimulated: _BLOCKED_BY_POD,
    reasons.Unmeasurable: 16,
}


def gauge(name: str, text: str, values: float | Mapping[Any, float], *labels: str) -> GaugeMetricFamily:
    """With several labels, the keys of `values` are tuples."""
    family = GaugeMetricFamily(name, text, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(list(map(str, key if isinstance(key, tuple) else [key])), value)
    return family


def of_cluster(view: View) -> Gauges:
    fleet, limits, node_counts = view.fleet, view.settings.limits, view.node_counts
    states = {
        "ready": node_counts.states[NodeState.READY],
        "unready": node_counts.states[NodeState.UNREADY],
        "notStarted": node_counts.states[NodeState.STARTING],
        "suspended": node_counts.states[NodeState.SUSPENDED],
        "unregistered": node_counts.unregistered,
        "longUnregistered": node_counts.long_unregistered,
    }
    existing = [group for group in fleet.groups.values() if group.exists]
    created = sum(group.origin is not None for group in existing)
    groups = {"autoscaled": len(existing) - created, "autoprovisioned": created}
    # The second type counts pods of bypassed schedulers, which we never buy for.
    pods = {
        "unschedulable": sum(pod.unschedulable for pod in view.unbound.values()),
        "scheduler_unprocessed": 0,
    }
    maxima = (group.max_size for group in view.offered.values() if group.origin)
    most = sum(heapq.nlargest(max(created, view.settings.config.created_groups.max), maxima))
    most += sum(group.max_size for group in existing if not group.origin)
    sizes = [n.capacity for n in view.nodes.values() if n.hard_tainted is None]
    cores = dict(zip(("minimum", "maximum"), limits.cores_total, strict=True))
    memory = {direction: gib * GIB for direction, gib in zip(cores, limits.memory_total, strict=True)}
    rows: list[tuple[Any, ...]] = [
        ("cluster_safe_to_autoscale", "1 if few enough nodes are unready to scale.", view.healthy),
        ("nodes_count", "Nodes by state.", states, "state"),
        ("node_groups_count", "Groups that are managed.", groups, "node_group_type"),
        ("unschedulable_pods_count", "Pods that the scheduler found no node for.", pods, "type"),
        (
            "max_nodes_count",
            "The most nodes that the groups may have.",
            min(most, limits.max_nodes_total or most),
        ),
        (
            "cluster_cpu_current_cores",
            "Cores of the nodes that stay.",
            sum(s.get(CPU, 0) for s in sizes) / 1000,
        ),
        (
            "cluster_memory_current_bytes",
            "Memory of the nodes that stay.",
            sum(s.get(MEMORY, 0) for s in sizes),
        ),
        ("cpu_limits_cores", "The cluster's limits on cores.", cores, "direction"),
        ("memory_limits_bytes", "The cluster's limits on memory.", memory, "direction"),
        (
            "unneeded_nodes_count",
            "Nodes that the cluster could do without.",
            len(view.plan.memory.unneeded_since),
        ),
        (
            "unremovable_nodes_count",
            "Nodes that stay, by the number of a reason.",
            _unremovable(view),
            "reason",
        ),
        ("scale_down_in_cooldown", "1 while scale-down waits after an action.", view.in_cooldown),
        ("pending_node_deletions", "Removals in flight.", len(fleet.leaving)),
    ]
    return (gauge(THEIRS + name, *rest) for name, *rest in rows)


def of_groups(view: View) -> Gauges:
    groups = view.fleet.groups.values()
    for name, text, values in (
        ("min_count", "A group's minimum.", {g.id: g.min_size for g in groups}),
        ("max_count", "A group's maximum.", {g.id: g.max_size for g in groups}),
        ("target_count", "A group's target size.", {g.id: g.target for g in groups}),
        (
            "healthiness",
            "1 if a group is healthy.",
            {g.id: not (g.unhealthy or g.unreadable) for g in groups},
        ),
    ):
        yield gauge(f"{THEIRS}node_group_{name}", text, values, "node_group")
    resting = {(g.id, g.backed_off.error_code if g.backed_off else ""): bool(g.backed_off) for g in groups}
    yield gauge(
        f"{THEIRS}node_group_backoff_status",
        "1 while a group is backed off.",
        resting,
        "node_group",
        "reason",
    )


def of_our_own(view: View) -> Gauges:
    fleet, plan, groups = view.fleet, view.plan, view.fleet.groups.values()
    price: dict[str, float] = {}
    for each in fleet.prices.values():
        price[each.source] = price.get(each.source, 0) + each.hourly
    troubles = {
        "unreadable": sum(bool(group.unreadable) for group in groups),
        "unhealthy": sum(bool(group.unhealthy) for group in groups),
        "backed-off": sum(has_own_back_off(group) for group in view.offered.values()),
        "paused": sum(view.pause.covers(group.id) for group in groups),
    }
    stranded = bool(fleet.history.stranded)
    rows: list[tuple[Any, ...]] = [
        (
            "fleet_hourly_price",
            "What the managed nodes cost an hour, by the price's source.",
            price,
            "source",
        ),
        ("pending_pods", "Pods that buy nothing, by reason.", _by_code(plan.pending), "reason"),
        (
            "provisioning_requests",
            "ProvisioningRequests, by state.",
            Counter(each.state for each in plan.requests.values()),
            "state",
        ),
        ("kept_nodes", "Nodes that stay, by reason.", _by_code(plan.kept), "reason"),
        ("hindered_groups", "Groups that cannot be scaled as usual, by cause.", troubles, "cause"),
        ("view_stale", "1 while the view of the cluster may be out of date.", fleet.stale),
        (
            "pool_allowed_disruptions",
            "Nodes of a pool that may be out of service.",
            plan.node_budgets,
            "pool",
            "reason",
        ),
        (
            "consolidation_paused",
            "1 while consolidation rests because evicted pods stayed pending.",
            stranded,
        ),
    ]
    if view.settings.consolidation.optimize:
        trends = plan.memory.recall(Trends)
        now = {(pool, each): trends.of(pool, view.time) is each for pool in trends.loads for each in Trend}
        rows += [
            ("pool_load_trend", "1 for what a pool's load is doing.", now, "pool", "trend"),
            (
                "deletion_costs_due",
                "Pods whose deletion cost is to be written next.",
                len(plan.deletion_costs),
            ),
        ]
    if buffers := plan.buffers:
        states = ("ready", "upcoming", "short")
        room = {(key, state): getattr(each, state) for key, each in buffers.items() for state in states}
        prices = {key: each.hourly_price for key, each in buffers.items()}
        rows += [
            ("buffer_pods", "A CapacityBuffer's pods, by where they have room.", room, "buffer", "state"),
            ("buffer_hourly_price", "What a CapacityBuffer's room costs an hour.", prices, "buffer"),
        ]
    return (gauge(OURS + name, *rest) for name, *rest in rows)


def of_lifecycle(view: View) -> Gauges:
    wanted = dict.fromkeys(_CAUSES, 0) | Counter(causes_of(view.plan).values())
    yield gauge(f"{OURS}wanted_nodes", "Nodes that must go though they may be needed.", wanted, "cause")
    pods = {"ahead": 0, "passed": 0}
    for name, number in view.noticed_pods.items():
        deadline = view.fleet.notices[name].deadline
        pods["ahead" if deadline is None or view.time < deadline else "passed"] += number
    yield gauge(f"{OURS}noticed_pods", "Pods that are still on nodes with a notice.", pods, "deadline")
    rolls = {(roll.pool, roll.cause): roll for roll in shown(view.rolls)}
    states = {(*key, s): s is state_of(roll, view.plan) for key, roll in rolls.items() for s in RollState}
    blocked = {(*key, why.code): nodes for key, roll in rolls.items() for why, nodes in roll.blockers}
    ends = {key: roll.ends_at for key, roll in rolls.items() if roll.ends_at is not None}
    rows: list[tuple[Any, ...]] = [
        ("state", "1 for the state that a roll is in.", states, "state"),
        ("nodes_left", "A roll's nodes that are still to go.", {k: len(r.left) for k, r in rolls.items()}),
        ("nodes_in_flight", "Those that are on their way out.", {k: r.in_flight for k, r in rolls.items()}),
        ("nodes_blocked", "Those that are held, by reason.", blocked, "reason"),
        ("end_timestamp_seconds", "When it will end at its pace so far, as Unix time.", ends),
    ]
    for name, text, values, *label in rows:
        yield gauge(f"{OURS}roll_{name}", text, values, "pool", "cause", *label)


def of_dry_run(seen: Comparison) -> Gauges:
    removed = {"only-us": len(seen.only_ours), "both": seen.both, "only-them": seen.only_theirs}
    added = {"us": sum(list(seen.we_add.values())), "them": sum(list(seen.they_add.values()))}
    yield gauge(f"{OURS}dry_run_removed_nodes", "Nodes by who removed them, or would have.", removed, "who")
    yield gauge(f"{OURS}dry_run_added_nodes", "Nodes by who added them, or would have.", added, "who")


def _by_code(found: Mapping[str, Reason]) -> dict[str, int]:
    examples = {type(reason): reason for reason in found.values()}
    return {examples[kind].code: number for kind, number in Counter(map(type, found.values())).items()}


def _unremovable(view: View) -> Counter[int]:
    def number(name: str, reason: Reason) -> int:
        found = _UNREMOVABLE.get(type(reason), _OTHER)
        if found == _NOT_UNNEEDED_LONG_ENOUGH and view.fleet.states[name] is NodeState.UNREADY:
            return _NOT_UNREADY_LONG_ENOUGH
        if isinstance(reason, reasons.NotSafeToEvict) and reason.value == "on-completion":
            return _ON_COMPLETION
        return found

    return Counter(number(name, reason) for name, reason in view.plan.kept.items())
