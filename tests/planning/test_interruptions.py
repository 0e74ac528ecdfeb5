"""Draining a node whose machine the cloud is about to take."""

import pytest

from autoscaler.cluster import keys
from autoscaler.control.notes import Act
from autoscaler.planning.settings import Budget
from tests.builders import HOUR, MINUTE, World, budget, config_map, group, node, pod, pods, taint
from tests.planning.lifecycle import DAY, evictions, kept, set_condition, spoil_new_nodes

SPOT = taint("aws-node-termination-handler/spot-itn")
MAINTENANCE = taint("aws-node-termination-handler/scheduled-maintenance")


def noticed(*things, given=SPOT, **flags):
    world = World(things, handle_interruptions=True, **flags)
    world.plan()
    world.edit_node("n1", taints=[given])
    return world


def web(**more):
    return node("n1", pods(2, app="web", cpu=1.5, **more))


def test_pods_run_on_until_their_new_node_is_ready_whatever_the_node_budget():
    world = noticed(group(boot_time=40), web(), disruption_budget=Budget(0)).run(35)

    assert (world.launches, evictions(world), kept(world, "n1")) == ({"web": 1}, 0, "awaits-room")
    assert (world.run(30).deleted, world.sizes, world.pending) == (["n1"], {"web": 1}, set())
    assert world.told(Act.DELETE)[0].reason.code == "interruption-notice"


def test_with_room_elsewhere_it_is_drained_at_once_and_nothing_is_bought():
    world = noticed(web(), node("n2", pod(cpu=0.5, owner=None))).run(10)

    assert (evictions(world), world.launches) == (2, {})


@pytest.mark.slow
@pytest.mark.parametrize("spec", [{"boot_time": 600}, {"max_size": 1}], ids=["slow", "at its maximum"])
def test_without_room_the_pods_still_get_their_grace_period_before_the_deadline(spec):
    world = noticed(group(**spec), web(terminationGracePeriodSeconds=45))

    assert evictions(world.run(40)) == 0
    assert evictions(world.run(10)) == 2
    assert (world.run(HOUR).pending, world.sizes, world.told(Act.UNDO)) == (set(), {"web": 1}, [])


def test_after_a_restart_the_drain_goes_on_without_waiting_for_a_scan():
    world = noticed(group(boot_time=600), web(), scan_interval=5 * MINUTE).run(10)

    world.crash()

    assert evictions(world.run(70)) == 2


@pytest.mark.slow
def test_without_a_deadline_nothing_is_evicted_that_has_no_room():
    assert evictions(noticed(group(max_size=1), web(), given=MAINTENANCE).run(HOUR)) == 0


def test_a_pod_budget_holds_to_the_end():
    world = noticed(web(), budget("web", allows=0)).run(10 * MINUTE)

    assert (evictions(world), world.deleted, world.told(Act.UNDO)) == (0, [], [])


@pytest.mark.parametrize(
    ("stays", "code"),
    [
        ({"owner": None}, "no-controller"),
        ({"annotations": {keys.DO_NOT_DISRUPT: "true"}}, "do-not-disrupt"),
        ({"annotations": {keys.SAFE_TO_EVICT: "false"}}, "not-safe-to-evict"),
    ],
)
def test_a_pod_that_may_not_be_evicted_is_left_and_keeps_the_machine(stays, code):
    world = noticed(node("n1", pod("goes"), pod("stays", **stays))).run(10 * MINUTE)

    assert [note.subjects for note in world.told(Act.EVICT)] == [("default/goes",)]
    assert (world.deleted, kept(world, "n1"), world.told(Act.UNDO)) == ([], code, [])


def test_the_machine_may_go_first():
    world = noticed(node("n1", pod(), pod(owner=None))).run(2 * MINUTE)
    world.cloud.preempt("n1")

    assert (world.run(HOUR).loop.idle, world.told(Act.UNDO), world.pending) == (True, [], set())


