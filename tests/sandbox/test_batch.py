"""Scenarios with devices, gangs, provisioning requests, buffers and quotas."""

import pytest

from autoscaler.cli.scenario_settings import read_settings
from autoscaler.sandbox.player import play
from autoscaler.sandbox.scenario.reader import read_scenario
from tests.planning import gangs
from tests.sandbox.conftest import WEB
from tests.scheduling import devices as d

GPUS = WEB | {"cpu": 32, "devices": f"driver={d.DRIVER} count=2 model=big"}
APP = {"name": "app", "cpu": 3, "replicas": 1}
JOB = {"name": "job", "cpu": 3, "pods": 4, "runTime": "2m"}
QUEUED = JOB | {"provisioningClass": "best-effort-atomic-scale-up"}
REQUESTS = "--enable-provisioning-requests"
BUFFERS = "--capacity-buffer-controller-enabled", "--capacity-buffer-pod-injection-enabled"


def custom(kind, version, spec, **meta):
    head = {"apiVersion": f"autoscaling.x-k8s.io/{version}", "kind": kind}
    return head | {"metadata": {"name": "it", **meta}, "spec": spec}


def buffer(kind="Deployment", name="app", **spec):
    return custom(
        "CapacityBuffer", "v1beta1", {"scalableRef": {"apiGroup": "apps", "kind": kind, "name": name}, **spec}
    )


def quota(nodes, **meta):
    return custom("CapacityQuota", "v1alpha1", {"limits": {"resources": {"nodes": nodes}}}, **meta)


def claiming(model="big", **entry):
    selector = f'device.attributes["{d.DRIVER}"].model == "{model}"'
    return {"name": "app", "devices": {"class": d.DRIVER, "selector": selector}, **entry}


@pytest.mark.parametrize(("model", "nodes", "waiting"), [("big", 3, 0), ("small", 0, 5)])
def test_pods_take_the_devices_that_they_select(simulate, model, nodes, waiting):
    run = simulate(duration="3m", groups=[GPUS], workloads=[claiming(model, replicas=5)])

    assert (run["launches"], run["stillWaiting"]) == (nodes, waiting)
    assert ('model == "small"' in run["notes"]) == bool(waiting)


@pytest.mark.slow
def test_a_pod_that_ends_frees_its_devices_for_the_next(simulate):
    job = claiming(pods=4, runTime="2m")

    run = simulate(duration="6m", groups=[GPUS | {"maxSize": 1, "driverTime": "30s"}], jobs=[job])

    assert run["waitSeconds"] == pytest.approx(2 * 80 + 2 * 200, abs=5)
    assert run["stillWaiting"] == 0


@pytest.mark.parametrize(
    ("job", "most", "launches", "waiting"),
    [
        pytest.param(JOB, 3, 3, 0, id="an ordinary job makes do"),
        pytest.param(JOB | {"gang": True}, 3, 0, 4, id="a gang that cannot be whole buys nothing"),
        pytest.param(JOB | {"gang": True}, 4, 4, 0, id="one that can does"),
        pytest.param(JOB | {"gang": True, "parallelism": 3}, 3, 3, 0, id="its last pod may run alone"),
        pytest.param(QUEUED, 3, 0, 4, id="a request that cannot be met buys nothing"),
        pytest.param(QUEUED, 4, 4, 0, id="one that can does"),
        pytest.param(QUEUED | {"gang": True}, 4, 4, 0, id="for a gang too"),
        pytest.param(JOB | {"provisioningClass": "check-capacity"}, 4, 0, 4, id="a check never buys"),
    ],
)
def test_all_or_nothing(simulate, job, most, launches, waiting):
    run = simulate(REQUESTS, duration="6m", groups=[WEB | {"maxSize": most}], jobs=[job])

    assert (run["launches"], run["stillWaiting"]) == (launches, waiting)
    assert run["podsWaited"] == job.get("parallelism", 4)


@pytest.mark.slow
@pytest.mark.parametrize("job", [JOB | {"gang": True}, QUEUED], ids=["gang", "queued"])
def test_each_run_of_a_job_is_bought_for_and_its_nodes_go(simulate, job):
    run = simulate(REQUESTS, jobs=[job | {"every": "30m"}])

    assert (run["launches"], run["podsWaited"], run["groups"][0]["nodesAtEnd"]) == (8, 8, 0)


