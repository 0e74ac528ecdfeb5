"""Karpenter's NodePools, each as a pool of the settings."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import msgspec

from autoscaler.cluster import karpenter, keys
from autoscaler.cluster.karpenter import Declaration, KarpenterObjects
from autoscaler.cluster.resources import MEMORY
from autoscaler.cluster.selectors import Selector
from autoscaler.planning.settings.config import OTHER_GROUPS, Allow, Budget, Cause, Pool
from autoscaler.planning.settings.flags import Settings
from autoscaler.planning.settings.node_pool_spec import Spec, SpecBudget, SpecTaint
from autoscaler.planning.settings.offerings import NodeRequirement
from autoscaler.planning.settings.overlays import Overlay, overlaid_capacity, overlaid_price
from autoscaler.planning.settings.section import NEVER, seconds_of
from nodegroups import NodeTemplate, Offering, Pattern, Taint

# Karpenter's budgets do not hold back expiry or repair. Those get the usual 10% here.
_VOLUNTARY: tuple[Cause, ...] = ("Empty", "Underutilized", "Drifted", "FallenBack")
# As Karpenter does. Unlike there, a Job's pod or one without a controller keeps its node.
_ALLOWED = Allow(
    on_demand_to_spot=True,
    other_architecture=True,
    worse_zone_balance=True,
    evict_local_storage_pods=True,
    evict_system_pods=True,
)
# With one of these on a node, Karpenter would take the node for its own.
_CLASS_LABEL = re.compile(r"karpenter\.[^/]*/.*nodeclass")
_MOST_NODES = 1_000_000


class NodePool(Pool, frozen=True):
    """A pool that was read from a NodePool."""

    weight: float = 0  # type: ignore[assignment]
    """With a fraction that breaks ties as Karpenter does."""
    class_name: str = ""  # as `Kind/name`
    node_class: Mapping[str, Any] | None = None
    labels: Mapping[str, str] = {}  # those that it gives. They are among its requirements too
    annotations: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    replicas: int | None = None
    overlays: tuple[Overlay, ...] = ()  # the heaviest first

    def __repr__(self) -> str:
        """Without the node class, whose user data may hold secrets."""
        return f"NodePool({self.name!r})"

    @cached_property
    def source(self) -> Pattern:
        if self.node_class is None:
            return Pattern(pool=self.name, groups=self.pattern)
        return Pattern(
            pool=self.name,
            node_class=self.node_class,
            labels={**self.labels, karpenter.POOL_LABEL: self.name},
            taints=self.taints,
            startup_taints=self.startup_taints,
        )

    def source_among(self, objects: KarpenterObjects) -> Pattern:
        return replace(self.source, adopted=objects.machines_of(self.name))

    @cached_property
    def class_digest(self) -> str | None:
        return karpenter.class_digest(self.node_class) if self.node_class else None

    @cached_property
    def selector(self) -> Selector:
        """Spot need not be asked for."""
        return frozenset(each.requirement for each in self.requirements)

    @property
    def node_labels(self) -> dict[str, str]:
        return {**self.labels, karpenter.POOL_LABEL: self.name, keys.POOL: self.name}

    def template_of(self, offering: Offering) -> NodeTemplate:
        """With the overlays' resources, and without the taints that pods need not tolerate."""
        template, origin, added = offering.template, offering.origin, dict[str, Fraction]()
        if self.overlays:
            own = {keys.CAPACITY_TYPE: origin.capacity_type.value, keys.ZONE: origin.zone}
            added = overlaid_capacity(
                self.overlays, {**own, **offering.labels, **self.node_labels, **template.labels}
            )
        taints = tuple(taint for taint in template.taints if taint not in self.startup_taints)
        if not added and len(taints) == len(template.taints):
            return template
        huge = sum(amount for name, amount in added.items() if name.startswith("hugepages-"))
        memory = max(Fraction(0), template.allocatable.get(MEMORY, Fraction(0)) - huge)
        return replace(
            template,
            capacity={**template.capacity, **added},
            allocatable={**template.allocatable, **added, MEMORY: memory},
            taints=taints,
        )

    def priced(self, labels: Mapping[str, str], hourly: float) -> float:
        return overlaid_price(self.overlays, labels, hourly)


def node_pools(settings: Settings) -> dict[str, NodePool]:
    """By name, those that were accepted."""
    return {pool.name: pool for pool in settings.config.pools if isinstance(pool, NodePool)}


def static_pools(settings: Settings) -> list[tuple[NodePool, int]]:
    """Each pool that has a fixed number of nodes, with that number."""
    return [(pool, pool.replicas) for pool in node_pools(settings).values() if pool.replicas is not None]


