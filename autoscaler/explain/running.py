"""Both ends of a question to a running autoscaler."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.notes import Note
from autoscaler.explain import documents as d
from autoscaler.explain.explanations import Answer, Subject, explain
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.summary import stamp, summarise
from autoscaler.planning.model import Fleet, NodeState, Plan
from autoscaler.planning.provisioning import request_gang_key
from autoscaler.planning.settings import Settings
from nodegroups import BadConfiguration, NodeGroupsError

D = TypeVar("D", bound=d.Document)

_PATIENCE = 30
_LONGEST_REPLY = 2**28


def answer_from_loop(
    about: str,
    snapshot: Snapshot,
    fleet: Fleet,
    plan: Plan,
    settings: Settings,
    now: float,
    recent: Sequence[tuple[float, Note]],
) -> bytes:
    """`about` is a subject, or empty for the whole plan."""
    # The snapshot has moved on since the plan, and may have nodes that it did not see.
    states = {**dict.fromkeys(snapshot.nodes, NodeState.STARTING), **fleet.states}
    forecast = Forecast(snapshot, replace(fleet, states=states), settings, now, plan)
    forecast.take(plan)
    document: d.Document
    if about:
        document = explain(forecast, subject := Subject.parse(about))
        names = {subject.key, *_related(document)}
        recent = [(time, note) for time, note in recent if not names.isdisjoint(note.subjects)]
    else:
        document = summarise(forecast)
    stamp(document, forecast)
    document.source = "running"
    document.recent = [d.Action(d.timestamp(time), note.act.value, str(note)) for time, note in recent]
    return msgspec.json.encode(document)


def ask(address: tuple[str, int], subject: Subject | None, kind: type[D]) -> D:
    host, port = address[0] or "127.0.0.1", address[1]
    place = f"--from {host}:{port}"
    try:
        with closing(HTTPConnection(host, port, timeout=_PATIENCE)) as connection:
            connection.request(
                "GET", f"/explain?{urlencode({'about': str(subject)})}" if subject else "/plan"
            )
            response = connection.getresponse()
            body = response.read(_LONGEST_REPLY)
    except (OSError, HTTPException, UnicodeError) as error:
        raise NodeGroupsError(
            f"{place}: no autoscaler answers ({getattr(error, 'strerror', None) or type(error).__name__}). "
            "Forward its --explain-port with kubectl port-forward, or leave --from out to plan afresh."
        ) from None
    if response.status != 200:
        told = body[:500].decode(errors="replace").strip()
        raise (BadConfiguration if response.status < 500 else NodeGroupsError)(f"{place}: {told}")
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError:
        raise BadConfiguration(
            f"{place}: the answer cannot be read. Check the port, and use the release that runs there."
        ) from None


def _related(document: Answer) -> list[str | None]:
    if isinstance(document, d.BufferDocument):
        return [*document.buffer.nodes]
    if isinstance(document, d.RequestDocument):
        entry = document.request
        return [request_gang_key(entry.request), *entry.awaits, *entry.buys]
    if isinstance(document, d.NodeDocument):
        return [document.group]
    return [document.node, *(verdict.group for verdict in document.groups)]
