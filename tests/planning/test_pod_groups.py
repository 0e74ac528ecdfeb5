"""What each scheduler's PodGroups mean for buying, and for draining."""

import pytest

from autoscaler.cluster.keys import ZONE
from autoscaler.planning import reasons
from autoscaler.planning.settings import Allow, Config, Pool
from tests.builders import HOUR, MINUTE, World, group, grown, node, pod, removed
from tests.planning.gangs import (
    gang,
    members,
    native_group,
    native_members,
    pod_group,
    queue,
    volcano_group,
    volcano_members,
    workload,
    workload_members,
)

AUTOMATIC = "podgroup-0f8fad5b-d9cb-469f-a165-70867728950e"


def mark(world, key, reason):
    conditions = [{"type": "PodScheduled", "status": "False", "reason": reason}] if reason else []
    assert world.api.edit("Pod", f"default/{key}", lambda m: m["status"].update(conditions=conditions))


def causes(plan):
    return {why.code for why in plan.pending.values()}


@pytest.mark.parametrize(("most", "bought"), [(3, {"web": 3}), (2, {})])
@pytest.mark.parametrize(
    "things",
    [
        pytest.param(gang("job", 3), id="coscheduling"),
        pytest.param([volcano_group("job", 3), volcano_members("job", 3)], id="Volcano"),
        pytest.param([native_group("job", 3), native_members("job", 3)], id="1.36"),
        pytest.param([workload("job", a=3, b=1), workload_members("job", "a", 3)], id="1.35"),
    ],
)
def test_each_kind_makes_a_gang(things, most, bought):
    assert grown(World(group(max_size=most), things).plan()) == bought


def test_each_replica_of_a_workloads_group_is_a_gang():
    replicas = [workload_members("job", "a", 2, replica) for replica in "01"]

    assert grown(World(group(max_size=3), workload("job", a=2), replicas).plan()) == {"web": 2}


def test_a_member_that_volcano_marks_schedulable_waits_too():
    world = World(node("n1"), pod("a", cpu=3), pod("b", cpu=3))
    mark(world, "a", "Schedulable")

    assert grown(world.plan()) == {"web": 1}


def test_members_that_wait_unmarked_count_once_one_has_failed():
    world = World(node("n1"), gang("job", 2))
    mark(world, "job-p1", None)
    mark(world, "job-p2", None)
    assert grown(world.plan(5 * MINUTE)) == {}

    mark(world, "job-p2", "Unschedulable")
    assert grown(world.plan()) == {"web": 1}


@pytest.mark.parametrize(("most", "bought"), [(2, {"web": 2}), (1, {})])
def test_the_untried_members_of_a_bypassed_scheduler_are_a_gang_too(most, bought):
    world = World(group(max_size=most), gang("job", 2, schedulerName="x"), bypassed_scheduler_names=("x",))
    mark(world, "job-p1", None)
    mark(world, "job-p2", None)

    assert grown(world.plan()) == bought


def test_without_its_pod_group_a_member_is_soon_an_ordinary_pod():
    world = World(group(max_size=2), members("job", 3))

    assert causes(world.plan()) == {"pod-group-missing"}
    assert grown(world.plan(15)) == {"web": 2}


def test_a_minimum_below_zero_makes_no_gang():
    world = World(group(max_size=2), pod_group("odd", -4), members("odd", 1), gang("job", 2))

    assert grown(world.plan()) == {"web": 1}


@pytest.mark.parametrize(
    ("things", "short"),
    [
        pytest.param([pod_group("job", 5), members("job", 3)], 2, id="not created yet"),
        pytest.param(
            [gang("job", 2, minimum=3), members("job", 1, schedulingGates=[{"name": "x"}])], 1, id="gated"
        ),
        pytest.param(
            [pod_group("job", 3) | {"status": {"succeeded": 1}}, members("job", 2)],
            1,
            id="coscheduling forgets those that ended",
        ),
        pytest.param(
            [
                volcano_group("job", 3, minTaskMember={"ps": 1, "worker": 2}),
                volcano_members("job", 4, "worker"),
            ],
            1,
            id="a role is missing",
        ),
    ],
)
def test_too_few_pods_buy_nothing(things, short):
    plan = World(group(), things).plan()

    (outcome,) = plan.gangs.values()
    assert (grown(plan), outcome.reason) == ({}, reasons.TooFewMembers(outcome.gang.key, short))


