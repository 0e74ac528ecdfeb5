"""How amounts and lists are written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from autoscaler.explain import documents as d

T = TypeVar("T")

_ROWS, NAMES = 6, 3


def price(hourly: float, *, signed: bool = False) -> str:
    return f"{hourly:{'+' if signed else ''},.{2 if abs(hourly) >= 10 else 3}f}"


def machine_of(new: d.NewGroup) -> str:
    return ", ".join(filter(None, [new.machine_type, new.zone, new.capacity_type, f"for pool {new.pool}"]))


def alike(entries: Iterable[tuple[str, d.Why]]) -> list[list[tuple[str, d.Why]]]:
    """Names with their reasons, by code; the commonest first."""
    by_code = defaultdict(list)
    for name, why in entries:
        by_code[why.code].append((name, why))
    return sorted(by_code.values(), key=len, reverse=True)


class Layout:
    """Lays lists out, and cuts long ones short unless `everything` is asked for."""

    def __init__(self, *, everything: bool) -> None:
        self._everything = everything
        self.is_cut = False

    def first(self, items: Sequence[T], most: int) -> Sequence[T]:
        if self._everything or len(items) <= most:
            return items
        self.is_cut = True
        return items[:most]

    def names(self, names: Sequence[str]) -> str:
        shown = self.first(names, NAMES)
        return ", ".join(shown) + (
            f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
        )

    def rows(self, rows: Sequence[Sequence[str]], indent: str = "  ", most: int = _ROWS) -> Iterator[str]:
        """Each row is one or more lines."""
        shown = self.first(rows, most)
        yield from (indent + line for row in shown for line in row)
        if len(shown) < len(rows):
            yield f"{indent}and {len(rows) - len(shown):,} more"
