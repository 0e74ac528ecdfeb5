"""A pod that tolerates every taint may be scheduled straight back onto the node that it was evicted from."""

import pytest

from autoscaler.control.notes import Act
from tests.builders import MINUTE, World, node, pod
from tests.consolidation.scene import config


@pytest.mark.parametrize("flags", [{}, {"config": config()}], ids=["scale-down", "consolidation"])
def test_it_is_evicted_only_once_and_then_keeps_that_node(flags):
    tolerant = pod("a", cpu=0.5, tolerations=[{"operator": "Exists"}])
    host = node("host", pod(cpu=3, owner=None))
    world = World(node("n1", tolerant), host, scale_down_unneeded_time=0, **flags).run(2 * MINUTE)

    assert len(world.told(Act.EVICT)) == 1
    assert world.loop.plan.kept["n1"].code == "comes-back"
    world.clear("n1")
    assert world.run(6 * MINUTE).deleted == ["n1"]
