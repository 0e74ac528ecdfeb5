"""Removes the nodes that a NodePool has beyond its `replicas`: broken ones first, then the emptiest."""

from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidates
from autoscaler.planning.disruption.wants import Wants
from autoscaler.planning.model import Command, Situation
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import static_pools

_CAUSE = "Surplus"


def want(situation: Situation, candidates: Candidates) -> Wants:
    fleet, wanted = situation.fleet, dict[str, Reason]()
    for pool, replicas in static_pools(situation.settings):
        ours = (
            name for each in fleet.in_flight if each.command.cause == _CAUSE for name in each.command.nodes
        )
        going = [n for n in ours if (group := fleet.group_of(n)) and candidates.pools[group.id] is pool]
        staying = sorted(
            candidates.replicas_of(pool),
            key=lambda e: (
                e.name in candidates.blockers,
                e.ready,
                e.pods,
                e.name not in e.group.drifted,
                e.name,
            ),
        )
        in_turn = [*going, *(each.name for each in staying)]
        surplus = in_turn[: max(0, len(in_turn) - replicas)]
        wanted |= dict.fromkeys(surplus, reasons.AboveReplicas(pool.name, replicas))
    return Wants(cause=_CAUSE, nodes=wanted, veto=_buys_nothing)


def _buys_nothing(command: Command) -> Reason | None:
    """A replacement would be one too many in its turn."""
    return reasons.SurplusHasPods() if command.placement.replacements else None
