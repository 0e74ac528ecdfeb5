"""An optional ability: a provider that knows what its machines cost."""

from typing import Protocol, runtime_checkable

from nodegroups._values import NodeIdentity


@runtime_checkable
class PriceSource(Protocol):
    """A `Provider` with prices, each for one machine and one hour.

    Every method answers from the last refresh, does no I/O and never raises. None means "not known", as
    for a group or node that is not this provider's; a price is finite and not negative. A cloud's price
    may arrive some refreshes after its group, changes over time, and may be left out for a group that
    declares one.
    """

    def declared_price(self, group_id: str) -> float | None:
        """The price in the group's tag, label or annotation `nodegroups/hourly-price`.

        Where a key cannot hold `/`, that is `nodegroups_hourly-price`.
        """

    def group_price(self, group_id: str) -> float | None:
        """The cloud's price of the group's next machine, spot or on-demand as the group is.

        Where the cloud chooses among zones or types, it is the dearest.
        """

    def node_price(self, node: NodeIdentity) -> float | None:
        """The cloud's price of a running node, by its real instance type, zone and capacity type."""

    def node_is_spot(self, node: NodeIdentity) -> bool | None:
        """Whether the cloud may take this node's machine back."""
