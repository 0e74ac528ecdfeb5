"""The parts of the cluster that a gang can stay within: one for each value of its topology key."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from autoscaler.planning.model import EACH_ITS_OWN, Situation, promised_value
from autoscaler.planning.provisioning.orders import Orders
from autoscaler.planning.provisioning.planned_nodes import PlannedNodes
from autoscaler.scheduling.packing import Batch

_LIKELIEST = 12


@dataclass
class Domain:
    """The rows that have one value of a label, and the groups whose next nodes are sure to have it."""

    rows: list[int] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    one_node: bool = False  # whether no two of those nodes would have the same


class Domains:
    """Each row's and each group's value of one label. None stands for no value, or an unknown one."""

    def __init__(self, situation: Situation, planned: PlannedNodes, key: str) -> None:
        self._situation, self._planned, self._key = situation, planned, key
        snapshot, fleet = situation.snapshot, situation.fleet
        self._of_group = {g.id: promised_value(snapshot, fleet, g, key) for g in fleet.groups.values()}
        self._of_row: dict[int, Hashable] = {}

    def split(self, rows: Iterable[int], groups: Collection[str], only: str = "") -> list[Domain]:
        """These rows and groups, in their order, by value. With `only`, just that value's."""
        found: dict[Hashable, Domain] = defaultdict(Domain)
        for row in rows:
            if row not in self._of_row:
                self._of_row[row] = self._value(row)
            found[self._of_row[row]].rows.append(row)
        for group in groups:
            if self._of_group[group] == EACH_ITS_OWN:
                found[EACH_ITS_OWN, group] = Domain([], [group], one_node=True)
            else:
                found[self._of_group[group]].groups.append(group)
        found.pop(None, None)
        return [found[only]] if only else list(found.values())

    def value_of(self, row: int) -> Hashable:
        return self._of_row[row] if row in self._of_row else self._value(row)

    def around(self, row: int, rows: Iterable[int], groups: Collection[str]) -> Domain:
        """Those of these rows and groups that have the same value as this row."""
        value = self.value_of(row)
        alike = [group for group in groups if self._of_group[group] == value]
        return Domain([each for each in rows if self.value_of(each) == value], alike)

    def _value(self, row: int) -> Hashable:
        situation = self._situation
        if (group := situation.upcoming.groups.get(row)) is None:
            return situation.sim.node(row).labels.get(self._key)
        node = situation.snapshot.nodes.get(self._planned.name_of(row))
        if node and self._key in node.labels:
            return node.labels[self._key]
        return (EACH_ITS_OWN, row) if self._of_group[group] == EACH_ITS_OWN else self._of_group[group]


def without_unlikely(
    situation: Situation, orders: Orders, domains: list[Domain], pods: Sequence[Batch]
) -> list[Domain]:
    """Where each offering of a catalogue is a domain of its own, only the few that would cost least stay."""
    sim, groups = situation.sim, situation.fleet.groups
    lone = {d.groups[0]: d for d in domains if len(d.groups) == 1 and not groups[d.groups[0]].exists}
    if len(lone) <= _LIKELIEST or not pods:
        return domains
    offerings = [groups[group].offerings[0] for group in lone]
    rows = np.array([sim.template_nodes[each.template_node] for each in offerings], np.int64)
    free = np.maximum([sim.free_when_new(each.template_node) for each in offerings], 0)
    nodes = np.ceil((sum(b.demand.amounts * len(b.pods) for b in pods) / np.maximum(free, 1e-9)).max(axis=1))
    for demand, number in ((batch.demand, len(batch.pods)) for batch in pods):
        held = (free[:, demand.columns] // demand.amounts[demand.columns]).min(axis=1) * demand.suits(rows)
        nodes = np.where(held > 0, np.maximum(nodes, np.ceil(number / np.maximum(held, 1))), math.inf)
    ranks = {
        each.group: (-orders.chooser.expander.rank(each.group), needed * each.price.hourly)
        for each, needed in zip(offerings, nodes.tolist(), strict=True)
        if needed <= min(orders.purchases.room(each.group), 1 if lone[each.group].one_node else math.inf)
        and not orders.purchases.blocker(each)
    }
    left_out = lone.keys() - (sorted(ranks, key=ranks.__getitem__) or list(lone))[:_LIKELIEST]
    return [domain for domain in domains if domain.rows or domain.groups[0] not in left_out]
