"""A plan as the content of an HTML report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.explain import documents as d
from autoscaler.explain.cluster_copy import ClusterCopy
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.savings.report import outlook_of
from autoscaler.explain.text import lifecycle
from autoscaler.explain.text.layout import alike, machine_of, price
from autoscaler.planning.model import Fleet
from autoscaler.planning.reasons import count
from autoscaler.report import measures
from autoscaler.report.content import Decision, NodeFill, Report, Run, Sample

_NO_GROUP = "no group"
_WORDINGS = 10


def report_of(forecast: Forecast, plan: d.PlanDocument) -> Report:
    cluster, before, cost = _played_out(forecast), forecast.snapshot, plan.price
    removed = {each.node for each in plan.remove}
    fills_now = [replace(f, fate="removed" * (f.name in removed)) for f in _fills(before, forecast.fleet)]
    fills_after = [
        replace(f, fate="new" * (f.name not in before.nodes))
        for f in _fills(cluster.snapshot, cluster.fleet())
    ]
    marked = " (estimate)" * cost.estimated
    run = Run(
        name="plan",
        figures={
            f"Price an hour, now{marked}": price(cost.before),
            f"After the plan{marked}": price(cost.after),
            "Nodes bought": f"{sum(fill.fate == 'new' for fill in fills_after):,}",
            "Nodes removed": f"{len(removed):,}",
            **{f"Must go: {cause}": f"{n:,}" for cause, n in Counter(e.cause for e in plan.wanted).items()},
            "Pods left pending": f"{len(cluster.snapshot.unbound):,}",
        },
        samples=[
            _sample("now", before, fills_now, cost.before),
            _sample("after the plan", cluster.snapshot, fills_after, cost.after),
        ],
        fills={"Now": fills_now, "After the plan": fills_after},
        decisions=list(_decisions(plan)),
    )
    sources = [f"Prices: {'; '.join(cost.sources)}."] if cost.sources else []
    notes = [*sources, *plan.assumptions, *plan.warnings]
    if plan.savings:
        outlook, notes = outlook_of(plan.savings), [*plan.assumptions, *plan.warnings]
        return Report(title="What the autoscaler would save", notes=notes, runs=[run], outlook=outlook)
    return Report(title="What the autoscaler would do", notes=notes, runs=[run])


def _played_out(forecast: Forecast) -> ClusterCopy:
    cluster, bought = ClusterCopy(forecast.snapshot, forecast.fleet, {}), 0
    for replacements in forecast.bought.values():
        cluster.add(replacements)
        bought += len(replacements)
    cluster.remove([order.node for order in forecast.removals], forecast.destinations)
    for order in forecast.plan.grow:
        names = [f"new node {bought + number} of {order.group}" for number in range(1, order.nodes + 1)]
        bought += order.nodes
        if offering := forecast.fleet.groups[order.group].offering():
            cluster.add(dict.fromkeys(names, offering))
            _bind(cluster, order.pods, names)
    fitting = [key for key, why in forecast.plan.pending.items() if why.code == "fits-existing-node"]
    fitting += sorted(cluster.snapshot.unbound.keys() - forecast.snapshot.unbound.keys())  # after a notice
    _bind(cluster, fitting, list(cluster.snapshot.nodes))
    return cluster


def _bind(cluster: ClusterCopy, pods: Sequence[str], nodes: list[str]) -> None:
    """A plan names only the group of a new pod, so this is first fit; the rest are dealt out in turn."""
    for number, pod in enumerate(cluster.bind(pods, nodes) if nodes else ()):
        cluster.snapshot.set_pod(pod.key, structs.replace(pod, node=nodes[-1 - number % len(nodes)]))


def _fills(snapshot: Snapshot, fleet: Fleet) -> list[NodeFill]:
    return measures.fills(
        snapshot, lambda name: fleet.members[name].group_id if name in fleet.members else _NO_GROUP
    )


def _sample(when: str, snapshot: Snapshot, fills: list[NodeFill], hourly: float) -> Sample:
    return Sample(
        when=when,
        demand=measures.demand(snapshot),
        capacity=measures.capacity(snapshot),
        nodes=Counter(fill.group for fill in fills),
        hourly_cost=hourly,
        waiting=len(snapshot.unbound),
    )


def _decisions(plan: d.PlanDocument) -> Iterator[Decision]:
    yield from (Decision("create-group", [each.group], machine_of(each)) for each in plan.create_groups)
    yield from (Decision("delete-group", [each.group], each.reason.message) for each in plan.delete_groups)
    for growth in plan.grow:
        yield Decision("grow", [growth.group], f"by {count(growth.nodes, 'node')}: {growth.reason.message}")
    for roll in plan.rolls:
        yield Decision("roll", [roll.pool], lifecycle.headline(roll, plan))
    kept = {each.node for each in plan.kept}
    replaced = {name for each in plan.replace for name in each.nodes}
    for act, entries in (
        ("replace", [(each.node, each.reason) for each in plan.remove if each.node in replaced]),
        ("remove", [(each.node, each.reason) for each in plan.remove if each.node not in replaced]),
        ("want", [(each.node, each.reason) for each in plan.wanted if each.node in kept]),
        ("wait", [(each.pod, each.reason) for each in plan.pending]),
        ("keep", [(each.node, each.reason) for each in plan.kept]),
    ):
        for same_code in alike(entries):
            texts = dict.fromkeys(why.message for _, why in same_code)
            if len(texts) > _WORDINGS:
                first, why = same_code[0]
                yield Decision(
                    act, [name for name, _ in same_code], f"for reasons like that of {first}: {why.message}"
                )
            else:
                yield from (
                    Decision(act, [n for n, why in same_code if why.message == text], text) for text in texts
                )
