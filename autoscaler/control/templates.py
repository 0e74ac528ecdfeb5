"""What a group's next node will be: the cloud's template, corrected by what real nodes showed."""

import math
import re
from collections.abc import Iterable, Sequence
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from autoscaler.cluster import keys
from autoscaler.cluster.labels import in_zone, zone_aliases
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, MEMORY, PODS, is_device
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.device_pools import by_driver
from autoscaler.control.drivers import Drivers, SharedDrivers, expected_slices
from autoscaler.control.profiles import (
    Profile,
    TaintTest,
    common,
    least,
    observed_profile,
    roomiest,
    template_nodes,
    with_derived_labels,
    without_node_names,
    zone_labels,
)
from autoscaler.control.static_pods import admitted_sizes, has_followers, static_pods, uncharged
from nodegroups._device_words import plugin_resources

# An undeclared taint or static pod, or a declared label that nodes lacked, keeps pods from buying the node
# that would show whether it is still so. An empty group therefore forgets them after this long.
_DOUBT_TIME = 3600
# The same holds for sizes below those declared. They change less often, and every purchase gains by them.
_SIZE_DOUBT_TIME = 7 * 24 * 3600
# A cloud may attach other GPUs to the same type of machine, and only such a label tells.
_DEVICE_LABEL = re.compile(r"gpu|accelerator|nvidia")


