"""Pod templates, and the virtual pods that are made from one."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from msgspec import structs

from autoscaler.cluster import wire
from autoscaler.cluster.admission import Admission
from autoscaler.cluster.pods import Pod, Traits, decode_pod


class _Meta(wire.Meta):
    """A PodTemplate's metadata."""

    generation: int = 0


class WirePodTemplate(wire.Object):
    """A PodTemplate object."""

    metadata: _Meta = msgspec.field(default_factory=_Meta)
    template: dict[str, Any] = msgspec.field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PodTemplate:
    """A PodTemplate as we keep it."""

    namespace: str
    template: wire.Pod = field(repr=False)
    generation: int = 0

    def pod(self, admission: Admission) -> Pod:
        """What the API server would make of it, with the defaults of LimitRanges and its RuntimeClass."""
        meta, spec = self.template.metadata, self.template.spec
        admitted = structs.replace(admission.admit(spec, self.namespace), node_name="", scheduling_gates=())
        pod = decode_pod(wire.Pod(wire.Meta(namespace=self.namespace, labels=meta.labels), admitted))
        if not (required := admission.runtime(spec).nodes):
            return pod
        nodes = frozenset(term | required for term in pod.shape.nodes)
        return structs.replace(pod, shape=replace(pod.shape, nodes=nodes))


def decode_pod_template(item: WirePodTemplate) -> PodTemplate:
    meta = item.metadata
    template = PodTemplate(meta.namespace, msgspec.convert(item.template, wire.Pod), meta.generation)
    if not template.template.spec.containers:
        raise ValueError("its pods have no containers")
    template.pod(Admission())  # a bad quantity or selector is refused now, rather than in a plan
    return template


def virtual_pods(like: Pod, kind: str, name: str, count: int, created: float = 0) -> list[Pod]:
    """`count` unschedulable pods like a template's or a real one, owned by this object of its namespace.

    The keys are `namespace/kind:name-1` and so on, which no real pod can have. Two sets of one owner need two
    names. The caller bounds `count`.
    """
    traits = Traits(kind, name)
    first = structs.replace(
        like,
        traits=traits,
        version="",
        node="",
        nominated="",
        steered_to="",
        phase="Pending",
        ready=False,
        unschedulable=True,
        preempted=False,
        created=created,
        started=None,
        deleted=None,
    )
    prefix = f"{like.namespace}/{kind.lower()}:{name}"
    return [_named(first, f"{prefix}-{number}") for number in range(1, count + 1)]


def _named(pod: Pod, key: str) -> Pod:
    """Each pod has ephemeral claims of its own."""
    if not pod.ephemeral_claims:
        return structs.replace(pod, key=key, uid=key)
    renamed = {old: key + old.removeprefix(pod.key) for old in pod.ephemeral_claims}
    return structs.replace(
        pod,
        key=key,
        uid=key,
        claims=tuple(renamed.get(claim, claim) for claim in pod.claims),
        ephemeral_claims={renamed[old]: template for old, template in pod.ephemeral_claims.items()},
    )
