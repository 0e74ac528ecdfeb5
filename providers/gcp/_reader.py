"""Reads all groups in a few calls."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from nodegroups import (
    BadConfiguration,
    Clock,
    CloudError,
    GroupState,
    InstanceState,
    NodeGroupsError,
    Origin,
    Throttled,
)
from providers.gcp._access import Access
from providers.gcp._api import Compute, Message
from providers.gcp._created import BOUNDS, Created, CreatedGroups
from providers.gcp._discovery import Finder
from providers.gcp._errors import Missing
from providers.gcp._mark import group_ref
from providers.gcp._members import is_empty
from providers.gcp._mig import Mig, Reading
from providers.gcp._names import GroupRef, Scope
from providers.gcp._policy import require_safe
from providers.gcp._prices import Prices
from providers.gcp._settings import Bounds, Settings
from providers.gcp._template import TemplateReader

# Members can be swapped between two refreshes and leave every count as it was, so a few quiet groups are
# listed again at each refresh.
_AUDIT_AGE = 600
_AUDITS_PER_REFRESH = 2
_THROTTLES_PER_REFRESH = 5

A = TypeVar("A")
R = TypeVar("R")


class Reader:
    """The groups that were last found, and their states."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        *,
        compute: Compute,
        finder: Finder,
        templates: TemplateReader,
        access: Access,
        prices: Prices,
        created: CreatedGroups,
    ) -> None:
        self._settings, self._clock, self._compute, self._finder = settings, clock, compute, finder
        self._templates, self._access, self._prices, self._created = templates, access, prices, created
        self._pool = ThreadPoolExecutor(settings.workers, thread_name_prefix="gce")
        self.groups: dict[str, Mig] = {}
        self.lists_created = False
        self._made: dict[str, Mig] = {}  # by this process
        self._list_warnings: list[str] = []

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def warnings(self) -> list[str]:
        failures = [
            group.operations.poll_failure for group in self.groups.values() if group.operations.running
        ]
        unpolled = [f"a write that fails later goes unexplained: {error}" for error in failures if error]
        unfound = [f"created groups may be missing: {error}" for error in self._created.problems]
        return [*self._list_warnings, *unfound, *unpolled[:1]]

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

    def add_created(self, origin: Origin) -> None:
        """Know a group from now on, though a list that began earlier lacks it."""
        ref = group_ref(origin)
        self._made[ref.id] = group = self._known(ref.id) or self._new_group(ref)
        group.origin = origin
        self._read(group, fetch=True)  # for its template

    def forget_created(self, group_id: str) -> None:
        self._made.pop(group_id, None)

    def vms_of(self, origin: Origin) -> int:
        group = self._known(group_ref(origin).id)
        instances = group.members.instances if group and group.members else ()
        return sum(each.state is not InstanceState.DELETING and not each.error for each in instances)

    def _find_created(self, ordinary: Collection[str]) -> dict[GroupRef, Created | CloudError]:
        """Only ours, so that those of other clusters cost no calls."""
        if not self.lists_created:
            return {}

        def is_ours(origin: Origin) -> bool:
            return origin.pattern in ordinary or "" != origin.cluster == self._settings.cluster_name

        scopes = set(self._finder.named_scopes)
        with suppress(CloudError):  # `_list` has reported it
            scopes.update(self._finder.searched_scopes())
        known = [group.ref for group in self.groups.values() if group.origin]
        projects = sorted({scope.project for scope in (*scopes, *(ref.scope for ref in known))})
        return self._created.find(projects, known, is_ours)

    def _known(self, group_id: str) -> Mig | None:
        return self.groups.get(group_id) or self._made.get(group_id)

    def _bounds(self, group: Mig, mig: Message) -> Bounds:
        return BOUNDS if group.origin else self._finder.bounds(group.ref, mig)

    def _new_group(self, ref: GroupRef) -> Mig:
        return Mig(ref, self._compute, self._templates, self._clock, is_atomic=self._settings.resize_requests)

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
