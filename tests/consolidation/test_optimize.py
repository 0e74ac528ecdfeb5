"""`--optimize`: the flag, the trend of a pool's load, and what moves and purchases make of it."""

import pickle

import pytest

from autoscaler.cli.command_line import read_command_line
from autoscaler.planning import reasons
from autoscaler.planning.model import Trend, Trends
from autoscaler.planning.settings import Budget, Config, Pool
from nodegroups import BadConfiguration
from tests.builders import MINUTE, World, group, grown, node, pods, removed

# A period is a minute, so a load that has stood still since the start is steady after 12.
FLAGS = {
    "consolidation_enabled": True,
    "expander": ("price",),
    "scan_interval": 20,
    "scale_down_unneeded_time": MINUTE,
    "scale_down_delay_after_add": 0,
}


def read(*words, **env):
    settings = read_command_line(words, env, any_provider=True).settings
    delay = settings.scale_down.scale_down_delay_after_add
    return settings.scale_up.expander, settings.consolidation.consolidation_enabled, delay


@pytest.mark.parametrize(
    ("words", "env", "expected"),
    [
        ([], {}, (("least-waste",), False, 600)),
        (["--optimize=cost"], {}, (("price",), True, 0)),
        ([], {"NODEGROUPS_OPTIMIZE": "calm"}, (("price",), True, 0)),
        (["--expander=least-waste", "--optimize=calm"], {}, (("least-waste",), True, 0)),
        (["--optimize=cost", "--consolidation-enabled=false"], {}, (("price",), False, 0)),
        (["--optimize=cost"], {"NODEGROUPS_SCALE_DOWN_DELAY_AFTER_ADD": "10m"}, (("price",), True, 600)),
    ],
)
def test_the_switch_sets_the_flags_that_are_not_given(words, env, expected):
    assert read(*words, **env) == expected


def test_another_value_is_refused_with_the_choices():
    with pytest.raises(BadConfiguration, match="'cheap' is not one of cost, calm"):
        read("--optimize=cheap")


def trend(world):
    return world.loop.plan.memory.recall(Trends).of("other-groups", world.clock.now())


def scale_through(world, sizes):
    for size in sizes:
        world.scale("web", size)
        world.run(2 * MINUTE)
    return world


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        pytest.param([10], Trend.STEADY, id="no change"),
        pytest.param([5], Trend.STEADY, id="one change foretells nothing"),
        pytest.param([12, 14], Trend.RISING, id="rising"),
        pytest.param([8, 6], Trend.CHANGING, id="falling"),
        pytest.param([5, 7], Trend.CHANGING, id="up by less than it fell"),
        pytest.param([12, 14, 14, 14], Trend.STEADY, id="still for twice the gap"),
        pytest.param([20, 30], Trend.RISING, id="pods that wait for a node count"),
    ],
)
def test_the_trend_follows_the_load(sizes, expected):
    slow = group(cpu=16, price=1, boot_time=10 * MINUTE)
    world = World(slow, node("n1", pods(10, "web")), optimize="cost", **FLAGS).run(13 * MINUTE)

    assert trend(scale_through(world, sizes)) is expected


@pytest.mark.slow
def test_load_does_not_become_steady_while_changes_cancel_out():
    world = World(node("n1", pods(6, "web"), pods(6, "api"), cpu=16), optimize="cost", **FLAGS)
    for web in (7, 5) * 5:
        world.scale("api", 12 - web)
        scale_through(world, [web])

    assert trend(world) is Trend.CHANGING
    assert trend(world.run(3 * MINUTE)) is Trend.STEADY


def mergeable(**flags):
    """Either of the two last nodes could go, for a saving of 1, and its 4 pods cost about as much to run."""
    small = (node(name, pods(4, name, cpu=0.5), group="small") for name in ("a", "b"))
    groups = group("big", cpu=8, price=4, max_size=1), group("small", cpu=4, price=1)
    return World(groups, node("full", pods(8, "web"), group="big"), *small, **FLAGS | flags)


