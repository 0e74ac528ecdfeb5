"""What `plan --savings` found, as lines. The report uses the same words."""

from collections.abc import Iterable, Iterator, Sequence

from autoscaler.explain import documents as d
from autoscaler.explain.text.layout import Layout, price
from autoscaler.planning.reasons import count

TITLES: dict[d.StepName, str] = {
    "now": "Now",
    "scale-down": "After plain scale-down",
    "consolidation": "After consolidation",
    "any-type": "With any machine type",
    "bound": "Lower bound",
}
COLUMNS = ("An hour", "A month", "Saves a month", "Nodes", "Pods moved")
NOTHING_OURS = "Nothing can be priced: no node is in a group of ours."
CUT_SHORT = "The time ran out, so it may save more. Raise --savings-time."
ACCURACY: dict[d.Accuracy, str] = {"settled": "", "at-least": "at least ", "at-most": "at most "}


def monthly(hourly: float) -> str:
    return f"{hourly * d.HOURS_A_MONTH:,.0f}"


def saving(now: d.SavingsStep, step: d.SavingsStep) -> str:
    share = 1 - step.hourly_price / now.hourly_price if now.hourly_price else 0
    return f"{step.monthly_saving:,.0f} ({share:.0%})"


def cells(now: d.SavingsStep, step: d.SavingsStep) -> list[str]:
    """One for each of `COLUMNS`."""
    return [
        price(step.hourly_price),
        monthly(step.hourly_price),
        "" if step is now else f"{'at least ' * step.cut_short}{saving(now, step)}",
        "" if step.nodes is None else f"{step.nodes:,}",
        "" if step is now or step.moved_pods is None else f"{len(step.moved_pods):,}",
    ]


def machines(step: d.SavingsStep) -> list[str]:
    return [f"{number:,} {name}" for name, number in (step.machines or {}).items()]


def sources(savings: d.Savings) -> str:
    return f"Prices: {'; '.join(savings.sources) or 'no node is in a group of ours'}."


def savings_sections(layout: Layout, savings: d.Savings) -> list[Iterable[str]]:
    now, *steps, _ = savings.steps
    if not now.nodes:
        return [[NOTHING_OURS], savings.assumptions]
    rows = [["", *COLUMNS], *([TITLES[step.step], *cells(now, step)] for step in savings.steps)]
    told: set[tuple[str, str]] = set()
    details = [list(_step(layout, step, told)) for step in steps]
    return [[*_table(rows), sources(savings)], *details, savings.assumptions]


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for title, *rest in rows:
        yield "   ".join([title.ljust(first), *map(str.rjust, rest, widths)]).rstrip()


def _step(layout: Layout, step: d.SavingsStep, told: set[tuple[str, str]]) -> Iterator[str]:
    """A blocker that is in `told` has had its reason and its remedy, under an earlier step."""
    yield f"{TITLES[step.step]}: {layout.names(machines(step)) or 'no node'}"
    yield f"  Needs {step.needs}."
    if step.moved_pods:
        yield f"  Moves {layout.names(step.moved_pods)}."
    if step.cut_short:
        yield f"  {CUT_SHORT}"
    if step.blockers:
        yield "  The blockers that cost most:"
    for each in step.blockers:
        cost = f"{price(each.hourly_price)} an hour, {monthly(each.hourly_price)} a month"
        nodes = count(len(each.nodes), "node")
        shared = f", held also by {layout.names(each.shared_with)}" if each.shared_with else ""
        yield f"  - {ACCURACY[each.accuracy]}{cost}: {each.subject} ({nodes}{shared})"
        if (each.subject, each.reason.code) not in told:
            told.add((each.subject, each.reason.code))
            yield f"      {each.reason.message}"
            yield from (f"      {remedy}" for remedy in [each.reason.remedy] if remedy)
