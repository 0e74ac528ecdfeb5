"""Makes a mock cloud's machines the nodes of a simulated cluster, and runs their pods."""

from collections.abc import Collection

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.pods import Pod
from autoscaler.control.ports import Manifest
from autoscaler.sandbox.api import SimulatedApi, timestamp
from nodegroups import NodeTemplate, format_quantity
from nodegroups.testing import MockCloud, MockMachine

_READY = [{"type": "Ready", "status": "True"}]


class Kubelets:
    def __init__(self, api: SimulatedApi, cloud: MockCloud, group_ids: Collection[str]) -> None:
        self._api, self._cloud, self._group_ids = api, cloud, group_ids
        self.machines: dict[str, MockMachine] = {}
        """Those that have registered, by node name."""
        self.casualties: list[Pod] = []
        """Pods whose machine went under them, but for those that go with their node."""
        self.shutdown_time: float = 0
        """How long a pod takes to end, if its grace period allows."""
        self._ending: dict[str, float] = {}

    def sync_nodes(self) -> None:
        api = self._api
        machines = {m.node_name: m for group in self._group_ids for m in self._cloud.machines(group)}
        for name, known in list(self.machines.items()):
            if name not in machines or machines[name].id != known.id or machines[name].node is None:
                for pod in api.pods_on(name):
                    if not (pod.resident or pod.deleted is not None):
                        self.casualties.append(pod)
                    api.delete("Pod", pod.key)
                api.delete("Node", name)
                del self.machines[name]
        for name, machine in machines.items():
            if machine.node and name not in self.machines:
                self.machines[name] = machine
                api.put(node_manifest(name, machine.provider_id, machine.node))
            if name in self.machines:
                self._cloud.mark_busy(machine.id, any(not pod.resident for pod in api.pods_on(name)))

    def sync_pods(self, now: float) -> None:
        api, ending = self._api, {}
        for pod in list(api.truth.pods.values()):
            if pod.deleted is not None:
                ending[pod.uid] = self._ending.get(pod.uid, now)
                if now >= min(pod.deleted, ending[pod.uid] + self.shutdown_time):
                    api.delete("Pod", pod.key)
            elif pod.phase == "Pending" and pod.node in api.truth.nodes:
                status = {"phase": "Running", "startTime": timestamp(now), "conditions": _READY}
                api.put(api.objects["Pod"][pod.key] | {"status": status})
        self._ending = ending


def node_manifest(name: str, provider_id: str, template: NodeTemplate) -> Manifest:
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {**template.labels, HOSTNAME: name}},
        "spec": {
            "providerID": provider_id,
            "taints": [{"key": t.key, "value": t.value, "effect": t.effect} for t in template.taints],
        },
        "status": {
            "capacity": {key: format_quantity(amount) for key, amount in template.capacity.items()},
            "allocatable": {key: format_quantity(amount) for key, amount in template.allocatable.items()},
            "conditions": _READY,
        },
    }
