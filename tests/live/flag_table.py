"""The flag tables of docs/config.md. `python -m tests.live.flag_table` rewrites them from the code."""

from collections import defaultdict
from pathlib import Path

from autoscaler.cli.cloud import Cloud
from autoscaler.cli.command_line import IGNORED_SECTION, REFUSED_SECTION, sections
from autoscaler.cli.inert_flags import REFUSED

PAGE = Path(__file__).parents[2] / "docs" / "config.md"
MARK = "<!-- The rest is generated: python -m tests.live.flag_table -->\n"


def code(*texts):
    return ", ".join(f"`{text}`" for text in texts if text)


def table(title, headings, rows):
    lines = [" | ".join(row) for row in (headings, *rows)]
    lines = [f"| {lines[0]} |", "|---" * len(headings) + "|", *(f"| {line} |" for line in lines[1:])]
    return f"\n### {title.capitalize()}\n\n" + "\n".join(lines) + "\n"


def working(option):
    names = code(*(f"--{name}" for name in (option.name, *option.aliases)))
    return names, "repeatable" if option.repeats else code(option.default_text), option.help


def current_page():
    by_title = sections(Cloud([]))
    ignored = defaultdict(list)
    for option in by_title.pop(IGNORED_SECTION):
        ignored[option.help].append(f"--{option.name}")
    refused = [
        (code(f"--{o.name}"), code(*(str(value).lower() or '""' for value in REFUSED[o.name][0])), o.help)
        for o in by_title.pop(REFUSED_SECTION)
    ]
    tables = [
        *(
            table(title, ("Flag", "Default", "Meaning"), map(working, each))
            for title, each in by_title.items()
        ),
        table(IGNORED_SECTION, ("Flags", "Why"), ((code(*names), why) for why, names in ignored.items())),
        table(REFUSED_SECTION, ("Flag", "Accepted values", "Why any other is refused"), refused),
    ]
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(current_page())
