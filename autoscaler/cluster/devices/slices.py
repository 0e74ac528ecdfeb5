"""Resource slices and their devices, as we keep them."""

from collections.abc import Mapping
from typing import NamedTuple

from autoscaler.cluster.devices import wire
from autoscaler.cluster.devices.quantities import UNIT, Quantities, billionths
from autoscaler.cluster.selectors import ANY_NODE, NAME_FIELD, NodeSelector, equal_to, node_selector
from autoscaler.cluster.wire import Taint

Value = tuple[str, str | int | bool]
"""An attribute's type and value. Without the type, 1 would equal true."""
CounterName = tuple[str, str]
"""A counter set, and a counter of it."""
Counters = tuple[tuple[CounterName, int], ...]


class Capacity(NamedTuple):
    """One capacity of a device, and its policy for requests. All amounts are billionths."""

    name: str
    value: int
    default: int
    valid_values: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0

    def charge(self, asked: int | None) -> int | None:
        """What a request for so much would take, or None if the policy refuses it."""
        if asked is None:
            return self.default
        if self.valid_values:
            return next((valid for valid in self.valid_values if asked <= valid), None)
        amount = max(asked, self.least)
        if self.step:
            amount += (self.least - amount) % self.step
        return amount if self.most is None or amount <= self.most else None


class Model(NamedTuple):
    """All that allocation reads of a device but its attributes."""

    driver: str
    capacity: tuple[Capacity, ...] = ()
    counters: Counters = ()
    taints: tuple[Taint, ...] = ()
    """Only those that keep requests off."""
    is_shareable: bool = False
    binds_late: bool = False
    """Whether it has binding conditions."""
    takes_node_resources: bool = False

    def charge(self, asked: Quantities) -> Quantities | None:
        """What a request would take of each capacity, or None if even an unused device cannot serve it."""
        amounts, charged = dict(asked), []
        for capacity in self.capacity:
            amount = capacity.charge(amounts.pop(capacity.name, None))
            if amount is None or amount > capacity.value:
                return None
            charged.append((capacity.name, amount))
        return None if amounts else tuple(charged)


class Device(NamedTuple):
    name: str
    model: Model
    attributes: Mapping[str, Value]
    """By qualified name."""
    nodes: NodeSelector
    """Those that reach it."""
    pins: bool
    """Whether a claim that has it is confined to the node that it was allocated for."""


class Slice(NamedTuple):
    """A ResourceSlice: its spec as it was published, and what allocation reads of it."""

    spec: wire.SliceSpec
    devices: tuple[Device, ...]
    counters: Counters


def decode_slice(spec: wire.SliceSpec) -> Slice:
    """Raises ValueError for a quantity that is none."""
    counters = (each for group in spec.shared_counters for each in _counters(group.name, group.counters))
    nodes, known = _nodes(spec), dict[Model, Model]()

    def device(each: wire.Device) -> Device:
        model = _model(spec.driver, each)
        return Device(
            each.name,
            known.setdefault(model, model),
            _attributes(spec.driver, each.attributes),
            _nodes(each) if spec.per_device_node_selection else nodes,
            bool(spec.node_name or each.node_name or each.binds_to_node),
        )

    return Slice(spec, tuple(map(device, spec.devices)), tuple(counters))


def _nodes(source: wire.SliceSpec | wire.Device) -> NodeSelector:
    if source.node_name:
        return frozenset({equal_to({NAME_FIELD: source.node_name})})
    if source.node_selector:
        return node_selector(source.node_selector)
    return ANY_NODE if source.all_nodes else frozenset()


def _attributes(driver: str, attributes: Mapping[str, wire.Attribute]) -> dict[str, Value]:
    found = {}
    for name, attribute in sorted(attributes.items(), key=lambda item: "/" in item[0]):
        for kind in attribute.__struct_fields__:
            if (value := getattr(attribute, kind)) is not None:
                found[name if "/" in name else f"{driver}/{name}"] = kind, value
    return found


def _model(driver: str, device: wire.Device) -> Model:
    draws = device.consumes_counters
    return Model(
        driver,
        tuple(_capacity(name, device.capacity[name]) for name in sorted(device.capacity)),
        tuple(each for draw in draws for each in _counters(draw.counter_set, draw.counters)),
        tuple(taint for taint in device.taints if taint.effect in ("NoSchedule", "NoExecute")),
        device.allow_multiple_allocations,
        bool(device.binding_conditions),
        bool(device.node_allocatable_resource_mappings),
    )


def _counters(counter_set: str, counters: Mapping[str, wire.Counter]) -> Counters:
    return tuple(((counter_set, name), billionths(counters[name].value)) for name in sorted(counters))


def _capacity(name: str, capacity: wire.Capacity) -> Capacity:
    value, policy = billionths(capacity.value), capacity.request_policy or wire.RequestPolicy()
    bounds = policy.valid_range or wire.ValidRange()
    step = billionths(bounds.step or 0)
    return Capacity(
        name,
        value,
        value if policy.default is None else billionths(policy.default),
        tuple(map(billionths, policy.valid_values)),
        billionths(bounds.min or 0),
        None if bounds.max is None else billionths(bounds.max),
        step + -step % UNIT,  # the scheduler steps in whole numbers
    )
