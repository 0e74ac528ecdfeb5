"""Nodes are bought for the pods that a controller has yet to create, while it is creating them."""

import pytest

from tests.builders import MINUTE, World, group, grown, node, pod
from tests.planning.buffers import quota


def wanting(kind, spec, status=(), *things, first=(), **flags):
    """A controller that has made one pod, and makes no more by itself."""
    made = pod(app="web", owner=kind, cpu=3, **dict(first))
    world = World(group(), node("n1", made), *things, **{"enable_proactive_scaleup": True} | flags)
    meta = {"name": "web", "namespace": "default"}
    return world.add({"kind": kind, "metadata": meta, "spec": spec, "status": dict(status)})


def condition(kind):
    return {"conditions": [{"type": kind, "status": "True"}]}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "nodes"),
    [
        ("ReplicaSet", {"replicas": 5}, {}, 4),
        ("ReplicaSet", {"replicas": 5}, condition("ReplicaFailure"), 0),
        ("StatefulSet", {"replicas": 5, "podManagementPolicy": "Parallel"}, {}, 4),
        ("StatefulSet", {"replicas": 5}, {}, 0),
        ("Job", {"parallelism": 5}, {}, 4),
        ("Job", {"parallelism": 5}, {"succeeded": 1}, 0),
        ("Job", {"parallelism": 5, "completions": 10}, {"succeeded": 7}, 2),
        ("Job", {"parallelism": 5, "completions": 5}, {"uncountedTerminatedPods": {"succeeded": ["u"]}}, 3),
        ("Job", {"parallelism": 5, "completions": 6}, {"failedIndexes": "0,2-4"}, 1),
        ("Job", {"parallelism": 5, "suspend": True}, {}, 0),
        ("Job", {"parallelism": 5, "managedBy": "kueue.x-k8s.io/multikueue"}, {}, 0),
        ("Job", {"parallelism": 5}, condition("FailureTarget"), 0),
    ],
)
def test_it_buys_for_what_the_controller_will_create_at_once(kind, spec, status, nodes):
    assert sum(grown(wanting(kind, spec, status).plan()).values()) == nodes


@pytest.mark.parametrize(
    ("things", "options", "nodes"),
    [
        pytest.param([], {"enable_proactive_scaleup": False}, 0, id="it is off by default"),
        pytest.param([pod(cpu=3)], {"pod_injection_limit": 3}, 3, id="real pods count towards the limit"),
        pytest.param([quota({"cpu": 10}, {"cpu": 3})], {}, 2, id="a quota"),
        pytest.param([], {"first": {"age": 10 * MINUTE}}, 0, id="it has long made no pod"),
        pytest.param([], {"first": {"priority": -100}}, 0, id="expendable pods"),
        pytest.param([], {"first": {"priority": -10}}, 9, id="pods that are only just not expendable"),
        pytest.param([], {"first": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}}, 0, id="a gang"),
        pytest.param([], {"allowed_scheduler_names": ("other",)}, 0, id="another scheduler"),
    ],
)
def test_what_bounds_it(things, options, nodes):
    world = wanting("ReplicaSet", {"replicas": 2**31 - 1}, {}, *things, **options)

    assert sum(grown(world.plan()).values()) == nodes


def test_pods_that_come_take_the_nodes_that_were_bought_for_them():
    world = wanting("StatefulSet", {"replicas": 4, "podManagementPolicy": "Parallel"}).run(5)
    manifest = world.api.objects["StatefulSet"]["default/web"]

    world.add(pod(app="web", owner="StatefulSet", cpu=3), manifest).run(MINUTE)

    assert (world.launches, world.pending) == ({"web": 3}, set())


def test_a_job_that_only_ever_replaces_its_pod_keeps_no_nodes():
    world = wanting("Job", {"parallelism": 4}, scale_down_unneeded_time=MINUTE, scale_down_delay_after_add=0)
    job = world.api.objects["Job"]["default/web"]

    for _ in range(8):
        world.run(MINUTE).clear("n1")
        world.bind("n1", pod(app="web", owner="Job", cpu=3))
        world.add(job)

    assert (world.launches, world.sizes) == ({"web": 3}, {"web": 1})


@pytest.mark.parametrize("expander", ["least-waste", "most-pods", "price"])
def test_under_a_limit_a_real_pod_buys_before_the_copies(expander):
    waiting = group("gpu", gpus=1), pod(gpus=1, cpu=4)
    world = wanting("Job", {"parallelism": 50}, {}, *waiting, max_nodes_total=4, expander=(expander,))

    assert grown(world.plan()) == {"gpu": 1, "web": 2}


def test_the_reason_names_a_real_pod_or_says_that_there_is_none():
    (alone,) = wanting("Job", {"parallelism": 3}).plan().grow
    (mixed,) = wanting("Job", {"parallelism": 3}, {}, pod("real", cpu=3, priority=-5)).plan().grow

    assert str(alone.reason).startswith("2 pods yet to be created, such as default/job:web-1")
    assert (mixed.reason.code, mixed.reason.example) == ("pods-need-room", "default/real")


def test_a_restart_buys_nothing_twice():
    world = wanting("Job", {"parallelism": 4}).run(5)

    world.crash()

    assert world.run(MINUTE).launches == {"web": 3}
