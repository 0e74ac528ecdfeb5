"""Builders of objects as kubectl writes them."""

SECRET = "hunter2-in-the-environment"
POOL = "eks.amazonaws.com/nodegroup"
CA = "cluster-autoscaler.kubernetes.io/"
BORN = "2024-05-01T08:00:00Z"


def node(name, pool="web", *, cpu=4, labels=(), annotations=(), ready=True):
    size = {"cpu": str(cpu), "memory": f"{cpu * 4}Gi", "pods": "110"}
    labels = {"kubernetes.io/hostname": name, **({POOL: pool} if pool else {}), **dict(labels)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "uid": name,
            "labels": labels,
            "annotations": dict(annotations),
            "creationTimestamp": BORN,
        },
        "spec": {"providerID": f"aws:///a/i-{name}"},
        "status": {
            "capacity": size,
            "allocatable": size,
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    }


def pod_spec(cpu=1, **spec):
    container = {
        "name": "main",
        "image": "pause",
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "resources": {"requests": {"cpu": str(cpu)}},
    }
    return {"containers": [container], **spec}


def pod(name, on="", *, owner="ReplicaSet", annotations=(), **spec):
    """Its app is its name up to the last dash. With no node, the scheduler has given it up."""
    app = name.rpartition("-")[0] or name
    waiting = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "default",
            "uid": name,
            "labels": {"app": app},
            "annotations": dict(annotations),
            "creationTimestamp": BORN,
            "ownerReferences": [{"kind": owner, "name": app, "controller": True}] if owner else [],
        },
        "spec": pod_spec(**spec) | ({"nodeName": on} if on else {}),
        "status": {
            "phase": "Running" if on else "Pending",
            "conditions": [{"type": "Ready", "status": "True"} if on else waiting],
        },
    }


def budget(app, allows=0):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allows},
    }


def workload(kind, name, *, pods=(), **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**dict(pods))}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"template": template, **spec},
    }


def cluster_autoscaler(*command):
    deployment = workload("Deployment", "cluster-autoscaler")
    deployment["metadata"]["namespace"] = "kube-system"
    deployment["spec"]["template"]["spec"]["containers"][0] |= {
        "image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0",
        "command": list(command),
    }
    return deployment


def busy_cluster():
    """One node of each fate, a pod that buys, and one that cannot."""
    return [
        node("full"),
        pod("shop-1", "full", cpu=3),
        node("light"),
        pod("cart-1", "light", cpu="500m"),
        node("idle"),
        node("gpu-1", "gpu", cpu=8, labels={"gpu": "yes"}),
        pod("train-1", "gpu-1", cpu=8),
        pod("train-2", cpu=8),
        pod("giant-1", cpu=64),
    ]


def named(entries, key):
    return {entry[key]: entry["reason"]["code"] for entry in entries}


def grown(plan):
    return {entry["group"]: entry["nodes"] for entry in plan["grow"]}
