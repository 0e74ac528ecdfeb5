"""A running member of a gang is moved only within the domain of its topology key."""

import pytest

from autoscaler.cluster.keys import ZONE
from autoscaler.planning.settings import Allow, Config, Pool
from tests.builders import HOUR, MINUTE, World, group, node, pod, removed
from tests.planning.gangs import native_group, native_members, volcano_group, volcano_members

pytestmark = pytest.mark.slow

RACK = "example.com/rack"
STAYS = {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}


def evicting(*groups):
    pool = Pool("all", groups, policy="ScaleDown", allow=Allow(evict_gang_pods=True))
    return Config(version=1, pools=[pool])


def member(cpu=3):
    return native_members("job", 1, cpu=cpu, owner="ReplicaSet")


def two_zones(key=ZONE):
    """The gang runs in the dear one."""
    groups = group("a", zone="a", price=8, spot=True), group("b", zone="b", price=4, spot=True)
    return [groups, native_group("job", 2, key), [node(name, member(), group="a") for name in ("n1", "n2")]]


def places(world):
    return sorted(each.node for each in world.api.truth.pods.values())


@pytest.mark.parametrize(
    ("key", "value", "goes"), [(ZONE, "a", True), (ZONE, "b", False), (RACK, "a", True), (RACK, "b", False)]
)
def test_scale_down_counts_only_room_in_the_domain(key, value, goes):
    world = World(
        native_group("job", 2, key),
        node("n1", member(1), labels={key: "a"}),
        node("full", member(4), group=None, labels={key: "a"}),
        node("roomy", group=None, labels={key: value}),
        config=evicting("web"),
    )
    world.plan()
    plan = world.plan(HOUR)

    assert removed(plan) == ({"n1"} if goes else set())
    assert goes or f"its gang keeps to nodes with {key}=a" in str(plan.kept["n1"])


def test_a_hard_network_topology_is_one_zone():
    network = {"mode": "hard", "highestTierAllowed": 1}
    small, large = (volcano_members("job", 1, cpu=cpu, owner="ReplicaSet") for cpu in (1, 4))
    world = World(
        group(zone="a"),
        volcano_group("job", 2, networkTopology=network),
        [node("n1", small), node("n2", large), node("roomy", group=None, labels={ZONE: "b"})],
        config=evicting("web"),
    )
    world.plan()

    assert removed(world.plan(HOUR)) == set()


def test_a_lone_pod_takes_its_domain_along():
    world = World(
        native_group("job", 1, ZONE),
        node("n1", member(1), labels={ZONE: "a"}),
        node("roomy", group=None, labels={ZONE: "b"}),
    )
    world.plan()

    assert removed(world.plan(HOUR)) == {"n1"}


def test_consolidation_moves_an_ordinary_pod_to_a_cheaper_zone_and_no_member():
    things = two_zones(), node("n3", pod(cpu=3), group="a")
    allow = Allow(evict_gang_pods=True, spot_to_spot=True)
    pool = Pool(name="all", groups=("a", "b"), allow=allow, spot_to_spot_min_groups=1)
    world = World(things, config=Config(version=1, pools=[pool]), consolidation_enabled=True)

    world.run(HOUR)

    assert world.deleted == ["n3"]
    assert world.launches == {"b": 1}
    assert places(world).count("n1") == places(world).count("n2") == 1


def test_nodes_that_must_go_are_replaced_in_the_domain():
    world = World(two_zones(), config=evicting("a", "b"), max_node_age=HOUR)

    world.run(40 * MINUTE)

    assert sorted(world.deleted) == ["n1", "n2"]
    assert (world.sizes, world.launches, all(places(world))) == ({"a": 2, "b": 0}, {"a": 2}, True)


@pytest.mark.parametrize(
    ("key", "own", "values"),
    [
        pytest.param(ZONE, group(declares={"zones": ("a", "b")}), "aa", id="a group of several zones"),
        pytest.param(RACK, group(), "aab", id="a group whose nodes differ in their rack"),
    ],
)
def test_no_replacement_is_bought_that_may_land_elsewhere(key, own, values):
    nodes = [node(f"n{i}", member(), labels={key: value}) for i, value in enumerate(values[:2])]
    others = [node("other", pod(cpu=4), labels={key: value}, age=0, **STAYS) for value in values[2:]]
    world = World(own, native_group("job", 2, key), nodes, others, config=evicting("web"), max_node_age=HOUR)

    world.run(20 * MINUTE)

    assert (world.launches, world.deleted) == ({}, [])
    assert {"n0", "n1"} <= set(places(world))


def test_a_notice_buys_in_the_domain():
    world = World(two_zones(), handle_interruptions=True, expander=("price",))
    world.cloud.give_notice("n1", 5 * MINUTE)

    world.run(10 * MINUTE)

    assert (world.sizes, world.launches, all(places(world))) == ({"a": 2, "b": 0}, {"a": 1}, True)


def test_a_group_whose_nodes_agree_on_a_rack_promises_it():
    world = World(two_zones(RACK), handle_interruptions=True, expander=("price",))
    for name in ("n1", "n2"):
        world.edit_node(name, labels={RACK: "1"})
    world.cloud.give_notice("n1", 5 * MINUTE)

    world.run(MINUTE)

    assert world.launches == {"a": 1}


def test_replacements_that_land_in_another_rack_are_tried_ever_less_often():
    nodes = [node(name, member(), labels={RACK: "1"}, age=48 * HOUR) for name in ("n1", "n2")]
    flags = {"config": evicting("web"), "max_node_age": 24 * HOUR, "scan_interval": 30}
    world = World(group(), native_group("job", 2, RACK), nodes, **flags)
    world.watchers.append(
        lambda: [world.edit_node(n, labels={RACK: "2"}) for n in world.nodes - {"n1", "n2"}]
    )

    assert world.run(4 * HOUR).launches["web"] <= 14
