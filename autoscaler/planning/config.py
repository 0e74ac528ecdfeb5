"""What `--config` holds."""

from dataclasses import dataclass

from autoscaler.cluster.nodes import Node
from nodegroups import GroupOptions


@dataclass(frozen=True)
class Config:
    def price(self, group_id: str, node: Node) -> float | None:
        """The hourly price of this node of this group: by group, else by instance type, else by rates."""
        return None

    def options(self, group_id: str, defaults: GroupOptions) -> GroupOptions:
        """`defaults`, with the file's overrides for this group."""
        return defaults

    def allows(self, group_id: str, node: Node) -> bool:
        """Whether the group's pool permits buying a node of this size."""
        return True
