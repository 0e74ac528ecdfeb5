"""Looks for another Cluster Autoscaler, or Karpenter, which would scale the same cluster."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import msgspec

from autoscaler.cluster import keys, wire
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.doctor.report import some_of
from autoscaler.explain.deployments import Deployment
from autoscaler.live.options import Election, Options
from nodegroups import Check, Denied, Verdict
from nodegroups.kube import Client, NotFound

T = TypeVar("T")

_COORDINATION = "/apis/coordination.k8s.io/v1"
# The Cluster Autoscaler holds a Lease under its bare hostname, and Karpenter adds a whole UUID.
_OUR_IDENTITY = re.compile(r".+_[0-9a-f]{8}")
_OUR_NAME = "nodegroups"  # as a field manager, and in an image's name
_KARPENTER_IMAGE = re.compile(r"(^|/)karpenter[^/:@]*(/controller)?([:@][^/]*)?$")
_KARPENTER_TAINTS = ("karpenter.sh/disrupted", "karpenter.sh/disruption")
_CLOCK_SKEW = 60
_STATUS_TIME, _TAINT_TIME = 300, 1200
_STOP_THEIRS = "Scale it to zero before you start this one, or run this one with --dry-run."
_STOP_KARPENTER = "Stop Karpenter, or see to it that no pod fits both its NodePools and these groups."


class _LeaseSpec(wire.Wire):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    renew_time: datetime | None = None


class _Lease(wire.Object):
    spec: _LeaseSpec = msgspec.field(default_factory=_LeaseSpec)


class _Manager(wire.Wire):
    """An entry of `managedFields`: who wrote which fields."""

    manager: str = ""
    fields_v1: dict[str, Any] = msgspec.field(default_factory=dict)


class _StatusMeta(wire.Meta):
    managed_fields: tuple[_Manager, ...] = ()


class _Status(wire.Wire):
    """A status ConfigMap."""

    metadata: _StatusMeta


class _Leader(NamedTuple):
    """An autoscaler that is renewing a Lease."""

    lease: str
    holder: str
    has_our_lease: bool
    """Whether `run` would stand by for it."""

    @property
    def is_ours(self) -> bool:
        return bool(_OUR_IDENTITY.fullmatch(self.holder))


def check_controllers(client: Client, snapshot: Snapshot, options: Options, now: float) -> Iterator[Check]:
    leaders, has_all = _leaders(client, options, now)
    not_listed = Verdict.NOT_CHECKED, "only the Lease of these flags may be read"
    found = {
        "Leases": [
            *(_judge_leader(each, options) for each in leaders),
            *([] if has_all else [Check("other Leases", *not_listed)]),
        ],
        "status ConfigMaps": list(_check_statuses(client, options, leaders, now)),
        "Deployments": list(_check_deployments(client, leaders)),
        "taints": list(_check_taints(snapshot, now)),
    }
    for subject, checks in found.items():
        for check in checks or [Check(subject, Verdict.PASSED, "none is another autoscaler's")]:
            if options.dry_run and check.remedy:
                yield Check(check.subject, Verdict.PASSED, f"{check.found}; a dry run may go beside it")
            else:
                yield check


def _list(client: Client, path: str, into: type[T], selector: str = "") -> list[T] | None:
    """None if it may not be listed."""
    with suppress(Denied, NotFound):
        return client.items(path, into, params={"fieldSelector": selector} if selector else None)
    return None


def _leaders(client: Client, options: Options, now: float) -> tuple[list[_Leader], bool]:
    """Also returns whether all Leases could be read."""
    name = (options.election or Election()).name
    listed = _list(client, f"{_COORDINATION}/leases", _Lease, "metadata.namespace!=kube-node-lease")
    leases = listed or []
    if listed is None:
        with suppress(Denied, NotFound):
            leases = [client.get(f"{_COORDINATION}/namespaces/{options.namespace}/leases/{name}", _Lease)]
    leaders = []
    for lease in leases:
        meta, spec = lease.metadata, lease.spec
        is_named = meta.name in (name, options.karpenter_lease) or re.search(
            r"cluster-autoscaler(?!-operator)|karpenter", meta.name
        )
        ends = (wire.seconds(spec.renew_time) or 0) + spec.lease_duration_seconds + _CLOCK_SKEW
        if is_named and spec.holder_identity and now < ends:
            has_ours = (meta.namespace, meta.name) == (options.namespace, name) and bool(options.election)
            leaders.append(_Leader(f"{meta.namespace}/{meta.name}", spec.holder_identity, has_ours))
    return leaders, listed is not None


def _judge_leader(leader: _Leader, options: Options) -> Check:
    subject = f"Lease {leader.lease}"
    if leader.is_ours and leader.has_our_lease:
        return Check(subject, Verdict.PASSED, f"this autoscaler is running, as {leader.holder}")
    if leader.is_ours:
        found = f"this autoscaler is running as {leader.holder}, and one with these flags would act beside it"
        return Check(subject, Verdict.WARNING, found, "Use the same --namespace and leader election as it.")
    if leader.lease.partition("/")[2] == options.karpenter_lease:
        found = f"Karpenter is running as {leader.holder}, so this one would only stand by"
        return Check(subject, Verdict.WARNING, found, "Scale it to zero when this one is to take over.")
    if "karpenter" in leader.lease.partition("/")[2]:
        found = f"Karpenter is running as {leader.holder}, and buys nodes for the same pending pods"
        return Check(subject, Verdict.FAILED, found, _STOP_KARPENTER)
    found = f"a Cluster Autoscaler is running as {leader.holder}"
    if leader.has_our_lease:
        remedy = "Scale it to zero when this one is to take over."
        return Check(subject, Verdict.WARNING, f"{found}, so this one would only stand by", remedy)
    return Check(subject, Verdict.FAILED, f"{found}, and both would act", _STOP_THEIRS)


def _check_statuses(
    client: Client, options: Options, leaders: Sequence[_Leader], now: float
) -> Iterator[Check]:
    """It is the only trace of one that a cloud runs for its customer, or that elects no leader."""
    explained = {leader.lease.partition("/")[0] for leader in leaders if not leader.is_ours}
    for name in dict.fromkeys([options.status_config_map_name, Options.status_config_map_name]):
        found = _list(client, "/api/v1/configmaps", _Status, f"metadata.name={name}")
        if found is None:
            yield Check(
                f"ConfigMap {name} in other namespaces", Verdict.NOT_CHECKED, "they may not be listed"
            )
            path = f"/api/v1/namespaces/{options.namespace}/configmaps"
            found = _list(client, path, _Status, f"metadata.name={name}")
        for meta in (status.metadata for status in found or ()):
            writers = {
                each.manager for each in meta.managed_fields if "f:status" in each.fields_v1.get("f:data", ())
            }
            is_ours = _OUR_NAME in writers if writers else any(leader.is_ours for leader in leaders)
            if now - _last_updated(meta) < _STATUS_TIME and not is_ours and meta.namespace not in explained:
                remedy = f"{_STOP_THEIRS} If the cloud runs it, turn its autoscaling off for this cluster."
                written = "a Cluster Autoscaler has written it in the last 5m"
                yield Check(f"ConfigMap {meta.namespace}/{name}", Verdict.FAILED, written, remedy)


def _last_updated(meta: wire.Meta) -> float:
    """From Go's form, as in `2026-01-01 12:00:00.5 +0000 UTC`; 0 if it is in no such form."""
    words = meta.annotations.get(f"{keys.CA}last-updated", "").split()
    with suppress(ValueError, IndexError):
        return datetime.fromisoformat(f"{words[0]}T{words[1]}{words[2]}").timestamp()
    return 0


