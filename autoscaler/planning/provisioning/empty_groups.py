"""Deletes the groups that we created, once they have stood empty."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from autoscaler.planning import reasons
from autoscaler.planning.model import DeleteGroup, Group, Memory, Plan, Situation, room_for_groups


@dataclass(frozen=True)
class EmptyGroupsMemory:
    """By id, since when each created group has been empty."""

    since: Mapping[str, float] = field(default_factory=dict)


def delete_empty_groups(situation: Situation, plan: Plan) -> Plan:
    """`plan` is all that is decided so far. While no group can be created, an empty one makes way at once."""
    fleet, now = situation.fleet, situation.now
    empty = [*fleet.unfinished, *(group.id for group in fleet.groups.values() if _is_empty(group))]
    if not empty or fleet.all_paused:
        return Plan()
    commands = (*plan.commands, *(each.command for each in fleet.in_flight))
    wanted = {each.group for command in commands for each in command.placement.replacements}
    wanted |= {grow.group for grow in plan.grow}
    before = situation.memory.recall(EmptyGroupsMemory).since
    since = {group_id: before.get(group_id, now) for group_id in empty if group_id not in wanted}
    rules = situation.settings.config.created_groups
    due = {
        i: reasons.GroupStoodEmpty(now - time) for i, time in since.items() if now >= time + rules.empty_time
    }
    orders = [DeleteGroup(group_id, reason) for group_id, reason in due.items()]
    if since and not orders and not room_for_groups(fleet, situation.settings):
        orders.append(DeleteGroup(min(since, key=since.__getitem__), reasons.MakesRoomForGroup(rules.max)))
    next_due = min((time + rules.empty_time for i, time in since.items() if i not in due), default=math.inf)
    return Plan(memory=Memory(parts=(EmptyGroupsMemory(since),)), delete_groups=orders, due=next_due)


def _is_empty(group: Group) -> bool:
    is_ours = group.origin is not None and group.exists
    return is_ours and not (group.target or group.machines or group.unreadable or group.paused)
