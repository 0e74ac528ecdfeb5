"""What a CapacityBuffer asks for, and what its status says."""

from datetime import UTC, datetime

import pytest

from autoscaler.cluster.scalables import decode_scalable
from autoscaler.cluster.selectors import matches
from autoscaler.sandbox import manifests
from tests.builders import HOUR, MINUTE, World, group, grown, node, pod, pod_template, pods
from tests.planning.buffers import (
    bare_buffer,
    buffer,
    codes,
    outcome,
    quota,
    status,
    template,
    world_with,
)
from tests.scheduling import devices

ACTIVE = "buffer.x-k8s.io/active-capacity"
STORED = "capacitybuffer-spare-pod-template"
OF_TEMPLATE = {"podTemplateRef": {"name": "spare"}}
OF_SHOP = {"scalableRef": {"apiGroup": "example.com", "kind": "Shop", "name": "shop"}}
DEFAULTS = {
    "kind": "LimitRange",
    "metadata": {"name": "sizes", "namespace": "default"},
    "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "3"}}]},
}


def with_shop(world, replicas=10, **spec):
    """A workload of a kind that nothing watches."""
    world.loop  # noqa: B018 - a loop that starts later would be offered it
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "shop"}}} | spec
    world.api.objects["Shop"]["default/shop"] = {"metadata": {"namespace": "default"}, "spec": spec}
    return world


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ({"replicas": 3}, 3),
        ({"percentage": 21}, 3),
        ({"percentage": 50, "replicas": 2}, 5),
        ({"percentage": 10, "replicas": 2}, 2),
        ({"limits": {"cpu": "2500m", "memory": "1Gi"}}, 2),
        ({"limits": {"cpu": 4}, "replicas": 9}, 4),
        ({"limits": {"cpu": 4}, "replicas": 1}, 1),
        ({"replicas": -1}, 0),
    ],
)
def test_the_count_is_the_larger_of_replicas_and_percentage_within_the_limits(spec, count):
    world = with_shop(world_with(bare_buffer(**OF_SHOP, **spec)), template=pod_template("shop", cpu=1))

    assert world.plan().buffers["default/spare"].pods == count


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"replicas": 1}, "neither podTemplateRef nor scalableRef"),
        ({"podTemplateRef": {"name": "other"}, "replicas": 1}, "PodTemplate default/other does not exist"),
        (OF_TEMPLATE | {"percentage": 10}, "no replicas, no limits"),
        (OF_TEMPLATE | {"limits": {"nvidia.com/gpu": 1}}, "name no resource"),
        (OF_SHOP | {"replicas": 1}, "Shop default/shop has no pod to copy"),
        ({"scalableRef": {"kind": "Job", "name": "x"}, "replicas": 1}, "Job default/x does not exist"),
    ],
)
def test_a_buffer_that_makes_no_sense_says_so_and_harms_no_other(spec, said):
    world = with_shop(world_with(group(), template(), bare_buffer(**spec), buffer(1, "good")))

    assert grown(world.plan()) == {"web": 1}
    assert said in str(outcome(world).reasons[0])
    assert status(world)["ReadyForProvisioning"] == ("False", "error")
    assert status(world)["Provisioning"] == ("False", "NotReadyForProvisioning")


def test_the_status_is_the_cluster_autoscalers_and_is_written_only_when_it_changes():
    world = world_with(node("n1"), buffer(1)).run(MINUTE)

    assert status(world) == {
        "podTemplateRef": {"name": STORED},
        "podTemplateGeneration": 1,
        "replicas": 1,
        "provisioningStrategy": ACTIVE,
        "ReadyForProvisioning": ("True", "AttributesSetSuccessfully"),
        "LimitedByQuotas": ("False", "ResourceQuotasAllocated"),
        "Provisioning": ("True", "FakePodsInjected"),
    }
    assert [*world.loop.plan.statuses, *world.loop.plan.templates] == []
    assert status(world.add(template(cpu=2)).run(MINUTE))["podTemplateGeneration"] == 2


def test_a_new_spec_is_acknowledged_though_it_changes_no_count():
    world = world_with(group(), node("n1"), buffer()).run(30)

    world.api.edit("CapacityBuffer", "default/spare", lambda m: m["metadata"].update(generation=7))

    conditions = world.run(20).api.objects["CapacityBuffer"]["default/spare"]["status"]["conditions"]
    assert {each["observedGeneration"] for each in conditions} == {7}


