"""Places planned for pods, and taking them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autoscaler.cluster.classes import PodClass
from autoscaler.scheduling.packing import Batch


@dataclass(frozen=True)
class Berth:
    """What one new node is meant to hold."""

    node: str
    """Empty until it has registered."""
    zone: str | None
    pods: Mapping[PodClass, int]
    """Those that have arrived included, so that any pod of a class can stand in for another."""
    uids: frozenset[str]
    """The pods that are still to come."""


@dataclass(frozen=True)
class Seats:
    """What one plan leaves for the next about one group."""

    berths: Sequence[Berth]
    known: frozenset[str]
    """The nodes that it had. Any other is new, and takes a berth that has no node."""
    stranded: Mapping[str, float]
    """By UID, the pods that lost their seat to another, and when."""


def take_seats(batch: Batch, seats: Sequence[Counter[int]]) -> list[int]:
    """Like `Batch.fill`, but only as often on each row as `seats` have it. Those taken are struck off."""
    placed: list[int] = []
    while len(placed) < len(batch.pods):
        before = len(placed)
        for places in seats:
            wanted = len(batch.pods) - len(placed)
            rows = batch.demand.feasible(np.fromiter(places, np.int64))[:wanted]
            if batch.independent:
                free = np.minimum(batch.room(rows), [places[row] for row in rows.tolist()])
                chosen = np.repeat(rows, free.astype(np.int64))[:wanted].tolist()
            else:
                chosen = rows[:1].tolist()
            if chosen:
                batch.demand.sim.place(batch.pods[len(placed) : len(placed) + len(chosen)], chosen)
            placed += chosen
            for row in chosen:
                places[row] -= 1
                if not places[row]:
                    del places[row]
        if len(placed) == before:
            break
    return placed
