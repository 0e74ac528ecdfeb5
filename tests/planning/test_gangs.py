"""A gang takes room, and buys, only if its minimum can be met."""

import pytest

from autoscaler.cluster.keys import HOSTNAME, ZONE
from autoscaler.planning import reasons
from autoscaler.planning.model import GangState
from tests.builders import HOUR, MINUTE, World, apart, group, grown, node, pod, pods, removed
from tests.planning.gangs import gang, members, native_group, native_members, pod_group
from tests.scheduling import devices as d

EXPANDERS = pytest.mark.parametrize(
    "expander", [("least-waste",), pytest.param(("price",), marks=pytest.mark.slow)], ids="".join
)
SLOW = {"boot_time": 5 * MINUTE}
RACK = "example.com/rack"


def states(plan):
    return {key.partition("/")[2]: outcome.state for key, outcome in plan.gangs.items()}


def only(label):
    return {"nodeSelector": {label: "yes"}}


def within(key, number, name="job", minimum=None, **template):
    return [native_group(name, minimum or number, key), native_members(name, number, **template)]


@EXPANDERS
@pytest.mark.parametrize(
    ("things", "flags", "bought"),
    [
        pytest.param([group(max_size=4), gang("job", 4)], {}, {"web": 4}, id="it fits"),
        pytest.param([group(max_size=3), gang("job", 4)], {}, {}, id="one over the maximum"),
        pytest.param([group(), gang("job", 4)], {"max_nodes_total": 3}, {}, id="one over a limit"),
        pytest.param([group(max_size=4), node("n1"), gang("job", 4)], {}, {"web": 3}, id="free room counts"),
        pytest.param(
            [group("a", max_size=2), group("b", max_size=2), gang("job", 4)],
            {},
            {"a": 2, "b": 2},
            id="it spans groups",
        ),
        pytest.param(
            [group(max_size=3), gang("job", 5, minimum=2)], {}, {"web": 3}, id="the rest are ordinary"
        ),
        pytest.param(
            [group(max_size=4), pod_group("job", 4), node("n1", members("job", 1)), members("job", 3)],
            {},
            {"web": 3},
            id="running members count",
        ),
        pytest.param(
            [group(), gang("job", 3), members("job", 1, cpu=1, **only("x"))],
            {},
            {"web": 3},
            id="one that fits nowhere is left out",
        ),
        pytest.param(
            [group(), gang("job", 3, minimum=4), members("job", 1, cpu=9)], {}, {}, id="unless it is needed"
        ),
        pytest.param(
            [group(max_size=3), gang("large", 4), gang("small", 2, created=9), pod(cpu=3)],
            {},
            {"web": 3},
            id="one that is short blocks nobody",
        ),
        pytest.param(
            [
                group("a", max_size=2, price=1, labels={"x": "yes"}),
                group("b", max_size=2, cpu=5, price=9),
                pod_group("job", 4),
                members("job", 2, cpu=4),
                members("job", 2, **only("x")),
            ],
            {},
            {"a": 2, "b": 2},
            id="the first choice would leave a member out",
        ),
        pytest.param(
            [
                group(max_size=2),
                node("n1", labels={"x": "yes"}),
                pod_group("job", 2),
                members("job", 1, cpu=4),
                members("job", 1, **only("x")),
            ],
            {},
            {"web": 1},
            id="so would first fit",
        ),
    ],
)
def test_a_gang_buys_all_of_its_minimum_or_nothing(things, flags, bought, expander):
    plan = World(things, expander=expander, **flags).plan()

    assert grown(plan) == bought
    assert all(grow.atomic for grow in plan.grow)


def test_a_short_gang_is_told_by_how_many_and_why():
    plan = World(group(max_size=3), gang("job", 5)).plan()

    assert {str(why) for why in plan.pending.values()} == {
        "PodGroup default/job is short of room for 2 members, so nothing is bought for it; "
        f"for the next, no group can take it (web: {reasons.AtMaxSize(3)})"
    }


def test_only_a_gangs_order_is_atomic():
    world = World(group(), group("x", labels={"x": "yes"}, cpu=2), gang("job", 2), pod(cpu=2, **only("x")))

    assert {grow.group: grow.atomic for grow in world.plan().grow} == {"web": True, "x": False}


@pytest.mark.parametrize(("expander", "bought"), [("least-waste", "snug"), ("price", "cheap")])
@pytest.mark.parametrize("key", [None, ZONE])
def test_the_expander_chooses(expander, bought, key):
    groups = group("snug", price=2), group("cheap", cpu=5, price=1, zone="b")

    assert grown(World(groups, within(key, 3), expander=(expander,)).plan()) == {bought: 3}


