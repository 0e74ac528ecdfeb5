"""All that one plan is made from."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TypeVar

from autoscaler.cluster.budgets import RemainingPdbs
from autoscaler.cluster.capacity_quotas import CAPACITY_QUOTA
from autoscaler.cluster.devices.gpus import gpu_count
from autoscaler.cluster.devices.wire import SliceSpec
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning import reasons
from autoscaler.planning.model.conditions import bad_conditions
from autoscaler.planning.model.fleet import Fleet, NodeState
from autoscaler.planning.model.gang_domains import confinements
from autoscaler.planning.model.remote_expander import RemoteExpander
from autoscaler.planning.model.upcoming import UpcomingNodes
from autoscaler.planning.settings import Settings, lifecycle_of_group
from autoscaler.scheduling.devices.holders import claims_served
from autoscaler.scheduling.simulation import Simulation

T = TypeVar("T")

OutOfTime = Callable[[], bool]
"""What a search calls at each step, to learn whether its time is up."""
WorkLimit = Callable[[float], OutOfTime]

# For this long, a removal taint that is not ours means that someone is removing the node.
_FOREIGN_TAINT_TIME = 300
# So that a slow expander holds up a plan for no longer than this and one call.
_ASKING_TIME = 1


@dataclass(frozen=True, kw_only=True)
class Memory:
    """What one plan leaves for the next.

    A restart loses all but its checkpoint, so it may only save time or delay a removal.
    """

    unneeded_since: Mapping[str, float] = field(default_factory=dict)  # by node name
    parts: tuple[object, ...] = ()
    """What provisioning and each method returned in the last plan. Each has a type of its own."""
    interrupted: bool = False
    """Whether the last plan had a stale view or an unhealthy cluster, and so asked no method."""

    @classmethod
    def at_start(cls, snapshot: Snapshot, settings: Settings, now: float) -> "Memory":
        """What the soft taints of an earlier run tell, within `--node-deletion-candidate-ttl`."""
        ttl = settings.scale_down.node_deletion_candidate_ttl
        tainted = ((name, node.soft_tainted_at) for name, node in snapshot.nodes.items())
        return cls(unneeded_since={name: since for name, since in tainted if 0 <= now - since < ttl})

    def recall(self, kind: type[T]) -> T:
        """The part of this type, or else a new one."""
        return next((part for part in self.parts if isinstance(part, kind)), None) or kind()


@dataclass(frozen=True, kw_only=True)
class Situation:
    """The input of one plan, and the simulation in which its stages work.

    The stages share `sim`, `upcoming` and `pdbs`, so that no room and no eviction is promised twice: each
    finds them as the stage before left them. A plan with nothing to do never builds them.
    """

    snapshot: Snapshot
    fleet: Fleet
    memory: Memory
    settings: Settings
    now: float
    random: Random
    work_limit: WorkLimit
    is_forecast: bool = False
    """Whether the plan is only for `plan` or `explain`, in which every wait counts as over."""
    timed: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Measures a stage of planning, given its name."""
    remote_expander: RemoteExpander | None = None

    @cached_property
    def out_of_time_to_ask(self) -> OutOfTime:
        """The limit on further calls to `remote_expander`. It runs from the plan's first."""
        return self.work_limit(_ASKING_TIME)

    @cached_property
    def sim(self) -> Simulation:
        offerings = (offering for group in self.fleet.groups.values() for offering in group.offerings)
        self.snapshot.confined = confinements(self.snapshot, self.fleet)
        sim = Simulation(self.snapshot, [offering.template_node for offering in offerings])
        for name in {*self.fleet.leaving, *self.fleet.notices} & self.snapshot.nodes.keys():
            sim.set_leaving(self.snapshot.rows[name])  # the watch may not show our taint yet
        return sim

    @cached_property
    def machines(self) -> Mapping[str, Node]:
        """By name, the nodes that count towards the cluster's limits."""
        nodes, virtual = self.snapshot.nodes, self.fleet.virtual_nodes
        return {name: node for name, node in nodes.items() if name not in virtual} if virtual else nodes

    @cached_property
    def upcoming(self) -> UpcomingNodes:
        return UpcomingNodes(self.sim, self.fleet)

    @cached_property
    def pdbs(self) -> RemainingPdbs:
        return RemainingPdbs(self.snapshot.budgets.values())

    @cached_property
    def retiring(self) -> list[str]:
        """The names of the managed nodes that ask to be replaced."""
        nodes, fleet = self.snapshot.nodes, self.fleet
        asking = (name for name in fleet.members if nodes[name].annotations and nodes[name].asks_to_retire)
        return sorted(name for name in asking if not fleet.is_gone(name))

    @cached_property
    def unhealthy(self) -> dict[str, reasons.Unhealthy]:
        """By name, the nodes that no pod is planned onto, though they may be Ready.

        Only a pool that replaces needed nodes has any, and every pool while a node is to retire.
        """
        found, nodes, states = {}, self.snapshot.nodes, self.fleet.states
        for group in self.fleet.groups.values():
            settings = lifecycle_of_group(self.settings, group.id)
            if not (settings.causes or settings.handle_interruptions or self.retiring):
                continue
            for node in filter(None, map(nodes.get, group.nodes)):
                if states[node.name] in (NodeState.STARTING, NodeState.SUSPENDED):
                    continue
                if bad := next(bad_conditions(node, settings), None):
                    found[node.name] = reasons.Unhealthy(bad.name, self.now - (bad.since or self.now))
                elif states[node.name] is NodeState.UNREADY:
                    found[node.name] = reasons.Unhealthy("NotReady", 0)
        return found

    @property
    def unreadable_quotas(self) -> reasons.QuotasUnreadable | None:
        """Set if quotas are to be enforced, and some may be unknown to us."""
        if not self.settings.limits.capacity_quotas_enabled:
            return None
        if CAPACITY_QUOTA in self.snapshot.unread:
            return reasons.QuotasUnreadable("the CapacityQuotas")
        names = sorted(name for name, quota in self.snapshot.capacity_quotas.items() if quota.is_unreadable)
        return reasons.QuotasUnreadable(f"CapacityQuota {names[0]}") if names else None

    @property
    def recent_orders(self) -> list[tuple[float, int]]:
        """When each plan of the last scan interval ordered machines, and how many."""
        return self.fleet.history.orders_within(self.settings.loop.scan_interval, self.now)

    def published_gpus(self, node: Node) -> int:
        """Those that the DRA drivers of a node, or of a template node, publish."""
        return gpu_count(self._new_slices.get(node.name) or self.snapshot.devices.slices_on(node.name))

    @cached_property
    def _new_slices(self) -> dict[str, Sequence[SliceSpec]]:
        offerings = (offering for group in self.fleet.groups.values() for offering in group.offerings)
        return {each.node.name: each.template_node.slices for each in offerings}

    @cached_property
    def claims_served(self) -> dict[str, str]:
        """By name, for the working nodes, a claim that would keep one of their devices after a drain."""
        return {name: key for name, key in claims_served(self.snapshot).items() if name not in self.unhealthy}

    def is_expendable(self, pod: Pod) -> bool:
        return self.settings.drain.is_expendable(pod)

    def is_stuck(self, pod: Pod) -> bool:
        return self.snapshot.is_stuck(pod, self.now)

    def must_move(self, pod: Pod) -> bool:
        """Whether the pod would have to be evicted, and have room elsewhere first, if its node went."""
        return pod.needs_eviction and not self.is_expendable(pod) and not self.snapshot.is_dead(pod)

    def awaits_room(self, pod: Pod) -> bool:
        """Whether it has no node, or one that the cloud will take."""
        return not pod.node or pod.node in self.fleet.notices

    def is_leaving(self, node: Node) -> bool:
        """Whether we, the cloud or someone else is removing it."""
        if node.hard_tainted is not None and self.now - node.hard_tainted < _FOREIGN_TAINT_TIME:
            return True
        is_ours = node.removal is not None or node.name in self.fleet.leaving
        return is_ours or self.fleet.states[node.name] is NodeState.DELETING

    @cached_property
    def rows_with_expendable_pods(self) -> list[int]:
        cutoff = self.settings.drain.expendable_pods_priority_cutoff
        classes = (each for each in self.snapshot.classes if each.shape.priority < cutoff)
        return list({row for each in classes for row in each.rows})

    @cached_property
    def rows_with_ending_pods(self) -> set[int]:
        """Those that may hold terminating or dead pods."""
        snapshot = self.snapshot
        down = (name for name, node in snapshot.nodes.items() if node.down)
        return {snapshot.rows[name] for name in (*down, *(pod.node for pod in snapshot.terminating.values()))}

    def drop_expendable_pods(self) -> list[tuple[Pod, int]]:
        """Take them off their nodes in the simulation. Returns each with its row."""
        rows = self.rows_with_expendable_pods
        dropped = [(pod, row) for row in rows for pod in self.sim.pods_on(row) if self.is_expendable(pod)]
        for pod, row in dropped:
            self.sim.unplace(pod, row, with_devices=False)
        return dropped
