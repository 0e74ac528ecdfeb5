"""ProvisioningRequests: their conditions, what they buy, and the room that they book."""

from unittest.mock import patch

import pytest

from autoscaler.cluster.keys import HARD_TAINT, OLD_CONSUMES, SAFE_TO_EVICT
from autoscaler.planning import reasons
from nodegroups import CloudError, OutcomeUnknown
from nodegroups.testing._memory import MemoryDriver
from tests.builders import HOUR, MINUTE, World, config_map, group, grown, node, pod, pod_template
from tests.live.scenes import LiveWorld
from tests.planning.gangs import gang
from tests.planning.lifecycle import set_condition
from tests.planning.requests import (
    ATOMIC,
    CHECK,
    KIND,
    conditions,
    consumers,
    is_provisioned,
    request,
    says,
    serving,
)
from tests.scheduling import devices

FOUND, BOUGHT = "True/CapacityIsFound", "True/CapacityIsProvisioned"
NOT_FOUND, ON_ITS_WAY = "False/CapacityIsNotFound", "False/CapacityIsProvisioning"
EAGER = {
    "scale_down_unneeded_time": 30,
    "scale_down_delay_after_add": 0,
    "unremovable_node_recheck_timeout": 0,
}
WEEK = 7 * 24 * HOUR


@pytest.mark.parametrize(
    ("asked", "launches", "verdict"),
    [
        pytest.param(request("r", 1), {}, FOUND, id="it fits the node that is there"),
        pytest.param(request("r", 3), {"web": 2}, BOUGHT, id="only the rest is bought"),
        pytest.param(request("r", 5), {"web": 2, "other": 2}, BOUGHT, id="it spans groups"),
        pytest.param(request("r", 6), {}, NOT_FOUND, id="no part is bought"),
        pytest.param(
            request("r", 2, (1, pod_template("big", cpu=5))), {}, NOT_FOUND, id="one set fits no group"
        ),
        pytest.param(request("r", 1, class_name=CHECK), {}, FOUND, id="a check that fits"),
        pytest.param(request("r", 2, class_name=CHECK), {}, NOT_FOUND, id="a check buys nothing"),
    ],
)
def test_a_request_gets_all_its_room_or_none(asked, launches, verdict):
    other = group("other", max_size=2, cpu=4, memory_gib=64)
    world = serving(group(max_size=3), other, node("n1"), asked, new_pod_scale_up_delay=30).run(15)

    assert (world.launches, says(world, "r"), says(world, "r", "Accepted")) == (
        launches,
        verdict,
        "True/Accepted",
    )


@pytest.mark.slow
def test_provisioned_waits_for_the_nodes_unless_the_flag_says_otherwise():
    ours = serving(group(boot_time=90), request("r", 2)).run(MINUTE)
    theirs = serving(group(boot_time=90), request("r", 2), provisioning_request_wait_for_nodes=False).run(5)

    assert (says(ours, "r"), says(theirs, "r"), theirs.nodes) == (ON_ITS_WAY, BOUGHT, set())
    assert says(ours.run(MINUTE), "r") == BOUGHT
    assert ours.launches == theirs.run(2 * MINUTE).launches == {"web": 2}


def lose_the_call(world):
    with patch.object(MemoryDriver, "grow", side_effect=OutcomeUnknown("it timed out")):
        world.run(1)


def restart_before_the_call(world):
    state = '{"version": 1, "groups": {}, "writes": {"web": {"size": 2, "earlier": [0]}}}'
    world.add(config_map("nodegroups-state", state=state))


@pytest.mark.slow
@pytest.mark.parametrize("mishap", [lose_the_call, restart_before_the_call])
def test_early_timing_does_not_count_an_order_that_never_reached_the_cloud(mishap):
    world = serving(group(boot_time=90), request("r", 2), provisioning_request_wait_for_nodes=False)
    mishap(world)

    assert (says(world.run(5), "r"), world.sizes) == (ON_ITS_WAY, {"web": 0})
    world.run_until(lambda: is_provisioned(world, "r"), step=10)
    assert (world.sizes, world.nodes) == ({"web": 2}, set())


