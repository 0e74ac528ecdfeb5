"""The offerings of the shortlist that are worth solving for, given the very pods to be placed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import compress

import numpy as np

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.planning.model import AMPLE_ROOM, Offering, Purchases
from autoscaler.planning.provisioning.catalogue.dominance import attach_limits, dominators, likeness, numbered
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Simulation

Family = list[Offering]


def across_zones(offerings: Iterable[Offering], purchases: Purchases) -> list[Family]:
    """Those of created groups, in families that differ only in their zone, and not in price."""
    families: dict[Hashable, Family] = defaultdict(list)
    for each in offerings:
        origin = purchases.groups[each.group].origin
        source = origin and (origin.pool, origin.pattern, origin.capacity_type, origin.labels)
        families[source, each.machine_type, each.price].append(each)
    return list(families.values())


def contenders(
    sim: Simulation, families: Sequence[Family], pending: Sequence[Batch], purchases: Purchases
) -> list[Family]:
    """Without the families that no pod suits, and those that another dominates for these pods."""
    if not (families and pending):
        return []
    offerings = [offering for family in families for offering in family]
    starts = np.cumsum([0, *map(len, families[:-1])])
    rows = np.array([sim.template_nodes[offering.template_node] for offering in offerings], np.int64)
    suits = np.array([batch.demand.suits(rows) for batch in pending])
    domains = {key for b in pending for key in (*b.demand.shape.topology_keys, *b.demand.repelled)}
    keys = sorted(domains - {HOSTNAME})
    places = numbered(tuple(map(each.node.labels.get, keys)) for each in offerings)
    reach = np.logical_or.reduceat(np.vstack([suits, np.unique(places)[:, None] == places]), starts, axis=1)

    first, rows = [family[0] for family in families], rows[starts]
    daemons = [pod.shape.nodes for pod in sim.snapshot.next_daemons.values()]
    shares, pods = list(map(purchases.share, first)), sum(len(batch.pods) for batch in pending)
    merits = [
        *reach,
        *sim.allocatable[rows][:, np.any([batch.demand.amounts for batch in pending], axis=0)].T,
        *(~sim.columns.matching(selector)[rows] for selector in daemons),
        *(
            attach_limits(first)
            if any(b.demand.volumes.own or b.demand.volumes.shared for b in pending)
            else ()
        ),
    ]
    for name, left in purchases.limits.left.items():
        taken = np.array([share.get(name, 0) for share in shares], float)
        if taken.max() * min(pods, AMPLE_ROOM) > (left or 0):
            merits.append(-taken)

    better = dominators(np.array([each.price.hourly for each in first]), np.array(merits, float).T)
    alike = numbered(map(likeness, first))
    is_ample = [all(purchases.room(o.group) >= min(pods, AMPLE_ROOM) for o in family) for family in families]
    is_dominated = (better & (alike == alike[:, None]) & is_ample).any(axis=1)
    return list(compress(families, reach[: len(pending)].any(axis=0) & ~is_dominated))
