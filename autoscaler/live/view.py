"""The last plan with what it was made from, in a form that other threads may read."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.control.loop import Loop
from autoscaler.control.pause import Pause
from autoscaler.planning import reasons
from autoscaler.planning.model import Fleet, Group, NodeState, Plan, Roll
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import Settings


@dataclass(frozen=True)
class NodeCounts:
    """Nodes by state, as the Cluster Autoscaler counts them."""

    states: Counter[NodeState]
    resource_unready: int
    """Those of the unready whose kubelet is ready, such as for lack of a GPU driver."""
    unregistered: int
    long_unregistered: int


@dataclass(frozen=True, kw_only=True)
class View:
    """The last plan and what it was made from, for other threads to read.

    Taking one copies two dicts. All that is derived from it is worked out by whoever asks.
    """

    time: float
    plan: Plan
    fleet: Fleet
    offered: Mapping[str, Group]
    """The fleet's groups, and those that could be created."""
    settings: Settings
    pause: Pause
    nodes: Mapping[str, Node]
    unbound: Mapping[str, Pod]
    noticed_pods: Mapping[str, int]
    """By the name of each node with a notice, how many of its pods would need evicting."""
    dry_run: bool

    @classmethod
    def of(cls, loop: Loop, now: float) -> "View | None":
        """Call it on the loop's thread, after the step that planned."""
        if loop.plan is None or loop.fleet is None:
            return None
        return cls(
            time=now,
            plan=loop.plan,
            fleet=loop.fleet,
            offered=loop.offered,
            settings=loop.settings,
            pause=loop.pause,
            nodes=loop.snapshot.nodes.copy(),
            unbound=loop.snapshot.unbound.copy(),
            noticed_pods={
                name: sum(pod.needs_eviction for pod in loop.snapshot.pods_on(name))
                for name in loop.fleet.notices.keys() & loop.snapshot.nodes.keys()
            },
            dry_run=loop.dry_run is not None,
        )

    @property
    def rolls(self) -> list[Roll]:
        """In a dry run nothing is in flight, and so nothing can stall."""
        still: dict[str, Any] = {"in_flight": 0, "gone": 0, "idle": 0, "ends_at": None}
        return [replace(roll, **still) if self.dry_run else roll for roll in self.plan.rolls]

    @cached_property
    def node_counts(self) -> NodeCounts:
        return self._count(self.fleet.states, list(self.fleet.groups.values()))

    @property
    def healthy(self) -> bool:
        return self.fleet.unhealthy is None

    @cached_property
    def in_cooldown(self) -> bool:
        history, settings = self.fleet.history, self.settings.scale_down
        delays = (
            (history.grown_at, settings.scale_down_delay_after_add),
            (history.shrunk_at, settings.scale_down_delay_after_delete),
            (history.removal_failed_at, settings.scale_down_delay_after_failure),
        )
        waits = any(last + delay > self.time for times, delay in delays for last in times.values())
        return waits and not settings.scale_down_delay_type_local

    @cached_property
    def limits_reached(self) -> set[str]:
        """The cluster's maxima that keep some pod pending."""
        causes: list[Reason] = []
        for reason in {id(reason): reason for reason in self.plan.pending.values()}.values():
            causes += (
                (cause for _, cause in reason.groups) if isinstance(reason, reasons.NoGroupFits) else [reason]
            )
        return {cause.limit for cause in causes if isinstance(cause, reasons.LimitReached)}

    def node_counts_of(self, group: Group) -> NodeCounts:
        return self._count(self._members.get(group.id, ()), [group])

    def gpu_of(self, group_id: str) -> tuple[str, str]:
        """The resource and the type of the GPUs of a group's nodes; empty without any."""
        group = self.offered.get(group_id)
        offering = group.offering() if group else None
        if not (offering and offering.node.gpu_resource):
            return "", ""
        return offering.node.gpu_resource, offering.node.labels.get(self.fleet.gpu_label, "")

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for name, member in self.fleet.members.items():
            members.setdefault(member.group_id, []).append(name)
        return members

    def _count(self, names: Collection[str], groups: list[Group]) -> NodeCounts:
        states = self.fleet.states
        unready = (self.nodes[name] for name in names if states[name] is NodeState.UNREADY)
        return NodeCounts(
            Counter(map(states.__getitem__, names)),
            sum(node.ready for node in unready),
            sum(group.upcoming for group in groups),
            sum(len(group.lost) for group in groups),
        )
