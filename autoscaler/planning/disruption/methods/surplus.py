"""Gives back the node that is one too many after a notice.

We buy for a noticed node's pods. If the cloud then takes the machine before we have deleted it, its group
launches a successor too. Whichever of the two stays empty goes, without waiting to be unneeded for long.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from autoscaler.planning.disruption.candidates import Candidate
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.model import Fleet, Memory, Plan, Situation
from autoscaler.planning.reasons import Reason

# How long controllers have to create the pods' successors, and the group to launch the machine's.
_SETTLE_TIME, _LAUNCH_TIME = 30, 1800


class Surplus(Reason):
    noticed: str
    text = "it is empty, and the pods that had notice on {noticed} have not needed it"


class _Loss(NamedTuple):
    """A node that has had notice."""

    noticed_at: float
    over_at: float = math.inf  # when its machine and its pods had gone, or the notice was taken back


@dataclass(frozen=True)
class SurplusMemory:
    """The losses for which no node has been given back. After a restart, plain scale-down does that."""

    losses: Mapping[str, _Loss] = field(default_factory=dict)  # by node name


def decide(context: Context) -> Plan:
    situation, plan = context.situation, Plan()
    losses, due = _losses(situation), math.inf
    empty = [each for each in context.removable() if _is_empty(situation, each)] if losses else []
    for name, loss in list(losses.items()):
        if situation.now < (settled_at := loss.over_at + _SETTLE_TIME):
            due = min(due, settled_at)
            continue
        # Some clouds launch the successor under the old name, and so it may be the old Node.
        new = [e for e in empty if e.name == name or e.node.created >= math.floor(loss.noticed_at)]
        new = [e for e in new if not context.budgets.is_at_replicas(e)]
        if each := next((e for e in new if not context.blocker(e, "Empty")), None):
            plan += context.remove({each: Surplus(name)}, cause="Empty")
            empty.remove(each)
            if each.name in context.going:
                del losses[name]
        elif not (new or _awaits_machines(situation.fleet)):  # all that came are in use
            del losses[name]
    return plan + Plan(memory=Memory(parts=(SurplusMemory(losses),)), due=due)


def _losses(situation: Situation) -> dict[str, _Loss]:
    fleet, now, losses = situation.fleet, situation.now, {}
    known = situation.memory.recall(SurplusMemory).losses
    for name, loss in {**dict.fromkeys(fleet.notices, _Loss(now)), **known}.items():
        if fleet.is_gone(name):  # its pods have no successors until they are deleted, which may take a minute
            is_over = all(pod.is_daemon_or_mirror for pod in situation.snapshot.pods_on(name))
        else:
            is_over = name in fleet.members and name not in fleet.notices
        over_at = min(loss.over_at, now) if is_over else math.inf
        if now < over_at + _LAUNCH_TIME:
            losses[name] = loss._replace(over_at=over_at)
    return losses


def _awaits_machines(fleet: Fleet) -> bool:
    return any(group.upcoming or fleet.starting(group) for group in fleet.groups.values())


def _is_empty(situation: Situation, each: Candidate) -> bool:
    """In the simulation too, where pending pods have taken their room."""
    if each.pods or not each.ready:
        return False
    return all(pod.is_daemon_or_mirror for pod in situation.sim.pods_on(each.row))
