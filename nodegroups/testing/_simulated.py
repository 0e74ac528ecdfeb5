"""The machines behind a mock cloud's API: they launch, boot, fail and leave as the clock moves."""

import copy
import itertools
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from nodegroups import Clock, Declared, LaunchFailure, NodeTemplate, Origin
from nodegroups._device_words import parse_devices
from nodegroups.testing._cloud import Fault, GroupSpec, MockMachine
from nodegroups.testing._faulty import FaultyCloud

_LAUNCH_FAULTS = {
    Fault.OUT_OF_CAPACITY: LaunchFailure.OUT_OF_CAPACITY,
    Fault.OVER_QUOTA: LaunchFailure.OVER_QUOTA,
}
# How long a dying launch lives, and a rival controller leaves a size alone.
_DYING_TIME, _RIVAL_TIME = 30, 20


@dataclass
class SimulatedInstance:
    """One member of a `SimulatedGroup`: a machine, or a failed launch. Times are the clock's."""

    id: str
    created: float
    boots_at: float
    registers: bool = True
    """Whether it becomes a node once it has booted."""
    failure: LaunchFailure | None = None
    """Set on a failed launch, where the cloud lists those."""
    busy: bool = False
    """Whether it runs pods."""
    gone_at: float | None = None
    """When it stops being listed; set while it is being deleted."""
    dies_at: float | None = None
    """When it vanishes by itself, if it will."""
    template_version: int = 1
    """The version of its group's template that it was launched from."""
    taken_at: float | None = None
    """When the cloud takes it away, if it has given notice of that."""


@dataclass
class SimulatedGroup:
    """One group of a `SimulatedCloud`, with its members oldest first."""

    id: str
    spec: GroupSpec
    target: int = 0
    members: list[SimulatedInstance] = field(default_factory=list)
    failure: LaunchFailure | None = None
    """Why it is short of machines just now."""
    version: int = 0
    """Rises with each change of the target."""
    template_version: int = 1
    """Rises with each `change_template`."""
    atomic_requests: int = 0
    """How many of `target` wait to be launched together."""
    origin: Origin | None = None
    """Set if a provider created it."""

    def staying(self) -> list[SimulatedInstance]:
        """The members that are not being deleted."""
        return [member for member in self.members if member.gone_at is None]


def plain_node(
    spec: GroupSpec, zone: str = "", cloud_labels: Mapping[str, str] | None = None
) -> NodeTemplate:
    zone = zone or f"zone-{spec.zone}"
    gpus = {"nvidia.com/gpu": spec.gpus} if spec.gpus else {}
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": spec.arch,
        "topology.kubernetes.io/zone": zone,
    }
    node = NodeTemplate(
        capacity={"cpu": spec.cpu, "memory": spec.memory_gib * 2**30, **gpus},
        labels={**labels, **(cloud_labels or {}), **spec.labels},
        taints=spec.taints,
        zones=[zone],
        spot=spec.spot,
    )
    return Declared(devices=parse_devices(spec.devices)).apply(node) if spec.devices else node


