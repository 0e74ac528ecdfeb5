"""Decides which of the unneeded nodes go now."""

from collections.abc import Mapping

from autoscaler.planning import reasons
from autoscaler.planning.fleet import NodeState
from autoscaler.planning.limits import Headroom, is_leaving
from autoscaler.planning.plan import Plan, Remove
from autoscaler.planning.reasons import Reason
from autoscaler.planning.situation import Situation
from autoscaler.planning.unneeded import Candidate, find_unneeded, surplus


def scale_down(situation: Situation, plan: Plan) -> None:
    with situation.timed("findUnneeded"):
        unneeded = find_unneeded(situation, plan)
    if unneeded:
        selection = _Selection(situation, plan)
        for candidate in sorted(unneeded, key=lambda candidate: candidate.pods > 0):
            selection.consider(candidate)
    _set_soft_taints(situation, plan)


class _Selection:
    def __init__(self, situation: Situation, plan: Plan) -> None:
        self._situation, self._plan = situation, plan
        self._settings = settings = situation.settings.scale_down
        self._spare, self._headroom = surplus(situation), Headroom.to_shrink(situation)
        in_flight = situation.fleet.leaving.values()
        self._slots = settings.max_scale_down_parallelism - len(in_flight)
        self._drain_slots = settings.max_drain_parallelism - sum(leaving.drains for leaving in in_flight)
        self._grown_at = {**situation.memory.grown_at, **{grow.group: situation.now for grow in plan.grow}}

    def consider(self, candidate: Candidate) -> None:
        node, group, situation = candidate.node, candidate.group, self._situation
        waited = situation.now - self._plan.memory.unneeded_since[node.name]
        unready = situation.fleet.states[node.name] is NodeState.UNREADY
        needed = group.options.scale_down_unready_time if unready else group.options.scale_down_unneeded_time
        share = self._headroom.share(node, group)
        if reason := self._hindrance(candidate, share) or self._delay(candidate, waited, needed):
            self._plan.kept[node.name] = reason
            return
        self._spare[group.id] -= 1
        self._headroom.take(share)
        self._slots -= 1
        self._drain_slots -= candidate.pods > 0
        why: Reason = reasons.Empty(waited)
        if unready:
            why = reasons.Unready(waited)
        elif candidate.pods:
            why = reasons.Underused(candidate.utilisation, candidate.pods, waited)
        instance = situation.fleet.members[node.name].instance_id
        planned = self._plan.memory.destinations
        pods = situation.snapshot.pods_on(node.name)
        destinations = tuple((pod.key, planned[pod.key]) for pod in pods if pod.key in planned)
        self._plan.remove.append(Remove(node.name, group.id, instance, why, candidate.pods > 0, destinations))

    def _hindrance(self, candidate: Candidate, share: Mapping[str, int]) -> Reason | None:
        """What waiting will not mend."""
        if self._spare[candidate.group.id] <= 0:
            return reasons.AtMinSize(candidate.group.min_size)
        if exceeded := self._headroom.exceeded(share):
            return reasons.BelowClusterMinimum(exceeded[0])
        return candidate.group.cannot_shrink

    def _delay(self, candidate: Candidate, waited: float, needed: float) -> Reason | None:
        settings, memory = self._settings, self._situation.memory
        if waited < needed:
            return reasons.NotUnneededLongEnough(waited, needed)
        for after, times, delay in (
            ("a scale-up", self._grown_at, settings.scale_down_delay_after_add),
            ("a removal", memory.shrunk_at, settings.scale_down_delay_after_delete),
            ("a failed removal", memory.removal_failed_at, settings.scale_down_delay_after_failure),
        ):
            last = (
                times.get(candidate.group.id)
                if settings.scale_down_delay_type_local
                else max(times.values(), default=None)
            )
            if last is not None and (left := last + delay - self._situation.now) > 0:
                return reasons.CoolingDown(after, left)
        if self._slots <= 0 or (candidate.pods and self._drain_slots <= 0):
            return reasons.RemovalsBusy()
        return None


def _set_soft_taints(situation: Situation, plan: Plan) -> None:
    """Steer new pods away from the nodes that will go."""
    most, spare = situation.settings.scale_down.max_bulk_soft_taint_count, surplus(situation)
    removed = {remove.node for remove in plan.remove}
    for name, member in situation.fleet.members.items():
        if len(plan.soft_taints) >= most:
            break
        node = situation.snapshot.nodes[name]
        held = situation.fleet.groups[member.group_id].status.cannot_shrink  # not by a read that failed
        wanted = name in plan.memory.unneeded_since and spare[member.group_id] > 0 and not held
        if wanted != node.soft_tainted and name not in removed and not is_leaving(situation, node):
            plan.soft_taints[name] = wanted
