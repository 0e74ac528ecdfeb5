"""A node is not deleted only for a waiting pod to buy its like."""

import pytest

from autoscaler.control.notes import Act
from tests.builders import MINUTE, World, group, node, pod


def crowded(*, max_size=2, **flags):
    """The two small pods fit on one node, and the large one only on an empty one."""
    nodes = node("n1", pod("a", cpu="1200m")), node("n2", pod("b", cpu="1500m"))
    return World(group(max_size=max_size), nodes, pod("large", cpu=3), scan_interval=60, **flags)


@pytest.mark.parametrize(
    "given",
    [
        pytest.param({}, id="scale-down at the group's maximum"),
        pytest.param({"consolidation_enabled": True}, id="consolidation at the group's maximum"),
        pytest.param({"max_size": 9, "max_nodes_total": 2}, id="at a limit of the cluster"),
    ],
)
def test_a_drained_node_is_kept_for_a_pod_that_waits_for_its_group(given):
    world = crowded(**given)

    world.run(25 * MINUTE)

    assert (world.pending, world.nodes, world.deleted) == (set(), {"n1", "n2"}, [])
    assert len(world.told(Act.EVICT)) == 1


def test_one_that_the_pod_does_not_take_goes_after_all():
    world = crowded()
    world.edit_node("n1", taints=[{"key": "broken", "effect": "NoSchedule"}])

    world.run(25 * MINUTE)

    assert (world.pending, world.deleted, world.sizes) == (set(), ["n1"], {"web": 2})


def test_a_pod_that_no_node_of_the_group_would_hold_keeps_none():
    world = crowded()
    world.scale("large", 0)
    world.add(pod("huge", cpu=5))

    world.run(25 * MINUTE)

    assert (len(world.deleted), world.told(Act.UNDO)) == (1, [])
