"""A node's way out: taint, look again, drain, delete; or else undo."""

from dataclasses import replace

import pytest

from autoscaler.cluster.keys import (
    CA,
    DELAY_DELETION,
    DO_NOT_DISRUPT,
    HARD_TAINT,
    SAFE_TO_EVICT,
    SCALE_DOWN_DISABLED,
)
from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.planning.settings import DrainBand
from nodegroups import CloudError, Refused
from nodegroups.testing import Fault
from tests.builders import MINUTE, World, budget, group, node, pod, taint
from tests.control.scene import doomed, is_untouched, record_evictions, undone

PROTECTED = pod("late", annotations={SAFE_TO_EVICT: "false"})


@pytest.mark.parametrize("names", ["", "ab"])
def test_a_node_is_tainted_drained_and_deleted_in_that_order(names):
    world = doomed([pod(name) for name in names]).run(MINUTE)

    acts = [note.act for note in world.notes if note.act in (Act.TAINT, Act.EVICT, Act.DELETE, Act.UNDO)]
    assert acts == ([Act.TAINT, Act.EVICT, Act.DELETE] if names else [Act.TAINT, Act.DELETE])
    assert (world.deleted, world.pending) == (["n1"], set())
    assert len(world.api.pods_on("host")) == len(names)


@pytest.mark.parametrize("names", ["", "ab"])
def test_a_node_that_the_cloud_will_not_delete_is_given_back(names):
    def refuse(*_):
        raise Refused("it is protected")

    world = doomed([pod(name) for name in names])
    world.cloud.remove = refuse

    assert "it is protected" in str(undone(world))
    assert is_untouched(world)


@pytest.mark.parametrize("cordon", [True, False])
def test_the_cordon_is_optional(cordon):
    world = doomed(cordon_node_before_terminating=cordon).run(1)

    assert (HARD_TAINT in world.taints("n1"), world.cordoned("n1")) == (True, cordon)


def test_evictions_are_tried_every_ten_seconds_for_two_minutes():
    world = doomed(pod("a"), pod("b"))
    tries = record_evictions(world, refuse=lambda _: True)

    assert [key for key, _ in undone(world).failures] == ["default/a", "default/b"]
    assert [each.at - tries[0].at for each in tries if each.name == "a"] == list(range(0, 121, 10))
    assert is_untouched(world)


def test_a_refused_eviction_is_repeated_until_it_passes():
    world = doomed([pod(name, cpu="100m") for name in "abc"])
    tries = record_evictions(world, refuse=lambda _: len(tries) % 2)

    assert world.run(MINUTE).deleted == ["n1"]
    assert [each.name for each in tries] == list("abcacc")


def test_each_pod_that_could_not_be_evicted_is_reported_with_its_error():
    world = doomed([pod(name, cpu="100m") for name in "abcd"], max_pod_eviction_time=0)
    record_evictions(world, refuse=lambda name: name in "bd")

    failures = dict(undone(world).failures)

    assert failures.keys() == {"default/b", "default/d"}
    assert "b is refused" in failures["default/b"]
    assert "d is refused" in failures["default/d"]


def test_a_pod_that_outlasts_its_time_ends_the_removal():
    world = doomed([pod(name, cpu="100m") for name in "abcd"], max_graceful_termination_sec=0)
    evict = world.api.evict
    world.api.evict = lambda victim, grace: victim.name in "bd" or evict(victim, grace)

    assert dict(undone(world).failures) == dict.fromkeys(["default/b", "default/d"], "did not end in time")
    assert is_untouched(world)


def test_a_namesake_on_another_node_is_not_waited_for():
    world = doomed(pod("db-0", owner="StatefulSet"))
    world.kubelets.shutdown_time = 30
    world.run_until(lambda: world.told(Act.EVICT))
    world.api.delete("Pod", "default/db-0")
    world.bind("host", pod("db-0", owner="StatefulSet"))

    assert world.run(2).deleted == ["n1"]


def test_a_pod_gets_its_own_grace_period_up_to_the_maximum_and_is_waited_for():
    slow = [pod(name, terminationGracePeriodSeconds=grace) for name, grace in (("a", 10), ("b", 3600))]
    world = doomed(slow, max_graceful_termination_sec=20)
    world.kubelets.shutdown_time = 3600
    tries = record_evictions(world)
    world.run_until(lambda: world.deleted)

    assert {each.name: each.grace for each in tries} == {"a": 10, "b": 20}
    assert 20 <= world.clock.now() - tries[0].at <= 23


def test_a_budget_lets_pods_go_one_at_a_time():
    world = doomed(pod(app="db"), pod(app="db")).add(budget("db", maxUnavailable=1))
    world.run(MINUTE)

    assert world.deleted == ["n1"]
    assert [len(note.subjects) for note in world.told(Act.EVICT)] == [1, 1]


