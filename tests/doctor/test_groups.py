"""The checks of groups, templates and nodes."""

import pytest

from nodegroups import Taint
from nodegroups.testing import Fault
from tests.builders import GPU, HOUR, World, config_map, group, node, pod, taint
from tests.control.devices import DRIVER, gpus

pytestmark = pytest.mark.slow
DISK, NEURON = "ephemeral-storage", "aws.amazon.com/neuroncore"
TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "eks.amazonaws.com/capacityType"


def having(**really):
    return [group(really=really), node("n1")]


def publishing(declared):
    """Its node has two H100s of 80Gi."""
    return [group(devices=declared, really={"devices": gpus("n1")}), node("n1")]


def declaring(**declares):
    return [group(declares=declares), node("n1")]


@pytest.mark.parametrize(
    ("things", "found"),
    [
        (having(capacity={"cpu": 2}), "cpu capacity is 4 in the template, but 2 on nodes"),
        (having(capacity={"memory": "8Gi"}), "memory capacity is 16.0Gi in the template, but 8.0Gi"),
        (having(capacity={"pods": 29}), "pods capacity is 110 in the template, but 29"),
        (having(allocatable={"memory": "10Gi"}), "memory allocatable is 16.0Gi in the template, but 10.0Gi"),
        (having(capacity={NEURON: 2}), f"{NEURON} capacity is 0 in the template, but 2"),
        (declaring(capacity={GPU: 1}), f"{GPU} capacity is 1 in the template, but 0"),
        (
            [group(declares={"capacity": {DISK: 40}}, really={"capacity": {DISK: "40Gi"}}), node("n1")],
            f"{DISK} capacity is 40 in the template, but 40.0Gi",
        ),
        (having(taints=[Taint("spot", "true")]), "nodes have spot=true:NoSchedule, which the template lacks"),
        (declaring(taints=[Taint("gpu")]), "the template has gpu:NoSchedule, which nodes lack"),
        (having(labels={"team": "shop"}), "nodes have team=shop, which the template lacks"),
        (declaring(labels={"team": "shop"}), "team is 'shop' in the template, but missing on nodes"),
        (having(labels={"kubernetes.io/arch": "arm64"}), "is 'amd64' in the template, but 'arm64' on nodes"),
        (
            [*having(labels={CAPACITY_TYPE: "SPOT"}), pod(nodeSelector={CAPACITY_TYPE: "SPOT"})],
            f"nodes have {CAPACITY_TYPE}=SPOT, which the template lacks",
        ),
        (
            [group(labels={TYPE: "m5"}), node("n1", labels={TYPE: "m5a"}), pod(nodeSelector={TYPE: "m5"})],
            "is 'm5' in the template, but 'm5a' on nodes",
        ),
        (declaring(zones=["zone-b"]), "the template is in zone-b, but nodes are in zone-a"),
        (publishing(""), f"{DRIVER} has 0 devices in the template, but 2 on nodes"),
        (publishing(f"driver={DRIVER} count=8"), f"{DRIVER} has 8 devices in the template, but 2 on nodes"),
        (publishing("driver=gpu.amd.com"), "gpu.amd.com has 1 device in the template, but 0 on nodes"),
        (
            publishing(f"driver={DRIVER} count=2 productName=A100"),
            "productName is string 'A100' in the template, but string 'H100' on nodes",
        ),
        (
            publishing(f"driver={DRIVER} count=2 index=0"),
            "index is string '0' in the template, but int 0 or int 1",
        ),
        (
            publishing(f"driver={DRIVER} count=2 capacity:memory=96Gi"),
            "memory is 96Gi in the template, but 80Gi",
        ),
        (declaring(spot=True), "the template is spot, but the machines are on-demand"),
        (
            [
                *declaring(attach_limits={"ebs": 39}),
                {
                    "kind": "CSINode",
                    "metadata": {"name": "n1"},
                    "spec": {"drivers": [{"name": "ebs", "allocatable": {"count": 25}}]},
                },
            ],
            "ebs takes 39 volumes in the template, but 25 on nodes",
        ),
        (
            [node("n1", pod("proxy", owner=None, cpu=1, annotations={"kubernetes.io/config.mirror": "x"}))],
            "their cpu is 0 in the template, but 1 on nodes",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_template_that_its_nodes_belie_is_reported(doctor, things, found):
    (finding,) = doctor(things).findings

    assert (finding.group_id, finding.verdict) == ("web", "warning")
    assert found in finding.found


@pytest.mark.parametrize(
    "things",
    [
        pytest.param(
            having(
                capacity={"memory": "15.3Gi", DISK: "80Gi", "hugepages-2Mi": 0},
                allocatable={"cpu": "3920m", "memory": "14.3Gi"},
                labels={
                    CAPACITY_TYPE: "SPOT",
                    "beta.kubernetes.io/os": "linux",
                    "k8s.io/cloud-provider": "1",
                },
            ),
            id="what a real kubelet keeps and adds",
        ),
        pytest.param(
            [node("n1", labels={"debug": "yes"}, taints=[taint("mine")], cpu=2), node("n2")],
            id="what one node of several has",
        ),
        pytest.param(
            [node("n1", taints=[taint("node.kubernetes.io/memory-pressure")])], id="a passing taint"
        ),
        pytest.param([node("n1"), node("n2", age=30, ready=False, cpu=1)], id="a node that is starting"),
        pytest.param([group(min_size=1, declares=None), node("n1")], id="no template, and never empty"),
        pytest.param(
            [node("n1", labels={"acme.example/name": "n1", "node-id": "7"})], id="one node's labels"
        ),
        pytest.param(
            [
                group(declares={"zones": ["zone-a", "zone-b"]}),
                node("n1", labels={"acme.example/zone": "zone-a"}),
            ],
            id="one zone's labels",
        ),
        pytest.param(
            [group(labels={TYPE: "m5"}), node("n1", labels={TYPE: "m5a"}, cpu=8)],
            id="a larger type of several",
        ),
        pytest.param(publishing(f"driver={DRIVER} count=2 type=gpu"), id="attributes that are not declared"),
        pytest.param([group(max_size=1), node("n1")], id="a group at its maximum"),
        pytest.param(
            [
                node("n1"),
                node("master", group=None, labels={"node-role.kubernetes.io/control-plane": ""}),
                node(
                    "pet",
                    group=None,
                    annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"},
                ),
                node("new", group=None, age=10),
            ],
            id="nodes that are in no group on purpose",
        ),
    ],
)
def test_these_are_no_findings(doctor, things):
    assert doctor(things).findings == []


@pytest.mark.parametrize(
    ("things", "verdict", "found"),
    [
        ([], "failed", "no group was found"),
        ([group(declares=None)], "failed", "neither template nor node"),
        ([group(declares=None), node("n1")], "warning", "once it is empty"),
        ([group(min_size=2), node("n1")], "warning", "its size is 1, and its bounds are 2..10"),
        ([group(max_size=1), node("n1"), node("n2")], "warning", "so it cannot grow"),
        ([node("n1"), node("lost", group=None)], "warning", "never be removed: lost (metal:///lost)"),
        ([node("n1"), config_map("nodegroups-pause")], "warning", "removals are paused"),
        ([node("n1"), config_map("nodegroups-state", state="{")], "warning", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_groups_is_reported(doctor, things, verdict, found):
    (finding,) = doctor(things).findings

    assert finding.verdict == verdict
    assert found in finding.found


def test_a_machine_whose_node_has_another_provider_id_fails_as_it_would_be_deleted(doctor):
    results = doctor(node("n1", pod(), providerID="memory://N1"))

    assert "undrained, after 15m: n1 (memory:///n1)" in results.only("failed").found
    assert "n1 (memory://N1)" in results.only("warning").found


def test_a_machine_with_no_node_is_a_finding_only_once_it_is_late(doctor):
    world = World(group(), node("n1"))
    world.cloud.inject(Fault.NEVER_REGISTERS)
    world.cloud.set_target("web", 2)
    assert doctor(world).findings == []

    world.clock.sleep(HOUR)
    assert "kubelet's log" in doctor(world).only("failed").remedy


def test_a_groups_status_is_reported_and_one_that_cannot_be_read_fails_alone(doctor):
    world = World(group("held"), group("dry"), group("hidden"), group("fine"))
    world.groups["held"].status["cannot_shrink"] = "an instance refresh is running"
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "dry")
    world.cloud.set_target("dry", 1)
    world.cloud.inject(Fault.THROTTLED_READS, "hidden")

    found = "\n".join(f"{each.verdict} {each.group_id}: {each.found}" for each in doctor(world).findings)

    assert found.splitlines() == [
        "failed : skipping group hidden: too many reads",
        "warning dry: a launch failed: out-of-capacity",
        "warning held: it cannot shrink: an instance refresh is running",
    ]


@pytest.mark.parametrize("flags", [{"consolidation_enabled": True}, {"expander": ("price",)}], ids=str)
def test_a_missing_price_is_a_finding_only_if_the_flags_decide_by_price(doctor, flags):
    groups = group("priced", price=0.2), group("bare")

    assert doctor(groups).findings == []
    (finding,) = doctor(groups, flags=flags).findings
    assert (finding.group_id, finding.subject) == ("bare", "price")
