"""Output for a terminal, in which names from a cluster or a cloud stay text."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain(text: str) -> str:
    """With control characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def console() -> Console:
    terminal = Console(highlight=False, markup=False, emoji=False)
    if not terminal.is_terminal:
        terminal.width = 1000  # a pipe has no edge to wrap at
    return terminal


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(Text(plain(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    terminal = console()
    with terminal.capture() as captured:
        terminal.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")