def test_drain_priorities_evict_in_rising_bands_each_with_its_own_grace():
    ranks = {"high": 2000, "low": -5, "mid": 999}
    bands = (DrainBand(1000, 5), DrainBand(0, 20), DrainBand(500, 10))
    world = doomed(
        [pod(name, cpu="100m", priority=p) for name, p in ranks.items()], drain_priority_config=bands
    )
    world.kubelets.shutdown_time = 3600
    tries = record_evictions(world)

    assert world.run(MINUTE).deleted == ["n1"]
    assert [(each.name, each.grace) for each in tries] == [("low", 20), ("mid", 10), ("high", 5)]
    assert [each.at - tries[0].at for each in tries] == pytest.approx([0, 20, 30], abs=2)


@pytest.mark.parametrize(
    ("occupied", "annotation", "flags", "evicted"),
    [
        (True, None, {}, ["app", "agent"]),
        (True, None, {"daemonset_eviction_for_occupied_nodes": False}, ["app"]),
        (True, "false", {}, ["app"]),
        (False, None, {}, []),
        (False, None, {"daemonset_eviction_for_empty_nodes": True}, ["agent"]),
        (False, "true", {}, ["agent"]),
    ],
)
def test_daemon_set_pods_go_last_if_at_all_and_never_hold_the_node(occupied, annotation, flags, evicted):
    notes = {CA + "enable-ds-eviction": annotation} if annotation else {}
    static = pod("static", cpu=0, owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    world = doomed(
        pod("agent", owner="DaemonSet", annotations=notes), static, [pod("app")] * occupied, **flags
    )
    tries = record_evictions(world, refuse=lambda name: name == "agent")

    assert world.run(20).deleted == ["n1"]
    assert [each.name for each in tries] == evicted


@pytest.mark.parametrize(
    ("held_for", "timeout", "delay"),
    [
        pytest.param(0, 6, 0, id="absent"),
        pytest.param(3, 6, 3, id="removed"),
        pytest.param(99, 6, 6, id="stays"),
        pytest.param(99, 0, 0, id="switched off"),
    ],
)
def test_an_annotation_delays_the_deletion_up_to_a_limit(held_for, timeout, delay):
    world = doomed(node_deletion_delay_timeout=timeout, node_delete_delay_after_taint=0)
    key, start = DELAY_DELETION + "ingress", world.clock.now()
    world.edit_node("n1", annotations={key: "true" if held_for else None})
    world.watchers.append(
        lambda: (
            world.clock.now() < start + held_for
            or world.deleted
            or world.edit_node("n1", annotations={key: None})
        )
    )

    assert world.run_until(lambda: world.deleted, step=0.25) == pytest.approx(delay, abs=1)


@pytest.mark.parametrize("watched", [True, False], ids=["seen", "hidden by a slow watch"])
def test_a_pod_that_binds_just_before_the_taint_saves_its_node(watched):
    world = doomed()
    update, tries = world.api.update_node, record_evictions(world)

    def bind_first(name, edit):
        world.api.update_node = update
        changed = update(name, edit)
        world.api.sync(world.loop.snapshot)
        world.api.watching = watched
        world.bind("n1", PROTECTED)
        return changed

    world.api.update_node = bind_first

    assert undone(world) == reasons.PodArrived("default/late")
    assert is_untouched(world)
    assert not tries


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        pytest.param(lambda w: w.bind("n1", PROTECTED), reasons.NotSafeToEvict, id="a protected pod"),
        pytest.param(lambda w: w.add(budget("a", allows=0)), reasons.BudgetExhausted, id="a budget"),
        pytest.param(lambda w: w.bind("host", pod(cpu=4)), reasons.NoRoomElsewhere, id="the room is taken"),
        pytest.param(lambda w: w.edit_node("host", ready=False), reasons.NoRoomElsewhere, id="or broken"),
        pytest.param(
            lambda w: w.edit_node("n1", annotations={SCALE_DOWN_DISABLED: "true"}),
            reasons.OptedOut,
            id="an opt-out",
        ),
        pytest.param(
            lambda w: w.groups["web"].status.update(cannot_shrink="paused"),
            reasons.GroupBlocked,
            id="a paused group",
        ),
    ],
)
def test_the_second_look_sees_what_changed_after_the_taint(change, reason):
    world = doomed(pod("a"), node_delete_delay_after_taint=15).run(1)
    tries = record_evictions(world)
    change(world)

    assert isinstance(undone(world), reason)
    assert is_untouched(world)
    assert not tries


def test_a_tainted_node_that_is_lost_does_not_count_toward_the_minimum():
    nodes = node("n1"), node("n2"), node("n3", pod(cpu=3, owner=None))
    world = World(group(min_size=1), nodes, scale_down_unneeded_time=0, node_delete_delay_after_taint=3).run(
        1
    )
    world.cloud.inject(Fault.OUT_OF_CAPACITY)
    world.clear("n3")
    world.cloud.preempt("n1")
    world.cloud.preempt("n3")

    assert "n2" in world.run(MINUTE).nodes


