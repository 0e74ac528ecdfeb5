"""The part of `autoscaler groups` that reads pools. It is loaded only if there may be some."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from autoscaler.cli.config_file import read_config
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.created_groups import CreatedGroups, PoolSummary, patterns_in_use
from autoscaler.control.gate import Gate
from autoscaler.explain.evidence import from_cluster
from autoscaler.planning.settings import Settings, with_node_pools
from nodegroups import Context, Provider


class Pools:
    """Those of `--config`, and Karpenter's if the flags ask for them."""

    def __init__(self, flags: Mapping[str, Any], context: Context) -> None:
        settings, self._snapshot = Settings(), Snapshot()
        if flags["config"]:
            settings = replace(settings, config=read_config(flags["config"]))
        if flags["karpenter_node_pools"]:
            with closing(context.kube_client()) as client:
                found = from_cluster(client, "kube-system", context.clock.now(), ranked=False, karpenter=True)
            self._snapshot = found.snapshot
            settings = replace(settings, karpenter=replace(settings.karpenter, karpenter_node_pools=True))
        self._settings = with_node_pools(settings, self._snapshot.karpenter, self._snapshot.unread)
        self.warnings = list(self._settings.karpenter.warnings)

    def refresh(self, provider: Provider) -> list[PoolSummary]:
        """Refresh the provider, with these pools' offerings and the created groups."""
        gate = Gate(provider)
        gate.use_patterns(patterns_in_use(self._settings, self._snapshot, ()))
        provider.refresh()
        created = CreatedGroups(gate, self._snapshot, {})
        created.read(self._settings)
        return created.pools
