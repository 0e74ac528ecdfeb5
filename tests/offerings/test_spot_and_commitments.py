"""Spot is spread over types, what is paid for already is filled first, and consolidation keeps to both."""

from collections import Counter

import msgspec
import pytest

from autoscaler.planning import reasons
from nodegroups.testing import MachineType
from tests.builders import MINUTE, pod, pods
from tests.offerings.scene import (
    CAPACITY_TYPE,
    ONE_ZONE,
    TYPE,
    config,
    pool,
    requirement,
    selling,
    types,
    world,
)

pytestmark = pytest.mark.slow

ANY = requirement(CAPACITY_TYPE, "Exists")
TO_SPOT = {"consolidateAfter": "1m", "budgets": [], "allow": {"onDemandToSpot": True}}


def spot(name, price, cpu=4, **keys):
    return MachineType(name, cpu, 4 * cpu, 3 * price, spot_price=price, zones="a", **keys)


def markets(w):
    sizes = Counter()
    for (_, _, capacity_type), size in w.created.items():
        sizes[capacity_type] += size
    return dict(+sizes)


def by_type(w, app):
    truth = w.api.truth
    return Counter(
        truth.nodes[p.node].labels[TYPE] for p in truth.pods.values() if p.labels["app"] == app and p.node
    )


@pytest.mark.parametrize(
    ("second", "keys", "bought"),
    [
        pytest.param(0.11, {}, {"a": 2, "b": 2}, id="for 5% more"),
        pytest.param(0.13, {}, {"a": 4}, id="not for 15%"),
        pytest.param(0.13, {"spotSpreadCost": 0.2}, {"a": 2, "b": 2}, id="unless the pool allows that"),
        pytest.param(0.1001, {"spotSpreadCost": 0}, {"a": 4}, id="never"),
    ],
)
def test_spot_is_spread_over_types_at_a_bounded_cost(second, keys, bought):
    w = selling(world(pods(16, "web"), pools=[pool(ANY, **keys)]), spot("a", 0.1), spot("b", second))

    assert (types(w.run(30)), w.pending) == (bought, set())


def test_each_workload_is_spread_and_not_only_the_pool():
    w = selling(
        world(pods(8, "web"), pods(8, "api"), pools=[pool(ANY)]), spot("a", 0.1), spot("b", 0.105)
    ).run(30)

    assert by_type(w, "web") == by_type(w, "api") == {"a": 4, "b": 4}


def test_what_both_halves_leave_over_shares_a_node():
    w = world(pods(2 * 33, "web", cpu=4), pools=[pool(ANY)])
    large, small = (spot("a", 1, cpu=128), spot("b", 1.01, cpu=128)), (spot("c", 0.05), spot("d", 0.06))

    selling(w, *large, *small, spot("e", 0.08, cpu=8)).run(30)

    assert (types(w), w.pending) == ({"a": 1, "b": 1, "e": 1}, set())


def test_a_workload_that_grows_a_node_at_a_time_is_spread_too():
    w = selling(world(pod("web", cpu=4), pools=[pool(ANY)]), spot("a", 0.1), spot("b", 0.105)).run(20)
    for replicas in range(2, 5):
        w.scale("web", replicas)
        w.run(20)

    assert types(w) == {"a": 2, "b": 2}


@pytest.mark.parametrize("allow", [{}, {"spotToSpot": True}])
def test_consolidation_keeps_a_workload_spread(allow):
    keys = TO_SPOT | {"allow": allow, "savingThreshold": 0, "spotToSpotMinGroups": 1}
    things = pods(8, "web", cpu=2), pods(8, "batch", cpu=2)
    w = world(things, pools=[pool(ANY, **keys)], scan_interval=30)
    selling(w, spot("a", 0.1), spot("b", 0.105)).run(MINUTE).scale("batch", 0)

    assert (types(w.run(20 * MINUTE)), by_type(w, "web")) == ({"a": 2, "b": 2}, {"a": 4, "b": 4})


def test_consolidation_joins_a_workload_whose_spread_would_cost_too_much():
    w = world(pods(2, "web"), pods(2, "batch", cpu=3), pools=[pool(ANY, **TO_SPOT)], scan_interval=30)
    selling(w, spot("a", 0.1), spot("b", 0.105)).run(MINUTE).scale("batch", 0)
    assert by_type(w, "web") == {"a": 1, "b": 1}

    assert sum(types(w.run(10 * MINUTE)).values()) == 1


def test_a_reservation_is_filled_first_and_not_left_for_spot():
    w = world(pods(3, cpu=3), pools=[pool(ANY, **TO_SPOT)], scan_interval=30)
    selling(w, spot("cheap", 0.1), MachineType("held", 4, 16, 1, zones="a", reserved=2))

    assert markets(w.run(MINUTE)) == markets(w.run(10 * MINUTE)) == {"reserved": 2, "spot": 1}


def test_consolidation_fills_a_new_reservation_and_leaves_one_that_has_ended():
    w = selling(world(pod(cpu=3), pools=[pool(ANY, **TO_SPOT)], scan_interval=60), spot("cheap", 0.1)).run(
        MINUTE
    )

    selling(w, spot("cheap", 0.1), MachineType("held", 4, 16, 1, zones="a", reserved=2))
    assert markets(w.run(15 * MINUTE)) == {"reserved": 1}
    selling(w, spot("cheap", 0.1), MachineType("held", 4, 16, 1, zones="a"))
    assert markets(w.run(15 * MINUTE)) == {"spot": 1}


