"""The objects that are created for an offering, and their deletion."""

import pytest

from nodegroups import CloudError, Conflict, Refused, Verdict
from providers.clusterapi._api import CAPACITY
from tests.providers.clusterapi.patterns import (
    AWS,
    CAPI,
    MAPI,
    ONE_TYPE,
    OPENSHIFT_AWS,
    SAMPLE,
    catalogue,
    create,
    deployment,
    machine_set,
    offerings,
    sell,
    templates,
)

pytestmark = pytest.mark.slow

A, B = "us-east-1a", "us-east-1b"
ZONE = "topology.kubernetes.io/zone"


def big(scene, **settings):
    """One offering of the pattern `web`."""
    sell(scene, ONE_TYPE)
    return offerings(scene, **settings)["big", A, "on-demand"]


def names(scene):
    paths = scene.path("MachineDeployment"), templates(scene)
    return [[each["metadata"]["name"] for each in scene.objects.items(path)] for path in paths]


def test_a_machine_deployment_is_copied_without_what_would_get_it_pruned_or_scaled(capi):
    owner = {"apiVersion": str(capi.api), "kind": "Cluster", "name": "prod", "uid": "1"}
    labels = {"app.kubernetes.io/instance": "prod", "kustomize.toolkit.fluxcd.io/name": "prod", "team": "a"}
    option = CAPI + "autoscaling-options-scaledownunneededtime"
    annotations = {
        "argocd.argoproj.io/tracking-id": "prod:x",
        "nodegroups/hourly-price": "9",
        CAPACITY + "labels": f"team=a,topology.ebs.csi.aws.com/zone={A},topology.k8s.aws/zone-id=use1-az1",
        option: "1m",
    }
    owners = [owner | {"blockOwnerDeletion": True}, {"kind": "HelmRelease", "name": "prod"}]
    metadata = {"labels": labels | {CAPI + "watch-filter": "x"}, "ownerReferences": owners}
    spec = {"paused": True, "rollout": {"after": "2030-01-01T00:00:00Z"}}
    deployment(
        capi, AWS | {"capacityReservationId": "cr-1"}, metadata=metadata, annotations=annotations, spec=spec
    )
    sell(capi, SAMPLE)
    offering = offerings(capi, discovery=["clusterapi:clusterName=prod,team=a"])["m7i.large", B, "spot"]

    copy, name = create(capi, offering), offering.origin.name

    template = capi.objects.get(f"{templates(capi)}/{name}")
    assert template["spec"]["template"]["spec"] == {
        "instanceType": "m7i.large",
        "ami": {"id": "ami-1"},
        "subnet": {"id": "subnet-b"},
        "spotMarketOptions": {"maxPrice": "0.5"},
    }
    for meta in (copy["metadata"], template["metadata"]):
        assert (meta["labels"], meta["ownerReferences"]) == ({CAPI + "watch-filter": "x"}, [owner])
    others = copy["metadata"]["annotations"].keys() - offering.origin.tags().keys()
    assert others == {option, CAPACITY + "cpu", CAPACITY + "memory", CAPACITY + "labels"}
    assert copy["spec"].keys() == {"clusterName", "replicas", "selector", "template"}
    machine = copy["spec"]["template"]["spec"]
    assert (machine["failureDomain"], machine["infrastructureRef"]["name"]) == (B, name)
    assert machine["bootstrap"]["configRef"]["name"] == "web-boot"
    node = capi.group(name).template_node_info()
    assert node == offering.template
    assert node.spot
    assert {k: v for k, v in node.labels.items() if "zone" in k} == {
        ZONE: B,
        "topology.ebs.csi.aws.com/zone": B,
    }


