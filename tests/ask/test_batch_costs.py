"""Gangs, devices, buffers and requests in `plan --savings` and `plan --add`."""

import pytest

from tests.ask.objects import budget, grown, node, pod, workload
from tests.ask.test_devices import dump, gpu_node, training
from tests.ask.test_headroom import FLAGS as BUFFERS
from tests.ask.test_savings import costs, hourly, steps  # noqa: F401
from tests.planning import gangs
from tests.planning.buffers import bare_buffer, buffer
from tests.planning.requests import request
from tests.planning.test_volcano_jobs import job as volcano_job
from tests.scheduling import devices as d

pytestmark = pytest.mark.slow

THREE = [node(f"n{n}") for n in range(3)]
FULL = [node("n"), pod("shop-1", "n", cpu=3)]
GPU_PRICES = "groups: {gpu: 1, other: 2, web: 0.1}"
CLAIMS = {"resourceClaims": d.from_templates("gpu")}


@pytest.fixture
def savings(steps):  # noqa: F811
    return steps


@pytest.fixture
def add(ask, save):
    def run(manifests, *flags, to=FULL):
        return ask(to, "plan", "--add", save(*manifests, name="add.json"), *flags)

    return run


def gang(members, minimum):
    pods = [pod(f"train-{n}", cpu=3, annotations={gangs.ANNOTATION: "train"}) for n in range(members)]
    return [gangs.volcano_group("train", minimum), *pods]


def job(pods, metadata=(), **spec):
    manifest = workload("Job", "train", parallelism=pods, pods={"cpu": 3, **spec})
    manifest["spec"]["template"]["metadata"] |= dict(metadata)
    return manifest


@pytest.mark.parametrize(
    ("waiting", "most", "left"),
    [
        pytest.param(gang(4, 4), 3, 0, id="a gang that can never start holds no node"),
        pytest.param([*gang(4, 4), pod("web-1", cpu=3)], 3, 1, id="and leaves the room to others"),
        pytest.param(gang(4, 2), 3, 3, id="members beyond a minimum that fits take room"),
        pytest.param(gang(4, 4), 4, 3, id="a gang that buys the rest keeps its nodes"),
    ],
)
def test_savings_keep_the_nodes_that_the_plan_keeps_for_a_gang(savings, waiting, most, left):
    assert hourly(savings([THREE, waiting], f"--nodes=0:{most}:web"))[:4] == [3, left, left, left]


def sharing(name, on):
    held = d.claim(name, has=["gpu-0"], on=on, pods=[f"{name}-0", f"{name}-1"])
    return [held, *(pod(f"{name}-{n}", on, cpu=0.1, resourceClaims=d.naming(name)) for n in range(2))]


@pytest.mark.parametrize(
    ("things", "bound"),
    [
        pytest.param([gpu_node("g", 1), training("a-0", "g")], 1, id="every device is claimed"),
        pytest.param([gpu_node("g", 2), training("a-0", "g")], 0.5, id="half of them are"),
        pytest.param([gpu_node("g", 2), sharing("a", "g")], 0.5, id="a shared claim counts once"),
        pytest.param([gpu_node("g", 1), training("a-0", "g"), [node("w")]], 1, id="a node without has none"),
        pytest.param(
            [gpu_node("g", 1), training("a-0", "g"), gpu_node("h", 4, "other")],
            0.5,
            id="another group has them for less",
        ),
    ],
)
def test_the_bound_has_room_for_claimed_devices(savings, things, bound):
    assert hourly(savings(dump(*things), prices=GPU_PRICES))[-1] == pytest.approx(bound)


def test_the_bound_counts_what_a_pod_has_and_not_what_its_template_now_asks(savings):
    found = savings(dump(gpu_node("g", 2), training("a-0", "g"), count=2), prices=GPU_PRICES)

    assert hourly(found)[-1] == pytest.approx(0.5)


def test_the_bound_has_room_for_a_buffers_devices(savings):
    found = savings(dump(gpu_node("g", 4), buffer(3, cpu=0.1, **CLAIMS)), *BUFFERS, prices=GPU_PRICES)

    assert hourly(found)[-1] == pytest.approx(0.75)


def test_a_buffer_is_in_the_bound_and_is_named_with_its_cost(savings):
    found = savings([THREE, buffer(2)], *BUFFERS)

    assert hourly(found) == [3, 2, 2, 2, 1.5]
    assert costs(found["scale-down"]) == costs(found["any-type"]) == {"CapacityBuffer default/spare": 2}
    assert found["scale-down"]["blockers"][0]["reason"]["remedy"].startswith("Shrink or delete")


