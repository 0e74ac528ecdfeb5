"""The order in which nodes should go as load falls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

# The order is chosen in so many rounds, so that the work grows only with the number of pods.
_ROUNDS = 40
# Each change of the order costs writes, so the last node must be this much better to pass the first.
_STICKINESS = 4

Owner = tuple[str, str, str]


class Contents(NamedTuple):
    """A node, as far as its place in the order depends on it."""

    price: float
    used: float  # the share of it that is requested
    steered: Counter[Owner]
    """The pods that scale-in could take."""
    others: int


def removal_order(
    nodes: Sequence[Contents], replicas: Mapping[Owner, int], scaled: frozenset[Owner]
) -> list[int]:
    """The indices of nodes that are given in their last order. Next is the one that the least fall empties.

    A pod's depth is the share of its ReplicaSet that must go before it does: of 10 replicas, the third in
    the order has 0.3. One that scale-in never takes has 1, and one whose ReplicaSet is not known to have
    `scaled` is taken to be halfway there. So each node of the order draws on other ReplicaSets than the last.
    """
    owners = {owner: index for index, owner in enumerate(replicas)}
    pairs = [(index, owners[o], pods) for index, each in enumerate(nodes) for o, pods in each.steered.items()]
    node, owner, pods = np.array(pairs, np.int64).reshape(-1, 3).T
    sizes = np.array(list(replicas.values()), float)[owner]
    least = np.array([0 if each in scaled else 0.5 for each in replicas])[owner]
    others = np.array([each.others for each in nodes], float)
    weights = np.array([each.used**4 / max(each.price, 1e-9) for each in nodes])
    weights *= np.linspace(1, _STICKINESS, len(nodes))
    taken, left = np.zeros(len(owners)), np.ones(len(nodes), bool)
    order: list[int] = []
    while left.any():
        depths = least + (1 - least) * (taken[owner] + (pods + 1) / 2) / sizes
        scores = (np.bincount(node, pods * depths**2, len(nodes)) + others) * weights
        rest = np.flatnonzero(left)
        chosen = rest[np.argsort(scores[rest], kind="stable")[: -(-len(nodes) // _ROUNDS)]]
        left[chosen] = False
        order += chosen.tolist()
        theirs = np.isin(node, chosen)
        taken += np.bincount(owner[theirs], pods[theirs], len(owners))
    return order
