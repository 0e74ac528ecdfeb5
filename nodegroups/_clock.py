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
