"""Why one node stays, or goes."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.control.rolls import shown
from autoscaler.explain import documents as d
from autoscaler.explain.forecast import Forecast
from autoscaler.explain.remedies import advise
from autoscaler.explain.summary import ailments, destinations, roll_entry, wanted, why_kept
from autoscaler.planning import reasons
from autoscaler.planning.disruption import (
    Rescheduler,
    UtilisationTable,
    drain_blockers,
    node_blocker,
    nodes_above_minimum,
    notice_pod_blockers,
)
from autoscaler.planning.model import INTERRUPTED, Group, NodeState, RemainingLimits, Situation
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import pool_of


def explain_node(forecast: Forecast, name: str) -> d.NodeDocument:
    group, price = forecast.fleet.group_of(name), forecast.fleet.prices.get(name)
    removal = next((order for order in forecast.removals if order.node == name), None)
    reason = removal.reason if removal else forecast.kept[name]
    moves = (move for command in forecast.commands for move in command.placement.destinations.items())
    document = d.NodeDocument(
        node=name,
        group=group.id if group else None,
        verdict="removed" if removal else "kept",
        reason=d.Why.of(reason) if removal else why_kept(forecast, name),
        receives=sorted(pod for pod, to in moves if to == name),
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
        document.blockers = distinct(what_holds(forecast, name, document.wanted.cause))
    elif stays and must_go:  # but no method was asked, as when it has no group
        document.blockers = [advise(reason)]
    elif stays and group is None:  # nothing about its pods would make it ours
        document.blockers = distinct([reason, *ailments(forecast, name)])
    elif stays and group:
        situation = forecast.situation()
        without_room = _without_room(situation, name, {order.node for order in forecast.removals})
        others = _node_blockers(situation, name, group, without_room)
        if isinstance(reason, reasons.InUse):  # which counts the pods that it receives
            others = (each for each in others if not isinstance(each, reasons.InUse))
        found = distinct([*ailments(forecast, name), reason, *others])
        document.blockers = [
            _about_its_use(forecast, name, group, each) if each.code == reasons.InUse.code else each
            for each in found
        ]
    if price and not must_go:
        document.saving = d.Saving(d.money(price.hourly), price.estimated, bool(without_room), price.basis)
    return document


def _device_use(forecast: Forecast, name: str) -> d.DeviceUse | None:
    if not forecast.snapshot.devices.slices_on(name):
        return None
    devices, row = forecast.situation().sim.devices, forecast.snapshot.rows[name]
    used = devices.utilisation(row)
    return None if used is None else d.DeviceUse(devices=devices.count(row), utilisation=round(used, 4))


def distinct(found: Iterable[Reason]) -> list[d.Advice]:
    return list(map(advise, {str(each): each for each in found}.values()))


def what_holds(forecast: Forecast, name: str, cause: str) -> Iterator[Reason]:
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


def _about_its_use(forecast: Forecast, name: str, group: Group, usual: d.Advice) -> d.Advice:
    """Its pods' requests are not to blame if it takes no pods, or if DaemonSets tip it over the threshold."""
    if ailments(forecast, name):
        remedy = f"Its pods count until they are gone. Drain it, or run autoscaler retire node/{name}."
        return d.Advice(usual.code, usual.message, remedy)
    node, table = forecast.snapshot.nodes[name], UtilisationTable(forecast.situation())
    used = table.read(node, group.options)
    without = table.read(node, replace(group.options, ignore_daemonsets_utilization=True))
    if not (used and without and without.share <= used.threshold < used.share):
        return usual
    daemons = (pod for pod in forecast.snapshot.pods_on(name) if pod.traits.daemon)
    largest = max(daemons, key=lambda pod: pod.shape.amounts.get(used.resource, 0))
    taker = f"DaemonSet {largest.namespace}/{largest.traits.owner_name}"
    return d.Advice(
        usual.code,
        f"{usual.message}; it would be {without.share:.0%} without its daemons, of which {taker} takes most",
        f"Lower the requests of {taker}, or set --ignore-daemonsets-utilization.",
    )


def _node_blockers(
    situation: Situation, name: str, group: Group, without_room: list[Pod]
) -> Iterator[Reason]:
    """The planner stops at the first. These are the same checks, each made regardless of the others."""
    node, settings = situation.snapshot.nodes[name], situation.settings
    is_ready = situation.fleet.states[name] is NodeState.READY
    is_consolidated = is_ready and pool_of(settings, group.id).consolidates
    yield from filter(
        None, [node_blocker(situation, node), node.opted_out and reasons.OptedOut(node.opted_out)]
    )
    if nodes_above_minimum(situation)[group.id] <= 0:
        yield reasons.AtMinSize(group.min_size)
    limits = RemainingLimits.to_shrink(situation)
    yield from map(reasons.BelowClusterMinimum, limits.exceeded(limits.share(node, group)))
    yield from filter(None, [group.cannot_shrink])
    used = None if is_consolidated else UtilisationTable(situation).read(node, group.options)
    if used and used.share > used.threshold:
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
