"""The provider over a `MachineApi`."""

from collections.abc import Sequence
from dataclasses import replace

from nodegroups import BadConfiguration, Context, DriverProvider, Membership, NodeIdentity
from nodegroups.machines._api import MachineApi
from nodegroups.machines._driver import MachineDriver
from nodegroups.machines._ledger import Members


class MachineProvider(DriverProvider[Members]):
    """A whole `Provider`, from a cloud's three functions and the groups in `context.cloud_config`.

    An increase returns at once and creates its machines in the background; `close` waits for those calls.
    A creation that fails stays an open request, which is retried until it is withdrawn. `settle_time` is
    the longest, in seconds, that a listing may take to show a change.

    If `api` is also a `TypeListingApi`, a declared group can be the pattern of a pool.

    On a `VirtualClock` the machines are created in turn before the increase returns, so that runs repeat.

    Raises:
        BadConfiguration: The cloud config is missing or wrong.
    """

    def __init__(
        self, api: MachineApi, context: Context, *, gpu_label: str = "", settle_time: float = 60
    ) -> None:
        if context.cloud_config is None or context.nodes or context.discovery:
            raise BadConfiguration(
                "This provider takes its groups from a file. Name it with --cloud-config, "
                "and leave out --nodes and --node-group-auto-discovery."
            )
        self.__driver = MachineDriver(api, context, settle_time)
        self.__with_provider_id: set[Membership] = set()
        super().__init__(
            self.__driver,
            context.clock,
            gpu_label=gpu_label,
            settle_time=settle_time,
            cluster_name=self.__driver.cluster,
        )

    def on_groups_read(self) -> None:
        super().on_groups_read()
        self.__with_provider_id = {
            Membership(group.id, i.id)
            for group in self.node_groups()
            for i in group.instances()
            if i.provider_id
        }

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        """Match by provider id where both the node and the machine have one, else by name."""
        if found := super().instance_for_node(node):
            return found
        namesake = super().instance_for_node(replace(node, provider_id=""))
        return None if namesake in self.__with_provider_id else namesake

    def warnings(self) -> Sequence[str]:
        return [*super().warnings(), *self.__driver.warnings]

    def close(self) -> None:
        self.__driver.close()
