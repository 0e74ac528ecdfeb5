"""Kubernetes' CEL library of quantities, in exact arithmetic on billionths."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

from autoscaler.cluster.cel.messages import Quantity
from autoscaler.cluster.cel.values import TEXT_BYTES, SelectorError, unsupported
from nodegroups import parse_quantity

_NANO = 10**9
_BINARY_CAP = Fraction(2**63 - 1)
_LARGEST = 10**100
# Kubernetes also takes a quantity without digits, such as `Ki`, and any exponent.
_PERHAPS = re.compile(r"[+-]?[0-9]*(\.[0-9]*)?([KMGTPE]i|[eE][+-]?[0-9]+|[numkMGTPE])?")
# To Kubernetes, `1.5Gi`, `1000m` and `100Ti` are no integers, since it stores them as decimals.
_PERHAPS_DECIMAL = re.compile(r"[.num]|[eE]-|[PE]i")
_SURELY_INTEGER = 10**14


@lru_cache(maxsize=4096)
def of(value: Fraction) -> Any:
    if abs(value) > _LARGEST:
        raise unsupported("a quantity beyond 1e100")
    return Quantity(opaque_=str(int(value * _NANO)))


def is_quantity(text: str) -> bool:
    if not text or not _PERHAPS.fullmatch(text):
        return False
    _parsed(text)
    return True


@lru_cache(maxsize=4096)
def quantity(text: str) -> Any:
    if not is_quantity(text):
        raise SelectorError(f"{text[:TEXT_BYTES]!r} is not a quantity; write it like 500m or 16Gi")
    value = _parsed(text)
    return of(max(-_BINARY_CAP, min(value, _BINARY_CAP)) if text.endswith("i") else value)


def _parsed(text: str) -> Fraction:
    try:
        if len(text) <= TEXT_BYTES:
            return parse_quantity(text)
    except ValueError:
        pass
    raise unsupported(f"the quantity {text[:TEXT_BYTES]!r}")


def nanos(value: Any) -> int:
    if isinstance(value, int):
        return value * _NANO
    if not isinstance(value, Quantity):
        raise SelectorError("a version is used as a quantity")
    return int(value.opaque_)


def sign(value: Any) -> int:
    return (nanos(value) > 0) - (nanos(value) < 0)


def add(left: Any, right: Any) -> Any:
    return of(Fraction(nanos(left) + nanos(right), _NANO))


def sub(left: Any, right: Any) -> Any:
    return of(Fraction(nanos(left) - nanos(right), _NANO))


def as_float(value: Any) -> float:
    return nanos(value) / _NANO


def is_integer(value: Any) -> bool:
    whole, rest = divmod(abs(nanos(value)), _NANO)
    if not rest and _SURELY_INTEGER <= whole <= 2**63:
        raise unsupported("a quantity of 1e14 or more as an integer")
    return not rest and whole < _SURELY_INTEGER


def as_integer(value: Any) -> int:
    if not is_integer(value):
        raise SelectorError("the quantity is not an integer")
    return nanos(value) // _NANO


def plain_quantity(text: str) -> Any:
    """`quantity`, for a selector that asks for integers: it fails where the spelling would decide."""
    value = quantity(text)
    if _PERHAPS_DECIMAL.search(text) and is_integer(value):
        raise unsupported(f"the quantity {text!r} beside isInteger or asInteger")
    return value


def plain_term(value: Any) -> Any:
    """A term of a sum, in such a selector: a sum of decimals is never an integer to Kubernetes."""
    if not is_integer(value):
        raise unsupported("a sum of fractions beside isInteger or asInteger")
    return value
