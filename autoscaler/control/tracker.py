"""Describes one group, from what the provider says of it and what its nodes show."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control import profiles, templates
from autoscaler.control.device_pools import SLICE_KIND
from autoscaler.control.drivers import DriverLearner, Sighting
from autoscaler.control.gate import Gate
from autoscaler.control.health import Deliveries, GroupHealth
from autoscaler.control.journal import UNLISTED
from autoscaler.control.notes import Tell
from autoscaler.control.pricing import offerings_of
from autoscaler.control.questions import GroupReading
from autoscaler.control.readiness import Readiness
from autoscaler.control.safe_errors import safe_error
from autoscaler.control.templates import LearnedTemplate
from autoscaler.planning import reasons
from autoscaler.planning.model import Group, NodeState, Offering
from autoscaler.planning.settings import Settings
from nodegroups import CloudError, GroupOptions, Instance, InstanceState, Notice

# A Ready condition that last changed this close to its node's creation is the one that it registered with.
_REGISTRATION_TIME = 10
# How long a group rests after a notice of preemption.
_REST_TIME = 300
# How long a node awaits the labels that we add. It counts from when we first could, whatever the node's age.
_LABELLING_TIME = 300
_NO_NETWORK = "node.kubernetes.io/network-unavailable"
# Looking up a member of an enum is slow, and these are read for each node in each plan.
_READY, _STARTING, _UNREADY = NodeState.READY, NodeState.STARTING, NodeState.UNREADY
_DELETING = InstanceState.DELETING


@dataclass(frozen=True)
class Observation:
    """What one observation shares among the groups."""

    gate: Gate
    snapshot: Snapshot
    settings: Settings
    readiness: Readiness
    now: float
    outdated: str | None
    fresh: bool
    """Whether the snapshot is up to date. If not, a node that seems late may be there already."""
    earlier: Mapping[str, NodeState]  # the last observation's states, by node UID
    unmanaged: Collection[str]
    """The UIDs of the nodes that were in no group then. A new node can register before its cloud lists it."""
    never_ready: Collection[str]
    notices: Mapping[str, Notice]
    amend: Callable[[str, GroupReading], GroupReading]  # adds what we know of a group that we created
    own_labels: Callable[[str], Collection[str]]  # the keys that we put on the nodes of such a group
    states: dict[str, NodeState] = field(default_factory=dict)

    def has_started(self, node: Node) -> bool:
        return self.earlier.get(node.uid, _STARTING) is not _STARTING

    def was_starting(self, node: Node) -> bool:
        return self.earlier.get(node.uid) is NodeState.STARTING

    def never_came_up(self, node: Node) -> bool:
        """For a managed node that is unready. One that we did not see start is judged by its condition."""
        if node.uid in self.never_ready or self.was_starting(node):
            return True
        if not node.down or node.silent or abs(node.down_since - node.created) > _REGISTRATION_TIME:
            return False
        return all(pod.is_daemon_or_mirror for pod in self.snapshot.pods_on(node.name))

    def awaits_drain(self, name: str) -> bool:
        """For a node with notice. A cloud may keep a machine running as it deletes it, as for a hook."""
        node = self.snapshot.nodes[name]
        is_drained = node.removal is not None and node.removal.deleting_since is not None
        return self.notices[name].deadline is None and node.ready and not is_drained

    def tells_of_group(self, node: Node) -> bool:
        """For an unready node. One that is only under disk pressure says nothing of the group's next node."""
        if node.name in self.notices:
            return False
        has_no_network = any(taint.key == _NO_NETWORK for taint in node.taints)
        return node.down or node.ready or has_no_network or self.never_came_up(node)