@pytest.mark.parametrize(
    ("instance", "class_name", "parameters", "is_answered"),
    [
        ("", "queued-provisioning.gke.io", {}, False),
        ("", CHECK, {"processorInstance": "a"}, False),
        ("", ATOMIC, {"processorInstance": "a"}, True),
        ("a", CHECK, {"processorInstance": "a"}, True),
        ("a", CHECK, {"processorInstance": "b"}, False),
        ("a", CHECK, {}, False),
        ("a", f"a{CHECK}", {}, True),
        ("a", ATOMIC, {"processorInstance": "a"}, False),
    ],
)
def test_another_controllers_request_is_left_alone(instance, class_name, parameters, is_answered):
    asked = request("r", 1, class_name=class_name, **parameters)
    world = serving(node("n1"), asked, check_capacity_processor_instance=instance).run(1)

    assert bool(conditions(world, "r")) is is_answered


def test_without_the_flag_no_request_is_answered_and_consumers_are_ordinary_pods():
    world = World(group(), request("r", 3), consumers(1, "r")).run(5)

    assert (conditions(world, "r"), world.launches) == ({}, {"web": 1})


@pytest.mark.parametrize(
    ("asked", "seconds", "reason"),
    [
        pytest.param(
            request("r", 2, class_name=CHECK, noRetry="true"), 1, "CapacityIsNotFound", id="noRetry"
        ),
        pytest.param(request("r", 2**31 - 1), 1, "FailedToCreatePods", id="a huge count"),
        pytest.param(request("r", 3, -2), 1, "FailedToCreatePods", id="a negative count"),
        pytest.param(request("r", 1)[1:], 31, "FailedToCreatePods", id="no template"),
        pytest.param(request("r", 11, ValidUntilSeconds="20"), 21, "Expired", id="its own deadline"),
    ],
)
def test_a_request_fails_and_harms_no_other(asked, seconds, reason):
    world = serving(node("n1"), asked, request("other", 1))

    assert seconds < 2 or says(world.run(seconds - 2), "r", "Failed") is None
    assert says(world.run(2), "r", "Failed") == f"True/{reason}"
    assert (says(world, "other"), world.launches) == (FOUND, {})


def test_a_template_may_be_seen_after_its_request():
    template, asked = request("r", 1)
    world = serving(node("n1"), asked).run(10)

    assert says(world.add(template).run(1), "r") == FOUND


def test_a_parameter_that_cannot_be_read_is_ignored_with_a_warning():
    world = serving(group(), request("r", 1, ValidUntilSeconds="soon", noRetry="yes")).run(15)

    assert says(world, "r") == BOUGHT
    assert [("ValidUntilSeconds" in each, "noRetry" in each) for each in world.warnings] == [(1, 0), (0, 1)]


@pytest.mark.slow
def test_a_request_without_room_is_tried_again_after_a_doubling_wait():
    world = serving(node("n1", pod(cpu=3)), request("r", 1, class_name=CHECK)).run(70)
    world.clear("n1")

    assert 70 + world.run_until(lambda: is_provisioned(world, "r"), step=5) == pytest.approx(180, abs=6)


def test_a_request_fails_after_a_week_and_is_deleted_after_another():
    world = serving(group(), request("r", 11), request("foreign", 1, class_name="other.example")).run(1)

    world.plan(after=WEEK)
    assert says(world, "r", "Failed") == "True/Expired"
    world.plan(after=WEEK - HOUR)
    assert len(world.api.objects[KIND]) == 2
    world.plan(after=HOUR + 1)
    assert list(world.api.objects[KIND]) == ["default/foreign"]


def test_its_pods_may_claim_devices():
    claiming = pod_template("r", resourceClaims=devices.from_templates("gpu"))
    groups = group("cpu"), group("gpu", devices=f"driver={devices.DRIVER} count=2")
    world = serving(groups, devices.device_class(), devices.template(), request("r", (3, claiming))).run(30)
    assert (says(world, "r"), world.launches) == (BOUGHT, {"gpu": 2})

    world.add(request("next", (2, claiming), class_name=CHECK)).run(1)
    assert says(world, "next") == NOT_FOUND


def test_a_dry_run_writes_no_condition():
    things = node("n1"), request("fits", 1), request("needs-more", 2)
    world = LiveWorld(*things, options={"dry_run": True}, enable_provisioning_requests=True).run(15)

    assert (conditions(world, "fits"), conditions(world, "needs-more"), world.launches) == ({}, {}, {})
    assert world.metrics["nodegroups_provisioning_requests{state=booked}"] == 1


# Booking


