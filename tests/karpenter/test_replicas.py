"""A NodePool with `replicas` keeps that many nodes, also while they are replaced."""

import pytest

from autoscaler.control.notes import Act
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, budget, group, pod, pods
from tests.karpenter.objects import ON_DEMAND, TYPE, node_pool, world
from tests.offerings.scene import ZONE, requirement, types
from tests.planning.lifecycle import kept, set_condition, spoil_new_nodes

pytestmark = pytest.mark.slow


def static(machine_type, replicas=4, **spec):
    return node_pool(ON_DEMAND, requirement(TYPE, "In", machine_type), replicas=replicas, **spec)


def started(*things):
    """With the numbers of ready nodes that are seen from now on."""
    w, counts = world(*things, pattern=group("web", max_size=0, boot_time=90)).run(5 * MINUTE), set()
    w.watchers.append(lambda: counts.add(sum(node.ready for node in w.api.truth.nodes.values())))
    return w, counts


def test_replicas_are_kept_whatever_the_pods():
    w = world(node_pool(ON_DEMAND, replicas=2), pods(3, cpu=2)).run(5 * MINUTE)

    assert (types(w), len(w.pending)) == ({"compute-2": 2}, 1)
    assert "has replicas, so it does not grow" in str(*w.loop.plan.pending.values())


def test_fewer_replicas_cost_the_empty_nodes_and_strand_no_pod():
    w = world(node_pool(ON_DEMAND, replicas=4), pods(2, cpu=2)).run(2 * MINUTE)

    w.add(node_pool(ON_DEMAND, replicas=1)).run(10 * MINUTE)

    assert (types(w), w.api.evictions, len(w.told(Act.GROW))) == ({"compute-2": 2}, 0, 1)


@pytest.mark.parametrize("load", [[], pods(4, cpu=0.1), pods(4, cpu=1.5)], ids=["empty", "light", "full"])
@pytest.mark.parametrize("share", ["10%", "100%"])
def test_a_roll_has_each_new_node_ready_first_and_ends_at_the_pools_size(load, share):
    rules = {"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": share}]}}
    w, counts = started(static("compute-2", **rules), load)

    w.add(static("general-2", **rules)).run(30 * MINUTE)

    assert (types(w), w.pending, len(w.deleted), min(counts)) == ({"general-2": 4}, set(), 4, 4)


@pytest.mark.parametrize("fault", [Fault.NEVER_REGISTERS, Fault.OUT_OF_CAPACITY])
@pytest.mark.parametrize(("limits", "lost"), [({}, 0), ({"nodes": 4}, 1)])
def test_a_roll_that_gets_no_new_node_costs_none_or_at_the_limit_one(fault, limits, lost):
    w, counts = started(static("compute-2", limits=limits))
    w.cloud.inject(fault)

    w.add(static("general-2", limits=limits)).run(HOUR)

    assert min(counts) == 4 - lost


def test_at_its_limit_it_is_rolled_one_node_at_a_time():
    w, counts = started(static("compute-2", limits={"nodes": 4}), pod(cpu=1))

    w.add(static("general-2", limits={"nodes": 4})).run(30 * MINUTE)

    assert (types(w), w.pending, counts) == ({"general-2": 4}, set(), {3, 4})


def test_a_restart_waits_for_the_replacement_that_is_on_its_way():
    w, counts = started(static("compute-2", 1))
    (old,) = w.nodes
    w.add(static("general-2", 1)).run_until(lambda: "general-2" in types(w), step=10)

    w.crash()
    w.run(40)

    assert (types(w), kept(w, old)) == ({"compute-2": 1, "general-2": 1}, "awaits-replica")
    assert (types(w.run(20 * MINUTE)), len(w.deleted), min(counts)) == ({"general-2": 1}, 1, 1)


def test_a_roll_keeps_the_nodes_in_their_zones():
    def in_any_zone(machine_type):
        given = static(machine_type, 3)
        del given["spec"]["template"]["spec"]["requirements"][0]
        return given

    def zones():
        return sorted(node.labels[ZONE] for node in w.api.truth.nodes.values())

    w, _ = started(in_any_zone("compute-2"))
    before = zones()

    w.add(in_any_zone("general-2")).run(30 * MINUTE)

    assert (types(w), zones()) == ({"general-2": 3}, before)
    assert len(set(before)) > 1


def test_a_node_above_the_replicas_passes_no_pod_budget_whatever_the_grace_period():
    template = {"terminationGracePeriod": "1m"}
    w, _ = started(static("compute-2", 2, template=template))
    for name in w.nodes:
        w.bind(name, pod("db", cpu=0.1))

    w.add(budget("db", maxUnavailable=0), static("compute-2", 1, template=template)).run(20 * MINUTE)

    assert {kept(w, name) for name in w.nodes} >= {"budget-exhausted"}
    assert (len(w.nodes), w.told(Act.TAINT)) == (2, [])


ALL_AT_ONCE = {"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}}


def test_a_new_node_that_is_unhealthy_costs_no_healthy_one():
    w, _ = started(static("compute-2"))
    old = w.nodes
    spoil_new_nodes(w)

    assert old <= w.add(static("general-2")).run(30 * MINUTE).nodes


def test_a_restart_buys_no_replacement_twice():
    w, _ = started(static("compute-2", **ALL_AT_ONCE), pods(4, cpu=1.5))
    w.add(static("general-2", **ALL_AT_ONCE)).run_until(lambda: types(w).get("general-2") == 4, step=10)

    w.crash()

    assert (types(w.run(30 * MINUTE)), sum(w.launches.values())) == ({"general-2": 4}, 8)


def test_with_a_limit_of_one_more_it_never_has_fewer():
    rules = {"limits": {"nodes": 5}, **ALL_AT_ONCE}
    w, counts = started(static("compute-2", **rules), pods(2, cpu=0.5))

    w.add(static("general-2", **rules)).run(30 * MINUTE)

    assert (types(w), min(counts)) == ({"general-2": 4}, 4)


def test_a_pool_that_a_limit_keeps_below_its_replicas_is_repaired_and_rolled():
    w, counts = started(static("compute-2", limits={"nodes": 3}))
    w.configure(repair_after=5 * MINUTE)
    set_condition(w, sick := min(w.nodes), "KernelDeadlock")

    assert sick not in w.run(20 * MINUTE).nodes
    w.add(static("general-2", limits={"nodes": 3})).run(HOUR)
    assert (types(w), min(counts)) == ({"general-2": 3}, 2)
