"""A group's members: what each means to the kit, and when a list of them is too old."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from nodegroups import Instance, InstanceState, LaunchError, LaunchFailure
from providers.gcp._api import Message
from providers.gcp._errors import is_fatal, launch_error
from providers.gcp._names import GroupRef, last_part, part_after
from providers.gcp._upkeep import Upkeep

_STATES = {
    **dict.fromkeys(("CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING"), InstanceState.CREATING),
    **dict.fromkeys(("DELETING", "ABANDONING"), InstanceState.DELETING),
}
_UPDATES = ("RECREATING", "RESTARTING", "REFRESHING")


class Source(NamedTuple):
    """What a VM is made from."""

    template: str
    """Its URL."""
    machine_type: str = ""
    """Set if the group chooses among several."""


def group_size(mig: Message) -> int:
    """Suspended VMs count, as their nodes stay registered. Stopped ones do not."""
    return int(mig.target_size + mig.target_suspended_size)


def counts(mig: Message) -> tuple[object, ...]:
    """What a list of groups tells about one's members. When it changes, so have they."""
    actions = tuple((field.name, count) for field, count in mig.current_actions.ListFields())
    return mig.id, mig.target_size, mig.target_suspended_size, mig.status.is_stable, actions


def is_empty(mig: Message) -> bool:
    idle = not any(count for _, count in mig.current_actions.ListFields())
    return bool(idle and mig.status.is_stable and not group_size(mig))


@dataclass(frozen=True, slots=True)
class Members:
    instances: Sequence[Instance]
    paths: Mapping[str, str]
    """How a deletion names each member, stopped ones included."""
    templates: Mapping[str, str]
    """Of the idle members. Another's is only the one that it is meant to get."""
    sources: Mapping[str, Source]
    unlaunched: Sequence[str]
    """Those that are to be created and have no VM yet, the queued ones first."""
    updating: bool
    stateful: bool
    """Whether a per-instance configuration gives any of them a disk, an address or metadata."""
    counts: tuple[object, ...]
    settled: bool
    """Whether the list will hold for as long as `counts` does."""
    listed_at: float
    upkeep: Upkeep
    """What `instances` were judged by."""

    @classmethod
    def of(cls, ref: GroupRef, mig: Message, members: Sequence[Message], now: float) -> Self:
        instances = tuple(_instance(ref, m) for m in members if m.target_status != "STOPPED")
        unlaunched = [m for m in members if m.current_action == "CREATING" and not m.instance_status]
        unlaunched.sort(key=lambda m: (bool(m.instance), bool(m.last_attempt.errors.errors)))
        return cls(
            instances=instances,
            paths={_name(m): _path(m) for m in members},
            templates={_name(m): m.version.instance_template for m in members if m.current_action == "NONE"},
            sources={_name(m): _source(m) for m in members if m.version.instance_template},
            unlaunched=[_name(m) for m in unlaunched],
            updating=any(m.current_action in _UPDATES and not m.last_attempt.errors.errors for m in members),
            stateful=any(m.preserved_state_from_config.ListFields() for m in members),
            counts=counts(mig),
            settled=mig.status.is_stable
            and len(instances) == group_size(mig)
            and all(instance.state is InstanceState.RUNNING for instance in instances),
            listed_at=now,
            upkeep=Upkeep("", None),
        ).under(Upkeep.of(mig))

    def under(self, upkeep: Upkeep) -> Self:
        """The same list, judged by the group's present settings. Those change without its counts."""
        if upkeep == self.upkeep:
            return self
        instances = tuple(
            replace(i, drift=upkeep.drift(self.templates.get(i.id, "")), repaired_by=upkeep.repaired_by)
            for i in self.instances
        )
        return replace(self, instances=instances, upkeep=upkeep)


def _name(member: Message) -> str:
    return member.name or last_part(member.instance)


def _source(member: Message) -> Source:
    chosen = member.properties_from_flexibility_policy.machine_type
    return Source(member.version.instance_template, last_part(chosen))


def _path(member: Message) -> str:
    """A queued member has no URL, and goes by its name."""
    zone = part_after("zones", member.instance)
    return f"zones/{zone}/instances/{_name(member)}" if zone else _name(member)


def _instance(ref: GroupRef, member: Message) -> Instance:
    name, state = _name(member), _STATES.get(member.current_action, InstanceState.RUNNING)
    project = part_after("projects", member.instance) or ref.scope.project
    zone = part_after("zones", member.instance) or ref.scope.fields.get("zone")
    return Instance(
        id=name,
        state=state,
        provider_id=f"gce://{project}/{zone}/{name}" if zone else None,
        node_name=name,
        # A running VM keeps the errors of the attempts before the one that worked.
        error=_error(member) if state is InstanceState.CREATING else None,
    )


def _error(member: Message) -> LaunchError | None:
    errors = [launch_error(error.code, error.message) for error in member.last_attempt.errors.errors]
    if member.instance_status not in ("", "PROVISIONING", "STAGING"):
        errors = [error for error in errors if is_fatal(error)]
    return min(errors, key=lambda e: (e.kind is LaunchFailure.OTHER, not is_fatal(e)), default=None)