@pytest.mark.parametrize(
    "flags", [EAGER, EAGER | {"consolidation_enabled": True}], ids=["plain", "consolidation"]
)
@pytest.mark.slow
def test_a_booking_holds_its_nodes_for_ten_minutes_across_a_restart(flags):
    world = serving(group(price=1), request("r", 2), scan_interval=30, **flags).run(5 * MINUTE)
    world.crash()

    assert (world.run(4.5 * MINUTE).sizes, says(world, "r", "BookingExpired")) == ({"web": 2}, None)
    world.run_until(lambda: not world.nodes, within=15 * MINUTE, step=30)
    assert (says(world, "r"), says(world, "r", "BookingExpired")) == (
        BOUGHT,
        "True/CapacityReservationTimeExpired",
    )
    assert world.launches == {"web": 2}


@pytest.mark.slow
def test_a_booking_keeps_an_unhealthy_node_that_is_its_only_room():
    world = serving(node("n1"), request("r", 1), replace_drifted_nodes=True, scan_interval=30).run(1)
    set_condition(world, "n1", "KernelDeadlock")
    world.cloud.change_template("web")

    assert (world.run(9 * MINUTE).deleted, says(world, "r")) == ([], FOUND)
    assert world.run(3 * MINUTE).deleted == ["n1"]


@pytest.mark.slow
def test_an_unhealthy_node_that_is_going_is_not_taken_back_for_a_request():
    world = serving(group(min_size=1, max_size=1, boot_time=60), node("ill"), repair_after=MINUTE).run(1)
    set_condition(world, "ill", "KernelDeadlock")
    world.run_until(lambda: HARD_TAINT in world.taints("ill"))

    assert not is_provisioned(world.add(request("r", 1)).run(20), "r")
    assert world.deleted == ["ill"]


def test_a_booking_that_loses_its_room_buys_nothing():
    world = serving(node("n1"), request("r", 1)).run(1)
    world.bind("n1", pod(cpu=3))

    assert (world.run(30).launches, says(world, "r")) == ({}, FOUND)


def test_a_booking_that_loses_its_room_takes_none_that_was_bought_for_pods():
    world = serving(group(boot_time=60), node("n1"), request("r", 1)).run(1)
    world.bind("n1", pod(cpu=3))

    assert world.add(pod("late", cpu=3)).run(30).launches == {"web": 1}


def test_a_booking_holds_room_against_other_requests_and_shrinks_as_consumers_start():
    sets = (1, pod_template("r", cpu=1)), (1, pod_template("r", cpu=2))
    world = serving(node("n1"), request("r", *sets)).run(1)
    world.bind("n1", consumers(1, "r", cpu=2))

    world.add(request("large", (1, pod_template("l", cpu=2)), class_name=CHECK)).run(1)
    world.add(request("small", (1, pod_template("s", cpu=1)), class_name=CHECK)).run(1)

    assert (says(world, "large"), says(world, "small")) == (NOT_FOUND, FOUND)


def test_room_stays_booked_while_the_verdict_does_not_show():
    world = serving(node("n1"), request("first", 1, class_name=CHECK))
    write, held_back = world.api.update_status, []
    world.api.update_status = lambda kind, key, edit: (
        held_back.append(key) if "first" in key else write(kind, key, edit)
    )
    urgent = (1, pod_template("urgent", cpu=3, priority=1000))

    world.run(1).add(request("urgent", urgent, class_name=CHECK)).run(5)
    assert (says(world, "first"), says(world, "urgent")) == (None, NOT_FOUND)
    assert held_back

    world.api.update_status = write
    assert says(world.run(11), "first") == FOUND


def test_a_booking_keeps_to_ready_nodes_though_another_request_bought_them():
    groups = group("slow", max_size=1, boot_time=10 * MINUTE), group("quick", max_size=1, cpu=5)
    world = serving(groups, request("first", 1)).run(5)
    world.crash()

    world.add(request("second", 1)).run(MINUTE)

    assert (len(world.nodes), sum(is_provisioned(world, name) for name in ("first", "second"))) == (1, 1)


def test_a_booking_whose_template_goes_fails_unless_its_pods_have_started():
    world = serving(node("n1"), node("n2"), request("idle", 1), request("busy", 1)).run(1)
    world.add(consumers(1, "busy")).run(31)

    for name in ("idle", "busy"):
        world.api.delete("PodTemplate", f"default/{name}-0")

    assert says(world.run(1), "idle", "Failed") == "True/FailedToBookCapacity"
    assert says(world, "busy", "Failed") is None


