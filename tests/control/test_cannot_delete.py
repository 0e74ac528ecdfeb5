"""Machines that their cloud says, beforehand, it would not delete."""

from dataclasses import replace

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from nodegroups.testing import Fault
from nodegroups.testing._memory import MemoryDriver
from tests.builders import MINUTE, World, group, node, pod
from tests.control.scene import doomed, is_untouched, record_evictions, undone
from tests.planning.test_methods import _with_the_method, labelled  # noqa: F401


@pytest.fixture
def held(monkeypatch):
    """By machine, why it cannot be deleted."""
    clauses, listed = {}, MemoryDriver._list

    def with_clauses(self, group):
        return [replace(each, cannot_delete=clauses.get(each.id)) for each in listed(self, group)]

    monkeypatch.setattr(MemoryDriver, "_list", with_clauses)
    return clauses


def test_only_that_node_is_kept_and_only_for_so_long(held):
    held["n1"] = "it is protected"
    world = doomed(pod("a")).add(node("n2")).run(MINUTE)

    assert world.loop.plan.kept["n1"] == reasons.GroupBlocked("it is protected")
    assert [note.subjects for note in world.told(Act.TAINT)] == [("n2",)]
    held.clear()
    assert world.run(2 * MINUTE).deleted == ["n2", "n1"]


def test_a_node_that_is_held_after_its_taint_loses_no_pod(held):
    world = doomed(pod("a"), node_delete_delay_after_taint=15).run(1)
    tries = record_evictions(world)
    held["n1"] = "it is protected"

    assert undone(world) == reasons.GroupBlocked("it is protected")
    assert is_untouched(world)
    assert not tries


@pytest.mark.parametrize(("lasts", "deleted"), [(False, ["old"]), (True, [])])
def test_a_hold_that_comes_with_its_replacement_counts_once_that_is_there(held, lasts, deleted):
    world = World(group(boot_time=90), labelled())
    world.run_until(lambda: world.launches)
    held["old"] = "a request is open"

    assert not world.run(MINUTE).told(Act.UNDO)
    if not lasts:
        held.clear()

    assert (world.run(MINUTE).deleted, bool(world.told(Act.EVICT))) == (deleted, not lasts)


def test_a_hold_that_begins_during_a_drain_stops_drains_only_while_it_lasts(held):
    world = doomed(pod("a"), scale_down_delay_after_failure=MINUTE)
    evict = world.api.evict
    world.api.evict = lambda *args: (held.update(n1="another has failed"), evict(*args))
    assert "another has failed" in str(undone(world))
    world.bind("n1", pod("b"))
    world.run(MINUTE).api.evict = evict
    held.clear()

    assert world.run(10 * MINUTE).deleted == ["n1"]


def test_a_machine_that_never_registers_is_not_deleted_while_it_cannot_be(held):
    world = World(group(max_size=1), pod(), max_node_provision_time=MINUTE)
    world.cloud.inject(Fault.NEVER_REGISTERS, "web")
    (machine,) = world.run(5).cloud.machines("web")
    held[machine.id] = "it is protected"

    assert [each for each in world.run(2 * MINUTE).warnings if machine.id in each] == [
        f"not deleting {machine.id} from web: it is protected"
    ]
    held.clear()
    assert world.run(MINUTE).deleted == [machine.id]
