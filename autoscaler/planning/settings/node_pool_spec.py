"""The fields of a NodePool that we implement. Any other is refused, by name."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from autoscaler.planning.settings.offerings import NodeRequirement
from autoscaler.planning.settings.section import Count, Duration, Section


class SpecTaint(Section, frozen=True):
    """One of a template's taints or startup taints."""

    key: Annotated[str, Meta(min_length=1)]
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""
    time_added: object = None


class SpecBudget(Section, frozen=True):
    """One of `disruption.budgets`."""

    nodes: Count | str = "10%"
    reasons: tuple[Literal["Empty", "Underutilized", "Drifted"], ...] = ()
    schedule: str | None = None
    duration: Duration | None = None


class _ClassReference(Section, frozen=True):
    """`nodeClassRef`."""

    group: str
    kind: str
    name: str


class _Metadata(Section, frozen=True):
    """What the template puts on each node."""

    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class _NodeSpec(Section, frozen=True):
    """`template.spec`."""

    node_class_ref: _ClassReference
    requirements: Annotated[tuple[NodeRequirement, ...], Meta(max_length=100)] = ()
    taints: tuple[SpecTaint, ...] = ()
    startup_taints: tuple[SpecTaint, ...] = ()
    expire_after: Duration = "720h"
    termination_grace_period: Duration | None = None


class _Template(Section, frozen=True):
    """`template`."""

    spec: _NodeSpec
    metadata: _Metadata = _Metadata()


class _Disruption(Section, frozen=True):
    """`disruption`, with the defaults of Karpenter's CustomResourceDefinition."""

    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"] = (
        "WhenEmptyOrUnderutilized"
    )
    consolidate_after: Duration = "0s"
    budgets: Annotated[tuple[SpecBudget, ...], Meta(max_length=50)] = (SpecBudget(),)


class Spec(Section, frozen=True):
    """A NodePool's `spec`."""

    template: _Template
    disruption: _Disruption = _Disruption()
    limits: dict[str, str | float] = msgspec.field(default_factory=dict)
    weight: Annotated[int, Meta(ge=1, le=100)] | None = None
    replicas: Count | None = None

    def __post_init__(self) -> None:
        if self.replicas is not None and (self.weight or self.limits.keys() - {"nodes"}):
            raise ValueError("replicas goes with no weight, and with no limit but nodes; take those out")
