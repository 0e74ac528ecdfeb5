"""Spares the search of single nodes the trials whose answer is known to be no."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from autoscaler.cluster.keys import ARCH
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.shapes import Shape
from autoscaler.cluster.snapshot import Ints
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate, needs_room
from autoscaler.planning.disruption.methods.consolidation.memory import Search
from autoscaler.planning.disruption.methods.consolidation.savings import Savings
from autoscaler.planning.model import Command, is_below
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.packing import batches

# With room on more nodes than this, a node's own room hardly ever decides, and is not worth keeping.
_FEW_NODES = 64


class SingleNodePrecheck:
    """Rules a node out by sums of resources, or because one just like it has failed.

    What it has worked out holds only while the plan's simulation stays as it is.
    """

    def __init__(self, savings: Savings) -> None:
        self._savings = savings
        self._situation = situation = savings.context.situation
        rows = np.array([*savings.context.rescheduler.staying, *situation.upcoming.groups], np.int64)
        self._rows = rows[~situation.sim.leaving[rows]]
        self._room: dict[Shape, tuple[int, dict[int, int]]] = {}  # how many such pods fit in all, and by row
        self._verdicts: dict[Hashable, Reason | None] = {}
        self._failed: dict[Hashable, Reason] = {}

    def try_node(self, each: Candidate) -> Command | Reason:
        pods = [pod for pod in self._situation.sim.pods_on(each.row) if needs_room(self._situation, pod)]
        if reason := self._by_sums(each, pods) or self._failed.get(kind := self._kind(each, pods)):
            return reason
        outcome = self._savings.with_one_node([each], Search.SINGLE_NODE)
        if kind and isinstance(outcome, reasons.NoCheaperGroup):
            self._failed[kind] = outcome
        return outcome

    def _kind(self, each: Candidate, pods: list[Pod]) -> Hashable:
        """Equal for nodes that could change places in a trial. None where pods need more than room."""
        sim, own = self._situation.sim, np.array([each.row])
        waiting = batches(sim, pods)
        if any(pod.claims or pod.disks for pod in pods) or not all(b.demand.needs_only_room for b in waiting):
            return None
        return (
            (each.group.id, each.price, each.spot, each.zone, each.node.labels.get(ARCH)),
            (each.node.soft_tainted, sim.free[each.row].tobytes()),
            tuple((b.demand.pod_class, len(b.pods), len(b.demand.feasible(own))) for b in waiting),
        )

    def _by_sums(self, each: Candidate, pods: list[Pod]) -> Reason | None:
        """Lets each shape of pod have all the room there is, so it rules out nothing that a trial finds."""
        if each.spot:  # a trial may find a more telling reason
            return None
        shapes = Counter([pod.shape for pod in pods])
        short = [(shape, number - self._room_beside(each.row, shape)) for shape, number in shapes.items()]
        if not (left := tuple([pair for pair in short if pair[1] > 0])):
            return None
        if (key := (left, each.group.id, each.price)) not in self._verdicts:
            is_cheapest = self._is_cheapest(each, left)
            self._verdicts[key] = reasons.NoCheaperGroup(each.price.hourly) if is_cheapest else None
        return self._verdicts[key]

    def _is_cheapest(self, each: Candidate, left: tuple[tuple[Shape, int], ...]) -> bool:
        """Whether its own group is large enough for these pods, and no cheaper one is."""
        replacements = self._savings.context.replacements
        asked = sum(self._situation.snapshot.demand(shape) * number for shape, number in left)
        large = list(filter(self._savings.is_priced, replacements.with_room_for([each], asked)))
        if not (self._savings.is_priced(each) and any(other.group == each.group.id for other in large)):
            return False
        return not (
            is_below(large[0].price.hourly, each.price.hourly) or self._savings.prepaid([each], large)
        )

    def _room_beside(self, row: int, shape: Shape) -> int:
        if shape not in self._room:
            demand = self._situation.snapshot.demand(shape)
            free = self._situation.sim.free[self._rows]
            fit: Ints = (free[:, demand > 0] // demand[demand > 0]).min(axis=1)
            rows, fit = self._rows[fit > 0], fit[fit > 0]
            by_row = dict(zip(rows.tolist(), fit.tolist(), strict=True)) if len(rows) <= _FEW_NODES else {}
            self._room[shape] = int(fit.sum()), by_row
        in_all, by_row = self._room[shape]
        return in_all - by_row.get(row, 0)
