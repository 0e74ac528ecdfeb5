"""ProvisioningRequests as a real Kueue makes and reads them, under their real CRD and the chart's role."""

import signal
import time
from contextlib import contextmanager
from datetime import timedelta

import pytest

from autoscaler.sandbox.api import timestamp
from tests.cluster.operated import workers
from tests.cluster.running import Autoscaler
from tests.cluster.test_chart import FAST, apply, as_its_account, pod_of, render
from tests.cluster.workloads import PODS, node_names, pod_template, pods, running, stays, until
from tests.planning.requests import request
from tests.real.kueue import KUEUE, QUEUE, cluster_with_kueue

pytestmark = pytest.mark.real

JOBS = "/apis/batch/v1/namespaces/default/jobs"
WORKLOADS = f"/apis/{KUEUE}/namespaces/default/workloads"
REQUESTS = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests"


@pytest.fixture
def plane():
    with cluster_with_kueue() as plane:
        yield plane


@contextmanager
def cloud(plane, folder):
    """Gives the function that starts an autoscaler."""
    with workers(plane, folder):
        objects = render(replicas=0, extraArgs=FAST | {"enable-provisioning-requests": True})
        apply(plane.client, objects)
        env = {"KUBECONFIG": str(as_its_account(plane.client, plane, objects, folder))}
        yield lambda: Autoscaler(*pod_of(objects)["containers"][0]["args"], env=env)


def submit(api, replicas, **parameters):
    template = pod_template("train", "3", restartPolicy="Never")
    metadata = {
        "name": "train",
        "labels": {"kueue.x-k8s.io/queue-name": QUEUE},
        "annotations": {f"provreq.kueue.x-k8s.io/{name}": value for name, value in parameters.items()},
    }
    spec = {"suspend": True, "parallelism": replicas, "completions": replicas, "template": template}
    api.post(JOBS, {"metadata": metadata, "spec": spec})


def holding(api, path):
    """The reasons of the true conditions of these objects, by type."""
    conditions = (each for item in api.items(path) for each in item.get("status", {}).get("conditions", ()))
    return {each["type"]: each["reason"] for each in conditions if each["status"] == "True"}


def test_a_job_is_queued_provisioned_admitted_and_finished_and_its_nodes_go(plane, tmp_path):
    api = plane.client

    def no_pod_comes_before_the_nodes():
        assert not pods(api) or len(node_names(api)) == 3

    submit(api, 3)
    until(lambda: len(api.items(REQUESTS)), 1, seconds=180)
    stays(lambda: holding(api, WORKLOADS).keys(), {"QuotaReserved"}, seconds=2)
    with cloud(plane, tmp_path) as start:
        with start() as first:
            until(lambda: "CapacityOrdered" in holding(api, REQUESTS))
            first.stop(signal.SIGKILL)
        with start() as second:
            until(lambda: running(api), 3, seconds=180, step=no_pod_comes_before_the_nodes)
            assert holding(api, REQUESTS)["Provisioned"] == "CapacityIsProvisioned"
            assert "Admitted" in holding(api, WORKLOADS)
            stays(lambda: len(node_names(api)), 3, seconds=3)

            for pod in pods(api):
                api.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": {"phase": "Succeeded"}})

            until(lambda: "Finished" in holding(api, WORKLOADS))
            until(lambda: (api.items(REQUESTS), node_names(api)), ([], []), seconds=180)
            assert "level='warning'" not in second.log


def test_a_job_that_can_never_fit_buys_nothing_and_is_retried_and_then_rejected(plane, tmp_path):
    api, attempts = plane.client, set()

    def watch():
        attempts.update(item["metadata"]["name"][-1] for item in api.items(REQUESTS))
        assert not node_names(api)

    with cloud(plane, tmp_path) as start, start():
        submit(api, 2000, ValidUntilSeconds="3")

        until(lambda: [w["spec"]["active"] for w in api.items(WORKLOADS)], [False], seconds=180, step=watch)

    assert attempts == {"1", "2"}


def test_an_old_booking_expires_and_a_week_old_request_is_deleted(plane, tmp_path):
    api = plane.client
    for name, age in (("booked", timedelta(minutes=11)), ("old", timedelta(days=8))):
        *_, manifest = request(name, 1)
        api.post(REQUESTS, manifest)
        since = timestamp(time.time() - age.total_seconds())
        provisioned = {"type": "Provisioned", "status": "True", "reason": "CapacityIsFound", "message": ""}
        api.patch(
            f"{REQUESTS}/{name}/status",
            {"status": {"conditions": [provisioned | {"lastTransitionTime": since}]}},
        )

    with cloud(plane, tmp_path) as start, start():
        until(lambda: [item["metadata"]["name"] for item in api.items(REQUESTS)], ["booked"])
        until(lambda: holding(api, REQUESTS).get("BookingExpired"), "CapacityReservationTimeExpired")