class NewestNode(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The newest node that a group has had. It knows better than older ones what the next will be."""

    created: float
    lacked: frozenset[str] = frozenset()
    """The labels and resources that older nodes had, and it had not."""
    gone: float | None = None

    def is_doubted(self, now: float) -> bool:
        return now - (self.gone or now) >= _DOUBT_TIME


class LearnedTemplate(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """What is remembered of one group."""

    declared: Profile | None
    since: float
    """When that declaration was first seen. Only nodes made later are known to be its work."""
    changed: bool = False
    """Whether it replaced another, so that older nodes are known not to be."""
    shown: Profile | None = None
    confirmed: bool = False  # whether `shown` is from nodes made since
    emptied: float | None = None  # when the last node that showed it went
    newest_node: NewestNode | None = msgspec.field(default=None, name="teacher")  # as version 1 stores it
    vetted: bool = False
    """False if an earlier release stored `shown`, with any pod that said it was static and any label."""
    uncharged: tuple[dict[str, int], ...] = ()
    """While it is empty, what admission added to DaemonSets that now have no pod to show it."""
    drivers: Drivers = {}
    shared_drivers: SharedDrivers = SharedDrivers()
    """Empty unless the group is a pattern."""

    def made(self, node: Node) -> bool:
        return node.created >= math.floor(self.since)

    def samples(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """Those that tell what the next node will be."""
        since = math.floor(self.since)
        made = [node for node in nodes if node.created >= since]
        return made or ([] if self.changed or self.confirmed else nodes)

    def predates(self, launched: float | None) -> bool:
        """Whether a machine was launched before a change, even if it registered after."""
        return self.changed and launched is not None and launched < math.floor(self.since)


def redeclare(learned: LearnedTemplate | None, declared: Profile | None, now: float) -> LearnedTemplate:
    """Take in the group's declaration. Whatever it changes beats what was remembered."""
    if learned is None:
        return LearnedTemplate(declared=declared, since=now)
    if declared is None or declared == learned.declared:
        return learned
    old, shown = learned.declared, learned.shown
    if old is None:
        return replace(learned, declared=declared, since=now, confirmed=False, newest_node=None)
    if shown and not learned.vetted and _says_more(old, declared):
        return replace(learned, declared=declared)  # the group is the same, and we read more of it now
    if not old.slices and replace(declared, slices=()) == old:  # likewise, or its owner tells us more
        drivers = {name: replace(driver, misses=0) for name, driver in learned.drivers.items()}
        return replace(learned, declared=declared, drivers=drivers)
    if shown:
        resized = {name for name, _ in old.allocatable.items() ^ declared.allocatable.items()}
        alike = _same_machine(old, declared) and resized <= {"ephemeral-storage", PODS}
        same = alike and not resized
        shown = Profile(
            capacity=shown.capacity if same else {},
            allocatable=shown.allocatable if same else {},
            attach_limits=shown.attach_limits if same and old.attach_limits == declared.attach_limits else {},
            storage=shown.storage if same else {},
            labels={
                key: value
                for key, value in shown.labels.items()
                if old.labels.get(key) == declared.labels.get(key) and (alike or key in declared.labels)
            },
            zones=shown.zones,
            static_pods=shown.static_pods,
            host_ports=shown.host_ports,
            features=shown.features,
        )
    kept = learned.drivers if _same_devices(old, declared) else {}
    return LearnedTemplate(
        declared=declared,
        since=now,
        changed=True,
        shown=shown,
        vetted=learned.vetted,
        drivers={name: replace(driver, misses=0) for name, driver in kept.items()},
    )


def learn(
    learned: LearnedTemplate, nodes: Sequence[Node], snapshot: Snapshot, is_transient: TaintTest, now: float
) -> LearnedTemplate:
    """Take in the group's ready nodes."""
    samples = learned.samples(nodes)
    before, newest_node = learned.shown, learned.newest_node
    if not samples:
        if before is None:
            return learned
        added = tuple(uncharged(before.daemon_sizes, snapshot))
        return replace(learned, emptied=learned.emptied or now, uncharged=added)
    nodes, newest = _by_age(nodes), _by_age(samples)[-3:]
    seen = [observed_profile(node, learned.declared, snapshot, is_transient) for node in newest]
    static = static_pods(nodes, snapshot, since=now - _DOUBT_TIME)
    ports = frozenset(port for shape in static for port in shape.ports)
    shown = replace(
        common(seen),
        static_pods=tuple(dict(shape.requests) for shape in static),
        host_ports=ports,
        daemon_sizes=admitted_sizes(nodes, snapshot, known=before.daemon_sizes if before else ()),
        zone_labels=zone_labels(nodes, before),
    )
    created = newest[-1].created
    if before is None or newest_node is None:
        newest_node = NewestNode(created=created, lacked=_lacked(shown, seen))
    elif created >= newest_node.created:
        # A taint is the group's if a node was born with it, and one node's own if it came later.
        born = [p.taints for node, p in zip(newest, seen, strict=True) if node.created > newest_node.created]
        shown = replace(shown, taints=frozenset.intersection(*born or [before.taints, seen[-1].taints]))
        # A node that has only just come shows best what room the next will have.
        shown = replace(shown, storage=roomiest([seen[-1]] if born else [before, seen[-1]]))
        newest_node = NewestNode(created=created, lacked=_lacked(shown, [before, *seen], newest_node.lacked))
    else:
        newest_node = replace(newest_node, gone=newest_node.gone or now)
        shown = _outlived(before, shown, newest_node, now)
        # What followed onto that node, and is still on the older ones, would follow onto the next.
        if learned.vetted and not newest_node.is_doubted(now) and has_followers(nodes[-1], snapshot):
            shown = replace(shown, static_pods=before.static_pods, host_ports=before.host_ports)
    learned = replace(learned, emptied=None, uncharged=(), vetted=True)
    return replace(learned, shown=shown, confirmed=learned.made(newest[-1]), newest_node=newest_node)


def expected(learned: LearnedTemplate, now: float) -> Profile | None:
    """The group's next node."""
    if (shown := learned.shown) is None:
        if (declared := learned.declared) is None:
            return None
        return with_derived_labels(replace(declared, zone_labels=_zone_labels(declared, Profile())))
    if not learned.vetted:
        shown = without_node_names(shown, learned.declared)
    declared = learned.declared or replace(shown, taints=frozenset(), static_pods=(), host_ports=frozenset())
    empty_for = now - (learned.emptied or now)
    live = learned.emptied is None and bool(shown.capacity)
    trusted = learned.confirmed or learned.declared is None
    recent = live or (trusted and empty_for < _DOUBT_TIME)
    labels = shown.labels
    if not learned.confirmed:  # the nodes may be older than the declaration
        platform = {key: labels[key] for key in (keys.ARCH, keys.OS) if key in labels}
        labels = labels | declared.labels | platform
    elif not recent:
        labels = declared.labels | labels
    if declared.zones:
        own_zone = {keys.ZONE: shown.zones[0]} if shown.zones else {}
        labels = in_zone(labels | own_zone, declared.zones[0])
    sized, limits = _sized(declared, shown, learned.confirmed), declared.attach_limits | shown.attach_limits
    if empty_for >= _SIZE_DOUBT_TIME and learned.declared:
        sized = Profile(
            capacity=sized.capacity | declared.capacity, allocatable=sized.allocatable | declared.allocatable
        )
        limits = declared.attach_limits
    static = shown if learned.vetted and empty_for < _DOUBT_TIME else declared
    slices = expected_slices(
        learned.drivers, declared.slices, now, doubts_counts=empty_for >= _SIZE_DOUBT_TIME
    )
    allocatable = sized.allocatable if recent else _with_devices(sized.allocatable, declared.allocatable)
    # A cloud takes a machine's GPUs for a device plugin's, and nodes have shown that a driver has them.
    replaced = {name for name in plugin_resources(list(by_driver(slices))) if not shown.allocatable.get(name)}
    profile = Profile(
        capacity={name: amount for name, amount in sized.capacity.items() if name not in replaced},
        allocatable={name: amount for name, amount in allocatable.items() if name not in replaced},
        slices=slices,
        labels=labels,
        taints=declared.taints | shown.taints if recent else declared.taints,
        zones=declared.zones,
        zone_labels=_zone_labels(declared, shown),
        attach_limits=limits,
        storage=shown.storage,
        static_pods=static.static_pods + (learned.uncharged if empty_for < _DOUBT_TIME else ()),
        host_ports=static.host_ports,
        features=shown.features if live else None,
    )
    # A guess that real nodes have proved wrong would buy one node after another.
    return profile if recent else with_derived_labels(profile)


def declared_node(group_id: str, learned: LearnedTemplate | None, is_transient: TaintTest) -> Node | None:
    declared = learned and learned.declared
    return template_nodes(group_id, declared, is_transient)[0].node if declared else None


def _by_age(nodes: Sequence[Node]) -> list[Node]:
    return sorted(nodes, key=attrgetter("created", "name"))


def _zone_labels(declared: Profile, shown: Profile) -> dict[str, dict[str, str]]:
    """One that is declared holds in every zone, until a node there shows another value."""
    if len(declared.zones) < 2:
        return {}
    everywhere = zone_aliases({keys.ZONE: declared.zones[0], **declared.labels})
    seen = shown.zone_labels | dict.fromkeys(shown.zones, zone_aliases(shown.labels))
    return {
        zone: everywhere | {key: value for key, value in seen.get(zone, {}).items() if key in shown.labels}
        for zone in declared.zones
    }


def _lacked(shown: Profile, others: Sequence[Profile], earlier: Iterable[str] = ()) -> frozenset[str]:
    offered = (name for other in others for name in (*other.labels, *other.allocatable))
    return frozenset({*earlier, *offered} - shown.labels.keys() - shown.allocatable.keys())


def _outlived(before: Profile, older: Profile, newest_node: NewestNode, now: float) -> Profile:
    """Older nodes must not bring back what a newer one refuted, or that one is bought again and again."""
    amounts = [name for name in older.allocatable if name not in newest_node.lacked]
    doubted = newest_node.is_doubted(now)
    return replace(
        older,
        capacity=least([before.capacity, older.capacity], older.capacity),
        allocatable=least([before.allocatable, older.allocatable], amounts),
        labels={key: value for key, value in older.labels.items() if key not in newest_node.lacked},
        taints=before.taints & older.taints if doubted else before.taints,
        storage=older.storage if doubted else before.storage,
        attach_limits=least(
            [before.attach_limits, older.attach_limits], before.attach_limits | older.attach_limits
        ),
    )


def _sized(declared: Profile, shown: Profile, confirmed: bool) -> Profile:
    """Whose resources to believe. A group of mixed types stays planned at its smallest."""
    if not shown.capacity:
        return declared
    is_declared_type = shown.labels.get(keys.INSTANCE_TYPE, "") == declared.labels.get(keys.INSTANCE_TYPE)
    if _same_machine(declared, shown) or (confirmed and is_declared_type):
        return shown
    if not confirmed:
        return declared
    capacity = least([shown.capacity, declared.capacity], shown.capacity)
    allocatable = least([shown.allocatable, declared.allocatable], shown.allocatable)
    return Profile(capacity=capacity, allocatable=allocatable)


def _says_more(old: Profile, new: Profile) -> bool:
    return old.labels.items() <= new.labels.items() and old.taints <= new.taints and _same_machine(old, new)


def _same_machine(one: Profile, other: Profile) -> bool:
    types = {profile.labels.get(keys.INSTANCE_TYPE) for profile in (one, other)} - {None}
    memory = sorted(profile.capacity.get(MEMORY, 0) for profile in (one, other))
    same_cores = one.capacity.get(CPU) == other.capacity.get(CPU)
    return len(types) < 2 and same_cores and memory[0] >= 0.8 * memory[1]


def _same_devices(one: Profile, other: Profile) -> bool:
    resized = {name for name, _ in one.allocatable.items() ^ other.allocatable.items()}
    relabelled = {key for key, _ in one.labels.items() ^ other.labels.items()}
    differs = any(map(is_device, resized)) or any(map(_DEVICE_LABEL.search, relabelled))
    return _same_machine(one, other) and one.slices == other.slices and not differs


def _with_devices(allocatable: dict[str, int], declared: dict[str, int]) -> dict[str, int]:
    lacking = (name for name in declared if is_device(name) and not allocatable.get(name))
    return allocatable | {name: declared[name] for name in lacking}
