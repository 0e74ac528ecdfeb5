"""What templates learn of DRA devices, and when a node that has them is ready."""

import base64
import json
import zlib
from pathlib import Path

import pytest

from autoscaler.control.device_pools import declared_slices
from autoscaler.planning.model import NodeState
from nodegroups import Device, DevicePool
from tests.builders import GPU, HOUR, MINUTE, World, config_map, group, node, pod
from tests.control.devices import (
    DRIVER,
    TWO_GPUS,
    edit_slices,
    gpus,
    next_devices,
    next_slices,
    partitions,
    values,
)
from tests.control.test_state import NAME, stored
from tests.scheduling.devices import device_class

# As the first release that learned devices wrote it. Never edit it.
WITH_DEVICES = Path(__file__).parent / "state-version-1-devices.json"
NO_PLUGIN = {"capacity": {GPU: 0}}


def world_of(*things, publishes=gpus, **flags):
    world = World(**{"scale_down_enabled": False, "scan_interval": MINUTE} | flags)
    world.kubelets.devices_of = lambda machine: publishes(machine.node_name)
    return world.add(*things)


def launch(world, pools=gpus):
    """A new node, once it has had all the time that it is given to start."""
    world.plan()
    world.kubelets.devices_of = lambda machine: pools(machine.node_name)
    before = world.nodes
    world.clock.sleep(5)
    world.cloud.set_target("web", len(before) + 1)
    world.settle_cluster()
    world.plan()
    world.plan(after=15 * MINUTE)
    return (world.nodes - before).pop()


def empty(world):
    world.plan()
    for machine in world.cloud.machines("web"):
        world.cloud.remove("web", machine.id)
    world.cloud.unnamed_victims.clear()
    world.settle_cluster()
    world.plan()


def state_of(world, name):
    world.plan()
    return world.loop.fleet.states[name]


def nothing(_):
    return []


def test_an_empty_group_keeps_its_devices_across_a_restart():
    world = world_of(node("n1"), publishes=partitions)
    learned = next_slices(world)
    empty(world)

    world.crash()

    assert not world.nodes
    assert next_slices(world) == learned
    real = declared_slices(partitions("n1"))
    assert [each.shared_counters for each in learned] == [each.shared_counters for each in real]
    assert [(d.capacity, d.consumes_counters) for each in learned for d in each.devices] == [
        (d.capacity, d.consumes_counters) for each in real for d in each.devices
    ]


def test_real_devices_replace_declared_ones():
    world = world_of(group(devices=TWO_GPUS))
    assert [set(device.attributes) for device in next_devices(world)] == [{"type"}] * 2

    launch(world)

    assert values(next_devices(world), "productName") == ["H100"] * 2


def test_no_next_node_has_the_values_of_one_particular_device():
    world = world_of(node("n1"))
    real = gpus("n1")[0].devices[0].attributes
    assert real["uuid"] not in values(next_devices(world), "uuid")

    second = launch(world)

    assert not {real["plate"], f"{second}/0"} & set(values(next_devices(world), "plate"))
    assert [device.attributes["index"].integer for device in next_devices(world)] == [0, 1]


def test_partitions_of_one_card_still_match_each_other():
    parents = values(next_devices(world_of(node("n1"), publishes=partitions)), "parentUUID")

    assert [parents.count(each) for each in set(parents)] == [25] * 8


def test_a_like_node_does_not_change_the_stored_devices():
    world = world_of(node("n1"), node("n2", age=MINUTE))
    world.plan()
    before = json.loads(stored(world))["slices"]

    launch(world, lambda name: [DevicePool(DRIVER, gpus(name)[0].devices[::-1])])

    assert json.loads(stored(world))["slices"] == before


def taint_one(spec):
    spec["devices"][0]["taints"] = [{"key": "xid", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda spec: spec["devices"].pop(), id="a device has failed"),
        pytest.param(taint_one, id="a device is tainted"),
        pytest.param(lambda spec: spec["pool"].update(resourceSliceCount=2), id="the pool is incomplete"),
        pytest.param(lambda spec: spec["devices"].clear(), id="the driver has not found its devices"),
    ],
)
def test_a_damaged_node_does_not_teach(damage):
    world = world_of(node("n1"), node("n2"))
    learned = next_slices(world)
    empty(world)
    world.cloud.set_target("web", 1)
    world.settle_cluster()

    edit_slices(world, *world.nodes, damage)
    world.plan()
    world.plan(after=HOUR)

    assert next_slices(world) == learned != ()


