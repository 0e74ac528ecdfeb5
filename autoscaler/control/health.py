"""Whether a group delivers what it is asked for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from autoscaler.control.backlog import Backlog, postponed
from autoscaler.control.notes import Act, Note, Tell
from autoscaler.planning import reasons
from autoscaler.planning.reasons import Reason, span
from autoscaler.planning.settings import HealthSettings
from nodegroups import Instance, LaunchError, LaunchFailure

# How long after its last new machine a group may still make up for a failed launch.
_RETRY_TIME = 60


@dataclass
class Deliveries:
    """A group's missing nodes. The fields are those of `Group`."""

    upcoming: int = 0
    lost: list[tuple[Instance, Reason]] = field(default_factory=list)
    unfilled: tuple[int, Reason] | None = None


class _Increase(NamedTuple):
    """One that we have asked for, and that the cloud does not show yet."""

    before: int
    after: int
    since: float


class GroupHealth:
    """A group's back-off, and its late machines. A restart resets the timers, so that we only wait longer."""

    def __init__(self, group_id: str, tell: Tell) -> None:
        self._group_id, self._tell = group_id, tell
        self.failed_at: float | None = None
        self._back_off: reasons.BackedOff | None = None
        self._duration = 0.0
        self._unregistered_since: dict[str, float] = {}
        self._requested_at: list[float] = []
        self._backlog = Backlog()
        self._owed = 0  # how many of the backlog were overdue at the last review
        self._dying_since = math.inf  # when a machine first went without a node while some were
        self._machines: int | None = None
        self._gained_at = self._excused_at = -math.inf
        self._in_doubt: _Increase | None = None
        self._last = Deliveries()
        self._last_error: LaunchError | None = None

    def backed_off(self, now: float) -> reasons.BackedOff | None:
        return self._back_off if self._back_off and now < self._back_off.until else None

    def never_registers(self, settings: HealthSettings, now: float) -> bool:
        """Whether it has the longest back-off for a time-out, and has delivered no node for as long."""
        cause, longest = self.backed_off(now), settings.max_node_group_backoff_duration
        is_lasting = min(self._duration, now - self._backlog.delivered_at) >= longest
        return is_lasting and cause is not None and cause.error_code == reasons.NeverRegistered.code

    def fail(self, cause: Reason, settings: HealthSettings, now: float) -> None:
        if self.failed_at is None or now - self.failed_at >= settings.node_group_backoff_reset_timeout:
            self._duration = 0
        self.failed_at = now
        if not self.backed_off(now):
            doubled = 2 * self._duration or settings.initial_node_group_backoff_duration
            self._duration = min(doubled, settings.max_node_group_backoff_duration)
            code = cause.error_code if isinstance(cause, reasons.LaunchFailed) else cause.code
            self._back_off = reasons.BackedOff(str(cause), code, now + self._duration)
            self._tell(Note(Act.BACK_OFF, (self._group_id,), cause, f"for {span(self._duration)}"))

    def note_target(self, shown: int, asked: int, now: float) -> None:
        """Machines have their whole time from when the cloud accepts a request, however late that is.

        Until then the time runs from asking, so that a write which never ends holds no pod for ever.
        """
        if (increase := self._in_doubt) and shown > increase.before:
            accepted, waited = min(shown, increase.after) - increase.before, now - increase.since
            self._requested_at = postponed(self._requested_at, accepted, waited, now)
            self._backlog.postpone(accepted, waited, now)
        if asked <= shown:
            self._in_doubt = None
        elif not increase or (increase.before, increase.after) != (shown, asked):
            self._in_doubt = _Increase(shown, asked, now)

    def review(
        self,
        missing: int,
        nodes: Mapping[str, bool],
        unregistered: list[Instance],
        error: LaunchError | None,
        limit: float,
        now: float,
    ) -> tuple[Deliveries, Reason | None]:
        """Sort the `missing` nodes into those still to come and those that never will.

        `nodes` tells, by instance id, whether each that is there is still starting. Also returns the cause of
        a failure that is new.
        """
        known = {instance.id for instance, _ in self._last.lost}
        gone = self._unregistered_since.keys() - {each.id for each in unregistered} - set(nodes)
        died_starting = self._backlog.starting - nodes.keys()
        self._note_machines(unregistered, len(nodes), requests := max(0, missing - len(unregistered)), now)
        # A group that is backed off is asked for nothing, so what appears in it replaces what went.
        self._backlog.update(missing, nodes, 0 if self.backed_off(now) else len(gone & known), now)
        owed = self._backlog.overdue(limit, now)
        if self.backed_off(now) or self._last.unfilled:  # then it is we who took them back
            self._backlog.forget_dropped()
        if not (owed and (self._owed or died_starting)):
            self._dying_since = math.inf
        elif gone or died_starting:
            self._dying_since = min(self._dying_since, now)

        late = reasons.NeverRegistered(limit)
        found = Deliveries(lost=self._lost(unregistered, owed, late, now))
        cause = _launch_failed(error) if error and not self._is_filling(error, now) else None
        overdue = requests if cause else sum(now - asked >= limit for asked in self._requested_at)
        on_time = {each.id for each in unregistered if self._unregistered_since[each.id] < self._dying_since}
        overdue = max(overdue, min(requests, owed - len(found.lost) - len(on_time - known)))
        if overdue:
            found.unfilled = overdue, cause or late
        found.upcoming = max(0, min(missing - owed, len(unregistered) + requests - len(found.lost) - overdue))

        failures = self._new_failures([each for each in found.lost if each[0].id not in known], limit, now)
        if found.unfilled and overdue > (self._last.unfilled[0] if self._last.unfilled else 0):
            failures.append(found.unfilled[1])
        if cause and not self._last_error:
            failures.append(cause)
        if owed > self._owed:
            failures.append(late)
        self._last, self._last_error, self._owed = found, error, owed
        return found, next(iter(failures), None)

    def _note_machines(self, unregistered: list[Instance], nodes: int, requests: int, now: float) -> None:
        self._unregistered_since = {i.id: self._unregistered_since.get(i.id, now) for i in unregistered}
        machines = nodes + sum(not each.error for each in unregistered)
        if self._machines is not None and machines != self._machines:
            self._gained_at = now if machines > self._machines else -math.inf
        self._machines = machines
        filled = max(0, len(self._requested_at) - requests)
        self._requested_at = (self._requested_at[filled:] + [now] * requests)[:requests]

    def _lost(
        self, unregistered: list[Instance], owed: int, late: reasons.NeverRegistered, now: float
    ) -> list[tuple[Instance, Reason]]:
        """The machines to give up.

        One that is booting when its node falls due keeps its own time, as it may be about to register. If it
        dies too, its successor is given up on sight.
        """
        since, lost = self._unregistered_since, list[tuple[Instance, Reason]]()
        successors = []
        for instance in unregistered:
            if instance.error:
                lost.append((instance, _launch_failed(instance.error)))
            elif now - since[instance.id] >= late.limit:
                lost.append((instance, late))
            elif since[instance.id] >= self._dying_since:
                successors.append((instance, late))
        return [*lost, *successors[: max(0, owed - len(lost))]]

    def _is_filling(self, error: LaunchError, now: float) -> bool:
        """Whether open requests are getting machines in spite of an error, as from another zone."""
        has_gained = bool(self._requested_at) and self._gained_at >= self._requested_at[0]
        return has_gained and now - self._gained_at < _RETRY_TIME and error.kind != LaunchFailure.OVER_QUOTA

    def _new_failures(self, lost: list[tuple[Instance, Reason]], limit: float, now: float) -> list[Reason]:
        """One launch that fails is no failure of a group that has delivered a node since it began."""
        is_single = len(lost) == 1 and lost[0][0].error and now - self._excused_at >= limit
        if is_single and self._backlog.delivered_at >= self._unregistered_since[lost[0][0].id]:
            self._excused_at = now
            return []
        return [reason for _, reason in lost]


def _launch_failed(error: LaunchError) -> Reason:
    return reasons.LaunchFailed(error.code, error.message)
