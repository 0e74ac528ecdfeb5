"""The gang schedulers of a simulated cluster: their rules, their marks on pods, and Volcano's statuses."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from autoscaler.cluster.pod_group_refs import COSCHEDULING, VOLCANO, WORKLOAD, PodGroupRef
from autoscaler.cluster.pod_groups import PodGroup
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.sandbox.api import SimulatedApi

UNSCHEDULABLE, SCHEDULABLE, UNMARKED = "Unschedulable", "Schedulable", ""
"""The reasons of a pod's `PodScheduled` condition."""
_QUEUE = "Queue.scheduling.volcano.sh"
_OVERCOMMIT = {VOLCANO: 1.2}
# How long members that fit hold their room for the others.
_PERMIT_TIME = {COSCHEDULING: 60, WORKLOAD: 300}
# Coscheduling rejects the members that fit at once, unless no more than this share of the minimum is missing.
_SMALL_GAP = 0.1


def group_of(pod: Pod, truth: Snapshot) -> PodGroupRef | None:
    """Its group, if that has a say in when it is bound."""
    if (ref := pod.traits.pod_group) is None:
        return None
    group = truth.pod_groups.find(ref)
    return ref if group and group.queue else truth.pod_groups.gang_of(pod)


class Gang:
    """One group of pods, during one pass of the scheduler."""

    def __init__(self, ref: PodGroupRef, members: Sequence[Pod], truth: Snapshot) -> None:
        self.kind, self._truth = ref.kind, truth
        self.group = truth.pod_groups.find(ref)
        self.bound = [pod for pod in members if pod.node]
        self.waiting = [pod for pod in members if not (pod.node or pod.shape.gated)]

    def refusal(self) -> str | None:
        """If no member is even tried, the mark that they all get."""
        if self.group is None:
            return UNSCHEDULABLE if self.kind == COSCHEDULING else UNMARKED
        if not self.is_complete(self.waiting):
            return UNSCHEDULABLE if self.kind in (COSCHEDULING, VOLCANO) else UNMARKED
        return None if self._has_min_resources(self.group) else UNSCHEDULABLE

    def is_complete(self, placed: Sequence[Pod]) -> bool:
        assert self.group
        members, ended = [*self.bound, *placed], self.group.succeeded
        roles = Counter(pod.traits.role for pod in members)
        lacking = sum(max(least - roles[role], 0) for role, least in self.group.roles.items())
        return len(members) + ended >= self.group.minimum and lacking <= ended

    def domains(self) -> list[str] | None:
        """The values of its topology key to try, if it has one. Bound members fix the value."""
        if not (self.group and (key := self.group.topology_key)):
            return None
        nodes = self._truth.nodes
        among = [nodes[pod.node] for pod in self.bound if pod.node in nodes] or nodes.values()
        return sorted({node.labels[key] for node in among if key in node.labels})

    def mark(self, placed: Sequence[Pod], waited: float) -> str:
        """That of the members which fit, when too few do."""
        assert self.group
        if self.kind == VOLCANO:
            return SCHEDULABLE
        gap = 1 - (len(self.bound) + len(placed)) / self.group.minimum
        is_rejected = self.kind == COSCHEDULING and gap > _SMALL_GAP + 1e-9
        return UNSCHEDULABLE if is_rejected or waited >= _PERMIT_TIME.get(self.kind, 0) else UNMARKED

    def _has_min_resources(self, group: PodGroup) -> bool:
        truth, own = self._truth, _requests(self.bound)
        for name, amount in group.min_resources.items():
            total = sum(node.allocatable.get(name, 0) for node in truth.nodes.values())
            used = (
                int(truth.requested[:, truth.resources.index(name)].sum()) if name in truth.resources else 0
            )
            if amount > total * _OVERCOMMIT.get(self.kind, 1) - used + own[name]:
                return False
        return True


class Gangs:
    """The groups of pods and Volcano's queues, during one pass of the scheduler."""

    def __init__(self, truth: Snapshot) -> None:
        self._truth = truth
        self._taken: dict[str, Counter[str]] = defaultdict(Counter)

    def __getitem__(self, ref: PodGroupRef) -> Gang:
        return Gang(ref, self._members[ref], self._truth)

    def queues_admit(self, group: PodGroup, pods: Sequence[Pod]) -> bool:
        if not (queues := self._truth.pod_groups.queues_of(group)):
            return True
        asked = _requests(pods)
        return all(
            queue.is_open
            and all(asked[r] + self._taken[name][r] <= left for r, left in queue.left.items() if asked[r])
            for name, queue in queues.items()
        )

    def charge(self, group: PodGroup, pods: Sequence[Pod]) -> None:
        for name in self._truth.pod_groups.queues_of(group):
            self._taken[name] += _requests(pods)

    @cached_property
    def _members(self) -> dict[PodGroupRef, list[Pod]]:
        return members_by_group(self._truth)


class VolcanoStatuses:
    """Keeps the statuses of Volcano's PodGroups and queues."""

    def __init__(self, api: SimulatedApi) -> None:
        self._api, self._seen = api, -1

    def reconcile(self) -> None:
        api, groups = self._api, self._api.truth.pod_groups
        if self._seen == api.revision or not (groups.by_kind[VOLCANO] or groups.queues):
            return
        members, allocated = members_by_group(api.truth), defaultdict[str, Counter[str]](Counter)
        for key, by_name in list(groups.by_kind[VOLCANO].items()):
            ref, group = PodGroupRef(VOLCANO, key), by_name[""]
            bound = [pod for pod in members[ref] if pod.node]
            succeeded = group.succeeded + api.finished_members.pop(ref, 0)
            if bound or succeeded:
                phase = "Running" if len(bound) + succeeded >= group.minimum else "Unknown"
                self._write(VOLCANO, key, phase=phase, succeeded=succeeded)
            for name in groups.queues_of(group):
                allocated[name] += _requests(bound)
        for name in list(groups.queues):
            amounts = {key: f"{n}m" if key == CPU else str(n) for key, n in allocated[name].items()}
            self._write(_QUEUE, name, allocated=amounts)
        self._seen = api.revision

    def delete_group_of(self, job: str) -> None:
        """Delete the PodGroup of a Job that has finished, if that owns one of its name."""
        meta = self._api.objects[VOLCANO].get(job, {}).get("metadata", {})
        if any(owner.get("kind") == "Job" for owner in meta.get("ownerReferences", ())):
            self._api.delete(VOLCANO, job)

    def _write(self, kind: str, key: str, **fields: object) -> None:
        manifest = self._api.objects[kind][key]
        if (status := manifest.get("status", {}) | fields) != manifest.get("status"):
            self._api.put(manifest | {"status": status})


def members_by_group(truth: Snapshot) -> dict[PodGroupRef, list[Pod]]:
    """Without those that are terminating."""
    members = defaultdict(list)
    for pod in truth.pods.values():
        if pod.traits.pod_group and pod.deleted is None:
            members[pod.traits.pod_group].append(pod)
    return members


def _requests(pods: Iterable[Pod]) -> Counter[str]:
    total = Counter[str]()
    for pod in pods:
        total.update(pod.shape.amounts)
    return total
