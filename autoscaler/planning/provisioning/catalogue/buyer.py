"""Buys by price from some of a catalogue's offerings: commitments first, and spot over several types."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.model import (
    Offering,
    OutOfTime,
    Purchases,
    Situation,
    SpotShares,
    Tally,
    unused_savings,
)
from autoscaler.planning.provisioning.catalogue.contenders import Family, across_zones, contenders
from autoscaler.planning.provisioning.catalogue.min_values import MinValues, bought_together
from autoscaler.planning.provisioning.estimate import Estimate
from autoscaler.planning.provisioning.solver.offering_table import OfferingTable, lower_bound
from autoscaler.planning.provisioning.solver.search import cheapest_fleet, rank_of
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import pool_of
from autoscaler.scheduling.packing import Batch

# Each half of a purchase has its own time, or the first would leave the second none.
_HALF_TIME = 1.25


class Offer(NamedTuple):
    """What one purchase may draw on."""

    made: Sequence[Family]  # of the groups that somebody made
    created: Sequence[Offering]
    purchases: Purchases
    rows: Callable[[], Ints]  # whose room is free
    out_of_time: OutOfTime

    def only(self, is_kept: Callable[[Offering], bool]) -> "Offer":
        made = filter(None, (list(filter(is_kept, family)) for family in self.made))
        return self._replace(made=list(made), created=list(filter(is_kept, self.created)))

    @property
    def offerings(self) -> list[Offering]:
        return [*(offering for family in self.made for offering in family), *self.created]


class Buyer:
    """One plan's purchases from the pools that have a pattern. `available` is by group."""

    def __init__(self, situation: Situation, available: Mapping[str, Sequence[Offering]]) -> None:
        self._situation, self._sim, self._available = situation, situation.sim, available
        self._shares = SpotShares(situation)

    def buy(
        self, pending: Sequence[Batch], offer: Offer, *, spread: bool
    ) -> Iterator[tuple[Estimate, str | Reason]]:
        """Each purchase, and how it was chosen. Take its pods out of their batches before the next."""
        groups, purchases = offer.purchases.groups, offer.purchases
        reserved = offer.only(lambda each: groups[each.group].reserved)
        for pods in self._portions(pending, reserved):
            yield self._accept(self._solve(pods, reserved), purchases), "its capacity is reserved"
        offer = offer.only(lambda each: not groups[each.group].reserved)
        for number, plan in enumerate(self._situation.settings.config.savings_plans):
            covered = offer.only(lambda each: not each.spot and plan.covers(each.node))  # noqa: B023
            for pods in self._portions(pending, covered):
                unused = unused_savings(self._situation, bought=purchases.added)[number]
                found = self._solve(pods, covered._replace(purchases=purchases.spending_at_most(unused)))
                yield self._accept(found, purchases), "a savings plan covers it"
        for pods in self._portions(pending, offer):
            found, how = self._cheapest(pods, offer, spread)
            yield self._accept(found, purchases), how

    @cached_property
    def min_values(self) -> dict[str, MinValues]:
        """By name, for the pools that have any."""
        settings, found = self._situation.settings, {}
        for pool in (pool for pool in settings.config.pools if pool.source and pool.least_values):
            if own := [
                each[0] for group, each in self._available.items() if pool_of(settings, group) is pool
            ]:
                found[pool.name] = MinValues(self._sim, pool, own)
        return found

    def _portions(self, pending: Sequence[Batch], offer: Offer) -> Iterator[list[Batch]]:
        if not (offer.made or offer.created):
            return
        rules = [rule for rule in self.min_values.values() if any(each in rule for each in offer.offerings)]
        for portion in bought_together(rules, [batch for batch in pending if batch.pods]):
            if pods := [batch for batch in portion if batch.pods]:
                yield pods

    def _cheapest(self, pending: list[Batch], offer: Offer, spread: bool) -> tuple[Estimate, Reason]:
        """With spot spread over types, unless that costs too much more or leaves more pods out."""
        sim, families = self._sim, across_zones(offer.created, offer.purchases)
        table = OfferingTable(
            sim, [*offer.made, *contenders(sim, families, pending, offer.purchases)], pending
        )
        spot = [each for each in offer.offerings if spread and self._shares.extra_cost(each)]
        mark, allowed = sim.mark(), 1 + min(map(self._shares.extra_cost, spot), default=0)
        found = self._in_halves(pending, offer, spot) if spot else None
        is_spread = found is not None
        if not (
            found
            and all(len(found.placed[batch]) == len(batch.pods) for batch in pending)
            and found.price() <= allowed * lower_bound(table, found.pods_on_new_nodes())
        ):
            sim.undo(mark)
            plain = self._solve(pending, offer)
            if found and rank_of(found)[0] <= rank_of(plain)[0] and found.price() <= allowed * plain.price():
                sim.undo(mark)
                self._redo(found)
            else:
                found, is_spread = plain, False
        bound = lower_bound(table, found.pods_on_new_nodes())
        estimated = any(offering.price.estimated for offering in table.offerings)
        kind = reasons.SpreadFleet if is_spread else reasons.CheapestFleet
        return found, kind(len(found.nodes), found.price(), bound, estimated)

    def _in_halves(self, pending: list[Batch], offer: Offer, spot: Sequence[Offering]) -> Estimate | None:
        """Buy for half of each workload, then for the rest without the spot types that this would crowd.

        None if there is nothing to spread.
        """
        rows = np.array([self._sim.template_nodes[each.template_node] for each in spot], np.int64)
        movable = [b for b in pending if not b.demand.shape.affinity and b.demand.suits(rows).any()]
        tally = self._shares.tally(pod for batch in movable for pod in batch.pods)
        early = {batch: len(batch.pods) for batch in pending} | _first_halves(movable, tally)
        whole = Estimate(placed={batch: [] for batch in pending})
        offer = offer._replace(purchases=offer.purchases.copy())
        is_late, most = offer.out_of_time(), self._situation.settings.scale_up.max_binpacking_time
        for is_last in (False, True):
            turn = {
                Batch(b.demand, pods): b
                for b in pending
                if (pods := b.pods[len(whole.placed[b]) : None if is_last else early[b]])
            }
            crowded = tally.crowded_by(pod for batch in turn for pod in batch.pods)
            if not (is_last or crowded or any(early[b] < len(b.pods) for b in pending)):
                return None
            rest = offer.only(lambda each: not (each.spot and each.machine_type in crowded))  # noqa: B023
            if not is_late:
                rest = rest._replace(out_of_time=self._situation.work_limit(min(_HALF_TIME, most / 2)))
            found = self._accept(self._solve(list(turn), rest), offer.purchases)
            whole.nodes |= found.nodes
            for batch, placed in found.placed.items():
                whole.placed[turn[batch]] += placed
            tally.add((pod, found.nodes[row]) for pod, row in found.pods() if row in found.nodes)
        return whole

    def _solve(self, pending: list[Batch], offer: Offer) -> Estimate:
        """It changes the simulation, but not the purchases."""
        sim, purchases = self._sim, offer.purchases.copy()
        if not pending:
            return Estimate()
        allowed = (each for each in offer.created if not purchases.blocker(each))
        families = [_with_surcharge(family, purchases) for family in across_zones(allowed, purchases)]
        families = [*offer.made, *contenders(sim, families, pending, purchases)]
        kept_free = {
            offering.template_node: amounts
            for rule in self.min_values.values()
            for offering, amounts in rule.unusable(
                [o for f in families for o in f if o in rule], pending
            ).items()
        }
        with sim.keeping_free(kept_free):
            found = cheapest_fleet(
                sim, pending, families, purchases, offer.rows(), offer.out_of_time
            ).estimate
        found.nodes = {row: self._situation.fleet.current(each) or each for row, each in found.nodes.items()}
        return found

    def _redo(self, estimate: Estimate) -> None:
        """The simulation must be as it was when this was made, so that the rows are the same."""
        for row in sorted(estimate.nodes):
            self._sim.add_nodes(estimate.nodes[row].template_node, 1)
        for batch, rows in estimate.placed.items():
            if rows:
                self._sim.place(batch.pods[: len(rows)], rows)

    def _accept(self, estimate: Estimate, purchases: Purchases) -> Estimate:
        for offering in estimate.nodes.values():
            purchases.add(offering)
        return estimate


def _first_halves(pending: Sequence[Batch], tally: Tally) -> dict[Batch, int]:
    """Put first in each batch the pods that make up half of their workload. Returns how many those are."""
    taken, early = Counter[object](), {}
    for batch in pending:
        by_owner, first, second = defaultdict(list), list[Pod](), list[Pod]()
        for pod in batch.pods:
            by_owner[pod.owner].append(pod)
        for owner, pods in by_owner.items():
            number = int(min(len(pods), tally.half(owner) - taken[owner]))
            taken[owner] += number
            first += pods[:number]
            second += pods[number:]
        batch.pods, early[batch] = first + second, len(first)
    return early


def _with_surcharge(family: Family, purchases: Purchases) -> Family:
    """A type that has no group must be cheaper to win: by a thousandth, or by half when groups run out."""
    if not all(purchases.would_create(each.group) for each in family):
        return family
    taken = 1 - purchases.new_groups / max(purchases.most_groups, 1)
    price = replace(family[0].price, hourly=family[0].price.hourly * (1.001 + taken**6 / 2))
    return [replace(each, price=price) for each in family]
