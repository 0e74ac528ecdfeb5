"""A tight packing under the real scheduler."""

from collections import Counter

from autoscaler.cluster.keys import NOMINATION
from nodegroups.testing import GroupSpec
from providers.clusterapi._api import CLUSTER_API
from tests.cluster import stock_role
from tests.cluster.machine_api import machine_rules
from tests.cluster.machines import machines
from tests.cluster.running import autoscaler
from tests.cluster.workloads import node_names, pods, running, until, workload

FLAGS = ["--cloud-provider=clusterapi", "--expander=price", "--scale-down-enabled=false"]
GROUPS = [GroupSpec("workers", cpu=8, memory_gib=32, price=1)]


def nominations(api):
    return Counter(filter(None, (pod["status"].get("nominatedNodeName") for pod in pods(api))))


def test_the_scheduler_follows_nominations_made_with_the_stock_role(api, control_plane):
    kubeconfig = stock_role.stock_kubeconfig(control_plane, machine_rules(CLUSTER_API))
    # Left alone, the scheduler spreads the small pods over both nodes, and the large one fits neither.
    workload(api, "small", 4, cpu="1900m")
    until(lambda: len(pods(api)), 4)
    workload(api, "large", 1, cpu="7600m")
    until(lambda: len(pods(api)), 5)
    with machines(control_plane, GROUPS, float("inf")) as (_, nodes), autoscaler(kubeconfig, *FLAGS) as loop:
        until(lambda: sorted(nominations(api).values()), [1, 4])
        assert not any(pod["spec"].get("nodeName") for pod in pods(api))

        nodes.seconds = 0
        until(lambda: running(api), 5)

        assert len(node_names(api)) == 2
        (large,) = pods(api, "large")
        assert large["spec"]["nodeName"] == large["metadata"]["annotations"][NOMINATION]
        assert "making room" not in loop.log


def test_without_the_permission_pods_still_run_and_it_warns_once(api, control_plane, monkeypatch):
    rules = [rule for rule in stock_role.CLUSTER_WIDE if "pods/status" not in rule["resources"]]
    monkeypatch.setattr(stock_role, "CLUSTER_WIDE", rules)
    kubeconfig = stock_role.stock_kubeconfig(control_plane, machine_rules(CLUSTER_API))
    workload(api, "web", 4, cpu=3)
    with machines(control_plane, GROUPS, float("inf")) as (_, nodes), autoscaler(kubeconfig, *FLAGS) as loop:
        until(lambda: "pods/status" in loop.log)

        nodes.seconds = 0
        until(lambda: running(api), 4)

        assert loop.log.count("pods/status") == 1
        assert not any(NOMINATION in pod["metadata"].get("annotations", {}) for pod in pods(api))
