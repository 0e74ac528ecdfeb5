"""What the loop buys and removes for pods with volumes."""

import pytest

from autoscaler.cluster.keys import BETA_ZONE, HOSTNAME, SAFE_TO_EVICT
from tests.builders import HOUR, World, group, grown, node, pod, unneeded
from tests.scheduling import manifests as m
from tests.scheduling.random_volumes import MIGRATED, OWN_NODE
from tests.scheduling.test_volumes import EBS_ZONE, TRACKED, at, capacity


def test_a_node_is_bought_for_an_in_tree_volume_whose_zone_label_no_node_has():
    disk = m.bound("data", source={"awsElasticBlockStore": {}}, nodeAffinity=at(BETA_ZONE, "east"))
    world = World(
        node("n1", pod(cpu=3), labels={EBS_ZONE: "east"}),
        m.thing("CSINode", "n1", {"annotations": {MIGRATED: "kubernetes.io/aws-ebs"}}),
        disk,
        pod("db", cpu=2, volumes=m.mounting("data")),
    )

    assert grown(world.plan()) == {"web": 1}


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_pod_with_an_ephemeral_volume_moves_and_its_successor_runs(mode):
    template = {"spec": m.claim("", storageClassName="fast")["spec"]}
    scratch = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]
    claim, volume = m.bound(
        "job-scratch", **{"nodeAffinity": at(HOSTNAME, "n2")} if mode != "Immediate" else {}
    )
    claim["spec"]["storageClassName"] = "fast"
    world = World(
        group("web"),
        node("n1", pod(cpu=3)),
        node("n2", pod("job", cpu=0.5, volumes=scratch)),
        [m.storage_class("fast", volumeBindingMode=mode), claim, volume],
    )

    world.run(HOUR / 4)

    assert (world.nodes, world.pending, len(world.api.pods_on("n1"))) == ({"n1"}, set(), 2)


@pytest.mark.parametrize(("annotations", "goes"), [({}, set()), ({SAFE_TO_EVICT: "true"}, {"n2"})])
def test_a_host_path_behind_a_claim_keeps_its_node_unless_the_pod_is_safe_to_evict(annotations, goes):
    user = pod("db", cpu=0.5, annotations=annotations, volumes=m.mounting("data"))
    folder = m.bound("data", source={"hostPath": {"path": "/data"}})

    assert unneeded(World(node("n1", pod(cpu=3)), node("n2", user), folder).plan()) == goes


def claiming(*sizes):
    names = [f"db-{number}" for number in range(len(sizes))]
    claims = [
        m.claim(name, size=size, storageClassName="lvm") for name, size in zip(names, sizes, strict=True)
    ]
    return [*TRACKED, *claims, *(pod(name, volumes=m.mounting(name)) for name in names)]


def full_node(key=HOSTNAME):
    """All of its cpu is taken, and 495 of its 500 GiB."""
    used = m.bound("old", size="495Gi", storageClassName="lvm", nodeAffinity=at(key, "n1"))
    return [node("n1", pod(cpu=4), labels={key: "n1"}), capacity("n1", key, capacity="5Gi"), *used]


@pytest.mark.parametrize("key", [HOSTNAME, OWN_NODE])
@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        pytest.param(["400Gi"], {"web": 1}, id="a new node is empty"),
        pytest.param(["200Gi"] * 3, {"web": 2}, id="and holds only so much"),
        pytest.param(["600Gi"], {}, id="no node is large enough"),
    ],
)
def test_only_a_group_whose_nodes_publish_capacity_grows_for_it(key, sizes, expected):
    without_driver = [group("plain"), node("n2", pod(cpu=4), group="plain")]

    assert grown(World(without_driver, full_node(key), claiming(*sizes)).plan()) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("published", "waiting"), [("500Gi", 0), ("100Gi", 1), (None, 1)])
def test_one_node_is_bought_whatever_it_publishes_two_minutes_later(published, waiting):
    world = World(full_node(), claiming("400Gi"))
    world.run_until(lambda: len(world.nodes) == 2)
    world.run(120)
    if published:
        world.add(capacity(*world.nodes - {"n1"}, capacity=published))

    world.run(HOUR / 2)

    assert (world.launches, len(world.pending)) == ({"web": 1}, waiting)


def test_an_empty_group_remembers_the_capacity_of_its_nodes_across_a_restart():
    world = World(node("n1"), capacity("n1", capacity="500Gi"))
    world.run_until(lambda: not world.nodes, step=60)
    world.api.delete("CSIStorageCapacity", "storage/room-n1")
    world.crash()

    assert grown(world.add(claiming("400Gi")).plan()) == {"web": 1}


def test_each_pod_that_a_volume_pins_is_told_its_own_claim():
    volumes = [m.bound(name, nodeAffinity=at(HOSTNAME, "n1")) for name in ("x", "y", "z")]
    waiting = [pod(name, app="db", cpu=4, volumes=m.mounting(name)) for name in "xy"]
    world = World(
        node("n1", pod("z", cpu=0.5, volumes=m.mounting("z"))), node("n2", pod(cpu=3)), volumes, waiting
    )

    plan = world.plan()

    told = {"x": plan.pending["default/x"], "y": plan.pending["default/y"], "z": plan.kept["n1"]}
    for name, reason in told.items():
        assert f"volume {name} of claim default/{name} cannot be reached" in str(reason)
