"""The simulated cluster alone, with no autoscaler: who gets a node, and which devices."""

import pytest

from autoscaler.cluster.keys import ZONE
from tests.builders import World, daemon_set, group
from tests.planning import gangs as g
from tests.planning.devices import claiming, cluster, gpu_group
from tests.scheduling import devices as d


def settled(world):
    for _ in range(2):
        world.settle_cluster()
    return world.api.truth


def taken(truth):
    claims = truth.devices.claims.values()
    return [
        (each.pool, each.name) for claim in claims if claim.allocation for each in claim.allocation.devices
    ]


def test_no_device_is_given_twice_and_a_claim_goes_with_its_pod():
    world = cluster(gpu_group("gpu", 4, size=2), claiming(5, "job", d.exactly(2), owner="Job"))
    truth = settled(world)
    assert (len(truth.unbound), len(taken(truth)), len(set(taken(truth)))) == (1, 8, 8)

    world.api.succeed(next(pod for pod in truth.pods.values() if pod.node))
    settled(world)

    assert (len(truth.unbound), len(set(taken(truth))), len(truth.devices.claims)) == (0, 8, 4)


def test_pods_that_name_one_claim_share_its_node_and_the_last_frees_it():
    sharers = [d.m.pod(name, resourceClaims=d.naming("ours")) for name in "abc"]
    world = cluster(gpu_group("gpu", 1, size=3), d.claim("ours"), sharers)
    truth = settled(world)
    assert {pod.node for pod in truth.pods.values()} == {taken(truth)[0][0]}

    held = []
    for key in list(truth.pods):
        world.api.delete("Pod", key)
        held.append(len(taken(settled(world))))

    assert held == [1, 1, 0]
    assert "default/ours" in truth.devices.claims


def test_a_daemon_set_takes_its_device_first():
    agent = daemon_set(cpu=0, resourceClaims=d.from_templates("gpu"))

    truth = settled(cluster(gpu_group("gpu", 2, size=1), agent, claiming(2, "job", d.exactly())))

    assert [pod.traits.owner_kind for pod in truth.unbound.values()] == ["ReplicaSet"]
    assert len(set(taken(truth))) == 2


def test_a_class_serves_its_extended_resource():
    pods = [d.m.pod(name, asks={"example.com/gpu": "1"}) for name in "abc"]

    truth = settled(
        World(d.device_class(extendedResourceName="example.com/gpu"), gpu_group("gpu", 2, size=1), pods)
    )

    assert (len(truth.unbound), len(set(taken(truth)))) == (1, 2)


@pytest.mark.parametrize(("nodes", "waiting"), [(2, 4), (3, 1)])
@pytest.mark.parametrize(
    "gang",
    [
        pytest.param(g.gang("job", 4, minimum=3), id="coscheduling"),
        pytest.param([g.volcano_group("job", 3), g.volcano_members("job", 4)], id="Volcano"),
        pytest.param([g.native_group("job", 3), g.native_members("job", 4)], id="PodGroup"),
        pytest.param([g.workload("job", all=3), g.workload_members("job", "all", 4)], id="Workload"),
    ],
)
def test_a_gang_is_bound_only_if_its_minimum_fits(gang, nodes, waiting):
    assert len(settled(World(group(size=nodes), gang)).unbound) == waiting


@pytest.mark.parametrize(("sizes", "zones"), [((2, 2), 0), ((2, 3), 1)])
def test_a_gang_keeps_to_one_value_of_its_topology_key(sizes, zones):
    groups = [group(zone, zone=zone, size=size) for zone, size in zip("ab", sizes, strict=True)]

    truth = settled(World(groups, g.native_group("job", 3, within=ZONE), g.native_members("job", 3)))

    assert len({truth.nodes[pod.node].labels[ZONE] for pod in truth.pods.values() if pod.node}) == zones


def test_a_queue_admits_no_more_than_its_capability():
    jobs = [[g.volcano_group(name, 2), g.volcano_members(name, 2)] for name in ("one", "two")]

    truth = settled(World(group(size=4), g.queue(capability={"cpu": "9"}), jobs))

    assert len(truth.unbound) == 2
    assert truth.pod_groups.queues["default"].left["cpu"] == 3000
