"""Sends resizes, one at a time for the whole cluster."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from nodegroups import Clock, CloudError, Conflict, OutcomeUnknown, Refused
from providers.openstack._magnum import Magnum, Summary

# How long one resize that does not show holds up the next. The conductor may have dropped it, and the
# other groups must not wait for that for ever. Its own group is held for longer, by the kit.
_PATIENCE = 15
_POLL = 1


@dataclass(frozen=True)
class _Sent:
    group: Summary
    at: float


class Writer:
    """The API only queues a resize, and conductors work through the queue in no fixed order."""

    def __init__(self, magnum: Magnum, clock: Clock) -> None:
        self._magnum, self._clock = magnum, clock
        self._turn = threading.Lock()
        self._last: _Sent | None = None

    def resize(self, group: Summary, count: int, remove: Sequence[str] = ()) -> None:
        """Go from the count of `group` to `count`, or raise `Conflict` if the group has changed since."""
        with self._turn:
            self._await_last()
            # The count is absolute and the API has no precondition, so look once more, as late as can be.
            if (cluster := self._magnum.cluster()).drops_resizes:
                raise Refused(f"Magnum would drop the resize, as the cluster is {cluster.status}")
            now = self._magnum.group(group.uuid)
            if now.node_count != group.node_count or (now.updating and not group.updating):
                raise Conflict(f"{group.id} is now at {now.node_count} and {now.status}")
            try:
                self._magnum.resize(group.uuid, count, remove)
            except OutcomeUnknown:
                self._last = _Sent(now, self._clock.now())
                raise
            self._last = _Sent(now, self._clock.now())

    def _await_last(self) -> None:
        last, self._last = self._last, None
        while last and self._clock.now() < last.at + _PATIENCE:
            with suppress(CloudError):
                now = self._magnum.group(last.group.uuid)
                if now.node_count != last.group.node_count or (now.failed and not last.group.failed):
                    return
            self._clock.sleep(_POLL)
