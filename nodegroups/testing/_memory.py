"""A cloud and its provider, all in memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product

from nodegroups import (
    BadConfiguration,
    CapacityType,
    Clock,
    CloudError,
    Conflict,
    DriverProvider,
    GroupState,
    GroupStatus,
    Instance,
    InstanceState,
    LaunchError,
    Membership,
    Notice,
    Offering,
    Origin,
    Pattern,
    Provider,
    Refused,
    Throttled,
)
from nodegroups._device_words import parse_devices
from nodegroups.testing._cloud import Fault, GroupSpec, MachineType
from nodegroups.testing._memory_adoption import adopted_groups
from nodegroups.testing._simulated import SimulatedCloud, SimulatedGroup, SimulatedInstance

GPU_LABEL = "nodegroups/gpu"
_TYPE_LABEL = "node.kubernetes.io/instance-type"
_CREATED_MAX_SIZE = 1000
_USUAL_TYPES = tuple(
    MachineType(
        f"{family}-{cpu}", cpu, cpu * gib, round(cpu * rate, 4), spot_price=round(cpu * rate * 0.4, 4)
    )
    for family, gib, rate in (("compute", 2, 0.042), ("general", 4, 0.051), ("memory", 8, 0.069))
    for cpu in (2, 4, 8, 16, 32, 64)
)


class MemoryCloud(SimulatedCloud):
    """A `MockCloud` with no server and no SDK. It plays every `Fault`; `open()` gives its provider."""

    faults: Collection[Fault] = frozenset(Fault)
    shows_drift = shows_notices = creates_groups = True
    machine_types: Sequence[MachineType] = _USUAL_TYPES
    """What it sells beside its groups."""
    grows_atomically = False
    """Whether its groups offer an atomic increase. Most clouds have none."""

    foreign: Collection[str] = ()
    """The groups that stand for another autoscaler's machines. Only a pattern that adopts them lists any."""

    def create_provider(self) -> Provider:
        return _MemoryProvider(MemoryDriver(self), self.clock)

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return f"memory:///{member.id}"

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        labels = {GPU_LABEL: "generic" if spec.gpus else "", _TYPE_LABEL: spec.machine_type}
        return {key: value for key, value in labels.items() if value}


