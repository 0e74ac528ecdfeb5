"""`/metrics`: the Cluster Autoscaler's under their exact names and labels, and ours beside them."""

import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import prometheus_client as prometheus
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from autoscaler.cluster.resources import MEMORY
from autoscaler.control.fence import CloudCall
from autoscaler.control.notes import Act, Note
from autoscaler.live.gauges import OURS, THEIRS
from autoscaler.live.serving import Reply
from autoscaler.live.view import View
from autoscaler.planning import reasons
from autoscaler.planning.disruption import Search
from autoscaler.planning.model import Command, Grow, Remove, Saving
from nodegroups import (
    CloudError,
    Conflict,
    Denied,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    Refused,
    Throttled,
)

_GPU = ("gpu_resource_name", "gpu_name", "dra_drivers")
_NO_GPU = ("", "", "")
_THEIR_BUCKETS = [0.1 * 18_000 ** (step / 149) for step in range(150)]
_CALL_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_CALLS = (
    *("refresh", "increase_size", "decrease_target_size", "delete_nodes", "replace_node"),
    *("create_group", "delete_group"),
)
_LIMITS = {"cores": "CpuResourceLimit", MEMORY: "MemoryResourceLimit"}
_RESULTS = {
    Throttled: "throttled",
    OutOfCapacity: "out-of-capacity",
    OverQuota: "over-quota",
    Denied: "denied",
    Conflict: "conflict",
    Refused: "refused",
    OutcomeUnknown: "outcome-unknown",
}
# The client library ends every counter in _total. These two do not, so they are gauges until they are shown.
_BARE_COUNTERS = re.compile(
    rf"^(# TYPE {THEIRS}(?:old_unregistered_nodes_removed|skipped_scale_events)_count) gauge$".encode(), re.M
)


class _Scraped(Collector):
    """A collector that works out its metrics at each scrape."""

    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    def collect(self) -> Iterable[Metric]:
        return self._collect()


