"""Every drain keeps to its plan, and drains still run side by side."""

import pytest

from autoscaler.cluster.keys import SOFT_TAINT
from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from tests.builders import MINUTE, World, group, node, pod, pods
from tests.consolidation.scene import config, pool
from tests.control.scene import record_evictions

EAGER = {"scale_down_unneeded_time": 0, "max_drain_parallelism": 10}


def hosts():
    """The scheduler prefers `wide` for any pod, though only there does one of 1.5 cores fit."""
    return node("wide", pod("x", cpu=2.4, owner=None)), node("narrow", pod("y", cpu=3.5, owner=None))


@pytest.mark.slow
@pytest.mark.parametrize("consolidation", [False, True])
@pytest.mark.parametrize(
    "drained",
    [
        pytest.param({"n1": {"a-small": 0.4, "m-large": 1.5}}, id="from one node"),
        pytest.param({"n1": {"a-large": 1.5, "m-small": 0.4}}, id="in another order"),
    ],
)
def test_a_small_pod_does_not_take_the_only_room_of_a_large_one(drained, consolidation):
    nodes = [node(name, [pod(app, cpu=cpu) for app, cpu in held.items()]) for name, held in drained.items()]
    world = World(nodes, hosts(), consolidation_enabled=consolidation).run(30 * MINUTE)

    assert (world.deleted, world.launches, world.pending) == (["n1"], {}, set())
    assert not any(map(world.taints, world.nodes))


def successor_of(world, name, cpu):
    """Plays the StatefulSet controller, which waits until the pod is gone."""
    world.watchers.append(
        lambda: (
            f"default/{name}" in world.api.truth.pods or world.add(pod(name, cpu=cpu, owner="StatefulSet"))
        )
    )


@pytest.mark.parametrize("owner", ["ReplicaSet", "StatefulSet"])
def test_nor_does_the_small_pod_of_another_drain(owner):
    sizes = {"a-small": 0.4, "m-large": 1.5}
    nodes = [node(f"n{n}", pod(name, cpu=cpu, owner=owner)) for n, (name, cpu) in enumerate(sizes.items(), 1)]
    world = World(nodes, reversed(hosts()), **EAGER)
    world.kubelets.shutdown_time = 20
    for name, cpu in sizes.items() if owner == "StatefulSet" else ():
        successor_of(world, name, cpu)

    assert len(world.plan().commands) == 2
    world.run(2 * MINUTE)
    assert (sorted(world.deleted), world.launches, world.pending) == (["n1", "n2"], {}, set())


def tight_hosts(number):
    return [node(f"host-{each}", pod(cpu=3.5, owner=None)) for each in range(number)]


