"""`--max-nodes-per-scaleup` and `--scale-up-from-zero`."""

import pytest

from autoscaler.planning import reasons
from tests.builders import MINUTE, World, group, grown, node, pod, pods
from tests.planning.gangs import gang
from tests.planning.lifecycle import DAY, old


@pytest.mark.parametrize("expander", ["least-waste", "price"])
def test_all_groups_together_grow_by_so_many_in_each_scan_interval(expander):
    wants = [pods(4, cpu=3, nodeSelector={"pool": name}) for name in "ab"]
    groups = [group(name, labels={"pool": name}) for name in "ab"]
    world = World(groups, wants, max_nodes_per_scaleup=3, scan_interval=30, expander=(expander,))

    assert [sum(world.run(seconds).sizes.values()) for seconds in (28, 30, 30)] == [3, 6, 8]


def test_new_pods_do_not_lift_the_brake_and_are_told_of_it():
    world = World(group(boot_time=MINUTE), pods(2, cpu=3), max_nodes_per_scaleup=2).run(3)

    plan = world.add(pod("late", cpu=2)).plan()

    assert grown(plan) == {}
    assert plan.pending["default/late"].groups == (("web", reasons.ScaleUpLimited(2, 10)),)


def test_the_most_urgent_pods_go_first():
    world = World(group(), pods(3, cpu=4), pod("urgent", cpu=3, priority=9), max_nodes_per_scaleup=1)

    assert [grow.pods for grow in world.plan().grow] == [("default/urgent",)]


def test_a_roll_goes_on_under_the_brake():
    world = World(old("a"), old("b"), max_node_age=30 * DAY, max_nodes_per_scaleup=1, scan_interval=MINUTE)

    world.run_until(lambda: sorted(world.deleted) == ["a", "b"], step=30)


def test_without_scale_up_from_zero_the_first_node_is_not_ours_to_buy():
    world = World(group(), pod("web", cpu=3), scale_up_from_zero=False)
    assert world.plan().pending == {"default/web": reasons.NoReadyNode()}

    assert grown(world.add(node("first", pod(cpu=4), group=None)).plan()) == {"web": 1}


@pytest.mark.parametrize("expander", ["least-waste", "price"])
def test_a_larger_gang_buys_nothing_and_is_told_why(expander):
    world = World(group(boot_time=MINUTE), gang("large", 4), max_nodes_per_scaleup=3, expander=(expander,))

    assert world.run(MINUTE).launches == {}
    assert "allows only 3 nodes in 10s" in str(world.plan().pending["default/large-p1"])


def test_a_gang_waits_for_an_interval_with_room_for_all_of_it():
    world = World(group(boot_time=MINUTE), gang("first", 2), gang("second", 2), max_nodes_per_scaleup=3)

    assert [world.run(seconds).launches for seconds in (8, 10)] == [{"web": 2}, {"web": 4}]
