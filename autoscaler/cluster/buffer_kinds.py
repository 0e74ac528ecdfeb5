"""The kinds that only virtual pods are made from. Each is watched on demand."""

from operator import attrgetter

from autoscaler.cluster.kind import Kind
from autoscaler.cluster.pod_templates import WirePodTemplate, decode_pod_template

KINDS = (
    Kind(
        "PodTemplate",
        "/api/v1/podtemplates",
        WirePodTemplate,
        attrgetter("pod_templates"),
        decode_pod_template,
        optional=True,
        on_demand=True,
        wakes=True,
    ),
)
