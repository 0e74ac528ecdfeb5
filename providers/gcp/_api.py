"""The calls to Compute Engine. Each has a time-out, is sent once, and raises the kit's errors.

Replies are bare protobuf messages, whose fields read many times faster than the SDK's wrappers.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from google.cloud import compute_v1

from providers.gcp._auth import TokenCredentials
from providers.gcp._errors import translated
from providers.gcp._names import GroupRef, Scope, last_part, part_after
from providers.gcp._settings import Settings, is_loopback

Message = Any

# By default the SDK waits, and retries reads, for ten minutes.
_ONCE = {"timeout": 20, "retry": None}
_BRIEFLY = _ONCE | {"timeout": 5}
"""For optional reads, which a refresh should not wait long for."""
# A whole VM has its metadata, which is large and may hold secrets.
_MAINTENANCE_FIELDS = "nextPageToken,items.name,items.scheduling,items.resourceStatus"
_MARK_FIELDS = "nextPageToken,items.name,items.description"


class Compute:
    def __init__(self, settings: Settings, credentials: TokenCredentials) -> None:
        self._clients: list[Any] = []

        def connect(kind: Any) -> Any:
            client = kind(credentials=credentials, client_options={"api_endpoint": settings.endpoint or None})
            if is_loopback(settings.endpoint):
                client.transport._session.trust_env = False  # a proxy cannot reach our loopback
            self._clients.append(client)
            return client

        # Pairs are indexed by whether the resource is regional.
        self._groups = (
            connect(compute_v1.InstanceGroupManagersClient),
            connect(compute_v1.RegionInstanceGroupManagersClient),
        )
        self._operations = (
            connect(compute_v1.ZoneOperationsClient),
            connect(compute_v1.RegionOperationsClient),
        )
        self._templates = (
            connect(compute_v1.InstanceTemplatesClient),
            connect(compute_v1.RegionInstanceTemplatesClient),
        )
        self._resize_requests = (
            connect(compute_v1.InstanceGroupManagerResizeRequestsClient),
            connect(compute_v1.RegionInstanceGroupManagerResizeRequestsClient),
        )
        self._machine_types = connect(compute_v1.MachineTypesClient)
        self._instances = connect(compute_v1.InstancesClient)
        self._regions = connect(compute_v1.RegionsClient)
        self._reservations = connect(compute_v1.ReservationsClient)
        self._global_operations = connect(compute_v1.GlobalOperationsClient)

    def close(self) -> None:
        for client in self._clients:
            client.transport.close()

    def zones(self, region: Scope) -> list[str]:
        with translated(f"read {region}"):
            return [last_part(url) for url in self._regions.get(request=region.fields, **_ONCE).zones]

    def groups(self, scope: Scope, pattern: str | None) -> list[Message]:
        request = scope.fields | ({"filter": f"name eq {pattern}"} if pattern else {})
        with translated(f"list the groups in {scope}"):
            return _items(self._groups[scope.regional].list(request=request, **_ONCE))

    def group(self, ref: GroupRef) -> Message:
        with translated(f"read group {ref.name}"):
            return _bare(self._groups[ref.scope.regional].get(request=_address(ref), **_ONCE))

    def members(self, ref: GroupRef) -> list[Message]:
        with translated(f"list the members of {ref.name}"):
            pager = self._groups[ref.scope.regional].list_managed_instances(request=_address(ref), **_ONCE)
            return [member for page in pager.pages for member in _bare(page).managed_instances]

    def unmigrated_instances(self, zone: Scope) -> list[Message]:
        """The zone's VMs that maintenance stops, whether or not they are in a group."""
        request = zone.fields | {"filter": 'scheduling.onHostMaintenance = "TERMINATE"'}
        mask = [("x-goog-fieldmask", _MAINTENANCE_FIELDS)]
        with translated(f"list the VMs in {zone}"):
            return _items(self._instances.list(request=request, metadata=mask, **_ONCE))

    def template(self, url: str) -> Message:
        region = part_after("regions", url)
        request = {"project": part_after("projects", url), "instance_template": last_part(url)}
        request |= {"region": region} if region else {}
        with translated(f"read instance template {last_part(url)}"):
            return _bare(self._templates[bool(region)].get(request=request, **_BRIEFLY))

    def template_marks(self, project: str, pattern: str) -> list[Message]:
        """The names and descriptions of global instance templates."""
        request, mask = (
            {"project": project, "filter": f"name eq {pattern}"},
            [("x-goog-fieldmask", _MARK_FIELDS)],
        )
        with translated(f"list the instance templates of project {project}"):
            return _items(self._templates[False].list(request=request, metadata=mask, **_ONCE))

    def insert_template(self, project: str, template: Mapping[str, object]) -> Message:
        request = {"project": project, "instance_template_resource": template}
        return _send(
            f"create instance template {template['name']}", self._templates[False].insert_unary, request
        )

    def delete_template(self, project: str, name: str) -> Message:
        request = {"project": project, "instance_template": name}
        return _send(f"delete instance template {name}", self._templates[False].delete_unary, request)

    def insert_group(self, ref: GroupRef, group: Mapping[str, object]) -> Message:
        request = {**ref.scope.fields, "instance_group_manager_resource": group}
        return _send(f"create group {ref.name}", self._groups[ref.scope.regional].insert_unary, request)

    def delete_group(self, ref: GroupRef) -> Message:
        return _send(f"delete group {ref.name}", self._groups[ref.scope.regional].delete_unary, _address(ref))

    def machine_types(self, zone: Scope) -> list[Message]:
        with translated(f"list the machine types in {zone}"):
            return _items(self._machine_types.list(request=zone.fields, **_BRIEFLY))

    def reservations(self, zone: Scope) -> list[Message]:
        with translated(f"list the reservations in {zone}"):
            return _items(self._reservations.list(request=zone.fields, **_BRIEFLY))

    def machine_type(self, zone: Scope, name: str) -> Message:
        with translated(f"read machine type {name}"):
            return _bare(self._machine_types.get(request=zone.fields | {"machine_type": name}, **_BRIEFLY))

    def operation(self, scope: Scope, name: str) -> Message:
        with translated(f"read operation {name}"):
            request = scope.fields | {"operation": name}
            return _bare(self._operations[scope.regional].get(request=request, **_BRIEFLY))

    def global_operation(self, project: str, name: str) -> Message:
        with translated(f"read operation {name}"):
            return _bare(
                self._global_operations.get(request={"project": project, "operation": name}, **_BRIEFLY)
            )

    def create_instances(self, ref: GroupRef, names: Sequence[str], request_id: str) -> Message:
        body = {"instances": [{"name": name} for name in names]}
        return self._write(ref, "create_instances", request_id, _body(ref, "create", body))

    def delete_instances(self, ref: GroupRef, members: Sequence[str], request_id: str) -> Message:
        body = {"instances": members, "skip_instances_on_validation_error": True}
        return self._write(ref, "delete_instances", request_id, _body(ref, "delete", body))

    def resize(self, ref: GroupRef, size: int, request_id: str) -> Message:
        return self._write(ref, "resize", request_id, {"size": size})

    def resize_requests(self, ref: GroupRef) -> list[Message]:
        with translated(f"list the resize requests of {ref.name}"):
            return _items(self._resize_requests[ref.scope.regional].list(request=_address(ref), **_BRIEFLY))

    def create_resize_request(self, ref: GroupRef, body: object, request_id: str) -> Message:
        fields = {"instance_group_manager_resize_request_resource": body}
        return self._write(ref, "insert", request_id, fields, self._resize_requests)

    def end_resize_request(
        self, ref: GroupRef, method: Literal["cancel", "delete"], name: str, request_id: str | None = None
    ) -> Message:
        return self._write(ref, method, request_id, {"resize_request": name}, self._resize_requests)

    def _write(
        self,
        ref: GroupRef,
        method: str,
        request_id: str | None,
        fields: dict[str, Any],
        clients: Sequence[Any] = (),
    ) -> Message:
        send = getattr((clients or self._groups)[ref.scope.regional], f"{method}_unary")
        request = {**_address(ref), "request_id": request_id, **fields}
        return _send(f"change the size of {ref.name}", send, request)


def is_done(operation: Message) -> bool:
    return bool(operation.status == compute_v1.Operation.Status.DONE)


def _send(action: str, method: Any, request: Mapping[str, object]) -> Message:
    """Pass a `*_unary` method: the plain ones poll Google's endpoint, whichever one is configured."""
    with translated(action, write=True):
        return _bare(method(request=request, **_ONCE))


def _items(pager: Any) -> list[Message]:
    return [item for page in pager.pages for item in _bare(page).items]


def blank_group() -> Message:
    return _bare(compute_v1.InstanceGroupManager())


def _bare(reply: Any) -> Message:
    return type(reply).pb(reply)


def _address(ref: GroupRef) -> dict[str, str]:
    return ref.scope.fields | {"instance_group_manager": ref.name}


def _body(ref: GroupRef, verb: str, body: object) -> dict[str, Any]:
    prefix = "region_" if ref.scope.regional else ""
    return {f"{prefix}instance_group_managers_{verb}_instances_request_resource": body}
