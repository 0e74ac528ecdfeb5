"""Keeps the provider's view recent, without letting a slow cloud hold up the loop."""

import math
from concurrent.futures import Executor, Future

from autoscaler.control.gate import Gate
from autoscaler.planning.model import Fleet

# A slow cloud may be an overloaded one, so it gets few calls on top.
_LEAST_GAP, _MOST_AT_ONCE = 5, 10


class Refresher:
    """Runs the refreshes in the background, and knows how recent the last good one is."""

    def __init__(self, gate: Gate, executor: Executor) -> None:
        self._gate = gate
        self._executor = executor
        self._running: Future[None] | None = None
        self.warning: str | None = None
        self._as_of: float | None = None
        self.tried = False  # whether a refresh has ended, well or not
        self._counts = True  # not so for one that was running at `start_over`
        self.due = math.inf  # when `read_around` should next be called
        self._reads: dict[str, Future[None]] = {}
        self._read_at: dict[str, float] = {}

    @property
    def idle(self) -> bool:
        return self._running is None

    def begin(self) -> None:
        if self._running is None:
            self._running, self._counts = self._executor.submit(self._gate.refresh), True

    def start_over(self) -> None:
        """Only the refreshes that begin after this count, as tried and as recent."""
        self.tried, self._counts, self._as_of = False, False, None

    def collect(self, now: float) -> bool:
        """Returns whether a refresh has just ended."""
        if not (self._running and self._running.done()):
            return False
        error = self._running.exception()
        self._running, self.tried = None, self._counts
        self.due = math.inf
        self.warning = None
        if error:
            self.warning = f"the groups could not be read: {str(error) or type(error).__name__}"
        elif self._counts:
            self._as_of = now
        return True

    def read_around(self, fleet: Fleet | None, interval: float, now: float) -> bool:
        """One group that hangs holds up a refresh. Meanwhile, read alone each group that awaits machines.

        The others need no news, as a write reads its group first. Returns whether a read has just succeeded;
        to report one that fails is left to the refresh.
        """
        if self._running and self._gate.can_refresh_group and fleet and not now < self.due < math.inf:
            if now >= self.due:
                self._begin_reads(fleet, now)
            self.due = now + max(_LEAST_GAP, interval / 2)
        ended = [self._reads.pop(group) for group, read in list(self._reads.items()) if read.done()]
        return any(read.exception() is None for read in ended)

    def _begin_reads(self, fleet: Fleet, now: float) -> None:
        awaiting = (group.id for group in fleet.groups.values() if group.upcoming)
        self._read_at = {group: self._read_at.get(group, -math.inf) for group in awaiting}
        in_turn = sorted(self._read_at.keys() - self._reads.keys(), key=lambda g: (self._read_at[g], g))
        for group in in_turn[: _MOST_AT_ONCE - len(self._reads)]:
            self._reads[group] = self._executor.submit(self._gate.refresh_group, group)
            self._read_at[group] = now

    def outdated(self, now: float, limit: float) -> str | None:
        """Why the provider's sizes cannot be trusted, if they cannot."""
        if self._as_of is None or now - self._as_of > limit:
            return "no refresh has succeeded lately"
        return None
