"""The controller of replayed pods."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from autoscaler.control.ports import Manifest
from autoscaler.sandbox import manifests
from autoscaler.sandbox.api import Owner, SimulatedApi
from autoscaler.sandbox.history.default_groups import GPU
from autoscaler.sandbox.history.reader import RecordedPod


class ReplayedPods:
    """Keeps each pod of a history from its start to its end. One that is evicted or lost has a successor.

    The owner of a workload's pods is a ReplicationController, or a Job. To the drain rules and the scheduler
    the first is like a ReplicaSet. But the history says which pod ends, so nothing may hope to steer that.
    """

    def __init__(self, api: SimulatedApi) -> None:
        self._api = api
        self._running: dict[Owner, dict[RecordedPod, str]] = defaultdict(dict)
        """By owner, each with the key of the pod that now stands for it."""
        self._serial = itertools.count(1)

    def start(self, pod: RecordedPod, node: str = "") -> None:
        self._create(pod, node)
        self._scale(_owner(pod))

    def end(self, pod: RecordedPod) -> None:
        self._api.delete("Pod", self._running[_owner(pod)].pop(pod))
        self._scale(_owner(pod))

    def reconcile(self, stirred: Iterable[Owner]) -> None:
        for owner in stirred:
            if owner in self._running and self._api.replicas[owner] < len(self._running[owner]):
                for pod, key in list(self._running[owner].items()):
                    if (current := self._api.truth.pods.get(key)) is None or current.deleted is not None:
                        self._create(pod)

    def _create(self, pod: RecordedPod, node: str = "") -> None:
        kind, key = owner = _owner(pod)
        namespace, _, workload = key.partition("/")
        name = pod.name
        if pod in self._running[owner] or f"{namespace}/{name}" in self._api.truth.pods:
            name = f"{name}~{next(self._serial)}"  # no real pod has such a name
        template = manifests.pod_template(workload, f"{pod.millicores}m", str(pod.memory), nodeName=node)
        spec: Manifest = template["spec"]
        if pod.gpus:
            spec["containers"][0]["resources"]["requests"][GPU] = pod.gpus
            spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
        owners = [{"kind": kind, "name": workload, "controller": True}]
        metadata = template["metadata"] | {"name": name, "namespace": namespace, "ownerReferences": owners}
        self._api.put({"kind": "Pod", "metadata": metadata, "spec": spec})
        self._running[owner][pod] = f"{namespace}/{name}"

    def _scale(self, owner: Owner) -> None:
        kind, key = owner
        if pods := len(self._running[owner]):
            namespace, _, name = key.partition("/")
            wanted, there = ("parallelism", "active") if kind == "Job" else ("replicas", "replicas")
            self._api.put(
                manifests.api_object(kind, name, {wanted: pods}, namespace) | {"status": {there: pods}}
            )
        else:
            del self._running[owner]
            self._api.delete(kind, key)


def _owner(pod: RecordedPod) -> Owner:
    kind = "Job" if pod.is_job else "ReplicationController"
    return kind, f"{pod.namespace.replace('/', '-')}/{pod.workload or pod.name}"
