"""How much of a node is requested."""

from typing import NamedTuple

import numpy as np

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, MEMORY
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import Situation
from nodegroups import GroupOptions


class Utilisation(NamedTuple):
    """The share of a node's deciding resource that is requested, and the threshold for that resource."""

    resource: str
    share: float
    threshold: float


class UtilisationTable:
    """The utilisation of all nodes. It walks only the unbound pods, and the nodes where pods end."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._has_slices = bool(situation.snapshot.devices.slices)
        self._shares: dict[bool, dict[str, list[float]]] = {}

    def read(self, node: Node, options: GroupOptions) -> Utilisation | None:
        """None if the node offers nothing to measure against.

        GPUs decide alone. Other devices, such as network cards, can only keep a node that has no GPUs.
        """
        requested = self._of_requests(node, options)
        if not self._has_slices or (devices := self._of_devices(node, options)) is None:
            return requested
        has_listed, has_published = bool(node.gpu_resources), self._situation.published_gpus(node) > 0
        if has_listed != has_published:
            return requested if has_listed else devices
        return max(requested or devices, devices, key=lambda each: each.share - each.threshold)

    def _of_devices(self, node: Node, options: GroupOptions) -> Utilisation | None:
        situation, snapshot = self._situation, self._situation.snapshot
        if not snapshot.devices.slices_on(node.name):
            return None
        ignored = {
            pod.key
            for pod in snapshot.pods_on(node.name)
            if situation.is_expendable(pod)
            or (pod.traits.daemon and options.ignore_daemonsets_utilization)
            or self._is_over(pod)
        }
        if (share := situation.sim.devices.utilisation_at_start(snapshot.rows[node.name], ignored)) is None:
            return None
        return Utilisation("devices", share, options.scale_down_gpu_utilization_threshold)

    def _of_requests(self, node: Node, options: GroupOptions) -> Utilisation | None:
        ignores_daemons = options.ignore_daemonsets_utilization
        shares = self._shares.get(ignores_daemons) or self._measure(ignores_daemons)
        gpus, row = node.gpu_resources, self._situation.snapshot.rows[node.name]
        if gpus or self._situation.fleet.gpu_label in node.labels:
            share = max([shares[gpu][row] for gpu in gpus if gpu in shares] or [0])
            return Utilisation("GPUs", share, options.scale_down_gpu_utilization_threshold)
        if not (node.allocatable.get(CPU) and node.allocatable.get(MEMORY)):
            return None
        resource = CPU if shares[CPU][row] >= shares[MEMORY][row] else MEMORY
        return Utilisation(resource, shares[resource][row], options.scale_down_utilization_threshold)

    def _measure(self, ignores_daemons: bool) -> dict[str, list[float]]:
        """By resource and row."""
        snapshot, settings = self._situation.snapshot, self._situation.settings.scale_down
        ignored = snapshot.requested_by_daemons * ignores_daemons
        ignored += snapshot.requested_by_mirrors * settings.ignore_mirror_pods_utilization
        shares = np.maximum(self._requested() - ignored, 0) / np.maximum(snapshot.allocatable - ignored, 1)
        self._shares[ignores_daemons] = dict(zip(snapshot.resources, shares.T.tolist(), strict=True))
        return self._shares[ignores_daemons]

    def _requested(self) -> Ints:
        situation, snapshot = self._situation, self._situation.snapshot
        requested = snapshot.requested.copy()
        for pod_class in snapshot.classes:
            if pod_class.shape.priority < situation.settings.drain.expendable_pods_priority_cutoff:
                for row, pods in pod_class.rows.items():
                    requested[row] -= pods * snapshot.demand(pod_class.shape)
        for row in situation.rows_with_ending_pods:
            for pod in snapshot.pods_by_row[row].values():
                if self._is_over(pod) and not situation.is_expendable(pod):
                    requested[row] -= snapshot.demand(pod.shape)
        for pod in snapshot.unbound.values():
            if pod.nominated in snapshot.nodes and situation.must_move(pod):
                requested[snapshot.rows[pod.nominated]] += snapshot.demand(pod.shape)
        return requested

    def _is_over(self, pod: Pod) -> bool:
        situation = self._situation
        return situation.snapshot.is_dead(pod) if pod.deleted is None else situation.is_stuck(pod)
