"""Nodes that must go though they are needed: for their age or on request, within bounds and budgets."""

import pytest

from autoscaler.cluster.keys import RETIRE, SCALE_DOWN_DISABLED, SOFT_TAINT
from autoscaler.control.notes import Act
from autoscaler.planning.settings import Budget, Range
from nodegroups import Denied
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, budget, config_map, group, node, pod, pods
from tests.planning.lifecycle import (
    DAY,
    evictions,
    full,
    go_silent,
    kept,
    old,
    pool,
    set_condition,
    spoil_new_nodes,
)

pytestmark = pytest.mark.slow

# Age


def test_nothing_is_replaced_by_default():
    world = World(old(), full("ill"))
    set_condition(world, "ill", "KernelDeadlock", lasted=DAY)

    assert not world.run(HOUR).told(Act.TAINT)


@pytest.mark.parametrize(
    "flags",
    [{"max_node_age": 30 * DAY}, {"config": pool(max_node_age="720h")}],
    ids=["by flag", "by pool"],
)
def test_old_nodes_go_oldest_first_once_their_replacements_are_ready(flags):
    ages = {"a": 35, "b": 45, "c": 40, "young": 20}
    world = World(group(boot_time=90), [full(name, age=days * DAY) for name, days in ages.items()], **flags)

    assert not world.run(80).told(Act.EVICT)
    assert (world.run(10 * MINUTE).deleted, world.launches) == (["b", "c", "a"], {"web": 3})


def test_a_pool_can_turn_a_flag_off():
    assert not World(old(), max_node_age=DAY, config=pool(max_node_age="Never")).plan().commands


def test_nodes_born_together_fall_due_over_the_last_tenth():
    nodes = [node(f"web-{n}", age=0) for n in range(40)]
    world = World(group(max_size=50), nodes, max_node_age=100 * HOUR, scale_down_enabled=False)

    due = [len(world.plan(after=hours * HOUR).wanted) for hours in (89.9, 2.6, 2.5, 2.5, 2.5)]

    assert (due[0], due[-1], due) == (0, 40, sorted(set(due)))


@pytest.mark.parametrize(
    ("keys", "warns"),
    [
        ({}, False),
        ({"expire_after": "168h"}, True),
        ({"expire_after": "Never"}, False),
        ({"expire_after": "168h", "max_node_age": "168h"}, False),
    ],
)
def test_expire_after_without_an_age_is_warned_of(keys, warns):
    warnings = World(full("n"), config=pool(**keys)).plan().warnings

    assert any("expireAfter" in warning for warning in warnings) == warns


def test_a_roll_repacks_and_moves_each_pod_once():
    nodes = [old(f"n{n}", pods(2, app="web", cpu=1)) for n in range(12)]
    world = World(group(max_size=30, boot_time=30), nodes, budget("web", maxUnavailable=2))
    world.configure(max_node_age=30 * DAY, disruption_budget=Budget("25%"))

    assert (len(world.run(HOUR).deleted), evictions(world), world.sizes) == (12, 24, {"web": 6})


def test_nodes_that_are_to_go_repel_new_pods_until_their_reason_ends():
    world = World(old(), full("near", age=26 * DAY), full("young"), max_node_age=30 * DAY)
    world.configure(disruption_budget=Budget(0))

    assert {name for name in world.run(MINUTE).nodes if SOFT_TAINT in world.taints(name)} == {"old", "near"}
    world.configure(max_node_age=0)
    assert not any(map(world.taints, world.run(MINUTE).nodes))


def test_a_roll_that_is_frozen_does_not_stop_scale_down():
    budgets = (Budget(0, reasons=("Expired",)),)
    world = World([old(name, pod(cpu=1)) for name in "ab"], config=pool(max_node_age="720h", budgets=budgets))

    assert (len(world.run(HOUR).deleted), world.launches) == (1, {})