@pytest.mark.slow
def test_two_large_requests_take_turns_and_never_hold_half_each():
    world = serving(group(max_size=4, boot_time=30), request("a", 3), request("b", 3), scan_interval=30)

    world.run(MINUTE)
    assert (says(world, "a"), says(world, "b"), world.sizes) == (BOUGHT, NOT_FOUND, {"web": 3})
    world.api.delete(KIND, "default/a")
    assert (says(world.run(3 * MINUTE), "b"), world.launches) == (FOUND, {"web": 3})


@pytest.mark.parametrize("steps", range(1, 7))
def test_a_crash_at_any_step_buys_nothing_twice(steps):
    world = serving(group(boot_time=15), request("r", 3))
    for _ in range(steps):
        world.plan()
        world.settle_cluster()
    world.crash()

    assert (says(world.run(30), "r"), world.launches) == (BOUGHT, {"web": 3})


@pytest.mark.slow
def test_a_status_that_cannot_be_written_buys_nothing_twice():
    def refuse(*_):
        raise CloudError("the webhook is down")

    world = serving(group(), request("r", 2), **EAGER)
    world.api.update_status = refuse

    assert (world.run(3 * MINUTE).launches, world.deleted) == ({"web": 2}, [])
    assert "webhook is down" in world.warnings[0]


def test_a_stale_view_writes_no_condition():
    world = serving(node("n1")).run(1)
    world.api.fresh = False

    world.add(request("r", 2, class_name=CHECK, noRetry="true")).run(20)

    assert conditions(world, "r") == {}


def test_a_pause_of_removals_does_not_stop_a_request():
    assert says(serving(group(), config_map("nodegroups-pause"), request("r", 2)).run(15), "r") == BOUGHT


# Consumers


@pytest.mark.parametrize(
    ("things", "reason"),
    [
        pytest.param([request("r", 11), consumers(2, "r")], reasons.ConsumesRequest, id="its request waits"),
        pytest.param(consumers(2, "r"), reasons.OutlivesRequest, id="its request is gone"),
        pytest.param(
            consumers(2, "r", annotation=OLD_CONSUMES), reasons.OutlivesRequest, id="the old annotation"
        ),
    ],
)
def test_a_consumer_never_buys(things, reason):
    plan = serving(group(), things).plan()

    assert (grown(plan), list(plan.pending.values())) == ({}, [reason("default/r")] * 2)


def test_consumers_that_come_with_their_request_are_not_counted_twice():
    world = serving(node("n1"), group("other", boot_time=20), request("r", 3), consumers(3, "r")).run(MINUTE)

    assert (sum(world.launches.values()), world.pending, says(world, "r")) == (2, set(), BOUGHT)


def test_a_consumer_whose_request_is_gone_still_keeps_a_node_that_it_fits():
    plan = serving(node("n1"), consumers(1, "r"), scale_down_unneeded_time=0).plan()

    assert (plan.remove, list(plan.pending.values())) == ([], [reasons.FitsExistingNode()])


@pytest.mark.parametrize(("annotations", "left"), [({}, 2), ({SAFE_TO_EVICT: "true"}, 1)])
def test_a_running_consumer_is_not_moved_to_save_money(annotations, left):
    running = consumers(1, "r", cpu=1, annotations=annotations)
    world = serving(node("n1", running), node("n2", pod(cpu=2.5)), **EAGER).run(MINUTE)

    assert (len(world.nodes), world.pending) == (left, set())


@pytest.mark.slow
def test_a_consumer_on_a_node_that_must_go_gets_its_replacement_first():
    world = serving(node("n1", consumers(1, "r"), annotations={"nodegroups/retire": "true"})).run(2 * MINUTE)

    assert (world.deleted, world.launches, world.pending) == (["n1"], {"web": 1}, set())


@pytest.mark.parametrize("restarts", [False, True])
def test_a_request_that_awaits_nodes_leaves_a_gang_the_ready_room_that_it_counts_on(restarts):
    groups = group(boot_time=5 * MINUTE), group("other", boot_time=5 * MINUTE, memory_gib=8, cpu=3)
    world = serving(groups, node("n1"), gang("job", 2, cpu=4, priority=5), request("r", 1))
    assert grown(world.plan()) == {"web": 1, "other": 1}
    if restarts:
        world.crash()

    assert grown(world.plan(MINUTE)) == {}
