"""The scores of kube-scheduler 1.34's default profile, in its whole numbers from 0 to 100."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache

import numpy as np

from autoscaler.cluster import keys, wire
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.selectors import matches
from autoscaler.cluster.shapes import PodQuery, Shape
from autoscaler.cluster.snapshot import Ints
from autoscaler.sandbox.api import SimulatedApi, owner_of
from autoscaler.sandbox.preferences import Preferences, preferences
from autoscaler.scheduling.columns import NodeColumns
from autoscaler.scheduling.simulation import Simulation

_TAINT_WEIGHT, _PREFERENCE_WEIGHT = 3, 2
# What a pod that requests no cpu, or no memory, counts as when nodes are compared.
_NOMINAL = np.array([100, 200 * 2**20])
_NOTHING = np.zeros_like(_NOMINAL)
_DEFAULT_SKEWS = ((keys.HOSTNAME, 3), (keys.ZONE, 5))
_SPREAD_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet")
_SOFT_TAINT = wire.Taint(keys.SOFT_TAINT, effect="PreferNoSchedule")


class Scores:
    """The scheduler's scores of nodes for a pod.

    For one pass of the scheduler. Nominated pods do not count: only those given to `bind`.
    """

    def __init__(self, api: SimulatedApi, sim: Simulation) -> None:
        self._api, self._sim, self._truth = api, sim, api.truth
        self._offered = np.maximum(sim.allocatable[:, :2], 1)
        self._requested = self._truth.requested[:, :2].copy()
        self._nominal = np.zeros_like(self._requested)
        for pod_class in self._truth.classes:
            if pod_class.rows and (nominal := self._nominal_of(pod_class.shape)) is not _NOTHING:
                self._nominal[list(pod_class.rows)] += np.outer(list(pod_class.rows.values()), nominal)
        self._bound: list[tuple[Pod, int]] = []
        self._counts: dict[Hashable, tuple[Ints, int]] = {}
        self._shunned: dict[frozenset[wire.Toleration], Ints] = {}

    def of(self, pod: Pod, rows: Ints) -> Ints:
        liked = preferences(pod, self._api.objects["Pod"][pod.key]["spec"])
        wishes = self._spread(pod, liked, rows)
        if liked.nodes:
            matching = self._sim.columns.matching
            wishes += _out_of_most(np.sum([matching(nodes)[rows] * w for nodes, w in liked.nodes], axis=0))
        if liked.neighbours:
            near = np.sum(
                [self._in_domain(self._selected(q), key, rows) * w for q, key, w in liked.neighbours], axis=0
            )
            wishes += _out_of_most(near - near.min())
        untainted = 100 - _out_of_most(self._soft_taints(pod.shape.tolerations)[rows])
        return self._room(pod.shape, rows) + _TAINT_WEIGHT * untainted + _PREFERENCE_WEIGHT * wishes

    def bind(self, pod: Pod, row: int) -> None:
        self._requested[row] += self._truth.demand(pod.shape)[:2]
        self._nominal[row] += self._nominal_of(pod.shape)
        self._bound.append((pod, row))

    def unbind(self, pod: Pod, row: int) -> None:
        self._requested[row] -= self._truth.demand(pod.shape)[:2]
        self._nominal[row] -= self._nominal_of(pod.shape)
        self._bound.remove((pod, row))
        self._counts.clear()

    def _nominal_of(self, shape: Shape) -> Ints:
        cpu, memory, *_ = self._truth.demand(shape).tolist()
        return _NOTHING if cpu and memory else np.where([cpu, memory], 0, _NOMINAL)

    def _room(self, shape: Shape, rows: Ints) -> Ints:
        """Least allocated, plus balanced allocation."""
        asked, offered = self._truth.demand(shape)[:2], self._offered[rows]
        requested = self._requested[rows] + asked
        left = np.maximum(offered - requested - self._nominal[rows] - self._nominal_of(shape), 0)
        score: Ints = (left * 100 // offered).sum(axis=1) // 2
        if asked.any():
            shares = np.minimum(requested / offered, 1)
            score += ((1 - abs(shares[:, 0] - shares[:, 1]) / 2) * 100).astype(np.int64)
        return score

    def _spread(self, pod: Pod, liked: Preferences, rows: Ints) -> Ints:
        scores, judged = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
        if liked.spread is not None:
            rules = [(self._selected(query), key, skew) for query, key, skew in liked.spread]
            for _, key, _ in rules:
                judged &= self._sim.domains(key)[rows] > 0
        elif pod.traits.owner_kind in _SPREAD_OWNERS:
            owner = owner_of(pod)
            siblings = self._count(owner, self._api.owned[owner].values(), lambda p: owner_of(p) == owner)
            rules = [(siblings, key, skew) for key, skew in _DEFAULT_SKEWS]
        else:
            rules = []
        if not (rules and judged.any()):
            return scores
        rows, crowding = rows[judged], np.zeros(judged.sum())
        eligible = self._sim.columns.matching(pod.shape.nodes)
        for peers, key, skew in rules:
            domains = self._sim.domains(key)[rows]
            weight = math.log(np.count_nonzero(np.bincount(domains)) + 2)
            crowding += (self._in_domain(peers * eligible, key, rows) * weight + skew - 1) * (domains > 0)
        rounded = (crowding + 0.5).astype(np.int64)
        most = rounded.max()
        scores[judged] = 100 * (most + rounded.min() - rounded) // most if most else 100
        return scores

    def _in_domain(self, pods: Ints, key: str, rows: Ints) -> Ints:
        domains = self._sim.domains(key)
        totals = np.bincount(domains, pods).astype(np.int64)
        totals[0] = 0
        return totals.take(domains[rows])

    def _selected(self, query: PodQuery) -> Ints:
        def selects(pod: Pod) -> bool:
            in_scope = query.covers(pod.namespace, self._truth.namespaces.get(pod.namespace, {}))
            return in_scope and matches(query.selector, pod.labels)

        return self._count(query, self._api.labelled(selects), selects)

    def _count(self, name: Hashable, pods: Iterable[Pod], selects: Callable[[Pod], bool]) -> Ints:
        """By row: those of `pods` that stay on a node, and those bound in this pass that it `selects`."""
        if name not in self._counts:
            rows = [self._truth.rows[pod.node] for pod in pods if pod.node and pod.deleted is None]
            self._counts[name] = np.bincount(np.array(rows, np.int64), minlength=len(self._offered)), 0
        counts, seen = self._counts[name]
        for pod, row in self._bound[seen:]:
            counts[row] += selects(pod)
        self._counts[name] = counts, len(self._bound)
        return counts

    def _soft_taints(self, tolerations: frozenset[wire.Toleration]) -> Ints:
        def is_untolerated(taint: wire.Taint) -> bool:
            return not any(
                t.effect in ("", taint.effect)
                and t.key in ("", taint.key)
                and (t.operator == "Exists" or t.value == taint.value)
                for t in tolerations
            )

        if tolerations not in self._shunned:
            counts = self._shunned[tolerations] = np.zeros(len(self._offered), np.int64)
            tainted = _preferred_off(self._sim.columns)
            counts[list(tainted)] = [sum(map(is_untolerated, each)) for each in tainted.values()]
        return self._shunned[tolerations]


@lru_cache(maxsize=1)
def _preferred_off(columns: NodeColumns) -> dict[int, list[wire.Taint]]:
    """By row, for the nodes with such a taint."""
    found = (
        (row, [t for t in node.taints if t.effect == "PreferNoSchedule"] + [_SOFT_TAINT] * node.soft_tainted)
        for row, node in enumerate(columns.nodes)
        if node.taints or node.soft_tainted
    )
    return {row: taints for row, taints in found if taints}


def _out_of_most(values: Ints) -> Ints:
    scaled: Ints = values * 100 // max(values.max(), 1)
    return scaled
