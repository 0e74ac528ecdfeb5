"""Holds a driver to its contract, so that a slip in an adapter is never read as "nothing changed"."""

import inspect
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Generic

from nodegroups._driver import Driver, GroupState, T
from nodegroups._errors import BadConfiguration, CloudError, NodeGroupsError, OutcomeUnknown, Refused
from nodegroups._values import Instance


def read_error(error: Exception) -> CloudError | BadConfiguration:
    """What a failed read means to its caller. A read has no outcome to be unsure of."""
    if isinstance(error, OutcomeUnknown):
        return CloudError(str(error))
    if isinstance(error, CloudError | BadConfiguration):
        return error
    return _unexpected(CloudError, "a read", error)


def write_error(error: object) -> CloudError:
    """What a failed write means to its caller. Only the kit's errors vouch that nothing changed."""
    if isinstance(error, CloudError):
        return error
    if isinstance(error, BadConfiguration):
        return Refused(str(error))
    return _unexpected(OutcomeUnknown, "a write", error)


def _unexpected(kind: type[CloudError], doing: str, cause: object) -> CloudError:
    """Without the cause's own words, which may quote a password."""
    if not isinstance(cause, BaseException):
        return kind(f"{doing} failed with {type(cause).__name__}")
    frames = list(traceback.walk_tb(cause.__traceback__))
    place = "".join(f" at {Path(frame.f_code.co_filename).name}:{line}" for frame, line in frames[-1:])
    error = kind(f"{doing} failed with {type(cause).__name__}{place}")
    error.__cause__ = cause
    return error


class GuardedDriver(Generic[T]):
    def __init__(self, inner: Driver[T]) -> None:
        self.inner = inner

    def read_all(self) -> Mapping[str, GroupState[T] | CloudError | BadConfiguration]:
        with translating(write=False):
            found = self.inner.read_all()
            return {i: s if isinstance(s, GroupState) else read_error(s) for i, s in found.items()}

    def read(self, group_id: str) -> GroupState[T]:
        try:
            with translating(write=False):
                return self.inner.read(group_id)
        except BadConfiguration as error:
            raise Refused(str(error)) from error

    def grow(self, group: GroupState[T], delta: int) -> None:
        with translating(write=True):
            self.inner.grow(group, delta)

    @property
    def can_grow_atomically(self) -> bool:
        return callable(getattr(self.inner, "grow_atomically", None))

    def grow_atomically(self, group: GroupState[T], delta: int) -> None:
        with translating(write=True):
            methodcaller("grow_atomically", group, delta)(self.inner)

    def withdraw(self, group: GroupState[T], delta: int) -> None:
        with translating(write=True):
            self.inner.withdraw(group, delta)

    def delete(self, group: GroupState[T], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        with translating(write=True):
            errors = self.inner.delete(group, instances)
            if strays := errors.keys() - {i.id for i in instances}:
                raise OutcomeUnknown(f"the driver reported on {min(strays)!r}, which it was not to delete")
            return {i: write_error(error) for i, error in errors.items()}

    @cached_property
    def can_replace(self) -> bool:
        """Its parameters tell the ability from a helper that a driver happens to have under that name."""
        try:
            parameters = inspect.signature(attrgetter("replace")(self.inner)).parameters.values()
        except (AttributeError, TypeError, ValueError):
            return False
        names = ["*" if p.kind is p.VAR_POSITIONAL else p.name.lstrip("_") for p in parameters]
        return names[:2] == ["group", "instance"] or names[:1] == ["*"]  # the latter is a wrapper's

    def replace(self, group: GroupState[T], instance: Instance) -> None:
        with translating(write=True):
            methodcaller("replace", group, instance)(self.inner)


@contextmanager
def translating(*, write: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        meant: NodeGroupsError = write_error(error) if write else read_error(error)
        if meant is error:
            raise
        raise meant from error
