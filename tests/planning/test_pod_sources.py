"""Pods that the cluster does not have can buy nodes, and keep them."""

import pytest

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.shapes import Shape
from autoscaler.control.notes import Act
from autoscaler.planning.provisioning import pod_sources
from tests.builders import HOUR, MINUTE, World, group, node, pod


@pytest.fixture
def virtual(monkeypatch):
    """The pods of one more source."""
    pods = []
    monkeypatch.setattr(pod_sources, "SOURCES", [*pod_sources.SOURCES, lambda _: pods])
    return pods


def spare(number, cores=3, priority=0):
    shape = Shape(requests=(("cpu", cores * 1000),), priority=priority)
    keys = (f"default/spare-{each}" for each in range(number))
    return [Pod(key=key, namespace="default", uid=key, shape=shape, unschedulable=True) for key in keys]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [{}, {"consolidation_enabled": True, "expander": ("price",)}])
def test_they_buy_once_keep_their_nodes_and_let_them_go(virtual, flags):
    virtual += spare(2)
    world = World(group(boot_time=60), **flags)

    assert world.run(2 * HOUR).launches == world.sizes == {"web": 2}
    assert not world.told(Act.TAINT)
    assert not world.loop.plan.pending
    assert not world.loop.plan.nominations

    virtual.clear()
    assert world.run(HOUR).sizes == {"web": 0}
    assert not len(world.loop.snapshot.classes)


def test_a_real_pod_takes_their_room_at_once_and_more_is_bought(virtual):
    virtual += spare(1)
    world = World(group(boot_time=60), node("n1")).run(MINUTE)

    assert not world.add(pod(cpu=3)).run(1).pending
    assert world.run(5 * MINUTE).sizes == {"web": 2}


def test_only_as_many_nodes_stay_as_they_need(virtual):
    virtual += spare(2, cores=2)

    assert World(group(size=3)).run(HOUR).sizes == {"web": 1}


def test_they_count_on_no_preemption(virtual):
    virtual += spare(1, priority=1000)

    assert World(node("n1", pod(cpu=3, owner=None))).run(10).launches == {"web": 1}
