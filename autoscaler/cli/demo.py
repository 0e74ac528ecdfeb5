"""`autoscaler demo`: a short day on mocked clouds, through the real planner, actuator, adapter and SDK."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from autoscaler.cli.comparison import Comparison
from autoscaler.cli.mocks import mockable, mockable_names
from autoscaler.cli.output_flags import REPORT
from autoscaler.cli.parsing import Option, parse
from autoscaler.cli.scenario_settings import read_settings
from autoscaler.cli.terminal import console, plain, print_table
from autoscaler.cli.values import switch
from autoscaler.planning.settings import LoopSettings, Settings
from autoscaler.report.content import Decision, clock
from autoscaler.sandbox.outcome import Outcome
from autoscaler.sandbox.player import STORY, play
from autoscaler.sandbox.scenario.model import Scenario
from autoscaler.sandbox.scenario.reader import read_scenario
from nodegroups import BadConfiguration, NodeGroupsError
from nodegroups.testing import MockablePlugin, VirtualClock

_PROVIDER = Option("cloud-provider", str, "whose mock: a name, several with commas, or all", "aws")
_ANY_TYPE = Option("any-type", switch, "instead, see it buy machine types that no group has", False)
_STYLES = {"grow": "green", "delete": "cyan", "move": "magenta", "back-off": "red", "warn": "yellow"}
_UNTOLD = ("keep", "fault", "taint", "await", "save")
# Each scan costs several calls through an SDK.
_BEAT = LoopSettings(scan_interval=30)
_LONGEST_WAIT = 600
_CAVEAT = (
    "Both are simulated, on a made-up day. The first is this planner with the Cluster Autoscaler's "
    "defaults, not that program."
)


def main(argv: Sequence[str]) -> int:
    flags = parse(
        "demo", "Watch a short day on a mocked cloud.", {"demo": [_PROVIDER, _ANY_TYPE, REPORT]}, argv
    )
    chosen = flags["cloud_provider"]
    names = mockable_names() if chosen == "all" else [name.strip() for name in chosen.split(",")]
    plugins = {name: mockable(name) for name in names}
    (_show_any_type if flags["any_type"] else _show_day)(plugins, flags["report"])
    return 0


def _show_day(plugins: Mapping[str, MockablePlugin], report: Path | None) -> None:
    scenario, contenders = read_scenario(Path(__file__).with_name("demo.yaml"), read_settings)
    ours = contenders[-1]
    shapes = " and ".join(f"{spec.name} ({spec.cpu} cores)" for spec in scenario.groups.values())
    print(
        f"A short day on a mock of {next(iter(plugins))}, on a virtual clock. "
        f"Two groups start at zero: {shapes}.",
        flush=True,
    )
    days = _play_on_each(scenario, ours.settings, plugins)
    print("\nNodes at the end of each part of the day, as small + large:\n")
    columns = [_lines(day) for day in days.values()]
    print_table(["", *days], ([line, *(each[line] for each in columns)] for line in columns[0]))

    comparison = Comparison(scenario, None, [(each, play(scenario, each.settings)) for each in contenders])
    print("\nThe day's cost under the Cluster Autoscaler's default rules, and under ours")
    print(f"({' '.join(ours.flags)}):\n")
    comparison.print_table()
    print(f"\n{_CAVEAT}")
    if report:
        comparison.write_report(report, _CAVEAT)
    _judge(days)


def _show_any_type(plugins: Mapping[str, MockablePlugin], report: Path | None) -> None:
    able = {name: plugin for name, plugin in plugins.items() if _creates_groups(plugin)}
    unable = ", ".join(name for name in plugins if name not in able)
    if not able:
        raise BadConfiguration(
            f"The mock of {unable} creates no groups. Name another, or leave out --any-type."
        )
    scenario, (ours,) = read_scenario(Path(__file__).with_name("demo-any-type.yaml"), read_settings)
    (pattern,), first = scenario.groups.values(), next(iter(able))
    print(
        f"A short day on a mock of {first}, on a virtual clock. The only group, {pattern.name}, has "
        f"{pattern.cpu} cores and {pattern.memory_gib} GiB. A pool names it as its pattern.",
        flush=True,
    )
    days = _play_on_each(scenario, ours.settings, able)
    print("\nWhat was bought that no group had:\n")
    rows = (
        [name, origin.machine_type, origin.zone, origin.capacity_type.value, day.groups[group].launches]
        for name, day in days.items()
        for group, origin in day.origins.items()
        if group in day.groups
    )
    print_table(["", "type", "zone", "capacity type", "machines"], rows)
    if unable:
        print(f"\nThe mock of {unable} creates no groups, and is left out.")
    if report:
        Comparison(scenario, first, [(ours, days[first])]).write_report(report)
    _judge(days)


def _creates_groups(plugin: MockablePlugin) -> bool:
    with closing(plugin.mock(VirtualClock())) as cloud:
        return getattr(cloud, "creates_groups", False)


def _play_on_each(
    scenario: Scenario, settings: Settings, plugins: Mapping[str, MockablePlugin]
) -> dict[str, Outcome]:
    """The first is narrated."""
    days: dict[str, Outcome] = {}
    for name, plugin in plugins.items():
        if days:
            print(f"{'' if len(days) > 1 else chr(10)}The same day on {name} ...", flush=True)
        listen = partial(_narrate, Console(quiet=True) if days else console())
        days[name] = play(scenario, replace(settings, loop=_BEAT), mock=plugin.mock, listen=listen)
    return days


def _judge(days: Mapping[str, Outcome]) -> None:
    if failed := [name for name, day in days.items() if not _went_well(day)]:
        raise NodeGroupsError(
            f"On {', '.join(failed)}, a pod was lost or left waiting, or a node was left behind."
        )


def _narrate(terminal: Console, decision: Decision) -> None:
    time, subjects = clock(decision.when or 0), decision.subjects
    if decision.act == STORY:
        terminal.print(Text(f"\n{time}  {decision.reason}", "bold"), soft_wrap=True)
    elif decision.act not in _UNTOLD:
        who = "".join(subjects[:1]) + (f" and {len(subjects) - 1} more" if len(subjects) > 1 else "")
        act = f"{decision.act:<8} ", _STYLES.get(decision.act, "")
        terminal.print(
            Text.assemble(f"{time}  ", act, plain(f"{who}  {decision.reason}".strip())), soft_wrap=True
        )


def _lines(day: Outcome) -> dict[str, object]:
    chapters = [(each.when or 0, each.reason) for each in day.decisions if each.act == STORY]
    lines: dict[str, object] = {}
    for (start, story), (end, _) in zip(chapters, [*chapters[1:], (float("inf"), "")], strict=True):
        last = [sample for sample in day.samples if float(sample.when) < end][-1]
        lines[f"{clock(start)}  {story}"] = " + ".join(map(str, last.nodes.values()))
    return lines | {
        "pods evicted": day.evictions,
        "pods or machines lost undrained": day.pods_lost + day.unnamed_victims,
        "calls to the cloud": day.cloud_calls,
    }


def _went_well(day: Outcome) -> bool:
    stranded = max(day.waits, default=0) > _LONGEST_WAIT
    return not (day.pods_lost or day.unnamed_victims or stranded or any(day.samples[-1].nodes.values()))
