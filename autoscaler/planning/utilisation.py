"""How much of a node is requested."""

from typing import NamedTuple

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, MEMORY
from autoscaler.planning.situation import Situation
from nodegroups import GroupOptions


class Utilisation(NamedTuple):
    resource: str
    share: float
    threshold: float


class Meter:
    """Reads the snapshot's sums, so it walks no pods but the unbound, terminating and expendable ones."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        snapshot = situation.snapshot
        requested = snapshot.requested.copy()
        cutoff = situation.settings.drain.expendable_pods_priority_cutoff
        for pod_class in snapshot.classes:
            if pod_class.shape.priority < cutoff:
                for row, pods in pod_class.rows.items():
                    requested[row] -= pods * snapshot.demand(pod_class.shape)
        for pod in snapshot.terminating.values():
            if pod.stuck(situation.now) and not situation.is_expendable(pod):
                requested[snapshot.rows[pod.node]] -= snapshot.demand(pod.shape)
        for pod in snapshot.unbound.values():
            if pod.nominated in snapshot.nodes and situation.must_move(pod):
                requested[snapshot.rows[pod.nominated]] += snapshot.demand(pod.shape)
        self._requested: list[list[int]] = requested.tolist()
        self._by_daemons: list[list[int]] = snapshot.requested_by_daemons.tolist()
        self._by_mirrors: list[list[int]] = snapshot.requested_by_mirrors.tolist()
        self._columns = {name: column for column, name in enumerate(snapshot.resources)}

    def read(self, node: Node, options: GroupOptions) -> Utilisation | None:
        """None if the node offers nothing to measure against."""
        gpu = node.gpu_resource
        if gpu or self._situation.fleet.gpu_label in node.labels:
            share = gpu and self._share(node, gpu, options)
            return Utilisation("GPUs", share or 0, options.scale_down_gpu_utilization_threshold)
        cpu, memory = self._share(node, CPU, options), self._share(node, MEMORY, options)
        if cpu is None or memory is None:
            return None
        return Utilisation(
            CPU if cpu >= memory else MEMORY, max(cpu, memory), options.scale_down_utilization_threshold
        )

    def _share(self, node: Node, resource: str, options: GroupOptions) -> float | None:
        if not (offered := node.allocatable.get(resource, 0)):
            return None
        if (column := self._columns.get(resource)) is None:
            return 0
        row, ignored = self._situation.snapshot.rows[node.name], 0
        if options.ignore_daemonsets_utilization:
            ignored += self._by_daemons[row][column]
        if self._situation.settings.scale_down.ignore_mirror_pods_utilization:
            ignored += self._by_mirrors[row][column]
        return max(0, self._requested[row][column] - ignored) / max(1, offered - ignored)
