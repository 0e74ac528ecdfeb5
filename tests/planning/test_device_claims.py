"""What the planner makes of pods with resource claims, on the nodes that exist."""

import pytest

from autoscaler.explain.cluster_copy import ClusterCopy
from autoscaler.planning import reasons
from autoscaler.scheduling.simulation import Simulation
from nodegroups import Device, DevicePool
from tests.builders import World, group, grown, node, pod, pods, unneeded
from tests.scheduling import devices as d
from tests.scheduling import manifests as m

CLAIMS = d.from_templates("gpu")
OWNED = {"ownerReferences": [{"kind": "ReplicaSet", "name": "train", "controller": True}]}


def cluster(*things, **devices):
    """Nodes, each with so many devices."""
    owner = m.thing("ReplicaSet", "train", {"namespace": "default"}, spec={"replicas": 1})
    nodes = [[node(name), d.resource_slice(name, d.gpus(number))] for name, number in devices.items()]
    return World(group(), d.device_class(), owner, nodes, *things, scale_down_gpu_utilization_threshold=1)


def training(name, on, **fields):
    return d.running(name, on, "gpu-0", meta=OWNED, **fields)


@pytest.mark.parametrize(("spare", "goes"), [(0, 0), (1, 1)])
def test_a_node_goes_only_if_its_pods_find_devices_elsewhere(spare, goes):
    world = cluster(d.template(), training("x", "a"), training("y", "b"), a=1, b=1 + spare)

    assert len(unneeded(world.plan())) == goes


def test_a_pod_whose_template_is_gone_keeps_its_node():
    plan = cluster(training("x", "a"), training("y", "b"), a=4, b=4).plan()

    assert not unneeded(plan)
    assert "claim template default/gpu does not exist" in str(plan.kept["a"])


def test_an_expendable_pod_does_not_give_up_its_device():
    cheap = [training("cheap", "b", priority=-100), m.pod("busy", on="b", asks={"cpu": "3"})]

    assert not unneeded(cluster(d.template(), training("x", "a"), cheap, a=1, b=1).plan())


def test_a_group_without_devices_is_not_grown_and_the_reason_names_the_device():
    plan = World(group(), d.device_class(), d.template(), pod("p", resourceClaims=CLAIMS)).plan()

    assert not grown(plan)
    assert isinstance(plan.pending["default/p"], reasons.NoGroupFits)
    assert "needs 1 device of class gpu, and the node has none" in str(plan.pending["default/p"])


@pytest.mark.parametrize("expander", ["least-waste", "price"])
def test_claims_of_two_sizes_buy_the_nodes_that_their_devices_fill(expander):
    pool = DevicePool(d.DRIVER, tuple(Device(f"gpu-{index}") for index in range(4)))
    three = [d.template(d.asking(d.exactly(3)), "three"), pods(2, resourceClaims=d.from_templates("three"))]
    one = [d.template(), pods(6, resourceClaims=CLAIMS)]
    groups = [group(), group("gpu", cpu=16, declares={"devices": (pool,)})]
    world = World(groups, d.device_class(), three, one, expander=(expander,))

    assert grown(world.plan()) == {"gpu": 3}
    assert not grown(world.plan(after=10))


def test_a_copy_of_the_cluster_moves_devices_with_their_pods():
    world = cluster(d.template(), training("x", "a"), a=1, b=2, c=4)
    world.plan()
    copy = ClusterCopy(world.loop.snapshot, world.loop.fleet, {})

    def used(snapshot):
        devices = Simulation(snapshot).devices
        return {name: devices.utilisation(snapshot.rows[name]) for name in snapshot.nodes}

    copy.remove(["a"], {"default/x": "b"})
    assert used(copy.snapshot) == {"b": 0.5, "c": 0}
    copy.remove(["b"], {"default/x": "c"})
    assert used(copy.snapshot) == {"c": 0.25}
    assert used(world.loop.snapshot) == {"a": 1, "b": 0, "c": 0}
