"""The workloads that CapacityBuffers name. They may be of any kind, so they are read and not watched."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.pod_templates import PodTemplate, read_template
from autoscaler.cluster.selectors import NOTHING, Requirement, Selector, equal_to, label_selector

Json = dict[str, Any]

_BUILT_IN = {
    *(("apps", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet")),
    *(("", kind) for kind in ("ReplicationController", "Pod", "PodTemplate")),
    ("batch", "Job"),
}
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_REQUIREMENT = re.compile(r"(!?)([^\s,=!()]+)(?:(!=|==?)([^\s,=!()]*)| (in|notin) \(([^()]*)\))?(?:,|$)")
_LONGEST_SELECTOR = 10_000


class Reference(NamedTuple):
    """One object of a namespace."""

    api_group: str
    kind: str
    key: str

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class _Spec(wire.Wire):
    """The spec of a workload, or of its Scale."""

    replicas: int | None = None
    parallelism: int = 1
    selector: dict[str, Any] | None = None
    template: Json | None = None


class _Status(wire.Wire):
    """The status of a Scale, which custom workloads copy from their own."""

    selector: str = ""


class _Workload(wire.Object):
    """A workload, or its Scale."""

    kind: str = ""
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


@dataclass(frozen=True, slots=True)
class Scalable:
    """A workload: how many pods it wants, and which are its own."""

    replicas: int = 0
    selector: Selector = NOTHING
    template: PodTemplate | None = None
    problem: str = ""
    """Why it is of no use, as a clause."""


def decode_scalable(manifest: Mapping[str, Any] | None) -> Scalable:
    """From the workload or from its Scale. None is one that does not exist."""
    if manifest is None:
        return Scalable(problem="does not exist, or has no scale subresource")
    try:
        item = msgspec.convert(manifest, _Workload)
        spec = item.spec
        unset = 0 if item.kind == "Scale" else spec.parallelism
        template = read_template(item.metadata.namespace, spec.template) if spec.template else None
        return Scalable(unset if spec.replicas is None else spec.replicas, _selector(item), template)
    except ValueError:
        return Scalable(problem="cannot be read")


def _selector(item: _Workload) -> Selector:
    if not (given := item.spec.selector):
        return _parse(item.status.selector)
    if given.keys() & {"matchLabels", "matchExpressions"}:
        return label_selector(msgspec.convert(given, wire.LabelSelector))
    return equal_to(msgspec.convert(given, dict[str, str]))


def _parse(text: str) -> Selector:
    """As the API server writes one: `app=web,tier in (a,b),!canary`."""
    requirements, position = set(), 0
    while position < len(text):
        if len(text) > _LONGEST_SELECTOR or not (found := _REQUIREMENT.match(text, position)):
            raise ValueError("it is no selector")
        absent, key, sign, value, word, values = found.groups()
        position = found.end()
        if sign or word:
            operator = "NotIn" if sign == "!=" or word == "notin" else "In"
            requirements.add(Requirement(key, operator, frozenset((value if sign else values).split(","))))
        else:
            requirements.add(Requirement(key, "DoesNotExist" if absent else "Exists"))
    return frozenset(requirements) or NOTHING


def path_of(reference: Reference, get: Callable[[str], Json]) -> str | None:
    """Where a built-in object is served, or the Scale of any other. `get` reads the API's discovery."""
    group, kind, key = reference
    namespace, _, name = key.partition("/")
    if not (_NAME.fullmatch(name) and _NAME.fullmatch(group or "core")):
        return None
    if (group, kind) in _BUILT_IN:
        return f"{f'/apis/{group}' if group else '/api'}/v1/namespaces/{namespace}/{kind.lower()}s/{name}"
    for version in get(f"/apis/{group}")["versions"] if group else ():
        root = f"/apis/{version['groupVersion']}"
        for resource in get(root)["resources"] or ():
            if resource["kind"] == kind and "/" not in resource["name"]:
                return f"{root}/namespaces/{namespace}/{resource['name']}/{name}/scale"
    return None
