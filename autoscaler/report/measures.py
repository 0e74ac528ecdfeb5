"""Reads a report's amounts off a snapshot."""

from collections.abc import Callable

from autoscaler.cluster.resources import CPU, GIB, MEMORY, Amounts
from autoscaler.cluster.snapshot import Ints, Snapshot
from autoscaler.report.content import NodeFill, Size


def _size_of(amounts: Amounts) -> Size:
    gpus = sum(amount for name, amount in amounts.items() if name.endswith("/gpu"))
    return Size(amounts.get(CPU, 0) / 1000, amounts.get(MEMORY, 0) / GIB, gpus)


def demand(snapshot: Snapshot) -> Size:
    waiting = sum(snapshot.demand(pod.shape) for pod in snapshot.unbound.values())
    return _size(snapshot, snapshot.requested.sum(axis=0) + waiting)


def capacity(snapshot: Snapshot) -> Size:
    # A snapshot has no column for GPUs while no pod asks for one.
    gpus = sum(node.allocatable.get(node.gpu_resource or "", 0) for node in snapshot.nodes.values())
    return _size(snapshot, snapshot.allocatable.sum(axis=0))._replace(gpus=gpus)


def fills(snapshot: Snapshot, group_of: Callable[[str], str]) -> list[NodeFill]:
    """`group_of` is given a node's name."""
    return [
        NodeFill(
            name=name,
            group=group_of(name),
            requested=_size(snapshot, snapshot.requested[snapshot.rows[name]]),
            offered=_size_of(node.allocatable),
            pods=len(snapshot.pods_by_row[snapshot.rows[name]]),
        )
        for name, node in snapshot.nodes.items()
    ]


def _size(snapshot: Snapshot, vector: Ints) -> Size:
    return _size_of(dict(zip(snapshot.resources, vector.tolist(), strict=True)))
