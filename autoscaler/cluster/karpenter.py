"""Karpenter's objects as we keep them. What a NodePool means is in `planning.settings.node_pool`."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from autoscaler.cluster import wire

NODE_POOL, NODE_OVERLAY, NODE_CLAIM, EC2_NODE_CLASS = "NodePool", "NodeOverlay", "NodeClaim", "EC2NodeClass"
API_VERSION = "karpenter.sh/v1"
EC2_API_VERSION = "karpenter.k8s.aws/v1"

POOL_LABEL = "karpenter.sh/nodepool"
UNREGISTERED_TAINT = "karpenter.sh/unregistered"
CLASS_ANNOTATION = "nodegroups/node-class"
"""On a NodeClaim, the `class_digest` of its node class when we adopted it."""
PATTERN_ANNOTATION = "nodegroups/pattern"
"""On a NodePool, the groups that stand in for its node class, with commas between them."""

_OF_THE_MACHINE = re.compile(
    r"""karpenter\.(sh|k8s\.[^/]*|azure\.com|kwok\.sh)/.* | nodegroups/instance-.*
      | (beta\.)?kubernetes\.io/(arch|os|hostname) | (node|beta)\.kubernetes\.io/(instance-type|windows-build)
      | (topology|failure-domain)\.[^/]*/(region|zone|zone-id)""",
    re.VERBOSE,
)


def is_well_known(key: str) -> bool:
    """Whether a machine has this label or lacks it. A pool can ask for a value, but cannot give it one."""
    return _OF_THE_MACHINE.fullmatch(key) is not None


def class_digest(node_class: Mapping[str, Any]) -> str:
    """Of the fields that reach a machine as they are. What the others select, the provider compares."""
    own = {k: v for k, v in node_class["spec"].items() if not k.endswith(("SelectorTerms", "amiFamily"))}
    return "v1-" + hashlib.sha256(json.dumps(own, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Resource(wire.Object):
    """A custom resource, decoded no further than its parts, so that a strange field can be named later."""

    api_version: str = ""
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: dict[str, Any] = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class Declaration:
    """What a user wrote in a NodePool or a NodeOverlay."""

    spec: Mapping[str, Any] = field(default_factory=dict)
    pattern: str = ""
    problem: str = ""
    """Why it cannot be used, whatever its spec."""


class _ClassReference(wire.Wire):
    """The node class that a NodeClaim was made from."""

    kind: str = ""
    name: str = ""


class _ClaimSpec(wire.Wire):
    taints: frozenset[wire.Taint] = frozenset()
    startup_taints: frozenset[wire.Taint] = frozenset()
    node_class_ref: _ClassReference = msgspec.field(default_factory=_ClassReference)


class _ClaimCondition(wire.Wire):
    type: str = ""
    status: str = ""
    reason: str = ""


class _ClaimStatus(wire.Wire):
    provider_id: str = msgspec.field(default="", name="providerID")
    conditions: tuple[_ClaimCondition, ...] = ()


class ClaimObject(wire.Object):
    """A NodeClaim as the API server has it."""

    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)
    status: _ClaimStatus = msgspec.field(default_factory=_ClaimStatus)


@dataclass(frozen=True, kw_only=True)
class NodeClaim:
    """Karpenter's record of one machine."""

    name: str
    uid: str
    provider_id: str  # empty until the machine is launched
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    taints: frozenset[wire.Taint]
    startup_taints: frozenset[wire.Taint]
    node_class: str  # as `Kind/name`
    drift: str | None  # as Karpenter last judged it
    deleted: bool  # whether only its finalizer holds it

    @property
    def pool(self) -> str:
        return self.labels.get(POOL_LABEL, "")


@dataclass
class KarpenterObjects:
    """Each table is by name."""

    pools: dict[str, Declaration] = field(default_factory=dict)
    overlays: dict[str, Declaration] = field(default_factory=dict)
    claims: dict[str, NodeClaim] = field(default_factory=dict)
    ec2_classes: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    needs_classes: bool = True
    """False where no cloud is asked, and a pool's offerings are made out from the nodes."""

    def machines_of(self, pool: str) -> frozenset[str]:
        """The provider ids in its NodeClaims."""
        return frozenset(c.provider_id for c in self.claims.values() if c.provider_id and c.pool == pool)

    def claims_by_machine(self) -> dict[str, NodeClaim]:
        """By provider id."""
        return {claim.provider_id: claim for claim in self.claims.values() if claim.provider_id}


def decode_overlay(item: Resource) -> Declaration:
    return Declaration(wire.without_nulls(item.spec))


def decode_pool(item: Resource) -> Declaration:
    problem = ""
    if item.metadata.deletion_timestamp:
        problem = "it is being deleted"
    elif item.api_version not in ("", API_VERSION):
        problem = f"its apiVersion is not {API_VERSION}; upgrade to Karpenter 1.0 or later first"
    return Declaration(
        wire.without_nulls(item.spec), item.metadata.annotations.get(PATTERN_ANNOTATION, ""), problem
    )


def decode_ec2_class(item: Resource) -> Mapping[str, Any]:
    """Without what changes at each write, so that it stays equal while its meaning does."""
    meta = item.metadata
    return {
        "apiVersion": item.api_version or EC2_API_VERSION,
        "kind": EC2_NODE_CLASS,
        "metadata": {"name": meta.name, "labels": meta.labels, "annotations": meta.annotations},
        "spec": wire.without_nulls(item.spec),
        "status": item.status,
    }


def decode_claim(item: ClaimObject) -> NodeClaim:
    meta, spec = item.metadata, item.spec
    drifts = (c.reason for c in item.status.conditions if (c.type, c.status) == ("Drifted", "True"))
    return NodeClaim(
        name=meta.name,
        uid=meta.uid,
        provider_id=item.status.provider_id,
        labels=meta.labels,
        annotations=meta.annotations,
        taints=spec.taints,
        startup_taints=spec.startup_taints,
        node_class=f"{spec.node_class_ref.kind}/{spec.node_class_ref.name}",
        drift=next(drifts, None),
        deleted=meta.deletion_timestamp is not None,
    )
