"""Whether the pods that come in place of evicted ones have found nodes."""

from collections.abc import Iterable, Sequence

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.scheduling.devices.holders import named_claims

# How long a controller may take to create a successor, and the scheduler to find it a node.
CREATION_TIME, BINDING_TIME = 5, 30


def may_wait_for_others(pod: Pod) -> bool:
    """Whether it may find no node until other pods have left, or been bound."""
    shape, inherits = pod.shape, pod.claims or pod.disks or named_claims(pod)
    return bool(shape.spread or shape.affinity or shape.anti_affinity or inherits)


class Successors:
    """The pods that controllers create in place of some evicted ones.

    Nothing ties a pod to its successor, so it counts: as many pods of its owner must have nodes as before.
    """

    def __init__(self, snapshot: Snapshot, pods: Sequence[Pod]) -> None:
        self._snapshot = snapshot
        self._others = {pod.uid for pod in snapshot.unbound.values()}
        self._before = {pod.owner: snapshot.bound_by_owner[pod.owner] for pod in pods}

    def pending(self, pods: Iterable[Pod]) -> list[Pod]:
        """The successors of these that wait for a node. A scheduling gate is no fault of the drain."""
        short = {pod.owner for pod in pods if self._missing(pod) > 0}
        new = (pod for pod in self._snapshot.unbound.values() if short and pod.uid not in self._others)
        return [pod for pod in new if pod.owner in short and pod.deleted is None and not pod.shape.gated]

    def are_bound(self, pods: Sequence[Pod]) -> bool:
        """One that may be waiting for others, and that the scheduler has turned down, counts as bound."""
        parked = [pod.owner for pod in self.pending(pods) if pod.unschedulable and may_wait_for_others(pod)]
        is_evicted = all(known.deleted is not None for known in filter(None, map(self._known, pods)))
        return is_evicted and all(self._missing(pod) <= parked.count(pod.owner) for pod in pods)

    def can_exist(self, pod: Pod) -> bool:
        """Once the pod terminates. A StatefulSet waits until it is gone, which on a dead node is never."""
        known, node = self._known(pod), self._snapshot.nodes.get(pod.node)
        must_be_gone = pod.traits.is_owned_by_any("StatefulSet") and node is not None and node.ready
        return known is None or (known.deleted is not None and not must_be_gone)

    def _missing(self, pod: Pod) -> int:
        return self._before[pod.owner] - self._snapshot.bound_by_owner[pod.owner]

    def _known(self, pod: Pod) -> Pod | None:
        known = self._snapshot.pods.get(pod.key)
        return known if known and known.uid == pod.uid else None
