"""The deletion costs by which `--optimize` steers scale-in."""

from itertools import combinations, pairwise
from random import Random

import pytest

from autoscaler.cluster.keys import (
    DELETION_COST,
    HOSTNAME,
    OUR_DELETION_COST,
    SCALE_DOWN_DISABLED,
    SOFT_TAINT,
    ZONE,
)
from autoscaler.control.dry_run import DryRun
from autoscaler.planning.disruption.scale_in.costs import costs_for
from nodegroups import Denied, Refused, Throttled
from tests.builders import MINUTE, World, config_map, group, node, pods, spread

pytestmark = pytest.mark.slow
FLAGS = {"consolidation_enabled": True, "scan_interval": 20, "scale_down_unneeded_time": MINUTE}


def full(nodes=4, optimize="cost", changes=(), scale_down_unneeded_time=MINUTE, **template):
    """Nodes that four pods of one ReplicaSet fill."""
    given = (node(f"n{n}", pods(4, "web", **template), **dict(changes).get(n, {})) for n in range(nodes))
    flags = FLAGS | {"scale_down_unneeded_time": scale_down_unneeded_time}
    return World(group(price=1), *given, optimize=optimize, **flags)


def notes(world):
    manifests = world.api.objects["Pod"].items()
    return {key: found for key, pod in manifests if (found := pod["metadata"].get("annotations"))}


def marked_nodes(world):
    return {pod.node for pod in world.api.truth.pods.values() if pod.steered_cost}


def counting_writes(world, refuse=False):
    writes, write = [], world.api.set_deletion_cost

    def counted(pod, cost):
        writes.append(pod.key)
        if refuse:
            raise Denied("forbidden")
        write(pod, cost)

    world.api.set_deletion_cost = counted
    return writes


@pytest.mark.parametrize(("optimize", "evicts"), [("cost", False), ("calm", False), ("", True)])
def test_scale_in_empties_whole_nodes(optimize, evicts):
    world = full(optimize=optimize)
    for manifest in list(world.api.objects["Pod"].values()):  # the controller drops the newest of each node
        born = f"2020-01-01T00:00:0{int(manifest['metadata']['name'].removeprefix('web-p')) % 4}+00:00"
        world.api.put(manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": born}})
    world.run(MINUTE).scale("web", 8)

    assert len(world.run(10 * MINUTE).nodes) == 2
    assert bool(world.api.evictions) == evicts


def test_a_still_cluster_is_written_to_once_and_ours_is_not_read_as_the_users():
    writes = counting_writes(world := full())
    world.run(30 * MINUTE)

    assert len(writes) == len(set(writes)) == 8
    assert all(each[DELETION_COST] == each[OUR_DELETION_COST] for each in notes(world).values())
    assert {pod.traits.deletion_cost for pod in world.loop.snapshot.pods.values()} == {None}


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"optimize": ""}, id="without the switch"),
        pytest.param({"annotations": {DELETION_COST: "0"}}, id="a cost of the user's"),
        pytest.param({"owner": "StatefulSet"}, id="no ReplicaSet"),
        pytest.param(spread("web", HOSTNAME), id="pods that must stay spread"),
    ],
)
def test_these_are_not_written_to(changes):
    writes = counting_writes(world := full(**changes))
    world.run(3 * MINUTE)

    assert not writes


def test_a_dry_run_writes_nothing():
    writes = counting_writes(world := full())
    world.loop.dry_run = DryRun(world.notes.append)

    assert world.run(MINUTE).loop.plan.deletion_costs
    assert not writes


@pytest.mark.parametrize(
    "first",
    [
        pytest.param({"labels": {ZONE: "elsewhere"}}, id="the last pod of a zone"),
        pytest.param({"annotations": {SCALE_DOWN_DISABLED: "true"}}, id="a node that opted out"),
    ],
)
def test_scale_in_is_not_steered_to_empty(first):
    assert "n0" in marked_nodes(full().run(MINUTE))
    world = full(changes={0: first}).run(MINUTE)

    assert any(not pod.steered_cost for pod in world.api.pods_on("n0"))


def test_the_pods_that_stay_longest_are_on_two_nodes():
    world = full(nodes=2).run(MINUTE)

    assert {pod.node for pod in world.api.truth.pods.values() if not pod.steered_cost} == {"n0", "n1"}


def test_once_the_user_sets_a_cost_it_stays_and_ours_go():
    world = full().run(MINUTE)
    key = min(notes(world))
    world.api.edit("Pod", key, lambda pod: pod["metadata"]["annotations"].update({DELETION_COST: "7"}))

    assert {k: each[DELETION_COST] for k, each in notes(world.run(5 * MINUTE)).items()} == {key: "7"}


def test_a_run_without_the_switch_takes_ours_off():
    world = full().run(MINUTE)
    assert notes(world)
    world.crash()
    world.configure(optimize="")

    assert not notes(world.run(MINUTE))


