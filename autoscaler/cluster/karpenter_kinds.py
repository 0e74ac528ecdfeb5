"""The kinds that `--karpenter-node-pools` reads."""

from functools import partial
from operator import attrgetter

from autoscaler.cluster import karpenter
from autoscaler.cluster.karpenter import ClaimObject, Declaration, Resource
from autoscaler.cluster.kind import Kind

_kind = partial(Kind, optional=True, on_demand=True)
_UNREADABLE = Declaration(problem="it cannot be read")

KARPENTER_KINDS = (
    _kind(
        karpenter.NODE_POOL,
        f"/apis/{karpenter.API_VERSION}/nodepools",
        Resource,
        attrgetter("karpenter.pools"),
        karpenter.decode_pool,
        stand_in=lambda _: _UNREADABLE,
    ),
    _kind(
        karpenter.NODE_CLAIM,
        f"/apis/{karpenter.API_VERSION}/nodeclaims",
        ClaimObject,
        attrgetter("karpenter.claims"),
        karpenter.decode_claim,
    ),
    _kind(
        karpenter.NODE_OVERLAY,
        "/apis/karpenter.sh/v1alpha1/nodeoverlays",
        Resource,
        attrgetter("karpenter.overlays"),
        karpenter.decode_overlay,
        often_absent=True,
    ),
    _kind(
        karpenter.EC2_NODE_CLASS,
        f"/apis/{karpenter.EC2_API_VERSION}/ec2nodeclasses",
        Resource,
        attrgetter("karpenter.ec2_classes"),
        karpenter.decode_ec2_class,
        often_absent=True,
    ),
)
