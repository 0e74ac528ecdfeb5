"""Nova's API, and the little of Glance's that tells an image's architecture."""

import re
from collections.abc import Iterator
from datetime import datetime

from werkzeug import Request, Response

from nodegroups import LaunchFailure
from nodegroups.testing import SimulatedGroup
from providers.openstack.mock._cluster import (
    HEAT,
    SERVER_DELETED,
    MockCluster,
    timestamp,
    uuid_of,
)
from providers.openstack.mock._wire import Document, Failure, page, reply

_NO_HOST = {"status": "ERROR", "fault": {"code": 500, "message": "No valid host was found. "}}


class Nova:
    """The mock's Nova API."""

    def __init__(self, cloud: MockCluster) -> None:
        self._cloud = cloud
        self._servers: dict[str, Document] = {}
        """Deleted ones too, which a list of changes shows."""

    def serve(self, request: Request, path: list[str]) -> Response:
        match request.method, path:
            case "GET", ["servers", "detail"]:
                # A server that found no host is in cell0, whose faults the list leaves out.
                listed = [{k: v for k, v in s.items() if k != "fault"} for s in self._list_servers(request)]
                return self._page(request, "servers", listed)
            case "GET", ["servers", server_id]:
                self._update_servers()
                if self._servers.get(server_id, {}).get("status", "DELETED") != "DELETED":
                    return reply({"server": self._servers[server_id]})
            case "GET", ["flavors", "detail"]:
                return self._page(request, "flavors", self._flavors(request))
            case "GET", ["flavors", flavor_id]:
                for flavor in self._flavors(request):
                    if flavor["id"] == flavor_id:
                        return reply({"flavor": flavor})
            case "GET", ["limits"]:
                return reply({"limits": {"absolute": self._limits(), "rate": []}})
        raise Failure(404, f"{path[-1]} could not be found.")

    def _page(self, request: Request, kind: str, items: list[Document]) -> Response:
        found, link = page(request, items, "id", self._cloud.page_size)
        return reply({kind: found, **({f"{kind}_links": [{"rel": "next", "href": link}]} if link else {})})

    def _list_servers(self, request: Request) -> list[Document]:
        self._update_servers()
        servers = [s for s in self._servers.values() if re.search(request.args.get("name", ""), s["name"])]
        if since := request.args.get("changes-since"):
            return [
                s for s in servers if s["updated"] >= timestamp(datetime.fromisoformat(since).timestamp())
            ]
        return [s for s in servers if s["status"] != "DELETED"]

    def _update_servers(self) -> None:
        now = timestamp(self._cloud.clock.now())
        present = {
            s["id"]: s for group_id in self._cloud.groups for s in self._of(self._cloud.view(group_id))
        }
        gone = {key: s | {"status": "DELETED"} for key, s in self._servers.items() if key not in present}
        for key, server in (present | gone).items():
            known = self._servers.get(key, {})
            if server | {"updated": known.get("updated"), "created": known.get("created")} != known:
                self._servers[key] = {"created": known.get("created", now)} | server | {"updated": now}

    def _of(self, group: SimulatedGroup) -> Iterator[Document]:
        cloud = self._cloud
        for member in group.members:
            server = {
                "id": cloud.server_id(member),
                "name": cloud.node_name(group, member),
                "created": timestamp(member.created),
                "image": {"id": uuid_of(group.spec.arch)},
                "OS-EXT-STS:task_state": None if member.gone_at is None else "deleting",
            }
            if member.failure is LaunchFailure.OUT_OF_CAPACITY:
                yield server | _NO_HOST
            elif member.failure is None and cloud.is_building(member):
                yield server | {"status": "BUILD"}
            elif member.failure in (None, SERVER_DELETED):
                status = "DELETED" if member.failure else "ACTIVE"
                yield server | {"status": status, "OS-SRV-USG:launched_at": timestamp(member.created)[:-1]}
        if cloud.driver != HEAT and group.failure is LaunchFailure.OUT_OF_CAPACITY:
            for slot in range(len(group.staying()), group.target):
                key = uuid_of(group.id, "failed", slot)
                yield {"id": key, "name": cloud.server_name(group, key), "image": "", **_NO_HOST}

    def _flavors(self, request: Request) -> list[Document]:
        asked = re.fullmatch(r"compute 2\.(\d+)", request.headers.get("OpenStack-API-Version", ""))
        return [
            {"id": uuid_of(name), "name": name, "vcpus": s.cpu, "ram": s.memory_gib * 1024, "disk": s.disk}
            | ({"extra_specs": self._cloud.extra_specs[name]} if asked and int(asked[1]) >= 61 else {})
            for name, s in self._cloud.flavors.items()
            if name in self._cloud.extra_specs
        ]

    def _limits(self) -> dict[str, int]:
        groups = [self._cloud.group(group_id) for group_id in self._cloud.groups]
        used = sum(group.spec.cpu * len(group.staying()) for group in groups)
        exhausted = any(group.failure is LaunchFailure.OVER_QUOTA for group in groups)
        return {
            "maxTotalCores": used if exhausted else self._cloud.core_quota,
            "totalCoresUsed": used,
            "maxServerGroups": self._cloud.server_group_quota,
            "totalServerGroupsUsed": len(groups) + 1,  # and the control plane's
        }


def serve_glance(cloud: MockCluster, request: Request, path: list[str]) -> Response:
    images = [{"id": key, "name": f"k8s-{arch}", "architecture": arch} for key, arch in cloud.images.items()]
    if path == ["images"]:
        return reply({"images": [i for i in images if request.args.get("name") in (None, i["name"])]})
    for image in images:
        if path == ["images", image["id"]]:
            return reply(image)
    raise Failure(404, f"No image found with ID {path[-1]}")
