"""The fields that we read of Machines and of what scales them, in every supported version."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field

from nodegroups import Origin

Json = dict[str, Any]

MACHINE_SET, MACHINE_DEPLOYMENT, MACHINE_POOL = "MachineSet", "MachineDeployment", "MachinePool"


def timestamp(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Wire(Struct, rename="camel", frozen=True, gc=False):
    pass


class Reference(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    api_version: str = ""
    api_group: str = ""
    """Replaces `api_version` in v1beta2."""


class Metadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Reference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def created(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0

    @property
    def origin(self) -> Origin | None:
        """Set if we created the object. A restore or a mirror in another namespace has the mark too."""
        origin = Origin.NAME_TAG in self.annotations and Origin.from_tags(self.name, self.annotations)
        return origin if origin and f"/{self.namespace}/" in origin.pattern else None

    def owner(self, *kinds: str) -> Reference | None:
        return next((owner for owner in self.owner_references if owner.kind in kinds), None)


class _OwnedSpec(Struct, frozen=True, gc=False):
    replicas: Json | None = field(default=None, name="f:replicas")


class _OwnedFields(Struct, frozen=True, gc=False):
    spec: _OwnedSpec = field(default_factory=_OwnedSpec, name="f:spec")


class _Manager(Wire, frozen=True):
    manager: str = ""
    operation: str = ""
    fields_v1: _OwnedFields = field(default_factory=_OwnedFields)


class _ScalableMetadata(Metadata, frozen=True):
    managed_fields: tuple[_Manager, ...] = ()


class Named(Wire, frozen=True):
    metadata: Metadata


class Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _OtherVersion(Wire, frozen=True):
    """The status fields of one version, where the other version keeps them."""

    failure_reason: str = ""
    failure_message: str = ""
    conditions: tuple[Condition, ...] = ()


class _Deprecated(Wire, frozen=True):
    v1beta1: _OtherVersion = _OtherVersion()


class Status(Wire, frozen=True):
    replicas: int = 0
    phase: str = ""
    node_ref: Reference | None = None
    failure_reason: str = ""
    failure_message: str = ""
    error_reason: str | None = None
    error_message: str | None = None
    conditions: tuple[Condition, ...] = ()
    deprecated: _Deprecated = _Deprecated()
    v1beta2: _OtherVersion = _OtherVersion()
    provider_status: Any = None
    """The Machine API leaves its shape to each cloud."""
    authoritative_api: str = field(default="", name="authoritativeAPI")

    @property
    def failure(self) -> tuple[str, str] | None:
        """The reason and message of a terminal failure."""
        old = self.deprecated.v1beta1
        reason = self.error_reason or self.failure_reason or old.failure_reason
        message = self.error_message or self.failure_message or old.failure_message
        return (reason, message) if reason or message or self.phase == "Failed" else None

    @property
    def all_conditions(self) -> tuple[Condition, ...]:
        return self.conditions + self.v1beta2.conditions + self.deprecated.v1beta1.conditions

    def condition(self, kind: str, *statuses: str) -> Condition | None:
        return next((c for c in self.all_conditions if c.type == kind and c.status in statuses), None)


class _ProviderSpec(Wire, frozen=True):
    value: Any = None
    """The Machine API leaves its shape to each cloud."""


class _Bootstrap(Wire, frozen=True):
    config_ref: Reference | None = None
    data_secret_name: str | None = None


class _MachineSpec(Wire, frozen=True):
    provider_id: str = field(default="", name="providerID")
    infrastructure_ref: Reference | None = None
    version: str | None = None
    failure_domain: str | None = None
    provider_spec: _ProviderSpec = _ProviderSpec()


class Machine(Named, frozen=True):
    spec: _MachineSpec = _MachineSpec()
    status: Status = Status()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def staying(self) -> bool:
        return self.metadata.deletion_timestamp is None


class _Taint(Wire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class _TemplateSpec(_MachineSpec, frozen=True):
    metadata: Metadata = field(default_factory=Metadata)
    taints: tuple[_Taint, ...] = ()
    bootstrap: _Bootstrap = _Bootstrap()


class _Template(Wire, frozen=True):
    metadata: Metadata = field(default_factory=Metadata)
    spec: _TemplateSpec = field(default_factory=_TemplateSpec)


class _Selector(Wire, frozen=True):
    match_labels: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.match_labels.items())


class _Strategy(Wire, frozen=True):
    type: str = ""


class _Rollout(Wire, frozen=True):
    strategy: _Strategy = _Strategy()


class _ScalableSpec(Wire, frozen=True):
    replicas: int | None = None
    cluster_name: str = ""
    selector: _Selector = field(default_factory=_Selector)
    template: _Template = field(default_factory=_Template)
    paused: bool = False
    strategy: _Strategy = _Strategy()
    rollout: _Rollout = _Rollout()
    """Replaces `strategy` in v1beta2."""
    provider_id_list: tuple[str, ...] = field(default=(), name="providerIDList")
    authoritative_api: str = field(default="", name="authoritativeAPI")


class Scalable(Named, frozen=True):
    """A MachineSet, MachineDeployment or MachinePool."""

    metadata: _ScalableMetadata
    kind: str
    spec: _ScalableSpec = field(default_factory=_ScalableSpec)
    status: Status = Status()

    @property
    def id(self) -> str:
        return f"{self.kind}/{self.metadata.namespace}/{self.metadata.name}"

    @property
    def replicas_appliers(self) -> list[str]:
        """The managers that own `spec.replicas` by server-side apply. Their next apply puts it back."""
        applies = (each for each in self.metadata.managed_fields if each.operation == "Apply")
        return [each.manager for each in applies if each.fields_v1.spec.replicas is not None]
