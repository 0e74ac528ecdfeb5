"""The groups that a history is played on, if its scenario gives none."""

import math
from collections.abc import Iterator, Sequence

from autoscaler.cluster.resources import GIB
from autoscaler.planning.reasons import count
from autoscaler.sandbox.history.reader import RecordedPod
from autoscaler.sandbox.history.window import peak
from nodegroups import Taint
from nodegroups.testing import GroupSpec

GPU = "nvidia.com/gpu"
# The sizes that the large clouds sell, and beyond them what a scenario allows.
_CORES, _HUGE = (4, 8, 16, 32, 48, 64, 96, 192, 384), (512, 1024)
_GPUS = (1, 2, 4, 8)
_GIB_PER_CORE = (2, 4, 8)
_PODS_PER_NODE = 4
_MANY_NODES, _MOST_NODES = 100, 10_000
# What a node keeps for its system and DaemonSets, so that no pod fits a machine of just its size.
_MARGIN = 1.05
# Made up, as the machines are, and near the large clouds' list prices in dollars an hour.
_CORE_PRICE, _GIB_PRICE, _GPU_PRICE = 0.033, 0.0045, 0.7


def default_groups(pods: Sequence[RecordedPod], boot_time: float) -> list[GroupSpec]:
    """For pods with GPUs and for the rest: a group that suits most, and another if some are too large."""
    groups = []
    for name, with_gpus in (("cpu", False), ("gpu", True)):
        if own := [pod for pod in pods if bool(pod.gpus) == with_gpus]:
            taints = (Taint(GPU, "present", "NoSchedule"),) * with_gpus
            groups += [
                GroupSpec(
                    name + suffix,
                    max_size=_MOST_NODES,
                    cpu=cores,
                    memory_gib=gib,
                    gpus=gpus,
                    taints=taints,
                    boot_time=boot_time,
                    price=round(cores * _CORE_PRICE + gib * _GIB_PRICE + gpus * _GPU_PRICE, 3),
                )
                for suffix, (cores, gib, gpus) in zip(("", "-large"), _machines(own), strict=False)
            ]
    return groups


def describe(groups: Sequence[GroupSpec]) -> str:
    machines = []
    for each in groups:
        gpus = f", {count(each.gpus, 'GPU')}" if each.gpus else ""
        machines.append(
            f"{each.name} ({each.cpu} cores, {each.memory_gib:,} GiB{gpus}, {each.price:.2f} an hour)"
        )
    return (
        f"No group is given, so these were made up to hold the pods: {', '.join(machines)}. "
        "To use your own, name the history in a scenario file."
    )


def _machines(pods: Sequence[RecordedPod]) -> Iterator[tuple[int, int, int]]:
    """Each as its cores, GiB and GPUs."""
    sizes = [(pod.millicores / 1000, pod.memory / GIB, pod.gpus) for pod in pods]
    cores, gib, gpus = (sorted(each)[len(each) // 2] for each in zip(*sizes, strict=True))
    all_cores = peak(pods, [pod.millicores for pod in pods]) / 1000
    all_gib = peak(pods, [pod.memory for pod in pods]) / GIB
    ratio = _at_least(all_gib / (all_cores or 1), _GIB_PER_CORE)
    if gpus:
        all_gpus = peak(pods, [pod.gpus for pod in pods])
        node_gpus = _at_least(max(gpus, all_gpus / _MANY_NODES), _GPUS)
        needed = max(all_cores, all_gib / ratio) / all_gpus * node_gpus * _MARGIN
    else:
        node_gpus = 0
        needed = max(max(cores, gib / ratio) * _PODS_PER_NODE, max(all_cores, all_gib / ratio) / _MANY_NODES)
    usual = (node_cores := _at_least(needed, _CORES)), node_cores * ratio, node_gpus
    yield usual
    if large := [
        (c, m, g) for c, m, g in sizes if c * _MARGIN > usual[0] or m * _MARGIN > usual[1] or g > usual[2]
    ]:
        cores, gib, gpus = map(max, zip(*large, strict=True))
        node_cores = _at_least(
            max(cores * _MARGIN, min(gib * _MARGIN / 8, _CORES[-1]), node_cores), _CORES + _HUGE
        )
        node_gib = node_cores * _at_least(gib * _MARGIN / node_cores, (*_GIB_PER_CORE, 16, 32))
        yield (
            node_cores,
            max(node_gib, math.ceil(gib)),
            gpus and _at_least(max(gpus, node_gpus), (*_GPUS, 16)),
        )


def _at_least(amount: float, choices: Sequence[int]) -> int:
    """The first that is enough, or else the last."""
    return next((each for each in choices if each >= amount), choices[-1])