def test_a_notice_that_is_withdrawn_gives_the_node_back():
    world = noticed(group(boot_time=300), web(), given=MAINTENANCE).run(MINUTE)
    hard = [each for each in world.api.objects["Node"]["n1"]["spec"]["taints"] if each != MAINTENANCE]
    world.edit_node("n1", taints=hard)

    assert (world.run(MINUTE).taints("n1"), evictions(world)) == (set(), 0)


def test_a_notice_takes_over_a_replacement_that_is_under_way():
    world = World(group(boot_time=100), node("n1", pod(cpu=3), age=DAY), handle_interruptions=True)
    world.configure(max_node_age=HOUR, disruption_budget=Budget(1))
    taints = world.run(60).api.objects["Node"]["n1"]["spec"]["taints"]
    world.edit_node("n1", taints=[*taints, SPOT])

    assert (world.run(90).deleted, world.launches) == (["n1"], {"web": 1})


def test_at_its_minimum_the_group_renews_the_machine():
    world = noticed(group(min_size=2), web(), node("n2")).run(2 * MINUTE)

    assert ("n1" in world.nodes, len(world.nodes), world.sizes) == (False, 2, {"web": 2})


def test_it_is_drained_even_where_the_machine_cannot_be_deleted():
    world = noticed(web(), node("n2"))
    world.groups["web"].status = {"cannot_shrink": "it is being rolled"}

    assert (evictions(world.run(MINUTE)), world.deleted, kept(world, "n1")) == (2, [], "group-blocked")


@pytest.mark.parametrize(
    ("things", "flags"),
    [
        ([web(), config_map("nodegroups-pause")], {}),
        ([web()], {"scale_down_enabled": False}),
        ([node("n1", pod(), annotations={keys.DO_NOT_DISRUPT: "true"})], {}),
    ],
    ids=["the stop button", "no scale-down", "an opt-out"],
)
def test_where_it_may_not_drain_it_still_buys(things, flags):
    world = noticed(things, **flags).run(5 * MINUTE)

    assert (world.launches, world.told(Act.TAINT)) == ({"web": 1}, [])


def test_an_unhealthy_node_is_no_room_for_them():
    world = noticed(web(), node("ill", pod(owner=None, cpu=0.1)))
    set_condition(world, "ill", "KernelDeadlock")

    assert (world.run(MINUTE).launches, len(world.api.pods_on("ill"))) == ({"web": 1}, 1)


def test_nodes_whose_deadline_is_far_off_are_drained_one_after_another():
    world = World([node(name, pod(app="web", cpu=3)) for name in "abc"], handle_interruptions=True).run(10)
    for name in "abc":
        world.cloud.give_notice(name, 14 * DAY)

    assert [len(world.run(seconds).deleted) for seconds in (60, 130, 130)] == [1, 2, 3]


@pytest.mark.slow
def test_a_notice_does_not_buy_unhealthy_nodes_in_a_loop():
    world = noticed(group(max_size=30, boot_time=30), web(), budget("web", allows=0), given=MAINTENANCE)
    spoil_new_nodes(world)
    world.run(HOUR)
    assert world.launches["web"] <= 3, (world.launches, world.sizes, len(world.deleted))


def test_a_notice_with_no_deadline_moves_no_pod_to_an_unhealthy_new_node():
    world = noticed(group(boot_time=30), web(), given=MAINTENANCE)
    spoil_new_nodes(world)
    assert (evictions(world.run(2 * MINUTE)), world.deleted) == (0, [])


def test_far_off_notices_begin_two_minutes_apart():
    world = World(
        group(),
        node("n1", pod(cpu=1)),
        node("n2", pod(cpu=1)),
        node("n3", pod(cpu=0.1, owner=None)),
        handle_interruptions=True,
        scan_interval=HOUR,
    )
    world.run(5)
    for name in ("n1", "n2"):
        world.cloud.give_notice(name, 5 * HOUR)
    assert sorted(world.run(10 * MINUTE).deleted) == ["n1", "n2"]
