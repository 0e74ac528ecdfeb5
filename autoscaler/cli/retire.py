"""`autoscaler retire`: asks `run` to replace one node, by an annotation."""

import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from autoscaler.cli.asking import Question
from autoscaler.cli.parsing import Option
from autoscaler.cli.values import switch
from autoscaler.cluster import keys, wire
from autoscaler.cluster.nodes import Node, decode_node
from autoscaler.explain.documents import Retirement
from autoscaler.explain.explanations import Subject, require
from autoscaler.explain.nodes import explain_node
from nodegroups import BadConfiguration, CloudError, Denied, NodeGroupsError, OutcomeUnknown
from nodegroups.kube import ApiError, Client, NotFound

_SUMMARY = (
    "Have `autoscaler run` replace a node, and say what will come of that. SUBJECT is node/NAME. "
    "The flags of `run` only make the forecast exact; with --dry-run nothing is changed."
)
_UNDO = Option("undo", switch, "take the request back", False)
_NODES = "/api/v1/nodes"
_NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_HAS_BEGUN = (
    "its removal has begun, and is called off only if no pod has been evicted yet; "
    "to stop a drain, create ConfigMap nodegroups-pause"
)


def main(argv: Sequence[str]) -> int:
    with Question(
        argv, "retire", _SUMMARY, operand="subject", more=[_UNDO], less=("from", "add")
    ) as question:
        flags = question.flags
        subject, retire = _subject(flags["subject"]), not flags["undo"]
        if flags["filename"]:
            if not flags["dry_run"]:
                raise BadConfiguration("A dump cannot be changed. Leave out -f, or add --dry-run.")
            question.gather()
            require(subject, question.snapshot.nodes)
            node = question.snapshot.nodes[subject.key]
        else:
            node = _read(question.client, subject)
        answer = Retirement(
            node=node.name, retire=retire, changed=node.asks_to_retire != retire, dry_run=flags["dry_run"]
        )
        if retire:  # before the write, so that a mistake in the flags changes nothing
            _foresee(question, answer)
        elif answer.changed and node.removal:
            answer.warnings.append(_HAS_BEGUN)
        if answer.changed and not answer.dry_run:
            _write(question.client, node, retire)
        question.show(answer)
    return 0


def _subject(text: str) -> Subject:
    with suppress(BadConfiguration):
        if (subject := Subject.parse(text)).kind == "node" and _NODE_NAME.fullmatch(subject.key):
            return subject
    example = text if _NODE_NAME.fullmatch(text) else "NAME"
    raise BadConfiguration(
        f"{text!r} names no node. Write node/{example}, with the name that kubectl get nodes shows."
    )


def _read(client: Client, subject: Subject) -> Node:
    try:
        return decode_node(client.get(f"{_NODES}/{subject.key}", wire.Node))
    except Denied as error:
        raise _denied(error, subject.key) from None
    except NotFound:
        names: list[str] = []
        with suppress(CloudError):
            names = [each.metadata.name for each in client.items(_NODES, wire.Object)]
        require(subject, [name for name in names if name != subject.key])
        raise


def _foresee(question: Question, answer: Retirement) -> None:
    """The request does not depend on it: whoever may annotate a node need not be able to read the rest."""
    try:
        if not question.flags["filename"]:
            question.gather()
        snapshot = question.snapshot
        require(Subject("node", answer.node), snapshot.nodes)
        node = snapshot.nodes[answer.node]
        snapshot.set_node(
            node.name, structs.replace(node, annotations={**node.annotations, keys.RETIRE: "true"})
        )
        forecast = question.look()
    except CloudError as error:
        answer.warnings.append(f"what will come of it is not known: {error}")
        return
    answer.forecast = explain_node(forecast, answer.node)
    question.complete(answer.forecast, forecast)


def _write(client: Client, node: Node, retire: bool) -> None:
    # The UID spares a new node that has taken the name since.
    patch = {"metadata": {"uid": node.uid, "annotations": {keys.RETIRE: "true" if retire else None}}}
    try:
        client.patch(f"{_NODES}/{node.name}", patch, wire.Wire)
    except Denied as error:
        raise _denied(error, node.name) from None
    except OutcomeUnknown as error:
        raise NodeGroupsError(f"Node {node.name} may or may not be changed: {error}. Repeat this.") from None
    except ApiError as error:
        raise NodeGroupsError(f"Node {node.name} was not changed: {error}.") from None


def _denied(error: Denied, name: str) -> NodeGroupsError:
    return NodeGroupsError(
        f"Node {name} was not changed: {error}. Sign in as someone who may get and patch nodes."
    )
