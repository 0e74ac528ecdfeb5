"""Which of a node's labels are its group's, and which nodes count as machines, as starting or as broken."""

import json

import pytest

from autoscaler.cluster.keys import INSTANCE_TYPE, ZONE
from autoscaler.control.state import STATE_CONFIG_MAP
from autoscaler.planning import reasons
from autoscaler.planning.model import NodeState
from autoscaler.planning.settings import Range
from nodegroups.testing._memory import GPU_LABEL
from tests.builders import GPU, HOUR, MINUTE, World, apart, config_map, group, grown, node, pod, pods, taint

NAME, ZONE_ID = "ip-10-0-0-1.ec2.internal", "topology.k8s.aws/zone-id"


def busy(name=NAME, **changes):
    return node(name, pod(cpu=4), **changes)


@pytest.mark.parametrize(
    ("label", "is_the_groups"),
    [
        pytest.param({"disks.example.com/owner": NAME}, False, id="its name"),
        pytest.param({"example.com/short": "ip-10-0-0-1"}, False, id="its short name"),
        pytest.param({"example.com/pool": "lvm-ip-10-0-0-1"}, False, id="a value made from it"),
        pytest.param({"doks.digitalocean.com/node-id": "7f3a"}, False, id="an id"),
        pytest.param({"alibabacloud.com/ecs-instance-id": "i-bp1"}, False, id="a product's id"),
        pytest.param({"topology.topolvm.io/node": "alias"}, False, id="a driver's topology"),
        pytest.param({"node-role.kubernetes.io/node": "true"}, True, id="a role"),
        pytest.param({"example.com/node": "fast"}, True, id="a kind"),
    ],
)
def test_a_pod_that_wants_one_nodes_label_buys_nothing(label, is_the_groups):
    assert bool(World(busy(labels=label), pod(nodeSelector=label)).plan().grow) is is_the_groups


def test_a_label_that_the_group_declares_is_its_own_whatever_it_looks_like():
    label = {"example.com/instance-id": "blue"}

    assert World(group(labels=label), busy(), pod(nodeSelector=label)).plan().grow


def test_each_new_node_has_a_value_of_its_own_for_the_label_of_a_node():
    key = "topology.topolvm.io/node"
    world = World(busy(labels={key: NAME}), pods(3, "db", **apart("db", key)))

    assert grown(world.plan()) == {"web": 3}


def test_a_nodes_label_that_the_first_release_stored_buys_nothing():
    label, sizes = {"topology.topolvm.io/node": "gone"}, {"cpu": 4000, "pods": 110}
    shown = {"capacity": sizes, "allocatable": sizes, "labels": label}
    state = {"version": 1, "groups": {"web": {"declared": None, "since": 1.0, "shown": shown}}}
    world = World(group(), config_map(STATE_CONFIG_MAP, state=json.dumps(state)), pod(nodeSelector=label))

    assert not world.plan().grow


def test_another_name_for_a_zone_is_expected_in_that_zone_alone():
    world = World(group(declares={"zones": ["zone-a", "zone-b"]}), busy(labels={ZONE_ID: "use1-az4"}))
    world.plan()

    offered = {each.zone: each.node.labels.get(ZONE_ID) for each in world.loop.fleet.groups["web"].offerings}

    assert offered == {"zone-a": "use1-az4", "zone-b": None}


def test_each_zone_keeps_the_name_that_its_nodes_showed():
    given = [node(z, labels={ZONE: z, ZONE_ID: f"id-{z}"}, age=age) for z, age in (("b", HOUR), ("c", 0))]
    world = World(group(declares={"zones": list("abc")}), given, scale_down_unneeded_time=0).run(MINUTE)
    assert not world.nodes

    offered = {each.zone: each.node.labels.get(ZONE_ID) for each in world.loop.fleet.groups["web"].offerings}

    assert offered == {"a": None, "b": "id-b", "c": "id-c"}


def test_a_declared_label_that_looks_like_a_zones_holds_in_every_zone():
    label = {"topology.example.com/zone": "dmz"}
    web = group(labels=label, declares={"zones": ["zone-a", "zone-b"]})

    assert World(web, pod(nodeSelector=label | {ZONE: "zone-b"})).plan().grow


@pytest.mark.parametrize("key", [ZONE_ID, "topology.topolvm.io/node", "k3s.io/hostname"])
def test_groups_that_differ_only_in_labels_of_a_zone_or_a_node_are_balanced(key):
    groups = [group(zone, zone=zone) for zone in "ab"]
    given = [busy(f"{zone}1", group=zone, labels={key: f"of-{zone}"}) for zone in "ab"]

    plan = World(groups, given, pods(2, cpu=3), balance_similar_node_groups=True).plan()

    assert grown(plan) == {"a": 1, "b": 1}


