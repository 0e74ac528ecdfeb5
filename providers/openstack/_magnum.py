"""Magnum's API: one cluster and its node groups."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct

from nodegroups import BadConfiguration, CloudError, Origin
from providers.openstack._api import Ambiguous, Api, NotFound, next_query

# Minor microversions
_NODE_GROUPS, _SIZE_ZERO, _NODE_LABELS = 9, 10, 14

_CREATED_WITH = (
    *("name", "role", "flavor_id", "image_id", "docker_volume_size", "labels"),
    *("node_labels", "node_taints", "node_count", "min_node_count", "max_node_count"),
)

Labels = dict[str, str | int | float | bool | None]


class Cluster(Struct, frozen=True):
    uuid: str
    user_id: str | None = None
    """Who created it."""
    status: str | None = None
    stack_id: str | None = None
    labels: Labels | None = None
    labels_skipped: Labels | None = None
    """Labels of its template that it did not take."""

    @property
    def drops_resizes(self) -> bool:
        """Whether the conductor would discard a resize that the API has accepted."""
        status = self.status or ""
        live = status.endswith("_COMPLETE") and status != "DELETE_COMPLETE"
        return not (live or status in ("UPDATE_IN_PROGRESS", "UPDATE_FAILED"))


class Summary(Struct, frozen=True):
    """A node group as the list shows it."""

    uuid: str
    name: str
    role: str
    node_count: int
    status: str | None = None
    flavor_id: str | None = None
    image_id: str | None = None
    stack_id: str | None = None
    is_default: bool | None = None

    @property
    def id(self) -> str:
        return f"{self.name}-{self.uuid.partition('-')[0]}"

    @property
    def may_be_created(self) -> bool:
        """Whether its details are worth reading for the mark, which the list does not show."""
        return self.name.startswith("ng-") and self.role != "master" and not self.is_default

    @property
    def leaving(self) -> bool:
        return (self.status or "").startswith("DELETE_")

    @property
    def updating(self) -> bool:
        return self.status == "UPDATE_IN_PROGRESS"

    @property
    def complete(self) -> bool:
        return (self.status or "").endswith("_COMPLETE")

    @property
    def failed(self) -> bool:
        return (self.status or "").endswith("_FAILED")


class Detail(Summary, frozen=True):
    min_node_count: int | None = None
    max_node_count: int | None = None
    status_reason: str | None = None
    labels: Labels | None = None
    node_labels: dict[str, str] | None = None
    node_taints: list[dict[str, str | None]] | None = None
    docker_volume_size: int | None = None

    @property
    def origin(self) -> Origin | None:
        if not self.may_be_created:
            return None
        return Origin.from_tags(self.name, {key: self.label(key) for key in self.labels or ()})

    @property
    def id(self) -> str:
        """A created group's must be known before Magnum has given it a UUID."""
        return self.name if self.origin else super().id

    @property
    def unfinished(self) -> bool:
        """Whether it is a created group whose creation or deletion has not ended."""
        is_partial = self.leaving or self.status in ("CREATE_IN_PROGRESS", "CREATE_FAILED")
        return is_partial and not self.node_count and self.origin is not None

    def label(self, key: str) -> str:
        value = (self.labels or {}).get(key)
        return "" if value is None else str(value)


class _Page(Struct):
    nodegroups: list[Summary]
    next: str | None = None


class Magnum:
    """Call `cluster` first: it settles the cluster's UUID and the microversion."""

    def __init__(self, api: Api, cluster_name: str) -> None:
        self._api, self._name = api, cluster_name
        self._uuid = ""
        self._minor = _NODE_GROUPS

    @property
    def reaches_zero(self) -> bool:
        return self._minor >= _SIZE_ZERO

    def cluster(self) -> Cluster:
        try:
            # 1.1 is always served, and still has the `stack_id` that 1.13 renames.
            cluster, headers = self._api.get_with_headers(
                "Magnum", self._path(), Cluster, version="container-infra 1.1"
            )
        except (NotFound, Ambiguous) as error:
            if self._uuid:
                raise
            raise BadConfiguration(
                f"--cluster-name={self._name!r} is not exactly one cluster of this project ({error}). "
                "Use the UUID that `openstack coe cluster list` shows."
            ) from error
        if not (newest := re.search(r"\b1\.(\d+)$", headers.get("OpenStack-API-Maximum-Version", ""))):
            raise CloudError("Magnum's reply has no OpenStack-API-Maximum-Version; a proxy may drop it")
        if int(newest[1]) < _NODE_GROUPS:
            raise BadConfiguration(
                f"This Magnum serves API versions up to {newest[0]}, and node groups need 1.9. Upgrade it."
            )
        self._uuid, self._minor = cluster.uuid, min(int(newest[1]), _NODE_LABELS)
        return cluster

    def groups(self) -> list[Summary]:
        groups: list[Summary] = []
        query: dict[str, str] = {}
        while True:
            page = self._api.get(
                "Magnum", self._path("/nodegroups"), _Page, version=self.version, query=query
            )
            groups += page.nodegroups
            if not (query := next_query(page.next)):
                return groups

    def group(self, uuid: str) -> Detail:
        return self._api.get("Magnum", self._path(f"/nodegroups/{uuid}"), Detail, version=self.version)

    def find_group(self, uuid_or_name: str) -> Detail | None:
        try:
            return self.group(uuid_or_name)
        except NotFound:
            return None

    def create_group(self, group: Detail) -> None:
        """What is left out would be the cluster's or none, so each field that the group has is sent."""
        fields = {name: getattr(group, name) for name in _CREATED_WITH}
        body = {name: value for name, value in fields.items() if value not in (None, {}, [])}
        self._api.write("Magnum", "POST", self._path("/nodegroups"), body, version=self.version)

    def delete_group(self, uuid: str) -> None:
        self._api.write("Magnum", "DELETE", self._path(f"/nodegroups/{uuid}"), version=self.version)

    def resize(self, uuid: str, count: int, remove: Sequence[str]) -> None:
        body: dict[str, object] = {"nodegroup": uuid, "node_count": count}
        if remove:
            body["nodes_to_remove"] = list(remove)
        self._api.write("Magnum", "POST", self._path("/actions/resize"), body, version=self.version)

    @property
    def version(self) -> str:
        return f"container-infra 1.{self._minor}"

    def _path(self, rest: str = "") -> str:
        return f"/clusters/{self._uuid or quote(self._name, safe='')}{rest}"
