"""A `NodeGroup` over a `Driver`: the checks that every adapter needs, written once."""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

from nodegroups._clock import Clock
from nodegroups._driver import GroupState, T
from nodegroups._errors import CloudError, Conflict, OutcomeUnknown, Refused
from nodegroups._guarded import GuardedDriver
from nodegroups._values import Deletion, GroupOptions, GroupStatus, Instance, NodeTemplate
from nodegroups._write_checks import (
    distinct,
    positive,
    refusals,
    require_room,
    require_surplus,
    require_withdrawable,
    staying_members,
    without_minimum,
)
from nodegroups._write_history import Write, WriteHistory

_ATTEMPTS = 4
_UNSETTLED = "the outcome of its last write is not known yet"

_TURNS = itertools.count(1)

R = TypeVar("R")


class Moment(NamedTuple):
    """When a read began. `turn` orders it among reads and writes, even while the clock stands still."""

    turn: int
    time: float

    @classmethod
    def now(cls, clock: Clock) -> Self:
        return cls(next(_TURNS), clock.now())


class _LostRace(Exception):
    """The cloud refused a write because the group changed after our read."""


class _NotAtomic(Exception):
    """A fresh read rules out an atomic increase."""


class DriverGroup(Generic[T]):
    """A `NodeGroup` with the optional abilities. It checks each write against a fresh read, then sends it."""

    def __init__(
        self, driver: GuardedDriver[T], state: GroupState[T], clock: Clock, settle_time: float
    ) -> None:
        self._driver, self._clock = driver, clock
        self._history = WriteHistory(settle_time)
        self._history.settle(state, clock.now())
        self._state = state
        self._failure: CloudError | None = None
        self._latest_turn = 0
        self._lock = threading.Lock()  # never held across I/O
        self._writing = threading.Lock()

    def __repr__(self) -> str:
        size = "unknown" if self._failure else self._state.target
        return f"<NodeGroup {self.id}: size {size}, bounds {self.min_size}..{self.max_size}>"

    @property
    def id(self) -> str:
        return self._state.id

    @property
    def min_size(self) -> int:
        return self._state.min_size

    @property
    def max_size(self) -> int:
        return self._state.max_size

    @property
    def state(self) -> GroupState[T]:
        """The last good read, with the writes accepted since."""
        return self._state

    def target_size(self) -> int:
        if failure := self._failure:
            raise failure.with_traceback(None)  # or each raise would lengthen it
        return self._state.target

    def instances(self) -> Sequence[Instance]:
        return self._state.instances

    def template_node_info(self) -> NodeTemplate | None:
        return self._state.template

    def options(self, defaults: GroupOptions) -> GroupOptions:
        overrides: Mapping[str, Any] = self._state.options
        return replace(defaults, **overrides) if overrides else defaults

    def status(self) -> GroupStatus:
        with self._lock:
            status = self._state.status
            if self._history.unknown:
                status = replace(status, cannot_grow=_UNSETTLED, cannot_shrink=_UNSETTLED)
            return replace(status, warnings=status.warnings + self._history.warnings())

    def observe(self, state: GroupState[T] | CloudError, began: Moment) -> None:
        """Take in a read or its failure, unless a later read or a write has overtaken it."""
        with self._lock:
            if began.turn < self._latest_turn:
                return
            if isinstance(state, CloudError):
                self._failure = state
            else:
                self._take(state, began)

    def note_notices(self, instance_ids: Collection[str]) -> None:
        with self._lock:
            self._history.note_notices(instance_ids)

    def _take(self, read: GroupState[T], began: Moment) -> None:
        self._history.settle(read, began.time)
        self._state, self._failure = self._history.overlay(read), None
        self._latest_turn = max(self._latest_turn, began.turn)

    def increase_size(self, delta: int, *, expected: int | None = None) -> None:
        self._write(lambda: self._resize(positive(delta), expected))

    def can_increase_atomically(self) -> bool:
        return not self._atomic_blocker(self._state)

    def increase_atomically(self, delta: int, *, expected: int | None = None) -> None:
        refusal = Conflict if self.can_increase_atomically() else Refused
        try:
            self._write(lambda: self._resize(positive(delta), expected, atomic=True))
        except _NotAtomic as error:
            raise refusal(str(error)) from None

    def atomic_requests(self) -> int:
        return self._state.atomic_requests

    def _atomic_blocker(self, state: GroupState[T]) -> str | None:
        if not self._driver.can_grow_atomically:
            return "its provider has no such call"
        return "another is open" if state.atomic_requests else state.cannot_grow_atomically

    def decrease_target_size(self, delta: int, *, expected: int | None = None) -> None:
        self._write(lambda: self._resize(-positive(delta), expected))

    def delete_nodes(self, instance_ids: Iterable[str]) -> Mapping[str, Deletion | CloudError]:
        ids = distinct(instance_ids)
        return self._write(lambda: self._delete(ids)) if ids else {}

    def floor(self) -> int:
        return without_minimum(self._state).min_size

    def force_delete_nodes(self, instance_ids: Iterable[str]) -> Mapping[str, Deletion | CloudError]:
        ids = distinct(instance_ids)
        return self._write(lambda: self._delete(ids, force=True)) if ids else {}

    def can_replace(self) -> bool:
        return self._driver.can_replace and not self._state.cannot_replace

    def replace_node(self, instance_id: str) -> Deletion:
        if not self._driver.can_replace:
            raise Refused(f"{self.id} cannot replace a machine: its provider has no such call")
        return self._write(lambda: self._replace(instance_id))

    def destroy(self, send: Callable[[GroupState[T]], None]) -> None:
        """Delete the group itself, if a fresh read shows that it is a created one, and empty."""
        with self._writing:
            state, lagging = self._read_afresh()
            self._require_settled(lagging)
            if state.origin is None:
                raise Refused(f"{self.id} is not deleted, as we did not create it")
            if state.target or state.instances:
                raise Refused(f"{self.id} is not deleted, as it has machines or requests")
            send(state)

    def _write(self, attempt: Callable[[], R]) -> R:
        with self._writing:
            for _ in range(_ATTEMPTS):
                try:
                    return attempt()
                except _LostRace as race:
                    cause = race.__cause__
            raise Conflict(f"{self.id} keeps changing under us: {cause}") from cause

    def _resize(self, change: int, expected: int | None, *, atomic: bool = False) -> None:
        state, lagging = self._read_afresh()
        after = (state.target if expected is None else expected) + change
        unknown = self._unknown()
        if state.target == after and not unknown:
            return
        if unknown and not unknown.named and (unknown.before, unknown.after) == (after - change, after):
            raise OutcomeUnknown(f"{self.id} was asked to go to {after}, and does not show it yet")
        self._require_settled(lagging)
        if state.target + change != after:
            raise Conflict(f"{self.id} is at {state.target}, not at the expected {expected}")
        (require_room if change > 0 else require_withdrawable)(state, after)
        if atomic and (why := self._atomic_blocker(state)):
            raise _NotAtomic(f"{self.id} cannot increase atomically: {why}")
        grow = self._driver.grow_atomically if atomic else self._driver.grow
        try:
            (grow if change > 0 else self._driver.withdraw)(state, abs(change))
        except Conflict as error:
            raise _LostRace from error
        except OutcomeUnknown:
            self._record(state, after, accepted=False)
            if self._read_back().target != after:
                raise
        except KeyboardInterrupt:
            self._record(state, after, accepted=False)
            raise
        else:
            if atomic or change < 0:
                state = replace(state, atomic_requests=max(0, change))
            self._record(state, after, accepted=True)

    def _delete(self, ids: list[str], *, force: bool = False) -> dict[str, Deletion | CloudError]:
        state, lagging = self._read_afresh()
        outcomes: dict[str, Deletion | CloudError] = dict.fromkeys(ids, Deletion.ALREADY_GONE)
        members = staying_members(state)
        doomed = [members[i] for i in ids if i in members]
        if doomed and (unknown := self._unknown()) and unknown.named >= {i.id for i in doomed}:
            return outcomes | {i.id: OutcomeUnknown(f"{i.id} may be leaving already") for i in doomed}
        if doomed or lagging:  # a lagging read may not list a new machine yet
            listed = {i.id for i in state.instances}
            if doomed or not listed.issuperset(ids):
                self._require_settled(lagging)
        if doomed:
            bounded = without_minimum(state) if force else state
            require_surplus(bounded, state.target - len(doomed))
            outcomes |= refusals(state, doomed)
            if deletable := [i for i in doomed if not i.cannot_delete]:
                outcomes |= self._send_deletions(state, bounded, deletable)
        return outcomes

    def _send_deletions(
        self, state: GroupState[T], bounded: GroupState[T], doomed: list[Instance]
    ) -> dict[str, Deletion | CloudError]:
        """`bounded` is `state` with the minimum that holds for this write alone."""
        with self._lock:
            self._history.expect_to_leave([i.id for i in doomed])
        try:
            errors = dict(self._driver.delete(bounded, doomed))
        except Conflict as error:
            raise _LostRace from error
        except CloudError as error:
            errors = {i.id: error for i in doomed}
        except KeyboardInterrupt:
            self._record(state, state.target - len(doomed), [i.id for i in doomed], accepted=False)
            raise
        accepted = [i.id for i in doomed if i.id not in errors]
        unsure = [i for i, error in errors.items() if isinstance(error, OutcomeUnknown)]
        if accepted:
            state = self._record(state, state.target - len(accepted), accepted, accepted=True)
        if unsure:
            self._record(state, state.target - len(unsure), unsure, accepted=False)
            staying = staying_members(self._read_back())
            errors = {i: error for i, error in errors.items() if i in staying or i not in unsure}
        return {i.id: errors.get(i.id, Deletion.ACCEPTED) for i in doomed}

    def _replace(self, instance_id: str) -> Deletion:
        state, lagging = self._read_afresh()
        if (doomed := staying_members(state).get(instance_id)) is None:
            # It may be too new to be listed.
            if lagging and all(i.id != instance_id for i in state.instances):
                self._require_settled(lagging)
            return Deletion.ALREADY_GONE
        if (unknown := self._unknown()) and instance_id in unknown.named:
            raise OutcomeUnknown(f"{instance_id} may be leaving already")
        self._require_settled(lagging)
        if why := state.cannot_replace or state.status.cannot_shrink or state.status.cannot_grow:
            raise Refused(f"{self.id} cannot replace a machine: {why}")
        if refusal := refusals(state, [doomed]).get(instance_id):
            raise refusal
        self._send_replacement(state, doomed)
        return Deletion.ACCEPTED

    def _send_replacement(self, state: GroupState[T], doomed: Instance) -> None:
        with self._lock:
            self._history.expect_to_leave([doomed.id])
        try:
            self._driver.replace(state, doomed)
        except Conflict as error:
            raise _LostRace from error
        except OutcomeUnknown:
            self._record(state, state.target, [doomed.id], accepted=False)
            if doomed.id in staying_members(self._read_back()):
                raise
        except KeyboardInterrupt:
            self._record(state, state.target, [doomed.id], accepted=False)
            raise
        else:
            self._record(state, state.target, [doomed.id], accepted=True)

    def _read_afresh(self) -> tuple[GroupState[T], bool]:
        """The group as we now believe it to be, and whether the cloud's reads lag behind that."""
        began = Moment.now(self._clock)
        read = self._driver.read(self.id)
        with self._lock:
            self._take(read, began)  # even if a refresh began later, as that may come from a cache
            return self._state, self._state.target != read.target or self._history.lacks_replacement(read)

    def _unknown(self) -> Write | None:
        with self._lock:
            return self._history.unknown

    def _read_back(self) -> GroupState[T]:
        with suppress(CloudError):
            self._read_afresh()
        return self._state

    def _record(
        self, state: GroupState[T], after: int, named: Sequence[str] = (), *, accepted: bool
    ) -> GroupState[T]:
        with self._lock:
            self._history.record(state, after, named, self._clock.now(), accepted=accepted)
            self._state, self._latest_turn = self._history.overlay(state), next(_TURNS)
        return replace(state, target=after)

    def _require_settled(self, lagging: bool) -> None:
        if self._unknown():
            raise Conflict(f"{self.id} takes no write now: {_UNSETTLED}")
        if lagging:
            raise Conflict(f"{self.id} takes no write now: the cloud does not show our last one yet")
