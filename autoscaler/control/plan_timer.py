"""When the next plan is made."""

from math import inf

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.settings import Settings

# Pods come in bursts: plan once none has come for a moment, but do not keep the first waiting for long.
_QUIET_TIME, _BATCH_TIME, _BURST_TIME = 0.25, 2.0, 30
_PLAN_GAP = 0.25


class PlanTimer:
    """Collects the wishes for a plan. While a burst of pods lasts, only an urgent one is met."""

    def __init__(self) -> None:
        self.planned_at = -inf
        self._plan_at = self._batch_ends = self._urgent_at = inf

    @property
    def due(self) -> float:
        return min(self._plan_at, self._urgent_at)

    def plan_by(self, when: float) -> None:
        if self._batch_ends == inf:  # otherwise a plan is coming, once the burst has ended
            self._plan_at = min(self._plan_at, when)

    def plan_soon(self, now: float) -> None:
        self.plan_by(max(now, self.planned_at + _PLAN_GAP))

    def plan_urgently(self, now: float) -> None:
        """That plan waits for no burst of pods and no refresh."""
        self._urgent_at = min(self._urgent_at, max(now, self.planned_at + _PLAN_GAP))

    def pod_came(self, now: float) -> None:
        self._batch_ends = min(self._batch_ends, now + _BATCH_TIME)
        self._plan_at = min(now + _QUIET_TIME, self._batch_ends)

    def take(self, snapshot: Snapshot, settings: Settings, now: float) -> bool:
        """Whether to plan now. If so, all wishes count as met."""
        if self._plan_at <= now < self._batch_ends < inf and _scheduler_is_busy(snapshot, settings, now):
            self._plan_at = min(now + _QUIET_TIME, self._batch_ends)
        if now < self.due:
            return False
        self._plan_at = self._batch_ends = self._urgent_at = inf
        return True


def _scheduler_is_busy(snapshot: Snapshot, settings: Settings, now: float) -> bool:
    """Whether new pods are still to be tried. One purchase for a whole burst packs better than two."""
    untried = (p for p in snapshot.unbound.values() if not (p.unschedulable or p.shape.gated))
    rules = settings.schedulers
    return any(now - p.created < _BURST_TIME and rules.allows(p) and not rules.bypasses(p) for p in untried)
