"""`autoscaler simulate`: plays a scenario on a virtual clock, once for each set of settings."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from autoscaler.cli.comparison import Comparison
from autoscaler.cli.flags import SETTINGS_FLAGS
from autoscaler.cli.mocks import mockable
from autoscaler.cli.output_flags import OUTPUT, REPORT
from autoscaler.cli.parsing import Option, parse
from autoscaler.cli.scenario_settings import read_settings
from autoscaler.cli.terminal import plain
from autoscaler.sandbox.history.columns import FIELDS
from autoscaler.sandbox.outcome import Outcome
from autoscaler.sandbox.parallel import play_all
from autoscaler.sandbox.scenario.model import Scenario
from autoscaler.sandbox.scenario.reader import Contender, read_scenario

_SUMMARY = (
    "Play a scenario, or a history of pods in a .csv file, on a virtual clock. "
    "The flags of `run` that make up settings apply to each of its sets."
)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(
            f"{text!r} is not WHAT=VALUE; write it like --column start=launched or --unit memory=Mi"
        )
    return key.strip().lower(), value.strip()


_FLAGS = [
    Option("duration", str, "play only this long, such as 12h"),
    Option("offset", str, "begin this far into a history, such as 48h"),
    Option("column", _pair, f"WHAT=TITLE: a history's column for {', '.join(FIELDS)}", repeats=True),
    Option("unit", _pair, "WHAT=UNIT of a history's bare numbers, for cpu, memory or time", repeats=True),
    Option("delimiter", str, "what separates a history's cells: a character, or tab", shown_default=","),
    Option("cloud-provider", str, "play it through this provider's adapter and mock, not in memory"),
    OUTPUT,
    REPORT,
]


def main(argv: Sequence[str]) -> int:
    shared = {title: [replace(o, hidden=True) for o in options] for title, options in SETTINGS_FLAGS.items()}
    flags = parse("simulate", _SUMMARY, {"simulate": _FLAGS, **shared}, argv, operand="file")
    provider = flags["cloud_provider"] or None
    keys = {key: flags[key] for key in ("duration", "offset", "delimiter")}
    keys |= {"columns": dict(flags["column"]), "units": dict(flags["unit"])}
    scenario, contenders = read_scenario(
        Path(flags["file"]).expanduser(),
        read_settings,
        _settings_words(argv, flags["file"]),
        {key: value for key, value in keys.items() if value},
    )
    comparison = Comparison(scenario, provider, _play_all(scenario, contenders, provider))
    if flags["output"] == "json":
        print(json.dumps(comparison.as_json(), indent=2))
    else:
        print(f"{plain(scenario.name)}: {comparison.summary}.\n")
        comparison.print_table()
        if notes := [*comparison.sources, *comparison.notes]:
            print("", *map(plain, notes), sep="\n")
    if flags["report"]:
        comparison.write_report(flags["report"])
    return 0


def _settings_words(argv: Sequence[str], file: str) -> list[str]:
    """The command line without the file and this command's own flags."""
    own, words, rest = {"-o", "--o", *(f"--{option.name}" for option in _FLAGS)}, [], iter(argv)
    for word in rest:
        if word.replace("_", "-") in own:
            next(rest)
        elif word.partition("=")[0].replace("_", "-") not in own and not word.startswith("-o"):
            words.append(word)
    words.remove(file)
    return words


def _play_all(
    scenario: Scenario, contenders: Sequence[Contender], provider: str | None
) -> list[tuple[Contender, Outcome]]:
    mock = mockable(provider).mock if provider else None
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
        disable=not sys.stderr.isatty(),
    ) as bars:
        tasks = [bars.add_task(plain(each.name), total=scenario.duration) for each in contenders]

        def show(number: int, played: float) -> None:
            bars.update(tasks[number], completed=played)

        outcomes = play_all(scenario, [each.settings for each in contenders], mock, show)
    return list(zip(contenders, outcomes, strict=True))
