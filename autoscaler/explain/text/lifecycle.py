"""Lines for a terminal about nodes that must go: one such node, a roll, and a request to retire."""

from collections.abc import Iterable, Iterator

from autoscaler.cluster.keys import RETIRE
from autoscaler.explain import documents as d
from autoscaler.planning.reasons import count


def advice(blockers: Iterable[d.Advice]) -> Iterator[str]:
    for blocker in blockers:
        yield f"  - {blocker.message}"
        if blocker.remedy:
            yield f"    {blocker.remedy}"


def by_when_and_why(wanted: d.Wanted) -> str:
    return f"{f' by {wanted.deadline}' if wanted.deadline else ''}: {wanted.reason.message}"


def wanted_node(title: str, node: d.NodeDocument, wanted: d.Wanted) -> Iterator[str]:
    is_going = node.reason.code == "being-removed"
    fate = "goes" if node.verdict == "removed" else "is going" if is_going else "must go"
    yield f"{title} {fate}{by_when_and_why(wanted)}."
    if node.in_place:
        yield "It is drained first, and its group then launches another machine."
    elif node.buys:
        yield f"Before any eviction it waits for {' and '.join(each.node for each in node.buys)} to be Ready."
    yield from (f"  {each.pod} -> {each.to}" for each in node.pods)
    if node.blockers:
        yield f"It is held, for {count(len(node.blockers), 'reason')}:"
        yield from advice(node.blockers)
    if node.roll and node.roll.left + node.roll.gone > 1:
        yield headline(node.roll, node)


def headline(progress: d.Roll, document: d.Document) -> str:
    in_flight = "in flight" if document.source == "running" else "would begin at once"
    parts = [f"{count(progress.left, 'node')} left", f"{progress.in_flight:,} {in_flight}"]
    parts += [f"{progress.gone:,} gone"] * bool(progress.gone)
    parts += [f"should end about {progress.ends_at}"] * bool(progress.ends_at)
    state = "" if progress.state == "moving" else f" is {progress.state}"
    return f"The roll of pool {progress.pool} for {progress.cause}{state}: {', '.join(parts)}."


def retirement(answer: d.Retirement) -> Iterator[str]:
    node, annotation = f"Node {answer.node}", f"{RETIRE}=true"
    if not answer.changed:
        yield f"{node} is {'already' if answer.retire else 'not'} asked to retire. Nothing was changed."
    elif answer.dry_run:
        change = "get" if answer.retire else "lose"
        yield f"{node} would {change} the annotation {annotation}. Nothing was changed."
    elif answer.retire:
        yield f"{node} is now annotated {annotation}, which autoscaler run acts on."
    else:
        yield f"{node} is no longer asked to retire."
    if answer.retire and not (answer.dry_run and answer.changed):
        yield f"To take that back: autoscaler retire node/{answer.node} --undo"
    yield from (f"warning: {warning}" for warning in answer.warnings)
