"""Asks the server of `--expander=grpc`. This module needs the `grpc` extra."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, Amounts
from autoscaler.cluster.selectors import ANY_NODE, NAME_FIELD, Requirement, Selector
from autoscaler.planning.model import RemoteOption
from nodegroups import Clock, CloudError, format_quantity
from nodegroups.grpc._expander import ExpanderClient, Fields, encode_pod

_DEADLINE = 5  # the Cluster Autoscaler's
# After a failure, so that a server that hangs does not hold up every plan.
_PAUSE = 60
_LONGEST_QUOTE = 200


class GrpcExpander:
    """A `RemoteExpander` that speaks the Cluster Autoscaler's protocol."""

    def __init__(self, url: str, cert: Path, clock: Clock, deadline: float = _DEADLINE) -> None:
        self._client = ExpanderClient(url, cert)
        self._clock, self._deadline = clock, deadline
        self._failed_at = -float("inf")
        self.warning: str | None = None

    def best(self, options: Sequence[RemoteOption], templates: Mapping[str, Node]) -> Collection[str]:
        offered = [option.group for option in options]
        if 0 <= self._clock.now() - self._failed_at < _PAUSE:
            return offered
        pods = {pod.key: pod for option in options for pod in option.pods}
        encoded = {key: encode_pod(_pod(pod)) for key, pod in pods.items()}
        sent = [(each.group, each.nodes, [encoded[pod.key] for pod in each.pods]) for each in options]
        nodes = {group: _node(node) for group, node in templates.items()}
        try:
            named = set(self._client.best_options(sent, nodes, self._deadline))
        except CloudError as error:
            self._failed_at, quoted = self._clock.now(), str(error)[:_LONGEST_QUOTE]
            self.warning = f"the gRPC expander failed, so it rules out no group for a minute: {quoted!r}"
            return offered
        self.warning = None
        if unknown := named.difference(offered):
            quoted = min(unknown)[:_LONGEST_QUOTE]
            self.warning = f"the gRPC expander chose {quoted!r}, which was not among the options"
        return (named - unknown or offered) if named else ()

    def close(self) -> None:
        self._client.close()


def _node(node: Node) -> Fields:
    taints = [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint in node.taints]
    return {
        "metadata": {"name": node.name, "labels": node.labels, "annotations": node.annotations},
        "spec": {"taints": sorted(taints, key=str)},
        "status": {
            "capacity": _quantities(node.capacity),
            "allocatable": _quantities(node.allocatable),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _pod(pod: Pod) -> Fields:
    """As far as the snapshot has it. One container stands for all."""
    shape, traits = pod.shape, pod.traits
    owner = {"kind": traits.owner_kind.partition(".")[0], "name": traits.owner_name, "controller": True}
    tolerations = [
        {"key": t.key, "operator": t.operator, "value": t.value, "effect": t.effect}
        for t in shape.tolerations
    ]
    meta = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "labels": pod.labels}
    spec = {
        "containers": [{"name": "all", "resources": {"requests": _quantities(shape.amounts)}}],
        "tolerations": sorted(tolerations, key=str),
        "priority": shape.priority,
        "scheduler_name": traits.scheduler,
    }
    if shape.nodes and shape.nodes != ANY_NODE:
        common = frozenset.intersection(*shape.nodes)
        exact = (each for each in common if each.operator == "In" and len(each.values) == 1)
        spec["node_selector"] = {each.key: min(each.values) for each in exact if each.key != NAME_FIELD}
        spec["affinity"] = {"nodes": {"required": {"terms": sorted(map(_term, shape.nodes), key=str)}}}
    return {"metadata": meta | {"owners": [owner] * bool(traits.owner_kind)}, "spec": spec}


def _term(selector: Selector) -> Fields:
    names = {each for each in selector if each.key == NAME_FIELD}
    fields = (each._replace(key="metadata.name") for each in names)
    return {"labels": _requirements(selector - names), "fields": _requirements(fields)}


def _requirements(requirements: Iterable[Requirement]) -> list[Fields]:
    return [{"key": r.key, "operator": r.operator, "values": sorted(r.values)} for r in sorted(requirements)]


def _quantities(amounts: Amounts) -> Fields:
    exact = ((name, Fraction(amount, 1000 if name == CPU else 1)) for name, amount in amounts.items())
    return {name: {"text": format_quantity(amount)} for name, amount in exact}