def test_one_autoscaler_can_size_it_and_another_keep_the_room():
    unsized = template() | {"template": {"spec": {"containers": [{"name": "main"}]}}}
    things = group(), DEFAULTS, unsized, bare_buffer(**OF_TEMPLATE, replicas=2)
    world = World(*things, capacity_buffer_controller_enabled=True).run(MINUTE)
    assert (world.sizes, codes(world)) == ({"web": 0}, ["buffer-not-injected"])
    assert "Provisioning" not in status(world)

    written = world.api.objects["CapacityBuffer"]["default/spare"], *world.api.objects["PodTemplate"].values()
    other = World(group(), *written, capacity_buffer_pod_injection_enabled=True)

    assert grown(other.plan()) == {"web": 2}
    assert status(other)["Provisioning"] == ("True", "FakePodsInjected")


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ({}, "NotReadyForProvisioning"),
        (OF_TEMPLATE | {"replicas": 0}, "BufferIsEmpty"),
        ({"podTemplateRef": {"name": "gone"}, "replicas": 1}, "FailedToGetPodTemplate"),
    ],
)
def test_injection_alone_goes_by_the_status(written, reason):
    own = bare_buffer(status=written, replicas=5, **OF_TEMPLATE)
    world = World(group(), template(), own, capacity_buffer_pod_injection_enabled=True)

    assert not world.plan().grow
    assert status(world) == written | {"Provisioning": ("False", reason)}


def test_without_the_flags_or_with_another_strategy_it_is_left_alone():
    standby = bare_buffer(provisioningStrategy="example.com/standby", replicas=1, **OF_TEMPLATE)

    for world in World(group(), buffer()), world_with(group(), template(), standby):
        assert (grown(world.plan()), status(world)) == ({}, {})


@pytest.mark.parametrize(("admits", "nodes"), [(True, 3), (False, 1)])
def test_limit_ranges_size_its_pods_unless_that_is_turned_off(admits, nodes):
    unsized = template() | {"template": {"spec": {"containers": [{"name": "main"}]}}}
    things = group(), DEFAULTS, unsized, bare_buffer(**OF_TEMPLATE, replicas=3)

    assert grown(world_with(*things, capacity_buffer_pod_dry_run_enabled=admits).plan()) == {"web": nodes}


def test_a_pod_template_of_someone_elses_is_not_overwritten():
    world = world_with(group(), buffer(), theirs := template(STORED, cpu=1)).run(MINUTE)

    assert world.api.objects["PodTemplate"][f"default/{STORED}"]["template"] == theirs["template"]
    assert world.sizes == {"web": 1}
    assert "podTemplateRef" not in status(world)
    assert "exists already" in world.warnings[0]


def test_it_follows_a_workloads_size_and_its_newest_pod():
    running = node("n1", pod(app="shop", cpu=1, age=HOUR), pod(app="shop", cpu=3, age=MINUTE))
    world = with_shop(world_with(running, bare_buffer(**OF_SHOP, percentage=50)), 2).run(MINUTE)
    assert world.sizes == {"web": 2}

    assert with_shop(world, 6).run(MINUTE).sizes == {"web": 4}
    assert "nodeName" not in world.api.objects["PodTemplate"][f"default/{STORED}"]["template"]["spec"]


def test_a_built_in_workload_at_zero_gives_its_template():
    idle = manifests.replica_set("shop", 0, pod_template("shop", cpu=3))
    own = bare_buffer(scalableRef={"apiGroup": "apps", "kind": "ReplicaSet", "name": "shop"}, replicas=2)

    assert grown(world_with(group(), idle, own).plan()) == {"web": 2}


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ("app=shop", True),
        ("app==shop,!canary,tier in (a,b),tier,zone!=x", True),
        ("app=shop,tier notin (a)", False),
        ("", False),
        ("app in (shop", False),
    ],
)
def test_a_scale_names_its_pods_in_words(selector, selected):
    scalable = decode_scalable({"kind": "Scale", "status": {"selector": selector}})

    assert (scalable.replicas, matches(scalable.selector, {"app": "shop", "tier": "a"})) == (0, selected)


