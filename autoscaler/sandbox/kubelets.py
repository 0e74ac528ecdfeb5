"""Makes a mock cloud's machines the nodes of a simulated cluster, and runs their pods."""

import heapq
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

from msgspec import json
from msgspec.structs import replace

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.pods import Pod
from autoscaler.control.device_pools import SLICE_KIND, Slices
from autoscaler.control.ports import Manifest
from autoscaler.sandbox.api import SimulatedApi, in_state, timestamp
from autoscaler.sandbox.node_edits import NOT_READY, READY, set_condition
from nodegroups import DevicePool, NodeTemplate, format_quantity
from nodegroups._slices import resource_slices
from nodegroups.testing import MockCloud, MockMachine

_READY = [{"type": "Ready", "status": "True"}]
# How long a pod tolerates a node that is down, by default.
_TOLERATION_TIME = 300
RUN_TIME = "nodegroups/run-time"
"""A simulated pod with this annotation succeeds after that many seconds."""


class Kubelets:
    """The simulated kubelets, which register machines as nodes and run their pods."""

    def __init__(self, api: SimulatedApi, cloud: MockCloud, group_ids: Collection[str]) -> None:
        self._api, self._cloud, self._group_ids = api, cloud, group_ids
        self.machines: dict[str, MockMachine] = {}
        """Those that have registered, by node name."""
        self.casualties: list[Pod] = []
        """Pods whose machine went under them, but for those that go with their node."""
        self.start_time: float = 0
        """How long a pod takes from getting a node until it is ready."""
        self.shutdown_time: float = 0
        """How long a pod takes to end, if its grace period allows."""
        self.ready_time: float = 0
        """How long a node takes from registering until it is ready."""
        self.turns_ready: Callable[[MockMachine], bool] = lambda _: True
        """Whether a machine's node ever does."""
        self.devices_of: Callable[[MockMachine], Sequence[DevicePool]] = _declared_devices
        """What a machine's drivers publish, once its `driver_time` has passed."""
        self.group_slices: dict[str, Slices] = {}
        """By group id, slices from a dump for its new nodes. A `DevicePool` cannot hold all of one."""
        self.slices: dict[str, list[str]] = {}
        """By node, the names of those that it has published."""
        self.existing: dict[str, list[MockMachine]] = {}
        """By group id, all that the cloud had at the last look."""
        self._ending: dict[str, float] = {}
        self._starting: dict[str, float] = {}
        self._unready: dict[str, float] = {}
        self._publishing: dict[str, float] = {}
        self._down: dict[str, float] = {}
        """By each node that `edit_node` took down, when its pods stop tolerating that."""
        self._finishing: list[tuple[float, str, str]] = []
        self._busy: dict[str, tuple[int, bool]] = {}
        """By node, the revision of its pods at the last look, and whether it had any of its own."""

    @property
    def due(self) -> float:
        """When a node next turns ready or publishes its devices, or a pod starts or ends."""
        timers = self._unready, self._publishing, self._down, self._starting, self._ending
        times = [*(time for each in timers for time in each.values()), *(f[0] for f in self._finishing[:1])]
        return min(times, default=math.inf)

    def edit_node(self, name: str, change: Callable[[Manifest], None]) -> bool:
        """Change a node, if there is one. While that leaves it down, its pods are not ready."""
        api, before = self._api, self._api.truth.nodes.get(name)
        if not (before and api.edit("Node", name, change)):
            return False
        node = api.truth.nodes[name]
        if (node.down, node.silent) != (before.down, before.silent):
            self._unready.pop(name, None)
            if node.down:
                self._down.setdefault(name, api.clock.now() + _TOLERATION_TIME)
            else:
                self._down.pop(name, None)
            conditions = [{"type": "Ready", "status": str(not node.down)}]
            for pod in api.pods_on(name):
                if pod.phase == "Running":
                    api.edit("Pod", pod.key, lambda each: each["status"].update(conditions=conditions))
        return True

    def publish(self, name: str, pools: Sequence[DevicePool]) -> None:
        """Replace a node's resource slices. With no pools its drivers are gone, as during a restart."""
        self._publishing.pop(name, None)
        for each in self.slices.pop(name, ()):
            self._api.delete("ResourceSlice", each)
        if pools and (node := self._api.truth.nodes.get(name)):
            slices = resource_slices(pools, name, node.uid)
            self.slices[name] = [self._api.put(each)["metadata"]["name"] for each in slices]

    def sync_nodes(self) -> None:
        existing = {group: list(self._cloud.machines(group)) for group in self._group_ids}
        if existing != self.existing:
            self.existing = existing
            self._follow_machines()
        rows, revisions = self._api.truth.rows, self._api.truth.revisions
        for name, machine in self.machines.items():
            revision, known_as = revisions.get(rows.get(name, -1), 0), self._busy.get(name)
            if known_as is None or known_as[0] != revision:
                busy = any(not pod.is_daemon_or_mirror for pod in self._api.pods_on(name))
                self._busy[name] = revision, busy
                if known_as is None or known_as[1] != busy:
                    self._cloud.mark_busy(machine.id, busy)

    def _follow_machines(self) -> None:
        api = self._api
        machines = {machine.node_name: machine for group in self.existing.values() for machine in group}
        for name, known in list(self.machines.items()):
            if name not in machines or machines[name].id != known.id or machines[name].node is None:
                for pod in api.pods_on(name):
                    if not (pod.is_daemon_or_mirror or pod.deleted is not None):
                        self.casualties.append(pod)
                    api.delete("Pod", pod.key)
                self.publish(name, ())
                api.delete("Node", name)
                del self.machines[name]
                for table in (self._busy, self._unready, self._down):
                    table.pop(name, None)
        for name, machine in machines.items():
            if machine.node and name not in self.machines:
                self.machines[name] = machine
                self._register(node_manifest(name, machine.provider_id, machine.node), machine)

    def sync_pods(self, now: float) -> None:
        api, starting, ending = self._api, {}, {}
        for pod in list(api.unsettled.values()):
            node = api.truth.nodes.get(pod.node)
            if node and node.name in self._down and (pod.deleted is None or node.silent):
                continue  # a kubelet that is down starts no pod, and one that is silent ends none
            if pod.deleted is not None:
                if (end := min(pod.deleted, self._ending.get(pod.uid, now + self.shutdown_time))) <= now:
                    api.delete("Pod", pod.key)
                else:
                    ending[pod.uid] = end
            elif (start := self._starting.get(pod.uid, now + self.start_time)) > now:
                starting[pod.uid] = start
            elif pod.node in api.truth.nodes:
                manifest = api.objects["Pod"][pod.key]
                api.put(in_state(manifest, phase="Running", startTime=timestamp(now), conditions=_READY))
                if run_time := manifest["metadata"].get("annotations", {}).get(RUN_TIME):
                    heapq.heappush(self._finishing, (now + float(run_time), pod.key, pod.uid))
        self._starting, self._ending = starting, ending

    def pass_time(self, now: float) -> None:
        """Nodes turn ready, and pods finish. One that was evicted meanwhile has lost its work."""
        for name in [name for name, time in self._unready.items() if time <= now]:
            del self._unready[name]
            self._api.edit("Node", name, partial(set_condition, condition=READY, now=now))
        for name in [name for name, time in self._publishing.items() if time <= now]:
            self._start_drivers(self.machines[name])
        for name in [name for name, time in self._down.items() if time <= now]:
            self._down[name] = math.inf
            for each in self._api.pods_on(name):
                if not each.is_daemon_or_mirror:
                    self._api.terminate(each, each.traits.grace)
        while self._finishing and self._finishing[0][0] <= now:
            _, key, uid = heapq.heappop(self._finishing)
            if (pod := self._api.truth.pods.get(key)) and pod.uid == uid and pod.deleted is None:
                self._api.succeed(pod)

    def _register(self, node: Manifest, machine: MockMachine) -> None:
        wait, now = self.ready_time if self.turns_ready(machine) else math.inf, self._api.clock.now()
        if wait:
            set_condition(node, condition=NOT_READY, now=now)
            self._unready[machine.node_name] = now + wait
        self._api.put(node)
        if machine.driver_time:
            self._publishing[machine.node_name] = now + machine.driver_time
        else:
            self._start_drivers(machine)

    def _start_drivers(self, machine: MockMachine) -> None:
        self.publish(name := machine.node_name, self.devices_of(machine))
        group = next((each for each in self.group_slices if machine in self.existing[each]), "")
        for number, like in enumerate(self.group_slices.get(group, ())):
            own = replace(like, node_name=name, pool=replace(like.pool, name=f"{name}/{like.pool.name}"))
            key, spec = f"{name}-{number:03}", json.decode(json.encode(own))
            self._api.put({"kind": SLICE_KIND, "metadata": {"name": key}, "spec": spec})
            self.slices.setdefault(name, []).append(key)


def _declared_devices(machine: MockMachine) -> Sequence[DevicePool]:
    return machine.node.devices if machine.node else ()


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
