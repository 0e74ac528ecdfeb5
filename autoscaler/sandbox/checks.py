"""Checks, before a simulation begins, the fields that the sandbox reads and the loop does not."""

from typing import Annotated

from msgspec import Meta

from autoscaler.cluster import dumps, wire
from autoscaler.cluster.deployments import rollout_fields
from autoscaler.cluster.workloads import WORKLOAD_KINDS
from autoscaler.sandbox.preferences import Wishes

Amount = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^(100|[0-9]{1,2})%$")]
"""Of pods, in a disruption budget."""


class _ClaimEntry(wire.Wire):
    """An entry of a pod's `resourceClaims`."""

    name: str


class _PodSpec(Wishes):
    """The checked fields of a pod's spec."""

    resource_claims: tuple[_ClaimEntry, ...] = ()

    def __post_init__(self) -> None:
        if len({each.name for each in self.resource_claims}) < len(self.resource_claims):
            raise ValueError("two resourceClaims have the same name")


class _Template(wire.Wire):
    """A workload's pod template."""

    spec: _PodSpec | None = None


class _Spec(_PodSpec):
    """The checked fields of the spec of a pod, a workload or a PodDisruptionBudget."""

    template: _Template | None = None
    min_available: Amount = 0
    max_unavailable: Amount = 0


class _Object(wire.Wire):
    """Any object whose spec is checked."""

    spec: _Spec | None = None


def check(manifest: dumps.Manifest) -> None:
    if manifest.built_in and manifest.kind in (*WORKLOAD_KINDS, "DaemonSet", "PodDisruptionBudget"):
        manifest.decode(_Object)
    if manifest.built_in and manifest.kind == "Deployment":
        try:
            rollout_fields(manifest.as_dict())
        except ValueError as error:
            raise manifest.mistake(f"{error}. Correct that value.") from None
