"""The figures of `plan --savings` are those that the loop then comes to, on a simulated cluster."""

from random import Random

import pytest

from autoscaler.explain.forecast import look_ahead
from autoscaler.explain.savings.steps import assess
from autoscaler.planning.settings import Budget
from tests.builders import MINUTE, World, budget, group, node, pod
from tests.offerings.scene import ONE_ZONE, config, pool

pytestmark = pytest.mark.slow

BRISK = {
    "scale_down_unneeded_time": MINUTE,
    "scale_down_delay_after_add": 0,
    "unremovable_node_recheck_timeout": MINUTE,
    "scan_interval": 30,
}


def wasteful(seed):
    random = Random(seed)

    def some_pods():
        apps = (random.choice("abc") for _ in range(random.randint(1, 4)))
        return [pod(app=app, cpu={"a": 0.5, "b": 1, "c": 2}[app]) for app in apps]

    groups = group("web", cpu=8, memory_gib=32, price=0.9), group("small", cpu=2, price=0.2)
    return [*groups, *(node(f"n{n}", some_pods()) for n in range(6)), budget("a", maxUnavailable=1)]


def forecast_of(world, **how):
    provider = world.cloud.create_provider()
    provider.refresh()
    world.settle_cluster()
    return look_ahead(world.api.truth, provider, world.settings, world.clock.now(), **how)


def paid(world):
    return sum(price.hourly for price in world.run(20 * MINUTE).loop.fleet.prices.values())


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 4))])
def test_the_loop_comes_to_each_price_within_one_node(seed):
    """The scheduler may place a successor on another node than the plan did."""
    world, any_type = World(*wasteful(seed), **BRISK), config(pool(ONE_ZONE, groups=["*"]))
    forecast = forecast_of(World(*wasteful(seed), config=any_type), follow=False)
    steps = {step.step: step.hourly_price for step in assess(forecast, 60).steps}

    after_scale_down = paid(world)
    world.configure(consolidation_enabled=True, disruption_budget=Budget(3))
    after_consolidation = paid(world)
    world.configure(config=any_type)
    with_any_type = paid(world)

    assert steps["now"] > steps["scale-down"] >= steps["consolidation"] > steps["any-type"]
    assert after_scale_down == pytest.approx(steps["scale-down"], abs=0.91)
    assert after_consolidation == pytest.approx(steps["consolidation"], abs=0.21)
    assert with_any_type == pytest.approx(steps["any-type"], abs=0.21)
    assert round(with_any_type, 6) >= steps["bound"]


def test_no_node_is_counted_that_the_scheduler_will_lift_over_the_threshold():
    """Both small pods would fit the busy node. But they go in turn, and the first lands beside the second."""
    light = [node(f"n{cpu}", pod(cpu=cpu, labels={"tier": "web"})) for cpu in (1.5, 1.8)]
    one_at_a_time = budget("web", maxUnavailable=1)
    one_at_a_time["spec"]["selector"] = {"matchLabels": {"tier": "web"}}
    busy = group("large", cpu=16), node("busy", pod(cpu=12), group="large")
    world = World(group(cpu=6), light, busy, one_at_a_time, **BRISK)

    removed = {removal.node for removal in forecast_of(world).removals}

    assert removed == set(world.run(10 * MINUTE).deleted) == {"n1.5"}


@pytest.mark.long
def test_plain_scale_down_is_mostly_foreseen_to_the_node():
    worlds = (World(*wasteful(seed), **BRISK) for seed in range(20))

    errors = [len(forecast_of(each).removals) - len(each.run(10 * MINUTE).deleted) for each in worlds]

    assert max(map(abs, errors)) <= 1
    assert errors.count(0) >= 15
