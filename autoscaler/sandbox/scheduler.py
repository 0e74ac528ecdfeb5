"""The scheduler of a simulated cluster: which pods it tries, and what it writes of its verdicts."""

from random import Random

from autoscaler.cluster.pods import Pod
from autoscaler.sandbox import claims
from autoscaler.sandbox.api import SimulatedApi, in_state
from autoscaler.sandbox.gangs import UNMARKED, UNSCHEDULABLE
from autoscaler.sandbox.scheduling_pass import Binding, Failure, Pass, nomination
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.preemption import Preemption

_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
_RETRY_TIME = 300


class Scheduler:
    """The simulated kube-scheduler, and the schedulers of gangs."""

    def __init__(self, api: SimulatedApi, seed: int) -> None:
        self._api, self._random = api, Random(seed)
        self._failed: dict[str, tuple[int, float]] = {}
        """By pod UID: the count of events that might have helped, and the time, at its last attempt."""
        self._openings = -1
        self._columns: NodeColumns | None = None

    def schedule(self, now: float) -> None:
        """A pod that failed is tried again only after an event that may help, or a long wait."""
        api, unbound = self._api, self._api.truth.unbound
        queue = [pod for pod in unbound.values() if self._is_due(pod, now)]
        skipped = list(claims.bound_without_devices(api.truth)) if self._openings != api.openings else []
        self._openings = api.openings
        if not (queue or skipped):
            return
        queue.sort(key=lambda pod: (-pod.shape.priority, pod.created))
        turn = Pass(api, self._random, now, self._columns)
        verdicts, self._columns = turn.judge(skipped, queue), turn.columns
        for pod, verdict in verdicts:  # only now, as the pass reads the truth
            if isinstance(verdict, Binding):
                self._bind(pod, verdict)
            else:
                self._fail(pod, verdict)
        failed = self._failed | {pod.uid: (self._events(pod), now) for pod, _ in verdicts}
        self._failed = {pod.uid: failed[pod.uid] for pod in unbound.values() if pod.uid in failed}

    def _is_due(self, pod: Pod, now: float) -> bool:
        events, tried = self._failed.get(pod.uid, (None, now))
        waits = events == self._events(pod) and now - tried < _RETRY_TIME and self._mark(pod) != UNMARKED
        if waits or pod.deleted is not None or pod.shape.gated:
            return False
        return not (pod.device_claims and claims.lacks_claims(pod, self._api.truth))

    def _events(self, pod: Pod) -> int:
        return self._api.openings + (self._api.bindings if pod.shape.affinity or pod.shape.spread else 0)

    def _mark(self, pod: Pod) -> str:
        if pod.unschedulable and not pod.traits.pod_group:
            return UNSCHEDULABLE
        conditions = self._api.objects["Pod"][pod.key].get("status", {}).get("conditions", ())
        return next((c.get("reason", "") for c in conditions if c["type"] == "PodScheduled"), UNMARKED)

    def _bind(self, pod: Pod, binding: Binding) -> None:
        if binding.allocations is not None:
            claims.reserve(self._api, pod, binding.allocations)
        if not pod.node:
            manifest = in_state(self._api.objects["Pod"][pod.key])
            self._api.put(manifest | {"spec": manifest["spec"] | {"nodeName": binding.node}})

    def _fail(self, pod: Pod, failure: Failure) -> None:
        api, (mark, preemption) = self._api, failure
        nominated = nomination(pod, preemption)
        if mark != UNMARKED and (mark, nominated) != (self._mark(pod), pod.nominated):
            condition = {"type": "PodScheduled", "status": "False", "reason": mark}
            api.put(
                in_state(api.objects["Pod"][pod.key], conditions=[condition], nominatedNodeName=nominated)
            )
        for victim in preemption.victims if isinstance(preemption, Preemption) else ():
            api.edit("Pod", victim.key, lambda m: m.setdefault("status", {}).update(conditions=[_PREEMPTED]))
            api.terminate(victim, victim.traits.grace)
