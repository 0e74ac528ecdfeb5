"""Reads all groups in a few calls, and hands each write to its group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from nodegroups import (
    BadConfiguration,
    Check,
    Clock,
    CloudError,
    GroupState,
    Instance,
    Membership,
    NodeGroupsError,
    Notice,
    OutcomeUnknown,
    Throttled,
    Verdict,
)
from providers.gcp._access import Access
from providers.gcp._api import Compute, Message
from providers.gcp._auth import TokenCredentials
from providers.gcp._discovery import Finder
from providers.gcp._errors import Missing
from providers.gcp._maintenance import Maintenance
from providers.gcp._members import is_empty
from providers.gcp._mig import Mig, Reading
from providers.gcp._names import GroupRef, Scope
from providers.gcp._policy import OTHER_MODEL, require_safe
from providers.gcp._settings import Settings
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
        self._access = Access(settings, credentials, clock)
        self._pool = ThreadPoolExecutor(settings.workers, thread_name_prefix="gce")
        self.groups: dict[str, Mig] = {}
        self._list_warnings: list[str] = []
        self._maintenance: Maintenance | None = None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._access.close()
        if self._maintenance:
            self._maintenance.close()
        self._compute.close()

    def warnings(self) -> list[str]:
        failures = [
            group.operations.poll_failure for group in self.groups.values() if group.operations.running
        ]
        unpolled = [f"a write that fails later goes unexplained: {error}" for error in failures if error]
        unheard = self._maintenance.warnings() if self._maintenance else []
        return [*self._list_warnings, *unpolled[:1], *self._access.warnings(), *unheard]

    def watch_notices(self, wake: Callable[[], None]) -> None:
        self._maintenance = Maintenance(self._compute, self._clock, wake)

    def notices(self) -> Mapping[Membership, Notice]:
        return self._maintenance.notices() if self._maintenance else {}

    def run_checks(self, groups: Sequence[GroupState[Reading]]) -> Iterator[Check]:
        scopes = {group.native.group.ref.scope for group in groups}
        searched: list[Scope] = []
        with suppress(CloudError):  # the refresh has reported it
            searched = [self._finder.home()] if self._settings.discovery else []
        yield from self._access.run_checks(scopes, self._finder.named_scopes, searched)
        if self._settings.resize_requests:
            yield from self._check_resize_requests(groups)

    def _check_resize_requests(self, groups: Sequence[GroupState[Reading]]) -> Iterator[Check]:
        """A group of ordinary VMs is not meant for them, and is no finding."""
        remedy = "See Resize requests in docs/gcp.md."
        meant = [group for group in groups if group.cannot_grow_atomically != OTHER_MODEL]
        if not meant:
            found = "no group's provisioning model is FLEX_START or RESERVATION_BOUND"
            yield Check("resize requests", Verdict.WARNING, found, remedy)
        for group in meant:
            ref, why = group.native.group.ref, group.cannot_grow_atomically
            check = partial(Check, f"resize requests of {ref.name}", group_id=group.id)
            try:
                self._compute.resize_requests(ref)
            except CloudError as error:
                why = str(error)
            if why:
                yield check(Verdict.WARNING, f"{why}, so a gang gets a plain increase", remedy)
            else:
                yield check(Verdict.PASSED, "its settings allow them; only a request shows more")

    def read_all(self) -> Mapping[str, GroupState[Reading] | NodeGroupsError]:
        # Operations first, so that a read never predates an operation that we have seen finish.
        self._each(lambda g: g.operations.poll(), [g for g in self.groups.values() if g.operations.running])
        migs, failures = self._list()
        self._access.renew({ref.scope.project for ref in migs})
        unlisted = [
            ref for ref in (*self._settings.named, *(g.ref for g in self.groups.values())) if ref not in migs
        ]
        found: dict[str, GroupState[Reading] | NodeGroupsError] = {
            ref.id: failures.get(ref.scope)
            or BadConfiguration("it does not exist. Check its URL in --nodes.")
            for ref in unlisted
            if ref.scope in failures or ref in self._settings.named
        }
        kept = [*migs, *(ref for ref in unlisted if ref.scope in failures)]
        self.groups = {ref.id: self.groups.get(ref.id) or self._new_group(ref) for ref in kept}
        listed = [(self.groups[ref.id], mig) for ref, mig in migs.items()]
        self._audit(listed)
        throttles: list[Throttled] = []
        states = self._each(lambda pair: self._refresh(*pair, throttles), listed)
        if self._maintenance:
            read = {state.id: state.native for state in states if isinstance(state, GroupState)}
            self._maintenance.renew(read, self.groups)
        return found | {ref.id: state for ref, state in zip(migs, states, strict=True)}

    def read(self, group_id: str) -> GroupState[Reading]:
        if (group := self.groups.get(group_id)) is None:
            raise BadConfiguration(f"{group_id} is no longer among the groups that were found")
        if not group.operations.poll_failure:  # or the write would wait for it
            group.operations.poll()
        try:
            mig = self._compute.group(group.ref)
        except Missing as error:
            raise BadConfiguration(f"{group_id} no longer exists") from error
        require_safe(group.ref, mig)
        bounds = self._finder.bounds(group.ref, mig)
        return self._held(group.state(mig, bounds, group.list_members(mig), fetch=False))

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
        bounds = self._finder.bounds(group.ref, mig)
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
        return self._held(state)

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
