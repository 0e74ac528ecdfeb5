"""What `explain` says of one node, pod or buffer, as lines."""

from collections.abc import Iterator

from autoscaler.explain import buffers
from autoscaler.explain import documents as d
from autoscaler.explain.gangs import gang_line
from autoscaler.explain.text import lifecycle
from autoscaler.explain.text.layout import Layout, price
from autoscaler.planning.reasons import count


def node_lines(layout: Layout, node: d.NodeDocument) -> Iterator[str]:
    title = f"Node {node.node}{f' of {node.group}' if node.group else ''}"
    if node.wanted:
        yield from lifecycle.wanted_node(title, node, node.wanted)
    elif node.blockers:
        yield f"{title} stays, for {count(len(node.blockers), 'reason')}:"
        yield from lifecycle.advice(node.blockers)
    else:
        yield f"{title} {'goes' if node.verdict == 'removed' else 'is going'}: {node.reason.message}."
        yield from (f"  {each.pod} -> {each.to}" for each in node.pods)
    if node.receives:
        pods = count(len(node.receives), "pod")
        yield f"By then it has {pods} of other nodes: {layout.names(node.receives)}."
    if use := node.devices:
        yield f"It has {count(use.devices, 'device')}, and their utilisation is {use.utilisation:.0%}."
    if saving := node.saving:
        amount = (
            f"{'at most ' * saving.at_most}{price(saving.hourly_price)} an hour, "
            f"{saving.hourly_price * d.HOURS_A_MONTH:,.0f} a month ({saving.source})"
        )
        yield f"That holds up a saving of {amount}." if node.blockers else f"It costs {amount}."


def pod_lines(layout: Layout, pod: d.PodDocument) -> Iterator[str]:
    yield f"Pod {pod.pod} {_fate(pod)}."
    if pod.reason and pod.reason.remedy:
        yield f"  {pod.reason.remedy}"
    if pod.gang:
        yield f"{gang_line(pod.gang)}."
    if pod.preemption and pod.preemption.victims:
        yield f"It should preempt {layout.names(pod.preemption.victims)}."
    if pod.blockers:
        yield "It keeps that node from going:"
        yield from lifecycle.advice(pod.blockers)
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
        yield from layout.rows([[f"{count(each.nodes, 'node')}: {each.message}"] for each in pod.nodes])


def _fate(pod: d.PodDocument) -> str:
    message = pod.reason.message if pod.reason else ""
    if pod.verdict == "moved":
        return f"moves from {pod.node} to {pod.to}, as that node goes: {message}"
    if pod.wanted and not pod.reason:
        bought = f". Its successor gets a new node in {pod.to}" if pod.to else ""
        return f"is on {pod.node}, which must go{lifecycle.by_when_and_why(pod.wanted)}{bought}"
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


def buffer_lines(layout: Layout, entry: d.Buffer) -> Iterator[str]:
    yield f"CapacityBuffer {entry.buffer} has {buffers.headline(entry, price(entry.hourly_price))}."
    yield from layout.rows([[f"{name}: {count(pods, 'pod')}"] for name, pods in entry.nodes.items()])
    if entry.reasons:
        yield "It has less than it asks for:"
        yield from lifecycle.advice(entry.reasons)
    if entry.hourly_price:
        yield buffers.PRICING