def scope(operator, *values):
    rule = {"scopeName": "PriorityClass", "operator": operator, "values": values}
    return {"scopeSelector": {"matchExpressions": [rule]}}


@pytest.mark.parametrize(
    ("limit", "counts"),
    [
        (quota({"requests.cpu": "20"}, {"requests.cpu": "7500m"}), [3, 1]),
        (quota({"cpu": "5"}, {"cpu": "9"}), [0, 0]),
        (quota({"count/pods": "2"}), [2, 0]),
        (quota({"cpu": "3"}, scopes=["BestEffort"]), [3, 3]),
        (quota({"cpu": "3"}, **scope("In", "urgent")), [3, 1]),
        (quota({"cpu": "3"}, **scope("DoesNotExist")), [1, 3]),
    ],
)
def test_quotas_lower_the_count_of_the_younger_buffer_first(limit, counts):
    world = world_with(limit, buffer(3, "z")).run(1)
    world.add(buffer(3, "a", priorityClassName="urgent")).run(2)

    assert [status(world, name)["replicas"] for name in "za"] == counts
    assert [status(world, name)["LimitedByQuotas"][0] for name in "za"] == [str(n < 3) for n in counts]


def test_a_huge_count_is_capped_and_costs_a_small_buffer_nothing():
    world = world_with(group(), buffer(2**31 - 1, "huge", cpu=64), buffer(2))

    assert grown(world.plan()) == {"web": 2}
    assert (outcome(world, "huge").pods, codes(world, "huge")) == (
        9998,
        ["buffer-too-large", "no-group-fits"],
    )


def test_a_schedule_has_the_room_there_only_in_its_window():
    world = world_with(group(), scan_interval=10 * MINUTE, scale_down_unneeded_time=0)
    opens = (world.clock.now() // MINUTE + 17) * MINUTE
    line = f"{datetime.fromtimestamp(opens, UTC):%M %H} * * *"
    world.add(buffer(2, annotations={"nodegroups/schedule": line, "nodegroups/duration": "1h"})).run(1)
    assert (codes(world), status(world)["Provisioning"]) == (["outside-schedule"], ("False", "BufferIsEmpty"))

    assert world.run(opens - 1 - world.clock.now()).sizes == {"web": 0}
    assert world.run(3).sizes == world.run(59 * MINUTE).sizes == {"web": 2}
    assert world.run(25 * MINUTE).sizes == {"web": 0}


@pytest.mark.parametrize(
    ("line", "duration"),
    [("at nine", "1h"), ("0 9 * * *", "long"), ("0 9 * * *", "0s"), ("0 9 * * *", None), ("0," * 999, "1h")],
    ids=["line", "duration", "empty", "alone", "long"],
)
def test_a_bad_schedule_buys_nothing_and_shows_in_the_status(line, duration):
    notes = {"nodegroups/schedule": line} | ({"nodegroups/duration": duration} if duration else {})
    world = world_with(group(), buffer(annotations=notes))

    assert (grown(world.plan()), codes(world)) == ({}, ["bad-schedule"])
    ready, *_ = world.api.objects["CapacityBuffer"]["default/spare"]["status"]["conditions"]
    assert (ready["status"], "its schedule cannot be read" in ready["message"]) == ("False", True)


def test_it_pays_its_share_of_a_node_in_use_and_all_of_one_that_it_keeps():
    world = world_with(group(price=1), node("n1", pods(1, cpu=3)), buffer(2, cpu=1))
    world.plan()

    assert (outcome(world).ready, outcome(world).upcoming) == (1, 1)
    assert (outcome(world).hourly_price, outcome(world).estimated) == (1.25, False)


def test_pods_with_claim_templates_need_free_devices():
    claims = {"cpu": 0.1, "resourceClaims": devices.from_templates("gpu")}
    gpus = devices.device_class(), devices.template(), devices.resource_slice("b", devices.gpus(2))
    world = world_with(node("a"), node("b"), *gpus, buffer(3, **claims), max_nodes_total=2)

    assert (world.plan().kept["b"].code, outcome(world).nodes, outcome(world).short) == (
        "kept-for-buffer",
        {"b": 2},
        1,
    )