class GroupTracker:
    """What is remembered of one group from one observation to the next."""

    def __init__(self, group_id: str, tell: Tell, now: float) -> None:
        self.health = GroupHealth(group_id, tell)
        self.learned: LearnedTemplate | None = None
        self._drivers = DriverLearner()
        self.listed_at = self._read_at = now
        self.was_listed = False
        self._preempted: set[str] = set()  # its nodes that have notice of that
        self._preempted_at = -math.inf
        self._unlabelled: dict[str, float] = {}  # by node UID, since when it has awaited our labels
        self._last = Group(id=group_id, min_size=0, max_size=0, target=0, options=GroupOptions())

    @property
    def is_spot(self) -> bool:
        return any(offering.spot for offering in self._last.offerings)

    @property
    def is_empty(self) -> bool:
        """As it was last listed."""
        return not self._last.target

    @property
    def sightings(self) -> Sequence[Sighting]:
        return self._drivers.sightings

    def observe(self, members: dict[str, str], asked: int, seen: Observation) -> Group:
        """`members` maps the group's nodes to their instances. Their states are added to `seen`."""
        self.listed_at, self.was_listed = seen.now, True
        defaults = seen.settings.config.options(self._last.id, seen.settings.groups)
        try:
            reading = seen.amend(self._last.id, seen.gate.read_group(self._last.id, defaults))
            self._last = self._describe(reading, members, asked, seen)
        except Exception as error:  # a stranger's provider can answer anything, and its group fails alone
            seen.states.update({name: seen.states.get(name, NodeState.READY) for name in members})
            unreadable = reasons.GroupUnreadable(str(safe_error(error)))
            self._last = replace(self._last, nodes=list(members), unreadable=unreadable)
        if not self._last.unreadable:
            self._read_at = seen.now
        elif seen.now - self._read_at >= self._last.options.max_node_provision_time:
            self._last = replace(self._last, upcoming=0)  # its pods have waited long enough for news
        return replace(self._last, read_at=self._read_at, rests_since=self._rests_since(members, seen))

    def _rests_since(self, members: Collection[str], seen: Observation) -> float | None:
        preempted = {name for name, notice in seen.notices.items() if notice.preemption and name in members}
        if preempted - self._preempted:
            self._preempted_at = seen.now
        self._preempted = preempted
        return self._preempted_at if seen.now - self._preempted_at < _REST_TIME else None

    def unlisted(self, upcoming: int, seen: Observation) -> Group:
        """Its nodes are in no group for now, so it stands only for the machines on their way."""
        group = replace(self._last, nodes=(), target=upcoming, upcoming=upcoming, unreadable=UNLISTED)
        return replace(group, offerings=self._offerings(seen, spot=False))

    def _describe(self, group: GroupReading, members: dict[str, str], asked: int, seen: Observation) -> Group:
        target, problem = self._last.target, seen.outdated
        if isinstance(group.target, CloudError):
            problem = str(group.target)
        else:
            target = group.target
        shown, target = target, max(target, asked)
        deleting = {each.id for each in group.instances if each.state is _DELETING}
        held = deleting & {members[n] for n in seen.notices if n in members and seen.awaits_drain(n)}
        staying = {each.id: each for each in group.instances if each.id in held or each.id not in deleting}
        machines = {name: staying[instance] for name, instance in members.items() if instance in staying}
        nodes = list(map(seen.snapshot.nodes.__getitem__, machines))
        seen.states.update(dict.fromkeys(members, NodeState.DELETING))
        self._learn(group, nodes, machines, seen)

        noticed = sum(name in machines for name in seen.notices)
        beyond_target = max(len(held), min(noticed, len(staying) - target))
        missing = max(0, target + beyond_target - len(nodes))
        deliveries = Deliveries(min(missing, self._last.upcoming + max(0, target - self._last.target)))
        if problem is None and seen.fresh:
            registered = set(members.values())
            unregistered = [instance for instance in staying.values() if instance.id not in registered]
            error, limit = group.status.launch_error, group.options.max_node_provision_time
            there = {each.id: seen.states[name] is _STARTING for name, each in machines.items()}
            self.health.note_target(shown, asked, seen.now)
            deliveries, failure = self.health.review(missing, there, unregistered, error, limit, seen.now)
            if failure:
                self.health.fail(failure, seen.settings.health, seen.now)
        unready = sum(seen.tells_of_group(node) for node in nodes if seen.states[node.name] is _UNREADY)
        is_unhealthy = seen.settings.health.too_many_unready(unready, len(nodes))
        offerings = self._offerings(seen, spot=bool(group.template and group.template.spot))
        if group.template is None and not self._is_shown_by_nodes():
            # They stay, as they stand for the machines that are on their way.
            offerings = [replace(each, unavailable=reasons.TemplateUnreadable()) for each in offerings]
        return Group(
            id=self._last.id,
            min_size=group.min_size,
            max_size=group.max_size,
            target=target,
            options=group.options,
            status=group.status,
            offerings=offerings,
            declared=templates.declared_node(self._last.id, self.learned, seen.readiness.is_transient_taint),
            seen=bool(self.learned and self.learned.shown),
            nodes=list(machines),
            cannot_delete={name: each.cannot_delete for name, each in machines.items() if each.cannot_delete},
            drifted={name: each.drift for name, each in machines.items() if each.drift},
            repaired_by={name: each.repaired_by for name, each in machines.items() if each.repaired_by},
            can_replace=group.can_replace,
            floor=group.floor,
            beyond_target=beyond_target,
            upcoming=deliveries.upcoming,
            unlaunched=max(0, shown - len(staying)),
            unconfirmed=target - shown,
            atomic_requests=group.atomic_requests,
            machines=len(group.instances),
            lost=deliveries.lost,
            unfilled=deliveries.unfilled,
            unreadable=None if problem is None else reasons.GroupUnreadable(problem),
            unhealthy=reasons.GroupUnhealthy(unready) if is_unhealthy else None,
            backed_off=self.health.backed_off(seen.now),
            failed_at=self.health.failed_at,
            never_registers=self.health.never_registers(seen.settings.health, seen.now),
        )

    def _is_shown_by_nodes(self) -> bool:
        """Whether real nodes have shown the template as it was last declared."""
        learned = self.learned
        return bool(learned and learned.shown and (learned.confirmed or not learned.changed))

    def _offerings(self, seen: Observation, *, spot: bool) -> list[Offering]:
        if not (profile := self.learned and templates.expected(self.learned, seen.now)):
            return []
        if profile.slices and SLICE_KIND in seen.snapshot.unread:  # no node that they buy would show them
            profile = structs.replace(profile, slices=())
        zones = profiles.template_nodes(self._last.id, profile, seen.readiness.is_transient_taint)
        prices = seen.gate.declared_price(self._last.id), seen.gate.group_price(self._last.id)
        return offerings_of(seen.settings.config, self._last.id, zones, spot, *prices)

    def _learn(
        self, group: GroupReading, nodes: list[Node], machines: Mapping[str, Instance], seen: Observation
    ) -> None:
        """Judge each node against the template, and then the template against the ready nodes."""
        declared = profiles.declared_profile(group.template) if group.template else None
        learned = templates.redeclare(self.learned, declared, seen.now)
        promised = templates.expected(learned, seen.now)
        own_labels, unlabelled, self._unlabelled = seen.own_labels(self._last.id), self._unlabelled, {}
        for node in nodes:
            was_ready = seen.earlier.get(node.uid) is _READY and node.uid not in seen.unmanaged
            if was_ready and seen.readiness.stays_ready(node):
                seen.states[node.name] = _READY
                continue
            is_noticed = node.name in seen.notices  # it will never be the node that it was to become
            started = is_noticed or (seen.has_started(node) and node.uid not in seen.unmanaged)
            is_new = learned.made(node)
            state = seen.readiness.state(node, group.options, promised, started=started, new=is_new)
            if state is _READY and not started and seen.readiness.awaits_labels(node, own_labels):
                self._unlabelled[node.uid] = since = unlabelled.get(node.uid, seen.now)
                state = _STARTING if seen.now - since < _LABELLING_TIME else _READY
            seen.states[node.name] = state
            if seen.fresh and state is NodeState.UNREADY and seen.was_starting(node) and not is_noticed:
                failure = reasons.NeverReady(node.name, group.options.max_node_startup_time)
                self.health.fail(failure, seen.settings.health, seen.now)
        ready = [node for node in nodes if seen.states[node.name] is _READY]
        samples = [node for node in ready if not (node.cordoned or node.name in seen.notices)]
        if not (samples or learned.shown):  # a cordoned node is better than none, and any than no template
            samples = ready or ([] if promised else nodes)
        if learned.changed:
            samples = [node for node in samples if not learned.predates(machines[node.name].created)]
        is_transient = seen.readiness.is_transient_taint
        slices = learned.declared.slices if learned.declared else ()
        drivers = self._drivers.learn(
            learned.drivers, slices, learned.samples(samples), seen.snapshot, seen.now
        )
        learned = structs.replace(learned, drivers=drivers)
        self.learned = templates.learn(learned, samples, seen.snapshot, is_transient, seen.now)