@pytest.mark.slow
def test_a_move_waits_until_the_load_is_known_to_be_steady():
    world = mergeable(optimize="cost").run(10 * MINUTE)

    assert str(world.loop.plan.kept["a"]) == (
        "saving 1 an hour is not worth moving 4 pods while the load of pool other-groups is changing"
    )
    assert len(world.run(4 * MINUTE).deleted) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        pytest.param({}, id="without the switch"),
        pytest.param(
            {
                "optimize": "calm",
                "config": Config(version=1, pools=(Pool("p", ("*",), saving_threshold=0.3),)),
            },
            id="a pool's own threshold",
        ),
    ],
)
def test_otherwise_a_deletion_always_passes(flags):
    assert len(mergeable(**flags).run(3 * MINUTE).deleted) == 1


@pytest.mark.parametrize("given", [{}, {"saving_threshold": 0.2, "expire_after": "720h"}])
def test_a_simulations_worker_knows_which_values_a_pool_gives(given):
    pool = pickle.loads(pickle.dumps(Pool("p", ("*",), **given)))

    assert pool.sets_threshold == pool.sets_expiry == bool(given)


@pytest.mark.slow
def test_pods_that_were_moved_lately_are_spared():
    def world_with(*things):
        return World(group("dear", price=2), *things, optimize="cost", **FLAGS)

    host = node("host", pods(1, "old", cpu=0.5), group="dear")
    moved = world_with(
        host, node("first", pods(1, "web", cpu=0.5), group="dear", annotations={"nodegroups/retire": "true"})
    )
    unmoved = world_with(host)
    unmoved.bind("host", pods(1, "web", cpu=0.5))
    for world in (moved, unmoved):
        world.run(3 * MINUTE).add(group("cheaper", cpu=4, price=1.25))
        world.run(4 * MINUTE)

    assert (moved.deleted, unmoved.deleted) == (["first"], ["host"])
    assert isinstance(moved.loop.plan.kept["host"], reasons.LoadNotSteady)


@pytest.mark.parametrize(
    ("flags", "at_once"),
    [({}, 1), ({"optimize": "calm"}, 8), ({"optimize": "calm", "disruption_budget": Budget(2)}, 2)],
)
def test_empty_nodes_are_held_only_by_a_budget_that_was_given(flags, at_once):
    nodes = [node(f"n{number}") for number in range(8)]
    world = World(nodes, consolidation_validation_time=0, **FLAGS | flags)

    assert not removed(world.plan())
    assert len(removed(world.plan(after=MINUTE + 1))) == at_once


@pytest.mark.slow
@pytest.mark.parametrize(("optimize", "gone"), [("", []), ("cost", ["n1"])])
def test_an_underused_node_waits_no_longer_than_under_plain_scale_down(optimize, gone):
    world = World(node("n1", pods(2, "web", cpu=0.5)), optimize=optimize, **FLAGS).run(40)
    world.scale("web", 0)

    assert world.run(55).deleted == gone


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "sizes", "bought"),
    [
        pytest.param({"optimize": "cost"}, [12, 24], {"six": 1}, id="rising"),
        pytest.param({"optimize": "cost"}, [24], {"four": 1}, id="one change"),
        pytest.param({}, [12, 24], {"four": 1}, id="without the switch"),
        pytest.param({"optimize": "cost", "max_nodes_total": 2}, [12, 24], None, id="at a limit"),
    ],
)
def test_while_load_rises_a_purchase_has_room_for_the_next_pods(flags, sizes, bought):
    groups = group("big", cpu=24, price=1, max_size=1), group("four", price=4), group("six", cpu=6, price=5.5)
    world = World(groups, node("n1", pods(4, "web"), group="big"), **FLAGS | flags).run(13 * MINUTE)
    scale_through(world, sizes).scale("web", 28)
    world.settle_cluster()

    plan = world.plan()

    assert grown(plan) == bought if bought else sum(grown(plan).values()) == 1
    assert {key for grow in plan.grow for key in grow.pods} == world.pending


@pytest.mark.slow
def test_the_room_ahead_is_not_consolidated_away_while_load_goes_on_rising():
    groups = group("big", cpu=24, price=1, max_size=1), group("four", price=4), group("six", cpu=6, price=5.5)
    world = World(groups, node("n1", pods(4, "web"), group="big"), optimize="cost", **FLAGS).run(13 * MINUTE)

    scale_through(world, [12, 24, 28, 32, 36, 40])

    assert (world.launches["six"], world.api.evictions) == (1, 0)
