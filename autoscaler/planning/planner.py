"""From a situation to a plan. Each stage returns its own part of the plan."""

from dataclasses import replace

from autoscaler.planning import reasons
from autoscaler.planning.disruption import ConsolidationMemory, GiveBackMemory, disrupt
from autoscaler.planning.model import Memory, NodeState, Plan, Situation, Trends
from autoscaler.planning.provisioning import (
    ProvisioningMemory,
    RequestsMemory,
    answer_requests,
    delete_empty_groups,
    keep_replicas,
    note_progress,
    provision,
    repair,
    report_quotas,
    shortlisted,
)
from autoscaler.planning.reasons import Reason


def make_plan(situation: Situation) -> Plan:
    """Use each situation once: planning uses up its simulation."""
    if not situation.settings.config.has_patterns:
        return _plan(situation)
    proposal = situation.memory.recall(ConsolidationMemory).proposal
    situation, shortlist = shortlisted(situation, proposal.placement.groups if proposal else ())
    return Plan(memory=Memory(parts=(shortlist,))) + _plan(situation)


def _plan(situation: Situation) -> Plan:
    if situation.fleet.stale:
        return _stand_still(situation, reasons.StaleView(), situation.memory)
    if not (
        situation.settings.scale_up.scale_up_from_zero or NodeState.READY in situation.fleet.states.values()
    ):
        return _stand_still(situation, reasons.NoReadyNode(), _promises(situation))
    plan = repair(situation) + report_quotas(situation) + _when_pace_allows(situation)
    if situation.fleet.unhealthy:
        return plan + _stand_still(situation, situation.fleet.unhealthy, _promises(situation))
    with situation.timed("scaleUp"):
        plan += provision(situation) + note_progress(situation)
        plan += answer_requests(situation, plan)
        plan += keep_replicas(situation, plan)
    if situation.settings.consolidation.optimize and not situation.is_forecast:
        plan += Plan(memory=Memory(parts=(Trends.followed(situation),)))
    # Pending pods have taken their room in the simulation by now, so no node goes that they need.
    plan += disrupt(situation, plan)
    return plan + delete_empty_groups(situation, plan)


def _when_pace_allows(situation: Situation) -> Plan:
    """Asks for a plan as soon as `--max-nodes-per-scaleup` has room again."""
    if situation.settings.limits.max_nodes_per_scaleup and (orders := situation.recent_orders):
        return Plan(due=orders[0][0] + situation.settings.loop.scan_interval)
    return Plan()


def _promises(situation: Situation) -> Memory:
    """An outage is no time spent unneeded, so all is forgotten but what was bought and promised."""
    recall = situation.memory.recall
    return Memory(parts=(recall(ProvisioningMemory), recall(RequestsMemory), recall(GiveBackMemory)))


def _stand_still(situation: Situation, reason: Reason, memory: Memory) -> Plan:
    return Plan(
        memory=replace(memory, interrupted=True),
        pending={key: reason for key, pod in situation.snapshot.unbound.items() if pod.unschedulable},
        kept=dict.fromkeys(situation.snapshot.nodes, reason),
        abandon={name: reason for name, each in situation.fleet.leaving.items() if each.stage.undecided},
        warnings=[f"not scaling: {reason}"],
    )
