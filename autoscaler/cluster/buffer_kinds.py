"""The kinds that only virtual pods are made from. Each is watched on demand."""

from functools import partial
from operator import attrgetter

from autoscaler.cluster.capacity_buffers import API_VERSION, KIND, CapacityBuffer
from autoscaler.cluster.kind import Kind
from autoscaler.cluster.pod_templates import WirePodTemplate, decode_pod_template
from autoscaler.cluster.resource_quotas import WireQuota, decode_quota

_kind = partial(Kind, optional=True, on_demand=True)

KINDS = (
    _kind(
        "PodTemplate",
        "/api/v1/podtemplates",
        WirePodTemplate,
        attrgetter("pod_templates"),
        decode_pod_template,
        wakes=True,
    ),
    _kind(KIND, f"/apis/{API_VERSION}/capacitybuffers", CapacityBuffer, attrgetter("buffers"), wakes=True),
    _kind("ResourceQuota", "/api/v1/resourcequotas", WireQuota, attrgetter("resource_quotas"), decode_quota),
)
