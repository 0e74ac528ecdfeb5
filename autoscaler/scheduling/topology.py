"""The filters that count other pods by domain: affinity, anti-affinity and spread."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from autoscaler.cluster import keys, wire
from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.selectors import matches, tolerates
from autoscaler.cluster.shapes import PodQuery, Shape, Spread
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.scheduling.columns import every
from autoscaler.scheduling.simulation import Simulation

REMOVAL_TAINT = wire.Taint(keys.HARD_TAINT, effect="NoSchedule")


def selects(sim: Simulation, query: PodQuery, pod_class: PodClass) -> bool:
    return _covers(sim, query, pod_class) and matches(query.selector, pod_class.labels)


def affinity(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    terms = pod_class.shape.affinity
    friends = _friends(sim, pod_class.shape)
    labelled, near = np.ones(len(rows), bool), np.ones(len(rows), bool)
    for key in {term.key for term in terms}:
        labelled &= sim.domains(key)[rows] > 0
        near &= _occupied(sim, friends, key, rows)
    return labelled if is_first_of_its_kind(sim, pod_class) else near


def is_first_of_its_kind(sim: Simulation, pod_class: PodClass) -> bool:
    """Whether it wants to be near pods like itself and none runs yet, so that it may start anywhere."""
    terms = pod_class.shape.affinity
    if not terms or not all(selects(sim, term.pods, pod_class) for term in terms):
        return False
    holding = (_friends(sim, pod_class.shape) > 0) & sim.alive
    return not any(sim.domains(term.key)[holding].any() for term in terms)


def anti_affinity(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    clear = np.ones(len(rows), bool)
    for key, queries in pod_class.shape.avoided.items():
        if key in sim.columns.keys:
            clear &= ~_occupied(sim, _count_any(sim, queries), key, rows)
    return clear


def repelled_by(sim: Simulation, pod_class: PodClass) -> dict[str, frozenset[PodClass]]:
    """By topology key, the classes that have an anti-affinity term which selects this class."""
    if not (selecting := sim.repellers.matching(pod_class.labels)):
        return {}
    found: dict[str, set[PodClass]] = defaultdict(set)
    for term, holders in selecting:
        if _covers(sim, term.pods, pod_class):
            found[term.key].update(holders)
    return {key: frozenset(holders) for key, holders in found.items()}


def others_anti_affinity(sim: Simulation, repelled: Mapping[str, frozenset[PodClass]], rows: Ints) -> Mask:
    clear = np.ones(len(rows), bool)
    for key, holders in repelled.items():
        if key in sim.columns.keys:
            clear &= ~_occupied(sim, sim.count(holders, holders.copy), key, rows)
    return clear


def perhaps_repelled_by(sim: Simulation, pod_class: PodClass) -> dict[str, frozenset[PodClass]]:
    """As `repelled_by`, for terms past a limit: they may select any pod of the namespaces that they name."""
    found: dict[str, set[PodClass]] = defaultdict(set)
    for holder, terms in sim.snapshot.classes.with_unread_terms.items():
        if holder.rows and _covers(sim, terms.pods, pod_class):
            for key in terms.keys & sim.columns.keys:
                found[key].add(holder)
    return {key: frozenset(holders) for key, holders in found.items()}


def why_perhaps_repelled(sim: Simulation, repelled: Mapping[str, frozenset[PodClass]]) -> str:
    pods = (pod for pod in sim.snapshot.pods.values() if pod.node and pod.shape.unread_anti_affinity)
    holders = frozenset().union(*repelled.values())
    pod = next(pod for pod in pods if sim.snapshot.classes.of(pod) in holders)
    return f"it may be avoided there by pod {pod.key}, which {pod.shape.unsimulated}"


def spread_labels(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    return every(sim.domains(rule.key)[rows] > 0 for rule in pod_class.shape.spread)


@dataclass
class _Tally:
    """The count of pods in each domain, for one spread constraint."""

    rule: Spread
    domains: Ints
    counted: Ints
    """As `domains`, but 0 for a row whose pods do not count."""
    present: Ints
    """The domains that have a counted row."""
    pods: Ints
    """By domain."""
    headroom: int
    """By how many pods a domain may lead the emptiest, and still take this one."""


class Skew:
    """The pods in each domain that a class spreads over, as they were when this was made."""

    def __init__(self, sim: Simulation, pod_class: PodClass) -> None:
        self._class = pod_class
        self._tallies = [_tally(sim, pod_class, rule) for rule in pod_class.shape.spread]

    def admits(self, rows: Ints) -> Mask:
        return every(self._open_domains(tally).take(tally.domains.take(rows)) for tally in self._tallies)

    def add(self, rows: Ints) -> None:
        """Count a pod of the class on each of these rows."""
        for tally in self._tallies:
            if _is_peer(tally.rule, self._class):
                np.add.at(tally.pods, tally.counted[rows], 1)

    @staticmethod
    def _open_domains(tally: _Tally) -> Mask:
        enough = len(tally.present) >= max(tally.rule.min_domains, 1)
        least: int = tally.pods.take(tally.present).min() if enough else 0
        return tally.pods <= least + tally.headroom


def self_limiting_keys(sim: Simulation, pod_class: PodClass) -> tuple[set[str], set[str]]:
    """The topology keys by which its own pods bar one another, and those over which they spread."""
    shape = pod_class.shape
    terms = (term for term in shape.anti_affinity if term.key in sim.columns.keys)
    return (
        {term.key for term in terms if selects(sim, term.pods, pod_class)},
        {rule.key for rule in shape.spread if rule.pods.selector and selects(sim, rule.pods, pod_class)},
    )


def _covers(sim: Simulation, query: PodQuery, pod_class: PodClass) -> bool:
    return query.covers(pod_class.namespace, sim.snapshot.namespaces.get(pod_class.namespace, {}))


def _selected(sim: Simulation, query: PodQuery) -> list[PodClass]:
    if query.namespace_selector is None:
        return sim.snapshot.classes.selected_by(query.selector, query.namespaces)
    return [c for c in sim.snapshot.classes.selected_by(query.selector) if _covers(sim, query, c)]


def _count_any(sim: Simulation, queries: frozenset[PodQuery]) -> Ints:
    """The pods that match one of the queries."""
    return sim.count(queries, lambda: {c for query in queries for c in _selected(sim, query)})


def _friends(sim: Simulation, shape: Shape) -> Ints:
    """The pods that match all of its affinity terms. No real pod can count on one that is only headroom."""
    queries = tuple(term.pods for term in shape.affinity)

    def classes() -> list[PodClass]:
        known = (c for c in _selected(sim, queries[0]) if shape.is_headroom or not c.shape.is_headroom)
        return [c for c in known if all(selects(sim, query, c) for query in queries[1:])]

    return sim.count((queries, shape.is_headroom), classes)


def _tally(sim: Simulation, pod_class: PodClass, rule: Spread) -> _Tally:
    def classes() -> list[PodClass]:
        return [c for c in _selected(sim, rule.pods) if _is_peer(rule, c)]

    counted, present, size = _counted_domains(sim, pod_class.shape, rule)
    peers = sim.count(("spread", rule.pods), classes)
    holding = (peers > 0).nonzero()[0]
    pods = np.bincount(counted[holding], peers[holding], size).astype(np.int64)
    headroom = rule.max_skew - matches(rule.pods.selector, pod_class.labels)
    return _Tally(rule, sim.domains(rule.key), counted, present, pods, headroom)


def _is_peer(rule: Spread, pod_class: PodClass) -> bool:
    # Unlike everywhere else, an empty selector counts no pod.
    return (
        bool(rule.pods.selector)
        and pod_class.namespace in rule.pods.namespaces
        and not pod_class.terminating
        and matches(rule.pods.selector, pod_class.labels)
    )


def _counted_domains(sim: Simulation, shape: Shape, rule: Spread) -> tuple[Ints, Ints, int]:
    """`counted` and `present` of a tally, and a bound on the domains' numbers."""
    required = tuple(each.key for each in shape.spread)
    nodes = shape.nodes if rule.honours_affinity else None
    tolerations = shape.tolerations if rule.honours_taints else None

    def compute() -> tuple[Ints, Ints, int]:
        counts = sim.alive & every(sim.domains(key) > 0 for key in required)
        if nodes is not None:
            counts &= sim.columns.matching(nodes)[sim.origin]
        if tolerations is not None:
            counts &= sim.columns.tolerated(tolerations)[sim.origin]
            if not tolerates(tolerations, REMOVAL_TAINT):
                counts &= ~sim.leaving
        domains = sim.domains(rule.key)
        counted = domains * counts
        return counted, np.flatnonzero(np.bincount(counted)[1:]) + 1, int(domains.max(initial=0)) + 1

    return sim.of_layout((rule.key, required, nodes, tolerations), compute)


def _occupied(sim: Simulation, pods: Ints, key: str, rows: Ints) -> Mask:
    """Whether each row's domain holds any of these pods."""
    codes = sim.domains(key)
    holds = np.zeros(len(codes) + 1, bool)
    holds[codes[(pods > 0) & sim.alive]] = True
    holds[0] = False
    return holds.take(codes.take(rows))
