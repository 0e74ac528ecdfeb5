"""OpenStack: the node groups of one Magnum cluster."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from nodegroups import Clock, Context, Flag, Provider

if TYPE_CHECKING:
    from nodegroups.testing import ServedCloud

__all__ = ["plugin"]


class _MagnumPlugin:
    description = "OpenStack Magnum node groups"
    requires: Mapping[str, str] = {"openstack": "openstack"}
    flags: Sequence[Flag] = (
        Flag(
            "magnum-driver",
            "auto",
            "The Magnum driver behind the cluster: auto, heat, magnum-cluster-api or magnum-capi-helm.",
        ),
    )

    def create(self, context: Context) -> Provider:
        from providers.openstack._provider import MagnumProvider

        return MagnumProvider(context)

    def mock(self, clock: Clock) -> "ServedCloud":
        from providers.openstack.mock import OpenStackCloud

        return OpenStackCloud(clock)


plugin = _MagnumPlugin()
