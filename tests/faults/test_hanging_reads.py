"""A refresh that one group holds up does not keep the news of the others from the loop."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import pytest

from autoscaler.sandbox.sandbox import Inline
from nodegroups import DriverProvider, NodeIdentity
from nodegroups.testing import Fault, GroupSpec, MemoryCloud, VirtualClock
from nodegroups.testing._memory import MemoryDriver
from tests.builders import MINUTE, World, group, pod


@pytest.fixture
def hang(monkeypatch):
    """From then on no refresh ends, nor a read of `stuck`. Returns a list of the groups read alone."""

    def begin(world, submit=Inline.submit):
        def held(executor, function, /, *arguments):
            name = getattr(function, "__name__", "")
            if name == "refresh_group":
                reads.extend(arguments)
            hangs = name == "refresh" or (name, arguments) == ("refresh_group", ("stuck",))
            return Future() if hangs else submit(executor, function, *arguments)

        reads = []
        world.plan()
        monkeypatch.setattr(Inline, "submit", held)
        return reads

    return begin


def wants(name):
    return pod(nodeSelector={"pool": name})


def pool(name, **spec):
    return group(name, labels={"pool": name}, **spec)


def test_a_new_node_is_found_in_its_group_and_idle_groups_are_not_read(hang):
    world = World(pool("stuck", boot_time=600), pool("well", boot_time=20), pool("idle"))
    reads = hang(world)

    world.add(wants("stuck"), wants("well")).run(MINUTE)

    assert world.loop.fleet.groups["well"].nodes == list(world.nodes) != []
    assert (reads.count("stuck"), reads.count("idle")) == (1, 0)


def test_a_failed_launch_is_still_noticed_and_its_pod_goes_elsewhere(hang):
    world = World(group("cheap", price=1), group("dear", price=2), expander=("price",))
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "cheap")
    hang(world)

    world.add(pod()).run(MINUTE)

    assert (world.pending, world.sizes) == (set(), {"cheap": 0, "dear": 1})


def test_many_growing_groups_take_turns(hang):
    names = [f"g{n:02}" for n in range(15)]
    world = World([pool(name, boot_time=600) for name in names])
    reads = hang(world)
    world.add(map(wants, names))

    world.run_until(lambda: reads, within=MINUTE)
    assert len(reads) == 10

    world.run(5)
    assert set(reads) == set(names)


def test_a_refresh_that_ends_late_does_not_take_back_what_was_read_meanwhile():
    has_read, released = threading.Event(), threading.Event()

    class Slow(MemoryDriver):
        def read_all(self):
            found = super().read_all()
            has_read.set()
            assert released.wait(30)
            return found

    with closing(MemoryCloud(clock := VirtualClock())) as cloud, ThreadPoolExecutor() as threads:
        web, provider = cloud.add_group(GroupSpec("web")), DriverProvider(Slow(cloud), clock)
        released.set()
        provider.refresh()
        has_read.clear()
        released.clear()
        refresh = threads.submit(provider.refresh)
        assert has_read.wait(30)
        cloud.set_target(web, 1)
        (machine,) = cloud.machines(web)
        new = NodeIdentity(name=machine.node_name, provider_id=machine.provider_id)

        provider.refresh_group(web)
        meanwhile = provider.instance_for_node(new)
        released.set()
        refresh.result()

    assert meanwhile.instance_id == machine.id
    assert (provider.instance_for_node(new), provider.node_groups()[0].target_size()) == (meanwhile, 1)
