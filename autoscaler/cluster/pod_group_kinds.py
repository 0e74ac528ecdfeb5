"""The kinds that make gangs. None needs a flag, and each may be missing."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from autoscaler.cluster import pod_groups, volcano_jobs, wire
from autoscaler.cluster.kind import Kind
from autoscaler.cluster.pod_group_refs import COSCHEDULING, NATIVE, VOLCANO, WORKLOAD


def _kind(name: str, version: str, item: type[wire.Object], decode: Callable[[Any], Any]) -> Kind:
    bare, _, group = name.partition(".")
    path = f"/apis/{group}/{version}/{bare.lower()}s"
    return Kind(name, path, item, lambda snapshot: snapshot.pod_groups.by_kind[name], decode, optional=True)


POD_GROUP_KINDS = (
    _kind(COSCHEDULING, "v1alpha1", pod_groups.CustomPodGroup, pod_groups.decode_coscheduling),
    _kind(VOLCANO, "v1beta1", pod_groups.CustomPodGroup, pod_groups.decode_volcano),
    _kind(NATIVE, "v1alpha2", pod_groups.NativePodGroup, pod_groups.decode_native),
    _kind(WORKLOAD, "v1alpha1", pod_groups.Workload, pod_groups.decode_workload),
    Kind(
        "Queue.scheduling.volcano.sh",
        "/apis/scheduling.volcano.sh/v1beta1/queues",
        pod_groups.VolcanoQueue,
        attrgetter("pod_groups.queues"),
        pod_groups.decode_queue,
        optional=True,
    ),
    Kind(
        "Job.batch.volcano.sh",
        "/apis/batch.volcano.sh/v1alpha1/jobs",
        volcano_jobs.WireJob,
        attrgetter("volcano_jobs"),
        volcano_jobs.decode_job,
        optional=True,
    ),
)
