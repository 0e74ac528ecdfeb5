"""Cluster API, and OpenShift's Machine API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodegroups import Clock, Context, Flag, NodeIdentity, Provider

if TYPE_CHECKING:
    from nodegroups.testing import ServedCloud

AUTHORITATIVE = Flag(
    "clusterapi-cloud-config-authoritative",
    False,
    "Without --cloud-config, manage Machines in the cluster that we run in, not in that of --kubeconfig.",
)
RESOURCES = Flag(
    "openshift-resources",
    False,
    "Do the operator's job: obey the ClusterAutoscaler named default and the MachineAutoscalers.",
)


@dataclass(frozen=True)
class _Plugin:
    openshift: bool
    description: str
    flags: Sequence[Flag]
    requires: Mapping[str, str] = field(default_factory=dict)

    def create(self, context: Context) -> Provider:
        from providers.clusterapi._openshift import OpenShiftProvider
        from providers.clusterapi._provider import cluster_api_provider

        return OpenShiftProvider(context) if self.openshift else cluster_api_provider(context)

    def read_dump(
        self, objects: Sequence[Mapping[str, Any]], nodes: Sequence[NodeIdentity], context: Context
    ) -> Provider | None:
        from providers.clusterapi._dump import read_dump

        return read_dump(objects, nodes, context, openshift=self.openshift)

    def mock(self, clock: Clock) -> "ServedCloud":
        from providers.clusterapi.mock import LoopbackCloud

        return LoopbackCloud(clock, openshift=self.openshift)

    def mock_on_cluster(self, clock: Clock, kubeconfig: Path) -> "ServedCloud":
        from providers.clusterapi.mock import ClusterCloud

        return ClusterCloud(clock, kubeconfig, openshift=self.openshift)


plugin = _Plugin(False, "Cluster API MachineSets, MachineDeployments and MachinePools", [AUTHORITATIVE])
openshift_plugin = _Plugin(True, "OpenShift MachineSets", [AUTHORITATIVE, RESOURCES])
