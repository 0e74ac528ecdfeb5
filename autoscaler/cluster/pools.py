"""Guesses a cluster's groups from the labels that clouds and installers put on its nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction

from autoscaler.cluster import keys
from autoscaler.cluster.labels import of_node
from autoscaler.cluster.managers import manager_of
from autoscaler.cluster.nodes import Node
from autoscaler.cluster.resources import CPU, GIB, MEMORY, Amounts
from nodegroups import NodeTemplate

POOL_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "magnum.openstack.org/nodegroup",
    "hypershift.openshift.io/nodePool",
    "worker.gardener.cloud/pool",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    "ibm-cloud.kubernetes.io/worker-pool-name",
    "hcloud/node-group",
    "nodepool",
)
_CONTROL_PLANE = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_AKS_SYSTEM_NODES = 2


@dataclass(frozen=True)
class InferredGroup:
    """Nodes that their labels suggest are one group."""

    id: str
    """Its pool's name; `POOL/TYPE` where a pool has several types of machine."""
    pool: str
    label: str
    """The one that names its pool. Empty if it was told by its type of machine alone."""
    nodes: Sequence[Node]

    @property
    def least(self) -> int:
        """How many of its nodes the cloud keeps in any case."""
        is_system = self.nodes[0].labels.get("kubernetes.azure.com/mode") == "system"
        return min(len(self.nodes), _AKS_SYSTEM_NODES) if is_system else 0

    def is_named(self, pattern: str) -> bool:
        return pattern == self.pool or fnmatchcase(self.id, pattern)

    def template(self) -> NodeTemplate:
        """The size of its newest ready node, with the labels that all of its nodes share."""
        newest = max(self.nodes, key=lambda node: (node.ready, node.created, node.name))
        shared = set.intersection(*(set(node.labels.items()) for node in self.nodes))
        own = of_node(newest) - {self.label}
        return NodeTemplate(
            capacity=_exact(newest.capacity),
            allocatable=_exact(newest.allocatable),
            labels={key: value for key, value in sorted(shared) if key not in own},
            zones=sorted({node.labels[keys.ZONE] for node in self.nodes if keys.ZONE in node.labels}),
            spot=newest.is_spot,
        )


def infer_pools(nodes: Iterable[Node]) -> list[InferredGroup]:
    """Control planes and virtual nodes are left out. So are nodes with no pool label, unless none has one."""
    workers = [node for node in nodes if _CONTROL_PLANE.isdisjoint(node.labels) and not node.is_virtual]
    found: dict[tuple[str, str], list[Node]] = defaultdict(list)
    labels = {}
    for node in workers:
        if label := next((key for key in POOL_LABELS if node.labels.get(key)), ""):
            found[node.labels[label], _machine(node)].append(node)
            labels[node.labels[label]] = label
    for node in () if found else workers:
        found[_machine(node), ""].append(node)
    types = Counter(pool for pool, _ in found)
    return [
        InferredGroup(pool if types[pool] == 1 else f"{pool}/{machine}", pool, labels.get(pool, ""), members)
        for (pool, machine), members in sorted(found.items())
    ]


def pools_of_no_other_manager(nodes: Iterable[Node]) -> list[InferredGroup]:
    """Beside another autoscaler's nodes, those with no pool label are taken to be scaled by nobody."""
    machines = [node for node in nodes if not node.is_virtual]
    rest = [node for node in machines if not manager_of(node)]
    return [group for group in infer_pools(rest) if group.label or len(rest) == len(machines)]


def _machine(node: Node) -> str:
    size = f"{node.capacity.get(CPU, 0) / 1000:g}cpu-{round(node.capacity.get(MEMORY, 0) / GIB)}gib"
    return (node.labels.get(keys.INSTANCE_TYPE) or size) + ("-spot" if node.is_spot else "")


def _exact(amounts: Amounts) -> dict[str, Fraction]:
    return {name: Fraction(amount, 1000 if name == CPU else 1) for name, amount in amounts.items()}
