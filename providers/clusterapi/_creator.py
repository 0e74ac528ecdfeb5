"""Creates and deletes the copies of patterns.

The group is the first object to be created and the last to be deleted. So whatever a crash leaves is found
by the watch of groups, and no infrastructure template ever needs to be listed.
"""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from nodegroups import BadConfiguration, Conflict, Offering, Origin, Refused
from nodegroups.kube import Client, NotFound
from providers.clusterapi._copies import Copies
from providers.clusterapi._group import Group
from providers.clusterapi._lookups import Lookups
from providers.clusterapi._machine_types import CONFIG_MAP, machine_types_for
from providers.clusterapi._objects import Json, Named, Scalable


class Creator:
    def __init__(self, client: Client, lookups: Lookups, cluster: str, default_arch: str) -> None:
        self._client, self._lookups, self._cluster, self._arch = client, lookups, cluster, default_arch
        self._last: dict[tuple[str, str], tuple[Copies, Sequence[Offering]]] = {}

    def offerings(self, pool: str, pattern: Group) -> Sequence[Offering]:
        copies, key = self._read(pattern), (pool, pattern.resource.id)
        if key not in self._last or not copies.is_like(self._last[key][0]):
            self._last[key] = copies, copies.offerings(pool, self._cluster)
        return self._last[key][1]

    def create(self, origin: Origin, pattern: Group) -> Group:
        """Returns the group, which a watch may not show yet."""
        paused = pattern.cluster_paused or pattern.resource.status.condition("Paused", "True")
        if why := "it or its Cluster is paused" if paused else pattern.held:
            raise Refused(f"{pattern.resource.id} is not copied, as {why}")
        body, template = self._read(pattern).manifests(origin)
        api, namespace = pattern.api, pattern.resource.metadata.namespace
        made = self._ensure(api.path(body["kind"], namespace), body, origin)
        if template:
            self._ensure(self._lookups.template_path(pattern).rpartition("/")[0], template, origin)
        return Group(api, msgspec.convert(made, Scalable), ())

    def destroy(self, group: Group) -> None:
        """`group` was just read from the server, with its Machines."""
        _require_empty(group.resource, group.origin, has_machines=bool(group.machines))
        if group.has_own_template:
            with suppress(NotFound):
                path = self._lookups.template_path(group)
                if (meta := self._client.get(path, Named).metadata).origin == group.origin:
                    self._client.delete(path, {"preconditions": {"uid": meta.uid}})
        # Read again, since its controller writes a status as soon as the template has gone.
        resource = self._client.get(group.path, Scalable)
        _require_empty(resource, group.origin)
        if not (meta := resource.metadata).deletion_timestamp:
            unchanged = {"uid": meta.uid, "resourceVersion": meta.resource_version}
            self._client.delete(group.path, {"preconditions": unchanged, "propagationPolicy": "Background"})

    def _ensure(self, collection: str, body: Json, origin: Origin) -> Json:
        with suppress(Conflict):
            return self._client.post(collection, body)
        try:
            found = self._client.get(f"{collection}/{origin.name}")
        except NotFound:
            raise Conflict(f"{body['kind']} {origin.name} has only just been deleted") from None
        meta = msgspec.convert(found, Named).metadata
        if meta.origin != origin:
            raise Refused(f"{body['kind']} {origin.name} exists already, and we did not create it")
        if meta.deletion_timestamp:
            raise Conflict(f"{body['kind']} {origin.name} is still being deleted")
        return found

    def _read(self, pattern: Group) -> Copies:
        body = self._client.get(pattern.path)
        fresh = Group(pattern.api, msgspec.convert(body, Scalable), ())
        namespace, template, config_map = fresh.resource.metadata.namespace, None, None
        if not fresh.api.is_machine_api:
            try:
                template = self._client.get(self._lookups.template_path(fresh))
            except NotFound:
                raise BadConfiguration("its infrastructure template does not exist. Create that.") from None
        with suppress(NotFound):
            config_map = self._client.get(f"/api/v1/namespaces/{namespace}/configmaps/{CONFIG_MAP}")
        return Copies(fresh.api, body, template, machine_types_for(fresh.resource, config_map), self._arch)


def _require_empty(resource: Scalable, origin: Origin | None, *, has_machines: bool = False) -> None:
    if origin is None or resource.metadata.origin != origin:
        raise Refused(f"{resource.id} is not deleted, as we did not create it")
    if has_machines or resource.spec.replicas != 0:
        raise Refused(f"{resource.id} is not deleted, as it has machines or requests")
