"""Whether a selector matches a device. Devices that agree on all that it reads share one verdict."""

import re
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache

from autoscaler.cluster import cel
from autoscaler.cluster.devices.quantities import UNIT
from autoscaler.cluster.devices.slices import Device, Model, Value
from autoscaler.scheduling.devices.budget import Budget, NoVerdict

Names = frozenset[str] | None
"""The names of some attributes, without their domains. None stands for all."""
Attributes = tuple[tuple[str, Value], ...]

_DOMAIN = r"""device\s*\.\s*attributes\s*\[\s*(?:"[\w.-]*"|'[\w.-]*')\s*\]"""
_ATTRIBUTE = r"""\s*(?:\.\??\s*(\w+)\b(?!\s*\()|\[\??\s*["'](\w+)["']\s*\])"""
_PRESENCE = r"""(?:^|(?<=[(&|,]))\s*["'](\w+)["']\s*in\s+"""
_BINDING = re.compile(rf"\bcel\.bind\(\s*(\w+)\s*,\s*{_DOMAIN}\s*,")
_OTHER_FIELD = re.compile(r"\bdevice\s*\.\s*(?:driver|capacity|allowMultipleAllocations)\b")
_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_HIDES_STRINGS = re.compile(r"\\|//|'{3}|\"{3}")
_LEAST_STEPS, _COST_OF_A_STEP = 10, 1000  # of one evaluation
_FREE_LENGTH = 500  # compiling a longer selector takes steps too
_LONGEST_QUOTE = 120


@lru_cache(maxsize=1024)
def names_read(expression: str) -> Names:
    """The attributes that an expression reads, or None unless it names each one plainly."""
    aliases = _BINDING.findall(expression)
    domain = "|".join([_DOMAIN, *aliases])
    access = re.compile(rf"\b(?:{domain}){_ATTRIBUTE}|{_PRESENCE}(?:{domain})(?![\w.\[])")
    text = _OTHER_FIELD.sub(" ", _BINDING.sub(" ", expression))
    rest = access.sub(" ", text)
    if not _HIDES_STRINGS.search(expression):
        rest = _STRING.sub(" ", rest)
    if not {"device", *aliases}.isdisjoint(re.findall(r"\w+", rest)):
        return None
    return frozenset(map("".join, access.findall(text)))


def names_read_by_any(expressions: Iterable[str]) -> Names:
    found = set[str]()
    for expression in expressions:
        if (names := names_read(expression)) is None:
            return None
        found |= names
    return frozenset(found)


def attributes_of(device: Device, names: Names) -> Attributes:
    if names is None:
        return tuple(device.attributes.items())
    return tuple([item for item in device.attributes.items() if item[0].partition("/")[2] in names])


def quoted(expression: str) -> str:
    text = " ".join(expression.split())
    return f"`{text[:_LONGEST_QUOTE]}{'...' * (len(text) > _LONGEST_QUOTE)}`"


class Matcher:
    """The verdicts of selectors in one simulation."""

    def __init__(self) -> None:
        self._paid_for: dict[tuple[str, Model, Attributes], bool | str] = {}
        self._compiled: set[str] = set()

    def matches(self, expressions: Iterable[str], device: Device, budget: Budget) -> bool:
        """Like the scheduler, it stops at the first that does not match."""
        for expression in expressions:
            key = expression, device.model, attributes_of(device, names_read(expression))
            if (verdict := self._paid_for.get(key)) is None:
                if expression not in self._compiled:
                    budget.spend(2 * max(0, len(expression) - _FREE_LENGTH))
                    self._compiled.add(expression)
                budget.spend(_steps(expression))  # even if an earlier plan has paid, so that plans repeat
                verdict = self._paid_for[key] = _evaluate(*key)
            if isinstance(verdict, str):
                raise NoVerdict(f"the selector {quoted(expression)} fails: {verdict}")
            if not verdict:
                return False
        return True


@lru_cache(maxsize=1024)
def _steps(expression: str) -> int:
    try:
        return max(_LEAST_STEPS, cel.compile_selector(expression).cost // _COST_OF_A_STEP)
    except cel.SelectorError:
        return _LEAST_STEPS + len(expression)


@lru_cache(maxsize=32768)
def _evaluate(expression: str, model: Model, attributes: Attributes) -> bool | str:
    """The verdict, or why there is none."""
    values = {name: cel.Version(str(v)) if kind == "version" else v for name, (kind, v) in attributes}
    capacity = {each.name: Fraction(each.value, UNIT) for each in model.capacity}
    try:
        return cel.compile_selector(expression).matches(model.driver, values, capacity, model.is_shareable)
    except cel.SelectorError as error:
        return str(error)
