"""`--force-delete-unregistered-nodes` and `--force-delete-failed-nodes`."""

from dataclasses import replace

import pytest

from nodegroups import LaunchFailure
from nodegroups.testing import Fault
from nodegroups.testing._memory import MemoryDriver
from tests.builders import MINUTE, World, group, node, pod

FAILED, UNREGISTERED = {"force_delete_failed_nodes": True}, {"force_delete_unregistered_nodes": True}


def with_lost_machines(lost, least, failure=None, **flags):
    world = World(group(min_size=least), scan_interval=MINUTE, max_node_provision_time=2 * MINUTE, **flags)
    world.cloud.set_target("web", 0)
    world.add(node("busy", pod(cpu=4)))
    world.cloud.inject(Fault.NEVER_REGISTERS)
    world.cloud.set_target("web", 1 + lost)
    for member in world.cloud.group("web").members[-lost:]:
        member.failure = failure
    return world


@pytest.mark.parametrize(
    ("failure", "flags", "size"),
    [
        (None, UNREGISTERED, 1),
        (None, FAILED, 3),
        (LaunchFailure.OUT_OF_CAPACITY, FAILED, 1),
        (LaunchFailure.OUT_OF_CAPACITY, UNREGISTERED, 3),
    ],
)
def test_each_flag_takes_its_own_kind_of_machine_below_the_minimum(failure, flags, size):
    world = with_lost_machines(3, 3, failure, **flags).run(5 * MINUTE)

    assert (world.sizes, world.nodes, world.warnings) == ({"web": size}, {"busy"}, [])


@pytest.mark.parametrize(("floor", "size"), [(2, 2), (None, 3)])
def test_it_stops_at_what_the_cloud_accepts_and_says_so(monkeypatch, floor, size):
    read = MemoryDriver._state
    monkeypatch.setattr(MemoryDriver, "_state", lambda *given: replace(read(*given), floor=floor))

    world = with_lost_machines(2, 3, **UNREGISTERED).run(5 * MINUTE)

    assert world.sizes == {"web": size}
    assert any(f"accepts no size below {size}" in warning for warning in world.warnings)


def test_the_minimum_still_keeps_an_idle_node():
    world = with_lost_machines(1, 2, **UNREGISTERED)
    world.clear("busy")

    assert (world.run(30 * MINUTE).sizes, world.nodes) == ({"web": 1}, {"busy"})
