"""Nodes that a cheaper one, or several, can replace."""

from collections import Counter

import pytest

from autoscaler.cluster import keys
from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.planning.disruption import Search
from autoscaler.planning.settings import NodeSize
from tests.builders import World, apart, budget, config_map, group, node, pods, spread
from tests.consolidation.scene import (
    DO_NOT_CONSOLIDATE,
    DO_NOT_DISRUPT,
    DO_NOT_EVICT,
    KEEP,
    Shop,
    config,
    finish_pass,
    name_of,
    offer,
    outcome,
    p,
    pool,
    start_waiting,
)


def replaced(world):
    """The nodes that went for exactly one new node."""
    gone, bought = outcome(world)
    assert len(bought) == 1
    assert not world.pending
    return gone


def one_node_in(held, *groups, **rules):
    return World(groups, node("n1", p(), group=held), config=config(pool(**rules)))


@pytest.mark.parametrize(
    "pools", [[pool()], [pool("vacant", []), pool()]], ids=["alone", "beside an empty pool"]
)
def test_a_dear_node_is_replaced_by_the_cheapest(either, pools):
    world = either.world(either.dear("n1", p()), pools=pools)

    groups = start_waiting(world).placement.groups

    assert not [name for name in groups if name.startswith("c64-m128")]
    assert outcome(world) == (["n1"], [name_of(1, 1, spot=either.spot)])


def test_spot_to_spot_needs_enough_cheaper_groups():
    spot = [offer(f"s{i}", price=0.207 if i else 0.001, spot=True) for i in range(4)]
    world = one_node_in("s1", spot, offer("steady", price=0.207))

    assert outcome(world) == KEEP
    assert "15 cheaper options, and 1 was found" in str(world.loop.plan.kept["n1"])


def test_on_demand_groups_do_not_count_towards_spot_to_spot():
    spot = [offer(f"s{i}", price=0.207 if i else 0.001, spot=True) for i in range(12)]

    assert outcome(one_node_in("s1", spot, [offer(f"d{i}", price=0.207) for i in range(8)])) == KEEP


def test_spot_to_spot_can_be_off(shop):
    shop = Shop(shop.whole, spot=True)
    world = shop.world(shop.dear("n1", p()), pools=[pool(allow={"spot_to_spot": False})])

    assert outcome(world) == KEEP
    assert "spot-to-spot replacement is disabled" in str(world.loop.plan.kept["n1"])


@pytest.mark.parametrize(("types", "length"), [(0, 15), (16, 16), (10, 15)])
def test_a_spot_shortlist_is_cut_to_the_cheapest_that_give_enough_choice(types, length):
    groups = [offer(f"g{i}", price=0.001 if i == 16 else 1 + 0.1 * i, spot=True) for i in range(18)]
    world = one_node_in("g17", groups, min_values={keys.INSTANCE_TYPE: types})

    assert start_waiting(world).placement.groups == ("g16", *(f"g{i}" for i in range(length - 1)))
    assert outcome(world) == (["n1"], ["g16"])


@pytest.mark.parametrize("spot", [False, True])
def test_too_few_cheaper_types_keep_a_node(spot):
    groups = [offer(f"g{i}", price=1 + i, spot=spot) for i in range(18)]
    world = one_node_in("g15", groups, min_values={keys.INSTANCE_TYPE: 16})

    assert outcome(world) == KEEP
    assert world.loop.plan.kept["n1"] == reasons.TooFewValues(keys.INSTANCE_TYPE, 16, 15)


def test_a_spent_pod_budget_keeps_a_node(either):
    world = either.world(either.dear("n1", pods(3, "web", cpu=0)), budget("web", allows=0))

    assert outcome(world) == KEEP


def test_a_budget_that_always_allows_unready_pods_does_not(either):
    lenient = budget("web", allows=0, unhealthyPodEvictionPolicy="AlwaysAllow")
    world = either.world(either.dear("n1", pods(3, "web", cpu=0)), lenient)
    for key in list(world.api.objects["Pod"]):
        world.api.edit("Pod", key, lambda manifest: manifest["status"].update(conditions=[]))

    assert replaced(world) == ["n1"]


