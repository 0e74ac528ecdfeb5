"""ProvisioningRequests: requests for room for a set of pods that do not exist yet."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec

from autoscaler.cluster import wire

KIND = "ProvisioningRequest"
CHECK_CAPACITY = "check-capacity.autoscaling.x-k8s.io"
ATOMIC_SCALE_UP = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"

ACCEPTED, PROVISIONED, FAILED, BOOKING_EXPIRED = "Accepted", "Provisioned", "Failed", "BookingExpired"
CAPACITY_ORDERED = "CapacityOrdered"
"""Our own condition. It tells a later run when nodes were first on their way for the request."""


class _Reference(wire.Wire):
    """Names an object of the same namespace."""

    name: str = ""


class _PodSet(wire.Wire):
    pod_template_ref: _Reference = msgspec.field(default_factory=_Reference)
    count: int = 0


class _Spec(wire.Wire):
    provisioning_class_name: str = ""
    pod_sets: tuple[_PodSet, ...] = ()
    parameters: dict[str, str] | None = None


class _Condition(wire.Wire):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _Status(wire.Wire):
    conditions: tuple[_Condition, ...] | None = None


class WireRequest(wire.Object):
    """A ProvisioningRequest object."""

    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class PodSet(NamedTuple):
    """A number of like pods."""

    template: str  # the key of its PodTemplate
    pods: int


class Condition(NamedTuple):
    """One of a request's conditions."""

    holds: bool
    reason: str
    message: str
    since: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ProvisioningRequest:
    """A ProvisioningRequest as we keep it."""

    key: str
    uid: str
    created: float
    class_name: str
    pod_sets: tuple[PodSet, ...]
    parameters: Mapping[str, str]
    conditions: Mapping[str, Condition]  # by type

    @property
    def size(self) -> int:
        """How many pods it asks room for."""
        return sum(each.pods for each in self.pod_sets)

    @property
    def may_buy(self) -> bool:
        return self.class_name == ATOMIC_SCALE_UP

    def since(self, condition: str) -> float | None:
        """When this condition became true, if it is."""
        found = self.conditions.get(condition)
        return found.since if found and found.holds else None

    def is_for(self, instance: str) -> bool:
        """Whether an autoscaler with this `--check-capacity-processor-instance` answers it."""
        if self.may_buy:
            return not instance
        if named := self.parameters.get("processorInstance"):
            return named == instance and self.class_name == CHECK_CAPACITY
        return self.class_name == instance + CHECK_CAPACITY  # an older way to name the instance


def decode_request(item: WireRequest) -> ProvisioningRequest:
    meta, spec = item.metadata, item.spec
    created = wire.seconds(meta.creation_timestamp) or 0
    return ProvisioningRequest(
        key=f"{meta.namespace}/{meta.name}",
        uid=meta.uid,
        created=created,
        class_name=spec.provisioning_class_name,
        pod_sets=tuple(PodSet(f"{meta.namespace}/{s.pod_template_ref.name}", s.count) for s in spec.pod_sets),
        parameters=spec.parameters or {},
        conditions={
            c.type: Condition(
                c.status == "True", c.reason, c.message, wire.seconds(c.last_transition_time) or created
            )
            for c in item.status.conditions or ()
        },
    )
