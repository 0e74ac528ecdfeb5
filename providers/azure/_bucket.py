"""A token bucket, which is how Azure counts calls."""

import threading

from nodegroups import Clock


class Bucket:
    def __init__(self, clock: Clock, per_minute: float, size: float) -> None:
        self._clock, self._rate, self._size = clock, per_minute / 60, size
        self._tokens, self._counted, self._closed_until = size, clock.now(), 0.0
        self._lock = threading.Lock()

    def wait(self, calls: int = 1) -> float:
        """Seconds until this many calls are allowed."""
        with self._lock:
            now = self._clock.now()
            self._tokens = min(self._size, self._tokens + max(0, now - self._counted) * self._rate)
            self._counted = now
            return max(0, self._closed_until - now, round((calls - self._tokens) / self._rate, 6))

    def spend(self) -> None:
        with self._lock:
            self._tokens -= 1

    def close_for(self, seconds: float) -> None:
        self._closed_until = self._clock.now() + seconds
