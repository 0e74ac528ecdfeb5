"""The filters that count other pods by domain: affinity, anti-affinity and spread."""

import numpy as np

from autoscaler.cluster import keys, wire
from autoscaler.cluster.classes import PodClass
from autoscaler.cluster.selectors import matches, tolerates
from autoscaler.cluster.shapes import PodQuery, Spread, Term
from autoscaler.cluster.snapshot import Ints, Mask
from autoscaler.scheduling.columns import every
from autoscaler.scheduling.simulation import Simulation

REMOVAL_TAINT = wire.Taint(keys.HARD_TAINT, effect="NoSchedule")


def selects(sim: Simulation, query: PodQuery, pod_class: PodClass) -> bool:
    namespace = pod_class.namespace
    in_scope = query.covers(namespace, sim.snapshot.namespaces.get(namespace, {}))
    return in_scope and matches(query.selector, pod_class.labels)


def affinity(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    terms = pod_class.shape.affinity
    friends = _count(sim, tuple(term.pods for term in terms))
    labelled, near = np.ones(len(rows), bool), np.ones(len(rows), bool)
    for term in terms:
        labelled &= sim.domains(term.key)[rows] > 0
        near &= _occupied(sim, friends, term.key, rows)
    return labelled if is_first_of_its_kind(sim, pod_class) else near


def is_first_of_its_kind(sim: Simulation, pod_class: PodClass) -> bool:
    """Whether it wants to be near pods like itself and none runs yet, so that it may start anywhere."""
    terms = pod_class.shape.affinity
    if not terms or not all(selects(sim, term.pods, pod_class) for term in terms):
        return False
    holding = (_count(sim, tuple(term.pods for term in terms)) > 0) & sim.alive
    return not any(sim.domains(term.key)[holding].any() for term in terms)


def anti_affinity(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    clear = np.ones(len(rows), bool)
    for term in pod_class.shape.anti_affinity:
        clear &= ~_occupied(sim, _count(sim, (term.pods,)), term.key, rows)
    return clear


def repelled_by(sim: Simulation, pod_class: PodClass) -> list[tuple[Term, list[PodClass]]]:
    """The anti-affinity terms, of any pod, that select this class."""
    return [
        found for found in sim.repellers.matching(pod_class.labels) if selects(sim, found[0].pods, pod_class)
    ]


def others_anti_affinity(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    clear = np.ones(len(rows), bool)
    for term, holders in repelled_by(sim, pod_class):
        clear &= ~_occupied(sim, sim.count(term, holders.copy), term.key, rows)
    return clear


def spread_labels(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    return every(sim.domains(rule.key)[rows] > 0 for rule in pod_class.shape.spread)


def spread(sim: Simulation, pod_class: PodClass, rows: Ints) -> Mask:
    shape = pod_class.shape
    domains = {rule.key: sim.domains(rule.key) for rule in shape.spread}
    labelled = sim.alive & every(codes > 0 for codes in domains.values())
    even = np.ones(len(rows), bool)
    for rule in shape.spread:
        counted = labelled.copy()
        if rule.honours_affinity:
            counted &= sim.columns.matching(shape.nodes)[sim.origin]
        if rule.honours_taints:
            counted &= sim.columns.tolerated(shape.tolerations)[sim.origin]
            if not tolerates(shape.tolerations, REMOVAL_TAINT):
                counted &= ~sim.leaving
        codes = domains[rule.key]
        pods = np.bincount(codes[counted], _peers(sim, rule)[counted], minlength=codes.max() + 1)
        present = np.flatnonzero(np.bincount(codes[counted]))
        least = pods[present].min() if len(present) >= max(rule.min_domains, 1) else 0
        even &= pods[codes[rows]] + matches(rule.pods.selector, pod_class.labels) - least <= rule.max_skew
    return even


def self_limiting_keys(sim: Simulation, pod_class: PodClass) -> tuple[set[str], set[str]]:
    """The topology keys by which its own pods bar one another, and those over which they spread."""
    shape = pod_class.shape
    return (
        {term.key for term in shape.anti_affinity if selects(sim, term.pods, pod_class)},
        {rule.key for rule in shape.spread if rule.pods.selector and selects(sim, rule.pods, pod_class)},
    )


def _count(sim: Simulation, queries: tuple[PodQuery, ...]) -> Ints:
    """The pods that match all of the queries."""

    def classes() -> list[PodClass]:
        candidates = sim.snapshot.classes.selected_by(queries[0].selector)
        return [c for c in candidates if all(selects(sim, query, c) for query in queries)]

    return sim.count(queries, classes)


def _peers(sim: Simulation, rule: Spread) -> Ints:
    def classes() -> list[PodClass]:
        # Unlike everywhere else, an empty selector counts no pod.
        candidates = sim.snapshot.classes.selected_by(rule.pods.selector) if rule.pods.selector else []
        return [c for c in candidates if c.namespace in rule.pods.namespaces and not c.terminating]

    return sim.count(("spread", rule.pods), classes)


def _occupied(sim: Simulation, pods: Ints, key: str, rows: Ints) -> Mask:
    """Whether each row's domain holds any of these pods."""
    codes = sim.domains(key)
    holds = np.zeros(len(codes) + 1, bool)
    holds[codes[(pods > 0) & sim.alive]] = True
    holds[0] = False
    return holds[codes[rows]]
