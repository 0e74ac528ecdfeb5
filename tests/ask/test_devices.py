"""What `plan` and `explain` say of devices."""

from tests.ask.objects import node, pod
from tests.scheduling import devices as d

CLAIMS = {"resourceClaims": d.from_templates("gpu")}


def gpu_node(name, devices, pool="gpu", **fields):
    return [node(name, pool, **fields), d.resource_slice(name, d.gpus(devices))]


def training(name, on, device=0):
    running = pod(name, on, **CLAIMS)
    running["status"]["resourceClaimStatuses"] = [{"name": "c0", "resourceClaimName": name}]
    return [running, d.claim(name, has=[f"gpu-{device}"], on=on, pods=[name], owner=name)]


def dump(*things, count=1):
    return [d.device_class(), d.template(d.asking(d.exactly(count))), *things]


def test_a_pending_pod_is_told_which_device_each_group_lacks_whatever_else_it_lacks(ask):
    cluster = dump(node("small", cpu=1), gpu_node("g", 2), pod("train-0", cpu=2, **CLAIMS), count=4)

    groups = {each["group"]: each["reason"] for each in ask(cluster, "explain", "pod/train-0")["groups"]}

    assert groups["gpu"]["message"] == "request r0 needs 4 devices of class gpu, and the node has 2"
    assert groups["web"]["message"] == "request r0 needs 4 devices of class gpu, and the node has none"
    assert all("nodegroups/devices" in each["remedy"] for each in groups.values())


def test_a_remedy_that_holds_for_several_groups_is_given_once(cli, save):
    cluster = dump(node("small"), gpu_node("g", 2), pod("train-0", **CLAIMS), count=4)

    assert cli("explain", "pod/train-0", "-f", save(*cluster)).out.count("nodegroups/devices") == 1


def test_no_group_is_advised_for_a_pod_whose_claim_is_allocated_on_a_full_node(ask):
    held = d.claim("c", has=["gpu-0"], on="g", pods=["big-0"])
    pods = (
        pod(name, on, cpu=3, resourceClaims=d.naming("c")) for name, on in (("big-0", "g"), ("big-1", ""))
    )

    (verdict,) = ask(dump(gpu_node("g", 2), held, *pods), "explain", "pod/big-1")["groups"]

    assert verdict["reason"]["remedy"].startswith("No new node helps")


def test_nothing_is_said_of_groups_for_claims_that_cannot_be_read(ask):
    answer = ask([node("n1"), pod("train-0", **CLAIMS)], "explain", "pod/train-0")

    assert (answer["reason"]["code"], answer["groups"]) == ("not-simulated", [])


def test_a_node_is_told_the_utilisation_of_its_devices(ask, cli, save):
    cluster = dump(gpu_node("g", 4), *(training(f"train-{n}", "g", n) for n in range(3)))

    answer = ask(cluster, "explain", "node/g")

    assert (answer["reason"]["code"], answer["devices"]) == ("in-use", {"devices": 4, "utilisation": 0.75})
    assert (
        "It has 4 devices, and their utilisation is 75%."
        in cli("explain", "node/g", "-f", save(*cluster)).out
    )


def test_a_forecast_of_several_moves_gives_each_device_to_one_pod(ask):
    nodes = [[gpu_node(f"g{n}", 2), training(f"train-{n}", f"g{n}")] for n in range(6)]
    cluster = dump(*(each for pair in nodes for each in pair))

    answer = ask(cluster, "plan", "--consolidation-enabled", "--disruption-budget=1")

    assert len(answer["remove"]) == 3
