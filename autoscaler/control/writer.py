"""Writes to the cloud: side by side for different groups, one at a time for each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from autoscaler.control.gate import Gate
from autoscaler.control.write_audit import GroupAudit, WriteAudit
from autoscaler.planning.model import DeleteGroup, Fleet, Grow, Withdraw
from nodegroups import (
    CloudError,
    Deletion,
    Denied,
    Origin,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    Refused,
    Throttled,
)

# How long an increase whose outcome is unknown counts as machines on their way.
_UNKNOWN_TIME = 60
_LONGEST_PAUSE = 30
_STUCK_TIME = 120
_LASTING = (OutOfCapacity, OverQuota, Denied, Refused)


def is_transient(error: BaseException) -> bool:
    """Whether the same write may well work soon."""
    return isinstance(error, CloudError) and not isinstance(error, _LASTING)


class Finished(NamedTuple):
    """An order whose write has ended."""

    order: Grow | Withdraw | DeleteGroup
    error: BaseException | None
    failures: int
    """How many of the group's writes have now failed in a row."""


@dataclass
class _Writes:
    """One group's write in flight, and the deletions that wait for it."""

    running: Future[Any] | None = None
    running_since: float = 0
    order: Grow | Withdraw | DeleteGroup | None = None
    """What is running, unless that is the deletion of `sent`."""
    sent: dict[str, Future[object]] = field(default_factory=dict)
    queued: dict[str, Future[object]] = field(default_factory=dict)
    in_place: set[str] = field(default_factory=set)
    """Those of `queued` that keep the target."""
    forced: set[str] = field(default_factory=set)
    """Those of `queued` that may pass the minimum. They share no call with others, which may not."""
    is_replacing: bool = False  # whether `sent` keeps the target
    is_forcing: bool = False
    failures: int = 0
    paused_until: float = 0
    error: BaseException | None = None  # of the last write

    def take_queued(self) -> list[str]:
        """Move one call's deletions to `sent`: the plain ones, or else the forced, or else one in place."""
        lowering = [instance for instance in self.queued if instance not in self.in_place]
        plain = [instance for instance in lowering if instance not in self.forced]
        self.is_replacing, self.is_forcing = not lowering, not plain
        lowering = plain or lowering
        taken = {instance: self.queued.pop(instance) for instance in lowering or [next(iter(self.queued))]}
        self.in_place -= taken.keys()
        self.forced -= taken.keys()
        self.sent = {i: deletion for i, deletion in taken.items() if deletion.set_running_or_notify_cancel()}
        return list(self.sent)


