"""A DaemonSet as we keep it, and the pod that it would start on a new node."""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from msgspec import structs

from autoscaler.cluster import wire
from autoscaler.cluster.admission import Admission
from autoscaler.cluster.keys import UNSCHEDULABLE_TAINT
from autoscaler.cluster.pods import Pod, Traits, device_claims
from autoscaler.cluster.resources import pod_requests
from autoscaler.cluster.selectors import NAME_FIELD, NodeSelector, equal_to
from autoscaler.cluster.shapes import shape_of

_CONDITIONS = ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure")


@dataclass(frozen=True, slots=True)
class DaemonSet:
    """A DaemonSet: its template as a pod, and whether it makes pods from it."""

    template: Pod
    spec: wire.PodSpec | None = None
    """Its template's, unless that cannot be simulated."""
    generation: str = ""
    """Of its template. Each of its pods is labelled with the one that it was made from."""
    is_deleted: bool = False
    is_refused: bool = False
    """Whether it has no pod, though some nodes should have one, as when a quota forbids them."""

    def next_pod(self, pods: Collection[Pod], admission: Admission) -> Pod | None:
        """What it would start on a new node, given the pods that name it as their owner.

        Admission sizes a pod (a LimitRange, a sidecar, a vertical autoscaler), and only pods show all of it.
        Anyone can name an owner, so it takes the middle one of the newest three, or the smaller of two.
        """
        if self.is_deleted or (self.is_refused and not pods):
            return None
        current = list(filter(self._is_current, pods))
        if not current:
            return None if self.template.shape.gated else self._admitted(admission)
        bound = _one_of_each_node(current)
        if not bound and all(map(_waits_for_more_than_room, current)):
            return None
        newest = heapq.nlargest(3, bound or current, key=attrgetter("created", "key"))
        shape, middle = self.template.shape, (len(newest) - 1) // 2
        names = {name for pod in newest for name in pod.shape.amounts}
        amounts = {name: sorted(pod.shape.amounts.get(name, 0) for pod in newest)[middle] for name in names}
        if not self.generation:  # the pods may be older than the template
            amounts |= {name: max(amount, amounts.get(name, 0)) for name, amount in shape.requests}
        requests = tuple(sorted(item for item in amounts.items() if item[1]))
        priority = sorted(pod.shape.priority for pod in newest)[middle]
        nodes = self._narrowed(newest) if bound else self._admitted(admission).shape.nodes
        shape = replace(shape, requests=requests, priority=priority, nodes=nodes)
        return structs.replace(self.template, shape=shape)

    def _narrowed(self, bound: Sequence[Pod]) -> NodeSelector:
        """With what a namespace or a RuntimeClass added to the node selector of all these pods."""
        own, selectors = self.template.shape.nodes, [term for pod in bound for term in pod.shape.nodes]
        shared = frozenset.intersection(*selectors) if selectors else ()
        keys = {requirement.key for term in own for requirement in term}
        added = {requirement for requirement in shared if requirement.key not in keys}
        return frozenset(term | added for term in own) if added else own

    def _admitted(self, admission: Admission) -> Pod:
        template = self.template
        if self.spec is None:
            return template
        requests = pod_requests(admission.admit(self.spec, template.namespace), None)
        nodes = frozenset(term | admission.runtime(self.spec).nodes for term in template.shape.nodes)
        shape = replace(template.shape, requests=tuple(sorted(requests.items())), nodes=nodes)
        return structs.replace(template, shape=shape)

    def _is_current(self, pod: Pod) -> bool:
        made_from = pod.labels.get("pod-template-generation", "")
        is_usable = pod.deleted is None and pod.shape.unsimulated == self.template.shape.unsimulated
        return is_usable and self.generation in ("", made_from)


def _one_of_each_node(pods: Sequence[Pod]) -> Collection[Pod]:
    """The oldest, which is the one that the controller keeps."""
    kept: dict[str, Pod] = {}
    for pod in pods:
        if pod.node and pod.created < kept.setdefault(pod.node, pod).created:
            kept[pod.node] = pod
    return kept.values()


def _waits_for_more_than_room(pod: Pod) -> bool:
    """Whether an unbound pod may wait on an empty node too: for a gate, a scheduler, a claim or a pod."""
    return pod.shape.gated or not pod.unschedulable or bool(pod.claims or pod.shape.affinity)


def decode_daemon_set(daemon_set: wire.DaemonSet) -> DaemonSet:
    meta, template, status = daemon_set.metadata, daemon_set.spec.template, daemon_set.status
    keys = [UNSCHEDULABLE_TAINT, *(f"node.kubernetes.io/{condition}" for condition in _CONDITIONS)]
    if template.spec.host_network:
        keys.append("node.kubernetes.io/network-unavailable")
    tolerations = template.spec.tolerations + tuple(wire.Toleration(key, "Exists") for key in keys)
    pod = wire.Pod(
        wire.Meta(meta.name, meta.namespace, labels=template.metadata.labels),
        structs.replace(template.spec, tolerations=tolerations, node_name=""),
    )
    shape = shape_of(pod, daemon=False)
    if only := template.spec.node_name:
        shape = replace(shape, nodes=frozenset(term | equal_to({NAME_FIELD: only}) for term in shape.nodes))
    return DaemonSet(
        Pod(
            key=f"{meta.namespace}/{meta.name}",
            namespace=meta.namespace,
            labels=template.metadata.labels,
            shape=shape,
            traits=Traits("DaemonSet", meta.name, daemon=True),
            device_claims=device_claims(pod),
        ),
        spec=None if shape.unsimulated else template.spec,
        generation=meta.annotations.get("deprecated.daemonset.template.generation", ""),
        is_deleted=meta.deletion_timestamp is not None,
        is_refused=status.desired_number_scheduled > 0 and not status.current_number_scheduled,
    )
