"""A group's stop begins whatever was deleted, and ends in a cluster that is never at rest."""

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, node, pod, pods
from tests.control.test_write_audit import QUICK, drained, one_at_a_time, underused

pytestmark = pytest.mark.slow


def web(world):
    return world.loop.fleet.groups["web"]


def with_a_machine_that_never_registers():
    world = World([node(f"busy{i}", pod(cpu=4)) for i in range(4)], **QUICK)
    world.cloud.inject(Fault.NEVER_REGISTERS)
    world.cloud.set_target("web", 5)
    world.run(MINUTE).cloud.clear(Fault.NEVER_REGISTERS)
    return world


def test_a_machine_with_no_node_costs_only_one_bystander():
    world = with_a_machine_that_never_registers()
    world._check_promises = lambda: None
    world.cloud.inject(Fault.IGNORED_NAMES)

    world.run(2 * HOUR)

    assert world.cloud.unnamed_victims == ["busy0"]
    assert web(world).stopped == reasons.BystanderRemoved("web-1", "busy0")


def test_a_preemption_after_a_machine_with_no_node_has_gone_stops_nothing():
    world = with_a_machine_that_never_registers()
    world.run_until(lambda: world.told(Act.DISCARD), step=30)
    world.cloud.preempt("busy0")

    assert not web(world.run(HOUR)).cannot_shrink


@pytest.mark.parametrize(("fault", "drains"), [(Fault.THROTTLED_WRITES, 3), (Fault.FAILED_DELETIONS, 1)])
def test_an_accepted_increase_shows_that_throttling_has_ended_but_not_that_deletions_work(fault, drains):
    world = underused()
    world.cloud.inject(fault)
    world.run_until(lambda: world.told(Act.UNDO), step=30)
    world.bind("n1", pod(cpu=0.5))
    world.cloud.clear(fault)
    assert len(drained(world.run(10 * MINUTE))) == 1

    world.add(pods(2, "big", cpu=4)).run(20 * MINUTE)

    assert len(set(drained(world))) == drains
    assert bool(web(world).cannot_drain) is (drains == 1)


@pytest.mark.parametrize(("is_over", "drains"), [(True, 3), (False, 1)])
def test_throttling_stops_drains_only_while_it_lasts_even_if_no_write_shows_its_end(is_over, drains):
    world = underused()
    world.cloud.inject(Fault.THROTTLED_WRITES)
    world.run_until(lambda: world.told(Act.UNDO), step=30)
    if is_over:
        world.bind("n1", pod(cpu=0.5))
        world.cloud.clear(Fault.THROTTLED_WRITES)

    assert len(drained(world.run(25 * MINUTE))) == 1
    assert len(set(drained(world.run(20 * MINUTE)))) == drains


@pytest.mark.parametrize("rival_stays", [False, True])
def test_a_group_that_is_resized_every_few_minutes_resumes_once_its_rival_has_gone(rival_stays):
    world = one_at_a_time()
    world.cloud.inject(Fault.UNDONE_RESIZES)
    world.run(15 * MINUTE)._check_promises = lambda: None
    if not rival_stays:
        world.cloud.clear(Fault.UNDONE_RESIZES)

    world.add(pods(8, "job", cpu=4))
    for turn in range(14):
        world.scale("job", 8 - turn % 2)
        world.run(8 * MINUTE)

    assert bool(web(world).cannot_drain) is rival_stays


def test_reads_that_lag_behind_several_deletions_stop_a_group_only_for_a_while():
    world = underused(scale_down_delay_after_delete=0, scan_interval=10).add(node("n4", pod(cpu=4)))
    world.run_until(lambda: world.told(Act.TAINT))
    world.cloud.inject(Fault.STALE_READS)
    world.run(200).cloud.clear(Fault.STALE_READS)

    assert world.run(16 * MINUTE).sizes == {"web": 1}
    assert web(world).stopped is web(world).cannot_drain is None
