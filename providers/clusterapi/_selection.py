"""Which of an API's groups are listed: those with bounds, the patterns, and the groups that we created."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from nodegroups import BadConfiguration, Pattern
from providers.clusterapi._discovery import Scope
from providers.clusterapi._group import Group
from providers.clusterapi._state import bounds


@dataclass(frozen=True)
class Selection:
    cluster: str
    patterns: Sequence[Pattern] | None = None
    """None until they are in use."""

    def apply(self, groups: Iterable[Group], scopes: Sequence[Scope]) -> list[Group]:
        """With those whose bounds are bad, so that `describe` can say why."""
        unlabelled = [replace(scope, labels={}) for scope in scopes]  # a copy lacks its pattern's labels
        plain, created = list[Group](), list[Group]()
        for group in groups:
            if any(
                each.includes(group.api, group.resource) for each in (unlabelled if group.origin else scopes)
            ):
                (created if group.origin else plain).append(group)
        if self.patterns is None:
            return [group for group in plain if _has_bounds(group)]
        names = [name for pattern in self.patterns for name in pattern.groups]
        names += {group.origin.pattern for group in created if group.origin}
        listed = [
            group if _has_bounds(group) else replace(group, is_only_a_pattern=True)
            for group in plain
            if _has_bounds(group) or _is_named(group, names)
        ]
        ids = {group.resource.id for group in listed}
        # The kit would drop the others too, but only after we had cleared marks in them.
        return listed + [
            group
            for group in created
            if group.origin and (group.origin.pattern in ids or group.origin.cluster == self.cluster != "")
        ]


def _has_bounds(group: Group) -> bool:
    try:
        return bounds(group.api, group.resource)[1] > 0
    except BadConfiguration:
        return True


def _is_named(group: Group, names: Sequence[str]) -> bool:
    """Only with a maximum of 0 written out, or `*` would take in every group that was never autoscaled."""
    resource = group.resource
    is_annotated = group.api.max_key in resource.metadata.annotations
    return is_annotated and any(fnmatchcase(resource.id, name) for name in names)
