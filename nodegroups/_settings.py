"""An optional ability: a provider that reads the autoscaler's settings from the cluster."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable


@runtime_checkable
class SettingsSource(Protocol):
    """A `Provider` with settings of its own. The autoscaler asks for them after each refresh."""

    def flag_overrides(self) -> Sequence[str]:
        """Flags in the Cluster Autoscaler's syntax, such as `--max-nodes-total=5`, as last refreshed.

        They win over the command line. It does no I/O, and returns only valid flags: while its source is
        invalid or unreadable, the last good ones.
        """
