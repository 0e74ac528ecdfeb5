"""How a pod says that it is a member of a PodGroup."""

import re
from typing import NamedTuple

from autoscaler.cluster import wire

COSCHEDULING = "PodGroup.scheduling.x-k8s.io"
VOLCANO = "PodGroup.scheduling.volcano.sh"
NATIVE = "PodGroup.scheduling.k8s.io"
WORKLOAD = "Workload.scheduling.k8s.io"

VOLCANO_ANNOTATION = "scheduling.k8s.io/group-name"
ROLE = "volcano.sh/task-spec"
_AUTOMATIC = re.compile(r"podgroup-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class PodGroupRef(NamedTuple):
    """The object that has a pod's group, and for a Workload which of its groups and which replica."""

    kind: str
    key: str
    group: str = ""
    replica: str = ""

    @property
    def is_automatic(self) -> bool:
        """Whether it is named like those that Volcano makes for pods which have none."""
        return self.kind == VOLCANO and bool(_AUTOMATIC.fullmatch(self.key.partition("/")[2]))

    def __str__(self) -> str:
        kind = {VOLCANO: "Volcano PodGroup", COSCHEDULING: "PodGroup", NATIVE: "Kubernetes PodGroup"}
        return f"{kind.get(self.kind, 'Workload')} {'/'.join(filter(None, self[1:]))}"


def pod_group_of(pod: wire.Pod) -> PodGroupRef | None:
    meta, spec = pod.metadata, pod.spec
    if name := meta.annotations.get(VOLCANO_ANNOTATION):
        return PodGroupRef(VOLCANO, f"{meta.namespace}/{name}")
    if name := meta.labels.get("scheduling.x-k8s.io/pod-group"):
        return PodGroupRef(COSCHEDULING, f"{meta.namespace}/{name}")
    if spec.scheduling_group and (name := spec.scheduling_group.pod_group_name):
        return PodGroupRef(NATIVE, f"{meta.namespace}/{name}")
    if ref := spec.workload_ref:
        return PodGroupRef(WORKLOAD, f"{meta.namespace}/{ref.name}", ref.pod_group, ref.pod_group_replica_key)
    return None


def role_of(pod: wire.Pod) -> str:
    """The task of a Volcano Job that it runs."""
    return pod.metadata.annotations.get(ROLE) or pod.metadata.labels.get(ROLE, "")
