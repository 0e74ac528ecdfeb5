"""Scale-down, consolidation and replacement of nodes with devices."""

import pytest

from autoscaler.planning import reasons
from tests.builders import group, node, pod, unneeded
from tests.planning.devices import (
    CONSOLIDATING,
    DAEMON,
    OWNED,
    RETIRES,
    STAYS,
    bought,
    busy,
    cluster,
    gpu_group,
    move,
    pair,
    proposal,
    training,
)
from tests.planning.lifecycle import DAY, evictions
from tests.scheduling import devices as d
from tests.scheduling import manifests as m


def of_two(name, on, *numbers):
    status = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": name}]}
    held = d.claim(name, has=[f"device-{n}" for n in numbers], on=on, pods=[name], owner=name)
    return [
        d.template(d.asking(d.exactly(2)), "two"),
        d.pod(name, "two", on=on, meta=OWNED, status=status),
        held,
    ]


def test_a_node_with_devices_is_judged_by_them_against_the_gpu_threshold():
    assert pair(busy("a", 3)).plan().kept["a"] == reasons.InUse("devices", 0.75, 0.5)
    assert unneeded(pair(busy("a", 3), scale_down_gpu_utilization_threshold=0.8).plan()) == {"a"}


def test_its_cores_do_not_count():
    world = pair()
    world.bind("a", pod(cpu=30))

    assert unneeded(world.plan()) == {"a"}


@pytest.mark.parametrize(("cpu", "goes"), [(1, {"a"}), (3, set())])
def test_but_they_do_if_its_devices_are_no_gpus(cpu, goes):
    nodes = node("a", pod(cpu=cpu)), node("b", **STAYS)

    assert unneeded(cluster(group(devices="driver=dra.net"), nodes).plan()) == goes


def test_claimed_gpus_count_on_a_node_that_also_lists_them():
    world = pair(busy("a", 3))
    world.edit_node("a", gpus=4)

    assert world.plan().kept["a"] == reasons.InUse("devices", 0.75, 0.5)


@pytest.mark.parametrize(
    ("fields", "flags", "goes"),
    [
        pytest.param({"meta": OWNED, "priority": -100}, {}, {"a"}, id="an expendable pod"),
        pytest.param(
            {"meta": DAEMON}, {"ignore_daemonsets_utilization": True}, {"a"}, id="an ignored daemon"
        ),
        pytest.param({"meta": DAEMON}, {}, set(), id="any other daemon"),
    ],
)
def test_devices_count_only_for_the_pods_whose_cores_would(fields, flags, goes):
    holder = d.running("x", "a", "device-0", **fields)

    assert unneeded(cluster(gpu_group("gpu", 1), node("a", group="gpu"), holder, **flags).plan()) == goes


@pytest.mark.parametrize(
    ("pods", "others", "stays"),
    [
        pytest.param([], [], True, id="it is reserved for no pod"),
        pytest.param(
            ["far"], [m.pod("far", on="b", resourceClaims=d.naming("c"))], True, id="a pod elsewhere"
        ),
        pytest.param(["new"], [m.pod("new", resourceClaims=d.naming("c"))], True, id="a pod being bound"),
        pytest.param(["gone"], [], False, id="its pod has ended, so it is about to be freed"),
    ],
)
@pytest.mark.parametrize("flags", [{}, CONSOLIDATING], ids=["scale-down", "consolidation"])
def test_a_node_stays_for_a_claim_that_its_drain_would_not_free(pods, others, stays, flags):
    plan = pair(d.claim("c", has=["device-0"], on="a", pods=pods), others, **flags).plan()

    assert (plan.kept["a"] == reasons.ServesClaim("default/c")) == stays


def test_but_not_once_it_is_broken():
    world = pair(d.claim("c", has=["device-0"], on="a"))
    world.plan()
    world.edit_node("a", ready=False)

    assert unneeded(world.plan(after=10)) == {"a"}


def test_the_reason_names_the_device_that_other_nodes_lack():
    kept = pair(busy("a", 1), busy("b", 4)).plan().kept["a"]

    assert "needs 1 device of class gpu, and the node has 0 free of 4" in str(kept)


@pytest.mark.parametrize("flags", [{}, CONSOLIDATING, {"max_node_age": DAY}])
def test_a_pod_whose_selector_fails_is_never_moved(flags):
    failing = d.template(d.asking(d.exactly(1, f"{d.attribute('absent')} == 1")))
    nodes = node("a", group="gpu", age=9 * DAY), node("b", group="gpu", **STAYS)

    plan = cluster(gpu_group("gpu", 4), nodes, busy("a", 1), failing, **flags).plan()

    assert not plan.commands
    assert plan.kept["a"].code == "not-simulated"


def sizes():
    prices = {1: 1, 4: 3.6, 8: 6.8}
    return [group("plain", cpu=32, price=0.1), *(gpu_group(f"g{n}", n, price=p) for n, p in prices.items())]


@pytest.mark.parametrize(
    ("used", "expected"),
    [
        pytest.param({"a": 1}, (["a"], ["g1"]), id="the smallest group that has the devices"),
        pytest.param({"a": 4}, (["a"], ["g4"]), id="a larger one"),
        pytest.param({"a": 5}, (["a"], ["g1", "g4"]), id="several"),
        pytest.param({"a": 8}, None, id="a full node stays"),
        pytest.param({"a": 2, "b": 6}, (["a"], []), id="free devices elsewhere"),
    ],
)
def test_consolidation_counts_devices(used, expected):
    nodes = [[node(name, group="g8"), busy(name, devices)] for name, devices in used.items()]

    assert move(cluster(sizes(), nodes, **CONSOLIDATING)) == expected


def test_repacking_sees_that_unlike_claims_compete_for_devices():
    world = cluster(sizes(), node("a", group="g8"), busy("a", 3), of_two("y", "a", 3, 4), **CONSOLIDATING)

    assert move(world) == (["a"], ["g1", "g4"])


def test_a_settled_search_is_made_again_when_a_device_appears():
    nodes = node("a", group="gpu"), node("b", group=None)
    world = cluster(gpu_group("gpu", 1), nodes, busy("a", 1), **CONSOLIDATING)
    assert not proposal(world)

    world.add(d.resource_slice("b", d.gpus(1))).clock.sleep(30)

    assert move(world) == (["a"], [])


@pytest.mark.parametrize(
    ("changes", "flags"),
    [(RETIRES, {}), ({"age": 9 * DAY}, {"max_node_age": DAY})],
    ids=["retired", "too old"],
)
def test_a_node_that_must_go_is_replaced_by_one_with_enough_devices(changes, flags):
    world = cluster(sizes(), node("a", group="g8", **changes), busy("a", 3), **flags)

    assert bought(world.plan()) == {"g4": 1}


def test_a_removal_is_abandoned_when_the_device_that_it_counted_on_is_taken():
    world = pair(busy("a", 1), busy("b", 3), scale_down_unneeded_time=0)
    assert world.plan().commands

    plan = world.add(training("late", "b", 3)).plan()

    assert plan.abandon["a"].code == "no-room-elsewhere"


def test_pods_that_could_take_one_anothers_devices_are_evicted_in_turn():
    hosts = node("b", group="gpu", **STAYS), node("c", group="gpu", **STAYS), busy("b", 2), busy("c", 3)
    leaving = node("a", group="gpu", **RETIRES), busy("a", 1), of_two("y", "a", 1, 2)
    world = cluster(gpu_group("gpu", 4), hosts, leaving)

    counts = [world.plan() and evictions(world) for _ in range(5)]

    assert next(filter(None, counts)) == 1