class MemoryDriver:
    """The `Driver` and `CreatingDriver` for a `MemoryCloud`."""

    def __init__(self, cloud: SimulatedCloud) -> None:
        self._cloud = cloud
        self._listening = ExitStack()
        self._lists_created = False
        self._instances: dict[str, dict[tuple[object, ...], Instance]] = {}  # by group, as last read
        self._patterns: Sequence[Pattern] = ()
        self._adopted: dict[str, tuple[str, GroupState[None]]] = {}  # by id, with its foreign group

    def read_all(self) -> Mapping[str, GroupState[None] | CloudError]:
        self._cloud.admit_call(Fault.THROTTLED_READS, None)
        self._instances = {id_: known for id_, known in self._instances.items() if id_ in self._cloud.groups}
        own: dict[str, GroupState[None] | CloudError] = {
            group_id: Throttled("too many reads")
            if self._cloud.has(Fault.THROTTLED_READS, group_id)
            else self._state(group_id)
            for group_id, group in list(self._cloud.groups.items())
            if (self._lists_created or not group.origin) and group_id not in self._foreign()
        }
        return own | self._read_adopted()

    def _foreign(self) -> Collection[str]:
        return getattr(self._cloud, "foreign", ())

    def _read_adopted(self) -> dict[str, GroupState[None]]:
        found = list(adopted_groups(self._patterns, [self._state(each) for each in self._foreign()]))
        self._adopted |= {part.id: (whole, part) for whole, part in found}
        return {part.id: part for _, part in found}

    def read(self, group_id: str) -> GroupState[None]:
        self._cloud.admit_call(Fault.THROTTLED_READS, group_id)
        if group_id in self._adopted:
            emptied = replace(self._adopted[group_id][1], target=0, instances=[])
            return self._read_adopted().get(group_id, emptied)
        if group_id not in self._cloud.groups:
            raise BadConfiguration(f"there is no group {group_id}")
        return self._state(group_id)

    def grow(self, group: GroupState[None], delta: int) -> None:
        self._cloud.admit_call(Fault.THROTTLED_WRITES, group.id)
        self._cloud.resize(group.id, group.target + delta)
        self._cloud.reply_to_write(group.id)

    def grow_atomically(self, group: GroupState[None], delta: int) -> None:
        self._cloud.admit_call(Fault.THROTTLED_WRITES, group.id)
        self._cloud.grow_atomically(group.id, delta)
        self._cloud.reply_to_write(group.id)

    def withdraw(self, group: GroupState[None], delta: int) -> None:
        self._cloud.admit_call(Fault.THROTTLED_WRITES, group.id)
        with self._cloud.lock:
            if len(self._cloud.group(group.id).staying()) > group.target - delta:
                raise Refused(f"the requests of {group.id} have been filled meanwhile")
            self._cloud.resize(group.id, group.target - delta)
        self._cloud.reply_to_write(group.id)

    def delete(self, group: GroupState[None], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        if group.id in self._adopted:
            group = replace(group, id=self._adopted[group.id][0])
        self._cloud.admit_deletion(group.id)
        with self._cloud.lock:
            if missing := {i.id for i in instances} - {m.id for m in self._cloud.group(group.id).staying()}:
                raise Refused(f"{group.id} has no machine {min(missing)}")
            for instance in instances:
                self._cloud.remove(group.id, instance.id)
        self._cloud.reply_to_write(group.id)
        return {}

    def replace(self, group: GroupState[None], instance: Instance) -> None:
        self._cloud.admit_deletion(group.id)
        with self._cloud.lock:
            if all(m.id != instance.id for m in self._cloud.group(group.id).staying()):
                raise Refused(f"{group.id} has no machine {instance.id}")
            self._cloud.replace(group.id, instance.id)
        self._cloud.reply_to_write(group.id)

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self._lists_created, self._patterns = True, patterns

    def read_offerings(self, pattern: Pattern, source: GroupState[None] | None) -> Sequence[Offering]:
        if source is None:
            raise BadConfiguration("this cloud has no node classes. Name a group as the pattern.")
        self._cloud.admit_call(Fault.FAILED_OPTIONAL_READS, source.id)
        group, offerings = self._cloud.group(source.id), []
        for kind in self._machine_types(group.spec):
            prices = {CapacityType.ON_DEMAND: kind.price, CapacityType.SPOT: kind.spot_price}
            prices[CapacityType.RESERVED] = kind.price if kind.reserved else None
            for zone, (capacity_type, price) in product(kind.zones, prices.items()):
                origin = Origin(
                    pool=pattern.pool,
                    pattern=group.id,
                    version=str(group.template_version),
                    machine_type=kind.name,
                    zone=self._cloud.zone(replace(group.spec, zone=zone)),
                    capacity_type=capacity_type,
                )
                if price is not None:
                    node = self._cloud.node(_variant(group.spec, origin, kind, zone))
                    limit = kind.reserved if capacity_type is CapacityType.RESERVED else None
                    offerings.append(Offering(origin=origin, template=node, price=price, limit=limit))
        return offerings

    def created_group_id(self, origin: Origin) -> str:
        return origin.name

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[None] | None) -> None:
        origin, cloud = offering.origin, self._cloud
        cloud.admit_call(Fault.THROTTLED_WRITES, origin.name)
        with cloud.lock:
            like = cloud.group(origin.pattern)
            if str(like.template_version) != origin.version:
                raise Conflict(f"{like.id} has a new template")
            kind = next(each for each in self._machine_types(like.spec) if each.name == origin.machine_type)
            zone = next(
                each for each in kind.zones if cloud.zone(replace(like.spec, zone=each)) == origin.zone
            )
            if origin.name not in cloud.groups:
                cloud.add_created_group(_variant(like.spec, origin, kind, zone), origin)
        cloud.reply_to_write(origin.name)

    def destroy(self, group: GroupState[None]) -> None:
        if group.id in self._adopted:  # it is only a name
            return
        self._cloud.admit_deletion(group.id)
        self._cloud.drop_group(group.id)
        self._cloud.reply_to_write(group.id)

    def _machine_types(self, like: GroupSpec) -> Sequence[MachineType]:
        return [each for each in getattr(self._cloud, "machine_types", ()) if _can_run(like, each)]

    def watch_notices(self, wake: Callable[[], None]) -> None:
        self._cloud.notice_listeners.append(wake)
        self._listening.callback(self._cloud.notice_listeners.remove, wake)
        if self.notices():  # as a restart finds them
            wake()

    def notices(self) -> Mapping[Membership, Notice]:
        with self._cloud.lock:
            return {
                Membership(group.id, m.id): Notice(
                    what="an interruption", deadline=m.taken_at, preemption=True
                )
                for group in self._cloud.groups.values()
                for m in group.members
                if m.taken_at is not None
            }

    def close(self) -> None:
        self._listening.close()

    def _state(self, group_id: str) -> GroupState[None]:
        with self._cloud.lock:
            group = self._cloud.view(group_id)
            error = LaunchError(group.failure, group.failure.value) if group.failure else None
            is_partial = self._cloud.has(Fault.FAILED_OPTIONAL_READS, group_id)
            is_atomic = getattr(self._cloud, "grows_atomically", False)
            status = GroupStatus(
                launch_error=error,
                warnings=("its template cannot be read",) if is_partial else (),
                resized_by="the mock's rival" if self._cloud.has(Fault.UNDONE_RESIZES, group_id) else None,
            )
            return GroupState(
                id=group.id,
                min_size=group.spec.min_size,
                floor=0,
                max_size=group.spec.max_size,
                target=group.target,
                instances=self._list(group),
                native=None,
                template=None if is_partial else self._cloud.node(group.spec),
                status=status,
                declared_price=group.spec.price,
                cannot_grow_atomically=None if is_atomic else "this cloud has no atomic increase",
                atomic_requests=group.atomic_requests,
                origin=group.origin,
            )

    def _list(self, group: SimulatedGroup) -> list[Instance]:
        """Those that have not changed are the same objects as before, which the kit compares quickly."""
        known, now, common = (
            self._instances.get(group.id, {}),
            self._cloud.clock.now(),
            (group.template_version, group.spec.spot),
        )
        looks = [
            (m.id, m.created, m.gone_at, m.boots_at > now, m.failure, m.template_version, common)
            for m in group.members
        ]
        found = [
            known.get(look) or self._instance(group, m) for look, m in zip(looks, group.members, strict=True)
        ]
        self._instances[group.id] = dict(zip(looks, found, strict=True))
        return found

    def _instance(self, group: SimulatedGroup, member: SimulatedInstance) -> Instance:
        if member.gone_at is not None:
            state = InstanceState.DELETING
        elif member.failure or member.boots_at > self._cloud.clock.now():
            state = InstanceState.CREATING
        else:
            state = InstanceState.RUNNING
        made, latest = member.template_version, group.template_version
        return Instance(
            id=member.id,
            state=state,
            provider_id=self._cloud.provider_id(group, member),
            created=member.created,
            error=LaunchError(member.failure, member.failure.value) if member.failure else None,
            spot=group.spec.spot,
            drift=f"it was made from version {made} of the template, not {latest}"
            if made != latest
            else None,
        )


def _can_run(like: GroupSpec, kind: MachineType) -> bool:
    """As on real clouds, declared devices hold only for types with the pattern's GPUs."""
    if kind.arch != like.arch:
        return False
    if not like.devices:
        return True
    claimed = sum(len(pool.devices) for pool in parse_devices(like.devices) if "gpu" in pool.driver)
    return kind.gpus == (like.gpus or claimed)


def _variant(like: GroupSpec, origin: Origin, kind: MachineType, zone: str) -> GroupSpec:
    return replace(
        like,
        name=origin.name,
        min_size=0,
        max_size=_CREATED_MAX_SIZE,
        size=0,
        cpu=kind.cpu,
        memory_gib=kind.memory_gib,
        gpus=kind.gpus,
        zone=zone,
        price=None,
        spot=origin.capacity_type is CapacityType.SPOT,
        machine_type=kind.name,
    )


class _MemoryProvider(DriverProvider[None]):
    def __init__(self, driver: MemoryDriver, clock: Clock, cluster_name: str = "") -> None:
        super().__init__(driver, clock, gpu_label=GPU_LABEL, cluster_name=cluster_name)
        self._driver = driver

    def close(self) -> None:
        self._driver.close()
