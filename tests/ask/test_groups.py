"""Where the groups of a plan come from."""

import json

import pytest

from nodegroups.testing import GroupSpec
from tests.ask.objects import grown, named, node, pod
from tests.scheduling import devices

TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
MACHINE_API, CLUSTER_API = "machine.openshift.io", "cluster.x-k8s.io"


def sizes(plan):
    return {each["group"]: (each["minSize"], each["size"], each["maxSize"]) for each in plan["groups"]}


@pytest.mark.parametrize(
    ("nodes", "groups"),
    [
        pytest.param(
            [node("a"), node("b"), node("c", None)], {"web": 2}, id="a node with no pool is left alone"
        ),
        pytest.param([node("a", None, labels={"agentpool": "p"})], {"p": 1}, id="another cloud's label"),
        pytest.param(
            [node("a", labels={TYPE: "m5"}), node("b", labels={TYPE: "c5"})],
            {"web/m5": 1, "web/c5": 1},
            id="a mixed pool is split",
        ),
        pytest.param(
            [node("a", None), node("b", None, labels={"node-role.kubernetes.io/control-plane": ""})],
            {"4cpu-16gib": 1},
            id="with no labels, workers go by size",
        ),
    ],
)
def test_groups_are_inferred_from_labels_and_it_says_so(ask, nodes, groups):
    plan = ask(nodes, "plan")

    assert {group: size for group, (_, size, _) in sizes(plan).items()} == groups
    assert any("inferred from the nodes'" in line for line in plan["assumptions"])


def test_an_inferred_group_takes_its_bounds_from_the_flag(ask):
    plan = ask([node("a"), node("b"), node("c")], "plan", "--nodes=2:5:web", "--nodes=0:1:wbe")

    assert (sizes(plan), len(plan["remove"])) == ({"web": (2, 3, 5)}, 1)
    assert any("--nodes is ignored for wbe" in line for line in plan["assumptions"])


def test_an_inferred_group_reaches_every_zone_that_it_has_a_node_in(ask):
    nodes = [[node(zone, labels={ZONE: zone}), pod(f"a-{zone}", zone, cpu=4)] for zone in "ab"]
    waiting = [pod(f"{zone}-1", nodeSelector={ZONE: zone}) for zone in "bc"]

    plan = ask([*nodes, *waiting], "plan")

    assert (plan["grow"][0]["pods"], list(named(plan["pending"], "pod"))) == (
        ["default/b-1"],
        ["default/c-1"],
    )


def test_the_provider_and_its_listing_give_the_same_plan_and_nothing_is_resized(ask, cli, served, save):
    cloud, flags = served("clusterapi")
    cloud.add_group(GroupSpec(name="web", cpu=4, size=1))
    cloud.add_group(GroupSpec(name="large", cpu=16, price=0.5, spot=True))
    listing = cli("groups", *flags, "-o", "json").out
    ids = {group["id"].rpartition("/")[2]: group for group in json.loads(listing)["groups"]}
    idle = node("idle", None) | {"spec": {"providerID": ids["web"]["instances"][0]["providerID"]}}
    objects, file = [idle, pod("a-1", cpu=10)], save(listing, name="groups.json")

    plans = [ask(objects, "plan", *source) for source in (flags, [f"--groups={file}"], ["-f", file])]

    assert ids["large"]["template"]["spot"]
    for plan in plans:
        assert plan["grow"][0]["hourlyPrice"] == 0.5
        assert "as the group declares" in plan["price"]["sources"]
        assert (grown(plan), named(plan["remove"], "node")) == ({ids["large"]["id"]: 1}, {"idle": "empty"})
    assert cli("groups", *flags, "-o", "json").out == listing


def test_a_listing_carries_the_devices_that_a_pod_buys_by(ask, cli, served, save):
    cloud, flags = served("clusterapi")
    cloud.add_group(GroupSpec("small", devices=f"driver={devices.DRIVER} count=1"))
    large = cloud.add_group(GroupSpec("large", devices=f"driver={devices.DRIVER} count=2"))
    file = save(cli("groups", *flags, "-o", "json").out, name="groups.json")
    claimant = pod("a-1")
    claimant["spec"]["resourceClaims"] = devices.from_templates("gpu")
    known = devices.device_class(), devices.template(devices.asking(devices.exactly(2)))
    objects = [claimant, *(each | {"apiVersion": "resource.k8s.io/v1"} for each in known)]

    assert grown(ask(objects, "plan", f"--groups={file}")) == {large: 1}


