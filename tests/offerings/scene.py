"""A pool that creates its groups from the pattern `web`, on the cloud in memory."""

import msgspec

from autoscaler.planning.settings import Config
from tests.builders import World, group

ZONE = "topology.kubernetes.io/zone"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
CORES, TYPE = "nodegroups/instance-cpu", "node.kubernetes.io/instance-type"


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


ONE_ZONE = requirement(ZONE, "In", "zone-a")


def pool(*requirements, name="any", pattern="web", **keys):
    return {"name": name, "pattern": pattern, "requirements": list(requirements), **keys}


def config(*pools, **keys):
    return msgspec.convert({"version": 1, "pools": list(pools or [pool()]), **keys}, Config)


def world(*things, pools=(), pattern=None, keys=(), **flags):
    """The pattern itself cannot grow, unless another is given."""
    flags = {"expander": ("price",), "config": config(*pools, **dict(keys))} | flags
    return World(pattern or group("web", max_size=0), *things, **flags)


def selling(world, *machine_types):
    world.cloud.machine_types = machine_types
    return world


def types(world):
    """How many machines of each type the created groups have."""
    found = {}
    for (machine_type, _, _), size in world.created.items():
        found[machine_type] = found.get(machine_type, 0) + size
    return {machine_type: size for machine_type, size in found.items() if size}
