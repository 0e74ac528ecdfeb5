"""Readers of flag values. Each raises ValueError with the way to write one."""

import re

from autoscaler.planning.settings import EXPANDERS, DrainBand, GpuRange, Range
from nodegroups._scalars import is_number, parse_bool, parse_ratio, parse_wait

# Read just as the tags of a group are.
switch, ratio, duration = parse_bool, parse_ratio, parse_wait


def integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def count(text: str) -> int:
    if (value := integer(text)) < 0:
        raise ValueError(f"{text} is negative; use 0 or more")
    return value


def positive(text: str) -> int:
    if (value := integer(text)) < 1:
        raise ValueError(f"{text} is too low; use 1 or more")
    return value


def number(text: str) -> float:
    if not is_number(text):
        raise ValueError(f"{text!r} is not a number of 0 or more")
    return float(text)


def interval(text: str) -> float:
    if (value := duration(text)) < 0.1:
        raise ValueError(f"{text} is too short; use 100ms or more")
    return value


def port(text: str) -> int:
    if (value := count(text)) > 65535:
        raise ValueError(f"{text} is not a port; use 65535 or less")
    return value


def address(text: str) -> tuple[str, int]:
    host, colon, digits = text.rpartition(":")
    if not (colon and digits.isdecimal() and host.isascii()):
        raise ValueError(f"{text!r} is not HOST:PORT; write it like :8085 or 127.0.0.1:8085")
    return host.removeprefix("[").removesuffix("]"), port(digits)


def bounds(text: str) -> Range:
    least, colon, most = text.partition(":")
    if not colon or count(least) > count(most):
        raise ValueError(f"{text!r} is not MIN:MAX with MIN at most MAX; write it like 0:1000")
    return Range(int(least), int(most))


def gpu_bounds(text: str) -> GpuRange:
    if text.count(":") != 2 or text.startswith(":"):
        raise ValueError(f"{text!r} is not TYPE:MIN:MAX; write it like nvidia-tesla-t4:0:16")
    kind, _, rest = text.partition(":")
    return GpuRange(kind, *bounds(rest))


def names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def expanders(text: str) -> tuple[str, ...]:
    for name in (chain := tuple(name.strip() for name in text.split(","))):
        if name not in EXPANDERS:
            raise ValueError(
                f"there is no expander {name!r}; use {', '.join(EXPANDERS)}, or several with commas"
            )
    return chain


def drain_bands(text: str) -> tuple[DrainBand, ...]:
    pairs = [item.strip().split(":") for item in text.split(",") if item.strip()]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise ValueError(
            f"{text!r} is not PRIORITY:SECONDS for distinct priorities; write it like 10000:20,0:60"
        )
    return tuple(DrainBand(integer(priority), count(seconds)) for priority, seconds in pairs)
