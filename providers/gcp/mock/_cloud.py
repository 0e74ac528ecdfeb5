"""The mock's HTTP API: Compute Engine, a token service and a metadata server."""

import itertools
import re
import secrets
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from werkzeug import Request, Response

from nodegroups import Clock, Context, Provider
from nodegroups.testing import Fault, SimulatedGroup
from providers._common.mock_server import DropConnection
from providers.gcp import plugin
from providers.gcp._names import API_ROOT, GroupRef, Scope
from providers.gcp.mock import _iam as iam
from providers.gcp.mock import _resize_requests as resize_requests
from providers.gcp.mock._catalog import (
    MACHINE_TYPES,
    PREFIX,
    PROJECT,
    PROJECT_URL,
    REGION,
    ZONES,
    Json,
    matches_filter,
)
from providers.gcp.mock._instances import list_instances
from providers.gcp.mock._project import MockProject
from providers.gcp.mock._wire import MAX_PAGE, ApiError, invalid, not_found, page, reply
from providers.gcp.mock._writes import WRITES, Effect, Write

_TOKEN_LIFE = 3600
_OPERATION_LIFE = 3600
_METADATA = "/computeMetadata/v1/"
_REQUEST_ID = re.compile(r"(?![-0]*$)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Token(NamedTuple):
    expires: float
    scopes: Sequence[str]


@dataclass
class _Operation:
    name: str
    ref: GroupRef
    request_id: str
    due: float
    effect: Effect
    error: str
    done: bool = False


class GceCloud(MockProject):
    """A `ServedCloud` that plays every `Fault`, with a few more means to set a scene."""

    def __init__(self, clock: Clock) -> None:
        self.page_size = MAX_PAGE
        self.operation_time: float = 0
        """Seconds from a write until it takes effect."""
        self.operation_error = ""
        """While set, writes are accepted, and their operations then fail with this code."""
        self.requests: deque[Request] = deque(maxlen=1000)
        """The latest requests, oldest first."""
        self.vm_scopes = [iam.CLOUD_PLATFORM]
        """The access scopes of the VM whose metadata server this is. They limit the tokens that it gives."""
        self.denied: set[str] = set()
        """The IAM permissions that the caller lacks."""
        self.conditional: set[str] = set()
        """Those that it has under a condition on resources, which the project itself does not meet."""
        self._rejections: dict[str, tuple[int, str]] = {}
        self._operations: dict[str, _Operation] = {}
        self._pending: list[_Operation] = []
        self._operation_numbers = itertools.count(1)
        self._tokens: dict[str, _Token] = {}
        super().__init__(clock)
        (self.folder / "gce.conf").write_text(
            f"[global]\nproject-id = {PROJECT}\nlocal-zone = {ZONES[0]}\n"
            f"api-endpoint = {self.url}/compute/v1/\ntoken-url = {self.url}/token\n"
        )

    def context(self) -> Context:
        return Context(
            discovery=[f"mig:namePrefix={PREFIX},min=0,max=100000"],  # each group's labels narrow these
            cloud_config=self.folder / "gce.conf",
            flags={flag.name: flag.default for flag in plugin.flags} | {"regional": True},
            clock=self.clock,
        )

    def create_provider(self) -> Provider:
        return plugin.create(self.context())

    def reject(self, path: str, status: int, reason: str) -> None:
        """Answer with this error each request whose path holds the regular expression `path`."""
        self._rejections[path] = status, reason

    def accept(self, path: str) -> None:
        """Undo `reject`."""
        del self._rejections[path]

    def group(self, group_id: str) -> SimulatedGroup:
        with self.lock:
            self._run_operations()
            return super().group(group_id)

    def handle(self, request: Request) -> Response:
        self.requests.append(request)
        try:
            for path, (status, reason) in list(self._rejections.items()):
                if re.search(path, request.path):
                    raise ApiError(status, reason, f"The request failed: {reason}")
            if request.path.startswith(_METADATA):
                return self._metadata(request)
            if (request.method, request.path) == ("POST", "/token"):
                return reply(self._token(iam.asked_scopes(request)))
            token = self._tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
            if token is None or token.expires <= self.clock.now():
                raise ApiError(401, "authError", "Invalid Credentials")
            if (request.method, request.path) == ("POST", iam.TEST_PATH):
                return reply(iam.test_permissions(request, token.scopes, self.denied | self.conditional))
            iam.authorize(request, token.scopes, self.denied)
            return reply(self._compute(request))
        except ApiError as error:
            return error.response

    def _token(self, scopes: Sequence[str]) -> Json:
        """In the spellings of both token-url and OAuth."""
        token, now = f"mock-{secrets.token_hex(8)}", self.clock.now()
        self._tokens = {text: known for text, known in self._tokens.items() if known.expires > now}
        self._tokens[token] = _Token(now + _TOKEN_LIFE, scopes)
        expiry = datetime.fromtimestamp(now + _TOKEN_LIFE, UTC).isoformat()
        return {"accessToken": token, "expireTime": expiry, "access_token": token, "expires_in": _TOKEN_LIFE}

    def _metadata(self, request: Request) -> Response:
        if request.headers.get("Metadata-Flavor") != "Google":
            raise ApiError(403, "forbidden", "Missing Metadata-Flavor:Google header.")
        match request.path.removeprefix(_METADATA):
            case "project/project-id":
                return Response(PROJECT)
            case "instance/zone":
                return Response(f"projects/123456789012/zones/{ZONES[0]}")
            case "instance/service-accounts/default/token":
                return reply(self._token(tuple(self.vm_scopes)))
            case "instance/service-accounts/default/scopes":
                return Response("".join(f"{scope}\n" for scope in self.vm_scopes))
        raise not_found(request.path)

    def _compute(self, request: Request) -> Json:
        resource = request.path.removeprefix("/compute/v1/")
        if request.method == "GET":
            self._throttle(Fault.THROTTLED_READS)
            if properties := self.templates.get(f"{API_ROOT}/{resource}"):
                return {"properties": properties}
        match resource.split("/"):
            case ["projects", project, "zones" | "regions" as kind, place, *rest] if project == PROJECT:
                if place not in (ZONES if kind == "zones" else [REGION]):
                    raise invalid(kind.removesuffix("s"), f"'{place}' is unknown")
                if (
                    found := self._in_scope(request, Scope(project, place, kind == "regions"), rest)
                ) is not None:
                    return found
        raise not_found(resource)

    def _in_scope(self, request: Request, scope: Scope, path: list[str]) -> Json | None:
        match request.method, *path:
            case ("GET",) if scope.regional:
                return {"name": REGION, "zones": [f"{PROJECT_URL}/zones/{zone}" for zone in ZONES]}
            case "GET", "machineTypes", name if not scope.regional:
                return MACHINE_TYPES.get(name)
            case "GET", "operations", name if name in self._operations:
                return self._operation_json(self._operations[name], scope)
            case "GET", "instances" if not scope.regional:
                return list_instances(self, scope.place, request, self.page_size)
            case "GET", "instanceGroupManagers":
                return self._list_groups(request, scope)
            case _, "instanceGroupManagers", name, *action if GroupRef(scope, name).id in self.managers:
                return self._on_group(request, GroupRef(scope, name), "/".join(action))
        return None

    def _list_groups(self, request: Request, scope: Scope) -> Json:
        expression = request.args.get("filter", "")
        refs = [manager.ref for manager in self.managers.values() if manager.ref.scope == scope]
        try:
            ids = sorted(ref.id for ref in refs if matches_filter(expression, ref.name))
        except ValueError:
            raise invalid("filter", "invalid list filter expression") from None
        shown, more = page(request, ids, self.page_size)
        return ({"items": [self.group_json(group_id) for group_id in shown]} if shown else {}) | more

    def _on_group(self, request: Request, ref: GroupRef, action: str) -> Json | None:
        if request.method == "POST" and action in WRITES:
            return self._write(request, ref, WRITES[action])
        if request.method != "GET" and action.partition("/")[0] == "resizeRequests":
            return self._write(request, ref, resize_requests.write)
        self._throttle(Fault.THROTTLED_READS, ref.id)
        if action == "resizeRequests":
            requests, more = page(request, list(self.resize_requests(ref.id).values()), self.page_size)
            return ({"items": list(requests)} if requests else {}) | more
        if (request.method, action) == ("GET", ""):
            return self.group_json(ref.id)
        if (request.method, action) != ("POST", "listManagedInstances"):
            return None
        members, more = self.members_json(ref.id), {}
        if self.group_json(ref.id).get("listManagedInstancesResults") == "PAGINATED":
            shown, more = page(request, members, self.page_size)
            members = list(shown)
        return ({"managedInstances": members} if members else {}) | more

    def _write(self, request: Request, ref: GroupRef, write: Write) -> Json:
        self._throttle(Fault.THROTTLED_WRITES, ref.id)
        request_id, now = request.args.get("requestId", ""), self.clock.now()
        if request_id and not _REQUEST_ID.fullmatch(request_id):
            raise invalid("requestId", "it must be a UUID, and not the zero UUID")
        self._operations = {n: o for n, o in self._operations.items() if now < o.due + _OPERATION_LIFE}
        for earlier in self._operations.values():
            if request_id and earlier.request_id == request_id:
                return self._operation_json(earlier, ref.scope) or {}
        effect = write(self, ref.id, request)
        name = f"operation-{next(self._operation_numbers)}"
        operation = _Operation(name, ref, request_id, now + self.operation_time, effect, self.operation_error)
        self._operations[name] = operation
        self._pending.append(operation)
        self._run_operations()
        if self.loses_reply(ref.id):
            raise DropConnection
        return {"name": name, "status": "RUNNING"}

    def _run_operations(self) -> None:
        # Taken off the list first, as each effect looks at its group, which comes back here.
        due = [operation for operation in self._pending if operation.due <= self.clock.now()]
        self._pending = [operation for operation in self._pending if operation.due > self.clock.now()]
        for operation in due:
            operation.done = True
            if not operation.error and operation.ref.id in self.managers:
                operation.effect()

    def _operation_json(self, operation: _Operation, scope: Scope) -> Json | None:
        self._run_operations()
        shown: Json = {"name": operation.name, "status": "DONE" if operation.done else "RUNNING"}
        if operation.done and operation.error:
            shown["error"] = {"errors": [{"code": operation.error, "message": "The operation failed."}]}
        return shown if operation.ref.scope == scope else None

    def _throttle(self, fault: Fault, group_id: str | None = None) -> None:
        if self.has(fault, group_id):
            raise ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded")
