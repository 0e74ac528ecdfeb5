"""Kinds of outage that were reported against other autoscalers."""

import pytest

from nodegroups import CloudError, Conflict, Deletion, InstanceState, LaunchFailure, Refused, Throttled
from nodegroups.testing import Fault
from tests.providers.azure.scene import states, staying


def test_a_partial_stock_out_is_cleared_without_touching_a_real_machine(either):
    either.add("spare")
    web = either.start(size=3, boot_time=120)
    web.increase_size(2, expected=3)
    either.inject(Fault.OUT_OF_CAPACITY, "web")
    web.increase_size(3, expected=5)
    real = either.ids()

    with pytest.raises(Refused):
        web.decrease_target_size(5, expected=8)
    either.tick()
    failed = {i.id: i.error.kind for i in web.instances() if i.error}
    assert list(failed.values()) == [LaunchFailure.OUT_OF_CAPACITY] * 3
    web.delete_nodes(failed)
    either.found("spare").increase_size(3, expected=0)
    either.tick(120)

    assert (either.target("web"), either.target("spare")) == (5, 3)
    assert staying(web) == either.ids() == real
    assert either.unnamed_victims == []


def test_a_restart_under_throttled_reads_writes_nothing_until_a_read_succeeds(azure):
    azure.add(size=200, max_size=300)
    azure.inject(Fault.THROTTLED_READS)
    provider = azure.connect()
    with pytest.raises(Throttled):
        provider.refresh()
    assert provider.node_groups() == []

    azure.clear(Fault.THROTTLED_READS)
    azure.tick()
    azure.inject(Fault.THROTTLED_READS)
    with pytest.raises(Throttled):
        azure.found("web").increase_size(4)
    assert azure.writes == []

    azure.clear(Fault.THROTTLED_READS)
    azure.tick()
    azure.found("web").increase_size(4, expected=200)
    assert azure.writes == [{"sku": {"capacity": 204}}]


@pytest.mark.parametrize(("capacity", "problem"), [(None, CloudError), (-1, CloudError), (0, Conflict)])
def test_a_capacity_that_cannot_be_true_is_never_added_to(azure, capacity, problem):
    web = azure.start(size=6)
    azure.amend("web", {"sku": {"capacity": capacity}})

    with pytest.raises(problem):
        web.increase_size(1)

    assert azure.writes == []


def test_a_group_whose_first_machine_is_preempted_can_grow_again(either):
    web = either.start({"properties": {"virtualMachineProfile": {"priority": "Spot"}}}, boot_time=60)
    web.increase_size(1, expected=0)
    either.tick()
    either.preempt(*either.ids())

    either.tick(60)
    assert (web.target_size(), web.instances(), web.status().cannot_grow) == (0, (), None)
    web.increase_size(1, expected=0)
    either.tick(60)

    assert states(web) == [InstanceState.RUNNING]
    assert either.target("web") == 1


def test_a_machine_deleted_by_hand_costs_no_other(either):
    web = either.start(size=5)
    dead, *busy = either.ids()
    either.remove("web", dead)

    assert web.delete_nodes([dead]) == {dead: Deletion.ALREADY_GONE}

    assert (web.target_size(), either.ids(), either.writes) == (4, busy, [])


def test_a_dead_member_that_still_counts_goes_by_name(azure):
    web = azure.start(size=5)
    dead, *busy = azure.ids()
    azure.amend(dead, {"properties": {"instanceView": {"statuses": [{"code": "PowerState/deallocated"}]}}})

    web.delete_nodes([dead])

    assert azure.writes == [{"instanceIds": [dead.removeprefix("web_")]}]
    assert (azure.target("web"), azure.ids()) == (4, busy)
