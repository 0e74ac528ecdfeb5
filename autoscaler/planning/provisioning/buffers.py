"""What each CapacityBuffer asks for: which pod, and how many of it."""

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from operator import attrgetter

from msgspec import structs

from autoscaler.cluster.admission import Admission
from autoscaler.cluster.capacity_buffers import ACTIVE, DURATION, KIND, SCHEDULE, CapacityBuffer
from autoscaler.cluster.pod_templates import PodTemplate, virtual_pods
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resource_quotas import RemainingQuotas
from autoscaler.cluster.resources import exact, rounded
from autoscaler.cluster.scalables import Reference, Scalable
from autoscaler.cluster.selectors import matches
from autoscaler.planning import reasons
from autoscaler.planning.model import Situation, StoreTemplate
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import Schedule
from nodegroups import parse_duration

MOST_PODS = 10_000
_LONGEST_ANNOTATION = 200


@dataclass
class Ask:
    """One buffer's pod and count."""

    buffer: CapacityBuffer
    like: Pod | None = None  # None while it is not ready
    count: int = 0
    reasons: list[Reason] = field(default_factory=list)
    """Why it is not ready, or why its count is lower than its spec says."""
    is_ours: bool = False
    """Whether we sized it, and did not just read its status."""
    store: StoreTemplate | None = None
    due: float = math.inf  # when its schedule opens or closes


def asks(situation: Situation) -> list[Ask]:
    """Oldest first, which is the order in which they get quota."""
    if not (situation.snapshot.buffers and situation.settings.headroom.reads_buffers):
        return []
    live = (each for each in situation.snapshot.buffers.values() if not each.metadata.deletion_timestamp)
    found = list(map(_Sizer(situation).ask, sorted(live, key=attrgetter("created", "key"))))
    _cap(found)
    return found


def pods_of(situation: Situation, ask: Ask) -> list[Pod]:
    """Whatever their priority, they are never expendable, and the room of expendable pods is theirs."""
    if not (ask.like and ask.count and situation.settings.headroom.capacity_buffer_pod_injection_enabled):
        return []
    priority = situation.settings.drain.expendable_pods_priority_cutoff
    shape = replace(ask.like.shape, priority=priority, preempts=True, gated=False, is_headroom=True)
    like = structs.replace(ask.like, shape=shape)
    return virtual_pods(like, KIND, ask.buffer.metadata.name, ask.count, ask.buffer.created)


