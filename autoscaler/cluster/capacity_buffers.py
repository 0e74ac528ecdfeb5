"""A CapacityBuffer: room that is kept for pods which do not exist."""

import msgspec

from autoscaler.cluster import wire
from autoscaler.cluster.resources import exact
from autoscaler.cluster.scalables import Reference

KIND = "CapacityBuffer"
API_VERSION = "autoscaling.x-k8s.io/v1beta1"
ACTIVE = "buffer.x-k8s.io/active-capacity"
SCHEDULE, DURATION = "nodegroups/schedule", "nodegroups/duration"
_LONGEST_NAME = 253 - len("capacitybuffer--pod-template")


class Named(wire.Wire):
    """A reference to a PodTemplate of the buffer's namespace."""

    name: str = ""


class ScalableRef(Named):
    """A reference to a workload of the buffer's namespace."""

    api_group: str = ""
    kind: str = ""


class BufferSpec(wire.Wire):
    """A CapacityBuffer's spec."""

    pod_template_ref: Named | None = None
    scalable_ref: ScalableRef | None = None
    replicas: int | None = None
    percentage: int | None = None
    limits: wire.Amounts | None = None
    provisioning_strategy: str = ""

    def __post_init__(self) -> None:
        exact(self.limits or {})


class BufferCondition(wire.Condition):
    """A condition of a CapacityBuffer."""

    message: str = ""
    observed_generation: int = 0


class BufferStatus(wire.Wire):
    """A CapacityBuffer's status."""

    pod_template_ref: Named | None = None
    pod_template_generation: int | None = None
    replicas: int | None = None
    provisioning_strategy: str | None = None
    conditions: tuple[BufferCondition, ...] = ()


class CapacityBuffer(wire.Object):
    """A CapacityBuffer, kept as the API server has it."""

    metadata: wire.MetaWithGeneration = msgspec.field(default_factory=wire.MetaWithGeneration)
    spec: BufferSpec = msgspec.field(default_factory=BufferSpec)
    status: BufferStatus = msgspec.field(default_factory=BufferStatus)

    @property
    def key(self) -> str:
        return self.key_of(self.metadata.name)

    @property
    def created(self) -> float:
        return wire.seconds(self.metadata.creation_timestamp) or 0

    @property
    def stored_template(self) -> str:
        """The name of the PodTemplate in which a controller stores its pod."""
        return f"capacitybuffer-{self.metadata.name[:_LONGEST_NAME]}-pod-template"

    @property
    def scalable(self) -> Reference | None:
        if (ref := self.spec.scalable_ref) is None:
            return None
        return Reference("" if ref.api_group == "core" else ref.api_group, ref.kind, self.key_of(ref.name))

    def key_of(self, name: str) -> str:
        """Of an object of its namespace."""
        return f"{self.metadata.namespace}/{name}"
