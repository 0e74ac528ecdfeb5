"""Builders and readers for the tests of CapacityBuffers."""

from tests.builders import World, pod_template

BOTH = {"capacity_buffer_controller_enabled": True, "capacity_buffer_pod_injection_enabled": True}


def template(name="spare", **pod):
    meta = {"name": name, "namespace": "default"}
    return {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": meta,
        "template": pod_template(name, **pod),
    }


def bare_buffer(name="spare", annotations=(), status=(), **spec):
    return {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityBuffer",
        "metadata": {"name": name, "namespace": "default", "annotations": dict(annotations)},
        "spec": spec,
        "status": dict(status),
    }


def buffer(replicas=1, name="spare", annotations=(), cpu=3, **pod):
    """With its PodTemplate."""
    own = bare_buffer(name, annotations, podTemplateRef={"name": name}, replicas=replicas)
    return [template(name, cpu=cpu, **pod), own]


def quota(hard, used=(), **spec):
    meta, status = {"name": "team", "namespace": "default"}, {"hard": hard, "used": dict(used)}
    return {"kind": "ResourceQuota", "metadata": meta, "spec": spec, "status": status}


def world_with(*things, **flags):
    return World(*things, **BOTH | flags)


def outcome(world, name="spare"):
    return world.loop.plan.buffers[f"default/{name}"]


def codes(world, name="spare"):
    return [reason.code for reason in outcome(world, name).reasons]


def status(world, name="spare"):
    """With each condition as its status and reason."""
    found = dict(world.api.objects["CapacityBuffer"][f"default/{name}"]["status"])
    return {each["type"]: (each["status"], each["reason"]) for each in found.pop("conditions", ())} | found


def free_places(world, cpu=3):
    """How many such pods could be bound, with the tainted nodes whose removal can still be undone."""
    truth, in_flight = world.api.truth, world.loop._actuator.executor.in_flight
    undecided = {name for each in in_flight if each.evictable is None for name in each.command.nodes}
    free = (truth.allocatable - truth.requested)[:, truth.resources.index("cpu")]
    usable = (
        name
        for name, node in truth.nodes.items()
        if node.ready and (name in undecided or not node.hard_tainted)
    )
    return sum(free[truth.rows[name]] // int(cpu * 1000) for name in usable)
