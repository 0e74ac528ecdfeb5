"""The calls on a group's resize requests. Each write checks a request, and returns what it will do."""

import re
from typing import Any

from werkzeug import Request

from providers.gcp._names import NAME
from providers.gcp.mock._catalog import MACHINE_TYPES, Json
from providers.gcp.mock._project import MockProject
from providers.gcp.mock._wire import ApiError, invalid, not_found
from providers.gcp.mock._writes import Effect, require_size

_SHORTAGE = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "message": "Not enough resources yet."}
_WAITING = {"lastAttempt": {"error": {"errors": [_SHORTAGE]}}}


def write(project: MockProject, group_id: str, request: Request) -> Effect:
    match request.method, *request.path.partition("/resizeRequests")[2].split("/")[1:]:
        case ("POST",):
            return _insert(project, group_id, request.get_json(silent=True))
        case "POST", name, "cancel":
            return _cancel(project, group_id, _find(project, group_id, name))
        case "DELETE", name:
            return _delete(project, group_id, _find(project, group_id, name))
    raise not_found(request.path)


def _find(project: MockProject, group_id: str, name: str) -> Json:
    if (found := project.resize_requests(group_id).get(name)) is None:
        raise not_found(name)
    return found


def _insert(project: MockProject, group_id: str, body: Any) -> Effect:
    if not (isinstance(body, dict) and re.fullmatch(NAME, str(body.get("name")))):
        raise invalid("resource.name", "it must be a name of up to 63 characters")
    if not (isinstance(count := body.get("resizeBy"), int) and count > 0):
        raise invalid("resource.resizeBy", "it must be at least 1")
    if body["name"] in project.resize_requests(group_id):
        raise ApiError(409, "alreadyExists", f"The resource '{body['name']}' already exists")
    _require_prepared(project, group_id)
    require_size(project, group_id, project.group(group_id).target + count)

    def effect() -> None:
        project.resize_requests(group_id)[body["name"]] = body | {"state": "ACCEPTED", "status": _WAITING}
        project.grow_atomically(group_id, count)

    return effect


def _require_prepared(project: MockProject, group_id: str) -> None:
    mig = project.group_json(group_id)
    template, is_regional = project.templates[mig["instanceTemplate"]], "distributionPolicy" in mig
    scheduling, model = template["scheduling"], template["scheduling"].get("provisioningModel")
    has_gpus = template.get("guestAccelerators") or "accelerators" in MACHINE_TYPES.get(
        template["machineType"], {}
    )
    reservation = template.get("reservationAffinity", {}).get("consumeReservationType")
    needs = {
        "repairs must be off": mig.get("instanceLifecyclePolicy", {}).get("defaultActionOnFailure")
        == "DO_NOTHING",
        "the shape must be ANY_SINGLE_ZONE": not is_regional
        or mig["distributionPolicy"].get("targetShape") == "ANY_SINGLE_ZONE",
        "the standby pool must be manual": mig.get("standbyPolicy", {}).get("mode", "MANUAL") == "MANUAL",
        "the provisioning model is not supported": model in ("FLEX_START", "RESERVATION_BOUND"),
        "the machine type is not supported": has_gpus,
        "VMs must stop for maintenance": scheduling.get("onHostMaintenance") == "TERMINATE",
        "VMs must be deleted at their end": scheduling.get("instanceTerminationAction") == "DELETE",
        "a run duration is required": model != "FLEX_START" or "maxRunDuration" in scheduling,
        "a reservation is required": model != "RESERVATION_BOUND" or reservation == "SPECIFIC_RESERVATION",
        "placement policies are not supported": not template.get("resourcePolicies"),
    }
    if unmet := [need for need, is_met in needs.items() if not is_met]:
        raise invalid("resource", unmet[0])


def _cancel(project: MockProject, group_id: str, found: Json) -> Effect:
    if found["state"] != "ACCEPTED":
        raise ApiError(412, "conditionNotMet", "Only an accepted resize request can be cancelled.")
    return lambda: project.end_resize_request(group_id, found["name"], {"state": "CANCELLED"})


def _delete(project: MockProject, group_id: str, found: Json) -> Effect:
    if found["state"] in ("CREATING", "ACCEPTED"):
        raise ApiError(412, "conditionNotMet", "An active resize request cannot be deleted.")

    def effect() -> None:
        project.resize_requests(group_id).pop(found["name"], None)

    return effect
