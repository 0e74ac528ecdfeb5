"""A sole replica's successor is Ready before it goes."""

import pytest

from autoscaler.cluster import keys
from autoscaler.cluster.deployments import RESTART, RESTARTED_AT
from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.planning.settings import Config, Pool
from autoscaler.sandbox import manifests
from nodegroups import Denied, OutcomeUnknown
from tests.builders import HOUR, MINUTE, World, apart, budget, node, pod, pod_template, spread
from tests.control.scene import is_untouched, record_evictions, undone
from tests.scheduling import devices

KEY = "default/app"


def scene(*things, replicas=1, spec=(), pod_spec=(), sole="Evict", on=True, **flags):
    """The Deployment `app` runs on `n1`, which is to be removed. A pod takes 20 s to start."""
    pool = Pool(name="web", groups=("web",), policy="ScaleDown", sole_replicas=sole)
    flags = {"scale_down_unneeded_time": 0, "config": Config(version=1, pools=(pool,))} | flags
    world = World(node("n1", labels={keys.ZONE: "a"}), *things, start_successors_first=on, **flags)
    template = pod_template("app", cpu=0.5, **dict(pod_spec))
    world.add(manifests.deployment("app", replicas, template, **dict(spec)))
    for _ in range(2):
        world.settle_cluster()
    world.add(node("host", group=None, labels={keys.ZONE: "a"}))
    world.kubelets.start_time = 20
    world.available = []
    world.watchers.append(lambda: world.available.append(world.api.headcount(is_app)[1]))
    return world


def is_app(pod):
    return pod.labels["app"] == "app"


def restarts(world):
    return world.api.objects["Deployment"][KEY]["metadata"].get("generation", 0)


def remarks(world):
    return [str(note.reason) for note in world.told(Act.EVICT) if note.reason]


