"""What can be asked about, and who answers."""

import difflib
from collections.abc import Collection, Iterable
from typing import NamedTuple

from autoscaler.cluster.pod_templates import is_virtual
from autoscaler.explain import documents as d
from autoscaler.explain.buffers import buffer_entry
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.nodes import explain_node
from autoscaler.explain.pods import explain_pending_pod, explain_running_pod
from autoscaler.explain.requests import explain_request
from autoscaler.explain.summary import new_groups
from nodegroups import BadConfiguration

_SPELLINGS = {"pod": "pod", "pods": "pod", "po": "pod", "node": "node", "nodes": "node", "no": "node"}
_REQUEST = "provisioningrequest"
_SPELLINGS |= dict.fromkeys((_REQUEST, "provisioningrequests", "provreq", "provreqs"), _REQUEST)
_BUFFER = "capacitybuffer"
_SPELLINGS |= dict.fromkeys((_BUFFER, "capacitybuffers", "cb"), _BUFFER)

Answer = d.PodDocument | d.NodeDocument | d.RequestDocument | d.BufferDocument


class Subject(NamedTuple):
    """The object that is asked about."""

    kind: str
    key: str

    @classmethod
    def parse(cls, text: str) -> "Subject":
        word, _, key = text.strip().partition("/")
        kind, parts = _SPELLINGS.get(word.lower()), key.split("/")
        if kind is None or not all(parts) or len(parts) > (1 if kind == "node" else 2):
            raise BadConfiguration(
                f"{text!r} names no pod or node. Write pod/NAMESPACE/NAME, node/NAME, "
                f"{_REQUEST}/NAMESPACE/NAME or {_BUFFER}/NAMESPACE/NAME."
            )
        return cls(kind, f"default/{key}" if kind != "node" and len(parts) == 1 else key)

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


def explain(forecast: Forecast, subject: Subject) -> Answer:
    document = _answer(forecast, subject)
    document.create_groups = new_groups(forecast, _bought_from(forecast, document))
    return document


def _bought_from(forecast: Forecast, document: Answer) -> Iterable[str]:
    if isinstance(document, d.NodeDocument):
        return (each.group for each in document.buys)
    if isinstance(document, d.RequestDocument):
        return document.request.buys
    if isinstance(document, d.PodDocument) and document.to:
        new_nodes = (each[document.to].group for each in forecast.bought.values() if document.to in each)
        return [document.to, *new_nodes, *(document.gang.buys if document.gang else ())]
    return ()


def _answer(forecast: Forecast, subject: Subject) -> Answer:
    snapshot = forecast.snapshot
    if subject.kind == _BUFFER:
        require(subject, snapshot.buffers)
        return d.BufferDocument(buffer=buffer_entry(forecast, subject.key))
    if subject.kind == _REQUEST:
        require(subject, snapshot.provisioning_requests)
        return explain_request(forecast, subject.key)
    if subject.kind == "node":
        judged = {*forecast.kept, *(order.node for order in forecast.removals)}
        require(subject, snapshot.nodes.keys() & judged)
        return explain_node(forecast, subject.key)
    if is_virtual(subject.key):
        raise BadConfiguration(
            f"There is no pod {subject.key}. Such a name stands for a pod that does not exist yet, after its "
            "owner's kind and name. Ask about that buffer or request, or about a pod that the controller has."
        )
    require(subject, snapshot.pods)
    pod = snapshot.pods[subject.key]
    return explain_running_pod(forecast, pod) if pod.node else explain_pending_pod(forecast, pod)


def require(subject: Subject, known: Collection[str]) -> None:
    """Raises `BadConfiguration`, with a suggestion, unless it is known."""
    if subject.key not in known:
        name = subject.key.rpartition("/")[2]
        alike = [key for key in known if name[:3] in key][:2000]  # comparing is slow
        close = [key for key in alike if key.endswith(f"/{name}")] or difflib.get_close_matches(
            subject.key, alike, 1
        )
        hint = f"Did you mean {subject.kind}/{close[0]}?" if close else "Check its name."
        raise BadConfiguration(f"There is no {subject.kind} {subject.key}. {hint}")
