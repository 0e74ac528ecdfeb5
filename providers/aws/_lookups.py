"""Answers that AWS gives one group at a time, renewed a few per refresh."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from nodegroups import Clock, CloudError, Denied, Refused

_RENEWALS_PER_REFRESH = 2
_RETRY = 60
_RETRY_DENIED = 600

V = TypeVar("V")


@dataclass
class _Entry:
    load: Callable[[], Any]
    lifetime: float
    wanted: bool = True
    loaded: float = float("-inf")
    value: Any = None
    error: CloudError | None = None

    @property
    def due(self) -> float:
        if self.error is None:
            return self.loaded + self.lifetime
        return self.loaded + (_RETRY_DENIED if isinstance(self.error, Denied) else _RETRY)


class Lookups:
    """A cache that serves old answers rather than let a refresh make a call for each group."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: dict[Hashable, _Entry] = {}
        self._outage: _Entry | None = None
        self._lock = threading.Lock()  # never held across a load

    def get(
        self, key: Hashable, load: Callable[[], V], lifetime: float, *, wait: bool
    ) -> V | CloudError | None:
        """The last good answer, else the last failure. Unless `wait`, the first is left to `renew`."""
        with self._lock:
            entry = self._entries.setdefault(key, _Entry(load, lifetime))
            entry.load, entry.lifetime, entry.wanted = load, lifetime, True
        if wait and entry.value is None and entry.error is None:
            # In an outage, each of 200 groups would otherwise wait out its own time-outs.
            if (outage := self._outage) and outage.error and outage.due > self._clock.now():
                return outage.error
            self._load(entry)
        return entry.error if entry.value is None else cast(V, entry.value)

    def reload(self, key: Hashable, load: Callable[[], V], lifetime: float) -> V | CloudError:
        """The answer as it is now."""
        self.get(key, load, lifetime, wait=False)
        with self._lock:
            entry = self._entries.setdefault(key, _Entry(load, lifetime))
        self._load(entry)
        return entry.error or cast(V, entry.value)

    def renew(self) -> None:
        """Load the most overdue answers again, and drop those that nobody asked for since last time."""
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if entry.wanted}
            for entry in self._entries.values():
                entry.wanted = False
            overdue = [entry for entry in self._entries.values() if entry.due <= self._clock.now()]
        for entry in sorted(overdue, key=lambda entry: entry.due)[:_RENEWALS_PER_REFRESH]:
            self._load(entry)

    def _load(self, entry: _Entry) -> None:
        try:
            entry.value, entry.error = entry.load(), None
        except CloudError as error:
            entry.error = error
            if not isinstance(error, Denied | Refused):
                self._outage = entry
        entry.loaded = self._clock.now()
