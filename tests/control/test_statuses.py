"""The writing of statuses, when the API server refuses one or the object changes meanwhile."""

import pytest

from nodegroups import CloudError, Denied
from tests.builders import World, group, pod
from tests.planning.quotas import quota


def two_quotas(before_writing):
    """`before_writing` is called with the world and the key, ahead of each write."""
    world = World(
        group(), quota("a", nodes=9), quota("b", nodes=9), capacity_quotas_enabled=True, scan_interval=1
    )
    write = world.api.update_status

    def update_status(kind, key, edit):
        before_writing(world, key)
        return write(kind, key, edit)

    world.api.update_status = update_status
    return world


def with_status(world):
    return {name for name, each in world.api.objects["CapacityQuota"].items() if each.get("status")}


@pytest.mark.parametrize(
    ("error", "warning"),
    [(Denied("no"), "allow get and update"), (CloudError("422"), "a is not written: 422")],
)
def test_a_refused_status_holds_up_nothing_and_is_tried_again_after_a_pause(error, warning):
    tries = []

    def refuse_twice(world, key):
        if key == "a" and len(tries) < 2:
            tries.append(world.clock.now())
            raise error

    world = two_quotas(refuse_twice).add(pod()).run(5)
    assert (with_status(world), world.launches, len(tries)) == ({"b"}, {"web": 1}, 1)
    assert any(warning in each for each in world.warnings)

    assert with_status(world.run(20)) == {"a", "b"}
    assert tries[1] - tries[0] >= 10


def test_another_object_of_the_same_name_does_not_get_the_status():
    def recreate(world, key):
        if key == "a":
            world.api.delete("CapacityQuota", "a")
            world.add(quota("a", cpu=1))

    world = two_quotas(recreate)

    world.plan()

    assert with_status(world) == {"b"}
