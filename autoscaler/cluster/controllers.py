"""ReplicaSets, StatefulSets and Jobs, as far as they say how many pods they want."""

import re
from typing import NamedTuple

import msgspec

from autoscaler.cluster import wire

_ENDED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet", "ReplicaFailure")
_RANGE = re.compile(r"(\d{1,10})(?:-(\d{1,10}))?")  # of indexes, as in `1,3-5`


class _Spec(wire.Replicas):
    """The fields of all three kinds' specs."""

    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    managed_by: str = "kubernetes.io/job-controller"
    pod_management_policy: str = "OrderedReady"


class _Uncounted(wire.Wire):
    """The UIDs of a Job's pods that have ended, and are not in its counts yet."""

    succeeded: tuple[str, ...] = ()


class _Status(wire.Wire):
    """The fields of all three kinds' statuses."""

    replicas: int = 0
    active: int = 0
    succeeded: int = 0
    uncounted_terminated_pods: _Uncounted = msgspec.field(default_factory=_Uncounted)
    failed_indexes: str = ""
    conditions: tuple[wire.Condition, ...] = ()


class WireController(wire.Object):
    """An object that keeps a number of pods."""

    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Controller(NamedTuple):
    """A controller as we keep it."""

    replicas: int
    growing_to: int
    """How many pods it will have, if it says that it has fewer and is creating them all at once; else 0."""


def decode_controller(kind: str, item: WireController) -> Controller:
    spec, status = item.spec, item.status
    wanted = _wanted(kind, spec, status)
    is_growing = wanted > status.replicas + status.active and item.metadata.deletion_timestamp is None
    if is_growing and any(each.type in _ENDED and each.status == "True" for each in status.conditions):
        is_growing = False
    return Controller(spec.replicas, wanted if is_growing else 0)


def _wanted(kind: str, spec: _Spec, status: _Status) -> int:
    if kind != "Job":
        at_once = kind == "ReplicaSet" or (kind == "StatefulSet" and spec.pod_management_policy == "Parallel")
        return spec.replicas if at_once else 0
    if spec.suspend or spec.managed_by != "kubernetes.io/job-controller":
        return 0
    succeeded = status.succeeded + len(status.uncounted_terminated_pods.succeeded)
    if spec.completions is None:  # a work queue starts no more pods once one has succeeded
        return 0 if succeeded else spec.parallelism
    failed = sum(int(last or first) - int(first) + 1 for first, last in _RANGE.findall(status.failed_indexes))
    return min(spec.parallelism, spec.completions - succeeded - failed)