@pytest.mark.parametrize(
    ("things", "bought"),
    [
        pytest.param([volcano_group("job", 4, status={"succeeded": 1})], 3, id="those that succeeded count"),
        pytest.param(
            [volcano_group("job", 3, minTaskMember={"ps": 1}), volcano_members("job", 1, "ps", cpu=9)],
            0,
            id="a role fits nowhere",
        ),
        pytest.param(
            [volcano_group("job", 3, minTaskMember={"ps": 4})], 3, id="roles above minMember are ignored"
        ),
        pytest.param([volcano_group("job", 3, minResources={"cpu": 9})], 3, id="minResources as usual"),
        pytest.param([volcano_group("job", 3, minResources={"cpu": 14})], 5, id="or beyond the requests"),
        pytest.param([volcano_group("job", 3, minResources={"cpu": 99})], 0, id="or beyond the group"),
        pytest.param(
            [volcano_group("job", 3, status={"phase": "Pending"}), queue()], 3, id="Pending for lack of nodes"
        ),
        pytest.param(
            [volcano_group("job", 3), queue(capability={"cpu": 9, "memory": 0})], 3, id="within its quota"
        ),
        pytest.param(
            [volcano_group("job", 3), queue(capability={"cpu": 9}, allocated={"cpu": 1})], 0, id="over it"
        ),
        pytest.param([volcano_group("job", 2), queue(capability={"cpu": 8})], 2, id="the rest keep to it"),
        pytest.param([volcano_group("job", 1), queue(capability={"cpu": 2})], 0, id="so do pods of no gang"),
        pytest.param(
            [volcano_group("job", 3), queue(parent="team"), queue("team", capability={"cpu": 8})],
            0,
            id="over its parent's",
        ),
        pytest.param(
            [volcano_group("job", 3), queue(parent="root"), queue("root", capability={"cpu": 1})],
            3,
            id="the root's is the cluster's size",
        ),
        pytest.param([volcano_group("job", 3), queue(state="Closed")], 0, id="a closed queue"),
        pytest.param(
            [
                volcano_group("job", 3),
                volcano_group("next", 2),
                volcano_members("next", 2),
                queue(capability={"cpu": 12}),
            ],
            3,
            id="two gangs share a quota",
        ),
    ],
)
def test_volcanos_rules(things, bought):
    assert grown(World(group(), volcano_members("job", 3), things).plan()).get("web", 0) == bought


@pytest.mark.parametrize(
    ("network", "zoned", "bought"),
    [
        ({"mode": "hard", "highestTierAllowed": 1}, True, 0),
        ({"highestTierName": "spine"}, True, 0),
        ({"mode": "soft", "highestTierAllowed": 1}, True, 3),
        ({"mode": "hard"}, True, 3),
        ({"mode": "hard", "highestTierAllowed": 1}, False, 3),
    ],
)
def test_a_hard_network_topology_keeps_to_one_zone(network, zoned, bought):
    groups = [
        group(zone, max_size=2, zone=zone, declares={} if zoned else {"zones": (), "labels": {ZONE: ""}})
        for zone in "ab"
    ]
    world = World(groups, volcano_group("job", 3, networkTopology=network), volcano_members("job", 3))

    assert sum(grown(world.plan()).values()) == bought


def allowing(**allow):
    return Config(version=1, pools=(Pool("all", ("*",), policy="ScaleDown", allow=Allow(**allow)),))


@pytest.mark.parametrize(
    ("member", "things", "allowed", "goes"),
    [
        pytest.param(members("job", 1, cpu=1), pod_group("job", 2), False, False, id="a member stays"),
        pytest.param(
            members("job", 1, priority=-99), pod_group("job", 2), False, False, id="even an expendable one"
        ),
        pytest.param(members("job", 1, cpu=1), pod_group("job", 2), True, True, id="unless the pool allows"),
        pytest.param(members("job", 1, cpu=1), [], False, False, id="its PodGroup is not to be read"),
        pytest.param(
            volcano_members("job", 1, cpu=1), volcano_group("job", 1), False, True, id="one pod is no gang"
        ),
        pytest.param(
            volcano_members(AUTOMATIC, 1, cpu=1), [], False, True, id="nor is what Volcano made for one"
        ),
        pytest.param(
            volcano_members(AUTOMATIC, 1, cpu=1),
            volcano_group(AUTOMATIC, 2),
            False,
            False,
            id="unless it says so",
        ),
    ],
)
def test_scale_down_spares_running_members(member, things, allowed, goes):
    world = World(
        node("n1", member), node("other", group=None), things, config=allowing(evict_gang_pods=allowed)
    )
    world.plan()
    plan = world.plan(HOUR)

    assert removed(plan) == ({"n1"} if goes else set())
    assert goes or isinstance(plan.kept["n1"], reasons.GangRunning)


def test_a_pod_group_that_can_no_longer_be_read_may_have_become_a_gang():
    member = volcano_members("job", 1, cpu=1)
    world = World(node("n1", member), node("other", group=None), volcano_group("job", 1))
    world.loop.snapshot.unread = frozenset({"PodGroup.scheduling.volcano.sh"})
    world.plan()

    assert isinstance(world.plan(HOUR).kept["n1"], reasons.GangRunning)


@pytest.mark.parametrize("flags", [{"consolidation_enabled": True}, {"max_node_age": MINUTE}], ids=str)
@pytest.mark.slow
def test_so_do_other_causes(flags):
    member = members("job", 1, cpu=1, owner="ReplicaSet")
    spared, alone = (
        World(node("n1", member), node("other", group=None), pod_group("job", n), **flags) for n in (2, 1)
    )

    assert "n1" in spared.run(20 * MINUTE).nodes
    assert "n1" not in alone.run(20 * MINUTE).nodes


def test_an_interruption_still_drains():
    both = members("job", 2, cpu=1, owner="ReplicaSet")
    things = group(spot=True), node("n1", both), node("other", group=None), pod_group("job", 2)
    world = World(things, handle_interruptions=True)
    world.cloud.give_notice("n1", 120)

    world.run(MINUTE)

    assert [each.node for each in world.api.truth.pods.values()] == ["other", "other"]
