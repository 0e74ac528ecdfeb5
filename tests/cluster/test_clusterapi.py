from contextlib import closing, suppress
from dataclasses import replace
from typing import ClassVar

import pytest

from nodegroups import BadConfiguration, CloudError, Conflict, Deletion
from nodegroups._clock import SystemClock
from nodegroups.testing import GroupSpec
from nodegroups.testing.conformance import ProviderConformance
from providers.clusterapi import openshift_plugin, plugin
from providers.clusterapi._api import CLUSTER_API, MACHINE_API
from providers.clusterapi._objects import Scalable
from providers.clusterapi._update import scale
from providers.clusterapi.mock import ClusterCloud
from tests.cluster.control_plane import DEFINITIONS
from tests.cluster.machine_api import (
    CLUSTER_API_RULES,
    COPYING_RULES,
    LIFECYCLE_RULES,
    OPERATOR_RULES,
    machine_rules,
)
from tests.cluster.workloads import until


@pytest.fixture
def restricted(api, control_plane):
    """Makes a mock whose provider has only these rules."""
    clouds = []

    def make(rules, flags=(), **settings):
        control_plane.grant("autoscaler", rules)
        cloud = ClusterCloud(SystemClock(), control_plane.kubeconfig, **settings)
        clouds.append(cloud)
        kubeconfig = control_plane.kubeconfig_for("autoscaler")
        context = replace(cloud.context(), kubeconfig=kubeconfig, flags=dict(flags))
        cloud.context = lambda: context
        return cloud

    yield make
    for cloud in clouds:
        cloud.close()


def sizes(provider):
    with suppress(CloudError):
        provider.refresh()
        return [(group.target_size(), len(group.instances())) for group in provider.node_groups()]


class TestOnARealApiServer(ProviderConformance):
    poll_interval = 0.1
    groups_per_page = machines_per_page = 500
    not_run: ClassVar = dict.fromkeys(
        ["test_only_refresh_and_writes_call_the_cloud", "test_an_idle_refresh_makes_few_calls"],
        "the mock does not see the calls to a real server",
    ) | {"test_a_new_template_of_the_pattern_gives_its_offerings_a_new_version": "it would wait five minutes"}

    @pytest.fixture
    def clock(self):
        return SystemClock()

    @pytest.fixture
    def cloud(self, restricted):
        return restricted(CLUSTER_API_RULES + COPYING_RULES)


@pytest.mark.parametrize(("kind", "verb"), [("MachineDeployment", "patch"), ("MachinePool", "update")])
def test_other_kinds_grow_and_shrink_with_either_verb(restricted, kind, verb):
    cloud = restricted(machine_rules(CLUSTER_API, verb), kind=kind)
    web = cloud.add_group(GroupSpec("web"))
    provider = cloud.open()
    until(lambda: sizes(provider), [(0, 0)])
    (group,) = provider.node_groups()

    group.increase_size(3)
    until(lambda: sizes(provider), [(3, 3)])
    assert group.delete_nodes(["web-2"]) == {"web-2": Deletion.ACCEPTED}

    until(lambda: [machine.id for machine in cloud.machines(web)], ["web-1", "web-3"])
    assert cloud.target(web) == 2


def test_a_drifted_machine_is_replaced_in_place_under_the_added_rules(api, restricted):
    cloud = restricted(CLUSTER_API_RULES + LIFECYCLE_RULES, kind="MachineDeployment")
    cloud.change_template(cloud.add_group(GroupSpec("web", size=2, min_size=2, max_size=2)))
    spec = {"clusterName": "mock", "checks": {"unhealthyNodeConditions": [{"type": "Ready"}]}}
    check = {"apiVersion": str(cloud.api), "kind": "MachineHealthCheck", "metadata": {"name": "all"}}
    api.post(cloud.path("MachineHealthCheck"), check | {"spec": spec})
    provider = cloud.open()
    until(lambda: sizes(provider), [(2, 2)])
    (group,) = provider.node_groups()

    assert group.replace_node("web-1") is Deletion.ACCEPTED

    def drift():
        return sizes(provider) and {each.id: bool(each.drift) for each in group.instances()}

    until(drift, {"web-2": True, "web-3": False})
    assert {each.repaired_by for each in group.instances()} == {"MachineHealthCheck all"}
    api.delete(cloud.path("MachineHealthCheck", "all"))


