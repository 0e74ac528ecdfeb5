"""Node conditions, as an operator names them."""

import re
from typing import NamedTuple

from nodegroups._scalars import parse_wait

_CONDITION = re.compile(r"([\w./-]{1,316})(?:=(true|false|unknown))?(?::(.+))?", re.IGNORECASE | re.ASCII)


class Condition(NamedTuple):
    """A type of node condition in one status, and a time that goes with it."""

    type: str
    status: str = "True"
    seconds: float | None = None

    def __str__(self) -> str:
        return f"{self.type}={self.status}"

    def matches(self, kind: str, status: str) -> bool:
        """The type may be written in any case."""
        return self.status == status and self.type.casefold() == kind.casefold()


def parse_condition(text: str) -> Condition:
    if not (found := _CONDITION.fullmatch(text.strip())):
        example = "KernelDeadlock, StorageReady=False or Ready=Unknown:10m"
        raise ValueError(f"{text!r} is not TYPE[=STATUS][:TIME]; write it like {example}")
    kind, status, time = found.groups()
    return Condition(kind, (status or "True").capitalize(), parse_wait(time) if time else None)
