import pytest

from autoscaler.control.notes import Act
from autoscaler.control.pause import PAUSE_CONFIG_MAP, read_pause
from nodegroups.testing import Fault
from tests.builders import World, config_map, group, node, pod, pods

QUICK = {"scale_down_unneeded_time": 20, "scale_down_delay_after_add": 0}
HARD_TAINT = "ToBeDeletedByClusterAutoscaler"


def button(**data):
    return config_map(PAUSE_CONFIG_MAP, **data)


def test_removals_wait_while_scale_up_goes_on():
    world = World(node("idle"), group("big", cpu=16), button(), pod(cpu=10), **QUICK).run(90)
    assert world.sizes == {"web": 1, "big": 1}
    assert PAUSE_CONFIG_MAP in str(world.loop.plan.kept["idle"])

    world.api.delete("ConfigMap", f"kube-system/{PAUSE_CONFIG_MAP}")

    assert world.run(15).deleted == ["idle"]


def test_one_group_can_be_paused_alone():
    world = World(node("a", group="web"), node("b", group="batch"), button(groups="web"), **QUICK)

    assert world.run(60).deleted == ["b"]


def drain_in_flight():
    world = World(node("light", pod("app")), node("heavy", pod(cpu=3)), **QUICK)
    world.run_until(lambda: world.told(Act.TAINT))
    return world


def test_a_drain_in_flight_is_undone():
    world = drain_in_flight().add(button()).run(60)

    assert (world.deleted, world.told(Act.EVICT), world.cordoned("light")) == ([], [], False)
    assert HARD_TAINT not in world.taints("light")


def test_an_eviction_that_is_queued_already_is_called_off():
    world = drain_in_flight()
    queued = world.loop.snapshot.pods["default/app"]
    assert world.loop.may_evict(queued)

    assert not world.add(button(groups="web")).run(1).loop.may_evict(queued)


def test_a_machine_that_never_registers_is_kept():
    world = World(group(max_size=1), pod(), button(), max_node_provision_time=30)
    world.cloud.inject(Fault.NEVER_REGISTERS)

    assert (world.run(90).deleted, world.sizes) == ([], {"web": 1})


def test_nothing_is_consolidated():
    def after(*things):
        groups = group("dear", cpu=16, price=8), group("cheap", price=1)
        world = World(groups, node("big", pod(), group="dear"), things, consolidation_enabled=True, **QUICK)
        return world.run(180).sizes

    assert after() == {"dear": 0, "cheap": 1}
    assert after(button(groups="dear")) == {"dear": 1, "cheap": 0}


def test_stopping_undoes_a_drain_and_begins_nothing():
    world = drain_in_flight()
    world.loop.stop()
    world.add(pods(3, cpu=4)).run_until(lambda: world.loop.idle, within=10)

    assert (world.run(30).sizes, world.told(Act.EVICT), world.cordoned("light")) == ({"web": 2}, [], False)
    assert "shutting down" in str(*world.told(Act.UNDO))


@pytest.mark.parametrize(
    ("data", "paused"),
    [
        pytest.param(None, set(), id="no ConfigMap"),
        pytest.param({}, None, id="an empty one"),
        pytest.param({"groups": " "}, None, id="an empty list"),
        pytest.param({"groups": "MachineSet/a/web"}, {"MachineSet/a/web"}, id="an id"),
        pytest.param(
            {"groups": "Web"}, {"MachineSet/a/web", "MachineSet/b/web"}, id="its last part, in any case"
        ),
        pytest.param({"groups": "a/web,\r\nbatch\r\n"}, {"MachineSet/a/web", "batch"}, id="a list"),
        pytest.param({"groups": "eb"}, None, id="a name that no group has"),
        pytest.param({"group": "batch"}, None, id="a mistyped key"),
    ],
)
def test_a_button_that_cannot_be_followed_pauses_all(data, paused):
    assert read_pause(data, ["MachineSet/a/web", "MachineSet/b/web", "batch"]).groups == paused
