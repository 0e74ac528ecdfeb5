"""One group's requests for machines, from the increase until the cloud lists them.

    WAITING -> SENDING -> SENT -> forgotten, once the machine is listed and lists have had time to agree
       ^----------'--------'      the call failed, or the machine never showed; the name stays the same

Only a WAITING request surely has no machine, so only that can be withdrawn.
"""

import hashlib
import itertools
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum, auto

from nodegroups import (
    Clock,
    Conflict,
    LaunchError,
    LaunchFailure,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    Refused,
    Throttled,
)
from nodegroups._clock import VirtualClock
from nodegroups._guarded import write_error

SUFFIX_LENGTH = 10
_AT_ONCE = 4
_RETRY_TIME = 30
_NAMING_PERIOD = 600
_FAILURES = {OutOfCapacity: LaunchFailure.OUT_OF_CAPACITY, OverQuota: LaunchFailure.OVER_QUOTA}


def name_stem(cluster: str, group: str) -> str:
    """How its machines' names begin. Only a created group's is cut, to leave a host name of 63 characters."""
    return f"{cluster}-{group}"[: 62 - SUFFIX_LENGTH].rstrip("-")


class _Stage(Enum):
    WAITING = auto()
    SENDING = auto()
    SENT = auto()


@dataclass
class _Request:
    due: float
    """While WAITING, when to send it. Once SENT, when to stop waiting for the list."""
    stage: _Stage = _Stage.WAITING
    listed: bool = False
    doubt: str = "the cloud accepted it"
    error: LaunchError | None = None


class Launcher:
    def __init__(
        self, cluster: str, group: str, create: Callable[[str], None], clock: Clock, settle_time: float
    ) -> None:
        self._cluster, self._group = cluster, group
        self._create, self._clock, self._settle_time = create, clock, settle_time
        self._requests: dict[str, _Request] = {}
        self._used: dict[str, int] = {}
        """The names of this period that have been in use, so that none is given twice."""
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix=f"create-{group}")

    def observe(self, listed: Collection[str]) -> tuple[int, LaunchError | None]:
        """Take in the names of a listing. Returns how many requests it lacks, and why they are failing."""
        with self._lock:
            now = self._clock.now()
            period = int(now // _NAMING_PERIOD)
            self._used = {name: p for name, p in self._used.items() if p >= period}
            self._used |= dict.fromkeys(listed, period)
            for name, request in list(self._requests.items()):
                if name in listed and not request.listed:
                    request.listed, request.error = True, None
                    request.stage, request.due = _Stage.SENT, now + self._settle_time
                elif request.stage is _Stage.SENT and request.due <= now:
                    if request.listed:
                        del self._requests[name]
                    else:
                        problem = f"{name} is not listed with its tags, though {request.doubt}"
                        request.error = LaunchError(LaunchFailure.OTHER, "NotListed", problem)
                        request.stage, request.due = _Stage.WAITING, now + _RETRY_TIME
            lacking = [request for name, request in self._requests.items() if name not in listed]
            return len(lacking), next((request.error for request in lacking if request.error), None)

    def add(self, count: int) -> None:
        """Names follow from the time, so a process that restarts repeats those that it had sent."""
        with self._lock:
            now = self._clock.now()
            period = int(now // _NAMING_PERIOD)
            names = (self._name(period, serial) for serial in itertools.count())
            for name in itertools.islice((name for name in names if name not in self._used), count):
                self._used[name] = period
                self._requests[name] = _Request(due=now)
        self.send_due()

    def withdraw(self, count: int) -> None:
        with self._lock:
            waiting = [name for name, request in self._requests.items() if request.stage is _Stage.WAITING]
            if len(waiting) < count:
                raise Refused(f"only {len(waiting)} requests can be withdrawn; the others may have a machine")
            for name in waiting[-count:]:
                del self._requests[name]

    def forget(self, name: str) -> None:
        with self._lock:
            self._requests.pop(name, None)

    def send_due(self) -> None:
        with self._lock:
            now = self._clock.now()
            due = {n: r for n, r in self._requests.items() if r.stage is _Stage.WAITING and r.due <= now}
            for request in due.values():
                request.due = float("inf")  # queued; it can be withdrawn until a worker takes it
        for name in due:
            if isinstance(self._clock, VirtualClock):  # a call takes no time, and runs must repeat exactly
                self._send(name)
            else:
                self._workers.submit(self._send, name)

    def is_spent(self) -> bool:
        """Whether a new launcher could take its place, and would give no name again."""
        with self._lock:
            period = int(self._clock.now() // _NAMING_PERIOD)
            return not self._requests and period not in self._used.values()

    def close(self) -> None:
        self._workers.shutdown()

    def _name(self, period: int, serial: int) -> str:
        digest = hashlib.sha256(f"{self._cluster}/{self._group}/{period}/{serial}".encode()).hexdigest()
        return f"{name_stem(self._cluster, self._group)}-{digest[:SUFFIX_LENGTH]}"

    def _send(self, name: str) -> None:
        with self._lock:
            request = self._requests.get(name)
            if request is None or request.stage is not _Stage.WAITING:
                return
            request.stage = _Stage.SENDING
        failure = None
        try:
            self._create(name)
        except Exception as error:
            failure = write_error(error)
        with self._lock:
            if request.listed:
                return
            if failure is None or isinstance(failure, Conflict | OutcomeUnknown):
                request.stage, request.due = _Stage.SENT, self._clock.now() + self._settle_time
                if failure is None:
                    request.error = None
                else:
                    request.doubt = f"it may have been created ({failure})"
                return
            request.stage, request.due = _Stage.WAITING, self._clock.now() + _RETRY_TIME
            if not isinstance(failure, Throttled):
                kind = next((k for c, k in _FAILURES.items() if isinstance(failure, c)), LaunchFailure.OTHER)
                request.error = LaunchError(kind, type(failure).__name__, str(failure))
