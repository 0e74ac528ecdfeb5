"""Removes a NodePool's nodes beyond its `replicas`: broken ones, those that must go, then the emptiest."""

from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate, Candidates
from autoscaler.planning.disruption.drain_rules import drain_blockers
from autoscaler.planning.disruption.methods.age import due_at
from autoscaler.planning.disruption.wants import Wants
from autoscaler.planning.model import Command, Situation
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import lifecycle_of, static_pools

_CAUSE = "Surplus"


def want(situation: Situation, candidates: Candidates) -> Wants:
    fleet, wanted = situation.fleet, dict[str, Reason]()
    for pool, replicas in static_pools(situation.settings):
        ours = (
            name for each in fleet.in_flight if each.command.cause == _CAUSE for name in each.command.nodes
        )
        going = [n for n in ours if (group := fleet.group_of(n)) and candidates.pools[group.id] is pool]
        own = candidates.replicas_of(pool)
        if len(going) + len(own) <= replicas:
            continue
        staying = sorted(
            own,
            key=lambda e: (
                e.name in candidates.blockers,
                e.ready,
                e.name not in situation.unhealthy,
                not _goes_anyway(situation, e),
                e.pods,
                e.name,
            ),
        )
        in_turn = [*going, *(each.name for each in staying)]
        surplus = in_turn[: len(in_turn) - replicas]
        wanted |= dict.fromkeys(surplus, reasons.AboveReplicas(pool.name, replicas))
    return Wants(cause=_CAUSE, nodes=wanted, veto=_buys_nothing)


def _goes_anyway(situation: Situation, each: Candidate) -> bool:
    """Else its replacement, which is empty after a restart, would be deleted and bought again."""
    limit = lifecycle_of(situation.settings, each.pool).max_node_age
    is_old = limit and each.node.created and situation.now >= due_at(each.node, limit)
    must_go = is_old or each.name in each.group.drifted or each.name in situation.retiring
    return bool(must_go) and next(drain_blockers(situation, each.name, _CAUSE), None) is None


def _buys_nothing(command: Command) -> Reason | None:
    """A replacement would be one too many in its turn."""
    return reasons.SurplusHasPods() if command.placement.replacements else None
