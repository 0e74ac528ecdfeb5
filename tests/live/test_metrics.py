import pytest

from autoscaler.planning.settings import Range
from nodegroups.testing import Fault
from tests.builders import budget, group, node, pod, pods
from tests.live.scenes import LiveWorld

GIB = 2**30
QUICK = {"scale_down_unneeded_time": 20, "scale_down_delay_after_add": 0}
GPU = "gpu_resource_name gpu_name dra_drivers"
THEIRS = {
    "cluster_safe_to_autoscale": ("gauge", ""),
    "nodes_count": ("gauge", "state"),
    "node_groups_count": ("gauge", "node_group_type"),
    "unschedulable_pods_count": ("gauge", "type"),
    "max_nodes_count": ("gauge", ""),
    "cluster_cpu_current_cores": ("gauge", ""),
    "cluster_memory_current_bytes": ("gauge", ""),
    "cpu_limits_cores": ("gauge", "direction"),
    "memory_limits_bytes": ("gauge", "direction"),
    "last_activity": ("gauge", "activity"),
    "unneeded_nodes_count": ("gauge", ""),
    "unremovable_nodes_count": ("gauge", "reason"),
    "scale_down_in_cooldown": ("gauge", ""),
    "pending_node_deletions": ("gauge", ""),
    "node_group_min_count": ("gauge", "node_group"),
    "node_group_max_count": ("gauge", "node_group"),
    "node_group_target_count": ("gauge", "node_group"),
    "node_group_healthiness": ("gauge", "node_group"),
    "node_group_backoff_status": ("gauge", "node_group reason"),
    "errors_total": ("counter", "type"),
    "scaled_up_nodes_total": ("counter", GPU),
    "scaled_down_nodes_total": ("counter", f"reason {GPU}"),
    "failed_scale_ups_total": ("counter", f"reason {GPU}"),
    "evicted_pods_total": ("counter", "eviction_result"),
    "old_unregistered_nodes_removed_count": ("counter", ""),
    "skipped_scale_events_count": ("counter", "direction reason"),
    "function_duration_seconds": ("histogram", "function"),
}


def shows(world, expected):
    metrics = world.metrics
    return {name: metrics.get(name) for name in expected} == pytest.approx(expected)


def test_the_cluster_autoscalers_metrics_have_its_names_types_and_labels():
    lines = LiveWorld(node("a"), options={"emit_per_nodegroup_metrics": True}).run(1).exposition.splitlines()

    for short, (kind, labels) in THEIRS.items():
        name = f"cluster_autoscaler_{short}"
        assert f"# TYPE {name} {kind}" in lines
        series = f"{name}_count" if kind == "histogram" else name
        sample = next(line for line in lines if line.startswith((f"{series} ", f"{series}{{")))
        pairs = sample.partition("{")[2].split(",")
        assert {pair.partition("=")[0] for pair in pairs if pair} == set(labels.split()), name


def test_gauges_describe_the_cluster():
    world = LiveWorld(
        group(price=0.25),
        node("busy", pod(cpu=3)),
        node("held", pod(owner=None)),
        node("broken", ready=False),
        node("metal", group=None),
        pod(cpu=64),
        max_nodes_total=7,
    ).run(1)

    assert shows(
        world,
        {
            "nodes_count{state=ready}": 3,
            "nodes_count{state=unready}": 1,
            "cluster_cpu_current_cores": 16,
            "cluster_memory_current_bytes": 64 * GIB,
            "max_nodes_count": 7,
            "unschedulable_pods_count{type=unschedulable}": 1,
            "unneeded_nodes_count": 1,
            "unremovable_nodes_count{reason=3}": 1,
            "unremovable_nodes_count{reason=5}": 1,
            "unremovable_nodes_count{reason=11}": 1,
            "unremovable_nodes_count{reason=15}": 1,
            "last_activity{activity=scaleDown}": world.reporter.view.time,
            "node_group_min_count{node_group=web}": None,
            "nodegroups_fleet_hourly_price{source=declared}": 0.75,
            "nodegroups_kept_nodes{reason=no-controller}": 1,
            "nodegroups_pending_pods{reason=no-group-fits}": 1,
            "nodegroups_leader": 1,
        },
    )


