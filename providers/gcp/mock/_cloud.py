"""The mock's HTTP API: Compute Engine, the billing catalogue, a token service and a metadata server."""

import itertools
import re
import secrets
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from werkzeug import Request, Response

from nodegroups import Clock, Context, Provider
from nodegroups.testing import Fault, SimulatedGroup
from providers._common.mock_server import DropConnection
from providers.gcp import plugin
from providers.gcp._names import API_ROOT, GroupRef, Scope
from providers.gcp.mock import _billing as billing
from providers.gcp.mock import _creation as creation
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
from providers.gcp.mock._reservations import list_reservations
from providers.gcp.mock._wire import MAX_PAGE, ApiError, OperationFailed, invalid, not_found, page, reply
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
    scope: Scope | None
    """None if it is global."""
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
        self.skus = list(billing.usual_skus())
        self.billing_enabled = True
        """Whether the project has enabled the Cloud Billing API."""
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
            if (request.method, request.path) == ("GET", billing.SKUS_PATH):
                iam.authorize_billing(token.scopes, is_enabled=self.billing_enabled)
                return reply(billing.list_skus(request, self.skus, self.page_size))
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
            self._run_operations()
            if (url := f"{API_ROOT}/{resource}") in self.templates:
                return self.template_json(url)
        match resource.split("/"):
            case ["projects", project, "global", *rest] if project == PROJECT:
                if (found := self._global(request, rest)) is not None:
                    return found
            case ["projects", project, "zones" | "regions" as kind, place, *rest] if project == PROJECT:
                if place not in (ZONES if kind == "zones" else [REGION]):
                    raise invalid(kind.removesuffix("s"), f"'{place}' is unknown")
                if (
                    found := self._in_scope(request, Scope(project, place, kind == "regions"), rest)
                ) is not None:
                    return found
        raise not_found(resource)

    def _global(self, request: Request, path: list[str]) -> Json | None:
        match request.method, *path:
            case "GET", "instanceTemplates":
                return creation.list_templates(self, request, self.page_size)
            case "POST", "instanceTemplates":
                return self._operate(request, None, "", partial(creation.insert_template, self, request))
            case "DELETE", "instanceTemplates", name:
                return self._operate(request, None, "", partial(creation.delete_template, self, name))
            case "GET", "operations", name if name in self._operations:
                return self._operation_json(self._operations[name], None)
        return None

    def _in_scope(self, request: Request, scope: Scope, path: list[str]) -> Json | None:
        match request.method, *path:
            case ("GET",) if scope.regional:
                return {"name": REGION, "zones": [f"{PROJECT_URL}/zones/{zone}" for zone in ZONES]}
            case "GET", "machineTypes", name if not scope.regional:
                return MACHINE_TYPES.get(name)
            case "GET", "machineTypes" if not scope.regional:
                return self._items(request, [{"name": name} | known for name, known in MACHINE_TYPES.items()])
            case "GET", "reservations" if not scope.regional:
                return self._items(request, list_reservations(self, scope.place))
            case "POST", "instanceGroupManagers" if not scope.regional:
                return self._operate(request, scope, "", partial(creation.insert_group, self, scope, request))
            case "GET", "operations", name if name in self._operations:
                return self._operation_json(self._operations[name], scope)
            case "GET", "instances" if not scope.regional:
                return list_instances(self, scope.place, request, self.page_size)
            case "GET", "instanceGroupManagers":
                return self._list_groups(request, scope)
            case _, "instanceGroupManagers", name, *action if GroupRef(scope, name).id in self.managers:
                return self._on_group(request, GroupRef(scope, name), "/".join(action))
        return None

    def _items(self, request: Request, items: Sequence[Json]) -> Json:
        shown, more = page(request, items, self.page_size)
        return ({"items": list(shown)} if shown else {}) | more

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
        if (request.method, action) == ("DELETE", ""):
            return self._write(request, ref, creation.delete_group)
        if request.method != "GET" and action.partition("/")[0] == "resizeRequests":
            return self._write(request, ref, resize_requests.write)
        self._throttle(Fault.THROTTLED_READS, ref.id)
        if action == "resizeRequests":
            return self._items(request, list(self.resize_requests(ref.id).values()))
        if (request.method, action) == ("GET", ""):
            return self.group_json(ref.id)
        if (request.method, action) != ("POST", "listManagedInstances"):
            return None
        members, more = self.members_json(ref.id), dict[str, str]()
        if self.group_json(ref.id).get("listManagedInstancesResults") == "PAGINATED":
            shown, more = page(request, members, self.page_size)
            members = list(shown)
        return ({"managedInstances": members} if members else {}) | more

    def _write(self, request: Request, ref: GroupRef, write: Write) -> Json:
        def check() -> Effect:
            effect = write(self, ref.id, request)
            return lambda: effect() if ref.id in self.managers else None

        return self._operate(request, ref.scope, ref.id, check)

    def _operate(
        self, request: Request, scope: Scope | None, group_id: str, check: Callable[[], Effect]
    ) -> Json:
        """Start an operation. `check` raises `ApiError`, or returns what it will do."""
        self._throttle(Fault.THROTTLED_WRITES, group_id)
        request_id, now = request.args.get("requestId", ""), self.clock.now()
        if request_id and not _REQUEST_ID.fullmatch(request_id):
            raise invalid("requestId", "it must be a UUID, and not the zero UUID")
        self._operations = {n: o for n, o in self._operations.items() if now < o.due + _OPERATION_LIFE}
        for earlier in self._operations.values():
            if request_id and earlier.request_id == request_id:
                return self._operation_json(earlier, scope) or {}
        effect = check()
        name = f"operation-{next(self._operation_numbers)}"
        operation = _Operation(
            name, scope, request_id, now + self.operation_time, effect, self.operation_error
        )
        self._operations[name] = operation
        self._pending.append(operation)
        self._run_operations()
        if self.loses_reply(group_id):
            raise DropConnection
        return {"name": name, "status": "RUNNING"}

    def _run_operations(self) -> None:
        # Taken off the list first, as each effect looks at its group, which comes back here.
        due = [operation for operation in self._pending if operation.due <= self.clock.now()]
        self._pending = [operation for operation in self._pending if operation.due > self.clock.now()]
        for operation in due:
            operation.done = True
            try:
                if not operation.error:
                    operation.effect()
            except OperationFailed as failure:
                operation.error = str(failure)

    def _operation_json(self, operation: _Operation, scope: Scope | None) -> Json | None:
        self._run_operations()
        shown: Json = {"name": operation.name, "status": "DONE" if operation.done else "RUNNING"}
        if operation.done and operation.error:
            shown["error"] = {"errors": [{"code": operation.error, "message": "The operation failed."}]}
        return shown if operation.scope == scope else None

    def _throttle(self, fault: Fault, group_id: str | None = None) -> None:
        if self.has(fault, group_id):
            raise ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded")
