"""Builders of nodes and workloads in the namespace `default`, and pollers of what becomes of them."""

import time
from contextlib import suppress

from nodegroups import Conflict
from nodegroups.kube import NotFound
from tests.cluster.control_plane import DEFINITIONS

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"
APPS = "/apis/apps/v1/namespaces/default"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def until(look, expected=True, seconds=60, *, step=None):
    """Wait for `look()` to equal `expected`. `step` is called before each look."""
    deadline = time.monotonic() + seconds
    while (seen := _look(look, step)) != expected:
        assert time.monotonic() < deadline, f"expected {expected!r}, saw {seen!r} after {seconds} s"
        time.sleep(min(0.1, seconds / 500))


def stays(look, expected=True, seconds=5, *, step=None):
    """Check that `look()` equals `expected` all the while."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        seen = _look(look, step)
        assert seen == expected, f"expected {expected!r} to hold, saw {seen!r}"
        time.sleep(min(0.1, seconds / 100))


def _look(look, step):
    if step:
        step()
    return look()


def pod_template(app, cpu="100m", memory="128Mi", *, gpu=0, annotations=None, **spec):
    resources = {"requests": {"cpu": str(cpu), "memory": memory}}
    if gpu:
        resources["limits"] = {"nvidia.com/gpu": str(gpu)}
    return {
        "metadata": {"labels": {"app": app}, "annotations": annotations or {}},
        "spec": {"containers": [{"name": "main", "image": "pause", "resources": resources}], **spec},
    }


def pod(api, name, *args, **settings):
    """A pod with no controller. Further arguments are those of `pod_template`."""
    body = pod_template(name, *args, **settings)
    body["metadata"]["name"] = name
    return api.post(PODS, body)


def workload(api, name, replicas, *args, kind="replicasets", **settings):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, *args, **settings)}
    if replicas is not None:
        spec["replicas"] = replicas
    return api.post(f"{APPS}/{kind}", {"metadata": {"name": name}, "spec": spec})


def daemon(api, name="agent", *args, **settings):
    defaults = {"priorityClassName": "system-node-critical", "tolerations": [{"operator": "Exists"}]}
    return workload(api, name, None, *args, kind="daemonsets", **defaults | settings)


def resize(api, name, replicas, kind="replicasets"):
    api.patch(f"{APPS}/{kind}/{name}", {"spec": {"replicas": replicas}})


def budget(api, app, **spec):
    body = {"metadata": {"name": app}, "spec": {"selector": {"matchLabels": {"app": app}}, **spec}}
    return api.post("/apis/policy/v1/namespaces/default/poddisruptionbudgets", body)


def node(api, name, cpu=4, memory="16Gi", *, labels=None, **spec):
    """A Ready node with no kubelet: pods are bound to it, but do not start."""
    capacity = {"cpu": str(cpu), "memory": memory, "pods": "110"}
    ready = {"type": "Ready", "status": "True"}
    body = {
        "metadata": {"name": name, "labels": {HOST: name, **(labels or {})}},
        "spec": spec,
        "status": {"capacity": capacity, "allocatable": capacity, "conditions": [ready]},
    }
    return api.post(NODES, body)


def namespace(api, name):
    """Make sure that it exists."""
    with suppress(Conflict):
        api.post("/api/v1/namespaces", {"metadata": {"name": name}})


def define(api, group, version, kind, subresources=None, scope="Namespaced"):
    """Make sure that a custom kind, with any fields, is served."""
    plural = f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": subresources or {},
    }
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]}
    with suppress(Conflict):
        api.post(DEFINITIONS, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    until(lambda: exists(api, f"/apis/{group}/{version}/{plural}"))


def exists(api, path):
    try:
        api.get(path)
    except NotFound:
        return False
    return True


def node_names(api):
    return sorted(item["metadata"]["name"] for item in api.items(NODES))


def pods(api, app=None):
    return api.items(PODS, params={"labelSelector": f"app={app}"} if app else None)


def running(api, app=None):
    """How many pods run and are not terminating."""
    staying = (item for item in pods(api, app) if "deletionTimestamp" not in item["metadata"])
    return sum(item["status"]["phase"] == "Running" for item in staying)