def test_without_the_permission_it_warns_once_and_seldom_asks_again():
    writes = counting_writes(world := full(), refuse=True)

    (warning,) = world.run(25 * MINUTE).warnings

    assert "allow get and patch on pods" in warning
    assert len(writes) == 3


def test_new_pods_are_kept_off_the_next_node_to_go_while_load_is_not_steady():
    world = full(nodes=12).run(2 * MINUTE)
    first = min(world.api.truth.pods.values(), key=lambda pod: pod.steered_cost or 0).node

    assert {name for name in world.nodes if SOFT_TAINT in world.taints(name)} == {first}
    assert not any(map(world.run(12 * MINUTE).taints, world.nodes))


def test_costs_are_put_in_order_with_the_fewest_writes():
    random = Random(0)
    for _ in range(300):
        current = [random.choice([None, -1024 * random.randint(1, 9)]) for _ in range(random.randint(0, 7))]
        given = [cost for cost in current if cost]
        parts = (part for size in range(len(given) + 1) for part in combinations(given, size))
        most = max(len(part) for part in parts if list(part) == sorted(part))

        costs = costs_for(current)

        assert all(a <= b < 0 for a, b in pairwise([-(2**31), *costs]))
        assert sum(a == b for a, b in zip(current, costs, strict=True)) == most


def test_ours_go_at_once_when_the_user_sets_a_cost_since_they_would_outrank_it():
    world = full(scale_down_unneeded_time=10 * MINUTE).run(MINUTE)
    key = min(world.api.objects["Pod"].keys() - notes(world).keys())
    world.api.edit("Pod", key, lambda pod: pod["metadata"].update(annotations={DELETION_COST: "-1"}))

    assert notes(world.run(2 * MINUTE)) == {key: {DELETION_COST: "-1"}}


@pytest.mark.parametrize("optimize", ["", "cost"])
def test_the_costs_on_another_autoscalers_nodes_are_left_alone(optimize):
    marks = dict.fromkeys((DELETION_COST, OUR_DELETION_COST), "-1024")
    world = full(optimize=optimize).add(node("theirs", pods(3, "api", annotations=marks), group=None))

    assert [pod.steered_cost for pod in world.run(MINUTE).api.pods_on("theirs")] == [-1024] * 3


def test_a_pause_stops_the_writes_that_were_decided_before_it():
    world = full()
    write, world.api.set_deletion_cost = world.api.set_deletion_cost, throttle
    assert world.plan().deletion_costs
    world.api.set_deletion_cost = write

    assert not notes(world.add(config_map("nodegroups-pause")).run(3 * MINUTE))


@pytest.mark.parametrize("optimize", ["", "cost"])
def test_the_writes_that_a_pause_held_are_made_after_it(optimize):
    world = full(optimize="" if optimize else "cost").run(20).add(config_map("nodegroups-pause"))
    world.crash()
    world.configure(optimize=optimize)
    assert bool(notes(world.run(3 * MINUTE))) != bool(optimize)
    world.api.delete("ConfigMap", "kube-system/nodegroups-pause")

    assert bool(notes(world.run(2 * MINUTE))) == bool(optimize)


def throttle(_pod, _cost):
    raise Throttled("too many requests")


@pytest.mark.parametrize("hold", ["pause", "opt-out"])
def test_new_pods_are_not_kept_off_a_node_that_may_not_go(hold):
    world = full(nodes=12, scale_down_unneeded_time=10 * MINUTE).run(MINUTE)
    (first,) = filter(world.taints, world.nodes)
    if hold == "pause":
        world.add(config_map("nodegroups-pause"))
    else:
        world.edit_node(first, annotations={SCALE_DOWN_DISABLED: "true"})

    assert not world.run(MINUTE).taints(first)


def test_a_run_without_the_switch_lifts_the_soft_taints():
    world = full(nodes=12).run(MINUTE)
    assert any(map(world.taints, world.nodes))
    world.crash()
    world.configure(optimize="")

    assert not any(map(world.run(MINUTE).taints, world.nodes))


@pytest.mark.parametrize("error", [Denied, Refused])
def test_a_namespace_that_refuses_the_writes_is_warned_of_once_and_holds_up_no_other(error):
    """Its pods come first, and are more than are written at a time."""
    strict = [node(f"a{n}", pods(80, "web", namespace="closed", cpu=0.05)) for n in range(4)]
    world = World(group(price=1), strict, optimize="cost", **FLAGS)
    world.add(node(f"b{n}", pods(80, "api", cpu=0.05)) for n in range(2))
    write, refused = world.api.set_deletion_cost, []

    def admit(pod, cost):
        if pod.namespace == "closed":
            refused.append(pod.key)
            raise error("an admission webhook denied the request")
        write(pod, cost)

    world.api.set_deletion_cost = admit
    (warning,) = world.run(15 * MINUTE).warnings

    assert "admission" in warning
    assert len(notes(world)) == 80
    assert len(refused) == 2
