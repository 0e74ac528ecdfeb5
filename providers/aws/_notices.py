"""AWS's word that it will take a machine away: from the interruption queue, and from scheduled events."""

import math
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from nodegroups import Context, InstanceState, Membership, Notice
from providers.aws._api import Api
from providers.aws._asg import Asg
from providers.aws._fleet_group import FleetGroup
from providers.aws._inbox import Inbox
from providers.aws._listener import Listener
from providers.aws._queue import Queue
from providers.aws._scheduled_events import ScheduledEvents


class Notices:
    """The notices of the groups' machines. Before `watch` it makes no call and has no thread."""

    def __init__(self, context: Context, api: Api) -> None:
        name = str(context.flags.get("interruption-queue", "")).strip()
        self.queue = Queue(api, name) if name else None
        self._clock, self._read_only = context.clock, context.read_only
        self._inbox = Inbox()
        self._listener = Listener(self.queue, self._inbox, self._clock, self._tell) if self.queue else None
        self._events = ScheduledEvents(api, self._clock)
        self._wake: Callable[[], None] | None = None
        self._groups: Collection[Asg | FleetGroup] = ()
        self._is_listed = False
        self._members: dict[str, Membership] = {}
        self._removed: set[str] = set()
        self._told: Mapping[Membership, Notice] = {}
        self._lock = threading.Lock()  # never held across I/O

    def watch(self, wake: Callable[[], None]) -> None:
        with self._lock:
            self._wake = wake
            self._follow_groups()
        self.publish()

    def poll(self, groups: Collection[Asg | FleetGroup]) -> None:
        """For each refresh, with all the groups."""
        with self._lock:
            self._groups, self._is_listed = groups, True
            self._removed = {i for group in groups for i in group.listed & self._removed}
            self._follow_groups()
        if self._wake and any(each.instances for each in groups):
            self._events.poll()

    def publish(self) -> None:
        """For when the provider shows the groups of the last `poll`: before, it hides their notices."""
        if self._wake:
            self._members = {
                i.id: Membership(each.name, i.id) for each in self._groups for i in each.instances
            }
            self._tell()

    def note_removal(self, machine: str) -> None:
        """AWS reports the terminations that we ask for too, and those are no notices."""
        with self._lock:
            self._removed = self._removed | {machine}

    def current(self) -> dict[Membership, Notice]:
        members, found = self._members, self._events.last()
        found += [
            (each.machine, each.notice)
            for each in self._inbox.in_force(self._clock.now())
            if each.notice and not (each.has_begun and each.machine in self._removed)
        ]
        notices: dict[Membership, Notice] = {}
        for machine, notice in found:
            if member := members.get(machine):
                notices[member] = _more_urgent(notices.get(member, notice), notice)
        return notices

    def warnings(self) -> list[str]:
        return [*self._events.warnings(), *(self._listener.warnings() if self._listener else ())]

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def _follow_groups(self) -> None:
        """The queue is left alone until the groups are known, or our own messages would look foreign."""
        if self._wake is None or not self._is_listed:
            return
        is_leaving = {
            i.id: i.state is InstanceState.DELETING for each in self._groups for i in each.instances
        }
        self._inbox.note_listing(is_leaving, self._clock.now())
        if self._listener and not self._read_only:
            self._listener.start()

    def _tell(self) -> None:
        with self._lock:
            before, self._told = self._told, self.current()
            is_news = not self._told.items() <= before.items()
        if is_news and self._wake:
            self._wake()


def _more_urgent(one: Notice, other: Notice) -> Notice:
    first = min(one, other, key=lambda notice: math.inf if notice.deadline is None else notice.deadline)
    return replace(first, preemption=one.preemption or other.preemption)
