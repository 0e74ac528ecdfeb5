"""Buys by price from some of a catalogue's offerings: commitments first, and spot over several types."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.model import (
    Offering,
    OutOfTime,
    Purchases,
    Situation,
    SpotShares,
    estimates_among,
    unused_savings,
)
from autoscaler.planning.provisioning.catalogue.contenders import Family, across_zones, contenders
from autoscaler.planning.provisioning.catalogue.min_values import MinValues, bought_together
from autoscaler.planning.provisioning.catalogue.spread import Spreader
from autoscaler.planning.provisioning.estimate import Estimate
from autoscaler.planning.provisioning.solver.offering_table import OfferingTable, lower_bound
from autoscaler.planning.provisioning.solver.search import cheapest_fleet, rank_of
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import pool_of
from autoscaler.scheduling.packing import Batch

# Each part of a spread purchase has its own time, or the first would leave the next none.
_PART_TIME = 1.25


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
        found = self._spread(pending, offer, spot) if spot else None
        is_spread = found is not None
        if not (
            found
            and found.is_complete()
            and found.price() <= allowed * lower_bound(table, found.pods_on_new_nodes())
        ):
            sim.undo(mark)
            plain = self._solve(pending, offer)
            if found and rank_of(found)[0] <= rank_of(plain)[0] and found.price() <= allowed * plain.price():
                sim.undo(mark)
                found.redo(sim)
            else:
                found, is_spread = plain, False
        bound = lower_bound(table, found.pods_on_new_nodes())
        estimates = estimates_among(offering.price for offering in table.offerings)
        kind = reasons.SpreadFleet if is_spread else reasons.CheapestFleet
        return found, kind(len(found.nodes), found.price(), bound, estimates)

    def _spread(self, pending: list[Batch], offer: Offer, spot: Sequence[Offering]) -> Estimate | None:
        is_late, most = offer.out_of_time(), self._situation.settings.scale_up.max_binpacking_time

        def solve(pods: list[Batch], crowded: Collection[str], purchases: Purchases) -> Estimate:
            rest = offer.only(lambda each: not (each.spot and each.machine_type in crowded))
            out_of_time = (
                offer.out_of_time if is_late else self._situation.work_limit(min(_PART_TIME, most / 2))
            )
            return self._solve(pods, rest._replace(purchases=purchases, out_of_time=out_of_time))

        return Spreader(self._sim, self._shares, pending, offer.purchases, solve).buy(spot)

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

    def _accept(self, estimate: Estimate, purchases: Purchases) -> Estimate:
        for offering in estimate.nodes.values():
            purchases.add(offering)
        return estimate


def _with_surcharge(family: Family, purchases: Purchases) -> Family:
    """A type that has no group must be cheaper to win: by a thousandth, or by half when groups run out."""
    if not all(purchases.would_create(each.group) for each in family):
        return family
    taken = 1 - purchases.new_groups / max(purchases.most_groups, 1)
    price = replace(family[0].price, hourly=family[0].price.hourly * (1.001 + taken**6 / 2))
    return [replace(each, price=price) for each in family]
