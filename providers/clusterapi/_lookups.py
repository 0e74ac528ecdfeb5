"""What is read beside the watches, and cached. None of it is needed to scale a group."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from msgspec import field

from nodegroups import Check, CloudError, Context, Denied, Refused, TtlCache, Verdict, check_access
from nodegroups.kube import Client, NotFound
from providers.clusterapi._api import Api, served_kinds, served_versions
from providers.clusterapi._group import Group
from providers.clusterapi._health_checks import HEALTH_CHECK, HealthCheck
from providers.clusterapi._launches import cause_in, hides_its_cause
from providers.clusterapi._objects import MACHINE_SET, Named, Reference, Status, Wire
from providers.clusterapi._template import Infrastructure, Unread

_CLONED_FROM = "cloned-from-name"


class _InfrastructureTemplate(Wire, frozen=True):
    status: Infrastructure = field(default_factory=Infrastructure)


class _InfrastructureMachine(Wire, frozen=True):
    status: Status = Status()


class _ClusterSpec(Wire, frozen=True):
    paused: bool = False


class _Cluster(Wire, frozen=True):
    spec: _ClusterSpec = _ClusterSpec()


class Lookups:
    """Completes groups with their infrastructure, pauses and health checks, and with our permissions."""

    def __init__(self, client: Client, context: Context) -> None:
        clock = context.clock
        self._client, self._read_only, self._unused = client, context.read_only, context.unused
        self._resources: TtlCache[tuple[str, str, str], tuple[Api, str]] = TtlCache(clock, 600)
        # A template is immutable, but its status is filled in later.
        self._templates: TtlCache[str, Infrastructure] = TtlCache(clock, 60)
        self._existing: TtlCache[str, bool] = TtlCache(clock, 60, pause=_pause_after)
        self._causes: TtlCache[str, str] = TtlCache(clock, 30, pause=_pause_after)
        self._pauses: TtlCache[str, bool] = TtlCache(clock, 10, retry=60, pause=_pause_after)
        self._denials: TtlCache[tuple[str, str, str], str | None] = TtlCache(clock, 300, pause=_pause_after)
        self._origins: TtlCache[tuple[str, frozenset[str]], Mapping[str, str]] = TtlCache(
            clock, 600, retry=_retry_after, pause=_pause_after
        )
        self._checks: TtlCache[str, tuple[HealthCheck, ...]] = TtlCache(
            clock, 60, retry=_retry_after, pause=_pause_after
        )
        self._warnings: dict[str, str] = {}

    def complete(self, group: Group) -> Group:
        return replace(
            group,
            infrastructure=self._infrastructure(group),
            lacks_template=self._seems_to_lack_template(group),
            launch_cause=self._launch_cause(group),
            cluster_paused=self._is_cluster_paused(group),
            denied=self._denial(group),
            delete_denied=self._delete_denial(group),
            origins=self._read_origins(group),
            health_checks=self._health_checks(group),
            drift_is_read="drift" not in self._unused,
        )

    def take_warnings(self) -> list[str]:
        """What could not be read since the last call."""
        warnings, self._warnings = self._warnings, {}
        return list(warnings.values())

    def template_path(self, group: Group) -> str:
        if (ref := group.resource.spec.template.spec.infrastructure_ref) is None:
            raise Refused(f"{group.resource.id} has no infrastructure template")
        return self._path(group, ref)

    def lacks_template(self, group: Group) -> bool:
        """Whether the server has no infrastructure template with the mark of this empty created group."""
        if not (group.has_own_template and group.is_empty):
            return False
        path = self.template_path(group)
        self._existing.put(path, exists := self._is_ours(path, group))
        return not exists

    def _seems_to_lack_template(self, group: Group) -> bool:
        """Only that it exists is taken from the cache, since it may have been created just now."""
        with suppress(CloudError):
            if group.has_own_template and group.is_empty:
                path = self.template_path(group)
                return not self._existing.get(
                    path, partial(self._is_ours, path, group)
                ) and self.lacks_template(group)
        return False

    def _is_ours(self, path: str, group: Group) -> bool:
        try:
            return self._client.get(path, Named).metadata.origin == group.origin
        except NotFound:
            return False

    def _infrastructure(self, group: Group) -> Infrastructure | Unread | None:
        """A created group's annotations say all."""
        if (ref := group.resource.spec.template.spec.infrastructure_ref) is None or group.origin:
            return None
        try:
            path = self._path(group, ref)
            return self._templates.get(path, lambda: self._client.get(path, _InfrastructureTemplate).status)
        except CloudError as error:
            return Unread(f"{ref.kind} {ref.name} cannot be read: {error}", _is_temporary(error))

    def _launch_cause(self, group: Group) -> str:
        """Of one failed launch, which stands for the group's others."""
        ref = next((m.spec.infrastructure_ref for m in group.machines if hides_its_cause(m)), None)
        if ref is None:
            return ""
        try:
            path = self._path(group, ref)
            return self._causes.get(
                path, lambda: cause_in(self._client.get(path, _InfrastructureMachine).status)
            )
        except CloudError as error:
            return f"{ref.kind} {ref.name} has the cause, but cannot be read: {error}"

    def _read_origins(self, group: Group) -> Mapping[str, str]:
        """All or none: a Machine that is not read yet would pass for one of the new template."""
        references = [ref for machine in group.staying if (ref := machine.spec.infrastructure_ref)]
        if "drift" in self._unused or group.resource.kind != MACHINE_SET or not references:
            return {}

        def load(path: str) -> Mapping[str, str]:
            params = {"labelSelector": str(group.resource.spec.selector)}
            found = (each.metadata for each in self._client.items(path, Named, params=params))
            return {
                each.name: each.annotations.get(f"{group.api.group}/{_CLONED_FROM}", "") for each in found
            }

        try:
            path = self._collection(group, references[0])
            return self._origins.get((path, frozenset(r.name for r in references)), lambda: load(path))
        except CloudError:
            return {}

    def _health_checks(self, group: Group) -> tuple[HealthCheck, ...] | None:
        if "repaired_by" in self._unused or not group.staying:
            return None
        path = group.api.path(HEALTH_CHECK, group.resource.metadata.namespace)

        def load() -> tuple[HealthCheck, ...]:
            try:
                return tuple(
                    c for c in self._client.items(path, HealthCheck) if c.repairs_unready_nodes(group.api)
                )
            except NotFound:  # the kind is not installed
                return ()

        try:
            return self._checks.get(path, load)
        except CloudError:
            return None

    def _is_cluster_paused(self, group: Group) -> bool:
        """Asked only of controllers that are too old to set the `Paused` condition."""
        resource = group.resource
        namespace, name = resource.metadata.namespace, resource.spec.cluster_name
        if not name or resource.status.condition("Paused", "True", "False"):
            return False
        path = group.api.path("Cluster", namespace, name)
        try:
            return self._pauses.get(path, lambda: self._client.get(path, _Cluster).spec.paused)
        except NotFound:
            return False
        except CloudError as error:
            self._warnings[path] = (
                f"scaling without knowing whether Cluster {namespace}/{name} is paused: {error}"
            )
            return False

    def _denial(self, group: Group) -> str | None:
        if self._read_only or not group.staying:
            return None
        meta = group.resource.metadata
        machines, scale = group.api.resource("Machine"), group.api.resource(group.resource.kind) + "/scale"
        with suppress(CloudError):  # unanswered, the deletion itself will tell
            return self._review(machines, meta.namespace) or (
                # A role may grant it for some names only.
                self._review(scale, meta.namespace) and self._review(scale, meta.namespace, meta.name)
            )
        return None

    def _delete_denial(self, group: Group) -> str | None:
        if self._read_only or not group.staying:
            return None
        machines, namespace = group.api.resource("Machine"), group.resource.metadata.namespace
        review = partial(check_access, self._client, ["delete"], machines, namespace=namespace)
        with suppress(CloudError):
            return self._denials.get((f"delete {machines}", namespace, ""), lambda: _lack(review()))
        return None

    def _review(self, resource: str, namespace: str, name: str = "") -> str | None:
        review = partial(check_writes, self._client, resource, namespace, name)
        return self._denials.get((resource, namespace, name), lambda: _lack(review()))

    def _path(self, group: Group, ref: Reference) -> str:
        return f"{self._collection(group, ref)}/{ref.name}"

    def _collection(self, group: Group, ref: Reference) -> str:
        api, plural = self._resources.get(
            (ref.api_group, ref.api_version, ref.kind), lambda: self._locate(ref)
        )
        return f"/apis/{api}/namespaces/{group.resource.metadata.namespace}/{plural}"

    def _locate(self, ref: Reference) -> tuple[Api, str]:
        group, _, named = (ref.api_group or ref.api_version).partition("/")
        for version in [named] if named else served_versions(self._client, group):
            if plural := served_kinds(self._client, Api(group, version)).get(ref.kind):
                return Api(group, version), plural
        raise Refused(f"the cluster serves no {ref.kind} in {group}")


def check_writes(client: Client, resource: str, namespace: str, name: str = "") -> Check:
    """Whether we may mark Machines, or write a `/scale` with either of the verbs that will do."""
    if not resource.endswith("/scale"):
        return check_access(
            client, ["get", "update"], resource, namespace=namespace, without="no node can be removed"
        )
    review = partial(
        check_access, client, resource=resource, namespace=namespace, name=name, without="no size can be set"
    )
    update = review(["update"])
    if update.verdict is Verdict.FAILED and (patch := review(["patch"])).verdict is not Verdict.FAILED:
        return patch
    return update


def _lack(check: Check) -> str | None:
    if check.verdict is Verdict.NOT_CHECKED:
        raise CloudError(check.found)
    return f"we lack {check.subject}" if check.verdict is Verdict.FAILED else None


def _retry_after(error: CloudError) -> float:
    return 30 if _is_temporary(error) else 600


def _is_temporary(error: CloudError) -> bool:
    return not isinstance(error, Denied | Refused)


def _pause_after(error: CloudError) -> float:
    """In an outage one group waits for the answer, not each of them."""
    return 30 if _is_temporary(error) else 0
