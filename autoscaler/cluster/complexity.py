"""Limits on how much one object may bring to a plan, so that no object can slow the plans of all.

They are counted on the wire, before anything is built. `docs/promises.md` has the same table.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from autoscaler.cluster import wire

RESOURCE_NAMES = 32
TOLERATIONS = 128
VOLUMES, INLINE_DISKS = 64, 32
RESOURCE_CLAIMS = 32
SPREAD_CONSTRAINTS = 16
NODE_EXPRESSIONS, NODE_VALUES = 256, 5000
POD_TERMS, POD_EXPRESSIONS, POD_VALUES = 32, 128, 1000

Rule = wire.Spread | wire.PodAffinityTerm
_Count = tuple[int, int, str]
"""How many there are, how many there may be, and of what."""


class Part(Enum):
    """A part of a pod's spec that is left out whole when it is past a limit."""

    RESOURCES = auto()
    TOLERATIONS = auto()
    VOLUMES = auto()
    DEVICES = auto()
    NODE_AFFINITY = auto()
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    SPREAD = auto()


def excesses(spec: wire.PodSpec) -> dict[Part, str]:
    """The parts that are past a limit, each with a clause that names the limit. Volumes are asked apart."""
    affinity = spec.affinity or wire.Affinity()
    counts = {
        Part.RESOURCES: [(len(_resource_names(spec)), RESOURCE_NAMES, "resource names")],
        Part.TOLERATIONS: [(len(spec.tolerations), TOLERATIONS, "tolerations")],
        Part.DEVICES: [(len(spec.resource_claims), RESOURCE_CLAIMS, "resource claims")],
        Part.NODE_AFFINITY: _node_counts(spec),
        Part.AFFINITY: _rule_counts(required_terms(affinity.pod_affinity), "affinity terms"),
        Part.ANTI_AFFINITY: _rule_counts(required_terms(affinity.pod_anti_affinity), "anti-affinity terms"),
        Part.SPREAD: _rule_counts(enforced_spread(spec), "spread constraints", SPREAD_CONSTRAINTS),
    }
    return {part: clause for part, each in counts.items() if (clause := next(_clauses(each), ""))}


def volume_excess(volumes: Sequence[wire.Volume]) -> str:
    """A clause if there are too many of the volumes that the scheduler reads."""
    if len(volumes) <= INLINE_DISKS and not any(volume.rbd for volume in volumes):
        return ""
    claims = sum((v.persistent_volume_claim, v.ephemeral, v.csi) != (None,) * 3 for v in volumes)
    inline = (v for v in volumes if any(getattr(v, source) for source in wire.Disks.__struct_fields__))
    disks = sum(len(volume.rbd.monitors) if volume.rbd else 1 for volume in inline)
    counts = [(claims, VOLUMES, "claims and CSI volumes"), (disks, INLINE_DISKS, "inline disks or monitors")]
    return next(_clauses(counts), "")


def selector_excess(selector: wire.LabelSelector | None) -> str:
    """A clause if the selector of a budget or a claim is past a limit."""
    return next(_clauses(_selector_counts([selector], "its selector")), "")


def required_terms(affinity: wire.PodAffinity | None) -> tuple[wire.PodAffinityTerm, ...]:
    return affinity.required_during_scheduling_ignored_during_execution if affinity else ()


def enforced_spread(spec: wire.PodSpec) -> list[wire.Spread]:
    return [rule for rule in spec.topology_spread_constraints if rule.when_unsatisfiable == "DoNotSchedule"]


def required_nodes(spec: wire.PodSpec) -> wire.NodeSelector | None:
    affinity = spec.affinity and spec.affinity.node_affinity
    return affinity.required_during_scheduling_ignored_during_execution if affinity else None


def own_label_keys(rule: Rule) -> tuple[str, ...]:
    """The keys of a pod's own labels that the rule adds to its selector."""
    return rule.match_label_keys + (() if isinstance(rule, wire.Spread) else rule.mismatch_label_keys)


def _clauses(counts: Sequence[_Count]) -> Iterator[str]:
    for number, limit, what in counts:
        if number > limit:
            yield f"has {number:,} {what} (cut them to the limit of {limit:,})"


def _resource_names(spec: wire.PodSpec) -> set[str]:
    names = set(spec.overhead)
    for resources in (spec.resources, *(c.resources for c in (*spec.containers, *spec.init_containers))):
        if resources:
            names.update(resources.requests, resources.limits)
    return names


def _node_counts(spec: wire.PodSpec) -> list[_Count]:
    """`nodeSelector` is part of every term, and so counts once for each."""
    required = required_nodes(spec)
    terms = (required and required.node_selector_terms) or ()
    expressions = [each for term in terms for each in (*term.match_expressions, *term.match_fields)]
    number = len(expressions) + len(spec.node_selector) * max(len(terms), 1)
    return [
        (number, NODE_EXPRESSIONS, "expressions in its node selector and node affinity"),
        (sum(len(each.values or ()) for each in expressions), NODE_VALUES, "values in its node affinity"),
    ]


def _rule_counts(rules: Sequence[Rule], what: str, most: int = POD_TERMS) -> list[_Count]:
    if not rules:
        return []
    terms = [rule for rule in rules if isinstance(rule, wire.PodAffinityTerm)]
    selectors = [*(rule.label_selector for rule in rules), *(term.namespace_selector for term in terms)]
    return [
        (len(rules), most, what),
        *_selector_counts(selectors, f"its {what}"),
        (sum(len(own_label_keys(rule)) for rule in rules), POD_EXPRESSIONS, f"label keys in its {what}"),
        (sum(len(term.namespaces) for term in terms), POD_VALUES, f"namespaces in its {what}"),
    ]


def _selector_counts(selectors: Sequence[wire.LabelSelector | None], where: str) -> list[_Count]:
    labels = sum(len(selector.match_labels) for selector in selectors if selector)
    expressions = [each for selector in selectors if selector for each in selector.match_expressions]
    return [
        (labels + len(expressions), POD_EXPRESSIONS, f"expressions in {where}"),
        (sum(len(each.values or ()) for each in expressions), POD_VALUES, f"values in {where}"),
    ]
