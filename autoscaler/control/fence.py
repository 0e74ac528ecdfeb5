"""What permits each call to the cloud, and hears how it ended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import nodegroups as kit

Permit = Callable[[], bool]


class Fenced(kit.Refused):
    """A call was not made, for want of the lease or because this is a dry run."""

    def __init__(self) -> None:
        super().__init__("this autoscaler may not act just now")


@dataclass(frozen=True, slots=True)
class CloudCall:
    """A call to the cloud, and how it ended."""

    name: str
    group: str = ""
    seconds: float = 0
    error: Exception | None = None
    failed_instances: Sequence[str] = ()

    @property
    def failed_to_grow(self) -> bool:
        """A conflict is no failure: the group had changed, and the next plan sees how."""
        has_failed = self.error is not None and not isinstance(self.error, kit.Conflict)
        return self.name in ("create_group", "increase_size") and has_failed


@dataclass(frozen=True)
class Fence:
    """Who is asked just before each call to the cloud, and who is told after it, on the calling thread."""

    may_read: Permit = lambda: True
    may_write: Permit = lambda: True
    report: Callable[[CloudCall], None] = lambda _: None


NO_FENCE = Fence()
