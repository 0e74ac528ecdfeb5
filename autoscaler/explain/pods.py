"""Why one pod waits, or where it moves."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.explain import documents as d
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.gangs import gang_entry_of, gang_of
from autoscaler.explain.nodes import distinct, what_holds
from autoscaler.explain.remedies import advise, group_verdicts
from autoscaler.explain.summary import wanted
from autoscaler.planning import reasons
from autoscaler.planning.disruption import (
    drain_blockers,
    pod_blockers,
)
from autoscaler.planning.model import INTERRUPTED, Group, Purchases, Situation
from autoscaler.planning.provisioning import misfit
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.preemption import Predictor, Preemption


def explain_running_pod(forecast: Forecast, pod: Pod) -> d.PodDocument:
    destination = forecast.destinations.get(pod.key)
    removal = next((order for order in forecast.removals if order.node == pod.node), None)
    must_go = next(iter(wanted(forecast, [pod.node])), None)
    if must_go and (must_go.cause == INTERRUPTED or not removal):
        return _pod_on_wanted_node(forecast, pod, must_go)
    situation = forecast.situation()
    return d.PodDocument(
        pod=pod.key,
        verdict="moved" if destination else "running",
        node=pod.node,
        to=destination,
        reason=advise(removal.reason) if removal else None,
        blockers=[] if removal else _due_to(pod, situation, drain_blockers(situation, pod.node)),
        wanted=must_go,
    )


def _pod_on_wanted_node(forecast: Forecast, pod: Pod, must_go: d.Wanted) -> d.PodDocument:
    holding = what_holds(forecast, pod.node, must_go.cause)
    return d.PodDocument(
        pod=pod.key,
        verdict="running",
        node=pod.node,
        to=next((order.group for order in forecast.plan.grow if pod.key in order.pods), None),
        blockers=_due_to(pod, forecast.situation(), holding),
        wanted=must_go,
    )


def _due_to(pod: Pod, situation: Situation, blockers: Iterable[Reason]) -> list[d.Advice]:
    """Those of its node's blockers that are this pod's doing. Not all of them name it."""
    own = list(pod_blockers(situation, [pod]))
    return distinct(each for each in blockers if each in own or getattr(each, "pod", None) == pod.key)


def explain_pending_pod(forecast: Forecast, pod: Pod) -> d.PodDocument:
    situation = forecast.situation()
    order = next((order for order in forecast.plan.grow if pod.key in order.pods), None)
    reason = order.reason if order else forecast.plan.pending.get(pod.key)
    if reason is None and (gang := gang_of(forecast.plan, pod.key)):
        reason = gang.reason  # its scheduler may mark only some members, or none
    if reason is None and pod.shape.gated:
        reason = reasons.Gated(pod.traits.gates)
    elif reason is None and (what := situation.sim.unsimulated(pod)):
        reason = reasons.NotSimulated(pod.key, what)
    if isinstance(reason, reasons.Gated | reasons.NotSimulated):  # what each group would say is unknown
        advice, devices = advise(reason), forecast.snapshot.devices
        is_about_devices = isinstance(reason, reasons.NotSimulated) and not pod.shape.unsimulated
        if is_about_devices and pod.device_claims and not devices.classes:
            advice = _without_devices(pod, advice.code)
        gang_entry = gang_entry_of(forecast.plan, pod.key)
        return d.PodDocument(pod=pod.key, verdict="pending", reason=advice, gang=gang_entry)
    cause = reason.cause if isinstance(reason, reasons.GangShort) else reason
    if isinstance(cause, reasons.NoGroupFits):
        verdicts = group_verdicts(cause)
    else:
        chosen = order.group if order else None
        listed = (g for g in situation.fleet.groups.values() if g.exists or g.target or g.id == chosen)
        causes = ((g.id, None if g.id == chosen else _ruled_out(situation, pod, g)) for g in listed)
        verdicts = [d.GroupVerdict(group, advise(why) if why else None) for group, why in causes]
    return d.PodDocument(
        pod=pod.key,
        verdict="buys" if order else "pending",
        to=order.group if order else None,
        reason=advise(reason) if reason else None,
        groups=verdicts,
        nodes=_rejections(situation, pod),
        gang=gang_entry_of(forecast.plan, pod.key),
        preemption=_preemption(situation, pod, reason.node)
        if isinstance(reason, reasons.WillPreempt)
        else None,
    )


def _without_devices(pod: Pod, code: str) -> d.Advice:
    """Only a claim or its template names the device's class. One that was not read may well exist."""
    sources = (
        f"claim template {c.template}" if c.template else f"claim {c.claim or 'without a name'}"
        for c in pod.device_claims
    )
    return d.Advice(
        code,
        f"it needs the devices of {' and '.join(dict.fromkeys(sources))}, and no DeviceClass was read",
        "To see their class, and which groups lack them, dump or allow list on deviceclasses, "
        "resourceslices, resourceclaims and resourceclaimtemplates.",
    )


def _ruled_out(situation: Situation, pod: Pod, group: Group) -> Reason | None:
    if (offering := group.offering()) is None:
        return group.unreadable or reasons.NoTemplate()
    sim = situation.sim
    with sim.trial():
        rows = [sim.add_nodes(each.template_node, 1)[0] for each in group.offerings]
        found = (demand := Demand(sim, pod)).failed_filters(np.array(rows, np.int64))
        if len(found) == len(rows):
            return misfit(demand, found[rows[0]], offering, rows[0])
    return situation.fleet.unavailable(offering) or Purchases.after(situation).blocker(offering)


def _rejections(situation: Situation, pod: Pod) -> list[d.Rejection]:
    demand = Demand(situation.sim, pod)
    rows = np.array([situation.snapshot.rows[name] for name in situation.snapshot.nodes], np.int64)
    causes = Counter(failed.explain(demand, row) for row, failed in demand.failed_filters(rows).items())
    return [d.Rejection(nodes, message) for message, nodes in causes.most_common()]


def _preemption(situation: Situation, pod: Pod, node: str) -> d.Preemption:
    """The victims are known only if no other pod's preemption came first."""
    found = Predictor(sim=situation.sim, budgets=situation.pdbs, now=situation.now).predict(pod)
    victims = found.victims if isinstance(found, Preemption) and found.node == node else ()
    return d.Preemption(node, [victim.key for victim in victims])
