"""Rolling a new template through a group."""

from dataclasses import replace

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning.settings import Budget
from nodegroups import Taint
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, group, node, pod
from tests.builders.cloud import GivenDriver
from tests.planning.lifecycle import evictions, full, kept, spoil_new_nodes

pytestmark = pytest.mark.slow

OLD = [f"n{number}" for number in range(6)]


def drifted(**flags):
    flags = {"replace_drifted_nodes": True, "disruption_budget": Budget("50%")} | flags
    world = World(group(max_size=20, boot_time=60), [full(name) for name in OLD], **flags)
    world.plan()
    world.cloud.change_template("web")
    return world


def test_it_is_off_by_default():
    assert not drifted(replace_drifted_nodes=False).run(HOUR).told(Act.TAINT)


def test_one_node_tries_the_template_and_then_the_rest_follow_by_the_budget():
    world = drifted().run(50)

    assert (world.launches, kept(world, "n5")) == ({"web": 1}, "awaits-first-new-node")
    assert world.run(50).launches["web"] >= 4
    assert (sorted(world.run(10 * MINUTE).deleted), world.launches, evictions(world)) == (OLD, {"web": 6}, 6)


def never_registers(world):
    world.cloud.inject(Fault.NEVER_REGISTERS)


def never_starts(world):
    world.groups["web"].really = {"taints": [Taint("node.cilium.io/agent-not-ready")]}


@pytest.mark.parametrize("spoil", [never_registers, never_starts, spoil_new_nodes])
def test_the_roll_stops_at_a_first_node_that_does_not_become_healthy(spoil):
    world = drifted()
    spoil(world)
    world.run(HOUR)

    assert (world.launches, world.told(Act.EVICT), kept(world, "n5")) == ({"web": 1}, [], "roll-stopped")
    assert world.loop.plan.rolls[0].blockers[0][1] == len(OLD)


@pytest.mark.parametrize("minutes", [17, 30], ids=["during the back-off", "after it"])
def test_a_stopped_roll_goes_on_once_the_template_is_mended(minutes):
    world = drifted()
    world.cloud.inject(Fault.NEVER_REGISTERS)
    world.run(minutes * MINUTE).cloud.clear(Fault.NEVER_REGISTERS)
    world.cloud.change_template("web")

    assert not world.run(20 * MINUTE).nodes & set(OLD)


def test_a_restart_does_not_pass_over_a_first_node_that_failed():
    world = drifted()
    never_starts(world)
    for _ in range(6):
        world.run(5 * MINUTE).crash()

    assert (world.run(MINUTE).launches, world.told(Act.EVICT)) == ({"web": 1}, [])


def test_a_provider_that_calls_every_machine_drifted_does_not_roll_for_ever(monkeypatch):
    state = GivenDriver._state

    def always(self, group_id):
        found = state(self, group_id)
        return replace(found, instances=[replace(each, drift="so it says") for each in found.instances])

    monkeypatch.setattr(GivenDriver, "_state", always)
    world = drifted().run(3 * HOUR)

    assert (world.launches, kept(world, "n5")) == ({"web": 2}, "roll-stopped")


def test_new_nodes_that_no_pod_can_use_cost_no_old_one():
    world = World(group(min_size=3), [node(name, pod(cpu=1)) for name in "abc"], replace_drifted_nodes=True)
    world.configure(scale_down_unneeded_time=10 * HOUR)
    world.plan()
    world.cloud.change_template("web")
    world.groups["web"].really = {"taints": [Taint("undeclared")]}

    assert (world.run(HOUR).nodes >= set("abc"), evictions(world)) == (True, 0)


def test_a_drifted_group_whose_provider_raises_stops_no_plan(monkeypatch):
    world = World(
        full("a"), full("b"), group("other"), replace_drifted_nodes=True, disruption_budget=Budget(0)
    )
    world.cloud.change_template("web")
    world.run(2 * MINUTE)
    provider = world.cloud.open()

    def broken(*_):
        raise RuntimeError

    provider.refresh()
    monkeypatch.setattr(type(provider.node_groups()[0]), "instances", broken)
    monkeypatch.setattr(type(provider), "instance_for_node", broken)

    assert not world.plan(after=10).commands


@pytest.mark.parametrize("spoil", [never_registers, spoil_new_nodes])
def test_nodes_that_also_expire_wait_for_the_same_one_machine(spoil):
    world = drifted()
    spoil(world)
    world.run(10).configure(max_node_age=HOUR / 2)

    assert (world.run(HOUR).launches, evictions(world)) == ({"web": 1}, 0)
