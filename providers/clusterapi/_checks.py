"""What `autoscaler doctor` checks in the management cluster."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from nodegroups import Check, CloudError, GroupState, Pattern, Verdict, check_access
from nodegroups.kube import Client, NotFound
from providers.clusterapi._api import OPENSHIFT_NAMESPACE, Api
from providers.clusterapi._discovery import namespaces_to_watch
from providers.clusterapi._group import Group
from providers.clusterapi._health_checks import HEALTH_CHECK
from providers.clusterapi._holds import TOPOLOGY_MANAGER
from providers.clusterapi._lookups import check_writes
from providers.clusterapi._machine_types import CONFIG_MAP
from providers.clusterapi._objects import MACHINE_POOL, MACHINE_SET, Reference, Scalable
from providers.clusterapi._source import Source

READ = ("get", "list", "watch")


def check_permissions(client: Client, source: Source, groups: Sequence[Group]) -> Iterator[Check]:
    """To read all that `source` watches, and to write to those of `groups` that are its own."""
    if source.served is None:
        return
    api, kinds = source.served
    for namespace in namespaces_to_watch(source.scopes):
        for kind in ("Machine", *kinds):
            is_optional = kind not in ("Machine", MACHINE_SET)
            without = f"no {kind if is_optional else 'group'} is scaled"
            yield check_access(
                client, READ, api.resource(kind), namespace=namespace, without=without, optional=is_optional
            )
    resources = [group.resource for group in groups if group.api == api]
    for namespace in sorted({resource.metadata.namespace for resource in resources}):
        yield check_writes(client, api.resource("Machine"), namespace)
    for kind, namespace in sorted({(resource.kind, resource.metadata.namespace) for resource in resources}):
        review = partial(check_writes, client, f"{api.resource(kind)}/scale", namespace)
        if (for_all := review()).verdict is Verdict.FAILED:  # a role may grant it for some names only
            alike = (r for r in resources if (r.kind, r.metadata.namespace) == (kind, namespace))
            yield from (review(resource.metadata.name) for resource in alike)
        else:
            yield for_all


def check_lifecycle_permissions(
    client: Client, states: Sequence[GroupState[Group]], unused: Collection[str]
) -> Iterator[Check]:
    """Those that only drift, repair and replacement in place need, where a group could use them."""
    wanted = {}
    for state in states:
        api, resource = state.native.api, state.native.resource
        namespace = resource.metadata.namespace
        if "repaired_by" not in unused:
            harm = f"--repair-after cannot tell for sure which nodes a {HEALTH_CHECK} repairs"
            wanted["list", api.resource(HEALTH_CHECK), namespace] = harm
        ref = resource.spec.template.spec.infrastructure_ref
        if ref and resource.kind == MACHINE_SET and "drift" not in unused:
            machines = _api_of(ref).resource(ref.kind.removesuffix("Template"))
            wanted["list", machines, namespace] = "a new infrastructure template is not seen as drift"
        if 0 < state.min_size == state.max_size and resource.kind != MACHINE_POOL:
            harm = "no node is replaced in a group whose minimum equals its maximum"
            wanted["delete", api.resource("Machine"), namespace] = harm
    for (verb, kind, namespace), harm in wanted.items():
        yield check_access(client, [verb], kind, namespace=namespace, without=harm, optional=True)


def check_copying(client: Client, groups: Sequence[Group], patterns: Sequence[Pattern]) -> Iterator[Check]:
    """The permissions to copy each pattern, and to delete each copy."""
    names = [name for pattern in patterns for name in pattern.groups]
    wanted: dict[tuple[tuple[str, ...], str, str, str], str] = {}
    for group in groups:
        resource, namespace = group.resource, group.resource.metadata.namespace
        is_pattern = not group.origin and any(fnmatchcase(resource.id, name) for name in names)
        kinds = [group.api.resource(resource.kind)]
        if ref := resource.spec.template.spec.infrastructure_ref:
            kinds.append(_api_of(ref).resource(ref.kind))
        if is_pattern:
            wanted[("get",), "configmaps", namespace, CONFIG_MAP] = "no machine type is known"
            wanted |= {(("get", "create"), kind, namespace, ""): "no group is created" for kind in kinds}
        if is_pattern or group.origin:
            wanted |= {(("delete",), kind, namespace, ""): "no created group is deleted" for kind in kinds}
    for (verbs, kind, namespace, name), harm in wanted.items():
        yield check_access(client, verbs, kind, namespace=namespace, name=name, without=harm)


def _api_of(ref: Reference) -> Api:
    return Api((ref.api_group or ref.api_version).partition("/")[0], "")


def check_group(group: Group) -> Iterator[Check]:
    resource = group.resource
    check = partial(Check, group_id=resource.id)
    if TOPOLOGY_MANAGER in resource.replicas_appliers:
        remedy = f"Remove its replicas from spec.topology.workers of Cluster {resource.spec.cluster_name}."
        yield check("its replicas", Verdict.FAILED, "Cluster API's topology controller sets them", remedy)
    if resource.kind == MACHINE_POOL and not group.honours_marks:
        found = f"its {group.pool_kind} is not known to honour them, so it will grow but never shrink"
        yield check("delete marks", Verdict.WARNING, found, "Use a MachineDeployment, or shrink it by hand.")


def check_openshift_rivals(client: Client, *, does_operators_job: bool) -> Iterator[Check]:
    """OpenShift's own autoscaler, and the operator that starts one for each ClusterAutoscaler."""
    remedy = (
        "Delete the ClusterAutoscaler named default, and run without --openshift-resources. "
        "The operator goes on applying MachineAutoscalers."
    )
    yield _check_stopped(
        client, "cluster-autoscaler-default", "two autoscalers would scale the same groups", remedy
    )
    if does_operators_job:
        harm = "a second autoscaler is started for the ClusterAutoscaler"
        yield _check_stopped(client, "cluster-autoscaler-operator", harm, remedy)


def _check_stopped(client: Client, name: str, harm: str, remedy: str) -> Check:
    check = partial(Check, f"OpenShift's Deployment {name}")
    try:
        deployment = client.get(Api("apps", "v1").path("Deployment", OPENSHIFT_NAMESPACE, name), Scalable)
    except NotFound:
        return check(Verdict.PASSED, "there is none")
    except CloudError as error:
        return check(Verdict.NOT_CHECKED, str(error), "Run this as a user who may get Deployments there.")
    if deployment.spec.replicas == 0:
        return check(Verdict.WARNING, f"it is scaled to 0, which OpenShift may undo, and then {harm}", remedy)
    return check(Verdict.FAILED, f"it is running, so {harm}", remedy)
