"""A tight packing under the real scheduler."""

from collections import Counter

import pytest

from autoscaler.cluster import wire
from autoscaler.cluster.keys import NOMINATION
from autoscaler.cluster.pods import decode_pod
from autoscaler.live.cluster import LiveCluster
from nodegroups.testing import GroupSpec
from providers.clusterapi._api import CLUSTER_API
from tests.cluster import stock_role
from tests.cluster.machine_api import machine_rules, rule
from tests.cluster.machines import machines
from tests.cluster.running import autoscaler
from tests.cluster.workloads import PODS, node_names, pod, pods, running, until, workload

FLAGS = ["--cloud-provider=clusterapi", "--expander=price", "--scale-down-enabled=false"]
GROUPS = [GroupSpec("workers", cpu=8, memory_gib=32, price=1)]


def nominations(api):
    return Counter(filter(None, (each["status"].get("nominatedNodeName") for each in pods(api))))


def with_status_verbs(monkeypatch, *verbs):
    others = [each for each in stock_role.CLUSTER_WIDE if "pods/status" not in each["resources"]]
    own = [rule("", ["pods/status"], list(verbs))] if verbs else []
    monkeypatch.setattr(stock_role, "CLUSTER_WIDE", [*others, *own])


@pytest.mark.parametrize("verb", [pytest.param("update", id="the stock role"), "patch"])
def test_the_scheduler_follows_nominations(api, control_plane, monkeypatch, verb):
    with_status_verbs(monkeypatch, verb)
    kubeconfig = stock_role.stock_kubeconfig(control_plane, machine_rules(CLUSTER_API))
    # Left alone, the scheduler spreads the small pods over both nodes, and the large one fits neither.
    workload(api, "small", 4, cpu="1900m")
    until(lambda: len(pods(api)), 4)
    workload(api, "large", 1, cpu="7600m")
    until(lambda: len(pods(api)), 5)
    with machines(control_plane, GROUPS, float("inf")) as (_, nodes), autoscaler(kubeconfig, *FLAGS) as loop:
        until(lambda: sorted(nominations(api).values()), [1, 4])
        assert not any(each["spec"].get("nodeName") for each in pods(api))

        nodes.seconds = 0
        until(lambda: running(api), 5)

        assert len(node_names(api)) == 2
        (large,) = pods(api, "large")
        assert large["spec"]["nodeName"] == large["metadata"]["annotations"][NOMINATION]
        assert "making room" not in loop.log


def test_without_the_permission_pods_still_run_and_it_warns_once(api, control_plane, monkeypatch):
    with_status_verbs(monkeypatch)
    kubeconfig = stock_role.stock_kubeconfig(control_plane, machine_rules(CLUSTER_API))
    workload(api, "web", 4, cpu=3)
    with machines(control_plane, GROUPS, float("inf")) as (_, nodes), autoscaler(kubeconfig, *FLAGS) as loop:
        until(lambda: "pods/status" in loop.log)

        nodes.seconds = 0
        until(lambda: running(api), 4)

        assert loop.log.count("pods/status") == 1
        assert not any(NOMINATION in each["metadata"].get("annotations", {}) for each in pods(api))


def test_a_nomination_that_came_after_our_last_look_is_left_alone(api):
    pod(api, "web", schedulerName="absent")
    cluster, path = LiveCluster(lambda: api, None, "default", None), f"{PODS}/web"

    def look():
        return decode_pod(api.get(path, wire.Pod))

    cluster.nominate(look(), "ours")
    assert (look().nominated, look().steered_to) == ("ours", "ours")
    cluster.nominate(look(), "")
    before = look()
    assert (before.nominated, before.steered_to) == ("", "")

    api.patch(f"{path}/status", {"status": {"nominatedNodeName": "theirs"}})
    cluster.nominate(before, "ours")
    assert look().nominated == "theirs"
