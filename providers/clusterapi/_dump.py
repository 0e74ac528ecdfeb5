"""Groups from the MachineSets, MachineDeployments and MachinePools in a dump."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from nodegroups import (
    BadConfiguration,
    Context,
    DriverProvider,
    GroupState,
    Membership,
    NodeIdentity,
    Offering,
    Origin,
    Pattern,
    RecordedDriver,
    Refused,
)
from providers.clusterapi._api import GPU_LABEL, OPENSHIFT_MACHINES, Api
from providers.clusterapi._copies import Copies, copy_id, pattern_of
from providers.clusterapi._discovery import Scope, read_scopes
from providers.clusterapi._driver import default_arch
from providers.clusterapi._group import Group
from providers.clusterapi._health_checks import HEALTH_CHECK, HealthCheck
from providers.clusterapi._inventory import machines_by_owner, sort_into_groups
from providers.clusterapi._machine_types import CONFIG_MAP, machine_types_for
from providers.clusterapi._objects import (
    MACHINE_DEPLOYMENT,
    MACHINE_POOL,
    MACHINE_SET,
    Json,
    Machine,
    Scalable,
)
from providers.clusterapi._openshift import CLUSTER_API_NAMESPACE, PLATFORM_LABELS
from providers.clusterapi._provider import Fallback, cluster_api
from providers.clusterapi._selection import Selection
from providers.clusterapi._state import describe
from providers.clusterapi._template import Infrastructure, Unread

T = TypeVar("T")
_Object = Mapping[str, Any]
_States = dict[str, GroupState[Group] | BadConfiguration]
_Found = Sequence[tuple[Sequence[Group], Sequence[Scope]]]
"""The groups of each API, and which of them are ours."""


class _DumpedDriver(RecordedDriver[Group]):
    """It lists offerings too, and creates none."""

    def __init__(self, found: _Found, reader: "_Reader", context: Context) -> None:
        super().__init__({})
        self._found, self._reader, self._arch = found, reader, default_arch(context)
        self._selection, self._drift_is_read = Selection(context.cluster_name), "drift" not in context.unused
        self.states = self._describe()

    def read_all(self) -> _States:
        return self.states

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self._selection = replace(self._selection, patterns=patterns)
        self.states = self._describe()

    def read_offerings(self, pattern: Pattern, source: GroupState[Group] | None) -> Sequence[Offering]:
        copies = self._reader.copies(pattern_of(source), self._arch)
        return copies.offerings(pattern.pool, self._selection.cluster)

    def created_group_id(self, origin: Origin) -> str:
        return copy_id(origin)

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[Group] | None) -> None:
        raise Refused("no group can be created in a dump")

    def destroy(self, group: GroupState[Group]) -> None:
        raise Refused("no group can be deleted from a dump")

    def unbounded(self) -> list[Group]:
        return [
            group
            for groups, scopes in self._found
            for group in groups
            if not (group.origin or group.resource.id in self.states)
            and any(scope.includes(group.api, group.resource) for scope in scopes)
        ]

    def _describe(self) -> _States:
        states = _States()
        for group in (each for found in self._found for each in self._selection.apply(*found)):
            try:
                states[group.resource.id] = describe(
                    replace(group, drift_is_read=self._drift_is_read), self._arch
                )
            except BadConfiguration as error:
                states[group.resource.id] = error
        return states


class _DumpedProvider(DriverProvider[Group]):
    def __init__(
        self, driver: _DumpedDriver, notes: list[str], context: Context, ignored: Collection[str]
    ) -> None:
        super().__init__(
            driver,
            context.clock,
            gpu_label=GPU_LABEL,
            balancing_ignored_labels=ignored,
            cluster_name=context.cluster_name,
        )
        self._driver, self._notes, self._fallback = driver, notes, Fallback([])

    def on_groups_read(self) -> None:
        super().on_groups_read()
        self._fallback = Fallback([s for s in self._driver.states.values() if isinstance(s, GroupState)])

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        return super().instance_for_node(node) or self._fallback.match(node)

    def warnings(self) -> Sequence[str]:
        notes = list(self._notes)
        if unbounded := self._driver.unbounded():
            first, more = unbounded[0], f" and {len(unbounded) - 1} more" if len(unbounded) > 1 else ""
            notes.append(f"not autoscaled, for lack of {first.api.max_key}: {first.resource.id}{more}")
        return [*notes, *super().warnings()]


def read_dump(
    objects: Sequence[_Object], nodes: Sequence[NodeIdentity], context: Context, *, openshift: bool
) -> DriverProvider[Group] | None:
    reader = _Reader(objects, nodes)
    own = reader.groups(OPENSHIFT_MACHINES) if openshift else []
    upstream = reader.groups(cluster_api(context)) if own or not openshift else []
    if not (own or upstream or reader.notes):
        return None
    scopes = [Scope(CLUSTER_API_NAMESPACE)] if openshift and not context.discovery else read_scopes(context)
    # A set may be mirrored in both APIs under one name. Only the authoritative one is a group.
    own = [group for group in own if group.resource.spec.authoritative_api in ("", "MachineAPI")]
    taken = {(MACHINE_SET, group.resource.metadata.name) for group in own}
    upstream = [
        group for group in upstream if (group.resource.kind, group.resource.metadata.name) not in taken
    ]
    driver = _DumpedDriver([(own, [Scope()]), (upstream, scopes)], reader, context)
    return _DumpedProvider(driver, reader.notes, context, PLATFORM_LABELS if openshift else ())


class _Reader:
    def __init__(self, objects: Sequence[_Object], nodes: Sequence[NodeIdentity]) -> None:
        self._objects, self._nodes = objects, nodes
        self.notes: list[str] = []

    def groups(self, api: Api) -> list[Group]:
        found = {r.id: r for r in self._read(api, (MACHINE_SET, MACHINE_DEPLOYMENT, MACHINE_POOL), Scalable)}
        if not (resources := list(found.values())):
            return []
        self._check_owners(resources)
        by_name = {(m.metadata.namespace, m.name): m for m in self._read(api, ("Machine",), Machine)}
        if not (machines := list(by_name.values())) and (machines := list(self._guess(api, resources))):
            self.notes.append("the dump has no Machines, so they were made out from the nodes' annotations")
        groups = sort_into_groups(api, resources, machines_by_owner(machines))
        checks = list(self._read(api, (HEALTH_CHECK,), HealthCheck))
        return [self._complete(group, checks) for group in groups]

    def _complete(self, group: Group, checks: Sequence[HealthCheck]) -> Group:
        near = (check for check in checks if check.metadata.namespace == group.resource.metadata.namespace)
        repairing = tuple(check for check in near if check.repairs_unready_nodes(group.api))
        infrastructure = None if group.origin else self._infrastructure(group.resource)
        return replace(group, infrastructure=infrastructure, health_checks=repairing if checks else None)

    def _check_owners(self, resources: Sequence[Scalable]) -> None:
        kinds = {resource.kind for resource in resources}
        if MACHINE_DEPLOYMENT in kinds and MACHINE_SET not in kinds:
            self.notes.append("the dump has MachineDeployments but not their MachineSets; add machinesets")
        if MACHINE_DEPLOYMENT not in kinds and any(r.metadata.owner(MACHINE_DEPLOYMENT) for r in resources):
            self.notes.append("the dump lacks the owners of some MachineSets; add machinedeployments")

    def _read(self, api: Api, kinds: Collection[str], into: type[T]) -> Iterator[T]:
        for item in self._objects:
            if item.get("kind") in kinds and str(item.get("apiVersion")).startswith(f"{api.group}/"):
                try:
                    yield msgspec.convert(item, into)
                except msgspec.ValidationError as error:
                    name = item.get("metadata", {}).get("name")
                    self.notes.append(f"skipping {item['kind']} {name}, which is malformed: {error}")

    def _guess(self, api: Api, resources: Sequence[Scalable]) -> Iterator[Machine]:
        """A node names its Machine, whose name is that of its set and a suffix."""
        owners = [r for r in resources if r.kind != MACHINE_DEPLOYMENT]
        for node in self._nodes:
            namespace, _, name = node.annotations.get(f"{api.group}/machine", "").rpartition("/")
            namespace = namespace or node.annotations.get(f"{api.group}/cluster-namespace", "")
            named = node.annotations.get(f"{api.group}/owner-name")
            for owner in owners:
                meta = owner.metadata
                owns = meta.name == named if named else name.rpartition("-")[0] == meta.name
                if owns and meta.namespace == namespace:
                    references = [{"kind": owner.kind, "name": meta.name}]
                    machine = {
                        "metadata": {"name": name, "namespace": namespace, "ownerReferences": references},
                        "spec": {"providerID": node.provider_id},
                        "status": {"nodeRef": {"name": node.name}},
                    }
                    yield msgspec.convert(machine, Machine)

    def _infrastructure(self, resource: Scalable) -> Infrastructure | Unread | None:
        if (ref := resource.spec.template.spec.infrastructure_ref) is None:
            return None
        if (item := self._find(ref.kind, resource.metadata.namespace, ref.name)) is None:
            return Unread(f"{ref.kind} {ref.name} is not in the dump")
        try:
            return msgspec.convert(item.get("status", {}), Infrastructure)
        except msgspec.ValidationError as error:
            return Unread(f"{ref.kind} {ref.name} is malformed: {error}")

    def copies(self, pattern: Group, default_arch: str) -> Copies:
        api, resource, namespace = pattern.api, pattern.resource, pattern.resource.metadata.namespace
        if isinstance(pattern.infrastructure, Unread):
            raise BadConfiguration(f"{pattern.infrastructure.why}. Dump it too.")
        ref = None if api.is_machine_api else resource.spec.template.spec.infrastructure_ref
        template = self._find(ref.kind, namespace, ref.name) if ref else None
        if (config_map := self._find("ConfigMap", namespace, CONFIG_MAP)) is None:
            raise BadConfiguration(f"ConfigMap {namespace}/{CONFIG_MAP} is not in the dump. Dump it too.")
        body = self._find(resource.kind, namespace, resource.metadata.name, f"{api.group}/") or {}
        return Copies(api, body, template, machine_types_for(resource, config_map), default_arch)

    def _find(self, kind: str, namespace: str, name: str, api_prefix: str = "") -> Json | None:
        for item in (item for item in self._objects if item.get("kind") == kind):
            meta, is_of_api = item.get("metadata", {}), str(item.get("apiVersion")).startswith(api_prefix)
            if is_of_api and (meta.get("namespace"), meta.get("name")) == (namespace, name):
                return dict(item)
        return None
