"""Puts on the nodes of created groups the labels that their offerings promised, and no kubelet sets."""

from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from autoscaler.control.karpenter.registration import finish_registration
from autoscaler.control.ports import Manifest
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Fleet, Group
from nodegroups import CloudError


class NodeLabeller:
    """It adds labels that are missing, and never changes one.

    Annotations go with that write alone, so that one which a user takes off stays off. So does the end
    of a registration that a NodePool's user data leaves to Karpenter.
    """

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._writer: Future[None] | None = None
        self.warning: str | None = None

    def carry_out(self, fleet: Fleet) -> None:
        if self._writer and not self._writer.done():
            return
        nodes = self._deps.snapshot.nodes
        lacking = {
            name: group
            for group in fleet.groups.values()
            if group.node_labels
            for name in group.nodes
            if not group.node_labels.keys() <= nodes[name].labels.keys()
        }
        if lacking:
            self._writer = self._deps.executor.submit(self._write, lacking)
        else:
            self.warning = None

    def _write(self, lacking: Mapping[str, Group]) -> None:
        warning = None
        for name, group in lacking.items():
            try:
                self._deps.cluster.update_node(name, partial(_add, group))
            except CloudError as error:
                warning = warning or f"node {name} could not be given the labels of its pool: {error}"
        self.warning = warning


def _add(group: Group, manifest: Manifest) -> bool:
    meta, labels = manifest["metadata"], group.node_labels
    before = meta.get("labels") or {}
    meta["labels"] = {**labels, **before}
    if group.node_annotations:
        meta["annotations"] = {**group.node_annotations, **(meta.get("annotations") or {})}
    if group.node_taints is not None:
        finish_registration(manifest, group.node_taints)
    return not labels.keys() <= before.keys()
