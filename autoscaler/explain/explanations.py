"""Why one pod waits, and why one node stays."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from autoscaler.cluster.pod_templates import is_virtual
from autoscaler.cluster.pods import Pod
from autoscaler.control.rolls import shown
from autoscaler.explain import documents as d
from autoscaler.explain.buffers import buffer_entry
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.gangs import gang_entry_of, gang_of
from autoscaler.explain.remedies import advise, group_verdicts
from autoscaler.explain.requests import explain_request
from autoscaler.explain.summary import destinations, new_groups, roll_entry, wanted
from autoscaler.planning import reasons
from autoscaler.planning.disruption import (
    Rescheduler,
    UtilisationTable,
    drain_blockers,
    node_blocker,
    nodes_above_minimum,
    notice_pod_blockers,
    pod_blockers,
)
from autoscaler.planning.model import INTERRUPTED, Group, NodeState, Purchases, RemainingLimits, Situation
from autoscaler.planning.provisioning import misfit
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import pool_of
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.preemption import Predictor, Preemption
from nodegroups import BadConfiguration

_SPELLINGS = {"pod": "pod", "pods": "pod", "po": "pod", "node": "node", "nodes": "node", "no": "node"}
_REQUEST = "provisioningrequest"
_SPELLINGS |= dict.fromkeys((_REQUEST, "provisioningrequests", "provreq", "provreqs"), _REQUEST)
_BUFFER = "capacitybuffer"
_SPELLINGS |= dict.fromkeys((_BUFFER, "capacitybuffers", "cb"), _BUFFER)

Answer = d.PodDocument | d.NodeDocument | d.RequestDocument | d.BufferDocument


class Subject(NamedTuple):
    """The object that is asked about."""

    kind: str
    key: str

    @classmethod
    def parse(cls, text: str) -> "Subject":
        word, _, key = text.strip().partition("/")
        kind, parts = _SPELLINGS.get(word.lower()), key.split("/")
        if kind is None or not all(parts) or len(parts) > (1 if kind == "node" else 2):
            raise BadConfiguration(
                f"{text!r} names no pod or node. Write pod/NAMESPACE/NAME, node/NAME, "
                f"{_REQUEST}/NAMESPACE/NAME or {_BUFFER}/NAMESPACE/NAME."
            )
        return cls(kind, f"default/{key}" if kind != "node" and len(parts) == 1 else key)

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


def explain(forecast: Forecast, subject: Subject) -> Answer:
    document = _answer(forecast, subject)
    document.create_groups = new_groups(forecast, _bought_from(forecast, document))
    return document


def _bought_from(forecast: Forecast, document: Answer) -> Iterable[str]:
    if isinstance(document, d.NodeDocument):
        return (each.group for each in document.buys)
    if isinstance(document, d.RequestDocument):
        return document.request.buys
    if isinstance(document, d.PodDocument) and document.to:
        new_nodes = (each[document.to].group for each in forecast.bought.values() if document.to in each)
        return [document.to, *new_nodes, *(document.gang.buys if document.gang else ())]
    return ()


def _answer(forecast: Forecast, subject: Subject) -> Answer:
    snapshot = forecast.snapshot
    if subject.kind == _BUFFER:
        require(subject, snapshot.buffers)
        return d.BufferDocument(buffer=buffer_entry(forecast, subject.key))
    if subject.kind == _REQUEST:
        require(subject, snapshot.provisioning_requests)
        return explain_request(forecast, subject.key)
    if subject.kind == "node":
        judged = {*forecast.kept, *(order.node for order in forecast.removals)}
        require(subject, snapshot.nodes.keys() & judged)
        return explain_node(forecast, subject.key)
    if is_virtual(subject.key):
        raise BadConfiguration(
            f"There is no pod {subject.key}. Such a name stands for a pod that does not exist yet, after its "
            "owner's kind and name. Ask about that buffer or request, or about a pod that the controller has."
        )
    require(subject, snapshot.pods)
    pod = snapshot.pods[subject.key]
    return _running_pod(forecast, pod) if pod.node else _pending_pod(forecast, pod)


def require(subject: Subject, known: Collection[str]) -> None:
    """Raises `BadConfiguration`, with a suggestion, unless it is known."""
    if subject.key not in known:
        name = subject.key.rpartition("/")[2]
        alike = [key for key in known if name[:3] in key][:2000]  # comparing is slow
        close = [key for key in alike if key.endswith(f"/{name}")] or difflib.get_close_matches(
            subject.key, alike, 1
        )
        hint = f"Did you mean {subject.kind}/{close[0]}?" if close else "Check its name."
        raise BadConfiguration(f"There is no {subject.kind} {subject.key}. {hint}")


def explain_node(forecast: Forecast, name: str) -> d.NodeDocument:
    group, price = forecast.fleet.group_of(name), forecast.fleet.prices.get(name)
    removal = next((order for order in forecast.removals if order.node == name), None)
    reason = removal.reason if removal else forecast.kept[name]
    document = d.NodeDocument(
        node=name,
        group=group.id if group else None,
        verdict="removed" if removal else "kept",
        reason=d.Why.of(reason),
    )
    document.devices = _device_use(forecast, name)
    document.wanted = next(iter(wanted(forecast, [name])), None)
    rolls = (roll_entry(forecast, roll) for roll in shown(forecast.plan.rolls) if name in roll.left)
    document.roll = next(rolls, None)
    must_go = (
        document.wanted or forecast.snapshot.nodes[name].asks_to_retire or name in forecast.fleet.notices
    )
    stays = not (removal or isinstance(reason, reasons.BeingRemoved))
    without_room: list[Pod] = []
    if removal:
        document.pods, document.in_place = destinations(forecast, name), removal.in_place
        bought = next(each for nodes, each in forecast.bought.items() if name in nodes)
        document.buys = [d.Purchase(new, offering.group) for new, offering in bought.items()]
    if document.wanted:
        document.blockers = _distinct(_what_holds(forecast, name, document.wanted.cause))
    elif stays and must_go:  # but no method was asked, as when it has no group
        document.blockers = [advise(reason)]
    elif stays:
        situation = forecast.situation()
        without_room = _without_room(situation, name, {order.node for order in forecast.removals})
        found = [*_ailments(situation, name), reason, *_node_blockers(situation, name, group, without_room)]
        document.blockers = _distinct(found)
    if price and not must_go:
        document.saving = d.Saving(d.money(price.hourly), price.estimated, bool(without_room))
    return document


def _device_use(forecast: Forecast, name: str) -> d.DeviceUse | None:
    if not forecast.snapshot.devices.slices_on(name):
        return None
    devices, row = forecast.situation().sim.devices, forecast.snapshot.rows[name]
    used = devices.utilisation(row)
    return None if used is None else d.DeviceUse(devices=devices.count(row), utilisation=round(used, 4))


def _distinct(found: Iterable[Reason]) -> list[d.Advice]:
    return list(map(advise, {str(each): each for each in found}.values()))


def _what_holds(forecast: Forecast, name: str, cause: str) -> Iterator[Reason]:
    """For a node that must go. How full it is does not matter, nor its group's minimum: it is replaced."""
    situation, reason = forecast.situation(), forecast.kept.get(name)
    is_going = reason is None or isinstance(reason, reasons.BeingRemoved)
    if reason and not is_going:
        yield reason
    if cause == INTERRUPTED:
        yield from notice_pod_blockers(situation, name)
    if cause == INTERRUPTED or name in situation.fleet.leaving:  # a drain keeps asking a pod budget
        found = drain_blockers(situation, name, cause)
        yield from (each for each in found if isinstance(each, reasons.BudgetExhausted))
    elif not is_going:
        group, node = situation.fleet.group_of(name), situation.snapshot.nodes[name]
        yield from filter(None, [node_blocker(situation, node), group and group.cannot_shrink])
        yield from drain_blockers(situation, name, cause)


