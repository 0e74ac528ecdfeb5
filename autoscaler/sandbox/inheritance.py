"""A dump as the starting state: its nodes become machines of the in-memory cloud."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from autoscaler.cluster import dumps, keys
from autoscaler.cluster.deployments import deployment_key, rollout_fields
from autoscaler.cluster.managers import manager_of
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.pools import InferredGroup, infer_pools, pools_of_no_other_manager
from autoscaler.cluster.scalables import Reference
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.device_pools import SLICE_KIND, Slices, anonymous, devices_of, identifiers, published
from autoscaler.control.ports import Manifest
from autoscaler.sandbox import manifests
from autoscaler.sandbox.api import Owner, key_of, owner_of
from autoscaler.sandbox.checks import check
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import Clock, NodeTemplate, Taint
from nodegroups.testing import GroupSpec, MemoryCloud

NAMESPACE = "kube-system"


class Inheritance:
    """A dump that a simulation starts from, with the groups that its nodes seem to form."""

    def __init__(self, dump: Sequence[dumps.Manifest], named: Sequence[str] = ()) -> None:
        """Another autoscaler's nodes form groups only if a pattern names them, or if no others do."""
        snapshot = Snapshot()
        self.unreadable: list[str] = []
        """A warning for each stored object that is left out."""
        self.kinds = dumps.load_manifests(snapshot, dump, NAMESPACE, self.unreadable)
        if self.unreadable:  # a stand-in has no manifest for the simulated API server to hold
            dump, snapshot = list(filter(_is_readable, dump)), Snapshot()
            dumps.load_manifests(snapshot, dump, NAMESPACE)
        nodes = snapshot.nodes.values()
        ours = [pool for found in pools_of_no_other_manager(nodes) for pool in _by_zone(found)]
        theirs = [pool for found in infer_pools(filter(manager_of, nodes)) for pool in _by_zone(found)]
        taken = [pool for pool in theirs if not ours or any(pool.is_named(each) for each in named)]
        self.pools = {pool.id: pool for pool in sorted([*ours, *taken], key=lambda pool: pool.id)}
        self.taken_over = Counter(manager_of(node) for pool in taken for node in pool.nodes)
        self.left_alone = (
            Counter(manager_of(node) for pool in theirs for node in pool.nodes) - self.taken_over
        )
        """Both count nodes by their manager."""
        self.unmanaged = len(snapshot.nodes) - sum(len(pool.nodes) for pool in self.pools.values())
        self.pods = len(snapshot.pods)
        gangs = set(filter(None, map(snapshot.pod_groups.gang_of, snapshot.pods.values())))
        self.missing_gangs = sorted(each for each in gangs if not snapshot.pod_groups.find(each))
        self.has_claims = bool(snapshot.with_devices)
        self._slices = {name: own for name, pool in self.pools.items() if (own := _slices(pool, snapshot))}
        births = [node.created for node in snapshot.nodes.values()] + [
            pod.created for pod in snapshot.pods.values()
        ]
        self.newest = max(births, default=0)
        self._objects: dict[Owner, Manifest] = {}
        for each in dump:
            if each.watched_as and (each.kind != "ConfigMap" or each.namespace == NAMESPACE):
                check(each)
                manifest = each.as_dict() | {"kind": each.kind}
                if (
                    each.kind in snapshot.replicas
                ):  # its pods are taken as they are, not as it would make them
                    manifest["spec"] = {"replicas": snapshot.replicas[each.kind][key_of(manifest)]}
                if each.kind != "Pod" or f"{each.namespace}/{each.name}" in snapshot.pods:
                    self._objects[each.watched_as.name, key_of(manifest)] = manifest
        self._revived: dict[Owner, dict[str, Manifest]] = defaultdict(dict)
        self.deployments: dict[str, Manifest] = {}
        """By `namespace/name`, each one, or else the ReplicaSet that stands for it."""
        stored = [each for each in dump if each.kind == "Deployment" and each.built_in]
        for each in stored:
            check(each)
        self._rollouts = {f"{each.namespace}/{each.name}": rollout_fields(each.as_dict()) for each in stored}
        self._find_controllers(snapshot)
        self._scalables = self._find_scalables(dump, snapshot)

    def non_pods(self) -> list[Manifest]:
        return [manifest for (kind, _), manifest in self._objects.items() if kind != "Pod"]

    def cloud(self, clock: Clock) -> MemoryCloud:
        return _Cloud(clock, {name: _template(pool) for name, pool in self.pools.items()})

    def hand_over(self, sandbox: Sandbox) -> None:
        """The sandbox has the cloud from `cloud`, with an empty group for each pool."""
        cloud, objects = sandbox.cloud, dict(self._objects)
        assert isinstance(cloud, _Cloud)
        for name, pool in self.pools.items():
            group = cloud.group(name)
            for node in pool.nodes:
                cloud.launch(group, node.name)
                group.members[-1].created = group.members[-1].boots_at = node.created
                group.target += 1
            for machine in cloud.machines(name):
                sandbox.kubelets.machines[machine.node_name] = machine
                manifest = objects["Node", machine.node_name]
                spec = manifest.get("spec", {}) | {"providerID": machine.provider_id}
                objects["Node", machine.node_name] = manifest | {"spec": spec}
        for (kind, key), manifest in objects.items():
            sandbox.api.put(manifest)
            if kind == SLICE_KIND and (node_name := manifest["spec"].get("nodeName")):
                sandbox.kubelets.slices.setdefault(node_name, []).append(key)
        sandbox.kubelets.group_slices.update(self._slices)
        sandbox.api.unsimulated.update(self._scalables)
        sandbox.controllers.revived.update(self._revived)

    def _find_controllers(self, snapshot: Snapshot) -> None:
        """A ReplicaSet makes copies of its newest pod. Others' pods come back by name, with their claims."""
        replicas: dict[Owner, list[Pod]] = defaultdict(list)
        for pod in snapshot.pods.values():
            if pod.traits.owner_kind == "ReplicaSet" and pod.deleted is None:
                replicas[owner_of(pod)].append(pod)
            elif pod.traits.owner_kind and not pod.is_daemon_or_mirror and pod.deleted is None:
                self._revived[owner_of(pod)][pod.key] = self._unborn(pod)
        for owner, pods in sorted(replicas.items(), key=lambda item: len(item[1])):
            pod = max(pods, key=lambda pod: pod.created)
            name = pod.traits.owner_name
            self._objects[owner] = manifests.replica_set(name, len(pods), self._unborn(pod), pod.namespace)
            deployment = name.removesuffix(f"-{pod.labels.get('pod-template-hash')}")
            key, manifest = f"{pod.namespace}/{deployment}", self._objects[owner]
            # In mid-rollout it has several, and only the one with the most pods is simulated as its own.
            if key == deployment_key(pod):
                spec = manifest["spec"] | self._rollouts.get(key, {})
                manifest = manifests.deployment(deployment, namespace=pod.namespace, **spec)
                self._objects["Deployment", key] = manifest
            self.deployments[key] = manifest

    def _find_scalables(
        self, dump: Sequence[dumps.Manifest], snapshot: Snapshot
    ) -> dict[Reference, Manifest]:
        """The workloads that buffers name, but for those whose controller is simulated."""
        named, found = {each.scalable for each in snapshot.buffers.values()}, {}
        for each in dump if named else ():
            reference = Reference(each.api_group, each.kind, f"{each.namespace}/{each.name}")
            simulated = self._objects.get((reference.kind, reference.key), {}).get("spec", {})
            if reference in named and "template" not in simulated:
                found[reference] = each.as_dict()
        return found

    def _unborn(self, pod: Pod) -> Manifest:
        manifest = self._objects["Pod", pod.key]
        kept = manifest["metadata"].keys() & {"name", "namespace", "labels", "annotations", "ownerReferences"}
        metadata = {key: manifest["metadata"][key] for key in kept}
        return {"kind": "Pod", "metadata": metadata, "spec": manifest.get("spec", {}) | {"nodeName": ""}}


