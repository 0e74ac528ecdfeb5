"""Buys for the trend: while a pool's load rises, a purchase has room for some of the pods to come.

Those are taken to be like the smallest of the newest pods, as their room spares most pods a wait for its
price. They only make larger the nodes that pending pods need anyway.
"""

import numpy as np
from msgspec import structs

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.model import Load, Purchases, Situation, Trend, Trends, period, size_of
from autoscaler.planning.provisioning.estimate import Estimate
from autoscaler.planning.settings import pool_of
from autoscaler.scheduling.packing import Batch, batches, settle_all

_MOST_PODS = 500


def pods_to_come(situation: Situation, ready: Ints) -> list[Batch]:
    """Those for which the `ready` rows have no room. They are not in the snapshot."""
    goal, rising = situation.settings.consolidation.goal, _rising(situation)
    if not (goal and rising):
        return []
    groups = (g for g in situation.fleet.groups.values() if pool_of(situation.settings, g.id).name in rising)
    nodes, since = (
        {name for group in groups for name in group.nodes},
        situation.now - period(situation.settings),
    )
    newest = (pod for pod in situation.snapshot.pods.values() if pod.created >= since)
    alike = [pod for pod in newest if (pod.node in nodes or pod.unschedulable) and _scales(situation, pod)]
    alike.sort(key=lambda pod: (size_of(situation.snapshot.demand(pod.shape)), pod.key))
    alike = alike[: min(round(goal.ahead * len(alike)), _MOST_PODS)]
    # A rollout makes many new pods, and no more load.
    rise = sum(max(each.after - each.before for each in load.changes) for load in rising.values())
    sizes = np.cumsum([size_of(situation.snapshot.demand(pod.shape)) for pod in alike])
    alike = alike[: np.count_nonzero(sizes <= goal.ahead * rise)]
    copies = (structs.replace(pod, key=f"{pod.key}:next", uid=f"{pod.uid}:next", node="") for pod in alike)
    coming = [batch for batch in batches(situation.sim, copies) if batch.demand.needs_only_room]
    with situation.sim.trial():
        settle_all(coming, ready)
    return [batch for batch in coming if batch.pods]


def leave_out(situation: Situation, coming: list[Batch], estimate: Estimate, purchases: Purchases) -> None:
    """Take the pods to come out of an estimate, and their nodes too if no other pod needs them.

    The nodes that remain are added to `purchases`. It empties the batches.
    """
    for batch in coming:
        for pod, row in zip(batch.pods, estimate.placed.pop(batch, ()), strict=False):
            situation.sim.unplace(pod, row)
        batch.pods = []
    needed = {row for rows in estimate.placed.values() for row in rows}
    for row, offering in list(estimate.nodes.items()):
        if row in needed:
            purchases.add(offering)
        else:
            situation.sim.hide(row)
            del estimate.nodes[row]


def _rising(situation: Situation) -> dict[str, Load]:
    loads = situation.memory.recall(Trends).loads
    return {pool: load for pool, load in loads.items() if load.trend(situation.now) is Trend.RISING}


def _scales(situation: Situation, pod: Pod) -> bool:
    is_plain = not (pod.claims or pod.disks or pod.device_claims or pod.traits.pod_group)
    return is_plain and pod.traits.owner_kind == "ReplicaSet" and situation.must_move(pod)