@pytest.mark.parametrize(
    ("selector", "kept", "renamed"),
    [
        ({"pool": "web"}, {}, "pool"),
        ({"pool": "workers"}, {"pool": "workers"}, CAPI + "deployment-name"),
        ({CAPI + "cluster-name": "web"}, {CAPI + "cluster-name": "web"}, CAPI + "deployment-name"),
        (
            {"node.cluster.x-k8s.io/pool": "web"},
            {"node.cluster.x-k8s.io/pool": "web"},
            CAPI + "deployment-name",
        ),
        ({"topology.cluster.x-k8s.io/owned": ""}, {}, CAPI + "deployment-name"),
    ],
)
def test_a_copy_selects_only_its_own_machines(capi, selector, kept, renamed):
    deployment(capi, selector=selector)

    copy = create(capi, big(capi))

    wanted = kept | {renamed: copy["metadata"]["name"]}
    assert copy["spec"]["selector"]["matchLabels"] == copy["spec"]["template"]["metadata"]["labels"] == wanted


@pytest.mark.parametrize(
    ("fields", "zone", "changed"),
    [
        (OPENSHIFT_AWS, A, {"instanceType": "big", "spotMarketOptions": {}}),
        (
            {"kind": "AzureMachineProviderSpec", "location": "eastus", "zone": "2"},
            "eastus-2",
            {"vmSize": "big", "spotVMOptions": {}},
        ),
        (
            {"kind": "GCPMachineProviderSpec", "zone": "us-east1-b"},
            "us-east1-b",
            {"machineType": "big", "preemptible": True, "onHostMaintenance": "Terminate"},
        ),
    ],
)
def test_an_openshift_machine_set_is_copied_without_its_machine_autoscaler(mapi, fields, zone, changed):
    stale = {
        "autoscaling.openshift.io/machineautoscaler": "openshift-machine-api/worker",
        CAPACITY + "cpu": "2",
    }
    hive = {"labels": {"hive.openshift.io/managed": "true"}}
    machine_set(mapi, fields, node_labels={"team": "a"}, annotations=stale, metadata=hive)
    sell(mapi, ONE_TYPE)

    copy = create(mapi, offering := offerings(mapi)["big", zone, "spot"])

    meta, spec = copy["metadata"], copy["spec"]
    assert spec["template"]["spec"] == {
        "metadata": {"labels": {"team": "a"}},
        "providerSpec": {"value": fields | changed},
    }
    assert list(spec["selector"]["matchLabels"].values()) == ["prod", meta["name"], "worker"]
    assert not meta["labels"]
    others = meta["annotations"].keys() - offering.origin.tags().keys()
    assert others == {MAPI + "vCPU", MAPI + "memoryMb", MAPI + "GPU", CAPACITY + "labels"}
    assert mapi.group(meta["name"]).template_node_info() == offering.template


@pytest.mark.parametrize("ending", ["create", "delete"])
@pytest.mark.parametrize("cut", ["POST", "DELETE"])
def test_a_group_without_its_template_is_finished_or_deleted_after_a_restart(capi, cut, ending):
    deployment(capi)
    origin = big(capi).origin
    group_id = capi.provider.created_group_id(origin)
    capi.refuse(cut, "templates" if cut == "POST" else f"deployments/{origin.name}", 429, times=1)

    def whole_life():
        capi.provider.create_group(origin)
        capi.provider.delete_group(group_id)

    with pytest.raises(CloudError):
        whole_life()
    big(capi)

    assert (capi.provider.created_groups(), len(capi.groups())) == ({group_id: origin}, 1)
    if ending == "create":
        capi.provider.create_group(origin)
        assert len(capi.groups()) == 2
    else:
        capi.provider.delete_group(group_id)
    made = [origin.name] * (ending == "create")
    assert [sorted(each) for each in names(capi)] == [[*made, "web"], [*made, "web-1"]]


def test_a_copy_that_is_scaled_while_it_is_being_deleted_stays(capi):
    deployment(capi)
    name = create(capi, big(capi))["metadata"]["name"]
    path = capi.path("MachineDeployment", name)
    capi.before("DELETE", path, lambda: capi.objects.patch(path, {"spec": {"replicas": 1}}))

    with pytest.raises(Conflict):
        capi.provider.delete_group(capi.group(name).id)

    assert capi.group(name).target_size() == 1


