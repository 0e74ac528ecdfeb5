"""What can be bought."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.simulation import TemplateNode


class PriceOrigin(StrEnum):
    """Where a price comes from."""

    DECLARED = "declared"
    CONFIG = "config"
    CLOUD = "cloud"
    ESTIMATE = "estimate"


_GIVEN = {
    PriceOrigin.DECLARED: "as the group declares",
    PriceOrigin.CONFIG: "from --config",
    PriceOrigin.CLOUD: "from the cloud",
}
_DISCOUNTED = "spot at its usual discount"


@dataclass(frozen=True, slots=True)
class Price:
    """What one node costs."""

    hourly: float
    source: PriceOrigin
    table: str = ""
    """The list prices that an estimate comes from, if they have the node's type."""
    discounted: bool = False
    """Whether an estimate supposes the usual discount for spot."""

    @property
    def basis(self) -> str:
        """Where it comes from, in words that follow the figure."""
        return "; ".join(bases([self]))

    @property
    def estimated(self) -> bool:
        return self.source is PriceOrigin.ESTIMATE


def bases(prices: Iterable[Price]) -> list[str]:
    """Where these prices come from, each source once."""
    kinds = {(each.source, each.table, each.discounted) for each in prices}
    sources = {
        _GIVEN.get(source) or f"estimated from {table or 'cores, memory and GPUs'}"
        for source, table, _ in kinds
    }
    return sorted(sources) + [_DISCOUNTED] * any(discounted for _, _, discounted in kinds)


def estimates_among(prices: Iterable[Price]) -> str:
    """Where those that are estimates come from, in words. Empty if none is."""
    return "; ".join(bases(each for each in prices if each.estimated))


def is_below(price: float, other: float) -> bool:
    """Sums of prices carry rounding errors, which are no difference."""
    return price < other * (1 - 1e-9)


@dataclass(frozen=True, eq=False)
class Offering:
    """One machine type, in one zone and of one capacity type, with its price."""

    group: str  # the id of the group that delivers it
    template_node: TemplateNode
    price: Price
    spot: bool = False
    unavailable: Reason | None = None
    """Why it may not be bought, whatever the state of its group."""

    @property
    def node(self) -> Node:
        return self.template_node.node

    @property
    def zone(self) -> str | None:
        return self.node.labels.get(keys.ZONE)

    @property
    def machine_type(self) -> str:
        """Without a label that tells, each group counts as a type of its own."""
        return self.node.labels.get(keys.INSTANCE_TYPE, self.group)
