"""The stop button: a ConfigMap that pauses removals, in all groups or in those that it names."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from autoscaler.planning.model import Fleet
from autoscaler.planning.reasons import GroupBlocked

PAUSE_CONFIG_MAP = "nodegroups-pause"
_WHY = f"removals are paused by ConfigMap {PAUSE_CONFIG_MAP}"
PAUSED = GroupBlocked(_WHY)


@dataclass(frozen=True)
class Pause:
    """The groups in which removals are paused."""

    groups: frozenset[str] | None = frozenset()  # None for all
    warning: str | None = None

    def covers(self, group_id: str) -> bool:
        return self.groups is None or group_id in self.groups

    def applied_to(self, fleet: Fleet) -> Fleet:
        groups = (group for group in fleet.groups.values() if self.covers(group.id))
        paused = {g.id: replace(g, paused=True, status=replace(g.status, cannot_shrink=_WHY)) for g in groups}
        if not paused and self.groups is not None:
            return fleet
        return replace(fleet, groups={**fleet.groups, **paused}, all_paused=self.groups is None)


def read_pause(data: Mapping[str, str] | None, group_ids: Collection[str]) -> Pause:
    """Whoever presses the button wants something to stop, so one that we cannot follow stops everything."""
    if data is None:
        return Pause()
    undo = f"delete ConfigMap {PAUSE_CONFIG_MAP} to resume"
    if strange := sorted(data.keys() - {"groups"}):
        cause = f"the key {strange[0]!r} is not groups"
        return Pause(None, f"removals are paused in all groups, as {cause}; {undo}")
    if not (names := data.get("groups", "").replace(",", " ").split()):
        return Pause(None, f"removals are paused in all groups; {undo}")
    paused: set[str] = set()
    for name in names:
        if not (found := {i for i in group_ids if f"/{i}".casefold().endswith(f"/{name}".casefold())}):
            return Pause(None, f"removals are paused in all groups, as none is named {name!r}; {undo}")
        paused |= found
    return Pause(frozenset(paused), f"removals are paused in {', '.join(sorted(paused))}; {undo}")
