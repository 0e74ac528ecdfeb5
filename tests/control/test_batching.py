import pytest

from tests.builders import World, group, pods


@pytest.mark.parametrize(
    ("tried_after", "orders"),
    [
        pytest.param(1, 1, id="the rest of a burst is waited for"),
        pytest.param(3, 2, id="but not for long"),
    ],
)
def test_pods_that_the_scheduler_has_yet_to_try(tried_after, orders):
    world = World(group(boot_time=60))
    world.plan()
    world.add(*pods(2, "web", cpu=3))
    slow = world.api.objects["Pod"][min(world.pending)]
    world.api.put(slow | {"status": {}})

    for quarter in range(24):
        if quarter == 4 * tried_after:
            world.api.put(slow)
        world.loop.step()
        world.clock.sleep(0.25)

    assert (sum(note.act == "grow" for note in world.notes), world.sizes) == (orders, {"web": 2})
