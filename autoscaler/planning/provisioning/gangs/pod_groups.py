"""The gangs that PodGroups make of their pending pods."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from autoscaler.cluster.pod_group_refs import PodGroupRef
from autoscaler.cluster.pod_groups import PodGroup
from autoscaler.cluster.pod_templates import is_virtual
from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.model import Gang, QueueRoom, Role, Situation, running_members, topology_of
from autoscaler.planning.provisioning.gangs.volcano_jobs import uncreated_members
from autoscaler.planning.provisioning.pod_sources import unbound_pods

# Watches keep no order among kinds, so a pod may be seen before its PodGroup.
_ARRIVAL_TIME = 10
# The most virtual pods that stand for what `minResources` asks beyond the members' requests.
_MOST_STAND_INS = 1000


def pod_group_gangs(situation: Situation) -> Iterator[Gang]:
    pending: dict[PodGroupRef, list[Pod]] = defaultdict(list)
    for pod in unbound_pods(situation):
        if (ref := pod.traits.pod_group) and not pod.shape.gated:
            pending[ref].append(pod)
    if not (pending or situation.snapshot.volcano_jobs):
        return
    bound = running_members(situation.snapshot)
    pending.update(uncreated_members(situation, pending.keys() | bound.keys()))
    for ref, pods in pending.items():
        group = situation.snapshot.pod_groups.find(ref)
        if group is None:
            yield from _awaiting_its_group(situation, ref, pods)
        elif gang := _gang(situation, ref, group, pods, bound[ref]):
            yield gang


def _awaiting_its_group(situation: Situation, ref: PodGroupRef, pods: list[Pod]) -> Iterator[Gang]:
    is_new = situation.now - min(pod.created for pod in pods) < _ARRIVAL_TIME and not situation.is_forecast
    if is_new and ref.kind not in situation.snapshot.unread and not ref.is_automatic:
        key = str(ref)
        yield Gang(key=key, pods=pods, minimum=len(pods), blocker=reasons.PodGroupMissing(key))


def _gang(
    situation: Situation, ref: PodGroupRef, group: PodGroup, pods: list[Pod], bound: list[Pod]
) -> Gang | None:
    """None if its pods are ordinary ones."""
    key, value = topology_of(situation.snapshot, situation.fleet, group, bound)
    started = Counter(pod.traits.role for pod in bound)
    is_first = bool(key and not value)  # some pod has to choose the domain
    gang = Gang(
        key=str(ref),
        pods=pods,
        minimum=max(int(is_first), group.minimum - len(bound) - group.succeeded),
        # Which role a pod had is not known once it has succeeded.
        roles=[
            Role(frozenset(pod.key for pod in pods if pod.traits.role == role), needed)
            for role, least in group.roles.items()
            if (needed := least - started[role] - group.succeeded) > 0
        ],
        topology_key=key,
        topology_value=value,
        priority=max(pod.shape.priority for pod in pods),
        created=group.created,
    )
    gang = _in_its_queue(situation, gang, group)
    is_complete = len(pods) >= gang.minimum
    if is_complete and not any(pod.unschedulable for pod in pods):
        return None  # its scheduler has yet to try it
    if group.minimum <= 1 and not (key or is_virtual(pods[0].key)):
        return replace(gang, minimum=0, roles=()) if gang.blocker or gang.quotas else None
    if is_complete and gang.minimum and group.min_resources:
        return _with_min_resources(situation, gang, group, bound)
    return gang


def _in_its_queue(situation: Situation, gang: Gang, group: PodGroup) -> Gang:
    """Volcano says that a quota holds a gang only in events, and alike where the cluster is too small.

    So the Queue is asked: its `capability` is the one bound that more nodes do not raise.
    """
    quotas = []
    for name, queue in situation.snapshot.pod_groups.queues_of(group).items():
        if not queue.is_open:
            return replace(gang, blocker=reasons.QueueIsClosed(gang.key, name))
        for resource, amount in group.min_resources.items():
            if amount > queue.left.get(resource, amount):
                return replace(gang, blocker=reasons.QueueIsFull(gang.key, name, resource))
        quotas += [QueueRoom(name, queue.left)] if queue.left else []
    return replace(gang, quotas=quotas)


def _with_min_resources(situation: Situation, gang: Gang, group: PodGroup, bound: Sequence[Pod]) -> Gang:
    """Its scheduler waits until the cluster has this much free, so copies of a member ask for it."""
    snapshot, copies, model = situation.snapshot, 0, gang.pods[0]
    for resource, amount in group.min_resources.items():
        beyond = amount - sum(pod.shape.amounts.get(resource, 0) for pod in (*gang.pods, *bound))
        largest = max(gang.pods, key=lambda pod: pod.shape.amounts.get(resource, 0))
        if beyond <= 0 or not (each := largest.shape.amounts.get(resource, 0)):
            continue
        free = 0.0
        if resource in snapshot.resources:
            column = (snapshot.allocatable - snapshot.requested)[:, snapshot.resources.index(resource)]
            free = np.maximum(column, 0).sum(dtype=float)
        if (
            free + sum(pod.shape.amounts.get(resource, 0) for pod in bound) < amount
            and beyond > copies * each
        ):
            copies, model = math.ceil(beyond / each), largest
    if copies > _MOST_STAND_INS:
        what = f"is in a PodGroup whose minResources would hold over {_MOST_STAND_INS} more like it"
        return replace(gang, blocker=reasons.NotSimulated(model.key, what))
    names = (f"{model.key}:{number}" for number in range(copies))
    fresh = {"nominated": "", "claims": (), "ephemeral_claims": {}, "disks": ()}
    stand_ins = [msgspec.structs.replace(model, key=name, uid=name, **fresh) for name in names]
    return replace(gang, pods=[*gang.pods, *stand_ins], minimum=gang.minimum + copies)