def _check_deployments(client: Client, leaders: Sequence[_Leader]) -> Iterator[Check]:
    kind, found = "Deployment", _list(client, "/apis/apps/v1/deployments", Deployment)
    if found is None:  # the autoscaler's role may list only these
        kind, found = "ReplicaSet", _list(client, "/apis/apps/v1/replicasets", Deployment)
    if found is None:
        yield Check("Deployments", Verdict.NOT_CHECKED, "they may not be listed")
    for deployment in found or ():
        meta, containers = deployment.metadata, deployment.containers
        # A leader's pod is named after its Deployment, and has been judged by its Lease.
        pod = re.compile(rf"{re.escape(meta.name)}(-[a-z0-9]+){{1,2}}(_.*)?")
        has_lease = any(pod.fullmatch(leader.holder) for leader in leaders)
        if deployment.is_scaled_to_zero or has_lease or any(_OUR_NAME in each.image for each in containers):
            continue
        subject = f"{kind} {meta.namespace}/{meta.name}"
        if any(each.cluster_autoscaler_words() is not None for each in containers):
            remedy = "Scale it to zero, unless it scales another cluster."
            yield Check(subject, Verdict.WARNING, "it runs a Cluster Autoscaler", remedy)
        elif any(_KARPENTER_IMAGE.search(each.image) for each in containers):
            yield Check(subject, Verdict.WARNING, "it runs Karpenter", _STOP_KARPENTER)


def _check_taints(snapshot: Snapshot, now: float) -> Iterator[Check]:
    nodes = snapshot.nodes.values()
    tainted = (node for node in nodes if node.hard_tainted and now - node.hard_tainted < _TAINT_TIME)
    if names := [node.name for node in tainted if node.removal is None]:
        found = f"a Cluster Autoscaler began to remove {some_of(names)} in the last 20m"
        yield Check(f"taint {keys.HARD_TAINT}", Verdict.WARNING, found, _STOP_THEIRS)
    if names := [node.name for node in nodes if any(taint.key in _KARPENTER_TAINTS for taint in node.taints)]:
        found = f"Karpenter is removing {some_of(names)}"
        yield Check(f"taint {_KARPENTER_TAINTS[0]}", Verdict.WARNING, found, _STOP_KARPENTER)
