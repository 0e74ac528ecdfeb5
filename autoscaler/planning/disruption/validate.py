"""Checks each command again between its taints and its first eviction, and launches its replacements."""

from collections import Counter
from dataclasses import replace

import numpy as np

from autoscaler.planning import reasons
from autoscaler.planning.disruption.budgets import nodes_above_minimum
from autoscaler.planning.disruption.candidates import needs_room, node_blocker
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.drain_rules import drain_blockers, shared_claim_blockers
from autoscaler.planning.disruption.headroom import without_headroom
from autoscaler.planning.model import (
    INTERRUPTED,
    SAVING_CAUSES,
    Grow,
    InFlight,
    NodeState,
    Plan,
    Purchases,
    RemainingLimits,
    Stage,
    Validation,
)
from autoscaler.planning.reasons import Reason


def validate(context: Context, earlier: Plan) -> Plan:
    """A pod may have arrived, or a budget changed, since the decision. Those that pass keep their room."""
    situation, plan = context.situation, Plan()

    def groups_of(in_flight: InFlight) -> list[str]:
        return [each.group for each in in_flight.command.removals if not situation.fleet.is_gone(each.node)]

    spare = nodes_above_minimum(situation)
    voluntary = (each for each in situation.fleet.in_flight if each.command.cause != INTERRUPTED)
    unchecked = [in_flight for in_flight in voluntary if in_flight.evictable is None]
    # A node that makes way for another of its group is taken from the group only once that one is there.
    spare.update(group for each in unchecked if each.command.keeps_group_size for group in groups_of(each))
    for in_flight in unchecked:
        mark = situation.sim.mark()
        outcome = _Validator(context, in_flight, earlier + plan).run(spare)
        if isinstance(outcome, Reason):
            situation.sim.undo(mark)
            if not in_flight.command.keeps_group_size:
                spare.update(groups_of(in_flight))
            plan += Plan(abandon=dict.fromkeys(in_flight.command.nodes, outcome))
        else:
            if in_flight.command.keeps_group_size and outcome.evictable is not None:
                spare.subtract(groups_of(in_flight))
            plan += Plan(validations=[outcome], grow=outcome.launch)
    return plan


