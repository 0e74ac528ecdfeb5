"""What the parts of `--config` share."""

import math
from typing import Annotated

from msgspec import Meta, Struct

from nodegroups._scalars import parse_wait

NEVER = "Never"
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Duration = str | int
"""A number is let in so that 0 works, and any other gets the message about units."""


class Section(Struct, frozen=True, dict=True, rename="camel", forbid_unknown_fields=True):
    """A mapping in the file."""


def seconds_of(key: str, value: Duration, *, never: bool = False) -> float:
    if never and str(value).lower() == NEVER.lower():
        return math.inf
    try:
        return parse_wait(str(value))
    except ValueError as error:
        raise ValueError(f"{key}: {error}{f', or {NEVER}' if never else ''}") from None
