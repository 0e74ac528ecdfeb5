"""Keeps the settings' pools up to date with the cluster's NodePools."""

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.settings import Settings, with_node_pools


class NodePoolReader:
    """It reads them again only after a change, and so gives the same object until then."""

    def __init__(self) -> None:
        self._read_from: object = None
        self._merged: Settings | None = None

    def merged(self, given: Settings, snapshot: Snapshot, fresh: bool) -> Settings:
        """A view that is not fresh may have a pool without its class, so the last good reading stands."""
        if not given.karpenter.karpenter_node_pools:
            return given
        objects = snapshot.karpenter
        inputs = (
            given,
            snapshot.unread,
            dict(objects.pools),
            dict(objects.overlays),
            dict(objects.ec2_classes),
        )
        if fresh and inputs != self._read_from:
            self._read_from, self._merged = inputs, with_node_pools(given, objects, snapshot.unread)
        return self._merged or given
