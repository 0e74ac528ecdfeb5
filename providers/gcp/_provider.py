"""The `Provider` that the plugin creates."""

from collections.abc import Sequence

from nodegroups import Clock, DriverProvider, Membership, NodeIdentity
from providers.gcp._driver import GceDriver
from providers.gcp._mig import Reading
from providers.gcp._operations import SETTLE_TIME
from providers.gcp._settings import Settings
from providers.gcp._template import GPU_LABEL, ZONE_LABEL


class GceProvider(DriverProvider[Reading]):
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._driver = GceDriver(settings, clock)
        super().__init__(
            self._driver,
            clock,
            gpu_label=GPU_LABEL,
            balancing_ignored_labels=(ZONE_LABEL, "cloud.google.com/gke-nodepool"),
            settle_time=SETTLE_TIME,
            cluster_name=settings.cluster_name,
        )

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        found = super().instance_for_node(node)
        if found is None and node.provider_id.startswith("gce://"):
            for group in self._driver.groups.values():
                group.notice_stranger(node.provider_id)
        return found

    def warnings(self) -> Sequence[str]:
        return [*self._driver.warnings(), *super().warnings()]

    def close(self) -> None:
        self._driver.close()
