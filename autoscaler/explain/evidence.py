"""A cluster as read once, from its API server or from a dump, and what must be assumed of the rest."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.daemon_sets import DaemonSet
from autoscaler.cluster.devices.kinds import DEVICE_KINDS
from autoscaler.cluster.dumps import Manifest, load_manifests
from autoscaler.cluster.karpenter import NODE_POOL
from autoscaler.cluster.karpenter_kinds import KARPENTER_KINDS
from autoscaler.cluster.kind import Kind, Stub
from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import CONTROLLER_KINDS, Snapshot
from nodegroups import BadConfiguration, Denied
from nodegroups.kube import Client, NotFound

_ALSO_LISTED = {
    "Deployment": "/apis/apps/v1/deployments",
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
}
_FOR_CLAIMS = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass")


@dataclass
class Evidence:
    """A cluster as read once, with its time and what had to be assumed."""

    snapshot: Snapshot
    now: float
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _Heartbeat(wire.Wire):
    """When a node's condition was last reported."""

    last_heartbeat_time: datetime | None = None


class _Conditions(wire.Wire):
    """A node's status, with only its heartbeats."""

    conditions: tuple[_Heartbeat, ...] = ()


class _Node(wire.Wire):
    status: _Conditions = msgspec.field(default_factory=_Conditions)


def from_dump(manifests: Sequence[Manifest], namespace: str, now: float, *, ranked: bool) -> Evidence:
    """`ranked` says whether the priority expander is in use."""
    snapshot = Snapshot()
    warnings: list[str] = []
    missing = KINDS.keys() - load_manifests(snapshot, manifests, namespace, warnings)
    evidence = Evidence(snapshot, _dumped_at(manifests, snapshot) or now, warnings=warnings)
    evidence.assumptions += (
        f"The dump has no {kinds}, so {effect}." for kinds, effect in _make_up_for(missing, snapshot, ranked)
    )
    return evidence


def from_cluster(
    client: Client, namespace: str, now: float, *, ranked: bool, karpenter: bool = False
) -> Evidence:
    """It only lists, so a role that may only view is enough.

    Without `karpenter`, NodePools are listed only to say that they are not read.
    """
    evidence, missing = Evidence(Snapshot(), now), set()
    for kind in KINDS.values():
        if not karpenter and kind in KARPENTER_KINDS and kind.name != NODE_POOL:
            continue
        try:
            items = client.items(kind.path.format(namespace=namespace), msgspec.Raw, params=kind.params)
        except (Denied, NotFound):
            if kind.name in ("Pod", "Node"):
                raise
            missing.add(kind.name)
        else:
            evidence.warnings += filter(None, [_store(evidence.snapshot, kind, item) for item in items])
    evidence.snapshot.unread = frozenset(name for name in missing if KINDS[name].optional)
    evidence.snapshot.settle()
    evidence.assumptions += (
        f"You may not list {kinds}, so {effect}."
        for kinds, effect in _make_up_for(missing, evidence.snapshot, ranked)
    )
    return evidence


def also_listed(client: Client) -> list[Manifest]:
    """The kinds that the loop does not watch, as far as they may be read."""
    manifests = []
    for kind, path in _ALSO_LISTED.items():
        try:
            items = client.items(path, msgspec.Raw)
        except (Denied, NotFound):
            continue
        for item in items:
            meta = Stub.salvage(item).metadata
            manifests.append(Manifest(client.server, path, kind, "", meta.namespace, meta.name, item))
    return manifests


def _store(snapshot: Snapshot, kind: Kind, raw: msgspec.Raw) -> str | None:
    """As in the loop, what cannot be read gets a cautious stand-in. Returns the warning for that."""
    key, value, warning = kind.read(raw)
    kind.store(snapshot, key, value)
    return warning


def _dumped_at(manifests: Sequence[Manifest], snapshot: Snapshot) -> float | None:
    """A node that was starting in yesterday's dump must not count as broken today."""
    nodes = []
    for each in manifests:
        if each.kind == "Node" and each.built_in:
            with suppress(BadConfiguration):  # an odd time costs only this node's say
                nodes.append(each.decode(_Node))
    beats = [wire.seconds(c.last_heartbeat_time) or 0 for node in nodes for c in node.status.conditions]
    if not any(beats):
        return None
    return max(
        *beats,
        *(each.created for each in snapshot.pods.values()),
        *(n.created for n in snapshot.nodes.values() if math.isfinite(n.created)),
    )


def _make_up_for(missing: set[str], snapshot: Snapshot, ranked: bool) -> Iterator[tuple[str, str]]:
    """Fills in what pods tell of the missing kinds. Yields those that matter, each with the effect."""
    pods = list(snapshot.pods.values())
    if "Node" in missing:
        yield "Nodes", "the cluster is taken to have none"
    if "Pod" in missing:
        yield "Pods", "every node looks empty"
    if "PodDisruptionBudget" in missing and pods:
        yield "PodDisruptionBudgets", "no budget holds a pod back"
    if kinds := _assume_controllers([kind for kind in CONTROLLER_KINDS if kind in missing], pods, snapshot):
        yield _plural(kinds), "the controllers that pods name are taken to exist"
    if "DaemonSet" in missing and _assume_daemon_sets(pods, snapshot):
        yield "DaemonSets", "each is made out from one of its pods, without its node affinity"
    if any(pod.claims for pod in pods):
        if kinds := [kind for kind in _FOR_CLAIMS if kind in missing]:
            yield _plural(kinds), "a pod whose volume depends on one can neither move nor get a new node"
        if "CSINode" in missing:
            yield "CSINodes", "a node takes any number of volumes"
    if snapshot.with_devices and (kinds := [kind.name for kind in DEVICE_KINDS if kind.name in missing]):
        yield _plural(kinds), "a pod whose resource claim depends on one can neither move nor get a new node"
    terms = (term for each in snapshot.classes for term in (*each.shape.affinity, *each.shape.anti_affinity))
    if "Namespace" in missing and any(term.pods.namespace_selector for term in terms):
        yield "Namespaces", "they are taken to have no labels"
    if "ConfigMap" in missing and ranked:
        yield "ConfigMaps of the autoscaler's namespace", "the priority expander has no priorities"


def _plural(kinds: Sequence[str]) -> str:
    return " or ".join(f"{kind}es" if kind.endswith("s") else f"{kind}s" for kind in kinds)


def _assume_controllers(kinds: Sequence[str], pods: Sequence[Pod], snapshot: Snapshot) -> list[str]:
    owned = Counter(
        (pod.traits.owner_kind, f"{pod.namespace}/{pod.traits.owner_name}")
        for pod in pods
        if pod.traits.owner_kind in kinds
    )
    for (kind, key), replicas in owned.items():
        snapshot.replicas[kind][key] = replicas
    return [kind for kind in kinds if snapshot.replicas[kind]]


def _assume_daemon_sets(pods: Sequence[Pod], snapshot: Snapshot) -> bool:
    samples = {
        f"{pod.namespace}/{pod.traits.owner_name}": pod
        for pod in pods
        if pod.traits.owner_kind == "DaemonSet" and pod.node
    }
    for key, pod in samples.items():
        template = Pod(
            key=key, namespace=pod.namespace, labels=pod.labels, shape=pod.shape, traits=pod.traits
        )
        snapshot.set_daemon_set(key, DaemonSet(template))
    snapshot.settle()
    return bool(samples)
