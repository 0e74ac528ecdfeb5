"""Resource claims, their templates and device classes, as we keep them."""

from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from autoscaler.cluster.devices import wire
from autoscaler.cluster.devices.quantities import Quantities, quantities
from autoscaler.cluster.selectors import NodeSelector, node_selector
from autoscaler.cluster.wire import Toleration, seconds

_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"


class Request(NamedTuple):
    """A request for devices of one class, or one alternative of a `firstAvailable`."""

    name: str
    """`request`, or `request/alternative`."""
    device_class: str
    number: int | None = 1
    """None for all that match."""
    selectors: tuple[str, ...] = ()
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: Quantities = ()


class Constraint(NamedTuple):
    """An attribute that the devices of some requests must all share, or must all differ in."""

    attribute: str
    distinct: bool
    requests: frozenset[str]

    def covers(self, request: Request) -> bool:
        return not self.requests or not self.requests.isdisjoint((request.name, request.name.split("/")[0]))


class ClaimSpec(NamedTuple):
    """What a claim asks for. The claims of one template share it."""

    requests: tuple[tuple[Request, ...], ...] = ()
    """For each request, its alternatives in order."""
    constraints: tuple[Constraint, ...] = ()
    unreadable: str = ""
    """Why it cannot be simulated, if so."""


class AllocatedDevice(NamedTuple):
    """A device that a claim occupies."""

    driver: str
    pool: str
    name: str
    share: Quantities | None
    """What it takes of a device that is shared. None if it has the device to itself."""


class Allocation(NamedTuple):
    """What a claim was given, without the devices to which it has only admin access."""

    devices: tuple[AllocatedDevice, ...]
    nodes: NodeSelector


class Claim(NamedTuple):
    """A ResourceClaim."""

    spec: ClaimSpec
    allocation: Allocation | None = None
    consumers: frozenset[str] = frozenset()
    """Those that it is reserved for. A pod is named by its key."""
    owner: str = ""
    """The UID of its controller."""
    is_deleted: bool = False


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    """The extended resources that it serves."""
    created: float = 0


def decode_claim(claim: wire.ResourceClaim) -> Claim:
    meta, status = claim.metadata, claim.status
    return Claim(
        _spec(claim.spec),
        _allocation(status.allocation) if status.allocation else None,
        frozenset(
            f"{meta.namespace}/{each.name}" if each.resource == "pods" else f"{each.resource} {each.name}"
            for each in status.reserved_for
        ),
        next((owner.uid for owner in meta.owner_references if owner.controller), ""),
        meta.deletion_timestamp is not None,
    )


def decode_template(template: wire.ResourceClaimTemplate) -> ClaimSpec:
    return _spec(template.spec.spec)


def decode_class(device_class: wire.DeviceClass) -> DeviceClass:
    meta, spec = device_class.metadata, device_class.spec
    return DeviceClass(
        tuple(selector.cel.expression for selector in spec.selectors),
        tuple(filter(None, (_IMPLICIT_RESOURCE + meta.name, spec.extended_resource_name))),
        seconds(meta.creation_timestamp) or 0,
    )


def _allocation(allocation: wire.Allocation) -> Allocation:
    devices = (
        AllocatedDevice(r.driver, r.pool, r.device, quantities(r.consumed_capacity) if r.share_id else None)
        for r in allocation.devices.results
        if not r.admin_access
    )
    return Allocation(tuple(devices), node_selector(allocation.node_selector))


def _spec(fields: dict[str, Any]) -> ClaimSpec:
    return _shared_spec(msgspec.json.encode(fields))


@lru_cache(maxsize=1024)
def _shared_spec(text: bytes) -> ClaimSpec:
    try:
        devices = msgspec.json.decode(text, type=wire.ClaimSpec).devices
        return ClaimSpec(
            tuple(map(_alternatives, devices.requests)), tuple(map(_constraint, devices.constraints))
        )
    except (msgspec.ValidationError, ValueError) as error:
        return ClaimSpec(unreadable=str(error))


def _alternatives(request: wire.Request) -> tuple[Request, ...]:
    if request.exactly:
        return (_request(request.name, request.exactly),)
    if not request.first_available:
        raise ValueError(f"request {request.name} has neither `exactly` nor `firstAvailable`")
    return tuple(_request(f"{request.name}/{each.name}", each) for each in request.first_available)


def _request(name: str, request: wire.ExactRequest) -> Request:
    if request.allocation_mode not in ("", "ExactCount", "All"):
        raise ValueError(f"request {name} has the unknown allocationMode {request.allocation_mode!r}")
    return Request(
        name,
        request.device_class_name,
        None if request.allocation_mode == "All" else max(request.count, 1),
        tuple(selector.cel.expression for selector in request.selectors),
        request.admin_access,
        request.tolerations,
        quantities(request.capacity.requests) if request.capacity else (),
    )


def _constraint(constraint: wire.Constraint) -> Constraint:
    if not (attribute := constraint.match_attribute or constraint.distinct_attribute):
        raise ValueError("a constraint names no attribute")
    return Constraint(attribute, not constraint.match_attribute, frozenset(constraint.requests))
