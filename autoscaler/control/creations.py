"""Notes each group before it is created, so that it is neither forgotten nor left out of the cap."""

import math
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from nodegroups import Clock, Denied, OverQuota, Refused

# How long a group that no listing has shown counts toward the cap. It may be unreadable, or not exist.
_DOUBT_TIME = 600
# After a refusal, only until a listing shows what parts were made. It is shorter than a back-off.
_DOUBT_TIME_IF_REFUSED = 30
# How long the provider is still to look for one, even with no pattern in use.
_FORGET_TIME = 3600


class Creations:
    """The created groups that may exist, whether or not the provider lists them."""

    def __init__(self, publish: Callable[[], None], clock: Clock) -> None:
        """`publish` stores `stored`, and raises a `CloudError` if the creation should not go."""
        self._publish, self._clock = publish, clock
        self._lock = threading.Lock()
        self._known_at: dict[str, float] = {}
        self._doubted: dict[str, float] = {}  # until when
        self._listed: Collection[str] = ()

    @property
    def stored(self) -> dict[str, bool]:
        """By id, whether it counts toward the cap."""
        with self._lock:
            return {i: i in self._listed or i in self._doubted for i in sorted(self._known_at)}

    def inherit(self, stored: Mapping[str, bool]) -> None:
        now = self._clock.now()
        self._known_at = dict.fromkeys(stored, now)
        self._doubted = {group_id: now + _DOUBT_TIME for group_id, counts in stored.items() if counts}

    def unlisted(self, listed: Collection[str], now: float) -> frozenset[str]:
        """Those that count toward the cap beside these. One that was listed, and is no longer, has gone."""
        with self._lock:
            self._listed = listed
            self._doubted = {i: end for i, end in self._doubted.items() if end > now and i not in listed}
            known = self._known_at | dict.fromkeys(listed, now)
            self._known_at = {i: time for i, time in known.items() if now - time < _FORGET_TIME}
            return frozenset(self._doubted)

    @contextmanager
    def creating(self, group_id: str) -> Iterator[None]:
        """Stores the id before the call inside is sent."""
        self._note(group_id, math.inf)
        doubt = _DOUBT_TIME
        try:
            self._publish()
            yield
        except (Denied, OverQuota, Refused):
            doubt = _DOUBT_TIME_IF_REFUSED
            raise
        finally:
            self._note(group_id, doubt)

    def _note(self, group_id: str, seconds: float) -> None:
        with self._lock:
            self._known_at[group_id] = now = self._clock.now()
            self._doubted[group_id] = now + seconds
