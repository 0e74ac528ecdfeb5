"""What a group's objects mean, in the kit's terms."""

import re

from nodegroups import BadConfiguration, GroupState, GroupStatus, Instance, InstanceState
from providers.clusterapi._api import Api
from providers.clusterapi._drift import drift
from providers.clusterapi._group import Group
from providers.clusterapi._health_checks import is_passed_over, repaired_by
from providers.clusterapi._holds import (
    cannot_delete,
    cannot_replace,
    cannot_scale,
    cannot_shrink,
    rival_warnings,
)
from providers.clusterapi._launches import launch_error, machine_warnings, shortfall
from providers.clusterapi._objects import Machine, Scalable
from providers.clusterapi._template import declare

_CREATED_MAX_SIZE = 1000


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
    low, high = (0, _CREATED_MAX_SIZE) if group.origin else bounds(group.api, group.resource)
    if high == 0 and not group.is_only_a_pattern:
        raise BadConfiguration(f"{group.resource.id} is not autoscaled any more: its maximum size is 0")
    declared, template = declare(
        group.api, group.resource, group.infrastructure, default_arch, from_zero=low == 0 < high
    )
    held = cannot_scale(group) if high else "its maximum size is 0, so it is only a pattern"
    is_partial = group.lacks_template or group.resource.metadata.deletion_timestamp is not None
    return GroupState(
        id=group.resource.id,
        min_size=low,
        floor=0,
        max_size=high,
        target=group.replicas,
        instances=_instances(group),
        native=group,
        template=template,
        options=declared.options,
        declared_price=declared.price,
        cannot_replace=cannot_replace(group),
        origin=group.origin,
        unfinished=group.origin is not None and group.is_empty and is_partial,
        status=GroupStatus(
            cannot_grow=held,
            cannot_shrink=held or cannot_shrink(group),
            launch_error=shortfall(group),
            resized_by=", ".join(group.resource.replicas_appliers) or None,
            warnings=(*declared.warnings, *rival_warnings(group), *dict.fromkeys(machine_warnings(group))),
        ),
    )


def _instances(group: Group) -> tuple[Instance, ...]:
    if group.machines:
        held, drifted = cannot_delete(group), drift(group)
        return tuple(_instance(group, m, held.get(m.name), drifted.get(m.name)) for m in group.machines)
    return tuple(
        Instance(id=provider_id, state=InstanceState.RUNNING, provider_id=provider_id)
        for provider_id in group.resource.spec.provider_id_list
    )


def _instance(group: Group, machine: Machine, held: str | None, drifted: str | None) -> Instance:
    node, created = machine.status.node_ref, machine.metadata.creation_timestamp
    if machine.name in group.doomed or not machine.staying:
        state = InstanceState.DELETING
    else:
        state = InstanceState.RUNNING if node else InstanceState.CREATING
    # Cluster API leaves such a Machine to the rollout, which under OnDelete waits for us.
    is_ours = drifted and is_passed_over(machine)
    return Instance(
        id=machine.name,
        state=state,
        provider_id=machine.spec.provider_id or None,
        node_name=node.name if node else None,
        created=created.timestamp() if created else None,
        error=launch_error(group, machine),
        cannot_delete=held,
        drift=drifted,
        repaired_by=None if is_ours else repaired_by(group.api, group.health_checks, machine),
    )
