"""The contracts. They are frozen: a later ability is a new Protocol, never a new member."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

from nodegroups._context import Context, Flag
from nodegroups._errors import CloudError
from nodegroups._values import (
    Deletion,
    GroupOptions,
    GroupStatus,
    Instance,
    Membership,
    NodeIdentity,
    NodeTemplate,
)


@runtime_checkable
class NodeGroup(Protocol):
    """A set of like machines whose number can be changed.

    Only the three writes do I/O. The rest answers at once, from the provider's last refresh and the
    writes accepted since. Any method may be called while a refresh or another group's write runs in
    another thread.

    A write that raises `OutcomeUnknown` may have landed. The group then takes no write, and raises
    `Conflict` for a different one, until a read settles the matter or a deadline passes. Every other
    `CloudError` means that nothing changed.
    """

    @property
    def id(self) -> str:
        """Unique in its provider and stable across restarts; the Cluster Autoscaler's id for it."""

    @property
    def min_size(self) -> int:
        """No write takes the target below this."""

    @property
    def max_size(self) -> int:
        """No write takes the target above this."""

    def target_size(self) -> int:
        """How many machines the cloud has been asked for, counting those still to come.

        Raises:
            CloudError: The last read failed. The size is never guessed.
        """

    def increase_size(self, delta: int, *, expected: int | None = None) -> None:
        """Ask for `delta` more machines.

        Returns once the cloud accepts the request, usually before any machine exists. `expected` is the
        target that the caller saw: with it, the call does nothing at `expected + delta`, so it is safe
        to repeat.

        Raises:
            ValueError: `delta` is not positive.
            Refused: The target would pass `max_size`, or `status()` forbids growth.
            Conflict: The target is neither `expected` nor `expected + delta`.
            CloudError: As its subclasses describe.
        """

    def decrease_target_size(self, delta: int, *, expected: int | None = None) -> None:
        """Withdraw `delta` requests that have no machine yet. It never removes a machine.

        `delta` is positive, and `expected` works as in `increase_size`.

        Raises:
            ValueError: `delta` is not positive.
            Refused: Fewer requests are open, the target would pass `min_size`, or this cloud cannot
                withdraw safely.
            Conflict: The target is neither `expected` nor `expected - delta`.
            CloudError: As its subclasses describe.
        """

    def delete_nodes(self, instance_ids: Iterable[str]) -> Mapping[str, Deletion | CloudError]:
        """Delete exactly these machines, registered or not, and lower the target by as many.

        It does not drain: pods still on them die. Returns an outcome for each id once the cloud has
        answered, since some may fail while others go. A repeat changes nothing.

        Raises:
            Refused: The target would pass `min_size`, or `status()` forbids shrinking.
            CloudError: The call failed before any deletion was sent.
        """

    def instances(self) -> Sequence[Instance]:
        """Its machines as last read, including those being created or deleted."""

    def template_node_info(self) -> NodeTemplate | None:
        """What its next node will look like, or None if the cloud cannot tell."""

    def options(self, defaults: GroupOptions) -> GroupOptions:
        """`defaults`, with this group's own overrides."""

    def status(self) -> GroupStatus:
        """Why it cannot grow or shrink just now. The autoscaler asks before it taints a node."""


@runtime_checkable
class Provider(Protocol):
    """The groups of one cloud account. Only `refresh` does I/O."""

    @property
    def gpu_label(self) -> str:
        """The node label whose value is the GPU type on this cloud; empty if there is none."""

    @property
    def balancing_ignored_labels(self) -> Collection[str]:
        """Node labels, such as pool names, that differ between groups which are otherwise alike."""

    def refresh(self) -> None:
        """Read every group again. A group that is unreadable or badly set up fails alone.

        Raises:
            CloudError: Nothing could be read. Known groups stay listed, with unknown sizes.
        """

    def node_groups(self) -> Sequence[NodeGroup]:
        """The groups found by the last refresh; none before the first."""

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        """The machine behind `node`, or None if it is in none of these groups."""

    def warnings(self) -> Sequence[str]:
        """What the last refresh skipped, each with its cause and remedy."""

    def close(self) -> None:
        """Release threads and connections. Safe to repeat."""


@runtime_checkable
class Plugin(Protocol):
    """What an entry point in the group `nodegroups.providers` names. Importing it imports no SDK."""

    @property
    def description(self) -> str:
        """What it drives, in a few words."""

    @property
    def requires(self) -> Mapping[str, str]:
        """Each optional module that `create` imports, and the extra that installs it."""

    @property
    def flags(self) -> Sequence[Flag]:
        """Its own command-line flags. Their values arrive in `Context.flags`."""

    def create(self, context: Context) -> Provider:
        """A provider that has not refreshed yet.

        It should not need the cloud to answer, so that the autoscaler can start during an outage.

        Raises:
            BadConfiguration: The settings are wrong; the message has the remedy.
        """
