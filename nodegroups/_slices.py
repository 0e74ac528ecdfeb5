"""Device pools as the specs of `resource.k8s.io/v1` ResourceSlices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from nodegroups._devices import Device, DevicePool
from nodegroups._units import format_quantity

Json = dict[str, Any]

# The most that the API server takes in one slice.
_DEVICES, _PARTITIONS, _COUNTER_SETS = 128, 64, 8
_TYPES = {bool: "bool", int: "int", str: "string"}


def slice_specs(pools: Sequence[DevicePool], node_name: str) -> list[Json]:
    """What the drivers of that node would publish."""
    specs, seen = [], Counter[str]()
    for pool in pools:
        seen[pool.driver] += 1
        name = node_name if seen[pool.driver] == 1 else f"{node_name}/{seen[pool.driver]}"
        parts = list(_parts(pool))
        about = {"name": name, "generation": 1, "resourceSliceCount": len(parts)}
        specs += [{"driver": pool.driver, "nodeName": node_name, "pool": about, **part} for part in parts]
    return specs


def resource_slices(pools: Sequence[DevicePool], node_name: str, node_uid: str) -> list[Json]:
    """The same as whole objects. Their node owns them, so that they go with it."""
    owner = {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node_uid, "controller": True}
    return [
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceSlice",
            "metadata": {"name": f"{node_name}-{spec['driver']}-{number:03}", "ownerReferences": [owner]},
            "spec": spec,
        }
        for number, spec in enumerate(slice_specs(pools, node_name))
    ]


def _parts(pool: DevicePool) -> Iterator[Json]:
    """A slice holds counters or devices, never both."""
    sets = [{"name": name, "counters": _values(counters)} for name, counters in pool.counters.items()]
    for start in range(0, len(sets), _COUNTER_SETS):
        yield {"sharedCounters": sets[start : start + _COUNTER_SETS]}
    most = _PARTITIONS if sets else _DEVICES
    for start in range(0, len(pool.devices), most):
        yield {"devices": list(map(_device, pool.devices[start : start + most]))}


def _device(device: Device) -> Json:
    attributes = {name: {_TYPES[type(value)]: value} for name, value in device.attributes.items()}
    fields = {
        "name": device.name,
        "attributes": attributes | {name: {"version": text} for name, text in device.versions.items()},
        "capacity": _values(device.capacity),
        "allowMultipleAllocations": device.shared,
        "consumesCounters": [{"counterSet": k, "counters": _values(v)} for k, v in device.consumes.items()],
    }
    return {key: value for key, value in fields.items() if value}


def _values(amounts: Mapping[str, Fraction]) -> Json:
    return {name: {"value": format_quantity(amount)} for name, amount in amounts.items()}
