"""Optional abilities for a machine's later life: notices of its end, its replacement, its forced deletion."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from nodegroups._errors import CloudError
from nodegroups._values import Deletion, Membership


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """A cloud's word that it will take a machine away, or stop it."""

    what: str
    """What the cloud announced, as a noun phrase: "a spot interruption"."""
    deadline: float | None = None
    """Unix time. None if the cloud named none."""
    preemption: bool = False
    """Whether the cloud is short of such machines, so that another of the kind may be taken too."""


@runtime_checkable
class NoticeSource(Protocol):
    """A `Provider` that learns of notices from its cloud."""

    def watch_notices(self, wake: Callable[[], None]) -> None:
        """Begin to listen, until `close`. Returns at once, and a repeat changes nothing.

        Before this call the provider reads no notice and needs no permission to. Listening may consume a
        queue, so only the process that acts on notices may call it. `wake` is called from any thread, as
        soon as `notices` has a new one.
        """

    def notices(self) -> Mapping[Membership, Notice]:
        """The most urgent notice of each member that has one. It does no I/O."""


@runtime_checkable
class ReplacingGroup(Protocol):
    """A `NodeGroup` that may be able to renew a machine without changing its target."""

    def can_replace(self) -> bool:
        """Whether this cloud offers `replace_node`. It does no I/O."""

    def replace_node(self, instance_id: str) -> Deletion:
        """Delete exactly this machine, and have the group launch another, with a new id, in its place.

        It does not drain, and it works at the group's minimum and maximum. A repeat changes nothing.

        Raises:
            Refused: `can_replace` is false, or `status()` forbids shrinking or growing.
            CloudError: As its subclasses describe.
        """


@runtime_checkable
class ForcingGroup(Protocol):
    """A `NodeGroup` that may be able to delete machines though that takes it below its minimum."""

    def floor(self) -> int:
        """The lowest target that the cloud accepts: at most `min_size`. It does no I/O."""

    def force_delete_nodes(self, instance_ids: Iterable[str]) -> Mapping[str, Deletion | CloudError]:
        """As `delete_nodes`, with `floor()` in place of `min_size`."""
