"""Sends Kubernetes events: each once in a while, the important ones first, and never in the loop's way."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from autoscaler.live.logs import Log
from nodegroups import CloudError, Denied
from nodegroups.kube import Client, NotFound

_WINDOW, _WINDOW_WITH_DUPLICATES = 300, 10
_QUEUE_LENGTH = 1000
# Repeats leave most of the queue to pods that have had no event yet.
_QUEUE_LENGTH_FOR_REPEATS = 100
_REMEMBERED = 20_000
_LONGEST_MESSAGE = 1024
_COMPONENT = "cluster-autoscaler"


class Subject(NamedTuple):
    """The object that an event is about."""

    kind: str
    namespace: str
    name: str
    uid: str = ""
    api_version: str = "v1"

    @property
    def reference(self) -> dict[str, str]:
        named = {"kind": self.kind, "namespace": self.namespace, "name": self.name, "uid": self.uid}
        return {"apiVersion": self.api_version, **named}


class Event(NamedTuple):
    """A Kubernetes event that is to be sent."""

    subject: Subject
    reason: str
    message: str
    warning: bool = False


@dataclass(slots=True)
class _Series:
    """The repeats of one event."""

    last: float
    name: str = ""
    count: int = 0


class Recorder:
    """The sender of Kubernetes events. `record` may be called from any thread."""

    def __init__(self, client: Client, log: Log, now: Callable[[], float], *, duplicates: bool) -> None:
        self._client, self._log, self._now = client, log, now
        self._window = _WINDOW_WITH_DUPLICATES if duplicates else _WINDOW
        self._series: dict[Event, _Series] = {}
        self._urgent: deque[tuple[Event, _Series]] = deque()
        self._bulk: deque[tuple[Event, _Series]] = deque()
        self._changed = threading.Condition()
        self._serial = itertools.count(time.time_ns())
        self._failing = False

    def start(self) -> None:
        threading.Thread(target=self._run, name="events", daemon=True).start()

    def record(self, event: Event, *, bulk: bool = False) -> bool:
        """Returns whether there is room for more. `bulk` is for what a thousand pods may get at once."""
        now, queue = self._now(), self._bulk if bulk else self._urgent
        with self._changed:
            series = self._series.get(event)
            if series and (0 <= now - series.last < self._window or len(queue) >= _QUEUE_LENGTH_FOR_REPEATS):
                return True
            if len(queue) >= _QUEUE_LENGTH:
                return False
            series = self._series.pop(event, None) or _Series(now)
            self._series[event] = series
            series.last = now
            self._forget(now)
            queue.append((event, series))
            self._changed.notify_all()
        return True

    def flush(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._urgent or self._bulk), seconds)

    def _forget(self, now: float) -> None:
        while len(self._series) > 1:
            oldest = next(iter(self._series))
            if len(self._series) <= _REMEMBERED and now - self._series[oldest].last < 3 * _WINDOW:
                return
            del self._series[oldest]

    def _run(self) -> None:
        while True:
            with self._changed:
                queue = self._changed.wait_for(lambda: self._urgent or self._bulk)
            try:
                self._send(*queue[0])
                self._failing = False
            except CloudError as error:
                if not self._failing:
                    remedy = "; allow create and patch on events" * isinstance(error, Denied)
                    self._log.warning("warn", f"events cannot be recorded: {error}{remedy}")
                self._failing = True
            with self._changed:
                queue.popleft()
                self._changed.notify_all()

    def _send(self, event: Event, series: _Series) -> None:
        subject, now = event.subject, datetime.fromtimestamp(series.last, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        path = f"/api/v1/namespaces/{subject.namespace or 'default'}/events"
        series.count += 1
        if series.name:
            with suppress(NotFound):  # it has expired
                self._client.patch(f"{path}/{series.name}", {"count": series.count, "lastTimestamp": now})
                return
        series.name = f"{subject.name[:230].rstrip('.-')}.{next(self._serial):x}"
        body = {
            "metadata": {"name": series.name},
            "involvedObject": subject.reference,
            "reason": event.reason,
            "message": event.message[:_LONGEST_MESSAGE],
            "type": "Warning" if event.warning else "Normal",
            "source": {"component": _COMPONENT},
            "reportingComponent": _COMPONENT,
            "count": series.count,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        self._client.post(path, body)
