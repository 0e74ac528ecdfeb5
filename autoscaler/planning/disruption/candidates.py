"""The nodes that a method may ask to remove."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import msgspec

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.managers import manager_of
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import PODS
from autoscaler.planning import reasons
from autoscaler.planning.model import (
    Command,
    Group,
    NodeState,
    Placement,
    Price,
    Remove,
    Saving,
    Situation,
    placed_headroom,
)
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import LifecycleSettings, Pool, lifecycle_of, pool_of

# Looking up a member of an enum is slow, and this one is read for each node in each plan.
_READY = NodeState.READY


class Candidate(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A node of a managed group that is not on its way out."""

    name: str
    node: Node
    row: int
    instance: str
    group: Group
    pool: Pool
    ready: bool
    price: Price
    spot: bool
    pods: int  # how many of its pods need room elsewhere, with those of buffers

    @property
    def zone(self) -> str | None:
        return self.node.labels.get(ZONE)

    @property
    def may_consolidate(self) -> bool:
        """Whether it is consolidation's to judge. A pool's broken nodes are left to plain scale-down."""
        return self.ready and self.pool.consolidates


Nodes = Sequence[Candidate]
IsOn = Callable[[LifecycleSettings], object]


def command_for(old: Nodes, placement: Placement, reason: Reason, saving: Saving | None = None) -> Command:
    removals = (Remove(each.name, each.group.id, each.instance, reason, each.pods > 0) for each in old)
    return Command(tuple(removals), placement, saving)


class Candidates:
    """Every node, sorted into those that methods may ask for and those that they may not."""

    def __init__(self, situation: Situation) -> None:
        fleet, snapshot = situation.fleet, situation.snapshot
        self._situation = situation
        self.pools = {group_id: pool_of(situation.settings, group_id) for group_id in fleet.groups}
        """By group."""
        self.in_service: dict[str, Candidate] = {}  # by name, with those that have a blocker
        self.blockers: dict[str, Reason] = {}  # by name, why a node may not go for any reason
        pods = _pods_that_need_room(situation)
        for name, node in snapshot.nodes.items():
            if situation.is_leaving(node):
                self.blockers[name] = reasons.BeingRemoved()
            elif name in fleet.virtual_nodes:
                self.blockers[name] = reasons.NotAMachine(manager_of(node))
            elif (group := fleet.group_of(name)) is None:
                self.blockers[name] = reasons.Unmanaged(manager_of(node))
            else:
                row, pool = snapshot.rows[name], self.pools[group.id]
                instance = fleet.members[name].instance_id
                state = fleet.states[name] is _READY, fleet.prices[name], name in fleet.spot_nodes, pods[row]
                self.in_service[name] = Candidate(name, node, row, instance, group, pool, *state)
                if blocker := node_blocker(situation, node):
                    self.blockers[name] = blocker

    def pools_with(self, is_on: IsOn) -> list[tuple[Pool, LifecycleSettings]]:
        return [(pool, settings) for pool, settings in self._lifecycles if is_on(settings)]

    def of_pools(self, is_on: IsOn) -> Iterator[tuple[Pool, LifecycleSettings, list[Node]]]:
        """Each such pool with all its nodes, those on their way out too."""
        fleet, nodes = self._situation.fleet, self._situation.snapshot.nodes
        for pool, settings in self.pools_with(is_on):
            groups = (fleet.groups[group_id] for group_id, its in self.pools.items() if its is pool)
            yield pool, settings, [nodes[name] for group in groups for name in group.nodes if name in nodes]

    def replicas_of(self, pool: Pool) -> list[Candidate]:
        """The nodes that count toward its `replicas`: those that have started, and have no notice."""
        fleet = self._situation.fleet
        own = (each for each in self.in_service.values() if each.pool is pool)
        started = (each for each in own if fleet.states[each.name] is not NodeState.STARTING)
        return [each for each in started if each.name not in fleet.notices]

    @cached_property
    def _lifecycles(self) -> list[tuple[Pool, LifecycleSettings]]:
        pools = {pool.name: pool for pool in self.pools.values()}
        return [(pool, lifecycle_of(self._situation.settings, pool)) for pool in pools.values()]

    @cached_property
    def pods_by_zone(self) -> Counter[tuple[str, str | None]]:
        """On the ready nodes, by pool and zone."""
        pods: Counter[tuple[str, str | None]] = Counter()
        for each in self.in_service.values():
            pods[each.pool.name, each.zone] += each.pods if each.ready else 0
        return pods


def node_blocker(situation: Situation, node: Node) -> Reason | None:
    """What keeps a node, whatever its pods and its group's size."""
    settings, state = situation.settings.scale_down, situation.fleet.states[node.name]
    if not settings.scale_down_enabled:
        return reasons.ScaleDownDisabled()
    if node.annotations and node.opted_out:
        return reasons.OptedOut(node.opted_out)
    if (why := situation.fleet.cannot_delete.get(node.name)) and not _awaits_own_group(situation, node.name):
        return reasons.GroupBlocked(why)
    if state is _READY:
        served = situation.claims_served
        return reasons.ServesClaim(served[node.name]) if node.name in served else None
    if state is NodeState.STARTING:
        return reasons.Starting()
    if state is NodeState.SUSPENDED:
        return reasons.Suspended()
    if state is NodeState.UNREADY and not settings.scale_down_unready_enabled:
        return reasons.UnreadyKept()
    return None


def _awaits_own_group(situation: Situation, name: str) -> bool:
    """Whether its replacement is yet to come from its group, where that open request may hold deletions."""
    fleet = situation.fleet
    group = fleet.groups[fleet.members[name].group_id]
    launches = (each.launches.get(group.id) for each in fleet.in_flight if name in each.command.nodes)
    return group.upcoming > 0 and any(launch and launch.nodes.issuperset(group.nodes) for launch in launches)


def needs_room(situation: Situation, pod: Pod) -> bool:
    """A StatefulSet's pod does even while it terminates, as its successor cannot exist yet."""
    if pod.deleted is not None and pod.traits.is_owned_by_any("StatefulSet"):
        return not (pod.is_daemon_or_mirror or situation.is_expendable(pod) or situation.is_stuck(pod))
    return situation.must_move(pod)


def _pods_that_need_room(situation: Situation) -> list[int]:
    """By row. The snapshot's sums give it, but for the few nodes with ending or expendable pods."""
    snapshot = situation.snapshot
    column = snapshot.resources.index(PODS)
    others = (snapshot.requested_by_daemons + snapshot.requested_by_mirrors)[:, column].tolist()
    counts = [len(pods) - staying for pods, staying in zip(snapshot.pods_by_row, others, strict=True)]
    for row in situation.rows_with_ending_pods.union(situation.rows_with_expendable_pods):
        counts[row] = sum(needs_room(situation, pod) for pod in snapshot.pods_by_row[row].values())
    for _, row in placed_headroom(situation):
        if row < len(counts):
            counts[row] += 1
    return counts
