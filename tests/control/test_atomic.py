"""Gangs and ProvisioningRequests on a cloud that can launch machines together or not at all."""

import pytest

from nodegroups.testing import Fault
from tests.builders import MINUTE, group, pods
from tests.planning.gangs import gang
from tests.planning.requests import KIND, is_provisioned, request, runs_out, serving

pytestmark = pytest.mark.slow

ASKERS = pytest.mark.parametrize("asks", [gang, request])


def short(*things, atomic=True, **flags):
    """The group `web` has the capacity for two machines."""
    world = serving(*things, **flags)
    world.cloud.grows_atomically = atomic
    runs_out(world, "web", after=2)
    return world


def machines(world):
    return {name: len(world.cloud.machines(name)) for name in world.groups}


@pytest.mark.parametrize(
    ("asks", "atomic", "launched"),
    [
        pytest.param(gang("job", 4), True, 0, id="a gang"),
        pytest.param(request("job", 4), True, 0, id="a request"),
        pytest.param(pods(4, cpu=3), True, 2, id="ordinary pods take what there is"),
        pytest.param(gang("job", 4), False, 2, id="a cloud without it gets a plain increase"),
    ],
)
def test_no_part_is_paid_for(asks, atomic, launched):
    assert machines(short(group(), asks, atomic=atomic).run(5)) == {"web": launched}


@ASKERS
def test_a_restart_while_it_waits_buys_nothing_twice(asks):
    world = short(group(), group("other", memory_gib=64), asks("job", 4)).run(MINUTE)

    world.crash()
    assert world.run(5 * MINUTE).sizes == {"web": 4, "other": 0}

    del world.cloud.has  # capacity comes
    assert machines(world.run(MINUTE)) == {"web": 4, "other": 0}
    assert is_provisioned(world, "job") if asks is request else not world.pending


@ASKERS
def test_a_lost_reply_buys_nothing_twice(asks):
    world = short(group(), asks("job", 4))
    world.cloud.inject(Fault.LOST_REPLY, "web")

    assert world.run(3 * MINUTE).sizes == {"web": 4}


@ASKERS
@pytest.mark.parametrize("min_size", [0, 1])
def test_one_that_waits_too_long_is_withdrawn_and_another_group_is_asked(asks, min_size):
    groups = group(min_size=min_size, size=0), group("other", memory_gib=64)
    world = short(groups, asks("job", 4), max_node_provision_time=2 * MINUTE).run(4 * MINUTE)

    assert world.sizes == machines(world) == {"web": 0, "other": 4}


def test_a_request_that_is_deleted_has_it_withdrawn_at_once():
    world = short(group(), request("job", 4)).run(MINUTE)

    world.api.delete(KIND, "default/job")

    assert world.run(30).sizes == {"web": 0}


def test_a_pod_that_awaited_a_part_of_it_buys_again():
    world = short(group(), request("job", 4)).run(MINUTE)

    world.api.delete(KIND, "default/job")
    world.add(pods(1, cpu=3)).run(MINUTE)

    assert (world.sizes, world.pending) == ({"web": 1}, set())
