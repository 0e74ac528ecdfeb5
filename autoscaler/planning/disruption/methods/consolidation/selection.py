"""Chooses the nodes that are most worth emptying, all at once, in a model where pods can be split.

One move at a time, a pod is often put on a node that the next move takes away. Weighing the nodes together
avoids that. The answer is only a guess: the solver then has to find a place for each whole pod.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from autoscaler.cluster.snapshot import Ints
from autoscaler.planning.provisioning import Floats, LinearProgram

_FEW_FLEETS = 300


@dataclass(frozen=True)
class Choice:
    """The places for pods are the nodes that may go, then other nodes, and last the kinds of new node."""

    gains: Floats
    """By node that may go: its price, less what moving its pods is reckoned to cost."""
    pods: Ints  # by such node and batch
    sizes: Ints  # by batch and resource
    free: Ints  # by place and resource
    holds: Ints  # by place and batch
    prices: Floats  # by kind of new node
    most: int  # how many nodes may go
    devices: int = 0
    """How many of the last resources stand for devices. Pods fill those without waste."""


def is_hopeless(choice: Choice) -> bool:
    """Whether one node may go, and none can pay. The solver is slowest at proving that.

    Each batch is let have all the room on other nodes, and every fleet that a node could pay for is tried.
    """
    nodes, kinds = len(choice.gains), len(choice.prices)
    if choice.most != 1 or not choice.prices.all():
        return False
    size = int(max(choice.gains.max(), 0) / choice.prices.min(initial=np.inf))
    if math.comb(kinds + size, kinds) > _FEW_FLEETS:
        return False
    picks = combinations_with_replacement(range(kinds + 1), size)  # the last kind stands for no node
    fleets = np.array([[pick.count(kind) for kind in range(kinds)] for pick in picks], np.int64)
    there = len(choice.holds) - kinds
    left = np.maximum(choice.pods - choice.holds[:there].sum(axis=0) + choice.holds[:nodes], 0)
    needed = np.hstack([left, left @ choice.sizes])
    offered = fleets @ np.hstack([choice.holds[there:], np.maximum(choice.free[there:], 0)])
    pays = fleets @ choice.prices < choice.gains[:, None]
    return not (pays & (offered >= needed[:, None]).all(axis=2)).any()


def choose(choice: Choice, waste: float) -> list[int]:
    """The nodes to empty, if whole pods leave this share of each place's room unused."""
    nodes, kinds, (places, batches) = len(choice.gains), len(choice.prices), choice.holds.shape
    scale = np.maximum(choice.sizes.max(axis=0), 1)
    sizes, free = choice.sizes / scale, np.maximum(choice.free, 0) / scale
    tight = (choice.holds @ sizes > free).any(axis=0)  # the resources that can run out
    free[:, : len(scale) - choice.devices] *= 1 - waste
    sizes, free = sizes[:, tight], free[:, tight]
    place, batch = np.nonzero(choice.holds)
    new = np.flatnonzero(place >= places - kinds)
    resources = np.arange(sizes.shape[1])

    # Columns: whether each node goes, how many of each kind are bought, and the pods of a batch in a place.
    goes, bought, placed = np.arange(nodes), nodes + np.arange(kinds), nodes + kinds + np.arange(len(place))
    width = nodes + kinds + len(place)
    served = np.zeros((batches, width))
    served[:, goes], served[batch, placed] = choice.pods.T, -1
    room = np.zeros((places, len(resources), width))
    room[place, :, placed] = sizes[batch]
    room[goes, :, goes] = free[:nodes]
    room[places - kinds + np.arange(kinds), :, bought] = -free[places - kinds :]
    held = np.zeros((len(new), width))
    held[np.arange(len(new)), placed[new]] = 1
    held[np.arange(len(new)), bought[place[new] - places + kinds]] = -choice.holds[place[new], batch[new]]
    count = np.zeros((1, width))
    count[0, goes] = 1

    there = free * (np.arange(places) < places - kinds)[:, None]
    limits = np.concatenate([np.zeros(batches), there.ravel(), np.zeros(len(new)), [choice.most]])
    most = np.concatenate([np.ones(nodes), np.full(kinds, np.inf), choice.holds[place, batch]])
    most[placed[new]] = np.inf
    unit = np.abs(choice.gains).sum() or 1
    program = LinearProgram(np.full(len(limits), -np.inf), limits)
    costs = np.concatenate([-choice.gains, choice.prices, np.zeros(len(place))]) / unit
    program.add(costs, np.vstack([served, room.reshape(-1, width), held, count]).T, most)
    found = program.solve_partly_whole(nodes + kinds, slack=0.002)
    return np.flatnonzero(found.values[:nodes] > 0.5).tolist() if found else []
