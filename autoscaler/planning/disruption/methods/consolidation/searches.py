"""The four ways to look for a saving."""

from collections import defaultdict
from functools import cached_property
from itertools import chain, filterfalse, zip_longest

from autoscaler.planning import reasons
from autoscaler.planning.disruption.budgets import NodeBudgets
from autoscaler.planning.disruption.candidates import Candidate, Nodes
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.methods.consolidation.memory import ConsolidationMemory, Search
from autoscaler.planning.disruption.methods.consolidation.precheck import SingleNodePrecheck
from autoscaler.planning.disruption.methods.consolidation.repack import Repacker
from autoscaler.planning.disruption.methods.consolidation.savings import Savings, saving_command
from autoscaler.planning.disruption.methods.consolidation.screening import Screening
from autoscaler.planning.model import Command, OutOfTime, Placement

_MOST_AT_ONCE = 100


class Searches:
    """One plan's searches. They note their verdicts, and how far they came, in the pass's memory."""

    def __init__(self, context: Context, screening: Screening, memory: ConsolidationMemory) -> None:
        self._context = context
        self._screening = screening
        self._memory = memory
        memory.verdicts = {name: why for name, why in memory.verdicts.items() if name in screening.nodes}
        memory.tried = set(memory.tried)
        self.unfinished: set[Search] = set()
        """Those that ran out of time, or from which a budget held a candidate back."""

    def find(self, search: Search) -> Command | None:
        if search is Search.EMPTY:
            return self.empty(self._screening.candidates)
        if search is Search.MULTI_NODE:
            return self._multi_node()
        return self._single_node() if search is Search.SINGLE_NODE else self._repack()

    def find_again(self, proposal: Command) -> Command | None:
        """The proposal as it would be now, if it is still good."""
        search, candidates = Search.of(proposal), {each.name: each for each in self._screening.candidates}
        old = [candidates[name] for name in proposal.nodes if name in candidates]
        if search is Search.EMPTY:
            return self.empty(old)
        if len(self._admit(old, search)) < len(proposal.nodes):
            return None
        if search is Search.REPACK:
            return Repacker(self._savings).repack_as_before(old, proposal.placement)
        again = self._savings.with_one_node(old, search, proposal.placement.destinations)
        if not isinstance(again, Command):
            return None
        before, now = set(proposal.placement.groups), set(again.placement.groups)
        return again if before <= now and bool(before) == bool(now) else None

    def gain(self, proposal: Command) -> float:
        """What it saves, less what moving its pods is reckoned to cost."""
        old = (self._screening.nodes[name] for name in proposal.nodes)
        saving = proposal.saving.hourly if proposal.saving else 0
        return round(saving - sum(map(self._screening.move_costs.of, old)), 9)

    def work_limit(self) -> OutOfTime:
        situation = self._context.situation
        return situation.work_limit(situation.settings.consolidation.consolidation_search_time)

    @cached_property
    def _savings(self) -> Savings:
        return Savings(self._context, self._screening)

    @cached_property
    def _precheck(self) -> SingleNodePrecheck:
        return SingleNodePrecheck(self._savings)

    def _admit(self, candidates: Nodes, search: Search, most: int | None = None) -> list[Candidate]:
        """In order, those that the search takes and that may all go together."""
        budgets = self._context.budgets.copy()
        taken: list[Candidate] = []
        for each in candidates:
            if len(taken) == most:
                break
            if self._may_go(each, search, budgets):
                budgets.take(each, search.cause)
                taken.append(each)
        return taken

    def _may_go(self, each: Candidate, search: Search, budgets: NodeBudgets) -> bool:
        if search is Search.EMPTY and each.pods:
            return False
        blocker = self._context.blocker(each, search.cause) or budgets.blocker(each, search.cause)
        if isinstance(blocker, reasons.PoolBudgetSpent) and search is not Search.REPACK:
            self.unfinished.add(search)
        if search is not Search.EMPTY and not each.pods:
            return False
        if each.group.reserved and search in (Search.MULTI_NODE, Search.REPACK):
            return False
        # What a trial has taken from a budget is no reason for a node to stay.
        if blocker and search in (Search.EMPTY, Search.SINGLE_NODE):
            self._memory.verdicts[each.name] = blocker
        return not blocker and self._is_drainable(each)

    def _is_drainable(self, each: Candidate) -> bool:
        if blocker := self._context.drain_blocker(each):
            self._memory.verdicts[each.name] = blocker
        return blocker is None

    def empty(self, candidates: Nodes) -> Command | None:
        old = self._admit(candidates, Search.EMPTY)
        return saving_command(old, Search.EMPTY, Placement()) if old else None

    def _multi_node(self) -> Command | None:
        """Searches by halves for the longest run of candidates that can go, and keeps the best seen."""
        may_pay = list(filterfalse(self._screening.move_costs.cannot_pay, self._screening.candidates))
        old = self._admit(may_pay, Search.MULTI_NODE, _MOST_AT_ONCE)
        out_of_time = self.work_limit()
        found: list[Command] = []
        least, most = 2, len(old)
        while least <= most:
            if out_of_time():
                self.unfinished.add(Search.MULTI_NODE)
                break
            size = (least + most) // 2
            outcome = self._savings.with_one_node(old[:size], Search.MULTI_NODE)
            if isinstance(outcome, Command):
                found.append(outcome)
            if isinstance(outcome, Command | reasons.SavesTooLittle):
                least = size + 1
            else:
                most = size - 1
        return max(reversed(found), key=self.gain, default=None)

    def _single_node(self) -> Command | None:
        """Pools take turns. If time runs out, the next pass goes on with the nodes that it did not reach."""
        by_pool = defaultdict(list)
        for each in self._screening.candidates:
            if each.name not in self._memory.tried:
                by_pool[each.pool.name].append(each)
        out_of_time, last_resort = self.work_limit(), None
        for each in filter(None, chain.from_iterable(zip_longest(*by_pool.values()))):
            if out_of_time():
                if last_resort:
                    break
                self.unfinished.add(Search.SINGLE_NODE)
                return None
            self._memory.tried.add(each.name)
            if self._may_go(each, Search.SINGLE_NODE, self._context.budgets):
                outcome = self._precheck.try_node(each)
                if not isinstance(outcome, Command):
                    self._memory.verdicts[each.name] = outcome
                elif self._savings.crowding(outcome):
                    last_resort = last_resort or outcome
                else:
                    self._memory.tried.clear()
                    return outcome
        self._memory.tried.clear()
        return last_resort

    def _repack(self) -> Command | None:
        """If time runs out, the next pass goes on with the next set of like nodes."""
        cannot_pay = self._screening.move_costs.cannot_pay
        occupied = (each for each in self._screening.candidates if each.pods and not cannot_pay(each))
        candidates = [each for each in occupied if not self._context.blocker(each, Search.REPACK.cause)]
        if not candidates:
            return None
        repacker, out_of_time = Repacker(self._savings), self.work_limit()
        rankings = repacker.rankings(candidates)
        found: list[Command] = []
        for number in range(self._memory.repacked, len(rankings)):
            most = len(self._admit(rankings[number], Search.REPACK, _MOST_AT_ONCE))
            for chosen in repacker.selections(filter(self._is_drainable, rankings[number]), most):
                old = self._admit(chosen, Search.REPACK)
                if old and (proposal := repacker.repack(old, self.work_limit())):
                    found.append(proposal)
                if out_of_time() or (found and most == 1):  # a warier guess would only name a poorer node
                    break
            if found:
                break
            if number + 1 < len(rankings) and out_of_time():
                self.unfinished.add(Search.REPACK)
                self._memory.repacked = number + 1
                return None
        self._memory.repacked = 0
        return max(found, key=self.gain, default=None)
