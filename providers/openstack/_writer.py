"""Sends resizes, creations and deletions, one at a time for the whole cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from nodegroups import Clock, CloudError, Conflict, OutcomeUnknown, Refused
from providers.openstack._magnum import Detail, Magnum, Summary

# How long one write that does not show holds up the next. The conductor may have dropped it, and the
# other groups must not wait for that for ever. Its own group is held for longer, by the kit.
_PATIENCE = 15
_POLL = 1


@dataclass(frozen=True)
class _Sent:
    group: str
    """Its UUID, or its name if it had none."""
    shows_in: Callable[[Detail | None], bool]
    at: float


class Writer:
    """The API only queues a write, and conductors work through the queue in no fixed order."""

    def __init__(self, magnum: Magnum, clock: Clock) -> None:
        self._magnum, self._clock = magnum, clock
        self._turn = threading.Lock()
        self._last: _Sent | None = None

    def resize(self, group: Summary, count: int, remove: Sequence[str] = ()) -> None:
        """Go from the count of `group` to `count`, or raise `Conflict` if the group has changed since."""
        with self._taking_turn("Magnum would drop the resize"):
            # The count is absolute and the API has no precondition, so look once more, as late as can be.
            now = self._magnum.group(group.uuid)
            if now.node_count != group.node_count or (now.updating and not group.updating) or now.leaving:
                raise Conflict(f"{now.id} is now at {now.node_count} and {now.status}")

            def shows_in(later: Detail | None) -> bool:
                return not later or later.node_count != now.node_count or (later.failed and not now.failed)

            with self._sending(group.uuid, shows_in):
                self._magnum.resize(group.uuid, count, remove)

    def create(self, group: Detail) -> None:
        """Unless it has just appeared, from an earlier call whose reply was lost."""
        with self._taking_turn("no node group is created"):
            if self._magnum.find_group(group.name) is None:
                with self._sending(group.name, lambda later: later is not None):
                    self._magnum.create_group(group)

    def delete(self, uuid: str) -> None:
        """Magnum deletes a group with all its machines, so only one that is still empty and ours goes."""
        with self._taking_turn("no node group is deleted"):
            now = self._magnum.find_group(uuid)
            if now is None or now.status in ("DELETE_IN_PROGRESS", "DELETE_COMPLETE"):
                return
            if now.origin is None or now.node_count:
                raise Refused(f"{now.id} is not deleted, as it is no empty group of ours")
            if now.status == "CREATE_IN_PROGRESS":  # what its driver has yet to make would be left behind
                raise Conflict(f"{now.id} is still being created")
            with self._sending(uuid, lambda later: later is None or later.status != now.status):
                self._magnum.delete_group(uuid)

    @contextmanager
    def _taking_turn(self, otherwise: str) -> Iterator[None]:
        """The conductor takes a creation or a deletion in any status, and then overwrites that status."""
        with self._turn:
            self._await_last()
            if (cluster := self._magnum.cluster()).drops_resizes:
                raise Refused(f"{otherwise}, as the cluster is {cluster.status}")
            yield

    @contextmanager
    def _sending(self, group: str, shows_in: Callable[[Detail | None], bool]) -> Iterator[None]:
        try:
            yield
        except OutcomeUnknown:
            self._last = _Sent(group, shows_in, self._clock.now())
            raise
        self._last = _Sent(group, shows_in, self._clock.now())

    def _await_last(self) -> None:
        last, self._last = self._last, None
        while last and self._clock.now() < last.at + _PATIENCE:
            with suppress(CloudError):
                if last.shows_in(self._magnum.find_group(last.group)):
                    return
            self._clock.sleep(_POLL)
