"""Writes the deletion costs that steer scale-in."""

from collections import deque
from concurrent.futures import Future
from contextlib import suppress

from autoscaler.cluster.pods import Pod
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Plan
from nodegroups import CloudError, Denied

# No write is repeated sooner, whether it failed or something undid it.
_RETRY_TIME = 600


class DeletionCostWriter:
    """One pod at a time. Each cost is only a hint, so one that cannot be written is done without."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self.warning: str | None = None
        self._queue: deque[tuple[Pod, int | None]] = deque()
        self._writer: Future[None] | None = None
        self._tried: dict[str, tuple[int | None, float]] = {}  # by pod UID, the last cost and when
        self._denied_until = float("-inf")

    def carry_out(self, plan: Plan) -> None:
        deps, now = self._deps, self._deps.clock.now()
        self._queue.clear()
        if not plan.deletion_costs or now < self._denied_until:
            return
        is_writing = self._writer and not self._writer.done()
        if not is_writing:
            self._tried = {uid: each for uid, each in self._tried.items() if 0 <= now - each[1] < _RETRY_TIME}
        for key, (uid, cost) in plan.deletion_costs.items():
            pod, tried = deps.snapshot.pods.get(key), self._tried.get(uid)
            if pod and pod.uid == uid and pod.steered_cost != cost and not (tried and tried[0] == cost):
                self._queue.append((pod, cost))
        if self._queue and not is_writing:
            self._writer = deps.executor.submit(self._write)

    def stop(self) -> None:
        self._queue.clear()

    def _write(self) -> None:
        with suppress(IndexError):  # the queue is empty
            while True:
                pod, cost = self._queue.popleft()
                self._tried[pod.uid] = cost, self._deps.clock.now()
                try:
                    self._deps.cluster.set_deletion_cost(pod, cost)
                except Denied:
                    self._denied_until = self._deps.clock.now() + _RETRY_TIME
                    self.warning = (
                        "pod deletion costs can be neither set nor taken off, so scale-in is not steered "
                        "and more pods may be evicted; allow get and patch on pods"
                    )
                    return
                except CloudError:
                    return
                self.warning = None
