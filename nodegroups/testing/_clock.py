"""A clock that moves only when told to."""


class VirtualClock:
    """A `Clock` for tests and simulations. It starts at a midnight, UTC, unless given a Unix time."""

    def __init__(self, start: float = 1_767_225_600) -> None:
        self._now = start

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        """Move on by `seconds`, at once."""
        self._now += seconds
