"""Asks a cloud for prices beside the refresh, so that a slow or broken price service holds up nothing."""

import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Generic, NamedTuple

from nodegroups._cache import K, TtlCache, V
from nodegroups._clock import Clock
from nodegroups._errors import CloudError, Throttled
from nodegroups._guarded import read_error

_LATER_WAIT = 0.005
_PAUSE, _PAUSE_IF_THROTTLED = 3600, 60


class _Answer(NamedTuple, Generic[V]):
    value: V | None
    """The last that the service gave."""
    missing: bool
    """Whether its last reply left the key out."""


class PriceFetcher(Generic[K, V]):
    """Keeps the answers of one price service in a `TtlCache`, which it fills on a background thread.

    In each `Driver.read_all`, call `start` with the keys that are needed, then `wait`, then `get`.

    `fetch` is given up to `batch` keys, and leaves out those that have no answer. A key is fetched again
    after `ttl` seconds, or after `missing_ttl` if it was left out. If `fetch` raises, the last answers stay,
    nothing is fetched for an hour (a minute after `Throttled`), and `warnings` has "cannot read `subject`".
    """

    def __init__(
        self,
        subject: str,
        fetch: Callable[[Sequence[K]], Mapping[K, V]],
        clock: Clock,
        *,
        ttl: float,
        missing_ttl: float = 3600,
        batch: int = 1,
        first_wait: float = 2,
    ) -> None:
        self._subject, self._fetch, self._clock = subject, fetch, clock
        self._missing_ttl, self._batch, self._first_wait = missing_ttl, batch, first_wait
        # A batch that failed is due last after the pause, in case the fault is its own.
        self._cache: TtlCache[K, _Answer[V]] = TtlCache(clock, ttl, retry=_pause, pause=_pause)
        self._warning: str | None = None
        self._worker: threading.Thread | None = None
        self._wait_until = -math.inf
        self._closed = False

    def start(self, keys: Collection[K]) -> None:
        """Begin to fetch those of `keys` that are due, unless a fetch is under way. One thread at a time."""
        if self._worker and self._worker.is_alive():
            return
        if not keys:
            self._warning = None
        ttls = {key: self._missing_ttl for key in keys if (answer := self._answer(key)) and answer.missing}
        due = self._cache._due_keys(keys, ttls)
        if not due or self._cache._pausing_failure():
            return
        self._wait_until = self._clock.now() + (_LATER_WAIT if self._worker else self._first_wait)
        self._worker = threading.Thread(target=self._fetch_all, args=(due,), name="prices", daemon=True)
        self._worker.start()

    def wait(self) -> None:
        """Give the fetch time to end: `first_wait` seconds from its start if it is the first, or else 5 ms.

        So a caller that refreshes only once has prices too. The time is the clock's: on one that stands
        still, every fetch ends first. With several services, start all before waiting for any.
        """
        while self._worker and self._worker.is_alive() and (left := self._wait_until - self._clock.now()) > 0:
            self._worker.join(left)

    def get(self, key: K) -> V | None:
        """The last answer for `key`, however old. It never fetches or waits."""
        answer = self._answer(key)
        return answer.value if answer else None

    def answered(self, key: K) -> bool:
        """Whether a fetch of `key` has succeeded, even one that left it out."""
        return self._answer(key) is not None

    def warnings(self) -> list[str]:
        """One warning from the first failure on, until all that was due has been fetched."""
        return [warning] if (warning := self._warning) else []

    def close(self) -> None:
        """No further batch is sent. One under way ends by its time-out, and is not waited for."""
        self._closed = True

    def _answer(self, key: K) -> _Answer[V] | None:
        found = self._cache.peek(key)
        return None if isinstance(found, CloudError) else found

    def _fetch_all(self, keys: list[K]) -> None:
        for start in range(0, len(keys), self._batch):
            if self._closed:
                return
            batch = keys[start : start + self._batch]
            try:
                found = self._fetch(batch)
            except Exception as error:
                failure = error if isinstance(error, Throttled) else CloudError(str(read_error(error)))
                self._cache._fail_keys(batch, failure)
                # Its first wording stays, so that one outage is one warning.
                self._warning = self._warning or f"cannot read {self._subject}: {failure}"
                return
            for key in batch:
                self._cache.put(key, _Answer(found.get(key, self.get(key)), missing=key not in found))
        self._warning = None


def _pause(error: CloudError) -> float:
    return _PAUSE_IF_THROTTLED if isinstance(error, Throttled) else _PAUSE
