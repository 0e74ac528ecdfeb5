"""Joins what the provider says to what the cluster shows."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.created_groups import CreatedGroups
from autoscaler.control.gate import Gate
from autoscaler.control.notes import Tell
from autoscaler.control.notices import NoticeReader, handles_interruptions, late_notices
from autoscaler.control.pricing import node_prices, spot_nodes
from autoscaler.control.readiness import Readiness
from autoscaler.control.templates import LearnedTemplate
from autoscaler.control.tracker import GroupTracker, Observation
from autoscaler.control.vacancies import Vacancies
from autoscaler.planning import reasons
from autoscaler.planning.model import Fleet, Group, NodeState
from autoscaler.planning.settings import Settings
from nodegroups import Membership, Notice
from nodegroups._origin import looks_created

# A group that is skipped for a while, as during a typo in its tags, keeps what we know of it.
_FORGET_TIME = 24 * 3600
# Created groups come and go, and each has its part of the state's ConfigMap. This outlasts a back-off.
_FORGET_TIME_IF_CREATED = 3600
_UNREADY = NodeState.UNREADY  # looking up a member of an enum is slow


class Observer:
    """Makes the `Fleet` of each plan, and keeps a tracker for each group."""

    def __init__(self, gate: Gate, snapshot: Snapshot, tell: Tell) -> None:
        self._gate = gate
        self._snapshot = snapshot
        self._tell = tell
        self._trackers: dict[str, GroupTracker] = {}
        self._states: dict[str, NodeState] = {}
        self._unmanaged: set[str] = set()
        self._never_ready: set[str] = set()  # by UID, the managed nodes that failed to start
        self._last_groups: dict[str, str] = {}  # by node UID, the group that it was last seen in
        self._notices = NoticeReader()
        self._vacancies = Vacancies()
        self.created = CreatedGroups(gate, snapshot, self._trackers)

    @property
    def learned(self) -> dict[str, LearnedTemplate]:
        return {group_id: tracker.learned for group_id, tracker in self._trackers.items() if tracker.learned}

    @property
    def known_groups(self) -> Collection[str]:
        """Those that are listed, and those that were lately."""
        return self._trackers.keys()

    def tracker(self, group_id: str, now: float) -> GroupTracker:
        if group_id not in self._trackers:
            self._trackers[group_id] = GroupTracker(group_id, self._tell, now)
        return self._trackers[group_id]

    def observe(
        self,
        settings: Settings,
        now: float,
        *,
        asked: Mapping[str, int] | None = None,
        awaited: Mapping[str, int] | None = None,
        discarding: Collection[Membership] = (),
        outdated: str | None = None,
        fresh: bool = True,
    ) -> Fleet:
        """`asked` has the targets of our unconfirmed writes, and `awaited` the machines that the run before
        bought. `discarding` has the machines that we are deleting for having no node. `outdated` says why no
        size can be trusted.
        """
        gate, nodes = self._gate, self._snapshot.nodes
        readiness = Readiness(self._snapshot, settings, gate.gpu_label(), now)
        self.created.read(settings)
        by_group: dict[str, dict[str, str]] = {group_id: {} for group_id in gate.group_ids()}
        outdated = outdated or gate.failures.get("node_groups")
        members: dict[str, Membership] = {}
        matches = gate.instances_for_nodes([node.identity for node in nodes.values()])
        for name, member in zip(nodes, matches, strict=True):
            if member and member.group_id in by_group:
                members[name] = member
                by_group[member.group_id][name] = member.instance_id
        seen = Observation(
            gate,
            self._snapshot,
            settings,
            readiness,
            now,
            outdated,
            fresh,
            self._states,
            self._unmanaged,
            self._never_ready,
            self._read_notices(by_group, members, settings, now) | late_notices(members, discarding, now),
            self.created.amend,
            self.created.own_labels,
        )
        for name, node in nodes.items():
            if name in members:
                continue
            if self._has_outlived_its_machine(node, by_group):
                seen.states[name] = NodeState.DELETING
            else:
                started = seen.has_started(node)
                seen.states[name] = readiness.state(node, settings.groups, None, started=started, new=False)
        groups = {}
        for group_id, own in by_group.items():
            groups[group_id] = self.tracker(group_id, now).observe(own, (asked or {}).get(group_id, 0), seen)
        groups |= self.created.describe(groups, readiness.is_transient_taint, now)
        groups |= self.created.being_created(dict.fromkeys(awaited or (), 0) | dict(asked or {}), groups)
        for group_id, machines in (awaited or {}).items():
            groups.setdefault(group_id, self.tracker(group_id, now).unlisted(machines, seen))
        if "instance_for_node" in gate.failures:  # any machine may be the node that could not be matched
            groups = {group_id: replace(group, lost=()) for group_id, group in groups.items()}
        virtual = frozenset(name for name in nodes.keys() - members.keys() if nodes[name].is_virtual)
        unhealthy = self._judge_cluster(seen, members, virtual)
        if fresh:
            self._states = {nodes[name].uid: state for name, state in seen.states.items()}
            self._unmanaged = {nodes[name].uid for name in nodes.keys() - members.keys()}
        self._last_groups = {uid: group for uid, group in self._last_groups.items() if uid in self._states}
        self._last_groups |= {nodes[name].uid: member.group_id for name, member in members.items()}
        self._forget(by_group, now)
        spot = spot_nodes(gate, groups.values(), nodes)
        return Fleet(
            groups=groups,
            members=members,
            states=seen.states,
            prices=node_prices(gate, settings.config, groups.values(), self._snapshot, spot),
            spot_nodes=spot,
            gpu_label=gate.gpu_label(),
            balancing_ignored_labels=gate.balancing_ignored_labels(),
            virtual_nodes=virtual,
            vacancies=self._review_vacancies(seen, by_group, {*members, *virtual}),
            notices=seen.notices,
            unhealthy=unhealthy,
            unfinished=sorted(self.created.origins.keys() - by_group.keys()),
            unlisted=self._unlisted(by_group, seen),
        )

    def with_offerings(self, fleet: Fleet, now: float) -> Fleet:
        """The fleet to plan with: it also has the groups that could be created."""
        groups = self.created.with_uncreated(fleet, now)
        return replace(fleet, groups=groups) if len(groups) > len(fleet.groups) else fleet

    def _unlisted(self, listed: Collection[str], seen: Observation) -> list[Group]:
        """Only pools' limits need them."""
        if not any(pool.most for pool in seen.settings.config.pools):
            return []
        return [each.unlisted(0, seen) for i, each in self._trackers.items() if i not in listed]

    def _forget(self, listed: Collection[str], now: float) -> None:
        for group_id in self._trackers.keys() - listed:
            time = _FORGET_TIME_IF_CREATED if looks_created(group_id) else _FORGET_TIME
            if now - self._trackers[group_id].listed_at >= time:
                del self._trackers[group_id]

    def _review_vacancies(self, seen: Observation, listed: Collection[str], known: set[str]) -> list[Node]:
        """`known` names the nodes that are of no unlisted group."""
        if all(i in listed or (each.is_empty and looks_created(i)) for i, each in self._trackers.items()):
            self._vacancies = Vacancies()
            return []
        nodes, limit = seen.snapshot.nodes, seen.settings.groups.max_node_provision_time
        known = known | {name for name, state in seen.states.items() if state is NodeState.DELETING}
        unmanaged = (node for name, node in nodes.items() if name not in known)
        return self._vacancies.review(unmanaged, {nodes[name].uid for name in known}, limit, seen.now)

    def _read_notices(
        self, groups: Collection[str], members: Mapping[str, Membership], settings: Settings, now: float
    ) -> dict[str, Notice]:
        if not (handled := {group for group in groups if handles_interruptions(settings, group)}):
            return {}
        nodes, told, notices = self._snapshot.nodes, self._gate.notices(), {}
        for name, member in members.items():
            node = nodes[name]
            if member.group_id in handled:
                is_spot = bool(node.taints or node.conditions) and self._is_spot(node, member, now)
                if notice := self._notices.read(node, told.get(member), is_spot, settings.lifecycle, now):
                    notices[name] = notice
        self._notices.keep_only({node.uid for node in nodes.values()})
        return notices

    def _is_spot(self, node: Node, member: Membership, now: float) -> bool:
        known = self._gate.node_is_spot(node.identity)
        return self.tracker(member.group_id, now).is_spot if known is None else known

    def _judge_cluster(
        self, seen: Observation, managed: Collection[str], virtual: Collection[str]
    ) -> reasons.ClusterUnhealthy | None:
        """Many nodes that go down at once may only be cut off from us, so that nothing seen can be trusted.

        A node that lacks a device, never came up or had notice is no sign of that.
        """
        nodes = seen.snapshot.nodes
        unready = [nodes[name] for name, state in seen.states.items() if state is _UNREADY]
        self._never_ready = {
            node.uid
            for node in unready
            if node.uid in self._never_ready or (node.name in managed and seen.never_came_up(node))
        }
        excused = {*virtual, *seen.notices}
        down = sum(n.down and n.uid not in self._never_ready and n.name not in excused for n in unready)
        total = len(nodes) - len(virtual)
        is_unhealthy = seen.settings.health.too_many_unready(down, total)
        return reasons.ClusterUnhealthy(down, total) if is_unhealthy else None

    def _has_outlived_its_machine(self, node: Node, groups: Collection[str]) -> bool:
        """For a node of no group. One that is still ready may only have been detached from its group."""
        if node.removal and node.removal.deleting_since:
            return True
        return not node.ready and self._last_groups.get(node.uid) in groups
