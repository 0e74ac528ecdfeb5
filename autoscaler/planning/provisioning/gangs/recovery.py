"""Finds out again which upcoming nodes were bought for which gang, where no checkpoint tells.

A gang that could run anywhere may, by first fit, take the nodes of one that cannot, which would buy twice.
"""

from collections.abc import Sequence

from autoscaler.cluster.pods import Pod
from autoscaler.planning.model import Gang
from autoscaler.planning.provisioning.gangs.search import GangSearch, Shared

_MOST_ROUNDS, _MOST_TIME = 8, 1

_Placement = dict[Gang, list[tuple[Pod, int]]]


def recover(shared: Shared, gangs: Sequence[Gang]) -> list[tuple[Pod, int]]:
    """Rows for the pods, if some way gives room to more gangs than first fit does, or to earlier ones.

    Each round lets a gang that was left out go first. The simulation is left as it was.
    """
    if len(gangs) < 2 or not shared.room.unplanned:
        return []
    first = best = latest = _first_fit(shared, gangs)
    left_out = (gang for gang in gangs if gang not in first)
    out_of_time = shared.orders.chooser.limit(_MOST_TIME)
    order = [gang for gang in gangs if gang in first]
    order += (gang for gang in left_out if not out_of_time() and _first_fit(shared, [gang]))
    for _ in range(_MOST_ROUNDS):
        failed = [gang for gang in order if gang not in latest]
        if not failed or out_of_time():
            break
        order = failed + [gang for gang in order if gang in latest]
        latest = _first_fit(shared, order)
        best = max(best, latest, key=lambda placed: [gang in placed for gang in gangs])
    return [] if best is first else [each for placed in best.values() for each in placed]


def _first_fit(shared: Shared, gangs: Sequence[Gang]) -> _Placement:
    """The gangs that have room without buying, if they take it in this order."""
    sim, found = shared.situation.sim, _Placement()
    with sim.trial():
        for gang in gangs:
            if trial := GangSearch(shared, gang).without_buying():
                found[gang] = [(pod, row) for pod, row in trial.placed if row not in trial.unzoned]
                for pod, row in found[gang]:
                    sim.place([pod], [row])
    return found
