"""Checks of the cluster's API: the namespace, and each endpoint and permission that `run` uses."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from autoscaler.cluster.kind import Kind
from autoscaler.cluster.kinds import DEPLOYMENT, KINDS
from autoscaler.cluster.pod_group_kinds import POD_GROUP_KINDS
from autoscaler.control.state import STATE_CONFIG_MAP
from autoscaler.live.options import Options
from autoscaler.live.watches import kinds_to_watch
from autoscaler.planning.settings import Settings, all_lifecycles
from nodegroups import Check, Denied, Verdict, check_access
from nodegroups.kube import Client, NotFound

_LEASES = "leases.coordination.k8s.io"
_BUFFERS = "capacitybuffers.autoscaling.x-k8s.io"
_SCALABLES = (
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "jobs.batch",
    "replicationcontrollers",
)
_NO_SUCCESSOR_FIRST = "no successor starts first"


class Permission(NamedTuple):
    """The arguments of `check_access`."""

    verbs: Sequence[str]
    resource: str
    without: str
    namespace: str = ""
    name: str = ""
    optional: bool = False

    def check(self, client: Client) -> Check:
        return check_access(client, **self._asdict())


def permissions(options: Options, settings: Settings) -> Iterator[Permission]:
    """All that `run` uses with these flags."""
    yield from (_to_watch(kind, options.namespace) for kind in kinds_to_watch(settings))
    if settings.headroom.capacity_buffer_controller_enabled:
        yield from (Permission(("get",), each, "no CapacityBuffer can follow one") for each in _SCALABLES)
        yield Permission(("get",), "*.*/scale", "no CapacityBuffer can follow a custom kind", optional=True)
    if options.dry_run:
        return
    yield from _to_write_buffers(settings)
    yield Permission(("get", "update"), "nodes", "no node can be tainted, or put back in service")
    yield from _to_take_over(options, settings)
    if settings.scale_down.scale_down_enabled:
        yield Permission(("create",), "pods/eviction", "no node can be drained")
        yield Permission(("get",), "pods", "a drain fails when a PodDisruptionBudget is contended")
        if settings.consolidation.optimize:
            yield Permission(("patch",), "pods", "scale-in is not steered", optional=True)
        if DEPLOYMENT in kinds_to_watch(settings):
            yield Permission(("patch",), "deployments.apps", _NO_SUCCESSOR_FIRST)
        if any(each.termination_grace_period for each in all_lifecycles(settings)):
            yield Permission(("delete",), "pods", "terminationGracePeriod ends no drain")
    if settings.requests.enable_provisioning_requests:
        requests, unanswered = "provisioningrequests.autoscaling.x-k8s.io", "no request is answered"
        yield Permission(("get",), requests, unanswered)
        yield Permission(("update",), f"{requests}/status", unanswered)
        yield Permission(("delete",), requests, "old ones are not deleted", optional=True)
    if settings.limits.capacity_quotas_enabled:
        stale = "the status of a CapacityQuota is not kept"
        yield Permission(("get",), "capacityquotas.autoscaling.x-k8s.io", stale)
        yield Permission(("update",), "capacityquotas.autoscaling.x-k8s.io/status", stale)
    if settings.scale_up.nominate_pods:
        yield Permission(("update",), "pods/status", "no pod is nominated for its node", optional=True)
    yield Permission(("create", "patch"), "events", "no event is recorded", optional=True)

    namespace = options.namespace
    if options.election:
        yield Permission(("create",), _LEASES, "no replica leads unless its Lease exists", namespace)
        yield Permission(("get", "update"), _LEASES, "no replica leads", namespace, options.election.name)
    forgets = "learned templates and unconfirmed writes do not outlast a restart"
    yield Permission(("create",), "configmaps", forgets, namespace, optional=True)
    yield Permission(("get", "update"), "configmaps", forgets, namespace, STATE_CONFIG_MAP, optional=True)
    if options.write_status_configmap:
        verbs, name = ("get", "update", "delete"), options.status_config_map_name
        yield Permission(verbs, "configmaps", "the status is not kept", namespace, name, optional=True)


def _to_take_over(options: Options, settings: Settings) -> Iterator[Permission]:
    if settings.karpenter.karpenter_node_pools:
        yield Permission(("list",), _LEASES, "Karpenter counts as running", "", options.karpenter_lease)
        left = "the NodeClaim and Node of a machine that has gone stay"
        yield Permission(("get", "update", "delete"), "nodeclaims.karpenter.sh", left)
        yield Permission(("delete",), "nodes", left)
        yield Permission(
            ("delete",), "pods", "a NodePool's terminationGracePeriod ends no drain", optional=True
        )


def _to_write_buffers(settings: Settings) -> Iterator[Permission]:
    if settings.headroom.reads_buffers:
        yield Permission(("get",), _BUFFERS, "no CapacityBuffer's status is written")
        yield Permission(("update",), f"{_BUFFERS}/status", "no CapacityBuffer's status is written")
    if settings.headroom.capacity_buffer_controller_enabled:
        yield Permission(("get", "create", "update"), "podtemplates", "no CapacityBuffer's pod is stored")


def check_cluster(client: Client, options: Options, settings: Settings) -> Iterator[Check]:
    yield _check_namespace(client, options.namespace)
    yield from (_check_endpoint(client, kind, options.namespace) for kind in kinds_to_watch(settings))
    seldom = [*POD_GROUP_KINDS, *(kind for kind in kinds_to_watch(settings) if kind.often_absent)]
    needless = [_to_watch(kind, "") for kind in seldom if _is_not_installed(client, kind)]
    yield from (each.check(client) for each in permissions(options, settings) if each not in needless)
    if options.dry_run:
        yield Check("permissions to write", Verdict.NOT_CHECKED, "this is a dry run", "Add --dry-run=false.")


def _is_not_installed(client: Client, kind: Kind) -> bool:
    """Most clusters have no gang scheduler. Any account may ask which APIs are served."""
    try:
        client.get(f"/apis/{kind.api_version}", msgspec.Raw)
    except (NotFound, Denied) as error:
        return isinstance(error, NotFound)
    return False


def _to_watch(kind: Kind, namespace: str) -> Permission:
    _, root, group, *_, plural = kind.path.split("/")
    is_optional = kind.optional and not kind.on_demand  # that one has been asked for
    usual = "plans are made without them" if kind.optional else "nothing is scaled"
    special = {"ConfigMap": "the stop button does not work", DEPLOYMENT.name: _NO_SUCCESSOR_FIRST}
    return Permission(
        ("list", "watch"),
        plural if root == "api" else f"{plural}.{group}",
        special.get(kind.name, usual),
        namespace if "{namespace}" in kind.path else "",
        optional=is_optional,
    )


def _check_endpoint(client: Client, kind: Kind, namespace: str) -> Check:
    path = kind.path.format(namespace=namespace)
    subject = f"endpoint {path}"
    try:
        client.get(path, msgspec.Raw, params={"limit": 1})
    except Denied:
        return Check(subject, Verdict.NOT_CHECKED, "it may not be listed")
    except NotFound:
        if kind.on_demand and not kind.often_absent:
            remedy = "Install its CustomResourceDefinition, or take out the flag that asks for it."
            return Check(subject, Verdict.FAILED, "it is not served, so plans are made without it", remedy)
        if kind.optional:
            return Check(subject, Verdict.PASSED, "it is not served, and not needed")
        remedy = "Enable it on the API server, or upgrade to a supported version of Kubernetes."
        return Check(subject, Verdict.FAILED, "it is not served, so nothing is scaled", remedy)
    return Check(subject, Verdict.PASSED)


def _check_namespace(client: Client, name: str) -> Check:
    subject = f"namespace {name}"
    try:  # the chart's role may list namespaces, but not get one
        found: list[dict[str, Any]] = client.items(
            KINDS["Namespace"].path, params={"fieldSelector": f"metadata.name={name}"}
        )
    except Denied:
        return Check(subject, Verdict.NOT_CHECKED, "namespaces may not be listed")
    if found and not found[0]["metadata"].get("deletionTimestamp"):
        return Check(subject, Verdict.PASSED)
    return Check(
        subject,
        Verdict.FAILED,
        f"it {'is being deleted' if found else 'does not exist'}, so it can hold no Lease or ConfigMap",
        "Create it in the cluster that is scaled, or name another with --namespace.",
    )
