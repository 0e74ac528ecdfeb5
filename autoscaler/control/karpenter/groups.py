"""What a NodePool says of a created or adopted group: which nodes have drifted, and whether any may go."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

from autoscaler.cluster import keys, wire
from autoscaler.cluster.karpenter import CLASS_ANNOTATION, POOL_LABEL, NodeClaim, is_well_known
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.model import Group
from autoscaler.planning.settings import NodePool, Settings, node_pools
from nodegroups import Origin, Taint


class NodePoolGroups:
    """For one observation."""

    def __init__(self, settings: Settings, snapshot: Snapshot) -> None:
        self._flags, self._pools, self._nodes = settings.karpenter, node_pools(settings), snapshot.nodes
        self._claims = snapshot.karpenter.claims_by_machine() if self._pools else {}

    def judged(self, group: Group, origin: Origin, can_buy: bool, is_offered: bool) -> Group:
        """`can_buy` says whether the pool's offerings are known, and `is_offered` if the group is one."""
        pool = self._pools.get(origin.pool)
        if pool and can_buy:
            drift = partial(self._drift, pool, origin, is_offered)
            drifted = {name: how for name in group.nodes if (how := drift(self._nodes[name]))}
            return replace(
                group,
                drifted={**drifted, **group.drifted},
                node_annotations=pool.annotations,
                node_taints=_wire((*pool.startup_taints, *pool.taints)),
            )
        if pool or self._is_of_a_node_pool(group, origin):
            why = f"NodePool {origin.pool} {self._trouble(origin.pool)}, so its nodes stay as they are"
            return replace(group, drifted={}, status=replace(group.status, cannot_shrink=why))
        return group

    def _is_of_a_node_pool(self, group: Group, origin: Origin) -> bool:
        """The nodes' label tells even after a restart, and without the flag."""
        is_labelled = any(self._nodes[name].labels.get(POOL_LABEL) == origin.pool for name in group.nodes)
        return is_labelled or origin.version == Origin.ADOPTED or origin.pool in self._flags.refused

    def _trouble(self, name: str) -> str:
        if name in self._pools:
            return "has no offerings"
        if name in self._flags.refused:
            return "is refused"
        return "is gone" if self._flags.karpenter_node_pools else "is not read without --karpenter-node-pools"

    def _drift(self, pool: NodePool, origin: Origin, is_offered: bool, node: Node) -> str | None:
        if origin.version != Origin.ADOPTED:
            chosen = {key: node.labels[key] for key in pool.labels if key in node.labels}
            chosen.update(origin.labels)
            # A group that is on offer would buy the like again, whatever its nodes lack.
            lacking = () if is_offered else _lacking(pool, {*node.labels, *chosen, *pool.labels})
            return next(chain(_unmet(pool, chosen), lacking), None)
        claim = self._claims.get(node.provider_id)
        return next(_claim_drifts(pool, claim, node), None) if claim else None


def _claim_drifts(pool: NodePool, claim: NodeClaim, node: Node) -> Iterator[str]:
    """Karpenter's hash of the template is no longer renewed once it has stopped, so fields are compared."""
    if claim.deleted or node.deleted:
        yield f"its {'NodeClaim' if claim.deleted else 'Node'} was deleted"
    if claim.drift is not None:
        yield f"Karpenter found so ({claim.drift})"
    if claim.node_class != pool.class_name:
        yield f"NodePool {pool.name} names another node class now"
    elif pool.class_digest and claim.annotations.get(CLASS_ANNOTATION) not in (None, pool.class_digest):
        yield f"{pool.class_name} has changed since the node was adopted"
    if (claim.taints, claim.startup_taints) != (_wire(pool.taints), _wire(pool.startup_taints)):
        yield f"NodePool {pool.name} has other taints now"
    for key in sorted(pool.labels.keys() - claim.labels.keys()):
        yield f"it lacks the label {key} of NodePool {pool.name}"
    yield from _unmet(pool, claim.labels)
    yield from _lacking(pool, {*claim.labels, *node.labels})


def _unmet(pool: NodePool, labels: Mapping[str, str]) -> Iterator[str]:
    for key in sorted({r.key for r in pool.selector if r.key in labels and not r.admits(labels[r.key])}):
        yield f"NodePool {pool.name} no longer admits its {key}"


def _lacking(pool: NodePool, present: Collection[str]) -> Iterator[str]:
    """Only custom keys count: a well-known label that is not there may only be unknown."""
    needed = {each.key for each in pool.selector if each.key not in present and not each.admits(None)}
    for key in sorted(key for key in needed if not is_well_known(key) and key != keys.POOL):
        yield f"it lacks the label {key} of NodePool {pool.name}"


def _wire(taints: tuple[Taint, ...]) -> frozenset[wire.Taint]:
    return frozenset(wire.Taint(each.key, each.value, each.effect) for each in taints)
