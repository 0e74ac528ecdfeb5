"""Searches for a way to meet one gang's minimum."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.model import Gang, OutOfTime, Situation
from autoscaler.planning.provisioning.expanders import Option
from autoscaler.planning.provisioning.gangs.domains import Domain, without_unlikely
from autoscaler.planning.provisioning.gangs.room import GangRoom
from autoscaler.planning.provisioning.gangs.trials import Fit, Trial
from autoscaler.planning.provisioning.misfits import limited_groups, no_group_fits, with_own_claims
from autoscaler.planning.provisioning.orders import Orders
from autoscaler.planning.provisioning.placer import PendingPodPlacer
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import Batch, batches


class Shared(NamedTuple):
    """What the searches of one plan share."""

    situation: Situation
    placer: PendingPodPlacer
    orders: Orders
    room: GangRoom
    solving_time: float  # for each gang


def missing(gang: Gang, keys: set[str]) -> int:
    """How many more of its pods need room, if these have it."""
    by_role = sum(max(0, role.minimum - len(role.pods & keys)) for role in gang.roles)
    return max(gang.minimum - len(keys), by_role)


def smallest_minimum(gang: Gang) -> list[Pod]:
    """The smallest of its pods that make up its minimum."""
    pods = sorted(gang.pods, key=lambda pod: (sorted(pod.shape.requests), pod.key))
    chosen: dict[str, Pod] = {}
    for role in gang.roles:
        chosen |= {pod.key: pod for pod in [p for p in pods if p.key in role.pods][: role.minimum]}
    others = [pod for pod in pods if pod.key not in chosen]
    return [*chosen.values(), *others[: max(0, gang.minimum - len(chosen))]]


class GangSearch:
    """Tries one way after another, and leaves the simulation as it was.

    Every way that buys nothing comes before any that buys, so that a restart finds what was bought before it.
    """

    def __init__(self, shared: Shared, gang: Gang, *, without: Container[int] = ()) -> None:
        self._shared, self._gang, self._sim = shared, gang, shared.situation.sim
        self.everyone = batches(self._sim, gang.pods)
        least = {pod.key for pod in smallest_minimum(gang)}
        chosen = (Batch(b.demand, [pod for pod in b.pods if pod.key in least]) for b in self.everyone)
        self._selections = [[batch for batch in chosen if batch.pods]]
        self._is_mixed = len(self.everyone) > 1
        if self._is_mixed and len(least) < len(gang.pods):  # the smallest may be those that fit nowhere
            self._selections.append(self.everyone)
        self._rows = [row for row in shared.room.rows_for(gang, self.everyone) if row not in without]
        self._groups = [group for group in shared.situation.fleet.groups if group not in gang.avoid]
        self.short = missing(gang, set())  # after the best trial so far
        self._cause: Reason = reasons.NoFreeRoom()

    def without_buying(self) -> Trial | None:
        room, tainted = self._shared.room, self._shared.room.tainted
        ready = room.ready_for(self._gang, self._rows)
        untainted = [row for row in self._rows if row not in tainted]
        for rows, groups in ((ready, []), (untainted, self._groups), (self._rows, self._groups)):
            if rows is self._rows and len(rows) == len(untainted):
                break
            for domain in chain.from_iterable(map(self._own_first, self._splits(rows, groups))):
                for pods, fit in self._fits(domain):
                    if self._is_met(trial := self._try(pods, domain, fit)):
                        return trial
        return None

    def by_buying(self, out_of_time: OutOfTime) -> Trial | None:
        for domains in self._splits(self._rows, self._groups):
            growing = [
                d for d in domains if not self._shared.orders.chooser.offerings.keys().isdisjoint(d.groups)
            ]
            growing = without_unlikely(
                self._shared.situation, self._shared.orders, growing, self._selections[0]
            )
            for pods, fit, solve in self._purchases():
                trials = [self._try(pods, domain, fit, buy=True, solve=solve) for domain in growing]
                if met := [trial for trial in trials if self._is_met(trial)]:
                    return self._best(met)
                if out_of_time() or all(map(self._nothing_else_helps, trials)):
                    break
        if isinstance(self._cause, reasons.NoFreeRoom):
            with self._sim.trial():
                self._cause = self._why(self._trial(self._selections[0], Domain([], self._promising())))
        return None

    def as_many_as_fit(self, near: int | None) -> tuple[Trial, Reason]:
        """For pods beyond a minimum, in the domain of the row `near`. With why the others have no room."""
        gang, room = self._gang, self._shared.room
        rows = self._rows if gang.may_buy else room.sparing_waiting_pods(gang, self._rows)
        domain = Domain(rows, self._groups)
        if gang.topology_key:
            domains = room.domains(gang.topology_key)
            if near is None:
                (domain,) = domains.split(rows, self._groups, gang.topology_value)[:1] or [Domain()]
            else:
                domain = domains.around(near, rows, self._groups)
        self.short = len(gang.pods) + 1
        return self._try(self.everyone, domain, Fit.FIRST, buy=gang.may_buy), self._cause

    @property
    def reason(self) -> reasons.GangShort:
        return reasons.GangShort(self._gang.key, self.short, self._gang.topology_key, self._cause)

    def _splits(self, rows: list[int], groups: list[str]) -> Iterator[list[Domain]]:
        """Where members must be near one another, the first to land fixes the domain, so each is tried."""
        gang, domains = self._gang, self._shared.room.domains
        if gang.topology_key:
            yield domains(gang.topology_key).split(rows, groups, gang.topology_value)
            return
        yield [Domain(rows, groups)]
        keys = {term.key for batch in self.everyone for term in batch.demand.shape.affinity}
        for key in sorted(keys, key=lambda key: (key == HOSTNAME, key)):
            yield domains(key).split(rows, groups)

    def _own_first(self, domains: list[Domain]) -> list[Domain]:
        """The room in a domain where the last plan did not have it may be another gang's."""
        own = self._shared.placer.planned.sent_to(self._gang.pods).keys()
        return sorted(domains, key=lambda domain: own.isdisjoint(domain.rows))

    def _promising(self) -> list[str]:
        return [group for domain in next(self._splits([], self._groups)) for group in domain.groups]

    def _fits(self, domain: Domain) -> Iterator[tuple[list[Batch], Fit]]:
        room = self._shared.room
        if not (domain.rows or room.has_unzoned(domain.groups)):
            return
        for pods in self._selections:
            yield pods, Fit.FIRST
            if self._is_mixed and self._could_hold(domain):
                yield pods, Fit.FEWEST_NODES_FIRST
                if not room.unplanned.isdisjoint(domain.rows):  # first fit cannot rebuild a tight packing
                    yield pods, Fit.SOLVED

    def _could_hold(self, domain: Domain) -> bool:
        least = sum(len(batch.pods) * batch.demand.amounts.astype(float) for batch in self._selections[0])
        free = np.maximum(self._sim.free[domain.rows], 0).sum(axis=0, dtype=float)
        return len(self._selections) > 1 or bool((free >= least).all())

    def _purchases(self) -> Iterator[tuple[list[Batch], Fit, bool]]:
        """The pods, how they are put on free room, and whether the solver overrides the flags."""
        fits = [Fit.FIRST, *([Fit.FEWEST_NODES_FIRST] if self._is_mixed else []), Fit.NONE]
        for solve in (False, True):
            for pods in self._selections:
                yield from ((pods, fit, solve) for fit in (fits if self._rows else fits[:1]))

    def _nothing_else_helps(self, trial: Trial) -> bool:
        """Like pods that do not bear on one another have filled every group that can take them."""
        if self._is_mixed or not self.everyone[0].independent:
            return False
        offerings = self._shared.orders.chooser.offerings
        blockers = (trial.purchases.blocker(o) for g in trial.domain.groups for o in offerings.get(g, ()))
        is_limited = any(each and not isinstance(each, reasons.AtMaxSize) for each in blockers)
        return not (trial.bought and (is_limited or trial.domain.one_node) and len(offerings) > 1)

    @cached_property
    def _solving_time(self) -> OutOfTime:
        return self._shared.orders.chooser.limit(self._shared.solving_time)

    def _trial(self, pods: Sequence[Batch], domain: Domain) -> Trial:
        return Trial(self._shared.situation, self._shared.placer, self._shared.orders, pods, domain)

    def _try(
        self, pods: list[Batch], domain: Domain, fit: Fit, *, buy: bool = False, solve: bool = False
    ) -> Trial:
        trial = self._trial(pods, domain)
        with self._sim.trial():
            for row in self._shared.room.tainted.intersection(domain.rows):
                self._sim.set_leaving(row, False)
            trial.fit(fit, self._solving_time)
            if domain.one_node:
                (group,) = domain.groups
                groups, size = trial.purchases.groups, trial.purchases.size(group)
                one_more = replace(groups[group], max_size=min(groups[group].max_size, size + 1))
                trial.purchases = replace(trial.purchases, groups={**groups, group: one_more})
            else:
                trial.fit_unzoned()
            if buy:
                trial.buy(self._solving_time, solve=solve)
            short = missing(self._gang, {pod.key for pod, _ in trial.placed})
            is_first_to_buy = buy and isinstance(self._cause, reasons.NoFreeRoom)
            if buy and short and not trial.is_done and (short < self.short or is_first_to_buy):
                self._cause = self._why(trial)
            self.short = min(self.short, short)
        return trial

    def _is_met(self, trial: Trial) -> bool:
        return not missing(self._gang, {pod.key for pod, _ in trial.placed})

    def _best(self, trials: list[Trial]) -> Trial:
        """Of the domains where the most pods need no new node, the one that the expander prefers."""
        free = [sum(row not in trial.bought for _, row in trial.placed) for trial in trials]
        best = [trial for trial, pods in zip(trials, free, strict=True) if pods == max(free)]
        if len(best) == 1 or not all(trial.bought for trial in best):
            return min(best, key=lambda trial: len(trial.bought))
        options = {}
        for trial in best:
            estimate, group = trial.judged(), next(iter(trial.bought.values())).group
            figures = len(estimate.nodes), len(trial.placed), estimate.waste(), estimate.price_per_pod()
            options[Option(group, *figures, trial.placed.copy)] = trial
        chooser = self._shared.orders.chooser
        failures = {option: chooser.failed_at(option.group, self.everyone) for option in options}
        untried = [option for option in options if failures[option] == min(failures.values())]
        if all(self._shared.situation.fleet.groups[option.group].origin for option in untried):
            return options[min(untried, key=lambda o: (-chooser.expander.rank(o.group), o.price_per_pod))]
        choice = chooser.expander.choose(untried)
        if isinstance(choice, Reason):  # it has agreed to each alone
            return best[0]
        chosen, how = choice
        options[chosen].chosen_by[chosen.group] = how
        return options[chosen]

    def _why(self, trial: Trial) -> Reason:
        """What rules out each group for a pod that is left."""
        if trial.refusal:
            return trial.refusal
        (batch, reason), gang = self._obstacle(trial), self._gang
        assert isinstance(reason, reasons.NoGroupFits)
        within = set(trial.domain.groups)

        def barred(group: str) -> Reason | None:
            if group in gang.avoid:
                return reasons.AvoidedByGang()
            is_apart = group not in within or (trial.domain.one_node and trial.bought)
            return reasons.OutsideDomain(gang.topology_key) if gang.topology_key and is_apart else None

        if reason.pools:  # which offering stands for a pool depends on which are barred
            rules = self._shared.orders.chooser.buyer.min_values
            (reason,) = no_group_fits(self._shared.situation, trial.purchases, [batch.demand], rules, barred)
        else:
            reason = reasons.NoGroupFits(tuple((group, barred(group) or why) for group, why in reason.groups))
        return with_own_claims(reason, batch.demand, batch.pods[0])

    def _obstacle(self, trial: Trial) -> tuple[Batch, Reason]:
        """The first pods that are left. If a limit holds those, others that would keep it short without one.

        Buffers give up their nodes for a gang that waits on a limit, and would do so in vain, for ever.
        """
        situation, (first, *others) = self._shared.situation, (batch for batch in trial.left if batch.pods)
        (reason,) = no_group_fits(situation, trial.purchases, [first.demand], {})
        others = [batch for batch in others if not batch.follows_others]
        if others and limited_groups(reason):
            found = no_group_fits(situation, trial.purchases, [batch.demand for batch in others], {})
            stuck = [
                (batch, why) for batch, why in zip(others, found, strict=True) if not limited_groups(why)
            ]
            keys = {pod.key for batch, _ in stuck for pod in batch.pods}
            if stuck and missing(self._gang, {pod.key for pod in self._gang.pods} - keys):
                return stuck[0]
        return first, reason