def test_a_minimum_raised_after_the_taint_costs_no_pod():
    world = doomed(pod("a"), node_delete_delay_after_taint=15).run(1)
    held = world.cloud.group("web")
    held.spec = replace(held.spec, min_size=1)

    assert undone(world) == reasons.AtMinSize(1)
    assert not world.told(Act.EVICT)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda w: w.bind("n1", PROTECTED), id="a pod that tolerates the taint"),
        pytest.param(lambda w: w.edit_node("n1", annotations={SCALE_DOWN_DISABLED: "true"}), id="an opt-out"),
        pytest.param(lambda w: w.edit_node("n1", taints=[]), id="the taint lifted by hand"),
    ],
)
def test_a_node_can_be_saved_while_it_drains(change):
    world = doomed(pod("a"))
    world.kubelets.shutdown_time = 20
    world.run_until(lambda: world.told(Act.EVICT))
    change(world)

    undone(world)
    assert is_untouched(world)


def test_an_opt_out_stops_the_evictions_that_are_left():
    world = doomed(pod("a"))
    tries = record_evictions(world, refuse=lambda _: len(tries) == 1)
    world.run_until(lambda: tries)
    world.edit_node("n1", annotations={SCALE_DOWN_DISABLED: "true"})

    assert undone(world) == reasons.OptedOut()
    assert len(tries) == 1


def test_a_pod_that_protects_itself_while_it_waits_is_not_evicted():
    world = doomed(pod("a"))
    tries = record_evictions(world, refuse=lambda _: len(tries) == 1)
    world.run_until(lambda: tries)
    world.api.edit(
        "Pod", "default/a", lambda m: m["metadata"]["annotations"].update({SAFE_TO_EVICT: "false"})
    )

    assert undone(world) == reasons.NotSafeToEvict("default/a", "false")
    assert len(tries) == 1


def test_a_tainted_node_is_taken_back_rather_than_another_bought():
    world = doomed().run(1).add(pod("big", cpu=4), pod("bigger", cpu=4))

    assert isinstance(undone(world), reasons.NeededAgain)
    assert (world.run(MINUTE).launches, world.pending) == ({}, set())


def test_a_draining_pod_whose_room_is_taken_gets_a_node_bought():
    world = doomed(pod("a", cpu=2))
    record_evictions(world, refuse=lambda _: True)
    world.run(10).bind("host", pod(cpu=4))

    assert world.run(20).launches == {"web": 1}


def test_undoing_keeps_the_cordon_and_taints_of_another():
    world = doomed(pod("a"))
    world.edit_node("n1", unschedulable=True, taints=[taint("repair")])
    record_evictions(world, refuse=lambda _: True)

    undone(world)

    assert world.cordoned("n1")
    assert world.taints("n1") == {"repair"}


def test_a_node_that_cannot_be_tainted_is_not_drained():
    def fail(*_):
        raise CloudError("the webhook is down")

    world = doomed(pod("a"))
    world.api.update_node = fail

    assert not world.run(MINUTE).deleted
    assert not world.told(Act.EVICT)
    assert any("the webhook is down" in warning for warning in world.warnings)


def test_a_deletion_whose_reply_is_lost_takes_one_machine():
    world = doomed().add(node("n2", pod(cpu=4)))
    world.cloud.inject(Fault.LOST_REPLY)

    assert world.run(3 * MINUTE).deleted == ["n1"]
    assert world.sizes == {"web": 1}


def test_a_dead_node_goes_though_its_pods_never_end():
    world = doomed(pod("a"), scale_down_unready_time=0, max_graceful_termination_sec=30)
    world.edit_node("n1", ready=False)
    world.kubelets.sync_pods = lambda now: None

    assert world.run(6 * MINUTE).deleted == ["n1"]


def test_a_machine_that_is_lost_while_it_drains_takes_no_other_with_it():
    world = doomed(pod("a")).add(node("n2", pod(cpu=4)))
    world.kubelets.shutdown_time = 20
    world.run_until(lambda: world.told(Act.EVICT))
    world.cloud.preempt("n1")

    assert world.run(5 * MINUTE).nodes == {"host", "n2"}
    assert (world.sizes, world.pending) == ({"web": 1}, set())


@pytest.mark.parametrize("kind", [{"priority": -100}, {"owner": "DaemonSet"}], ids=["expendable", "daemon"])
def test_a_pod_that_needs_no_room_elsewhere_can_stop_a_drain_too(kind):
    world = doomed(pod("a"), pod("b", **kind))
    tries = record_evictions(world, refuse=lambda _: len(tries) == 1)
    world.run_until(lambda: tries)
    world.api.edit(
        "Pod", "default/b", lambda m: m["metadata"]["annotations"].update({DO_NOT_DISRUPT: "true"})
    )

    assert undone(world) == reasons.DoNotDisrupt("default/b")
    assert is_untouched(world)


def test_a_taint_that_an_outage_kept_is_lifted_as_soon_as_that_ends():
    world = doomed()
    world.cloud.inject(Fault.THROTTLED_WRITES)
    world.run_until(lambda: (record := world.api.truth.nodes["n1"].removal) and record.deleting_since)
    update, outage_ends = world.api.update_node, world.clock.now() + 15

    def update_unless_down(name, edit):
        if world.clock.now() < outage_ends:
            raise CloudError("the API server cannot be reached")
        return update(name, edit)

    world.api.update_node = update_unless_down

    assert is_untouched(world.run(18))
