"""What becomes of the part that was bought for a ProvisioningRequest, when the rest cannot be had."""

import pytest

from autoscaler.cluster.keys import ZONE
from autoscaler.control.notes import Act
from nodegroups.testing import Fault
from tests.builders import MINUTE, config_map, group, node, pod, pod_template
from tests.planning.requests import KIND, is_provisioned, request, runs_out, says, serving


def two_groups(*things, spare=10, **flags):
    """`a` wastes less, and so is tried first."""
    groups = group("a", boot_time=20), group("b", zone="b", memory_gib=64, max_size=spare, boot_time=20)
    return serving(groups, *things, **flags)


def with_memory(number, **spec):
    return number, pod_template("r", cpu=3, memory="8Gi", **spec)


@pytest.mark.parametrize("fault", [Fault.OUT_OF_CAPACITY, Fault.NEVER_REGISTERS])
def test_the_part_goes_back_and_another_group_takes_the_whole(fault):
    world = two_groups(request("r", with_memory(4)), max_node_provision_time=MINUTE)
    runs_out(world, "a", after=2, fault=fault)

    world.run(3 * MINUTE)

    assert (is_provisioned(world, "r"), world.sizes, world.launches) == (
        True,
        {"a": 0, "b": 4},
        {"a": 4, "b": 4},
    )
    assert {note.reason.code for note in world.told(Act.DELETE)} == {"given-back"}


@pytest.mark.slow
def test_the_part_is_kept_if_no_other_group_can_take_more_than_the_rest():
    world = two_groups(request("r", with_memory(4)), spare=2)
    runs_out(world, "a", after=2)

    assert (is_provisioned(world.run(2 * MINUTE), "r"), world.sizes, world.deleted) == (
        True,
        {"a": 2, "b": 2},
        [],
    )


@pytest.mark.slow
def test_pods_that_must_share_a_zone_move_to_another_together():
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "r"}}}
    together = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    world = two_groups(request("r", with_memory(4, affinity=together)), max_nodes_total=4)
    runs_out(world, "a", after=2)

    assert (is_provisioned(world.run(3 * MINUTE), "r"), world.sizes) == (True, {"a": 0, "b": 4})


def test_a_node_that_holds_anothers_pod_or_was_there_before_stays():
    world = two_groups(node("old", group="a", unschedulable=True), request("r", with_memory(4)), spare=0)
    runs_out(world, "a", after=3)
    world.add(pod("guest", cpu=1, priority=-100))

    world.run(2 * MINUTE)

    assert (world.nodes, len(world.deleted)) == ({"old", world.api.truth.pods["default/guest"].node}, 1)
    assert says(world, "r") == "False/CapacityIsNotFound"


@pytest.mark.slow
def test_it_fails_once_the_timeout_has_passed_since_the_first_order_even_across_a_restart():
    world = serving(group(), provisioning_request_timeout=4 * MINUTE, scan_interval=30)
    runs_out(world, "web", after=1)
    world.add(request("r", 3)).run(2 * MINUTE).crash()

    assert (says(world.run(110), "r", "Failed"), world.sizes) == (None, {"web": 0})
    assert says(world.run(15), "r", "Failed") == "True/Expired"


@pytest.mark.parametrize("end", ["deleted", "timed out"])
@pytest.mark.slow
def test_machines_that_are_still_booting_go_once_they_are_nodes(end):
    world = serving(group(boot_time=40), request("r", 3, ValidUntilSeconds="20")).run(5)
    if end == "deleted":
        world.api.delete(KIND, "default/r")

    assert (len(world.run(90).deleted), world.sizes) == (3, {"web": 0})


def test_requests_without_a_machine_are_withdrawn_but_for_those_that_a_pod_awaits():
    world = serving(group(), request("r", 4))
    world.cloud.launch = lambda *_: None  # the cloud queues them
    world.run(5).add(pod(cpu=3))
    world.api.delete(KIND, "default/r")

    assert world.run(30).sizes == {"web": 1}


@pytest.mark.parametrize(
    ("things", "flags"), [([config_map("nodegroups-pause")], {}), ([], {"scale_down_enabled": False})]
)
@pytest.mark.slow
def test_nothing_goes_back_while_removals_are_off(things, flags):
    world = serving(group(boot_time=10), things, request("r", 2), **flags).run(2)
    world.api.delete(KIND, "default/r")

    assert world.run(MINUTE).sizes == {"web": 2}


@pytest.mark.slow
@pytest.mark.parametrize("ordered", ["a", "b"])
def test_the_part_goes_back_across_a_crash(ordered):
    world = two_groups(request("r", with_memory(4)))
    runs_out(world, "a", after=2)
    world.run_until(lambda: world.sizes[ordered])
    world.crash()

    world.run(3 * MINUTE)

    assert (is_provisioned(world, "r"), sum(world.sizes.values()), world.launches) == (
        True,
        4,
        {"a": 4, "b": 4},
    )


@pytest.mark.slow
def test_what_was_bought_for_a_request_that_went_during_a_restart_goes_back():
    world = serving(group(boot_time=40), request("r", 3)).run(5)
    world.crash()
    world.api.delete(KIND, "default/r")

    assert world.run(90).sizes == {"web": 0}
