"""What a plan says that the status of an object should be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class StatusCondition(NamedTuple):
    """A condition of a custom resource. Its transition time is set when its status changes."""

    type: str
    status: bool
    reason: str
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class StatusUpdate:
    """A change to one object's status. The fields and conditions that it does not name stay as they are."""

    kind: str  # its name in `KINDS`
    key: str
    uid: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    """As JSON. None takes one out."""
    conditions: Sequence[StatusCondition] = ()


class Cleanup(NamedTuple):
    """An object that has served its purpose, and is to be deleted."""

    kind: str
    key: str
    uid: str
