"""Notes each write to the cloud before it is sent, so that a restart does not trust a read from before it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from autoscaler.control.creations import Creations
from autoscaler.planning import reasons
from autoscaler.planning.model import Fleet
from nodegroups import Clock, CloudError, OutcomeUnknown

# The longest that any of our clouds takes to show a write.
_SETTLE_TIME = 120
UNLISTED = reasons.GroupUnreadable("it has not been listed since the restart")


class Intent(msgspec.Struct, frozen=True):
    """A group's recent writes. It holds no time, as the next leader's clock may differ."""

    size: int  # what the last of them leads to
    earlier: tuple[int, ...]  # what a read that lags behind them may show


class Journal:
    """The recent writes to each group: this run's, and those that the run before left."""

    def __init__(self, publish: Callable[[], None], clock: Clock) -> None:
        """`publish` stores `intents`, and raises a `CloudError` if the write that waits should not go."""
        self._publish = publish
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: dict[str, tuple[Intent, float]] = {}
        self._inherited: dict[str, Intent] = {}
        self.creations = Creations(publish, clock)

    @property
    def intents(self) -> dict[str, Intent]:
        with self._lock:
            return {group_id: intent for group_id, (intent, _) in sorted(self._entries.items())}

    @property
    def awaited(self) -> dict[str, int]:
        """By group, how many machines the run before had just bought, until a read shows them."""
        bought = {group: each.size - min(each.earlier, default=0) for group, each in self._inherited.items()}
        return {group_id: machines for group_id, machines in bought.items() if machines > 0}

    def inherit(self, intents: Mapping[str, Intent]) -> None:
        self._inherited = dict(intents)

    def applied_to(self, fleet: Fleet, now: float) -> Fleet:
        """Hold each group that does not show the last write of the run before, and count what it bought."""
        with self._lock:
            for group_id, intent in self._inherited.items():
                self._entries.setdefault(group_id, (intent, now + _SETTLE_TIME))
            self._entries = {i: entry for i, entry in self._entries.items() if entry[1] > now}
            self._inherited = {i: intent for i, intent in self._inherited.items() if i in self._entries}
        groups = dict(fleet.groups)
        for group_id, intent in list(self._inherited.items()):
            if (group := groups.get(group_id)) is None or group.unreadable is UNLISTED:
                continue
            if not group.unreadable and group.target == intent.size and intent.size not in intent.earlier:
                del self._inherited[group_id]
                continue
            doubt = f"it may not show a write from before the restart, to {intent.size}"
            size = intent.size if group.unreadable else min(intent.size, group.max_size)
            unshown = max(0, size - group.target)
            group = replace(group, target=group.target + unshown, upcoming=group.upcoming + unshown)
            groups[group_id] = replace(group, unreadable=group.unreadable or reasons.GroupUnreadable(doubt))
        return replace(fleet, groups=groups)

    @contextmanager
    def writing(self, group_id: str, before: int, change: int) -> Iterator[None]:
        """Stores the intent before the write inside is sent, and takes it back if that surely failed.

        No size shows a write with no `change`, so after a restart it holds its group for the whole time.
        """
        with self._lock:
            last = self._entries.get(group_id)
            earlier = tuple(sorted({before, *(last[0].earlier if last else ())}))
            intent = Intent(before + change, earlier)
            self._entries[group_id] = intent, float("inf")
        may_have_landed = True
        try:
            self._publish()
            yield
        except CloudError as error:
            may_have_landed = isinstance(error, OutcomeUnknown)
            raise
        finally:
            with self._lock:
                if may_have_landed:
                    self._entries[group_id] = intent, self._clock.now() + _SETTLE_TIME
                elif last:
                    self._entries[group_id] = last
                else:
                    del self._entries[group_id]
