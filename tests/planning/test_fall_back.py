"""Pods return to spot, or to a group of higher priority, once it delivers again."""

from itertools import pairwise

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning.provisioning.expanders import PRIORITY_CONFIG_MAP
from autoscaler.planning.settings import Allow, Budget, Config, Pool
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, config_map, group, node, pod, pods, taint

RANKS = config_map(PRIORITY_CONFIG_MAP, priorities="20: [best]\n10: [web]")
BY_PRIORITY = {"expander": ("priority",)}
LOWER = Config(version=1, pools=(Pool(name="all", groups=("*",), allow=Allow(lower_priority=True)),))


def fallen(*things, nodes=1, web=(), best=(), **flags):
    """Full nodes on demand in `web`, beside the empty spot group `best`."""
    groups = group(price=0.2, **dict(web)), group("best", **{"spot": True, "price": 0.1} | dict(best))
    full = [node(f"n{i}", pods(2, "app", cpu=1.5)) for i in range(nodes)]
    return World(groups, full, things, **{"return_to_preferred_groups": True, "scan_interval": 120} | flags)


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        pytest.param({}, (0, 1), id="to spot"),
        pytest.param({"return_to_preferred_groups": False}, (1, 0), id="off"),
        pytest.param({"best": {"spot": False}}, (1, 0), id="a cheaper group is not preferred"),
        pytest.param({"best": {"price": 0.3}}, (1, 0), id="dearer spot"),
        pytest.param({"best": {"cpu": 2}}, (0, 2), id="to two smaller nodes"),
        pytest.param({"best": {"cpu": 2, "price": 0.15}}, (1, 0), id="two that cost more"),
        pytest.param({"best": {"cpu": 1}}, (1, 0), id="the pods do not fit"),
        pytest.param({"web": {"min_size": 1}}, (1, 0), id="a minimum stays"),
        pytest.param({"disruption_budget": Budget("0")}, (1, 0), id="no budget, no probe"),
        pytest.param({"best": {"spot": False, "price": 0.3}, **BY_PRIORITY}, (0, 1), id="by priority"),
        pytest.param(
            {"best": {"spot": False, "price": 0.3}, "config": LOWER, **BY_PRIORITY},
            (1, 0),
            id="consolidation would move them back",
        ),
    ],
)
def test_where_pods_return(given, sizes):
    world = fallen(RANKS, **given).run(20 * MINUTE)
    assert world.sizes == {"web": sizes[0], "best": sizes[1]}
    assert world.launches == ({"best": sizes[1]} if sizes[1] else {})
    assert world.api.evictions == (0 if sizes[0] else 2)


def test_pods_return_to_another_zone():
    world = fallen(node("s1", pod(cpu=4), pod(cpu=0), pod(cpu=0), group="best"), web={"zone": "b"})
    assert world.run(20 * MINUTE).sizes == {"web": 0, "best": 2}


def test_the_emptied_node_is_kept_for_a_pod_that_would_buy_its_like():
    spot = [node(name, pod(cpu=2.4), group="best") for name in ("s1", "s2")]
    world = fallen(spot, pod("large", cpu=3), web={"max_size": 1}, best={"max_size": 2}).run(20 * MINUTE)
    assert (world.pending, world.deleted, world.api.evictions) == (set(), [], 2)


def test_a_full_group_is_named_as_what_keeps_them():
    world = fallen(node("s1", pod(cpu=4), group="best"), web={"max_size": 1}, best={"max_size": 1})
    why = world.run(8 * MINUTE).loop.plan.kept["n0"]
    assert (why.group, why.why.code) == ("best", "at-max-size")


def test_one_machine_goes_first_and_then_each_pod_moves_once():
    world = fallen(nodes=5, best={"boot_time": 3 * MINUTE}, consolidation_enabled=True)
    world.run(7 * MINUTE)
    assert (world.sizes, world.told(Act.TAINT)) == ({"web": 5, "best": 1}, [])
    assert {why.code for name, why in world.loop.plan.kept.items()} == {"awaits-preferred-group"}

    world.run_until(lambda: world.told(Act.TAINT))
    assert [(roll.cause, len(roll.left)) for roll in world.loop.plan.rolls] == [("FallenBack", 5)]

    world.run(HOUR)
    assert (world.sizes, world.launches, world.api.evictions) == ({"web": 0, "best": 5}, {"best": 5}, 10)


def test_a_stock_out_is_probed_ever_more_seldom_and_touches_no_node():
    world = fallen(nodes=3, scan_interval=5 * MINUTE)
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "best")
    probed_at = []
    world.watchers.append(
        lambda: probed_at.extend([world.clock.now()] * (len(world.told(Act.GROW)) - len(probed_at)))
    )
    world.run(3 * HOUR)

    # Each failure shows at the next scan, 5 minutes after its probe.
    assert [round((later - earlier) / MINUTE) - 5 for earlier, later in pairwise(probed_at)] == [
        10,
        20,
        40,
        60,
    ]
    assert (world.launches, world.told(Act.TAINT)) == ({"best": 5}, [])

    world.cloud.clear(Fault.OUT_OF_CAPACITY, "best")
    assert world.run(1.5 * HOUR).sizes == {"web": 0, "best": 3}


@pytest.mark.parametrize("after", [6 * MINUTE, 8 * MINUTE + 2], ids=["while it boots", "once it is there"])
def test_a_restart_buys_no_second_probe(after):
    world = fallen(best={"boot_time": 3 * MINUTE}).run(after)
    world.crash()
    assert (world.run(30 * MINUTE).sizes, world.launches) == ({"web": 0, "best": 1}, {"best": 1})


def test_no_pod_returns_while_the_group_rests():
    world = fallen(node("s1", pod(cpu=3), group="best"), nodes=0, handle_interruptions=True).run(10 * MINUTE)
    world.edit_node("s1", taints=[taint("aws-node-termination-handler/spot-itn")])
    assert world.run(4 * MINUTE).sizes == {"web": 1, "best": 0}
    assert world.run(10 * MINUTE).sizes == {"web": 0, "best": 1}
