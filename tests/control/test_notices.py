"""What counts as a notice, and how soon it brings a plan."""

from email.utils import formatdate

import pytest

from autoscaler.cluster import keys
from autoscaler.control.notes import Act
from autoscaler.planning.model import NodeState
from autoscaler.planning.settings import Condition, Config, Pool
from tests.builders import MINUTE, World, group, grown, node, pod, pods, taint
from tests.live.scenes import LiveWorld
from tests.planning.lifecycle import set_condition

HANDLER = "aws-node-termination-handler/"
SPOT = taint(HANDLER + "spot-itn")
AKS_DRAIN = taint("remediator.kubernetes.azure.com/unschedulable")
GKE = taint("cloud.google.com/impending-node-termination")
OWN = {
    "interruption_taint": ("example.com/going",),
    "interruption_condition": (Condition("going", "True", 90),),
}


def azure(world, event, seconds):
    return f"{event} Scheduled: {formatdate(world.clock.now() + seconds, usegmt=True)}. For more, see..."


def noticed(world):
    """The seconds that `n1` has left, and whether it is preempted."""
    world.plan()
    notice = world.loop.fleet.notices.get("n1")
    return notice and (notice.deadline and round(notice.deadline - world.clock.now()), notice.preemption)


@pytest.mark.parametrize(
    ("given", "spot", "expected"),
    [
        (SPOT, True, (120, True)),
        (taint(HANDLER + "scheduled-maintenance"), False, (None, False)),
        (taint(HANDLER + "asg-lifecycle-termination"), True, (None, False)),
        (taint(HANDLER + "rebalance-recommendation"), True, None),
        (taint("cloudprovider.azure.microsoft.com/draining", "spot-eviction"), True, (30, True)),
        (AKS_DRAIN, False, (None, False)),
        (GKE, False, (None, False)),
        (GKE, True, (30, True)),
        (taint("example.com/going"), False, (None, False)),
        (taint("example.com/other"), False, None),
    ],
)
def test_a_taint_gives_notice(given, spot, expected):
    world = World(group(spot=spot), node("n1"), handle_interruptions=True, **OWN)
    world.plan()
    world.edit_node("n1", taints=[given])
    assert noticed(world) == expected


@pytest.mark.parametrize(
    ("kind", "status", "message", "expected"),
    [
        ("PreemptionScheduled", "True", "Preempt", (17, True)),
        ("PreemptionScheduled", "True", "Preempt Scheduled: Mon, 99 Xyz 2026 99:99:99 GMT", (20, True)),
        ("PreemptionScheduled", "False", "", None),
        ("VMEventScheduled", "True", "Redeploy", (17, False)),
        ("VMEventScheduled", "True", "Freeze", None),
        ("VMEventScheduled", "True", "", None),
        ("Terminating", "True", "", (20, True)),
        ("Going", "True", "", (80, False)),
        ("Ready", "False", "node is shutting down", None),
    ],
)
def test_a_condition_gives_notice(kind, status, message, expected):
    world = World(node("n1"), handle_interruptions=True, **OWN)
    message = azure(world, message, 17) if message.isalpha() else message
    set_condition(world, "n1", kind, status, lasted=10, message=message)
    assert noticed(world) == expected


def test_a_freeze_is_no_notice_even_with_a_taint():
    world = World(node("n1", taints=[AKS_DRAIN]), handle_interruptions=True)
    set_condition(world, "n1", "VMEventScheduled", message=azure(world, "Freeze", 900))
    assert noticed(world) is None


def test_only_the_pools_that_handle_interruptions_have_notices():
    config = Config(version=1, pools=(Pool(name="on", groups=("on",), handle_interruptions=True),))
    nodes = [node(name or "none", group=name, taints=[SPOT]) for name in ("on", "off", None)]
    world = World(nodes, config=config)
    world.plan()
    assert list(world.loop.fleet.notices) == ["on"]


def test_a_deadline_does_not_slide():
    world = World(
        node("n1", pod(cpu=3), taints=[SPOT]), group("other", boot_time=600), handle_interruptions=True
    )
    world.groups["web"].status["cannot_grow"] = "it is updating"
    world.plan()
    first = world.loop.fleet.notices
    world.run(30)
    assert world.loop.fleet.notices == first


@pytest.mark.parametrize("key", ["example.com/going", "cloudprovider.azure.microsoft.com/draining"])
def test_the_taint_of_a_notice_is_not_the_groups(key):
    world = World(node("n1", pod(cpu=3), age=5, taints=[taint(key)]), handle_interruptions=True, **OWN)
    assert grown(world.plan()) == {"web": 1}
    assert world.loop.fleet.states["n1"] is NodeState.READY
    assert not world.loop.fleet.groups["web"].offering().node.taints


def test_a_node_that_has_notice_while_it_starts_is_not_awaited_and_is_no_failure():
    world = World(node("n1", age=5, ready=False), pod(cpu=3), handle_interruptions=True)
    assert not world.plan().grow
    world.edit_node("n1", taints=[SPOT])
    assert grown(world.plan()) == {"web": 1}
    assert not world.told(Act.BACK_OFF)


def test_nodes_that_go_down_after_notice_stop_no_scaling():
    world = World([node(f"n{i}") for i in range(5)], handle_interruptions=True)
    world.plan()
    for i in range(5):
        world.edit_node(f"n{i}", taints=[SPOT], ready=False)
    assert grown(world.add(pod(cpu=3)).plan()) == {"web": 1}


@pytest.mark.parametrize(
    ("change", "handles", "is_prompt"),
    [
        pytest.param({"taints": [SPOT]}, True, True, id="a notice"),
        pytest.param({"taints": [SPOT]}, False, False, id="a notice that is not handled"),
        pytest.param({"taints": [taint("other")]}, True, False, id="another taint"),
        pytest.param({"annotations": {keys.RETIRE: "true"}}, False, True, id="a request to retire"),
    ],
)
def test_what_brings_a_plan_at_once(change, handles, is_prompt):
    world = World(node("n1", pod(cpu=3)), handle_interruptions=handles, scan_interval=10 * MINUTE).run(5)
    before = world.loop.plan
    world.edit_node("n1", **change)
    world.loop.step()
    assert (world.loop.plan is not before) == is_prompt


def test_a_notice_does_not_wait_for_a_burst_of_pods():
    world = World(node("n1", pod(cpu=3)), handle_interruptions=True, scan_interval=10 * MINUTE).run(5)
    world.add(pods(1, cpu=3)).edit_node("n1", taints=[SPOT])
    world.loop.step()
    assert world.sizes == {"web": 3}


def test_the_providers_notice_brings_a_plan_at_once():
    world = World(node("n1", pod(cpu=3)), handle_interruptions=True, scan_interval=10 * MINUTE).run(5)
    world.cloud.give_notice("n1", 120)
    world.loop.step()
    assert world.loop.fleet.notices["n1"].deadline == world.clock.now() + 120
    assert world.sizes == {"web": 2}


@pytest.mark.parametrize(
    ("handles", "dry_run", "listens"), [(True, False, True), (False, False, False), (True, True, False)]
)
def test_only_a_loop_that_acts_on_notices_listens(handles, dry_run, listens):
    world = LiveWorld(node("n1"), options={"dry_run": dry_run}, handle_interruptions=handles)
    assert bool(world.run(30).cloud.notice_listeners) == listens
