"""What a write's arguments, and the group as it was just read, must satisfy."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nodegroups._driver import GroupState, T
from nodegroups._errors import CloudError, Conflict, Refused
from nodegroups._values import Instance, InstanceState


def require_room(state: GroupState[T], after: int) -> None:
    if state.status.cannot_grow:
        raise Refused(f"{state.id} cannot grow: {state.status.cannot_grow}")
    if after > state.max_size:
        raise Refused(f"{state.id} cannot grow to {after}: its maximum is {state.max_size}")


def require_surplus(state: GroupState[T], after: int) -> None:
    if state.status.cannot_shrink:
        raise Refused(f"{state.id} cannot shrink: {state.status.cannot_shrink}")
    if after < state.min_size:
        raise Refused(f"{state.id} cannot shrink to {after}: its minimum is {state.min_size}")


def require_withdrawable(state: GroupState[T], after: int) -> None:
    """An atomic increase goes whole, so a minimum within it would keep it open for ever."""
    if (whole := state.atomic_requests) and state.target - after != whole:
        raise Refused(f"{state.id} has an atomic increase of {whole} open, which is withdrawn only whole")
    require_surplus(replace(state, min_size=0) if whole else state, after)
    if after < (machines := len(staying_members(state))):
        raise Refused(f"{state.id} has {machines} machines; at {after} the cloud would remove one")


def distinct(instance_ids: Iterable[str]) -> list[str]:
    if isinstance(instance_ids, str):
        raise TypeError(f"delete_nodes takes several ids; write [{instance_ids!r}]")
    return list(dict.fromkeys(instance_ids))


def without_minimum(state: GroupState[T]) -> GroupState[T]:
    return state if state.floor is None else replace(state, min_size=min(state.floor, state.min_size))


def positive(delta: int) -> int:
    if isinstance(delta, bool) or not isinstance(delta, int) or delta <= 0:
        raise ValueError(f"delta must be a positive whole number, not {delta!r}")
    return delta


def refusals(state: GroupState[T], named: Sequence[Instance]) -> dict[str, CloudError]:
    """Raises `Conflict` instead while the group is not at its size, since that passes by itself."""
    why = {i.id: f"{i.id} cannot be deleted now: {i.cannot_delete}" for i in named if i.cannot_delete}
    if why and len(staying_members(state)) != state.target:
        raise Conflict(next(iter(why.values())))
    return {instance_id: Refused(text) for instance_id, text in why.items()}


def staying_members(state: GroupState[T]) -> dict[str, Instance]:
    return {i.id: i for i in state.instances if i.state is not InstanceState.DELETING}
