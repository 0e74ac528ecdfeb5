"""A pool's `minValues`: what is bought for one node's pods must have been one choice among enough."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.planning import reasons
from autoscaler.planning.model import Offering
from autoscaler.planning.settings import Pool
from autoscaler.scheduling.columns import every
from autoscaler.scheduling.filters import ROOM, Demand
from autoscaler.scheduling.packing import Batch
from autoscaler.scheduling.simulation import Simulation


class MinValues:
    """The rule of one pool, whose available offerings are given."""

    def __init__(self, sim: Simulation, pool: Pool, offerings: Sequence[Offering]) -> None:
        self._pool = pool
        self._index = {offering.group: number for number, offering in enumerate(offerings)}
        self._rows = np.array([sim.template_nodes[each.template_node] for each in offerings], np.int64)
        self._free = np.maximum([sim.free_when_new(each.template_node) for each in offerings], 0)
        self._values = {key: sim.columns.codes(key)[self._rows] for key in pool.least_values}

    def __contains__(self, offering: Offering) -> bool:
        return offering.group in self._index

    def admitted(self, demand: Demand) -> Mask:
        """The offerings that it could run on, were they large enough."""
        fixed = (each for each in demand.filters if each.fixed and each.plugin != ROOM.plugin)
        return every(each.passes(demand, self._rows) for each in fixed)

    def shortfall(self, demand: Demand) -> reasons.TooLittleChoice | None:
        """Why the pool buys nothing for such a pod, even alone."""
        holding = self.admitted(demand) & (self._free >= demand.amounts).all(axis=1)
        for key, least in self._pool.least_values.items():
            if (found := np.count_nonzero(np.unique(self._values[key][holding]))) < least:
                return reasons.TooLittleChoice(key, least, int(found))
        return None

    def unusable(self, offerings: Sequence[Offering], pending: Sequence[Batch]) -> dict[Offering, Ints]:
        """What must stay free on each, so that enough others would hold whatever of these pods it gets.

        Of the offerings that all the pods admit, it takes those most like it until they have enough values.
        """
        amounts = np.array([batch.demand.amounts for batch in pending])
        rivals = every(self.admitted(batch.demand) for batch in pending)
        rivals &= (self._free >= amounts.min(axis=0)).all(axis=1)
        free, asked, found = self._free[rivals], amounts.any(axis=0), {}
        for offering in offerings:
            usable = own = self._free[self._index[offering.group]]
            order = np.argsort(-(free / np.maximum(own, 1))[:, asked].min(axis=1), kind="stable")
            for key, least in self._pool.least_values.items():
                values, firsts = np.unique(self._values[key][rivals][order], return_index=True)
                chosen = order[np.sort(firsts[values > 0])[:least]]
                usable = np.minimum(usable, free[chosen].min(axis=0) if len(chosen) == least else 0)
            found[offering] = (own - usable) * asked
        return found


def bought_together(rules: Sequence[MinValues], pending: Sequence[Batch]) -> list[list[Batch]]:
    """The pods in the sets that are solved for in turn: those that admit the same, and then each alone."""
    alike = defaultdict(list)
    for batch in pending:
        alike[tuple(rule.admitted(batch.demand).tobytes() for rule in rules)].append(batch)
    return [
        *alike.values(),
        *([batch] for each in alike.values() if rules and len(each) > 1 for batch in each),
    ]
