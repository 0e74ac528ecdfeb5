"""Remembers what seldom changes, such as launch templates and instance types."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from nodegroups._clock import Clock
from nodegroups._errors import CloudError

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


@dataclass
class _Entry(Generic[V]):
    used: float
    due: float = float("-inf")
    good: tuple[V] | None = None
    """In a tuple, as the value itself may be None."""
    failure: CloudError = field(default_factory=CloudError)
    loading: threading.Lock = field(default_factory=threading.Lock)


class TtlCache(Generic[K, V]):
    """A thread-safe cache whose values are loaded again after `ttl` seconds.

    A load that raises `CloudError` is not tried again for `retry` seconds. Meanwhile the last good value
    is served, or that error if there is none. A key that nobody asks for in twice `ttl` is dropped.
    """

    def __init__(self, clock: Clock, ttl: float, *, retry: float = 30) -> None:
        self._clock, self._ttl, self._retry = clock, ttl, retry
        self._entries: dict[K, _Entry[V]] = {}
        self._swept = clock.now()
        self._lock = threading.Lock()  # never held across a load

    def get(self, key: K, load: Callable[[], V]) -> V:
        """The value of `key`, from `load` if it is due. Callers of one key share one load."""
        entry = self._entry(key)
        with entry.loading:
            if self._clock.now() >= entry.due:
                try:
                    entry.good, entry.due = (load(),), self._clock.now() + self._ttl
                except CloudError as error:
                    entry.failure, entry.due = error, self._clock.now() + self._retry
            if entry.good is None:
                raise type(entry.failure)(*entry.failure.args)  # raising one again lengthens its traceback
            return entry.good[0]

    def _entry(self, key: K) -> _Entry[V]:
        with self._lock:
            now = self._clock.now()
            entry = self._entries.setdefault(key, _Entry(now))
            entry.used = now
            if now - self._swept >= self._ttl:
                self._entries = {k: e for k, e in self._entries.items() if now - e.used < 2 * self._ttl}
                self._swept = now
            return entry
