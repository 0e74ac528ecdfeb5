"""Writes the deletion costs that steer scale-in."""

from collections import deque
from concurrent.futures import Future
from contextlib import suppress

from autoscaler.cluster.pods import Pod
from autoscaler.control.fence import Fenced
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Plan
from nodegroups import CloudError, Denied, Refused

# No write is repeated sooner, whether it failed or something undid it.
_RETRY_TIME = 600
_REFUSED = (
    "pod deletion costs can be neither set nor taken off, so scale-in is not steered and more pods may be "
    "evicted; allow get and patch on pods, in the role and in any admission policy"
)


class DeletionCostWriter:
    """One pod at a time. Each cost is only a hint, so one that cannot be written is done without."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self.warning: str | None = None
        self._queue: deque[tuple[Pod, int | None]] = deque()
        self._writer: Future[None] | None = None
        self._tried: dict[str, tuple[int | None, float]] = {}  # by pod UID, the last cost and when
        self._refused: dict[str, float] = {}  # by namespace, when; a policy may cover only some

    def carry_out(self, plan: Plan) -> None:
        deps, since = self._deps, self._deps.clock.now() - _RETRY_TIME
        self._queue.clear()
        if not plan.deletion_costs:
            return
        # From copies, since the writer's thread may be adding to them.
        self._tried = {uid: each for uid, each in self._tried.copy().items() if each[1] > since}
        self._refused = {namespace: at for namespace, at in self._refused.copy().items() if at > since}
        for key, (uid, cost) in plan.deletion_costs.items():
            pod, tried = deps.snapshot.pods.get(key), self._tried.get(uid)
            is_due = not (tried and tried[0] == cost)
            if pod and is_due and pod.uid == uid and pod.steered_cost != cost:
                self._queue.append((pod, cost))
        if self._queue and (self._writer is None or self._writer.done()):
            self._writer = deps.executor.submit(self._write)

    def stop(self) -> None:
        self._queue.clear()

    def _write(self) -> None:
        with suppress(IndexError):  # the queue is empty
            while True:
                pod, cost = self._queue.popleft()
                if pod.namespace in self._refused:
                    continue
                self._tried[pod.uid] = cost, self._deps.clock.now()
                try:
                    self._deps.cluster.set_deletion_cost(pod, cost)
                except Fenced:
                    return
                except (Denied, Refused):
                    self._refused[pod.namespace], self.warning = self._deps.clock.now(), _REFUSED
                except CloudError:
                    return
