"""What an operator sees and can do, under the Cluster Autoscaler's own role."""

import json
import socket

import pytest
import ryaml

from tests.cluster.machine_api import rule
from tests.cluster.operated import CONFIG_MAPS, LEASE, STATUS, being_removed, metric, page, workers
from tests.cluster.running import autoscaler
from tests.cluster.stock_role import FOR_CLUSTER_API, stock_kubeconfig
from tests.cluster.workloads import PODS, exists, node_names, pod, running, stays, until, workload

MAY_GO = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}


@pytest.fixture
def stock(api, control_plane):
    return stock_kubeconfig(
        control_plane, [*FOR_CLUSTER_API, rule("cluster.x-k8s.io", ["machinesets/scale"], ["update"])]
    )


def events(api):
    ours = api.items("/api/v1/events", params={"fieldSelector": "source=cluster-autoscaler"})
    return {(item["involvedObject"]["kind"], item["reason"]): item for item in ours}


def test_the_health_check_answers_while_the_api_server_does_not(control_plane, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = control_plane.kubeconfig.read_text().replace(
            f":{control_plane.port}", f":{silent.getsockname()[1]}"
        )
        (kubeconfig := tmp_path / "kubeconfig").write_text(config)
        with autoscaler(kubeconfig, "--cloud-provider=clusterapi", "--max-startup-time=3s") as loop:
            assert page(loop, "/health-check") == (200, "OK")
            until(lambda: page(loop, "/health-check")[0], 500)


def test_a_scale_up_shows_in_events_status_metrics_and_log(api, control_plane, tmp_path, stock):
    workload(api, "web", 1)
    huge = pod(api, "huge", cpu=64)
    theirs = "--logtostderr=true", "--stderrthreshold=info", "--v=4", "--logging-format=json"
    with workers(control_plane, tmp_path) as cloud, autoscaler(stock, *cloud.flags, *theirs) as loop:
        until(lambda: running(api), 1)
        expected = {("Pod", "TriggeredScaleUp"), ("Pod", "NotTriggerScaleUp"), ("ConfigMap", "ScaledUpGroup")}
        until(lambda: set(events(api)), expected)

        def ready():
            return ryaml.loads(api.get(STATUS)["data"]["status"])["clusterWide"]["health"]["nodeCounts"][
                "registered"
            ]["ready"]

        until(ready, 1)
        for key, item in (
            (("Pod", "NotTriggerScaleUp"), huge),
            (("ConfigMap", "ScaledUpGroup"), api.get(STATUS)),
        ):
            assert events(api)[key]["involvedObject"]["uid"] == item["metadata"]["uid"]
        assert metric(loop, "cluster_autoscaler_scaled_up_nodes_total") == 1
        kinds = [json.loads(line)["event"] for line in loop.log.splitlines()]
        assert (kinds.count("flag"), kinds.count("grow")) == (2, 1)


@pytest.fixture
def slow_drain(api, control_plane, tmp_path, stock):
    """An autoscaler that has evicted the first of twelve pods, and may send two requests a second."""
    with workers(control_plane, tmp_path, size=2) as cloud:
        pod(api, "anchor", nodeName="workers-1")
        for number in range(12):
            pod(api, f"light-{number}", cpu="10m", nodeName="workers-2", annotations=MAY_GO)
        until(lambda: running(api), 13)
        slow = "--kube-client-qps=2", "--kube-client-burst=1", "--leader-elect=true"
        with autoscaler(stock, *cloud.flags, *slow) as loop:
            until(lambda: running(api) < 13)
            yield loop


def test_the_stop_button_ends_a_drain_while_scale_up_goes_on(api, control_plane, slow_drain):
    api.post(CONFIG_MAPS, {"metadata": {"name": "nodegroups-pause"}})

    until(lambda: being_removed(api), [])
    assert running(api) > 6
    pod(api, "large", cpu=4)
    until(lambda: len(node_names(api)), 3)
    api.delete(f"{PODS}/large", {"gracePeriodSeconds": 0})
    stays(lambda: (being_removed(api), len(node_names(api))), ([], 3), seconds=3)

    api.delete(f"{CONFIG_MAPS}/nodegroups-pause")
    until(lambda: bool(being_removed(api)))


def test_sigterm_undoes_a_drain_and_lets_go(api, slow_drain):
    assert slow_drain.stop() == 0

    assert (being_removed(api), len(node_names(api))) == ([], 2)
    assert running(api) > 6
    assert (api.get(LEASE)["spec"]["holderIdentity"], exists(api, STATUS)) == ("", False)
    assert "shutting down" in events(api)["Node", "ScaleDownFailed"]["message"]
