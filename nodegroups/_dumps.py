"""An optional ability: a plugin that finds its groups in a dump of the cluster."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Protocol, runtime_checkable

from nodegroups._context import Context
from nodegroups._driver import GroupState, T
from nodegroups._errors import CloudError, NodeGroupsError, Refused
from nodegroups._protocols import Provider
from nodegroups._values import Instance, NodeIdentity

_RECORDED = "this group was read from a file, and cannot be resized"


@runtime_checkable
class DumpSource(Protocol):
    """A `Plugin` whose groups are Kubernetes objects, so that `autoscaler plan -f` needs no cloud."""

    def read_dump(
        self, objects: Sequence[Mapping[str, Any]], nodes: Sequence[NodeIdentity], context: Context
    ) -> Provider | None:
        """A provider that answers from `objects`, or None if none of them is this plugin's.

        `objects` are the dump's custom resources, and its ConfigMaps whose names begin `nodegroups-`, as the
        API server's JSON. They may be malformed. Neither this call nor the provider does any I/O. The
        provider has not refreshed yet, refuses every write, and says in its warnings what it had to assume.

        Raises:
            BadConfiguration: A setting in `context` is wrong; the message has the remedy.
        """


class RecordedDriver(Generic[T]):
    """A `Driver` for groups that were read once, from a file, such as a `DumpSource` needs.

    `read_all` always gives `groups`. Every other call raises `Refused`.
    """

    def __init__(self, groups: Mapping[str, GroupState[T] | NodeGroupsError]) -> None:
        self._groups = groups

    def read_all(self) -> Mapping[str, GroupState[T] | NodeGroupsError]:
        return self._groups

    def read(self, group_id: str) -> GroupState[T]:
        raise Refused(_RECORDED)

    def grow(self, group: GroupState[T], delta: int) -> None:
        raise Refused(_RECORDED)

    def withdraw(self, group: GroupState[T], delta: int) -> None:
        raise Refused(_RECORDED)

    def delete(self, group: GroupState[T], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        raise Refused(_RECORDED)
