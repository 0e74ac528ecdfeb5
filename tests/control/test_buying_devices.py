"""A pod with a claim buys a bounded number of nodes, whatever its group's drivers turn out to do."""

import pytest

from nodegroups import DevicePool
from tests.builders import HOUR, MINUTE, World, group, node, pod
from tests.control.devices import gpus
from tests.scheduling import devices as d

pytestmark = pytest.mark.slow


def world_of(*things, asks, real):
    world = World(scan_interval=MINUTE)
    world.kubelets.devices_of = lambda machine: [
        DevicePool(d.DRIVER, pool.devices) for pool in gpus(machine.node_name, real) if real
    ]
    claimant = pod("train", resourceClaims=d.from_templates("gpu"))
    return world.add(*things, d.device_class(), d.template(d.asking(asks)), claimant)


def declaring(count, **spec):
    return group(gpus=count, devices=f"driver={d.DRIVER} count={count} productName=A100", **spec)


def test_a_slow_driver_buys_one_node_which_is_not_removed_meanwhile():
    world = world_of(declaring(2, driver_time=14 * MINUTE), asks=d.exactly(2), real=2).run(HOUR)

    assert (world.launches, world.deleted, world.pending) == ({"web": 1}, [], set())


@pytest.mark.parametrize(
    ("asks", "real", "bought"),
    [
        pytest.param(d.exactly(1, f"{d.attribute('productName')} == 'A100'"), 8, 1, id="another product"),
        pytest.param(d.exactly(8), 4, 2, id="fewer devices"),
        pytest.param(d.exactly(1), 0, 4, id="no driver: two, and one after 1 and 4 hours"),
    ],
)
def test_a_wrong_declaration_stops_buying(asks, real, bought):
    world = world_of(declaring(8), asks=asks, real=real).run(8 * HOUR)

    assert (world.launches, world.sizes) == ({"web": bought}, {"web": 0})


@pytest.mark.parametrize(("attribute", "bought"), [("uuid", 0), ("plate", 1)])
def test_a_pod_that_selects_a_device_of_a_full_node_stops_buying(attribute, bought):
    wanted = gpus("n1")[0].devices[0].attributes[attribute]
    asks = d.exactly(1, f"{d.attribute(attribute)} == '{wanted}'")

    world = world_of(node("n1", pod(cpu=4, owner=None)), asks=asks, real=2).run(3 * HOUR)

    assert (sum(world.launches.values()), world.nodes) == (bought, {"n1"})
