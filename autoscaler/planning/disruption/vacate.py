"""Finds the command that takes one node away, though it saves nothing."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from autoscaler.planning import reasons
from autoscaler.planning.disruption.budgets import NodeBudgets
from autoscaler.planning.disruption.candidates import Candidate, command_for
from autoscaler.planning.disruption.headroom import without_headroom
from autoscaler.planning.disruption.replacements import Replacements, Suits
from autoscaler.planning.disruption.reschedule import Rescheduler
from autoscaler.planning.disruption.suspects import Suspects
from autoscaler.planning.model import Command, Group, Placement, Situation
from autoscaler.planning.reasons import Reason

_FULL = (reasons.AtMaxSize, reasons.LimitReached, reasons.PoolLimitReached, reasons.QuotaReached)
_SEARCH_TIME, _MOST_FAILURES = 1, 20


class Vacator:
    """Decides where the pods of a node that must go are sent, and what is bought first.

    They go to nodes that are not `avoided`, and the rest to new nodes. At a minimum, one of the node's own
    group is always bought, and at a NodePool's `replicas` one of its pool. At a maximum the node is drained
    first, onto any node that has room; and at a minimum too, its group launches another in its place. With
    `suits` it only buys.
    """

    def __init__(
        self, situation: Situation, suspects: Suspects, avoided: Collection[str], suits: Suits, can_wait: bool
    ) -> None:
        self._situation, self._fleet, self._suspects = situation, situation.fleet, suspects
        self._suits, self._can_wait = suits, can_wait
        self._avoided_rows = np.array([situation.snapshot.rows[name] for name in avoided], np.int64)
        self._asked = Counter(group for each in situation.fleet.in_flight for group in each.launches)
        self._out_of_time = situation.work_limit(_SEARCH_TIME)
        self._failures: Counter[str] = Counter()  # by group, like the next
        self._last_failures: dict[str, Reason] = {}

    def needs_own_group(self, each: Candidate, budgets: NodeBudgets) -> bool:
        """A machine that no command awaits may be an earlier run's replacement, and is waited for."""
        return budgets.is_at_a_minimum(each) and each.group.upcoming <= self._asked[each.group.id]

    def untried(self, each: Candidate) -> Reason | None:
        """Why this plan makes no trial for it. A group's nodes mostly fail alike."""
        if self._failures[each.group.id] >= _MOST_FAILURES:
            last = self._last_failures[each.group.id]
            return reasons.WorkLimitReached() if hasattr(last, "pod") else last
        return reasons.WorkLimitReached() if self._out_of_time() else None

    def command(
        self,
        each: Candidate,
        reason: Reason,
        budgets: NodeBudgets,
        going: Collection[str],
        rescheduler: Rescheduler,
        replacements: Replacements,
    ) -> Command | Reason:
        """`going` has the nodes that this plan has taken."""
        group = each.group
        # A starting node may be an earlier run's replacement, and all that keeps the group above its minimum.
        if 0 < budgets.spare[group.id] <= self._fleet.starting(group):
            return reasons.AtMinSize(group.min_size)
        own_only, at_replicas = self.needs_own_group(each, budgets), budgets.is_at_replicas(each)
        if at_replicas and self._awaits_a_replica(each):
            return reasons.AwaitsReplica(each.pool.name)
        hosts = [np.setdiff1d(rescheduler.ready, self._avoided_rows)]
        choose = partial(replacements.choose, each, self._suits, own_only, self._can_wait)
        outcome = rescheduler.try_with_new_nodes([each.name], hosts, choose, always=own_only or at_replicas)
        in_place = takes_headroom = False
        if isinstance(outcome, _FULL) and not self._suits:
            full, in_place = outcome, own_only
            hosts.append(rescheduler.last_resort)
            must_wait = at_replicas and self._is_unsettled(each, full, budgets, going, replacements)
            blocker = full if must_wait else self._drain_first_blocker(each, full, in_place, going)
            if in_place and not blocker:
                node = self._situation.snapshot.nodes[each.name]
                blocker = replacements.purchases.limits.blocker_in_place(node, group)
            if blocker:
                outcome = blocker
            else:
                takes_headroom = True
                with without_headroom(self._situation):
                    outcome = rescheduler.try_with_new_nodes(
                        [each.name], hosts, (lambda _: full) if in_place else choose
                    )
        if not isinstance(outcome, Placement):
            self._failures[group.id] += 1
            self._last_failures[group.id] = outcome
            return outcome
        command = replace(command_for([each], outcome, reason), takes_headroom=takes_headroom)
        return replace(command, removals=(replace(command.removals[0], in_place=in_place),))

    def _awaits_a_replica(self, each: Candidate) -> bool:
        """Whether its pool awaits a machine that no command asked for, as after a restart."""
        return any(g.upcoming + self._fleet.starting(g) > self._asked[g.id] for g in self._groups_of(each))

    def _is_unsettled(
        self,
        each: Candidate,
        full: Reason,
        budgets: NodeBudgets,
        going: Collection[str],
        bought: Replacements,
    ) -> bool:
        """Whether its pool is gaining or losing a node, or would not get this one's place back.

        A node that is being deleted counts toward the limits until it has gone.
        """
        situation, fleet, groups = self._situation, self._fleet, self._groups_of(each)
        if budgets.spare_replicas[each.pool.name] < 0 and not isinstance(full, reasons.PoolLimitReached):
            return True
        if any(bought.purchases.added[g.id] or g.upcoming or fleet.starting(g) for g in groups):
            return True
        ids, nodes = {group.id for group in groups}, situation.snapshot.nodes
        own = (name for name, member in fleet.members.items() if member.group_id in ids)
        return any(n in going or n in fleet.notices or situation.is_leaving(nodes[n]) for n in own)

    def _groups_of(self, each: Candidate) -> list[Group]:
        return [g for g in self._fleet.groups.values() if g.origin and g.origin.pool == each.pool.name]

    def _drain_first_blocker(
        self, each: Candidate, full: Reason, in_place: bool, going: Collection[str]
    ) -> Reason | None:
        """The node is given up before its like is known to work, so only one at a time."""
        fleet, group = self._fleet, each.group
        is_busy = any(name in going or name in fleet.leaving for name in group.nodes)
        if is_busy or len(group.nodes) < group.target or fleet.starting(group):
            return full
        failure = self._suspects.failures.get(group.id)
        if failure and each.name not in self._situation.unhealthy and failure.reason.node in group.nodes:
            return failure.reason
        if in_place and not group.can_replace:
            return reasons.CannotRenew(group.id)
        return group.cannot_grow if in_place else None
