"""Reads and writes the groups of one or more machine APIs in a management cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nodegroups import (
    BadConfiguration,
    Check,
    CloudError,
    Conflict,
    Context,
    GroupState,
    Instance,
    NodeGroupsError,
    Offering,
    Origin,
    Pattern,
    Refused,
)
from nodegroups.kube import Client, NotFound
from providers.clusterapi._api import ARCHITECTURES
from providers.clusterapi._checks import (
    check_copying,
    check_group,
    check_lifecycle_permissions,
    check_permissions,
)
from providers.clusterapi._copies import copy_id, pattern_of
from providers.clusterapi._creator import Creator
from providers.clusterapi._discovery import Scope
from providers.clusterapi._group import Group
from providers.clusterapi._inventory import Inventory
from providers.clusterapi._lookups import Lookups
from providers.clusterapi._marks import unmark
from providers.clusterapi._objects import MACHINE_POOL
from providers.clusterapi._removal import Remover
from providers.clusterapi._selection import Selection
from providers.clusterapi._source import Source
from providers.clusterapi._state import describe
from providers.clusterapi._update import scale

Admit = Callable[[Group], Group | None]
"""Drops a group that is not ours after all, or gives it a reason to be `held`."""


def default_arch(context: Context) -> str:
    arch = context.env.get("CAPI_SCALE_ZERO_DEFAULT_ARCH", "").strip().lower() or "amd64"
    if arch not in ARCHITECTURES:
        raise BadConfiguration(
            f"CAPI_SCALE_ZERO_DEFAULT_ARCH is {arch!r}. Use one of {', '.join(ARCHITECTURES)}."
        )
    return arch


@dataclass(frozen=True, slots=True)
class _Known:
    inventory: Inventory
    state: GroupState[Group]


class MachineDriver:
    """The `Driver` and `CreatingDriver` for the groups of `sources`.

    Each `read_all` calls `before_listing` first.
    """

    def __init__(
        self,
        client: Client,
        context: Context,
        sources: Sequence[Source],
        admit: Admit | None = None,
        before_listing: Callable[[], None] = lambda: None,
    ) -> None:
        self._client, self._sources, self._admit = client, sources, admit
        self._before_listing = before_listing
        self._read_only, self._unused = context.read_only, context.unused
        self._lookups = Lookups(client, context)
        self._remover = Remover(client, context.clock)
        self._known: dict[str, _Known] = {}
        self.warnings: list[str] = []
        self._arch = default_arch(context)
        self._selection = Selection(context.cluster_name)
        self._creator = Creator(client, self._lookups, context.cluster_name, self._arch)
        self._unlisted: dict[str, _Known] = {}  # created, and not in a listing yet

    def states(self) -> list[GroupState[Group]]:
        """As of the last `read_all`. A group that has not changed keeps its state object."""
        return [known.state for known in self._known.values()]

    def close(self) -> None:
        for source in self._sources:
            source.close()
        self._client.close()

    def read_all(self) -> Mapping[str, GroupState[Group] | NodeGroupsError]:
        self._before_listing()
        current, failures = self._synchronize()
        warnings = [str(failure) for failure in failures]
        found: dict[str, GroupState[Group] | NodeGroupsError] = {}
        known = {}
        for inventory, scopes in current.items():
            warnings += inventory.warnings()
            for group_id, state in self._read_inventory(inventory, scopes):
                found[group_id] = state
                if isinstance(state, GroupState):
                    known[group_id] = _Known(inventory, state)
                    found[group_id] = inventory.failure(state.native.resource.kind) or state
                    warnings += self._sweep(inventory, state)
        for group_id, old in self._known.items():
            if failures and old.inventory not in current and group_id not in found:
                known[group_id], found[group_id] = old, failures[0]
        self._known, self.warnings = known, warnings + self._lookups.take_warnings()
        for group_id in known:
            self._unlisted.pop(group_id, None)
        return found

    def read(self, group_id: str) -> GroupState[Group]:
        known = self._find(group_id)
        try:
            group = self._admitted(known.inventory.with_fresh_size(known.state.native))
        except NotFound:
            if known.state.origin is None or not known.state.native.is_empty:
                raise
            return replace(known.state, unfinished=True)  # as after a deletion whose reply was lost
        if group is None:
            raise Refused(f"{group_id} is not ours to scale any more")
        return self._describe(replace(group, lacks_template=self._lookups.lacks_template(group)))

    def grow(self, group: GroupState[Group], delta: int) -> None:
        seen = group.native
        reprievable = seen.doomed and not seen.marks_are_final
        if reprievable and (doomed := self._find(group.id).inventory.read_afresh(seen).doomed):
            raise Conflict(f"growing now would keep the drained Machine {min(doomed)}, not add a new one")
        scale(self._client, seen.path, seen.resource, group.target + delta)

    def withdraw(self, group: GroupState[Group], delta: int) -> None:
        seen = group.native
        if seen.resource.kind == MACHINE_POOL:
            raise Refused(f"{group.id} may have machines that it does not list yet; the cloud would pick one")
        fresh = self._find(group.id).inventory.read_afresh(seen)
        if fresh.rolling_out:
            raise Refused(f"{group.id} is in a rollout; the controller would delete an old Machine instead")
        if len(fresh.staying) > group.target - delta:
            raise Refused(
                f"{group.id} has {len(fresh.staying)} Machines by now; the controller would pick one"
            )
        for machine, intent in fresh.stale_marks:
            unmark(self._client, seen.api, machine, intent)
        # The version is older than the list, so a Machine that the controller has counted since conflicts.
        scale(self._client, seen.path, seen.resource, group.target - delta)

    def delete(self, group: GroupState[Group], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        return self._remover.delete(self._find(group.id).inventory, group.native, {i.id for i in instances})

    def replace(self, group: GroupState[Group], instance: Instance) -> None:
        self._remover.replace(self._find(group.id).inventory, group.native, instance.id)

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self._selection = replace(self._selection, patterns=patterns)

    def read_offerings(self, pattern: Pattern, source: GroupState[Group] | None) -> Sequence[Offering]:
        return self._creator.offerings(pattern.pool, pattern_of(source))

    def created_group_id(self, origin: Origin) -> str:
        return copy_id(origin)

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[Group] | None) -> None:
        inventory = self._find(offering.origin.pattern).inventory
        state = describe(self._creator.create(offering.origin, pattern_of(source)), self._arch)
        self._unlisted[state.id] = _Known(inventory, state)

    def destroy(self, group: GroupState[Group]) -> None:
        with suppress(NotFound):
            self._creator.destroy(self._find(group.id).inventory.read_afresh(group.native))
        self._unlisted.pop(group.id, None)

    def run_checks(self, states: Sequence[GroupState[Group]]) -> Iterator[Check]:
        groups = [state.native for state in states]
        for source in self._sources:
            yield from check_permissions(self._client, source, groups)
        yield from check_lifecycle_permissions(self._client, states, self._unused)
        yield from check_copying(self._client, groups, self._selection.patterns or ())
        for group in groups:
            yield from check_group(group)

    def _find(self, group_id: str) -> _Known:
        if (known := self._unlisted.get(group_id) or self._known.get(group_id)) is None:
            raise Refused(f"{group_id} is not among the groups any more")
        return known

    def _synchronize(self) -> tuple[dict[Inventory, Sequence[Scope]], list[CloudError]]:
        """What can be read, and why the rest cannot. An API or a namespace fails alone."""
        current, failures = {}, []
        for source in self._sources:
            try:
                inventories = source.inventories()
            except CloudError as error:
                failures.append(error)
                continue
            for inventory in inventories:
                try:
                    inventory.synchronize()
                    current[inventory] = source.scopes
                except CloudError as error:
                    failures.append(error)
        if failures and not current:
            raise failures[0]
        return current, failures

    def _read_inventory(
        self, inventory: Inventory, scopes: Sequence[Scope]
    ) -> Iterator[tuple[str, GroupState[Group] | BadConfiguration]]:
        for group in self._selection.apply(filter(None, map(self._admitted, inventory.groups())), scopes):
            try:
                yield group.resource.id, self._describe(self._lookups.complete(group))
            except BadConfiguration as error:
                yield group.resource.id, error

    def _admitted(self, group: Group) -> Group | None:
        return self._admit(group) if self._admit else group

    def _describe(self, group: Group) -> GroupState[Group]:
        known = self._known.get(group.resource.id)
        return known.state if known and known.state.native == group else describe(group, self._arch)

    def _sweep(self, inventory: Inventory, state: GroupState[Group]) -> Iterator[str]:
        if self._read_only or state.status.cannot_grow:
            return
        try:
            self._remover.sweep(inventory, state.native)
        except CloudError as error:
            yield f"a stale delete annotation in {state.id} could not be cleared: {error}"
