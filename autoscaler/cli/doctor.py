"""`autoscaler doctor`: checks that `run` would work with these flags."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from typing import Any

from autoscaler.cli import values
from autoscaler.cli.command_line import read_command_line
from autoscaler.cli.grpc_expander import open_grpc_expander
from autoscaler.cli.output_flags import OUTPUT
from autoscaler.cli.parsing import Option
from autoscaler.cli.process_flags import options_from
from autoscaler.cli.signals import caught_signals
from autoscaler.cli.terminal import plain
from autoscaler.doctor.diagnosis import Diagnosis, Setup
from autoscaler.doctor.report import Area, Report
from nodegroups import BadConfiguration, Check, Verdict

_SUMMARY = (
    "Check the cloud, the cluster and the groups, with the flags of `run`. Only --canary changes anything."
)
_CANARY_FLAGS = [
    Option("canary", str, "a group to add one machine to, which is compared with its template and deleted"),
    Option("yes", values.switch, "do not ask before --canary; neither can be a variable", False),
]
_FLAGS = [
    Option("all", values.switch, "list the checks that passed too", False),
    *_CANARY_FLAGS,
    Option("check-timeout", values.interval, "the longest wait for each step", 120, shown_default="2m"),
    OUTPUT,
]


def main(argv: Sequence[str]) -> int:
    # A variable left over in a shell or a pod must not buy a machine.
    env = {name: text for name, text in os.environ.items() if all(name != o.variable for o in _CANARY_FLAGS)}
    line = read_command_line(argv, env, command="doctor", summary=_SUMMARY, more={"doctor": _FLAGS})
    flags = line.flags
    if flags["canary"] is not None and flags["dry_run"]:
        raise BadConfiguration(
            "--canary adds a machine, but --dry-run writes nothing. Leave one of them out."
        )
    setup = Setup(
        line.cloud.plugin.create,
        line.context(read_only=True),
        options_from(flags),
        lambda words: line.overridden(words) if words else line.settings,
        flags["check_timeout"],
    )
    report = Report(line.cloud.name or "", setup.context)
    for name, why in line.refused.items():
        found = f"`autoscaler run` refuses it: {why}"
        report.add(Area.FLAGS, [Check(f"--{name}", Verdict.FAILED, found, "Leave it out.")])
    try:
        with open_grpc_expander(line, setup.context.clock):
            pass
    except BadConfiguration as error:
        report.add(
            Area.FLAGS, [Check("--expander", Verdict.FAILED, str(error), "Mend that, or leave grpc out.")]
        )
    for warning in line.warnings:
        report.add(Area.FLAGS, [Check("settings", Verdict.WARNING, warning, "Add that, or leave this out.")])
    diagnosis = Diagnosis(setup, report)
    with redirect_stdout(sys.stderr):  # a plugin that prints must not spoil the JSON
        diagnosis.run()
    _print_text(report, Area, flags)
    signals: list[int] = []
    with ExitStack() as stack:
        if flags["canary"] is not None:
            from autoscaler.cli.canary import choose_group, run_canary

            chosen = choose_group(flags["canary"], diagnosis, report, is_confirmed=flags["yes"])
            if isinstance(chosen, Check):
                report.add(Area.CANARY, [chosen])
            else:
                signals = stack.enter_context(caught_signals())  # until the report says what is left
                with redirect_stdout(sys.stderr):
                    report.add(Area.CANARY, run_canary(setup, diagnosis.settings, chosen, report, signals))
            _print_text(report, [Area.CANARY], flags)
        print(json.dumps(report.document(), indent=2) if flags["output"] == "json" else report.summary())
    if report.counts[Verdict.FAILED]:
        return 1
    return 128 + signals[0] if signals else 0


def _print_text(report: Report, areas: Iterable[Area], flags: Mapping[str, Any]) -> None:
    if flags["output"] == "text":
        print(*map(plain, report.lines(areas, with_passed=flags["all"])), sep="\n", flush=True)
