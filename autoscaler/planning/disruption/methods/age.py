"""Replaces nodes that near `--max-node-age`, oldest first."""

import math
import zlib

from autoscaler.cluster.nodes import Node
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidates
from autoscaler.planning.disruption.wants import Wants
from autoscaler.planning.model import Plan, Situation

# As shares of the age: how much sooner a node may fall due, and from when it is spared new pods.
_JITTER, _NEAR = 0.1, 0.85


def want(situation: Situation, candidates: Candidates) -> Wants:
    due, soon, next_due, now = [], [], math.inf, situation.now
    for _, settings, nodes in candidates.of_pools(lambda settings: settings.max_node_age):
        limit = settings.max_node_age
        for node in (node for node in nodes if node.created):
            if now >= (time := due_at(node, limit)):
                due.append((node.created, node.name, limit))
            else:
                next_due = min(next_due, time)
                if now - node.created >= _NEAR * limit:
                    soon.append(node.name)
    expired = {name: reasons.Expired(now - created, limit) for created, name, limit in sorted(due)}
    return Wants(
        cause="Expired",
        can_wait=True,
        nodes=expired,
        soon=soon,
        plan=Plan(due=next_due, warnings=_warnings(candidates)),
    )


def due_at(node: Node, limit: float) -> float:
    """Its name decides, so that nodes born together differ, and a restart changes nothing."""
    share = zlib.crc32(node.name.encode()) * 2654435761 % 2**32 / 2**32
    return node.created + limit * (1 - _JITTER * share)


def _warnings(candidates: Candidates) -> list[str]:
    without_age = candidates.pools_with(lambda settings: not settings.max_node_age)
    remedy = "set maxNodeAge or --max-node-age to replace old nodes"
    return [
        f"pool {pool.name} has expireAfter, which only orders consolidation and removes no node; {remedy}"
        for pool, _ in without_age
        if pool.sets_expiry
    ]
