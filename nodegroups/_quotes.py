"""Asks a cloud for prices beside the refresh, so that a slow or broken price service holds up nothing."""

import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from nodegroups._clock import Clock, VirtualClock
from nodegroups._errors import Throttled
from nodegroups._guarded import read_error

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_FIRST_WAIT = 2
_RETRY = 3600
_RETRY_THROTTLED = 60


class Quotes(Generic[K, V]):
    """One service's answers. `fetch` gets up to `batch` keys, and leaves out those that have no answer.

    An answer is renewed after `lifetime` seconds, and a key that got none after `unanswered`. A failure
    pauses all keys, and the last answers stay.
    """

    def __init__(
        self,
        subject: str,
        fetch: Callable[[Sequence[K]], Mapping[K, V]],
        clock: Clock,
        *,
        lifetime: float,
        unanswered: float = _RETRY,
        batch: int = 1,
    ) -> None:
        self._subject, self._fetch, self._clock = subject, fetch, clock
        self._lifetime, self._unanswered, self._batch = lifetime, unanswered, batch
        self._answers: dict[K, V] = {}
        self._due: dict[K, float] = {}
        self._failed: Sequence[K] = ()
        """The batch that failed last. It goes last, in case the fault is its own."""
        self._paused_until = float("-inf")
        self._warning: str | None = None
        self._worker: threading.Thread | None = None
        self._closed = False

    def get(self, key: K) -> V | None:
        return self._answers.get(key)

    def asked(self, key: K) -> bool:
        """Whether the service has had its say on `key`, if only that it knows none."""
        return key in self._due

    def warnings(self) -> list[str]:
        return [warning] if (warning := self._warning) else []

    def close(self) -> None:
        """No further batch is sent. One under way ends by its time-out, and is not waited for."""
        self._closed = True

    def start(self, wanted: Collection[K]) -> threading.Thread | None:
        """Begin to fetch what is due of `wanted`, and forget the rest. Returns a thread worth waiting for."""
        if self._worker and self._worker.is_alive():
            return None
        now = self._clock.now()
        self._due = {key: due for key, due in self._due.items() if key in wanted or due > now}
        self._answers = {key: answer for key, answer in self._answers.items() if key in self._due}
        if not wanted:
            self._warning = None
        keys = [key for key in wanted if self._due.get(key, now) <= now]
        if not keys or now < self._paused_until:
            return None
        keys.sort(key=lambda key: (key in self._failed, self.asked(key)))
        first = self._worker is None
        self._worker = threading.Thread(target=self._work, args=(keys,), name="prices", daemon=True)
        self._worker.start()
        return self._worker if first or isinstance(self._clock, VirtualClock) else None

    def _work(self, keys: list[K]) -> None:
        for start in range(0, len(keys), self._batch):
            if self._closed:
                return
            batch = keys[start : start + self._batch]
            try:
                found = self._fetch(batch)
            except Exception as error:
                pause = _RETRY_THROTTLED if isinstance(error, Throttled) else _RETRY
                self._failed, self._paused_until = batch, self._clock.now() + pause
                # Its first wording stays, so that one outage is one warning.
                self._warning = self._warning or f"cannot read {self._subject}: {read_error(error)}"
                return
            now = self._clock.now()
            # Replaced whole, as other threads read them.
            self._answers = {**self._answers, **found}
            self._due = self._due | {
                key: now + (self._lifetime if key in found else self._unanswered) for key in batch
            }
        self._warning = None


def renew(clock: Clock, wanted: Mapping[Quotes[Any, Any], Collection[Any]]) -> None:
    """Start each service on its keys. Call it from one thread at a time.

    A service's first answers get a moment to arrive, for a caller that refreshes only once. A virtual
    clock stands still meanwhile, so there all are waited for, and a run can be repeated.
    """
    workers = [worker for quotes, keys in wanted.items() if (worker := quotes.start(keys))]
    deadline = clock.now() + _FIRST_WAIT
    for worker in workers:
        worker.join(None if isinstance(clock, VirtualClock) else max(0, deadline - clock.now()))
