"""Moves a sole replica by a rollout restart, so that its successor is Ready before it goes."""

from collections.abc import Callable
from functools import partial

from autoscaler.cluster.deployments import Deployment, RestartRecord, deployment_key
from autoscaler.cluster.pods import Pod
from autoscaler.control.disruption.steering import POLL_TIME
from autoscaler.control.disruption.successors import BINDING_TIME
from autoscaler.control.fence import Fenced
from autoscaler.control.notes import Act, Note
from autoscaler.control.tasks import Dependencies, GiveUp, Steps, Task
from autoscaler.planning import reasons
from autoscaler.planning.disruption import SoleReplicas
from autoscaler.planning.reasons import Reason
from nodegroups import Denied, Refused

_LONGEST_WAIT = 3600
_COLLECTION_TIME = 30
_RETRY_TIME = _SLOW_POLL_TIME = 1


def sole_replicas(deps: Dependencies) -> SoleReplicas:
    return SoleReplicas(deps.snapshot, deps.settings, deps.history, deps.clock.now())


class Restart:
    """One sole replica's move. Its node is tainted, so the Deployment starts the successor elsewhere.

    Nothing needs undoing. If the move is called off, the rollout goes on by itself.
    """

    def __init__(self, task: Task, pod: Pod, check: Callable[[], None]) -> None:
        """`check` raises `GiveUp` if the drain must not go on."""
        self._task, self._deps, self._check = task, task.deps, check
        self.pod = pod
        self._began = task.deps.clock.now()
        self._may_be_sent = self._is_sent = self._is_over = False
        self._earlier = task.deps.snapshot.earlier_restart(pod)
        self._pending_since: float | None = None

    @property
    def is_placed(self) -> bool:
        """Whether its successor needs no more steering."""
        deployment = self._deps.snapshot.deployment_of(self.pod)
        is_created = self._is_shown() and deployment is not None and deployment.has_new_pod
        return self._is_over or (is_created and not self._pending())

    def run(self) -> Steps[Reason | None]:
        """Until the pod terminates, is left to an eviction, or needs no successor first any more.

        Returns why the successor cannot start first, if that is what ended it.
        """
        try:
            while (pod := self._still_to_move()) is not None:
                self._check()
                hindrance = sole_replicas(self._deps).hindrance(pod)
                deployment = self._deps.snapshot.deployment_of(pod)
                if not self._is_sent and self._may_be_sent and self._is_shown():  # the reply was lost
                    self._tell_sent()
                if deployment is None and self._is_sent:  # deleted, and as a rule its pods follow
                    yield from self._task.until(lambda: not self._still_to_move(), _COLLECTION_TIME)
                    return hindrance if self._still_to_move() else None
                if deployment is None or (self._is_sent and deployment.lacks_quota):
                    return hindrance
                if not self._is_sent:
                    if isinstance(hindrance, reasons.CannotStartFirst):
                        return hindrance
                    if isinstance(hindrance, reasons.RestartedLately):
                        raise GiveUp(hindrance)
                    if hindrance is None:
                        yield from self._send(deployment)
                self._check_time(deployment)
                yield from self._task.sleep(_SLOW_POLL_TIME if self.is_placed else POLL_TIME)
            return None
        finally:
            self._is_over = True

    def _still_to_move(self) -> Pod | None:
        """Once the rollout has begun, only the Deployment ends the pod, whatever becomes of it meanwhile."""
        pod = self._deps.snapshot.pods.get(self.pod.key)
        if pod is None or pod.uid != self.pod.uid or pod.deleted is not None:
            return None
        return pod if self._is_sent or sole_replicas(self._deps).includes(pod) else None

    def _send(self, deployment: Deployment) -> Steps[None]:
        """The patch holds only for the Deployment as we saw it, so a repeat cannot restart it twice."""
        deps, now = self._deps, self._deps.clock.now()
        if (node := deps.snapshot.nodes.get(self.pod.node)) is None:
            raise GiveUp(reasons.NodeGone(self.pod.node))
        record = RestartRecord(node=node.uid, at=now, tries=self._earlier.tries + 1 if self._earlier else 1)
        self._may_be_sent = True
        (call,) = yield from self._task.call_all(
            [partial(deps.cluster.restart, deployment, self.pod, record)]
        )
        if (error := call.exception()) is None:
            self._tell_sent()
        elif isinstance(error, Denied | Refused) and not isinstance(error, Fenced):
            deps.history.restart_refused[deployment.key] = now, str(error)
        elif now - self._began >= deps.settings.removal.max_pod_eviction_time:
            raise error
        else:
            yield from self._task.sleep(_RETRY_TIME)

    def _tell_sent(self) -> None:
        self._is_sent, self._began = True, self._deps.clock.now()
        reason = reasons.SuccessorFirst(deployment_key(self.pod) or "")
        self._deps.tell(Note(Act.EVICT, (self.pod.key,), reason, f"from {self.pod.node}"))

    def _is_shown(self) -> bool:
        return self._deps.snapshot.earlier_restart(self.pod) not in (None, self._earlier)

    def _pending(self) -> tuple[str, ...]:
        ours, unbound = deployment_key(self.pod), self._deps.snapshot.unbound.values()
        waiting = (pod for pod in unbound if pod.deleted is None and not pod.shape.gated)
        return tuple(pod.key for pod in waiting if deployment_key(pod) == ours)

    def _check_time(self, deployment: Deployment) -> None:
        now = self._deps.clock.now()
        if not (pending := self._pending()):
            self._pending_since = None
        elif self._pending_since is None:
            self._pending_since = now
        elif now - self._pending_since >= BINDING_TIME:
            raise GiveUp(reasons.Stranded(pending), failed=True)
        if now - self._began >= (limit := min(deployment.progress_deadline, _LONGEST_WAIT)):
            raise GiveUp(reasons.SuccessorLate(self.pod.key, limit), failed=True)
