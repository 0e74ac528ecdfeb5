"""A pattern that declares DRA devices."""

import pytest

from nodegroups.testing import MachineType
from tests.builders import HOUR, MINUTE, group, pod
from tests.offerings.scene import ONE_ZONE, TYPE, pool, selling, types, world
from tests.scheduling import devices as d

pytestmark = pytest.mark.slow

SOLD = [
    MachineType("plain", 8, 32, 0.1),
    MachineType("double", 8, 32, 0.5, gpus=2),
    *(MachineType(f"gpu-{number}", 8 * number, 32 * number, number, gpus=1) for number in range(1, 7)),
]


def claimant(name, **keys):
    return pod(name, resourceClaims=d.from_templates("gpu"), **keys)


def gpu_pool(*claimants, gpus=1):
    pattern = group("web", max_size=0, gpus=gpus, devices=f"driver={d.DRIVER} count=1")
    things = d.device_class(), d.template(d.asking(d.exactly(1))), *claimants
    return selling(world(*things, pools=[pool(ONE_ZONE)], pattern=pattern, scan_interval=MINUTE), *SOLD)


def break_driver(w):
    """Returns what mends it."""
    working, w.kubelets.devices_of = w.kubelets.devices_of, lambda machine: ()
    return lambda: setattr(w.kubelets, "devices_of", working)


def launches(w):
    return sum(w.launches.values())


@pytest.mark.parametrize("gpus", [1, 0], ids=["as many as it has", "or else as many as it declares"])
def test_a_claim_buys_a_type_with_the_patterns_gpus(gpus):
    w = gpu_pool(claimant("train"), gpus=gpus).run(5 * MINUTE)

    assert (types(w), w.pending) == ({"gpu-1": 1}, set())


def test_a_driver_that_never_publishes_is_retried_ever_later_for_the_whole_pool():
    w = gpu_pool(claimant("train"))
    break_driver(w)

    assert [launches(w.run(hours * HOUR)) for hours in (1, 1, 3, 2)] == [2, 3, 3, 4]
    w.crash()
    assert launches(w.run(7 * HOUR)) == 4


def test_one_silent_node_in_each_of_two_groups_stops_both():
    w = gpu_pool(*(claimant(name, nodeSelector={TYPE: name}) for name in ("gpu-1", "gpu-2")))
    break_driver(w)

    assert launches(w.run(HOUR)) == 2


@pytest.mark.parametrize(("new_template", "wait"), [(False, HOUR), (True, 10 * MINUTE)])
def test_a_mended_driver_is_bought_for_at_the_next_try_or_under_a_new_template(new_template, wait):
    w = gpu_pool(claimant("train"))
    mend = break_driver(w)
    w.run(45 * MINUTE)

    mend()
    if new_template:
        w.cloud.change_template("web")

    assert (w.run(wait).pending, launches(w)) == (set(), 3)


def test_a_group_whose_own_node_has_the_driver_still_grows():
    w = gpu_pool(claimant("first", nodeSelector={TYPE: "gpu-3"})).run(5 * MINUTE)
    w.kubelets.devices_of = lambda machine: machine.node.devices * (machine.node.labels[TYPE] == "gpu-3")

    w.add(claimant("second")).run(45 * MINUTE)

    assert (w.pending, types(w)["gpu-3"]) == (set(), 2)


@pytest.mark.parametrize("cloud", [None, "aws", "gce", "azure", "openstack", "clusterapi", "openshift"])
def test_a_created_group_publishes_its_patterns_devices_as_late_as_that_does(simulate, cloud):
    shape = {"cpu": 8, "memoryGiB": 32, "gpus": 1, "price": 1}
    devices = {"devices": "driver=gpu.nvidia.com count=1", "driverTime": "4m"}

    run = simulate(
        *([f"--cloud-provider={cloud}"] if cloud else []),
        duration="8m",
        machineTypes=[{"name": "g1", **shape}],
        groups=[{"name": "gpu", "maxSize": 0, **shape, **devices}],
        jobs=[{"name": "train", "cpu": 1, "devices": {"class": "gpu.nvidia.com"}, "runTime": "1h"}],
        settings=[{"name": "any", "config": {"version": 1, "pools": [pool(pattern="gpu")]}}],
    )

    assert sum(each["launches"] for each in run["groups"]) == 1
    assert 4 * MINUTE <= run["longestWaitSeconds"] < 7 * MINUTE
