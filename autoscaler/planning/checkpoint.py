"""The part of a plan's memory that outlasts a restart: for whom the upcoming nodes were bought.

The cloud tells only how many machines are coming. Finding out again how several gangs fit them is a packing
problem, and a search that misses buys twice.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning import reasons
from autoscaler.planning.disruption import GiveBackMemory
from autoscaler.planning.model import Delivery, GiveBack, Memory, Plan
from autoscaler.planning.provisioning import (
    Attempt,
    PlannedNode,
    ProvisioningMemory,
    RequestsMemory,
    Reservations,
)

# It shares a ConfigMap, which holds 1 MiB, with what must be stored before each write to the cloud.
_MOST_BYTES = 192 * 1024


class _Node(msgspec.Struct, frozen=True):
    """A `PlannedNode`."""

    name: str
    zone: str | None
    pods: tuple[str, ...]  # UIDs


class _Group(msgspec.Struct, frozen=True):
    """A group's `Reservations`."""

    planned: tuple[_Node, ...]
    known: tuple[str, ...]


class _Delivery(msgspec.Struct, frozen=True):
    """A `Delivery`."""

    group: str
    machines: int
    earlier: tuple[str, ...]


class _Attempt(msgspec.Struct, frozen=True, rename="camel"):
    """The `Attempt` of a request for which machines are on order."""

    key: str
    deliveries: tuple[_Delivery, ...]
    failed_groups: tuple[str, ...]
    tops_up: bool


class _GiveBack(msgspec.Struct, frozen=True):
    """A `GiveBack`."""

    delivery: _Delivery
    request: str
    why: str
    since: float
    going: tuple[str, ...]


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """As it is stored. It is empty unless machines are on their way while a gang or a request waits."""

    groups: Mapping[str, _Group] = {}
    gang_nodes: Mapping[str, str] = {}
    requests: Mapping[str, _Attempt] = {}  # by UID
    give_back: tuple[_GiveBack, ...] = ()


def checkpoint_of(plan: Plan) -> Checkpoint:
    """One that is too large loses its planned nodes, and then all."""
    attempts = plan.memory.recall(RequestsMemory).attempts
    least = Checkpoint(
        requests={uid: _stored_attempt(each) for uid, each in attempts.items() if each.deliveries},
        give_back=tuple(
            _GiveBack(_stored(each.delivery), each.reason.request, each.reason.why, each.since, each.going)
            for each in plan.memory.recall(GiveBackMemory).left
        ),
    )
    parts, memory = [least], plan.memory.recall(ProvisioningMemory)
    if plan.gangs and memory.reservations:
        parts.insert(0, msgspec.structs.replace(least, groups=_planned(memory), gang_nodes=memory.gang_nodes))
    return next((each for each in parts if len(msgspec.json.encode(each)) <= _MOST_BYTES), Checkpoint())


def restored(checkpoint: Checkpoint, memory: Memory, snapshot: Snapshot, now: float) -> Memory:
    """A new run's memory, with what the run before it stored."""
    unbound = {pod.uid: pod for pod in snapshot.unbound.values() if not snapshot.pod_groups.gang_of(pod)}

    def planned(node: _Node) -> PlannedNode:
        classes = Counter(snapshot.classes.of(unbound[uid]) for uid in node.pods if uid in unbound)
        if node.name in snapshot.nodes:
            classes.update({each: each.rows.get(snapshot.rows[node.name], 0) for each in classes})
        return PlannedNode(node.name, node.zone, classes, frozenset(node.pods))

    reservations = {
        name: Reservations([planned(node) for node in group.planned], frozenset(group.known))
        for name, group in checkpoint.groups.items()
    }
    attempts = {uid: _attempt(each) for uid, each in checkpoint.requests.items()}
    left = [_give_back(each, now) for each in checkpoint.give_back]
    provisioning = ProvisioningMemory(reservations, gang_nodes=checkpoint.gang_nodes)
    return replace(memory, parts=(provisioning, RequestsMemory(attempts), GiveBackMemory(left)))


def _planned(memory: ProvisioningMemory) -> dict[str, _Group]:
    """Those of ordinary pods too, or these might take a gang's."""
    return {
        name: _Group(
            tuple(_Node(node.node, node.zone, tuple(sorted(node.uids))) for node in each.planned),
            () if all(node.node for node in each.planned) else tuple(sorted(each.known)),
        )
        for name, each in memory.reservations.items()
    }


def _stored_attempt(attempt: Attempt) -> _Attempt:
    deliveries = tuple(map(_stored, attempt.deliveries.values()))
    return _Attempt(attempt.key, deliveries, tuple(sorted(attempt.failed_groups)), attempt.tops_up)


def _attempt(stored: _Attempt) -> Attempt:
    deliveries = {each.group: _delivery(each) for each in stored.deliveries}
    failed = frozenset(stored.failed_groups)
    return Attempt(key=stored.key, deliveries=deliveries, failed_groups=failed, tops_up=stored.tops_up)


def _give_back(stored: _GiveBack, now: float) -> GiveBack:
    reason = reasons.GivenBack(stored.request, stored.why)
    return GiveBack(_delivery(stored.delivery), reason, min(stored.since, now), stored.going)


def _stored(delivery: Delivery) -> _Delivery:
    return _Delivery(delivery.group, delivery.machines, tuple(sorted(delivery.earlier)))


def _delivery(stored: _Delivery) -> Delivery:
    """Any launch that this run sees fail comes after the order."""
    machines, earlier = max(0, stored.machines), frozenset(stored.earlier)
    return Delivery(group=stored.group, machines=machines, ordered_at=-math.inf, earlier=earlier)
