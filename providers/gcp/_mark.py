"""The mark of a created group. A group and a template have no labels, so it is their description."""

import json
from typing import Any

import msgspec

from nodegroups import Origin, Refused
from providers.gcp._names import GroupRef, Scope

NAME_PATTERN = "ng-.+"


def description(origin: Origin) -> str:
    return json.dumps(origin.tags())


def origin_of(resource: Any) -> Origin | None:
    """That of a group or an instance template, if it has the mark."""
    return origin_from(resource.name, resource.description)


def origin_from(name: str, text: str) -> Origin | None:
    if Origin.NAME_TAG not in text:
        return None
    try:
        return Origin.from_tags(name, msgspec.json.decode(text, type=dict[str, str]))
    except msgspec.DecodeError:
        return None


def group_ref(origin: Origin) -> GroupRef:
    """It is in its pattern's project."""
    if (pattern := GroupRef.parse(origin.pattern)) is None:
        raise Refused(f"the pattern of {origin.name} is not a managed instance group")
    return GroupRef(Scope(pattern.scope.project, origin.zone), origin.name)
