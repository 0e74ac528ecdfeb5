"""The fields of an EC2NodeClass that are implemented. Any other refuses the class."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

KIND = "EC2NodeClass"
AL2023, BOTTLEROCKET, CUSTOM = "AL2023", "Bottlerocket", "Custom"
POOL_TAG, CLUSTER_TAG, OWNER_TAG = "karpenter.sh/nodepool", "eks:eks-cluster-name", "kubernetes.io/cluster/"

_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_Switch = Literal["enabled", "disabled"]


class _Fields(
    msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True
):
    """Defaults are omitted when it is encoded, so that a field which is added later changes no version."""


class Term(_Fields, frozen=True):
    """Selects what matches all its fields. A tag whose value is `*` matches any value."""

    id: str = ""
    tags: dict[str, str] = {}


class GroupTerm(Term, frozen=True):
    name: str = ""


class ImageTerm(Term, frozen=True):
    alias: str = ""
    name: str = ""
    owner: str = ""
    ssm_parameter: str = ""


class ReservationTerm(Term, frozen=True):
    owner_id: str = msgspec.field(default="", name="ownerID")
    instance_match_criteria: Literal["", "open", "targeted"] = ""


class Kubelet(_Fields, frozen=True):
    """Its fields have the names that they have in the kubelet's own configuration."""

    cluster_dns: list[str] = msgspec.field(default=[], name="clusterDNS")
    max_pods: _Count | None = None
    pods_per_core: _Count = 0
    system_reserved: dict[str, str] = {}
    kube_reserved: dict[str, str] = {}
    eviction_hard: dict[str, str] = {}
    eviction_soft: dict[str, str] = {}
    eviction_soft_grace_period: dict[str, str] = {}
    eviction_max_pod_grace_period: _Count | None = None
    image_gc_high: _Count | None = msgspec.field(default=None, name="imageGCHighThresholdPercent")
    image_gc_low: _Count | None = msgspec.field(default=None, name="imageGCLowThresholdPercent")
    cpu_cfs_quota: bool | None = msgspec.field(default=None, name="cpuCFSQuota")


class Volume(_Fields, frozen=True):
    delete_on_termination: bool | None = None
    encrypted: bool | None = None
    iops: _Count | None = None
    kms_key_id: str | None = msgspec.field(default=None, name="kmsKeyID")
    snapshot_id: str | None = msgspec.field(default=None, name="snapshotID")
    throughput: _Count | None = None
    volume_initialization_rate: _Count | None = None
    volume_size: str | None = None
    volume_type: str | None = None


class Disk(_Fields, frozen=True):
    device_name: str
    ebs: Volume
    root_volume: bool = False
    """Whether it holds the kubelet's folder."""


class MetadataOptions(_Fields, frozen=True):
    http_endpoint: _Switch = "enabled"
    http_protocol_ipv6: _Switch = msgspec.field(default="disabled", name="httpProtocolIPv6")
    http_put_response_hop_limit: Annotated[int, Meta(ge=1, le=64)] = 1
    http_tokens: Literal["required", "optional"] = "required"


class Spec(_Fields, frozen=True):
    ami_selector_terms: Annotated[list[ImageTerm], Meta(min_length=1, max_length=30)]
    subnet_selector_terms: Annotated[list[Term], Meta(min_length=1, max_length=30)]
    security_group_selector_terms: Annotated[list[GroupTerm], Meta(min_length=1, max_length=30)]
    capacity_reservation_selector_terms: Annotated[list[ReservationTerm], Meta(max_length=30)] = []
    ami_family: str = ""
    role: str = ""
    instance_profile: str = ""
    user_data: str = ""
    tags: dict[str, str] = {}
    kubelet: Kubelet = msgspec.field(default_factory=Kubelet)
    block_device_mappings: list[Disk] = []
    instance_store_policy: Literal["RAID0"] | None = None
    metadata_options: MetadataOptions = msgspec.field(default_factory=MetadataOptions)
    detailed_monitoring: bool = False
    associate_public_ip_address: bool | None = msgspec.field(default=None, name="associatePublicIPAddress")
    ip_prefix_count: _Count = 0

    def __repr__(self) -> str:
        """Without the user data, which may hold secrets."""
        return "Spec(...)"


@dataclass(frozen=True, kw_only=True)
class NodeClass:
    """An EC2NodeClass that machines can be launched from."""

    spec: Spec = field(repr=False)
    family: str
    """How its machines are told to join."""
    alias: tuple[str, str] | None
    """The family and version of its images, if it has an alias."""
    profile: str
    """The name of its instance profile."""


def class_name(manifest: Mapping[str, Any]) -> str:
    return f"{manifest.get('kind')}/{manifest.get('metadata', {}).get('name')}"
