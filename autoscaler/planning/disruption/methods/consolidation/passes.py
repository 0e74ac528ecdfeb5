"""A pass of consolidation: find a proposal, wait, find it again, and start it as a command."""

import math
from collections.abc import Sequence
from copy import copy
from functools import cached_property

from autoscaler.planning import reasons
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.methods.consolidation.memory import ConsolidationMemory, Search
from autoscaler.planning.disruption.methods.consolidation.savings import saving_command
from autoscaler.planning.disruption.methods.consolidation.screening import Screening
from autoscaler.planning.disruption.methods.consolidation.searches import Searches
from autoscaler.planning.model import STRANDED_TIME, Command, InFlight, Memory, Placement, Plan
from autoscaler.planning.reasons import Reason, span

# How long a search that found nothing rests, unless the cluster changes.
_SETTLED_TIME = dict.fromkeys(Search, 300) | {Search.REPACK: 3600}


def decide(context: Context) -> Plan:
    if not any(pool.consolidates for pool in context.candidates.pools.values()):
        return Plan()
    return _Pass(context).run()


def _is_unsteady(in_flight: InFlight) -> bool:
    """Whether its purchases are not counted yet, or it is one of ours and its pods are on their way."""
    command = in_flight.command
    is_evicting = command.saving and in_flight.evictable is not None and in_flight.destinations
    return bool(is_evicting or (command.placement.replacements and not in_flight.launches))


