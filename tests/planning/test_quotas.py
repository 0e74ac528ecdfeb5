"""CapacityQuotas: what they let be bought, and their status."""

from functools import partial

import pytest

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.kinds import KINDS
from autoscaler.planning import reasons
from tests import builders
from tests.builders import GPU, MINUTE, apart, group, grown, node, pod, pods
from tests.planning.gangs import gang
from tests.planning.lifecycle import DAY, kept, old
from tests.planning.quotas import quota

World = partial(builders.World, capacity_quotas_enabled=True)


def causes(plan):
    return {cause for why in plan.pending.values() for _, cause in getattr(why, "groups", ())}


def status(world, name="q"):
    found = world.api.objects["CapacityQuota"][name]["status"]
    return found.get("used"), {each["type"]: each["status"] for each in found["conditions"]}


@pytest.mark.parametrize("expander", ["least-waste", "price"])
@pytest.mark.parametrize(
    ("resource", "most"), [("nodes", 3), ("cpu", "15"), ("memory", "48Gi"), (GPU, 7), ("generic", 6)]
)
def test_a_quota_counts_nodes_and_machines_on_their_way(resource, most, expander):
    things = group(gpus=2, boot_time=MINUTE), node("n1", pod(cpu=4)), pods(4, "web", cpu=3)
    world = World(things, quota(**{resource: most}), expander=(expander,))

    assert grown(world.plan()) == {"web": 2}
    assert causes(world.plan()) == {reasons.QuotaReached("q", resource)}
    assert world.run(2 * MINUTE).launches == {"web": 2}


@pytest.mark.parametrize("expander", ["least-waste", "price"])
def test_pods_go_to_a_group_that_the_quota_does_not_select(expander):
    groups = group("small", labels={"team": "a"}), group("large", cpu=8)
    world = World(
        groups,
        pods(5, cpu=4, **apart("web"), app="web"),
        quota(labels={"team": "a"}, nodes=2),
        expander=(expander,),
    )

    assert grown(world.plan()) == {"small": 2, "large": 3}


def test_every_quota_that_matches_must_have_room_and_unmanaged_nodes_count():
    metal = node("metal", pod(cpu=4), group=None, labels={"team": "a"})
    quotas = quota("all", nodes=9), quota("team", {"team": "a"}, nodes=3)

    assert grown(World(group(labels={"team": "a"}), metal, pods(5, cpu=3), quotas).plan()) == {"web": 2}


def test_without_the_flag_a_quota_is_left_alone():
    plan = World(group(), pods(2, cpu=3), quota(nodes=0), capacity_quotas_enabled=False).plan()

    assert (grown(plan), plan.statuses) == ({"web": 2}, [])


def test_a_group_of_several_zones_cannot_slip_past_the_quota_of_one():
    wide = group(declares={"zones": ("a", "b")}, really={"labels": {ZONE: "b"}}, boot_time=MINUTE)
    world = World(wide, pods(6, cpu=3), quota(labels={ZONE: "b"}, nodes=2))

    assert world.run(5 * MINUTE).launches == {"web": 2}


def test_a_starting_node_counts_with_the_devices_and_labels_that_it_will_have():
    world = World(group(gpus=2, labels={"team": "a"}), node("n1", gpus=0, age=MINUTE), pods(3, gpus=2))
    world.api.edit("Node", "n1", lambda manifest: manifest["metadata"]["labels"].pop("team"))

    assert grown(world.add(quota(labels={"team": "a"}, **{GPU: 4})).plan()) == {"web": 1}


def test_a_minimum_is_not_made_up_past_a_quota():
    world = World(group(min_size=3), quota(nodes=2), enforce_node_group_min_size=True)
    world.cloud.set_target("web", 0)

    assert world.run(MINUTE).sizes == {"web": 2}


def test_a_replacement_waits_for_room_in_the_quota():
    world = World(old(), quota(nodes=1), max_node_age=30 * DAY).run(5 * MINUTE)
    assert (world.nodes, world.launches, kept(world, "old")) == ({"old"}, {}, "quota-reached")

    world.add(quota(nodes=2)).run_until(lambda: world.deleted == ["old"], step=10)


@pytest.mark.parametrize("max_size", [1, 2])
@pytest.mark.parametrize(
    ("cpu", "unread", "held_by"),
    [
        pytest.param(4, (), None, id="like for like"),
        pytest.param(2, (), "quota-reached", id="the next machine is larger"),
        pytest.param(4, ("CapacityQuota",), "quotas-unreadable", id="quotas are unknown"),
    ],
)
def test_a_replacement_in_place_does_not_pass_a_quota(max_size, cpu, unread, held_by):
    web = group(min_size=1, max_size=max_size)
    nodes = old("old", pod(cpu=1), cpu=cpu), node("other", group=None, labels={"team": "other"})
    ours = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
    world = World(web, *nodes, quota(selector=ours, cpu=cpu), max_node_age=30 * DAY)
    world.loop.snapshot.unread = frozenset(unread)

    plan = world.plan()

    in_place = [each.node for command in plan.commands for each in command.removals if each.in_place]
    assert kept(world, "old") == held_by if held_by else in_place == ["old"]


def test_nothing_is_bought_while_quotas_cannot_be_listed():
    world = World(group(), pod(cpu=3))
    world.loop.snapshot.unread = frozenset({"CapacityQuota"})

    plan = world.plan()

    assert (grown(plan), causes(plan)) == ({}, {reasons.QuotasUnreadable("the CapacityQuotas")})


def test_nothing_is_bought_while_one_cannot_be_decoded():
    world, kind = World(group(), pod(cpu=3)), KINDS["CapacityQuota"]
    key, value, _ = kind.read(b'{"metadata": {"name": "q"}, "spec": {"limits": {"resources": {"cpu": "x"}}}}')
    kind.store(world.loop.snapshot, key, value)

    assert causes(world.plan()) == {reasons.QuotasUnreadable("CapacityQuota q")}


@pytest.mark.slow
def test_the_status_follows_the_nodes_and_is_written_only_when_it_changes():
    world = World(
        node("n1", pod("a", cpu=3)), node("n2", pod("b", cpu=3)), quota(nodes=5, memory="1Ti", cpu=64)
    )
    is_true = {"Valid": "True", "Reconciled": "True"}

    assert status(world.run(MINUTE)) == ({"resources": {"nodes": "2", "memory": "32Gi", "cpu": "8"}}, is_true)
    assert world.plan().statuses == []
    world.clear("n2")
    assert status(world.run(15 * MINUTE))[0]["resources"]["nodes"] == "1"


@pytest.mark.parametrize(
    "expression",
    [
        {"key": "team", "operator": "Like", "values": ["a"]},
        {"key": "team", "operator": "NotIn"},
        {"key": "team", "operator": "DoesNotExist", "values": ["a"]},
        {"key": "no spaces", "operator": "DoesNotExist"},
    ],
)
def test_a_quota_with_a_malformed_selector_is_marked_and_harms_no_other(expression):
    bad = quota(selector={"matchExpressions": [expression]}, nodes=0)
    world = World(group(), pods(3, cpu=3), bad, quota("good", nodes=2)).run(MINUTE)

    assert (world.launches, status(world)) == ({"web": 2}, (None, {"Valid": "False", "Reconciled": "False"}))
    assert any("CapacityQuota q is not enforced" in warning for warning in world.warnings)


@pytest.mark.parametrize(("most", "bought"), [(3, {}), (4, {"web": 4})])
def test_a_gang_buys_only_if_the_quota_has_room_for_all_of_it(most, bought):
    assert grown(World(group(), gang("job", 4), quota(nodes=most)).plan()) == bought
