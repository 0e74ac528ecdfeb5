"""Proactive scale-up: virtual pods for those that controllers have yet to create."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import structs

from autoscaler.cluster.pod_templates import virtual_pods
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resource_quotas import RemainingQuotas
from autoscaler.planning.model import Memory, Plan, Situation

_Owner = tuple[str, str, str]
# A controller that has not gained a pod for this long is held by something, and more nodes would not help.
_STALL_TIME = 120


class _Progress(NamedTuple):
    """How far a controller has come."""

    wanted: int
    most: int  # the most pods that it has had
    since: float  # when either of those last rose


@dataclass(frozen=True)
class ProactiveMemory:
    """The progress of each controller that lacks pods."""

    progress: Mapping[_Owner, _Progress] = field(default_factory=dict)


def uncreated_pods(situation: Situation) -> Iterator[Pod]:
    """Copies of each controller's newest pod. One that has lately made no pod gets none."""
    snapshot, now = situation.snapshot, situation.now
    if not (counts := _pod_counts(situation)):
        return
    moving = {owner for owner, each in _progress(situation, counts).items() if now - each.since < _STALL_TIME}
    room = situation.settings.headroom.pod_injection_limit
    room -= sum(pod.unschedulable for pod in snapshot.unbound.values())
    quotas = RemainingQuotas(snapshot.resource_quotas.values())
    for owner, pod in sorted(_newest(situation, moving).items()):
        is_held = pod.shape.gated or pod.traits.pod_group or not situation.settings.schedulers.allows(pod)
        if room > 0 and now - pod.created < _STALL_TIME and not is_held:
            number, _ = quotas.take(pod, min(snapshot.growing[owner] - counts[owner], room))
            room -= number
            for each in virtual_pods(_ranked_lower(situation, pod), owner[1], owner[2], number, pod.created):
                yield structs.replace(each, traits=pod.traits)


def _ranked_lower(situation: Situation, pod: Pod) -> Pod:
    """Copies may never become pods, so under a limit they buy after the real pods of their priority."""
    if pod.shape.priority <= situation.settings.drain.expendable_pods_priority_cutoff:
        return pod
    return structs.replace(pod, shape=replace(pod.shape, priority=pod.shape.priority - 1))


def note_progress(situation: Situation) -> Plan:
    if not (counts := _pod_counts(situation)):
        return Plan()
    return Plan(memory=Memory(parts=(ProactiveMemory(_progress(situation, counts)),)))


def _pod_counts(situation: Situation) -> dict[_Owner, int]:
    """For each controller that lacks pods, how many it has."""
    snapshot = situation.snapshot
    if not (situation.settings.headroom.enable_proactive_scaleup and snapshot.growing):
        return {}
    unbound = Counter(pod.owner for pod in snapshot.unbound.values() if pod.deleted is None)
    counts = {owner: snapshot.bound_by_owner[owner] + unbound[owner] for owner in snapshot.growing}
    return {owner: pods for owner, pods in counts.items() if pods < snapshot.growing[owner]}


def _progress(situation: Situation, counts: Mapping[_Owner, int]) -> dict[_Owner, _Progress]:
    """A Job under a quota makes new pods as old ones end, and so only its peak tells that it is held."""
    before, progress = situation.memory.recall(ProactiveMemory).progress, {}
    for owner, pods in counts.items():
        wanted, last = situation.snapshot.growing[owner], before.get(owner)
        is_stalled = last and wanted <= last.wanted and pods <= last.most
        progress[owner] = last if last and is_stalled else _Progress(wanted, pods, situation.now)
    return progress


def _newest(situation: Situation, owners: set[_Owner]) -> dict[_Owner, Pod]:
    names, newest = {name for _, _, name in owners}, dict[_Owner, Pod]()
    for pod in situation.snapshot.pods.values() if owners else ():
        is_theirs = pod.traits.owner_name in names and pod.owner in owners and pod.deleted is None
        if is_theirs and pod.created > newest.setdefault(pod.owner, pod).created:
            newest[pod.owner] = pod
    return newest
