"""The mock as the SDK sees it: the Compute API's routes, rules and rate limits."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from werkzeug import Request, Response

from nodegroups import LaunchFailure, Origin
from nodegroups.testing import Fault, SimulatedCloud, SimulatedGroup, SimulatedInstance
from providers._common.merge_patch import merged
from providers._common.mock_server import DropConnection
from providers.azure._bucket import Bucket
from providers.azure.mock import _resources as resources
from providers.azure.mock._creation import check_new_set, shown, spec_of
from providers.azure.mock._reservations import Reservation, ReservationGroups, group_path
from providers.azure.mock._resources import Json
from providers.azure.mock._role import PERMISSIONS, Role
from providers.azure.mock._wire import Refusal, paged, reply

_FAULT_PAUSE = 5
_CREATION_TIME = 2
_ROUTE = re.compile(
    r"/subscriptions/([^/]+)(?:/resourceGroups/([^/]+))?/providers/Microsoft\.Compute/"
    r"(virtualMachineScaleSets|virtualMachines|skus|capacityReservationGroups|locations/\w+/operations)"
    r"(?:/([^/]+))?(/.+)?",
    re.IGNORECASE,
)
_MEMBER_FILTER = re.compile(r"'virtualMachineScaleSet/id' eq '(.+)'")
# Azure's policies: calls a minute, and the burst. Lists count for the subscription, the rest for one set.
_POLICIES = {
    "HighCostGetVMScaleSet": (360, 1080),
    "HighCostGetVM": (300, 900),
    "GetVMScaleSet": (12, 36),
    "UpdateVMScaleSet": (4, 12),
    "GetOperation": (15, 45),
}


@dataclass
class _Operation:
    group_id: str
    ends: float
    error: Json | None = None
    preempted: bool = False


class ComputeService:
    """The mock's Compute API."""

    def __init__(self, cloud: SimulatedCloud, *, flexible: bool, aks: bool) -> None:
        self._cloud, self._flexible, self._aks = cloud, flexible, aks
        self.role = Role()
        self.standby: dict[str, list[str]] = {}
        self.patches: dict[str, list[Mapping[str, Any]]] = {}
        self.sizes: dict[str, Mapping[str, str]] = resources.usual_sizes()
        self.reservations = ReservationGroups(self._reservation_users)
        self.created: dict[str, Json] = {}
        """The body that each set was created with, secrets and all."""
        self._passing: dict[str, tuple[str, float]] = {}
        """The sets that are `Creating` or `Deleting`, or whose creation has `Failed`, and until when."""
        self.upgrades: dict[str, str] = {}
        self.doomed: dict[str, list[Json]] = {}
        """The errors with which each set's next operations end."""
        self._operations: list[_Operation] = []
        self._latest: dict[str, _Operation] = {}
        self._buckets: dict[tuple[str, str], Bucket] = {}

    def answer(self, request: Request) -> Response:
        self.end_operations()
        try:
            return self._route(request)
        except Refusal as refusal:
            return refusal.response

    def end_operations(self) -> None:
        for name, (state, until) in list(self._passing.items()):
            if until <= self._cloud.clock.now():
                del self._passing[name]
                if state == "Deleting":
                    self._cloud.drop_group(name)
                    self.created.pop(name, None)

    def _route(self, request: Request) -> Response:
        if "api-version" not in request.args:
            raise Refusal(400, "MissingApiVersionParameter", "The api-version query parameter is required.")
        if request.method == "GET" and (asked := PERMISSIONS.fullmatch(request.path)):
            self._play_throttle(Fault.THROTTLED_READS, None)
            return self.role.permissions(request, asked["name"] or "")
        if not (match := _ROUTE.fullmatch(request.path)):
            raise Refusal(404, "NotFound", f"There is nothing at {request.path}.")
        subscription, resource_group, kind, name, action = (part.lower() for part in match.groups(""))
        if subscription != resources.SUBSCRIPTION:
            raise Refusal(404, "SubscriptionNotFound", f"The subscription '{match[1]}' was not found.")
        if resource_group not in ("", resources.RESOURCE_GROUP.lower()):
            raise Refusal(404, "ResourceGroupNotFound", f"Resource group '{match[2]}' was not found.")
        routes: dict[tuple[str, str], Callable[[Request, str], Response]] = {
            ("GET", "virtualmachinescalesets"): self._list_sets,
            ("GET", "virtualmachinescalesets/*"): self._get_set,
            ("PATCH", "virtualmachinescalesets/*"): self._update,
            ("PUT", "virtualmachinescalesets/*"): self._create_set,
            ("DELETE", "virtualmachinescalesets/*"): self._delete_set,
            ("GET", "capacityreservationgroups/*"): self.reservations.get,
            ("GET", "capacityreservationgroups/*/capacityreservations"): self.reservations.list_reservations,
            ("POST", "virtualmachinescalesets/*/delete"): self._delete,
            ("GET", "virtualmachinescalesets/*/virtualmachines"): self._list_uniform_machines,
            ("GET", "virtualmachinescalesets/*/rollingupgrades/latest"): self._get_upgrade,
            ("GET", "virtualmachines"): self._list_flexible_machines,
            ("GET", "skus"): self._list_sizes,
            ("GET", f"locations/{resources.LOCATION}/operations/*"): self._get_operation,
        }
        if not (route := routes.get((request.method, kind + ("/*" if name else "") + action))):
            raise Refusal(405, "MethodNotAllowed", f"The mock has no {request.method} {request.path}.")
        self.role.require(request.method, kind + action, name)
        return route(request, name)

    def _list_sets(self, request: Request, _: str) -> Response:
        self._count("HighCostGetVMScaleSet")
        return paged(request, list(self._cloud.groups), lambda name: self._set(self._cloud.view(name)))

    def _get_set(self, request: Request, name: str) -> Response:
        group = self._cloud.view(self._admit("GetVMScaleSet", name))
        return reply(self._set(group, user_data=request.args.get("$expand") == "userData"))

    def _create_set(self, request: Request, name: str) -> Response:
        self._count("UpdateVMScaleSet", name)
        if name in map(str.lower, self._cloud.groups):
            if request.headers.get("If-None-Match") == "*":
                raise Refusal(412, "PreconditionFailed", "The scale set exists.")
            raise Refusal(405, "MethodNotAllowed", "The mock does not replace a scale set.")
        body = request.get_json()
        size = body["sku"]["name"]
        check_new_set(name, body, self._size(size) if size in self.sizes else None)
        self.role.require_linked("Microsoft.Network/virtualNetworks/subnets/join/action")
        if not (origin := Origin.from_tags(name, body.get("tags", {}))):
            raise Refusal(405, "MethodNotAllowed", "The mock creates only sets that are marked as created.")
        like = self._cloud.groups.get(origin.pattern)
        spec = spec_of(name, body, self.sizes[size], like.spec if like else None)
        self._cloud.add_created_group(spec, origin)
        group, self.created[name] = self._cloud.groups[name], body
        group.template_version = like.template_version if like else 1
        ends = self._cloud.clock.now() + _CREATION_TIME
        self._passing[name] = ("Failed", math.inf) if self.doomed.get(name) else ("Creating", ends)
        headers = self._operate(request, group, lambda: None, _CREATION_TIME)
        return reply(self._set(group), 201, headers)

    def _delete_set(self, request: Request, name: str) -> Response:
        if name not in map(str.lower, self._cloud.groups):
            return Response(status=204)
        group, time = self._cloud.group(self._admit("UpdateVMScaleSet", name)), self._cloud.deletion_time

        def begin() -> None:
            self._passing[group.id] = "Deleting", self._cloud.clock.now() + time

        return Response(status=202, headers=self._operate(request, group, begin, time))

    def _reservation_users(self, name: str, reservation: Reservation) -> list[str]:
        association = {"capacityReservationGroup": {"id": group_path(name).lower()}}
        return [
            resources.machine_path(group, member, resources.RESOURCE_GROUP, flexible=self._flexible)
            for group in self._cloud.groups.values()
            if (body := self.created.get(group.id))
            and body["properties"]["virtualMachineProfile"].get("capacityReservation") == association
            and (body["sku"]["name"], body["zones"]) == (reservation.size, [reservation.zone])
            for member in group.staying()
        ]

    def _get_upgrade(self, _: Request, name: str) -> Response:
        if not (code := self.upgrades.get(self._admit("GetVMScaleSet", name))):
            raise Refusal(404, "NotFound", "The scale set has had no rolling upgrade.")
        return reply({"location": resources.LOCATION, "properties": {"runningStatus": {"code": code}}})

    def _list_uniform_machines(self, request: Request, name: str) -> Response:
        group_id = self._admit("HighCostGetVM", name)
        if self._flexible and "$expand" in request.args:
            raise Refusal(400, "BadRequest", "Instance views are not listed here for a Flexible scale set.")
        return self._machines(request, group_id)

    def _list_flexible_machines(self, request: Request, _: str) -> Response:
        match = _MEMBER_FILTER.fullmatch(request.args.get("$filter", ""))
        if not match or not match[1].lower().startswith(resources.set_path("").lower()):
            raise Refusal(400, "InvalidParameter", "$filter must name a scale set by its id.")
        group_id = self._admit("HighCostGetVM", match[1].rpartition("/")[2])
        return self._machines(request, group_id) if self._flexible else reply({"value": []})

    def _machines(self, request: Request, group_id: str) -> Response:
        group, now = self._cloud.view(group_id), self._cloud.clock.now()
        expanded = request.args.get("$expand") == "instanceView"

        def body(member: SimulatedInstance | str) -> Json:
            if isinstance(member, str):
                return resources.standby_machine(member, expanded=expanded)
            plain = resources.machine(group, member, now, flexible=self._flexible, expanded=expanded)
            return self._patched(member.id, plain)

        return paged(request, [*group.members, *self.standby.get(group_id, ())], body)

    def _list_sizes(self, request: Request, _: str) -> Response:
        self._play_throttle(Fault.THROTTLED_READS, None)
        here = request.args.get("$filter") in (None, f"location eq '{resources.LOCATION}'")
        return paged(request, list(self.sizes) if here else [], self._size)

    def _size(self, name: str) -> Json:
        return self._patched(name, resources.size(name, self.sizes[name]))

    def _get_operation(self, _: Request, number: str) -> Response:
        if not (number.isdecimal() and int(number) < len(self._operations)):
            raise Refusal(404, "NotFound", "There is no such operation.")
        operation = self._operations[int(number)]
        self._count("GetOperation", operation.group_id)
        if operation.preempted:
            message = "The operation was preempted by a more recent one."
            return reply({"status": "Canceled", "error": {"code": "OperationPreempted", "message": message}})
        if operation.error:
            return reply({"status": "Failed", "error": operation.error})
        return reply({"status": "InProgress" if operation.ends > self._cloud.clock.now() else "Succeeded"})

    def _update(self, request: Request, name: str) -> Response:
        group = self._cloud.group(self._admit("UpdateVMScaleSet", name))
        sku = _only(_only(request.get_json(silent=True), "sku")["sku"], "capacity", "name", "tier")
        current = self._set(group)
        if request.headers.get("If-Match", "*") not in ("*", current.get("etag")):
            raise Refusal(412, "PreconditionFailed", "The ETag in If-Match is not the scale set's.")
        ceiling = 100 if current["properties"].get("singlePlacementGroup") else 1000
        if type(capacity := sku["capacity"]) is not int or not 0 <= capacity <= ceiling:
            raise Refusal(400, "InvalidParameter", f"sku.capacity must be between 0 and {ceiling}.")
        if capacity > group.target and self._cloud.has(Fault.OVER_QUOTA, group.id):
            problem = resources.LAUNCH_PROBLEMS[LaunchFailure.OVER_QUOTA]
            raise Refusal(409, problem["code"], problem["message"])

        def resize() -> Json | None:
            before = {member.id for member in group.members}
            self._cloud.resize(group.id, capacity)
            failures = [m.failure for m in group.members if m.failure and m.id not in before]
            return resources.LAUNCH_PROBLEMS[failures[0]] if failures else None

        headers = self._operate(request, group, resize, group.spec.boot_time)
        return reply(self._set(group), 200, headers)

    def _delete(self, request: Request, name: str) -> Response:
        group = self._cloud.group(self._admit("UpdateVMScaleSet", name))
        ids = _only(request.get_json(silent=True), "instanceIds")["instanceIds"]
        members = {resources.delete_id(member, flexible=self._flexible): member for member in group.members}
        if not (isinstance(ids, list) and ids and all(isinstance(i, str) and i in members for i in ids)):
            raise Refusal(400, "InvalidParameter", f"instanceIds {ids} are not all active instances.")
        if request.args.get("forceDeletion") == "true" and "hostGroup" in self._set(group)["properties"]:
            raise Refusal(409, "OperationNotAllowed", "Operation 'ForceDelete' is not allowed on this set.")

        def remove() -> None:
            for member in map(members.__getitem__, ids):
                if member.gone_at is None:
                    self._cloud.remove(group.id, member.id)

        return Response(status=202, headers=self._operate(request, group, remove, self._cloud.deletion_time))

    def _operate(
        self, request: Request, group: SimulatedGroup, change: Callable[[], Json | None], duration: float
    ) -> dict[str, str]:
        """Carry out an accepted write, and give the header that leads to its operation."""
        now, earlier = self._cloud.clock.now(), self._latest.get(group.id)
        if earlier and earlier.ends > now and not earlier.error:
            earlier.preempted = True
        error = self.doomed[group.id].pop(0) if self.doomed.get(group.id) else change()
        self._latest[group.id] = _Operation(group.id, now + duration, error)
        self._operations.append(self._latest[group.id])
        if self._cloud.loses_reply(group.id):
            raise DropConnection
        url = (
            f"{request.host_url}subscriptions/{resources.SUBSCRIPTION}/providers/Microsoft.Compute/locations/"
            f"{resources.LOCATION}/operations/{len(self._operations) - 1}"
        )
        return {"Azure-AsyncOperation": f"{url}?api-version={request.args['api-version']}"}

    def _admit(self, policy: str, name: str) -> str:
        """Count a call about one set, and give that set's id."""
        group_id = next((known for known in self._cloud.groups if known.lower() == name.lower()), None)
        if group_id is None:
            raise Refusal(404, "ResourceNotFound", f"The scale set '{name}' was not found.")
        self._count(policy, group_id)
        return group_id

    def _count(self, policy: str, group_id: str | None = None) -> None:
        write = policy.startswith("Update")
        self._play_throttle(Fault.THROTTLED_WRITES if write else Fault.THROTTLED_READS, group_id)
        scope = "" if policy.startswith("HighCost") else group_id or ""
        bucket = self._buckets.setdefault((policy, scope), Bucket(self._cloud.clock, *_POLICIES[policy]))
        if wait := bucket.wait():
            raise _throttled(policy, math.ceil(wait))
        bucket.spend()

    def _play_throttle(self, fault: Fault, group_id: str | None) -> None:
        if self._cloud.has(fault, group_id):
            raise _throttled("Subscription", _FAULT_PAUSE)

    def _set(self, group: SimulatedGroup, *, user_data: bool = False) -> Json:
        body = resources.scale_set(group, flexible=self._flexible, aks=self._aks)
        if created := self.created.get(group.id):
            body = created | {key: body[key] for key in ("id", "name", "etag", "sku")}
        state, _ = self._passing.get(group.id, ("Succeeded", 0))
        body = merged(body, {"properties": {"provisioningState": state}})
        return shown(self._patched(group.id, body), user_data=user_data)

    def _patched(self, resource_id: str, body: Json) -> Json:
        return reduce(merged, self.patches.get(resource_id, ()), body)


def _throttled(policy: str, seconds: int) -> Refusal:
    headers = {
        "Retry-After": str(seconds),
        "x-ms-ratelimit-remaining-resource": f"Microsoft.Compute/{policy};0",
    }
    return Refusal(429, "OperationNotAllowed", "Too many requests have been received.", headers)


def _only(body: object, required: str, *optional: str) -> Json:
    """The SDK sends a dict as it is, so a key in Python's spelling must not pass."""
    if not isinstance(body, dict) or required not in body or body.keys() - {required, *optional}:
        raise Refusal(400, "BadRequest", f"Expected an object with {required}, and no unknown member.")
    return body
