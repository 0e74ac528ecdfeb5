"""The flags that several commands have, for the form of what they write."""

from pathlib import Path

from autoscaler.cli.parsing import Option, one_of


def _html_file(text: str) -> Path:
    """Checked before the work, and so that a slip cannot overwrite the input."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ValueError(f"{text!r} is not an HTML file; write it like report.html")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}; create it first")
    return path


REPORT = Option("report", _html_file, "also write a report to this HTML file; it needs no network")
OUTPUT = Option("output", one_of("text", "json"), "text or json", "text", aliases=("o",))
LOGGING_FORMAT = Option("logging-format", one_of("text", "json"), "text or json", "text")