class _Validator:
    """One plan's check of one command. `plan` is what has been decided so far."""

    def __init__(self, context: Context, in_flight: InFlight, plan: Plan) -> None:
        self._situation, self._rescheduler = context.situation, context.rescheduler
        self._context, self._in_flight = context, in_flight
        self._plan = plan
        self._fleet, self._command = context.situation.fleet, in_flight.command

    def run(self, spare: Counter[str]) -> Validation | Reason:
        situation, nodes = self._situation, self._command.nodes
        if blocker := self._node_blocker(spare) or self._cause_blocker():
            return blocker
        blockers = [each for name in nodes for each in drain_blockers(situation, name, self._command.cause)]
        blockers += shared_claim_blockers(situation, nodes) if len(nodes) > 1 else ()
        for blocker in blockers:
            # A pod's budget may well recover before the replacements are ready.
            may_recover = isinstance(blocker, reasons.BudgetExhausted | reasons.SharesClaim)
            if not (self._command.placement.replacements and may_recover):
                return blocker
        if failure := self._fall_back():
            return failure

        new_rows = self._new_rows()
        hosts = [self._rescheduler.staying, self._rescheduler.ready, np.array(new_rows, np.int64)]
        if not (self._command.cause in SAVING_CAUSES or new_rows):  # or a useless new node would pass
            hosts.append(self._rescheduler.last_resort)
        planned = self._command.placement.destinations
        with without_headroom(situation, when=self._command.takes_headroom):
            placed, left = self._rescheduler.reschedule(nodes, hosts, planned, new_rows)
        if left:
            return self._rescheduler.no_room(left[0].pods[0])
        sim = situation.sim
        destinations = {key: sim.node(row).name for key, row in placed.items() if row < sim.first_new_row}
        validation = Validation(self._command, destinations)
        pods = [pod for name in nodes for pod in situation.snapshot.pods_on(name)]
        situation.pdbs.spend(pod for pod in pods if pod.needs_eviction)

        if any(situation.snapshot.nodes[name].hard_tainted is None for name in nodes):
            return self._timeout() or validation
        if len(destinations) < len(placed) or self._would_pass_minimum(spare) or self._would_lack_a_replica():
            return self._timeout() or replace(validation, launch=self._launch())
        if any(self._fleet.leaving[name].stage is Stage.TAINTING for name in nodes):
            return validation
        if blockers:
            return blockers[0] if self._timeout() else validation
        return replace(validation, evictable=frozenset(pod.uid for pod in pods))

    def _node_blocker(self, spare: Counter[str]) -> Reason | None:
        situation = self._situation
        for removal in self._command.removals:
            name = removal.node
            if name in self._plan.abandon:
                return self._plan.abandon[name]
            if self._fleet.is_gone(name):
                return reasons.NodeGone(name)
            if (group := self._fleet.group_of(name)) is None:
                return reasons.Unmanaged()
            if blocker := group.cannot_shrink or node_blocker(situation, situation.snapshot.nodes[name]):
                return blocker
            # The minimum may have been raised, or another node lost.
            if spare[group.id] < 0 and not self._command.keeps_group_size:
                return reasons.AtMinSize(group.min_size)
            if removal.in_place and group.cannot_grow:
                return group.cannot_grow
            if notice := self._fleet.notices.get(name):
                return reasons.InterruptionNotice(notice.what)
            for pod in situation.snapshot.pods_on(name):
                if needs_room(situation, pod) and not removal.drains:
                    return reasons.PodArrived(pod.key)
        return None

    def _cause_blocker(self) -> Reason | None:
        """While a replacement boots, the reason may end, a budget's window begin, or the new node fail."""
        context, (removal, *_) = self._context, self._command.removals
        for group_id in self._in_flight.launches:
            new = self._new_nodes(group_id) if group_id in self._fleet.groups else []
            if new and all(name in self._situation.unhealthy for name in new):
                return reasons.ReplacementFailed(group_id, self._situation.unhealthy[new[0]])
        if (wants := context.wants.get(self._command.cause)) is None:
            return None
        if removal.node not in wants.nodes:
            return reasons.NoLongerWanted()
        pool, is_ready = (
            context.candidates.pools[removal.group],
            self._fleet.states[removal.node] is NodeState.READY,
        )
        if is_ready and context.budgets.is_frozen(pool, wants.cause):
            return reasons.PoolBudgetSpent(pool.name)
        return wants.held.get(removal.node)

    def _would_pass_minimum(self, spare: Counter[str]) -> bool:
        command, states = self._in_flight.command, self._fleet.states
        group = self._fleet.groups[command.removals[0].group]
        if not command.keeps_group_size or command.removals[0].in_place:
            return False
        has_come = any(states[name] is NodeState.READY for name in self._new_nodes(group.id))
        has_minimum = bool(RemainingLimits.to_shrink(self._situation).left)
        return spare[group.id] <= self._fleet.starting(group) or (has_minimum and not has_come)

    def _would_lack_a_replica(self) -> bool:
        """Whether a NodePool with `replicas` would have fewer. Commands have their turns in order."""
        pools, command = self._context.candidates.pools, self._command
        pool = pools[command.removals[0].group]
        spare = self._context.budgets.spare_replicas.get(pool.name)
        if spare is None or not command.placement.replacements:
            return False
        decided = {each.command.nodes for each in self._plan.validations if each.evictable is not None}
        waiting = (
            e.command for e in self._fleet.in_flight if e.evictable is None and e.command.cause != INTERRUPTED
        )
        # Their nodes are in service still, though `spare` leaves them out.
        serving = (
            r for c in waiting if c.nodes not in decided for r in c.removals if pools.get(r.group) is pool
        )
        return spare + sum(not self._fleet.is_gone(each.node) for each in serving) <= 0

    def _timeout(self) -> Reason | None:
        """Replacements have their groups' provision time, from when the last was asked for."""
        groups = [self._fleet.groups[each.group] for each in self._command.placement.replacements]
        if not groups:
            return None
        limit = max(group.options.max_node_provision_time for group in groups)
        since = max([self._in_flight.began, *(launch.time for launch in self._in_flight.launches.values())])
        return reasons.ReplacementLate(limit) if self._situation.now - since >= limit else None

    def _new_nodes(self, group_id: str) -> list[str]:
        launch = self._in_flight.launches.get(group_id)
        return [name for name in self._fleet.groups[group_id].nodes if launch and name not in launch.nodes]

    def _owed(self) -> Counter[str]:
        """By group, how many replacements are neither there nor on their way.

        Say that a group had 2 machines upcoming when it was asked for 1. With 1 new node and 2 upcoming it
        now owes nothing; had the request been lost, it would show 1 and 1, and owe 1.
        """
        owed = Counter(offering.group for offering in self._command.placement.replacements)
        for group_id in owed.keys() & self._in_flight.launches.keys():
            gained = len(self._new_nodes(group_id)) + self._fleet.groups[group_id].upcoming
            owed[group_id] -= max(gained - self._in_flight.launches[group_id].upcoming, 0)
        return +owed

    def _fall_back(self) -> Reason | None:
        """If a replacement cannot be had, the next fallback takes its place."""
        while failure := self._launch_failure():
            placement, saving = self._command.placement, self._command.saving
            rest = list(filter(None, map(self._fleet.current, placement.fallbacks)))
            if not rest:
                return failure
            if saving:
                dearer_by = rest[0].price.hourly - placement.replacements[0].price.hourly
                saving = saving._replace(hourly=saving.hourly - dearer_by)
            placement = replace(placement, replacements=(rest[0],), fallbacks=tuple(rest[1:]))
            self._command = replace(self._command, placement=placement, saving=saving)
        return None

    def _launch_failure(self) -> Reason | None:
        """Also brings the replacements up to date, as offerings are made anew for each plan."""
        placement, offerings = self._command.placement, []
        for offering in placement.replacements:
            if (current := self._fleet.current(offering)) is None:
                return reasons.ReplacementFailed(offering.group, reasons.NoTemplate())
            offerings.append(current)
        self._command = replace(self._command, placement=replace(placement, replacements=tuple(offerings)))
        if owed := self._owed():
            purchases = Purchases.after(self._situation, self._plan.grow)
            by_group = {offering.group: offering for offering in offerings}
            for offering in (by_group[group_id] for group_id in owed.elements()):
                if cause := self._fleet.unavailable(offering) or purchases.blocker(offering):
                    return reasons.ReplacementFailed(offering.group, cause)
                purchases.add(offering)
        return None

    def _new_rows(self) -> list[int]:
        """A row for each replacement. Those that no other pod has taken come first, ready ones foremost."""
        situation, replacements = self._situation, self._command.placement.replacements
        owed, delivered = self._owed(), {}
        for group_id, number in Counter(offering.group for offering in replacements).items():
            ready = (n for n in self._new_nodes(group_id) if self._fleet.states[n] is NodeState.READY)
            usable = (n for n in ready if n not in self._fleet.leaving and n not in self._situation.unhealthy)
            rows = [situation.snapshot.rows[name] for name in usable]
            rows += (row for row, owner in situation.upcoming.groups.items() if owner == group_id)
            rows.sort(key=lambda row: any(not pod.is_daemon_or_mirror for pod in situation.sim.pods_on(row)))
            delivered[group_id] = rows[: number - owed[group_id]]
        add = self._rescheduler.add
        return [delivered[each.group].pop(0) if delivered[each.group] else add(each) for each in replacements]

    def _launch(self) -> tuple[Grow, ...]:
        """A group takes one write at a time, so one that this plan resizes already is asked by the next."""
        busy = {grow.group for grow in self._plan.grow} | {each.group for each in self._plan.withdraw}
        reason, groups = reasons.Replaces(self._command.nodes), self._fleet.groups
        return tuple(Grow(g, groups[g].target, n, reason) for g, n in self._owed().items() if g not in busy)
