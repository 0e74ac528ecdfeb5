"""CapacityBuffers on a real API server, with the chart's role.

With the Cluster Autoscaler's `apis/config/crd` in `AUTOSCALER_CRDS`, its own CRD validates what we write.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
import ryaml

from nodegroups import Conflict
from tests.cli.conftest import cli  # noqa: F401
from tests.cluster.control_plane import DEFINITIONS
from tests.cluster.operated import workers
from tests.cluster.running import Autoscaler
from tests.cluster.test_chart import FAST, apply, as_its_account, pod_of, render
from tests.cluster.workloads import define, node_names, pod_template, running, stays, until, workload

CORE = "/api/v1/namespaces/default"
BUFFERS = "/apis/autoscaling.x-k8s.io/v1beta1/namespaces/default/capacitybuffers"
SHOPS = "/apis/example.com/v1/namespaces/default/shops"
FLAGS = {"capacity-buffer-controller-enabled": True, "capacity-buffer-pod-injection-enabled": True}
SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}


@pytest.fixture
def buffers(api):
    if folder := os.environ.get("AUTOSCALER_CRDS"):
        with suppress(Conflict):
            api.post(
                DEFINITIONS,
                ryaml.loads(Path(folder, "autoscaling.x-k8s.io_capacitybuffers.yaml").read_text()),
            )
    define(api, "autoscaling.x-k8s.io", "v1beta1", "CapacityBuffer", {"status": {}})
    define(api, "example.com", "v1", "Shop", {"scale": SCALE})

    def create(name, annotations=None, **spec):
        head = {"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer"}
        api.post(BUFFERS, head | {"metadata": {"name": name, "annotations": annotations}, "spec": spec})

    yield create
    for collection in (BUFFERS, SHOPS, f"{CORE}/podtemplates"):
        api.delete(collection)


def statuses(api):
    """By name: the replicas, the stored template's generation, and the reason of `Provisioning`."""
    found = {each["metadata"]["name"]: each.get("status", {}) for each in api.items(BUFFERS)}
    return {
        name: (
            status.get("replicas"),
            status.get("podTemplateGeneration"),
            next((c["reason"] for c in status.get("conditions", ()) if c["type"] == "Provisioning"), None),
        )
        for name, status in found.items()
    }


def test_buffers_of_each_kind_get_their_room_and_their_status(api, control_plane, tmp_path, buffers, cli):  # noqa: F811
    objects = render(replicas=0, extraArgs=FAST | FLAGS)
    with workers(control_plane, tmp_path, size=1):
        apply(api, objects)
        workload(api, "web", 1, cpu="100m", kind="deployments")
        api.post(
            f"{CORE}/podtemplates", {"metadata": {"name": "large"}, "template": pod_template("large", 3)}
        )
        shop = {"spec": {"replicas": 4}, "status": {"replicas": 4, "selector": "app in (web)"}}
        api.post(SHOPS, {"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "one"}} | shop)
        until(lambda: running(api), 1)
        buffers("template", podTemplateRef={"name": "large"}, replicas=2)
        buffers(
            "built-in", scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "web"}, percentage=1
        )
        buffers(
            "custom", scalableRef={"apiGroup": "example.com", "kind": "Shop", "name": "one"}, percentage=50
        )
        buffers("odd", scalableRef={"apiGroup": "../..", "kind": "Shop", "name": "a?b"}, replicas=1)
        buffers("typo", {"nodegroups/schedule": "soon"}, podTemplateRef={"name": "large"}, replicas=9)
        kubeconfig = as_its_account(api, control_plane, objects, tmp_path)

        with Autoscaler(
            *pod_of(objects)["containers"][0]["args"], env={"KUBECONFIG": str(kubeconfig)}
        ) as loop:
            counts = {"template": 2, "built-in": 1, "custom": 2}
            expected = {name: (count, 1, "FakePodsInjected") for name, count in counts.items()}
            expected |= dict.fromkeys(("odd", "typo"), (None, None, "NotReadyForProvisioning"))
            until(lambda: (statuses(api), len(node_names(api))), (expected, 2))
            until(lambda: "2 of 2 pods have room" in json.dumps(api.get(f"{BUFFERS}/template")))

            def versions():
                written = (*api.items(BUFFERS), *api.items(f"{CORE}/podtemplates"))
                return [each["metadata"]["resourceVersion"] for each in written], len(node_names(api))

            stays(versions, versions())
            asked = cli(
                "explain", "cb/custom", f"--kubeconfig={kubeconfig}", *(f"--{flag}" for flag in FLAGS)
            )
            assert "2 pods, 2 with room now" in asked.out

            api.delete(f"{BUFFERS}/template")
            until(lambda: len(node_names(api)), 1)
            assert "level='warning'" not in loop.log
        assert not [each for each in api.items("/api/v1/events") if ":" in each["involvedObject"]["name"]]
