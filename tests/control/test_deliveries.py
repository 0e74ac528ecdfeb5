"""A group is judged by the nodes that it delivers, whatever its cloud says or omits."""

from concurrent.futures import Future
from functools import partial

import pytest

from autoscaler.cluster.keys import HARD_TAINT
from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.sandbox.sandbox import Inline
from nodegroups import LaunchFailure
from nodegroups.testing import Fault
from tests.builders import MINUTE, World, group, grown, node, pod, pods
from tests.control.test_health import minutes_until_running, ranked

LIMIT = {"max_node_provision_time": 3 * MINUTE}


def back_offs(world):
    return [note.reason.code for note in world.told(Act.BACK_OFF)]


def unregistered(world, name="first"):
    return [machine.id for machine in world.cloud.machines(name) if not machine.node]


def launch_only(world, most):
    """Further launches in the group `first` are out of capacity, while it has `most()` machines."""
    has = world.cloud.has

    def scarce(fault, name=None):
        if (fault, name) == (Fault.OUT_OF_CAPACITY, "first"):
            return sum(not member.failure for member in world.cloud.groups[name].staying()) >= most()
        return has(fault, name)

    world.cloud.has = scarce


@pytest.mark.parametrize("gap", [0, 45], ids=["replaced at once", "replaced after a while"])
def test_launches_that_keep_dying_are_taken_back_after_the_provision_time(gap):
    world = ranked(group("first"), group("second"), **LIMIT)
    world.cloud.inject(Fault.DYING_LAUNCHES, "first")
    launch, began = world.cloud.launch, world.clock.now()
    world.cloud.launch = lambda held: (
        (held.id == "first" and (world.clock.now() - began) % (gap + 30) >= 30) or launch(held)
    )

    assert 3 <= minutes_until_running(world) <= 4
    assert world.run(2 * MINUTE).sizes == {"first": 0, "second": 2}
    assert back_offs(world) == ["never-registered"]


def test_a_spot_group_whose_machines_vanish_with_their_requests_is_backed_off():
    world = ranked(group("first", spot=True, boot_time=2 * MINUTE), group("second"), **LIMIT)

    def evict():
        held = world.cloud.group("first")
        if any(world.clock.now() - member.created >= 90 for member in held.members):
            held.members, held.target = [], 0

    world.watchers.append(evict)

    assert 3 <= minutes_until_running(world) <= 4
    assert back_offs(world) == ["never-registered"]


def test_a_machine_that_is_booting_when_its_node_falls_due_may_still_become_one():
    world = World(group("first", boot_time=2 * MINUTE), pod(), **LIMIT).run(100)
    world.cloud.preempt(*unregistered(world))

    world.run(3 * MINUTE)

    assert (world.deleted, world.pending, world.launches) == ([], set(), {"first": 1})


def test_a_group_that_is_asked_for_more_all_the_time_and_delivers_is_never_late():
    world = World(group(boot_time=2 * MINUTE), scan_interval=30, **LIMIT)
    for _ in range(8):
        world.add(pod(cpu=3)).run(MINUTE)

    assert (world.run(2 * MINUTE).pending, back_offs(world), world.deleted) == (set(), [], [])


def test_requests_that_another_zone_fills_are_not_withdrawn_for_one_zones_failure():
    world = ranked(group("first", boot_time=2 * MINUTE), group("second"))
    other_zone = world.clock.now() + 50
    launch_only(world, lambda: 1 if world.clock.now() < other_zone else 2)

    assert minutes_until_running(world) <= 3
    assert (world.sizes, back_offs(world)) == ({"first": 2, "second": 0}, [])


def test_a_group_that_has_stopped_filling_its_requests_is_given_up_a_minute_later():
    world = ranked(group("first"), group("second"))
    launch_only(world, lambda: 1)

    assert minutes_until_running(world) <= 2
    assert (world.sizes, back_offs(world)) == ({"first": 1, "second": 1}, ["launch-failed"])


@pytest.mark.parametrize(("sibling_boots", "sizes"), [(0, (2, 0)), (MINUTE, (1, 1))])
def test_one_failed_machine_is_replaced_in_its_group_only_if_that_has_delivered_a_node(sibling_boots, sizes):
    world = ranked(group("first", boot_time=sibling_boots), group("second"))
    world.plan()
    world.cloud.group("first").members[0].failure = LaunchFailure.OTHER

    assert tuple(world.run(3 * MINUTE).sizes.values()) == sizes
    assert world.deleted == ["first-1"]


