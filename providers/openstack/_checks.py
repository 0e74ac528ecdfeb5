"""The checks for `autoscaler doctor`: the sign-in, each service, the driver and the quota. They only read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from nodegroups import BadConfiguration, Check, Clock, CloudError, Denied, GroupState, Verdict
from providers.openstack._api import Api, SignIn
from providers.openstack._capi import IGNORES_NAMES, USE_CLUSTER_API
from providers.openstack._credentials import Credentials
from providers.openstack._heat import Heat
from providers.openstack._magnum import Cluster, Magnum
from providers.openstack._nova import VERSION, Nova
from providers.openstack._rules import creation_denial, needs_trust_from_credential, resize_denial
from providers.openstack._settings import Backend, Settings, detect_backend

_REACH = "Check that it is up, and that `region` and `os-endpoint-type` in --cloud-config match the catalog."
_PERMIT = (
    "Give the sign-in the role member in the cluster's project, and widen its access rules if it has any."
)
_ONE = {"limit": "1"}


class Checks:
    """One pass over the set-up. It has readers of its own, so that no answer comes from a cache."""

    def __init__(self, api: Api, credentials: Credentials, settings: Settings, clock: Clock) -> None:
        self._api, self._credentials, self._settings = api, credentials, settings
        self._magnum, self._nova = Magnum(api, settings.cluster), Nova(api, clock)

    def run(self, groups: Sequence[GroupState[Any]], *, creates_groups: bool) -> Iterator[Check]:
        if self._credentials.verify is False:
            remedy = "Set ca-file in --cloud-config, and take out tls-insecure."
            yield Check("TLS", Verdict.WARNING, "certificates are not verified", remedy)
        try:
            sign_in = self._api.sign_in()
        except CloudError as error:
            remedy = "Check auth-url and the credentials in --cloud-config."
            yield Check("Keystone", Verdict.FAILED, str(error), remedy)
            yield Check("the other services", Verdict.NOT_CHECKED, "they need a sign-in")
            return
        yield Check("Keystone", Verdict.PASSED, f"the sign-in's roles are {', '.join(sorted(sign_in.roles))}")
        backend = self._settings.backend
        try:
            cluster = self._magnum.cluster()
            self._magnum.groups()
            backend = backend or (detect_backend(cluster.stack_id) if cluster.stack_id else None)
        except BadConfiguration as error:
            yield Check("Magnum", Verdict.FAILED, "it cannot serve these settings", str(error))
        except CloudError as error:
            yield _failure("Magnum", Verdict.FAILED, error)
        else:
            yield self._check_microversion()
            yield from self._check_driver(sign_in, cluster, backend) if backend else ()
            yield from self._check_creation(sign_in, backend) if backend and creates_groups else ()
        yield from self._check_nova_and_glance(backend, groups)
        yield from map(self._check_quota, groups)
        yield Check("quotas of volumes and ports", Verdict.NOT_CHECKED, "Cinder and Neutron are not called")

    def _check_driver(self, sign_in: SignIn, cluster: Cluster, backend: Backend) -> Iterator[Check]:
        if backend is Backend.CAPI_HELM:
            found = f"{IGNORES_NAMES}, so no group will shrink"
            yield Check("Magnum's driver", Verdict.WARNING, found, f"To scale down, {USE_CLUSTER_API}.")
        else:
            yield Check("Magnum's driver", Verdict.PASSED, f"it is taken to be {backend}")
        if backend is Backend.HEAT:
            probe = partial(Heat(self._api, self._nova).probe, cluster.stack_id or "")
            yield _attempt("Heat", Verdict.FAILED, probe)
        if denial := resize_denial(sign_in, cluster, backend):
            yield Check("permission to resize", Verdict.FAILED, denial.cause, denial.remedy)
        elif needs_trust_from_credential(sign_in, cluster, backend):
            found = (
                "the application credential is not the cluster owner's, so Heat needs a trust from it, "
                "which a recent Keystone refuses"
            )
            remedy = "Try it with --canary GROUP, or use the owner's credential or a password."
            yield Check("permission to resize", Verdict.WARNING, found, remedy)
        else:
            found = "Magnum has no dry run, and its driver calls other services with our credentials"
            yield Check("permission to resize", Verdict.NOT_CHECKED, found, "Try it with --canary GROUP.")

    def _check_creation(self, sign_in: SignIn, backend: Backend) -> Iterator[Check]:
        subject = "permission to create and delete node groups"
        if denial := creation_denial(sign_in, backend, reaches_zero=self._magnum.reaches_zero):
            yield Check(subject, Verdict.FAILED, denial.cause, denial.remedy)
        elif sign_in.roles == {"reader"}:
            yield Check(subject, Verdict.FAILED, "the sign-in has only the role reader", _PERMIT)
        else:
            yield Check(subject, Verdict.NOT_CHECKED, "Magnum has no dry run")
        result = partial(Check, "Nova's quota of server groups")
        try:
            self._nova.limits()
        except CloudError as error:
            yield result(Verdict.NOT_CHECKED, str(error))
            return
        if shortage := self._nova.server_group_shortage():
            yield result(Verdict.WARNING, shortage, "Have it raised: each node group needs one.")
        else:
            yield result(Verdict.PASSED, "there is room for another node group")

    def _check_nova_and_glance(
        self, backend: Backend | None, groups: Sequence[GroupState[Any]]
    ) -> Iterator[Check]:
        nova = partial(self._api.get, "Nova", shape=object, version=VERSION, query=_ONE)
        # Under Heat the members come from its stacks.
        without_servers = Verdict.WARNING if backend is Backend.HEAT else Verdict.FAILED
        yield _attempt(f"Nova's servers ({VERSION})", without_servers, partial(nova, "/servers/detail"))
        yield _attempt(f"Nova's flavors ({VERSION})", Verdict.WARNING, partial(nova, "/flavors/detail"))
        # A group that declares its architecture has a template without Glance.
        is_needed = any(group.template is None for group in groups)
        images = partial(self._api.get, "Glance", "/images", object, query=_ONE)
        yield _attempt("Glance", Verdict.WARNING if is_needed else Verdict.NOT_CHECKED, images)

    def _check_microversion(self) -> Check:
        found = f"it is called with {self._magnum.version}"
        if self._magnum.reaches_zero:
            return Check("Magnum", Verdict.PASSED, found)
        remedy = "Upgrade Magnum to API version 1.10, or keep one node in each group."
        return Check("Magnum", Verdict.WARNING, f"{found}, which refuses a size of zero", remedy)

    def _check_quota(self, group: GroupState[Any]) -> Check:
        result = partial(Check, "Nova's quota", group_id=group.id)
        try:
            room = self._nova.quota_room(self._nova.flavor(group.native.group.flavor_id or ""))
        except CloudError as error:
            return result(Verdict.NOT_CHECKED, str(error))
        if room is None:
            return result(Verdict.PASSED, "it sets no limit")
        servers, usage = room
        found = f"{usage}, which leaves room for {servers} more"
        if group.target + servers >= group.max_size:
            return result(Verdict.PASSED, found)
        remedy = f"Have the quota raised, or lower the group's maximum of {group.max_size}."
        return result(Verdict.WARNING, found, remedy)


def _attempt(subject: str, if_failing: Verdict, read: Callable[[], object]) -> Check:
    try:
        read()
    except CloudError as error:
        return _failure(subject, if_failing, error)
    return Check(subject, Verdict.PASSED, "it answers")


def _failure(subject: str, verdict: Verdict, error: CloudError) -> Check:
    return Check(subject, verdict, str(error), _PERMIT if isinstance(error, Denied) else _REACH)
