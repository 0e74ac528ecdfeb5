"""Time as a dependency, so that real adapters can run on a virtual clock."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

_SLEW = 0.05


class Clock(Protocol):
    """The only source of time for an adapter or a mock."""

    def now(self) -> float:
        """Unix time, in seconds."""

    def sleep(self, seconds: float) -> None:
        """Return once `seconds` have passed on this clock."""


def _uptime() -> float:
    """Linux's monotonic clock stands still while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


class SystemClock:
    """Follows a step in the time of day only gradually, since a step would end or stretch every wait."""

    def __init__(self, wall: Callable[[], float] = time.time, uptime: Callable[[], float] = _uptime) -> None:
        self._wall, self._uptime, self._lock = wall, uptime, threading.Lock()
        self._read_at = uptime()
        self._offset = wall() - self._read_at

    def now(self) -> float:
        with self._lock:
            uptime = self._uptime()
            most, self._read_at = (uptime - self._read_at) * _SLEW, uptime
            self._offset += max(-most, min(most, self._wall() - uptime - self._offset))
            return uptime + self._offset

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class VirtualClock:
    """A `Clock` for tests and simulations. It starts at a midnight, UTC, unless given a Unix time."""

    def __init__(self, start: float = 1_767_225_600) -> None:
        self._now = start

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        """Move on by `seconds`, at once."""
        self._now += seconds
