"""Finds, creates and deletes created groups. Each is a global instance template and a zonal group.

The template is created first and deleted last, so the list of templates leads to every group.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from nodegroups import Clock, CloudError, Conflict, Origin, OutcomeUnknown, Refused
from providers.gcp._api import Compute, Message, is_done
from providers.gcp._errors import Missing
from providers.gcp._mark import NAME_PATTERN, description, group_ref, origin_of
from providers.gcp._members import is_empty
from providers.gcp._names import GroupRef, Scope, template_url
from providers.gcp._operations import raise_failure
from providers.gcp._settings import Bounds

BOUNDS = Bounds(0, 1000)
_POLL_INTERVAL, _WAIT = 0.5, 60
_DELETION_TIME = 300


@dataclass(frozen=True, slots=True)
class Created:
    """What there is of one created group."""

    origin: Origin
    mig: Message | None
    """None while there is only its template, or the group is being deleted."""


class CreatedGroups:
    def __init__(self, compute: Compute, clock: Clock) -> None:
        self._compute, self._clock = compute, clock
        self._templates: dict[str, dict[GroupRef, Origin]] = {}  # by project, as last listed
        self._deleting: dict[GroupRef, float] = {}  # until when; a group does not show that it is
        self.problems: list[CloudError] = []
        """Of the last `find`."""

    def find(
        self, projects: Collection[str], known: Collection[GroupRef], is_ours: Callable[[Origin], bool]
    ) -> dict[GroupRef, Created | CloudError]:
        """One list for each project, and one for each zone that has such a group or had one, `known`."""
        problems: dict[str | Scope, CloudError] = {}
        for project in projects:
            try:
                self._templates[project] = self._list_templates(project)
            except CloudError as error:
                problems[project] = error
        templates = {
            ref: origin
            for project in projects
            for ref, origin in self._templates.get(project, {}).items()
            if is_ours(origin)
        }
        found: dict[GroupRef, Created | CloudError] = {
            ref: problems.get(ref.scope.project) or Created(origin, None) for ref, origin in templates.items()
        }
        for zone in sorted({ref.scope for ref in (*templates, *known)}):
            try:
                migs = self._compute.groups(zone, NAME_PATTERN)
            except CloudError as error:
                problems[zone] = error
                found |= {ref: error for ref in (*templates, *known) if ref.scope == zone}
                continue
            for mig in migs:
                ref = GroupRef(zone, mig.name)
                if (created := self._of_group(ref, mig)) and is_ours(created.origin):
                    found[ref] = created
                else:  # somebody has made it theirs, and its template with it
                    found.pop(ref, None)
        self.problems = list(problems.values())
        return found

    def read(self, ref: GroupRef) -> Created | None:
        """None if no part has the mark."""
        with suppress(Missing):
            return self._of_group(ref, self._compute.group(ref))
        origin = origin_of(template) if (template := self._template(ref)) else None
        return Created(origin, None) if origin else None

    def create(self, origin: Origin, properties: Message, pattern: Message) -> None:
        ref, mark = group_ref(origin), {"name": origin.name, "description": description(origin)}
        if self._is_deleting(ref):
            raise Conflict(f"{ref.name} is being deleted")
        with suppress(Missing):
            _require_mark(self._compute.group(ref), origin)
            return
        if template := self._template(ref):
            _require_mark(template, origin)
        else:
            operation = self._compute.insert_template(ref.scope.project, mark | {"properties": properties})
            self._await(operation, partial(self._compute.global_operation, ref.scope.project))
        group = {
            "base_instance_name": origin.name,
            "instance_template": template_url(ref),
            "target_size": 0,
            "update_policy": {"type_": "OPPORTUNISTIC"},
            "list_managed_instances_results": "PAGINATED",
            "target_pools": list(pattern.target_pools),
            "auto_healing_policies": list(pattern.auto_healing_policies),
        }
        if pattern.HasField("instance_lifecycle_policy"):
            policy = pattern.instance_lifecycle_policy
            actions = ("default_action_on_failure", "on_failed_health_check")
            group["instance_lifecycle_policy"] = {
                a: getattr(policy, a) for a in actions if getattr(policy, a)
            }
        self._await(
            self._compute.insert_group(ref, mark | group), partial(self._compute.operation, ref.scope)
        )

    def destroy(self, origin: Origin) -> None:
        ref = group_ref(origin)
        with suppress(Missing):
            self._delete_group(ref, origin)
        self._deleting.pop(ref, None)
        if (template := self._template(ref)) and origin_of(template) == origin:
            with suppress(Missing):
                operation = self._compute.delete_template(ref.scope.project, ref.name)
                self._await(operation, partial(self._compute.global_operation, ref.scope.project))

    def _delete_group(self, ref: GroupRef, origin: Origin) -> None:
        _require_mark(mig := self._compute.group(ref), origin)
        if self._is_deleting(ref):
            raise Conflict(f"{ref.name} is still being deleted")
        # Deleting a group deletes its VMs, even the stopped ones, which are not among its instances.
        if not is_empty(mig) or mig.target_stopped_size:
            raise Refused(f"{ref.name} is not deleted, as it has VMs or is being changed")
        self._deleting[ref] = self._clock.now() + _DELETION_TIME
        try:
            self._await(self._compute.delete_group(ref), partial(self._compute.operation, ref.scope))
        except CloudError as error:
            if not isinstance(error, OutcomeUnknown | _Unfinished):
                del self._deleting[ref]
            raise

    def _of_group(self, ref: GroupRef, mig: Message) -> Created | None:
        origin = origin_of(mig)
        if origin is None or not _belongs_at(origin, ref):
            return None
        return Created(origin, None if self._is_deleting(ref) and not mig.target_size else mig)

    def _is_deleting(self, ref: GroupRef) -> bool:
        return self._clock.now() < self._deleting.get(ref, float("-inf"))

    def _list_templates(self, project: str) -> dict[GroupRef, Origin]:
        origins = filter(None, map(origin_of, self._compute.template_marks(project, NAME_PATTERN)))
        refs = {GroupRef(Scope(project, origin.zone), origin.name): origin for origin in origins}
        return {ref: origin for ref, origin in refs.items() if _belongs_at(origin, ref)}

    def _template(self, ref: GroupRef) -> Message | None:
        try:
            return self._compute.template(template_url(ref))
        except Missing:
            return None

    def _await(self, operation: Message, poll: Callable[[str], Message]) -> None:
        until = self._clock.now() + _WAIT
        while not is_done(operation):
            try:
                operation = poll(operation.name)
            except CloudError as error:
                raise OutcomeUnknown(str(error)) from error
            if not is_done(operation):
                if self._clock.now() >= until:
                    raise _Unfinished(f"operation {operation.name} has not ended in {_WAIT} s")
                self._clock.sleep(_POLL_INTERVAL)
        raise_failure(operation)


class _Unfinished(Conflict):
    """An operation that was accepted is still running."""


def _belongs_at(origin: Origin, ref: GroupRef) -> bool:
    """A copy in another zone or project can have the same name and mark."""
    return GroupRef.parse(origin.pattern) is not None and group_ref(origin) == ref


def _require_mark(resource: Message, origin: Origin) -> None:
    if origin_of(resource) != origin:
        raise Refused(f"{resource.name} exists already, and we did not create it")
