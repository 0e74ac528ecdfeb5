"""The calls to Compute Engine. Each has a time-out, is sent once, and raises the kit's errors.

Replies are bare protobuf messages, whose fields read many times faster than the SDK's wrappers.
"""

from collections.abc import Sequence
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

    def close(self) -> None:
        for client in self._clients:
            client.transport.close()

    def zones(self, region: Scope) -> list[str]:
        with translated(f"read {region}"):
            return [last_part(url) for url in self._regions.get(request=region.fields, **_ONCE).zones]

    def groups(self, scope: Scope, pattern: str | None) -> list[Message]:
        request = scope.fields | ({"filter": f"name eq {pattern}"} if pattern else {})
        with translated(f"list the groups in {scope}"):
            pages = self._groups[scope.regional].list(request=request, **_ONCE).pages
            return [group for page in pages for group in _bare(page).items]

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
            pages = self._instances.list(request=request, metadata=mask, **_ONCE).pages
            return [instance for page in pages for instance in _bare(page).items]

    def template(self, url: str) -> Message:
        region = part_after("regions", url)
        request = {"project": part_after("projects", url), "instance_template": last_part(url)}
        request |= {"region": region} if region else {}
        with translated(f"read instance template {last_part(url)}"):
            return _bare(self._templates[bool(region)].get(request=request, **_BRIEFLY)).properties

    def machine_type(self, zone: Scope, name: str) -> Message:
        with translated(f"read machine type {name}"):
            return _bare(self._machine_types.get(request=zone.fields | {"machine_type": name}, **_BRIEFLY))

    def operation(self, scope: Scope, name: str) -> Message:
        with translated(f"read operation {name}"):
            request = scope.fields | {"operation": name}
            return _bare(self._operations[scope.regional].get(request=request, **_BRIEFLY))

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
            pages = self._resize_requests[ref.scope.regional].list(request=_address(ref), **_BRIEFLY).pages
            return [request for page in pages for request in _bare(page).items]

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
        # The plain methods return futures that poll Google's endpoint, whichever one is configured.
        send = getattr((clients or self._groups)[ref.scope.regional], f"{method}_unary")
        with translated(f"change the size of {ref.name}", write=True):
            return _bare(send(request={**_address(ref), "request_id": request_id, **fields}, **_ONCE))


def is_done(operation: Message) -> bool:
    return bool(operation.status == compute_v1.Operation.Status.DONE)


def _bare(reply: Any) -> Message:
    return type(reply).pb(reply)


def _address(ref: GroupRef) -> dict[str, str]:
    return ref.scope.fields | {"instance_group_manager": ref.name}


def _body(ref: GroupRef, verb: str, body: object) -> dict[str, Any]:
    prefix = "region_" if ref.scope.regional else ""
    return {f"{prefix}instance_group_managers_{verb}_instances_request_resource": body}
