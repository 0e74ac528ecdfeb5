"""Decides which scale sets have their machines and upgrades read in a refresh."""

from collections.abc import Mapping, Set
from concurrent.futures import ThreadPoolExecutor

from nodegroups import (
    Clock,
    CloudError,
)
from providers.azure._api import Compute
from providers.azure._tracker import Tracker
from providers.azure._wire import ScaleSet

_ROUTINE_LOOKS = 3
"""How many unchanged sets have their machines listed in one refresh, and how many their upgrades read."""
_PARALLEL_LOOKS = 8


class Trackers:
    """The tracker of each managed scale set."""

    def __init__(self, compute: Compute, clock: Clock, members_ttl: float) -> None:
        self._compute, self._clock, self._members_ttl = compute, clock, members_ttl
        self._trackers: dict[str, Tracker] = {}

    def all(self) -> list[Tracker]:
        return list(self._trackers.values())

    def keep_only(self, group_ids: Set[str]) -> None:
        for group_id in self._trackers.keys() - group_ids:
            del self._trackers[group_id]

    def catch_up(self, scale_sets: Mapping[str, ScaleSet]) -> dict[str, CloudError]:
        """Make each set's own reads where they are due. Returns the groups that failed."""
        trackers = {group_id: self.of(group_id) for group_id in scale_sets}
        overdue = {group_id: trackers[group_id].overdue(s) for group_id, s in scale_sets.items()}
        oldest = sorted(overdue, key=overdue.__getitem__, reverse=True)[:_ROUTINE_LOOKS]
        wanted = {
            i for i, s in scale_sets.items() if trackers[i].busy(s) or (i in oldest and overdue[i] >= 0)
        }

        def catch_up_with(group_id: str) -> CloudError | None:
            tracker, scale_set = trackers[group_id], scale_sets[group_id]
            tracker.operations.poll()
            try:
                if tracker.changed(scale_set) or (
                    group_id in wanted and self._compute.allows("machine list")
                ):
                    tracker.look(scale_set)
            except CloudError as error:
                return error
            if tracker.upgrades.urgent(scale_set):
                tracker.upgrades.check(scale_set)
            tracker.operations.repeat_deletions(tracker.instances, allowed=not tracker.upgrade)
            return None

        due = [i for i, t in trackers.items() if i in wanted or t.operations.due or t.changed(scale_sets[i])]
        with ThreadPoolExecutor(_PARALLEL_LOOKS) as pool:  # so that one slow set does not hold up the rest
            failed = {i: error for i, error in zip(due, pool.map(catch_up_with, due), strict=True) if error}
            watched = {i: t.upgrades for i, t in trackers.items() if t.instances or t.upgrades.failure}
            late = {i: upgrades.overdue() for i, upgrades in watched.items() if i not in failed}
            turn = [
                i for i in sorted(late, key=late.__getitem__, reverse=True)[:_ROUTINE_LOOKS] if late[i] >= 0
            ]
            list(pool.map(lambda i: trackers[i].upgrades.check(scale_sets[i]), turn))
        return failed

    def of(self, group_id: str) -> Tracker:
        return self._trackers.get(group_id) or self._trackers.setdefault(
            group_id, Tracker(self._compute, self._clock, group_id, self._members_ttl)
        )
