"""Resource amounts in the scheduler's units, and what a pod requests."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction

from autoscaler.cluster import wire
from nodegroups import parse_quantity

CPU, MEMORY, PODS = "cpu", "memory", "pods"
GIB = 2**30

Amounts = Mapping[str, int]
"""Millicores for cpu, whole units for the rest."""

# 64 PiB: beyond any machine, and low enough that sums over a node's pods stay within int64.
_CEILING = 2**56

_Exact = dict[str, Fraction]


def rounded(amounts: Mapping[str, Fraction]) -> dict[str, int]:
    whole = ((name, math.ceil(a * 1000 if name == CPU else a)) for name, a in amounts.items())
    return {name: max(0, min(amount, _CEILING)) for name, amount in whole}


def exact(amounts: wire.Amounts) -> _Exact:
    return {name: parse_quantity(str(amount)) for name, amount in amounts.items()}


def is_extended(name: str) -> bool:
    """Whether a device plugin, rather than the kubelet, advertises this resource."""
    return "/" in name and "kubernetes.io/" not in name


def sidecars(spec: wire.PodSpec) -> list[wire.Container]:
    return [container for container in spec.init_containers if container.restart_policy == "Always"]


def pod_requests(spec: wire.PodSpec, status: wire.PodStatus | None) -> dict[str, int]:
    """What the scheduler reserves. `status` is given for a pod on a node, which may be mid-resize."""
    status = status or wire.PodStatus()
    granted = {s.name: s for s in (*status.container_statuses, *status.init_container_statuses)}
    infeasible = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions)

    def held(wanted: _Exact, now: wire.ContainerStatus | wire.PodStatus | None) -> _Exact:
        if now is None or now.resources is None:
            return wanted
        actual = [exact(now.resources.requests), exact(now.allocated_resources)]
        return _largest(actual if infeasible else [wanted, *actual])

    started: _Exact = {}
    peaks = []
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            started = _sum([started, held(_asked(container.resources), granted.get(container.name))])
        else:
            peaks.append(_sum([started, _asked(container.resources)]))
    running = _sum([started, *(held(_asked(c.resources), granted.get(c.name)) for c in spec.containers)])
    total = _largest([running, *peaks])
    if spec.resources:
        # A pod-level limit stands in for a request only where no container has one.
        limits = {name: a for name, a in exact(spec.resources.limits).items() if name not in total}
        whole = held(limits | exact(spec.resources.requests), status)
        named = limits.keys() | spec.resources.requests.keys()
        total |= {
            n: a
            for n, a in whole.items()
            if n in named and (n in (CPU, MEMORY) or n.startswith("hugepages-"))
        }
    return {name: a for name, a in rounded(_sum([total, exact(spec.overhead)])).items() if a > 0}


def _asked(resources: wire.Resources | None) -> _Exact:
    # The API server fills in missing requests from limits on pods, but not on templates.
    return exact(resources.limits | resources.requests) if resources else {}


def _sum(parts: Iterable[_Exact]) -> _Exact:
    total: _Exact = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def _largest(parts: list[_Exact]) -> _Exact:
    return {name: max(p.get(name, Fraction()) for p in parts) for part in parts for name in part}
