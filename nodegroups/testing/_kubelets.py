"""Makes a mock cloud's machines the nodes of a test cluster."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from nodegroups import BadConfiguration, Conflict, NodeTemplate, format_quantity
from nodegroups._slices import resource_slices
from nodegroups.kube import Client, NotFound
from nodegroups.testing._cloud import MockCloud, MockMachine

MOCK_ANNOTATION = "nodegroups/mock"
LEASE_RENEWAL = 10.0
_NODES = "/api/v1/nodes"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_SLICES = "/apis/resource.k8s.io/v1/resourceslices"
_NOT_READY = "node.kubernetes.io/not-ready"
_POD_CONDITIONS = ("PodScheduled", "Initialized", "ContainersReady", "Ready")


class _Owner(msgspec.Struct):
    kind: str


class _Meta(msgspec.Struct, rename="camel"):
    name: str
    uid: str
    namespace: str = ""
    annotations: dict[str, str] = {}
    owner_references: list[_Owner] = []
    deletion_timestamp: str | None = None


class _Spec(msgspec.Struct):
    node_name: str = msgspec.field(default="", name="nodeName")
    provider_id: str = msgspec.field(default="", name="providerID")
    taints: list[dict[str, str]] = []


class _Condition(msgspec.Struct):
    reason: str = ""


class _Status(msgspec.Struct):
    phase: str = ""
    conditions: list[_Condition] = []


class _Object(msgspec.Struct):
    """A node or a pod."""

    metadata: _Meta
    spec: _Spec
    status: _Status


class Kubelets:
    """Plays the kubelets, their DRA drivers and the node controller for the machines of these groups.

    It takes charge of every mock node, and so removes those that an earlier mock left: use one per cluster.
    `group_ids` is read anew at each `sync`. Nodes that are not mock nodes are never touched.

    Raises:
        BadConfiguration: The cluster has a node that is not a mock node.
        CloudError: Here and in `sync`, the API server failed. The next `sync` makes up for it.
    """

    def __init__(self, client: Client, cloud: MockCloud, group_ids: Collection[str]) -> None:
        if real := [node.metadata.name for node in client.items(_NODES, _Object) if not _is_mock(node)]:
            raise BadConfiguration(
                f"The cluster at {client.server} has real nodes, such as {real[0]}, and mock nodes would "
                "take pods that then never run. Use a test cluster that has no nodes."
            )
        self._client, self._cloud, self._group_ids = client, cloud, group_ids
        self.casualties: list[str] = []
        """As `namespace/name`, each pod whose machine went under it, but for DaemonSet and static pods."""
        self.turns_ready: Callable[[MockMachine], bool] = lambda _: True
        """Asked as a machine registers. If not, its node stays unready."""
        self._registered: dict[str, str] = {}
        """Provider ids by node name."""
        self._removed: set[str] = set()
        self._renewed: dict[str, float] = {}
        self._publishing: dict[str, float] = {}
        """By node, when its drivers publish."""
        self._slices: dict[str, list[str]] = {}
        """By node, the names of those that they have published."""

    def sync(self) -> None:
        """Do what is due. Call it from one thread, at least every few seconds."""
        # Machines first: a pod that was evicted before its machine went is then never seen running.
        machines = {m.node_name: m for group in list(self._group_ids) for m in self._cloud.machines(group)}
        nodes = {node.metadata.name: node for node in self._client.items(_NODES, _Object)}
        pods: defaultdict[str, list[_Object]] = defaultdict(list)
        for pod in self._client.items("/api/v1/pods", _Object):
            pods[pod.spec.node_name].append(pod)

        real = {name for name, node in nodes.items() if not _is_mock(node)}
        known = self._registered | {name: node.spec.provider_id for name, node in nodes.items()}
        for name in known.keys() - real:
            if name not in machines or machines[name].provider_id != known[name]:
                self._remove(name, nodes.pop(name, None), pods.pop(name, []))
        for name in (self._removed & pods.keys()) - real:  # bound by a scheduler that had not heard yet
            for pod in pods.pop(name):
                self._delete(_pod_path(pod), pod)
        for name, machine in machines.items():
            if machine.node is not None and name not in real:
                with suppress(NotFound, Conflict):
                    self._play(machine, machine.node, nodes.get(name), pods[name])

    def _play(
        self, machine: MockMachine, template: NodeTemplate, node: _Object | None, pods: Sequence[_Object]
    ) -> None:
        name = machine.node_name
        if node is None and name not in self._registered:  # a kubelet does not bring back a deleted node
            node = self._register(machine, template)
        if name not in self._registered and template.devices:
            self._publishing[name] = time.monotonic() + machine.driver_time
        self._registered[name] = machine.provider_id
        self._removed.discard(name)
        with suppress(KeyError):  # the machine may have gone meanwhile
            self._cloud.mark_busy(machine.id, any(map(_is_work, pods)))

        # A node that a test made unready stays so; one that the lifecycle controller gave up on comes back.
        missed = node is not None and any(c.reason == "NodeStatusUnknown" for c in node.status.conditions)
        if node is not None:
            self._renew_lease(name)
        for pod in pods:
            if pod.metadata.deletion_timestamp:
                self._delete(_pod_path(pod), pod)
            elif pod.status.phase == "Pending" or (missed and pod.status.phase == "Running"):
                self._run(pod)
        if missed:
            self._client.patch(f"{_NODES}/{name}/status", {"status": {"conditions": [_node_ready()]}})
        if node is not None and self._publishing.get(name, math.inf) <= time.monotonic():
            self._publish(node, template)

    def _publish(self, node: _Object, template: NodeTemplate) -> None:
        name = node.metadata.name
        slices = resource_slices(template.devices, name, node.metadata.uid)
        self._slices[name] = [each["metadata"]["name"] for each in slices]
        for each in slices:
            with suppress(Conflict):  # from a sync that failed part-way
                self._client.post(_SLICES, each)
        del self._publishing[name]

    def _register(self, machine: MockMachine, template: NodeTemplate) -> _Object:
        name = machine.node_name
        taints = [{"key": t.key, "value": t.value, "effect": t.effect} for t in template.taints]
        is_ready = self.turns_ready(machine)
        condition = _node_ready() | ({} if is_ready else {"status": "False", "reason": "KubeletNotReady"})
        body = {
            "metadata": {
                "name": name,
                "labels": {**template.labels, "kubernetes.io/hostname": name},
                "annotations": {MOCK_ANNOTATION: "true"},
            },
            "spec": {"providerID": machine.provider_id, "taints": taints},
            "status": {
                "capacity": {key: format_quantity(n) for key, n in template.capacity.items()},
                "allocatable": {key: format_quantity(n) for key, n in template.allocatable.items()},
                "conditions": [condition],
            },
        }
        node = self._client.post(_NODES, body, _Object)
        if is_ready and any(t["key"] == _NOT_READY for t in node.spec.taints):  # admission adds it by default
            self._client.patch(f"{_NODES}/{name}", {"spec": {"taints": taints}})
        return node

    def _renew_lease(self, name: str) -> None:
        now = time.monotonic()
        if name in self._renewed and now - self._renewed[name] < LEASE_RENEWAL:
            return
        spec = {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": _now()}
        try:
            self._client.patch(f"{_LEASES}/{name}", {"spec": spec})
        except NotFound:
            self._client.post(_LEASES, {"metadata": {"name": name}, "spec": spec})
        self._renewed[name] = now

    def _run(self, pod: _Object) -> None:
        conditions = [{"type": c, "status": "True", "lastTransitionTime": _now()} for c in _POD_CONDITIONS]
        status: dict[str, Any] = {"phase": "Running", "conditions": conditions}
        if pod.status.phase == "Pending":
            status["startTime"] = _now()
        with suppress(NotFound):
            self._client.patch(f"{_pod_path(pod)}/status", {"status": status})

    def _remove(self, name: str, node: _Object | None, pods: Sequence[_Object]) -> None:
        if self._registered.pop(name, None) is not None:
            self.casualties += [f"{p.metadata.namespace}/{p.metadata.name}" for p in pods if _is_work(p)]
        self._removed.add(name)
        self._renewed.pop(name, None)
        self._publishing.pop(name, None)
        if node is not None:
            self._delete(f"{_NODES}/{name}", node)
        for pod in pods:
            self._delete(_pod_path(pod), pod)
        with suppress(NotFound):
            self._client.delete(f"{_LEASES}/{name}")
        for slice_name in self._slices.pop(name, ()):
            with suppress(NotFound):
                self._client.delete(f"{_SLICES}/{slice_name}")

    def _delete(self, path: str, seen: _Object) -> None:
        """By uid, as a StatefulSet's next pod takes the same name."""
        with suppress(NotFound, Conflict):
            self._client.delete(path, {"gracePeriodSeconds": 0, "preconditions": {"uid": seen.metadata.uid}})


def _is_mock(node: _Object) -> bool:
    return MOCK_ANNOTATION in node.metadata.annotations


def _is_work(pod: _Object) -> bool:
    """Whether the pod should have been evicted before its machine goes."""
    of_the_node = any(owner.kind in ("DaemonSet", "Node") for owner in pod.metadata.owner_references)
    return not (of_the_node or pod.metadata.deletion_timestamp or pod.status.phase in ("Succeeded", "Failed"))


def _pod_path(pod: _Object) -> str:
    return f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}"


def _node_ready() -> dict[str, str]:
    times = {"lastHeartbeatTime": _now(), "lastTransitionTime": _now()}
    return {"type": "Ready", "status": "True", "reason": "KubeletReady", **times}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