class Writer:
    """The writes in flight. It is used from the loop's thread only."""

    def __init__(self, gate: Gate, executor: Executor) -> None:
        self._gate = gate
        self._executor = executor
        self.audit = WriteAudit()
        self._groups: dict[str, _Writes] = defaultdict(_Writes)
        self._unknown: dict[str, tuple[int, float]] = {}
        """By group, the target of an increase whose outcome is unknown, and until when it counts."""

    @property
    def idle(self) -> bool:
        return not self.writing

    @property
    def writing(self) -> set[str]:
        """The groups that have a write in flight."""
        return {group for group, writes in self._groups.items() if writes.running}

    def hold_up(self, group: str) -> CloudError:
        """Why a deletion that was queued for this group has not been sent."""
        if error := self._groups[group].error:
            kind = Throttled if isinstance(error, Throttled) else CloudError
            return kind(f"the last write to {group} failed: {error}")
        return Throttled(f"{group} was busy with other writes for too long")

    def asked(self, now: float) -> dict[str, int]:
        """The targets of increases that the cloud may not show yet."""
        self._unknown = {group: entry for group, entry in self._unknown.items() if entry[1] > now}
        growing = (writes.order for writes in self._groups.values() if isinstance(writes.order, Grow))
        unknown = {group: size for group, (size, _) in self._unknown.items()}
        return unknown | {grow.group: grow.size + grow.nodes for grow in growing}

    def applied_to(self, fleet: Fleet, now: float) -> Fleet:
        """A group takes one write at a time, so while one hangs, its pods must go elsewhere."""
        groups, why = dict(fleet.groups), "its last write has not ended"
        for group_id, writes in self._groups.items():
            is_stuck = writes.running and now - writes.running_since >= _STUCK_TIME
            if is_stuck and (group := groups.get(group_id)):
                status = replace(group.status, cannot_grow=why, cannot_shrink=why)
                groups[group_id] = replace(group, status=status)
        return replace(fleet, groups=groups)

    def due(self, now: float) -> float:
        """When the next pause ends."""
        ends = (writes.paused_until for writes in self._groups.values())
        return min((end for end in ends if end > now), default=float("inf"))

    def send(self, order: Grow | Withdraw | DeleteGroup, now: float, origin: Origin | None = None) -> None:
        """A busy group drops it: the next plan, made on what the write at hand brings, asks again.

        A group that is to grow is first created from its `origin`, if need be.
        """
        writes = self._groups[order.group]
        if not (writes.running or now < writes.paused_until):
            writes.order, writes.running_since = order, now
            writes.running = self._executor.submit(self._carry_out, order, origin)

    def _carry_out(self, order: Grow | Withdraw | DeleteGroup, origin: Origin | None) -> None:
        if isinstance(order, DeleteGroup):
            self._gate.delete_group(order.group)
        elif isinstance(order, Withdraw):
            self._gate.decrease_target_size(order.group, order.requests, order.size)
        else:
            if origin:
                self._gate.create_group(order.group, origin)
            self._gate.increase_size(order.group, order.nodes, order.size, atomic=order.atomic)

    def delete(
        self, group: str, instance: str, *, in_place: bool = False, forced: bool = False
    ) -> Future[object]:
        """Queue a deletion for `flush`. Until then it can be cancelled. Its result is the provider's."""
        writes = self._groups[group]
        if instance not in writes.queued or writes.queued[instance].cancelled():
            writes.queued[instance] = Future()
            (writes.in_place.add if in_place else writes.in_place.discard)(instance)
            (writes.forced.add if forced else writes.forced.discard)(instance)
        return writes.queued[instance]

    def flush(self, now: float) -> bool:
        """Send each idle group the next call of its queued deletions. Returns whether any was sent."""
        has_sent = False
        for group, writes in self._groups.items():
            while writes.queued and not writes.running and now >= writes.paused_until:
                if ids := writes.take_queued():
                    delete = self._gate.force_delete_nodes if writes.is_forcing else self._gate.delete_nodes
                    send = (
                        partial(self._gate.replace_node, group, ids[0])
                        if writes.is_replacing
                        else partial(delete, group, ids)
                    )
                    writes.running_since, writes.running, has_sent = now, self._executor.submit(send), True
        return has_sent

    def collect(self, now: float) -> Iterator[Finished]:
        """Give finished deletions their outcomes, and yield the finished orders."""
        for group, writes in list(self._groups.items()):
            if writes.running and writes.running.done():
                order = writes.order
                error = writes.running.exception() if order else _settle(writes.sent, writes.running)
                _report(self.audit.groups[group], writes, error, now)
                writes.running, writes.order, writes.error = None, None, error
                writes.failures = writes.failures + 1 if error else 0
                writes.paused_until = now + min(2**writes.failures / 2, _LONGEST_PAUSE) if error else 0
                if isinstance(order, Grow) and isinstance(error, OutcomeUnknown):
                    self._unknown[group] = order.size + order.nodes, now + _UNKNOWN_TIME
                elif not error:
                    self._unknown.pop(group, None)
                if order:
                    yield Finished(order, error, writes.failures)
            has_recovered = not writes.failures or now > writes.paused_until + _UNKNOWN_TIME
            if has_recovered and not (writes.running or writes.queued):
                del self._groups[group]


def may_have_landed(error: BaseException) -> bool:
    return isinstance(error, OutcomeUnknown) or not isinstance(error, CloudError)


def _report(audit: GroupAudit, writes: _Writes, error: BaseException | None, now: float) -> None:
    """Tell the audit how the write that has just ended changed the size."""
    if isinstance(order := writes.order, DeleteGroup):
        return
    if order:
        errors, before = [error], order.size
        change = 0 if error else order.nodes if isinstance(order, Grow) else -order.requests
    elif writes.is_replacing:  # whatever came of it, the size is as it was
        if not error:
            audit.accepted_write()
        return
    else:
        errors, before = [each.exception() for each in writes.sent.values()], None
        change = -sum(
            not each.exception() and each.result() == Deletion.ACCEPTED for each in writes.sent.values()
        )
    if any(each and may_have_landed(each) for each in errors):
        audit.lose_track()
    elif change:
        audit.resized(before, change, now)


def _settle(sent: Mapping[str, Future[object]], call: Future[Mapping[str, object]]) -> BaseException | None:
    """Returns one of the errors, if any."""
    failure = None
    for instance, deletion in sent.items():
        unknown = OutcomeUnknown("the provider gave no outcome")
        outcome = call.exception() or call.result().get(instance, unknown)
        if isinstance(outcome, BaseException):
            deletion.set_exception(failure := outcome)
        else:
            deletion.set_result(outcome)
    return failure
