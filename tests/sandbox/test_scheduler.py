import pytest

from autoscaler.cluster import keys
from tests.builders import World, group, node, pod, pods, taint

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SHUNNED = [taint("aging", effect="PreferNoSchedule")]
IN_ZONE_B = {
    "weight": 1,
    "preference": {"matchExpressions": [{"key": keys.ZONE, "operator": "In", "values": ["b"]}]},
}
NEAR_DB = {
    "weight": 1,
    "podAffinityTerm": {"topologyKey": keys.HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}},
}


def homes(world):
    world.settle_cluster()
    return {each.name: each.node for each in world.api.truth.pods.values()}


@pytest.mark.parametrize(
    ("winner", "loser", "spec"),
    [
        pytest.param(
            node("a", pod(cpu=1, memory="4Gi")), node("b", pod(cpu=2, memory="8Gi")), {}, id="emptier"
        ),
        pytest.param(
            node("a", pod(cpu="1500m", memory="6Gi")),
            node("b", pod(cpu="2800m", memory="1Mi")),
            {},
            id="cpu and memory in balance",
        ),
        pytest.param(node("a"), node("b", pods(5, cpu=0)), {}, id="pods with no requests count a little"),
        pytest.param(node("a", pod(cpu=2)), node("b", taints=SHUNNED), {}, id="no soft taint"),
        pytest.param(
            node("a", taints=SHUNNED),
            node("b", pod(cpu=2)),
            {"tolerations": [{"key": "aging", "operator": "Exists"}]},
            id="a soft taint that is tolerated",
        ),
        pytest.param(
            node("a", pod(cpu=1)), node("b", pods(3, "new", cpu="10m")), {}, id="away from its siblings"
        ),
        pytest.param(
            node("a", pod(cpu=2), labels={keys.ZONE: "b"}),
            node("b"),
            {"affinity": {"nodeAffinity": {PREFERRED: [IN_ZONE_B]}}},
            id="a preferred zone",
        ),
        pytest.param(
            node("a", pod(app="db", cpu=2)),
            node("b"),
            {"affinity": {"podAffinity": {PREFERRED: [NEAR_DB]}}},
            id="a preferred neighbour",
        ),
        pytest.param(node("a", pod(cpu=2)), node("b"), {"nominated": "a"}, id="its nominated node"),
    ],
)
def test_a_pod_goes_to_the_better_node(winner, loser, spec):
    for nodes in ([winner, loser], [loser, winner]):
        assert homes(World(nodes, pod("new", cpu=1, memory="4Gi", **spec)))["new"] == "a"


def test_ties_fall_by_chance_and_alike_in_every_run():
    def run():
        return homes(World([node(f"n{n}") for n in range(12)], [pod(f"p{n}") for n in range(6)]))

    assert run() == run()
    assert sorted(run().values()) != [f"n{n}" for n in range(6)]


@pytest.mark.parametrize(
    ("priority", "placed"),
    [
        pytest.param(0, "promised", id="against its equals"),
        pytest.param(1, "rival", id="not against its betters"),
    ],
)
def test_a_nomination_holds_its_room(priority, placed):
    world = World(
        node("a"), pod("rival", cpu=3, age=60, priority=priority), pod("promised", cpu=3, nominated="a")
    )

    assert [name for name, home in homes(world).items() if home] == [placed]


def test_a_failed_attempt_clears_a_nomination():
    world = World(node("a", pod(cpu=3)), pod("late", cpu=3, nominated="a"))

    world.settle_cluster()

    assert world.api.truth.pods["default/late"].nominated == ""


def test_the_loop_hears_of_a_new_node_in_time_to_nominate_it():
    world = World(group(boot_time=33), pod("new", cpu=3))
    world.kubelets.ready_time = 3

    world.run_until(lambda: world.nodes)
    world.run(1.5)

    assert {world.api.truth.unbound["default/new"].nominated} == world.nodes
