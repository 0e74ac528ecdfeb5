"""The loop's `Cluster`, on a real API server. By default the Cluster Autoscaler's permissions are enough."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.deletion_costs import deletion_cost_patch
from autoscaler.cluster.deployments import Deployment, RestartRecord, restart_patch
from autoscaler.cluster.kind import Kind
from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.nominations import nomination_patch, set_nomination
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.scalables import Reference, path_of
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.ports import Manifest, News
from autoscaler.live.fence import Channel
from autoscaler.live.watches import Watches
from nodegroups import Conflict, Denied
from nodegroups.kube import NotFound

_ATTEMPTS = 5
# Flux undoes what a manager named like kubectl has set, which would restart the pod again.
_RESTART_MANAGER = "nodegroups"


class LiveCluster:
    """The loop's `Cluster`, on a real API server."""

    def __init__(
        self,
        channel: Callable[[], Channel],
        watches: Watches,
        namespace: str,
        may_evict: Callable[[Pod], bool],
    ) -> None:
        # A write to the cloud waits for the state to be stored, and must not queue behind a drain.
        self._client, self._for_nominations, self._for_state = channel(), channel(), channel()
        self._for_deletion_costs = channel()  # they may be many, and none is urgent
        self._may_evict, self._may_patch_pods = may_evict, True
        self._watches, self._namespace = watches, namespace

    def sync(self, snapshot: Snapshot) -> News:
        return self._watches.sync(snapshot)

    def update_node(self, name: str, edit: Callable[[Manifest], bool]) -> bool:
        # The Cluster Autoscaler's role may update nodes, but not patch them.
        return _update(self._client, f"/api/v1/nodes/{name}", "", edit, f"node {name}")

    def update_object(self, kind: Kind, key: str, edit: Callable[[Manifest], bool]) -> bool:
        return _update(self._for_nominations, kind.path_of(key), "", edit, f"{kind.name} {key}")

    def update_status(self, kind: Kind, key: str, edit: Callable[[Manifest], bool]) -> bool:
        return _update(self._for_nominations, kind.path_of(key), "/status", edit, f"{kind.name} {key}")

    def delete_object(self, kind: Kind, key: str, uid: str) -> None:
        with suppress(NotFound, Conflict):
            self._for_nominations.delete(kind.path_of(key), {"preconditions": {"uid": uid}})

    def pods_on(self, node: str) -> list[Pod]:
        found = self._client.items(
            "/api/v1/pods", msgspec.Raw, params={"fieldSelector": f"spec.nodeName={node}"}
        )
        pods = (KINDS["Pod"].read(raw).value for raw in found)
        return [pod for pod in pods if pod and not pod.finished]

    def evict(self, pod: Pod, grace: int) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": _delete_options(pod, grace),
        }
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
        with suppress(NotFound):
            try:
                self._to_move(pod).post(f"{path}/eviction", eviction)
            except Conflict:  # either it is another pod now, or its budget is contended
                if self._client.get(path, wire.Object).metadata.uid == pod.uid:
                    raise

    def delete_pod(self, pod: Pod, grace: int) -> None:
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
        with suppress(NotFound, Conflict):  # it is gone, or is another pod now
            self._to_move(pod).delete(path, _delete_options(pod, grace))

    def restart(self, deployment: Deployment, pod: Pod, record: RestartRecord) -> None:
        namespace, _, name = deployment.key.partition("/")
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}?fieldManager={_RESTART_MANAGER}"
        try:
            self._to_move(pod).patch(path, restart_patch(deployment, record), wire.Wire)
        except NotFound:
            raise Conflict(f"Deployment {deployment.key} is gone") from None

    def nominate(self, pod: Pod, node: str) -> None:
        client, path = self._for_nominations, f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
        with suppress(NotFound):
            if self._may_patch_pods and (patch := nomination_patch(pod, node)):
                try:
                    client.patch(f"{path}/status", patch, wire.Wire)
                    return
                except Denied:  # the Cluster Autoscaler's role may only update, which takes a read first
                    self._may_patch_pods = False
                except Conflict:
                    pass
            for _ in range(_ATTEMPTS):
                with suppress(Conflict):
                    if set_nomination(manifest := client.get(path), pod.uid, node):
                        client.put(f"{path}/status", manifest, wire.Wire)
                    return

    def set_deletion_cost(self, pod: Pod, cost: int | None) -> None:
        client, path = self._for_deletion_costs, f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
        for _ in range(_ATTEMPTS):
            with suppress(Conflict):
                with suppress(NotFound):
                    if patch := deletion_cost_patch(client.get(path), pod.uid, cost):
                        client.patch(path, patch, wire.Wire)
                return

    def read_object(self, reference: Reference) -> Manifest | None:
        get: Callable[[str], Manifest] = self._for_nominations.get
        with suppress(NotFound):
            return get(path) if (path := path_of(reference, get)) else None
        return None

    def write_pod_template(self, key: str, edit: Callable[[Manifest], bool]) -> None:
        client, path = self._for_nominations, KINDS["PodTemplate"].path_of(key)
        if not _update(client, path, "", edit, f"PodTemplate {key}"):
            collection, _, name = path.rpartition("/")
            edit(manifest := {"metadata": {"name": name}})
            client.post(collection, manifest)

    def write_config_map(self, name: str, data: dict[str, str]) -> None:
        path = f"/api/v1/namespaces/{self._namespace}/configmaps"
        manifest: Manifest = {"metadata": {"name": name}}
        with suppress(NotFound):
            manifest = self._for_state.get(f"{path}/{name}")
        # Even a new one is put first: a role that may create but not update would leave it stale for ever.
        try:
            self._for_state.put(f"{path}/{name}", manifest | {"data": data})
        except NotFound:
            self._for_state.post(path, {"metadata": {"name": name}, "data": data})

    def _to_move(self, pod: Pod) -> Channel:
        return self._client.only_while(lambda: self._may_evict(pod))


def _update(client: Channel, path: str, part: str, edit: Callable[[Manifest], bool], what: str) -> bool:
    for _ in range(_ATTEMPTS):
        try:
            if changed := edit(manifest := client.get(path)):
                client.put(path + part, manifest)
        except NotFound:
            return False
        except Conflict:
            continue
        return changed
    raise Conflict(f"{what} keeps changing under us")


def _delete_options(pod: Pod, grace: int) -> Manifest:
    """A StatefulSet's next pod has the same name."""
    return {"gracePeriodSeconds": grace, "preconditions": {"uid": pod.uid}}
