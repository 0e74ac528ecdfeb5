"""How the load of each consolidated pool has been changing. Only `--optimize` follows it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.resources import GIB
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model.situation import Situation
from autoscaler.planning.settings import Settings, pool_of

# A smaller change is noise, until several add up to this.
_LEAST_CHANGE = 0.01
_REMEMBERED_PERIODS = 20
# Until a pool has been watched for so long, its load is not known to be steady.
_FIRST_PERIODS = 12
# By millicore and byte. Clouds price a core at about ten GiB.
_WEIGHTS = np.array([1 / 1000, 1 / (10 * GIB)])


class Trend(StrEnum):
    """What a pool's load is doing."""

    STEADY = "steady"
    CHANGING = "changing"  # it falls, or goes up and down
    RISING = "rising"


class Change(NamedTuple):
    """A step in a pool's load."""

    began: float
    before: float
    after: float


def size_of(amounts: Ints) -> float:
    """Some requests as one number."""
    return float(amounts[:2] @ _WEIGHTS)


def period(settings: Settings) -> float:
    """The user's measure of time: what happens within it is one change."""
    return max(settings.groups.scale_down_unneeded_time, 3 * settings.loop.scan_interval)


def memory_span(settings: Settings) -> float:
    """For how long a change, or a move, is a recent one."""
    return _REMEMBERED_PERIODS * period(settings)


@dataclass(frozen=True)
class Load:
    """What a pool's pods request, and its last three changes."""

    size: float
    known_at: float  # from when it can count as steady
    changes: tuple[Change, ...] = ()

    def trend(self, now: float) -> Trend:
        """One change foretells nothing. Several do, until the load has stood still for twice their gap."""
        quiet = Trend.STEADY if now >= self.known_at else Trend.CHANGING
        if len(self.changes) < 2:
            return quiet
        first, (before, last) = self.changes[0], self.changes[-2:]
        if now - last.began >= 2 * max(last.began - before.began, before.began - first.began):
            return quiet
        return Trend.RISING if last.after > max(last.before, before.before) else Trend.CHANGING

    def followed(self, size: float, now: float, settings: Settings) -> "Load":
        """A change that is undone within the period, as an eviction's is, leaves no trace."""
        changes = [each for each in self.changes if 0 <= now - each.began < memory_span(settings)]
        began, before = now, self.size
        if changes and now - changes[-1].began < period(settings):
            began, before, _ = changes.pop()
        if not before or abs(size - before) <= _LEAST_CHANGE * before:
            return Load(before or size, self.known_at, tuple(changes))
        return Load(size, self.known_at, (*changes[-2:], Change(began, before, size)))


@dataclass(frozen=True)
class Trends:
    """The part of memory that has each pool's load."""

    loads: Mapping[str, Load] = field(default_factory=dict)
    replicas: Mapping[str, int] = field(default_factory=dict)
    """The ReplicaSets' sizes at `resized_at`, when they last differed notably from those before."""
    resized_at: float = -math.inf

    def of(self, pool: str, now: float) -> Trend:
        return self.loads[pool].trend(now) if pool in self.loads else Trend.STEADY

    @staticmethod
    def followed(situation: Situation) -> "Trends":
        """Ask once provisioning has placed the pending pods, which count for the pool that they go to."""
        last, now, settings = situation.memory.recall(Trends), situation.now, situation.settings
        first_span, replicas = _FIRST_PERIODS * period(settings), situation.snapshot.replicas["ReplicaSet"]
        is_resized, loads = _differ(last.replicas, replicas), {}
        for pool, size in _sizes(situation).items():
            load = last.loads.get(pool, Load(0, now + first_span))
            # At a peak some workloads grow while others shrink, and only their sum stands still.
            if is_resized and load.trend(now) is not Trend.STEADY:
                until = now + min(2 * (now - last.resized_at), first_span)
                load = replace(load, known_at=max(load.known_at, until))
            loads[pool] = load.followed(size, now, settings)
        return Trends(loads, dict(replicas), now) if is_resized else replace(last, loads=loads)


def _differ(before: Mapping[str, int], after: Mapping[str, int]) -> bool:
    keys = () if before == after else before.keys() | after.keys()
    changed = sum(abs(before.get(key, 0) - after.get(key, 0)) for key in keys)
    return changed > 2 * _LEAST_CHANGE * sum(before.values())


def _sizes(situation: Situation) -> dict[str, float]:
    snapshot, fleet = situation.snapshot, situation.fleet
    own = snapshot.requested - snapshot.requested_by_daemons - snapshot.requested_by_mirrors
    by_row = defaultdict(float, enumerate((own[:, :2] @ _WEIGHTS).tolist()))
    groups = {snapshot.rows[name]: member.group_id for name, member in fleet.members.items()}
    for pod in snapshot.terminating.values():
        if not pod.is_daemon_or_mirror:
            by_row[snapshot.rows[pod.node]] -= size_of(snapshot.demand(pod.shape))
    if snapshot.unbound:
        groups |= situation.upcoming.groups
        for key, row in situation.sim.arrivals().items():
            if (waiting := snapshot.unbound.get(key)) and not waiting.is_daemon_or_mirror:
                by_row[row] += size_of(snapshot.demand(waiting.shape))
    pools = {group: pool_of(situation.settings, group) for group in set(groups.values())}
    sizes = {pool.name: 0.0 for pool in pools.values() if pool.consolidates}
    for row, group in groups.items():
        if pools[group].consolidates:
            sizes[pools[group].name] += by_row[row]
    return {pool: round(size, 6) for pool, size in sizes.items()}
