"""What the loop buys when the scheduler is about to preempt."""

import pytest

from autoscaler.planning import reasons
from tests.builders import MINUTE, World, budget, group, grown, node, pod, taint

URGENT = pod("urgent", cpu=3, priority=100)


def test_a_preemptor_buys_nothing_and_its_victim_gets_the_node():
    world = World(node("n1", pod("batch", cpu=2)), group("snug", cpu=2), URGENT)

    plan = world.plan()

    assert plan.pending == {"default/urgent": reasons.WillPreempt("n1", 1)}
    assert [(grow.group, grow.pods) for grow in plan.grow] == [("snug", ("default/batch",))]


def test_a_victim_and_its_successor_are_bought_for_once():
    world = World(group(boot_time=2 * MINUTE), node("n1", pod("batch", cpu=3)), URGENT)
    world.kubelets.shutdown_time = 20
    world.plan()

    assert world.run(5 * MINUTE).launches == {"web": 1}
    assert not world.pending
    assert [p.key for p in world.api.pods_on("n1")] == ["default/urgent"]


@pytest.mark.parametrize(
    "victim",
    [
        pytest.param(pod(cpu=3, priority=-11), id="expendable"),
        pytest.param(pod(cpu=3, owner=None), id="ownerless"),
        pytest.param(pod(cpu=3, owner="DaemonSet"), id="a DaemonSet's"),
        pytest.param(pod(cpu=3, annotations={"kubernetes.io/config.mirror": "x"}), id="static"),
    ],
)
def test_a_victim_that_will_not_come_back_buys_nothing(victim):
    assert not World(node("n1", victim), URGENT).plan().grow


def test_a_victim_that_fits_elsewhere_buys_nothing():
    assert not World(node("n1", pod(cpu=2)), node("n2", cpu=2), URGENT).plan().grow


def test_a_victim_preempts_in_turn_and_only_the_last_buys():
    nodes = node("n1", pod("mid", cpu=2, priority=50)), node("n2", pod("low", cpu=2), cpu=2)

    assert [grow.pods for grow in World(nodes, URGENT).plan().grow] == [("default/low",)]


def test_two_preemptors_do_not_count_on_the_same_room():
    plan = World(node("n1", pod(cpu=3, priority=-11)), URGENT, pod("next", cpu=3, priority=90)).plan()

    assert [grow.pods for grow in plan.grow] == [("default/next",)]


def test_the_first_preemption_spends_the_budget_that_the_second_respects():
    nodes = [node(name, pod(app="db", cpu=3)) for name in ("n1", "n2")], node("n3", pod(cpu=3, priority=10))
    plan = World(nodes, budget("db", allows=1), URGENT, pod("next", cpu=3, priority=90)).plan()

    assert plan.pending["default/urgent"].node in ("n1", "n2")
    assert plan.pending["default/next"].node == "n3"


@pytest.mark.parametrize(
    ("resident", "waiting"),
    [
        pytest.param(pod(cpu=3, priority=100), URGENT, id="an equal"),
        pytest.param(
            pod(cpu=3, priority=-11), pod("urgent", cpu=3, preemptionPolicy="Never"), id="never preempts"
        ),
    ],
)
def test_a_pod_that_cannot_preempt_buys_for_itself(resident, waiting):
    assert [grow.pods for grow in World(node("n1", resident), waiting).plan().grow] == [("default/urgent",)]


def test_a_prediction_that_does_not_come_true_within_a_minute_is_dropped():
    world = World(node("n1", pod(cpu=3, owner=None)), URGENT)

    assert not world.plan().grow
    assert not world.plan(after=50).grow
    assert grown(world.plan(after=11)) == {"web": 1}


@pytest.mark.parametrize(("priority", "bought"), [(0, {"web": 1}), (-11, {})])
def test_without_prediction_only_expendable_pods_count_as_room(priority, bought):
    world = World(node("n1", pod(cpu=3, priority=priority, owner=None)), URGENT, predict_preemption=False)

    assert grown(world.plan()) == bought


def test_a_nominated_pod_buys_nothing_and_holds_its_room():
    plan = World(node("n1"), pod("first", cpu=3, nominated="n1"), pod("second", cpu=3)).plan()

    assert plan.pending == {"default/first": reasons.Nominated("n1")}
    assert [grow.pods for grow in plan.grow] == [("default/second",)]


@pytest.mark.parametrize("nominated", ["gone", "n1"])
def test_a_nomination_that_cannot_come_true_is_ignored(nominated):
    world = World(group(), node("n1", group=None, taints=[taint("closed")]), pod(nominated=nominated))

    assert grown(world.plan()) == {"web": 1}
