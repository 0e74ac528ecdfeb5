"""How much of a node is requested."""

from typing import NamedTuple

import numpy as np

from autoscaler.cluster.nodes import Node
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
        """None if the node offers nothing to measure against."""
        ignores_daemons = options.ignore_daemonsets_utilization
        shares = self._shares.get(ignores_daemons) or self._measure(ignores_daemons)
        gpus, row = node.gpu_resources, self._situation.snapshot.rows[node.name]
        if (
            not gpus
            and self._has_slices
            and (used := self._situation.sim.devices.utilisation(row, at_start=True)) is not None
        ):
            return Utilisation("devices", used, options.scale_down_gpu_utilization_threshold)
        if gpus or self._situation.fleet.gpu_label in node.labels:
            share = max((shares[gpu][row] for gpu in gpus if gpu in shares), default=0)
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
                is_over = snapshot.is_dead(pod) if pod.deleted is None else situation.is_stuck(pod)
                if is_over and not situation.is_expendable(pod):
                    requested[row] -= snapshot.demand(pod.shape)
        for pod in snapshot.unbound.values():
            if pod.nominated in snapshot.nodes and situation.must_move(pod):
                requested[snapshot.rows[pod.nominated]] += snapshot.demand(pod.shape)
        return requested
