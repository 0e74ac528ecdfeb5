"""Writes the statuses that a plan asks for."""

from concurrent.futures import Future
from datetime import UTC, datetime
from functools import partial

from autoscaler.cluster.kinds import KINDS
from autoscaler.control.ports import Manifest
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Plan, StatusUpdate
from nodegroups import CloudError, Denied

# A status that could not be written is tried again no sooner, however often we plan.
_RETRY_TIME = 10


class StatusWriter:
    """Writes one status at a time. Each plan's replace those that have not been written yet."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._queue: list[StatusUpdate] = []
        self._writer: Future[None] | None = None
        self._failed: dict[str, tuple[float, str]] = {}  # by UID, when and why

    @property
    def warnings(self) -> list[str]:
        return sorted({why for _, why in self._failed.copy().values()})

    def carry_out(self, plan: Plan) -> None:
        now, wanted = self._deps.clock.now(), {update.uid for update in plan.statuses}
        self._failed = {uid: failure for uid, failure in self._failed.copy().items() if uid in wanted}
        resting = {uid for uid, (time, _) in self._failed.copy().items() if now - time < _RETRY_TIME}
        self._queue = [update for update in reversed(plan.statuses) if update.uid not in resting]
        self.advance()

    def advance(self) -> None:
        if self._queue and (self._writer is None or self._writer.done()):
            self._writer = self._deps.executor.submit(self._write)

    def _write(self) -> None:
        while (queue := self._queue) and self._deps.fresh:
            update, now = queue.pop(), self._deps.clock.now()
            try:
                self._deps.cluster.update_status(KINDS[update.kind], update.key, partial(_apply, update, now))
            except Denied:
                why = f"the status of {update.kind} objects cannot be written; allow get and update on it"
                self._failed[update.uid] = now, why
            except CloudError as error:
                self._failed[update.uid] = (
                    now,
                    f"the status of {update.kind} {update.key} is not written: {error}",
                )
            else:
                self._failed.pop(update.uid, None)
        queue.clear()


def _apply(update: StatusUpdate, now: float, manifest: Manifest) -> bool:
    """Returns whether it changed anything. Another object of the same name is left alone."""
    meta, before = manifest["metadata"], manifest.get("status") or {}
    if meta.get("uid") != update.uid:
        return False
    status = {key: value for key, value in {**before, **update.fields}.items() if value is not None}
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    for name, holds, reason, message in update.conditions:
        old, new = conditions.get(name, {}), {"type": name, "status": str(holds), "reason": reason}
        if old.get("status") != new["status"]:
            new["lastTransitionTime"] = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        conditions[name] = old | new | {"message": message, "observedGeneration": meta.get("generation", 0)}
    manifest["status"] = status | ({"conditions": list(conditions.values())} if conditions else {})
    return bool(manifest["status"] != before)
