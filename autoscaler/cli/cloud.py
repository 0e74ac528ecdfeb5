"""The flags that choose a provider and its groups, for every command that opens one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autoscaler.cli.parsing import Option, peek
from autoscaler.cli.values import switch
from nodegroups import BadConfiguration, Context, NodesSpec, Plugin, load_plugin


def path(text: str) -> Path | None:
    return Path(text).expanduser() if text else None


_PROVIDER = Option("cloud-provider", str, "which provider; `autoscaler providers` lists them")
_CLOUD_FLAGS = [
    _PROVIDER,
    Option("cloud-config", path, "the provider's configuration file"),
    Option("cluster-name", str, "the cluster's name in its cloud", ""),
    Option("nodes", NodesSpec.parse, "MIN:MAX:NAME of a group", repeats=True),
    Option("node-group-auto-discovery", str, "how to find groups, such as asg:tag=KEY", repeats=True),
    Option("kubeconfig", path, "the cluster's kubeconfig; not needed inside it"),
]


class Cloud:
    """The plugin that a command line names."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self.name = peek(argv, _PROVIDER.name) or (env or {}).get(_PROVIDER.variable, "").strip() or None
        self._plugin = load_plugin(self.name) if self.name else None

    @property
    def plugin(self) -> Plugin:
        if self._plugin is None:
            raise BadConfiguration(
                "Name a provider, as in --cloud-provider=aws. `autoscaler providers` lists them."
            )
        return self._plugin

    @property
    def flags(self) -> dict[str, list[Option]]:
        """Sections for `parse`."""
        own = [
            Option(flag.name, switch if isinstance(flag.default, bool) else str, flag.help, flag.default)
            for flag in (self._plugin.flags if self._plugin else ())
        ]
        return {"cloud": _CLOUD_FLAGS + own}

    def context(self, flags: Mapping[str, Any], *, read_only: bool = False) -> Context:
        return Context(
            nodes=flags["nodes"],
            discovery=flags["node_group_auto_discovery"],
            cloud_config=flags["cloud_config"],
            cluster_name=flags["cluster_name"],
            kubeconfig=flags["kubeconfig"],
            flags={flag.name: flags[flag.name.replace("-", "_")] for flag in self.plugin.flags},
            env=dict(os.environ),
            read_only=read_only,
            node_classes=flags.get("karpenter_node_pools", False),
        )
