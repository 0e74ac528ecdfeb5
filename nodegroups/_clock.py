"""Time as a dependency, so that real adapters can run on a virtual clock."""

import time
from typing import Protocol


class Clock(Protocol):
    """The only source of time for an adapter or a mock."""

    def now(self) -> float:
        """Unix time, in seconds."""

    def sleep(self, seconds: float) -> None:
        """Return once `seconds` have passed on this clock."""


class SystemClock:
    def now(self) -> float:
        return time.time()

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
