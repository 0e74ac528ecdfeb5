"""Why nodes stay is told without flooding the log."""

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from tests.builders import MINUTE, World, group, node, pods

pytestmark = pytest.mark.slow
OPT_OUT = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def told_of(world, name):
    return [note.reason.code for note in world.told(Act.KEEP) if name in note.subjects]


def test_a_reason_that_comes_back_is_told_again_only_once_it_lasts():
    world = World(node("n1", pods(4)), scan_interval=MINUTE).run(MINUTE)
    for value in ("true", None) * 4:
        world.edit_node("n1", annotations={OPT_OUT: value})
        world.run(3 * MINUTE)

    assert told_of(world, "n1") == ["in-use", "opted-out"]
    assert told_of(world.run(40 * MINUTE), "n1") == ["in-use", "opted-out", "in-use"]


def test_the_nodes_whose_pods_would_fit_on_one_that_is_starting_share_a_line():
    full = [node(f"n{number}", pods(4)) for number in range(5)]
    starting = node("new", ready=False, age=10)
    world = World(group(price=1), full, starting, consolidation_enabled=True, scale_down_unneeded_time=0)

    (note,) = (n for n in world.run(30).told(Act.KEEP) if isinstance(n.reason, reasons.NeedsStartingNode))

    assert len(note.subjects) == 5
