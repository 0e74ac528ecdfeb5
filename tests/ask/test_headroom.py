"""`plan` and `explain` tell a buffer's room and its price."""

from tests.ask.objects import grown, named, node, pod, workload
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
