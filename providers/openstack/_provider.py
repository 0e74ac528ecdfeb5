"""Puts the Magnum provider together, and matches nodes to servers."""

import re
from collections.abc import Sequence

from nodegroups import BadConfiguration, Context, DriverProvider, Membership, NodeIdentity
from providers._common.gcfg import read_gcfg
from providers.openstack._api import Api
from providers.openstack._credentials import read_credentials
from providers.openstack._driver import MagnumDriver
from providers.openstack._reader import Seen
from providers.openstack._record import SETTLE_TIME
from providers.openstack._settings import UUID, Backend, Settings
from providers.openstack._template import CINDER_ZONE_LABEL

_PROVIDER_ID = re.compile(rf"openstack://[^/]*/({UUID.pattern})")


class MagnumProvider(DriverProvider[Seen]):
    """The provider of one Magnum cluster's node groups."""

    def __init__(self, context: Context) -> None:
        if context.cloud_config is None:
            raise BadConfiguration(
                "Magnum needs --cloud-config. Point it at the cloud controller's cloud.conf, or at a file "
                "with auth-url and credentials under [Global]."
            )
        config = read_gcfg(context)
        settings = Settings.read(context, config)
        credentials = read_credentials(config.section("global"), context.env)
        self._api = Api(credentials, context.env)
        driver = MagnumDriver(self._api, credentials, settings, context.clock)
        self._reader = driver.reader
        super().__init__(
            driver,
            context.clock,
            gpu_label="magnum.openstack.org/gpu",
            balancing_ignored_labels=[CINDER_ZONE_LABEL, *(backend.group_label for backend in Backend)],
            settle_time=SETTLE_TIME,
            cluster_name=settings.cluster,
        )

    def match_key(self, provider_id: str) -> str:
        """The server's UUID; the cloud controller may or may not put the region before it."""
        found = _PROVIDER_ID.fullmatch(provider_id.lower())
        return found[1] if found else f"foreign {provider_id}"

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        member, backend = super().instance_for_node(node), self._reader.backend
        # Beside the other driver's label it is the owner's, kept for workloads that select it.
        if (
            Backend.CAPI_HELM.group_label in node.labels
            and Backend.CLUSTER_API.group_label not in node.labels
        ):
            self._reader.capi.has_seen_helm_node = True
        if backend is None or backend is Backend.HEAT or not (label := node.labels.get(backend.group_label)):
            return member
        # The label outranks the server's name, from the next refresh on.
        if UUID.fullmatch(server_id := self.match_key(node.provider_id)):
            self._reader.capi.note_node(server_id, label)
        names = (member.group_id.rpartition("-")[0], member.group_id) if member else ()  # or a created one's
        return member if label in map(backend.spell, names) else None

    def warnings(self) -> Sequence[str]:
        return [*super().warnings(), *self._reader.warnings]

    def close(self) -> None:
        self._api.close()
