"""The requests that create and delete instance templates and groups. Each returns what it will do."""

import re
from typing import Any

from werkzeug import Request

from providers.gcp._mark import origin_from
from providers.gcp._names import NAME, GroupRef, Scope, last_part
from providers.gcp.mock._catalog import MACHINE_TYPES, PROJECT_URL, Json, matches_filter, spec_of
from providers.gcp.mock._project import MockProject
from providers.gcp.mock._wire import ApiError, OperationFailed, invalid, not_found, page
from providers.gcp.mock._writes import Effect

GLOBAL_TEMPLATES = f"{PROJECT_URL}/global/instanceTemplates"
_MAX_DESCRIPTION = 2048
_LABEL_KEY, _LABEL_VALUE = re.compile(r"[a-z][-_a-z0-9]{0,62}"), re.compile(r"[-_a-z0-9]{0,63}")
_DISKS = {"c3": {"pd-balanced", "pd-ssd", "hyperdisk-balanced"}, "g2": {"pd-balanced", "pd-ssd"}}
_DISKS |= {family: {"hyperdisk-balanced"} for family in ("n4", "c4a")}
_USUAL_DISKS = {"pd-standard", "pd-balanced", "pd-ssd"}


def list_templates(project: MockProject, request: Request, page_size: int) -> Json:
    urls = sorted(url for url in project.templates if url.startswith(GLOBAL_TEMPLATES))
    try:
        urls = [url for url in urls if matches_filter(request.args.get("filter", ""), last_part(url))]
    except ValueError:
        raise invalid("filter", "invalid list filter expression") from None
    shown, more = page(request, urls, page_size)
    items = [project.template_json(url) for url in shown]
    if mask := request.headers.get("X-Goog-FieldMask"):
        paths = mask.split(",")
        items = [{key: value for key, value in item.items() if f"items.{key}" in paths} for item in items]
        more = more if "nextPageToken" in paths else {}
    return ({"items": items} if items else {}) | more


def insert_template(project: MockProject, request: Request) -> Effect:
    body = _resource(request)
    url, properties = f"{GLOBAL_TEMPLATES}/{body['name']}", body.get("properties", {})
    if url in project.templates:
        raise _exists(url)
    for field in ("machineType", "disks", "networkInterfaces"):
        if not properties.get(field):
            raise invalid(f"resource.properties.{field}", "it is required")
    labels = properties.get("labels", {})
    if not all(_LABEL_KEY.fullmatch(key) and _LABEL_VALUE.fullmatch(value) for key, value in labels.items()):
        raise invalid("resource.properties.labels", "a label breaks the rules for keys and values")
    scheduling = properties.get("scheduling", {})
    if _is_spot(scheduling) and (
        scheduling.get("automaticRestart") or scheduling.get("onHostMaintenance") == "MIGRATE"
    ):
        raise invalid("resource.properties.scheduling", "a spot VM can neither restart nor migrate")

    def effect() -> None:
        project.templates[url], project.descriptions[url] = properties, body.get("description", "")

    return effect


def delete_template(project: MockProject, name: str) -> Effect:
    if (url := f"{GLOBAL_TEMPLATES}/{name}") not in project.templates:
        raise not_found(url)

    def effect() -> None:
        if any(url == manager.templates[-1] for manager in project.managers.values()):
            raise OperationFailed("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE")
        project.templates.pop(url, None)
        project.descriptions.pop(url, None)

    return effect


def insert_group(project: MockProject, zone: Scope, request: Request) -> Effect:
    body = _resource(request)
    ref, url = GroupRef(zone, body["name"]), body.get("instanceTemplate", "")
    if ref.id in project.managers:
        raise _exists(ref.id)
    if url not in project.templates:
        raise not_found(url)
    if body.get("targetSize") != 0:
        raise invalid("resource.targetSize", "it is required, and the mock creates only empty groups")
    if not re.fullmatch(r"[a-z][-a-z0-9]{0,57}", body.get("baseInstanceName", "")):
        raise invalid("resource.baseInstanceName", "it must be a name of at most 58 characters")
    _require_launchable(properties := project.templates[url])

    def effect() -> None:
        if _is_spot(s := properties.get("scheduling", {})) and s.get("instanceTerminationAction") == "DELETE":
            raise OperationFailed("UNSUPPORTED_OPERATION")
        if ref.id in project.managers:
            raise OperationFailed("RESOURCE_ALREADY_EXISTS")
        origin = origin_from(ref.name, body.get("description", ""))
        project.insert_group(ref, body, spec_of(ref, properties, project.pattern_of(origin)), origin)

    return effect


def delete_group(project: MockProject, group_id: str, request: Request) -> Effect:
    return lambda: project.drop_group(group_id)


def _require_launchable(properties: Json) -> None:
    """A group tries its template's VM on the zone before it is created."""
    name, scheduling = properties["machineType"], properties.get("scheduling", {})
    if name not in MACHINE_TYPES:
        raise invalid("resource.instanceTemplate", f"machine type '{name}' does not exist in the zone")
    family, attached = name.partition("-")[0], properties.get("guestAccelerators")
    has_gpus = attached or "accelerators" in MACHINE_TYPES[name]
    stops = scheduling.get("onHostMaintenance") == "TERMINATE"
    disks = {disk.get("initializeParams", {}).get("diskType") for disk in properties["disks"]}
    faults = {
        "a disk's type cannot be used by this machine type": disks
        - {None, "local-ssd", *_DISKS.get(family, _USUAL_DISKS)},
        "this machine type takes no such accelerator": attached and family != "n1",
        "instances with guest accelerators do not support live migration": has_gpus and not stops,
        "e2 instances do not support onHostMaintenance=TERMINATE unless they are preemptible": family == "e2"
        and stops
        and not _is_spot(scheduling),
    }
    if fault := next((text for text, is_so in faults.items() if is_so), None):
        raise invalid("resource.instanceTemplate", fault)


def _resource(request: Request) -> Json:
    body: Any = request.get_json(silent=True)
    if not (isinstance(body, dict) and re.fullmatch(NAME, str(body.get("name", "")))):
        raise invalid("resource.name", f"it must match {NAME}")
    if len(body.get("description", "").encode()) > _MAX_DESCRIPTION:
        raise invalid("resource.description", f"it must be at most {_MAX_DESCRIPTION} bytes")
    return dict(body)


def _is_spot(scheduling: Json) -> bool:
    return bool(scheduling.get("provisioningModel") == "SPOT" or scheduling.get("preemptible"))


def _exists(url: str) -> ApiError:
    return ApiError(409, "alreadyExists", f"The resource '{url}' already exists")