def _cap(found: Sequence[Ask]) -> None:
    """The largest are cut first, so that a huge one costs a small one nothing."""
    left = MOST_PODS
    for number, ask in enumerate(sorted(found, key=attrgetter("count"))):
        if ask.count > (share := left // (len(found) - number)):
            ask.reasons.append(reasons.BufferTooLarge(ask.count, share, MOST_PODS))
            ask.count = share
        left -= ask.count


class _NotReady(Exception):
    """A buffer gives no pod, or no count. The text says why."""


class _Sizer:
    """Works out one plan's asks, each with the quota that those before it leave."""

    def __init__(self, situation: Situation) -> None:
        self._situation, self._snapshot = situation, situation.snapshot
        self._settings = settings = situation.settings.headroom
        self._admission = (
            self._snapshot.admission if settings.capacity_buffer_pod_dry_run_enabled else Admission()
        )
        self._quotas = RemainingQuotas(self._snapshot.resource_quotas.values())

    def ask(self, buffer: CapacityBuffer) -> Ask:
        is_ours = self._settings.capacity_buffer_controller_enabled
        strategy = (
            None if is_ours else buffer.status.provisioning_strategy
        ) or buffer.spec.provisioning_strategy
        if strategy not in ("", ACTIVE):
            return Ask(buffer, reasons=[reasons.BufferNotServed(strategy[:_LONGEST_ANNOTATION])])
        notes, now = buffer.metadata.annotations, self._situation.now
        schedule = _schedule(notes.get(SCHEDULE), notes.get(DURATION))
        if isinstance(schedule, Reason):
            return Ask(buffer, reasons=[schedule], is_ours=is_ours)
        is_open = schedule is None or schedule.covers(now)
        # Until its workload has been read, as after a restart, the status is all that is known.
        if is_ours and (buffer.scalable is None or buffer.scalable in self._snapshot.scalables):
            try:
                ask = self._from_spec(buffer, is_open)
            except _NotReady as error:
                return Ask(buffer, reasons=[reasons.BufferNotReady(str(error))], is_ours=True)
        else:
            ask = self._from_status(buffer, is_open)
        if schedule:
            ask.due = schedule.next_change(now)
        if not is_open:
            ask.reasons.append(reasons.OutsideSchedule(_clock_time(ask.due)))
        return ask

    def _from_status(self, buffer: CapacityBuffer, is_open: bool) -> Ask:
        status = buffer.status
        is_refused = any((c.type, c.status) == ("ReadyForProvisioning", "False") for c in status.conditions)
        if is_refused or status.pod_template_ref is None or status.replicas is None:
            unread = buffer.scalable and self._settings.capacity_buffer_controller_enabled
            waits = reasons.BufferNotReady(f"{buffer.scalable} has not been read")
            return Ask(buffer, reasons=[waits if unread else reasons.AwaitsBufferController()])
        try:
            template = self._template(buffer.key_of(status.pod_template_ref.name))
        except _NotReady as error:
            return Ask(buffer, reasons=[reasons.BufferNotReady(str(error))])
        return Ask(buffer, template.pod(self._admission), max(status.replicas, 0) * is_open)

    def _from_spec(self, buffer: CapacityBuffer, is_open: bool) -> Ask:
        scalable, source, template, like = self._source(buffer)
        wanted = _count(buffer, like, scalable) * is_open
        allowed, quotas = self._quotas.take(like, wanted, template.priority_class if template else None)
        ask = Ask(buffer, like, allowed, is_ours=True)
        if quotas:
            ask.reasons.append(reasons.LimitedByQuotas(wanted, allowed, ", ".join(quotas)))
        made_from = like.uid if source.kind == "Pod" or not template else template.checksum
        revision = zlib.crc32(repr((buffer.metadata.uid, made_from, like.shape.requests)).encode())
        ask.store = StoreTemplate(buffer, source, f"{revision:08x}")
        return ask

    def _source(self, buffer: CapacityBuffer) -> tuple[Scalable | None, Reference, PodTemplate | None, Pod]:
        """Its workload, the object that its pod is taken from, the template if there is one, and the pod."""
        if (reference := buffer.scalable) is None:
            if (named := buffer.spec.pod_template_ref) is None:
                raise _NotReady("it has neither podTemplateRef nor scalableRef")
            template = self._template(key := buffer.key_of(named.name))
            return None, Reference("", "PodTemplate", key), template, template.pod(self._admission)
        scalable = self._snapshot.scalables[reference]
        if scalable.problem:
            raise _NotReady(f"{reference} {scalable.problem}")
        own = (p for p in self._newest[buffer.metadata.namespace] if matches(scalable.selector, p.labels))
        if newest := max(own, key=attrgetter("created", "key"), default=None):
            return scalable, Reference("", "Pod", newest.key), scalable.template, newest
        if scalable.template is None:
            raise _NotReady(f"{reference} has no pod to copy")
        return scalable, reference, scalable.template, scalable.template.pod(self._admission)

    def _template(self, key: str) -> PodTemplate:
        if (template := self._snapshot.pod_templates.get(key)) is None:
            raise _NotReady(f"PodTemplate {key} does not exist, or cannot be read")
        return template

    @cached_property
    def _newest(self) -> dict[str, list[Pod]]:
        """By namespace, the newest pod of each set of labels. Pods with equal labels share the mapping."""
        namespaces = {each.metadata.namespace for each in self._snapshot.buffers.values() if each.scalable}
        newest: dict[tuple[str, int], Pod] = {}
        for pod in self._snapshot.pods.values():
            if pod.namespace in namespaces and not pod.is_daemon_or_mirror:
                other = newest.setdefault(kind := (pod.namespace, id(pod.labels)), pod)
                if (pod.created, pod.key) > (other.created, other.key):
                    newest[kind] = pod
        by_namespace = defaultdict(list)
        for pod in newest.values():
            by_namespace[pod.namespace].append(pod)
        return by_namespace


def _count(buffer: CapacityBuffer, like: Pod, scalable: Scalable | None) -> int:
    """The larger of `replicas` and `percentage`, within `limits`."""
    spec = buffer.spec
    counts = [] if spec.replicas is None else [spec.replicas]
    if spec.percentage is not None and scalable:
        counts.append(-(-spec.percentage * scalable.replicas // 100))
    bounds = [max(counts)] if counts else []
    if spec.limits is not None:
        limits, requests = rounded(exact(spec.limits)), like.shape.amounts
        if limits.keys().isdisjoint(requests):
            raise _NotReady("its limits name no resource that its pod requests")
        bounds += (limits[name] // requests[name] for name in limits.keys() & requests.keys())
    if not bounds:
        raise _NotReady("it has no replicas, no limits and no percentage of a workload")
    return max(min(bounds), 0)


@lru_cache(maxsize=256)
def _schedule(line: str | None, duration: str | None) -> Schedule | Reason | None:
    if line is None and duration is None:
        return None
    if line is None or duration is None:
        return reasons.BadSchedule(f"{SCHEDULE} and {DURATION} go together")
    if max(len(line), len(duration)) > _LONGEST_ANNOTATION:
        return reasons.BadSchedule(f"it is over {_LONGEST_ANNOTATION} characters long")
    try:
        return Schedule(line, parse_duration(duration.strip()))
    except ValueError as error:
        return reasons.BadSchedule(str(error))


def _clock_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC" if seconds < math.inf else "no date"