def test_nor_does_a_budget_in_another_namespace(either):
    world = either.world(either.dear("n1", p(app="web")), budget("web", allows=0, namespace="other"))

    assert replaced(world) == ["n1"]


@pytest.mark.parametrize(
    ("on_node", "on_pod"),
    [(DO_NOT_CONSOLIDATE, {}), (DO_NOT_DISRUPT, {}), ({}, DO_NOT_EVICT), ({}, DO_NOT_DISRUPT)],
)
def test_a_node_that_opted_out_still_takes_a_pod(either, on_node, on_pod):
    protected = either.dear("n2", p(2, app="staying", annotations=on_pod), cpu=5, annotations=on_node)
    world = either.world(either.dear("n1", p(2), p(2)), protected)

    assert replaced(world) == ["n1"]
    assert (len(world.nodes), len(world.api.pods_on("n2"))) == (2, 2)


def test_a_group_of_several_zones_is_priced_at_its_dearest():
    wide = offer("wide", price=1.0, spot=True)
    wide.declares["zones"] = ("zone-a", "zone-b", "zone-c")

    assert outcome(one_node_in("held", offer("held", price=0.5, max_size=1), wide)) == KEEP


@pytest.mark.parametrize(("outside", "bought"), [(False, []), (True, ["s0"])])
def test_a_cheaper_group_outside_the_pool_is_used_only_if_allowed(outside, bought):
    inside = [offer("d-held", price=0.5), offer("d-a", price=0.6), offer("d-b", price=0.6, zone="b")]
    spot = [offer("s0", price=0.2, spot=True), offer("s1", price=0.3, spot=True)]
    world = one_node_in("d-held", inside, spot, groups=["d-*"], allow={"groups_outside_pool": outside})

    assert outcome(world)[1] == bought


@pytest.mark.parametrize("spot_nodes", [0, 3, 1])
def test_three_nodes_become_one(shop, spot_nodes):
    world = shop.world([shop.dear(f"n{i}", p(), spot=i < spot_nodes) for i in range(3)], both=True)

    assert replaced(world) == ["n0", "n1", "n2"]


def test_a_replacement_keeps_a_zone_spread(shop):
    def web():
        return p(1, app="web", **spread("web"))

    nodes = [
        shop.cheap("n1", web(), cpu=1),
        shop.dear("n2", web(), zone="b", cpu=1),
        shop.cheap("n3", web(), zone="c", cpu=1),
    ]
    world = shop.world(nodes, zones="abc")

    assert outcome(world) == (["n2"], [name_of(2, 1, "b")])
    truth = world.api.truth
    zones = Counter(truth.nodes[each.node].labels[keys.ZONE] for each in truth.pods.values())
    assert sorted(zones.values()) == [1, 1, 1]


def test_pods_that_avoid_one_another_keep_their_nodes(shop):
    nodes = [shop.cheap(f"n-{zone}", p(1, app="web", **apart("web")), zone=zone, cpu=1) for zone in "abc"]

    assert outcome(shop.world(nodes, zones="abc")) == KEEP


def test_a_pending_pod_finds_room_on_the_replacement(shop):
    world = shop.world(shop.dear("n1", p()), node_delete_delay_after_taint=60)
    world.run_until(lambda: len(world.nodes) == 2)

    world.add(p(name="late")).run(10)

    assert (len(world.nodes), sum(world.launches.values()), world.pending) == (2, 1, set())
    assert not world.told(Act.UNDO)


def big_and_small(small=(), big=(), **rules):
    groups = (
        group("big", cpu=32, price=1.6, **dict(big)),
        group("small", price=0.2, boot_time=20, **dict(small)),
    )
    return World(groups, node("n1", pods(2, cpu=3), group="big"), config=config(pool(**rules)))