class Metrics:
    """The metrics that `/metrics` serves.

    Counters that an alert may watch start at zero, or their first rise would go unseen.
    """

    def __init__(self, scraped: Callable[[], Iterable[Metric]]) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        registry.register(_Scraped(scraped))

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> prometheus.Gauge:
            return prometheus.Gauge(name, text, labels, registry=registry)

        self._errors = counter(f"{THEIRS}errors", "Failed calls.", "type")
        self._added = counter(f"{THEIRS}scaled_up_nodes", "Nodes asked for.", *_GPU)
        self._removed = counter(f"{THEIRS}scaled_down_nodes", "Nodes removed.", "reason", *_GPU)
        self._failed = counter(f"{THEIRS}failed_scale_ups", "Scale-ups that failed.", "reason", *_GPU)
        self._evicted = counter(f"{THEIRS}evicted_pods", "Evictions.", "eviction_result")
        self._groups = {
            Act.CREATE_GROUP: counter(f"{THEIRS}created_node_groups", "Groups created.", "group_type"),
            Act.DELETE_GROUP: counter(f"{THEIRS}deleted_node_groups", "Groups deleted.", "group_type"),
        }
        self._discarded = gauge(
            f"{THEIRS}old_unregistered_nodes_removed_count", "Machines with no node, deleted."
        )
        self._skipped = gauge(
            f"{THEIRS}skipped_scale_events_count",
            "Plans that a cluster limit held back.",
            "direction",
            "reason",
        )
        self._activity = gauge(f"{THEIRS}last_activity", "When each part last ran, as Unix time.", "activity")
        self._durations = prometheus.Histogram(
            f"{THEIRS}function_duration_seconds",
            "How long each part takes.",
            ["function"],
            buckets=_THEIR_BUCKETS,
            registry=registry,
        )
        self._calls = counter(f"{OURS}cloud_calls", "Calls to the provider.", "call", "result")
        self._call_durations = prometheus.Histogram(
            f"{OURS}cloud_call_duration_seconds",
            "How long calls to the provider take.",
            ["call"],
            buckets=_CALL_BUCKETS,
            registry=registry,
        )
        self._undone = counter(f"{OURS}undone_removals", "Removals that were rolled back.", "reason")
        self._moves = counter(f"{OURS}consolidation_moves", "Moves that were completed.", "method")
        self._saved = counter(f"{OURS}consolidation_hourly_savings", "What those moves save an hour.")
        self._moved = counter(f"{OURS}consolidation_moved_pods", "The pods that they moved.")
        self._not_evicted = counter(
            f"{OURS}pods_moved_without_eviction", "Pods restarted or deleted.", "reason"
        )
        self._notices = counter(f"{OURS}interruption_notices", "Nodes that were given notice.")
        self._start_at_zero()

    def page(self, _query: object = None) -> Reply:
        text = _BARE_COUNTERS.sub(rb"\1 counter", prometheus.generate_latest(self._registry))
        return Reply(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    def timed(self, function: str) -> AbstractContextManager[object]:
        return self._durations.labels(function).time()

    def planned(self, view: View) -> None:
        self._activity.labels("main").set(view.time)
        if view.fleet.stale:
            self._errors.labels("apiCallError").inc()
        elif view.healthy:
            for activity in ("autoscaling", "scaleUp", "scaleDown"):
                self._activity.labels(activity).set(view.time)
        minima = {r.limit for r in view.plan.kept.values() if type(r) is reasons.BelowClusterMinimum}
        for direction, limits in (("up", view.limits_reached), ("down", minima)):
            for limit in limits & _LIMITS.keys():
                self._skipped.labels(direction, _LIMITS[limit]).inc()

    def called(self, call: CloudCall, view: View | None) -> None:
        kinds = (name for kind, name in _RESULTS.items() if isinstance(call.error, kind))
        self._calls.labels(call.name, next(kinds, "error" if call.error else "ok")).inc()
        self._call_durations.labels(call.name).observe(call.seconds)
        if call.name == "refresh":
            self._durations.labels("cloudProviderRefresh").observe(call.seconds)
        if call.error:
            self._errors.labels(
                "cloudProviderError" if isinstance(call.error, CloudError) else "internalError"
            ).inc()
        if call.failed_to_grow:
            self._failed.labels("cloudProviderError", *_gpu(view, call.group)).inc()

    def launch_failed(self, note: Note, view: View | None) -> None:
        code = note.reason.error_code if isinstance(note.reason, reasons.LaunchFailed) else "timeout"
        self._failed.labels(code, *_gpu(view, note.subjects[0])).inc()

    def acted(self, note: Note, view: View | None) -> None:
        match note.act, note.order, note.reason:
            case Act.GROW, Grow() as grow, _:
                self._added.labels(*_gpu(view, grow.group)).inc(grow.nodes)
            case Act.DELETE, Remove() as order, reason:
                why = "underutilized" if order.drains else "empty"
                if reason and not isinstance(
                    reason, reasons.Empty | reasons.Underused | reasons.Consolidated
                ):
                    why = reason.code
                self._removed.labels(why, *_gpu(view, order.group)).inc()
            case Act.EVICT, _, reasons.SuccessorFirst() | reasons.GracePeriodOver() as reason:
                self._not_evicted.labels(reason.code).inc(len(note.subjects))
            case Act.EVICT, _, _:
                self._evicted.labels("succeeded").inc(len(note.subjects))
            case Act.WANT, _, reasons.InterruptionNotice():
                self._notices.inc(len(note.subjects))
            case Act.CREATE_GROUP | Act.DELETE_GROUP, _, _:
                self._groups[note.act].labels("").inc()
            case Act.DISCARD, _, _:
                self._discarded.inc()
            case Act.UNDO, _, reasons.Reason() as reason:
                self._undone.labels(reason.code).inc(len(note.subjects))
                if isinstance(reason, reasons.EvictionFailed):
                    self._evicted.labels("failed").inc(len(reason.failures))
            case Act.SAVE, Command(saving=Saving() as saving) as command, _:
                self._moves.labels(saving.search).inc()
                self._saved.inc(max(0, saving.hourly))
                self._moved.inc(len(command.placement.destinations))

    def _start_at_zero(self) -> None:
        self._added.labels(*_NO_GPU)
        self._undone.labels(reasons.EvictionFailed(()).code)
        for kind in ("cloudProviderError", "apiCallError", "internalError"):
            self._errors.labels(kind)
        for reason in ("empty", "underutilized", "unready"):
            self._removed.labels(reason, *_NO_GPU)
        for reason in ("timeout", "cloudProviderError", "apiCallError"):
            self._failed.labels(reason, *_NO_GPU)
        for result in ("succeeded", "failed"):
            self._evicted.labels(result)
        for limit in _LIMITS.values():
            self._skipped.labels("up", limit)
            self._skipped.labels("down", limit)
        for groups in self._groups.values():
            groups.labels("")
        for call in _CALLS:
            self._calls.labels(call, "ok")
            self._calls.labels(call, "throttled")
        for way in (reasons.SuccessorFirst, reasons.GracePeriodOver):
            self._not_evicted.labels(way.code)
        for search in Search:
            self._moves.labels(search)


def _gpu(view: View | None, group_id: str) -> tuple[str, ...]:
    return (*view.gpu_of(group_id), "") if view else _NO_GPU
