"""The short way to write a provider: say how to read and write, and leave the checks to the kit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from nodegroups._errors import CloudError, NodeGroupsError
from nodegroups._origin import Origin
from nodegroups._values import GroupStatus, Instance, NodeTemplate

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class GroupState(Generic[T]):
    """One group, as the cloud showed it at one moment."""

    id: str
    min_size: int
    max_size: int
    target: int
    instances: Sequence[Instance]
    native: T = field(repr=False)
    """Whatever the driver's writes need from this read, such as an ETag."""
    template: NodeTemplate | None = None
    """None if any part of it could not be read: one that lacks its taints would buy nodes in vain."""
    options: Mapping[str, float | bool] = field(default_factory=dict)
    """Overrides, by the field names of `GroupOptions`."""
    status: GroupStatus = field(default_factory=GroupStatus)
    declared_price: float | None = None
    """The hourly price that its owner gave it, as in `Declared.price`."""
    price: float | None = None
    """The cloud's price for an hour of its next machine: the dearest, if the cloud chooses."""
    cannot_replace: str | None = None
    """Why the driver's `replace` is not for this group, as a clause."""
    floor: int | None = None
    """The lowest target that the cloud itself accepts. None if that is `min_size`, or is not known."""
    cannot_grow_atomically: str | None = None
    """Why the driver's `grow_atomically` is not for this group, as a clause."""
    atomic_requests: int = 0
    """How many of `target` belong to an open atomic increase. `withdraw` is then asked for all of them."""
    origin: Origin | None = None
    """Set if it has the mark of a created group. Its minimum is then 0."""
    unfinished: bool = False
    """Whether only parts of that group exist, as its creation or deletion has not ended. It is empty."""


class Driver(Protocol[T]):
    """The calls to one cloud. `DriverProvider` turns it into a `Provider`.

    A write is given a state that was just read and has passed the checks on bounds, membership and
    staleness. Writes to one group never overlap; other calls may. Every method raises the kit's errors,
    never an SDK's, and has a time-out. A write is sent once: if the reply is lost, raise `OutcomeUnknown`.
    If it raises `Conflict`, the kit reads and checks again, a few times. Any other exception that escapes
    is taken as a `CloudError` from a read, and as `OutcomeUnknown` from a write.

    A driver may also have `replace(group, instance)`, with those names for its parameters: a write that
    deletes one machine by name and leaves the target alone, so that the group launches another with a new
    id. It may have `grow_atomically(group, delta)`: as `grow`, but the cloud launches all or none. And it may
    have the two methods of a `NoticeSource`, and the five of a `CreatingDriver`.
    """

    def read_all(self) -> Mapping[str, GroupState[T] | NodeGroupsError]:
        """Every managed group by id, in as few calls as the cloud allows.

        Give a group a `BadConfiguration` to skip it with a warning, or a `CloudError` if it could not be
        read this time. Raise only if the groups could not be listed. A read that the size and the machines
        do not depend on, as of prices or a template, fails alone: leave that part out, with a warning.
        """

    def read(self, group_id: str) -> GroupState[T]:
        """One group, from the cloud and not from a cache."""

    def grow(self, group: GroupState[T], delta: int) -> None:
        """Raise the target from `group.target` by `delta`."""

    def withdraw(self, group: GroupState[T], delta: int) -> None:
        """Lower the target by `delta` requests that have no machine, or raise `Refused` if that is unsafe."""

    def delete(self, group: GroupState[T], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        """Delete these machines by name, lowering the target by one for each.

        Returns the error of each instance id that failed. Raise only what holds for all of them.
        """