def test_a_buffer_is_charged_for_a_node_whose_pods_need_its_room(savings):
    busy = [node("a"), pod("a-1", "a", cpu=2.5), node("b"), pod("b-1", "b", cpu=1.5)]

    found = savings([busy, buffer(1, cpu=1.5)], *BUFFERS)

    assert costs(found["scale-down"]) == {"CapacityBuffer default/spare": 1}


def test_a_buffer_is_not_charged_for_a_node_that_could_go_in_spite_of_it(savings):
    busy = [node("a"), pod("a-1", "a"), budget("a"), node("b"), pod("b-1", "b", cpu=2.5)]

    found = savings([busy, buffer(1, cpu=0.1)], *BUFFERS)

    assert costs(found["scale-down"]) == {"disruption budget default/a": 1}


def test_savings_say_that_a_requests_room_is_not_in_the_bound(savings):
    found = savings([THREE, request("train", 2)], "--enable-provisioning-requests")

    assert "ProvisioningRequest default/train, and the bound does not" in str(found["all"]["assumptions"])


@pytest.mark.parametrize(
    "manifests",
    [
        pytest.param([gangs.pod_group("g", 4), job(4, {"labels": {gangs.LABEL: "g"}})], id="coscheduling"),
        pytest.param(
            [gangs.volcano_group("g", 4), job(4, {"annotations": {gangs.ANNOTATION: "g"}})], id="Volcano"
        ),
        pytest.param([gangs.native_group("g", 4), job(4, schedulingGroup={"podGroupName": "g"})], id="1.36"),
        pytest.param(
            [gangs.workload("g", a=4), job(4, workloadRef={"name": "g", "podGroup": "a"})], id="1.35"
        ),
    ],
)
def test_an_added_gang_buys_all_or_nothing(add, manifests):
    short, whole = add(manifests, "--nodes=0:4:web"), add(manifests, "--nodes=0:5:web")

    assert (grown(short), short["added"]["unplaced"]) == ({}, 4)
    assert (grown(whole), whole["added"]["unplaced"]) == ({"web": 4}, 0)
    assert "passes over" not in str(short["assumptions"])


def test_an_added_gang_queues_behind_those_that_wait(add):
    waiting, added = gang(2, 2), gangs.pod_group("g", 2)
    waiting[0]["metadata"]["creationTimestamp"] = "2024-05-01T08:00:00Z"
    added["metadata"] = {"name": "g"}
    own = job(2, {"labels": {gangs.LABEL: "g"}}) | {"metadata": {"name": "next"}}

    assert add([added, own], "--nodes=0:3:web", to=[FULL, waiting])["added"]["unplaced"] == 2


def test_an_added_queue_holds_its_gang_unless_the_cluster_has_that_queue(add):
    own = job(2, {"annotations": {gangs.ANNOTATION: "g"}})
    manifests = [gangs.queue(capability={"cpu": 3}), gangs.volcano_group("g", 2), own]

    new, known = add(manifests), add(manifests, to=[FULL, gangs.queue()])

    assert (grown(new), grown(known)) == ({}, {"web": 2})
    assert "Queue default exists already; --add leaves it as it is." in known["assumptions"]


def test_a_workload_may_bring_its_device_class(add):
    assert grown(add(dump(job(2, **CLAIMS)), to=gpu_node("g", 1))) == {"gpu": 1}


def test_a_workload_may_bring_its_buffer(add):
    spare = bare_buffer(scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "a"}, percentage=50)

    plan = add([workload("Deployment", "a", replicas=2, pods={"cpu": 3}), spare], *BUFFERS)

    assert plan["added"]["nodes"] == 3


def test_a_workload_may_bring_the_request_that_it_consumes(add):
    consumers = job(2, {"annotations": {"autoscaling.x-k8s.io/consume-provisioning-request": "train"}})

    plan = add([request("train", 2), consumers], "--enable-provisioning-requests")

    assert (grown(plan), plan["added"]["unplaced"]) == ({"web": 2}, 0)


def test_a_volcano_job_is_told_apart_from_a_job(add, cli, save):
    theirs, _ = volcano_job(2)

    alone = cli("plan", "-f", save(FULL), "--add", save(theirs, name="alone.json"))

    assert "For a Volcano Job, give a Job for each of its tasks" in alone.refusal
    assert "--add passes over Job.batch.volcano.sh." in add([theirs, job(1)])["assumptions"]