@pytest.mark.parametrize(
    ("listing", "said"),
    [
        ({"version": 2, "groups": []}, "its version is not 1"),
        ({"version": 1, "groups": [{"id": "a", "minSize": 3, "maxSize": 1}]}, "minSize 3 but maxSize 1"),
        ({"version": 1, "groups": [{"id": "a", "minSize": 0}]}, "missing required field `maxSize`"),
        ({"kind": "Node"}, "it lists no groups"),
    ],
)
def test_a_bad_listing_is_refused(cli, save, listing, said):
    file = save(json.dumps(listing), name="groups.json")

    assert said in cli("plan", "-f", save(node("n")), f"--groups={file}").refusal


def machine_set(api, name, replicas, *, most=5, cpu=4):
    capacity = "capacity.cluster-autoscaler.kubernetes.io/"
    annotations = {capacity + "cpu": str(cpu), capacity + "memory": "16Gi"}
    if most:
        annotations[f"{api}/cluster-api-autoscaler-node-group-max-size"] = str(most)
    metadata = {"name": name, "namespace": "m", "annotations": annotations}
    return {
        "apiVersion": f"{api}/v1beta1",
        "kind": "MachineSet",
        "metadata": metadata,
        "spec": {"replicas": replicas},
    }


def machine(api, owner, node_name):
    owners = [{"kind": "MachineSet", "name": owner}]
    return {
        "apiVersion": f"{api}/v1beta1",
        "kind": "Machine",
        "metadata": {"name": f"{owner}-x7", "namespace": "m", "ownerReferences": owners},
        "spec": {"providerID": f"aws:///a/i-{node_name}"},
        "status": {"nodeRef": {"name": node_name}},
    }


@pytest.mark.parametrize("api", [MACHINE_API, CLUSTER_API])
@pytest.mark.parametrize("with_machines", [True, False])
def test_machine_sets_in_the_dump_are_the_groups(ask, api, with_machines):
    names = {f"{MACHINE_API}/machine": "m/web-x7"}
    if api == CLUSTER_API:
        names = {f"{api}/machine": "web-x7", f"{api}/cluster-namespace": "m"}
    objects = [
        machine_set(api, "web", 1),
        machine_set(api, "large", 0, cpu=16),
        node("idle", annotations=names),
    ]

    plan = ask([*objects, pod("a-1", cpu=10), [machine(api, "web", "idle")] * with_machines], "plan")

    assert grown(plan) == {"MachineSet/m/large": 1}
    assert [(each["node"], each["group"]) for each in plan["remove"]] == [("idle", "MachineSet/m/web")]
    assert any("no Machines" in line for line in plan["warnings"]) != with_machines


def test_a_named_provider_that_can_read_the_dump_needs_no_cluster(ask):
    plan = ask([machine_set(MACHINE_API, "web", 0), pod("a-1")], "plan", "--cloud-provider=openshift")

    assert grown(plan) == {"MachineSet/m/web": 1}


@pytest.mark.slow
@pytest.mark.parametrize("with_types", [True, False])
def test_a_pattern_in_the_dump_buys_the_machine_types_of_its_config_map(ask, save, with_types):
    pattern = machine_set(MACHINE_API, "web", 0)
    pattern["spec"]["template"] = {"spec": {"providerSpec": {"value": {"kind": "AWSMachineProviderConfig"}}}}
    types = "version: 1\ntypes: [{name: m7i.4xlarge, cpu: 16, memory: 64Gi, price: 0.8}]"
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "nodegroups-machine-types", "namespace": "m"},
        "data": {"machine-types.yaml": types},
    }
    config = save("version: 1\npools: [{name: any, pattern: MachineSet/m/web}]", name="config.yaml")

    plan = ask([pattern, pod("a-1", cpu=10), [config_map] * with_types], "plan", f"--config={config}")

    assert [each["hourlyPrice"] for each in plan["grow"]] == [0.8] * with_types
    assert (
        any("nodegroups-machine-types is not in the dump" in line for line in plan["warnings"]) != with_types
    )


def test_machine_sets_that_are_not_autoscaled_are_told_and_labels_are_used(ask):
    plan = ask([machine_set(MACHINE_API, "web", 1, most=0), node("n")], "plan")

    assert list(sizes(plan)) == ["web"]
    assert "not autoscaled, for lack of machine.openshift.io/" in plan["warnings"][0]
