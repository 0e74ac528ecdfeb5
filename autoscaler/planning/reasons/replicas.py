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


class AwaitsReplica(Reason):
    pool: str
    text = "NodePool {pool} has no node to spare until a machine that is on its way is ready"


class PoolIsStatic(Reason):
    pool: str
    text = "NodePool {pool} has replicas, so it does not grow for pods"


class KeptForReplicas(Reason):
    pool: str
    text = "NodePool {pool} has replicas, so it is not consolidated"


class SurplusHasPods(Reason):
    text = "its NodePool has more nodes than its replicas, but its pods have no room on other nodes"
