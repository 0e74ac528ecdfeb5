"""Builders of ProvisioningRequests, and readers of what becomes of them."""

from autoscaler.cluster.keys import CONSUMES
from nodegroups.testing import Fault
from tests.builders import World, pod_template, pods

KIND = "ProvisioningRequest"
ATOMIC, CHECK = (f"{name}.autoscaling.x-k8s.io" for name in ("best-effort-atomic-scale-up", "check-capacity"))


def serving(*things, **flags):
    return World(*things, enable_provisioning_requests=True, **flags)


def request(name, *sets, class_name=ATOMIC, **parameters):
    """With its PodTemplates, which come first. A set is a count of 3-core pods, or a count and a template."""
    sets = [each if isinstance(each, tuple) else (each, pod_template(name, cpu=3)) for each in sets]
    templates = [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": _meta(f"{name}-{i}"), "template": template}
        for i, (_, template) in enumerate(sets)
    ]
    spec = {
        "provisioningClassName": class_name,
        "podSets": [{"podTemplateRef": {"name": f"{name}-{i}"}, "count": n} for i, (n, _) in enumerate(sets)],
        "parameters": parameters,
    }
    return [
        *templates,
        {"apiVersion": "autoscaling.x-k8s.io/v1", "kind": KIND, "metadata": _meta(name), "spec": spec},
    ]


def consumers(number, name, *, cpu=3, annotation=CONSUMES, annotations=(), **more):
    return pods(number, name, cpu=cpu, annotations={annotation: name, **dict(annotations)}, **more)


def conditions(world, name):
    stored = world.api.objects[KIND][f"default/{name}"]
    return {each["type"]: each for each in stored.get("status", {}).get("conditions", ())}


def says(world, name, condition="Provisioned"):
    """As `True/CapacityIsFound`, or None."""
    found = conditions(world, name).get(condition)
    return found and f"{found['status']}/{found['reason']}"


def is_provisioned(world, name):
    return (says(world, name) or "").startswith("True")


def runs_out(world, group, *, after, fault=Fault.OUT_OF_CAPACITY):
    """The group launches no machine beyond this many at once."""
    cloud, has = world.cloud, world.cloud.has

    def limited(asked, group_id=None):
        is_full = group_id == group and len(cloud.groups[group].staying()) >= after
        return (asked is fault and is_full) or has(asked, group_id)

    cloud.has = limited


def _meta(name):
    return {"name": name, "namespace": "default"}
