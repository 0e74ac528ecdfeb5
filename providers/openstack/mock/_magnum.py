"""Magnum's API."""

import re

from werkzeug import Request, Response

from providers._common.mock_server import DropConnection
from providers.openstack.mock._cluster import HEAT, MockCluster, uuid_of
from providers.openstack.mock._node_groups import NodeGroups
from providers.openstack.mock._wire import Document, Failure, page, reply, throttle

_LISTED = ("uuid", "name", "role", "flavor_id", "image_id", "node_count", "is_default", "status", "stack_id")
# The list shows these defaults for every group, whatever its bounds are.
_NOT_THE_BOUNDS = {"min_node_count": 0, "max_node_count": None}
_TAG = "k8s.io/cluster-autoscaler/node-template"


def serve_magnum(
    cloud: MockCluster, node_groups: NodeGroups, request: Request, path: list[str], *, without_trust: bool
) -> Response:
    minor = _microversion(cloud, request)
    if path[:1] != ["clusters"] or path[1:2] not in ([cloud.cluster_name], [cloud.cluster_uuid]):
        raise Failure(404, f"Cluster {''.join(path[1:2])} could not be found.")
    match request.method, path[2:]:
        case "GET", []:
            return reply(_cluster(cloud, minor))
        case "GET", ["nodegroups"]:
            _require(minor, 9)
            groups = [_master(cloud), *(_group(cloud, group_id, minor) for group_id in cloud.groups)]
            found, link = page(request, groups, "uuid", cloud.page_size, unknown_marker=404)
            listed = [{key: group[key] for key in _LISTED} | _NOT_THE_BOUNDS for group in found]
            return reply({"nodegroups": listed, **({"next": link} if link else {})})
        case "GET", ["nodegroups", name]:
            _require(minor, 9)
            if name in ("default-master", uuid_of("master")):
                return reply(_master(cloud))
            throttle(cloud, request, group_id := _find(cloud, name))
            return reply(_group(cloud, group_id, minor))
        case "POST", ["nodegroups"]:
            _require(minor, 9)
            node_groups.create(body := request.get_json())
            return _accepted(cloud, body["name"], reply(body, 202))
        case "DELETE", ["nodegroups", name]:
            _require(minor, 9)
            throttle(cloud, request, group_id := _find(cloud, name))
            node_groups.delete(group_id)
            return _accepted(cloud, group_id, Response(status=204))
        case "POST", ["actions", "resize"]:
            _require(minor, 7)
            return _resize(cloud, request, minor, without_trust)
    raise Failure(404, "The resource could not be found.")


def _microversion(cloud: MockCluster, request: Request) -> int:
    # The longer names arrived in the same cycle as 1.12.
    service = (
        "container-infra(?:structure(?:-management)?)?"
        if cloud.newest_microversion >= 12
        else "container-infra"
    )
    header = request.headers.get("OpenStack-API-Version", "container-infra 1.1")
    if not (asked := re.fullmatch(rf"{service} (?:1\.(\d+)|latest)", header)):
        raise Failure(406, "Invalid service type for OpenStack-API-Version header")
    if (minor := int(asked[1] or cloud.newest_microversion)) > cloud.newest_microversion:
        raise Failure(406, f"Version 1.{minor} was requested but the minor version is not supported.")
    return minor


def _require(minor: int, needed: int) -> None:
    if minor < needed:
        raise Failure(406, f"Version 1.{minor} was requested but the requested API is not supported.")


def _find(cloud: MockCluster, name: str | None) -> str:
    """With no name, the default worker group, which is the first one."""
    for group_id, row in cloud.rows.items():
        if not name or name in (row.name, row.uuid):
            return group_id
    raise Failure(404, f"Nodegroup {name} could not be found.")


def _resize(cloud: MockCluster, request: Request, minor: int, without_trust: bool) -> Response:
    body = request.get_json()
    count, names = body.get("node_count"), body.get("nodes_to_remove", [])
    if not (isinstance(count, int) and count >= 0 and all(isinstance(name, str) for name in names)):
        raise Failure(400, "Invalid input for field/attribute node_count or nodes_to_remove.")
    throttle(cloud, request, group_id := _find(cloud, body.get("nodegroup")))
    row = cloud.rows[group_id]
    if count == 0 and minor < 10:
        raise Failure(400, "Resizing a nodegroup to zero is not supported in the provided microversion.")
    if count < row.min_node_count or (row.max_node_count and count > row.max_node_count):
        raise Failure(
            400,
            f"Resizing {row.name} outside the allowed range: "
            f"min_node_count = {row.min_node_count}, max_node_count = {row.max_node_count}",
        )
    cloud.enqueue(group_id, count, names, without_trust=without_trust)
    return _accepted(cloud, group_id, reply({"uuid": cloud.cluster_uuid}, 202))


def _accepted(cloud: MockCluster, group_id: str, response: Response) -> Response:
    if cloud.loses_reply(group_id):
        raise DropConnection
    return response


def _cluster(cloud: MockCluster, minor: int) -> Document:
    return {
        "uuid": cloud.cluster_uuid,
        "name": cloud.cluster_name,
        "status": cloud.cluster_status,
        "user_id": cloud.owner_id,
        "labels": cloud.cluster_labels,
        "cluster_id" if minor >= 13 else "stack_id": cloud.stack_id,
    }


def _master(cloud: MockCluster) -> Document:
    upgrading = any(row.upgrading for row in cloud.rows.values())
    return {
        "uuid": uuid_of("master"),
        "name": "default-master",
        "role": "master",
        "flavor_id": "c2.m4",
        "image_id": uuid_of("amd64"),
        "node_count": 1,
        "min_node_count": 1,
        "max_node_count": None,
        "is_default": True,
        "status": "UPDATE_IN_PROGRESS" if upgrading else "CREATE_COMPLETE",
        "stack_id": cloud.stack_id if cloud.driver == HEAT else None,
    }


def _group(cloud: MockCluster, group_id: str, minor: int) -> Document:
    group, row = cloud.view(group_id), cloud.row(group_id)
    labels, taints = cloud.own_labels(group.spec), group.spec.taints
    declared: Document = {"labels": row.labels}
    if cloud.newest_microversion < 14:
        tags = {f"{_TAG}/label/{key}": value for key, value in labels.items()}
        tags |= {f"{_TAG}/taint/{taint.key}": f"{taint.value}:{taint.effect}" for taint in taints}
        declared["labels"] = tags | row.labels
    elif minor >= 14:
        declared["node_labels"] = labels
        declared["node_taints"] = [{"key": t.key, "value": t.value, "effect": t.effect} for t in taints]
    return {
        "uuid": row.uuid,
        "name": row.name,
        "role": row.role,
        "flavor_id": row.flavor_id,
        "docker_volume_size": row.docker_volume_size,
        "image_id": row.image_id,
        "node_count": group.target if row.ignored_count is None else row.ignored_count,
        "min_node_count": row.min_node_count,
        "max_node_count": row.max_node_count,
        "is_default": group_id == next(iter(cloud.rows)),
        "status": row.status,
        "status_reason": row.status_reason,
        "stack_id": f"{row.uuid[:-4]}0000" if cloud.driver == HEAT else None,
        **declared,
    }
