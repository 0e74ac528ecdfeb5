"""The savings as the first part of an HTML report, in words for someone who approves budgets."""

from autoscaler.explain import documents as d
from autoscaler.explain.text import savings as words
from autoscaler.explain.text.layout import price
from autoscaler.planning.reasons import count
from autoscaler.report.content import Blocker, Outlook, OutlookStep

_MEANINGS: dict[d.StepName, str] = {
    "now": "What the machines cost today.",
    "scale-down": "Machines that are little used are switched off.",
    "consolidation": "Work is packed onto fewer or cheaper machines, of the types in use today.",
    "any-type": "The same, choosing among the cloud's common machine types.",
    "bound": "A yardstick, and not a target: no waste at all.",
}


def outlook_of(savings: d.Savings) -> Outlook:
    now, *_, best, _ = savings.steps
    sign, about = "$" * bool(savings.currency), "About " * savings.estimated
    amount, share = words.saving(now, best).split()
    headline = f"{'At least ' if best.cut_short else about}{sign}{amount} a month {share} can be saved."
    cost = f"{sign}{words.monthly(now.hourly_price)} a month"
    if not round(best.monthly_saving):
        headline = "No saving was found." if now.nodes else words.NOTHING_OURS
    return Outlook(
        headline=headline,
        summary=f"The cluster spends {cost} on {count(now.nodes or 0, 'machine')}. {words.sources(savings)}",
        columns=words.COLUMNS,
        steps=[_step(now, step) for step in savings.steps],
        assumptions=savings.assumptions,
    )


def _step(now: d.SavingsStep, step: d.SavingsStep) -> OutlookStep:
    return OutlookStep(
        title=words.TITLES[step.step],
        meaning=_MEANINGS[step.step],
        share=step.hourly_price / now.hourly_price if now.hourly_price else 0,
        is_reachable=step.step != "bound",
        cells=words.cells(now, step),
        needs=step.needs,
        note=words.CUT_SHORT * step.cut_short,
        machines=words.machines(step),
        moved_pods=step.moved_pods or (),
        blockers=list(map(_blocker, step.blockers)),
    )


def _blocker(blocker: d.CostlyBlocker) -> Blocker:
    return Blocker(
        subject=blocker.subject,
        monthly=words.ACCURACY[blocker.accuracy] + words.monthly(blocker.hourly_price),
        hourly=price(blocker.hourly_price),
        reason=blocker.reason.message,
        remedy=blocker.reason.remedy or "",
        nodes=len(blocker.nodes),
        shared_with=blocker.shared_with,
    )
