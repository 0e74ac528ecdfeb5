"""Which groups are managed, within which bounds, and what holds them back. No I/O."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from nodegroups import BadConfiguration, GroupStatus, NodesSpec
from providers.openstack._api import SignIn
from providers.openstack._capi import IGNORES_NAMES, USE_CLUSTER_API
from providers.openstack._magnum import Cluster, Detail, Summary
from providers.openstack._record import Record
from providers.openstack._settings import Backend, Settings

_UPGRADE = "Magnum is upgrading it, or updating it for another reason than its size"
_RESIZE = "Magnum does not show the end of its resize yet"
# The limits of the pool and of the cluster are what bind.
_CREATED_MAX_SIZE = 1000
_HEALER = "magnum-auto-healer"
_DEPLOYED = "the Cluster Autoscaler that Magnum deployed in kube-system"


class Denial(NamedTuple):
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"


def select(
    settings: Settings, groups: Sequence[Summary], *, with_created: bool
) -> tuple[dict[Summary, NodesSpec | None], dict[str, BadConfiguration]]:
    """The groups to manage with their `--nodes`, and why some of those are refused."""
    groups = [group for group in groups if group.status != "DELETE_COMPLETE"]
    chosen: dict[Summary, NodesSpec | None] = {
        group: None for group in groups if group.role in settings.roles and group.role != "master"
    }
    refused = {}
    known = {key: group for group in groups for key in (group.name, group.uuid)}
    for spec in settings.nodes:
        if (group := known.get(spec.name)) is None:
            problem = "the cluster has no such node group. See `openstack coe nodegroup list`."
        elif group.role == "master":
            problem = "it is the control plane. Take it out of --nodes."
        elif group in chosen:
            problem = f"--nodes names it twice, also as {chosen[group]}. Keep one."
        else:
            chosen[group] = spec
            continue
        refused[spec.name] = BadConfiguration(problem)
    if with_created:
        chosen |= {group: None for group in groups if group.may_be_created and group not in chosen}
    return chosen, refused


def is_discovered(settings: Settings, group: Detail) -> bool:
    return group.role in settings.roles and group.max_node_count is not None


def require_drivable(cluster: Cluster, backend: Backend) -> None:
    if backend is not Backend.HEAT and _scales_itself(cluster, backend):
        raise BadConfiguration(
            f"the cluster has the label auto_scaling_enabled, so {backend} ignores node_count and runs "
            f"an autoscaler of its own. To replace that one, stop it and {USE_CLUSTER_API}."
        )


def resize_denial(sign_in: SignIn, cluster: Cluster, backend: Backend) -> Denial | None:
    """Why this sign-in's resizes are bound to fail, where that can be told without sending one."""
    if sign_in.roles == {"reader"}:  # any other role may be one that this cloud's policy lets resize
        # A token keeps the roles that it was issued with.
        return Denial("the sign-in has only the role reader", "Give it the role member, and restart.")
    if sign_in.is_restricted and needs_trust_from_credential(sign_in, cluster, backend):
        return Denial(
            "Heat fails a resize by an application credential that is not the cluster owner's",
            "Use the owner's credential, the cluster's trust, or a password.",
        )
    return None


def creation_denial(sign_in: SignIn, backend: Backend, *, reaches_zero: bool) -> Denial | None:
    """Why no group should be created in this cluster, where that can be told without trying."""
    if backend is Backend.CAPI_HELM:
        return Denial(
            f"{IGNORES_NAMES}, so a created group could never be emptied",
            f"To create groups, {USE_CLUSTER_API}.",
        )
    if not reaches_zero:
        return Denial(
            "Magnum before API version 1.10 cannot empty a group", "Upgrade it, or use groups that exist."
        )
    if backend is Backend.HEAT and sign_in.is_restricted:
        return Denial(
            "Heat needs a trust for each new stack, and a restricted application credential gets none",
            "Use a password, or use groups that exist.",
        )
    return None


def needs_trust_from_credential(sign_in: SignIn, cluster: Cluster, backend: Backend) -> bool:
    """Heat asks for a trust from each user who takes a stack over.

    Keystone refuses one to a restricted application credential. An unrestricted one gets it or not, by
    Keystone's release and configuration, which no call shows.
    """
    is_foreign = cluster.user_id not in (None, sign_in.user_id)
    return backend is Backend.HEAT and sign_in.by_application_credential and is_foreign


def cluster_warnings(
    settings: Settings, cluster: Cluster, backend: Backend, groups: Sequence[Summary]
) -> list[str]:
    warnings = [
        f'[NodeGroup "{name}"] in --cloud-config names no node group of the cluster. Fix or remove it.'
        for name in sorted(settings.sections.keys() - {group.name for group in groups})
    ]
    if backend is Backend.HEAT and _scales_itself(cluster, backend):
        warnings.append(
            "the cluster has the label auto_scaling_enabled, so Magnum deployed a Cluster Autoscaler in "
            "kube-system. Unless this one has replaced it, scale it to zero."
        )
    return warnings


