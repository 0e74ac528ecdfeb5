"""Tells when the groups' prices cannot be compared with one another."""

from collections import defaultdict
from collections.abc import Iterable

from autoscaler.cluster.devices.gpus import gpu_count
from autoscaler.control.list_prices import estimate
from autoscaler.planning.model import Group, Offering, PriceOrigin

_FROM_THE_USER = {PriceOrigin.DECLARED, PriceOrigin.CONFIG}
# No discount and no region makes one source so much dearer than another.
_ANOTHER_CURRENCY = 4


def mixed_bases(groups: Iterable[Group]) -> str | None:
    """A warning, if a user's prices stand beside estimates, or if two sources seem to differ in currency."""
    by_source: dict[PriceOrigin, list[Offering]] = defaultdict(list)
    for group in groups:
        if group.offerings:
            by_source[group.offerings[0].price.source].append(group.offerings[0])
    if len(by_source) < 2:
        return None
    if PriceOrigin.ESTIMATE in by_source and (given := _FROM_THE_USER & by_source.keys()):
        pair = min(given), PriceOrigin.ESTIMATE
        doubt, remedy = "may not be comparable, as an estimate is in US dollars", "Price every group"
    else:
        levels = {source: level for source, each in by_source.items() if (level := _level(each))}
        if not levels or max(levels.values()) < _ANOTHER_CURRENCY * min(levels.values()):
            return None
        pair = max(levels, key=levels.__getitem__), min(levels, key=levels.__getitem__)
        doubt, remedy = "seem to be in different currencies", "Give all in one"
    examples = (min(by_source[source], key=lambda each: each.group) for source in pair)
    named = " and ".join(f"{each.group} ({each.price.basis})" for each in examples)
    return f"the prices of {named} {doubt}. {remedy}."


def _level(offerings: list[Offering]) -> float:
    """What they cost, as a multiple of their estimates."""
    estimates = (
        estimate(e.node, spot=e.spot, published=gpu_count(e.template_node.slices)) for e in offerings
    )
    listed = sum(each.hourly for each in estimates)
    return sum(each.price.hourly for each in offerings) / listed if listed else 0
