"""Groups made of tagged machines. A group's target is its machines plus its open requests."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from nodegroups import (
    BadConfiguration,
    CapacityType,
    Check,
    CloudError,
    Conflict,
    Context,
    GroupState,
    Instance,
    Offering,
    Origin,
    Pattern,
    Verdict,
)
from nodegroups.machines._api import (
    CLUSTER_TAG,
    GROUP_TAG,
    TEMPLATE_TAG,
    Machine,
    MachineApi,
    MachineRequest,
    instance_id,
)
from nodegroups.machines._config import GroupConfig, parse_config
from nodegroups.machines._created import CreatedGroups
from nodegroups.machines._launcher import Launcher, name_stem
from nodegroups.machines._ledger import Ledger, Members
from nodegroups.machines._node_cleaner import NodeCleaner

_OUTDATED = "its pattern has changed, or its machine type is not listed"


class MachineDriver:
    """The `Driver` and `CreatingDriver` that makes groups out of a `MachineApi`'s tagged machines."""

    def __init__(self, api: MachineApi, context: Context, settle_time: float) -> None:
        self._api, self._context, self._settle_time = api, context, settle_time
        self._text = context.read_cloud_config()
        self._config = parse_config(self._text, str(context.cloud_config))
        self._node_cleaner = NodeCleaner(context, settle_time) if self._config.delete_nodes else None
        self.cluster = self._config.cluster
        self._created = CreatedGroups(api)
        self._ledger = Ledger(api, context.clock, self._new_launcher, self._node_cleaner)
        self._lock = threading.Lock()  # over the origins
        self.warnings: list[str] = []

    def read_all(self) -> Mapping[str, GroupState[Members] | BadConfiguration]:
        warnings = self._reload()
        try:
            machines = list(self._api.list_machines())
        except Exception:
            if self._node_cleaner:
                self._node_cleaner.doubt()
            raise
        members = self._members(machines)
        states: dict[str, GroupState[Members] | BadConfiguration] = {}
        for name, group in self._config.groups.items():
            if isinstance(group, BadConfiguration):
                states[name] = group
            else:
                states[name] = self._state(name, group, members[name])
                self._ledger.launcher(name).send_due()
        for name, origin in self._created.origins.copy().items():
            if name not in states:
                states[name] = self._created_state(origin, members[name])
                self._ledger.launcher(name).send_due()
        with self._lock:  # or a group that is created meanwhile could lose its launcher
            self._ledger.close_spent_launchers(self._config.groups.keys() | self._created.origins.keys())
        warnings += [
            f"{len(members[name])} machines are tagged for group {name!r}, which is not declared. "
            f"Declare it in {self._context.cloud_config}, or delete them."
            for name in sorted(members.keys() - states.keys())
        ]
        if self._node_cleaner:
            warnings += self._node_cleaner.clean_up(
                listed={machine.name for machine in machines},
                members={machine.name for name in states for machine in members[name].values()},
                is_our_stem=self._is_our_stem,
            )
        self.warnings = warnings
        return states

    def read(self, group_id: str) -> GroupState[Members]:
        origin = self._origin(group_id)
        state = (
            partial(self._created_state, origin)
            if origin
            else partial(self._state, group_id, self._group(group_id))
        )
        return state(self._members(list(self._api.list_machines()))[group_id])

    def grow(self, group: GroupState[Members], delta: int) -> None:
        if group.origin and group.template is None:
            raise BadConfiguration(f"{group.id} cannot grow, as {_OUTDATED}")
        self._ledger.launcher(group.id).add(delta)

    def withdraw(self, group: GroupState[Members], delta: int) -> None:
        self._ledger.launcher(group.id).withdraw(delta)

    def delete(self, group: GroupState[Members], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        return self._ledger.delete(group, instances)

    def replace(self, group: GroupState[Members], instance: Instance) -> None:
        self._ledger.replace(group, instance)

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self._created.in_use = True

    def read_offerings(self, pattern: Pattern, source: GroupState[Members] | None) -> Sequence[Offering]:
        if source is None:
            raise BadConfiguration("this provider has no node classes. Name a group as the pattern.")
        return self._created.read_offerings(self.cluster, pattern.pool, source.id, self._group(source.id))

    def created_group_id(self, origin: Origin) -> str:
        return origin.name

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[Members] | None) -> None:
        origin = offering.origin
        if self._created.group(origin, self._config) is None:
            raise Conflict(f"{origin.name} is not created, as {_OUTDATED}")
        with self._lock:
            self._created.origins[origin.name] = origin

    def destroy(self, group: GroupState[Members]) -> None:
        with self._lock:
            self._created.origins.pop(group.id, None)

    def run_checks(self, _groups: object) -> Iterator[Check]:
        if self._node_cleaner:
            yield self._node_cleaner.check()
        yield Check("permission to create and delete machines", Verdict.NOT_CHECKED, "there is no dry run")

    def close(self) -> None:
        self._ledger.close()
        if self._node_cleaner:
            self._node_cleaner.close()

    def _reload(self) -> list[str]:
        path, old = str(self._context.cloud_config), self._config
        try:
            if (text := self._context.read_cloud_config()) != self._text:
                new = parse_config(text, path)
                if (new.cluster, new.delete_nodes) != (old.cluster, old.delete_nodes):
                    raise BadConfiguration(f"{path}: cluster or deleteNodes changed. Restart to apply that.")
                self._text, self._config = text, new
        except BadConfiguration as error:
            return [f"keeping the last good groups: {error}"]
        return []

    def _members(self, machines: Sequence[Machine]) -> defaultdict[str, dict[str, Machine]]:
        members: defaultdict[str, dict[str, Machine]] = defaultdict(dict)
        for machine in machines:
            if machine.tags.get(CLUSTER_TAG) == self._config.cluster:
                members[machine.tags.get(GROUP_TAG, "")][instance_id(machine)] = machine
        with self._lock:
            self._created.recognise(members)
        return members

    def _created_state(self, origin: Origin, members: Members) -> GroupState[Members]:
        """Its machines drift with its origin, which the caller judges, and not by a tag of their own."""
        group, spot = self._created.group(origin, self._config), origin.capacity_type is CapacityType.SPOT
        state = self._ledger.tally(origin.name, members, stamp="")
        return replace(
            state,
            instances=[replace(instance, spot=spot) for instance in state.instances],
            template=group.template if group else None,
            options=group.options if group else {},
            cannot_replace=None if group else _OUTDATED,
            origin=origin,
        )

    def _state(self, name: str, group: GroupConfig, members: Members) -> GroupState[Members]:
        return replace(
            self._ledger.tally(name, members, group.stamp),
            min_size=group.min_size,
            max_size=group.max_size,
            template=group.template,
            options=group.options,
            declared_price=group.price,
        )

    def _origin(self, name: str) -> Origin | None:
        return None if name in self._config.groups else self._created.origins.get(name)

    def _is_our_stem(self, stem: str) -> bool:
        """A created group whose machines all left while we were not running is not known by its name."""
        is_created = self._created.in_use and stem.startswith(name_stem(self.cluster, "ng") + "-")
        return is_created or any(stem == name_stem(self.cluster, name) for name in self._config.groups)

    def _group(self, name: str) -> GroupConfig:
        group = self._config.groups.get(name)
        if origin := self._origin(name):
            group = self._created.group(origin, self._config) or BadConfiguration(_OUTDATED)
        if not isinstance(group, GroupConfig):
            raise BadConfiguration(str(group or f"group {name!r} is no longer declared"))
        return group

    def _new_launcher(self, name: str) -> Launcher:
        create = partial(self._create, name)
        return Launcher(self.cluster, name, create, self._context.clock, self._settle_time)

    def _create(self, group_name: str, name: str) -> None:
        group = self._group(group_name)
        tags = {CLUSTER_TAG: self._config.cluster, GROUP_TAG: group_name}
        if origin := self._origin(group_name):
            tags |= origin.tags()
        elif "drift" not in self._context.unused:  # a cloud's policy may allow only the tags that it knows
            tags[TEMPLATE_TAG] = group.stamp
        self._api.create_machine(
            MachineRequest(
                name=name, tags=tags, group=group_name, template=group.template, settings=group.settings
            )
        )
