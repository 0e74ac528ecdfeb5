from datetime import UTC, datetime

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.planning.disruption import ConsolidationMemory, Search
from autoscaler.planning.settings import Budget
from tests.builders import HOUR, World, group, node, pod, removed
from tests.consolidation.scene import KEEP, config, finish_pass, offer, outcome, p, pool


def ten_pools(budget):
    groups = [offer(f"g{i}", 64, 128) for i in range(10)]
    nodes = [node(f"n{i}-{j}", group=f"g{i}") for i in range(10) for j in range(3)]
    return World(groups, nodes, config=config(*(pool(f"p{i}", [f"g{i}"], budget=budget) for i in range(10))))


@pytest.mark.parametrize(
    ("budget", "gauge", "left"), [("30%", 3, 7), ("100%", 10, 0), ("0%", 0, 10), (4, 4, 6)]
)
def test_a_budget_bounds_how_many_empty_nodes_go(shop, budget, gauge, left):
    world = shop.world([shop.dear(f"n{i}") for i in range(10)], pools=[pool(budget=budget)])

    assert world.plan().node_budgets["pool", "Empty"] == gauge
    finish_pass(world)
    assert len(world.nodes) == left


def test_a_budget_bounds_how_many_nodes_one_move_takes(shop):
    world = shop.world([shop.dear(f"n{i}", p(0.1)) for i in range(10)], pools=[pool(budget="30%")])

    (move,) = finish_pass(world).commands

    assert (len(move.nodes), move.placement.groups, len(world.nodes)) == (3, (), 7)


def test_nodes_on_their_way_out_count_against_the_budget(shop):
    nodes = [shop.dear(f"n{i}", p(15)) for i in range(10)]
    world = shop.world(nodes, pools=[pool(budget="30%")], node_delete_delay_after_taint=300)

    going = {name for _ in range(10) for name in removed(world.plan(after=16))}

    assert len(going) == 3
    assert reasons.PoolBudgetSpent("pool") in world.loop.plan.kept.values()


@pytest.mark.parametrize(("budget", "gauge", "left"), [("50%", 2, 10), ("100%", 3, 0), ("0%", 0, 30)])
def test_each_pool_has_its_own_budget(budget, gauge, left):
    world = ten_pools(budget)

    assert set(world.plan().node_budgets.values()) == {gauge}
    finish_pass(world)
    assert len(world.nodes) == left


@pytest.mark.parametrize("pools", [1, 10])
def test_no_method_settles_while_a_budget_holds_a_candidate_back(shop, pools):
    nodes = [shop.dear(f"n{i}") for i in range(10)]
    world = ten_pools("0%") if pools == 10 else shop.world(nodes, pools=[pool(budget="0%")])

    assert outcome(world) == KEEP
    assert not world.loop.plan.memory.recall(ConsolidationMemory).settled.keys() & {
        Search.EMPTY,
        Search.MULTI_NODE,
        Search.SINGLE_NODE,
    }
    assert {type(reason) for reason in world.loop.plan.kept.values()} == {reasons.PoolBudgetSpent}


def test_a_node_that_is_not_ready_uses_up_the_budget():
    world = World(node("n1"), node("n2"), node("n3", pod(), ready=False), config=config(pool(budget=2)))

    assert outcome(world) == (["n1"], [])


def test_a_budget_holds_only_for_its_reasons():
    budgets = (Budget(0, reasons=("Underutilized",)),)
    world = World(node("n1"), node("n2", pod()), node("n3", pod()), config=config(pool(budgets=budgets)))

    assert world.plan().node_budgets == {("pool", "Empty"): 3, ("pool", "Underutilized"): 0}
    assert world.run(120).deleted == ["n1"]


@pytest.mark.parametrize(
    ("moment", "allowed"),
    [
        ("2030-01-07 08:59:59", None),
        ("2030-01-07 09:00:00", 0),
        ("2030-01-07 16:59:59", 0),
        ("2030-01-07 17:00:00", None),
        pytest.param("2030-01-06 12:00:00", None, id="a Sunday"),
    ],
)
def test_a_scheduled_budget_is_active_for_its_duration_after_each_firing(moment, allowed):
    office_hours = Budget(0, schedule="0 9 * * mon-fri", duration="8h")
    now = datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()

    assert office_hours.allowed(10, "Empty", now) == allowed


def test_the_tightest_active_budget_holds_until_its_window_closes():
    budgets = (Budget("100%"), Budget(0, schedule="@hourly", duration="10m"))
    world = World(node("n1"), config=config(pool(budgets=budgets)), scan_interval=60)
    world.clock.sleep(HOUR - world.clock.now() % HOUR)

    assert world.run(590).deleted == []
    assert world.run(120).deleted == ["n1"]


def test_a_cap_holds_over_all_pools():
    pools = [pool(name, [name]) for name in "ab"]
    nodes = [node(f"{name}{i}", group=name) for name in "ab" for i in range(2)]
    world = World(nodes, config=config(*pools, max_disrupted_nodes=3))

    assert len(outcome(world)[0]) == 3


def test_a_group_keeps_its_minimum():
    world = World(group(min_size=2), [node(f"n{i}") for i in range(5)], config=config()).run(120)

    assert world.sizes == {"web": 2}
    assert set(world.loop.plan.kept.values()) == {reasons.AtMinSize(2)}


def test_the_cluster_keeps_its_minimum():
    world = World([node(f"n{i}") for i in range(5)], config=config(), cores_total=(12, 100)).run(120)

    assert world.sizes == {"web": 3}


@pytest.mark.slow
@pytest.mark.parametrize("policy", [None, "ScaleDown"], ids=["no pool", "a pool left to plain scale-down"])
@pytest.mark.parametrize(
    ("budget", "flags", "at_once"),
    [(0, {}, 0), (2, {}, 2), ("50%", {}, 3), ("100%", {"max_scale_down_parallelism": 4}, 4)],
)
def test_the_flag_holds_for_plain_scale_down_beside_its_parallelism(policy, budget, flags, at_once):
    pools = {"config": config(pool(policy=policy))} if policy else {}
    world = World(
        group(size=6), disruption_budget=Budget(budget), scale_down_unneeded_time=0, **flags | pools
    )

    assert len(world.plan().remove) == at_once
    assert len(world.run(HOUR).deleted) == (6 if at_once else 0)


@pytest.mark.slow
def test_a_budget_of_zero_keeps_an_underused_node_and_says_so():
    world = World(node("n1", pod()), node("n2", pod(cpu=3)), disruption_budget=Budget(0)).run(HOUR)

    assert world.loop.plan.kept["n1"] == reasons.PoolBudgetSpent("other-groups")
    assert not world.told(Act.TAINT)
