"""Puts on the nodes of created groups the labels that their offerings promised, and no kubelet sets."""

from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from autoscaler.control.ports import Manifest
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Fleet
from nodegroups import CloudError


class NodeLabeller:
    """It adds labels that are missing, and never changes one."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._writer: Future[None] | None = None
        self.warning: str | None = None

    def carry_out(self, fleet: Fleet) -> None:
        if self._writer and not self._writer.done():
            return
        nodes = self._deps.snapshot.nodes
        lacking = {
            name: group.node_labels
            for group in fleet.groups.values()
            if group.node_labels
            for name in group.nodes
            if not group.node_labels.keys() <= nodes[name].labels.keys()
        }
        if lacking:
            self._writer = self._deps.executor.submit(self._write, lacking)
        else:
            self.warning = None

    def _write(self, lacking: Mapping[str, Mapping[str, str]]) -> None:
        warning = None
        for name, labels in lacking.items():
            try:
                self._deps.cluster.update_node(name, partial(_add, labels))
            except CloudError as error:
                warning = warning or f"node {name} could not be given the labels of its pool: {error}"
        self.warning = warning


def _add(labels: Mapping[str, str], manifest: Manifest) -> bool:
    before = manifest["metadata"].get("labels") or {}
    manifest["metadata"]["labels"] = {**labels, **before}
    return not labels.keys() <= before.keys()
