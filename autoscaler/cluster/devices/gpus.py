"""Which devices are GPUs, for prices and limits."""

from collections.abc import Sequence

from autoscaler.cluster.devices.wire import Device, SliceSpec

_BUS_ID = "resource.kubernetes.io/pciBusID"


def is_gpu_driver(driver: str) -> bool:
    return "gpu" in driver


def gpu_count(slices: Sequence[SliceSpec]) -> int:
    """How many cards one node's slices stand for. The partitions of a card count once."""
    ours = sorted((s for s in slices if is_gpu_driver(s.driver)), key=lambda each: each.pool.generation)
    newest = {(each.driver, each.pool.name): each.pool.generation for each in ours}
    current = (each for each in ours if each.pool.generation == newest[each.driver, each.pool.name])
    devices = [(each, device) for each in current for device in each.devices]
    # NVIDIA's driver publishes a card a second time, for passthrough.
    if all(_BUS_ID in device.attributes for _, device in devices):
        return len({device.attributes[_BUS_ID].string for _, device in devices})
    return len({(each.driver, each.pool.name, _card(device)) for each, device in devices})


def _card(device: Device) -> str | None:
    if device.consumes_counters:
        return device.consumes_counters[0].counter_set
    parent = device.attributes.get("parentUUID")  # of a partition that NVIDIA's driver found in place
    return parent.string if parent else device.name
