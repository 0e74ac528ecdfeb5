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
        self._failed: _Entry | None = None
        self._lock = threading.Lock()  # never held across a load

    def get(
        self, key: Hashable, load: Callable[[], V], lifetime: float, *, wait: bool
    ) -> V | CloudError | None:
        """The last good answer, else the last failure. Unless `wait`, the first is left to `renew`."""
        entry = self._entry(key, load, lifetime)
        if wait and entry.value is None and entry.error is None:
            if outage := self._outage():
                return outage
            self._load(entry)
        return entry.error if entry.value is None else cast(V, entry.value)

    def reload(self, key: Hashable, load: Callable[[], V], lifetime: float) -> V | CloudError:
        """The answer as it is now."""
        return cast("V | CloudError", self._load(self._entry(key, load, lifetime)))

    def renew(self) -> None:
        """Load the most overdue answers again, and drop those that nobody asked for since last time."""
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if entry.wanted}
            for entry in self._entries.values():
                entry.wanted = False
            overdue = [entry for entry in self._entries.values() if entry.due <= self._clock.now()]
        for entry in sorted(overdue, key=lambda entry: entry.due)[:_RENEWALS_PER_REFRESH]:
            if not self._outage():
                self._load(entry)

    def _entry(self, key: Hashable, load: Callable[[], Any], lifetime: float) -> _Entry:
        with self._lock:
            entry = self._entries.setdefault(key, _Entry(load, lifetime))
            entry.load, entry.lifetime, entry.wanted = load, lifetime, True
            return entry

    def _outage(self) -> CloudError | None:
        """A recent failure that any key would meet. Each of 200 groups must not wait out its own."""
        failed = self._failed
        return failed.error if failed and self._clock.now() < failed.loaded + _RETRY else None

    def _load(self, entry: _Entry) -> Any:
        try:
            outcome = entry.load()
        except CloudError as error:
            entry.error, entry.loaded = error, self._clock.now()
            if not isinstance(error, Denied | Refused):
                self._failed = entry
            return error
        entry.value, entry.error, entry.loaded = outcome, None, self._clock.now()
        return outcome
