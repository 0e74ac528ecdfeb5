"""Which pods are the only replica of their workload, and whether a successor can start before one goes."""

from dataclasses import dataclass

from autoscaler.cluster.deployments import TEMPLATE_HASH, Deployment
from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import matches
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning import reasons
from autoscaler.planning.model import History
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import Settings
from autoscaler.scheduling.devices.holders import confining_claims

# How long a restart that was refused, or that left the pod on its node, is not tried again.
_RETRY_TIME = 1800
_MOST_TRIES = 2
_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


@dataclass(frozen=True)
class SoleReplicas:
    """The rules of `--start-successors-first` at one moment. The planner and the drain both ask them."""

    snapshot: Snapshot
    settings: Settings
    history: History
    now: float

    def includes(self, pod: Pod) -> bool:
        """Whether its eviction would take a workload from one available pod to none."""
        snapshot, kind = self.snapshot, pod.traits.owner_kind
        if not (pod.ready and pod.needs_eviction) or kind == "Job" or kind not in snapshot.replicas:
            return False
        if snapshot.is_dead(pod) or self.settings.drain.is_expendable(pod):
            return False
        if deployment := snapshot.deployment_of(pod):
            return deployment.replicas == 1 or self._awaits_our_restart(pod, deployment)
        return snapshot.replicas[kind].get(f"{pod.namespace}/{pod.traits.owner_name}") == 1

    def hindrance(self, pod: Pod) -> Reason | None:
        """Why its Deployment may not be restarted now. Only `CannotStartFirst` lets a pool evict it."""
        deployment = self.snapshot.deployment_of(pod)
        if deployment is None:
            is_unseen = pod.traits.owner_kind == "ReplicaSet" and TEMPLATE_HASH in pod.labels
            owner = f"it belongs to a {pod.traits.owner_kind}, not to a Deployment"
            return reasons.CannotStartFirst(pod.key, "its Deployment cannot be read" if is_unseen else owner)
        if self._awaits_our_restart(pod, deployment):
            return reasons.AwaitsRollout(pod.key, deployment.key)
        if why := _forbidden_by(deployment) or self._in_the_way(pod) or self._refusal(deployment):
            return reasons.CannotStartFirst(pod.key, why)
        if not deployment.rolled_out:
            if deployment.stalled:
                return reasons.CannotStartFirst(pod.key, "the rollout of its Deployment has stalled")
            return reasons.AwaitsRollout(pod.key, deployment.key)
        earlier = self.snapshot.earlier_restart(pod)
        if earlier and earlier.tries >= _MOST_TRIES:
            return reasons.CannotStartFirst(pod.key, f"{earlier.tries} restarts did not move it")
        if earlier and abs(self.now - earlier.at) < _RETRY_TIME:
            return reasons.RestartedLately(deployment.key)
        return None

    def _awaits_our_restart(self, pod: Pod, deployment: Deployment) -> bool:
        """If so, no copy of the pod is known to start, and to evict it may be a lasting outage.

        A full quota is the exception, as the eviction makes room in it.
        """
        return (
            not (deployment.rolled_out or deployment.lacks_quota)
            and self.snapshot.earlier_restart(pod) is not None
        )

    def _refusal(self, deployment: Deployment) -> str:
        refused = self.history.restart_refused.get(deployment.key)
        if refused and self.now - refused[0] < _RETRY_TIME:
            return f"its Deployment may not be patched: {refused[1]}"
        return ""

    def _in_the_way(self, pod: Pod) -> str:
        """What keeps a second such pod from running on another node."""
        for key in pod.claims:
            claim = self.snapshot.storage.claims.get(key)
            if key not in pod.ephemeral_claims and not (claim and claim.spec.access_modes & _SHARED_MODES):
                return f"only one node can mount its claim {key}"
        if disk := next((disk for disk in pod.disks if not (disk.read_only and disk.kind == "gce")), None):
            return f"only one node can mount its disk {disk.id}"
        if claims := confining_claims(self.snapshot, pod):
            return f"its resource claim {claims[0]} holds it to its devices"
        # The planner finds it room as if it had left already. Only rules about single nodes are not misled.
        successor = {**pod.labels, TEMPLATE_HASH: ""}
        namespace = pod.namespace, self.snapshot.namespaces.get(pod.namespace, {})
        tight = ((rule.pods, rule.key) for rule in pod.shape.spread if rule.max_skew == 1)
        for pods, key in (*pod.shape.anti_affinity, *tight):
            if key != HOSTNAME and pods.covers(*namespace) and matches(pods.selector, successor):
                return f"it keeps pods like itself out of its {key}"
        for pods, key in pod.shape.affinity:
            if pods.covers(*namespace) and matches(pods.selector, successor):
                return f"it holds pods like itself to its {key}"
        return ""


def _forbidden_by(deployment: Deployment) -> str:
    if deployment.recreates:
        return "the strategy of its Deployment is Recreate"
    if deployment.paused:
        return "its Deployment is paused"
    if deployment.unavailable:
        return "the maxUnavailable of its Deployment lets the old pod go first"
    if deployment.failure:
        return f"its Deployment cannot create a pod: {deployment.failure}"
    return ""
