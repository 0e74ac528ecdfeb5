"""What the scheduler reads of a pod's spec. Pods that agree on it share one `Shape`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.complexity import (
    TOLERATIONS,
    Part,
    Rule,
    enforced_spread,
    excesses,
    own_label_keys,
    required_nodes,
    required_terms,
    volume_excess,
)
from autoscaler.cluster.resources import CPU, MEMORY, PODS, pod_requests, sidecars
from autoscaler.cluster.selectors import (
    ANY_NODE,
    EVERYTHING,
    NodeSelector,
    Selector,
    equal_to,
    label_selector,
    matches,
    node_selector,
)

EVERY_PLACE = (PODS, 2**20)
"""The request of a pod that is taken to fill its node."""
_ANY_ADDRESS = "0.0.0.0"
# What the scheduler reads of a bound pod when it places others.
_BEARING_ON_OTHERS = {Part.RESOURCES, Part.VOLUMES, Part.ANTI_AFFINITY}


class PodQuery(NamedTuple):
    """A set of pods: those that match `selector`, in a listed or a selected namespace."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    def covers(self, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        return namespace in self.namespaces or (
            self.namespace_selector is not None and matches(self.namespace_selector, namespace_labels)
        )


class Term(NamedTuple):
    """A required pod affinity or anti-affinity term."""

    pods: PodQuery
    key: str


class Spread(NamedTuple):
    """A topology spread constraint that the scheduler enforces."""

    pods: PodQuery
    key: str
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool


class HostPort(NamedTuple):
    """A port that a pod binds on its node."""

    port: int
    protocol: str
    ip: str


class UnreadTerms(NamedTuple):
    """All that is kept of anti-affinity terms past a limit: the pods and topology keys that they may name."""

    pods: PodQuery
    keys: frozenset[str]


@dataclass(frozen=True)
class Shape:
    """All that the scheduler reads of a pod's spec, shared by the pods that agree on it."""

    requests: tuple[tuple[str, int], ...] = ()
    nodes: NodeSelector = ANY_NODE
    tolerations: frozenset[wire.Toleration] = frozenset()
    ports: frozenset[HostPort] = frozenset()
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    spread: tuple[Spread, ...] = ()
    features: frozenset[str] = frozenset()
    claim_templates: tuple[str, ...] = ()
    """For each of its resource claims, the template's name; empty for one that is named itself."""
    priority: int = 0
    preempts: bool = True
    gated: bool = False
    is_headroom: bool = False  # whether it is that of a CapacityBuffer's virtual pods
    unsimulated: str = ""
    """What it has that we cannot simulate, as a clause."""
    unread_anti_affinity: UnreadTerms | None = None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(getattr(self, each.name) for each in fields(self)))

    @cached_property
    def label_keys(self) -> frozenset[str]:
        """The keys of other pods' labels that it reads."""
        rules: tuple[Term | Spread, ...] = (*self.affinity, *self.anti_affinity, *self.spread)
        return frozenset(requirement.key for rule in rules for requirement in rule.pods.selector)

    @cached_property
    def topology_keys(self) -> frozenset[str]:
        """The node labels by which its rules group nodes."""
        rules: tuple[Term | Spread, ...] = (*self.affinity, *self.anti_affinity, *self.spread)
        unread = self.unread_anti_affinity.keys if self.unread_anti_affinity else frozenset()
        return unread.union(rule.key for rule in rules)

    @cached_property
    def amounts(self) -> Mapping[str, int]:
        return dict(self.requests)

    @cached_property
    def avoided(self) -> Mapping[str, frozenset[PodQuery]]:
        """Its anti-affinity terms, by topology key."""
        keys = dict.fromkeys(term.key for term in self.anti_affinity)
        return {key: frozenset(term.pods for term in self.anti_affinity if term.key == key) for key in keys}

    def shares_a_port(self, other: "Shape") -> bool:
        """Whether the two bind a host port that only one pod of a node can have."""
        fewer, more = sorted((self._addresses, other._addresses), key=len)
        return any(
            _ANY_ADDRESS in ips or _ANY_ADDRESS in more[port] or not ips.isdisjoint(more[port])
            for port, ips in fewer.items()
            if port in more
        )

    @cached_property
    def _addresses(self) -> Mapping[tuple[int, str], set[str]]:
        found: dict[tuple[int, str], set[str]] = {}
        for port, protocol, ip in self.ports:
            found.setdefault((port, protocol), set()).add(ip)
        return found


_shapes: WeakValueDictionary[bytes | int, Shape] = WeakValueDictionary()
_encode = msgspec.msgpack.Encoder().encode


def shape_of(pod: wire.Pod, *, daemon: bool) -> Shape:
    """Built once for all pods of a workload: the rest find it by the bytes of their spec."""
    spec = msgspec.structs.replace(pod.spec, node_name="", volumes=())
    if spec.resource_claims:  # the claims that it names are its own, as its volumes are
        spec.resource_claims = tuple(
            wire.PodClaim("", None, each.resource_claim_template_name) for each in spec.resource_claims
        )
    if daemon and pod.spec.node_name and spec.affinity:  # it pins each pod to its node, which it never leaves
        spec.affinity = msgspec.structs.replace(spec.affinity, node_affinity=None)
    status = _resize_status(pod.status) if pod.spec.node_name else None
    keys = [key for rule in _rules(spec) for key in own_label_keys(rule)]
    labels = {key: pod.metadata.labels[key] for key in keys if key in pod.metadata.labels}
    volumes = volume_excess(pod.spec.volumes)
    fingerprint = _encode((spec, status, pod.metadata.namespace, labels, volumes, daemon))
    if (shape := _shapes.get(fingerprint)) is None:
        past = excesses(spec) | ({Part.VOLUMES: volumes} if volumes else {})
        shape = _build(spec, status, pod.metadata.namespace, labels, past)
        # A DaemonSet's pods would fill every node, and then no purchase would ever be enough.
        if pod.spec.node_name and not daemon and past.keys() & _BEARING_ON_OTHERS:
            shape = replace(shape, requests=(*shape.requests, EVERY_PLACE))
        # Equal shapes are one object, as large ones are slow to compare.
        known = _shapes.setdefault(hash(shape), shape)
        shape = _shapes[fingerprint] = known if known == shape else shape
    return shape


