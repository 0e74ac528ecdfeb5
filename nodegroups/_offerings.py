"""The optional ability to list what a cloud sells, and to create a group for any of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from nodegroups._origin import Origin
from nodegroups._values import NodeTemplate, Taint


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """Where the machines of one pool get their image, network, identity and bootstrap."""

    pool: str
    groups: Sequence[str] = ()
    """Existing groups, by id or with `*`, `?` and `[...]`. The first that has an offering gives it."""
    node_class: Mapping[str, Any] | None = field(default=None, repr=False)
    """In place of `groups`, a whole Kubernetes object that the provider knows, such as an EC2NodeClass."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """With a node class, what its kubelets register with, as far as they may. So are the taints."""
    taints: Sequence[Taint] = ()
    startup_taints: Sequence[Taint] = ()
    adopted: Collection[str] = frozenset()
    """The provider ids of another autoscaler's machines. They are listed in groups of `Origin.ADOPTED`."""


@dataclass(frozen=True, kw_only=True)
class Offering:
    """One machine type, in one zone and of one capacity type, as a pattern would make it."""

    origin: Origin
    template: NodeTemplate
    """Its node, with the labels for its type, architecture and zone."""
    price: float | None = None
    """For an hour. For a reserved one, the price on demand: that is what an unused reservation costs."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Further labels that describe it, which nothing on the machine sets. The caller puts them on nodes."""
    limit: int | None = None
    """The most machines that its group can have, such as a reservation's free ones and those it has now."""


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """The offerings of one pool."""

    offerings: Sequence[Offering] = ()
    problems: Sequence[str] = ()
    """Why some or all are missing or out of date, each with its remedy."""
    complete: bool = True
    """False while a part has never been read. An offering that it lacks may then exist all the same."""


@runtime_checkable
class OfferingSource(Protocol):
    """A `Provider` that can create groups. Machines are still added and deleted through each `NodeGroup`."""

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        """From the next refresh on, read these pools' offerings, and list the created groups.

        It does no I/O. Until it is first called, the provider reads neither and needs no permission to. With
        no patterns it still lists the groups that were created earlier.
        """

    def catalogue(self, pool: str) -> Catalogue:
        """As of the last refresh, and the same object for as long as nothing changes. It does no I/O."""

    def created_group_id(self, origin: Origin) -> str:
        """The id that the group has or would have, which holds `origin.name`. It does no I/O."""

    def created_groups(self) -> Mapping[str, Origin]:
        """Ours, by id. That includes one whose creation or deletion was cut short, which is no `NodeGroup`.

        A group is ours if it has the mark of an origin, and that names this cluster or a managed group.
        """

    def create_group(self, origin: Origin) -> None:
        """Create the empty group of an offering, with any `labels` in its origin. Safe to repeat.

        Once it returns, `node_groups` has the group, with a minimum of 0.

        Raises:
            Conflict: The group is not ready yet, or its offering has changed. Refresh and decide again.
            CloudError: As its subclasses describe. Parts may remain, and are then in `created_groups`.
        """

    def delete_group(self, group_id: str) -> None:
        """Delete a created group with all its parts. Safe to repeat.

        Raises:
            Refused: It is not one of `created_groups`, or it has machines or requests.
            CloudError: As its subclasses describe.
        """