@pytest.mark.parametrize("verb", ["update", "patch"])
def test_the_real_server_refuses_a_size_from_an_old_read(api, restricted, verb):
    cloud = restricted(machine_rules(CLUSTER_API, verb))
    web, path = cloud.add_group(GroupSpec("web")), cloud.path("MachineSet", "web")
    provider = cloud.open()
    until(lambda: sizes(provider), [(0, 0)])
    read = api.get(path, Scalable)
    cloud.set_target(web, 2)

    with closing(cloud.context().kube_client()) as client, pytest.raises(Conflict):
        scale(client, path, read, 1)
    assert cloud.target(web) == 2


def test_the_operators_job_needs_no_more_than_its_documented_role(api, restricted):
    cloud = restricted(
        machine_rules(MACHINE_API) + OPERATOR_RULES, {"openshift-resources": True}, openshift=True
    )
    cloud.add_group(GroupSpec("web", max_size=0))
    provider = cloud.open()
    path = f"/apis/autoscaling.openshift.io/v1beta1/namespaces/{cloud.namespace}/machineautoscalers"
    target = {"apiVersion": str(cloud.api), "kind": "MachineSet", "name": "web"}
    body = {"apiVersion": "autoscaling.openshift.io/v1beta1", "kind": "MachineAutoscaler"}
    api.post(path, body | {"metadata": {"name": "web"}, "spec": {"maxReplicas": 2, "scaleTargetRef": target}})
    until(lambda: sizes(provider), [(0, 0)])
    assert api.get(f"{path}/web")["status"] == {"lastTargetRef": target}

    api.patch(f"{path}/web", {"spec": {"minReplicas": 3}})
    body = {
        "apiVersion": "autoscaling.openshift.io/v1",
        "kind": "ClusterAutoscaler",
        "metadata": {"name": "x"},
    }
    api.post("/apis/autoscaling.openshift.io/v1/clusterautoscalers", body)

    def warned_about():
        events = api.items("/api/v1/events", params={"fieldSelector": "reason=FailedValidation"})
        return sorted(event["involvedObject"]["kind"] for event in events)

    until(warned_about, ["ClusterAutoscaler", "MachineAutoscaler"], step=provider.refresh)
    api.delete(f"{path}/web")
    until(lambda: (sizes(provider), api.items(path)), ([], []))


def test_the_mock_replaces_what_a_killed_one_left_and_takes_its_groups_with_it(api, control_plane):
    with closing(openshift_plugin.mock_on_cluster(SystemClock(), control_plane.kubeconfig)) as cloud:
        left = {"name": "web", "labels": {"nodegroups/mock-group": "web"}}
        api.post(
            cloud.path("MachineSet"), {"apiVersion": str(cloud.api), "kind": "MachineSet", "metadata": left}
        )
        cloud.add_group(GroupSpec("web", size=2))
        assert len(api.items(cloud.path("Machine"))) == 2

    assert api.items(cloud.path("Machine")) == api.items(cloud.path("MachineSet")) == []


def test_the_mock_refuses_a_cluster_with_the_real_api(api, control_plane):
    plugin.mock_on_cluster(SystemClock(), control_plane.kubeconfig).close()
    path = f"{DEFINITIONS}/machines.{CLUSTER_API}"
    labels = api.get(path)["metadata"]["labels"]
    api.patch(path, {"metadata": {"labels": None}})
    try:
        with pytest.raises(BadConfiguration, match="has a real machines"):
            plugin.mock_on_cluster(SystemClock(), control_plane.kubeconfig)
    finally:
        api.patch(path, {"metadata": {"labels": labels}})
