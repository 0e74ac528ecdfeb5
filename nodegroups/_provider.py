"""A `Provider` over a `Driver`."""

from collections.abc import Collection, Sequence
from typing import Generic

from nodegroups._clock import Clock
from nodegroups._driver import Driver, GroupState, T
from nodegroups._errors import CloudError
from nodegroups._group import DriverGroup
from nodegroups._protocols import NodeGroup
from nodegroups._values import Membership, NodeIdentity


class DriverProvider(Generic[T]):
    """A whole `Provider`, built from a `Driver`.

    It checks bounds, signs, `expected` and membership, reads before each write, hides reads that lag
    behind a write, and holds writes after an unknown outcome. `settle_time` is the longest, in seconds,
    that this cloud may take to show a write.

    Subclass it to match nodes another way, to release what the driver holds, or to add an ability.
    """

    def __init__(
        self,
        driver: Driver[T],
        clock: Clock,
        *,
        gpu_label: str = "",
        balancing_ignored_labels: Collection[str] = (),
        settle_time: float = 60,
    ) -> None:
        self.gpu_label = gpu_label
        self.balancing_ignored_labels = frozenset(balancing_ignored_labels)
        self.__driver, self.__clock, self.__settle_time = driver, clock, settle_time
        self.__groups: dict[str, DriverGroup[T]] = {}
        self.__warnings: list[str] = []
        self.__by_provider_id: dict[str, Membership] = {}
        self.__by_node_name: dict[str, Membership] = {}

    def refresh(self) -> None:
        try:
            found = self.__driver.read_all()
        except CloudError as error:
            for known in self.__groups.values():
                known.observe(error)
            raise
        groups, warnings = {}, []
        for group_id, state in sorted(found.items()):
            group = self.__groups.get(group_id)
            if group is not None and isinstance(state, GroupState | CloudError):
                group.observe(state)
                groups[group_id] = group
            elif isinstance(state, GroupState):
                groups[group_id] = DriverGroup(self.__driver, state, self.__clock, self.__settle_time)
            else:
                warnings.append(f"skipping group {group_id}: {state}")
        members = [(i, Membership(g.id, i.id)) for g in groups.values() for i in g.instances()]
        self.__by_provider_id = {self.match_key(i.provider_id): m for i, m in members if i.provider_id}
        self.__by_node_name = {i.node_name: m for i, m in members if i.node_name}
        self.__groups, self.__warnings = groups, warnings

    def node_groups(self) -> Sequence[NodeGroup]:
        return list(self.__groups.values())

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        """Match by provider id. Only a node that has none is matched by name, since names are reused."""
        if node.provider_id:
            return self.__by_provider_id.get(self.match_key(node.provider_id))
        return self.__by_node_name.get(node.name)

    def match_key(self, provider_id: str) -> str:
        """The form in which provider ids are compared. Override it where their spelling varies."""
        return provider_id

    def warnings(self) -> Sequence[str]:
        return self.__warnings

    def close(self) -> None:
        """Does nothing; override it if the driver holds threads or connections."""
