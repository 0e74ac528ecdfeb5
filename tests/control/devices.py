"""Nodes whose GPUs a DRA driver publishes."""

import uuid

from autoscaler.control.device_pools import devices_of
from nodegroups import Device, DevicePool

DRIVER = "gpu.nvidia.com"
TWO_GPUS = f"driver={DRIVER} count=2 type=gpu"


def gpus(node, count=2, **attributes):
    """Each has a uuid, and a plate that only a comparison of nodes shows to be its own."""

    def gpu(index):
        own = {"uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{node}{index}')}", "plate": f"{node}/{index}"}
        shown = {"type": "gpu", "productName": "H100", "index": index, **own, **attributes}
        return Device(f"gpu-{index}", attributes=shown, capacity={"memory": "80Gi"})

    return [DevicePool(DRIVER, [gpu(index) for index in range(count)])]


def partitions(node, cards=8, each=25):
    """As MIG publishes them: every partition that could be made, drawing on its card's counters."""
    counters = {f"memory-slice-{n}": 1 for n in range(8)} | {"multiprocessors": 132, "memory": "80Gi"}
    devices = [
        Device(
            f"gpu-{card}-mig-{n}",
            attributes={"type": "mig", "profile": f"{n % 7 + 1}g", "parentUUID": f"{node}-{card}"},
            versions={"driverVersion": "580.65.6"},
            capacity={"memory": f"{n % 7 + 1}0Gi", "multiprocessors": 16 * (n % 7 + 1)},
            consumes={f"gpu-{card}": {f"memory-slice-{n % 8}": 1, "memory": f"{n % 7 + 1}0Gi"}},
        )
        for card in range(cards)
        for n in range(each)
    ]
    return [DevicePool(DRIVER, devices, counters={f"gpu-{card}": counters for card in range(cards)})]


def next_slices(world, name="web"):
    world.plan()
    return world.loop.fleet.groups[name].offerings[0].template_node.slices


def next_devices(world, name="web"):
    return devices_of(next_slices(world, name))


def values(devices, attribute):
    return [device.attributes[attribute].string for device in devices]


def edit_slices(world, node, change):
    for name, manifest in list(world.api.objects["ResourceSlice"].items()):
        if manifest["spec"]["nodeName"] == node:
            world.api.edit("ResourceSlice", name, lambda each: change(each["spec"]))
