"""`increase_atomically` has the guards of an increase, and the suite catches a driver that gets it wrong."""

from dataclasses import replace

import pytest

from nodegroups import CloudError, Conflict, OutcomeUnknown, Refused
from nodegroups.testing import Fault, GroupSpec, MemoryCloud, VirtualClock
from nodegroups.testing._memory import MemoryDriver
from nodegroups.testing.conformance._atomic import AtomicChecks
from tests.kit.test_conformance_bites import run

REPEAT = "test_an_atomic_increase_that_is_repeated_lands_once"
OPEN = "test_an_open_atomic_increase_outlives_a_restart_and_is_withdrawn_whole"


@pytest.fixture(autouse=True)
def atomic_clouds(monkeypatch):
    monkeypatch.setattr(MemoryCloud, "grows_atomically", True)
    monkeypatch.setattr("nodegroups.testing.conformance._scene.time.sleep", lambda _: None)


class TestMemoryCloud(AtomicChecks):
    @pytest.fixture
    def cloud(self, clock):
        return MemoryCloud(clock)


def start(*faults, **spec):
    cloud = MemoryCloud(VirtualClock())
    cloud.add_group(GroupSpec("web", **spec))
    for fault in faults:
        cloud.inject(fault, "web")
    provider = cloud.open()
    provider.refresh()
    return cloud, provider.node_groups()[0]


def test_a_write_shows_before_the_next_refresh():
    _, group = start(Fault.OUT_OF_CAPACITY)

    group.increase_atomically(3)
    assert (group.target_size(), group.atomic_requests(), group.can_increase_atomically()) == (3, 3, False)

    group.decrease_target_size(3)
    assert (group.target_size(), group.atomic_requests(), group.can_increase_atomically()) == (0, 0, True)


def test_it_is_withdrawn_though_the_minimum_lies_within_it():
    cloud, group = start(Fault.OUT_OF_CAPACITY, min_size=2)
    group.increase_atomically(3)

    group.decrease_target_size(3)

    assert cloud.target("web") == 0


def test_one_that_was_filled_since_the_last_refresh_is_not_withdrawn():
    cloud, group = start(Fault.OUT_OF_CAPACITY)
    group.increase_atomically(3)
    cloud.clear(Fault.OUT_OF_CAPACITY, "web")

    with pytest.raises(Refused, match="has 3 machines"):
        group.decrease_target_size(3)
    assert len(cloud.machines("web")) == 3


def test_losing_the_ability_is_a_conflict_once_and_then_a_refusal():
    cloud, group = start()
    cloud.grows_atomically = False

    for error in (Conflict, Refused):
        with pytest.raises(error, match="cannot increase atomically"):
            group.increase_atomically(3)
    assert cloud.target("web") == 0


def test_a_driver_without_the_call_cannot(monkeypatch):
    monkeypatch.delattr(MemoryDriver, "grow_atomically")
    _, group = start()

    with pytest.raises(Refused, match="no such call"):
        group.increase_atomically(3)


class SendsItAgain(MemoryDriver):
    def grow_atomically(self, group, delta):
        try:
            super().grow_atomically(group, delta)
        except OutcomeUnknown:
            self._cloud.grow_atomically(group.id, delta)


class GrowsPlainly(MemoryDriver):
    grow_atomically = MemoryDriver.grow


class LeavesItOutOfTheTarget(MemoryDriver):
    def _state(self, group_id):
        state = super()._state(group_id)
        return replace(state, target=state.target - state.atomic_requests)


class CannotCancel(MemoryDriver):
    def withdraw(self, group, delta):
        raise CloudError("no such call")


@pytest.mark.parametrize(
    ("driver", "check", "seen"),
    [
        (SendsItAgain, f"{REPEAT} {Fault.LOST_REPLY}", "is at 7"),
        (GrowsPlainly, OPEN, r"atomic_requests\(\) is 0, not 3"),
        (LeavesItOutOfTheTarget, OPEN, r"target_size\(\) is 1, not 4"),
        (CannotCancel, OPEN, "no such call"),
    ],
)
def test_a_broken_driver_is_told_which_promise_broke(driver, check, seen):
    with pytest.raises(AssertionError, match=f"Broken promise: .+\n.+\nWhat happened: .*{seen}"):
        run(check, driver)
