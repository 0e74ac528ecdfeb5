"""Volcano Jobs, which have no pods while their PodGroup is Pending."""

import pytest

from tests.builders import HOUR, MINUTE, World, group, grown, pod_template, removed
from tests.planning.gangs import queue, volcano_group, volcano_members


def task(name, replicas, cpu=3):
    return {"name": name, "replicas": replicas, "template": pod_template(name, cpu=cpu)}


def job(minimum, *tasks, name="job", phase="Pending", group_phase="Pending", **spec):
    """With its PodGroup. It has one task of `minimum` pods, unless others are given."""
    manifest = {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default", "uid": name},
        "spec": {"tasks": list(tasks or [task("worker", minimum)])},
        "status": {"state": {"phase": phase}},
    }
    return [manifest, volcano_group(f"{name}-{name}", minimum, status={"phase": group_phase}, **spec)]


@pytest.mark.parametrize(
    ("things", "bought"),
    [
        pytest.param(job(3), 3, id="its minimum"),
        pytest.param(job(1), 1, id="of one pod"),
        pytest.param(job(2, task("worker", 10**9)), 2, id="and no more"),
        pytest.param(job(11), 0, id="or nothing"),
        pytest.param(job(3, task("worker", 2)), 0, id="too few replicas"),
        pytest.param(
            job(3, task("ps", 3, 1), task("worker", 2), minTaskMember={"worker": 2}), 2, id="by task"
        ),
        pytest.param(job(3, group_phase="Inqueue"), 0, id="its pods are being made"),
        pytest.param(job(3, phase="Aborted"), 0, id="aborted"),
        pytest.param(job(3, queue="missing"), 0, id="its queue is not known"),
        pytest.param([job(3, queue="q"), queue("q", state="Closed")], 0, id="or closed"),
        pytest.param(
            [job(2, queue="q"), job(2, name="next", queue="q"), queue("q", capability={"cpu": 9})],
            2,
            id="a quota has room for one",
        ),
        pytest.param([job(2), volcano_members("job-job", 2)], 2, id="its pods count once"),
        pytest.param([job(10**9), job(2, name="next")], 2, id="a huge one blocks no other"),
        pytest.param(
            job(2, task("a", 10**9), task("b", 1), minTaskMember={"a": 10**9, "b": -(10**9)}),
            2,
            id="minimums that cancel out",
        ),
    ],
)
def test_a_job_without_pods_buys(things, bought):
    assert grown(World(group(), queue(), things).plan()).get("web", 0) == bought


def test_not_if_its_scheduler_is_not_allowed():
    assert grown(World(group(), queue(), job(2), allowed_scheduler_names=("other",)).plan()) == {}


@pytest.mark.slow
def test_its_nodes_wait_for_its_pods_which_buy_no_more():
    world = World(group(boot_time=20), queue(), job(3)).run(MINUTE)
    assert removed(world.plan(HOUR)) == set()

    world.add(job(3, group_phase="Inqueue"), volcano_members("job-job", 3)).run(MINUTE)

    assert (world.launches, world.pending) == ({"web": 3}, set())
