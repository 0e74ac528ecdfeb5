"""Gives each offering and each managed node its hourly price."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

from autoscaler.cluster.devices.gpus import gpu_count
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.gate import Gate
from autoscaler.control.list_prices import estimate
from autoscaler.planning import reasons
from autoscaler.planning.model import Group, Offering, Price, PriceOrigin
from autoscaler.planning.settings import Config, Pool
from autoscaler.scheduling.simulation import TemplateNode


def offerings_of(
    config: Config,
    group: str,
    zones: Sequence[TemplateNode],
    spot: bool,
    declared: float | None,
    quoted: float | None,
) -> list[Offering]:
    """A provider gives one price for all the zones of a group."""
    if not zones:
        return []
    node, gpus = zones[0].node, gpu_count(zones[0].slices)
    given = _first(declared, config.price(group, node, gpus), quoted)
    price = _in_pool(config.pool_of(group), node, given or estimate(node, spot=spot, published=gpus))
    unavailable = None if config.allows(group, node) else reasons.NodeTooLarge()
    return [Offering(group, template_node, price, spot, unavailable) for template_node in zones]


def node_prices(
    gate: Gate, config: Config, groups: Iterable[Group], snapshot: Snapshot, spot: Collection[str]
) -> dict[str, Price]:
    prices: dict[str, Price] = {}
    nodes, devices = snapshot.nodes, snapshot.devices
    for group in groups:
        if (declared := gate.declared_price(group.id)) is not None:
            prices |= dict.fromkeys(group.nodes, Price(declared, PriceOrigin.DECLARED))
            continue
        pool = config.pool_of(group.id) if group.origin else None
        for name in group.nodes:
            node, gpus = nodes[name], gpu_count(devices.slices_on(name)) if devices.slices else 0
            given = _first(None, config.price(group.id, node, gpus), gate.node_price(node.identity))
            price = given or estimate(node, spot=name in spot, published=gpus)
            prices[name] = _in_pool(pool, node, price, group.node_labels)
    return prices


def spot_nodes(gate: Gate, groups: Iterable[Group], nodes: Mapping[str, Node]) -> frozenset[str]:
    """Where a cloud knows of single machines, its groups may be mixed: one in doubt counts as on-demand."""
    by_group: dict[str, bool] = {}
    for group in groups:
        by_group |= dict.fromkeys(group.nodes, any(each.spot for each in group.offerings))
    by_machine = gate.nodes_are_spot([nodes[name].identity for name in by_group])
    is_known = any(answer is not None for answer in by_machine)
    return frozenset(compress(by_group, by_machine if is_known else by_group.values()))


def _in_pool(pool: Pool | None, node: Node, price: Price, awaited: Mapping[str, str] | None = None) -> Price:
    """`awaited` are the labels that the node is still to get."""
    if pool is None:
        return price
    labels = ChainMap(node.labels, awaited) if awaited else node.labels  # type: ignore[arg-type]
    return replace(price, hourly=pool.priced(labels, price.hourly))


def _first(declared: float | None, configured: float | None, quoted: float | None) -> Price | None:
    given = (declared, PriceOrigin.DECLARED), (configured, PriceOrigin.CONFIG), (quoted, PriceOrigin.CLOUD)
    for hourly, source in given:
        if hourly is not None:
            return Price(hourly, source)
    return None
