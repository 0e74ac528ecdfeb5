"""The groups and the cluster as the loop would see them now."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.created_groups import PoolSummary, patterns_in_use
from autoscaler.control.gate import Gate
from autoscaler.control.observer import Observer
from autoscaler.control.pause import PAUSE_CONFIG_MAP, Pause, read_pause
from autoscaler.control.questions import GroupReading
from autoscaler.control.state import stored_templates
from autoscaler.planning.model import Fleet, Memory, Situation
from autoscaler.planning.settings import Settings


@dataclass(frozen=True)
class Survey:
    """The groups and the cluster, as read once."""

    fleet: Fleet
    readings: Mapping[str, GroupReading]
    """By id, for the groups that could be read."""
    snapshot: Snapshot
    has_cluster: bool
    """Without one, the snapshot is empty."""
    settings: Settings
    now: float
    pools: Sequence[PoolSummary] = ()  # those that create groups

    @property
    def pause(self) -> Pause:
        return read_pause(self.snapshot.config_map(PAUSE_CONFIG_MAP), self.fleet.groups)

    def situation(self) -> Situation:
        """For asking the planner's rules."""
        return Situation(
            snapshot=self.snapshot,
            fleet=self.fleet,
            memory=Memory(),
            settings=self.settings,
            now=self.now,
            random=Random(0),
            work_limit=lambda _: lambda: False,
        )


class Surveyor:
    """Takes surveys from the provider's last refresh. Like the loop, it remembers the nodes between them."""

    def __init__(self, gate: Gate, snapshot: Snapshot | None, settings: Settings, now: float) -> None:
        self._gate, self._settings, self._has_cluster = gate, settings, snapshot is not None
        self._snapshot = Snapshot() if snapshot is None else snapshot
        self._observer = Observer(gate, self._snapshot, lambda _: None)
        with suppress(ValueError):  # a check of its own reports it
            for group_id, learned in stored_templates(self._snapshot).items():
                self._observer.tracker(group_id, now).learned = learned

    def use_patterns(self) -> bool:
        """Tell the provider of the pools' patterns, as the loop does. Returns whether it was told."""
        patterns = patterns_in_use(self._settings, self._snapshot, self._observer.known_groups)
        self._gate.use_patterns(patterns)
        return patterns is not None

    def take(self, now: float) -> Survey:
        fleet = self._observer.observe(self._settings, now)
        readable = (group for group in fleet.groups.values() if not group.unreadable)
        created = self._observer.created
        readings = {g.id: created.amend(g.id, self._gate.read_group(g.id, g.options)) for g in readable}
        return Survey(fleet, readings, self._snapshot, self._has_cluster, self._settings, now, created.pools)