def test_a_second_failed_machine_backs_off_even_a_group_that_delivers():
    world = ranked(group("first"), group("second"))
    world.cloud.lists_failed_launches = True
    launch_only(world, lambda: 1)

    assert minutes_until_running(world) <= 2
    assert (world.run(MINUTE).sizes, back_offs(world)) == ({"first": 1, "second": 1}, ["launch-failed"])


def test_a_template_that_can_no_longer_be_read_buys_nothing_until_it_can():
    world = World(group())
    world.plan()
    world.cloud.inject(Fault.FAILED_OPTIONAL_READS)

    plan = world.add(pod("p")).plan(after=MINUTE)

    assert plan.pending["default/p"].groups == (("web", reasons.TemplateUnreadable()),)
    world.cloud.clear(Fault.FAILED_OPTIONAL_READS)
    assert grown(world.plan(after=MINUTE)) == {"web": 1}


def test_machines_on_their_way_still_count_while_their_template_cannot_be_read():
    world = ranked(group("first", boot_time=2 * MINUTE), group("second")).run(10)
    world.cloud.inject(Fault.FAILED_OPTIONAL_READS, "first")

    assert world.run(3 * MINUTE).launches == {"first": 2}


def test_a_template_that_nodes_have_shown_serves_while_the_declared_one_cannot_be_read():
    world = World(node("n1", pod(cpu=4)))
    world.plan()
    world.cloud.inject(Fault.FAILED_OPTIONAL_READS)

    assert grown(world.add(pods(2, cpu=3)).plan(after=MINUTE)) == {"web": 2}


@pytest.fixture
def held(monkeypatch):
    """The first write of the given name hangs. Returns a function that ends it."""

    def hold(name):
        calls, submit = [], Inline.submit

        def hold_the_first(executor, send, *arguments):
            if calls or getattr(getattr(send, "func", send), "__name__", "") != name:
                return submit(executor, send, *arguments)
            calls.append((future := Future(), partial(send, *arguments)))
            return future

        def end():
            ((future, send),) = calls
            future.set_result(send())

        monkeypatch.setattr(Inline, "submit", hold_the_first)
        return end

    return hold


@pytest.mark.parametrize(("hangs", "codes"), [(150, []), (200, ["never-registered"])])
def test_the_provision_time_runs_from_when_a_slow_write_is_accepted(hangs, codes, held):
    flags = {"initial_node_group_backoff_duration": MINUTE, **LIMIT}
    world, end = World(group(boot_time=2 * MINUTE), pod(cpu=3), **flags), held("_carry_out")
    world.run(hangs)
    end()

    assert back_offs(world.run(3 * MINUTE)) == codes
    assert (world.launches, world.pending) == ({"web": 1}, set())


def test_a_machine_that_registers_while_its_deletion_hangs_is_drained(held):
    world, end = World(group(boot_time=4 * MINUTE), pod(cpu=3), **LIMIT), held("delete_nodes")
    world.run(5 * MINUTE)
    assert HARD_TAINT in world.taints("web-1")
    assert not world.api.pods_on("web-1")

    end()
    world.run(MINUTE)

    assert (world.deleted, world.kubelets.casualties) == (["web-1"], [])


@pytest.mark.parametrize(("boot_time", "waits"), [(2 * MINUTE, 4 * MINUTE), (20 * MINUTE, 150)])
def test_the_successor_of_an_unlisted_groups_node_counts_toward_the_limits(boot_time, waits):
    groups = group("dark", boot_time=boot_time), group("other", cpu=8)
    world = World(*groups, node("n1", pod(cpu=3), group="dark"), max_nodes_total=1, **LIMIT).run(MINUTE)
    world.crash()
    world.cloud.inject(Fault.THROTTLED_READS, "dark")
    world.add(pod(cpu=6)).run(MINUTE).cloud.preempt("n1")

    assert world.run(waits).sizes == {"dark": 1, "other": 0}
    assert world.run(MINUTE).sizes["other"] == (boot_time > LIMIT["max_node_provision_time"])