def test_one_large_node_becomes_two_small_ones_that_are_ready_before_any_eviction():
    world = big_and_small()
    world.watchers.append(lambda: len(world.nodes) > 1 or world.deleted or _untouched(world))

    (move,) = finish_pass(world).commands

    assert (move.saving.search, move.placement.groups, move.saving.hourly) == (
        Search.REPACK,
        ("small", "small"),
        pytest.approx(1.2),
    )
    assert (world.sizes, world.pending) == ({"big": 0, "small": 2}, set())
    (saved,) = world.told(Act.SAVE)
    assert str(saved) == "n1: replacing 1 node by 2 of small moves 2 pods and saves 1.2 an hour"


def _untouched(world):
    assert not world.told(Act.EVICT)


@pytest.mark.parametrize(
    ("small", "rules"),
    [
        pytest.param({"max_size": 1}, {}, id="the group's maximum"),
        pytest.param({"spot": True}, {"allow": {"on_demand_to_spot": False}}, id="spot"),
        pytest.param({"arch": "arm64"}, {}, id="architecture"),
        pytest.param({"zone": "b"}, {"allow": {"worse_zone_balance": False}}, id="zone"),
        pytest.param({}, {"min_values": {keys.ZONE: 2}}, id="minValues"),
        pytest.param({}, {"max_node_size": NodeSize(cpu=2)}, id="node size"),
        pytest.param({}, {"saving_threshold": 0.8}, id="the saving threshold"),
    ],
)
def test_several_new_nodes_follow_the_same_rules_as_one(small, rules):
    assert outcome(big_and_small(small, **rules)) == KEEP


@pytest.mark.parametrize(
    ("switch", "key", "cheap"),
    [
        ("on_demand_to_spot", "onDemandToSpot", {"spot": True}),
        ("other_architecture", "otherArchitecture", {"arch": "arm64"}),
        ("worse_zone_balance", "worseZoneBalance", {"zone": "b"}),
        ("lower_priority", "lowerPriority", {}),
    ],
)
def test_a_replacement_is_no_step_down_unless_the_pool_allows_it(switch, key, cheap):
    def world(allowed):
        table = "20: [dear]\n10: [cheap]" if switch == "lower_priority" else "1: ['.*']"
        return World(
            group("dear", price=1),
            group("cheap", price=0.5, **cheap),
            group("full", price=0.1, zone="b", cpu=1, max_size=1),
            node("n1", p(2), group="dear"),
            node("n2", p(1), group="full", annotations=DO_NOT_DISRUPT),
            config_map("cluster-autoscaler-priority-expander", priorities=table),
            config=config(pool(allow={switch: allowed})),
            expander=("priority",),
        )

    assert outcome(strict := world(False)) == KEEP
    assert strict.loop.plan.kept["n1"] == reasons.NotAllowed("cheap", key)
    assert outcome(world(True)) == (["n1"], ["cheap"])


def test_nothing_is_replaced_on_an_estimated_price():
    def world(**flags):
        return World(
            group("big", cpu=32), group("small"), node("n1", p(), group="big"), config=config(), **flags
        )

    assert outcome(running := world()) == KEEP
    assert running.loop.plan.kept["n1"] == reasons.PriceUnknown()
    assert "estimated from cores" in str(start_waiting(world(replace_on_estimates=True)).reason)


def test_a_small_saving_is_not_worth_many_pods():
    groups = group("old", price=1), group("new", price=0.95)
    world = World(groups, node("n1", pods(4), group="old"), config=config(pool(saving_threshold=0.1)))

    assert outcome(world) == KEEP
    assert str(world.loop.plan.kept["n1"]) == "saving 0.05 an hour is not worth moving 4 pods"


def test_a_replacement_must_fit_under_the_limits_while_the_old_node_is_still_there(shop):
    assert outcome(shop.world(shop.dear("n1", p()), max_nodes_total=1)) == KEEP


def test_a_node_that_must_stay_does_not_speak_for_its_twin_with_another_host():
    """The first could use the room on the second, but for a cordon; the second can use the first's."""
    groups = [group("large", cpu=8, price=0.8), group("small", cpu=4, price=0.4)]
    twins = [
        node(name, pods(5, "app", cpu=1), group="large", unschedulable=name == "n2") for name in ("n1", "n2")
    ]

    assert outcome(World(groups, twins, config=config(pool(budget="1")))) == (["n2"], ["small"])
