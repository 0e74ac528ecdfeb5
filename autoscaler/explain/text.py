"""The documents as lines for a terminal. Like reasons are grouped, so that 1,000 nodes fit a screen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from autoscaler.explain import buffers, lifecycle_text, requests
from autoscaler.explain import documents as d
from autoscaler.explain.gangs import gang_line
from autoscaler.planning.model import INTERRUPTED
from autoscaler.planning.reasons import count

T = TypeVar("T")

_ROWS, _NAMES = 6, 3
_HOURS_A_MONTH = 730


def price(hourly: float, *, signed: bool = False) -> str:
    return f"{hourly:{'+' if signed else ''},.{2 if abs(hourly) >= 10 else 3}f}"


def machine_of(new: d.NewGroup) -> str:
    return ", ".join(filter(None, [new.machine_type, new.zone, new.capacity_type, f"for pool {new.pool}"]))


def alike(entries: Iterable[tuple[str, d.Why]]) -> list[list[tuple[str, d.Why]]]:
    """Names with their reasons, by code; the commonest first."""
    by_code = defaultdict(list)
    for name, why in entries:
        by_code[why.code].append((name, why))
    return sorted(by_code.values(), key=len, reverse=True)


class Lines:
    """The renderer of a document as lines for a terminal."""

    def __init__(self, *, everything: bool) -> None:
        self._everything = everything
        self._cut = False

    def of(self, document: d.Document | d.Retirement) -> list[str]:
        if isinstance(document, d.Retirement):
            forecast = ["", *self.of(document.forecast)] if document.forecast else []
            return [*lifecycle_text.retirement(document), *forecast]
        sections: list[Iterable[str]] = []
        if isinstance(document, d.PlanDocument):
            sections = self._plan(document)
        elif isinstance(document, d.NodeDocument):
            sections = [self._node(document)]
        elif isinstance(document, d.PodDocument):
            sections = [self._pod(document)]
        elif isinstance(document, d.RequestDocument):
            sections = [requests.request_lines(document, self._names(document.request.nodes))]
        elif isinstance(document, d.BufferDocument):
            sections = [self._buffer(document.buffer)]
        if not isinstance(document, d.PlanDocument):
            sections.append(self._new_groups(document.create_groups))
        blocks = [list(section) for section in (*sections, self._history(document), self._notes(document))]
        if self._cut:
            blocks[-1].append("Lists are cut short; --all or -o json has them in full.")
        return [line for block in blocks if block for line in ("", *block)][1:]

    def _first(self, items: Sequence[T], most: int) -> Sequence[T]:
        if self._everything or len(items) <= most:
            return items
        self._cut = True
        return items[:most]

    def _names(self, names: Sequence[str]) -> str:
        shown = self._first(names, _NAMES)
        return ", ".join(shown) + (
            f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
        )

    def _rows(self, rows: Sequence[Sequence[str]], indent: str = "  ", most: int = _ROWS) -> Iterator[str]:
        """Each row is one or more lines."""
        shown = self._first(rows, most)
        yield from (indent + line for row in shown for line in row)
        if len(shown) < len(rows):
            yield f"{indent}and {len(rows) - len(shown):,} more"

    def _plan(self, plan: d.PlanDocument) -> list[Iterable[str]]:
        idle = not (plan.grow or plan.remove or plan.give_up or plan.delete_groups)
        wanted = {each.node for each in plan.wanted}
        return [
            [f"Nothing {'new ' * any(roll.in_flight for roll in plan.rolls)}to buy or remove."] * idle,
            self._growth(plan),
            self._removals(plan),
            self._new_groups(plan.create_groups),
            self._deleted_groups(plan.delete_groups),
            self._give_ups(plan.give_up),
            self._notices(plan),
            self._rolls(plan),
            ["Gangs", *self._rows([[gang_line(each)] for each in plan.gangs])] * bool(plan.gangs),
            self._requests(plan.requests),
            self._reasons(
                "Buy nothing for", "pending pod", [(each.pod, each.reason) for each in plan.pending]
            ),
            self._reasons("Keep", "node", [(e.node, e.reason) for e in plan.kept if e.node not in wanted]),
            self._buffers(plan.buffers),
            _cost(plan),
            _their_flags(plan.cluster_autoscaler),
        ]

    def _growth(self, plan: d.PlanDocument) -> Iterator[str]:
        if plan.grow:
            yield f"Buy {count(sum(each.nodes for each in plan.grow), 'node')}"
        yield from self._rows(
            [
                [
                    f"{each.group}: {each.size} -> {each.size + each.nodes}, "
                    f"{price(each.hourly_price, signed=True)} an hour",
                    f"  for {self._names(each.pods)}" if each.pods else f"  as {each.reason.message}",
                ]
                for each in plan.grow
            ]
        )

    def _removals(self, plan: d.PlanDocument) -> Iterator[str]:
        by_node = {each.node: each for each in plan.remove}
        replacements = [
            [
                f"{self._names(each.nodes)} by {self._names([purchase.node for purchase in each.buys])}, "
                f"{price(0 - each.saving, signed=True)} an hour{' (estimate)' * each.estimated}"
                + (
                    ""
                    if (why := by_node[each.nodes[0]].reason).code == "consolidated"
                    else f": {why.message}"
                ),
                *self._moves([pod for name in each.nodes for pod in by_node.pop(name).pods]),
            ]
            for each in plan.replace
        ]
        drained = [each for each in by_node.values() if each.pods]
        rows = [
            [f"{self._names([name for name, _ in entries])}: {entries[0][1].message}"]
            for entries in alike((each.node, each.reason) for each in by_node.values() if not each.pods)
        ]
        rows += ([f"{each.node}: {each.reason.message}", *self._moves(each.pods)] for each in drained)
        if rows:
            saving = sum(each.hourly_price for each in by_node.values())
            yield f"Remove {count(len(by_node), 'node')}, {price(-saving, signed=True)} an hour"
            yield from self._rows(rows, most=4)
        if replacements:
            yield f"Replace {count(len(plan.remove) - len(by_node), 'node')}"
            yield from self._rows(replacements, most=4)

    def _new_groups(self, entries: Sequence[d.NewGroup]) -> Iterator[str]:
        if entries:
            yield f"Create {count(len(entries), 'group')}"
        yield from self._rows([[f"{each.group}: {machine_of(each)}"] for each in entries])

    def _deleted_groups(self, entries: Sequence[d.DeletedGroup]) -> Iterator[str]:
        if entries:
            yield f"Delete {count(len(entries), 'group')}"
        yield from self._rows([[f"{each.group}: {each.reason.message}"] for each in entries])

    def _rolls(self, plan: d.PlanDocument) -> Iterator[str]:
        for roll in plan.rolls:
            yield lifecycle_text.headline(roll, plan)
            for held in roll.blockers:
                yield f"  {self._names(held.nodes)}: {held.reason.message}"
                if held.reason.remedy:
                    yield f"    {held.reason.remedy}"

    def _requests(self, entries: Sequence[d.Request]) -> Iterator[str]:
        if entries:
            yield count(len(entries), "ProvisioningRequest")
        open_first = sorted(entries, key=lambda each: each.state in ("failed", "expired", "unanswered"))
        yield from self._rows([[requests.headline(each)] for each in open_first])

    def _notices(self, plan: d.PlanDocument) -> Iterator[str]:
        kept = {each.node: each.reason for each in plan.kept}
        noticed = [each for each in plan.wanted if each.cause == INTERRUPTED and each.node in kept]
        if noticed:
            yield f"The cloud will take {count(len(noticed), 'node')}"
        yield from self._rows(
            [[f"{e.node}{lifecycle_text.by_when_and_why(e)}", f"  {kept[e.node].message}"] for e in noticed]
        )

    def _moves(self, pods: Sequence[d.Destination]) -> Iterator[str]:
        by_destination = defaultdict(list)
        for each in pods:
            by_destination[each.to].append(each.pod)
        return self._rows(
            [[f"{self._names(keys)} -> {destination}"] for destination, keys in by_destination.items()],
            most=2,
        )

    def _give_ups(self, entries: Sequence[d.GiveUp]) -> Iterator[str]:
        if entries:
            yield f"Give up {count(sum(each.machines for each in entries), 'machine')}"
        yield from self._rows(
            [
                [f"{e.group}, {e.instance or count(e.machines, 'request')}: {e.reason.message}"]
                for e in entries
            ]
        )

    def _reasons(self, verb: str, noun: str, entries: Sequence[tuple[str, d.Why]]) -> Iterator[str]:
        if entries:
            yield f"{verb} {count(len(entries), noun)}"
        for same_code in alike(entries):
            by_text = defaultdict(list)
            for name, why in same_code:
                by_text[why.message].append(name)
            texts = sorted(by_text, key=lambda text: -len(by_text[text]))
            shown = self._first(texts, _NAMES if noun != "node" or len(texts) <= _NAMES else 1)
            yield from (f"  {self._names(by_text[text])}: {text}" for text in shown)
            if rest := len(same_code) - sum(len(by_text[text]) for text in shown):
                yield f"    and {rest:,} more for a like reason ({same_code[0][1].code})"

    def _node(self, node: d.NodeDocument) -> Iterator[str]:
        title = f"Node {node.node}{f' of {node.group}' if node.group else ''}"
        if node.wanted:
            yield from lifecycle_text.wanted_node(title, node, node.wanted)
        elif node.blockers:
            yield f"{title} stays, for {count(len(node.blockers), 'reason')}:"
            yield from lifecycle_text.advice(node.blockers)
        else:
            yield f"{title} {'goes' if node.verdict == 'removed' else 'is going'}: {node.reason.message}."
            yield from (f"  {each.pod} -> {each.to}" for each in node.pods)
        if use := node.devices:
            yield f"It has {count(use.devices, 'device')}, and their utilisation is {use.utilisation:.0%}."
        if saving := node.saving:
            amount = (
                f"{'at most ' * saving.at_most}{price(saving.hourly_price)} an hour, "
                f"{saving.hourly_price * _HOURS_A_MONTH:,.0f} a month{' (estimate)' * saving.estimated}"
            )
            yield f"That holds up a saving of {amount}." if node.blockers else f"It costs {amount}."

    def _pod(self, pod: d.PodDocument) -> Iterator[str]:
        yield f"Pod {pod.pod} {_fate(pod)}."
        if pod.reason and pod.reason.remedy:
            yield f"  {pod.reason.remedy}"
        if pod.gang:
            yield f"{gang_line(pod.gang)}."
        if pod.preemption and pod.preemption.victims:
            yield f"It should preempt {self._names(pod.preemption.victims)}."
        if pod.blockers:
            yield "It keeps that node from going:"
            yield from lifecycle_text.advice(pod.blockers)
        if pod.groups:
            yield "Groups:"
        advised = set()
        for each in pod.groups:
            chosen = "grows for it" if each.group == pod.to else "could take it"
            yield f"  {each.title}: {each.reason.message if each.reason else chosen}"
            remedy = each.reason and each.reason.remedy
            if remedy and remedy not in advised and pod.verdict == "pending":
                advised.add(remedy)
                yield f"    {remedy}"
        if pod.nodes:
            yield "Nodes that do not take it:"
            yield from self._rows([[f"{count(each.nodes, 'node')}: {each.message}"] for each in pod.nodes])

    def _buffers(self, entries: Sequence[d.Buffer]) -> Iterator[str]:
        if entries:
            yield f"Headroom for {count(len(entries), 'CapacityBuffer')}"
        yield from self._rows(
            [
                [
                    f"{each.buffer}: {buffers.headline(each, price(each.hourly_price))}",
                    *(f"  {why.message}" for why in self._first(each.reasons, _NAMES)),
                ]
                for each in entries
            ]
        )
        if any(each.hourly_price for each in entries):
            yield f"  {buffers.PRICING}"

    def _buffer(self, entry: d.Buffer) -> Iterator[str]:
        yield f"CapacityBuffer {entry.buffer} has {buffers.headline(entry, price(entry.hourly_price))}."
        yield from self._rows([[f"{name}: {count(pods, 'pod')}"] for name, pods in entry.nodes.items()])
        if entry.reasons:
            yield "It has less than it asks for:"
            yield from lifecycle_text.advice(entry.reasons)
        if entry.hourly_price:
            yield buffers.PRICING

    def _history(self, document: d.Document) -> Iterator[str]:
        yield from (f"{e.group}, until {e.until}: {e.reason.message}" for e in document.back_offs)
        if document.recent:
            yield "Recent actions, newest first:"
            yield from self._rows([[f"{e.time} {e.act} {e.message}"] for e in document.recent[::-1]], most=10)

    def _notes(self, document: d.Document) -> Iterator[str]:
        if document.source == "running":
            yield f"From the running autoscaler's plan of {document.time}."
        yield from document.assumptions
        yield from self._rows([[f"warning: {warning}"] for warning in document.warnings], indent="")


def _fate(pod: d.PodDocument) -> str:
    message = pod.reason.message if pod.reason else ""
    if pod.verdict == "moved":
        return f"moves from {pod.node} to {pod.to}, as that node goes: {message}"
    if pod.wanted and not pod.reason:
        bought = f". Its successor gets a new node in {pod.to}" if pod.to else ""
        return f"is on {pod.node}, which must go{lifecycle_text.by_when_and_why(pod.wanted)}{bought}"
    if pod.verdict == "running":
        return f"is on {pod.node}" + (f", and ends when that node goes: {message}" if message else "")
    if pod.verdict == "buys":
        return f"gets a new node in {pod.to}: {message}"
    if pod.reason is None:
        return "buys no node: the scheduler has not marked it unschedulable"
    if pod.reason.code == "gang-short" and pod.groups:
        message = message.partition("; for the next")[0]
    listed_below = pod.reason.code == "no-group-fits" and pod.groups
    return f"buys no node: {message.partition(' (')[0] if listed_below else message}"


def _cost(plan: d.PlanDocument) -> Iterator[str]:
    cost = plan.price
    marked = " (estimated from cores, memory and GPUs)" * cost.estimated
    if plan.groups:
        change = price(cost.after - cost.before, signed=True)
        yield f"Price an hour: {price(cost.before)} now, {price(cost.after)} after, {change}{marked}"
    if added := plan.added:
        unplaced = f"; {added.unplaced} of them get no room from this plan" if added.unplaced else ""
        yield (
            f"The {count(added.pods, 'added pod')} would cost {price(added.hourly_price)} an hour, "
            f"{added.hourly_price * _HOURS_A_MONTH:,.0f} a month, "
            f"for {count(added.nodes, 'node')} more{unplaced}"
        )


def _their_flags(theirs: d.TheirFlags | None) -> Iterator[str]:
    if theirs:
        if theirs.taken:
            yield f"Flags were taken from Deployment {theirs.deployment}, but for its provider and its files."
        else:
            yield f"Deployment {theirs.deployment} is a Cluster Autoscaler; --ca-flags takes its flags."
        yield from (f"  autoscaler run would refuse {each.flag}: {each.reason}" for each in theirs.refused)
