"""What is paid for whether it is used or not: reservations, and the savings plans of `--config`."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from autoscaler.planning.model.fleet import Fleet
from autoscaler.planning.model.offerings import Price
from autoscaler.planning.model.situation import Situation

# Not nothing, so that of two reservations the smaller is still preferred.
_RESERVED_SHARE = 1e-3


def with_reservations_paid(fleet: Fleet) -> Fleet:
    """The fleet with reserved machines at what they add to the bill, which is next to nothing."""

    def paid(price: Price) -> Price:
        return replace(price, hourly=price.hourly * _RESERVED_SHARE)

    reserved = {
        group.id: replace(
            group, offerings=[replace(each, price=paid(each.price)) for each in group.offerings]
        )
        for group in fleet.groups.values()
        if group.reserved
    }
    if not reserved:
        return fleet
    prices = {name: paid(fleet.prices[name]) for group in reserved.values() for name in group.nodes}
    return replace(fleet, groups={**fleet.groups, **reserved}, prices={**fleet.prices, **prices})


def unused_savings(
    situation: Situation, *, bought: Mapping[str, int], without: Collection[str] = ()
) -> list[float]:
    """What each savings plan could still cover in an hour, once these nodes have come and gone.

    `bought` is by group. A machine on demand is covered by the first plans that match it and have any left.
    """
    fleet, plans = situation.fleet, situation.settings.config.savings_plans
    left = [plan.hourly for plan in plans]
    gone = {*without, *fleet.leaving, *fleet.notices, *fleet.spot_nodes}
    for group in fleet.groups.values() if plans else ():
        coming = group.upcoming + bought.get(group.id, 0)
        if (coming or group.nodes) and not group.reserved and (offering := group.offering()):
            spent = sum(fleet.prices[name].hourly for name in group.nodes if name not in gone)
            spent += 0 if offering.spot else coming * offering.price.hourly
            for number, plan in enumerate(plans):
                covered = min(spent, left[number]) if plan.covers(offering.node) else 0
                left[number], spent = left[number] - covered, spent - covered
    return left
