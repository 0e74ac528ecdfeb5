"""Time and memory of one plan, on a small cluster and on one ten times its size.

Usage: python contrib/benchmarks/planner.py [--nodes=5000] [CASE...]

Each figure is one observation and one plan, with no API server. Time is processor time, the less of two
runs; memory is the peak that the plan allocates, measured in a third because tracing slows it. It exits with
1 if a case takes 5 s or more, or if the larger cluster costs more than 15 times as much. The cases of
devices and gangs have a fifth of the nodes, and must take under 3 s.
"""

import argparse
import gc
import math
import sys
import time
import tracemalloc
import uuid
from dataclasses import dataclass, replace
from random import Random

from autoscaler.cluster.keys import HOSTNAME, ZONE
from autoscaler.cluster.kinds import load
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.gate import Gate
from autoscaler.control.observer import Observer
from autoscaler.planning.disruption import ConsolidationMemory
from autoscaler.planning.model import Memory, Situation
from autoscaler.planning.planner import make_plan
from autoscaler.planning.settings import Settings
from autoscaler.sandbox import manifests
from autoscaler.sandbox.kubelets import node_manifest
from nodegroups.testing import GroupSpec, MemoryCloud, VirtualClock

MOST_GROWTH = 15
PODS_PER_NODE, PODS_PER_APP, PENDING_PER_NODE = 30, 100, 6
SHAPES = [(16, 32), (16, 64), (16, 128), (32, 64), (32, 128)]
DRIVER, DEVICES_PER_NODE, PRODUCTS = "gpu.example.com", 8, {"a100": 40, "h100": 80}
ATTRIBUTE = f'device.attributes["{DRIVER}"]'
SELECTORS = [
    [],
    [f'{ATTRIBUTE}.productName == "h100"'],
    [f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'],
]
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


@dataclass(frozen=True)
class Case:
    burst: bool = False
    underused: bool = False
    expander: str = "least-waste"
    consolidate: bool = False
    own_labels: bool = False
    sizes: float = 0
    """Distinct sizes of pending pods, for each node."""
    groups: int = 15
    budgets: float = 0
    """For each node."""
    gangs: float = 0
    """Likewise."""
    claims: float = 0
    """Pending ones, for each node. If there are any, each node has 8 devices."""
    share: float = 1
    """Of `--nodes`."""
    most_seconds: float = 5


BATCH = {"share": 0.2, "most_seconds": 3}
CASES = {
    "idle": Case(),
    "burst": Case(burst=True),
    "burst-price": Case(burst=True, expander="price"),
    "scale-down": Case(underused=True),
    "consolidation": Case(underused=True, consolidate=True),
    "own-labels": Case(burst=True, own_labels=True),
    "many-sizes": Case(burst=True, sizes=2),
    "many-sizes-price": Case(burst=True, sizes=2, expander="price"),
    "many-groups": Case(burst=True, groups=500),
    "many-groups-price": Case(burst=True, groups=500, expander="price"),
    "devices": Case(claims=2, **BATCH),
    "devices-price": Case(claims=2, expander="price", **BATCH),
    "gangs": Case(gangs=0.2, **BATCH),
    "gangs-price": Case(gangs=0.2, expander="price", **BATCH),
    "many-budgets": Case(underused=True, budgets=0.4),
    "all-consolidation": Case(underused=True, consolidate=True, own_labels=True, groups=500, budgets=0.4),
}


class Cluster:
    def __init__(self, case, nodes):
        self.case, self.random = case, Random(1)
        self.snapshot, self.clock = Snapshot(), VirtualClock()
        self.cloud = MemoryCloud(self.clock)
        self.apps = max(PODS_PER_NODE, nodes * PODS_PER_NODE // PODS_PER_APP // 2)
        for number in range(case.groups):
            self.add_group(number, len(range(number, nodes, case.groups)))
        for app in range(round(nodes * case.budgets)):
            budget = manifests.budget(f"app{16 << app % 2}-{app // 2}")
            load(self.snapshot, budget | {"status": {"disruptionsAllowed": PODS_PER_APP}})
        if case.burst:
            self.add_burst(nodes)
        if case.claims:
            self.add_claims(round(nodes * case.claims))
        for number in range(round(nodes * case.gangs)):
            self.add_gang(number)
        self.snapshot.settle()
        self.provider = self.cloud.open()
        self.provider.refresh()

    def add_group(self, number, size):
        cpu, gib = SHAPES[number // 3 % len(SHAPES)]
        gib += 4 * (number // 15)
        price = cpu * 0.032 + gib * 0.004
        shape = {"cpu": cpu, "memory_gib": gib, "zone": "abc"[number % 3], "price": price}
        group = self.cloud.add_group(GroupSpec(f"g{number}", size=size, max_size=100_000, **shape))
        for machine in self.cloud.machines(group):
            load(self.snapshot, node_manifest(machine.node_name, machine.provider_id, machine.node))
            pods = PODS_PER_NODE
            if self.case.claims:
                pods = 10
                self.add_devices(machine.node_name, list(PRODUCTS)[number // 3 % 2])
            if self.case.underused:  # half are a quarter full, and the rest leave room for them
                pods = 7 if len(self.snapshot.nodes) % 2 else 20
            for app in self.random.sample(range(self.apps), pods):
                template = manifests.pod_template(f"app{cpu}-{app}", f"{cpu * 33}m", "512Mi")
                template["spec"]["nodeName"] = machine.node_name
                self.add_pod(template, {"phase": "Running"})

    def add_burst(self, nodes):
        """A fifth of the workloads spread over zones, and a tenth keep one pod to a node."""
        apps = round(nodes * self.case.sizes) or 50
        for app in range(apps):
            cpu, mib = self.random.choice([500, 1000, 1000, 2000, 3000]), 512 << self.random.randrange(5)
            template = manifests.pod_template(f"burst-{app}", f"{cpu}m", f"{mib + app}Mi")
            selector = {"labelSelector": {"matchLabels": template["metadata"]["labels"]}}
            if app % 5 == 0:
                rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
                template["spec"]["topologySpreadConstraints"] = [rule | selector]
            elif app % 10 == 1:
                terms = [{"topologyKey": HOSTNAME} | selector]
                apart = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
                template["spec"]["affinity"] = {"podAntiAffinity": apart}
            for _ in range(nodes * PENDING_PER_NODE // apps):
                self.add_pod(template, UNSCHEDULABLE)

    def add_devices(self, node, product):
        """Each has its own UUID. Six to eight are in use, by a pod each."""

        def device(index):
            own = {"uuid": str(uuid.UUID(int=self.random.getrandbits(128))), "productName": product}
            attributes = {name: {"string": value} for name, value in own.items()} | {"index": {"int": index}}
            memory = {"memory": {"value": f"{PRODUCTS[product]}Gi"}}
            return {"name": f"gpu-{index}", "attributes": attributes, "capacity": memory}

        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        devices = list(map(device, range(DEVICES_PER_NODE)))
        self.add_dra(
            "ResourceSlice", node, {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}
        )
        here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        for each in self.random.sample(devices, self.random.randint(6, 8)):
            results = [{"request": "gpu", "driver": DRIVER, "pool": node, "device": each["name"]}]
            allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [here]}}
            self.add_claimant("serve", claim_spec(1, []), "500m", node, allocation)

    def add_claims(self, claims):
        """Of 24 workloads, which ask for 1, 2, 4 or 8 devices. Two in three select them."""
        selector = {"cel": {"expression": f'device.driver == "{DRIVER}"'}}
        self.add_dra("DeviceClass", "gpu", {"selectors": [selector]})
        specs = {"serve": (claim_spec(1, []), "500m")}
        for app in range(24):
            specs[f"train-{app}"] = (
                claim_spec(1 << app % 4, SELECTORS[app % 3]),
                f"{(1 + app // 12 << app % 4) * 750}m",
            )
        for name, (spec, _) in specs.items():
            self.add_dra("ResourceClaimTemplate", name, {"spec": spec}, namespace="default")
        for number in range(claims):
            self.add_claimant(app := f"train-{number % 24}", *specs[app])

    def add_claimant(self, app, spec, cpu, node="", allocation=None):
        """A pod, and the claim that was made for it from its app's template."""
        name, template = f"{app}-{len(self.snapshot.pods)}", manifests.pod_template(app, cpu, "2Gi")
        template["spec"] |= {
            "nodeName": node,
            "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": app}],
        }
        made = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}
        self.add_pod(template, ({"phase": "Running"} if node else UNSCHEDULABLE) | made)
        reserved = [{"resource": "pods", "name": name, "uid": name}]
        status = {"allocation": allocation, "reservedFor": reserved} if node else {}
        owners = [{"kind": "Pod", "name": name, "uid": name, "controller": True}]
        self.add_dra("ResourceClaim", name, spec, status, namespace="default", ownerReferences=owners)

    def add_dra(self, kind, name, spec, status=None, **metadata):
        head = {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name, **metadata}}
        load(self.snapshot, head | {"spec": spec, "status": status or {}})

    def add_gang(self, number):
        """Half have a launcher, a quarter keep to one zone, and one in ten has a member that fits nowhere."""
        name, workers = f"gang-{number}", self.random.randrange(2, 7)
        sizes = [(self.random.choice([4, 7, 15]), 1024 + number)] * workers
        sizes += [(64, 512)] if number % 10 == 9 else [(1, 512)] * (number % 2)
        spec = {"schedulingPolicy": {"gang": {"minCount": len(sizes)}}}
        if number % 4 == 0:
            spec["schedulingConstraints"] = {"topology": [{"key": ZONE}]}
        head = {"apiVersion": "scheduling.k8s.io/v1alpha2", "kind": "PodGroup"}
        load(self.snapshot, head | {"metadata": {"name": name, "namespace": "default"}, "spec": spec})
        for cpu, mib in sizes:
            template = manifests.pod_template(name, str(cpu), f"{mib}Mi")
            template["spec"]["schedulingGroup"] = {"podGroupName": name}
            self.add_pod(template, UNSCHEDULABLE)

    def add_pod(self, template, status):
        labels = template["metadata"]["labels"]
        app = labels["app"]
        name = f"{app}-{len(self.snapshot.pods)}"
        self.snapshot.replicas["ReplicaSet"][f"default/{app}"] = PODS_PER_APP
        metadata = {
            "name": name,
            "namespace": "default",
            "uid": name,
            "labels": labels | ({"statefulset.kubernetes.io/pod-name": name} if self.case.own_labels else {}),
            "ownerReferences": [{"kind": "ReplicaSet", "name": app, "controller": True}],
        }
        load(self.snapshot, {"kind": "Pod", "metadata": metadata, "spec": template["spec"], "status": status})

    def settings(self):
        usual = Settings()
        return replace(
            usual,
            groups=replace(usual.groups, scale_down_unneeded_time=0),
            scale_up=replace(usual.scale_up, expander=(self.case.expander,)),
            balance=replace(usual.balance, balance_similar_node_groups=True),
            consolidation=replace(usual.consolidation, consolidation_enabled=self.case.consolidate),
        )

    def plan(self):
        settings, now = self.settings(), self.clock.now()
        fleet = Observer(Gate(self.provider), self.snapshot, lambda _: None).observe(settings, now)
        situation = Situation(
            snapshot=self.snapshot,
            fleet=fleet,
            memory=Memory(),
            settings=settings,
            now=now,
            random=Random(0),
            work_limit=processor_time,
        )
        return make_plan(situation)


def claim_spec(count, expressions):
    selectors = [{"cel": {"expression": each}} for each in expressions]
    request = {"deviceClassName": "gpu", "count": count, "selectors": selectors}
    return {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}


def processor_time(seconds):
    deadline = time.process_time() + seconds
    return lambda: time.process_time() > deadline


def measure(case, nodes):
    cluster = Cluster(case, nodes)
    gc.collect()
    seconds = math.inf
    for _ in range(2):
        began = time.process_time()
        plan = cluster.plan()
        seconds = min(seconds, time.process_time() - began)
    tracemalloc.start()
    cluster.plan()
    mib = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return seconds, mib, plan


def outcome(plan):
    proposal = plan.memory.recall(ConsolidationMemory).proposal
    reasons = (*plan.pending.values(), *plan.kept.values())
    counts = {
        "bought": sum(grow.nodes for grow in plan.grow),
        "unneeded": len(plan.memory.unneeded_since),
        "to consolidate": len(proposal.nodes) if proposal else 0,
        "left to the next plan": sum(reason.code == "work-limit-reached" for reason in reasons),
        "not simulated": sum(reason.code == "not-simulated" for reason in reasons),
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000, help="of the larger cluster")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    arguments = parser.parse_args()
    print(f"{'case':<19}{'seconds':>8}{'x small':>9}{'MiB':>7}{'x small':>9}  outcome")
    missed = False
    for name in arguments.cases or CASES:
        case = CASES[name]
        nodes = round(arguments.nodes * case.share)
        small_seconds, small_mib, _ = measure(case, nodes // 10)
        seconds, mib, plan = measure(case, nodes)
        slower, larger = seconds / small_seconds, mib / small_mib
        print(f"{name:<19}{seconds:8.2f}{slower:9.1f}{mib:7.0f}{larger:9.1f}  {outcome(plan)}", flush=True)
        missed |= seconds >= case.most_seconds or max(slower, larger) > MOST_GROWTH
    sys.exit(missed)


if __name__ == "__main__":
    main()
