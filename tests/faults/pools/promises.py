"""Promises 22 to 24: created groups are few, only ours are deleted, and none is left."""

import math
from collections import Counter
from contextlib import contextmanager

from autoscaler.planning import reasons
from tests.builders import HOUR, MINUTE
from tests.faults.promises import require

# Beyond `deleteAfter`: for the last machine to be gone, a restart, and a deletion in several steps.
_DELETION_TIME = 8 * MINUTE
_EBB_TIME = 30 * MINUTE


class PoolPromises:
    def __init__(self, trial):
        self._trial, self._cloud, self._created = trial, trial.cloud, trial.created
        self._drawn = trial.scenario.pools
        self._theirs = self._strangers()

    def _strangers(self):
        groups = map(self._cloud.groups.get, self._created.strangers)
        return [group and (group.id, group.version, [m.id for m in group.staying()]) for group in groups]

    def look(self):
        created = self._created
        gone = sorted(self._trial.given.keys() - self._cloud.groups.keys())
        require(not gone, 23, f"{gone} were deleted, though we did not create them")
        require(self._strangers() == self._theirs, 23, f"a stranger's group has changed: {self._strangers()}")
        parts = created.parts()
        created.deleted &= parts.keys()
        ours = sorted(parts.keys() - created.deleted)
        most = self._drawn.most_groups
        surge = min(math.ceil(most / 5), sum(map(created.is_superseded, ours)))
        require(len(ours) <= most + surge, 22, f"{ours} are more groups than the cap")
        origins = ((created.origins[i], created.versions[i]) for i in ours if i in created.versions)
        made = Counter((o.pool, o.machine_type, o.zone, o.capacity_type, version) for o, version in origins)
        require(max(made.values(), default=1) == 1, 22, f"one offering has two groups among {ours}")

    @contextmanager
    def creation(self, process, group_id):
        with self._write(process, group_id):
            yield
            self._created.made(group_id)
            self._created.deleted.discard(group_id)

    @contextmanager
    def deletion(self, process, group_id):
        trial, is_known = self._trial, group_id in process.provider.created_groups()
        size, machines = trial.target(group_id), [machine.id for machine in trial.machines(group_id)]
        with self._write(process, group_id):
            try:
                yield
                self._created.deleted.update([group_id] * is_known)
            finally:
                is_gone = group_id in self._created.deleted or group_id not in self._created.follow()
                if is_gone and (size or machines):
                    is_hidden = trial.promises.meets_hidden_hand(group_id, machines)
                    require(is_hidden, 23, f"{group_id} was deleted at a size of {size}, with {machines}")

    @contextmanager
    def _write(self, process, group_id):
        trial, before = self._trial, self._created.parts().get(group_id, [])
        try:
            yield
        finally:
            trial.follow_created_groups()
            if (after := self._created.parts().get(group_id, [])) != before:
                trial.log(f"CLOUD {group_id} has {len(after)} parts, and had {len(before)}")
                trial.promises.written_at = trial.clock.now()
                require(process.leads, 5, f"{group_id} was created or deleted without the lease")
            self.look()

    def check_the_calm(self):
        self._await_none(self._empty, self._drawn.delete_after + _DELETION_TIME, "stand empty")

    def ebb(self):
        """All workloads end, and more faults meet the deletions that follow."""
        trial = self._trial
        trial.log("EBB")
        trial.promises.steady_since = None
        for mishap in self._drawn.ebb:
            trial.mishaps.start(mishap)
        self._await_none(self._end_workloads, _EBB_TIME, "are not needed")

    def _await_none(self, find, seconds, what):
        trial, deadline, grace = self._trial, self._trial.clock.now() + seconds, 0
        while left := find():
            grace = grace or HOUR * self._is_stopped_by_hands()
            require(trial.clock.now() < deadline + grace, 24, f"{left} {what}, and are never deleted")
            trial.pass_time(MINUTE)

    def _is_stopped_by_hands(self):
        """Whether a created group's removals rest for an hour. `Harm` checks that two hands gave cause."""
        fleet = self._trial.process and self._trial.process.loop.fleet
        groups = fleet.groups.values() if fleet else ()
        return any(group.origin and isinstance(group.stopped, reasons.ResizeUndone) for group in groups)

    def _empty(self):
        parts = self._created.parts()
        return [part for group_id in parts if not self._trial.target(group_id) for part in parts[group_id]]

    def _end_workloads(self):
        """Again and again, as a mishap may bring pods back. Returns the parts that must still go."""
        trial, created = self._trial, self._created
        running = [app for app in trial.scenario.apps if trial.replicas(app)]
        for app in running:
            trial.resize(app.name, 0)
        if trial.batch:  # it keeps its gangs and buffers
            return self._empty() or running
        kept = {trial.group_of(node) for node in trial.api.truth.nodes.values() if node.opted_out}
        if self._drawn.form == "NodePool":
            kept |= {i for i in created.origins if trial.target(i) and not created.is_offered(i)}
        return [part for group_id, parts in created.parts().items() if group_id not in kept for part in parts]
