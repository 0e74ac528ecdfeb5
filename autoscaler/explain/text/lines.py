"""A whole document as lines: its own sections, and then what every answer says."""

from collections.abc import Iterable, Iterator

from autoscaler.explain import documents as d
from autoscaler.explain import requests
from autoscaler.explain.text import lifecycle
from autoscaler.explain.text.answers import buffer_lines, node_lines, pod_lines
from autoscaler.explain.text.layout import Layout
from autoscaler.explain.text.plan import new_groups, plan_sections
from autoscaler.explain.text.savings import savings_sections


def lines_of(layout: Layout, document: d.Document | d.Retirement) -> list[str]:
    if isinstance(document, d.Retirement):
        forecast = ["", *lines_of(layout, document.forecast)] if document.forecast else []
        return [*lifecycle.retirement(document), *forecast]
    sections: list[Iterable[str]] = []
    if isinstance(document, d.PlanDocument) and document.savings:
        sections = savings_sections(layout, document.savings)
    elif isinstance(document, d.PlanDocument):
        sections = plan_sections(layout, document)
    elif isinstance(document, d.NodeDocument):
        sections = [node_lines(layout, document)]
    elif isinstance(document, d.PodDocument):
        sections = [pod_lines(layout, document)]
    elif isinstance(document, d.RequestDocument):
        sections = [requests.request_lines(document, layout.names(document.request.nodes))]
    elif isinstance(document, d.BufferDocument):
        sections = [buffer_lines(layout, document.buffer)]
    if not isinstance(document, d.PlanDocument):
        sections.append(new_groups(layout, document.create_groups))
    blocks = [list(section) for section in (*sections, _history(layout, document), _notes(layout, document))]
    if layout.is_cut:
        blocks[-1].append("Lists are cut short; --all or -o json has them in full.")
    return [line for block in blocks if block for line in ("", *block)][1:]


def _history(layout: Layout, document: d.Document) -> Iterator[str]:
    yield from (f"{e.group}, until {e.until}: {e.reason.message}" for e in document.back_offs)
    if document.recent:
        yield "Recent actions, newest first:"
        yield from layout.rows([[f"{e.time} {e.act} {e.message}"] for e in document.recent[::-1]], most=10)


def _notes(layout: Layout, document: d.Document) -> Iterator[str]:
    if document.source == "running":
        yield f"From the running autoscaler's plan of {document.time}."
    yield from document.assumptions
    yield from layout.rows([[f"warning: {warning}"] for warning in document.warnings], indent="")
