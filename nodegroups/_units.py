"""Kubernetes quantities and Go durations."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

import durationpy

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
# The exponent's length is bounded, as 1e999999999 would take minutes to compute.
_QUANTITY = re.compile(rf"([+-]?{_NUMBER})(?:([KMGTPE]i)|[eE]([+-]?[0-9]{{1,3}})|([numkMGTPE]?))")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_NUMBER}(?:ns|us|µs|μs|ms|s|m|h))+)")
_NANO = 10**9
_LONGEST = 2000  # with the exponent, within the digits that Python converts to and from text

Amounts = Mapping[str, Fraction | int | str]


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """The exact value of a Kubernetes quantity such as `250m`, `1.5Gi` or `1e3`.

    As in Kubernetes, anything finer than `1n` is rounded away from zero.

    Raises:
        ValueError: `text` is not a quantity.
    """
    match = _QUANTITY.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        raise ValueError(f"{text!r} is not a quantity; write it like 2, 500m, 100M or 16Gi")
    number, binary, exponent, decimal = match.groups()
    scale = _BINARY[binary] if binary else Fraction(10) ** int(exponent or _DECIMAL[decimal])
    nanos = Fraction(number) * scale * _NANO
    return Fraction(math.ceil(nanos) if nanos > 0 else math.floor(nanos), _NANO)


def exact(amounts: Amounts) -> dict[str, Fraction]:
    return {name: parse_quantity(a) if isinstance(a, str) else Fraction(a) for name, a in amounts.items()}


def format_quantity(value: Fraction | int) -> str:
    """A short quantity that `parse_quantity` reads back as `value`."""
    for suffix, size in reversed(_BINARY.items()):
        if value and value % size == 0:
            return f"{value // size}{suffix}"
    for suffix, parts in (("", 1), ("m", 10**3), ("u", 10**6)):
        if (value * parts) % 1 == 0:
            return f"{value * parts}{suffix}"
    return f"{math.ceil(value * _NANO)}n"


def parse_duration(text: str) -> float:
    """The seconds in a Go duration such as `90s` or `1h30m`.

    Raises:
        ValueError: `text` is not a duration.
    """
    # durationpy alone also takes days, and reads `10mm` as months.
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration; write it like 30s, 10m or 1h30m")
    return float(durationpy.from_str(text).total_seconds())