def test_two_new_nodes_in_a_row_that_have_fewer_devices_are_believed():
    world = world_of(group(devices=f"driver={DRIVER} count=8"))

    launch(world)
    assert len(next_devices(world)) == 8
    launch(world)
    assert len(next_devices(world)) == 2


def test_older_nodes_do_not_bring_back_what_a_newer_one_refuted():
    world = world_of(node("n1"))
    newer = launch(world, lambda name: gpus(name, productName="B200"))

    world.cloud.remove("web", newer)
    world.run(2 * MINUTE).plan(after=2 * HOUR)

    assert values(next_devices(world), "productName") == ["B200"] * 2


def test_a_driver_that_two_new_nodes_lack_is_tried_again_ever_more_seldom():
    world = world_of(group(devices=TWO_GPUS), publishes=nothing)
    launch(world, nothing)
    assert next_devices(world)

    for hours in (1, 4, 16):
        launch(world, nothing)
        world.clock.sleep(hours * HOUR - 2 * MINUTE)
        assert not next_devices(world)
        world.clock.sleep(2 * MINUTE)
        assert next_devices(world)


def test_a_missing_driver_is_back_as_soon_as_a_new_node_shows_it():
    world = world_of(group(devices=TWO_GPUS), publishes=nothing)
    late, _ = launch(world, nothing), launch(world, nothing)

    world.kubelets.publish(late, gpus(late))

    assert len(next_devices(world)) == 2


def test_a_driver_that_only_an_old_node_has_is_not_the_groups():
    world = world_of(node("n1"), node("n2", age=2), node("n3", age=1), publishes=nothing)
    world.kubelets.publish("n1", [DevicePool("usb.example.com", [Device("dongle")])])

    world.plan(after=2 * HOUR)

    assert not next_devices(world)


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        pytest.param({"labels": {"team": "vision"}}, True, id="a label"),
        pytest.param({"labels": {"cloud.google.com/gke-accelerator": "l4"}}, False, id="the kind of GPU"),
        pytest.param({"capacity": {"cpu": 64}}, False, id="the machine"),
    ],
)
def test_devices_are_forgotten_when_the_machine_changes(change, kept):
    world = world_of(node("n1"))
    world.plan()

    world.groups["web"].declares = change

    assert bool(next_devices(world)) == kept


def test_a_changed_declaration_beats_what_was_learned():
    world = world_of(group(devices=TWO_GPUS), node("n1"))
    world.plan()

    world.groups["web"].declares = {"devices": gpus("", 4, productName="B200")}

    assert values(next_devices(world), "productName") == ["B200"] * 4


def test_a_first_declaration_does_not_disown_the_nodes():
    world = world_of(node("n1"))
    world.plan()

    world.groups["web"].declares = {"devices": [DevicePool(DRIVER, [Device("a"), Device("b")])]}

    assert values(next_devices(world), "productName") == ["H100"] * 2


@pytest.mark.parametrize("declares", [True, False], ids=["declared", "learned"])
def test_a_node_is_starting_until_its_pool_is_complete(declares):
    world = world_of(group(driver_time=600, devices=TWO_GPUS if declares else ""))
    if not declares:
        world.add(node("n1")).kubelets.publish("n1", gpus("n1"))
    world.plan()
    world.cloud.set_target("web", len(world.nodes) + 1)
    world.settle_cluster()
    (new,) = world.nodes - {"n1"}
    assert state_of(world, new) is NodeState.STARTING

    world.kubelets.publish(new, gpus(new))
    edit_slices(world, new, lambda spec: spec["pool"].update(resourceSliceCount=2))
    assert state_of(world, new) is NodeState.STARTING

    edit_slices(world, new, lambda spec: spec["pool"].update(resourceSliceCount=1))
    assert state_of(world, new) is NodeState.READY