def test_counters_follow_what_is_done():
    world = LiveWorld(
        node("empty"), node("light", pod()), node("heavy", pod(cpu=3)), group("gpu", gpus=1), **QUICK
    ).run(120)
    world.add(pods(2, gpus=1, cpu=3)).run(5)

    assert shows(
        world,
        {
            "scaled_down_nodes_total{reason=empty}": 1,
            "scaled_down_nodes_total{reason=underutilized}": 1,
            "evicted_pods_total{eviction_result=succeeded}": 1,
            "scaled_up_nodes_total": 0,
            "nodegroups_cloud_calls_total{call=increase_size,result=ok}": 1,
        },
    )
    assert [v for k, v in world.metrics.items() if k.startswith("scaled_up") and "nvidia.com/gpu" in k] == [2]


@pytest.mark.parametrize(
    ("fault", "reason"), [(Fault.NEVER_REGISTERS, "timeout"), (Fault.THROTTLED_WRITES, "cloudProviderError")]
)
def test_a_failed_scale_up_is_counted_under_one_reason(fault, reason):
    world = LiveWorld(group(), pod(), max_node_provision_time=30)
    world.cloud.inject(fault)

    failed = {k for k, v in world.run(120).metrics.items() if k.startswith("failed_scale_ups") and v}

    assert failed == {f"failed_scale_ups_total{{reason={reason}}}"}
    assert world.metrics["nodegroups_hindered_groups{cause=backed-off}"] == 1
    throttled = world.metrics["nodegroups_cloud_calls_total{call=increase_size,result=throttled}"]
    assert bool(throttled) == (fault is Fault.THROTTLED_WRITES)


def test_a_failed_drain_is_counted():
    world = LiveWorld(node("light", pod("app")), node("heavy", pod(cpu=3)), **QUICK)
    evict = world.api.evict
    world.api.evict = lambda *arguments: (world.add(budget("app", allows=0)), evict(*arguments))

    assert shows(
        world.run(200),
        {
            "evicted_pods_total{eviction_result=failed}": 1,
            "nodegroups_undone_removals_total{reason=eviction-failed}": 1,
            "scale_down_in_cooldown": 1,
        },
    )


def test_a_cluster_limit_counts_as_a_skipped_event():
    world = LiveWorld(group(), pod(), cores_total=Range(0, 2)).run(1)

    assert world.metrics["skipped_scale_events_count{direction=up,reason=CpuResourceLimit}"] > 0


def test_a_move_counts_its_saving_and_its_pods():
    groups = group("dear", cpu=16, price=8), group("cheap", price=1)
    world = LiveWorld(groups, node("big", pods(2), group="dear"), consolidation_enabled=True, **QUICK).run(
        180
    )

    assert shows(
        world,
        {
            "nodegroups_consolidation_hourly_savings_total": 7,
            "nodegroups_consolidation_moved_pods_total": 2,
            "nodegroups_fleet_hourly_price{source=declared}": 1,
            "scaled_down_nodes_total{reason=underutilized}": 1,
            "scaled_up_nodes_total": 1,
        },
    )
    assert not any("load_trend" in name for name in world.metrics)
    assert any(name.startswith("nodegroups_pool_allowed_disruptions") for name in world.metrics)
    assert {"DisruptionLaunching", "Consolidated"} <= {event.reason for event in world.events()}


def test_optimize_tells_the_trend_and_the_writes_that_are_due():
    nodes = [node(name, pods(4, "web")) for name in "ab"]
    world = LiveWorld(nodes, consolidation_enabled=True, optimize="cost").run(1)

    assert shows(
        world,
        {
            "nodegroups_pool_load_trend{pool=other-groups,trend=changing}": 1,
            "nodegroups_pool_load_trend{pool=other-groups,trend=steady}": 0,
            "nodegroups_deletion_costs_due": 4,
        },
    )
