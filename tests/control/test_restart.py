"""`kill -9` is safe at any instant."""

import pytest

from autoscaler.cluster.keys import HARD_TAINT
from autoscaler.control.disruption import taints
from autoscaler.control.notes import Act
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, group, node, pod, pods, taint
from tests.control.scene import doomed, is_untouched


class Killed(BaseException):
    """Nothing in the loop catches it."""


def kill_at(world, number):
    """End the loop just after the given one of its writes has landed."""
    writes = []

    def deadly(write):
        def call(*arguments):
            result = write(*arguments)
            writes.append(arguments)
            if len(writes) == number:
                raise Killed
            return result

        return call

    world.api.update_node, world.api.evict = deadly(world.api.update_node), deadly(world.api.evict)
    world.cloud.reply_to_write = deadly(world.cloud.reply_to_write)
    with pytest.raises(Killed):
        world.run(MINUTE)
    world.crash()
    world.configure(scale_down_unneeded_time=10 * MINUTE)


@pytest.mark.parametrize("writes", [1, 2, 3], ids=["tainted", "half drained", "drained"])
@pytest.mark.parametrize("cordoned", [False, True], ids=["our cordon", "another's cordon"])
def test_a_removal_is_rolled_back_before_the_first_plan_is_acted_on(writes, cordoned):
    world = doomed(pod("a"), pod("b"))
    world.edit_node("n1", unschedulable=cordoned)
    kill_at(world, writes)

    world.plan()

    assert (HARD_TAINT in world.taints("n1"), world.cordoned("n1")) == (False, cordoned)
    assert (world.run(MINUTE).launches, world.deleted, world.pending) == ({}, [], set())


def test_a_deletion_that_may_have_been_sent_is_rolled_back_once_the_cloud_has_had_time_to_show_it():
    world = doomed(pod("a"), pod("b"))
    kill_at(world, 4)

    assert HARD_TAINT in world.run(MINUTE).taints("n1")
    assert is_untouched(world.run(MINUTE))


def test_a_deletion_that_the_cloud_accepted_is_left_to_finish():
    world = doomed(pod("a"), pod("b"))
    world.cloud.deletion_time = 10 * MINUTE
    kill_at(world, 5)
    world.kubelets.sync_nodes = lambda: None

    assert HARD_TAINT in world.run(3 * MINUTE).taints("n1")
    assert (world.deleted, world.sizes) == (["n1"], {"web": 0})


def test_a_pod_that_waits_at_the_restart_gets_the_tainted_node_back():
    world = doomed()
    kill_at(world, 1)

    assert world.add(pods(2, cpu=4)).run(MINUTE).launches == {}
    assert not world.pending


@pytest.mark.parametrize("lost_reply", [False, True])
def test_a_scale_up_is_not_repeated(lost_reply):
    world = World(group(boot_time=2 * MINUTE), pods(3, cpu=3))
    if lost_reply:
        world.cloud.inject(Fault.LOST_REPLY)
        world.run(5).crash()
    else:
        kill_at(world, 1)

    assert world.run(3 * MINUTE).launches == {"web": 3}


def test_the_cluster_autoscalers_leftovers_are_lifted_from_managed_nodes_only():
    left = {"taints": [taint(HARD_TAINT, "1")], "unschedulable": True}
    world = World(node("n1", **left), node("foreign", group=None, **left), node("n2", unschedulable=True))

    assert is_untouched(world.run(MINUTE))
    assert [note.subjects for note in world.told(Act.UNDO)] == [("n1",)]
    assert world.cordoned("foreign")
    assert world.cordoned("n2")


def test_the_unneeded_time_starts_again():
    world = World(node("n1"), scan_interval=MINUTE).run(9 * MINUTE)
    world.crash()

    assert world.run_until(lambda: world.deleted, step=MINUTE) >= 10 * MINUTE


def test_a_removal_by_an_autoscaler_of_other_groups_is_left_alone():
    world = World(node("n1"), node("theirs", group=None)).run(1)
    seen, now = world.loop.snapshot.nodes["theirs"], world.clock.now()
    world.api.update_node("theirs", lambda m: taints.begin_removal(m, seen, cordon=True, now=now))

    assert HARD_TAINT in world.run(MINUTE).taints("theirs")


@pytest.mark.parametrize(("ttl", "left"), [(0, {"n1"}), (5 * MINUTE, {"n1"}), (HOUR, set())])
def test_a_soft_taint_younger_than_the_ttl_keeps_its_unneeded_time(ttl, left):
    world = World(node("n1"), node_deletion_candidate_ttl=ttl).run(8 * MINUTE)

    world.crash()

    assert world.run(4 * MINUTE).nodes == left