def test_deleting_a_copy_that_has_gone_since_the_last_refresh_is_no_error(capi):
    deployment(capi)
    name = create(capi, big(capi))["metadata"]["name"]
    group_id = capi.group(name).id
    capi.objects.delete(capi.path("MachineDeployment", name))

    capi.provider.delete_group(group_id)

    assert capi.provider.created_groups() == {}


def test_a_strangers_template_of_the_same_name_is_neither_used_nor_deleted(capi):
    deployment(capi)
    origin = big(capi).origin
    capi.objects.post(templates(capi), {"metadata": {"name": origin.name}})

    with pytest.raises(Refused, match="we did not create it"):
        capi.provider.create_group(origin)
    capi.provider.refresh()

    assert len(capi.groups()) == 1
    capi.provider.delete_group(capi.provider.created_group_id(origin))
    assert names(capi) == [["web"], ["web-1", origin.name]]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"spec": {"template": {"spec": {"version": "v1.35.0"}}}}, Conflict),
        ({"status": {"conditions": [{"type": "Paused", "status": "True"}]}}, Refused),
    ],
)
def test_nothing_is_created_from_a_pattern_that_has_changed_or_is_paused(capi, change, error):
    deployment(capi)
    origin = big(capi).origin
    capi.objects.patch(capi.path("MachineDeployment", "web") + "/status" * ("status" in change), change)
    capi.provider.refresh()

    with pytest.raises(error):
        capi.provider.create_group(origin)

    assert capi.writes() == []


@pytest.mark.parametrize(("cluster", "count"), [("prod", 1), ("other", 0), ("", 0)])
def test_without_its_pattern_a_copy_is_ours_only_by_the_clusters_name(capi, cluster, count):
    deployment(capi)
    create(capi, big(capi, cluster_name="prod"))
    capi.objects.delete(capi.path("MachineDeployment", "web"))

    catalogue(capi, cluster_name=cluster)

    assert len(capi.provider.created_groups()) == len(capi.groups()) == count


def test_somebodys_copy_of_a_copy_in_another_namespace_is_not_ours(capi):
    deployment(capi)
    offering = big(capi, cluster_name="prod")
    copy = create(capi, offering)
    metadata = {key: copy["metadata"][key] for key in ("name", "labels", "annotations")}
    capi.objects.post(
        capi.api.path("MachineDeployment", "staging"), {"metadata": metadata, "spec": copy["spec"]}
    )

    catalogue(capi, cluster_name="prod", discovery=[])

    assert list(capi.provider.created_groups()) == [capi.provider.created_group_id(offering.origin)]


def test_a_pattern_with_a_maximum_of_0_is_copied_and_never_scaled(capi):
    deployment(capi, annotations={capi.api.max_key: "0"}, spec={"replicas": 2})
    capi.resource("never-autoscaled", annotations={capi.api.max_key: None})
    assert capi.groups() == []

    create(capi, big(capi))
    capi.start().use_patterns([])

    assert len(capi.groups()) == 2
    assert "only a pattern" in capi.group().status().cannot_shrink


def test_the_permissions_are_checked_only_for_a_pattern(capi):
    def failed():
        return [check.remedy for check in capi.provider.run_checks() if check.verdict is Verdict.FAILED]

    deployment(capi)
    capi.cloud.forbidden |= {("create", "machinedeployments"), ("delete", "awsmachinetemplates")}
    capi.cloud.forbidden.add(("get", "configmaps"))
    capi.start()
    assert failed() == []

    assert "cannot get resource configmaps" in catalogue(capi).problems[0]
    assert [remedy.split(".")[0].split(" in ")[0] for remedy in failed()] == [
        "Allow get on configmaps nodegroups-machine-types",
        "Allow create on machinedeployments",
        "Allow delete on awsmachinetemplates",
    ]
