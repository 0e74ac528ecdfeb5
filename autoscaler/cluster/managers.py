"""Tells by a node's labels and name who else adds and removes it."""

from autoscaler.cluster.nodes import Node

KARPENTER = "Karpenter"
_KARPENTER_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
# EKS Auto Mode runs a Karpenter that cannot be stopped, so its nodes have those labels too.
_BY_COMPUTE_TYPE = {"fargate": "AWS Fargate", "auto": "EKS Auto Mode"}


def manager_of(node: Node) -> str:
    """For a node that is in no group of ours. Empty if nothing tells."""
    if service := _BY_COMPUTE_TYPE.get(node.labels.get("eks.amazonaws.com/compute-type", "")):
        return service
    if node.name.startswith("gk3-") and "cloud.google.com/gke-nodepool" in node.labels:
        return "GKE Autopilot"
    return KARPENTER if any(map(node.labels.get, _KARPENTER_LABELS)) else ""
