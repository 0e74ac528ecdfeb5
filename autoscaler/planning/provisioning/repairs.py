"""Gives up the machines and requests that will never be nodes."""

from autoscaler.cluster.nodes import Node
from autoscaler.planning import reasons
from autoscaler.planning.model import Discard, Group, Plan, Situation, Withdraw
from autoscaler.planning.settings import lifecycle_of_group
from nodegroups import Instance

# How far the cloud's clock may be ahead of the cluster's.
_CLOCK_SKEW = 60


def repair(situation: Situation) -> Plan:
    withdraw, discard, warnings = [], [], []
    for group in situation.fleet.groups.values():
        if not group.can_be_repaired:
            continue
        spare = group.target - group.min_size
        below = 0 if group.floor is None else group.min_size - group.floor  # how much further force goes
        if group.unfilled and (requests := group.withdrawable(group.unfilled[0], spare)):
            withdraw.append(Withdraw(group.id, group.target, requests, group.unfilled[1]))
            spare -= requests
        for instance, reason in group.lost:
            if node := _possible_node(situation, instance):
                machine = instance.provider_id or instance.id
                doubt = reasons.MayBeRegistered(machine, node.name, node.provider_id)
                warnings.append(f"not deleting from {group.id}: {doubt}")
            elif instance.cannot_delete:
                warnings.append(f"not deleting {instance.id} from {group.id}: {instance.cannot_delete}")
            elif spare > 0:
                discard.append(Discard(group.id, instance.id, reason))
                spare -= 1
            elif _is_forced(situation, reason) and spare + below > 0:
                discard.append(Discard(group.id, instance.id, reason, forced=True))
                spare -= 1
            elif _tries_again(situation, group):
                discard.append(Discard(group.id, instance.id, reason, in_place=True))
            elif _is_forced(situation, reason):
                floor = (
                    f"its cloud or provider accepts no size below {group.min_size - below}; lower it there"
                )
                warnings.append(f"not deleting {instance.id} from {group.id} by force: {floor}")
    return Plan(withdraw=withdraw, discard=discard, warnings=warnings)


def _is_forced(situation: Situation, reason: reasons.Reason) -> bool:
    flags = situation.settings.health
    has_failed = isinstance(reason, reasons.LaunchFailed)
    return flags.force_delete_failed_nodes if has_failed else flags.force_delete_unregistered_nodes


def _tries_again(situation: Situation, group: Group) -> bool:
    """Whether it replaces a lost machine that is part of its minimum. Its back-off sets the pace.

    That may be one that took a drained node's place, and it would hold up the rest of the roll for ever.
    """
    rules = lifecycle_of_group(situation.settings, group.id)
    replaces_nodes = rules.replace_drifted_nodes or rules.max_node_age or rules.repair_after
    return bool(replaces_nodes and group.can_replace and not group.cannot_grow)


def _possible_node(situation: Situation, instance: Instance) -> Node | None:
    """A node that matches no machine, and may be this one, though it seems never to have registered."""
    nodes, known = situation.machines, instance.provider_id or ""
    for name in sorted(nodes.keys() - situation.fleet.members.keys()):
        node = nodes[name]
        if name == instance.node_name or (known and _tail(node.provider_id) == _tail(known)):
            return node
        foreign = not (known and node.provider_id) or _scheme(node.provider_id) != _scheme(known)
        if foreign and (instance.created is None or node.created >= instance.created - _CLOCK_SKEW):
            return node
    return None


def _scheme(provider_id: str) -> str:
    return provider_id.rpartition("://")[0]


def _tail(provider_id: str) -> str:
    """Azure numbers machines within each scale set, so a bare number needs its parents."""
    parts = provider_id.casefold().split("/")
    return "/".join(parts[-3:] if parts[-1].isdecimal() else parts[-1:])
