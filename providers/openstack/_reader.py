"""Reads Magnum's node groups and their members in few calls."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from nodegroups import (
    Clock,
    CloudError,
    GroupState,
    LaunchError,
    NodeGroupsError,
    NodesSpec,
    Refused,
)
from providers.openstack._api import Api
from providers.openstack._capi import ClusterApi, Sorting
from providers.openstack._heat import Heat, HeatRead
from providers.openstack._magnum import Cluster, Detail, Magnum, Summary
from providers.openstack._member_list import MemberList
from providers.openstack._nova import Nova, Server, launch_error
from providers.openstack._optional import Without
from providers.openstack._record import Record
from providers.openstack._rules import (
    auto_healer,
    bounds,
    cluster_warnings,
    group_status,
    is_discovered,
    require_drivable,
    resize_denial,
    select,
    undeleted,
)
from providers.openstack._settings import Backend, Settings, detect_backend
from providers.openstack._template import Templates, read_declared

# What the list does not show is read again after this many seconds, for only a few groups per refresh.
_DETAIL_AGE, _DETAILS_PER_REFRESH = 60, 2
_STACK_AGE, _STACKS_PER_REFRESH = 600, 1
_MOVING_STACK_AGE = 5
_READERS = 4
_STILL_FAILING = "its earlier requests are still failing, and cannot be withdrawn"


@dataclass(frozen=True)
class Seen:
    """What a write needs from the read before it."""

    cluster: Cluster
    backend: Backend
    group: Detail
    record: Record
    member_list: MemberList
    leaving: frozenset[str]
    """Members that we named before, and that are counted out but still there."""


@dataclass(frozen=True)
class _Survey:
    """What is read once for the whole cluster."""

    cluster: Cluster
    backend: Backend
    groups: Sequence[Summary]
    servers: Mapping[str, Server] | None
    sorting: Sorting | None
    cannot_shrink: str | None
    """What would stop a deletion in any group."""
    details_due: set[str] = field(default_factory=set)
    stacks_due: set[str] = field(default_factory=set)


class Reader:
    """The states of one cluster's node groups."""

    def __init__(
        self, api: Api, magnum: Magnum, nova: Nova, templates: Templates, settings: Settings, clock: Clock
    ) -> None:
        self.backend = settings.backend
        self.lists_created = False
        self.warnings: list[str] = []
        self._api, self._magnum, self._nova, self._templates = api, magnum, nova, templates
        self._settings, self._clock = settings, clock
        self._heat, self.capi = Heat(api, nova), ClusterApi(nova)
        self._records: dict[str, Record] = {}

    def read_all(self) -> Mapping[str, GroupState[Seen] | NodeGroupsError]:
        survey = self._survey(self._nova.follow_servers)
        if survey.backend is Backend.HEAT:
            survey = replace(survey, cannot_shrink=survey.cannot_shrink or self._heat_outage(survey.cluster))
        chosen, refused = select(self._settings, survey.groups, with_created=self.lists_created)
        self._records = records = {g.uuid: self._records.get(g.uuid) or Record() for g in chosen}
        self.capi.forget_all_but(survey.servers or ())
        now = self._clock.now()
        details = _oldest({key: r.detail_read for key, r in records.items()}, now - _DETAIL_AGE)
        stacks = _oldest({key: r.member_list_read for key, r in records.items()}, now - _STACK_AGE)
        survey.details_due.update(details[:_DETAILS_PER_REFRESH])
        survey.stacks_due.update(stacks[:_STACKS_PER_REFRESH])

        def alone(group: Summary) -> GroupState[Seen] | NodeGroupsError | None:
            try:
                return self._read_group(survey, group, chosen[group], records[group.uuid])
            except NodeGroupsError as error:
                return error

        with ThreadPoolExecutor(_READERS) as pool:
            found = dict(zip(chosen, pool.map(alone, chosen), strict=True))
        self.warnings = cluster_warnings(self._settings, survey.cluster, survey.backend, survey.groups)
        self.warnings += self._nova.optional.warnings()
        if self.lists_created:
            self.warnings += undeleted(each.detail for each in records.values() if each.detail)
        ids = {group: (records[group.uuid].detail or group).id for group in found}
        return {**refused, **{ids[group]: state for group, state in found.items() if state}}

    def read(self, group_id: str) -> GroupState[Seen]:
        # Heat's members do not depend on Nova's list, so a large project need not be listed in full.
        survey = self._survey(
            self._nova.follow_servers if self.backend is Backend.HEAT else self._nova.servers
        )
        for group, spec in select(self._settings, survey.groups, with_created=self.lists_created)[0].items():
            if group_id == group.id or (group.may_be_created and group_id == group.name):
                survey.details_due.add(group.uuid)
                survey.stacks_due.add(group.uuid)
                if state := self._read_group(survey, group, spec, self._records.get(group.uuid) or Record()):
                    return state
        raise Refused(f"{group_id} is no longer among the cluster's managed node groups")

    def _survey(self, list_servers: Callable[[str], Mapping[str, Server]]) -> _Survey:
        cluster = self._magnum.cluster()
        if not cluster.stack_id:
            raise CloudError(f"the cluster is {cluster.status}, and has no stack yet")
        self.backend = backend = self.backend or detect_backend(cluster.stack_id)
        groups = self._magnum.groups()
        servers = sorting = None
        if backend is Backend.HEAT:
            servers = self._nova.optional.attempt(Without.SERVER_LIST, lambda: list_servers(""))
        else:
            servers = list_servers(f"{cluster.stack_id}-")
            sorting = self.capi.sort(backend, cluster.stack_id, groups, servers)
        # A dry run may sign in as a reader, and should still show what it would remove.
        denial = None if self._settings.read_only else resize_denial(self._api.sign_in(), cluster, backend)
        obstacle = str(denial) if denial else self.capi.doubt_about_names(backend, cluster.stack_id)
        return _Survey(cluster, backend, groups, servers, sorting, obstacle)

    def _heat_outage(self, cluster: Cluster) -> str | None:
        """An idle group's stack is seldom read, so an outage would otherwise show only after a drain."""
        try:
            self._heat.probe(cluster.stack_id or "")
        except CloudError as error:
            return f"a deletion needs Heat: {error}"
        return None

    def _read_group(
        self, survey: _Survey, listed: Summary, spec: NodesSpec | None, record: Record
    ) -> GroupState[Seen] | None:
        """None if discovery passes the group over."""
        require_drivable(survey.cluster, survey.backend)
        with record.lock:
            now = self._clock.now()
            if record.listed != listed:
                record.member_list_read = None
            if record.detail is None or record.listed != listed or listed.uuid in survey.details_due:
                record.listed, record.detail_read = None, now
                record.detail, record.listed = self._magnum.group(listed.uuid), listed
            group = record.detail
            if (group.node_count, group.status) != (listed.node_count, listed.status):
                record.listed = None  # it changed between the two reads, so neither is to be kept
            if not (spec or (self.lists_created if group.origin else is_discovered(self._settings, group))):
                return None
            try:
                self._read_member_list(survey, group, record, now)
            finally:  # an upgrade that begins while Heat is down must not go unseen
                record.follow(group)
            return self._state(survey, group, spec, record, now)

    def _read_member_list(self, survey: _Survey, group: Detail, record: Record, now: float) -> None:
        if survey.sorting:
            record.member_list = self._capi_member_list(survey, survey.sorting, group, record, now)
            return
        if group.unfinished:  # its stack may be missing
            record.member_list, record.heat = MemberList(), HeatRead()
            return
        moving = (group.status or "").endswith("_IN_PROGRESS") or record.heat.in_motion
        due = record.member_list_read is None or (
            moving and now - record.member_list_read >= _MOVING_STACK_AGE
        )
        if due or group.uuid in survey.stacks_due or record.heat.differs_from(survey.servers):
            record.member_list_read = None  # stays so if the read fails
            record.heat = self._heat.read(group, record.heat, survey.servers)
            record.member_list, record.member_list_read = record.heat.member_list, now

    def _capi_member_list(
        self, survey: _Survey, sorting: Sorting, group: Detail, record: Record, now: float
    ) -> MemberList:
        named = record.named(now)
        earlier = {name: i for name, i in record.member_list.members.items() if name not in named}
        short = len(sorting.certain.get(group.uuid, [])) < group.node_count
        resized = record.at_rest is not None and record.at_rest.node_count != group.node_count
        record.recall_due &= short and group.complete and not resized  # no resize explains what is missing
        if record.recall_due:
            recalled = self.capi.recall(survey.backend, survey.cluster.stack_id or "", survey.groups, group)
            if recalled is not None:
                earlier, record.recall_due = recalled, False
        return self.capi.member_list(survey.backend, group, sorting, earlier)

    def _state(
        self, survey: _Survey, group: Detail, spec: NodesSpec | None, record: Record, now: float
    ) -> GroupState[Seen]:
        member_list = record.member_list
        declared = read_declared(group, self._settings.sections)
        low, high = bounds(group, spec, declared.warnings, reaches_zero=self._magnum.reaches_zero)
        template = self._templates.build(survey.backend, group, declared)
        ours = member_list.staying & record.named(now)
        leaving = frozenset(ours if len(member_list.staying) - len(ours) == group.node_count else ())
        status = group_status(survey.cluster, survey.backend, survey.groups, group, record, leaving)
        error = self._launch_error(survey.backend, group, member_list)
        # Cluster API's failing requests cannot be taken back, so each further one would be bought in the end.
        failing = error is not None and survey.backend is not Backend.HEAT
        healer, members = auto_healer(survey.cluster, survey.backend), member_list.members.values()
        return GroupState(
            id=group.id,
            min_size=low,
            floor=max(group.min_node_count or 0, 0 if self._magnum.reaches_zero else 1),
            max_size=high,
            target=group.node_count,
            instances=tuple((replace(each, repaired_by=healer) for each in members) if healer else members),
            native=Seen(survey.cluster, survey.backend, group, record, member_list, leaving),
            template=template,
            options=declared.options,
            declared_price=declared.price,
            origin=group.origin if self.lists_created else None,
            unfinished=group.unfinished and self.lists_created and not members,
            status=replace(
                status,
                cannot_grow=status.cannot_grow or (_STILL_FAILING if failing else None),
                cannot_shrink=survey.cannot_shrink or status.cannot_shrink,
                launch_error=error,
                warnings=(*status.warnings, *declared.warnings),
            ),
        )

    def _launch_error(self, backend: Backend, group: Detail, member_list: MemberList) -> LaunchError | None:
        if member_list.launch_error or group.node_count <= len(member_list.staying):
            return member_list.launch_error
        if backend is not Backend.HEAT:
            # Cluster API retries a launch that is over quota without end, and Magnum never hears of it.
            with suppress(CloudError):  # the template's warning says that the flavor cannot be read
                if error := self._nova.quota_error(self._nova.flavor(group.flavor_id or "")):
                    return error
        return launch_error(group.status or "", group.status_reason or "") if group.failed else None


def _oldest(read_at: Mapping[str, float | None], before: float) -> list[str]:
    """The groups last read before that time. One that has no time is read in any case."""
    return [key for _, key in sorted((t, key) for key, t in read_at.items() if t is not None and t <= before)]
