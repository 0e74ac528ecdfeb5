"""From a situation to a plan."""

from dataclasses import replace

from autoscaler.planning import reasons
from autoscaler.planning.fleet import NodeState, Stage
from autoscaler.planning.plan import Plan
from autoscaler.planning.reasons import Reason
from autoscaler.planning.repairs import repair
from autoscaler.planning.scale_down import scale_down
from autoscaler.planning.scale_up import scale_up
from autoscaler.planning.situation import Situation


def make_plan(situation: Situation) -> Plan:
    """Use each situation once: planning uses up its simulation."""
    plan = Plan(memory=replace(situation.memory, predicted_since={}))
    if situation.fleet.stale:
        return _stand_still(situation, plan, reasons.StaleView())
    repair(situation, plan)
    states = list(situation.fleet.states.values())
    if situation.settings.health.too_many_unready(unready := states.count(NodeState.UNREADY), len(states)):
        return _stand_still(situation, plan, reasons.ClusterUnhealthy(unready, len(states)))
    with situation.timed("scaleUp"):
        scale_up(situation, plan)
    with situation.timed("scaleDown"):
        scale_down(situation, plan)
    return plan


def _stand_still(situation: Situation, plan: Plan, reason: Reason) -> Plan:
    plan.pending = {key: reason for key, pod in situation.snapshot.unbound.items() if pod.unschedulable}
    plan.kept = dict.fromkeys(situation.snapshot.nodes, reason)
    undecided = (Stage.TAINTING, Stage.TAINTED, Stage.DRAINING)
    plan.abandon = {
        name: reason for name, leaving in situation.fleet.leaving.items() if leaving.stage in undecided
    }
    plan.warnings.append(f"not scaling: {reason}")
    if not isinstance(reason, reasons.StaleView):
        plan.memory = replace(plan.memory, unneeded_since={})  # an outage is no time spent unneeded
    return plan
