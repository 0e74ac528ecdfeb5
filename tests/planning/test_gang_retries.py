"""A gang that spans groups asks the one that has failed it first."""

import pytest

from autoscaler.planning import reasons
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, group, grown, pods
from tests.planning.gangs import gang

pytestmark = pytest.mark.slow

BOOT = 2 * MINUTE


def failed(*things, fault=Fault.OUT_OF_CAPACITY, most=3, **flags):
    """Until `b` has failed so often that the nodes of the first try have gone. A node holds one member."""
    world = World(group("a", max_size=most, boot_time=BOOT), group("b", max_size=3, boot_time=BOOT), **flags)
    world.cloud.inject(fault, "b")
    world.add(*things).run_until(lambda: world.sizes["a"], step=10)
    world.run_until(lambda: world.sizes == {"a": 0, "b": 0}, within=2 * HOUR, step=10)
    return world


def retried(*things, **more):
    """Until stock is back, and `b` has been asked again."""
    world = failed(*things, **more)
    world.cloud.clear(Fault.OUT_OF_CAPACITY, "b")
    world.run_until(lambda: world.sizes["b"], step=10)
    return world


@pytest.mark.parametrize("fault", [Fault.OUT_OF_CAPACITY, Fault.OVER_QUOTA, Fault.NEVER_REGISTERS])
@pytest.mark.parametrize("size", [4, 6], ids=["its minimum", "with pods beyond it"])
def test_the_healthy_group_is_not_bought_again(fault, size):
    world = failed(gang("job", size, minimum=4), fault=fault)

    for _ in range(70):
        assert world.run(MINUTE).sizes["a"] == 0


@pytest.mark.parametrize("expander", [("least-waste",), ("price",)], ids="".join)
def test_the_rest_is_bought_as_soon_as_the_failed_group_delivers(expander):
    world = retried(gang("job", 4), expander=expander)

    assert world.sizes == {"a": 0, "b": 1}
    assert set(world.plan().pending.values()) == {reasons.AwaitsNode("b")}
    assert (world.run(2 * BOOT + MINUTE).sizes, world.pending) == ({"a": 3, "b": 1}, set())


@pytest.mark.parametrize("after", [30, BOOT + MINUTE], ids=["before it delivers", "while the rest boot"])
def test_a_restart_buys_nothing_twice(after):
    world = retried(gang("job", 4))
    assert world.sizes["a"] == 0

    world.run(after).crash()
    world.run(2 * BOOT + MINUTE)

    assert (sum(world.sizes.values()), world.pending) == (4, set())


@pytest.mark.parametrize(
    "bound", [{}, {"most": 4, "max_nodes_total": 6}], ids=["the groups' maximums", "the cluster's limit"]
)
def test_a_later_gang_does_not_take_what_is_still_to_be_ordered(bound):
    world = retried(gang("first", 5), **bound)
    asked = world.sizes["b"]

    assert world.add(gang("second", 3, created=1)).run(MINUTE).sizes == {"a": 0, "b": asked}
    world.run(2 * BOOT + MINUTE)
    assert sum(world.sizes.values()) == 5
    assert [key.startswith("default/second") for key in world.pending] == [True] * 3


@pytest.mark.parametrize(
    "others",
    [
        pytest.param(pods(2, cpu=3), id="pods of its priority"),
        pytest.param(pods(2, cpu=3, priority=-1), id="pods of a lower one"),
        pytest.param(gang("later", 2, created=1), id="a later gang"),
    ],
)
def test_others_buy_only_their_own_nodes_meanwhile(others):
    world = retried(gang("job", 4))

    assert sum(world.add(others).run(MINUTE).sizes.values()) == 1 + 2
    assert (world.run(3 * BOOT).sizes, world.pending) == ({"a": 3, "b": 3}, set())


def test_the_group_that_failed_last_is_asked_first():
    world = failed(gang("job", 4))
    world.cloud.clear(Fault.OUT_OF_CAPACITY, "b")
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "a")
    world.run_until(lambda: world.sizes["b"], step=10)
    world.run_until(lambda: not world.sizes["b"], within=2 * HOUR, step=10)

    for _ in range(70):
        assert world.run(MINUTE).sizes["b"] == 0


def test_a_failure_from_before_the_gang_delays_nothing():
    world = World(group("a", max_size=3), group("b", max_size=3))
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "b")
    world.add(pods(4, "app", cpu=3)).run(MINUTE).scale("app", 0)
    world.cloud.clear(Fault.OUT_OF_CAPACITY, "b")
    world.run(30 * MINUTE)

    assert grown(world.add(gang("job", 6)).plan()) == {"a": 3, "b": 3}