@pytest.mark.slow
def test_a_request_that_has_failed_is_made_again(simulate):
    job = QUEUED | {"annotations": {"provreq.kueue.x-k8s.io/ValidUntilSeconds": "30"}, "pods": 1}

    run = simulate(REQUESTS, duration="10m", groups=[WEB | {"maxSize": 0}], jobs=[job])
    late = simulate(
        REQUESTS,
        duration="10m",
        jobs=[job | {"at": "1s"}],
        groups=[WEB | {"size": 1, "maxSize": 1}],
        workloads=[APP | {"replicas": {"0h": 1, "1m": 0}}],
    )

    assert run["stillWaiting"] == 1
    assert late["longestWaitSeconds"] == pytest.approx(30 + 60, abs=2)


@pytest.mark.parametrize(
    ("manifest", "flags", "launches", "note"),
    [
        (buffer(replicas=2), BUFFERS, 5, ""),
        (buffer(replicas=2), (), 3, "CapacityBuffers have no effect without --capacity-buffer-"),
        (buffer(name="typo", replicas=2), BUFFERS, 3, "Deployment default/typo does not exist"),
        (quota(2), ["--capacity-quotas-enabled"], 2, ""),
        (quota(2, namespace="stray"), ["--capacity-quotas-enabled"], 2, ""),
        (quota(2), (), 3, "CapacityQuotas have no effect without --capacity-quotas-enabled"),
    ],
)
def test_buffers_and_quotas_hold_with_their_flags(simulate, manifest, flags, launches, note):
    run = simulate(*flags, duration="2m", manifests=[manifest], workloads=[APP | {"replicas": 3}])

    assert run["launches"] == launches
    assert note in run["notes"] if note else not run["notes"]


@pytest.mark.parametrize(
    ("job", "note"),
    [
        (QUEUED, f"default: a job with a provisioningClass never starts without {REQUESTS}"),
        (JOB | {"spec": {"resourceClaims": d.from_templates("typo")}}, "default/typo"),
        (JOB | {"gang": True, "cpu": 5}, "default/job has no room: Volcano PodGroup default/job"),
        (JOB | {"annotations": {gangs.ANNOTATION: "typo"}}, "waits for Volcano PodGroup default/typo"),
    ],
)
def test_what_a_job_waits_for_in_vain_is_named(simulate, job, note):
    run = simulate(duration="1m", jobs=[job])

    assert note in run["notes"]
    assert (run["stillWaiting"], run["launches"]) == (4, 0)


def test_included_objects_with_no_namespace_are_in_default(simulate):
    given = [d.template(), gangs.volcano_group("all", 4)]
    bare = [each | {"metadata": {"name": each["metadata"]["name"]}} for each in given]
    job = JOB | {
        "annotations": {gangs.ANNOTATION: "all"},
        "spec": {"resourceClaims": d.from_templates("gpu")},
    }

    run = simulate(duration="2m", groups=[GPUS], manifests=[d.device_class(), *bare], jobs=[job])

    assert (run["launches"], run["stillWaiting"], run["notes"]) == (2, 0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        pytest.param({"manifests": [buffer(percentage=100)]}, id="buffer"),
        pytest.param({"jobs": [JOB | {"gang": True, "pods": 9}]}, id="gang"),
        pytest.param({"jobs": [QUEUED | {"pods": 9}]}, id="request"),
    ],
)
def test_skipping_quiet_time_buys_the_same(scenario, keys):
    load = [APP | {"replicas": {"0h": 2, "5m": 2, "5m1s": 3, "9m": 0}}]
    day, (only,) = read_scenario(
        scenario(duration="20m", workloads=load, **keys), read_settings, [REQUESTS, *BUFFERS]
    )

    quick, slow = (play(day, only.settings, skip=skip) for skip in (True, False))

    # A buffer's workload is read every 15s, at other moments if time is skipped.
    assert quick.node_hours == pytest.approx(slow.node_hours, abs=60 / 3600)
    assert (quick.launches, quick.waits) == (slow.launches, slow.waits)
    assert quick.cloud_calls < slow.cloud_calls / 2
