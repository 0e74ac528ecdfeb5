"""`autoscaler providers`: what is installed."""

from collections.abc import Sequence

from autoscaler.cli.parsing import parse
from autoscaler.cli.terminal import print_table
from nodegroups import InstalledProvider, installed_providers


def main(argv: Sequence[str]) -> int:
    parse("providers", "Show the providers that are installed, and whether each can be used.", {}, argv)
    print_table(
        ["NAME", "DRIVES", "PACKAGE", "STATE"],
        (
            [
                ", ".join(entry.name for entry in names),
                first.plugin.description if first.plugin else "",
                first.distribution,
                first.problem or "ready",
            ]
            for names in by_plugin()
            for first in names[:1]
        ),
    )
    return 0


def by_plugin() -> list[list[InstalledProvider]]:
    """The names of one plugin, together."""
    together: dict[int, list[InstalledProvider]] = {}
    for entry in installed_providers():
        together.setdefault(id(entry.plugin or entry), []).append(entry)
    return list(together.values())
