"""Which unneeded nodes go, and when."""

import pytest

from autoscaler.cluster.keys import HARD_TAINT, SOFT_TAINT
from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, budget, group, node, pod, pods, removed

TIMES = {"scale_down_unneeded_time": MINUTE, "scale_down_unready_time": HOUR}


def marked(*things, ago=5 * MINUTE, **flags):
    """A world whose nodes were first looked at some time ago."""
    world = World(things, **TIMES | flags)
    world.plan()
    world.clock.sleep(ago)
    return world


def pinned(name="pinned", **changes):
    return node(name, pod(cpu=3, owner=None), **changes)


def test_an_underused_node_is_drained_and_deleted():
    world = marked(node("n1", pod("job", owner="Job")), pinned()).run(MINUTE)

    assert [note.subjects for note in world.told(Act.EVICT)] == [("default/job",)]
    assert world.deleted == ["n1"]


def test_nothing_is_written_while_the_only_other_node_is_unready():
    world = World(node("n1", pod(owner="Job")), pinned(ready=False), **TIMES)
    before = dict(world.api.objects["Node"])

    assert world.run(6 * MINUTE).api.objects["Node"] == before


def test_each_group_shrinks_to_its_own_minimum():
    world = marked(group("a", size=2, min_size=1), group("b", size=2, min_size=1))

    assert world.run(MINUTE).sizes == {"a": 1, "b": 1}


def test_the_last_node_of_a_minimum_stays_untainted():
    world = marked(group(min_size=1), node("n1"))

    assert world.plan().kept == {"n1": reasons.AtMinSize(1)}
    assert not world.taints("n1")


def test_removals_in_flight_count_against_the_minimum():
    world = marked(group(size=3, min_size=1), node_delete_delay_after_taint=MINUTE)

    assert len(world.plan().remove) == 2
    assert not world.plan().remove
    assert world.run(5 * MINUTE).sizes == {"web": 1}


def test_machines_that_never_come_do_not_make_up_the_minimum():
    world = marked(group(size=1, min_size=1))
    world.cloud.inject(Fault.NEVER_REGISTERS)
    world.cloud.set_target("web", 2)

    assert not world.plan().remove


def test_ten_empty_nodes_go_at_once():
    plan = marked(group(size=12, min_size=1, max_size=12)).plan()

    assert len(plan.remove) == 10


@pytest.mark.parametrize(
    ("flags", "empty", "drains"),
    [
        ({}, 2, 1),
        ({"max_drain_parallelism": 2}, 2, 2),
        ({"max_drain_parallelism": 9, "max_scale_down_parallelism": 3}, 2, 1),
        ({"max_scale_down_parallelism": 1}, 1, 0),
    ],
)
def test_empty_nodes_go_first_and_drains_are_limited(flags, empty, drains):
    nodes = [node(name, pod()) for name in "abc"], node("d"), node("e"), node("host", group=None)
    world = marked(nodes, node_delete_delay_after_taint=MINUTE, **flags)

    assert [order.drains for order in world.plan().remove] == [False] * empty + [True] * drains
    assert not world.plan().remove


def test_parallel_drains_end_with_every_pod_running_and_nothing_bought():
    world = marked([node(f"n{i}", pod(app="web")) for i in range(8)], max_drain_parallelism=4)
    world.kubelets.shutdown_time = 15

    assert world.run(10 * MINUTE).sizes == {"web": 2}
    assert (world.launches, world.pending) == ({}, set())


@pytest.mark.parametrize(
    ("ago", "flags", "gone"),
    [
        (3 * MINUTE, {}, set()),
        (2 * HOUR, {}, {"n1"}),
        (2 * HOUR, {"scale_down_unready_enabled": False}, set()),
        (2 * HOUR, {"scale_down_enabled": False}, set()),
    ],
)
def test_an_unready_node_waits_longer(ago, flags, gone):
    assert removed(marked(node("n1", ready=False), pinned(), ago=ago, **flags).plan()) == gone


def test_a_starting_node_is_not_unneeded():
    assert marked(node("n1", ready=False, age=0)).plan().kept == {"n1": reasons.Starting()}


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({"scale_down_unneeded_time": HOUR}, {}),
        ({"scale_down_utilization_threshold": 0.1}, {}),
        ({"scale_down_unready_time": HOUR}, {"ready": False}),
    ],
)
def test_a_group_overrides_the_flags_for_its_own_nodes(options, changes):
    nodes = [node(name, pod(), group=name, **changes) for name in ("plain", "own")], node("host", group=None)
    world = marked(group("own", options=options), nodes, max_drain_parallelism=2, scale_down_unready_time=60)

    assert removed(world.plan()) == {"plain"}


