"""Builders of PodGroups and their members."""

from autoscaler.sandbox.api import timestamp
from tests.builders import pods

LABEL, ANNOTATION = "scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name"
# Nothing replaces a member.
_MEMBER = {"cpu": 3, "owner": "Job"}


def _object(api_version, kind, name, spec, created=0, **status):
    meta = {"name": name, "namespace": "default", "creationTimestamp": timestamp(created)}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec, "status": status}


def pod_group(name, minimum, *, created=0, **spec):
    """Coscheduling's."""
    return _object("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, {"minMember": minimum, **spec}, created)


def members(name, number, **template):
    return pods(number, name, labels={LABEL: name}, **_MEMBER | template)


def gang(name, number, *, minimum=None, created=0, **template):
    return [pod_group(name, minimum or number, created=created), members(name, number, **template)]


def volcano_group(name, minimum, *, status=(), **spec):
    spec = {"minMember": minimum, **spec}
    return _object("scheduling.volcano.sh/v1beta1", "PodGroup", name, spec, **dict(status))


def volcano_members(name, number, role="", **template):
    notes = {ANNOTATION: name, "volcano.sh/task-spec": role}
    return pods(number, name + role, annotations=notes, **_MEMBER | template)


def queue(name="default", *, state="Open", allocated=(), **spec):
    manifest = _object(
        "scheduling.volcano.sh/v1beta1", "Queue", name, spec, state=state, allocated=dict(allocated)
    )
    return manifest | {"metadata": {"name": name}}


def native_group(name, minimum, within=None):
    spec = {"schedulingPolicy": {"gang": {"minCount": minimum}}}
    spec |= {"schedulingConstraints": {"topology": [{"key": within}]}} if within else {}
    return _object("scheduling.k8s.io/v1alpha2", "PodGroup", name, spec)


def native_members(name, number, **template):
    return pods(number, name, schedulingGroup={"podGroupName": name}, **_MEMBER | template)


def workload(name, **minimums):
    groups = [{"name": group, "policy": {"gang": {"minCount": n}}} for group, n in minimums.items()]
    return _object("scheduling.k8s.io/v1alpha1", "Workload", name, {"podGroups": groups})


def workload_members(name, group, number, replica=""):
    ref = {"name": name, "podGroup": group, "podGroupReplicaKey": replica}
    return pods(number, name + group + replica, workloadRef=ref, **_MEMBER)
