"""A compiled selector."""

import importlib.util
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from autoscaler.cluster.cel.values import Attribute, SelectorError

_MOST_BYTES = 2 * 2**20  # of the syntax trees that are kept, which take many times that in memory


@lru_cache(maxsize=1)
def is_installed() -> bool:
    """Whether the `dra` extra is there. Without it no selector compiles."""
    return importlib.util.find_spec("cel_expr_python") is not None


class Selector:
    """A CEL expression over one variable, `device`."""

    def __init__(self, expression: str) -> None:
        if not is_installed():
            raise SelectorError("CEL is not installed: reinstall this package with its [dra] extra")
        from autoscaler.cluster.cel.program import Program

        self.expression = expression
        self._program = Program(expression)
        self.size = self._program.size
        """The bytes of its syntax tree."""
        self.cost = self._program.cost
        """The most that one call of `matches` can cost. A typical selector has a few thousand."""

    def matches(
        self,
        driver: str,
        attributes: Mapping[str, Attribute],
        capacity: Mapping[str, Fraction],
        allow_multiple: bool = False,
    ) -> bool:
        """Whether it selects this device. A name without `domain/` belongs to the driver.

        Raises:
            SelectorError: It fails on this device, as on an attribute that the device lacks.
        """
        return self._program.run(driver, attributes, capacity, allow_multiple)


def compile_selector(expression: str) -> Selector:
    """The selector for an expression.

    Raises:
        SelectorError: The expression is not valid, is past a limit, or uses what we cannot evaluate.
    """
    if isinstance(compiled := _RECENT.get(expression), str):
        raise SelectorError(compiled)
    return compiled


class _Recent:
    """The last selectors, or why they did not compile. One can take megabytes, so their size is bounded."""

    def __init__(self) -> None:
        self._compiled: dict[str, Selector | str] = {}
        self._size = 0

    def get(self, expression: str) -> Selector | str:
        if (compiled := self._compiled.get(expression)) is None:
            try:
                compiled = Selector(expression)
            except SelectorError as error:
                compiled = str(error)
            if self._size > _MOST_BYTES:
                self._compiled, self._size = {}, 0
            self._compiled[expression] = compiled
            self._size += len(expression) + (len(compiled) if isinstance(compiled, str) else compiled.size)
        return compiled


_RECENT = _Recent()
