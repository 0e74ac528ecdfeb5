"""What a `Watch` tells its sink."""

from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ListBegan:
    """Every object will now be mentioned. If the list fails, this comes again with no `ListEnded`."""


@dataclass(frozen=True, slots=True)
class ListEnded:
    """Whatever was not mentioned since the last `ListBegan` is gone."""


@dataclass(frozen=True, slots=True)
class Changed(Generic[T]):
    """The object exists, and is now like this."""

    item: T


@dataclass(frozen=True, slots=True)
class Removed(Generic[T]):
    """The object was deleted, or no longer matches the selector."""

    item: T


@dataclass(frozen=True, slots=True)
class Undecodable:
    """In place of a `Changed` or a `Removed`, for an object whose JSON does not fit the item type."""

    raw: bytes
    problem: str
    removed: bool


WatchEvent: TypeAlias = ListBegan | ListEnded | Changed[T] | Removed[T] | Undecodable
