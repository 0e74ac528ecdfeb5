"""`plan` and `explain` tell a buffer's room and its price."""

from types import SimpleNamespace

import pytest

from autoscaler.explain.buffers import load_scalables
from nodegroups import CloudError
from tests.ask.objects import grown, named, node, pod, workload
from tests.builders import World
from tests.planning.buffers import bare_buffer, buffer

FLAGS = ("--capacity-buffer-controller-enabled", "--capacity-buffer-pod-injection-enabled")


def test_a_plan_prices_each_buffer_and_names_the_nodes_that_it_keeps(ask, cli, save):
    objects = [node("idle"), node("busy"), pod("shop-1", "busy", cpu=3), buffer(2)]

    plan = ask(objects, "plan", *FLAGS)

    (entry,) = plan["buffers"]
    assert (grown(plan), named(plan["kept"], "node")["idle"]) == ({"web": 1}, "kept-for-buffer")
    assert (entry["nodes"], entry["upcoming"]) == ({"idle": 1}, 1)
    assert entry["hourlyPrice"] == 2 * plan["groups"][0]["hourlyPrice"]
    text = cli("plan", "-f", save(*objects), *FLAGS).out
    assert "default/spare: 2 pods, 1 with room now, 1 on nodes to come; 0.408 an hour (estimate)" in text
    assert "share of each node's price" in text


def test_a_workload_is_found_in_the_dump(ask):
    shop = workload("Deployment", "shop", replicas=10, pods={"cpu": 3})
    shop["metadata"]["namespace"] = "default"
    own = bare_buffer(scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "shop"}, percentage=30)

    assert grown(ask([node("idle"), shop, own], "plan", *FLAGS)) == {"web": 2}


def test_explain_says_why_a_buffer_has_no_room_and_what_to_do(ask, cli, save):
    typo = {"nodegroups/schedule": "0 25 * * *", "nodegroups/duration": "1h"}
    objects = [node("idle"), buffer(annotations=typo), buffer(1, "large", cpu=64)]

    def codes(name, *flags):
        found = ask(objects, "explain", f"capacitybuffer/{name}", *flags)["buffer"]["reasons"]
        return [each["code"] for each in found if each["remedy"]]

    assert codes("spare") == ["buffers-off"]
    assert codes("spare", *FLAGS) == ["bad-schedule"]
    assert codes("default/large", *FLAGS) == ["does-not-fit"]
    assert "is not a cron line" in cli("explain", "cb/spare", "-f", save(*objects), *FLAGS).out
    assert (
        "Did you mean capacitybuffer/default/spare" in cli("explain", "cb/spar", "-f", save(*objects)).refusal
    )
    asked = cli("explain", "pod/default/capacitybuffer:spare-1", "-f", save(*objects), *FLAGS)
    assert "stands for a pod that does not exist yet" in asked.refusal


@pytest.mark.parametrize("discovery", [{"resources": None}, CloudError("503 Service Unavailable")])
def test_a_buffer_that_names_a_broken_api_stops_no_answer(discovery):
    def get(path):
        if path == "/apis/example.com":
            return {"versions": [{"groupVersion": "example.com/v1"}]}
        if isinstance(discovery, Exception):
            raise discovery
        return discovery

    shop = {"apiGroup": "example.com", "kind": "Shop", "name": "one"}
    snapshot = World(bare_buffer(scalableRef=shop, replicas=1)).api.truth

    load_scalables(snapshot, SimpleNamespace(get=get), ())

    assert [bool(each.problem) for each in snapshot.scalables.values()] == [True] * isinstance(
        discovery, dict
    )
