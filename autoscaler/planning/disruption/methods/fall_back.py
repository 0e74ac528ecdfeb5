"""Returns pods to the groups that they fell back from, once those deliver again.

A node has fallen back if its pool has a group that the priority expander ranks higher, or a spot group of the
same rank while it is on demand. Why it was bought is not asked, so a restart loses nothing but pauses.

A group first has to deliver one machine, the *probe*. No node is tainted, and no pod evicted, before that.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.model import Command, Group, Grow, Memory, NodeState, Offering, Plan, is_below
from autoscaler.planning.provisioning import expander_of
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import lifecycle_of

_CAUSE = "FallenBack"
_FIRST_PAUSE, _LONGEST_PAUSE = 300, 3600
# For how long a new node shows that its group delivers.
_PROOF_TIME = 1800
# A catalogue has hundreds of offerings, each with a pause of its own, and a probe creates a group.
_POOL_PAUSE = 600
_MOST_TRIES = 20


@dataclass(frozen=True)
class _Record:
    """How a preferred group has fared. A *setback* is a failure to deliver, or a notice of preemption."""

    setback_at: float
    pause: float = _FIRST_PAUSE
    probed_at: float = -math.inf
    tried_at: float = -math.inf  # the last probe or return

    def after(self, group: Group, forget_time: float) -> "_Record":
        setback_at = max(group.failed_at or -math.inf, group.rests_since or -math.inf)
        if setback_at <= self.setback_at:
            return self
        pause = min(2 * self.pause, _LONGEST_PAUSE) if self.tried_at > self.setback_at else self.pause
        return _Record(setback_at, pause if setback_at - self.setback_at < forget_time else _FIRST_PAUSE)

    @property
    def pause_ends(self) -> float:
        return self.setback_at + self.pause


@dataclass(frozen=True)
class FallBackMemory:
    """What the method remembers. To lose it counts as a setback, so that restarts bring no more probes."""

    records: Mapping[str, _Record] = field(default_factory=dict)  # by group
    misfits: Mapping[str, tuple[float, Reason]] = field(default_factory=dict)
    """Until when each node is not tried again, and why."""
    is_rolling: bool = False
    probed_at: Mapping[str, float] = field(default_factory=dict)
    """By pool, the last probe of a group that it creates, unless pods have returned since."""


def decide(context: Context) -> Plan:
    settings, pools = context.situation.settings, context.candidates.pools
    enabled = {g for g, pool in pools.items() if lifecycle_of(settings, pool).return_to_preferred_groups}
    return _Returns(context).run(enabled) if enabled else Plan()


class _Returns:
    """One plan's probes and returns."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._situation = situation = context.situation
        self._fleet, self._now = situation.fleet, situation.now
        self._rank = cache(expander_of(situation).rank)
        self._homes = cache(self._find_homes)
        self._open_homes = cache(self._find_open_homes)
        self._delivered = cache(self._new_ready_nodes)
        memory = situation.memory.recall(FallBackMemory)
        forget_time = situation.settings.health.node_group_backoff_reset_timeout
        new = _Record(-math.inf if situation.is_forecast else self._now)
        groups = self._fleet.groups.values()
        self._records = {g.id: memory.records.get(g.id, new).after(g, forget_time) for g in groups}
        self._misfits = {name: each for name, each in memory.misfits.items() if each[0] > self._now}
        self._awaited = Counter({g.id: g.upcoming + self._fleet.starting(g) for g in groups})
        """By group, the machines that are on their way, or that a command is yet to ask for."""
        for grow in context.orders:
            self._awaited[grow.group] += grow.nodes
        for each in self._fleet.in_flight:
            self._awaited.update(o.group for o in each.command.placement.replacements if not each.launches)
        self._probes: list[Grow] = []
        self._probed_at = dict(memory.probed_at)
        self._tries, self._was_rolling = _MOST_TRIES, memory.is_rolling

    def run(self, enabled: set[str]) -> Plan:
        fallen = [e for e in self._context.removable() if e.group.id in enabled and self._has_fallen_back(e)]
        fallen.sort(key=lambda each: (self._rank(each.group.id), -each.price.hourly, each.name))
        kept = {each.name: why for each in fallen if (why := self._blocker(each) or self._try(each))}
        homes = (home for kind in {(e.group.id, e.spot) for e in fallen} for home in self._homes(*kind))
        ends = [self._records[home.id].pause_ends for home in homes]
        wanted = self._under_way(fallen)
        self._context.causes = dict.fromkeys(wanted, _CAUSE) | self._context.causes
        return Plan(
            grow=self._probes,
            wanted=wanted,
            kept=kept,
            memory=Memory(
                parts=(FallBackMemory(self._records, self._misfits, bool(wanted), self._probed_at),)
            ),
            due=min((end for end in ends if end > self._now), default=math.inf),
        )

    def _under_way(self, fallen: list[Candidate]) -> dict[str, Reason]:
        """The nodes that are returning, and those next in line. To wait for a stock-out to end is no roll."""
        commands = [*(each.command for each in self._fleet.in_flight), *self._context.commands]
        removals = (removal for each in commands if each.cause == _CAUSE for removal in each.removals)
        wanted = {each.node: each.reason for each in removals if each.node in self._fleet.members}
        if not (wanted or self._was_rolling):
            return {}
        for each in fallen:
            if each.name not in self._misfits and (homes := self._open_homes(each.group.id, each.spot)):
                wanted.setdefault(each.name, reasons.FallenBack(homes[0].id))
        return wanted

    def _find_homes(self, group_id: str, is_spot: bool) -> list[Group]:
        """The groups that are preferred to a node of this one, best first.

        A node of a spot group counts as spot, or else two groups of mixed capacity would trade pods.
        """
        pools = self._context.candidates.pools
        rank, is_spot_group = self._standing(self._fleet.groups[group_id])
        pool, groups = pools[group_id], (group for group in self._fleet.groups.values() if group.offerings)
        in_reach = (g for g in groups if pool.allow.groups_outside_pool or pools[g.id].name == pool.name)
        preferred = (group for group in in_reach if self._standing(group) > (rank, is_spot or is_spot_group))
        return sorted(preferred, key=self._standing, reverse=True)

    def _standing(self, group: Group) -> tuple[float, bool]:
        return self._rank(group.id), any(offering.spot for offering in group.offerings)

    def _has_fallen_back(self, each: Candidate) -> bool:
        """A node that is new, unneeded, prepaid or part of a minimum is left to the other methods."""
        is_new = self._now - each.node.created < _FIRST_PAUSE and not self._situation.is_forecast
        if is_new or not (each.ready and each.pods) or each.name in self._situation.memory.unneeded_since:
            return False
        if len(each.group.nodes) <= each.group.min_size or not self._homes(each.group.id, each.spot):
            return False
        may_be_committed = each.group.reserved or self._situation.settings.config.savings_plans
        return not (may_be_committed and self._context.replacements.spot.is_committed([each.name]))

    def _find_open_homes(self, group_id: str, is_spot: bool) -> list[Group]:
        return [group for group in self._homes(group_id, is_spot) if not self._pause(group)]

    def _blocker(self, each: Candidate) -> Reason | None:
        if not self._open_homes(each.group.id, each.spot):
            return self._pause(self._homes(each.group.id, each.spot)[0])
        if each.name in self._misfits:
            return self._misfits[each.name][1]
        blocker = self._context.blocker(each, _CAUSE) or self._context.drain_blocker(each, _CAUSE)
        return blocker or (None if self._tries else reasons.WorkLimitReached())

    def _pause(self, group: Group) -> Reason | None:
        """Why no pod returns to this group just now."""
        if cause := group.cannot_grow or self._context.suspects.paused(self._now).get(group.id):
            return reasons.AwaitsPreferredGroup(group.id, cause)
        left = self._records[group.id].pause_ends - self._now
        if left > 0 and not self._situation.is_forecast:
            return reasons.AwaitsPreferredGroup(group.id, reasons.NextProbe(left))
        return None

    def _try(self, each: Candidate) -> Reason | None:
        self._tries -= 1
        homes = {group.id: group for group in self._open_homes(each.group.id, each.spot)}
        avoid = self._fleet.states.keys() - {name for group in homes.values() for name in group.nodes}
        plan = self._context.remove(
            {each: reasons.FallenBack(next(iter(homes)))},
            lambda offering: offering.group in homes and not self._is_too_dear(each, [offering]),
            _CAUSE,
            partial(self._veto, each),
            avoid,
        )
        why = plan.kept.get(each.name)
        if why is None:
            self._note_return(self._context.commands[-1])
        elif isinstance(why, reasons.NeedsStartingNode):
            awaited = (
                reasons.AwaitsPreferredGroup(g, reasons.MachineAwaited()) for g in homes if self._awaited[g]
            )
            return next(awaited, why)
        elif not isinstance(why, reasons.AwaitsPreferredGroup):
            why = (isinstance(why, reasons.NoReplacementFits) and self._limit(homes.values())) or why
            self._misfits[each.name] = self._now + _FIRST_PAUSE, why
        return why

    def _limit(self, homes: Collection[Group]) -> Reason | None:
        """Why none of these groups may grow, if none may."""
        limits = {
            group.id: self._context.replacements.purchases.blocker(group.offerings[0]) for group in homes
        }
        found = [reasons.AwaitsPreferredGroup(group, limit) for group, limit in limits.items() if limit]
        return found[0] if len(found) == len(homes) else None

    def _is_too_dear(self, each: Candidate, bought: list[Offering]) -> bool:
        """Only a higher priority is worth paying for, unless consolidation would move the pods back."""
        may_come_back = each.pool.consolidates and each.pool.allow.lower_priority
        if self._rank(bought[0].group) > self._rank(each.group.id) and not may_come_back:
            return False
        return is_below(each.price.hourly, sum(offering.price.hourly for offering in bought))

    def _veto(self, each: Candidate, command: Command) -> Reason | None:
        """A group may have as many machines on their way as it has lately delivered."""
        if not (bought := list(command.placement.replacements)):
            return None
        if self._is_too_dear(each, bought):
            return reasons.ReturnCostsMore(bought[0].group)
        group = self._fleet.groups[bought[0].group]
        if self._awaited[group.id] < self._delivered(group.id):
            return None
        if not self._awaited[group.id] and (left := self._next_probe_at(group) - self._now) > 0:
            return reasons.AwaitsPreferredGroup(group.id, reasons.NextProbe(left))
        if not self._awaited[group.id]:
            self._probe(each, group, bought[0])
        return reasons.AwaitsPreferredGroup(group.id, reasons.MachineAwaited())

    def _next_probe_at(self, group: Group) -> float:
        """A probe that came and was not used must not be followed by another at once."""
        of_pool = self._probed_at.get(group.origin.pool, -math.inf) if group.origin else -math.inf
        return max(self._records[group.id].probed_at + _PROOF_TIME, of_pool + _POOL_PAUSE)

    def _new_ready_nodes(self, group_id: str) -> int:
        since = max(self._records[group_id].setback_at, self._now - _PROOF_TIME)
        nodes, states = self._situation.snapshot.nodes, self._fleet.states
        ready = (name for name in self._fleet.groups[group_id].nodes if states[name] is NodeState.READY)
        return sum(nodes[name].created > since and name not in self._situation.unhealthy for name in ready)

    def _probe(self, each: Candidate, group: Group, offering: Offering) -> None:
        self._probes.append(Grow(group.id, group.target, 1, reasons.Probe((each.name,))))
        self._context.orders.append(self._probes[-1])
        self._context.replacements.purchases.add(offering)
        self._awaited[group.id] += 1
        self._records[group.id] = replace(self._records[group.id], probed_at=self._now, tried_at=self._now)
        if group.origin:
            self._probed_at[group.origin.pool] = self._now

    def _note_return(self, command: Command) -> None:
        bought = [offering.group for offering in command.placement.replacements]
        self._awaited.update(bought)
        for group in {*bought, *(self._fleet.members[n].group_id for n in command.placement.existing_nodes)}:
            self._records[group] = replace(self._records[group], probed_at=-math.inf, tried_at=self._now)
            if origin := self._fleet.groups[group].origin:
                self._probed_at.pop(origin.pool, None)