def test_pods_too_many_for_one_new_node_get_several():
    world = World(old("big", pods(3, cpu=3), cpu=12), group("small", price=0), max_node_age=DAY)
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "web")

    assert (world.run(30 * MINUTE).deleted, world.sizes["small"], world.pending) == (["big"], 3, set())


def test_the_priority_expander_chooses_the_replacement():
    priorities = config_map("cluster-autoscaler-priority-expander", priorities="{1: [.*], 9: [dear]}")
    world = World(group(price=1), group("dear", price=2), old(), priorities, expander=("priority",))
    world.configure(max_node_age=DAY)

    assert world.run(MINUTE).launches == {"dear": 1}


# Bounds


def test_at_its_maximum_a_group_drains_first_where_the_pods_have_room():
    nodes = [old(name, pod(app="web", cpu=2)) for name in "abc"]
    world = World(group(max_size=3, boot_time=30), nodes, max_node_age=DAY)
    world.watchers.append(lambda: pytest.fail("a pod waits") if len(world.pending) > 1 else None)

    assert (sorted(world.run(HOUR).deleted), world.pending) == (list("abc"), set())


def test_at_its_maximum_with_no_room_it_says_so():
    world = World(group(max_size=2), old("a"), old("b"), max_node_age=DAY).run(HOUR)

    assert (kept(world, "a"), world.told(Act.TAINT)) == ("at-max-size", [])


def test_at_both_bounds_the_group_renews_one_machine_at_a_time():
    nodes = [old(name, pod(app="web", cpu=1)) for name in "abc"]
    world = World(group(min_size=3, max_size=3, boot_time=60), nodes, disruption_budget=Budget("100%"))
    world.configure(max_node_age=DAY)
    sizes = set()
    world.watchers.append(lambda: sizes.add(len(world.nodes)))

    assert (world.run(HOUR).nodes & set("abc"), len(world.nodes), min(sizes)) == (set(), 3, 2)
    assert (world.pending, world.told(Act.UNDO)) == (set(), [])


def test_at_both_bounds_a_machine_that_never_registers_costs_one_node():
    world = World(group(min_size=3, max_size=3), [old(name, pod(cpu=1)) for name in "abc"], max_node_age=DAY)
    world.cloud.inject(Fault.NEVER_REGISTERS)

    assert len(world.run(2 * HOUR).nodes) == 2


# Budgets


@pytest.mark.parametrize(
    ("budgets", "at_once"),
    [
        pytest.param(None, 1, id="by default one drain at a time"),
        pytest.param((Budget(4),), 4, id="a given budget takes the place of that"),
        pytest.param((Budget(4), Budget(2, reasons=("Expired",))), 2, id="by cause"),
        pytest.param((Budget(4), Budget(0, reasons=("Drifted", "Underutilized"))), 4, id="another cause"),
        pytest.param((Budget(0, schedule="* * * * *", duration="1h"),), 0, id="by schedule"),
        pytest.param((Budget(0, schedule="0 0 29 2 *", duration="1h"),), 2, id="10% while none applies"),
        pytest.param((), 20, id="no budget at all"),
    ],
)
def test_node_budgets_hold(budgets, at_once):
    world = World(group(max_size=40), [old(f"n{n}") for n in range(20)])
    world.configure(config=pool(max_node_age="720h", budgets=budgets))

    assert len(world.plan().commands) == at_once


def test_a_window_that_begins_while_the_replacement_boots_stops_the_evictions():
    world = World(group(boot_time=120), old(), max_node_age=DAY).run(MINUTE)
    world.configure(disruption_budget=Budget(0))

    assert not world.run(10 * MINUTE).told(Act.EVICT)
    assert world.told(Act.UNDO)[0].reason.code == "pool-budget-spent"