@pytest.mark.parametrize("owner", ["ReplicaSet", "StatefulSet"])
@pytest.mark.parametrize("nodes", [1, 4])
def test_like_pods_that_are_slow_to_end_do_so_side_by_side(owner, nodes):
    drained = [node(f"n{each}", pods(4 // nodes, cpu=0.5, owner=owner)) for each in range(nodes)]
    world = World(drained, tight_hosts(4), **EAGER)
    world.kubelets.shutdown_time = 25

    assert world.run_until(lambda: len(world.deleted) == nodes) < 5 + 25 + 10


@pytest.mark.parametrize("successor", [{}, {"schedulingGates": [{"name": "queue"}]}, {"priority": 1}])
def test_unlike_pods_wait_for_a_successor_but_not_for_a_pod_to_end(successor):
    """Even if the successor waits in a queue, or is not like its predecessor."""
    world = World(node("n1", pod("large", cpu=0.5), pod("small", cpu=0.3)), tight_hosts(2), **EAGER)
    world.api.edit("ReplicaSet", "default/large", lambda m: m["spec"]["template"]["spec"].update(successor))
    world.kubelets.shutdown_time = 25

    assert world.run_until(lambda: world.deleted) < 5 + 25 + 15
    assert not world.told(Act.UNDO)


def test_a_refused_eviction_holds_up_no_drain_that_cannot_take_its_room():
    nodes = node("n1", pod("a", cpu=1.5)), node("n2", pod("b", cpu=0.4))
    world = World(nodes, node("narrow", pod(cpu=3.5, owner=None)), node("roomy", group=None), **EAGER)
    record_evictions(world, refuse=lambda name: name == "a")

    assert world.run(15).deleted == ["n2"]


def test_all_pods_of_a_dead_node_are_evicted_in_the_first_attempt():
    held = [pod(f"db-{each}", cpu=0.5 - each / 100, owner="StatefulSet") for each in range(3)]
    world = World(node("n1", held, ready=False), tight_hosts(3), scale_down_unready_time=0)
    world.kubelets.sync_pods = lambda now: None
    tries = record_evictions(world)

    world.run(MINUTE)

    assert len(tries) == 3


def test_replicas_that_are_added_during_a_drain_do_not_stop_it():
    world = World(group(boot_time=90), node("n1", pod(app="web", cpu=0.5)), tight_hosts(1), **EAGER)
    world.kubelets.shutdown_time = 25
    world.run_until(lambda: world.told(Act.EVICT))
    world.scale("web", 4)

    assert world.run(2 * MINUTE).deleted == ["n1"]


@pytest.mark.parametrize("consolidation", [False, True])
def test_a_node_is_given_back_if_a_like_pod_of_another_workload_takes_the_room(consolidation):
    world = World(
        group(boot_time=90),
        node("n1", pod("web", cpu=0.4)),
        tight_hosts(1),
        consolidation_enabled=consolidation,
        **EAGER,
    )
    evict = world.api.evict
    world.api.evict = lambda *call: evict(*call) or world.bind("host-0", pod("batch", cpu=0.4))

    assert (world.run(80).deleted, world.pending) == ([], set())


def test_a_successor_is_waited_for_though_its_owner_wants_more_replicas():
    """An ordered StatefulSet creates no further pod while one is pending."""
    world = World(
        group(boot_time=200), node("n1", pod("db", cpu=0.4, owner="StatefulSet")), tight_hosts(1), **EAGER
    )
    world.kubelets.shutdown_time = 20
    successor_of(world, "db", 0.4)
    world.run_until(lambda: world.told(Act.EVICT))
    world.bind("host-0", pod("batch", cpu=0.3, owner=None))
    world.api.edit("StatefulSet", "default/db", lambda m: m.update(spec={"replicas": 2}))

    assert (world.run(80).deleted, world.pending) == ([], set())


def test_a_further_pod_of_a_job_is_not_taken_for_its_successor():
    world = World(
        group(boot_time=200), node("n1", pod(app="j", cpu=0.4, owner="Job")), tight_hosts(1), **EAGER
    )
    world.kubelets.shutdown_time = 20
    world.run_until(lambda: world.told(Act.EVICT))
    world.add(pod(app="j", cpu=0.4, owner="Job")).run(3).add(pod(app="j", cpu=0.4, owner="Job"))

    assert world.run(MINUTE).deleted == ["n1"]


def test_pods_that_select_different_nodes_do_not_take_turns():
    nodes = [node(name, pod(name, cpu=0.4, nodeSelector={"for": name})) for name in "ab"]
    nodes += (node(f"for-{name}", pod(cpu=3.5, owner=None), labels={"for": name}) for name in "ab")
    world = World(nodes, **EAGER)
    record_evictions(world, refuse=lambda name: name == "a")

    assert world.run(15).deleted == ["b"]


def test_a_plain_drain_does_not_hold_up_consolidation():
    pools = config(pool("plain", ["web"], policy="ScaleDown"), pool("rest", ["other"]))
    world = World(node("n1", pod(cpu=0.5)), tight_hosts(1), config=pools, **EAGER)
    record_evictions(world, refuse=lambda _: True)

    assert world.run(10).add(node("empty", group="other")).run(50).deleted == ["empty"]


def test_a_drain_for_one_destination_taints_no_other_node():
    world, seen = World(node("n1", pod(cpu=0.4)), hosts(), **EAGER), set()
    world.watchers.append(lambda: seen.update(world.taints("wide"), world.taints("narrow")))

    assert world.run(MINUTE).deleted == ["n1"]
    assert SOFT_TAINT not in seen


def test_a_node_whose_pods_successor_finds_no_room_is_given_back_and_others_still_go():
    world = World(node("n1", pod("web", cpu=0.4)), hosts(), **EAGER)
    world.api.edit(
        "ReplicaSet", "default/web", lambda m: m["spec"]["template"]["spec"].update(nodeSelector={"a": "b"})
    )
    world.run_until(lambda: world.told(Act.UNDO))

    assert isinstance(world.told(Act.UNDO)[0].reason, reasons.Stranded)
    assert "n2" in world.add(node("n2", pod(cpu=0.4))).run(5 * MINUTE).deleted
