"""Drains of pods that name a resource claim, which their successors can use only once they have gone."""

import pytest

from autoscaler.planning.settings import DrainBand
from tests.builders import budget, node, pod, unneeded
from tests.planning.devices import (
    CONSOLIDATING,
    DAEMON,
    RETIRES,
    busy,
    cluster,
    gpu_group,
    move,
    pair,
    sharing,
)
from tests.planning.lifecycle import evictions
from tests.scheduling import devices as d
from tests.scheduling import manifests as m


def test_pods_that_share_a_claim_move_together():
    assert unneeded(pair(sharing("c", "a", "x", "y"), busy("b", 3)).plan()) == {"a"}


@pytest.mark.parametrize(("allows", "goes"), [(1, set()), (2, {"a"})])
def test_but_only_if_their_budget_lets_all_go_at_once(allows, goes):
    plan = pair(sharing("c", "a", "x", "y"), budget("train", allows=allows)).plan()

    assert unneeded(plan) == goes
    assert goes or plan.kept["a"].code == "shares-claim"


def test_a_claim_that_stays_allocated_pins_its_pods():
    staying = m.pod("agent", on="a", meta=DAEMON, resourceClaims=d.naming("c"))

    kept = pair(sharing("c", "a", "x"), staying).plan().kept["a"]

    assert str(kept).endswith("claim default/c is allocated to devices that the node does not reach")


@pytest.mark.parametrize(("allows", "goes"), [(2, set()), (4, {"a"})])
def test_a_budget_could_be_spent_on_one_pod_of_each_claim(allows, goes):
    claims = sharing("c", "a", "w", "x"), sharing("e", "a", "y", "z", number=1)

    assert unneeded(pair(claims, budget("train", allows=allows)).plan()) == goes


@pytest.mark.parametrize(("allows", "expected"), [(2, None), (4, (["a", "b"], ["two"]))])
def test_also_when_their_nodes_are_consolidated_together(allows, expected):
    groups = gpu_group("one", 1, price=1), gpu_group("two", 2, price=1.2)
    nodes = node("a", group="one"), node("b", group="one")
    claims = sharing("c", "a", "w", "x"), sharing("e", "b", "y", "z")

    assert move(cluster(groups, nodes, claims, budget("train", allows=allows), **CONSOLIDATING)) == expected


def test_pods_go_one_by_one_if_others_keep_their_claim_allocated():
    _, here = sharing("c", "a", "x", "y")
    _, there = sharing("c", "b", "z")
    claim = d.claim("c", has=["link"], pods=["x", "y", "z"], pool="fabric")
    on_both = [m.expression("kubernetes.io/hostname", "In", "a", "b")]
    claim["status"]["allocation"]["nodeSelector"] = {"nodeSelectorTerms": [{"matchExpressions": on_both}]}

    assert unneeded(pair(claim, here, there, budget("train", allows=1)).plan()) == {"a"}


def retiring(priorities, *things, **flags):
    """Node `a` must go. It has a pod of each priority, and their claim is freed when all have ended."""
    world, claims = pair(*things, **flags), d.naming("c")
    users = [
        pod(
            f"p{n}",
            labels={"app": "train"},
            priority=each,
            resourceClaims=claims,
            terminationGracePeriodSeconds=90,
        )
        for n, each in enumerate(priorities)
    ]
    world.add(d.claim("c", has=["device-0"], on="a", pods=[each.name for each in users])).bind("a", users)
    world.edit_node("a", **RETIRES)

    def free():
        if not world.api.pods_on("a"):
            world.watchers.clear()
            world.add(d.claim("c")).api.openings += 1

    world.watchers.append(free)
    return world


@pytest.mark.parametrize(
    ("priorities", "shutdown_time", "budgets", "flags"),
    [
        pytest.param([0], 60, [], {}, id="a pod takes a minute to end"),
        pytest.param(
            [0, 100],
            0,
            [],
            {"drain_priority_config": (DrainBand(0, 10), DrainBand(100, 10))},
            id="two are in different bands",
        ),
        pytest.param(
            [0, 0],
            0,
            [budget("train", maxUnavailable=1)],
            {"termination_grace_period": 180},
            id="a budget holds the second until the pool's grace period ends",
        ),
    ],
)
def test_a_successor_that_waits_for_its_claim_fails_no_drain(priorities, shutdown_time, budgets, flags):
    world = retiring(priorities, budgets, **flags)
    world.kubelets.shutdown_time = shutdown_time

    world.run_until(lambda: world.deleted, within=240, step=10)

    assert (world.deleted, evictions(world), world.pending) == (["a"], len(priorities), set())
    assert not world.launches
