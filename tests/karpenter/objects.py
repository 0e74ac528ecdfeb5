"""Karpenter's objects, and a cluster in memory that it has left to us."""

from tests.builders import World, group, node
from tests.offerings.scene import CAPACITY_TYPE, ZONE, requirement

POOL = "karpenter.sh/nodepool"
TYPE = "node.kubernetes.io/instance-type"
FINALIZER = "karpenter.sh/termination"
ON_DEMAND = requirement(CAPACITY_TYPE, "In", "on-demand")
KWOK_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
EC2_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}


def node_pool(*requirements, name="general", pattern="web", metadata=(), template=(), **spec):
    """In one zone. `template` has fields of `spec.template.spec`."""
    node_spec = {
        "nodeClassRef": KWOK_CLASS,
        "requirements": [requirement(ZONE, "In", "zone-a"), *requirements],
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name, "annotations": {"nodegroups/pattern": pattern} if pattern else {}},
        "spec": {"template": {"metadata": dict(metadata), "spec": node_spec | dict(template)}, **spec},
    }


def overlay(*requirements, name="overlay", **spec):
    head = {"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}}
    return head | {"spec": {"requirements": list(requirements), **spec}}


def node_claim(name, provider_id=None, *, labels=(), conditions=(), **spec):
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {
            "name": name,
            "labels": {POOL: "general", ZONE: "zone-a", CAPACITY_TYPE: "on-demand", **dict(labels)},
            "finalizers": [FINALIZER],
        },
        "spec": {"nodeClassRef": KWOK_CLASS, **spec},
        "status": {"providerID": provider_id or f"memory:///{name}", "conditions": list(conditions)},
    }


def theirs(name, *pods, claim=(), **changes):
    """A node that Karpenter made, with its NodeClaim."""
    return [node(name, *pods, group="karpenter", **changes), node_claim(name, **dict(claim))]


def world(*things, pattern=None, **flags):
    """Karpenter's machines cost what the cheapest of their size does."""
    made = group("karpenter", machine_type="general-4", price=0.204, labels={POOL: "general"})
    flags = {"karpenter_node_pools": True, "expander": ("price",), "scan_interval": 30} | flags
    result = World(pattern or group("web", max_size=0), made, *things, **flags)
    result.cloud.foreign = ["karpenter"]
    return result