def claim(mode):
    spec = {"accessModes": [mode], "volumeName": "data"}
    bound = manifests.api_object("PersistentVolumeClaim", "data", spec) | {"status": {"phase": "Bound"}}
    bound["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return [bound, {"kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": {}}]


MOUNTS = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


@pytest.mark.parametrize(
    ("things", "pod_spec"),
    [
        pytest.param([], {}, id="plain"),
        pytest.param([budget("app", minAvailable=1)], {}, id="its budget allows none"),
        pytest.param(claim("ReadWriteMany"), MOUNTS, id="a shared volume"),
        pytest.param([], apart("app"), id="one for each node"),
    ],
)
def test_the_old_pod_goes_only_once_its_successor_is_ready(things, pod_spec):
    world = scene(things, pod_spec=pod_spec)
    tries = record_evictions(world)

    assert world.run(MINUTE).deleted == ["n1"]
    assert (min(world.available), restarts(world), tries) == (1, 1, [])
    assert [note.reason for note in world.told(Act.EVICT)] == [reasons.SuccessorFirst(KEY)]


@pytest.mark.parametrize("how", [{"on": False}, {"replicas": 2}], ids=["switched off", "two replicas"])
def test_other_pods_are_evicted_as_ever(how):
    world = scene(**how).run(MINUTE)

    assert (world.deleted, restarts(world), remarks(world)) == (["n1"], 0, [])


TOGETHER = {"affinity": {"podAffinity": apart("app")["affinity"]["podAntiAffinity"]}}
CANNOT = [
    pytest.param({"pod_spec": TOGETHER}, [], "holds pods like itself", id="affinity to itself"),
    pytest.param({"spec": {"strategy": {"type": "Recreate"}}}, [], "Recreate", id="Recreate"),
    pytest.param({"spec": {"paused": True}}, [], "paused", id="paused"),
    pytest.param({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}, [], "maxUnav", id="1"),
    pytest.param({"spec": {"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}}, [], "maxUnav", id="no surge"),
    pytest.param({"pod_spec": MOUNTS}, claim("ReadWriteOnce"), "claim default/data", id="ReadWriteOnce"),
    pytest.param({"pod_spec": apart("app", keys.ZONE)}, [], keys.ZONE, id="one for each zone"),
    pytest.param({"pod_spec": spread("app")}, [], keys.ZONE, id="spread"),
]


@pytest.mark.parametrize(("how", "things", "why"), CANNOT)
def test_where_it_cannot_work_the_pod_is_evicted_and_the_note_says_why(how, things, why):
    world = scene(things, **how).run(30)

    assert (world.deleted, restarts(world)) == (["n1"], 0)
    assert [why in each for each in remarks(world)] == [True]


@pytest.mark.parametrize(("how", "things", "why"), CANNOT)
def test_or_else_the_pool_keeps_it(how, things, why):
    kept = scene(things, sole="Keep", **how).plan().kept["n1"]

    assert isinstance(kept, reasons.CannotStartFirst)
    assert why in kept.why


def test_a_named_resource_claim_would_hold_the_successor_to_the_old_node():
    slices = [devices.resource_slice(name, devices.gpus(2)) for name in ("n1", "host")]
    world = scene(sole="Keep", pod_spec={"resourceClaims": devices.naming("c")})
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    (app,) = world.api.objects["Pod"].values()
    world.api.put(app | {"spec": app["spec"] | {"nodeName": "n1"}, "status": running})
    held = devices.claim("c", has=["gpu-0"], on="n1", pods=[app["metadata"]["name"]])

    kept = world.add(devices.device_class(), slices, held).plan().kept["n1"]

    assert "resource claim default/c" in kept.why


@pytest.mark.parametrize("owner", ["StatefulSet", "ReplicaSet"])
def test_only_a_deployment_can_start_a_successor_first(owner):
    world = scene(sole="Keep")
    world.bind("n1", pod("db", owner=owner, cpu=0.1))

    assert f"belongs to a {owner}" in str(world.plan().kept["n1"])


def test_a_budget_holds_a_sole_replica_that_would_be_evicted():
    world = scene(budget("app", minAvailable=1), spec={"paused": True})

    assert isinstance(world.plan().kept["n1"], reasons.BudgetExhausted)


def refuse_the_patch(world):
    def restart(*_):
        raise Denied("deployments.apps is forbidden")

    world.api.restart = restart


def exceed_the_quota(world):
    def restart(deployment, _, record):
        failure = {"type": "ReplicaFailure", "status": "True", "message": "forbidden: exceeded quota"}
        world.api.edit("Deployment", KEY, lambda m: m["status"]["conditions"].append(failure))

    world.api.restart = restart


@pytest.mark.parametrize("trouble", [refuse_the_patch, exceed_the_quota])
@pytest.mark.parametrize("sole", ["Evict", "Keep"])
@pytest.mark.slow
def test_what_only_a_try_shows_is_the_pools_choice_too(trouble, sole):
    world = scene(sole=sole)
    trouble(world)
    world.run(5 * MINUTE)

    if sole == "Evict":
        assert (world.deleted, ["forbidden" in each for each in remarks(world)][-1]) == (["n1"], True)
    else:
        assert (is_untouched(world), min(world.available), len(world.told(Act.TAINT))) == (True, 1, 1)
        assert "forbidden" in str(world.loop.plan.kept["n1"])


@pytest.mark.slow
def test_a_successor_that_never_starts_calls_the_move_off_for_good():
    world = scene(spec={"progressDeadlineSeconds": 60})
    world.kubelets.start_time = 100 * HOUR

    assert isinstance(undone(world), reasons.SuccessorLate)
    world.run(HOUR)
    assert (is_untouched(world), min(world.available), restarts(world)) == (True, 1, 1)
    assert isinstance(world.loop.plan.kept["n1"], reasons.AwaitsRollout)


def refuse_its_pods(manifest):
    message = 'pods "app-1" is forbidden: violates PodSecurity "restricted:latest"'
    manifest["status"]["conditions"].append({"type": "ReplicaFailure", "status": "True", "message": message})


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(refuse_its_pods, id="admission refuses its pods"),
        pytest.param(lambda manifest: manifest["spec"].update(paused=True), id="paused"),
        pytest.param(lambda manifest: manifest["spec"].update(replicas=2), id="scaled up"),
    ],
)
@pytest.mark.slow
def test_the_only_pod_that_works_is_not_evicted_while_our_restart_gives_no_other(change):
    world = scene(spec={"progressDeadlineSeconds": 60})
    world.kubelets.start_time = 100 * HOUR
    world.run_until(lambda: restarts(world), step=0.25)
    world.api.edit("Deployment", KEY, change)
    world.run(20 * MINUTE)

    assert (world.deleted, min(world.available)) == ([], 1)
    assert isinstance(world.loop.plan.kept["n1"], reasons.AwaitsRollout)


def test_a_deployment_that_is_deleted_in_mid_move_does_not_call_the_drain_off():
    world = scene(sole="Keep")
    world.run_until(lambda: restarts(world), step=0.25)
    world.run(2).api.delete("Deployment", KEY)
    world.run(3)
    for key in list(world.api.objects["ReplicaSet"]):  # as the garbage collector does
        world.api.delete("ReplicaSet", key)
    for each in filter(is_app, list(world.api.truth.pods.values())):
        world.api.terminate(each, 1)

    assert (world.run(30).deleted, world.told(Act.UNDO)) == (["n1"], [])


def test_a_successor_that_finds_no_node_calls_the_move_off():
    world = scene()
    restart = world.api.restart
    world.api.restart = lambda *call: (world.edit_node("host", unschedulable=True), restart(*call))
    world.cloud.resize = lambda *_: None

    assert isinstance(undone(world), reasons.Stranded)
    assert min(world.available) == 1


@pytest.mark.parametrize("after", [0, 10, 21])
@pytest.mark.slow
def test_a_crash_does_not_restart_it_twice(after):
    world = scene()
    world.run_until(lambda: restarts(world), step=0.25)
    world.run(after).crash()

    assert world.run(6 * MINUTE).deleted == ["n1"]
    assert (min(world.available), restarts(world)) == (1, 1)


@pytest.mark.parametrize("landed", [True, False])
def test_nor_does_a_lost_reply(landed):
    world = scene()
    restart = world.api.restart

    def lose_the_reply(*call):
        world.api.restart = restart
        if landed:
            restart(*call)
        raise OutcomeUnknown("timed out")

    world.api.restart = lose_the_reply

    assert world.run(MINUTE).deleted == ["n1"]
    assert (min(world.available), restarts(world), len(world.told(Act.EVICT))) == (1, 1, 1)


@pytest.mark.slow
def test_a_restart_that_is_undone_is_tried_once_more_and_no_further():
    world = scene(sole="Keep", spec={"progressDeadlineSeconds": 30})

    def revert(manifest):
        was_restarted = manifest["spec"]["template"]["metadata"]["annotations"].pop(RESTARTED_AT, None)
        return bool(manifest["metadata"].get("annotations", {}).pop(RESTART, None) or was_restarted)

    def revert_once_seen():
        if restarts(world) and world.loop.snapshot.deployments[KEY].generation == restarts(world):
            world.api.edit("Deployment", KEY, revert)

    world.watchers.append(revert_once_seen)

    assert isinstance(world.run(20 * MINUTE).loop.plan.kept["n1"], reasons.RestartedLately)
    assert restarts(world) == 1
    assert "2 restarts did not move it" in str(world.run(HOUR).loop.plan.kept["n1"])
    assert (restarts(world), min(world.available)) == (2, 1)


def test_the_stored_record_of_version_1_holds_a_restart_back():
    world = scene()
    uid, now = world.api.truth.nodes["n1"].uid, world.clock.now()
    record = f'{{"version":1,"node":"{uid}","at":{now},"tries":1}}'
    world.api.edit("Deployment", KEY, lambda m: m["metadata"].update(annotations={RESTART: record}))

    assert world.plan().kept["n1"] == reasons.RestartedLately(KEY)


@pytest.mark.parametrize("record", ["", "{", '{"version":2}', "[" * 5000])
def test_a_record_that_cannot_be_read_counts_as_none(record):
    world = scene()
    world.api.edit("Deployment", KEY, lambda m: m["metadata"].update(annotations={RESTART: record}))

    assert (world.run(40).deleted, min(world.available)) == (["n1"], 1)


def test_the_old_pod_gets_no_longer_to_end_than_an_evicted_one():
    world = scene(pod_spec={"terminationGracePeriodSeconds": 3600}, max_graceful_termination_sec=20)
    world.kubelets.shutdown_time = 3600

    assert (world.run(MINUTE).deleted, min(world.available)) == (["n1"], 1)


def test_it_holds_for_a_node_that_retires_but_not_under_notice():
    retired, noticed = (scene(scale_down_unneeded_time=HOUR, handle_interruptions=True) for _ in range(2))
    retired.edit_node("n1", annotations={keys.RETIRE: "true"})
    noticed.edit_node("n1", taints=[{"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"}])

    assert (retired.run(MINUTE).deleted, restarts(retired), min(retired.available)) == (["n1"], 1, 1)
    assert (noticed.run(MINUTE).api.pods_on("n1"), restarts(noticed)) == ([], 0)


def test_the_old_pod_needs_no_room_once_its_successor_has_some():
    world = World(node("n1"), start_successors_first=True)
    world.add(manifests.deployment("app", 1, pod_template("app", cpu=3)))
    world.run(10).kubelets.start_time = 40
    world.edit_node("n1", annotations={keys.RETIRE: "true"})

    assert (world.run(5 * MINUTE).deleted, world.launches, restarts(world)) == (["n1"], {"web": 1}, 1)
