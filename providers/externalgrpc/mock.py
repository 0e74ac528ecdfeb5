"""The in-memory cloud, behind the kit's own gRPC server on loopback."""

import tempfile
from pathlib import Path

from nodegroups import Clock, Context, Provider
from nodegroups.grpc import Server
from nodegroups.testing import MemoryCloud, SimulatedGroup, SimulatedInstance
from providers.externalgrpc import plugin

_SCHEME = "grpc:///"


class GrpcCloud(MemoryCloud):
    """A `ServedCloud`. Its machines are known by their provider ids, as the wire has no other id."""

    shows_drift = shows_notices = creates_groups = False  # the wire has no word for any

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        server = self.resources.enter_context(Server(super().create_provider(), "127.0.0.1:0", clock=clock))
        folder = self.resources.enter_context(tempfile.TemporaryDirectory(prefix="nodegroups-"))
        self._config = Path(folder, "cloud-config.yaml")
        self._config.write_text(f"address: {server.address}\n", encoding="utf-8")

    def context(self) -> Context:
        return Context(cloud_config=self._config, clock=self.clock)

    def create_provider(self) -> Provider:
        return plugin.create(self.context())

    def member_id(self, group: SimulatedGroup, serial: int) -> str:
        return f"{_SCHEME}{super().member_id(group, serial)}"

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return member.id

    def node_name(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return member.id.removeprefix(_SCHEME)
