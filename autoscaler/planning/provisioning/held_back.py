"""The unbound pods that may not buy a node, whatever room there is."""

from collections.abc import Sequence

import numpy as np

from autoscaler.cluster import provisioning_requests
from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.model import Situation
from autoscaler.planning.provisioning.planned_nodes import has_our_nomination
from autoscaler.planning.provisioning.portions import past_their_owners_limit
from autoscaler.planning.provisioning.requests.demand import consumer_reasons
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.filters import Demand


def hold_back(situation: Situation, pods: Sequence[Pod]) -> dict[str, Reason]:
    """By key, why each such pod may not. One that its scheduler has nominated is placed on that node."""
    past, consumers = past_their_owners_limit(pods), consumer_reasons(situation, pods)
    return {
        pod.key: reason
        for pod in pods
        if (
            reason := _never_buys(situation, pod)
            or past.get(pod.key)
            or _nomination(situation, pod)
            or _too_young(situation, pod)
            or consumers.get(pod.key)
        )
    }


def _never_buys(situation: Situation, pod: Pod) -> Reason | None:
    if pod.is_daemon_or_mirror:
        return reasons.RunsWithNode()
    if not situation.settings.schedulers.allows(pod) and pod.key in situation.snapshot.pods:
        return reasons.SchedulerNotAllowed(pod.traits.scheduler)
    if situation.is_expendable(pod):
        return reasons.Expendable(situation.settings.drain.expendable_pods_priority_cutoff)
    return None


def _nomination(situation: Situation, pod: Pod) -> Reason | None:
    snapshot = situation.snapshot
    if pod.nominated in snapshot.nodes and not has_our_nomination(snapshot, pod):
        row = snapshot.rows[pod.nominated]
        victims = (each for each in snapshot.pods_on(pod.nominated) if each.preempted)
        can_free = situation.sim.alive[row] and not any(map(situation.is_stuck, victims))
        is_taken_on_trust = situation.sim.devices.unsimulated(pod)
        if can_free and (is_taken_on_trust or not Demand(situation.sim, pod).hopeless(np.array([row]))[0]):
            situation.sim.place([pod], [row])
            return reasons.Nominated(pod.nominated)
    return reasons.NotSimulated(pod.key, what) if (what := situation.sim.unsimulated(pod)) else None


def _too_young(situation: Situation, pod: Pod) -> Reason | None:
    if pod.traits.owner_kind == provisioning_requests.KIND:  # no burst is to be awaited
        return None
    delay = max(situation.settings.scale_up.new_pod_scale_up_delay, pod.traits.scale_up_delay)
    return reasons.TooYoung(delay) if delay and situation.now - pod.created <= delay else None