class SimulatedCloud(FaultyCloud[SimulatedGroup]):
    """The base of a `MockCloud`: groups whose machines launch, boot, fail and leave as `clock` moves.

    A subclass adds the cloud's API, which it serves from `view`, `resize` and `remove`, and implements
    `create_provider` and `provider_id`. For each request it holds `lock` and adds one to `calls`.

    What happens to machines and sizes is played here, and so are stale reads. The subclass throttles while
    `has` says so, and drops a reply when `loses_reply` does; an API in this process can leave that and the
    counting to `admit_call`, `admit_launch`, `admit_deletion` and `reply_to_write`. Set `faults` if it cannot
    play all these, or if it can fail its optional reads too.
    """

    faults: Collection[Fault] = frozenset(Fault) - {Fault.FAILED_OPTIONAL_READS}
    lists_failed_launches = False
    """Whether a failed launch stays as a member, rather than as a shortfall that is retried."""
    deletion_time: float = 0
    """How long a deleted machine stays listed."""
    shows_drift = False
    """Whether its provider tells which machines are from before a `change_template`."""
    shows_notices = False
    """Whether its provider learns of a `give_notice`. If not, the machine is taken without warning."""
    creates_groups = False
    """Whether its provider lists offerings and creates groups. Its API then calls `add_created_group`."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.groups: dict[str, SimulatedGroup] = {}
        """By id. Only `group` brings one up to date."""
        self.notice_listeners: list[Callable[[], None]] = []
        """Each is called after a `give_notice`, on its thread."""
        self.sells: Callable[[Origin], bool] = lambda _: True
        """Whether a created group's machines are in stock."""
        self._noticed: dict[str, float] = {}  # the deadlines still to be played, by machine
        self._serial = itertools.count(1)
        self._rival_sizes: dict[str, int] = {}
        self._rival_due: dict[str, float] = {}
        self.__listed: dict[str, tuple[object, dict[object, MockMachine]]] = {}
        """By group, as last listed. Those that have not changed are quick to list again, and to compare."""

    @abstractmethod
    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        """The `spec.providerID` of a member's node."""

    def group_id(self, spec: GroupSpec) -> str:
        """The id that the provider gives the group."""
        return spec.name

    def member_id(self, group: SimulatedGroup, serial: int) -> str:
        """The `Instance.id` of a new member. No `serial` comes twice."""
        return f"{group.spec.name}-{serial}"

    def node_name(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        """The name of a member's node."""
        return member.id

    def zone(self, spec: GroupSpec) -> str:
        """The cloud's name for the group's zone."""
        return f"zone-{spec.zone}"

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        """What this cloud adds to a node's labels, such as its instance type."""
        return {}

    def node(self, spec: GroupSpec) -> NodeTemplate:
        """What a machine of this group registers."""
        return plain_node(spec, self.zone(spec), self.cloud_labels(spec))

    # For the subclass's API

    def group(self, group_id: str) -> SimulatedGroup:
        """The group as it truly is now."""
        with self.lock:
            group, now = self.groups[group_id], self.clock.now()
            group.members = [m for m in group.members if m.gone_at is None or m.gone_at > now]
            group.members = [m for m in group.members if m.dies_at is None or m.dies_at > now]
            group.failure = None
            for _ in range(group.target - group.atomic_requests - len(group.staying())):
                self.launch(group)
            if group.atomic_requests:
                self._launch_together(group)
            return group

    def _launch_together(self, group: SimulatedGroup) -> None:
        before, failure = len(group.members), group.failure
        for launched in range(1, group.atomic_requests + 1):
            self.launch(group)
            if len(group.members) < before + launched or group.members[-1].failure:
                group.members, group.failure = group.members[:before], failure
                return
        group.atomic_requests = 0

    def view(self, group_id: str) -> SimulatedGroup:
        """The group as a read shows it."""
        self._play_others(group_id)
        return self._frozen.get(group_id) or self.group(group_id)

    def find_instance(self, machine_id: str) -> tuple[SimulatedGroup, SimulatedInstance]:
        """A member by its id, with its group. Raises `KeyError` if there is none."""
        for group in self.groups.values():
            for member in group.members:
                if member.id == machine_id:
                    return group, member
        raise KeyError(f"the mock has no machine {machine_id!r}")

    def launch(self, group: SimulatedGroup, member_id: str | None = None) -> None:
        """Try to start one machine. The target is left alone."""
        failure = next((kind for fault, kind in _LAUNCH_FAULTS.items() if self.has(fault, group.id)), None)
        if group.origin and not (failure or self.sells(group.origin)):
            failure = LaunchFailure.OUT_OF_CAPACITY
        if failure and not self.lists_failed_launches:
            group.failure = failure
            return
        now, dies = self.clock.now(), not failure and self.has(Fault.DYING_LAUNCHES, group.id)
        group.members.append(
            SimulatedInstance(
                id=member_id or self.member_id(group, next(self._serial)),
                created=now,
                boots_at=now + group.spec.boot_time,
                registers=not (dies or self.has(Fault.NEVER_REGISTERS, group.id)),
                failure=failure,
                dies_at=now + _DYING_TIME if dies else None,
                template_version=group.template_version,
            )
        )

    def resize(self, group_id: str, size: int) -> None:
        """Set the target. A surplus costs the busiest machines, so that the mistake shows."""
        with self.lock:
            group = self.group(group_id)
            if size < len(group.staying()) and self.has(Fault.FAILED_DELETIONS, group_id):
                return
            if size < group.target:
                group.atomic_requests = 0
            group.target, group.version = size, group.version + 1
            by_harm = sorted(group.staying(), key=lambda m: (not m.busy, m.failure is not None))
            for victim in by_harm[: max(0, len(by_harm) - size)]:
                victim.gone_at = self.clock.now() + self.deletion_time
                self.unnamed_victims.append(victim.id)
            self.group(group_id)

    def grow_atomically(self, group_id: str, delta: int) -> None:
        """Raise the target by machines that wait until all can be launched. `resize` takes them back."""
        with self.lock:
            group = self.group(group_id)
            group.target, group.version = group.target + delta, group.version + 1
            group.atomic_requests += delta
            self.group(group_id)

    def remove(self, group_id: str, member_id: str, *, lower_target: bool = True) -> None:
        """Delete a member by name. Unless the target is lowered, another takes its place."""
        with self.lock:
            group = self.group(group_id)
            if lower_target and self.has(Fault.FAILED_DELETIONS, group_id):
                return
            victim = self._victim(group, member_id) if lower_target else member_id
            member = next(m for m in group.staying() if m.id == victim)
            member.gone_at = self.clock.now() + self.deletion_time
            if lower_target:
                group.target, group.version = group.target - 1, group.version + 1

    def replace(self, group_id: str, member_id: str) -> None:
        """Delete a member by name and keep the target, on request. The faults of deletions apply."""
        with self.lock:
            if not self.has(Fault.FAILED_DELETIONS, group_id):
                self.remove(group_id, self._victim(self.group(group_id), member_id), lower_target=False)
                self.group(group_id)

    def add_created_group(self, spec: GroupSpec, origin: Origin) -> str:
        """Add a group that a provider has asked for, and return its id."""
        with self.lock:
            group_id = self.add_group(spec)
            self.groups[group_id].origin = origin
            return group_id

    def drop_group(self, group_id: str) -> None:
        """Delete a group. Any machines go with it, as victims that nobody named."""
        with self.lock:
            self.unnamed_victims += (member.id for member in self.group(group_id).staying())
            del self.groups[group_id]
            self._frozen.pop(group_id, None)
            self.__listed.pop(group_id, None)

    def created_parts(self) -> Sequence[str]:
        """The ids of all that providers have created and not deleted. Extend it by templates and the like."""
        with self.lock:
            return [group.id for group in self.groups.values() if group.origin]

    def _victim(self, group: SimulatedGroup, named: str) -> str:
        """The member that goes when this one is named."""
        others = [m for m in group.staying() if m.id != named]
        if not (others and self.has(Fault.IGNORED_NAMES, group.id)):
            return named
        self.unnamed_victims.append(max(others, key=lambda m: m.busy).id)
        return self.unnamed_victims[-1]

    def _play_others(self, group_id: str) -> None:
        """What is done unasked. Not part of `group`, which a subclass may call in the middle of a change."""
        with self.lock:
            due = [i for i, deadline in self._noticed.items() if deadline <= self.clock.now()]
            for machine_id in due:  # first, since a subclass's `preempt` may come back here
                del self._noticed[machine_id]
            for machine_id in due:
                if any(m.id == machine_id for group in self.groups.values() for m in group.staying()):
                    self.preempt(machine_id)
            self._play_rival(group_id)

    def _play_rival(self, group_id: str) -> None:
        with self.lock:
            size, now = self._rival_sizes.get(group_id), self.clock.now()
            if (
                size is None
                or size == self.groups[group_id].target
                or not self.has(Fault.UNDONE_RESIZES, group_id)
            ):
                self._rival_due.pop(group_id, None)
            elif now >= self._rival_due.setdefault(group_id, now + _RIVAL_TIME):
                del self._rival_due[group_id]
                self.set_target(group_id, size)

    # MockCloud

    def inject(self, fault: Fault, group_id: str | None = None) -> None:
        with self.lock:
            if fault is Fault.UNDONE_RESIZES:
                self._rival_sizes |= {
                    i: self.target(i) for i in self._chosen(group_id) if not self.has(fault, i)
                }
            super().inject(fault, group_id)

    def add_group(self, spec: GroupSpec) -> str:
        with self.lock:
            group = SimulatedGroup(self.group_id(spec), spec, target=spec.size)
            if group.id in self.groups:
                raise ValueError(f"there is a group {spec.name!r} already; give each its own name")
            now = self.clock.now()
            group.members = [
                SimulatedInstance(self.member_id(group, next(self._serial)), now, now)
                for _ in range(spec.size)
            ]
            self.groups[group.id] = group
            if self.has(Fault.UNDONE_RESIZES):
                self._rival_sizes[group.id] = spec.size
            return group.id

    def target(self, group_id: str) -> int:
        self._play_others(group_id)
        return self.group(group_id).target

    def set_target(self, group_id: str, size: int) -> None:
        self.resize(group_id, size)

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        with self.lock:
            self._play_others(group_id)
            group, now = self.group(group_id), self.clock.now()
            node, driver_time = kind = self.node(group.spec), group.spec.driver_time
            earlier, known = self.__listed.get(group_id, (None, {}))
            known = known if earlier == kind else {}
            looks = [
                (
                    m.id,
                    self.node_name(group, m),
                    self.provider_id(group, m),
                    m.registers and m.boots_at <= now,
                )
                for m in group.staying()
                if m.failure is None
            ]
            found = [
                known.get(look)
                or MockMachine(
                    id=look[0],
                    node_name=look[1],
                    provider_id=look[2],
                    node=node if look[3] else None,
                    driver_time=driver_time,
                )
                for look in looks
            ]
            self.__listed[group_id] = kind, dict(zip(looks, found, strict=True))
            return found

    def mark_busy(self, machine_id: str, busy: bool = True) -> None:
        with self.lock:
            self.find_instance(machine_id)[1].busy = busy

    def change_template(self, group_id: str) -> None:
        """Give the group a new image, which only the machines launched from now on have."""
        with self.lock:
            self.group(group_id).template_version += 1

    def give_notice(self, machine_id: str, seconds: float) -> None:
        """Announce that a machine will be taken in so long, and then take it as `preempt` does."""
        with self.lock:
            member, deadline = self.find_instance(machine_id)[1], self.clock.now() + seconds
            if member.taken_at is None or deadline < member.taken_at:
                member.taken_at = self._noticed[machine_id] = deadline
            listeners = list(self.notice_listeners)
        for listener in listeners:
            listener()

    def preempt(self, machine_id: str) -> None:
        with self.lock:
            self.remove(self.find_instance(machine_id)[0].id, machine_id, lower_target=False)

    def _known_group_ids(self) -> list[str]:
        return list(self.groups)

    def _still_image(self, group_id: str) -> SimulatedGroup:
        return copy.deepcopy(self.group(group_id))
