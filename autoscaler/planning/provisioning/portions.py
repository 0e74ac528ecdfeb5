"""Divides the pending pods into portions that are bought for one after another."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.shapes import Shape
from autoscaler.planning import reasons
from autoscaler.planning.model import Situation
from autoscaler.planning.provisioning.expanders import deciding
from autoscaler.scheduling.packing import Batch

# What one plan can buy for within a few seconds.
_SLICE_BATCHES, _SLICE_PODS_SOLVED = 1000, 30_000
# First fit on one group wastes a third and more of a large, mixed burst's nodes.
_BURST_BATCHES, _BURST_PODS = 5, 500
# Pods whose terms each read their own label are compared with one another, at the square of their number.
_MOST_SETS_OF_TERMS = 50


def past_their_owners_limit(pods: Iterable[Pod]) -> dict[str, reasons.Reason]:
    """By key, the pods that wait until older ones of the same owner have nodes."""
    taken: dict[tuple[str, str, str], set[Shape]] = defaultdict(set)
    what = f"waits behind {_MOST_SETS_OF_TERMS} pods of its owner that each have terms of their own"
    past: dict[str, reasons.Reason] = {}
    with_terms = (pod for pod in pods if pod.shape.anti_affinity or pod.shape.affinity or pod.shape.spread)
    for pod in sorted(with_terms, key=attrgetter("created", "key")):
        if len(shapes := taken[pod.owner]) < _MOST_SETS_OF_TERMS:
            shapes.add(pod.shape)
        elif pod.shape not in shapes:
            past[pod.key] = reasons.NotSimulated(pod.key, what)
    return past


def is_for_solver(situation: Situation, pending: list[Batch]) -> bool:
    """Whether the whole fleet is solved for, instead of choosing one group after another."""
    expander = deciding(situation.settings.scale_up.expander)
    burst = len(pending) >= _BURST_BATCHES and sum(len(batch.pods) for batch in pending) >= _BURST_PODS
    return expander == "price" or (expander == "least-waste" and burst)


def take_slice(situation: Situation, pending: list[Batch]) -> tuple[list[Batch], list[Pod]]:
    """What this plan buys for, and the pods that are left to the next.

    It takes the most urgent, and of those a random mix, so that hopeless pods hold up no others.
    """
    later: list[Pod] = []
    if len(pending) > _SLICE_BATCHES:
        drawn = sorted(pending, key=lambda batch: (-batch.demand.shape.priority, situation.random.random()))
        later += (pod for batch in drawn[_SLICE_BATCHES:] for pod in batch.pods)
        pending = drawn[:_SLICE_BATCHES]
    if not (is_for_solver(situation, pending) or situation.settings.config.has_patterns):
        return pending, later
    room = _SLICE_PODS_SOLVED
    for tier in by_priority(pending):
        pods = sum(len(batch.pods) for batch in tier)
        if pods > room:
            for batch in tier:
                kept = max(1, len(batch.pods) * room // pods)
                later += batch.pods[kept:]
                batch.pods = batch.pods[:kept]
        room = max(room - pods, _SLICE_PODS_SOLVED // 10)
    return pending, later


def by_priority(pending: list[Batch]) -> list[list[Batch]]:
    """They must be in order of priority already."""
    return [list(tier) for _, tier in groupby(pending, lambda batch: batch.demand.shape.priority)]
