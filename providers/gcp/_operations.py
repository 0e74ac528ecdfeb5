"""Follows a group's writes from one refresh to the next, so that nothing waits for them."""

import threading
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from nodegroups import Clock, CloudError, GroupStatus, LaunchError, OutcomeUnknown, Refused
from providers.gcp._api import Compute, Message, is_done
from providers.gcp._errors import Missing, error_for, launch_error
from providers.gcp._names import Scope

SETTLE_TIME = 60
_POLL_INTERVAL = 2
_GIVE_UP_AFTER = 900
_WARNING_TIME = 900


@dataclass
class _Running:
    name: str
    size_before: int
    grows: bool
    sent: float
    on_failure: Callable[[LaunchError], None] | None
    polled: float = float("-inf")
    shown: bool = False


@dataclass(frozen=True, slots=True)
class _Failed:
    operation: _Running
    error: LaunchError
    noticed: float


class Operations:
    def __init__(self, compute: Compute, scope: Scope, clock: Clock) -> None:
        self._compute, self._scope, self._clock = compute, scope, clock
        self.poll_failure: CloudError | None = None
        """Why the last poll failed, if it did."""
        self._running: dict[str, _Running] = {}
        self._failed: _Failed | None = None
        self._unanswered: dict[tuple[int, Hashable], str] = {}
        self._lock = threading.Lock()  # never held across I/O

    def send(
        self,
        write: Callable[[str], Message],
        intent: Hashable,
        size: int,
        *,
        grows: bool,
        on_failure: Callable[[LaunchError], None] | None = None,
    ) -> None:
        """Call `write` with a request id, at a group of `size`.

        An `intent` whose reply was lost gets the same id again, so that it lands once however late.
        `on_failure` is told if a later poll finds that the operation failed.
        """
        with self._lock:
            request_id = self._unanswered.get((size, intent)) or str(uuid.uuid4())
        try:
            operation = write(request_id)
        except OutcomeUnknown:
            with self._lock:
                self._unanswered[size, intent] = request_id
            raise
        with self._lock:
            self._unanswered.pop((size, intent), None)
            self._failed = None
            if not is_done(operation):
                running = _Running(operation.name, size, grows, self._clock.now(), on_failure)
                self._running[operation.name] = running
        raise_failure(operation)

    @property
    def running(self) -> bool:
        return bool(self._running)

    @property
    def growing(self) -> bool:
        """Whether an increase was accepted that no read has shown yet."""
        with self._lock:
            return any(running.grows and not running.shown for running in self._running.values())

    def poll(self) -> None:
        """Ask once about each running operation. One that cannot be read is asked about next time."""
        now = self._clock.now()
        with self._lock:
            due = [running for running in self._running.values() if now - running.polled >= _POLL_INTERVAL]
        for running in due:
            running.polled, error = now, None
            try:
                operation = self._compute.operation(self._scope, running.name)
                over, error = is_done(operation), _error(operation)
                self.poll_failure = None
            except CloudError as failure:
                over = isinstance(failure, Missing)
                self.poll_failure = None if over else self.poll_failure or failure
            with self._lock:
                if over or now - running.sent > _GIVE_UP_AFTER:
                    self._running.pop(running.name, None)
                if error:
                    self._failed = _Failed(running, error, now)
            if error and running.on_failure:
                running.on_failure(error)

    def status(self, size: int) -> GroupStatus:
        """What its writes have to say about a group that now shows `size`."""
        now = self._clock.now()
        with self._lock:
            self._unanswered = {key: sent for key, sent in self._unanswered.items() if key[0] == size}
            failed = self._failed
            for running in self._running.values():
                running.shown |= running.size_before != size
            # The kit holds writes for SETTLE_TIME. After that it would take the write as dropped.
            late = [r for r in self._running.values() if not r.shown and now - r.sent >= SETTLE_TIME]
        hold = f"its operation {late[0].name} has not taken effect yet" if late else None
        if failed is None or now - failed.noticed > _WARNING_TIME:
            return GroupStatus(cannot_grow=hold, cannot_shrink=hold)
        error, operation = failed.error, failed.operation
        return GroupStatus(
            cannot_grow=hold,
            cannot_shrink=hold,
            launch_error=error if operation.grows and now - failed.noticed < SETTLE_TIME else None,
            warnings=(f"operation {operation.name} failed with {error.code}: {error.message}",),
        )


def raise_failure(operation: Message) -> None:
    """Raise the kit's error for an operation that has failed."""
    if error := _error(operation):
        raise (error_for(error.code) or Refused)(f"{error.code}: {error.message}")


def _error(operation: Message) -> LaunchError | None:
    errors = operation.error.errors
    return launch_error(errors[0].code, errors[0].message) if errors and is_done(operation) else None
