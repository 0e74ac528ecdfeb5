"""Magnum's node groups as the kit's groups."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from nodegroups import (
    BadConfiguration,
    Check,
    Clock,
    CloudError,
    GroupState,
    Instance,
    NodeGroupsError,
    Offering,
    Origin,
    OutcomeUnknown,
    Pattern,
    Refused,
)
from providers.openstack._api import Api
from providers.openstack._checks import Checks
from providers.openstack._copies import Copies
from providers.openstack._creator import Creator
from providers.openstack._credentials import Credentials
from providers.openstack._magnum import Magnum
from providers.openstack._nova import Nova
from providers.openstack._reader import Reader, Seen
from providers.openstack._record import Record
from providers.openstack._rules import (
    creation_denial,
)
from providers.openstack._settings import Settings
from providers.openstack._template import Templates
from providers.openstack._writer import Writer


class MagnumDriver:
    """The `Driver` and `CreatingDriver` for one Magnum cluster's node groups."""

    def __init__(self, api: Api, credentials: Credentials, settings: Settings, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._magnum, nova = Magnum(api, settings.cluster), Nova(api, clock)
        templates = Templates(api, nova, clock, credentials.region)
        self.reader = Reader(api, self._magnum, nova, templates, settings, clock)
        self._writer = Writer(self._magnum, clock)
        self._copies = Copies(nova, templates, settings)
        self._creator = Creator(self._magnum, nova, self._writer, clock)
        self._checks = partial(Checks, api, credentials, settings, clock)

    def read_all(self) -> Mapping[str, GroupState[Seen] | NodeGroupsError]:
        return self.reader.read_all()

    def read(self, group_id: str) -> GroupState[Seen]:
        return self.reader.read(group_id)

    def grow(self, group: GroupState[Seen], delta: int) -> None:
        self._writer.resize(group.native.group, group.target + delta)

    def withdraw(self, group: GroupState[Seen], delta: int) -> None:
        raise Refused(
            f"{group.id} cannot withdraw {delta}: at a lower count Magnum's driver picks what to remove, "
            "and a server that is not listed yet could cost a busy one."
        )

    def delete(self, group: GroupState[Seen], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        seen, doomed = group.native, {instance.id for instance in instances}
        names = [name for name, member in seen.member_list.members.items() if member.id in doomed]
        try:
            # Each resize replaces the list of the one before, which the driver may not have acted on yet.
            self._writer.resize(seen.group, group.target - len(names), sorted({*names, *seen.leaving}))
        except OutcomeUnknown:
            self._note_removal(seen.record, names)
            raise
        self._note_removal(seen.record, names)
        return {}

    def run_checks(self, groups: Sequence[GroupState[Seen]]) -> Iterator[Check]:
        return self._checks().run(groups, creates_groups=self.reader.lists_created)

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self.reader.lists_created = True

    def read_offerings(self, pattern: Pattern, source: GroupState[Seen] | None) -> Sequence[Offering]:
        seen = self._copyable(source)
        return self._copies.offerings(pattern.pool, seen.group, seen.cluster, seen.backend)

    def created_group_id(self, origin: Origin) -> str:
        return origin.name

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[Seen] | None) -> None:
        seen = self._copyable(source)
        self._creator.create(offering.origin, seen.group.uuid, seen.backend)

    def destroy(self, group: GroupState[Seen]) -> None:
        self._writer.delete(group.native.group.uuid)

    def _copyable(self, source: GroupState[Seen] | None) -> Seen:
        if source is None:
            raise BadConfiguration("Magnum has no node classes. Name a node group as the pattern.")
        seen = source.native
        denial = creation_denial(self._api.sign_in(), seen.backend, reaches_zero=self._magnum.reaches_zero)
        doubt = self.reader.capi.doubt_about_names(seen.backend, seen.cluster.stack_id or "")
        if obstacle := denial or doubt:
            raise BadConfiguration(str(obstacle))
        return seen

    def _note_removal(self, record: Record, names: list[str]) -> None:
        with record.lock:
            record.name_for_removal(names, self._clock.now())
