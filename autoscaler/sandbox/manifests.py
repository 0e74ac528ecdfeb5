"""Short ways to write the objects of a simulated cluster."""

from typing import Any

from autoscaler.control.ports import Manifest


def pod_template(app: str, cpu: str, memory: str, **spec: Any) -> Manifest:
    container = {"name": "main", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], **spec}}


def replica_set(name: str, replicas: int, template: Manifest) -> Manifest:
    return _object("ReplicaSet", name, {"replicas": replicas, "template": template})


def daemon_set(name: str, template: Manifest) -> Manifest:
    return _object("DaemonSet", name, {"template": template})


def budget(app: str, **spec: int | str) -> Manifest:
    return _object("PodDisruptionBudget", app, {"selector": {"matchLabels": {"app": app}}, **spec})


def _object(kind: str, name: str, spec: Manifest) -> Manifest:
    return {"kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec}