def test_members_that_must_be_near_each_other_do_not_start_where_they_cannot_finish():
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "job"}}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    groups = group("a", max_size=2), group("b", zone="b", cpu=5, **SLOW)
    world = World(groups, node("n1", group="a"), gang("job", 3, affinity=near))

    assert grown(world.plan()) == {"b": 3}
    world.crash()
    assert grown(world.plan(MINUTE)) == {}


def test_members_that_avoid_each_other_get_a_node_each():
    assert grown(World(group(), gang("job", 3, cpu=1, **apart("job"))).plan()) == {"web": 3}


# Order


def test_two_large_gangs_never_hold_half_each():
    world = World(group(max_size=6, **SLOW), gang("later", 4, created=9), gang("older", 4, created=1))

    assert states(world.plan()) == {"older": GangState.BUYS, "later": GangState.SHORT}
    world.add(gang("small", 3, created=20))
    for restart in (False, True):
        if restart:
            world.crash()
        assert states(world.plan(MINUTE)) == {"older": "awaits-nodes", "later": "short", "small": "short"}
    assert world.launches == {"web": 4}


@pytest.mark.parametrize(
    ("its", "others", "state"),
    [
        pytest.param(1, 0, GangState.BUYS, id="the gang's is higher"),
        pytest.param(0, 1, GangState.SHORT, id="the pod's is higher"),
        pytest.param(0, 0, GangState.SHORT, id="the scheduler would give the pod the first node"),
    ],
)
def test_priority_decides_between_a_gang_and_a_pod(its, others, state):
    plan = World(group(max_size=3), gang("job", 3, priority=its), pod(cpu=3, priority=others)).plan()

    assert states(plan) == {"job": state}
    assert grown(plan) == {"web": 3 if state is GangState.BUYS else 1}


def test_priority_comes_before_age():
    world = World(group(max_size=3), gang("old", 3), gang("urgent", 3, created=9, priority=5))

    assert states(world.plan()) == {"urgent": "buys", "old": "short"}


def test_a_later_pod_buys_its_own_node():
    world = World(group("x", labels={"x": "yes"}, **SLOW), group("small", cpu=2), gang("job", 2, **only("x")))
    world.plan()

    assert grown(world.add(pod(cpu=2)).plan(MINUTE)) == {"small": 1}


@pytest.mark.parametrize("predict", [True, False])
def test_no_preemption_is_expected_of_a_gangs_scheduler(predict):
    world = World(
        node("n1", pod(cpu=4, priority=-20)), gang("job", 2, priority=9), predict_preemption=predict
    )

    assert grown(world.plan()) == {"web": 2}


@EXPANDERS
@pytest.mark.parametrize(
    "things",
    [
        pytest.param([gang("job", 6, minimum=3), pods(3, cpu=1)], id="with ordinary pods"),
        pytest.param(
            [gang("any", 2), gang("picky", 2, created=9, **only("x"))],
            id="one gang could take another's nodes",
        ),
        pytest.param([gang("any", 2), pod(cpu=3, **only("x"))], id="or a pod's"),
        pytest.param([within(ZONE, 3), within(RACK, 2, "racked")], id="within a domain"),
        pytest.param(
            [pod_group("job", 6), *(members("job", 1, cpu=n / 2) for n in (5, 4, 3, 3, 3, 2))],
            id="a tight packing",
        ),
    ],
)
@pytest.mark.slow
def test_a_restart_buys_nothing_twice(things, expander):
    dear = group("a", cpu=5, memory_gib=20, price=3, labels={"x": "yes"}, **SLOW)
    world = World(dear, group("b", zone="b", price=1, **SLOW), things, expander=expander)

    assert grown(world.plan())
    assert grown(world.plan(MINUTE)) == {}
    world.crash()
    assert grown(world.plan(MINUTE)) == {}


def test_a_node_that_its_group_does_not_list_yet_is_not_counted_twice():
    world = World(group(max_size=3, **SLOW), gang("large", 4), gang("fits", 2, created=9))
    assert grown(world.plan()) == {"web": 2}

    plan = world.add(node("early", group=None, age=0)).plan(10)

    assert (grown(plan), plan.gangs["PodGroup default/large"].reason) == (
        {},
        reasons.AwaitsGroupOfNode("early"),
    )


# Topology


