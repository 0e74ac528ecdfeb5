"""The cluster as last seen, kept up to date one event at a time."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from autoscaler.cluster.admission import Admission
from autoscaler.cluster.budgets import Budget
from autoscaler.cluster.capacity_buffers import CapacityBuffer
from autoscaler.cluster.capacity_quotas import CapacityQuota
from autoscaler.cluster.classes import ClassTable
from autoscaler.cluster.daemon_sets import DaemonSet
from autoscaler.cluster.deployments import Deployment, RestartRecord, deployment_key
from autoscaler.cluster.devices.claims import DeviceClass
from autoscaler.cluster.devices.store import Devices
from autoscaler.cluster.karpenter import KarpenterObjects
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pod_groups import Confinement, PodGroups
from autoscaler.cluster.pod_templates import PodTemplate
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.provisioning_requests import ProvisioningRequest
from autoscaler.cluster.resource_columns import BASIC, ResourceColumns, demand_of
from autoscaler.cluster.resource_quotas import ResourceQuota
from autoscaler.cluster.resources import Amounts
from autoscaler.cluster.scalables import Reference, Scalable
from autoscaler.cluster.shapes import Shape
from autoscaler.cluster.storage import Storage
from autoscaler.cluster.volcano_jobs import VolcanoJob

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

CONTROLLER_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")

_ALLOCATABLE, _REQUESTED, _BY_DAEMONS, _BY_MIRRORS = range(4)


class Snapshot:
    """The cluster as last seen: its objects, and arrays of what its nodes offer and hold.

    Each node has a row, and each resource that some pod requests and some node offers has a column.

    The planner changes nothing but its virtual pods, `confined` and what it expects.
    Call `settle` after a batch of changes.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.daemon_sets: dict[str, DaemonSet] = {}
        self.next_daemons: dict[str, Pod] = {}
        """By DaemonSet, the pod that it would start on a new node."""
        self.virtual: dict[str, Pod] = {}
        """Pods that the cluster does not have, and that a plan finds room for all the same."""
        self.confined: Mapping[str, Confinement] = {}
        """By key, the running pods that a plan may move only within their gang's domain."""
        self.budgets: dict[str, Budget] = {}
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.config_maps: dict[str, Mapping[str, str]] = {}
        self.replicas: dict[str, dict[str, int]] = {kind: {} for kind in CONTROLLER_KINDS}
        self.deployments: dict[str, Deployment] = {}
        self.capacity_quotas: dict[str, CapacityQuota] = {}
        self.provisioning_requests: dict[str, ProvisioningRequest] = {}
        self.pod_templates: dict[str, PodTemplate] = {}
        self.buffers: dict[str, CapacityBuffer] = {}
        self.scalables: dict[Reference, Scalable] = {}  # the workloads that buffers name, as last read
        self.resource_quotas: dict[str, ResourceQuota] = {}
        self.growing: dict[tuple[str, str, str], int] = {}  # by owner, a controller's `growing_to`
        self.storage = Storage()
        self.devices = Devices()
        self.pod_groups = PodGroups()
        self.volcano_jobs: dict[str, VolcanoJob] = {}
        self.karpenter = KarpenterObjects()
        self.admission = Admission()
        self.unread: frozenset[str] = frozenset()
        """The names of the optional kinds that are not served, or that we may not list."""

        self.classes = ClassTable()
        self.unbound: dict[str, Pod] = {}
        self.terminating: dict[str, Pod] = {}
        self.with_volumes: dict[str, Pod] = {}
        self.with_devices: dict[str, Pod] = {}
        """The pods that have resource claims, with a node or without."""
        self.bound_by_owner: Counter[tuple[str, str, str]] = Counter()
        """How many of each controller's pods have a node, and are not terminating."""
        self.claim_users: dict[str, set[str]] = defaultdict(set)
        self._by_daemon_set: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._changed_daemon_sets: dict[str, None] = {}

        self.resource_columns = ResourceColumns()
        self.resources = self.resource_columns.names
        self.rows: dict[str, int] = {}
        self.pods_by_row: list[dict[str, Pod]] = []
        self.revisions: dict[int, int] = {}
        """By row, a number that is new whenever one of its pods comes, changes or goes."""
        self._serial = itertools.count(1)
        self._spare_rows: list[int] = []
        self._amounts: Ints = np.zeros((4, 16, len(self.resources)), np.int64)

    @property
    def allocatable(self) -> Ints:
        return self._layer(_ALLOCATABLE)

    @property
    def requested(self) -> Ints:
        return self._layer(_REQUESTED)

    @property
    def requested_by_daemons(self) -> Ints:
        return self._layer(_BY_DAEMONS)

    @property
    def requested_by_mirrors(self) -> Ints:
        return self._layer(_BY_MIRRORS)

    def pods_on(self, node_name: str) -> list[Pod]:
        return list(self.pods_by_row[self.rows[node_name]].values()) if node_name in self.rows else []

    def is_stuck(self, pod: Pod, now: float) -> bool:
        if pod.deleted is not None and self._is_down(pod.node):
            return pod.stuck(now, node_down_since=self.nodes[pod.node].down_since)
        return pod.stuck(now)

    def holds_node(self, pod: Pod, now: float) -> bool:
        """Whether the machine must not be deleted while this pod is on it."""
        return not (pod.is_daemon_or_mirror or self.is_stuck(pod, now))

    def is_dead(self, pod: Pod) -> bool:
        """Whether it serves nobody, as its node is down. Only its deletion would bring a successor."""
        return self._is_down(pod.node) and (not pod.ready or self.nodes[pod.node].silent)

    def asks_to_stay(self, pod: Pod, now: float) -> bool:
        """Whether its do-not-disrupt holds. A dead DaemonSet pod's does not: nothing would ever end it."""
        time = pod.traits.do_not_disrupt
        if time <= 0 or pod.deleted is not None or (pod.is_daemon_or_mirror and self.is_dead(pod)):
            return False
        return pod.started is None or now < pod.started + time

    def deployment_of(self, pod: Pod) -> Deployment | None:
        found = self.deployments.get(deployment_key(pod) or "")
        return found if found and found.labels.items() <= pod.labels.items() else None

    def earlier_restart(self, pod: Pod) -> RestartRecord | None:
        """The last one that was meant to move a pod of its Deployment off its node."""
        deployment, node = self.deployment_of(pod), self.nodes.get(pod.node)
        record = deployment.restart if deployment else None
        return record if record and node and record.node == node.uid else None

    def config_map(self, name: str) -> Mapping[str, str] | None:
        """The data of a ConfigMap in the autoscaler's own namespace, the only one watched."""
        return next((data for key, data in self.config_maps.items() if key.partition("/")[2] == name), None)

    def vector(self, amounts: Amounts) -> Ints:
        return np.array([amounts.get(name, 0) for name in self.resources], np.int64)

    def demand(self, shape: Shape) -> Ints:
        """What one such pod takes of a node, its place in the pod count included. Do not write to it."""
        return demand_of(shape.requests, self.resources)

    def set_node(self, name: str, node: Node | None) -> None:
        row, old = self._row(name), self.nodes.get(name)
        self.resource_columns.count_offers(node.allocatable if node else {}, 1)
        self.resource_columns.count_offers(old.allocatable if old else {}, -1)
        self._amounts[_ALLOCATABLE, row] = self.vector(node.allocatable if node else {})
        if node:
            self.nodes[name] = node
        else:
            self.nodes.pop(name, None)
            self._release(name)

    def set_pod(self, key: str, pod: Pod | None) -> None:
        if (old := self.pods.pop(key, None)) is not None:
            self._remove(old)
        if pod is not None and not pod.finished:
            self.pods[key] = pod
            self._add(pod)

    def set_daemon_set(self, key: str, daemon_set: DaemonSet | None) -> None:
        self._changed_daemon_sets[key] = None
        if daemon_set is None:
            self.daemon_sets.pop(key, None)
        else:
            self.daemon_sets[key] = daemon_set

    def set_deployment(self, key: str, deployment: Deployment | None) -> None:
        """The record of our restart outlasts its annotation, which a GitOps tool may take off."""
        old = self.deployments.pop(key, None)
        if deployment and old and old.restart and not deployment.restart:
            deployment = msgspec.structs.replace(deployment, restart=old.restart)
        if deployment:
            self.deployments[key] = deployment

    def set_device_class(self, name: str, device_class: DeviceClass | None) -> None:
        """An extended resource that it serves has a column, even if no node lists it."""
        for each, change in ((device_class, 1), (self.devices.classes.pop(name, None), -1)):
            self.resource_columns.count_offers(dict.fromkeys(each.resources if each else (), 1), change)
        if device_class is not None:
            self.devices.classes[name] = device_class

    def admission_changed(self) -> None:
        self._changed_daemon_sets |= dict.fromkeys(self.daemon_sets)

    def set_virtual_pods(self, pods: Mapping[str, Pod]) -> None:
        """The new ones join before the old ones leave, so that a class that has both stays the same."""
        if pods != self.virtual:
            for pod in pods.values():
                self._join(pod)
            for pod in self.virtual.values():
                self._leave(pod)
            self.virtual = dict(pods)
            self.settle()

    def settle(self) -> None:
        """Split classes by the label keys that selectors now read, and merge those that none reads."""
        while self._changed_daemon_sets:
            self._renew_daemon(self._changed_daemon_sets.popitem()[0])
        if outdated := self.classes.outdated_keys():
            everyone = (*self.pods.values(), *self.next_daemons.values(), *self.virtual.values())
            affected = [pod for pod in everyone if not pod.labels.keys().isdisjoint(outdated)]
            for pod in affected:
                self._leave(pod)
            self.classes.adopt_keys(outdated)
            for pod in affected:
                self._join(pod)
        self._renew_columns()

    def expect(self, offers: Iterable[Amounts]) -> None:
        """Give columns to what template nodes offer. Arrays that were read before no longer match."""
        self.resource_columns.expect(offers)
        self._renew_columns()

    def _is_down(self, node: str) -> bool:
        return node in self.nodes and self.nodes[node].down

    def _renew_daemon(self, key: str) -> None:
        old, daemon_set = self.next_daemons.pop(key, None), self.daemon_sets.get(key)
        if daemon_set and (
            pod := daemon_set.next_pod(self._by_daemon_set.get(key, {}).values(), self.admission)
        ):
            self.next_daemons[key] = pod
            self._join(pod)
        if old:
            self._leave(old)
        if not self._by_daemon_set.get(key):
            self._by_daemon_set.pop(key, None)

    def _add(self, pod: Pod) -> None:
        self._join(pod)
        for table in self._tables(pod):
            table[pod.key] = pod
        for claim in pod.claims:
            self.claim_users[claim].add(pod.key)
        if pod.node:
            self._charge(pod, self.demand(pod.shape))
            self.revisions[self.rows[pod.node]] = next(self._serial)
            self._count_for_owner(pod, 1)

    def _remove(self, pod: Pod) -> None:
        self._leave(pod)
        for table in self._tables(pod):
            del table[pod.key]
        for claim in pod.claims:
            self.claim_users[claim].discard(pod.key)
            if not self.claim_users[claim]:
                del self.claim_users[claim]
        if pod.node:
            self._charge(pod, -self.demand(pod.shape))
            self.revisions[self.rows[pod.node]] = next(self._serial)
            self._count_for_owner(pod, -1)
            self._release(pod.node)

    def _count_for_owner(self, pod: Pod, change: int) -> None:
        if pod.traits.owner_kind and pod.deleted is None:
            owner = pod.owner
            self.bound_by_owner[owner] += change
            if not self.bound_by_owner[owner]:
                del self.bound_by_owner[owner]

    def _tables(self, pod: Pod) -> list[dict[str, Pod]]:
        tables = [self.with_devices] if pod.device_claims else []
        if pod.traits.owner_kind == "DaemonSet":
            owner = f"{pod.namespace}/{pod.traits.owner_name}"
            self._changed_daemon_sets[owner] = None
            tables.append(self._by_daemon_set[owner])
        if not pod.node:
            return [*tables, self.unbound]
        tables.append(self.pods_by_row[self.rows[pod.node]])
        if pod.deleted is not None:
            tables.append(self.terminating)
        if pod.claims or pod.disks:
            tables.append(self.with_volumes)
        return tables

    def _join(self, pod: Pod) -> None:
        joined = self.classes.join(pod)
        if joined.members == 1:
            self.resource_columns.count_requests(pod.shape, 1)
        if pod.node:
            row = self._row(pod.node)
            joined.rows[row] = joined.rows.get(row, 0) + 1

    def _leave(self, pod: Pod) -> None:
        left = self.classes.leave(pod)
        if not left.members:
            self.resource_columns.count_requests(pod.shape, -1)
        if pod.node:
            row = self.rows[pod.node]
            left.rows[row] -= 1
            if not left.rows[row]:
                del left.rows[row]

    def _charge(self, pod: Pod, amounts: Ints) -> None:
        row = self.rows[pod.node]
        self._amounts[_REQUESTED, row] += amounts
        if pod.is_daemon_or_mirror:
            self._amounts[_BY_DAEMONS if pod.traits.daemon else _BY_MIRRORS, row] += amounts

    def _layer(self, layer: int) -> Ints:
        return self._amounts[layer, : len(self.pods_by_row)]

    def _row(self, name: str) -> int:
        """A pod may be seen before its node, or outlive it, so either one claims the row."""
        if (row := self.rows.get(name)) is None:
            if not self._spare_rows:
                self._spare_rows.append(len(self.pods_by_row))
                self.pods_by_row.append({})
                if len(self.pods_by_row) > self._amounts.shape[1]:
                    self._amounts = np.concatenate([self._amounts, np.zeros_like(self._amounts)], axis=1)
            row = self.rows[name] = self._spare_rows.pop()
        return row

    def _release(self, name: str) -> None:
        if name not in self.nodes and not self.pods_by_row[self.rows[name]]:
            self._spare_rows.append(self.rows.pop(name))

    def _renew_columns(self) -> None:
        if not self.resource_columns.renew():
            return
        self.resources, basic = self.resource_columns.names, len(BASIC)
        self._amounts = np.pad(
            self._amounts[:, :, :basic], ((0, 0), (0, 0), (0, len(self.resources) - basic))
        )
        for name, node in self.nodes.items():
            self._amounts[_ALLOCATABLE, self.rows[name]] = self.vector(node.allocatable)
        for row in {row for each in self.classes if each.shape.amounts.keys() - BASIC for row in each.rows}:
            self._amounts[_REQUESTED:, row] = 0
            for pod in self.pods_by_row[row].values():
                self._charge(pod, self.demand(pod.shape))
