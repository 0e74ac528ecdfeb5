from dataclasses import replace

import pytest

from nodegroups import BadConfiguration, Taint
from nodegroups.testing import Fault, GroupSpec, MemoryCloud, VirtualClock, _kubelets
from nodegroups.testing._kubelets import Kubelets
from tests.cluster import workloads
from tests.cluster.control_plane import ControlPlane
from tests.cluster.workloads import NODES, PODS, node_names, running, stays, until
from tests.control.devices import gpus

SLICES = "/apis/resource.k8s.io/v1/resourceslices"


@pytest.fixture
def cloud():
    return MemoryCloud(VirtualClock())


def playing(api, cloud, **spec):
    kubelets = Kubelets(api, cloud, [cloud.add_group(GroupSpec("web", **spec))])
    kubelets.sync()
    return kubelets


def test_a_machine_registers_as_its_template_once_it_has_booted(api, cloud):
    kubelets = playing(api, cloud, cpu=8, gpus=1, labels={"tier": "web"}, taints=[Taint("gpu")], boot_time=60)
    cloud.set_target("web", 1)
    kubelets.sync()
    assert node_names(api) == []

    cloud.clock.sleep(60)
    kubelets.sync()

    [node] = api.items(NODES)
    assert node["metadata"]["labels"].items() >= {"tier": "web", workloads.HOST: "web-1"}.items()
    assert node["spec"] == {
        "providerID": "memory:///web-1",
        "taints": [{"key": "gpu", "effect": "NoSchedule"}],
    }
    assert node["status"]["allocatable"] == {
        "cpu": "8",
        "memory": "16Gi",
        "nvidia.com/gpu": "1",
        "pods": "110",
    }
    assert [(c["type"], c["status"]) for c in node["status"]["conditions"]] == [("Ready", "True")]


def test_a_machine_that_never_registers_is_no_node(api, cloud):
    kubelets = playing(api, cloud)
    cloud.inject(Fault.NEVER_REGISTERS)
    cloud.set_target("web", 1)
    kubelets.sync()

    assert node_names(api) == []


def test_bound_pods_run_and_terminating_ones_finish(api, cloud):
    kubelets = playing(api, cloud, size=1)
    workloads.workload(api, "app", 3)
    until(lambda: running(api), 3, step=kubelets.sync)

    workloads.resize(api, "app", 1)

    until(lambda: len(workloads.pods(api)), 1, step=kubelets.sync)
    assert kubelets.casualties == []


def test_only_work_that_was_still_running_is_a_casualty_of_a_lost_machine(api, cloud):
    kubelets = playing(api, cloud, size=1)
    workloads.daemon(api)
    for name in ("busy", "evicted", "done"):
        workloads.pod(api, name)
    until(lambda: running(api), 4, step=kubelets.sync)
    api.post(
        f"{PODS}/evicted/eviction",
        {"kind": "Eviction", "apiVersion": "policy/v1", "metadata": {"name": "evicted"}},
    )
    api.patch(f"{PODS}/done/status", {"status": {"phase": "Succeeded"}})

    cloud.set_target("web", 0)
    kubelets.sync()

    assert node_names(api) == []
    until(lambda: workloads.pods(api), [], step=kubelets.sync)
    assert kubelets.casualties == ["default/busy"]


def test_the_cloud_learns_which_machine_is_busy(api, cloud):
    kubelets = playing(api, cloud, size=3)
    workloads.pod(api, "work", nodeName="web-2")
    kubelets.sync()

    cloud.set_target("web", 2)

    assert cloud.unnamed_victims == ["web-2"]


def test_a_node_that_was_deleted_by_hand_does_not_come_back(api, cloud):
    kubelets = playing(api, cloud, size=2)
    api.delete(f"{NODES}/web-1")
    kubelets.sync()

    assert node_names(api) == ["web-2"]


def test_a_cluster_with_a_real_node_is_refused(api, cloud):
    workloads.node(api, "production")

    with pytest.raises(BadConfiguration, match="real nodes, such as production"):
        playing(api, cloud, size=1)
    assert node_names(api) == ["production"]


def test_a_real_node_that_joins_later_is_left_alone_with_its_pods(api, cloud):
    kubelets = playing(api, cloud, size=1)
    workloads.node(api, "production")
    workloads.pod(api, "theirs", nodeName="production")
    kubelets.sync()

    assert node_names(api) == ["production", "web-1"]
    assert [pod["status"]["phase"] for pod in workloads.pods(api)] == ["Pending"]


def test_nodes_that_an_earlier_mock_left_are_cleared_away(api, cloud):
    playing(api, cloud, size=2)
    workloads.pod(api, "old", nodeName="web-2")

    kubelets = playing(api, MemoryCloud(VirtualClock()), size=1)

    assert (node_names(api), workloads.pods(api), kubelets.casualties) == (["web-1"], [], [])


def test_nodes_stay_ready_under_a_lifecycle_controller_and_recover_from_a_pause(cloud, monkeypatch):
    monkeypatch.setattr(_kubelets, "LEASE_RENEWAL", 0.5)
    impatient = ["--node-monitor-period=500ms", "--node-monitor-grace-period=4s"]
    with ControlPlane(controllers=["nodelifecycle"], controller_flags=impatient) as plane:
        api = plane.client
        kubelets = playing(api, cloud, size=1)

        def ready():
            conditions = api.get(f"{NODES}/web-1")["status"]["conditions"]
            return next(c["status"] for c in conditions if c["type"] == "Ready")

        until(ready, "Unknown")
        kubelets.sync()

        stays(ready, "True", seconds=7, step=kubelets.sync)


def test_a_node_publishes_its_devices_late_and_they_go_with_it(api, cloud):
    cloud.node = lambda spec: replace(MemoryCloud.node(cloud, spec), devices=gpus("web", 130))
    kubelets = playing(api, cloud, size=1, driver_time=1)
    assert list(api.items(SLICES)) == []

    until(lambda: [len(each["spec"]["devices"]) for each in api.items(SLICES)], [128, 2], step=kubelets.sync)
    cloud.set_target("web", 0)
    kubelets.sync()

    assert list(api.items(SLICES)) == []