@EXPANDERS
@pytest.mark.parametrize(
    ("things", "bought"),
    [
        pytest.param(
            [group("a", max_size=2), group("b", max_size=2, zone="b"), within(ZONE, 3)],
            {},
            id="no zone is large enough",
        ),
        pytest.param(
            [group("a", max_size=2), group("b", cpu=5, zone="b"), within(ZONE, 3)], {"b": 3}, id="one is"
        ),
        pytest.param(
            [group("a", max_size=2), group("b", max_size=1), within(ZONE, 3)],
            {"a": 2, "b": 1},
            id="two groups of one zone",
        ),
        pytest.param(
            [group("a"), group("b", zone="b"), node("n1", group="b"), within(ZONE, 3)],
            {"b": 2},
            id="the zone that has room",
        ),
        pytest.param(
            [
                group("a", price=1),
                group("b", zone="b", cpu=5, price=9),
                node("n1", native_members("job", 1), group="b"),
                within(ZONE, 3, minimum=2),
            ],
            {"b": 3},
            id="running members fix it, beyond the minimum too",
        ),
        pytest.param(
            [group("a", max_size=2), group("b", max_size=2), within(RACK, 3)],
            {},
            id="an unknown label takes one group",
        ),
        pytest.param(
            [group("a", max_size=2), group("b"), within(RACK, 3)], {"b": 3}, id="that is large enough"
        ),
        pytest.param(
            [node("n1", labels={RACK: "1"}), within(RACK, 3)], {"web": 2}, id="its first node has come"
        ),
        pytest.param(
            [node("n1", labels={RACK: "1"}), node("n2", labels={RACK: "2"}), within(RACK, 2)],
            {},
            id="its nodes differ",
        ),
        pytest.param([node("n1"), within(RACK, 2)], {}, id="or lack the label"),
        pytest.param([group(), group("big", cpu=16), within(HOSTNAME, 3)], {"big": 1}, id="one node"),
        pytest.param(
            [
                group("a", max_size=1),
                node("n1", pod(cpu=4), group="a"),
                group("b", zone="b"),
                native_group("job", 0, ZONE),
                native_members("job", 2),
            ],
            {"b": 2},
            id="a group with no minimum",
        ),
        pytest.param([group(), within(HOSTNAME, 3)], {}, id="that no group has"),
    ],
)
def test_a_gang_stays_within_one_domain(things, bought, expander):
    assert grown(World(things, expander=expander, balance_similar_node_groups=True).plan()) == bought


@pytest.mark.parametrize(("key", "bought"), [(ZONE, {}), (RACK, {}), (None, {"web": 2})])
def test_a_group_of_several_zones_promises_no_domain(key, bought):
    world = World(group(declares={"zones": ("a", "b")}, **SLOW), within(key, 2))

    assert grown(world.plan()) == bought
    world.crash()
    assert grown(world.plan(MINUTE)) == {}


# Its nodes


def test_the_nodes_of_a_partly_arrived_gang_stay():
    world = World(
        group(boot_time=14 * MINUTE),
        node("n1"),
        node("n2", pod(cpu=1)),
        gang("job", 4),
        scale_down_unneeded_time=0,
        scale_down_delay_after_add=0,
    )

    for _ in range(3):
        plan = world.plan(MINUTE)
        assert {plan.kept["n1"], plan.kept["n2"]} == {reasons.AwaitsGang("PodGroup default/job")}
    assert world.launches == {"web": 2}


def test_a_short_gang_keeps_no_node():
    world = World(group(max_size=2), node("n1"), gang("job", 3))
    world.plan()

    assert removed(world.plan(HOUR)) == {"n1"}


def test_a_node_that_is_only_tainted_is_taken_back():
    world = World(group(max_size=2), node("n1"))
    world.plan()
    assert removed(world.plan(HOUR)) == {"n1"}

    plan = world.add(gang("job", 2)).plan()

    assert (grown(plan), set(plan.abandon)) == ({"web": 1}, {"n1"})


@pytest.mark.parametrize(("gpus", "state"), [(3, GangState.HAS_ROOM), (2, GangState.BUYS)])
def test_devices_count(gpus, state):
    devices = d.device_class(), d.template(), d.resource_slice("n1", d.gpus(gpus))
    world = World(node("n1"), devices, gang("job", 3, cpu=1, resourceClaims=d.from_templates("gpu")))

    assert states(world.plan()) == {"job": state}


def test_a_gang_that_was_short_leaves_ordinary_pods_the_nodes_bought_for_them():
    world = World(group(max_size=2, boot_time=5 * MINUTE), pods(2, "web", cpu=3), gang("job", 2))
    world.plan()

    assert world.plan(MINUTE).gangs["PodGroup default/job"].state is GangState.SHORT


@pytest.mark.slow
def test_a_successor_is_kept_out_of_the_room_of_a_gang_that_awaits_a_node():
    nodes = node("a", pod(cpu=1)), node("c", pod(cpu=2.5, owner=None)), node("spare")
    flags = {"scale_down_unneeded_time": 60, "scale_down_delay_after_add": 60}
    world = World(group(boot_time=300), *nodes, gang("train", 2, cpu=3.5), **flags).run(360)

    assert ("a" in world.nodes, world.launches, bool(world.pending)) == (False, {"web": 1}, False)
