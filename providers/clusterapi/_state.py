"""A group's objects, and what they mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nodegroups import (
    BadConfiguration,
    GroupState,
    GroupStatus,
    Instance,
    InstanceState,
    LaunchError,
    LaunchFailure,
)
from providers.clusterapi._api import CAPACITY, CLUSTER_API, Api
from providers.clusterapi._marks import Intent, foreign_mark, intent_of
from providers.clusterapi._objects import MACHINE_DEPLOYMENT, MACHINE_POOL, MACHINE_SET, Machine, Scalable
from providers.clusterapi._template import Infrastructure, declare, node_template

MIGRATING = "it is migrating between the Machine API and Cluster API"
_REVISION = "machinedeployment.clusters.x-k8s.io/revision"
# Infrastructure providers pass on their cloud's own words.
_SHORTAGES = {
    LaunchFailure.OVER_QUOTA: re.compile(r"quota|(Vcpu|Instance(Count)?)(Limit)?Exceeded", re.IGNORECASE),
    LaunchFailure.OUT_OF_CAPACITY: re.compile(
        r"Insufficient\w*Capacity|InsufficientResources|RESOURCE_POOL_EXHAUSTED|AllocationFailed"
        r"|SkuNotAvailable|No valid host"
    ),
}


@dataclass(frozen=True)
class Group:
    """A scalable resource with what it owns. Equal groups have equal states."""

    api: Api
    resource: Scalable
    machines: tuple[Machine, ...]
    sets: tuple[Scalable, ...] = ()
    """Of a MachineDeployment."""
    infrastructure: Infrastructure | str | None = None
    """Its infrastructure template, or why that cannot be read."""
    held: str | None = None
    """Why something outside these objects forbids writes."""

    @property
    def path(self) -> str:
        meta = self.resource.metadata
        return self.api.path(self.resource.kind, meta.namespace, meta.name)

    @property
    def replicas(self) -> int:
        if self.resource.spec.replicas is None:
            raise BadConfiguration("it has no spec.replicas. Set it to the number of its Machines.")
        return self.resource.spec.replicas

    @cached_property
    def staying(self) -> list[Machine]:
        return [machine for machine in self.machines if machine.staying]

    @cached_property
    def marked(self) -> dict[str, Intent]:
        """The Machines that carry our mark, and that the controller has not begun to delete."""
        return {machine.name: intent for machine in self.staying if (intent := intent_of(machine))}

    @cached_property
    def doomed(self) -> set[str]:
        """The marked Machines for which the size has been lowered. Any other mark of ours is stale."""
        if len(self.staying) <= self.replicas:
            return set()
        return {name for name, intent in self.marked.items() if self.replicas <= intent.replicas}

    @cached_property
    def stale_marks(self) -> list[tuple[Machine, Intent]]:
        stale = self.marked.keys() - self.doomed
        return [(m, self.marked[m.name]) for m in self.staying if m.name in stale]

    @property
    def rolling_out(self) -> bool:
        if self.resource.kind != MACHINE_DEPLOYMENT:
            return False
        older = sorted(self.sets, key=_revision)[:-1]
        owners = {machine.metadata.owner(MACHINE_SET) for machine in self.staying}
        return len(owners) > 1 or any(s.spec.replicas or s.status.replicas for s in older)


def bounds(api: Api, resource: Scalable) -> tuple[int, int]:
    """The minimum and maximum size. A maximum of 0 means that the group is not autoscaled."""
    sizes = []
    for key in (api.min_key, api.max_key):
        text = resource.metadata.annotations.get(key, "0").strip()
        if not re.fullmatch(r"\+?[0-9]{1,9}", text):
            raise BadConfiguration(f'{key} is {text!r}. Write a whole number that is not negative, like "3".')
        sizes.append(int(text))
    low, high = sizes
    if low > high:
        raise BadConfiguration(f"its minimum size is {low} but its maximum {high}. Raise {api.max_key}.")
    return low, high


def describe(group: Group, default_arch: str) -> GroupState[Group]:
    """Raises `BadConfiguration` if the group cannot be driven."""
    low, high = bounds(group.api, group.resource)
    if high == 0:
        raise BadConfiguration(f"{group.resource.id} is not autoscaled any more: its maximum size is 0")
    infrastructure = group.infrastructure if isinstance(group.infrastructure, Infrastructure) else None
    declared = declare(group.api, group.resource, infrastructure, default_arch)
    template = node_template(declared)
    if template is None and low == 0:
        cause = f" ({group.infrastructure})" if isinstance(group.infrastructure, str) else ""
        declared.warnings.append(
            f"its capacity is unknown{cause}; to grow it from zero, annotate it with {CAPACITY}cpu and memory"
        )
    held = _held(group)
    return GroupState(
        id=group.resource.id,
        min_size=low,
        max_size=high,
        target=group.replicas,
        instances=_instances(group),
        native=group,
        template=template,
        options=declared.options,
        declared_price=declared.price,
        status=GroupStatus(
            cannot_grow=held,
            cannot_shrink=held or cannot_shrink(group),
            launch_error=_shortfall(group),
            warnings=(*declared.warnings, *dict.fromkeys(_machine_warnings(group))),
        ),
    )


def _held(group: Group) -> str | None:
    meta, status = group.resource.metadata, group.resource.status
    if status.authoritative_api == "Migrating":
        return MIGRATING
    if not group.api.is_machine_api:
        for prefix in (group.api.group, CLUSTER_API):
            if f"{prefix}/paused" in meta.annotations:
                return f"it is paused by the annotation {prefix}/paused"
    if status.condition("Paused", "True"):
        return "it or its Cluster is paused"
    manager = meta.annotations.get(f"{CLUSTER_API}/replicas-managed-by", "false")
    if group.resource.kind == MACHINE_POOL and manager != "false":
        return f"its size is the cloud's to set, as it has the annotation {CLUSTER_API}/replicas-managed-by"
    return "it is being deleted" if meta.deletion_timestamp else group.held


def cannot_shrink(group: Group) -> str | None:
    if group.rolling_out:
        return "a rollout is under way, and the controller would choose which MachineSet shrinks"
    if not group.machines and group.resource.spec.provider_id_list:
        return "its infrastructure provider makes no Machines for a pool, so none can be named"
    if 1 < len(group.staying) <= group.replicas:
        for machine in group.staying:
            if machine.status.node_ref and (key := foreign_mark(group.api, machine)):
                return (
                    f"Machine {machine.name} has another's {key} annotation, and could be deleted in place "
                    "of the one we name; remove the annotation, or lower the replicas to let it go"
                )
    return None


def _instances(group: Group) -> tuple[Instance, ...]:
    if group.machines:
        return tuple(_instance(machine, machine.name in group.doomed) for machine in group.machines)
    return tuple(
        Instance(id=provider_id, state=InstanceState.RUNNING, provider_id=provider_id)
        for provider_id in group.resource.spec.provider_id_list
    )


def _instance(machine: Machine, doomed: bool) -> Instance:
    node, created = machine.status.node_ref, machine.metadata.creation_timestamp
    if doomed or not machine.staying:
        state = InstanceState.DELETING
    else:
        state = InstanceState.RUNNING if node else InstanceState.CREATING
    return Instance(
        id=machine.name,
        state=state,
        provider_id=machine.spec.provider_id or None,
        node_name=node.name if node else None,
        created=created.timestamp() if created else None,
        error=launch_error(machine),
    )


def launch_error(machine: Machine) -> LaunchError | None:
    if machine.status.node_ref:
        return None
    if failure := machine.status.failure:
        return _classify(failure[0] or "ProvisioningFailed", failure[1])
    # v1beta2 has no terminal failures, and this condition is also false while all goes well.
    if unready := machine.status.condition("InfrastructureReady", "False"):
        error = _classify(unready.reason, unready.message)
        return None if error.kind is LaunchFailure.OTHER else error
    return None


def _shortfall(group: Group) -> LaunchError | None:
    if len(group.staying or group.resource.spec.provider_id_list) >= group.replicas:
        return None
    for resource in (group.resource, *group.sets):
        if failure := resource.status.failure:
            return _classify(failure[0] or "ProvisioningFailed", failure[1])
        stuck = resource.status.condition("MachinesCreated", "False")
        if stuck and stuck.reason.endswith(("CreationFailed", "CloningFailed")):
            return _classify(stuck.reason, stuck.message)
    return None


def _classify(code: str, message: str) -> LaunchError:
    kind = next((k for k, words in _SHORTAGES.items() if words.search(f"{code} {message}")), None)
    return LaunchError(kind or LaunchFailure.OTHER, code, message)


def _machine_warnings(group: Group) -> Iterator[str]:
    for machine in group.machines:
        status = machine.status
        if status.failure and (status.node_ref or not machine.staying):
            when = "has failed" if machine.staying else "has failed, and is not deleted yet"
            reason, message = status.failure
            yield f"Machine {machine.name} {when}: {message or reason or 'no cause given'}"
        elif machine.staying and not status.node_ref:
            unready = status.condition("InfrastructureReady", "False")
            if unready and unready.message and not unready.reason.startswith("Waiting"):
                yield f"a new Machine's infrastructure is not ready: {unready.message}"


def _revision(machine_set: Scalable) -> int:
    text = machine_set.metadata.annotations.get(_REVISION, "")
    return int(text) if text.isdecimal() else 0
