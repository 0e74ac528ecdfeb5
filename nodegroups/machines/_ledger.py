"""What was asked of the cloud for each group, and may not show in its list of machines yet."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence, Set

from nodegroups import (
    Clock,
    CloudError,
    GroupState,
    GroupStatus,
    Instance,
    InstanceState,
    OutcomeUnknown,
)
from nodegroups._guarded import write_error
from nodegroups._write_history import DELETION_TIME
from nodegroups.machines._api import (
    TEMPLATE_TAG,
    Machine,
    MachineApi,
    instance_id,
)
from nodegroups.machines._launcher import Launcher
from nodegroups.machines._node_cleaner import NodeCleaner
from nodegroups.machines._stamp import drift
from nodegroups.machines._variants import MAX_SIZE

Members = Mapping[str, Machine]


class Ledger:
    """Each group's open requests, and the machines that are being deleted or replaced."""

    def __init__(
        self,
        api: MachineApi,
        clock: Clock,
        new_launcher: Callable[[str], Launcher],
        node_cleaner: NodeCleaner | None,
    ) -> None:
        self._api, self._clock = api, clock
        self._new_launcher, self._node_cleaner = new_launcher, node_cleaner
        self._launchers: dict[str, Launcher] = {}
        self._deleted: dict[str, float] = {}
        self._replacing: defaultdict[str, dict[str, float]] = defaultdict(dict)
        """By group, the machines that get a successor once they leave, and until when that holds."""
        self._lock = threading.RLock()

    def close(self) -> None:
        for launcher in list(self._launchers.values()):
            launcher.close()

    def tally(self, name: str, members: Members, stamp: str) -> GroupState[Members]:
        """A group's machines and requests, without what is declared about it."""
        with self._lock:  # or a machine and its successor could both count, or neither
            now = self._clock.now()
            self._deleted = {i: until for i, until in self._deleted.items() if until > now}
            instances = [self._instance(machine, stamp) for machine in members.values()]
            names = {i.id: i.node_name for i in instances if i.state is not InstanceState.DELETING}
            self._launch_successors(name, gone=self._replacing[name].keys() - names.keys())
            requests, error = self.launcher(name).observe({machine.name for machine in members.values()})
        staying = Counter(names.values())
        twins = [f"two machines are named {twin}; delete one" for twin, count in staying.items() if count > 1]
        return GroupState(
            id=name,
            min_size=0,
            floor=0,
            max_size=MAX_SIZE,
            target=staying.total() + requests,
            instances=instances,
            native=members,
            status=GroupStatus(launch_error=error, cannot_shrink=twins[0] if twins else None),
        )

    def delete(self, group: GroupState[Members], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        errors = {}
        for instance in instances:
            with self._lock:
                self._replacing[group.id].pop(instance.id, None)
            if error := self._delete(group, instance):
                errors[instance.id] = error
        return errors

    def replace(self, group: GroupState[Members], instance: Instance) -> None:
        """The successor is asked for only once the machine is known to leave, so no maximum is passed."""
        with self._lock:
            was_in_doubt = instance.id in self._replacing[group.id]
            self._replacing[group.id][instance.id] = self._clock.now() + DELETION_TIME
        error = self._delete(group, instance)
        with self._lock:
            if error is None:
                self._launch_successors(group.id, gone={instance.id})
            elif not (was_in_doubt or isinstance(error, OutcomeUnknown)):
                self._replacing[group.id].pop(instance.id, None)
        if error:
            raise error

    def launcher(self, name: str) -> Launcher:
        with self._lock:
            if name not in self._launchers:
                self._launchers[name] = self._new_launcher(name)
            return self._launchers[name]

    def close_spent_launchers(self, group_ids: Set[str]) -> None:
        """Each holds threads, and created groups come and go."""
        with self._lock:
            gone = self._launchers.keys() - group_ids
            spent = [self._launchers.pop(name) for name in gone if self._launchers[name].is_spent()]
        for launcher in spent:
            launcher.close()

    def _delete(self, group: GroupState[Members], instance: Instance) -> CloudError | None:
        machine = group.native[instance.id]
        self.launcher(group.id).forget(machine.name)
        try:
            self._api.delete_machine(machine)
        except Exception as error:
            return write_error(error)
        with self._lock:
            self._deleted[instance.id] = self._clock.now() + DELETION_TIME
        if self._node_cleaner:
            self._node_cleaner.expect(machine.name)
        return None

    def _launch_successors(self, group_id: str, gone: Set[str]) -> None:
        now, awaited = self._clock.now(), self._replacing[group_id]
        awaited = {i: until for i, until in awaited.items() if until > now}
        self._replacing[group_id] = {i: until for i, until in awaited.items() if i not in gone}
        if count := len(awaited.keys() & gone):
            self.launcher(group_id).add(count)

    def _instance(self, machine: Machine, stamp: str) -> Instance:
        is_deleted = instance_id(machine) in self._deleted
        return Instance(
            id=instance_id(machine),
            state=InstanceState.DELETING if is_deleted else InstanceState(machine.state),
            provider_id=machine.provider_id,
            node_name=machine.name,
            created=machine.created,
            error=machine.error,
            drift=drift(machine.tags.get(TEMPLATE_TAG), stamp),
        )
