"""Patterns as installers and GitOps tools leave them, in a cluster whose controller leaves them alone."""

from contextlib import suppress
from pathlib import Path

from nodegroups import Conflict, Pattern
from providers.clusterapi.mock._manifests import INFRASTRUCTURE
from providers.clusterapi.mock._objects import Kind

SAMPLE = Path(__file__).with_name("machine-types-v1.yaml").read_text()
ONE_TYPE = "version: 1\ntypes:\n- {name: big, cpu: 8, memory: 32Gi, price: 0.4, spotPrice: 0.1}\n"
CAPI, MAPI = "cluster.x-k8s.io/", "machine.openshift.io/"
AWS = {"instanceType": "t3.large", "ami": {"id": "ami-1"}, "subnet": {"id": "subnet-a"}}
OPENSHIFT_AWS = AWS | {"kind": "AWSMachineProviderConfig", "placement": {"availabilityZone": "us-east-1a"}}


def sell(scene, text):
    path = f"{scene.cloud.config_maps}/nodegroups-machine-types"
    scene.objects.patch(path, {"data": {"machine-types.yaml": text}})


def templates(scene, kind="AWSMachineTemplate"):
    scene.objects.define(Kind(INFRASTRUCTURE, kind))
    return INFRASTRUCTURE.path(kind, scene.cloud.namespace)


def deployment(scene, fields=AWS, *, kind="AWSMachineTemplate", selector=None, status=None, **parts):
    """The MachineDeployment `web`, with its infrastructure template."""
    path = templates(scene, kind)
    with suppress(Conflict):
        scene.objects.post(path, {"metadata": {"name": "web-1"}, "spec": {"template": {"spec": fields}}})
    capacity = {"cpu": "2", "memory": "8Gi"}
    scene.objects.patch(f"{path}/web-1/status", {"status": status or {"capacity": capacity}})
    selector = selector or {CAPI + "cluster-name": "prod", CAPI + "deployment-name": "web"}
    machine = {
        "version": "v1.34.1",
        "failureDomain": "us-east-1a",
        "bootstrap": {"configRef": {"kind": "KubeadmConfigTemplate", "name": "web-boot"}},
        "infrastructureRef": {"apiGroup": INFRASTRUCTURE.group, "kind": kind, "name": "web-1"},
    }
    spec = {
        "clusterName": "prod",
        "selector": {"matchLabels": selector},
        "template": {"metadata": {"labels": selector}, "spec": machine},
    }
    parts = {"annotations": {}} | parts
    return scene.resource(kind="MachineDeployment", spec=spec | parts.pop("spec", {}), **parts)


def machine_set(scene, fields=OPENSHIFT_AWS, name="worker", node_labels=(), **parts):
    selector = {MAPI + "cluster-api-cluster": "prod", MAPI + "cluster-api-machineset": name}
    selector |= {MAPI + "cluster-api-machine-role": "worker"}
    machine = {"metadata": {"labels": dict(node_labels)}, "providerSpec": {"value": fields}}
    template = {"metadata": {"labels": selector}, "spec": machine}
    return scene.resource(name, spec={"selector": {"matchLabels": selector}, "template": template}, **parts)


def catalogue(scene, pattern="*", **settings):
    """As a new process reads it."""
    scene.start(**settings).use_patterns([Pattern(pool="any", groups=[pattern])])
    scene.provider.refresh()
    return scene.provider.catalogue("any")


def offerings(scene, **settings):
    """By type, zone and capacity type."""
    found = catalogue(scene, **settings)
    assert not found.problems
    return {(o.origin.machine_type, o.origin.zone, o.origin.capacity_type): o for o in found.offerings}


def create(scene, offering):
    """The stored copy."""
    scene.provider.create_group(offering.origin)
    return scene.objects.get(scene.path(offering.origin.pattern.partition("/")[0], offering.origin.name))