def test_a_roll_shows_its_progress():
    stays = old("stays", annotations={SCALE_DOWN_DISABLED: "true"})
    world = World(group(boot_time=60), [old(name) for name in "abcd"], stays, max_node_age=DAY)
    (first,) = world.plan().rolls
    world.run_until(lambda: len(world.deleted) == 2)
    (later,) = world.run(5).loop.plan.rolls

    assert (first.cause, len(first.left), first.in_flight, first.ends_at) == ("Expired", 5, 1, None)
    assert [(why.code, nodes) for why, nodes in first.blockers] == [
        ("pool-budget-spent", 3),
        ("opted-out", 1),
    ]
    assert len(later.left) == 3
    assert later.ends_at - world.clock.now() == pytest.approx(3 * 60, rel=0.3)


# Retirement


def test_a_retired_node_is_replaced_with_no_flag():
    world = World(full("a", annotations={RETIRE: "True"}), full("b")).run(MINUTE)

    assert (world.deleted, world.launches) == (["a"], {"web": 1})


def test_a_retirement_that_is_taken_back_in_time_evicts_nothing():
    world = World(group(boot_time=120), full("a", annotations={RETIRE: "true"})).run(MINUTE)
    world.edit_node("a", annotations={RETIRE: None})

    assert not world.run(5 * MINUTE).told(Act.EVICT)
    assert (world.told(Act.UNDO)[0].reason.code, world.taints("a")) == ("no-longer-wanted", set())


# When something goes wrong


def test_an_old_node_that_is_cut_off_is_not_taken_for_its_age():
    world = World(old("a"), old("b"), max_node_age=DAY, disruption_budget=Budget(0)).run(MINUTE)
    go_silent(world, "a")

    assert (kept(world.run(10 * MINUTE), "a"), world.told(Act.TAINT)) == ("left-to-repair", [])


def test_a_cluster_minimum_gets_the_new_node_first():
    world = World(group(boot_time=60), [old(name, [[]]) for name in "ab"], cores_total=Range(8, 100))
    world.configure(max_node_age=DAY)
    sizes = set()
    world.watchers.append(lambda: sizes.add(len(world.nodes)))

    assert (sorted(world.run(10 * MINUTE).deleted), min(sizes)) == (["a", "b"], 2)


@pytest.mark.parametrize(("retired", "bought"), [("false", 0), ("true", 1)])
def test_only_a_node_that_cannot_wait_out_a_stock_out_buys_a_dear_one(retired, bought):
    world = World(
        group(price=1), group("dear", price=4), old(annotations={RETIRE: retired}), max_node_age=DAY
    )
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "web")

    assert world.run(10 * MINUTE).sizes["dear"] == bought


def test_a_node_whose_drain_always_fails_lets_the_others_go():
    world = World(node("bad", pod("x", cpu=3), age=90 * DAY), [old(name) for name in "abc"], max_node_age=DAY)
    evict = world.api.evict

    def refuse(evicted, grace):
        if evicted.name == "x":
            raise Denied("a webhook denies it")
        evict(evicted, grace)

    world.api.evict = refuse

    assert world.run(HOUR).nodes & {"bad", *"abc"} == {"bad"}


def test_at_both_bounds_an_unhealthy_image_costs_one_node():
    nodes = [old(name, pod(app="web", cpu=1)) for name in "abcd"]
    world = World(group(min_size=4, max_size=4), nodes, max_node_age=DAY, disruption_budget=Budget("100%"))
    spoil_new_nodes(world)

    assert len(world.run(3 * HOUR).nodes & set("abcd")) == 3


def test_several_small_nodes_are_held_to_half_as_much_again():
    world = World(
        group(cpu=16, price=1), group("small", price=1.4), old("big", pods(5, cpu=3)), max_node_age=DAY
    )
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "web")
    assert world.run(10 * MINUTE).sizes["small"] == 0


def test_retire_with_no_flag_stops_at_an_unhealthy_new_node():
    world = World(group(boot_time=30), full("a", annotations={RETIRE: "true"}))
    spoil_new_nodes(world)
    assert (evictions(world.run(5 * MINUTE)), world.deleted) == (0, [])
