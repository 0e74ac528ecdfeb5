"""A node that is about to be removed."""

from typing import NamedTuple

from autoscaler.cluster.keys import HARD_TAINT
from autoscaler.control.notes import Act
from nodegroups import Throttled
from tests.builders import MINUTE, World, node


class Eviction(NamedTuple):
    name: str
    grace: int
    at: float


def doomed(*pods, **flags):
    """The first plan removes `n1`. Its pods fit on `host`."""
    return World(node("n1", *pods), node("host", group=None), **{"scale_down_unneeded_time": 0} | flags)


def record_evictions(world, refuse=lambda _: False):
    tries, evict = [], world.api.evict

    def recorded(pod, grace):
        tries.append(Eviction(pod.name, grace, world.clock.now()))
        if refuse(pod.name):
            raise Throttled(f"{pod.name} is refused")
        evict(pod, grace)

    world.api.evict = recorded
    return tries


def undone(world):
    """Run until a removal is undone, and return why."""
    world.run_until(lambda: world.told(Act.UNDO), within=5 * MINUTE)
    return world.told(Act.UNDO)[0].reason


def is_untouched(world):
    return not (world.deleted or HARD_TAINT in world.taints("n1") or world.cordoned("n1"))
