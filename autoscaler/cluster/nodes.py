"""A node as we keep it."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import msgspec

from autoscaler.cluster import keys, wire
from autoscaler.cluster.resources import Amounts, exact, rounded
from nodegroups import NodeIdentity
from nodegroups._json import DECODE_ERRORS, decode

_UNREADY_TAINTS = {
    f"node.kubernetes.io/{name}" for name in ("not-ready", "disk-pressure", "network-unavailable")
}
_USUAL_CONDITIONS = {("Ready", "True")} | {
    (kind, "False") for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
}
_GPU_RESOURCES = ("nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi", "microsoft.com/directx")
_PARTITION = "nvidia.com/mig-"
_ANY_GPU = (*_GPU_RESOURCES, _PARTITION)
_SPOT_LABELS = {
    (keys.CAPACITY_TYPE, "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("node.kubernetes.io/lifecycle", "spot"),
    ("node-role.kubernetes.io/spot-worker", "true"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("cloud.google.com/gke-provisioning", "spot"),
    ("cloud.google.com/gke-provisioning", "preemptible"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("kubernetes.azure.com/priority", "spot"),
    ("cluster.x-k8s.io/interruptible", ""),
    ("machine.openshift.io/interruptible-instance", ""),
}
_VIRTUAL_LABELS = {
    ("type", "virtual-kubelet"),
    ("type", "kwok"),
    ("eks.amazonaws.com/compute-type", "fargate"),
    ("liqo.io/type", "virtual-node"),
    (keys.INSTANCE_TYPE, "eklet"),
}
_VIRTUAL_KEYS = {
    "virtual-kubelet.io/provider",
    "node-role.kubernetes.io/virtual-kubelet",
    "node-role.kubernetes.io/virtual-node",
    "kwok.x-k8s.io/node",
}


class RemovalRecord(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The annotation `nodegroups/removal`: what a restart must know to undo a removal in flight."""

    version: int = 1
    taint: str
    """The value of the taint that it belongs to."""
    cordoned: bool
    """Whether the cordon is ours."""
    deleting_since: float | None = None
    """When the cloud was about to be asked. From then on, the machine may be going."""


class Node(msgspec.Struct, frozen=True, dict=True, kw_only=True):
    """A node, reduced to what planning reads. What each plan asks of each node is worked out once."""

    name: str
    uid: str = ""
    provider_id: str = ""
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    created: float = 0
    deleted: bool = False  # whether only a finalizer holds it
    capacity: Amounts = {}
    allocatable: Amounts = {}
    features: frozenset[str] | None = frozenset()
    """None for a node to come whose features are unknown."""
    ready: bool = True
    down: bool = False
    """Whether its kubelet is silent, or says that it is not Ready."""
    down_since: float = 0
    silent: bool = False  # then the status of its pods is only the last that it gave
    suspended: bool = False
    conditions: tuple[wire.NodeCondition, ...] = ()
    """Without those that every healthy node has."""
    taints: frozenset[wire.Taint] = frozenset()
    """Without those of a removal, so that one can ask what undoing it would give."""
    cordoned: bool = False
    """By another hand."""
    soft_tainted: bool = False
    soft_tainted_at: float = 0  # 0 if that is not known
    hard_tainted: float | None = None
    """Since when."""
    removal: RemovalRecord | None = None
    removal_is_unreadable: bool = False
    """Whether `removal` stands in for an annotation that cannot be decoded."""

    @property
    def opted_out(self) -> str | None:
        """The annotation by which it asks to stay."""
        for key in keys.NODE_OPT_OUTS:  # a loop, as each plan asks it of each node
            if key in self.annotations and keys.is_true(self.annotations[key]):
                return key
        return None

    @property
    def asks_to_retire(self) -> bool:
        return keys.is_true(self.annotations.get(keys.RETIRE))

    @cached_property
    def identity(self) -> NodeIdentity:
        """What a provider is told of it."""
        return NodeIdentity(
            name=self.name, provider_id=self.provider_id, labels=self.labels, annotations=self.annotations
        )

    @cached_property
    def gpu_resource(self) -> str | None:
        """Its resource of whole GPUs."""
        return next(filter(self.allocatable.get, _GPU_RESOURCES), None)

    @cached_property
    def gpu_resources(self) -> Sequence[str]:
        """With those of GPUs that are partitioned, or shared by time."""
        return [name for name, amount in self.allocatable.items() if amount and name.startswith(_ANY_GPU)]

    @property
    def is_spot(self) -> bool:
        """Whether a label says so. Its provider may know better."""
        return not self.labels.items().isdisjoint(_SPOT_LABELS)

    @property
    def is_virtual(self) -> bool:
        """Whether it stands for a service that runs pods, and not for a machine."""
        marks = (*self.labels, *(taint.key for taint in self.taints))
        return not (_VIRTUAL_LABELS.isdisjoint(self.labels.items()) and _VIRTUAL_KEYS.isdisjoint(marks))

    @property
    def delays_deletion(self) -> bool:
        return any(key.startswith(keys.DELAY_DELETION) for key in self.annotations)


