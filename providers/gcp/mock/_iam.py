"""What the mock asks of a caller: an access scope in its token, and an IAM permission."""

import json
from base64 import urlsafe_b64decode
from collections.abc import Collection, Sequence

from werkzeug import Request

from providers.gcp.mock._catalog import PROJECT, Json
from providers.gcp.mock._wire import ApiError, invalid
from providers.gcp.mock._writes import WRITES

CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
TEST_PATH = f"/v1/projects/{PROJECT}:testIamPermissions"
_COMPUTE = "https://www.googleapis.com/auth/compute"


def asked_scopes(request: Request) -> Sequence[str]:
    """Those that a service account's key signs into its request for a token. Other callers get them all."""
    if assertion := request.form.get("assertion"):
        claims = json.loads(urlsafe_b64decode(assertion.split(".")[1] + "=="))
        return str(claims.get("scope", "")).split()
    return [CLOUD_PLATFORM]


def authorize(request: Request, scopes: Sequence[str], denied: Collection[str]) -> None:
    """Raises `ApiError` if the caller may not make this call to Compute Engine."""
    permission = _permission(request.method, request.path.removeprefix("/compute/v1/projects/").split("/"))
    reading = [] if permission.endswith((".update", ".create", ".delete")) else [f"{_COMPUTE}.readonly"]
    _require_scope(scopes, CLOUD_PLATFORM, _COMPUTE, *reading)
    if permission in denied:
        raise ApiError(403, "forbidden", f"Required '{permission}' permission for this resource")


def test_permissions(request: Request, scopes: Sequence[str], denied: Collection[str]) -> Json:
    """Resource Manager's `projects.testIamPermissions`."""
    _require_scope(scopes, CLOUD_PLATFORM, f"{CLOUD_PLATFORM}.read-only")
    body = request.get_json(silent=True)
    if not (isinstance(body, dict) and body.keys() == {"permissions"}):
        raise invalid("permissions", "the body must hold this field and no other")
    held = [permission for permission in body["permissions"] if permission not in denied]
    return {"permissions": held} if held else {}


def authorize_billing(scopes: Sequence[str], *, is_enabled: bool) -> None:
    """The catalogue needs no permission."""
    _require_scope(scopes, CLOUD_PLATFORM)
    if not is_enabled:
        raise ApiError(403, "accessNotConfigured", "Cloud Billing API has not been used in this project")


def _require_scope(scopes: Sequence[str], *accepted: str) -> None:
    if set(scopes).isdisjoint(accepted):
        raise ApiError(403, "insufficientPermissions", "Request had insufficient authentication scopes.")


def _permission(method: str, path: list[str]) -> str:
    match path[1:]:
        case [*_, "instanceGroupManagers" | "instanceTemplates" as kind] if method == "POST":
            return f"compute.{kind}.create"
        case [*_, "instanceGroupManagers" | "instanceTemplates" as kind, _] if method == "DELETE":
            return f"compute.{kind}.delete"
        case [*_, "instanceTemplates" | "machineTypes" | "reservations" as kind]:
            return f"compute.{kind}.list"
        case ["global", "operations", _]:
            return "compute.globalOperations.get"
        case [_, _, "instanceGroupManagers", _, action] if action in WRITES:
            return "compute.instanceGroupManagers.update"
        case [_, _, "instanceGroupManagers", _, "resizeRequests", *_] if method != "GET":
            return "compute.instanceGroupManagers.update"
        case [_, _, "instanceGroupManagers"] | [_, _, "instanceGroupManagers", _, "resizeRequests"]:
            return "compute.instanceGroupManagers.list"
        case [_, _, "instances"]:
            return "compute.instances.list"
        case [kind, _, "operations", _]:
            return f"compute.{kind.removesuffix('s')}Operations.get"
        case ["global", kind, *_] | [_, _, kind, *_] | [kind, _]:
            return f"compute.{kind}.get"
    return ""
