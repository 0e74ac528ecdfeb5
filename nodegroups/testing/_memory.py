"""A cloud and its provider, all in memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack

from nodegroups import (
    Clock,
    CloudError,
    DriverProvider,
    GroupState,
    GroupStatus,
    Instance,
    InstanceState,
    LaunchError,
    Membership,
    Notice,
    Provider,
    Refused,
    Throttled,
)
from nodegroups.testing._cloud import Fault, GroupSpec
from nodegroups.testing._simulated import SimulatedCloud, SimulatedGroup, SimulatedInstance

GPU_LABEL = "nodegroups/gpu"


class MemoryCloud(SimulatedCloud):
    """A `MockCloud` with no server and no SDK. It plays every `Fault`; `open()` gives its provider."""

    faults: Collection[Fault] = frozenset(Fault)
    shows_drift = shows_notices = True
    grows_atomically = False
    """Whether its groups offer an atomic increase. Most clouds have none."""

    def create_provider(self) -> Provider:
        return _MemoryProvider(MemoryDriver(self), self.clock)

    def provider_id(self, group: SimulatedGroup, member: SimulatedInstance) -> str:
        return f"memory:///{member.id}"

    def cloud_labels(self, spec: GroupSpec) -> dict[str, str]:
        return {GPU_LABEL: "generic"} if spec.gpus else {}


class MemoryDriver:
    """The `Driver` for a `MemoryCloud`."""

    def __init__(self, cloud: SimulatedCloud) -> None:
        self._cloud = cloud
        self._listening = ExitStack()

    def read_all(self) -> Mapping[str, GroupState[None] | CloudError]:
        self._cloud.admit_call(Fault.THROTTLED_READS, None)
        return {
            group_id: Throttled("too many reads")
            if self._cloud.has(Fault.THROTTLED_READS, group_id)
            else self._state(group_id)
            for group_id in list(self._cloud.groups)
        }

    def read(self, group_id: str) -> GroupState[None]:
        self._cloud.admit_call(Fault.THROTTLED_READS, group_id)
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
                instances=[self._instance(group, member) for member in group.members],
                native=None,
                template=None if is_partial else self._cloud.node(group.spec),
                status=status,
                declared_price=group.spec.price,
                cannot_grow_atomically=None if is_atomic else "this cloud has no atomic increase",
                atomic_requests=group.atomic_requests,
            )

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


class _MemoryProvider(DriverProvider[None]):
    def __init__(self, driver: MemoryDriver, clock: Clock) -> None:
        super().__init__(driver, clock, gpu_label=GPU_LABEL)
        self._driver = driver

    def close(self) -> None:
        self._driver.close()
