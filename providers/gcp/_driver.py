"""Reads all groups in a few calls, and hands each write to its group."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from nodegroups import (
    BadConfiguration,
    Check,
    Clock,
    CloudError,
    GroupState,
    Instance,
    InstanceState,
    Membership,
    NodeGroupsError,
    Notice,
    Offering,
    Origin,
    OutcomeUnknown,
    Pattern,
    Refused,
    Throttled,
)
from providers.gcp._access import Access
from providers.gcp._api import Compute, Message
from providers.gcp._auth import TokenCredentials
from providers.gcp._created import BOUNDS, Created, CreatedGroups
from providers.gcp._discovery import Finder
from providers.gcp._errors import Missing
from providers.gcp._maintenance import Maintenance
from providers.gcp._mark import group_ref
from providers.gcp._members import is_empty
from providers.gcp._mig import Mig, Reading
from providers.gcp._names import GroupRef, Scope
from providers.gcp._offerings import Offerings
from providers.gcp._other_apis import OtherApis
from providers.gcp._policy import require_safe
from providers.gcp._prices import Prices
from providers.gcp._resize_checks import check_resize_requests
from providers.gcp._settings import Bounds, Settings
from providers.gcp._template import TemplateReader

# Members can be swapped between two refreshes and leave every count as it was, so a few quiet groups are
# listed again at each refresh.
_AUDIT_AGE = 600
_AUDITS_PER_REFRESH = 2
_THROTTLES_PER_REFRESH = 5

A = TypeVar("A")
R = TypeVar("R")


class GceDriver:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        credentials = TokenCredentials(settings, clock)
        self._compute = Compute(settings, credentials)
        self._finder = Finder(settings, self._compute, clock)
        self._templates = TemplateReader(self._compute, clock)
        apis = OtherApis(settings, credentials, clock)
        self._access = Access(settings, apis, clock)
        self._prices = Prices(apis, self._templates, clock, is_wanted=bool(settings.prices))
        self._pool = ThreadPoolExecutor(settings.workers, thread_name_prefix="gce")
        self.groups: dict[str, Mig] = {}
        self._list_warnings: list[str] = []
        self._maintenance: Maintenance | None = None
        self._patterns: Sequence[Pattern] | None = None
        self._created = CreatedGroups(self._compute, clock)
        self._offerings = Offerings(
            self._compute, self._templates, self._prices, clock, settings.cluster_name, self._vms_of
        )
        self._made: dict[str, Mig] = {}  # by this process; a list that began earlier lacks them

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._access.close()
        self._prices.close()
        if self._maintenance:
            self._maintenance.close()
        self._compute.close()

    def warnings(self) -> list[str]:
        failures = [
            group.operations.poll_failure for group in self.groups.values() if group.operations.running
        ]
        unpolled = [f"a write that fails later goes unexplained: {error}" for error in failures if error]
        unheard = self._maintenance.warnings() if self._maintenance else []
        unfound = [f"created groups may be missing: {error}" for error in self._created.problems]
        unoffered = self._offerings.warnings() if self._patterns else []
        optional = [*self._access.warnings(), *unheard, *self._prices.warnings(), *unoffered]
        return [*self._list_warnings, *unfound, *unpolled[:1], *optional]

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
        # Operations first, so that a read never predates an operation that we have seen finish.
        self._each(lambda g: g.operations.poll(), [g for g in self.groups.values() if g.operations.running])
        migs, failures = self._list()
        self._access.renew({ref.scope.project for ref in migs})
        self._prices.renew()
        ordinary = (*self._settings.named, *(g.ref for g in self.groups.values() if not g.origin))
        unlisted = [ref for ref in ordinary if ref not in migs]
        found: dict[str, GroupState[Reading] | NodeGroupsError] = {
            ref.id: failures.get(ref.scope)
            or BadConfiguration("it does not exist. Check its URL in --nodes.")
            for ref in unlisted
            if ref.scope in failures or ref in self._settings.named
        }
        created = self._find_created({*found, *(ref.id for ref in migs)})
        kept = [*migs, *(ref for ref in unlisted if ref.scope in failures), *created]
        self.groups = {ref.id: self._known(ref.id) or self._new_group(ref) for ref in kept}
        for ref in migs.keys() - created.keys():
            self.groups[ref.id].origin = None
        for ref, parts in created.items():
            if isinstance(parts, CloudError):
                found[ref.id] = parts
                continue
            self.groups[ref.id].origin = parts.origin
            if parts.mig is None:
                found[ref.id] = self.groups[ref.id].unfinished_state()
            else:
                migs[ref] = parts.mig
        listed = [(self.groups[ref.id], mig) for ref, mig in migs.items()]
        self._audit(listed)
        throttles: list[Throttled] = []
        states = self._each(lambda pair: self._refresh(*pair, throttles), listed)
        if self._maintenance:
            read = {state.id: state.native for state in states if isinstance(state, GroupState)}
            self._maintenance.renew(read, self.groups)
        return found | {ref.id: state for ref, state in zip(migs, states, strict=True)}

    def read(self, group_id: str) -> GroupState[Reading]:
        if (group := self._known(group_id)) is None:
            raise BadConfiguration(f"{group_id} is no longer among the groups that were found")
        return self._read(group, fetch=False)

    def _read(self, group: Mig, *, fetch: bool) -> GroupState[Reading]:
        if not group.operations.poll_failure:  # or the write would wait for it
            group.operations.poll()
        if not group.origin:
            try:
                mig = self._compute.group(group.ref)
            except Missing as error:
                raise BadConfiguration(f"{group.ref.id} no longer exists") from error
        elif (parts := self._created.read(group.ref)) is None:
            raise BadConfiguration(f"{group.ref.id} no longer exists, or has lost its mark")
        elif (mig := parts.mig) is None:
            return group.unfinished_state()
        require_safe(group.ref, mig)
        state = group.state(mig, self._bounds(group, mig), group.list_members(mig), fetch=fetch)
        return self._held(self._prices.apply(state, fetch=False))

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
        self._patterns = patterns
        if self._settings.prices is None:
            self._prices.is_wanted = bool(patterns)

    def read_offerings(self, pattern: Pattern, source: GroupState[Reading] | None) -> Sequence[Offering]:
        return self._offerings.read(pattern.pool, source)

    def created_group_id(self, origin: Origin) -> str:
        return group_ref(origin).id

    def create(self, offering: Offering, pattern: Pattern, source: GroupState[Reading] | None) -> None:
        origin, ref = offering.origin, group_ref(offering.origin)
        self._created.create(origin, *self._offerings.properties(origin, source))
        self._made[ref.id] = group = self._known(ref.id) or self._new_group(ref)
        group.origin = origin
        self._read(group, fetch=True)  # for its template

    def destroy(self, group: GroupState[Reading]) -> None:
        if group.origin is None:
            raise Refused(f"{group.id} is not deleted, as we did not create it")
        self._created.destroy(group.origin)
        self._made.pop(group.id, None)

    def _find_created(self, ordinary: Collection[str]) -> dict[GroupRef, Created | CloudError]:
        """Only ours, so that those of other clusters cost no calls."""
        if self._patterns is None:
            return {}

        def is_ours(origin: Origin) -> bool:
            return origin.pattern in ordinary or "" != origin.cluster == self._settings.cluster_name

        scopes = set(self._finder.named_scopes)
        with suppress(CloudError):  # `_list` has reported it
            scopes.update(self._finder.searched_scopes())
        known = [group.ref for group in self.groups.values() if group.origin]
        projects = sorted({scope.project for scope in (*scopes, *(ref.scope for ref in known))})
        return self._created.find(projects, known, is_ours)

    def _vms_of(self, origin: Origin) -> int:
        group = self._known(group_ref(origin).id)
        instances = group.members.instances if group and group.members else ()
        return sum(each.state is not InstanceState.DELETING and not each.error for each in instances)

    def _known(self, group_id: str) -> Mig | None:
        return self.groups.get(group_id) or self._made.get(group_id)

    def _bounds(self, group: Mig, mig: Message) -> Bounds:
        return BOUNDS if group.origin else self._finder.bounds(group.ref, mig)

    def _new_group(self, ref: GroupRef) -> Mig:
        return Mig(ref, self._compute, self._templates, self._clock, is_atomic=self._settings.resize_requests)

    def _create_owed(self, group_id: str) -> None:
        with suppress(NodeGroupsError):  # each refresh tries too
            read = self.read(group_id).native
            read.group.create_owed(read)

    def _list(self) -> tuple[dict[GroupRef, Message], dict[Scope, CloudError]]:
        """One list per zone and region, so that an outage in one leaves the others readable."""
        problems: list[CloudError] = []
        try:
            searched = self._finder.searched_scopes()
        except CloudError as error:
            searched, problems = [], [error]
        scopes = sorted({*searched, *self._finder.named_scopes})
        lists = self._each(lambda scope: self._finder.groups_in(scope, searched=scope in searched), scopes)
        failures = {
            scope: got for scope, got in zip(scopes, lists, strict=True) if isinstance(got, CloudError)
        }
        problems += failures.values()
        self._list_warnings = [str(problem) for problem in problems]
        if len(failures) == len(scopes):
            raise problems[0]
        return {ref: mig for got in lists if isinstance(got, dict) for ref, mig in got.items()}, failures

    def _audit(self, listed: Sequence[tuple[Mig, Message]]) -> None:
        now = self._clock.now()
        due = [
            (members, group, mig)
            for group, mig in listed
            if (members := group.members) and now - members.listed_at >= _AUDIT_AGE and not is_empty(mig)
        ]
        for members, group, mig in sorted(due, key=lambda entry: entry[0].listed_at)[:_AUDITS_PER_REFRESH]:
            try:
                group.list_members(mig)
            except CloudError:  # it goes to the back of the queue
                group.members = replace(members, listed_at=now)

    def _refresh(self, group: Mig, mig: Message, throttles: list[Throttled]) -> GroupState[Reading]:
        require_safe(group.ref, mig)
        bounds = self._bounds(group, mig)
        if (members := group.known_members(mig, self._settings.member_wait)) is None:
            if len(throttles) >= _THROTTLES_PER_REFRESH:  # the project's quota is spent: leave it be
                raise Throttled(f"not listing the members of {group.ref.name} while reads are throttled")
            try:
                members = group.list_members(mig)
            except Throttled as error:
                throttles.append(error)
                raise
        state = group.state(mig, bounds, members, fetch=True)
        group.create_owed(state.native)
        return self._held(self._prices.apply(state, fetch=True))

    def _held(self, state: GroupState[Reading]) -> GroupState[Reading]:
        status = state.status
        if blocker := self._access.write_blocker():
            status = replace(status, cannot_grow=blocker, cannot_shrink=blocker)
        elif blocker := self._access.delete_blocker(state.native.group.ref):
            status = replace(status, cannot_shrink=blocker)
        return replace(state, status=status)

    def _each(self, call: Callable[[A], R], items: Sequence[A]) -> list[R | NodeGroupsError]:
        """`call` on each item, side by side, giving its result or its error."""

        def attempt(item: A) -> R | NodeGroupsError:
            try:
                return call(item)
            except NodeGroupsError as error:
                return error

        return list(self._pool.map(attempt, items))
