"""Groups whose nodes have devices, and pods that claim them."""

from collections import Counter

from autoscaler.planning.disruption import ConsolidationMemory
from autoscaler.planning.settings import Budget
from nodegroups import Device, DevicePool
from tests.builders import World, group, node, pods
from tests.scheduling import devices as d
from tests.scheduling import manifests as m

OWNED = {"ownerReferences": [{"kind": "ReplicaSet", "name": "train", "controller": True}]}
DAEMON = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}
CONSOLIDATING = {
    "consolidation_enabled": True,
    "scale_down_unneeded_time": 0,
    "disruption_budget": Budget("100%"),
}
STAYS = {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}
RETIRES = {"annotations": {"nodegroups/retire": "true"}}


def gpu_group(name, *kinds, **spec):
    """Each kind is a number of devices, or the words of `nodegroups/devices` from `count` on."""
    words = (f"driver={d.DRIVER} count={kind}" for kind in kinds)
    return group(name, devices=" ".join(words), **{"cpu": 32, "memory_gib": 128, "max_size": 100, **spec})


def partitioned_group(name, cards, **spec):
    """A card has 7 slices, and every partition that could be made is published."""

    def partition(card, first, slices):
        drawn = {"slices": slices} | {f"slice-{n}": 1 for n in range(first, first + slices)}
        return Device(f"gpu-{card}-{first}-{slices}", attributes={"slices": slices}, consumes={card: drawn})

    names = [f"card-{n}" for n in range(cards)]
    layout = [(0, 7), (0, 4), (4, 3), *((n, 1) for n in range(7))]
    counters = {"slices": 7} | {f"slice-{n}": 1 for n in range(7)}
    devices = [partition(card, *each) for card in names for each in layout]
    pool = DevicePool(d.DRIVER, devices, counters=dict.fromkeys(names, counters))
    return group(name, declares={"devices": [pool]}, **{"cpu": 32, "max_size": 100, **spec})


def claiming(number, name, *requests, **fields):
    """Pending pods, and their claim template."""
    asking = pods(number, name, resourceClaims=d.from_templates(name), **fields)
    return [d.template(d.asking(*requests), name), asking]


def whole(number, count, **fields):
    return claiming(number, f"x{count}", d.exactly(count), **fields)


def cluster(*things, **flags):
    owner = m.thing("ReplicaSet", "train", {"namespace": "default"}, spec={"replicas": 2})
    return World(d.device_class(), d.template(), owner, *things, **flags)


def training(name, on, *numbers, **fields):
    """A running pod of the template `gpu`, which asks for one device, and its claim."""
    return d.running(name, on, *(f"device-{n}" for n in numbers or [0]), meta=OWNED, **fields)


def sharing(claim, on, *names, number=0):
    """Running pods that name one claim."""
    fields = {"on": on, "meta": OWNED | {"labels": {"app": "train"}}, "resourceClaims": d.naming(claim)}
    fields["status"] = {"phase": "Running"}
    return [d.claim(claim, has=[f"device-{number}"], on=on, pods=names), [m.pod(n, **fields) for n in names]]


def bought(plan):
    return Counter(each.group for command in plan.commands for each in command.placement.replacements)


def pair(*things, **flags):
    """Of nodes with 4 devices. Only `a` may go."""
    nodes = node("a", group="gpu"), node("b", group="gpu", **STAYS)
    return cluster(gpu_group("gpu", 4), nodes, *things, **flags)


def busy(name, devices):
    return [training(f"{name}{n}", name, n) for n in range(devices)]


def proposal(world):
    return world.plan().memory.recall(ConsolidationMemory).proposal


def move(world):
    found = proposal(world)
    return found and (sorted(found.nodes), sorted(each.group for each in found.placement.replacements))
