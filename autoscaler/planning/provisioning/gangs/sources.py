"""Where gangs come from."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from autoscaler.planning.model import Gang, Situation
from autoscaler.planning.provisioning.gangs.pod_groups import pod_group_gangs
from autoscaler.planning.provisioning.requests.demand import request_gangs

GangSource = Callable[[Situation], Iterable[Gang]]
"""Gives gangs that need room. It may read the snapshot, the fleet and the memory, but not the simulation.

A gang's pods may be virtual, and need no pod source. `Plan.gangs` tells what came of each, by its key.
"""

GANG_SOURCES: list[GangSource] = [pod_group_gangs, request_gangs]


def pending_gangs(situation: Situation) -> list[Gang]:
    """The gangs of all sources, in the order in which they get room."""
    return sorted((gang for source in GANG_SOURCES for gang in source(situation)), key=attrgetter("order"))
