"""Azure virtual machine scale sets, Uniform and Flexible."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from nodegroups import Clock, Context, Flag, Provider

if TYPE_CHECKING:
    from nodegroups.testing import ServedCloud

__all__ = ["plugin"]


class _AzurePlugin:
    description = "Azure virtual machine scale sets"
    requires: Mapping[str, str] = {"azure.mgmt.compute": "azure", "azure.identity": "azure"}
    flags: Sequence[Flag] = (
        Flag("azure-prices", True, "Ask Azure for the retail prices of scale sets that declare none."),
        Flag("azure-pattern-secrets", "", "A folder with what Azure does not show of pools' patterns."),
    )

    def create(self, context: Context) -> Provider:
        from providers.azure._provider import AzureProvider

        return AzureProvider(context)

    def mock(self, clock: Clock) -> "ServedCloud":
        from providers.azure.mock import AzureCloud

        return AzureCloud(clock)


plugin = _AzurePlugin()
