"""ResourceQuotas, as far as they bound how many more pods a namespace can have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.resources import CPU, MEMORY, PODS, exact, rounded
from autoscaler.cluster.selectors import Requirement


class _Scope(wire.Wire):
    """One expression of a scope selector."""

    scope_name: str
    operator: str = "Exists"
    values: frozenset[str] = frozenset()


class _Scopes(wire.Wire):
    """A scope selector."""

    match_expressions: tuple[_Scope, ...] = ()


class _Spec(wire.Wire):
    """A ResourceQuota's spec."""

    scopes: tuple[str, ...] = ()
    scope_selector: _Scopes = msgspec.field(default_factory=_Scopes)


class _Status(wire.Wire):
    """A ResourceQuota's status, which is what admission enforces."""

    hard: wire.Amounts = msgspec.field(default_factory=dict)
    used: wire.Amounts = msgspec.field(default_factory=dict)


class WireQuota(wire.Object):
    """A ResourceQuota object."""

    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


@dataclass(frozen=True, slots=True, eq=False)
class ResourceQuota:
    """A ResourceQuota as we keep it."""

    namespace: str
    name: str
    left: Mapping[str, int]
    """By resource, in the units of a pod's requests. What it says of limits is not among them."""
    scopes: tuple[_Scope, ...]


def decode_quota(item: WireQuota) -> ResourceQuota:
    used, left = exact(item.status.used), dict[str, int]()
    for name, hard in exact(item.status.hard).items():
        resource = PODS if name == "count/pods" else name.removeprefix("requests.")
        amount = rounded({resource: hard - used.get(name, 0)})[resource]
        left[resource] = min(amount, left.get(resource, amount))
    scopes = (*map(_Scope, item.spec.scopes), *item.spec.scope_selector.match_expressions)
    return ResourceQuota(item.metadata.namespace, item.metadata.name, left, scopes)


class RemainingQuotas:
    """What the quotas leave for pods that do not exist yet."""

    def __init__(self, quotas: Iterable[ResourceQuota]) -> None:
        self._taken: dict[ResourceQuota, Counter[str]] = defaultdict(Counter)
        self._by_namespace: dict[str, list[ResourceQuota]] = defaultdict(list)
        for quota in quotas:
            self._by_namespace[quota.namespace].append(quota)

    def take(self, pod: Pod, wanted: int, priority_class: str | None = None) -> tuple[int, list[str]]:
        """How many such pods they allow, and the names of those that allow fewer than are wanted.

        If the pod's `priority_class` is not known, no quota of a priority class covers it.
        """
        quotas = self._by_namespace.get(pod.namespace, ())
        quotas = [each for each in quotas if all(_covers(s, pod, priority_class) for s in each.scopes)]
        requests = {**pod.shape.amounts, PODS: 1}
        allows = {each.name: min(self._allows(each, requests), default=wanted) for each in quotas}
        allowed = min([wanted, *allows.values()])
        for quota in quotas:
            self._taken[quota].update({name: amount * allowed for name, amount in requests.items()})
        return allowed, sorted(name for name, pods in allows.items() if pods < wanted)

    def _allows(self, quota: ResourceQuota, requests: Mapping[str, int]) -> Iterator[int]:
        for name in requests.keys() & quota.left.keys():
            yield (quota.left[name] - self._taken[quota][name]) // requests[name]


def _covers(scope: _Scope, pod: Pod, priority_class: str | None) -> bool:
    is_best_effort = pod.shape.amounts.keys().isdisjoint((CPU, MEMORY))
    match scope.scope_name:
        case "PriorityClass" if priority_class is not None:
            return Requirement("", scope.operator, scope.values).admits(priority_class or None)
        case "BestEffort":
            return is_best_effort
        case "NotBestEffort":
            return not is_best_effort
        case "CrossNamespacePodAffinity":
            terms = (*pod.shape.affinity, *pod.shape.anti_affinity)
            return any(term.pods.namespaces != {pod.namespace} for term in terms)
    return scope.scope_name == "NotTerminating"
