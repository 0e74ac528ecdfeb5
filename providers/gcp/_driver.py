"""Managed instance groups as the kit's groups. Each write is handed to its group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from nodegroups import (
    Check,
    Clock,
    CloudError,
    GroupState,
    Instance,
    Membership,
    NodeGroupsError,
    Notice,
    Offering,
    Origin,
    OutcomeUnknown,
    Pattern,
    Refused,
)
from providers.gcp._access import Access
from providers.gcp._api import Compute
from providers.gcp._auth import TokenCredentials
from providers.gcp._created import CreatedGroups
from providers.gcp._discovery import Finder
from providers.gcp._maintenance import Maintenance
from providers.gcp._mark import group_ref
from providers.gcp._mig import Mig, Reading
from providers.gcp._names import Scope
from providers.gcp._offerings import Offerings
from providers.gcp._other_apis import OtherApis
from providers.gcp._prices import Prices
from providers.gcp._reader import Reader
from providers.gcp._resize_checks import check_resize_requests
from providers.gcp._settings import Settings
from providers.gcp._template import TemplateReader


class GceDriver:
    """The `Driver`, `CreatingDriver` and `NoticeSource` for Compute Engine."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        credentials = TokenCredentials(settings, clock)
        self._compute = Compute(settings, credentials)
        self._finder = Finder(settings, self._compute, clock)
        templates = TemplateReader(self._compute, clock)
        apis = OtherApis(settings, credentials, clock)
        self._access = Access(settings, apis, clock)
        self._prices = Prices(apis, templates, clock, is_wanted=bool(settings.prices))
        self._maintenance: Maintenance | None = None
        self._patterns: Sequence[Pattern] = ()
        self._created = CreatedGroups(self._compute, clock)
        self._reader = Reader(
            settings,
            clock,
            compute=self._compute,
            finder=self._finder,
            templates=templates,
            access=self._access,
            prices=self._prices,
            created=self._created,
        )
        self._offerings = Offerings(
            self._compute, templates, self._prices, clock, settings.cluster_name, self._reader.vms_of
        )

    @property
    def groups(self) -> Mapping[str, Mig]:
        return self._reader.groups

    def close(self) -> None:
        self._reader.close()
        self._access.close()
        self._prices.close()
        if self._maintenance:
            self._maintenance.close()
        self._compute.close()

    def warnings(self) -> list[str]:
        unheard = self._maintenance.warnings() if self._maintenance else []
        unoffered = self._offerings.warnings() if self._patterns else []
        return [
            *self._reader.warnings(),
            *self._access.warnings(),
            *unheard,
            *self._prices.warnings(),
            *unoffered,
        ]

    def watch_notices(self, wake: Callable[[], None]) -> None:
        self._maintenance = Maintenance(self._compute, self._clock, wake)

    def notices(self) -> Mapping[Membership, Notice]:
        return self._maintenance.notices() if self._maintenance else {}

    def run_checks(self, groups: Sequence[GroupState[Reading]]) -> Iterator[Check]:
        scopes = {group.native.group.ref.scope for group in groups}
        searched: list[Scope] = []
        with suppress(CloudError):  # the refresh has reported it
            searched = [self._finder.home()] if self._settings.discovery else []
        yield from self._access.run_checks(
            scopes, self._finder.named_scopes, searched, creates=bool(self._patterns)
        )
        yield from self._prices.run_checks()
        if self._settings.resize_requests:
            yield from check_resize_requests(self._compute, [each for each in groups if not each.origin])

    def read_all(self) -> Mapping[str, GroupState[Reading] | NodeGroupsError]:
        found = self._reader.read_all()
        if self._maintenance:
            states = (each for each in found.values() if isinstance(each, GroupState) and not each.unfinished)
            self._maintenance.renew({state.id: state.native for state in states}, self.groups)
        return found

    def read(self, group_id: str) -> GroupState[Reading]:
        return self._reader.read(group_id)

    def grow(self, group: GroupState[Reading], delta: int) -> None:
        with self._access.growing(group.native.group.ref):
            group.native.group.grow(group.native, delta)

    def grow_atomically(self, group: GroupState[Reading], delta: int) -> None:
        with self._access.growing(group.native.group.ref):
            group.native.group.grow_atomically(group.native, delta)

    def withdraw(self, group: GroupState[Reading], delta: int) -> None:
        group.native.group.withdraw(group.native, delta)

    def delete(self, group: GroupState[Reading], instances: Sequence[Instance]) -> Mapping[str, CloudError]:
        return group.native.group.delete(group.native, instances)

    def replace(self, group: GroupState[Reading], instance: Instance) -> None:
        try:
            group.native.group.delete_to_replace(group.native, instance)
        except OutcomeUnknown:
            self._create_owed(group.id)
            raise
        self._create_owed(group.id)

    def use_patterns(self, patterns: Sequence[Pattern]) -> None:
        self._patterns, self._reader.lists_created = patterns, True
        if self._settings.prices is None:
            self._prices.is_wanted = bool(patterns)

    def read_offerings(self, pattern: Pattern, source: GroupState[Reading] | None) -> Sequence[Offering]:
        return self._offerings.read(pattern.pool, source)

    def created_group_id(self, origin: Origin) -> str:
        return group_ref(origin).id

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[Reading] | None) -> None:
        self._created.create(offering.origin, *self._offerings.properties(offering.origin, source))
        self._reader.add_created(offering.origin)

    def destroy(self, group: GroupState[Reading]) -> None:
        if group.origin is None:
            raise Refused(f"{group.id} is not deleted, as we did not create it")
        self._created.destroy(group.origin)
        self._reader.forget_created(group.id)

    def _create_owed(self, group_id: str) -> None:
        with suppress(NodeGroupsError):  # each refresh tries too
            read = self.read(group_id).native
            read.group.create_owed(read)
