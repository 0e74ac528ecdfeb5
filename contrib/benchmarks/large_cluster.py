"""A real API server filled with MachineSets, busy nodes and pods. Nothing schedules, and no machine boots."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from tests.cluster.workloads import APPS, HOST, NODES, PODS, ZONE, define, namespace, pod_template

GROUP, VERSION, NAMESPACE = "cluster.x-k8s.io", "v1beta2", "machines"
MACHINES, MACHINE_SETS = (
    f"/apis/{GROUP}/{VERSION}/namespaces/{NAMESPACE}/{plural}" for plural in ("machines", "machinesets")
)
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
PODS_PER_NODE, PENDING_PER_NODE, BURST_APPS = 30, 3, 50
LINUX = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}


class Shape(NamedTuple):
    cpu: int
    gib: int
    labels: dict
    taints: str = ""


BUSY = {
    f"c{cpu}m{gib}{zone}": Shape(cpu, gib, LINUX | {ZONE: zone})
    for cpu, gib in [(16, 32), (16, 64), (16, 128), (32, 64), (32, 128)]
    for zone in "abc"
}
PROBE = "probe"
"""The group, and the workload, by which a reaction is timed. One pod fills one node."""
SHAPES = BUSY | {PROBE: Shape(4, 16, LINUX | {PROBE: "yes"}, f"{PROBE}=only:NoSchedule")}


def in_parallel(function, items):
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(function, items))


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def owned_by(owner):
    known = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True} | known]


def pod_of(replica_set, name, **spec):
    template = replica_set["spec"]["template"]
    return {
        "metadata": template["metadata"] | {"name": name, "ownerReferences": owned_by(replica_set)},
        "spec": template["spec"] | spec,
    }


def cores(pod):
    cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    return int(cpu[:-1]) / 1000 if cpu.endswith("m") else int(cpu)


class LargeCluster:
    """Fifteen groups in three zones, whose nodes each have under half a core free."""

    def __init__(self, api, nodes):
        self.api = api
        scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
        define(api, GROUP, VERSION, "MachineSet", {"status": {}, "scale": scale})
        define(api, GROUP, VERSION, "Machine")
        namespace(api, NAMESPACE)
        self._apps = {
            cpu: [
                self._replica_set(f"app{cpu}-{number}", 100, f"{cpu * 33}m", "512Mi")
                for number in range(max(PODS_PER_NODE, nodes // 7))
            ]
            for cpu in (16, 32)
        }
        self.running = []
        for first, name in enumerate(BUSY):
            numbers = range(first, nodes, len(BUSY))
            machine_set = self._machine_set(name, len(numbers), 10 * nodes)
            in_parallel(self._add_node, [(machine_set, f"{name}-{number}") for number in numbers])
        self._machine_set(PROBE, 0, 100)
        only = {"nodeSelector": {PROBE: "yes"}, "tolerations": [{"key": PROBE, "operator": "Exists"}]}
        self.probe = self._replica_set(PROBE, 100, "3", "1Gi", **only)
        self.burst = self._burst(PENDING_PER_NODE * nodes // BURST_APPS)

    def sizes(self):
        return {each["metadata"]["name"]: each["spec"]["replicas"] for each in self.api.items(MACHINE_SETS)}

    def add_pending(self, pod):
        self.api.post(PODS, pod)
        tried = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        status = {"conditions": [tried | {"lastTransitionTime": now()}]}
        self.api.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": status})

    def restore(self, sizes, pods):
        in_parallel(lambda pod: self.api.delete(f"{PODS}/{pod['metadata']['name']}"), pods)
        for name, size in sizes.items():
            self.api.patch(f"{MACHINE_SETS}/{name}", {"spec": {"replicas": size}})

    def _machine_set(self, name, size, most):
        shape, selector = SHAPES[name], {"machineset": name}
        annotations = {
            f"{GROUP}/cluster-api-autoscaler-node-group-min-size": "0",
            f"{GROUP}/cluster-api-autoscaler-node-group-max-size": str(most),
            f"{CAPACITY}cpu": str(shape.cpu),
            f"{CAPACITY}memory": f"{shape.gib}Gi",
            f"{CAPACITY}labels": ",".join(map("=".join, shape.labels.items())),
        } | ({f"{CAPACITY}taints": shape.taints} if shape.taints else {})
        spec = {"replicas": size, "clusterName": "large", "selector": {"matchLabels": selector}}
        self.api.post(
            MACHINE_SETS,
            {
                "apiVersion": f"{GROUP}/{VERSION}",
                "kind": "MachineSet",
                "metadata": {"name": name, "annotations": annotations},
                "spec": spec | {"template": {"metadata": {"labels": selector}, "spec": {}}},
            },
        )
        return self.api.patch(f"{MACHINE_SETS}/{name}/status", {"status": {"replicas": size}})

    def _add_node(self, place):
        machine_set, name = place
        group, identity = machine_set["metadata"]["name"], {"providerID": f"large:///{name}"}
        shape, owned = SHAPES[group], {"ownerReferences": owned_by(machine_set)}
        machine = {
            "apiVersion": machine_set["apiVersion"],
            "kind": "Machine",
            "metadata": {"name": name, "labels": {"machineset": group}} | owned,
            "spec": {"clusterName": "large"} | identity,
            "status": {"phase": "Running", "nodeRef": {"kind": "Node", "name": name}},
        }
        self.api.post(MACHINES, machine)
        capacity = {"cpu": str(shape.cpu), "memory": f"{shape.gib}Gi", "pods": "110"}
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": now()}
        annotations = {f"{GROUP}/machine": name, f"{GROUP}/cluster-namespace": NAMESPACE}
        node = {
            "metadata": {"name": name, "labels": shape.labels | {HOST: name}, "annotations": annotations},
            "spec": identity,
            "status": {"capacity": capacity, "allocatable": capacity, "conditions": [ready]},
        }
        self.api.post(NODES, node)
        for number, app in enumerate(Random(name).sample(self._apps[shape.cpu], PODS_PER_NODE)):
            self.api.post(PODS, pod_of(app, f"{name}-{number}", nodeName=name))
            self.running.append(f"{name}-{number}")

    def _replica_set(self, name, replicas, cpu, memory, **spec):
        """Its pods have an environment, a port and a probe, as real ones do."""
        template = pod_template(name, cpu, memory, **spec)
        template["spec"]["containers"][0] |= {
            "env": [{"name": f"SETTING_{i}", "value": f"value-of-{name}-{i}"} for i in range(10)],
            "ports": [{"containerPort": 8080}],
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
        }
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        return self.api.post(f"{APPS}/replicasets", {"metadata": {"name": name}, "spec": spec})

    def _burst(self, replicas):
        """Pods that are not posted yet. A fifth spread over zones, and a tenth keep one to a node."""
        random, pods = Random(1), []
        for number in range(BURST_APPS):
            name, spec = f"burst-{number}", {}
            selector = {"labelSelector": {"matchLabels": {"app": name}}}
            if number % 5 == 0:
                rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
                spec["topologySpreadConstraints"] = [rule | selector]
            elif number % 10 == 1:
                apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST} | selector]}
                spec["affinity"] = {"podAntiAffinity": apart}
            cpu = random.choice(["500m", "1", "1", "2", "3"])
            memory = random.choice(["512Mi", "1Gi", "2Gi", "4Gi", "8Gi"])
            app = self._replica_set(name, replicas, cpu, memory, **spec)
            pods += (pod_of(app, f"{name}-{index}") for index in range(replicas))
        return pods
