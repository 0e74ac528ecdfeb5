"""A plan as lines. Like reasons are grouped, so that 1,000 nodes fit a screen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from autoscaler.explain import buffers, requests
from autoscaler.explain import documents as d
from autoscaler.explain.gangs import gang_line
from autoscaler.explain.text import lifecycle
from autoscaler.explain.text.layout import NAMES, Layout, alike, machine_of, price
from autoscaler.planning.model import INTERRUPTED
from autoscaler.planning.reasons import count


def plan_sections(layout: Layout, plan: d.PlanDocument) -> list[Iterable[str]]:
    idle = not (plan.grow or plan.remove or plan.give_up or plan.delete_groups)
    wanted = {each.node for each in plan.wanted}
    return [
        [f"Nothing {'new ' * any(roll.in_flight for roll in plan.rolls)}to buy or remove."] * idle,
        _growth(layout, plan),
        _removals(layout, plan),
        new_groups(layout, plan.create_groups),
        _deleted_groups(layout, plan.delete_groups),
        _give_ups(layout, plan.give_up),
        _notices(layout, plan),
        _rolls(layout, plan),
        ["Gangs", *layout.rows([[gang_line(each)] for each in plan.gangs])] * bool(plan.gangs),
        _requests(layout, plan.requests),
        _reasons(
            layout, "Buy nothing for", "pending pod", [(each.pod, each.reason) for each in plan.pending]
        ),
        _reasons(layout, "Keep", "node", [(e.node, e.reason) for e in plan.kept if e.node not in wanted]),
        _buffers(layout, plan.buffers),
        _cost(plan),
        _their_flags(plan.cluster_autoscaler),
    ]


def _growth(layout: Layout, plan: d.PlanDocument) -> Iterator[str]:
    if plan.grow:
        yield f"Buy {count(sum(each.nodes for each in plan.grow), 'node')}"
    yield from layout.rows(
        [
            [
                f"{each.group}: {each.size} -> {each.size + each.nodes}, "
                f"{price(each.hourly_price, signed=True)} an hour",
                f"  for {layout.names(each.pods)}" if each.pods else f"  as {each.reason.message}",
            ]
            for each in plan.grow
        ]
    )


def _removals(layout: Layout, plan: d.PlanDocument) -> Iterator[str]:
    by_node = {each.node: each for each in plan.remove}
    replacements = [
        [
            f"{layout.names(each.nodes)} by {layout.names([purchase.node for purchase in each.buys])}, "
            f"{price(0 - each.saving, signed=True)} an hour{' (estimate)' * each.estimated}"
            + ("" if (why := by_node[each.nodes[0]].reason).code == "consolidated" else f": {why.message}"),
            *_moves(layout, [pod for name in each.nodes for pod in by_node.pop(name).pods]),
        ]
        for each in plan.replace
    ]
    drained = [each for each in by_node.values() if each.pods]
    rows = [
        [f"{layout.names([name for name, _ in entries])}: {entries[0][1].message}"]
        for entries in alike((each.node, each.reason) for each in by_node.values() if not each.pods)
    ]
    rows += ([f"{each.node}: {each.reason.message}", *_moves(layout, each.pods)] for each in drained)
    if rows:
        saving = sum(each.hourly_price for each in by_node.values())
        yield f"Remove {count(len(by_node), 'node')}, {price(-saving, signed=True)} an hour"
        yield from layout.rows(rows, most=4)
    if replacements:
        yield f"Replace {count(len(plan.remove) - len(by_node), 'node')}"
        yield from layout.rows(replacements, most=4)


def new_groups(layout: Layout, entries: Sequence[d.NewGroup]) -> Iterator[str]:
    if entries:
        yield f"Create {count(len(entries), 'group')}"
    yield from layout.rows([[f"{each.group}: {machine_of(each)}"] for each in entries])


def _deleted_groups(layout: Layout, entries: Sequence[d.DeletedGroup]) -> Iterator[str]:
    if entries:
        yield f"Delete {count(len(entries), 'group')}"
    yield from layout.rows([[f"{each.group}: {each.reason.message}"] for each in entries])


def _rolls(layout: Layout, plan: d.PlanDocument) -> Iterator[str]:
    for roll in plan.rolls:
        yield lifecycle.headline(roll, plan)
        for held in roll.blockers:
            yield f"  {layout.names(held.nodes)}: {held.reason.message}"
            if held.reason.remedy:
                yield f"    {held.reason.remedy}"


def _requests(layout: Layout, entries: Sequence[d.Request]) -> Iterator[str]:
    if entries:
        yield count(len(entries), "ProvisioningRequest")
    open_first = sorted(entries, key=lambda each: each.state in ("failed", "expired", "unanswered"))
    yield from layout.rows([[requests.headline(each)] for each in open_first])


def _notices(layout: Layout, plan: d.PlanDocument) -> Iterator[str]:
    kept = {each.node: each.reason for each in plan.kept}
    noticed = [each for each in plan.wanted if each.cause == INTERRUPTED and each.node in kept]
    if noticed:
        yield f"The cloud will take {count(len(noticed), 'node')}"
    yield from layout.rows(
        [[f"{e.node}{lifecycle.by_when_and_why(e)}", f"  {kept[e.node].message}"] for e in noticed]
    )


def _moves(layout: Layout, pods: Sequence[d.Destination]) -> Iterator[str]:
    by_destination = defaultdict(list)
    for each in pods:
        by_destination[each.to].append(each.pod)
    return layout.rows(
        [[f"{layout.names(keys)} -> {destination}"] for destination, keys in by_destination.items()],
        most=2,
    )


def _give_ups(layout: Layout, entries: Sequence[d.GiveUp]) -> Iterator[str]:
    if entries:
        yield f"Give up {count(sum(each.machines for each in entries), 'machine')}"
    yield from layout.rows(
        [[f"{e.group}, {e.instance or count(e.machines, 'request')}: {e.reason.message}"] for e in entries]
    )


def _reasons(layout: Layout, verb: str, noun: str, entries: Sequence[tuple[str, d.Why]]) -> Iterator[str]:
    if entries:
        yield f"{verb} {count(len(entries), noun)}"
    for same_code in alike(entries):
        by_text = defaultdict(list)
        for name, why in same_code:
            by_text[why.message].append(name)
        texts = sorted(by_text, key=lambda text: -len(by_text[text]))
        shown = layout.first(texts, NAMES if noun != "node" or len(texts) <= NAMES else 1)
        yield from (f"  {layout.names(by_text[text])}: {text}" for text in shown)
        if rest := len(same_code) - sum(len(by_text[text]) for text in shown):
            yield f"    and {rest:,} more for a like reason ({same_code[0][1].code})"


def _buffers(layout: Layout, entries: Sequence[d.Buffer]) -> Iterator[str]:
    if entries:
        yield f"Headroom for {count(len(entries), 'CapacityBuffer')}"
    yield from layout.rows(
        [
            [
                f"{each.buffer}: {buffers.headline(each, price(each.hourly_price))}",
                *(f"  {why.message}" for why in layout.first(each.reasons, NAMES)),
            ]
            for each in entries
        ]
    )
    if any(each.hourly_price for each in entries):
        yield f"  {buffers.PRICING}"


def _cost(plan: d.PlanDocument) -> Iterator[str]:
    cost = plan.price
    marked = f" ({'; '.join(cost.sources)})" if cost.sources else ""
    if plan.groups:
        change = price(cost.after - cost.before, signed=True)
        yield f"Price an hour: {price(cost.before)} now, {price(cost.after)} after, {change}{marked}"
    if added := plan.added:
        unplaced = f"; {added.unplaced} of them get no room from this plan" if added.unplaced else ""
        yield (
            f"The {count(added.pods, 'added pod')} would cost {price(added.hourly_price)} an hour, "
            f"{added.hourly_price * d.HOURS_A_MONTH:,.0f} a month, "
            f"for {count(added.nodes, 'node')} more{unplaced}"
        )


def _their_flags(theirs: d.TheirFlags | None) -> Iterator[str]:
    if theirs:
        if theirs.taken:
            yield f"Flags were taken from Deployment {theirs.deployment}, but for its provider and its files."
        else:
            yield f"Deployment {theirs.deployment} is a Cluster Autoscaler; --ca-flags takes its flags."
        yield from (f"  autoscaler run would refuse {each.flag}: {each.reason}" for each in theirs.refused)
