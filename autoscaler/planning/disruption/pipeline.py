"""Validates the commands in flight, then lets each method start new ones."""

import re
from dataclasses import replace
from importlib import import_module

from autoscaler.planning import reasons
from autoscaler.planning.disruption import methods
from autoscaler.planning.disruption.budgets import nodes_above_minimum
from autoscaler.planning.disruption.candidates import Candidates
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.headroom import kept_for_buffers, note_moves, to_shield
from autoscaler.planning.disruption.rolls import progress
from autoscaler.planning.disruption.scale_in.steer import repelling, steer
from autoscaler.planning.disruption.validate import validate
from autoscaler.planning.model import Memory, Plan, Situation


def disrupt(situation: Situation, earlier: Plan) -> Plan:
    """`earlier` is what the stages before have ordered."""
    modules = {name: import_module(f"{methods.__name__}.{name}") for name in methods.METHODS}
    candidates = Candidates(situation)
    kept_for = {name: key for key, outcome in earlier.gangs.items() for name in outcome.nodes}
    for name, key in kept_for.items():
        candidates.blockers.setdefault(name, reasons.AwaitsGang(key))
    wants = {
        name: each.want(situation, candidates) for name, each in modules.items() if hasattr(each, "want")
    }
    context, plan = Context(situation, earlier, candidates, list(wants.values())), Plan()
    if situation.fleet.in_flight:
        plan += validate(context, earlier)
        context.orders += plan.grow
        context.validations = plan.validations
    for name, module in modules.items():
        if name in wants:
            plan += context.remove_wanted(wants[name].cause)
        else:
            with situation.timed(re.sub("_(.)", lambda found: found[1].upper(), name)):
                plan += module.decide(context)
    groups = list(situation.fleet.groups)
    if groups and (unmatched := situation.settings.config.unmatched(groups)):
        plan += Plan(warnings=[f"--config names {', '.join(unmatched)}, but no group has such an id"])
    kept = {
        name: why for name, why in {**plan.kept, **candidates.blockers}.items() if name not in context.going
    }
    kept |= kept_for_buffers(situation, earlier, kept)
    plan += note_moves(situation, plan)
    scale_in = steer(context)
    plan += Plan(
        memory=Memory(parts=(context.suspects, scale_in)),
        deletion_costs=scale_in.writes,
        commands=context.commands,
        node_budgets=context.budgets.allowed,
    ) + progress(context, kept)
    avoided = to_shield(situation, earlier, plan) | repelling(context, scale_in)
    return replace(plan, kept=kept, soft_taints=_soft_taints(context, plan, avoided))


def _soft_taints(context: Context, plan: Plan, also_avoided: set[str]) -> dict[str, bool]:
    """Steer new pods away from the nodes that are to go. The executor sees to its commands' destinations."""
    situation, avoided = context.situation, context.outlook.repelling | also_avoided
    fleet, nodes, unneeded = situation.fleet, situation.snapshot.nodes, plan.memory.unneeded_since
    spare, busy = nodes_above_minimum(situation), context.going | fleet.destinations
    changes: dict[str, bool] = {}
    for name in [
        name for name in fleet.members if name in unneeded or name in avoided or nodes[name].soft_tainted
    ]:
        if len(changes) >= situation.settings.scale_down.max_bulk_soft_taint_count:
            break
        if name in busy or situation.is_leaving(nodes[name]):
            continue
        group = fleet.groups[fleet.members[name].group_id]
        # A read that failed does not count here, so that it does not flip the taints.
        wanted = name in avoided or (
            name in unneeded and spare[group.id] > 0 and not group.status.cannot_shrink
        )
        if wanted != nodes[name].soft_tainted:
            changes[name] = wanted
    return changes
