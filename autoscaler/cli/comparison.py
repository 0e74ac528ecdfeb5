"""Simulated outcomes side by side: as a table, as JSON and as a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autoscaler.cli.groups import origin_json
from autoscaler.cli.idle_settings import idle_settings
from autoscaler.cli.terminal import print_table
from autoscaler.control.notes import Act
from autoscaler.planning.model import SAVING_CAUSES, bases
from autoscaler.planning.reasons import span
from autoscaler.report.content import Report, Run, clock
from autoscaler.sandbox.fault_player import NO_NODE
from autoscaler.sandbox.outcome import Outcome
from autoscaler.sandbox.scenario.model import Scenario
from autoscaler.sandbox.scenario.reader import Contender

_ONE_BASIS = "The settings differ in their prices. All are charged alike, by the first that prices a group."


@dataclass(frozen=True)
class Comparison:
    """The outcomes of one scenario under each of its sets of settings."""

    scenario: Scenario
    provider: str | None
    """Whose adapter and mock it ran through."""
    results: Sequence[tuple[Contender, Outcome]]

    @property
    def summary(self) -> str:
        cloud = f"a mock of {self.provider}" if self.provider else "the in-memory provider"
        return f"{span(self.scenario.duration)}, simulated on {cloud}"

    @property
    def sources(self) -> list[str]:
        """A sentence on where the prices come from, if any machine ran."""
        sources = bases(price for _, outcome in self.results for price in outcome.prices.values())
        return [f"Prices: {'; '.join(sources)}."] if sources else []

    @property
    def notes(self) -> list[str]:
        guessed = sorted({name for _, outcome in self.results for name in outcome.estimated})
        prices = [f"The price of {', '.join(guessed)} is an estimate; give each a price."] if guessed else []
        configs = [each.settings.config.prices for each, _ in self.results]
        if any(each != configs[0] for each in configs):
            prices.append(_ONE_BASIS)
        warnings = {
            f"{contender.name}: {decision.reason}": None
            for contender, outcome in self.results
            for decision in outcome.decisions
            if decision.act == "warn" and not decision.subjects
        }
        warnings |= {
            f"{run.name}: at {clock(each.when or 0)}, in pool {each.subjects[0]}, the {each.reason}": None
            for run, outcome in self.results
            for each in outcome.decisions
            if each.act in (Act.ROLL_STALL, Act.ROLL_STOP)
        }
        warnings |= {
            ": ".join([run.name, *each.subjects, f"at {clock(each.when or 0)}, {NO_NODE}"]): None
            for run, outcome in self.results
            for each in outcome.decisions
            if each.reason == NO_NODE
        }
        warnings |= {
            f"{run.name}: at the end, {what} has no room: {why}.": None
            for run, outcome in self.results
            for what, why in outcome.unmet.items()
        }
        idle = [f"{each.name}: {why}." for each, _ in self.results for why in idle_settings(each.settings)]
        if self.provider and self.scenario.machine_types:
            idle.append(f"machineTypes are not used, as the mock of {self.provider} sells its own.")
        return [*self.scenario.notes, *idle, *prices, *list(warnings)[:10]]

    def print_table(self) -> None:
        columns = [self._figures(outcome) for _, outcome in self.results]
        headings = ["", *(contender.name for contender, _ in self.results)]
        print_table(headings, ([caption, *(each[caption] for each in columns)] for caption in columns[0]))

    def as_json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "scenario": self.scenario.name,
            "seconds": self.scenario.duration,
            "provider": self.provider,
            "notes": self.notes,
            "runs": [_as_json(contender, outcome) for contender, outcome in self.results],
        }

    def write_report(self, path: Path, *notes: str) -> None:
        from autoscaler.report.page import write_report

        runs = [
            Run(
                name=contender.name,
                about=" ".join(contender.flags),
                figures=self._figures(outcome),
                samples=outcome.samples,
                fills=outcome.fills,
                decisions=outcome.decisions,
            )
            for contender, outcome in self.results
        ]
        write_report(
            path,
            Report(
                title=self.scenario.name,
                notes=[f"{self.summary}.", *self.sources, *notes, *self.notes],
                runs=runs,
            ),
        )

    def _figures(self, outcome: Outcome) -> dict[str, str]:
        first = self.results[0][1]
        change = f" ({outcome.cost / first.cost - 1:+.0%})" if first.cost and outcome is not first else ""
        figures = {
            "cost": f"{outcome.cost:,.2f}{change}",
            "most nodes": f"{outcome.most_nodes:,}",
            "launches": f"{outcome.launches:,}",
            "evictions": f"{outcome.evictions:,}",
            "pods that waited": f"{len(outcome.waits):,}",
            "their waits, in all": span(sum(outcome.waits)),
            "longest wait": span(max(outcome.waits, default=0)),
        }
        if any(other.origins for _, other in self.results):
            figures["groups created"] = f"{sum(each.act == Act.CREATE_GROUP for each in outcome.decisions):,}"
        causes = sorted({cause for _, other in self.results for cause in other.removals})
        if not set(causes) <= set(SAVING_CAUSES):
            figures |= {f"nodes removed: {cause}": f"{outcome.removals[cause]:,}" for cause in causes}
        if any(other.still_waiting for _, other in self.results):
            figures["still waiting at the end"] = f"{outcome.still_waiting:,}"
        if any(other.pods_lost for _, other in self.results):
            figures["pods lost with a machine"] = f"{outcome.pods_lost:,}"
        return figures


def _as_json(contender: Contender, outcome: Outcome) -> dict[str, Any]:
    return {
        "name": contender.name,
        "cost": round(outcome.cost, 4),
        "nodeHours": round(outcome.node_hours, 4),
        "mostNodes": outcome.most_nodes,
        "launches": outcome.launches,
        "evictions": outcome.evictions,
        "removals": dict(sorted(outcome.removals.items())),
        "podsWaited": len(outcome.waits),
        "waitSeconds": round(sum(outcome.waits)),
        "longestWaitSeconds": round(max(outcome.waits, default=0)),
        "stillWaiting": outcome.still_waiting,
        "podsLost": outcome.pods_lost,
        "groups": [
            {
                "name": name,
                "cost": round(account.cost, 4),
                "priceEstimated": name in outcome.estimated,
                "priceSource": outcome.prices[name].source.value if name in outcome.prices else None,
                "nodeHours": round(account.node_hours, 4),
                "launches": account.launches,
                "nodesAtEnd": outcome.samples[-1].nodes[name],
                "origin": origin_json(outcome.origins.get(name)),
            }
            for name, account in outcome.groups.items()
        ],
    }
