"""Steers the successors of evicted pods to the nodes that were planned for them.

The scheduler spreads, and binds a successor before anyone could nominate a node for it. Say that a node has
pods of 0.4 and 1.5 cores, and that A has 1.6 cores free and B 0.5. Evicted together, the small pod may take
A, and the large one then buys a node. So pods that could take one another's room are evicted in turn, while
the destinations that are still to come carry the soft taint.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.shapes import Shape
from autoscaler.control.disruption.evictions import EvictedAt
from autoscaler.control.disruption.taints import set_soft_taint
from autoscaler.control.tasks import WHEN_WOKEN, Dependencies, Steps, Task
from autoscaler.scheduling.columns import NodeColumns

POLL_TIME = 0.25
_WATCH_TIME = 5


@dataclass(eq=False)
class Wave:
    """The pods of one command that are evicted together, for one destination."""

    destination: str
    pods: list[Pod]
    may_begin: bool = False


class Steering(Task):
    """Lets the waves of all commands begin, and keeps the soft taints in step with them."""

    def __init__(self, deps: Dependencies, reserved: Callable[[], set[str]]) -> None:
        """`reserved` gives the nodes whose room some command still needs."""
        super().__init__(deps)
        self._reserved = reserved
        self.managed: Collection[str] = ()
        self.with_kept_room: set[str] = set()
        """The destinations that also hold room for a buffer or a gang. They get no pods but their own."""
        self.waves: list[Wave] = []
        """Those whose successors have no nodes yet. A drain adds its own, and takes them out."""
        self.tainted: set[str] = set()
        self.evicted_at: EvictedAt = {}
        """Commands take turns under a budget, so each must know of the others' progress."""

    def run(self) -> Steps[None]:
        while True:
            waves = list(self.waves)
            if not waves:
                self.evicted_at.clear()
            chosen = self._choose(waves) if waves else []
            yield from self._open({wave.destination for wave in chosen})
            for wave in chosen:
                wave.may_begin = True
            while self.waves == waves:
                yield WHEN_WOKEN

    def _can_taint(self, name: str) -> bool:
        """After a crash, only the soft taints of managed nodes are lifted."""
        return name in self.managed and self.deps.settings.scale_down.max_bulk_soft_taint_count > 0

    def _rank(self, wave: Wave) -> tuple[int, ...]:
        """A destination that cannot be tainted goes first; and, in case steering fails, large pods do."""
        cpu, memory = max(self.deps.snapshot.demand(pod.shape)[:2].tolist() for pod in wave.pods)
        return self._can_taint(wave.destination), -cpu, -memory

    def _choose(self, waves: list[Wave]) -> list[Wave]:
        """Those that have begun, and each other that takes no room of theirs and loses none to them."""
        chosen = [wave for wave in waves if wave.may_begin]
        rivals = self._rivals(waves)
        shapes = {wave: {pod.shape for pod in wave.pods} for wave in waves}

        def threatens(wave: Wave, other: Wave) -> bool:
            return wave.destination != other.destination and bool(shapes[wave] & rivals[other.destination])

        for wave in sorted((wave for wave in waves if not wave.may_begin), key=self._rank):
            if not any(threatens(wave, other) or threatens(other, wave) for other in chosen):
                chosen.append(wave)
        return chosen

    def _rivals(self, waves: list[Wave]) -> dict[str, set[Shape]]:
        """By destination, the shapes of pod that could take room which is needed there.

        One cannot if it does not fit, if there is room for all pods, or if it could swap with those planned.
        """
        snapshot = self.deps.snapshot
        planned: dict[str, set[Shape]] = defaultdict(set)
        rivals: dict[str, set[Shape]] = defaultdict(set)
        for wave in waves:
            planned[wave.destination].update(pod.shape for pod in wave.pods)
        names = [name for name in planned if name in snapshot.nodes]
        columns = NodeColumns([snapshot.nodes[name] for name in names])
        free = np.maximum(snapshot.allocatable - snapshot.requested, 0)[[snapshot.rows[n] for n in names]]
        is_tight = (free < sum(snapshot.demand(pod.shape) for wave in waves for pod in wave.pods)).any(axis=1)
        # Devices are not counted here, so any pod that may want one is taken to fit and to be in the way.
        has_devices = np.array([bool(snapshot.devices.slices_on(name)) for name in names], bool)
        served = {name for each in snapshot.devices.classes.values() for name in each.resources}
        unlisted = has_devices[:, None] & np.isin(snapshot.resources, list(served))
        for shape in set().union(*planned.values()):
            fits = ((free >= snapshot.demand(shape)) | unlisted).all(axis=1) & columns.matching(shape.nodes)
            claims = bool(shape.claim_templates) or not served.isdisjoint(shape.amounts)
            for name in compress(names, fits & (is_tight | (has_devices & claims))):
                if planned[name] != {shape}:
                    rivals[name].add(shape)
            for name in self.with_kept_room.intersection(compress(names, fits)):
                rivals[name].add(shape)
        return rivals

    def _open(self, destinations: set[str]) -> Steps[None]:
        """Taint all reserved nodes but these; with none, lift all taints. A failed write is done without."""
        deps, nodes = self.deps, self.deps.snapshot.nodes
        reserved = self._reserved() | self.with_kept_room
        wanted = set(filter(self._can_taint, reserved - destinations)) if destinations else set()
        unneeded = {name for name in destinations if name in nodes and nodes[name].soft_tainted}
        self.tainted.update(filter(self._can_taint, unneeded))
        changes = {name: name in wanted for name in sorted(self.tainted ^ wanted)}
        self.tainted |= wanted
        edits = {n: partial(set_soft_taint, wanted=on, now=deps.clock.now()) for n, on in changes.items()}
        calls = yield from self.call_all(partial(deps.cluster.update_node, *edit) for edit in edits.items())
        self.tainted = wanted
        written = [name for name, call in zip(changes, calls, strict=True) if not call.exception()]

        def is_shown() -> bool:
            """Once our watch shows them, the scheduler's does too."""
            return all(nodes[name].soft_tainted == changes[name] for name in written if name in nodes)

        yield from self.until(is_shown, _WATCH_TIME if destinations else 0, POLL_TIME)
