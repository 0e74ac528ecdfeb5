"""`autoscaler explain`: why one pod waits, or why one node stays."""

from collections.abc import Sequence

from autoscaler.cli.asking import Question
from autoscaler.explain.documents import BufferDocument, Document, NodeDocument, PodDocument, RequestDocument
from autoscaler.explain.explanations import Subject, explain
from autoscaler.explain.running import ask

_SUMMARY = (
    "Say why a pod waits, or why a node stays. "
    "SUBJECT is pod/NAMESPACE/NAME, node/NAME, provisioningrequest/NAMESPACE/NAME "
    "or capacitybuffer/NAMESPACE/NAME."
)
_DOCUMENTS: dict[str, type[Document]] = {
    "capacitybuffer": BufferDocument,
    "node": NodeDocument,
    "pod": PodDocument,
    "provisioningrequest": RequestDocument,
}


def main(argv: Sequence[str]) -> int:
    with Question(argv, "explain", _SUMMARY, operand="subject") as question:
        subject = Subject.parse(question.flags["subject"])
        if address := question.flags["from"]:
            question.show(ask(address, subject, _DOCUMENTS[subject.kind]))
            return 0
        question.gather()
        document = explain(forecast := question.look(), subject)
        question.complete(document, forecast)
        question.show(document)
    return 0
