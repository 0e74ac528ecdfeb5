"""Karpenter with its KWOK provider, and the machines that KWOK only pretends to have."""

import json
import time
from contextlib import suppress

from nodegroups import Conflict
from nodegroups._clock import SystemClock
from nodegroups.kube import NotFound
from nodegroups.testing import GroupSpec, MemoryCloud
from nodegroups.testing._kubelets import MOCK_ANNOTATION
from tests.cluster.workloads import NODES
from tests.karpenter.objects import KWOK_CLASS, TYPE
from tests.offerings.scene import CAPACITY_TYPE, ZONE, requirement
from tests.real.controllers import documents, install

BINARY = "KARPENTER_BIN", "the binary of Karpenter with its KWOK provider"
DEFINITIONS = "KARPENTER_CRDS", "that release's folder kwok/charts/crds"
POOLS, CLAIMS = "/apis/karpenter.sh/v1/nodepools", "/apis/karpenter.sh/v1/nodeclaims"
STARTING = {"key": "example.com/starting", "effect": "NoSchedule"}
"""A startup taint, which `KwokCloud` lifts."""
_KWOK = "kwok://"
# What the KWOK provider takes off every type's capacity.
_RESERVED_MILLI, _RESERVED_MIB = 100, 10


def prepare(plane, definitions, kinds, boot_seconds):
    """Installs its kinds and node class. Returns the variables under which it buys `kinds` in zone-a."""
    files = sorted(definitions.glob("*.yaml"))
    install(plane.client, [each for file in files for each in documents(file, "CustomResourceDefinition")])
    version = f"{KWOK_CLASS['group']}/v1alpha1"
    node_class = {
        "apiVersion": version,
        "kind": KWOK_CLASS["kind"],
        "metadata": {"name": KWOK_CLASS["name"]},
        "spec": {"nodeRegistrationDelay": f"{boot_seconds}s"},
    }
    plane.client.post(f"/apis/{version}/kwoknodeclasses", node_class)
    (types := plane.folder / "instance-types.json").write_text(json.dumps(list(map(_instance_type, kinds))))
    return {
        "KUBECONFIG": str(plane.kubeconfig),
        "INSTANCE_TYPES_FILE_PATH": str(types),
        "LEADER_ELECTION_NAMESPACE": "kube-system",
        "METRICS_PORT": "0",
        "HEALTH_PROBE_PORT": "0",
    }


def _instance_type(kind):
    """All of its cores and memory are allocatable, as on a mock cloud's machine."""
    where = [requirement(ZONE, "In", "zone-a"), requirement(CAPACITY_TYPE, "In", "on-demand")]
    return {
        "name": kind.name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {
            "cpu": f"{kind.cpu * 1000 + _RESERVED_MILLI}m",
            "memory": f"{kind.memory_gib * 1024 + _RESERVED_MIB}Mi",
        },
        "offerings": [{"Price": kind.price, "Requirements": where}],
    }


class KwokCloud(MemoryCloud):
    """A cloud in memory that has a machine for each Node that Karpenter has made, in a group for each type.

    A node keeps the taint `STARTING` for `warm_up` seconds.
    """

    def __init__(self, api, kinds, warm_up):
        super().__init__(SystemClock())
        self.machine_types, self.foreign = kinds, []
        self._api, self._warm_up, self._first_seen = api, warm_up, {}

    def provider_id(self, group, member):
        return _KWOK + member.id if group.id in self.foreign else super().provider_id(group, member)

    def follow(self):
        """One round, for `kubelets_of`."""
        nodes = {
            node["metadata"]["name"]: node
            for node in self._api.items(NODES)
            if node["spec"]["providerID"].startswith(_KWOK)
        }
        with self.lock:
            for name in nodes.keys() - self._first_seen.keys():
                self._launch(name, nodes[name]["metadata"]["labels"][TYPE])
            alive = {member.id: group for group in self.foreign for member in self.group(group).staying()}
            for name in alive.keys() - nodes.keys():
                self.remove(alive[name], name)
        for name, node in nodes.items():
            with suppress(NotFound, Conflict):
                self._update(node, is_alive=name in alive)

    def _launch(self, name, type_name):
        if type_name not in self.foreign:
            kind = next(each for each in self.machine_types if each.name == type_name)
            shape = {"cpu": kind.cpu, "memory_gib": kind.memory_gib, "price": kind.price}
            self.foreign.append(type_name)
            self.add_group(GroupSpec(type_name, max_size=1000, machine_type=type_name, **shape))
        group = self.group(type_name)
        self.launch(group, name)
        group.target += 1
        self._first_seen[name] = time.monotonic()

    def _update(self, node, is_alive):
        """As its kubelet would, or the node controller once that has fallen silent."""
        meta, status, taints = node["metadata"], node["status"], node["spec"].get("taints", [])
        path, ready = f"{NODES}/{meta['name']}", "True" if is_alive else "Unknown"
        if MOCK_ANNOTATION not in meta["annotations"]:  # only now, or `Kubelets` would delete it
            self._api.patch(path, {"metadata": {"annotations": {MOCK_ANNOTATION: "true"}}})
        if [each["status"] for each in status.get("conditions", ())] != [ready]:
            changes = {"capacity": status["allocatable"], "conditions": [{"type": "Ready", "status": ready}]}
            self._api.patch(f"{path}/status", {"status": changes})
        elif STARTING in taints and time.monotonic() - self._first_seen[meta["name"]] >= self._warm_up:
            unchanged = {"resourceVersion": meta["resourceVersion"]}
            others = [taint for taint in taints if taint != STARTING]
            self._api.patch(path, {"metadata": unchanged, "spec": {"taints": others}})