def with_node_pools(settings: Settings, objects: KarpenterObjects, unread: Collection[str] = ()) -> Settings:
    """`settings` are those of the flags and the file. `unread` names the kinds that cannot be listed."""
    if not settings.karpenter.karpenter_node_pools:
        return settings
    overlays, problems = _overlays(objects.overlays)
    taken = {OTHER_GROUPS, *(pool.name for pool in settings.config.pools)}
    pools, refused = [], {}
    for place, (name, declared) in enumerate(sorted(objects.pools.items()), 1):
        try:
            if name in taken:
                raise ValueError("a pool in --config has its name; rename that one")
            # At equal weights, the later name comes first.
            tie_break = place / (len(objects.pools) + 1)
            pools.append(_pool(name, declared, objects, unread, overlays, tie_break))
        except (ValueError, msgspec.ValidationError) as error:
            refused[name] = _problem(error)
    return replace(
        settings,
        config=msgspec.structs.replace(settings.config, pools=(*settings.config.pools, *pools)),
        karpenter=replace(settings.karpenter, refused=refused, unapplied=problems),
    )


def _overlays(declared: Mapping[str, Declaration]) -> tuple[tuple[Overlay, ...], dict[str, str]]:
    overlays, problems = [], {}
    for name in sorted(declared, reverse=True):
        try:
            overlays.append(msgspec.convert(declared[name].spec, Overlay))
        except msgspec.ValidationError as error:
            problems[name] = _problem(error)
    return tuple(sorted(overlays, key=lambda each: -each.weight)), problems


def _pool(
    name: str,
    declared: Declaration,
    objects: KarpenterObjects,
    unread: Collection[str],
    overlays: tuple[Overlay, ...],
    tie_break: float,
) -> NodePool:
    if declared.problem:
        raise ValueError(declared.problem)
    for kind in (karpenter.NODE_POOL, karpenter.NODE_CLAIM):
        if kind in unread:
            raise ValueError(f"{kind} objects cannot be read; allow list and watch on them")
    spec = msgspec.convert(declared.spec, Spec)
    meta, node, is_static = spec.template.metadata, spec.template.spec, spec.replicas is not None
    if claiming := next(filter(_CLASS_LABEL.fullmatch, meta.labels), None):
        raise ValueError(f"Karpenter would claim a node with the label {claiming}; take it out")
    if not seconds_of("expireAfter", node.expire_after, never=True):
        raise ValueError(f"expireAfter must be above 0s, or {NEVER}")
    groups = tuple(filter(None, map(str.strip, declared.pattern.split(",")))) if objects.needs_classes else ()
    reference = node.node_class_ref
    return NodePool(
        name=name,
        pattern=groups,
        class_name=f"{reference.kind}/{reference.name}",
        node_class=None if groups else _node_class(reference.kind, reference.name, objects, unread),
        requirements=(*node.requirements, *(NodeRequirement(k, "In", (v,)) for k, v in meta.labels.items())),
        labels={key: value for key, value in meta.labels.items() if not karpenter.is_well_known(key)},
        annotations=meta.annotations,
        taints=_taints(node.taints),
        startup_taints=_taints(node.startup_taints),
        weight=(spec.weight or 0) + tie_break,
        limits={"nodes": _MOST_NODES, **spec.limits} if is_static else spec.limits,
        replicas=spec.replicas,
        overlays=overlays,
        policy=spec.disruption.consolidation_policy,
        consolidate_after=NEVER if is_static else spec.disruption.consolidate_after,
        budgets=tuple(map(_budget, spec.disruption.budgets or [SpecBudget("100%")])),
        allow=_ALLOWED,
        replace_drifted_nodes=True,
        expire_after=node.expire_after,
        max_node_age=node.expire_after,
        termination_grace_period=node.termination_grace_period,
    )


def _node_class(
    kind: str, name: str, objects: KarpenterObjects, unread: Collection[str]
) -> Mapping[str, Any]:
    if not objects.needs_classes:
        return {}
    if kind != karpenter.EC2_NODE_CLASS:
        remedy = f"name a group to copy in its annotation {karpenter.PATTERN_ANNOTATION}"
        raise ValueError(f"nodeClassRef: the kind {kind} is not implemented; {remedy}")
    if kind in unread:
        raise ValueError(f"{kind} objects cannot be read; allow list and watch on them")
    if name not in objects.ec2_classes:
        raise ValueError(f"nodeClassRef: there is no {kind} {name}; create it, or add it to the dump")
    return objects.ec2_classes[name]


def _taints(taints: Sequence[SpecTaint]) -> tuple[Taint, ...]:
    """Sorted, so that a new order rolls no node."""
    return tuple(sorted({Taint(each.key, each.value, each.effect) for each in taints}, key=str))


def _budget(given: SpecBudget) -> Budget:
    try:
        return Budget(given.nodes, given.reasons or _VOLUNTARY, given.schedule, given.duration)
    except ValueError as error:
        raise ValueError(f"budgets: {error}") from None


def _problem(error: Exception) -> str:
    """With the field's whole path first."""
    text, _, place = str(error).partition(" - at `$")
    path = f"spec{place.removesuffix('`')}"
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", text, re.DOTALL):
        return f"{path}.{unknown[1]} is not implemented; take it out"
    if value := re.fullmatch(r"Invalid enum value (.*)", text, re.DOTALL):
        return f"{path}: {value[1]} is not implemented; choose another value"
    return f"{path}: {text}" if place else text
