"""The few of a catalogue's offerings that a plan has to consider."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.resources import is_device
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.planning.model import Group, Offering, Situation, with_reservations_paid
from autoscaler.planning.provisioning.catalogue.distinctions import Distinctions, distinctions
from autoscaler.planning.provisioning.catalogue.dominance import attach_limits, dominators, likeness, numbered
from autoscaler.planning.settings import Config, Pool, pool_of
from autoscaler.scheduling.columns import NodeColumns

# So many spot types of each size stay, for a workload to be spread over.
_SPOT_TYPES = 3

_State = tuple[Offering, bool]
"""An offering, and whether it is backed off."""


@dataclass(frozen=True)
class Shortlist:
    """The offerings that stay, and all that they were chosen by. While that is the same, so are they."""

    kinds: Mapping[str, int] = field(default_factory=dict)  # by the group of each that stays
    offered: Sequence[_State] = ()
    label_keys: frozenset[str] = frozenset()
    told_by: Distinctions | None = None
    config: Config | None = None


def shortlisted(situation: Situation, awaited: Collection[str]) -> tuple[Situation, Shortlist]:
    """The situation without the offerings that others dominate, and what to remember for the next plan.

    Only a group that does not exist is ever left out, and none that is `awaited`. One that has failed or is
    reserved neither goes nor makes another go.
    """
    fleet, last, config = situation.fleet, situation.memory.recall(Shortlist), situation.settings.config
    groups, spare = {}, []
    for group in fleet.groups.values():
        if group.exists or group.target or group.reserved or group.failed_at or len(group.offerings) != 1:
            groups[group.id] = group
        else:
            spare.append(group)
    offered = [(group.offerings[0], group.backed_off is not None) for group in spare]
    is_same = offered == last.offered
    label_keys = last.label_keys if is_same else _label_keys(spare)
    told_by = distinctions(replace(situation, fleet=replace(fleet, groups=groups)), label_keys)
    if not (is_same and told_by == last.told_by and config == last.config):
        last = Shortlist(_choose(situation, spare, told_by), offered, label_keys, told_by, config)
    commands = (each.command for each in fleet.in_flight)
    wanted = (*last.kinds, *awaited, *(group for each in commands for group in each.placement.groups))
    groups |= {group_id: fleet.groups[group_id] for group_id in wanted if group_id in fleet.groups}
    fleet = with_reservations_paid(replace(fleet, groups=groups, kinds=last.kinds))
    return replace(situation, fleet=fleet), last


def _label_keys(groups: Sequence[Group]) -> frozenset[str]:
    return frozenset[str]().union(*(group.offerings[0].node.labels for group in groups)) - {HOSTNAME}


def _choose(situation: Situation, groups: Sequence[Group], told_by: Distinctions) -> dict[str, int]:
    if not groups:
        return {}
    offerings = [group.offerings[0] for group in groups]
    nodes = [offering.node for offering in offerings]
    columns = NodeColumns(nodes)
    labelled = [numbered(map(_market, groups)), numbered(map(likeness, offerings))]
    labelled += map(columns.codes, told_by.keys)
    labelled += (columns.matching(selector).astype(np.int64) for selector in told_by.selectors)
    kinds = numbered(row.tobytes() for row in np.column_stack(labelled))

    offered = set[str]().union(*(node.allocatable for node in nodes))
    limited = offered & told_by.limited | set(filter(is_device, offered))
    merits = np.array(
        [
            *([node.allocatable.get(name, 0) for node in nodes] for name in offered & told_by.requested),
            *([-node.capacity.get(name, 0) for node in nodes] for name in limited),
            *attach_limits(offerings),
            [group.max_size for group in groups],
        ],
        float,
    ).T
    prices, stays = np.array([offering.price.hourly for offering in offerings]), np.ones(len(groups), bool)
    for alike in np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1]):
        if len(alike) > 1:
            pool, better = (
                pool_of(situation.settings, groups[alike[0]].id),
                dominators(prices[alike], merits[alike]),
            )
            stays[alike] = better.sum(axis=1) < _depth(pool, offerings[alike[0]])
            for key, least in pool.least_values.items():
                stays[alike] |= _adds_a_value(
                    better, numbered(nodes[i].labels.get(key) for i in alike), least
                )
    return {groups[index].id: int(kinds[index]) for index in np.flatnonzero(stays).tolist()}


def _market(group: Group) -> tuple[object, ...]:
    """Those that cannot be had dominate only one another. The best of them stay, to say why a pod waits."""
    origin, offering = group.origin, group.offerings[0]
    source = origin and (origin.pool, origin.pattern, origin.labels)
    return source, offering.spot, group.backed_off is None, offering.unavailable


def _depth(pool: Pool, offering: Offering) -> int:
    """How many must dominate it before it goes."""
    if not offering.spot:
        return 1
    spread = _SPOT_TYPES if pool.spot_spread_cost else 1
    return max(spread, pool.spot_to_spot_min_groups if pool.allow.spot_to_spot else 1)


def _adds_a_value(better: Mask, values: Ints, least: int) -> Mask:
    """For `minValues`: whether those that dominate it have too few values of a label, and not its own."""
    has = better.astype(np.float32) @ np.eye(values.max() + 1, dtype=np.float32)[values] > 0
    adds: Mask = (has.sum(axis=1) < least) & ~has[np.arange(len(values)), values]
    return adds
