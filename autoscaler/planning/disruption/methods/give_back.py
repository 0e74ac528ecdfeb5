"""Gives back what was bought for a ProvisioningRequest that cannot use it.

Requests that have no machine are withdrawn. A machine goes once it is a node, if it is empty and no pending
pod counts on it, without waiting to be unneeded for long.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autoscaler.planning.disruption.candidates import Candidate
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.model import GiveBack, Group, Memory, Plan, Situation, Withdraw


@dataclass(frozen=True)
class GiveBackMemory:
    """What is still to be given back."""

    left: Sequence[GiveBack] = ()


def decide(context: Context) -> Plan:
    situation, plan, left = context.situation, Plan(), []
    for each in (*situation.memory.recall(GiveBackMemory).left, *context.earlier.give_back):
        group = situation.fleet.groups.get(each.delivery.group)
        if group is None or situation.now - each.since >= 2 * group.options.max_node_provision_time:
            continue
        new = each.delivery.nodes(group)
        in_service = filter(None, map(context.candidates.in_service.get, new))
        empty = [node for node in in_service if node.name not in context.going and _is_empty(situation, node)]
        there = [name for name in each.going if name in group.nodes]
        going = [name for name in there if name in situation.fleet.leaving]
        # It only falls, so that a machine that is bought later for others is not taken for one of these.
        machines = min(each.delivery.machines + len(there) - len(going), len(empty) + group.upcoming)
        if not any(order.group == group.id for order in plan.withdraw):
            plan += _withdraw(context, group, each, machines)
        for node in empty:
            is_free = node.name not in context.candidates.blockers and not context.blocker(node, "Empty")
            if machines and is_free:
                plan += context.remove({node: each.reason}, cause="Empty")
                if node.name in context.going:
                    machines -= 1
                    going.append(node.name)
        if machines or going:
            left.append(replace(each, delivery=replace(each.delivery, machines=machines), going=tuple(going)))
    return plan + Plan(memory=Memory(parts=(GiveBackMemory(left),))) if left else plan


def _is_empty(situation: Situation, each: Candidate) -> bool:
    """In the simulation too, where pending pods have taken their room."""
    pods = (*situation.snapshot.pods_on(each.name), *situation.sim.pods_on(each.row))
    return all(pod.is_daemon_or_mirror for pod in pods)


def _withdraw(context: Context, group: Group, back: GiveBack, machines: int) -> Plan:
    """A group takes one write at a time, so a plan that has another for it leaves this to the next."""
    situation = context.situation
    is_resized = any(order.group == group.id for order in context.orders) or group.unfilled or group.lost
    is_awaited = any(group.id in each.command.placement.groups for each in situation.fleet.in_flight)
    if (
        is_resized
        or is_awaited
        or group.cannot_shrink
        or not situation.settings.scale_down.scale_down_enabled
    ):
        return Plan()
    rows = (row for row, owner in situation.upcoming.groups.items() if owner == group.id)
    needed = sum(any(not pod.is_daemon_or_mirror for pod in situation.sim.pods_on(row)) for row in rows)
    leaving = sum(name in situation.fleet.leaving or name in context.going for name in group.nodes)
    spare = group.target - leaving - group.min_size
    requests = min(machines, group.unlaunched, group.upcoming - needed, spare)
    if requests > 0 and group.atomic_requests:  # it goes whole, and the pods that awaited a part buy again
        requests = group.withdrawable(group.unlaunched, spare)
    return (
        Plan(withdraw=[Withdraw(group.id, group.target, requests, back.reason)]) if requests > 0 else Plan()
    )
