"""Virtual pods are made from a template as the API server would admit them."""

import msgspec
import pytest

from autoscaler.cluster.pod_templates import WirePodTemplate, decode_pod_template, virtual_pods
from tests.builders import World, pod_template


def made(template, *things, count=2):
    manifest = {"metadata": {"name": "t", "namespace": "default"}, "template": template}
    decoded = decode_pod_template(msgspec.convert(manifest, WirePodTemplate))
    return virtual_pods(decoded.pod(World(*things).api.truth.admission), "CapacityBuffer", "spare", count)


def test_they_wait_for_a_node_under_names_that_no_real_pod_has():
    pods = made(pod_template("web", nodeName="n1", schedulingGates=[{"name": "queue"}]))

    assert [pod.key for pod in pods] == ["default/capacitybuffer:spare-1", "default/capacitybuffer:spare-2"]
    assert all(pod.unschedulable and not pod.node and not pod.shape.gated for pod in pods)
    assert pods[0].labels == {"app": "web"}


def test_limit_ranges_and_the_runtime_class_size_them():
    limits = [{"type": "Container", "defaultRequest": {"cpu": "2", "memory": "1Ki"}}]
    ranges = {"kind": "LimitRange", "metadata": {"name": "l", "namespace": "default"}}
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "vm"}, "overhead": {"podFixed": {"cpu": "250m"}}}
    spec = {"runtimeClassName": "vm", "containers": [{"resources": {"limits": {"memory": "2Ki"}}}]}

    first, _ = made({"spec": spec}, ranges | {"spec": {"limits": limits}}, runtime)

    assert first.shape.amounts == {"cpu": 2250, "memory": 2048}


def test_each_has_its_own_ephemeral_claims_and_shares_the_others():
    volumes = [
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    ]
    first, second = made(pod_template("web", volumes=volumes))

    assert set(first.claims) & set(second.claims) == {"default/data"}
    assert list(second.ephemeral_claims) == ["default/capacitybuffer:spare-2-scratch"]


@pytest.mark.parametrize("template", [{}, pod_template("web", cpu="plenty")])
def test_a_template_that_makes_no_pod_is_refused_when_it_is_read(template):
    with pytest.raises(ValueError, match=r"containers|plenty"):
        made(template)
