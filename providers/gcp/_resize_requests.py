"""A group's resize requests: Compute Engine's way to create several VMs together, or none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nodegroups import (
    Clock,
    CloudError,
    Conflict,
    Denied,
    GroupState,
    LaunchError,
    LaunchFailure,
    Refused,
)
from providers.gcp._api import Compute, Message
from providers.gcp._errors import launch_error
from providers.gcp._members import Members
from providers.gcp._names import GroupRef
from providers.gcp._operations import Operations

# A request has no labels, so its name and its description mark it as ours.
_PREFIX, _DESCRIPTION = "nodegroups-", "An atomic increase by the nodegroups autoscaler."
_OVER = ("SUCCEEDED", "CANCELLED", "FAILED")
_REFUSAL_TIME = 3600
_MOST_DELETIONS = 3

T = TypeVar("T")


def _is_ours(request: Message) -> bool:
    return bool(request.name.startswith(_PREFIX) and request.description == _DESCRIPTION)


def _first_error(error: Message) -> LaunchError | None:
    return next((launch_error(each.code, each.message) for each in error.errors), None)


def _failure(request: Message) -> LaunchError:
    return _first_error(request.status.error) or launch_error("FAILED", f"{request.name} gave no cause")


@dataclass(frozen=True, slots=True)
class Listed:
    """A group's resize requests, as last listed."""

    requests: Sequence[Message] = ()
    failure: CloudError | None = None
    """Why the list could not be renewed, if it could not."""

    @property
    def active(self) -> list[Message]:
        return [each for each in self.requests if each.state not in _OVER]

    @property
    def open(self) -> Message | None:
        """Ours that a withdrawal would take back: one that waits, else one that has failed."""
        ours = [each for each in self.requests if _is_ours(each)]
        return next((each for state in ("ACCEPTED", "FAILED") for each in ours if each.state == state), None)

    def applied_to(self, state: GroupState[T], members: Members) -> GroupState[T]:
        if self.failure:
            warning = f"its resize requests are not known: {self.failure}"
            state = _warned(replace(state, cannot_grow_atomically=warning), warning)
        if foreign := next((each for each in self.active if not _is_ours(each)), None):
            why = f"resize request {foreign.name}, which is not ours, is open"
            return replace(state, status=replace(state.status, cannot_grow=why, cannot_shrink=why))
        if (request := self.open or next(iter(self.active), None)) is None:
            return state
        why = f"its resize request {request.name} is open"
        state = replace(state, status=replace(state.status, cannot_grow=why))
        if request.state == "FAILED":
            # Compute Engine has lowered targetSize already. Counting it lets the caller see what failed.
            status, size = replace(state.status, launch_error=_failure(request)), request.resize_by
            return replace(state, target=state.target + size, atomic_requests=size, status=status)
        if error := _first_error(request.status.last_attempt.error):
            state = _warned(state, f"resize request {request.name} waits: {error.code}: {error.message}")
        queued = set(members.unlaunched[: request.resize_by])
        instances = [replace(each, cannot_delete=why) for each in state.instances if each.id not in queued]
        return replace(state, instances=instances, atomic_requests=request.resize_by)


def _warned(state: GroupState[T], warning: str) -> GroupState[T]:
    return replace(state, status=replace(state.status, warnings=(*state.status.warnings, warning)))


class ResizeRequests:
    """What we know of one group's resize requests, and the writes to them."""

    def __init__(self, ref: GroupRef, compute: Compute, operations: Operations, clock: Clock) -> None:
        self._ref, self._compute, self._operations, self._clock = ref, compute, operations, clock
        self.listed = Listed()
        self._refusal, self._refused_until = "", 0.0

    @property
    def in_use(self) -> bool:
        """Whether the list can change though the group does not."""
        return bool(self.listed.active or self.listed.open or self.listed.failure)

    @property
    def refusal(self) -> str | None:
        """Why none is sent for now, if Compute Engine has refused one."""
        return self._refusal if self._clock.now() < self._refused_until else None

    def warnings(self) -> tuple[str, ...]:
        return (f"its increases are not atomic for now: {refusal}",) if (refusal := self.refusal) else ()

    def renew(self) -> None:
        try:
            self.listed = Listed(self._compute.resize_requests(self._ref))
        except CloudError as error:
            self.listed = replace(self.listed, failure=error)

    def create(self, listed: Listed, delta: int, size: int) -> None:
        """It names no run duration, so its VMs last as long as any others of the template."""

        def write(request_id: str) -> Message:
            body = {"name": _PREFIX + request_id, "description": _DESCRIPTION, "resize_by": delta}
            return self._compute.create_resize_request(self._ref, body, request_id)

        self._delete_finished(listed)
        try:
            self._operations.send(write, ("atomic", delta), size, grows=True, on_failure=self._note_failure)
        except (Refused, Denied) as error:
            self._refuse(str(error))
            raise Conflict(f"{self._ref.name} takes no resize request: {error}") from error

    def withdraw(self, request: Message, size: int) -> None:
        if request.state == "FAILED":
            self._note_failure(_failure(request))
            # No operation is followed: targetSize will not change, and the list shows the deletion.
            self._compute.end_resize_request(self._ref, "delete", request.name)
            return
        write = partial(self._compute.end_resize_request, self._ref, "cancel", request.name)
        self._operations.send(write, ("cancel", request.name), size, grows=False)

    def _delete_finished(self, listed: Listed) -> None:
        """Here, since a refresh must not write. Deleting a request deletes no VM."""
        finished = [each for each in listed.requests if _is_ours(each) and each.state in _OVER]
        with suppress(CloudError):  # they cost nothing
            for request in finished[:_MOST_DELETIONS]:
                self._compute.end_resize_request(self._ref, "delete", request.name)

    def _note_failure(self, error: LaunchError) -> None:
        if error.kind is LaunchFailure.OTHER:  # a plain increase may well work
            self._refuse(f"{error.code}: {error.message}")

    def _refuse(self, cause: str) -> None:
        self._refusal = f"its last resize request failed ({cause})"
        self._refused_until = self._clock.now() + _REFUSAL_TIME