class _Cloud(MemoryCloud):
    """An in-memory cloud whose new nodes look like those of the dump."""

    def __init__(self, clock: Clock, templates: Mapping[str, NodeTemplate]) -> None:
        super().__init__(clock)
        self._templates = templates

    def node(self, spec: GroupSpec) -> NodeTemplate:
        return self._templates.get(spec.name) or super().node(spec)

    def member_id(self, group: object, serial: int) -> str:
        return f"simulated-{serial}"  # no name that the dump could have too


def _is_readable(manifest: dumps.Manifest) -> bool:
    warnings: list[str] = []
    dumps.load_manifests(Snapshot(), [manifest], NAMESPACE, warnings)
    return not warnings


def _by_zone(pool: InferredGroup) -> list[InferredGroup]:
    zones = defaultdict(list)
    for node in pool.nodes:
        zones[node.labels.get(keys.ZONE, "")].append(node)
    if len(zones) == 1:
        return [pool]
    return [InferredGroup(f"{pool.id}/{zone}", pool.pool, pool.label, zones[zone]) for zone in sorted(zones)]


def _slices(pool: InferredGroup, snapshot: Snapshot) -> Slices:
    """Those of the newest of its nodes that publish the most devices, without their UUIDs."""
    newest_first = sorted(pool.nodes, key=lambda node: (node.created, node.name), reverse=True)
    by_driver = (published(snapshot.devices.slices_on(node.name)) for node in newest_first)
    each_node = (tuple(itertools.chain(*each.values())) for each in by_driver)
    slices = max(each_node, key=lambda each: len(devices_of(each)))
    return anonymous(slices, identifiers(slices))


def _template(pool: InferredGroup) -> NodeTemplate:
    """With the taints that all of its nodes have, but for those that Kubernetes puts on ailing ones."""
    shared = frozenset.intersection(*(node.taints for node in pool.nodes))
    taints = [Taint(t.key, t.value, t.effect) for t in shared if not t.key.startswith("node.kubernetes.io/")]
    fields: dict[str, Any] = {**vars(pool.template()), "taints": sorted(taints, key=str)}
    return NodeTemplate(**fields)
