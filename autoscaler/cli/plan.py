"""`autoscaler plan`: what it would do now, and what that would cost."""

from collections.abc import Sequence

from autoscaler.cli.asking import Question
from autoscaler.cli.output_flags import REPORT
from autoscaler.cli.parsing import Option
from autoscaler.cli.values import duration, switch
from autoscaler.explain.documents import PlanDocument
from autoscaler.explain.running import ask
from autoscaler.explain.summary import summarise
from nodegroups import BadConfiguration

_SUMMARY = "Show what the autoscaler would do now, from a cluster or a dump. It changes nothing."
_SAVINGS = [
    Option("savings", switch, "show what each further step would save, and what blocks more", False),
    Option(
        "savings-time", duration, "the processor time for each step of --savings", 10, shown_default="10s"
    ),
]


def main(argv: Sequence[str]) -> int:
    with Question(argv, "plan", _SUMMARY, more=[*_SAVINGS, REPORT]) as question:
        if address := question.flags["from"]:
            question.show(ask(address, None, PlanDocument))
            return 0
        flags = question.flags
        if flags["savings"] and flags["add"]:
            raise BadConfiguration(
                "--savings is of the pods that run, but --add asks about others. Give one."
            )
        question.gather()
        without = question.additions and summarise(question.look(with_additions=False))
        is_shown = not flags["savings"] or flags["output"] == "json" or bool(flags["report"])
        plan = summarise(forecast := question.look(follow=is_shown))
        if question.additions and without:
            plan.added = question.additions.compare(without, plan)
        plan.cluster_autoscaler = question.theirs
        question.complete(plan, forecast)
        settings = forecast.settings
        if flags["savings"]:
            from autoscaler.explain.savings.steps import assess

            plan.savings = assess(forecast, flags["savings_time"])
        elif plan.kept and not (settings.consolidation.consolidation_enabled or settings.config.pools):
            plan.assumptions.append("Add --savings to see what fewer or cheaper nodes would save.")
        if path := flags["report"]:
            from autoscaler.explain.report import report_of
            from autoscaler.report.page import write_report

            write_report(path, report_of(forecast, plan))
        question.show(plan)
    return 0
