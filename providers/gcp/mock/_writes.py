"""The three requests that change a group's size. Each checks a request, and returns what it will do."""

import re
from collections.abc import Callable
from typing import Any

from werkzeug import Request

from providers.gcp._names import NAME, last_part, part_after
from providers.gcp.mock._catalog import Json
from providers.gcp.mock._project import MockProject
from providers.gcp.mock._wire import ApiError, invalid, number

Effect = Callable[[], None]
Write = Callable[[MockProject, str, Request], Effect]

MAX_ZONAL, MAX_REGIONAL = 2000, 4000
_MAX_BATCH = 1000
_INSTANCE_URL = re.compile(rf"(?:.*/)?zones/{NAME}/instances/{NAME}")


def resize(project: MockProject, group_id: str, request: Request) -> Effect:
    size = number(request, "size")
    _require_no_resize_request(project, group_id)
    require_size(project, group_id, size)
    return lambda: project.resize(group_id, size)


def create_instances(project: MockProject, group_id: str, request: Request) -> Effect:
    names = [item.get("name", "") if isinstance(item, dict) else "" for item in _body(request)["instances"]]
    if not all(re.fullmatch(NAME, str(name)) for name in names) or len(set(names)) < len(names):
        raise invalid("resource.instances", "each needs a valid name of its own")
    if taken := {member.id for group in project.groups.values() for member in group.members} & set(names):
        raise ApiError(409, "alreadyExists", f"The resource '{min(taken)}' already exists")
    _require_no_resize_request(project, group_id)
    shown = project.group_json(group_id)
    if shown["updatePolicy"].get("instanceRedistributionType") == "PROACTIVE":
        raise invalid("resource.instances", "instance redistribution must be turned off")
    if shown.get("targetSizePolicy", {}).get("mode") == "BULK" and project.group(group_id).target:
        raise invalid("resource.instances", "a group in bulk mode takes instances only while it has none")
    require_size(project, group_id, project.group(group_id).target + len(names))

    def effect() -> None:
        group = project.group(group_id)
        for name in names:
            project.launch(group, name)
        group.target += len(names)

    return effect


def delete_instances(project: MockProject, group_id: str, request: Request) -> Effect:
    body = _body(request)
    _require_no_resize_request(project, group_id)
    given, zones = [str(item) for item in body["instances"]], project.managers[group_id].zones
    by_name = all(re.fullmatch(NAME, item) for item in given)
    if not (
        by_name or all(_INSTANCE_URL.fullmatch(url) and part_after("zones", url) in zones for url in given)
    ):
        raise invalid("resource.instances", "it must hold only names, or only URLs in the group's zones")

    def members() -> list[str]:
        staying = {member.id for member in project.group(group_id).staying()}
        return [
            name
            for item in given
            if (name := last_part(item)) in staying
            and (by_name or part_after("zones", item) == project.member_zone(group_id, name))
        ]

    if len(members()) < len(given) and not body.get("skipInstancesOnValidationError"):
        raise ApiError(400, "memberNotFound", "An instance is not a member of the group, or is being deleted")

    def effect() -> None:
        for name in dict.fromkeys(members()):
            project.remove(group_id, name)

    return effect


WRITES = {"resize": resize, "createInstances": create_instances, "deleteInstances": delete_instances}


def _body(request: Request) -> Json:
    body: Any = request.get_json(silent=True)
    instances = body.get("instances") if isinstance(body, dict) else None
    if not (isinstance(instances, list) and 1 <= len(instances) <= _MAX_BATCH):
        raise invalid("resource.instances", f"it must list from 1 to {_MAX_BATCH} instances")
    return dict(body)


def _require_no_resize_request(project: MockProject, group_id: str) -> None:
    if project.group(group_id).atomic_requests:
        raise invalid("size", "it cannot change while the group has an accepted resize request")


def require_size(project: MockProject, group_id: str, size: int) -> None:
    if size > (limit := MAX_REGIONAL if project.managers[group_id].ref.scope.regional else MAX_ZONAL):
        raise invalid("size", f"it must be at most {limit}")
