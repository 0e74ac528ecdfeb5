"""What is bought for the pods of a node that has notice, and what is given back."""

import pytest

from autoscaler.control.notes import Act
from tests.builders import MINUTE, World, budget, group, grown, node, pod, pods, taint

SPOT = [taint("aws-node-termination-handler/spot-itn")]
MAINTENANCE = [taint("aws-node-termination-handler/scheduled-maintenance")]


def handling(*things, **flags):
    return World(*things, handle_interruptions=True, **flags)


@pytest.mark.parametrize(
    ("on_it", "others", "bought"),
    [
        pytest.param(pods(2, cpu=1.5), [], 1, id="its pods buy"),
        pytest.param([pod(cpu=1)], [node("n2")], 0, id="room elsewhere"),
        pytest.param([pod(cpu=1)], [node("n2", taints=SPOT)], 1, id="no room on another with notice"),
        pytest.param([], [pod(cpu=1, age=2 * MINUTE)], 1, id="it takes no pending pod"),
        pytest.param([pod(owner=None)], [], 0, id="a pod with no controller has no successor"),
        pytest.param([pod(priority=-100)], [], 0, id="an expendable pod"),
    ],
)
def test_the_first_plan_buys(on_it, others, bought):
    world = handling(node("n1", on_it, taints=SPOT), others, new_pod_scale_up_delay=MINUTE)
    assert grown(world.plan()).get("web", 0) == bought


@pytest.mark.slow
@pytest.mark.parametrize("expander", ["least-waste", "price"])
@pytest.mark.parametrize("crash_after", [None, 0, 20, 61, 63])
def test_a_tight_packing_is_bought_once(expander, crash_after):
    sizes = [pod(cpu=cpu) for cpu in (5, 4, 3, 3, 3, 2)]
    groups = group("old", cpu=20, max_size=1), group(cpu=10, boot_time=MINUTE)
    world = handling(groups, node("n1", sizes, group="old", taints=MAINTENANCE), expander=(expander,))
    bought = grown(world.plan())
    if crash_after is not None:
        world.run(crash_after).crash()
    world.run(3 * MINUTE)
    assert (world.launches, world.pending, world.deleted) == (bought, set(), ["n1"])


@pytest.mark.parametrize("expander", ["least-waste", "price"])
@pytest.mark.parametrize(
    ("taints", "other_cpu", "bought"),
    [(SPOT, 8, "other"), (SPOT, 2, "web"), (MAINTENANCE, 8, "web")],
    ids=["another is preferred", "it is the only choice", "no preemption"],
)
def test_a_preempted_group_rests(expander, taints, other_cpu, bought):
    groups = group(spot=True, price=0.1), group("other", cpu=other_cpu, price=0.4)
    world = handling(groups, node("n1", pod(cpu=3), taints=taints), expander=(expander,))
    assert [(g.group, g.nodes, g.reason.code) for g in world.plan().grow] == [(bought, 1, "pods-have-notice")]
    assert grown(world.run(6 * MINUTE).add(pod(cpu=4), pod(cpu=4)).plan()).keys() == {"web"}


def test_a_successor_that_the_cloud_starts_early_is_awaited_and_kept():
    world = handling(group(boot_time=MINUTE), node("n1", pod(cpu=3)))
    world.plan()
    world.cloud.launch(world.cloud.group("web"), "early")
    world.edit_node("n1", taints=SPOT)
    assert not world.plan(after=10).grow
    world.run(3 * MINUTE)
    assert (world.nodes, world.sizes, world.pending) == ({"early"}, {"web": 1}, set())


def test_if_the_cloud_replaces_the_machine_too_one_is_given_back():
    world = handling(group(boot_time=MINUTE), node("n1", pod("db", cpu=3)), budget("db", minAvailable=1))
    world.run(5).cloud.give_notice("n1", 30)
    world.run(3 * MINUTE)
    assert (world.launches, world.sizes, world.pending) == ({"web": 1}, {"web": 1}, set())
    assert [note.reason.code for note in world.told(Act.DELETE)] == ["surplus"]
    assert not world.told(Act.BACK_OFF)


def test_nothing_is_given_back_while_the_lost_nodes_pods_have_no_successors():
    world = handling(group(boot_time=MINUTE), node("n1", pod("db", cpu=3)), budget("db", minAvailable=1))
    delete = world.api.delete
    world.api.delete = lambda kind, key: kind == "Pod" or delete(kind, key)
    world.run(5).cloud.give_notice("n1", 30)
    assert not world.run(4 * MINUTE).deleted


@pytest.mark.parametrize(
    ("size", "handles", "bought"), [(2, True, {"web": 1}), (2, False, {}), (1, True, {})]
)
def test_a_group_that_a_replacement_in_place_left_short_is_made_whole(size, handles, bought):
    world = World(group(min_size=3, max_size=3), handle_interruptions=handles)
    for number in range(size):
        world.add(node(f"n{number}"))
    assert grown(world.plan()) == bought
