"""Finds the groups that are alike but for their zone or name, so that they can be kept at one size."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence

from autoscaler.cluster import keys
from autoscaler.cluster.devices.wire import Device, SliceSpec
from autoscaler.cluster.labels import of_node, of_zone
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import MEMORY, Amounts
from autoscaler.planning.model import Group, Offering, Situation
from autoscaler.scheduling.simulation import Simulation

_PRODUCT = re.compile("product|model|profile", re.IGNORECASE)
_ALWAYS_IGNORED = {keys.REGION, *keys.LABEL_ALIASES}
_ALWAYS_IGNORED |= {"beta.kubernetes.io/fluentd-ds-ready", "kops.k8s.io/instancegroup"}
_ALWAYS_IGNORED |= {
    f"eks.amazonaws.com/{name}"
    for name in ("sourceLaunchTemplateId", "sourceLaunchTemplateVersion", "nodegroup-image")
}


def similar_groups(situation: Situation, groups: Sequence[Group]) -> dict[str, list[Group]]:
    """For each group, those that share its growth, itself included. All must have an offering."""
    settings = situation.settings.balance
    if not settings.balance_similar_node_groups:
        return {group.id: [group] for group in groups}
    ignored = {*_ALWAYS_IGNORED, *situation.fleet.balancing_ignored_labels, *settings.balancing_ignore_label}
    offerings = {group.id: offering for group in groups if (offering := group.offering())}
    free = {group_id: _free(situation.sim, offering) for group_id, offering in offerings.items()}

    def signature(node: Node) -> Hashable:
        return _signature(node, settings.balancing_label, ignored)

    known = {group_id: signature(offering.node) for group_id, offering in offerings.items()}
    declared = {group.id: signature(group.declared) for group in groups if group.declared}

    def sized_alike(one: Node, other: Node, one_free: Amounts, other_free: Amounts) -> bool:
        return bool(settings.balancing_label) or (
            _close(one.capacity, other.capacity, settings.memory_difference_ratio)
            and _close(one.allocatable, other.allocatable, settings.max_allocatable_difference_ratio)
            and _close(one_free, other_free, settings.max_free_difference_ratio)
        )

    published = (
        () if settings.balancing_label else ((i, o.template_node.slices) for i, o in offerings.items())
    )
    devices = {group_id: _devices(each) for group_id, each in published if each}

    def equipped_alike(a: Group, b: Group) -> bool:
        one, other = devices.get(a.id, ()), devices.get(b.id, ())
        if a.seen == b.seen:
            return one == other
        # A group that has had no node may tell nothing of its devices, or only how many there are.
        return not (other if a.seen else one) or one[:1] == other[:1]

    def alike(a: Group, b: Group) -> bool:
        if devices and not equipped_alike(a, b):
            return False
        # A real node always differs from a template. Until both have had one, compare what they declare.
        if a.seen != b.seen and a.declared and b.declared and declared[a.id] == declared[b.id]:
            return sized_alike(a.declared, b.declared, {}, {})
        one, other = offerings[a.id].node, offerings[b.id].node
        return known[a.id] == known[b.id] and sized_alike(one, other, free[a.id], free[b.id])

    return {a.id: [b for b in groups if alike(a, b)] for a in groups}


def _signature(node: Node, only: Sequence[str], ignored: Collection[str]) -> Hashable:
    """What must be exactly equal."""
    if only:
        has_all = all(key in node.labels for key in only)
        return tuple(node.labels[key] for key in only) if has_all else object()
    left_out = {*ignored, *of_node(node), *of_zone(node.labels)}
    labels = frozenset(label for label in node.labels.items() if label[0] not in left_out)
    return labels, frozenset(item for item in node.capacity.items() if item[1] and item[0] != MEMORY)


def _devices(slices: Sequence[SliceSpec]) -> tuple[object, ...]:
    """How many each driver has, and how many there are of each product and size."""

    def kind(device: Device) -> Hashable:
        products = (value.string for name, value in device.attributes.items() if _PRODUCT.search(name))
        return frozenset(products), frozenset((name, each.value) for name, each in device.capacity.items())

    devices = [device for each in slices for device in each.devices]
    return Counter(each.driver for each in slices for _ in each.devices), Counter(map(kind, devices))


def _free(sim: Simulation, offering: Offering) -> Amounts:
    with sim.trial():
        (row,) = sim.add_nodes(offering.template_node, 1)
        return dict(zip(sim.snapshot.resources, sim.free[row].tolist(), strict=True))


def _close(one: Amounts, other: Amounts, ratio: float) -> bool:
    pairs = ((one.get(name, 0), other.get(name, 0)) for name in one.keys() | other.keys())
    return all(abs(a - b) <= ratio * max(abs(a), abs(b)) for a, b in pairs)
