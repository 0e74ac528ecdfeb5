"""A `Provider` over a `Driver`."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Generic

from nodegroups._checks import Check
from nodegroups._clock import Clock
from nodegroups._creating import Catalogues, CreatingDriver, without_foreign
from nodegroups._driver import Driver, GroupState, T
from nodegroups._errors import CloudError, Conflict, NodeGroupsError, Refused
from nodegroups._group import DriverGroup, Moment
from nodegroups._guarded import GuardedDriver, translating
from nodegroups._lifecycle import Notice, NoticeSource
from nodegroups._offerings import Catalogue, Pattern
from nodegroups._origin import Origin
from nodegroups._protocols import NodeGroup
from nodegroups._values import Instance, InstanceState, Membership, NodeIdentity
from nodegroups._write_history import DELETION_TIME


class DriverProvider(Generic[T]):
    """A `Provider`, `PriceSource`, `CheckSource`, `NoticeSource` and `OfferingSource` over a `Driver`.

    It checks bounds, signs, `expected` and membership, reads before each write, hides reads that lag
    behind a write, and holds writes after an unknown outcome. `settle_time` is the longest, in seconds,
    that this cloud may take to show a write. `cluster_name` tells which created groups are ours.

    Subclass it to match nodes another way, to release what the driver holds, or to add an ability. Build
    whatever depends on the groups in `on_groups_read`.
    """

    def __init__(
        self,
        driver: Driver[T],
        clock: Clock,
        *,
        gpu_label: str = "",
        balancing_ignored_labels: Collection[str] = (),
        settle_time: float = 60,
        cluster_name: str = "",
    ) -> None:
        self.gpu_label = gpu_label
        self.balancing_ignored_labels = frozenset(balancing_ignored_labels)
        self._guarded = GuardedDriver(driver)
        self.__clock, self.__settle_time = clock, settle_time
        self.__refreshing = threading.Lock()
        self.__publishing = threading.Lock()  # never held across I/O
        self.__groups: dict[str, DriverGroup[T]] = {}
        self.__recent: dict[str, tuple[DriverGroup[T], float]] = {}
        self.__warnings: list[str] = []
        self.__by_provider_id: dict[str, Membership | None] = {}
        self.__by_node_name: dict[str, Membership | None] = {}
        self.__instances: dict[Membership, Instance] = {}
        self.__listed: dict[str, tuple[Instance, ...]] = {}
        self.__skipped_read: str | None = None
        self.__notice_source: NoticeSource | None = None  # the driver, once it listens
        self.__cluster_name = cluster_name
        self.__catalogues: Catalogues[T] = Catalogues(driver, clock)
        self.__just_created: dict[str, float] = {}  # until when a listing may lack each

    def refresh(self) -> None:
        with self.__refreshing:
            began = Moment.now(self.__clock)
            try:
                self.__catalogues.prepare()
                found = without_foreign(self._guarded.read_all(), self.__cluster_name)
            except NodeGroupsError as error:
                failure = error if isinstance(error, CloudError) else CloudError(str(error))
                for group in self.__groups.values():
                    group.observe(failure, began)
                raise
            groups, warnings, recent = {}, [], self.__recent
            for group_id, state in sorted(found.items()):
                if isinstance(state, GroupState) and group_id not in recent:
                    groups[group_id] = DriverGroup(self._guarded, state, self.__clock, self.__settle_time)
                elif isinstance(state, GroupState) or (
                    isinstance(state, CloudError) and group_id in self.__groups and group_id in recent
                ):
                    groups[group_id], _ = recent[group_id]
                    groups[group_id].observe(state, began)
                else:
                    warnings.append(f"skipping group {group_id}: {state}")
            self.__publish(groups, began)
            self.__warnings = warnings
            states = {group_id: group.state for group_id, group in groups.items()}
            self.__catalogues.read(states, skipped=found.keys() - groups.keys())

    def refresh_group(self, group_id: str) -> None:
        """Read one known group again, without waiting for a `refresh` that another group holds up.

        A read that fails raises, and changes nothing. A subclass that overrides `refresh` must override
        `on_groups_read` too, or what it builds from the groups could fall behind them. Otherwise this reads
        nothing, and says so in `warnings`.
        """
        if subclass := _subclass_without_hook(type(self)):
            self.__skipped_read = (
                f"no group is read alone during a slow refresh, as {subclass.__name__} overrides refresh. "
                "Its author can mend that by overriding on_groups_read."
            )
        elif group := self.__groups.get(group_id):
            began = Moment.now(self.__clock)
            group.observe(self._guarded.read(group_id), began)
            with self.__publishing:
                self.__index(self.__groups)
                self.on_groups_read()

    def on_groups_read(self) -> None:
        """Override it to rebuild what depends on `node_groups()`, such as an index of their machines.

        It is called after each `refresh` and each `refresh_group` that has read something, by one thread at
        a time. It must do no I/O, and must call that of its base class.
        """

    def __publish(self, groups: dict[str, DriverGroup[T]], began: Moment) -> None:
        with self.__publishing:
            self.__just_created = {i: until for i, until in self.__just_created.items() if until > began.time}
            groups = groups | {i: self.__groups[i] for i in self.__just_created}
            for group_id in self.__groups.keys() - groups.keys():
                self.__groups[group_id].observe(CloudError(f"{group_id} is no longer managed"), began)
            self.__list(groups, began.time)

    def __list(self, groups: dict[str, DriverGroup[T]], now: float) -> None:
        # A group that drops out of one listing must come back remembering its writes.
        keep_until = now + DELETION_TIME + self.__settle_time
        lately = {i: entry for i, entry in self.__recent.items() if entry[1] > now}
        self.__recent = lately | {i: (group, keep_until) for i, group in groups.items()}
        self.__index(groups)
        self.__groups = groups
        self.on_groups_read()

    def __index(self, groups: dict[str, DriverGroup[T]]) -> None:
        listed = {group_id: tuple(group.instances()) for group_id, group in groups.items()}
        if listed == self.__listed:  # quick where a driver reuses its instances
            return
        members = [(i, Membership(group_id, i.id)) for group_id, own in listed.items() for i in own]
        self.__by_provider_id = _index(
            (self.match_key(i.provider_id), i, m) for i, m in members if i.provider_id
        )
        self.__by_node_name = _index((i.node_name, i, m) for i, m in members if i.node_name)
        self.__instances = {member: instance for instance, member in members}
        self.__listed = listed

    def node_groups(self) -> Sequence[NodeGroup]:
        return [group for group in self.__groups.values() if not group.state.unfinished]

    def instance_for_node(self, node: NodeIdentity) -> Membership | None:
        """Match by provider id. Only a node that has none is matched by name, since names are reused."""
        if node.provider_id:
            return self.__by_provider_id.get(self.match_key(node.provider_id))
        return self.__by_node_name.get(node.name)

    def match_key(self, provider_id: str) -> str:
        """The form in which provider ids are compared. Override it where their spelling varies."""
        return provider_id

    def declared_price(self, group_id: str) -> float | None:
        group = self.__groups.get(group_id)
        return group.state.declared_price if group else None

    def group_price(self, group_id: str) -> float | None:
        group = self.__groups.get(group_id)
        if group and group.state.price is None:
            return self.__catalogues.price(group.state.origin)
        return group.state.price if group else None

    def node_price(self, node: NodeIdentity) -> float | None:
        member = self.instance_for_node(node)
        instance = self.__instances.get(member) if member else None
        if member and instance and instance.price is None and (group := self.__groups.get(member.group_id)):
            return self.__catalogues.price(group.state.origin)
        return instance.price if instance else None

    def node_is_spot(self, node: NodeIdentity) -> bool | None:
        instance = self.__instance(node)
        return instance.spot if instance else None

    def __instance(self, node: NodeIdentity) -> Instance | None:
        member = self.instance_for_node(node)
        return self.__instances.get(member) if member else None

    def warnings(self) -> Sequence[str]:
        return [*self.__warnings, self.__skipped_read] if self.__skipped_read else self.__warnings

    def run_checks(self) -> Iterable[Check]:
        """The results of the driver's `run_checks(groups)`, if it has that method.

        It is given the `GroupState` of each known group, as last read: none if no refresh has succeeded.
        """
        run_checks = getattr(self._guarded.inner, "run_checks", None)
        return run_checks([group.state for group in self.__groups.values()]) if run_checks else ()

    def watch_notices(self, wake: Callable[[], None]) -> None:
        """Passed on once, to a driver that is a `NoticeSource`. Override `close` to stop its listening."""
        driver = self._guarded.inner
        if self.__notice_source is None and isinstance(driver, NoticeSource):
            driver.watch_notices(wake)
            self.__notice_source = driver

    def notices(self) -> Mapping[Membership, Notice]:
        """Those of the driver's that are about a machine which a group lists."""
        if self.__notice_source is None:
            return {}
        found = {m: notice for m, notice in self.__notice_source.notices().items() if m in self.__instances}
        by_group = defaultdict(list)
        for member in found:
            by_group[member.group_id].append(member.instance_id)
        for group_id, group in self.__groups.items():
            group.note_notices(by_group[group_id])
        return found

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self.__catalogues.use(patterns)

    def catalogue(self, pool: str) -> Catalogue:
        return self.__catalogues.get(pool)

    def created_group_id(self, origin: Origin) -> str:
        return self.__creating_driver().created_group_id(origin)

    def created_groups(self) -> Mapping[str, Origin]:
        return {i: origin for i, group in self.__groups.items() if (origin := group.state.origin)}

    def create_group(self, origin: Origin) -> None:
        driver, group_id = self.__creating_driver(), self.created_group_id(origin)
        if (known := self.__groups.get(group_id)) and known.state.origin and not known.state.unfinished:
            return
        try:
            with translating(write=True):
                driver.create(*self.__catalogues.recipe(origin))
        except Conflict:
            self.__catalogues.doubt(origin.pool)
            raise
        began = Moment.now(self.__clock)
        state = self._guarded.read(group_id)
        if state.origin != origin:
            raise Refused(f"{group_id} exists already, and we did not create it")
        if state.unfinished:
            raise Conflict(f"{group_id} is not ready yet")
        with self.__publishing:
            group = self.__groups.get(group_id)
            group = group or DriverGroup(self._guarded, state, self.__clock, self.__settle_time)
            group.observe(state, began)
            self.__just_created[group_id] = began.time + self.__settle_time
            self.__list(self.__groups | {group_id: group}, began.time)

    def delete_group(self, group_id: str) -> None:
        def send(state: GroupState[T]) -> None:
            with translating(write=True):
                self.__creating_driver().destroy(state)

        if group := self.__groups.get(group_id):
            group.destroy(send)
            with self.__publishing:
                self.__just_created.pop(group_id, None)
                self.__recent = {i: entry for i, entry in self.__recent.items() if i != group_id}
                self.__list(
                    {i: each for i, each in self.__groups.items() if i != group_id}, self.__clock.now()
                )

    def __creating_driver(self) -> CreatingDriver[T]:
        if (driver := self.__catalogues.driver) is None:
            raise Refused("this provider cannot create groups")
        return driver

    def close(self) -> None:
        """Does nothing; override it if the driver holds threads or connections."""


def _subclass_without_hook(provider: type) -> type | None:
    """The class whose `refresh` may build something from the groups that no `on_groups_read` renews."""
    for cls in provider.__mro__:
        if "on_groups_read" in vars(cls):
            break
        if "refresh" in vars(cls):
            return cls
    return None


def _index(entries: Iterable[tuple[str, Instance, Membership]]) -> dict[str, Membership | None]:
    """Members by key. A leaving machine yields its key to its successor; two that stay match nothing."""
    leaving: dict[str, Membership | None] = {}
    staying: dict[str, Membership | None] = {}
    for key, instance, member in entries:
        if instance.state is InstanceState.DELETING:
            leaving[key] = member
        else:
            staying[key] = None if key in staying else member
    return leaving | staying
