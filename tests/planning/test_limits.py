"""The cluster's limits on nodes, cores, memory and GPUs."""

import pytest

from autoscaler.cluster.keys import HARD_TAINT
from autoscaler.planning import reasons
from autoscaler.planning.model import RemainingLimits
from autoscaler.planning.settings import GpuRange, Range
from autoscaler.sandbox.api import timestamp
from nodegroups.testing import Fault
from nodegroups.testing._memory import GPU_LABEL
from tests.builders import MINUTE, World, group, grown, node, pod, pods, removed, taint


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        ({"max_nodes_total": 4}, "nodes"),
        ({"cores_total": Range(0, 19)}, "cores"),
        ({"memory_total": Range(0, 64)}, "memory"),
        ({"gpu_total": (GpuRange("generic", 0, 7), GpuRange("other", 0, 0))}, "generic GPUs"),
    ],
)
def test_a_limit_counts_unmanaged_nodes_and_machines_on_their_way(flags, limit):
    busy = node("n1", pod(cpu=4)), node("master", pod(cpu=4), group=None)
    world = World(group(gpus=2, boot_time=MINUTE), busy, pods(4, "web", cpu=3), **flags)

    assert world.run(2 * MINUTE).sizes == {"web": 3}
    assert {why.groups for why in world.plan().pending.values()} == {(("web", reasons.LimitReached(limit)),)}


def test_groups_share_one_limit_within_a_plan():
    wants = [pods(3, cpu=3, nodeSelector={"pool": name}) for name in "ab"]
    world = World([group(name, labels={"pool": name}) for name in "ab"], wants, max_nodes_total=4)

    assert sum(grown(world.plan()).values()) == 4


def test_a_smaller_group_uses_the_cores_that_are_left():
    world = World(group("big", cpu=8), group("small", cpu=4), pods(3, cpu=4), cores_total=Range(0, 6))

    assert grown(world.plan()) == {"small": 1}


def test_a_gpu_node_whose_driver_is_not_up_counts_in_full():
    starting = node("n1", gpus=0, age=MINUTE)
    world = World(group(gpus=2), starting, pods(3, gpus=2), gpu_total=(GpuRange("generic", 0, 4),))

    assert grown(world.plan()) == {"web": 1}


@pytest.mark.parametrize(
    ("registers", "changes", "room"),
    [
        pytest.param(MINUTE, {}, 1, id="a node that came since the last read is one of its machines"),
        pytest.param(MINUTE, {"labels": {"pool": "other"}}, 0, id="unless it has other labels"),
        pytest.param(MINUTE, {"cpu": 2}, 0, id="or another size"),
        pytest.param(-3 * MINUTE, {}, 0, id="or the last read would have listed it"),
        pytest.param(-MINUTE, {}, 1, id="but a read may be two minutes old"),
    ],
)
def test_a_machine_of_an_unreadable_group_counts_once(registers, changes, room):
    world = World(group("sick", size=1, labels={"pool": "sick"}), group("well"), max_nodes_total=2)
    (first,), read_at = world.nodes, world.clock.now()
    world.plan()
    world.cloud.inject(Fault.THROTTLED_READS, "sick")
    world.cloud.preempt(first)
    world.run(MINUTE)
    (successor,), born = world.nodes, timestamp(read_at + registers)
    world.api.edit("Node", successor, lambda m: m["metadata"].update(creationTimestamp=born))
    world.edit_node(successor, **changes)
    world.bind(successor, pod(cpu=2))

    assert world.add(pods(2, cpu=3)).run(MINUTE).sizes["well"] == room


def test_a_minimum_size_gives_way_to_a_limit():
    world = World(group(min_size=5), enforce_node_group_min_size=True, max_nodes_total=2)

    assert world.run(MINUTE).sizes == {"web": 2}


def due(*things, **flags):
    return World(things, scale_down_unneeded_time=0, **flags).plan()


def test_the_node_that_would_break_the_minimum_of_cores_stays():
    plan = due(node("n1", cpu=2), node("n2", cpu=1), cores_total=Range(2, 100))

    assert removed(plan) == {"n2"}
    assert plan.kept["n1"] == reasons.BelowClusterMinimum("cores")


def test_each_removal_uses_up_some_of_the_spare_memory():
    nodes = [node(f"n{i}", memory=f"{gib}Gi") for i, gib in enumerate([1, 1, 1, 3], 1)]

    gone = removed(due(nodes, memory_total=Range(4, 100)))

    assert len(gone) == 2
    assert "n4" not in gone


def test_only_the_minimum_of_a_nodes_own_gpu_type_holds_it():
    k80 = group(size=6, gpus=1, labels={GPU_LABEL: "k80"})

    assert len(due(k80, gpu_total=(GpuRange("k80", 4, 99), GpuRange("p100", 5, 99))).remove) == 2


@pytest.mark.parametrize(
    ("flag", "total"), [pytest.param("cores_total", 42), pytest.param("memory_total", 44_000)]
)
@pytest.mark.parametrize(("short_by", "gone"), [(0, set()), (1, {"n0"})])
def test_a_node_that_another_is_removing_is_no_part_of_the_total(flag, total, short_by, gone):
    shapes = [(2, 7500), (2, 7500), (2, 7500), (12, 8000), (16, 7500), (8, 6000), (6, 16000)]
    nodes = [
        node(f"n{i}", *pods(i > 0, cpu=cpu), cpu=cpu, memory=f"{gib}Gi")
        for i, (cpu, gib) in enumerate(shapes)
    ]
    least = total - (2 if flag == "cores_total" else 7500) + 1 - short_by
    world = World(nodes, scale_down_unneeded_time=MINUTE, **{flag: Range(least, 10**6)})
    world.plan()
    world.edit_node("n6", taints=[taint(HARD_TAINT, str(int(world.clock.now())))])

    assert removed(world.plan(after=MINUTE)) == gone


@pytest.mark.parametrize(
    ("left", "amounts", "exceeded"),
    [
        ({"a": 10}, {"a": 10}, []),
        ({"a": 10}, {"a": 11}, ["a"]),
        ({"a": 10}, {"b": 10}, []),
        ({"a": None}, {"a": 0}, []),
        ({"a": None}, {"a": 1}, ["a"]),
        ({"a": 10, "b": 20, "c": 30}, {"a": 11, "b": 20, "c": 31}, ["a", "c"]),
    ],
)
def test_unlimited_things_pass_and_unknown_headroom_allows_nothing(left, amounts, exceeded):
    assert RemainingLimits(left).exceeded(amounts) == exceeded
