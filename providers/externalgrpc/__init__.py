"""Any server of the Cluster Autoscaler's `externalgrpc` protocol."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from nodegroups import Clock, Context, Flag, Provider

if TYPE_CHECKING:
    from nodegroups.testing import ServedCloud


class ExternalGrpcPlugin:
    description = "Any server of the Cluster Autoscaler's gRPC protocol"
    requires: Mapping[str, str] = {"grpc": "grpc", "google.protobuf": "grpc"}
    flags: Sequence[Flag] = (Flag("externalgrpc-prices", True, "Ask the server for the prices of nodes."),)

    def create(self, context: Context) -> Provider:
        from providers.externalgrpc._provider import GrpcProvider

        return GrpcProvider(context)

    def mock(self, clock: Clock) -> "ServedCloud":
        from providers.externalgrpc.mock import GrpcCloud

        return GrpcCloud(clock)


plugin = ExternalGrpcPlugin()