def counts_gpus(resource: str) -> bool:
    """Whether its amounts are GPUs or shares of one, unlike those of `nvidia.com/gpumem`."""
    is_share = resource.startswith(_PARTITION) or resource.endswith("/gpu.shared")
    return is_share or resource in _GPU_RESOURCES or resource.endswith("/gpu")


def decode_node(node: wire.Node) -> Node:
    meta, spec, status = node.metadata, node.spec, node.status
    true = {c.type for c in status.conditions if c.status == "True"}
    went_down = (
        c.last_transition_time for c in status.conditions if c.type == "Ready" and c.status != "True"
    )
    hard = next((taint for taint in spec.taints if taint.key == keys.HARD_TAINT), None)
    soft = next((taint for taint in spec.taints if taint.key == keys.SOFT_TAINT), None)
    removal, removal_is_unreadable = _removal(meta.annotations, hard)
    ours = {
        keys.HARD_TAINT,
        keys.SOFT_TAINT,
        *([keys.UNSCHEDULABLE_TAINT] if removal and removal.cordoned else []),
    }
    return Node(
        name=meta.name,
        uid=meta.uid,
        provider_id=spec.provider_id,
        labels=meta.labels,
        annotations=meta.annotations,
        created=wire.seconds(meta.creation_timestamp) or 0,
        deleted=meta.deletion_timestamp is not None,
        capacity=_amounts(tuple(status.capacity.items())),
        allocatable=_amounts(tuple(status.allocatable.items())),
        features=status.declared_features,
        ready="Ready" in true
        and not true & {"DiskPressure", "NetworkUnavailable"}
        and not any(taint.key in _UNREADY_TAINTS for taint in spec.taints),
        down="Ready" not in true,
        down_since=wire.seconds(next(went_down, None)) or 0,
        silent=any(c.type == "Ready" and c.status == "Unknown" for c in status.conditions),
        suspended="Suspended" in true,
        conditions=tuple(c for c in status.conditions if (c.type, c.status) not in _USUAL_CONDITIONS),
        taints=frozenset(taint for taint in spec.taints if taint.key not in ours),
        cordoned=spec.unschedulable and not (removal and removal.cordoned),
        soft_tainted=soft is not None,
        soft_tainted_at=float(soft.value) if soft and soft.value.isdecimal() else 0,
        hard_tainted=None if hard is None else float(hard.value) if hard.value.isdecimal() else 0.0,
        removal=removal,
        removal_is_unreadable=removal_is_unreadable,
    )


@lru_cache(maxsize=1024)
def _amounts(quantities: tuple[tuple[str, str | int | float], ...]) -> Amounts:
    """Nodes of one kind share the result."""
    return rounded(exact(dict(quantities)))


def _removal(annotations: Mapping[str, str], hard: wire.Taint | None) -> tuple[RemovalRecord | None, bool]:
    """The record of a removal, and whether it is a stand-in."""
    if hard is None or keys.REMOVAL not in annotations:
        return None, False
    try:
        record = decode(annotations[keys.REMOVAL].encode(errors="replace"), RemovalRecord)
    except DECODE_ERRORS:
        return RemovalRecord(taint=hard.value, cordoned=False), True  # in doubt, a cordon stays
    # The Cluster Autoscaler lifts our taint but leaves the annotation, and may later add its own taint.
    return record if record.taint == hard.value else None, False