def undeleted(groups: Iterable[Detail]) -> list[str]:
    """A warning for each created group that is stuck. Magnum accepts every deletion, so no write tells."""
    return [
        f"Magnum failed to delete {group.name}: {group.status_reason}. Ask the cloud's operator to remove it."
        for group in groups
        if group.unfinished and group.status == "DELETE_FAILED"
    ]


def bounds(
    group: Detail, spec: NodesSpec | None, warnings: list[str], *, reaches_zero: bool
) -> tuple[int, int]:
    """Magnum refuses a count outside its own bounds, whatever `--nodes` says."""
    low, high = group.min_node_count or 0, group.max_node_count or 0
    if group.origin and not spec:
        return 0, high or _CREATED_MAX_SIZE
    if spec:
        magnums = f"Magnum's own bounds for it are {low}..{high or 'unlimited'}"
        low, high = max(low, spec.min_size), min(high or spec.max_size, spec.max_size)
        if low > high:
            raise BadConfiguration(f"--nodes={spec} allows no size, as {magnums}. Change one of them.")
        if (low, high) != (spec.min_size, spec.max_size):
            warnings.append(f"--nodes={spec} is narrowed to {low}..{high}, as {magnums}")
    if low == 0 < high and not reaches_zero:
        warnings.append("its minimum is 1, as Magnum before API version 1.10 refuses a size of zero")
        low = 1
    return low, max(low, high)


def group_status(
    cluster: Cluster,
    backend: Backend,
    groups: Sequence[Summary],
    group: Detail,
    record: Record,
    leaving: Collection[str],
) -> GroupStatus:
    member_list, heat = record.member_list, backend is Backend.HEAT
    frozen = None
    if cluster.drops_resizes:
        frozen = f"Magnum drops every resize while the cluster is {cluster.status}"
    elif (group.status or "").startswith(("CREATE_IN", "DELETE_")):
        frozen = f"it is {group.status}"
    # Cluster API upgrades the control plane first. Under Heat that shares its status with default-worker.
    control_plane = not heat and any(other.role == "master" and other.updating for other in groups)
    suspect = group.updating and (member_list.looks_rolling or control_plane)
    upgrade = _UPGRADE if record.upgrading or suspect else None
    # A resize would replace Heat's update, which goes one batch at a time, with one that does not.
    interrupts = upgrade if heat and (record.upgrading or not record.resizing) else None
    if upgrade and heat and not interrupts:  # Magnum polls Heat, so it lags behind the members
        upgrade = _RESIZE
    # Magnum answers 202 even to a resize on which its driver will throw. A failed launch is another matter.
    short = len(member_list.staying) < group.node_count
    explained = short or any(member.error for member in member_list.members.values())
    has_failed = group.status == "UPDATE_FAILED" and not explained
    failed = _after_failed_update(cluster, backend, group) if has_failed else None
    surplus = None
    if (members := len(member_list.staying) - len(leaving)) > group.node_count:
        surplus = f"it has {members} members for a size of {group.node_count}, and some are yet to go"
    return GroupStatus(
        cannot_grow=frozen or interrupts,
        cannot_shrink=frozen or member_list.cannot_shrink or upgrade or surplus or failed,
        warnings=(f"Magnum shows {group.status}: {group.status_reason}",) if group.failed else (),
        resized_by=_DEPLOYED if _scales_itself(cluster, backend) else None,
    )


def _after_failed_update(cluster: Cluster, backend: Backend, group: Detail) -> str:
    # A Machine that the failed resize had marked would go in place of the next one that is named.
    unmark = "" if backend is Backend.HEAT else ", take cluster.x-k8s.io/delete-machine off its Machines,"
    return (
        "its last update failed, so a deletion may fail too; this ends once a resize of it succeeds, so "
        f"mend the cause{unmark} and run `openstack coe cluster resize --nodegroup {group.uuid} "
        f"{cluster.uuid} {group.node_count}`"
    )


def auto_healer(cluster: Cluster, backend: Backend) -> str | None:
    """What replaces the cluster's unready nodes, if anything does."""
    if not _is_on(_label(cluster, backend, "auto_healing_enabled", default=str(backend is not Backend.HEAT))):
        return None
    if backend is not Backend.HEAT:
        return "Magnum's MachineHealthCheck"
    # Heat's other controller, draino, only drains. It leaves the deletion to the autoscaler.
    return _HEALER if _label(cluster, backend, "auto_healing_controller") == _HEALER else None


def _scales_itself(cluster: Cluster, backend: Backend) -> bool:
    return _is_on(_label(cluster, backend, "auto_scaling_enabled"))


def _label(cluster: Cluster, backend: Backend, key: str, default: str = "") -> str:
    # Only the Helm driver falls back on the labels of the cluster's template.
    inherited = cluster.labels_skipped if backend is Backend.CAPI_HELM else None
    value = ((inherited or {}) | (cluster.labels or {})).get(key)
    return str(default if value in (None, "") else value).strip().lower()


def _is_on(value: str) -> bool:
    return value in ("1", "t", "true", "on", "y", "yes")
