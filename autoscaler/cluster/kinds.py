"""Every kind of object that we watch."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import msgspec

from autoscaler.cluster import admission, buffer_kinds, provisioning_requests, storage, wire
from autoscaler.cluster.budgets import Budget, decode_budget
from autoscaler.cluster.capacity_quotas import CAPACITY_QUOTA, CapacityQuota, QuotaObject, decode_quota
from autoscaler.cluster.controllers import Controller, WireController, decode_controller
from autoscaler.cluster.daemon_sets import decode_daemon_set
from autoscaler.cluster.deployments import decode_deployment
from autoscaler.cluster.devices.kinds import DEVICE_KINDS
from autoscaler.cluster.karpenter_kinds import KARPENTER_KINDS
from autoscaler.cluster.kind import Kind, Stub, key_of
from autoscaler.cluster.nodes import Node, decode_node
from autoscaler.cluster.pod_group_kinds import POD_GROUP_KINDS
from autoscaler.cluster.pods import Pod, decode_pod
from autoscaler.cluster.selectors import EVERYTHING
from autoscaler.cluster.shapes import EVERY_PLACE, Shape
from autoscaler.cluster.snapshot import CONTROLLER_KINDS, Snapshot


def _unreadable_pod(stub: Stub) -> Pod:
    """Its size is unknown, so it takes every place on its node."""
    shape = Shape(requests=(EVERY_PLACE,), unsimulated="could not be read")
    meta, node = stub.metadata, stub.spec.node_name
    return Pod(key=key_of(stub), namespace=meta.namespace, labels=meta.labels, node=node, shape=shape)


def _controller(kind: str) -> Kind:
    api = {"ReplicationController": "/api/v1", "Job": "/apis/batch/v1"}.get(kind, "/apis/apps/v1")
    path, read = f"{api}/{kind.lower()}s", partial(decode_controller, kind)

    def setter(snapshot: Snapshot, key: str, value: Controller | None) -> None:
        namespace, _, name = key.partition("/")
        snapshot.replicas[kind].pop(key, None)
        snapshot.growing.pop((namespace, kind, name), None)
        if value:
            snapshot.replicas[kind][key] = value.replicas
        if value and value.growing_to:
            snapshot.growing[namespace, kind, name] = value.growing_to

    return Kind(kind, path, WireController, lambda snapshot: snapshot.replicas[kind], read, setter)


def _storage(name: str, path: str, item: type[wire.Object], table: str, *, optional: bool = False) -> Kind:
    return Kind(name, path, item, attrgetter(f"storage.{table}"), optional=optional)


def _admission(name: str, path: str, item: type[wire.Object], table: str, read: Callable[[Any], Any]) -> Kind:
    table_of = attrgetter(f"admission.{table}")

    def setter(snapshot: Snapshot, key: str, value: Any) -> None:
        table_of(snapshot).pop(key, None)
        table_of(snapshot).update({key: value} if value else {})
        snapshot.admission_changed()

    return Kind(name, path, item, table_of, read, setter, optional=True)


_CSI = "/apis/storage.k8s.io/v1"

KINDS = {
    kind.name: kind
    for kind in (
        Kind(
            "Pod",
            "/api/v1/pods",
            wire.Pod,
            attrgetter("pods"),
            decode_pod,
            Snapshot.set_pod,
            _unreadable_pod,
            {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed", "limit": "2000"},
        ),
        Kind(
            "Node",
            "/api/v1/nodes",
            wire.Node,
            attrgetter("nodes"),
            decode_node,
            Snapshot.set_node,
            lambda stub: Node(name=stub.metadata.name, cordoned=True, created=float("inf")),
        ),
        Kind(
            "DaemonSet",
            "/apis/apps/v1/daemonsets",
            wire.DaemonSet,
            attrgetter("daemon_sets"),
            decode_daemon_set,
            Snapshot.set_daemon_set,
        ),
        Kind(
            "PodDisruptionBudget",
            "/apis/policy/v1/poddisruptionbudgets",
            wire.Budget,
            attrgetter("budgets"),
            decode_budget,
            stand_in=lambda stub: Budget(key_of(stub), stub.metadata.namespace, EVERYTHING),
        ),
        Kind(
            "Namespace",
            "/api/v1/namespaces",
            wire.Object,
            attrgetter("namespaces"),
            attrgetter("metadata.labels"),
            stand_in=attrgetter("metadata.labels"),
        ),
        Kind(
            "ConfigMap",
            "/api/v1/namespaces/{namespace}/configmaps",
            wire.ConfigMap,
            attrgetter("config_maps"),
            attrgetter("data"),
            stand_in=lambda _: {"unreadable": ""},  # a stop button with a strange key stops everything
            optional=True,
        ),
        _admission(
            "LimitRange", "/api/v1/limitranges", admission.LimitRange, "defaults", admission.default_requests
        ),
        _admission(
            "RuntimeClass",
            "/apis/node.k8s.io/v1/runtimeclasses",
            admission.RuntimeClass,
            "runtimes",
            admission.decode_runtime,
        ),
        Kind(
            CAPACITY_QUOTA,
            "/apis/autoscaling.x-k8s.io/v1alpha1/capacityquotas",
            QuotaObject,
            attrgetter("capacity_quotas"),
            decode_quota,
            stand_in=lambda stub: CapacityQuota(name=stub.metadata.name, is_unreadable=True),
            optional=True,
            on_demand=True,
            wakes=True,
        ),
        *map(_controller, CONTROLLER_KINDS),
        Kind(
            provisioning_requests.KIND,
            "/apis/autoscaling.x-k8s.io/v1/provisioningrequests",
            provisioning_requests.WireRequest,
            attrgetter("provisioning_requests"),
            provisioning_requests.decode_request,
            optional=True,
            on_demand=True,
            wakes=True,
        ),
        *DEVICE_KINDS,
        *buffer_kinds.KINDS,
        *POD_GROUP_KINDS,
        *KARPENTER_KINDS,
        _storage("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims", storage.Claim, "claims"),
        _storage("PersistentVolume", "/api/v1/persistentvolumes", storage.Volume, "volumes"),
        _storage("StorageClass", f"{_CSI}/storageclasses", storage.StorageClass, "classes"),
        Kind(
            "CSINode",
            f"{_CSI}/csinodes",
            storage.CSINode,
            attrgetter("storage.csi_nodes"),
            stand_in=lambda _: storage.UnreadableCSINode(),
        ),
        Kind(
            "CSIDriver",
            f"{_CSI}/csidrivers",
            storage.CSIDriver,
            attrgetter("storage.drivers"),
            stand_in=lambda _: storage.CSIDriver(spec=storage.CSIDriverSpec(storage_capacity=True)),
            optional=True,
        ),
        _storage(
            "CSIStorageCapacity",
            f"{_CSI}/csistoragecapacities",
            storage.StorageCapacity,
            "capacities",
            optional=True,
        ),
        _storage(
            "VolumeAttachment", f"{_CSI}/volumeattachments", storage.Attachment, "attachments", optional=True
        ),
    )
}
DEPLOYMENT = Kind(
    "Deployment",
    "/apis/apps/v1/deployments",
    wire.Deployment,
    attrgetter("deployments"),
    decode_deployment,
    Snapshot.set_deployment,
    optional=True,
    on_demand=True,
)
"""Not one of `KINDS`: the Cluster Autoscaler's role may not list it, and only successors first need it."""


@lru_cache
def kind_of(api_version: str, kind: str) -> Kind | None:
    """The one of `KINDS` that a manifest is of. A custom resource may be called like another's."""
    group = api_version.rpartition("/")[0]
    if found := KINDS.get(f"{kind}.{group}"):
        return found
    found = KINDS.get(kind)
    return found if found and (group == found.api_group or is_built_in(group)) else None


def is_built_in(api_group: str) -> bool:
    return "." not in api_group or api_group.endswith(".k8s.io")


def load(snapshot: Snapshot, manifest: Mapping[str, Any], *, removed: bool = False) -> None:
    """Apply one object, given as the API server's JSON with its `kind`."""
    name = manifest["kind"]
    kind = (
        DEPLOYMENT
        if name == DEPLOYMENT.name
        else kind_of(manifest.get("apiVersion", ""), name) or KINDS[name]
    )
    item = msgspec.convert(manifest, kind.wire)
    kind.store(snapshot, key_of(item), None if removed else kind.decode(item))
