"""Compiles a selector and runs it on devices."""

import re
from collections.abc import Mapping
from fractions import Fraction

from google.protobuf.message import Error as ProtobufError

from autoscaler.cluster.cel import cost, library, quantities, rewriting, versions
from autoscaler.cluster.cel.values import (
    EXPRESSION_BYTES,
    NAMES,
    TEXT_BYTES,
    Attribute,
    SelectorError,
    Version,
    unsupported,
)

_STATUS = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")


class Program:
    """An expression that is rewritten, bounded and ready to run."""

    def __init__(self, expression: str) -> None:
        if len(expression) > EXPRESSION_BYTES or len(expression.encode(errors="replace")) > EXPRESSION_BYTES:
            raise SelectorError(f"it is longer than the limit of {EXPRESSION_BYTES:,} bytes")
        try:
            packed = rewriting.parse(expression.encode().decode())
            rewriting.rewrite(packed.parsed.root)
            self.cost = cost.estimate(packed.parsed.root)
            self._compiled = library.ENVIRONMENT.deserialize(packed.SerializeToString())
            self.size: int = packed.ByteSize()
        except ProtobufError:
            raise unsupported("such deep nesting") from None
        except (RuntimeError, UnicodeError) as error:
            raise _failure(str(error)) from None

    def run(
        self, driver: str, attributes: Mapping[str, Attribute], capacity: Mapping[str, Fraction], shared: bool
    ) -> bool:
        if len(attributes) + len(capacity) > NAMES:
            raise SelectorError(f"a device has more than {NAMES} attributes and capacities")
        variables = {
            library.DRIVER: _text(driver),
            library.ATTRIBUTES: _by_domain(driver, {name: _value(v) for name, v in attributes.items()}),
            library.CAPACITY: _by_domain(driver, {name: quantities.of(v) for name, v in capacity.items()}),
            library.SHARED: shared,
        }
        try:
            result = self._compiled.eval(data=variables)
            kind = result.type().name()
            if kind == "BOOL":
                return bool(result.value())
            raise _failure(result.value() if kind == "ERROR" else "its result is not a bool")
        except (RuntimeError, UnicodeError) as error:
            raise _failure(str(error)) from None


def _failure(status: str) -> SelectorError:
    text = _STATUS.sub("", status.partition("\n")[0])
    return SelectorError(text.replace("Key not found in map :", "no such key:"))


def _value(value: Attribute) -> object:
    if isinstance(value, Version):
        return versions.semver(value.text)
    if isinstance(value, str):
        return _text(value)
    if not -(2**63) <= value < 2**63:
        raise SelectorError("a device has an attribute beyond 64 bits")
    return value


def _text(text: str) -> str:
    if len(text if text.isascii() else text.encode(errors="replace")) > TEXT_BYTES:
        raise SelectorError(f"a device has a name or an attribute of over {TEXT_BYTES} bytes")
    return text


def _by_domain(driver: str, values: Mapping[str, object]) -> dict[str, dict[str, object]]:
    domains: dict[str, dict[str, object]] = {}
    for key, value in values.items():
        domain, name = key.split("/", 1) if "/" in key else (driver, key)
        domains.setdefault(_text(domain), {})[_text(name)] = value
    return domains