@pytest.mark.parametrize("keys", [TO_SPOT, {"returnToPreferredGroups": True}])
def test_a_savings_plan_is_filled_first_and_not_left_for_spot(keys):
    w = world(
        pods(3, cpu=3), pools=[pool(ANY, **keys)], keys={"savingsPlans": [{"hourly": 0.65}]}, scan_interval=60
    )
    selling(w, spot("a", 0.1))

    assert markets(w.run(MINUTE)) == markets(w.run(20 * MINUTE)) == {"on-demand": 2, "spot": 1}
    assert keys != TO_SPOT or reasons.Committed() in w.loop.plan.kept.values()


def test_only_what_a_savings_plan_does_not_cover_moves_to_spot():
    plans = {"savingsPlans": [{"hourly": 0.6}]}
    w = selling(
        world(pods(4, cpu=3), pools=[pool(ONE_ZONE)], keys=plans, scan_interval=30), spot("a", 0.1)
    ).run(MINUTE)
    w.configure(config=config(pool(ANY, **TO_SPOT), **plans))

    assert markets(w.run(20 * MINUTE)) == {"on-demand": 2, "spot": 2}


@pytest.mark.parametrize(
    ("plan", "after"),
    [
        pytest.param({"hourly": 0.65}, {("a", "on-demand"): 2, ("a", "spot"): 1}, id="in whole nodes"),
        pytest.param({"hourly": 0.25}, {("a", "spot"): 3}, id="too little for one"),
        pytest.param(
            {"hourly": 0.6, "requirements": [requirement(TYPE, "In", "b")]},
            {("b", "on-demand"): 1, ("a", "spot"): 2},
            id="with the types that it covers",
        ),
    ],
)
def test_consolidation_fills_a_savings_plan_and_then_rests(plan, after):
    pools = [pool(ANY, **TO_SPOT, spotSpreadCost=0)]
    w = world(pods(3, cpu=3), pools=pools, scan_interval=30)
    selling(w, spot("a", 0.1), spot("b", 0.2)).run(MINUTE)

    w.configure(config=config(*pools, savingsPlans=[plan]))
    w.run(20 * MINUTE)

    assert {(kind, market): n for (kind, _, market), n in w.created.items() if n} == after
    assert (len(w.deleted), w.pending) == (3 - after["a", "spot"], set())


@pytest.mark.parametrize("is_declared_later", [False, True])
def test_a_covered_type_is_not_left_for_a_cheaper_one_that_would_add_to_the_bill(is_declared_later):
    pools = [pool(ONE_ZONE, **TO_SPOT)]
    plans = {"savingsPlans": [{"hourly": 0.6, "requirements": [requirement(TYPE, "In", "b")]}]}
    w = world(pod(cpu=3), pools=pools, keys={} if is_declared_later else plans, scan_interval=30)
    selling(w, spot("a", 0.1), spot("b", 0.2)).run(MINUTE)

    w.configure(config=config(*pools, **plans))

    assert (types(w.run(20 * MINUTE)), len(w.deleted)) == ({"b": 1}, is_declared_later)


def test_a_savings_plan_buys_only_what_it_covers():
    plan = {"hourly": 1, "requirements": [requirement(TYPE, "In", "b")]}
    w = world(pods(2, cpu=3), pools=[pool(ANY)], keys={"savingsPlans": [plan]})

    assert selling(w, spot("a", 0.1), spot("b", 0.2)).run(30).created == {
        ("b", "zone-a", "on-demand"): 1,
        ("a", "zone-a", "spot"): 1,
    }


@pytest.mark.parametrize(
    ("plan", "message"),
    [({"hourly": 0}, "hourly"), ({"hourly": 1, "requirements": [ANY | {"minValues": 2}]}, "has no meaning")],
)
def test_a_mistake_in_a_savings_plan_is_refused(plan, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        config(savingsPlans=[plan])


def test_scale_in_empties_spot_nodes_before_those_that_a_savings_plan_pays_for():
    rules = {"pools": [pool(ANY, spotSpreadCost=0)], "keys": {"savingsPlans": [{"hourly": 0.6}]}}
    w = world(pods(16, "web", cpu=1), optimize="cost", scale_down_unneeded_time=MINUTE, **rules)
    assert markets(selling(w, spot("a", 0.1)).run(5 * MINUTE)) == {"on-demand": 2, "spot": 2}

    truth = w.api.truth
    first = (truth.nodes[each.node] for each in truth.pods.values() if each.steered_cost)
    assert {node.labels[CAPACITY_TYPE] for node in first} == {"spot"}


def test_a_covered_node_that_has_notice_leaves_its_share_of_the_plan_to_its_successor():
    rules = {"pools": [pool(ANY, **TO_SPOT)], "keys": {"savingsPlans": [{"hourly": 0.3}]}}
    w = world(pod(cpu=3), handle_interruptions=True, scan_interval=30, **rules)
    (name,) = selling(w, spot("a", 0.1), spot("b", 0.1)).run(MINUTE).nodes

    w.cloud.give_notice(name, 30 * MINUTE)

    assert (markets(w.run(20 * MINUTE)), w.deleted) == ({"on-demand": 1}, [name])
