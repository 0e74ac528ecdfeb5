"""The fields that we read of `resource.k8s.io/v1`. A slice's spec encodes back to the API's JSON."""

from typing import Any

import msgspec

from autoscaler.cluster.wire import NodeSelector, Object, Taint, Toleration, Wire

Quantity = str | int | float


class Attribute(Wire):
    """A DeviceAttribute. One of its fields is set, unless it is of a type that we do not read."""

    string: str | None = None
    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    version: str | None = None


class ValidRange(Wire):
    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Wire):
    """How much of a capacity one share of a device may take."""

    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Wire):
    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Wire):
    value: Quantity


class CounterSet(Wire):
    """What the partitions of one physical device draw on."""

    name: str
    counters: dict[str, Counter] = msgspec.field(default_factory=dict)


class CounterConsumption(Wire):
    counter_set: str
    counters: dict[str, Counter] = msgspec.field(default_factory=dict)


class Device(Wire):
    name: str
    attributes: dict[str, Attribute] = msgspec.field(default_factory=dict)
    capacity: dict[str, Capacity] = msgspec.field(default_factory=dict)
    consumes_counters: tuple[CounterConsumption, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    taints: tuple[Taint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False
    node_allocatable_resource_mappings: dict[str, Any] = msgspec.field(default_factory=dict)


class Pool(Wire):
    """A ResourcePool: which pool a slice is part of, and of how many slices."""

    name: str
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(Wire):
    driver: str
    pool: Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Object, kw_only=True):
    spec: SliceSpec


class _Strict(Wire, forbid_unknown_fields=True):
    """A part of a claim's spec, where a field that we do not know may change what is allocated."""


class Cel(Wire):
    expression: str = ""


class DeviceSelector(_Strict):
    cel: Cel


class CapacityRequirements(_Strict):
    requests: dict[str, Quantity] = msgspec.field(default_factory=dict)


class ExactRequest(_Strict):
    """An ExactDeviceRequest or, with a name, a DeviceSubRequest."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequirements | None = None


class Request(_Strict):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class Constraint(_Strict):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(_Strict):
    requests: tuple[Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Wire, ...] = ()


class ClaimSpec(_Strict):
    devices: DeviceClaim = msgspec.field(default_factory=DeviceClaim)


class Result(Wire):
    """A DeviceRequestAllocationResult."""

    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    share_id: str | None = msgspec.field(default=None, name="shareID")
    consumed_capacity: dict[str, Quantity] = msgspec.field(default_factory=dict)


class Results(Wire):
    results: tuple[Result, ...] = ()


class Allocation(Wire):
    devices: Results = msgspec.field(default_factory=Results)
    node_selector: NodeSelector | None = None


class Consumer(Wire):
    """An entry of a claim's `reservedFor`."""

    resource: str = ""
    name: str = ""


class ClaimStatus(Wire):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(Object):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    """A `ClaimSpec`. It is read apart, so that a claim holds its devices even if that fails."""
    status: ClaimStatus = msgspec.field(default_factory=ClaimStatus)


class TemplateSpec(Wire):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)


class ResourceClaimTemplate(Object):
    spec: TemplateSpec = msgspec.field(default_factory=TemplateSpec)


class ClassSpec(Wire):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object):
    spec: ClassSpec = msgspec.field(default_factory=ClassSpec)
