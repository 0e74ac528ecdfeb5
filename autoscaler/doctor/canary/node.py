"""What is done to the canary's node: the taint, and the drain."""

from autoscaler.cluster import keys
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod
from autoscaler.control.ports import Cluster, Manifest
from autoscaler.doctor.report import some_of
from autoscaler.doctor.survey import Survey
from autoscaler.planning import reasons
from autoscaler.planning.disruption import pod_blockers
from nodegroups import Clock, CloudError, Refused

# A running autoscaler would lift the taint of a removal that is not its own, and would learn most other
# taints as the group's. With this prefix, ours and the Cluster Autoscaler both leave it be.
TAINT = f"status-taint.{keys.CA}nodegroups-canary"


class CanaryNode:
    """The node of the canary's machine."""

    def __init__(self, node: Node, cluster: Cluster, clock: Clock) -> None:
        self.name, self.uid = node.name, node.uid
        self._cluster, self._clock = cluster, clock
        self.tainted_at: float | None = None
        self._draining_since: float | None = None

    def taint(self) -> None:
        """Safe to repeat. It puts the taint back if something has lifted it."""
        if self._cluster.update_node(self.name, self._add_taint) or self.tainted_at is None:
            self.tainted_at = self._clock.now()

    def drain(self, survey: Survey) -> str | None:
        """One step. Returns what it still waits for, or None once the machine may be deleted.

        Raises:
            Refused: The node or one of its pods has to stay.
        """
        self.taint()
        settings, now = survey.settings.removal, self._clock.now()
        if now < (self.tainted_at or now) + settings.node_delete_delay_after_taint:
            return "the scheduler may not have seen the taint yet"
        if (node := survey.snapshot.nodes.get(self.name)) and node.opted_out:
            raise Refused(f"its node is annotated {node.opted_out}")
        self._draining_since = self._draining_since or now
        pods = self._cluster.pods_on(self.name)
        holding = [pod for pod in pods if not (pod.is_daemon_or_mirror or pod.stuck(now))]
        running = [pod for pod in holding if pod.deleted is None]
        problem = _blocker(survey, pods) or self._evict(running, settings.max_graceful_termination_sec)
        if (problem or running) and now - self._draining_since >= settings.max_pod_eviction_time:
            raise Refused(problem or f"pods keep landing on its node, such as {running[0].key}")
        return problem or (f"{some_of([pod.key for pod in holding])} must end first" if holding else None)

    def _evict(self, pods: list[Pod], longest_grace: int) -> str | None:
        problem = None
        for pod in pods:
            try:
                self._cluster.evict(pod, min(pod.traits.grace, longest_grace))
            except CloudError as error:
                problem = f"{pod.key} could not be evicted: {error}"
        return problem

    def _add_taint(self, manifest: Manifest) -> bool:
        if manifest["metadata"].get("uid", "") != self.uid:
            raise Refused(f"another node has taken the name {self.name}")
        taints = manifest.setdefault("spec", {}).get("taints") or []
        manifest["spec"]["taints"] = [*taints, {"key": TAINT, "effect": "NoSchedule"}]
        return all(taint["key"] != TAINT for taint in taints)


def _blocker(survey: Survey, pods: list[Pod]) -> str | None:
    """By the rules of scale-down. Budgets are left to the Eviction API."""
    situation = survey.situation()
    blockers = (
        each for each in pod_blockers(situation, pods) if not isinstance(each, reasons.BudgetExhausted)
    )
    return next(map(str, blockers), None)
