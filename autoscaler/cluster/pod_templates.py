"""Pod templates, and the virtual pods that are made from one."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from msgspec import structs

from autoscaler.cluster import wire
from autoscaler.cluster.admission import Admission
from autoscaler.cluster.pods import Pod, Traits, decode_pod

REVISION = "nodegroups/revision"
"""On a PodTemplate that we store: a checksum of what it was made from."""


class WirePodTemplate(wire.Object):
    """A PodTemplate object."""

    metadata: wire.MetaWithGeneration = msgspec.field(default_factory=wire.MetaWithGeneration)
    template: dict[str, Any] = msgspec.field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PodTemplate:
    """A PodTemplate as we keep it."""

    namespace: str
    template: wire.Pod = field(repr=False)
    priority_class: str = ""
    checksum: int = 0
    generation: int = 0
    revision: str = ""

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
    revision = meta.annotations.get(REVISION, "")
    return replace(
        read_template(meta.namespace, item.template), generation=meta.generation, revision=revision
    )


def read_template(namespace: str, given: dict[str, Any]) -> PodTemplate:
    """The template of a PodTemplate or of a workload. A bad one raises ValueError."""
    pod = msgspec.convert(given, wire.Pod)
    if not pod.spec.containers:
        raise ValueError("its pods have no containers")
    priority_class = str(given["spec"].get("priorityClassName", ""))
    template = PodTemplate(namespace, pod, priority_class, zlib.crc32(msgspec.json.encode(given)))
    template.pod(Admission())  # a bad quantity or selector is refused now, rather than in a plan
    return template


def storable(kind: str, manifest: dict[str, Any], admission: Admission) -> dict[str, Any]:
    """The `template` of a PodTemplate for pods like this Pod, or like those of this template or workload."""
    source = manifest if kind == "Pod" else manifest.get("template") or manifest["spec"]["template"]
    spec = {key: v for key, v in source["spec"].items() if key not in ("nodeName", "ephemeralContainers")}
    if kind != "Pod":
        given = msgspec.convert(spec, wire.PodSpec)
        admitted = admission.admit(given, manifest["metadata"]["namespace"])
        for name, sized in (
            ("containers", admitted.containers),
            ("initContainers", admitted.init_containers),
        ):
            spec[name] = [
                each | {"resources": each.get("resources", {}) | msgspec.to_builtins(like.resources)}
                for each, like in zip(spec.get(name, ()), sized, strict=True)
            ]
        spec |= {"overhead": admitted.overhead} if admitted.overhead else {}
        required = {each.key: min(each.values) for each in admission.runtime(given).nodes}
        spec["nodeSelector"] = given.node_selector | required
    meta = source.get("metadata", {})
    return {"metadata": {key: meta[key] for key in ("labels", "annotations") if key in meta}, "spec": spec}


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
        claims=tuple(claim for claim in like.claims if not _is_of_its_ordinal(claim, like)),
    )
    prefix = f"{like.namespace}/{kind.lower()}:{name}"
    return [_named(first, f"{prefix}-{number}") for number in range(1, count + 1)]


def is_virtual(key: str) -> bool:
    """Whether `virtual_pods` made this key."""
    return ":" in key


def _is_of_its_ordinal(claim: str, pod: Pod) -> bool:
    """A StatefulSet's next pod gets a new claim, which this one's volume says nothing about."""
    return pod.traits.is_owned_by_any("StatefulSet") and claim.endswith(f"-{pod.name}")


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
