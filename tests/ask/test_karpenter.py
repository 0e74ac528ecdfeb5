"""`plan` on a dump of a cluster that Karpenter scales, with no cloud."""

import pytest

from tests.ask.objects import node, pod
from tests.karpenter.objects import EC2_CLASS, POOL, TYPE, node_pool
from tests.offerings.scene import CAPACITY_TYPE, ZONE

pytestmark = pytest.mark.slow

GENERAL = node_pool(pattern=None, template={"nodeClassRef": EC2_CLASS, "expireAfter": "Never"})


def theirs(name, cpu):
    labels = {POOL: "general", TYPE: f"m5.{cpu}", ZONE: "zone-a", CAPACITY_TYPE: "on-demand"}
    return node(name, None, cpu=cpu, labels=labels)


DUMP = [theirs("small", 2), theirs("large", 16), pod("a-1", "small", cpu=2), pod("b-1", "large", cpu=2)]


def test_without_the_flag_it_says_that_they_are_not_read(ask):
    assert "Add --karpenter-node-pools" in " ".join(ask([GENERAL, *DUMP], "plan")["warnings"])


def test_it_shows_what_the_types_in_the_dump_would_save(ask):
    plan = ask([GENERAL, *DUMP], "plan", "--karpenter-node-pools")

    assert [each["node"] for each in plan["remove"]] == ["large"]
    assert plan["price"]["after"] == pytest.approx(plan["price"]["before"] * 4 / 18)
    assert "No cloud was asked" in " ".join(plan["assumptions"])


def test_a_kind_in_another_case_is_a_mistake(cli, save):
    result = cli("plan", "--karpenter-node-pools", "-f", save(GENERAL | {"kind": "nodepool"}, DUMP))

    assert "Write NodePool." in result.err


def test_a_refused_pool_is_named_and_keeps_its_nodes(ask):
    plan = ask([node_pool(priority=1), *DUMP, theirs("idle", 2)], "plan", "--karpenter-node-pools")

    assert not plan["remove"]
    assert "spec.priority is not implemented" in " ".join(plan["warnings"])


def test_a_reserved_node_is_no_sign_that_its_reservation_has_more_room(ask):
    reserved = theirs("reserved", 2)
    reserved["metadata"]["labels"][CAPACITY_TYPE] = "reserved"

    dump = [GENERAL, reserved, pod("a-1", "reserved", cpu=2), pod("b-1", cpu=2)]
    plan = ask(dump, "plan", "--karpenter-node-pools")

    assert [each["capacityType"] for each in plan["createGroups"]] == ["on-demand"]


def test_savings_name_a_pools_replicas_as_what_costs(ask):
    static = GENERAL | {"spec": GENERAL["spec"] | {"replicas": 2}}

    steps = ask([static, *DUMP], "plan", "--savings", "--karpenter-node-pools")["savings"]["steps"]

    (blocker,) = steps[2]["blockers"]
    assert (steps[2]["nodes"], blocker["subject"]) == (2, "pool general")
    assert blocker["reason"]["code"] == "kept-for-replicas"
    assert blocker["hourlyPrice"] == pytest.approx(steps[0]["hourlyPrice"] * 14 / 18, rel=0.2)


def test_savings_advise_no_policy_that_a_node_pool_refuses(ask):
    steps = ask([GENERAL, *DUMP], "plan", "--savings", "--karpenter-node-pools")["savings"]["steps"]

    assert steps[1]["needs"] == "autoscaler run, which also takes a NodePool through the next step"
