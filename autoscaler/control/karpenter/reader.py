"""Keeps the settings' pools up to date with the cluster's NodePools."""

from autoscaler.control.tasks import Dependencies
from autoscaler.planning.settings import Settings, with_node_pools


class NodePoolReader:
    """Makes `deps.settings`. They stay the same object until something that they are read from changes."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self.given = deps.settings
        """Those of the flags and the file."""
        self.has_news = False
        """Set by each change of the pools, for the caller to clear once it has told the provider."""
        self._read_from: object = None
        self._merged: Settings | None = None

    @property
    def is_awaited(self) -> bool:
        """Whether NodePools are to be read, and have not been yet."""
        return self.given.karpenter.karpenter_node_pools and self._merged is None

    def read(self) -> None:
        """A view that is not fresh may have a pool without its class, so the last good reading stands."""
        deps, given = self._deps, self.given
        if not given.karpenter.karpenter_node_pools:
            deps.settings = given
            return
        objects, unread = deps.snapshot.karpenter, deps.snapshot.unread
        inputs = given, unread, dict(objects.pools), dict(objects.overlays), dict(objects.ec2_classes)
        if deps.fresh and inputs != self._read_from:
            self._read_from, self._merged = inputs, with_node_pools(given, objects, unread)
            self.has_news = True
        deps.settings = self._merged or given
