"""What a method works with, and the one way to start a command."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from autoscaler.planning import reasons
from autoscaler.planning.disruption.budgets import NodeBudgets
from autoscaler.planning.disruption.candidates import Candidate, Candidates, Nodes
from autoscaler.planning.disruption.drain_rules import drain_blockers, likeness
from autoscaler.planning.disruption.outlook import Outlook
from autoscaler.planning.disruption.replacements import Replacements, Suits
from autoscaler.planning.disruption.reschedule import Rescheduler
from autoscaler.planning.disruption.suspects import Suspects
from autoscaler.planning.disruption.vacate import Vacator
from autoscaler.planning.disruption.wants import Veto, Wants, with_shared_holds
from autoscaler.planning.model import (
    SAVING_CAUSES,
    Command,
    NodeState,
    Plan,
    Purchases,
    Situation,
    Validation,
)
from autoscaler.planning.reasons import Reason

_DRAWN = 10
_LEAST_PAUSE, _LONGEST_PAUSE = 60, 2 * 3600


class Context:
    """One plan's candidates, budgets and simulation, which all methods share.

    Most methods need only `removable` and `remove`. One that searches makes its own trials with
    `rescheduler` and `replacements`, and passes what it finds to `start`.
    """

    def __init__(
        self, situation: Situation, earlier: Plan, candidates: Candidates, wants: Sequence[Wants]
    ) -> None:
        self.situation = situation
        self.earlier = earlier  # what the stages before have decided
        self.candidates = candidates
        self.wants = {each.cause: self._with_cut_off_nodes_held(each) for each in with_shared_holds(wants)}
        self.budgets = NodeBudgets(situation, candidates)
        self.suspects = Suspects.of(situation)
        self.orders = list(earlier.grow)
        self.validations: Sequence[Validation] = ()  # of the commands in flight
        self.commands: list[Command] = []
        self.going: set[str] = set()
        self.causes: dict[str, str] = {}
        """By name, the first cause of each node that must go."""
        self._destinations = situation.fleet.destinations
        self._drainable: dict[tuple[str, bool, str], set[Hashable]] = defaultdict(set)
        """By the rules that they passed, the kinds of pod that keep no node."""
        self._drain_blockers: dict[tuple[str, str], Reason | None] = {}
        failed_at = situation.fleet.history.removal_failed_at
        delay = situation.settings.scale_down.scale_down_delay_after_failure
        groups = situation.fleet.groups
        self.failure_pauses = {g: self._pause(g, "a failed removal", failed_at, delay) for g in groups}
        self.outlook = Outlook.of(
            situation, candidates, self.wants.values(), self.budgets, self.drain_blocker
        )
        self._forget_drain_blockers()  # the commands in flight are yet to spend their evictions

    def _with_cut_off_nodes_held(self, wants: Wants) -> Wants:
        """An unready node needs no budget and its pods no room, so an outage would cost all that it hit."""
        if not wants.can_wait:
            return wants
        states, pods_on = self.situation.fleet.states, self.situation.snapshot.pods_on
        unready = (name for name in wants.nodes if states[name] is NodeState.UNREADY)
        occupied = (name for name in unready if not all(pod.is_daemon_or_mirror for pod in pods_on(name)))
        return replace(wants, held={**dict.fromkeys(occupied, reasons.LeftToRepair()), **wants.held})

    def removable(self) -> list[Candidate]:
        """The candidates that no opt-out or flag keeps, and that no command has taken."""
        closed = self.candidates.blockers.keys() | self.going
        return [each for name, each in self.candidates.in_service.items() if name not in closed]

    def remove_wanted(self, cause: str) -> Plan:
        wants, in_service = self.wants[cause], self.candidates.in_service
        closed = {*self.candidates.blockers, *self.going, *wants.held} if wants.nodes else ()
        free = {in_service[name]: reason for name, reason in wants.nodes.items() if name not in closed}
        plan = self.remove(free, cause=cause, veto=wants.veto, can_wait=wants.can_wait)
        self.causes = dict.fromkeys(wants.nodes, cause) | self.causes
        return Plan(kept=wants.held, wanted=wants.nodes) + plan + wants.plan

    def remove(
        self,
        wanted: Mapping[Candidate, Reason],
        suits: Suits = None,
        cause: str = "",
        veto: Veto | None = None,
        avoid: Collection[str] = (),
        can_wait: bool = False,
    ) -> Plan:
        """Start a command for each of these nodes, in order. The plan tells why the others must stay for now.

        `Vacator` says where the pods go, which is to no node in `avoid`. `cause` is for the node budgets
        that list `reasons`. `veto` and `can_wait` are as in `Wants`.
        """
        if not wanted:
            return Plan()
        kept: dict[str, Reason] = {}
        vetoed: dict[str, Reason] = {}  # by group
        avoided = {*self.outlook.avoided, *avoid, *(each.name for each in wanted)}
        vacator = Vacator(self.situation, self.suspects, avoided, suits, can_wait)
        # However many fail ahead of them, each node has its turn in some plan.
        drawn = set(self.situation.random.sample(list(wanted), min(len(wanted), _DRAWN)))
        for each, reason in wanted.items():
            outcome: Command | Reason | None = (
                vetoed.get(each.group.id)
                or self.blocker(each, cause, vacator.needs_own_group(each, self.budgets))
                or self.drain_blocker(each, cause)
                or (None if each in drawn else vacator.untried(each))
                or vacator.command(
                    each, reason, self.budgets, self.going, self.rescheduler, self.replacements
                )
            )
            if isinstance(outcome, Command):
                if veto and (refusal := veto(outcome)):
                    vetoed[each.group.id] = refusal
                outcome = vetoed.get(each.group.id) or self.start(outcome, cause)
            if outcome:
                kept[each.name] = outcome
        return Plan(kept=kept)

    def blocker(self, each: Candidate, cause: str, replaced: bool = False) -> Reason | None:
        """Why no command may take this node just now, whatever its pods."""
        if each.name in self._destinations:
            return reasons.ExpectsPods()
        if pause := self.failure_pauses[each.group.id] or self._own_pause(each.name, cause):
            return self.budgets.minimum_blocker(each, replaced) or pause
        return self.budgets.blocker(each, cause, replaced)

    def _own_pause(self, name: str, cause: str) -> Reason | None:
        """It outlasts the pause of all nodes, lest one whose drains fail always be the first in line."""
        if cause in SAVING_CAUSES or not (failures := self.situation.fleet.history.failed_drains.get(name)):
            return None
        times, last = failures
        delay = max(self.situation.settings.scale_down.scale_down_delay_after_failure, _LEAST_PAUSE)
        left = last + min(delay * 2 ** min(times, 10), _LONGEST_PAUSE) - self.situation.now
        return reasons.CoolingDown("a failed drain of it", left) if left > 0 else None

    def drain_blocker(self, candidate: Candidate, cause: str = "Underutilized") -> Reason | None:
        """The first pod that keeps it. A workload's pods are alike, so the rules are applied to few."""
        situation, name = self.situation, candidate.name
        if (name, cause) not in self._drain_blockers:
            kinds = {likeness(situation, pod) for pod in situation.snapshot.pods_on(name)}
            passed = self._drainable[candidate.pool.name, candidate.ready, cause]
            blocker = None if kinds <= passed else next(drain_blockers(situation, name, cause), None)
            self._drain_blockers[name, cause] = blocker
            if blocker is None:
                passed |= kinds
        return self._drain_blockers[name, cause]

    def growth_or_removal_pause(self, group_id: str) -> Reason | None:
        """The pause after a scale-up or a removal. A method that only saves money asks for it."""
        history, settings = self.situation.fleet.history, self.situation.settings.scale_down
        growing = (grow.group for grow in self.orders if not isinstance(grow.reason, reasons.Replaces))
        grown_at = history.grown_at | dict.fromkeys(growing, self.situation.now)
        shrunk = self._pause(group_id, "a removal", history.shrunk_at, settings.scale_down_delay_after_delete)
        return self._pause(group_id, "a scale-up", grown_at, settings.scale_down_delay_after_add) or shrunk

    def _pause(self, group_id: str, after: str, times: Mapping[str, float], delay: float) -> Reason | None:
        is_local = self.situation.settings.scale_down.scale_down_delay_type_local
        last = times.get(group_id, -math.inf) if is_local else max(times.values(), default=-math.inf)
        left = last + delay - self.situation.now
        return reasons.CoolingDown(after, left) if left > 0 else None

    def start(self, command: Command, cause: str) -> Reason | None:
        """Add a command to the plan and reserve what it needs, or else return what forbids it."""
        old, placement = [self.candidates.in_service[name] for name in command.nodes], command.placement
        budgets = self.budgets.copy()
        for each in old:
            replaced = command.keeps_group_size
            if blocker := self.blocker(each, cause, replaced) or budgets.blocker(each, cause, replaced):
                return blocker
            budgets.take(each, cause)
        self.budgets = budgets
        self.commands.append(replace(command, cause=cause))
        self.going.update(command.nodes)
        self._destinations |= placement.existing_nodes
        for offering in placement.replacements:
            self.replacements.purchases.add(offering)
        # Plain scale-down has emptied its nodes already.
        if occupied := [each for each in old if not self.situation.sim.leaving[each.row]]:
            self.rescheduler.reschedule([each.name for each in occupied], [], placement.destinations)
            self.spend_pdbs(occupied)
        return None

    def hold(self, name: str, reason: Reason) -> None:
        """Keep a node from every later method, and show this as why it is still there."""
        self.candidates.blockers[name] = reason

    def force(self, command: Command) -> None:
        """Add a command that no budget holds. Provisioning has reserved the room that its pods need."""
        self.commands.append(command)
        self.going.update(command.nodes)
        for name in command.nodes:
            self.budgets.take(self.candidates.in_service[name], command.cause)

    def spend_pdbs(self, old: Nodes) -> None:
        pods = (pod for each in old for pod in self.situation.snapshot.pods_on(each.name))
        if self.situation.pdbs.spend(pod for pod in pods if pod.needs_eviction):
            self._forget_drain_blockers()

    def _forget_drain_blockers(self) -> None:
        self._drainable.clear()
        self._drain_blockers.clear()

    @cached_property
    def rescheduler(self) -> Rescheduler:
        return Rescheduler(self.situation, self.orders, self.outlook.closed, self.outlook.avoided)

    @cached_property
    def replacements(self) -> Replacements:
        purchases, paused = (
            Purchases.after(self.situation, self.orders),
            self.suspects.paused(self.situation.now),
        )
        return Replacements(self.situation, self.candidates, purchases, paused, self.going)
