"""What `groups`, `plan`, `explain` and `doctor` say of pools with patterns."""

import json
from contextlib import closing
from dataclasses import replace

import pytest
import yaml

from nodegroups import Check, Pattern, Verdict
from nodegroups.testing import GroupSpec
from nodegroups.testing._memory import MemoryDriver
from tests.ask import objects
from tests.builders import MINUTE, pod
from tests.karpenter import objects as karpenter
from tests.offerings.scene import config, pool, requirement, world

pytestmark = pytest.mark.slow


@pytest.fixture
def cloud_and_flags(served, save):
    """A served mock with the pattern `web`, and one empty created group of its smallest type."""
    cloud, flags = served("clusterapi")
    web = cloud.add_group(GroupSpec("web"))
    with closing(cloud.open()) as provider:
        provider.use_patterns([Pattern(pool="any", groups=[web])])
        provider.refresh()
        smallest = min(provider.catalogue("any").offerings, key=lambda each: each.template.capacity["cpu"])
        provider.create_group(smallest.origin)
    pools = [pool(pattern=web), pool(name="typo", pattern="wbe")]
    path = save(yaml.safe_dump({"version": 1, "pools": pools}), name="config.yaml")
    return smallest.origin, [*flags, f"--config={path}"]


def test_groups_lists_created_groups_and_counts_offerings(cli, cloud_and_flags):
    origin, flags = cloud_and_flags

    listing, text = json.loads(cli("groups", *flags, "-o", "json").out), cli("groups", *flags).out

    (created,) = (each["origin"] for each in listing["groups"] if each["origin"])
    assert (created["pool"], created["machineType"]) == ("any", origin.machine_type)
    sound, typo = listing["pools"]
    assert sound["offerings"] >= sound["machineTypes"] > 1
    assert (sound["problems"], typo["offerings"]) == ([], 0)
    assert ["any", origin.machine_type, origin.zone] in (line.split()[1:4] for line in text.splitlines())
    assert "warning: pool typo: no managed group is 'wbe'" in text
    assert origin.name not in cli("groups", *flags[:-1]).out


def test_groups_counts_the_offerings_of_node_pools(cli, served, server):
    cloud, flags = served("gce")
    given = karpenter.node_pool(pattern=cloud.add_group(GroupSpec("web")))
    given["spec"]["template"]["spec"]["requirements"] = []
    server.objects = {"NodePool": {"general": given}}

    result = cli("groups", *flags, "--karpenter-node-pools", "--kubeconfig", server.kubeconfig, "-o", "json")

    (general,) = json.loads(result.out)["pools"]
    assert (general["name"], general["problems"]) == ("general", [])
    assert general["offerings"] > 1


def test_plan_names_what_it_would_create_and_delete(cli, ask, save, cloud_and_flags):
    origin, flags = cloud_and_flags
    dump = [objects.pod("large", cpu=6)]

    plan, text = ask(dump, "plan", *flags), cli("plan", "-f", save(dump), *flags).out

    (new,), (growth,), (empty,) = plan["createGroups"], plan["grow"], plan["deleteGroups"]
    assert (new["group"], new["pool"], new["capacityType"]) == (growth["group"], "any", "on-demand")
    assert origin.name in empty["group"]
    assert len(plan["groups"]) == 3
    assert f"{new['group']}: {new['machineType']}, zone-a, on-demand, for pool any" in text
    assert f"Delete 1 group\n  {empty['group']}: we created it, and it is empty" in text


@pytest.mark.parametrize(("cpu", "created", "pools"), [(6, 1, set()), (4000, 0, {"any"})])
def test_explain_lists_no_offering_that_it_does_not_buy(ask, cloud_and_flags, cpu, created, pools):
    answer = ask([objects.pod("large", cpu=cpu)], "explain", "pod/large", *cloud_and_flags[1])

    assert len(answer["groups"]) <= 3
    assert len(answer["createGroups"]) == created
    assert {each["pool"] for each in answer["groups"]} - {None} == pools


def test_a_plan_without_the_cloud_says_that_it_knows_no_offerings(ask, save):
    path = save(yaml.safe_dump({"version": 1, "pools": [pool()]}), name="config.yaml")

    assert "known only to its cloud" in str(ask([objects.node("n")], "plan", f"--config={path}")["warnings"])


@pytest.mark.parametrize(
    ("things", "flags", "pools"),
    [
        pytest.param([], {}, [], id="no pattern"),
        pytest.param([], {"config": config()}, ["any"], id="a pool of --config"),
        pytest.param([karpenter.node_pool()], {"karpenter_node_pools": True}, ["general"], id="a NodePool"),
    ],
)
def test_the_provider_knows_the_patterns_when_doctor_has_it_check(doctor, monkeypatch, things, flags, pools):
    def run_checks(driver, _groups):
        return [Check("creating", Verdict.PASSED, pattern.pool) for pattern in driver._patterns]

    monkeypatch.setattr(MemoryDriver, "run_checks", run_checks, raising=False)

    results = doctor(world(*things), flags=flags)

    assert [check.found for check in results.checks if check.subject == "creating"] == pools
    assert len(results.having("passed", "of 18 machine types")) == len(pools)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (pool(pattern="wbe"), "no managed group is 'wbe'"),
        (pool(requirement("colour", "In", "red")), "its requirement on colour"),
    ],
)
def test_doctor_fails_a_pool_that_buys_nothing(doctor, given, problem):
    assert doctor(world(), flags={"config": config(given)}).only("failed", problem).subject == "pool any"


def test_doctor_warns_of_offerings_without_a_price(doctor, monkeypatch):
    priced = MemoryDriver.read_offerings

    def read_offerings(*arguments):
        return [
            replace(e, price=None) if e.origin.machine_type == "compute-2" else e for e in priced(*arguments)
        ]

    monkeypatch.setattr(MemoryDriver, "read_offerings", read_offerings)

    results = doctor(world(), flags={"config": config()})

    assert results.only("warning", "only an estimated price").subject == "pool any"


def test_doctor_finds_no_fault_with_created_groups_and_their_nodes(doctor):
    w = world(pod(cpu=6)).run(MINUTE)

    results = doctor(w, flags={"config": config()})

    assert w.nodes
    assert results.findings == []
