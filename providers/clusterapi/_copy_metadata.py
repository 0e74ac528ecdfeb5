"""The labels, annotations and selector of a pattern's copy."""

import re
from collections.abc import Mapping

from nodegroups import CapacityType, Declared, Origin
from providers.clusterapi._api import CAPACITY, GPU_LABEL, MACHINE_API, Api
from providers.clusterapi._machine_types import MachineType
from providers.clusterapi._objects import MACHINE_DEPLOYMENT, Json, Scalable
from providers.clusterapi._template import reaches_node

TOPOLOGY = "topology.cluster.x-k8s.io/"
ZONE_LABEL, TYPE_LABEL = "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"

_OF_THE_CLUSTER = ("cluster-name", "cluster-api-cluster", "watch-filter")
_OF_THE_ROLE = ("cluster-api-machine-role", "cluster-api-machine-type")
_OF_THE_GROUP = ("deployment-name", "set-name", "cluster-api-machineset")
_OF_THE_TYPE = re.compile(r".*/(instance-type|interruptible(-instance)?)")
_OF_THE_ZONE = re.compile(r"(.*/)?zone(-id)?")
_FOR_ANY_TYPE = tuple(CAPACITY + key for key in ("taints", "maxPods", "ephemeral-disk", "csi-driver"))


def object_metadata(api: Api, pattern: Json, origin: Origin) -> Json:
    """Only what is known to be harmless. Argo CD, Flux and Hive delete a stranger that has their labels."""
    meta = pattern["metadata"]
    wanted = [f"{api.group}/{name}" for name in _OF_THE_CLUSTER]
    clusters = [owner for owner in meta.get("ownerReferences", ()) if owner.get("kind") == "Cluster"]
    return {
        "name": origin.name,
        "namespace": meta["namespace"],
        "labels": {key: value for key, value in meta.get("labels", {}).items() if key in wanted},
        "annotations": origin.tags(),
        "ownerReferences": [
            {key: owner.get(key) for key in ("apiVersion", "kind", "name", "uid")} for owner in clusters
        ],
    }


def machine_labels(api: Api, pattern: Scalable, name: str) -> tuple[dict[str, str], dict[str, str]]:
    """A selector that matches only the Machines of the copy called `name`, and those Machines' labels."""
    selector, labels = pattern.spec.selector.match_labels, pattern.spec.template.metadata.labels

    def names_the_pattern(key: str) -> bool:
        word = key.rpartition("/")[2]
        is_shared = word in (*_OF_THE_CLUSTER, *_OF_THE_ROLE) or reaches_node(key)
        return word in _OF_THE_GROUP or (selector.get(key) == pattern.metadata.name and not is_shared)

    labels = {key: value for key, value in (labels | selector).items() if not key.startswith(TOPOLOGY)}
    own = {key: name for key in labels if names_the_pattern(key)}
    if not own.keys() & selector.keys():
        word = "deployment-name" if pattern.kind == MACHINE_DEPLOYMENT else "set-name"
        own[f"{api.group}/{'cluster-api-machineset' if api.is_machine_api else word}"] = name
    return {key: labels[key] for key in selector if key in labels} | own, labels | own


def node_labels(
    api: Api, labels: Mapping[str, str], kind: MachineType, zone: str, own_zone: str
) -> dict[str, str]:
    """A pattern's node labels, for a machine of another type and zone."""
    kept: dict[str, str] = {}
    for key, value in labels.items():
        if _OF_THE_ZONE.fullmatch(key) and zone != own_zone:
            kept |= {key: zone} if value == own_zone else {}
        elif key == GPU_LABEL and api.is_machine_api:  # under Cluster API the shared bootstrap sets it
            kept[key] = kind.labels.get(key, kind.name)
        elif not _OF_THE_TYPE.fullmatch(key):
            kept[key] = value
    return kept


def describing_annotations(
    api: Api, pattern: Scalable, labels: Mapping[str, str], kind: MachineType, origin: Origin
) -> dict[str, str]:
    """Those by which the copy scales from zero, and its options. It has no bounds: no other tool takes it."""
    labels = {**labels, TYPE_LABEL: kind.name} | ({ZONE_LABEL: origin.zone} if origin.zone else {})
    if origin.capacity_type is CapacityType.SPOT:
        labels[f"{api.group}/interruptible{'-instance' if api.is_machine_api else ''}"] = ""
    kept = (*_FOR_ANY_TYPE, f"{MACHINE_API}/maxPods", f"{api.group}/autoscaling-options-")
    annotations = {key: value for key, value in pattern.metadata.annotations.items() if key.startswith(kept)}
    if api.is_machine_api:  # OpenShift keeps these true, and the newer ones would override it
        shape = {"vCPU": kind.cpu, "memoryMb": kind.memory_mib, "GPU": kind.gpus}
        annotations |= {f"{MACHINE_API}/{key}": str(amount) for key, amount in shape.items()}
    else:
        annotations |= {CAPACITY + "cpu": str(kind.cpu), CAPACITY + "memory": f"{kind.memory_mib}Mi"}
        if kind.gpus:
            annotations |= {CAPACITY + "gpu-count": str(kind.gpus), CAPACITY + "gpu-type": kind.gpu_resource}
    if kind.max_pods:
        annotations.pop(f"{MACHINE_API}/maxPods", None)
        annotations[CAPACITY + "maxPods"] = str(kind.max_pods)
    if kind.devices:
        annotations[Declared.DEVICES_KEY] = kind.devices
    return annotations | {CAPACITY + "labels": ",".join(f"{key}={value}" for key, value in labels.items())}
