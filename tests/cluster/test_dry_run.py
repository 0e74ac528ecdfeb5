from contextlib import ExitStack

import pytest

from tests.cluster.machine_api import READ, rule
from tests.cluster.operated import CONFIG_MAPS, LEASE, metric, says, workers
from tests.cluster.running import autoscaler
from tests.cluster.workloads import NODES, exists, node_names, pod, running, stays, until

MACHINES = "/apis/cluster.x-k8s.io/v1beta2"
DRY = "--dry-run", "--leader-elect=true", "--explain-port=0"


@pytest.fixture
def reader(api, control_plane):
    control_plane.grant("alice", [rule("*", ["*"], READ)])
    return control_plane.kubeconfig_for("alice")


def everything(api):
    ours = [item for item in api.items("/api/v1/events") if "autoscaler" in str(item["source"])]
    machines = api.items(f"{MACHINES}/machinesets") + api.items(f"{MACHINES}/machines")
    nodes = [(item["spec"], item["metadata"]["annotations"]) for item in api.items(NODES)]
    return ours, machines, nodes, api.items(CONFIG_MAPS), exists(api, LEASE)


def test_it_writes_nothing_and_needs_no_permission_to(api, control_plane, tmp_path, reader):
    with (
        workers(control_plane, tmp_path, size=1) as cloud,
        autoscaler(reader, *cloud.flags, *DRY) as restricted,
        autoscaler(control_plane.kubeconfig, *cloud.flags, *DRY) as allowed,
    ):
        before = everything(api)
        for process in (restricted, allowed):
            says(process, "workers-1 would be removed")
        pod(api, "first", cpu=3)
        pod(api, "second", cpu=3)
        for process in (restricted, allowed):
            says(process, "would grow from 1 to 2")

        stays(lambda: everything(api), before, seconds=2)
        assert metric(restricted, "cluster_autoscaler_scaled_up_nodes_total") == 0
        assert restricted.stop() == 0
        assert restricted.log.count("event='would'") == 2
        assert "level='warning'" not in restricted.log


def test_beside_a_live_autoscaler_it_names_the_nodes_that_only_it_would_remove(
    api, control_plane, tmp_path, reader
):
    with workers(control_plane, tmp_path, size=3) as cloud, ExitStack() as stack:
        pod(api, "busy", cpu=3, nodeName="workers-1")
        pod(
            api,
            "light",
            nodeName="workers-2",
            annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
        )
        until(lambda: running(api), 2)
        shadow = stack.enter_context(autoscaler(reader, *cloud.flags, *DRY))
        says(shadow, "workers-2 would be removed")
        timid = "--scale-down-utilization-threshold=0.01"
        with autoscaler(control_plane.kubeconfig, *cloud.flags, timid):
            until(lambda: node_names(api), ["workers-1", "workers-2"])
            until(lambda: metric(shadow, "nodegroups_dry_run_removed_nodes{who=both}"), 1)

        assert shadow.stop() == 0
        assert "only we would remove 1 node; another hand removed 1 that we found unneeded too" in shadow.log
        assert "workers-2 is still there" in shadow.log
