"""Groups that cannot deliver, and clusters that are not well."""

from itertools import pairwise

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.planning.provisioning.expanders import PRIORITY_CONFIG_MAP
from nodegroups import LaunchFailure, Taint
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, config_map, group, grown, node, pod, pods


def ranked(*groups, **flags):
    """Two pods, and groups in order of preference."""
    ranks = "\n".join(f"{100 - rank}: [^{given.spec.name}$]" for rank, given in enumerate(groups))
    things = groups, config_map(PRIORITY_CONFIG_MAP, priorities=ranks), pods(2, "web", cpu=3)
    return World(things, expander=("priority",), scan_interval=30, **flags)


def minutes_until_running(world):
    return world.run_until(lambda: not world.pending, within=2 * HOUR, step=30) // MINUTE


@pytest.mark.parametrize("listed", [False, True], ids=["as a shortfall", "as failed machines"])
@pytest.mark.parametrize("fault", [Fault.OUT_OF_CAPACITY, Fault.OVER_QUOTA])
def test_a_failed_launch_is_given_up_at_once_and_the_next_group_grows(fault, listed):
    world = ranked(group("first"), group("second"))
    world.cloud.lists_failed_launches = listed
    world.cloud.inject(fault, "first")

    assert minutes_until_running(world) <= 1
    assert world.run(MINUTE).sizes == {"first": 0, "second": 2}
    assert [note.reason.code for note in world.told(Act.BACK_OFF)] == ["launch-failed"]


@pytest.mark.parametrize(("options", "minutes"), [({}, 15), ({"max_node_provision_time": 3 * MINUTE}, 3)])
def test_machines_that_never_register_are_deleted_by_name_after_the_provision_time(options, minutes):
    world = ranked(group("first", options=options), group("second"))
    world.cloud.inject(Fault.NEVER_REGISTERS, "first")

    assert minutes <= minutes_until_running(world) <= minutes + 1
    assert world.deleted == ["first-1", "first-2"]
    assert world.sizes == {"first": 0, "second": 2}


def test_a_request_that_is_silently_never_filled_is_withdrawn():
    world = ranked(group("first"), group("second"))
    launch = world.cloud.launch
    world.cloud.launch = lambda held: held.id == "first" or launch(held)

    assert 15 <= minutes_until_running(world) <= 16
    assert world.sizes == {"first": 0, "second": 2}


def test_a_group_that_refuses_every_write_is_passed_over():
    world = ranked(group("first"), group("second"))
    world.cloud.inject(Fault.THROTTLED_WRITES, "first")

    assert minutes_until_running(world) <= 3
    assert world.sizes == {"first": 0, "second": 2}


def test_nodes_that_never_become_ready_are_given_up():
    stuck = {"taints": [Taint("node.cloudprovider.kubernetes.io/uninitialized", "", "NoSchedule")]}
    world = ranked(group("first", really=stuck), group("second"))

    assert 15 <= minutes_until_running(world) <= 16
    assert world.run(21 * MINUTE).sizes == {"first": 0, "second": 2}


def test_the_group_that_works_is_reached_though_back_offs_end_before_time_outs_do():
    world = ranked(*(group(name) for name in ("a", "b", "c", "works")), max_node_provision_time=6 * MINUTE)
    for name in "abc":
        world.cloud.inject(Fault.NEVER_REGISTERS, name)

    assert minutes_until_running(world) <= 20
    assert world.launches == {"a": 2, "b": 2, "c": 2, "works": 2}


def test_a_pod_does_not_share_one_doomed_machine_after_another():
    waits = {"initial_node_group_backoff_duration": MINUTE, "max_node_group_backoff_duration": 2 * MINUTE}
    world = World(group("sick", arch="arm64"), group("works", cpu=1, price=9), scan_interval=30, **waits)
    world.cloud.inject(Fault.NEVER_REGISTERS, "sick")
    pinned = {"cpu": 3, "nodeSelector": {"kubernetes.io/arch": "arm64"}}
    world.add(pod("first", **pinned), pod("free", cpu="500m")).run(7 * MINUTE).add(pod("second", **pinned))

    assert world.run(HOUR).pending == {"default/first", "default/second"}


def test_a_group_that_has_recovered_is_preferred_again():
    world = ranked(group("first"), group("second"))
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "first")
    world.run(6 * MINUTE).cloud.clear(Fault.OUT_OF_CAPACITY, "first")

    assert grown(world.add(pod(cpu=3)).plan()) == {"first": 1}


def test_a_dead_request_does_not_use_up_the_clusters_limit():
    world = ranked(group("first"), group("second"), max_nodes_total=2)
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "first")

    assert minutes_until_running(world) <= 1