def _ailments(situation: Situation, name: str) -> Iterator[Reason]:
    """They keep no node, but are the first thing to know of it."""
    if situation.fleet.states[name] is NodeState.UNREADY:
        yield reasons.NotReady()
    if situation.snapshot.nodes[name].cordoned:
        yield reasons.Cordoned()


def _node_blockers(
    situation: Situation, name: str, group: Group | None, without_room: list[Pod]
) -> Iterator[Reason]:
    """The planner stops at the first. These are the same checks, each made regardless of the others."""
    node, settings = situation.snapshot.nodes[name], situation.settings
    is_ready = situation.fleet.states[name] is NodeState.READY
    is_consolidated = group and is_ready and pool_of(settings, group.id).consolidates
    yield from filter(
        None, [node_blocker(situation, node), node.opted_out and reasons.OptedOut(node.opted_out)]
    )
    if group:
        if nodes_above_minimum(situation)[group.id] <= 0:
            yield reasons.AtMinSize(group.min_size)
        limits = RemainingLimits.to_shrink(situation)
        yield from map(reasons.BelowClusterMinimum, limits.exceeded(limits.share(node, group)))
        yield from filter(None, [group.cannot_shrink])
        if (
            not is_consolidated
            and (used := UtilisationTable(situation).read(node, group.options))
            and used.share > used.threshold
        ):
            yield reasons.InUse(*used)
    yield from drain_blockers(situation, name)
    if not is_consolidated:  # which could replace the node
        yield from map(Rescheduler(situation, ()).no_room, without_room)


def _without_room(situation: Situation, name: str, going: Collection[str]) -> list[Pod]:
    """The node's pods that the nodes which stay have no room for."""
    rescheduler, rows = Rescheduler(situation, ()), situation.snapshot.rows
    hosts = np.setdiff1d(rescheduler.ready, [rows[each] for each in going if each in rows])
    with situation.sim.trial():
        _, left = rescheduler.reschedule([name], [hosts], in_order=True)
    return [pod for batch in left for pod in batch.pods if not situation.sim.unsimulated(pod)]


def _running_pod(forecast: Forecast, pod: Pod) -> d.PodDocument:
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
    holding = _what_holds(forecast, pod.node, must_go.cause)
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
    return _distinct(each for each in blockers if each in own or getattr(each, "pod", None) == pod.key)


def _pending_pod(forecast: Forecast, pod: Pod) -> d.PodDocument:
    situation = forecast.situation()
    order = next((order for order in forecast.plan.grow if pod.key in order.pods), None)
    reason = order.reason if order else forecast.plan.pending.get(pod.key)
    if reason is None and (gang := gang_of(forecast.plan, pod.key)):
        reason = gang.reason  # its scheduler may mark only some members, or none
    if isinstance(reason, reasons.NotSimulated) and situation.sim.devices.unsimulated(pod):
        gang_entry = gang_entry_of(forecast.plan, pod.key)
        return d.PodDocument(pod=pod.key, verdict="pending", reason=advise(reason), gang=gang_entry)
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
