"""A copy of the cluster, on which plans are played out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from autoscaler.cluster import keys
from autoscaler.cluster.devices.slices import decode_slice
from autoscaler.cluster.labels import renamed
from autoscaler.cluster.pods import Pod, Traits
from autoscaler.cluster.shapes import Shape
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.planning.model import Fleet, NodeState, Offering
from autoscaler.scheduling.packing import batches, settle_all
from autoscaler.scheduling.simulation import Simulation, TemplateNode
from nodegroups import Membership


class ClusterCopy:
    """The cluster as it will be once some commands are done.

    `upcoming` is by group: machines that have been asked for since, and are not there yet.
    """

    def __init__(self, snapshot: Snapshot, fleet: Fleet, upcoming: Mapping[str, int]) -> None:
        self.snapshot, self._before, self._upcoming = _copy(snapshot), fleet, upcoming
        self._members, self._states, self._prices = (
            dict(fleet.members),
            dict(fleet.states),
            dict(fleet.prices),
        )
        self._spot_nodes = set(fleet.spot_nodes)

    def add(self, offerings: Mapping[str, Offering], now: float = 0, *, may_go: bool = False) -> None:
        """Ready nodes, given by name. Unless they `may_go`, they opt out."""
        if not offerings:
            return
        sim = Simulation(self.snapshot, list({each.template_node: None for each in offerings.values()}))
        pods = {model: [*sim.daemons(model).landing, *_mirror_pods(model)] for model in sim.template_nodes}
        arriving = []
        for name, offering in offerings.items():
            model = offering.template_node
            labels = renamed(model.node, name)
            annotations = {} if may_go else {keys.SCALE_DOWN_DISABLED: "true"}
            self.snapshot.set_node(
                name,
                structs.replace(model.node, name=name, labels=labels, annotations=annotations, created=now),
            )
            self._publish(name, model)
            for pod in pods[model]:
                key = f"{pod.key} on {name}"
                arriving.append(structs.replace(pod, key=key, uid=key, node=name))
            self._members[name], self._states[name] = Membership(offering.group, name), NodeState.READY
            self._prices[name] = offering.price
            if offering.spot:
                self._spot_nodes.add(name)
        self._reallocate([], arriving)
        for pod in arriving:
            self.snapshot.set_pod(pod.key, pod)
        self.snapshot.settle()

    def remove(self, nodes: Collection[str], destinations: Mapping[str, str]) -> None:
        """Their pods go to their destinations. The rest end, or after a notice wait for room."""
        ending = [pod for name in nodes for pod in self.snapshot.pods_on(name)]
        moving = (pod for pod in ending if pod.key in destinations)
        self._reallocate(ending, [structs.replace(pod, node=destinations[pod.key]) for pod in moving])
        for name in nodes:
            for pod in self.snapshot.pods_on(name):
                successor = None
                if pod.key in destinations:
                    successor = structs.replace(pod, node=destinations[pod.key])
                elif name in self._before.notices and pod.needs_eviction and pod.traits.owner_kind:
                    successor = structs.replace(pod, node="", unschedulable=True)
                self.snapshot.set_pod(pod.key, successor)
            self.snapshot.set_node(name, None)
            del self._members[name], self._states[name]
            self._prices.pop(name, None)
        devices = self.snapshot.devices
        for key in [key for key, each in devices.slices.items() if each.spec.node_name in nodes]:
            devices.set_slice(key, None)
        self.snapshot.settle()

    def bind(self, pods: Iterable[str], nodes: Sequence[str]) -> list[Pod]:
        """Put each of these pending pods on the first of the nodes that it fits. Returns the rest."""
        snapshot = self.snapshot
        waiting = [snapshot.unbound[key] for key in pods if key in snapshot.unbound]
        if not (waiting and nodes):
            return waiting
        snapshot.settle()
        sim, rows = Simulation(snapshot), np.array([snapshot.rows[name] for name in nodes], np.int64)
        found = settle_all(batches(sim, waiting), rows)
        self.bind_to({pod.key: sim.node(row).name for pod, row in found})
        return [pod for pod in waiting if pod.key in snapshot.unbound]

    def bind_to(self, nodes: Mapping[str, str]) -> None:
        """Put pending pods on the nodes that are given for their keys, where they are known to fit."""
        unbound = self.snapshot.unbound
        placed = [structs.replace(unbound[k], node=name, unschedulable=False) for k, name in nodes.items()]
        self._reallocate([], placed)
        for pod in placed:
            self.snapshot.set_pod(pod.key, pod)

    def fleet(self) -> Fleet:
        before, groups = self._before, {}
        nodes: dict[str, list[str]] = {group_id: [] for group_id in before.groups}
        for name, member in self._members.items():
            if self._states[name] is not NodeState.DELETING:
                nodes[member.group_id].append(name)
        for group in before.groups.values():
            upcoming, own = self._upcoming.get(group.id, 0), nodes[group.id]
            target = group.target + upcoming + len(own) - len(group.nodes)
            if not (upcoming or own or group.nodes):  # a catalogue has thousands
                groups[group.id] = group
                continue
            groups[group.id] = replace(group, nodes=own, target=target, upcoming=group.upcoming + upcoming)
        return replace(
            before,
            groups=groups,
            members=self._members,
            notices={name: notice for name, notice in before.notices.items() if name in self._members},
            states=self._states,
            prices=self._prices,
            spot_nodes=frozenset(self._spot_nodes),
        )

    def _publish(self, name: str, model: TemplateNode) -> None:
        for number, spec in enumerate(model.slices):
            pool = structs.replace(spec.pool, name=f"{spec.pool.name} on {name}")
            own = decode_slice(structs.replace(spec, pool=pool, node_name=name))
            self.snapshot.devices.set_slice(f"{number:04} on {name}", own)

    def _reallocate(self, ending: Sequence[Pod], starting: Sequence[Pod]) -> None:
        """Free the devices of the first, and give the second theirs on the nodes that they name."""
        if not (self.snapshot.devices.slices and (ending or starting)):
            return
        self.snapshot.settle()
        devices = Simulation(self.snapshot).devices
        for pod in ending:
            devices.unplace(pod)
        for pod in sorted(starting, key=lambda pod: (-pod.shape.priority, devices.needs(pod).order)):
            if pod.node in self.snapshot.nodes:
                devices.place(pod, self.snapshot.rows[pod.node])
        self.snapshot.devices.claims = devices.as_claims()


def _mirror_pods(model: TemplateNode) -> Iterator[Pod]:
    for number, requests in enumerate(model.static_pods):
        shape, traits = Shape(requests=tuple(sorted(requests.items()))), Traits(mirror=True)
        yield Pod(key=f"kube-system/static-{number}", namespace="kube-system", shape=shape, traits=traits)


def _copy(snapshot: Snapshot) -> Snapshot:
    """What a `ClusterCopy` never changes is shared."""
    copy = Snapshot()
    copy.budgets, copy.namespaces, copy.config_maps = (
        snapshot.budgets,
        snapshot.namespaces,
        snapshot.config_maps,
    )
    copy.replicas, copy.storage, copy.admission = snapshot.replicas, snapshot.storage, snapshot.admission
    copy.deployments, copy.unread = snapshot.deployments, snapshot.unread
    copy.capacity_quotas = snapshot.capacity_quotas
    copy.provisioning_requests = snapshot.provisioning_requests
    copy.pod_templates, copy.buffers = snapshot.pod_templates, snapshot.buffers
    copy.scalables, copy.resource_quotas = snapshot.scalables, snapshot.resource_quotas
    copy.growing = snapshot.growing
    copy.pod_groups, copy.karpenter = snapshot.pod_groups, snapshot.karpenter
    copy.devices = snapshot.devices.copy()
    for name, device_class in snapshot.devices.classes.items():
        copy.set_device_class(name, device_class)
    for name, node in snapshot.nodes.items():
        copy.set_node(name, node)
    for key, daemon_set in snapshot.daemon_sets.items():
        copy.set_daemon_set(key, daemon_set)
    for key, pod in snapshot.pods.items():
        copy.set_pod(key, pod)
    copy.settle()
    return copy
