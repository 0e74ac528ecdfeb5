"""The creation and deletion of node groups: Magnum's checks, its conductor and its poller."""

import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nodegroups import Declared, Origin, Taint
from nodegroups.testing import GroupSpec
from providers.openstack.mock._cluster import MockCluster, uuid_of
from providers.openstack.mock._flavors import MockFlavor
from providers.openstack.mock._wire import Document, Failure

_FIELDS = {
    *("name", "role", "flavor_id", "image_id", "docker_volume_size", "labels", "merge_labels"),
    *("node_count", "min_node_count", "max_node_count"),
}


class NodeGroups:
    """The requests to create and delete node groups, from their 202 to their end."""

    def __init__(self, cloud: MockCluster) -> None:
        self._cloud = cloud
        self.duration: float = 5
        """Seconds for which a group is CREATE_IN_PROGRESS or DELETE_IN_PROGRESS."""
        self.failure: str | None = None
        """If set, the reason with which the driver fails each creation."""
        self.requests: list[Document] = []
        """The body of each creation that was accepted."""
        self._queue: deque[tuple[float, Callable[[], None]]] = deque()
        self._ends: dict[str, float] = {}
        self._serial = itertools.count(1)

    def create(self, body: Document) -> None:
        """What is left out is the cluster's, whose defaults here are those of its first group."""
        cloud = self._cloud
        known = _FIELDS | ({"node_labels", "node_taints"} if cloud.newest_microversion >= 14 else set())
        if unknown := body.keys() - known:
            raise Failure(400, f"Unknown attribute for argument nodegroup: {min(unknown)}")
        if not 0 < len(body.get("name", "")) <= 255:
            raise Failure(400, "Invalid input for field/attribute name.")
        if not all(isinstance(value, str | int | float) for value in body.get("labels", {}).values()):
            raise Failure(400, "Invalid input for field/attribute labels.")
        if any(row.name == body["name"] for row in cloud.rows.values()):
            raise Failure(409, f"A node group with name {body['name']} already exists in the cluster.")
        if body.get("role") == "master":
            raise Failure(400, "Creating master nodegroups is currently not supported.")
        first = next(iter(cloud.rows.values()))
        defaults = {
            "role": "worker",
            "node_count": 1,
            "image_id": first.image_id,
            "flavor_id": first.flavor_id,
        }
        fields = {**defaults, "labels": cloud.cluster_labels, **body}
        if fields.get("min_node_count", 0) > fields["node_count"]:
            raise Failure(400, "min_node_count should be less or equal to node_count")
        name = next((n for n in cloud.flavors if fields["flavor_id"] in (n, uuid_of(n))), None)
        if name is None:
            raise Failure(400, f"Unable to find flavor {fields['flavor_id']}.")
        if not cloud.flavors[name].disk and not int(cloud.cluster_labels.get("boot_volume_size", 0)):
            raise Failure(
                400, "Flavor with zero root volume size is not supported when boot_volume_size is zero."
            )
        self.requests.append(body)
        self._enqueue(partial(self._begin_creation, fields, name, cloud.flavors[name]))

    def delete(self, group_id: str) -> None:
        if group_id == next(iter(self._cloud.rows)):
            raise Failure(400, "Deleting a default nodegroup is not supported.")
        self._enqueue(partial(self._begin_deletion, group_id))

    def advance(self) -> None:
        """Let happen what is due. It adds and drops groups, so nothing may be going through them."""
        cloud = self._cloud
        with cloud.lock:
            while self._queue and self._queue[0][0] + cloud.conductor_lag <= cloud.clock.now():
                self._queue.popleft()[1]()
            for group_id in [i for i, end in self._ends.items() if end <= cloud.clock.now()]:
                del self._ends[group_id]
                if cloud.rows[group_id].status == "DELETE_IN_PROGRESS":
                    cloud.drop_group(group_id)
                    del cloud.rows[group_id]
                elif cloud.rows[group_id].status == "CREATE_IN_PROGRESS":
                    cloud.rows[group_id].status = "CREATE_COMPLETE"

    def _enqueue(self, action: Callable[[], None]) -> None:
        self._queue.append((self._cloud.clock.now(), action))
        self.advance()

    def _begin_creation(self, fields: Document, flavor_name: str, flavor: MockFlavor) -> None:
        cloud, labels = self._cloud, dict(fields["labels"])
        if any(row.name == fields["name"] for row in cloud.rows.values()):  # the database refuses it
            return
        declared, origin = Declared.from_tags(labels), Origin.from_tags(fields["name"], labels)
        taints = [Taint(t["key"], t.get("value", ""), t["effect"]) for t in fields.get("node_taints", ())]
        spec = GroupSpec(
            fields["name"],
            size=fields["node_count"],
            cpu=flavor.cpu,
            memory_gib=flavor.memory_gib,
            gpus=flavor.gpus,
            arch="arm64" if cloud.images.get(fields["image_id"]) == "aarch64" else "amd64",
            zone=labels.get("availability_zone", "az-a").removeprefix("az-"),
            labels=declared.labels | fields.get("node_labels", {}),
            taints=[*declared.taints, *taints],
            boot_time=next(iter(cloud.groups.values())).spec.boot_time,
            machine_type=flavor_name,
        )
        if origin:
            cloud.marked.add(spec.name)
            if pattern := cloud.groups.get(origin.pattern):  # its image has the pattern's drivers
                spec = replace(spec, devices=pattern.spec.devices, driver_time=pattern.spec.driver_time)
        row = cloud.rows[
            group_id := cloud.add_created_group(spec, origin) if origin else cloud.add_group(spec)
        ]
        row.labels, row.role, row.image_id = labels, fields["role"], fields["image_id"]
        row.flavor_id, row.docker_volume_size = fields["flavor_id"], fields.get("docker_volume_size")
        row.min_node_count, row.max_node_count = fields.get("min_node_count", 0), fields.get("max_node_count")
        if origin:
            row.uuid = uuid_of("created group", next(self._serial))
        row.status, row.status_reason = (
            "CREATE_FAILED" if self.failure else "CREATE_IN_PROGRESS",
            self.failure,
        )
        self._ends[group_id] = cloud.clock.now() + self.duration

    def _begin_deletion(self, group_id: str) -> None:
        if row := self._cloud.rows.get(group_id):
            row.status, self._ends[group_id] = "DELETE_IN_PROGRESS", self._cloud.clock.now() + self.duration