def test_a_group_that_has_been_empty_for_a_week_is_tried_at_its_declared_size_again():
    less = group(really={"allocatable": {"cpu": 3}})
    hasty = {"scale_down_unneeded_time": 0, "scale_down_delay_after_add": 0, "scan_interval": MINUTE}
    world = World(less, pod(cpu=4), **hasty).run(3 * MINUTE)
    assert world.deleted == ["web-1"]

    assert not world.plan(after=6 * 24 * HOUR).grow
    assert grown(world.plan(after=25 * HOUR)) == {"web": 1}


VIRTUAL = [
    {"labels": {"type": "virtual-kubelet"}},
    {"labels": {"eks.amazonaws.com/compute-type": "fargate"}},
    {"taints": [taint("virtual-kubelet.io/provider", "azure")]},
]


@pytest.mark.parametrize("marks", VIRTUAL)
@pytest.mark.parametrize("limit", [{"cores_total": Range(0, 8)}, {"max_nodes_total": 1}])
def test_a_virtual_node_counts_toward_no_limit(marks, limit):
    vast = node("vast", group=None, cpu=10**6, unschedulable=True, **marks)

    plan = World(group(), vast, pod(), **limit).plan()

    assert (grown(plan), type(plan.kept["vast"])) == ({"web": 1}, reasons.NotAMachine)


@pytest.mark.parametrize(("virtual_are_ready", "scales"), [(False, True), (True, False)])
def test_virtual_nodes_neither_make_a_cluster_unhealthy_nor_hide_that_it_is(virtual_are_ready, scales):
    virtual = [node(f"v{i}", pod(cpu=4), group=None, ready=virtual_are_ready, **VIRTUAL[0]) for i in range(9)]
    machines = [busy(f"n{i}", group=None, ready=not virtual_are_ready) for i in range(4)]

    assert bool(World(group(), virtual, machines, pod()).plan().grow) is scales


def gpu_nodes(*held, **changes):
    """Five that offer no GPU, though their group declares one. The first has these pods."""
    given = group(
        "gpu", gpus=1, labels={GPU_LABEL: "a10", INSTANCE_TYPE: "g5"}, really={"capacity": {GPU: 0}}
    )
    closed = {"taints": [taint(GPU)]} | changes
    return [given, [node(f"g{i}", held if i == 0 else (), **{"group": "gpu"} | closed) for i in range(5)]]


CLAIMS = pod(resourceClaims=[{"name": "gpu"}])


@pytest.mark.parametrize(
    ("given", "state"),
    [
        pytest.param(gpu_nodes(CLAIMS), NodeState.READY, id="they serve claims"),
        pytest.param(gpu_nodes(CLAIMS, age=MINUTE), NodeState.READY, id="so a new one is not waited for"),
        pytest.param(gpu_nodes(), NodeState.UNREADY, id="their driver may be broken"),
        pytest.param(gpu_nodes(group=None, labels={GPU_LABEL: "a10"}), NodeState.READY, id="not ours"),
    ],
)
def test_nodes_that_offer_no_gpu_stop_no_other_group(given, state):
    world = World(group(), given, pod(nodeSelector={ZONE: "zone-a"}))

    assert grown(world.plan()) == {"web": 1}
    assert world.loop.fleet.states["g4"] is state


def test_a_pod_with_a_claim_does_not_teach_that_a_starting_node_will_have_no_gpu():
    world = World(group(gpus=1, labels={GPU_LABEL: "a10", INSTANCE_TYPE: "g5"}), node("old", pod(gpus=1)))
    world.plan()
    world.add(node("new", CLAIMS, age=0, gpus=0), pods(2, gpus=1))

    assert grown(world.plan(after=10)) == {"web": 1}


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        pytest.param({}, NodeState.STARTING, id="its device may come"),
        pytest.param({"labels": {INSTANCE_TYPE: "m5"}}, NodeState.READY, id="another type has none"),
        pytest.param({"ready": False}, NodeState.STARTING, id="it may come up"),
        pytest.param(
            {"ready": False, "taints": [taint("node.cloudprovider.kubernetes.io/shutdown")]},
            NodeState.UNREADY,
            id="its machine was stopped",
        ),
    ],
)
def test_a_node_is_starting_only_while_it_can_become_its_template(changes, state):
    world = World(group(labels={INSTANCE_TYPE: "inf2"}, declares={"capacity": {"example.com/chip": 1}}))
    world.plan()
    world.add(node("new", age=0, **changes)).plan(after=MINUTE)

    assert world.loop.fleet.states["new"] is state


def test_an_upgrade_that_reads_more_of_a_group_keeps_what_its_nodes_showed():
    old = World(group(), busy(labels={"cni": "on"})).run(MINUTE)
    state = json.loads(old.api.objects["ConfigMap"][f"kube-system/{STATE_CONFIG_MAP}"]["data"]["state"])
    del state["groups"]["web"]["vetted"]
    with_disk = group(declares={"capacity": {"ephemeral-storage": "20Gi"}})
    stored = config_map(STATE_CONFIG_MAP, state=json.dumps(state))

    world = World(with_disk, busy(labels={"cni": "on"}), stored, pod(nodeSelector={"cni": "on"}))

    assert grown(world.plan()) == {"web": 1}
