"""A kind of node: as the cloud declares it, as real nodes show it, and as a simulation needs it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from autoscaler.cluster import keys, labels, wire
from autoscaler.cluster.node_storage import Space, space_when_new
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import is_device, rounded
from autoscaler.cluster.shapes import HostPort
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.device_pools import Slices, declared_slices
from autoscaler.scheduling.simulation import TemplateNode
from nodegroups import NodeTemplate

TaintTest = Callable[[str], bool]
"""Tells the taints that come and go, by their key."""

# Stands for the value of a label that each node has for itself. No real value holds a space.
_OWN = "its own"


class Profile(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """A kind of node."""

    capacity: dict[str, int] = {}
    allocatable: dict[str, int] = {}
    labels: dict[str, str] = {}
    taints: frozenset[wire.Taint] = frozenset()
    zones: tuple[str, ...] = ()
    zone_labels: dict[str, dict[str, str]] = {}  # by zone, the labels that give another name for it
    attach_limits: dict[str, int] = {}
    storage: dict[str, Space] = {}  # the capacity that is published for each such node, by class
    static_pods: tuple[dict[str, int], ...] = ()
    host_ports: frozenset[HostPort] = frozenset()  # of its static pods
    daemon_sizes: dict[str, dict[str, int]] = {}  # as admission made them, by DaemonSet and generation
    features: frozenset[str] | None = None
    slices: Slices = ()  # those that real nodes show are kept apart, by driver


def declared_profile(template: NodeTemplate) -> Profile:
    return Profile(
        capacity=rounded(template.capacity),
        allocatable=rounded(template.allocatable),
        labels={key: value for key, value in template.labels.items() if key != keys.HOSTNAME},
        taints=frozenset(wire.Taint(t.key, t.value, t.effect) for t in template.taints),
        zones=template.zones,
        attach_limits=dict(template.attach_limits),
        static_pods=tuple(map(rounded, template.static_pods)),
        slices=declared_slices(template.devices),
    )


def observed_profile(
    node: Node, declared: Profile | None, snapshot: Snapshot, is_transient: TaintTest
) -> Profile:
    """Without its static pods. A label that the group declares is the group's, whatever it looks like."""
    own = labels.of_node(node) - {key for key, _ in node.labels.items() & _labels(declared).items()}
    # A device that has failed on this node is missing from its allocatable, but not from its capacity.
    devices = {n: node.capacity.get(n, a) for n, a in node.allocatable.items() if a and is_device(n)}
    return Profile(
        capacity=dict(node.capacity),
        allocatable={**node.allocatable, **devices},
        labels={k: _OWN if k in own else v for k, v in node.labels.items() if k != keys.HOSTNAME},
        taints=frozenset(taint for taint in node.taints if not is_transient(taint.key)),
        zones=(node.labels[keys.ZONE],) if keys.ZONE in node.labels else (),
        attach_limits=snapshot.storage.attach_limits(node.name),
        storage=space_when_new(snapshot.storage, node),
        features=node.features,
    )


def without_node_names(shown: Profile, declared: Profile | None) -> Profile:
    """For one that was stored with the values of its node's own labels."""
    own = {key for key, _ in shown.labels.items() - _labels(declared).items() if labels.is_node_key(key)}
    return replace(shown, labels=shown.labels | dict.fromkeys(own, _OWN))


def common(profiles: list[Profile]) -> Profile:
    """What they all have, so that one node's own labels and taints are not taken for the group's."""
    newest = profiles[-1]
    # Another name for the zone is the newest's to tell: nodes elsewhere have a different one.
    kept = {keys.INSTANCE_TYPE, *labels.of_zone(newest.labels)}
    limits = [profile.attach_limits for profile in profiles]
    return replace(
        newest,
        capacity=least([profile.capacity for profile in profiles], newest.capacity),
        allocatable=least([profile.allocatable for profile in profiles], newest.allocatable),
        labels={
            key: value
            for key, value in newest.labels.items()
            if key in kept or all(other.labels.get(key) == value for other in profiles)
        },
        taints=frozenset.intersection(*(profile.taints for profile in profiles)),
        attach_limits=least(limits, [driver for limit in limits for driver in limit]),
        storage=roomiest(profiles),
    )


def zone_labels(nodes: Sequence[Node], before: Profile | None) -> dict[str, dict[str, str]]:
    """As the newest node of each zone shows or showed them. `nodes` come oldest first."""
    if not labels.zone_aliases(nodes[-1].labels):
        return {}
    newest = {node.labels[keys.ZONE]: node for node in nodes if keys.ZONE in node.labels}
    shown = {zone: labels.zone_aliases(node.labels) for zone, node in newest.items()}
    return (before.zone_labels if before else {}) | shown


def roomiest(profiles: Iterable[Profile]) -> dict[str, Space]:
    """Volumes that we cannot see may fill an old node, so the one with the most room is the best guide."""
    return dict(sorted(pair for profile in profiles for pair in profile.storage.items()))


def least(tables: Sequence[Mapping[str, int]], names: Iterable[str]) -> dict[str, int]:
    return {name: min(table[name] for table in tables if name in table) for name in names}


def with_derived_labels(profile: Profile) -> Profile:
    """Add the labels that drivers and the kubelet copy from others."""
    known = labels.in_zone(profile.labels, profile.zones[0]) if profile.zones else profile.labels
    derived = dict.fromkeys(keys.ZONE_LABELS, known[keys.ZONE]) if keys.ZONE in known else {}
    derived |= {alias: known[key] for alias, key in keys.LABEL_ALIASES.items() if key in known}
    return replace(profile, labels=derived | known)


def template_nodes(group_id: str, profile: Profile, is_transient: TaintTest) -> list[TemplateNode]:
    """One for each zone. A label that each node has for itself holds the template node's name."""
    name = f"next node of {group_id}"
    named = {key: name if value == _OWN else value for key, value in profile.labels.items()}
    named[keys.HOSTNAME] = name
    if profile.zones:
        named.setdefault(keys.ZONE, profile.zones[0])

    def node(zone: str | None) -> Node:
        return Node(
            name=name,
            labels=labels.in_zone(named, zone) | profile.zone_labels.get(zone, {}) if zone else named,
            capacity=profile.capacity,
            allocatable=profile.allocatable,
            taints=frozenset(taint for taint in profile.taints if not is_transient(taint.key)),
            features=profile.features,
        )

    return [
        TemplateNode(
            node(zone),
            profile.static_pods,
            profile.attach_limits,
            profile.host_ports,
            profile.storage,
            profile.slices,
        )
        for zone in profile.zones or [None]
    ]


def _labels(profile: Profile | None) -> Mapping[str, str]:
    return profile.labels if profile else {}