def test_the_back_off_doubles_up_to_its_cap_and_is_forgotten_after_a_long_quiet():
    world = World(group(), pod("p"), scan_interval=MINUTE, node_group_backoff_reset_timeout=HOUR)
    world.cloud.inject(Fault.OUT_OF_CAPACITY)
    attempts = []
    world.watchers.append(
        lambda: attempts.extend([world.clock.now()] * (world.launches.get("web", 0) - len(attempts)))
    )
    world.run(80 * MINUTE).scale("p", 0)
    world.run(MINUTE).clock.sleep(HOUR)
    world.scale("p", 1)
    world.run(2 * MINUTE)

    lengths = [note.detail for note in world.told(Act.BACK_OFF)]
    assert lengths == ["for 5m", "for 10m", "for 20m", "for 30m", "for 30m", "for 5m"]
    assert all(
        b - a >= wait * MINUTE for (a, b), wait in zip(pairwise(attempts), [5, 10, 20, 30], strict=False)
    )


def test_a_pod_is_told_why_its_group_is_backed_off():
    world = World(group(), pod("p"))
    world.cloud.inject(Fault.OVER_QUOTA)

    assert "quota" in str(world.run(MINUTE).plan().pending["default/p"])


def test_a_lost_machine_within_the_minimum_is_replaced_before_it_is_deleted():
    world = World(group(min_size=1), pod(), scan_interval=MINUTE)
    world.cloud.inject(Fault.NEVER_REGISTERS)
    world.run(MINUTE).cloud.clear(Fault.NEVER_REGISTERS)

    assert world.run(25 * MINUTE).deleted == ["web-1"]
    assert (world.sizes, world.pending) == ({"web": 1}, set())


def test_an_error_in_shrinking_one_group_holds_up_no_other():
    world = World(group("b", labels={"pool": "b"}), group("a"), node("healthy", pod(cpu=4), group="a"))
    world.cloud.set_target("a", 2)
    world.cloud.group("a").members[-1].failure = LaunchFailure.OUT_OF_CAPACITY
    world.cloud.inject(Fault.THROTTLED_WRITES, "a")

    plan = world.add(pod(nodeSelector={"pool": "b"})).plan()

    assert (len(plan.discard), world.sizes) == (1, {"a": 2, "b": 1})
    world.cloud.clear(Fault.THROTTLED_WRITES, "a")
    assert world.run(MINUTE).deleted == ["a-1"]
    assert "healthy" in world.nodes


def test_a_group_that_cannot_be_read_holds_up_no_other_and_loses_no_node():
    world = ranked(group("first"), group("second"), scale_down_unneeded_time=MINUTE)
    world.add(node("idle", group="first", cpu=1)).cloud.inject(Fault.THROTTLED_READS, "first")

    assert world.run(15 * MINUTE).sizes == {"first": 1, "second": 2}


@pytest.mark.parametrize("provider_id", ["", "k3s://n1", "memory://zone-a/n1"])
def test_a_machine_that_may_be_an_unmatched_node_is_never_deleted(provider_id):
    world = World(node("n1", pod(), providerID=provider_id), scan_interval=MINUTE).run(20 * MINUTE)

    assert not world.deleted
    (warning,) = world.warnings
    assert "memory:///n1" in warning
    assert repr(provider_id) in warning


def test_a_node_older_than_a_lost_machine_cannot_be_it():
    world = World(group(), node("master", group=None, providerID=""), scan_interval=MINUTE)
    world.cloud.inject(Fault.NEVER_REGISTERS)
    world.cloud.set_target("web", 1)

    assert world.run(17 * MINUTE).deleted == ["web-1"]


def fleet(unready, ready, **where):
    return [node(f"n{i}", pod(cpu=4), ready=i >= unready, **where) for i in range(unready + ready)]


@pytest.mark.parametrize(
    ("unready", "ready", "flags", "scales"),
    [
        (3, 0, {}, True),
        (4, 5, {}, True),
        (4, 4, {}, False),
        (4, 4, {"ok_total_unready_count": 4}, True),
        (4, 4, {"max_total_unready_percentage": 50}, True),
    ],
)
def test_too_many_unready_nodes_stop_all_scaling(unready, ready, flags, scales):
    idle = node("idle", cpu=1), fleet(unready, max(0, ready - 1), group=None)
    plan = World(idle, group("big", cpu=8), pod("p", cpu=8), **flags).plan()

    assert bool(plan.grow) is bool(plan.memory.unneeded_since) is scales
    assert scales or plan.pending["default/p"] == plan.kept["idle"] == reasons.ClusterUnhealthy(4, 8)


def test_a_large_scale_up_that_is_still_starting_is_not_unhealthy():
    assert grown(World(fleet(6, 0, age=MINUTE), pod(cpu=4)).plan()) == {"web": 1}


def test_a_group_of_mostly_broken_nodes_is_not_grown():
    healthy = [node(f"other{i}", pod(cpu=4), group=None) for i in range(6)]

    plan = World(fleet(4, 1), healthy, pod("p")).plan()

    assert plan.pending["default/p"].groups == (("web", reasons.GroupUnhealthy(4)),)


def test_nodes_that_outlive_their_machines_do_not_stop_scaling():
    world = World(fleet(0, 6), group("big", cpu=8))
    world.plan()
    for name in ("n0", "n1", "n2", "n3"):
        world.cloud.preempt(name)
        world.edit_node(name, ready=False)

    assert grown(world.add(pod(cpu=8)).plan(after=MINUTE)) == {"big": 1}