def _resize_status(status: wire.PodStatus) -> wire.PodStatus:
    conditions = tuple([c for c in status.conditions if c.type == "PodResizePending"])
    return msgspec.structs.replace(
        status,
        phase="",
        conditions=conditions,
        start_time=None,
        resource_claim_statuses=(),
        extended_resource_claim_status=None,
    )


def _rules(spec: wire.PodSpec) -> tuple[Rule, ...]:
    if spec.affinity is None:
        return spec.topology_spread_constraints
    near, apart = required_terms(spec.affinity.pod_affinity), required_terms(spec.affinity.pod_anti_affinity)
    return (*spec.topology_spread_constraints, *near, *apart)


def _build(
    spec: wire.PodSpec,
    status: wire.PodStatus | None,
    namespace: str,
    labels: Mapping[str, str],
    past: Mapping[Part, str],
) -> Shape:
    """Without the parts that are `past` a limit."""

    def selector_of(rule: Rule) -> Selector:
        # The API server has merged a pod's own labels in already, as they were then. Not so in a template.
        selector = label_selector(rule.label_selector)
        merged = {(requirement.key, requirement.operator) for requirement in selector}
        for key in labels.keys() & own_label_keys(rule):
            operator = "In" if key in rule.match_label_keys else "NotIn"
            if isinstance(rule, wire.Spread) or (key, operator) not in merged:
                selector |= equal_to({key: labels[key]}, operator)
        return selector

    def term(t: wire.PodAffinityTerm) -> Term:
        if t.namespace_selector is None:
            return Term(PodQuery(selector_of(t), frozenset(t.namespaces or [namespace])), t.topology_key)
        pods = PodQuery(selector_of(t), frozenset(t.namespaces), label_selector(t.namespace_selector))
        return Term(pods, t.topology_key)

    def spread(s: wire.Spread) -> Spread:
        pods = PodQuery(selector_of(s), frozenset({namespace}))
        policies = s.node_affinity_policy == "Honor", s.node_taints_policy == "Honor"
        return Spread(pods, s.topology_key, s.max_skew, s.min_domains, *policies)

    affinity = spec.affinity or wire.Affinity()
    near, apart = required_terms(affinity.pod_affinity), required_terms(affinity.pod_anti_affinity)
    names = (CPU, MEMORY) if Part.RESOURCES in past else None
    # It is not known to run anywhere, so a DaemonSet like this is charged to no new node.
    is_nowhere = Part.RESOURCES in past or Part.NODE_AFFINITY in past
    choices = () if is_nowhere else node_selector(required_nodes(spec))
    claims = () if Part.DEVICES in past else spec.resource_claims
    return Shape(
        requests=tuple(sorted(pod_requests(spec, status, names).items())),
        nodes=frozenset(choice | equal_to(spec.node_selector) for choice in choices),
        tolerations=frozenset(spec.tolerations[:TOLERATIONS]),
        ports=_host_ports(spec),
        affinity=() if Part.AFFINITY in past else tuple(map(term, near)),
        anti_affinity=() if Part.ANTI_AFFINITY in past else tuple(map(term, apart)),
        spread=() if Part.SPREAD in past else tuple(map(spread, enforced_spread(spec))),
        features=_features(spec),
        claim_templates=tuple(each.resource_claim_template_name or "" for each in claims),
        priority=spec.priority,
        preempts=spec.preemption_policy != "Never",
        gated=bool(spec.scheduling_gates),
        unsimulated=" and ".join(past.values()),
        unread_anti_affinity=_unread(apart, namespace) if Part.ANTI_AFFINITY in past else None,
    )


def _unread(terms: Sequence[wire.PodAffinityTerm], namespace: str) -> UnreadTerms:
    named = frozenset(name for term in terms for name in term.namespaces or [namespace])
    selects = any(term.namespace_selector is not None for term in terms)
    pods = PodQuery(EVERYTHING, named, EVERYTHING if selects else None)
    return UnreadTerms(pods, frozenset(term.topology_key for term in terms))


def _host_ports(spec: wire.PodSpec) -> frozenset[HostPort]:
    return frozenset(
        HostPort(number, port.protocol or "TCP", port.host_ip or _ANY_ADDRESS)
        for container in (*spec.containers, *sidecars(spec))
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0)) > 0
    )


def _features(spec: wire.PodSpec) -> frozenset[str]:
    rules = [rule for c in (*spec.containers, *spec.init_containers) for rule in c.restart_policy_rules]
    needs = {
        "RestartAllContainersOnContainerExits": any(rule.action == "RestartAllContainers" for rule in rules),
        "UserNamespacesHostNetworkSupport": spec.host_network and not spec.host_users,
    }
    return frozenset(name for name, needed in needs.items() if needed)
