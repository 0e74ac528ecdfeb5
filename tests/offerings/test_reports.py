"""What a running autoscaler tells of the groups that it creates and deletes."""

import json
from dataclasses import replace

import pytest

from autoscaler.cli.answers import answer
from autoscaler.control.notes import Act
from nodegroups import OutOfCapacity
from nodegroups.testing import Fault
from nodegroups.testing._memory import MemoryDriver
from tests.builders import MINUTE, group, pod
from tests.karpenter import objects as karpenter
from tests.live.scenes import LiveWorld
from tests.offerings.scene import ZONE, config, pool, requirement

pytestmark = pytest.mark.slow
CREATED = "node_groups_count{node_group_type=autoprovisioned}"


def live(*things, **flags):
    given = pool(requirement(ZONE, "In", "zone-a"), consolidateAfter="0s")
    rules = config(given, createdGroups={"deleteAfter": "1m", "max": 20})
    flags = {"expander": ("price",), "config": rules, "scale_down_delay_after_add": 0} | flags
    return LiveWorld(group("web", max_size=0), *things, **flags)


def test_a_group_is_counted_from_its_creation_to_its_deletion():
    w = live(pod(cpu=6)).run(30)
    assert (w.metrics[CREATED], w.metrics["node_groups_count{node_group_type=autoscaled}"]) == (1, 1)
    assert (w.metrics["max_nodes_count"], len(w.status["nodeGroups"])) == (18_000, 2)

    w.clear(*w.nodes)
    metrics = w.run(4 * MINUTE).metrics

    assert (metrics[CREATED], len(w.status["nodeGroups"])) == (0, 1)
    assert metrics["created_node_groups_total"] == metrics["deleted_node_groups_total"] == 1
    for call in ("create_group", "delete_group"):
        assert metrics[f"nodegroups_cloud_calls_total{{call={call},result=ok}}"] == 1
    assert {"CreatedGroup", "DeletedGroup"} <= {event.reason for event in w.events()}


def test_a_group_whose_first_increase_is_refused_was_created_all_the_same(monkeypatch):
    def refuse(*_):
        raise OutOfCapacity("sold out")

    monkeypatch.setattr(MemoryDriver, "grow", refuse)

    w = live(pod(cpu=6)).run(20)

    assert w.metrics["created_node_groups_total"] == len(w.created) > 0
    backed_off = json.loads(answer("", w.reporter.view, w.loop.snapshot, []))["backOffs"]
    assert len(backed_off) == w.metrics["nodegroups_hindered_groups{cause=backed-off}"] == len(w.created)


def test_a_deletion_that_fails_is_an_event():
    w = live(pod(cpu=6)).run(30)
    w.clear(*w.nodes)
    w.run_until(lambda: not w.nodes, step=10)
    w.cloud.inject(Fault.THROTTLED_WRITES)

    assert "FailedToDeleteGroup" in {event.reason for event in w.run(2 * MINUTE).events()}


def test_a_dry_run_names_the_type_and_answers_questions():
    w = live(pod("large", cpu=6), options={"dry_run": True}).run(30)

    (would,) = w.told(Act.WOULD)
    assert (
        would.detail == "would be created for pool any (compute-8, zone-a, on-demand), and grow from 0 to 1"
    )
    for about in ("", "pod/large"):
        told = json.loads(answer(about, w.reporter.view, w.loop.snapshot, []))
        assert [each["machineType"] for each in told["createGroups"]] == ["compute-8"]
    assert not w.created


def test_a_dry_run_tells_once_of_a_group_that_it_would_delete():
    w = live(pod(cpu=6)).run(30)
    w.clear(*w.nodes)
    w.run_until(lambda: not w.nodes, step=10)
    w.crash()
    w.options = replace(w.options, dry_run=True)

    assert [note.detail for note in w.run(3 * MINUTE).told(Act.WOULD)] == ["would be deleted"]
    assert w.created


def test_a_dry_run_counts_karpenters_first_machine_of_a_type():
    w = LiveWorld(
        group("web", max_size=0),
        group("karpenter"),
        karpenter.node_pool(),
        karpenter_node_pools=True,
        options={"dry_run": True},
    )
    w.cloud.foreign = ["karpenter"]

    w.run(30).add(karpenter.theirs("n1", pod(), age=0)).run(30)

    assert w.metrics["nodegroups_dry_run_added_nodes{who=them}"] == 1
