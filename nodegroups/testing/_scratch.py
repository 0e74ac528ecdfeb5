"""Stands in for a mock, for a provider that has none: real groups that may be grown and emptied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

from nodegroups import (
    BadConfiguration,
    Clock,
    CloudError,
    Driver,
    DriverProvider,
    GroupState,
    Instance,
    InstanceState,
    NodeGroup,
    NodeGroupsError,
    Provider,
    Throttled,
)
from nodegroups.testing._cloud import Fault, GroupSpec, MockMachine
from nodegroups.testing._faulty import FaultyCloud

_MOST_MACHINES = 6


class ScratchCloud(FaultyCloud[GroupState[Any] | None]):
    """A `MockCloud` for the conformance suite, made from a function that opens a new provider.

    That provider must find only scratch groups: two if possible, empty, with bounds from 0 to at least 6.
    The suite fills them, and `close` empties them. A second provider is its witness of what really
    happened. Around a `DriverProvider`'s driver it injects faults; around any other provider, none.

    Raises:
        BadConfiguration: A group is not fit to be a scratch group. Nothing was changed.
    """

    def __init__(self, open_provider: Callable[[], Provider], clock: Clock) -> None:
        super().__init__(clock)
        self._open_provider = open_provider
        self._witness = open_provider()
        self.resources.callback(lambda: self._witness.close())
        try:
            self._spare = self._scratch_group_ids()
        except BaseException:
            self.close()
            raise
        self._taken: list[str] = []
        self.resources.callback(self._empty)
        injectable = isinstance(self._witness, DriverProvider)
        self.faults = frozenset(self.faults) - {Fault.NEVER_REGISTERS} if injectable else frozenset()

    def create_provider(self) -> Provider:
        provider = self._open_provider()
        if isinstance(provider, DriverProvider):
            wrapper = _MisbehavingReplacer if provider._guarded.can_replace else _Misbehaving
            provider._guarded.inner = wrapper(provider._guarded.inner, self)
        return provider

    def add_group(self, spec: GroupSpec) -> str:
        if replace(spec, size=0, boot_time=0) != GroupSpec(spec.name):
            raise NotImplementedError("it needs a group with bounds or machines of the suite's choosing")
        if spec.size > _MOST_MACHINES:
            raise NotImplementedError(f"it needs {spec.size} machines")
        if not self._spare:
            raise NotImplementedError(f"it needs more than {len(self._taken)} scratch groups")
        self._taken.append(group_id := self._spare.pop(0))
        self.set_target(group_id, spec.size)
        return group_id

    def target(self, group_id: str) -> int:
        return self._group(group_id).target_size()

    def set_target(self, group_id: str, size: int) -> None:
        group = self._group(group_id)
        if size < group.target_size():
            raise NotImplementedError("a size cannot be lowered here without naming machines")
        if size > group.target_size():
            group.increase_size(size - group.target_size())

    def machines(self, group_id: str) -> Sequence[MockMachine]:
        group = self._group(group_id)
        return [
            MockMachine(
                id=i.id,
                node_name=i.node_name or i.id,
                provider_id=i.provider_id or "",
                node=group.template_node_info() if i.state is InstanceState.RUNNING else None,
            )
            for i in sorted(group.instances(), key=lambda i: (i.created or 0, i.id))
            if i.state is not InstanceState.DELETING and i.error is None
        ]

    def mark_busy(self, machine_id: str, busy: bool = True) -> None:
        """Does nothing, as a real cloud picks its own victims."""

    def preempt(self, machine_id: str) -> None:
        raise NotImplementedError("a machine cannot be preempted here")

    def _known_group_ids(self) -> list[str]:
        return self._taken

    def _still_image(self, group_id: str) -> GroupState[Any] | None:
        return self._witness._guarded.read(group_id) if isinstance(self._witness, DriverProvider) else None

    def _group(self, group_id: str) -> NodeGroup:
        # A witness that remembered its own writes would take the suite's for lagging reads.
        self._witness.close()
        self._witness = self._open_provider()
        self._witness.refresh()
        return {group.id: group for group in self._witness.node_groups()}[group_id]

    def _scratch_group_ids(self) -> list[str]:
        self._witness.refresh()
        groups = self._witness.node_groups()
        for group in groups:
            in_use = group.target_size() or any(i.state != InstanceState.DELETING for i in group.instances())
            if in_use or group.min_size or group.max_size < _MOST_MACHINES:
                raise BadConfiguration(
                    f"Group {group.id} is not a scratch group. The suite deletes machines, so let the "
                    f"provider find only empty groups with bounds from 0 to at least {_MOST_MACHINES}."
                )
        if not groups:
            raise BadConfiguration("The provider finds no group. Give it one or two empty scratch groups.")
        return [group.id for group in groups]

    def _empty(self) -> None:
        for group_id in self._taken:
            group = self._group(group_id)
            for outcome in group.delete_nodes([i.id for i in group.instances()]).values():
                if isinstance(outcome, CloudError):
                    raise outcome
            if requests := self.target(group_id):
                self._group(group_id).decrease_target_size(requests)


class _Misbehaving:
    def __init__(self, driver: Driver[Any], cloud: ScratchCloud) -> None:
        self._driver, self._cloud = driver, cloud
        self.grow_atomically = self._grow_atomically if getattr(driver, "grow_atomically", None) else None

    def read_all(self) -> Mapping[str, GroupState[Any] | NodeGroupsError]:
        self._cloud.admit_call(Fault.THROTTLED_READS, None)
        return {
            i: Throttled("too many calls")
            if self._cloud.has(Fault.THROTTLED_READS, i)
            else self._cloud._frozen.get(i) or state
            for i, state in self._driver.read_all().items()
        }

    def read(self, group_id: str) -> GroupState[Any]:
        self._cloud.admit_call(Fault.THROTTLED_READS, group_id)
        return self._cloud._frozen.get(group_id) or self._driver.read(group_id)

    def grow(self, group: GroupState[Any], delta: int) -> None:
        self._cloud.admit_launch(group.id)
        self._driver.grow(group, delta)
        self._cloud.reply_to_write(group.id)

    def _grow_atomically(self, group: GroupState[Any], delta: int) -> None:
        self._cloud.admit_launch(group.id)
        methodcaller("grow_atomically", group, delta)(self._driver)
        self._cloud.reply_to_write(group.id)

    def withdraw(self, group: GroupState[Any], delta: int) -> None:
        self._cloud.admit_call(Fault.THROTTLED_WRITES, group.id)
        self._driver.withdraw(group, delta)
        self._cloud.reply_to_write(group.id)

    def delete(self, group: GroupState[Any], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        self._cloud.admit_deletion(group.id)
        errors = self._driver.delete(group, instances)
        self._cloud.reply_to_write(group.id)
        return errors


class _MisbehavingReplacer(_Misbehaving):
    def replace(self, group: GroupState[Any], instance: Instance) -> None:
        self._cloud.admit_deletion(group.id)
        methodcaller("replace", group, instance)(self._driver)
        self._cloud.reply_to_write(group.id)
