"""Writes the statuses that a plan asks for, and deletes the objects that it is done with."""

from concurrent.futures import Future
from datetime import UTC, datetime
from functools import partial

from autoscaler.cluster.kinds import KINDS
from autoscaler.control.ports import Manifest
from autoscaler.control.tasks import Dependencies
from autoscaler.planning.model import Cleanup, Plan, StatusUpdate
from nodegroups import CloudError, Denied

# A status that could not be written is tried again no sooner, however often we plan.
_RETRY_TIME = 10


class StatusWriter:
    """Writes one status at a time. Each plan's replace those that have not been written yet."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._queue: list[StatusUpdate | Cleanup] = []
        self._writer: Future[None] | None = None
        self._failed: dict[str, tuple[float, str]] = {}  # by UID, when and why

    @property
    def warnings(self) -> list[str]:
        return sorted({why for _, why in self._failed.copy().values()})

    def carry_out(self, plan: Plan) -> None:
        writes: list[StatusUpdate | Cleanup] = [*plan.statuses, *plan.cleanups]
        now, wanted = self._deps.clock.now(), {update.uid for update in writes}
        self._failed = {uid: failure for uid, failure in self._failed.copy().items() if uid in wanted}
        resting = {uid for uid, (time, _) in self._failed.copy().items() if now - time < _RETRY_TIME}
        self._queue = [update for update in reversed(writes) if update.uid not in resting]
        self.advance()

    def advance(self) -> None:
        if self._queue and (self._writer is None or self._writer.done()):
            self._writer = self._deps.executor.submit(self._write)

    def _write(self) -> None:
        while (queue := self._queue) and self._deps.fresh:
            update, now = queue.pop(), self._deps.clock.now()
            if why := self._delete(update) if isinstance(update, Cleanup) else self._update(update, now):
                self._failed[update.uid] = now, why
            else:
                self._failed.pop(update.uid, None)
        queue.clear()

    def _update(self, update: StatusUpdate, now: float) -> str | None:
        """Returns what went wrong, as does `_delete`."""
        try:
            self._deps.cluster.update_status(KINDS[update.kind], update.key, partial(_apply, update, now))
        except Denied:
            return f"the status of {update.kind} objects cannot be written; allow get and update on it"
        except CloudError as error:
            return f"the status of {update.kind} {update.key} is not written: {error}"
        return None

    def _delete(self, old: Cleanup) -> str | None:
        try:
            self._deps.cluster.delete_object(KINDS[old.kind], old.key, old.uid)
        except Denied:
            return f"old {old.kind} objects are not deleted; allow delete on them"
        except CloudError as error:
            return f"{old.kind} {old.key} is old, but is not deleted: {error}"
        return None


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
