"""Why a NodePool with `replicas` gains or loses a node, or does not."""

from autoscaler.planning.reasons.base import Reason


class BelowReplicas(Reason):
    pool: str
    replicas: int
    text = "NodePool {pool} has fewer nodes than its replicas, {replicas}"


class AboveReplicas(Reason):
    pool: str
    replicas: int
    text = "NodePool {pool} has more nodes than its replicas, {replicas}"


class PoolIsStatic(Reason):
    pool: str
    text = "NodePool {pool} has replicas, so it does not grow for pods"


class SurplusHasPods(Reason):
    text = "its NodePool has more nodes than its replicas, but its pods have no room on other nodes"