class _Pass:
    """One plan's step of the pass."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._situation = situation = context.situation
        self._memory = memory = copy(situation.memory.recall(ConsolidationMemory))
        memory.settled = dict(memory.settled) if memory.settings == situation.settings else {}
        memory.settings = situation.settings
        self._screening = Screening(context, memory)
        self._searches = Searches(context, self._screening, memory)

    def run(self) -> Plan:
        memory, stranded = self._memory, self._situation.fleet.history.stranded
        paused = reasons.ConsolidationPaused(stranded[0]) if stranded else None
        self._step([Search.EMPTY] if paused else list(Search))
        warning = f"{paused}; it goes on {span(STRANDED_TIME)} after that pod has a node"
        return Plan(
            memory=Memory(parts=(memory,)),
            kept=self._kept(paused),
            warnings=[warning] if paused else [],
            due=memory.proposal_due
            if memory.proposal and memory.proposal_due > self._situation.now
            else math.inf,
        )

    def _step(self, searches: list[Search]) -> None:
        situation, memory = self._situation, self._memory
        proposal = None if situation.memory.interrupted else memory.proposal
        memory.proposal = None
        must_wait = bool(self._context.commands) or any(map(_is_unsteady, situation.fleet.in_flight))
        if proposal is None or Search.of(proposal) not in searches:
            if not must_wait and situation.now >= memory.next_pass and not self._use_new_nodes(searches):
                self._look(searches)
        elif must_wait or situation.now < memory.proposal_due:
            memory.proposal = proposal
        elif again := self._searches.find_again(proposal):
            self._start(again)
        else:
            later = searches[searches.index(Search.of(proposal)) + 1 :]
            self._look([search for search in later if search is not Search.REPACK])
        if proposal and not must_wait and situation.settings.consolidation.optimize:
            self._remove_empty_beside(memory.proposal)

    def _remove_empty_beside(self, proposal: Command | None) -> None:
        """Empty nodes do not queue behind a move that is being validated, unless it has a use for them."""
        taken = self._context.going | (proposal.placement.existing_nodes if proposal else set())
        if empty := self._searches.empty([e for e in self._screening.candidates if e.name not in taken]):
            self._start(empty)

    def _look(self, searches: Sequence[Search]) -> None:
        """A pass holds up the loop, so one that took long is followed by a longer rest."""
        took_long = self._searches.work_limit()
        if self._screening.candidates and (proposal := self._first_proposal(searches)):
            self._propose(proposal)
        if not self._context.commands:
            rest = self._situation.settings.loop.scan_interval * (3 if took_long() else 0.5)
            self._memory.next_pass = self._situation.now + rest

    def _first_proposal(self, searches: Sequence[Search]) -> Command | None:
        now = self._situation.now
        for search in searches:
            seen, at = self._memory.settled.get(search, (None, 0))
            if seen == self._fingerprint and now - at < _SETTLED_TIME[search]:
                continue
            if proposal := self._searches.find(search):
                return self._best_of_it_and_repacking(proposal) if Search.REPACK in searches else proposal
            self._memory.settled.pop(search, None)
            if search not in self._searches.unfinished:
                self._memory.settled[search] = self._fingerprint, now
        return None

    def _best_of_it_and_repacking(self, proposal: Command) -> Command:
        """Where moved pods have a price, one command that does it all may beat this one and its sequels."""
        pool = self._screening.nodes[proposal.nodes[0]].pool
        if Search.of(proposal) in (Search.EMPTY, Search.REPACK) or not pool.saving_threshold:
            return proposal
        return max(filter(None, [proposal, self._searches.find(Search.REPACK)]), key=self._searches.gain)

    def _use_new_nodes(self, searches: Sequence[Search]) -> bool:
        """A new, empty node may be the replacement of a command cut short. If it went, we would buy again."""
        new = set()
        for each in self._screening.candidates:
            if not each.pods:
                options = each.group.options
                age = self._situation.now - each.node.created
                if age < 2 * options.max_node_provision_time + options.scale_down_unneeded_time:
                    new.add(each.name)
        for search in (Search.MULTI_NODE, Search.SINGLE_NODE):
            proposal = self._searches.find(search) if new and search in searches else None
            if proposal and new & proposal.placement.existing_nodes:
                self._propose(proposal)
                return True
        return False

    def _propose(self, proposal: Command) -> None:
        settings = self._situation.settings.consolidation
        has_waited = settings.optimize and Search.of(proposal) is Search.EMPTY  # to become a candidate
        if (wait := settings.consolidation_validation_time) and not has_waited:
            self._memory.proposal = proposal
            self._memory.proposal_due = self._situation.now + wait
        else:
            self._start(proposal)

    def _start(self, proposal: Command) -> None:
        search, commands = Search.of(proposal), [proposal]
        if search is Search.EMPTY:  # these need nothing of one another, so each may fail alone
            nodes = self._screening.nodes
            commands = [saving_command([nodes[name]], search, Placement()) for name in proposal.nodes]
        for command in commands:
            self._context.start(command, search.cause)
        self._memory.next_pass = self._situation.now

    def _kept(self, paused: Reason | None) -> dict[str, Reason]:
        kept, unseen = dict(self._screening.blockers), reasons.AwaitsPass()
        for each in self._screening.candidates:
            verdict = self._memory.verdicts.get(each.name, unseen)
            kept[each.name] = paused if paused and each.pods else verdict
        if self._memory.proposal:
            left = max(self._memory.proposal_due - self._situation.now, 0)
            names = (kept.keys() & self._memory.proposal.nodes) - self._screening.blockers.keys()
            kept |= dict.fromkeys(names, reasons.BeingValidated(self._memory.proposal.reason, left))
        return kept

    @cached_property
    def _fingerprint(self) -> int:
        """A hash of what a search depends on. What it misses, such as a volume, waits for `_SETTLED_TIME`."""
        snapshot, fleet = self._situation.snapshot, self._situation.fleet
        groups = fleet.groups.values()
        return hash(
            (
                snapshot.allocatable.tobytes(),
                snapshot.requested.tobytes(),
                *snapshot.unbound,
                *snapshot.virtual,
                *fleet.leaving,
                *fleet.states.values(),
                *fleet.prices.values(),
                *self._screening.move_costs.by_trend.values(),
                *self._context.budgets.allowed.values(),
                *(each.name for each in self._screening.candidates),
                *(churn.revision for churn in self._memory.churn.values()),
                *((n.taints, n.cordoned, *n.labels.values()) for n in snapshot.nodes.values()),
                *((budget.key, budget.allowed) for budget in snapshot.budgets.values()),
                *((g.id, g.min_size, g.max_size, g.target, not g.cannot_grow) for g in groups),
                *((name, each.spec.pool.generation) for name, each in snapshot.devices.slices.items()),
                *(key for key, claim in snapshot.devices.claims.items() if claim.allocation),
                *snapshot.devices.templates.values(),
                *snapshot.devices.classes.values(),
                *(offering.price for group in groups for offering in group.offerings),
            )
        )
