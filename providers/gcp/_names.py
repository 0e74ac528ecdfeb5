"""How Compute Engine names places and things."""

import re
from dataclasses import dataclass
from typing import Any, Self

API_ROOT = "https://www.googleapis.com/compute/v1"
NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
MIN_LABEL, MAX_LABEL = "nodegroups_min-size", "nodegroups_max-size"
_GROUP_URL = re.compile(
    rf"(?:https://[^ ]*/)?projects/([-a-z0-9.:]+)/(zones|regions)/({NAME})"
    rf"/instanceGroup(?:Manager)?s/({NAME})"
)


@dataclass(frozen=True, slots=True, order=True)
class Scope:
    """A zone or a region of one project."""

    project: str
    place: str
    regional: bool = False

    @property
    def region(self) -> str:
        return self.place if self.regional else self.place.rpartition("-")[0]

    @property
    def fields(self) -> dict[str, str]:
        """The fields that address it in a request."""
        return {"project": self.project, "region" if self.regional else "zone": self.place}

    def __str__(self) -> str:
        return f"projects/{self.project}/{'regions' if self.regional else 'zones'}/{self.place}"


@dataclass(frozen=True, slots=True)
class GroupRef:
    scope: Scope
    name: str

    @classmethod
    def parse(cls, url: str) -> Self | None:
        if not (match := _GROUP_URL.fullmatch(url)):
            return None
        project, kind, place, name = match.groups()
        return cls(Scope(project, place, kind == "regions"), name)

    @property
    def id(self) -> str:
        return f"{API_ROOT}/{self.scope}/instanceGroups/{self.name}"


def template_url(ref: GroupRef) -> str:
    """That of a created group, which has the group's name."""
    return f"{API_ROOT}/projects/{ref.scope.project}/global/instanceTemplates/{ref.name}"


def zones_of(scope: Scope, mig: Any) -> list[str]:
    """Where a group of this scope puts its VMs."""
    return sorted(last_part(each.zone) for each in mig.distribution_policy.zones) or [scope.place]


def last_part(url: str) -> str:
    return url.rpartition("/")[2]


def part_after(collection: str, url: str) -> str:
    """The name that follows `collection` in a resource's URL; empty if it has no such part."""
    return f"/{url}".partition(f"/{collection}/")[2].partition("/")[0]
