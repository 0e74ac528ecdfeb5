"""While the loop cannot trust what it sees, it removes nothing."""

import pytest

from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from nodegroups.testing import Fault
from tests.builders import MINUTE, World, group, node, pod
from tests.control.scene import doomed, is_untouched, undone


def go_blind(world, blind=True):
    world.api.fresh = world.api.watching = not blind


def test_a_node_that_only_seems_empty_stays():
    world = World(node("n1"), scan_interval=MINUTE).run(MINUTE)
    go_blind(world)
    world.bind("n1", pod(cpu=4))

    assert world.run(15 * MINUTE).plan().kept == {"n1": reasons.StaleView()}
    go_blind(world, False)
    assert not world.run(MINUTE).told(Act.TAINT)


@pytest.mark.parametrize("act", [Act.TAINT, Act.EVICT])
def test_a_removal_under_way_is_undone(act):
    world = doomed(pod())
    world.kubelets.shutdown_time = 20
    world.run_until(lambda: world.told(act))
    go_blind(world)

    assert undone(world) == reasons.StaleView()
    assert is_untouched(world.run(MINUTE))


def test_a_machine_that_registered_unseen_is_neither_deleted_nor_held_against_its_group():
    world = World(group(boot_time=2 * MINUTE), pod(cpu=4), scan_interval=MINUTE).run(MINUTE)
    go_blind(world)
    world.run(20 * MINUTE)
    go_blind(world, False)

    assert (world.run(MINUTE).launches, world.deleted) == ({"web": 1}, [])
    assert not world.told(Act.BACK_OFF)


def test_nothing_is_resized_while_the_cloud_cannot_be_read():
    world = World(node("idle", cpu=1), group("big"), scan_interval=MINUTE).run(MINUTE)
    world.cloud.inject(Fault.THROTTLED_READS)
    world.add(pod(cpu=4)).run(15 * MINUTE)
    assert world.sizes == {"web": 1, "big": 0}
    assert not world.told(Act.TAINT)

    world.cloud.clear(Fault.THROTTLED_READS)
    assert not world.run(2 * MINUTE).pending


@pytest.mark.parametrize(
    ("waiting", "calls"),
    [
        pytest.param([pod(cpu=4)], range(3, 6), id="sooner while pods wait, with growing pauses"),
        pytest.param([], range(1), id="otherwise at the next beat"),
    ],
)
def test_a_refresh_that_failed_is_tried_again(waiting, calls, monkeypatch):
    world, tries = World(group(), scan_interval=MINUTE), []
    provider = world.cloud.open()
    refresh = provider.refresh
    monkeypatch.setattr(world.cloud, "open", lambda: provider)
    monkeypatch.setattr(provider, "refresh", lambda: tries.append(world.clock.now()) or refresh())
    world.run(MINUTE - 1)
    world.cloud.inject(Fault.THROTTLED_READS)
    world.add(*waiting).run(1.25)
    tries.clear()

    world.run(10)
    assert len(tries) in calls

    world.cloud.clear(Fault.THROTTLED_READS)
    assert world.run(10).sizes == {"web": len(waiting)}