def test_gpus_that_the_cloud_takes_for_a_plugins_are_not_awaited():
    world = world_of(group(gpus=2, really=NO_PLUGIN))
    world.cloud.set_target("web", 1)
    world.settle_cluster()
    assert state_of(world, *world.nodes) is NodeState.READY

    empty(world)
    world.plan(after=8 * 24 * HOUR)

    assert len(next_devices(world)) == 2
    assert not world.loop.fleet.groups["web"].offerings[0].node.allocatable.get(GPU)


def test_an_empty_group_goes_back_to_the_device_plugin_while_the_driver_is_uninstalled():
    its_class = device_class(selectors=[{"cel": {"expression": f"device.driver == '{DRIVER}'"}}])
    world = world_of(its_class, group(gpus=2, really=NO_PLUGIN), node("n1"))
    empty(world)

    def offered():
        devices = next_devices(world)
        return len(devices), world.loop.fleet.groups["web"].offerings[0].node.allocatable.get(GPU, 0)

    world.api.delete("DeviceClass", "gpu")
    world.crash()
    world.plan(after=2 * HOUR)
    assert offered() == (0, 2)

    world.add(its_class)
    assert offered() == (2, 0)


@pytest.mark.parametrize("devices", [TWO_GPUS, ""], ids=["declared", "learned"])
def test_a_node_stays_ready_while_its_driver_is_gone(devices):
    world = world_of(group(gpus=2, devices=devices, really=NO_PLUGIN), node("n1"), node("n2"))
    learned = next_slices(world)

    for name in world.nodes:
        world.kubelets.publish(name, ())
    world.crash()
    world.plan(after=2 * HOUR)

    assert set(world.loop.fleet.states.values()) == {NodeState.READY}
    assert next_slices(world) == learned


def test_a_node_whose_declared_devices_never_come_is_ready_in_the_end():
    world = world_of(group(gpus=2, devices=TWO_GPUS), publishes=nothing)

    assert state_of(world, launch(world, nothing)) is NodeState.READY


@pytest.mark.parametrize("devices", [TWO_GPUS, ""], ids=["declared", "undeclared"])
def test_while_slices_cannot_be_read_no_device_is_promised_and_no_node_is_unready(devices):
    user = pod(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}], schedulerName="other")
    world = world_of(group(gpus=2, devices=devices, really=NO_PLUGIN), node("n1"), user, publishes=nothing)
    world.loop.snapshot.unread = frozenset({"ResourceSlice"})

    assert not next_devices(world)
    assert state_of(world, "n1") is NodeState.READY


@pytest.mark.slow
def test_many_groups_of_partitions_fit_in_the_config_map():
    names = [f"g{number}" for number in range(120)]
    world = world_of(
        [node(name, group=name) for name in names],
        publishes=lambda name: partitions(name, cards=1 + int(name[1:]) % 8, each=20 + int(name[1:]) // 8),
    )
    learned = next_slices(world, "g119")
    for name in names:
        world.kubelets.publish(name, ())

    world.crash()

    assert len(stored(world)) < 2**19
    assert next_slices(world, "g119") == learned != ()


def test_stored_devices_always_load():
    world = World(group(devices=TWO_GPUS), config_map(NAME, state=WITH_DEVICES.read_text()))

    assert values(next_devices(world), "productName") == ["H100"] * 2


@pytest.mark.parametrize(
    "packed",
    [
        pytest.param(b"text", id="not compressed"),
        pytest.param(zlib.compress(b"[3]"), id="not slices"),
        pytest.param(
            zlib.compress(
                b'[{"driver":"a","pool":{"name":"a"},"devices":[{"name":"a","capacity":{"a":{"value":"x"}}}]}]'
            ),
            id="not a quantity",
        ),
    ],
)
def test_stored_devices_that_cannot_be_read_give_way_to_declared_ones(packed):
    state = json.loads(WITH_DEVICES.read_text())
    for each in state["slices"]:
        each["packed"] = base64.b64encode(packed).decode()

    world = World(group(devices=TWO_GPUS), config_map(NAME, state=json.dumps(state)))

    assert [set(device.attributes) for device in next_devices(world)] == [{"type"}] * 2