def test_a_group_that_cannot_shrink_is_not_tainted():
    world = marked(node("n1"))
    world.groups["web"].status = {"cannot_shrink": "a rollout is under way"}

    assert world.plan().kept == {"n1": reasons.GroupBlocked("a rollout is under way")}
    assert HARD_TAINT not in world.taints("n1")


@pytest.mark.parametrize(("local", "minutes"), [(False, 10), (True, 1)])
def test_a_scale_up_holds_removals_back_but_not_their_timers(local, minutes):
    things = node("idle"), group("big", cpu=8), pod(cpu=8)
    world = World(things, scale_down_delay_type_local=local, **TIMES)

    assert world.run_until(lambda: world.deleted, step=10) // MINUTE == minutes


def test_a_removal_holds_the_next_back():
    world = marked(group(size=2), max_scale_down_parallelism=1, scale_down_delay_after_delete=5 * MINUTE)

    assert len(world.run(4 * MINUTE).deleted) == 1
    assert [why.after for why in world.plan().kept.values()] == ["a removal"]
    assert len(world.run(2 * MINUTE).deleted) == 2


def test_a_failed_removal_holds_the_next_back():
    world = marked(node("n1"))
    world.cloud.inject(Fault.THROTTLED_WRITES)
    world.run_until(lambda: world.told(Act.UNDO), step=5)
    world.cloud.clear(Fault.THROTTLED_WRITES)

    assert world.run_until(lambda: world.deleted, step=5) // MINUTE == 3


def softly_tainted(world):
    world.plan()
    return {name for name in world.nodes if SOFT_TAINT in world.taints(name)}


def occupy(world):
    for name in world.nodes:
        world.bind(name, pods(not world.api.pods_on(name), cpu=3, owner=None))


def test_soft_taints_follow_the_unneeded_nodes_a_few_at_a_time():
    world = World(pinned("n1"), pinned("n2"), max_bulk_soft_taint_count=1)
    assert softly_tainted(world) == set()
    world.clear("n1")
    assert softly_tainted(world) == {"n1"}
    occupy(world)
    assert softly_tainted(world) == set()
    world.clear("n1")
    world.clear("n2")
    assert [len(softly_tainted(world)) for _ in range(2)] == [1, 2]
    occupy(world)
    assert [len(softly_tainted(world)) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("seconds", "counts"), [(0.001, [2, 2, 0, 0]), (1, [1, 2, 1, 0])])
def test_soft_tainting_stops_when_its_time_is_up(seconds, counts):
    world = World(node("n1"), node("n2"), max_bulk_soft_taint_time=1)
    update = world.api.update_node
    world.api.update_node = lambda *call: world.clock.sleep(seconds) or update(*call)

    seen = [len(softly_tainted(world)) for _ in range(2)]
    occupy(world)
    seen += [len(softly_tainted(world)) for _ in range(2)]

    assert seen == counts


def test_the_nodes_that_a_minimum_keeps_lose_their_soft_taint():
    world = marked(group(size=3, min_size=2)).run(MINUTE)

    assert world.sizes == {"web": 2}
    assert softly_tainted(world) == set()


def test_with_soft_taints_off_old_ones_are_swept_at_the_start():
    world = World(node("n1"))
    assert softly_tainted(world) == {"n1"}
    world.configure(max_bulk_soft_taint_count=0)
    world.crash()

    assert softly_tainted(world) == set()


@pytest.mark.parametrize(("wait", "why"), [(0, "it is empty"), (90, "it has been empty for 1m30s")])
def test_a_removal_says_how_long_the_node_was_unneeded(wait, why):
    world = World(node("n1"), scale_down_unneeded_time=wait).run(2 * MINUTE)

    assert [str(note.reason) for note in world.told(Act.DELETE)] == [why]


def test_a_node_that_waits_its_turn_under_a_budget_is_not_told_that_none_may_go():
    nodes = [node(name, pod(app="web")) for name in ("n1", "n2")]

    plan = World(nodes, node("n3", pod(cpu=2.5)), budget("web", allows=1)).plan()

    assert "allows 1 eviction at a time, and other pods go before" in str(plan.kept["n2"])
