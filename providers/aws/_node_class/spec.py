"""The fields of an EC2NodeClass that are implemented. Any other refuses the class."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from nodegroups import BadConfiguration, parse_quantity
from providers.aws._source import CLASS_TAG

KIND = "EC2NodeClass"
AL2023, BOTTLEROCKET, CUSTOM = "AL2023", "Bottlerocket", "Custom"
POOL_TAG, CLUSTER_TAG, OWNER_TAG = "karpenter.sh/nodepool", "eks:eks-cluster-name", "kubernetes.io/cluster/"

_ALIASES = {"al2023": AL2023, "bottlerocket": BOTTLEROCKET}
_RESERVED_TAGS = (POOL_TAG, CLUSTER_TAG, CLASS_TAG, "karpenter.sh/nodeclaim")
_RESERVED_PREFIXES = (OWNER_TAG, "aws:", "nodegroups-origin-")
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$(.*)`)?", re.DOTALL)
_PERCENTAGE = re.compile(r"(100|[0-9]{1,2}(\.[0-9]{1,9})?)%")
_OTHER_WAY = "name an Auto Scaling group in the NodePool's annotation nodegroups/pattern"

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


def parse(manifest: Mapping[str, Any]) -> NodeClass:
    """Raises `BadConfiguration`, which names the field and never quotes the user data."""
    spec = _decode(manifest.get("spec"))
    for problems in (_term_problems, _amount_problems, _other_problems):
        if problem := next(problems(spec), None):
            raise BadConfiguration(problem)
    alias = _alias(spec)
    family = spec.ami_family or (alias[0] if alias else "")
    if not family:
        raise BadConfiguration("spec.amiFamily is needed where there is no alias. Set it, as to AL2023.")
    if family not in (AL2023, BOTTLEROCKET, CUSTOM):
        raise BadConfiguration(
            f"spec.amiFamily {family!r} is not implemented. "
            f"Use AL2023, Bottlerocket or Custom, or {_OTHER_WAY}."
        )
    if alias and family not in (alias[0], CUSTOM):
        raise BadConfiguration(f"spec.amiFamily is {family}, but its alias is of {alias[0]}. Take it out.")
    profile = spec.instance_profile or (manifest.get("status") or {}).get("instanceProfile")
    if not isinstance(profile, str) or not profile:
        raise BadConfiguration(
            "Karpenter has made no instance profile for spec.role. "
            "Create one for that role, and name it in spec.instanceProfile instead."
        )
    return NodeClass(spec=spec, family=family, alias=alias, profile=profile)


def _decode(given: object) -> Spec:
    if isinstance(given, Mapping):
        given = {key: value for key, value in given.items() if value not in (None, [], {})}
    try:
        return msgspec.convert(given, Spec)
    except msgspec.ValidationError as error:
        if unknown := _UNKNOWN_FIELD.fullmatch(str(error)):
            path = f"spec{unknown[2] or ''}.{unknown[1]}"
            raise BadConfiguration(f"{path} is not implemented. Take it out, or {_OTHER_WAY}.") from None
        problem, _, path = str(error).partition(" - at `$")
        raise BadConfiguration(f"spec{path.rstrip('`')}: {problem}. Correct it.") from None


def _alias(spec: Spec) -> tuple[str, str] | None:
    if not (alias := next((term.alias for term in spec.ami_selector_terms if term.alias), None)):
        return None
    name, _, version = alias.partition("@")
    if len(spec.ami_selector_terms) > 1 or not re.fullmatch(r"[\w.-]+", version, re.ASCII):
        raise BadConfiguration("spec.amiSelectorTerms: an alias stands alone, and is like al2023@latest.")
    if name not in _ALIASES:
        raise BadConfiguration(
            f"spec.amiSelectorTerms: the alias {name!r} is not implemented. "
            f"Use al2023 or bottlerocket, or {_OTHER_WAY}."
        )
    return _ALIASES[name], version


def _term_problems(spec: Spec) -> Iterator[str]:
    """A term with no field would select everything in the account."""
    lists: dict[str, Sequence[Term]] = {
        "ami": spec.ami_selector_terms,
        "subnet": spec.subnet_selector_terms,
        "securityGroup": spec.security_group_selector_terms,
        "capacityReservation": spec.capacity_reservation_selector_terms,
    }
    for name, terms in lists.items():
        for position, term in enumerate(terms):
            given, path = msgspec.to_builtins(term).keys(), f"spec.{name}SelectorTerms[{position}]"
            if not given - {"owner", "ownerID"} or not all((*term.tags, *term.tags.values())):
                yield f"{path} is empty, or has an empty tag. Give it an id or tags."
            if len(given) > 1 and (alone := given & {"id", "alias"}):
                yield f"{path} has other fields beside {min(alone)}. Take them out."


def _amount_problems(spec: Spec) -> Iterator[str]:
    kubelet = spec.kubelet
    amounts = {
        **{f"kubelet.kubeReserved.{key}": text for key, text in kubelet.kube_reserved.items()},
        **{f"kubelet.systemReserved.{key}": text for key, text in kubelet.system_reserved.items()},
        **{
            f"kubelet.evictionHard.{key}": text
            for key, text in kubelet.eviction_hard.items()
            if not _PERCENTAGE.fullmatch(text)
        },
        **{
            f"blockDeviceMappings[{position}].ebs.volumeSize": disk.ebs.volume_size
            for position, disk in enumerate(spec.block_device_mappings)
            if disk.ebs.volume_size is not None
        },
    }
    for path, text in amounts.items():
        try:
            if parse_quantity(text) < 0:
                yield f"spec.{path} is negative. Correct it."
        except ValueError as error:
            yield f"spec.{path}: {error}. Expressions are not implemented."


def _other_problems(spec: Spec) -> Iterator[str]:
    if bool(spec.role) == bool(spec.instance_profile):
        yield "it needs either spec.role or spec.instanceProfile. Set one of them."
    for key in spec.tags:
        if not key or key in _RESERVED_TAGS or key.startswith(_RESERVED_PREFIXES):
            yield f"spec.tags may not have the key {key!r}. Take it out."
