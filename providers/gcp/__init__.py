"""Google Compute Engine: zonal and regional managed instance groups."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from nodegroups import Clock, Context, Flag, Provider
from providers.gcp._settings import FLAGS, read_settings

if TYPE_CHECKING:
    from nodegroups.testing import ServedCloud

__all__ = ["plugin"]


class _GcePlugin:
    description = "Google Compute Engine managed instance groups"
    requires: Mapping[str, str] = {"google.cloud.compute_v1": "gcp"}
    flags: Sequence[Flag] = FLAGS

    def create(self, context: Context) -> Provider:
        settings = read_settings(context)  # before the slow import, so that a mistake shows at once

        from providers.gcp._provider import GceProvider

        return GceProvider(settings, context.clock)

    def mock(self, clock: Clock) -> "ServedCloud":
        from providers.gcp.mock import GceCloud

        return GceCloud(clock)


plugin = _GcePlugin()
