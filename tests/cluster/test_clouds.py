"""`autoscaler run` and `autoscaler mock`, each as a process, around a real control plane."""

import signal
from pathlib import Path

import pytest

from autoscaler.cli import main
from tests.cluster.control_plane import DEFINITIONS
from tests.cluster.machine_api import rule
from tests.cluster.running import Mock, autoscaler
from tests.cluster.stock_role import FOR_CLUSTER_API, stock_kubeconfig
from tests.cluster.workloads import (
    budget,
    daemon,
    node,
    node_names,
    pod,
    pods,
    resize,
    running,
    until,
    workload,
)

NO_HARM = "Pods lost undrained: 0. Machines removed unnamed: 0."
MOCK_MACHINE_SETS = "/apis/cluster.x-k8s.io/v1beta2/namespaces/nodegroups-mock/machinesets"
# The chart leaves bare MachineSets, which the mock makes, to its value rbac.additionalRules.
MORE_RULES = {"clusterapi": [*FOR_CLUSTER_API, rule("cluster.x-k8s.io", ["machinesets/scale"], ["update"])]}


@pytest.fixture
def mock(api, control_plane, tmp_path):
    def start(name, groups, *flags):
        (file := tmp_path / "groups.yaml").write_text(f"version: 1\ngroups: [{groups}]\n")
        return Mock(name, f"--groups={file}", f"--kubeconfig={control_plane.kubeconfig}", *flags)

    return start


def homes(api, app):
    return {item["metadata"]["name"]: item["spec"].get("nodeName") for item in pods(api, app)}


@pytest.mark.parametrize("name", ["aws", "gce", "azure", "magnum", "clusterapi"])
def test_a_group_grows_from_zero_is_drained_and_shrinks_to_zero(api, control_plane, mock, name):
    kubeconfig = stock_kubeconfig(control_plane, MORE_RULES.get(name, ()))
    daemon(api)
    budget(api, "web", maxUnavailable=1)
    workload(api, "batch", 2, cpu=3)
    with (
        mock(name, "{name: workers, cpu: 4, bootTime: 1s}") as cloud,
        autoscaler(kubeconfig, *cloud.flags, "--leader-elect=true", env=cloud.env) as loop,
    ):
        until(lambda: running(api, "batch"), 2)
        workload(api, "web", 2, cpu="600m")  # only one fits beside each batch pod
        until(lambda: running(api, "web"), 2)
        before = homes(api, "web")
        assert sorted(before.values()) == node_names(api)

        resize(api, "batch", 0)
        until(lambda: (len(node_names(api)), running(api, "web")), (1, 2))
        after = homes(api, "web")
        assert list(after.values()) == node_names(api) * 2
        assert len(after.keys() & before.keys()) == 1

        resize(api, "web", 0)
        until(lambda: node_names(api), [])

        assert (loop.stop(), cloud.stop()) == (0, 0)
        assert NO_HARM in cloud.log
        assert "-> 3 machines" not in cloud.log
        assert "Traceback" not in loop.log


def test_a_stock_out_from_the_start_sends_the_pod_to_another_group(api, control_plane, mock):
    workload(api, "web", 1, cpu=3)
    with (
        mock("gce", "{name: snug, cpu: 4}, {name: roomy, cpu: 8}", "--fault=out-of-capacity:snug") as cloud,
        autoscaler(stock_kubeconfig(control_plane), *cloud.flags, env=cloud.env),
    ):
        until(lambda: running(api, "web"), 1)
        assert ["roomy" in name for name in node_names(api)] == [True]


@pytest.mark.parametrize(("name", "how"), [("magnum", signal.SIGINT), ("openshift", signal.SIGTERM)])
def test_a_stopped_mock_leaves_no_node_machine_or_file_behind(api, mock, name, how):
    with mock(name, "{name: workers, size: 2}") as cloud:
        assert len(node_names(api)) == 2
        workload(api, "web", 2)
        until(lambda: running(api, "web"), 2)

        assert cloud.stop(how) == 0

        assert (node_names(api), running(api, "web")) == ([], 0)
        assert NO_HARM in cloud.log
    if name == "openshift":
        assert api.items("/apis/machine.openshift.io/v1beta1/machines") == []
    else:
        assert not Path(dict(flag.split("=", 1) for flag in cloud.flags)["--cloud-config"]).exists()


@pytest.mark.parametrize("name", ["gce", "openshift"])
def test_a_cluster_with_a_real_node_is_refused_before_anything_changes(api, control_plane, capsys, name):
    for definition in api.items(DEFINITIONS, params={"labelSelector": "nodegroups/mock"}):
        api.delete(f"{DEFINITIONS}/{definition['metadata']['name']}")
    until(lambda: api.items(DEFINITIONS, params={"labelSelector": "nodegroups/mock"}), [])
    node(api, "real")
    definitions = len(api.items(DEFINITIONS))

    assert main(["mock", name, f"--kubeconfig={control_plane.kubeconfig}"]) == 2

    assert "has real nodes, such as real" in capsys.readouterr().err
    assert (node_names(api), len(api.items(DEFINITIONS))) == (["real"], definitions)


def test_a_kubeconfig_without_permissions_is_refused(control_plane, capsys):
    assert main(["mock", "gce", f"--kubeconfig={control_plane.kubeconfig_for('nobody')}"]) == 2
    assert "give its administrator's kubeconfig" in capsys.readouterr().err


def test_a_fault_that_the_mock_cannot_play_is_refused(api, control_plane, capsys):
    assert main(["mock", "clusterapi", f"--kubeconfig={control_plane.kubeconfig}", "--fault=lost-reply"]) == 2
    assert "cannot play lost-reply. It plays never-registers, out-of-capacity" in capsys.readouterr().err


def test_a_machine_that_goes_under_its_pod_is_reported(api, mock):
    with mock("clusterapi", "{name: workers, size: 1}") as cloud:
        pod(api, "victim")
        until(lambda: running(api), 1)

        api.patch(f"{MOCK_MACHINE_SETS}/workers", {"spec": {"replicas": 0}})

        until(lambda: "pod default/victim lost its machine" in cloud.log)
        cloud.stop()
        assert "Pods lost undrained: 1. Machines removed unnamed: 1." in cloud.log
