"""What our credentials may do: the VM's access scopes, and IAM permissions."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import msgspec
import requests

from nodegroups import Check, Clock, CloudError, Denied, PriceFetcher, Verdict
from providers.gcp._auth import CLOUD_SCOPE, COMPUTE_SCOPE, describe, read_metadata
from providers.gcp._errors import SCOPE_REMEDY
from providers.gcp._names import GroupRef, Scope
from providers.gcp._other_apis import OtherApis
from providers.gcp._settings import Settings

_RESOURCE_MANAGER = "https://cloudresourcemanager.googleapis.com"
_SCOPES_LIFETIME, _PERMISSIONS_LIFETIME = 3600, 900
_DO_NOT_ASK = "--gce-check-permissions=false"

_ZONAL, _REGIONAL = "compute.zoneOperations.get", "compute.regionOperations.get"
_REGIONS = "compute.regions.get"
_LIST, _UPDATE = "compute.instanceGroupManagers.list", "compute.instanceGroupManagers.update"
# What lacking each permission costs.
_NEEDS = {
    _LIST: (Verdict.FAILED, "no group can be found"),
    "compute.instanceGroupManagers.get": (Verdict.FAILED, "no group can be read"),
    _UPDATE: (Verdict.FAILED, "no group can grow or shrink"),
    "compute.instanceTemplates.get": (Verdict.WARNING, "an empty group cannot wake"),
    "compute.machineTypes.get": (Verdict.WARNING, "an empty group cannot wake"),
    _ZONAL: (Verdict.WARNING, "a failed write goes unexplained"),
    _REGIONAL: (Verdict.WARNING, "a failed write goes unexplained"),
    _REGIONS: (Verdict.FAILED, "--regional discovers no group"),
}
_NO_OFFERINGS, _NO_GROUPS, _LEAKS = (
    "a pool has no offerings",
    "no group can be created",
    "created groups are never deleted",
)
_PATTERN_NEEDS = {
    "compute.instanceTemplates.get": (Verdict.FAILED, _NO_OFFERINGS),
    "compute.machineTypes.get": (Verdict.FAILED, _NO_OFFERINGS),
    "compute.machineTypes.list": (Verdict.FAILED, _NO_OFFERINGS),
    "compute.reservations.list": (Verdict.WARNING, "no reservation is offered"),
    "compute.instanceTemplates.list": (Verdict.FAILED, "created groups are not found after a restart"),
    "compute.instanceTemplates.create": (Verdict.FAILED, _NO_GROUPS),
    "compute.instanceTemplates.useReadOnly": (Verdict.FAILED, _NO_GROUPS),
    "compute.instanceGroupManagers.create": (Verdict.FAILED, _NO_GROUPS),
    "compute.globalOperations.get": (Verdict.FAILED, "a failed creation goes unexplained"),
    _ZONAL: (Verdict.FAILED, "a failed creation goes unexplained"),
    "compute.instanceTemplates.delete": (Verdict.FAILED, _LEAKS),
    "compute.instanceGroupManagers.delete": (Verdict.FAILED, _LEAKS),
    "compute.instanceGroups.delete": (Verdict.WARNING, "a group's deletion may be denied"),
    # Whoever creates a group must be allowed to create its VMs.
    **dict.fromkeys(
        (
            "compute.instanceGroups.create",
            "compute.instances.create",
            "compute.instances.setMetadata",
            "compute.instances.setLabels",
            "compute.instances.setTags",
            "compute.instances.setServiceAccount",
            "compute.disks.create",
        ),
        (Verdict.WARNING, "a group's creation may be denied"),
    ),
}
_COPIES = Check(
    "using a pattern's service account, subnet and image",
    Verdict.NOT_CHECKED,
    "those may be granted on each resource, or in another project; only a creation shows them",
    "Grant iam.serviceAccounts.actAs, compute.subnetworks.use and compute.images.useReadOnly on them.",
)
_LAUNCHES = Check(
    "creating VMs",
    Verdict.NOT_CHECKED,
    "a group creates them as the Google APIs service agent; only a launch shows its permissions and quota",
)


class _Held(msgspec.Struct):
    permissions: list[str] = []


class Access:
    """Whether VMs may be deleted, read beside the refresh; and the checks for `autoscaler doctor`."""

    def __init__(self, settings: Settings, apis: OtherApis, clock: Clock) -> None:
        self._settings, self._apis = settings, apis
        self._written: set[GroupRef] = set()
        """Groups that took a write although their project does not show the permission."""
        self._held = PriceFetcher[str, list[str]](
            "our permissions, so a role that cannot delete shows only after a drain",
            lambda projects: {name: self._test_permissions(name, [_LIST, _UPDATE]) for name in projects},
            clock,
            ttl=_PERMISSIONS_LIFETIME,
        )
        self._uses_vm_token = not (settings.token_url or settings.key_file)
        self._scopes = PriceFetcher[None, list[str]](
            "the VM's access scopes, so a token that cannot delete shows only after a drain",
            lambda _: {None: self._read_scopes()},
            clock,
            ttl=_SCOPES_LIFETIME,
        )

    def renew(self, projects: Collection[str]) -> None:
        self._scopes.start([None] if self._uses_vm_token else [])
        self._held.start(projects if self._settings.check_permissions else [])
        self._scopes.wait()
        self._held.wait()
        self._written -= {ref for ref in list(self._written) if not self._lacks_update(ref.scope.project)}

    def delete_blocker(self, ref: GroupRef) -> str | None:
        if not self._lacks_update(ref.scope.project) or ref in self._written:
            return None
        return (
            f"project {ref.scope.project} does not show {_UPDATE} for our service account. "
            f"Grant it or, if it is granted under a condition, pass {_DO_NOT_ASK}"
        )

    @contextmanager
    def growing(self, ref: GroupRef) -> Iterator[None]:
        """Growing takes the same permission as deleting, so an increase shows whether a group has it."""
        try:
            yield
        except Denied:
            self._written.discard(ref)
            raise
        self._written.add(ref)

    def write_blocker(self) -> str | None:
        scopes = self._scopes.get(None) or []
        if f"{COMPUTE_SCOPE}.readonly" in scopes and not _can_write(scopes):
            return "the VM's access scope for Compute Engine is read-only. Give it the cloud-platform scope"
        return None

    def warnings(self) -> list[str]:
        return [*self._scopes.warnings(), *self._held.warnings()]

    def close(self) -> None:
        self._scopes.close()
        self._held.close()

    def run_checks(
        self,
        found: Collection[Scope],
        named: Collection[Scope],
        searched: Collection[Scope],
        *,
        creates: bool,
    ) -> Iterator[Check]:
        """Given where groups were `found`, where they are `named`, and where discovery starts."""
        yield self._check_scopes()
        needs = _NEEDS | _PATTERN_NEEDS if creates else _NEEDS
        places, listed = {*found, *named}, {scope.project for scope in found}
        for project in sorted({scope.project for scope in (*places, *searched)}):
            kinds = {scope.regional for scope in places if scope.project == project} or {False}
            needed = {
                _ZONAL: creates or False in kinds,
                _REGIONAL: True in kinds,
                _REGIONS: self._settings.regional and any(scope.project == project for scope in searched),
            }
            wanted = {name: need for name, need in needs.items() if needed.get(name, True)}
            yield from self._check_permissions(project, wanted, listed=project in listed)
        yield _LAUNCHES
        if creates:
            yield _COPIES

    def _lacks_update(self, project: str) -> bool:
        # An answer that lacks even the list that we have just made is not to be believed.
        return self._held.get(project) == [_LIST]

    def _read_scopes(self) -> list[str]:
        path = "instance/service-accounts/default/scopes"
        return read_metadata(self._settings, path, "Check that the VM has a service account.").split()

    def _check_scopes(self) -> Check:
        subject = "access scopes"
        if self._settings.token_url:
            return Check(subject, Verdict.NOT_CHECKED, "token-url does not tell those of its tokens")
        if self._settings.key_file:
            return Check(
                subject, Verdict.PASSED, "none limits a credentials file, which is asked for compute"
            )
        try:
            scopes = self._read_scopes()
        except CloudError as error:
            return Check(subject, Verdict.NOT_CHECKED, str(error))
        found = f"the VM has {', '.join(scope.rpartition('/')[2] for scope in scopes) or 'none'}"
        if _can_write(scopes):
            return Check(subject, Verdict.PASSED, found)
        return Check(
            subject, Verdict.FAILED, f"{found}, but neither compute nor cloud-platform", SCOPE_REMEDY
        )

    def _check_permissions(
        self, project: str, wanted: Mapping[str, tuple[Verdict, str]], *, listed: bool
    ) -> Iterator[Check]:
        unchecked = partial(Check, f"permissions in project {project}", Verdict.NOT_CHECKED)
        try:
            held = self._test_permissions(project, list(wanted))
        except CloudError as error:
            yield unchecked(str(error))
            return
        if listed and _LIST not in held:
            yield unchecked(f"it does not show even {_LIST}, which works, so the grants may have a condition")
            return
        for permission, (verdict, without) in wanted.items():
            subject = f"permission {permission} in project {project}"
            if permission in held:
                yield Check(subject, Verdict.PASSED)
                continue
            remedy = (
                "Add it to a role that the service account has on the project. "
                "A grant with a condition on resources does not show here."
            )
            yield Check(subject, verdict, f"it is not granted, so {without}", remedy)

    def _test_permissions(self, project: str, wanted: Sequence[str]) -> list[str]:
        """Compute Engine has no such call for a managed instance group, so the project is asked."""
        if not self._settings.check_permissions:
            raise CloudError(f"{_DO_NOT_ASK} is set")
        path, body = f"/v1/projects/{project}:testIamPermissions", json.dumps({"permissions": wanted})
        try:
            reply = self._apis.call("POST", _RESOURCE_MANAGER, path, body, opt_out=_DO_NOT_ASK)
            return msgspec.json.decode(reply, type=_Held).permissions
        except requests.RequestException as error:
            raise CloudError(
                f"testIamPermissions failed ({describe(error)}). It needs the Cloud Resource Manager API, "
                f"a route to it, and the cloud-platform access scope. To do without, pass {_DO_NOT_ASK}."
            ) from None
        except msgspec.DecodeError:
            raise CloudError("the reply to testIamPermissions is not Resource Manager's") from None


def _can_write(scopes: Collection[str]) -> bool:
    return COMPUTE_SCOPE in scopes or CLOUD_SCOPE in scopes
