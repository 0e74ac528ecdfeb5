"""No table grows with the pods, nodes, groups or classes that once existed."""

import gc
import sys
from collections import Counter, deque
from collections.abc import Mapping
from types import FunctionType, GenericAlias, ModuleType

import numpy as np
import pytest

from autoscaler.sandbox import manifests
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, apart, budget, group, node, pod, pod_template

_PACKAGES = ("autoscaler", "nodegroups", "providers")


def module_globals():
    modules = (module for name, module in list(sys.modules.items()) if name.startswith(_PACKAGES))
    return {f"{module.__name__}.{name}": value for module in modules for name, value in vars(module).items()}


def census(roots, outside):
    """By the path that leads to them, how many entries the containers hold that can be reached."""
    gc.collect()
    seen, sizes, queue = set(map(id, outside)), Counter(), deque(roots.items())
    while queue:
        path, thing = queue.popleft()
        if (
            id(thing) in seen
            or isinstance(thing, type | GenericAlias | ModuleType | str)
            or hasattr(type(thing), "cache_info")
        ):
            continue
        seen.add(id(thing))
        if isinstance(thing, Mapping | list | set | frozenset | tuple | deque | np.ndarray):
            sizes[path] += thing.size if isinstance(thing, np.ndarray) else len(thing)
        if isinstance(thing, FunctionType):
            queue += ((path, cell) for cell in thing.__closure__ or ())
        elif hasattr(thing, "__dict__") and not isinstance(thing, dict):
            queue += ((f"{path}.{name}", value) for name, value in vars(thing).items())
        else:
            queue += ((path, value) for value in gc.get_referents(thing))
    return sizes


def shift(world, number):
    """A group, a workload and all that they bring come under names never seen before, and go for good."""
    name = f"shift{number}"
    amounts = {"capacity": {f"example.com/{name}": 4}}
    template = pod_template(name, cpu=f"{900 + number}m", nodeSelector={name: "yes"}, **apart(name))
    template["spec"]["containers"][0]["resources"]["requests"][f"example.com/{name}"] = 1
    world.add(group(name, labels={name: "yes"}, declares=amounts, really=amounts))
    world.add(manifests.replica_set(name, 3, template), budget(name, maxUnavailable=1))
    world.cloud.inject(fault := list(Fault)[number % len(Fault)], name)
    world.run(MINUTE / 2).cloud.clear(fault, name)
    world.run_until(lambda: not world.pending, within=3 * HOUR, step=10 * MINUTE)
    world.cloud.preempt(world.cloud.machines(name)[0].id)
    world.scale(name, 0)
    world.run_until(lambda: not world.sizes[name], within=3 * HOUR, step=10 * MINUTE)
    for kind in ("ReplicaSet", "PodDisruptionBudget"):
        world.api.delete(kind, f"default/{name}")
    world.settle_cluster()
    del world.cloud.groups[name], world.groups[name], world.group_names[name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shifts_a_day", "consolidates"),
    [
        (2, True),
        (4, False),
        (4, True),
    ],
)
def test_memory_stays_flat_over_a_week_of_churn(shifts_a_day, consolidates):
    world = World(
        node("steady", pod(cpu=3)),
        scan_interval=10 * MINUTE,
        consolidation_enabled=consolidates,
        expander=("price" if consolidates else "least-waste",),
    )
    began, days = world.clock.now(), []
    for number in range(7 * shifts_a_day):
        shift(world, number)
        world.configure(scan_interval=2 * HOUR)
        world.run(began + (number + 1) * 24 * HOUR / shifts_a_day - world.clock.now())
        world.configure(scan_interval=10 * MINUTE)
        world.notes.clear()
        world.kubelets.casualties.clear()
        if number + 1 in (3 * shifts_a_day, 7 * shifts_a_day):
            roots = {"loop": world.loop, **module_globals()}
            days.append(census(roots, outside=(world, world.api, world.cloud, world.notes, sys.modules)))

    # Whatever one shift in two left behind would show.
    assert {path: more for path, more in (days[1] - days[0]).items() if more >= 2 * shifts_a_day} == {}
    assert sum(world.launches.values()) >= 3 * 7 * shifts_a_day


def test_each_cache_of_the_loop_is_bounded():
    caches = {name: value for name, value in module_globals().items() if hasattr(type(value), "cache_info")}
    sizes = {name: cache.cache_info().maxsize for name, cache in caches.items() if "providers" not in name}

    assert sizes
    assert [name for name, most in sizes.items() if most is None] == []
