"""Hands what the loop does to the log, the metrics, the events and the status ConfigMap."""

from collections import deque
from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client.core import Metric

from autoscaler.control.dry_run import Comparison
from autoscaler.control.fence import CloudCall
from autoscaler.control.loop import Loop
from autoscaler.control.notes import Act, Note
from autoscaler.live import gauges
from autoscaler.live.events import Events
from autoscaler.live.logs import Log
from autoscaler.live.metrics import Metrics
from autoscaler.live.options import Options
from autoscaler.live.recorder import Recorder
from autoscaler.live.status import StatusWriter
from autoscaler.live.view import View
from autoscaler.planning import reasons
from nodegroups import Clock
from nodegroups.kube import Client

_RECENT_NOTES = 500
_STANDING = (Act.WAIT, Act.KEEP, Act.WANT)
_FLUSH_TIME = 1


class Reporter:
    """The loop's one outlet to the log, the metrics, the events and the status ConfigMap.

    Nothing in it waits for the API server. Any thread may read `view` and `recent`.
    """

    def __init__(self, options: Options, log: Log, clock: Clock) -> None:
        self._options, self._log, self._clock = options, log, clock
        self.view: View | None = None
        self.metrics = Metrics(self._gauges)
        self._version = version("nodegroups")
        self._recent: deque[tuple[float, Note]] = deque(maxlen=_RECENT_NOTES)
        self._refusals: dict[str, str] = {}
        """By group, the kind of error that its last increase met."""
        self._leading = False
        self._comparison: Comparison | None = None
        self._recorder: Recorder | None = None
        self._events: Events | None = None
        self._status: StatusWriter | None = None

    @property
    def recent(self) -> list[tuple[float, Note]]:
        """The latest actions and warnings with their times, oldest first."""
        return list(self._recent.copy())

    def begin(self, loop: Loop, client: Client) -> None:
        """Call it once we may act. A dry run never uses `client`."""
        options, now = self._options, self._clock.now
        if loop.dry_run:
            self._comparison = loop.dry_run.comparison
            return
        self._leading = True
        if options.write_status_configmap:
            self._status = StatusWriter(
                client, options.namespace, options.status_config_map_name, self._log, now
            )
            self._status.start()
        self._recorder = Recorder(client, self._log, now, duplicates=options.record_duplicated_events)
        self._recorder.start()
        self._events = Events(self._recorder, loop.snapshot, options.namespace, self._status)

    def end(self) -> None:
        if self._recorder:
            self._recorder.flush(_FLUSH_TIME)
        if self._status:
            self._status.delete()

    def tell(self, note: Note) -> None:
        self._log.note(note)
        if note.act not in _STANDING:
            self._recent.append((self._clock.now(), note))
        if not self._events:
            return
        if note.act is not Act.BACK_OFF:
            self.metrics.acted(note, self.view)
            self._events.told(note)
        elif not self._follows_refusal(note):
            self.metrics.launch_failed(note, self.view)
            self._events.launch_failed(note)

    def called(self, call: CloudCall) -> None:
        self._log.debug("call", f"{call.name} {call.group} took {call.seconds:.3f}s: {call.error or 'ok'}")
        self.metrics.called(call, self.view)
        if call.failed_to_grow:
            self._refusals[call.group] = type(call.error).__name__
        elif call.name == "increase_size":
            self._refusals.pop(call.group, None)
        if self._events:
            self._events.called(call, self.view)

    def stepped(self, loop: Loop) -> None:
        if (self.view and self.view.plan is loop.plan) or not (view := View.of(loop, self._clock.now())):
            return
        self.view = view
        self._log.debug("plan", f"{len(view.nodes)} nodes, {len(view.unbound)} unbound pods")
        self.metrics.planned(view)
        if self._status:
            self._status.show(view)
        if self._events:
            self._events.planned(view)

    def _follows_refusal(self, note: Note) -> bool:
        """Whether a back-off comes of a call whose failure has been counted already."""
        refusal = self._refusals.pop(note.subjects[0], None)
        return isinstance(note.reason, reasons.LaunchFailed) and note.reason.error_code == refusal

    def _gauges(self) -> Iterator[Metric]:
        ours = gauges.OURS
        yield gauges.gauge(f"{ours}build_info", "The release that runs.", {self._version: 1}, "version")
        yield gauges.gauge(f"{ours}leader", "1 on the replica that acts.", self._leading)
        yield gauges.gauge(f"{ours}dry_run", "1 in a dry run.", self._options.dry_run)
        if self._comparison:
            yield from gauges.of_dry_run(self._comparison)
        if view := self.view:
            yield from gauges.of_cluster(view)
            yield from gauges.of_our_own(view)
            yield from gauges.of_lifecycle(view)
            if self._options.emit_per_nodegroup_metrics:
                yield from gauges.of_groups(view)
