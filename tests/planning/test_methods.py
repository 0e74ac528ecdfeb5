"""A new reason to remove a node is one module, and gets all the pipeline's safeguards."""

import sys
from types import SimpleNamespace

import pytest

from autoscaler.cluster.keys import SCALE_DOWN_DISABLED
from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.planning.disruption import methods
from autoscaler.planning.settings import Budget
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, World, budget, group, node, pod
from tests.live.scenes import LiveWorld


class Labelled(reasons.Reason):
    text = "it is labelled to go"


def decide(context):
    labelled = (each for each in context.removable() if "go" in each.node.labels)
    return context.remove(dict.fromkeys(labelled, Labelled()), suits=lambda each: each.group != "unfit")


@pytest.fixture(autouse=True)
def _with_the_method(monkeypatch):
    monkeypatch.setitem(sys.modules, f"{methods.__name__}.labelled", SimpleNamespace(decide=decide))
    monkeypatch.setattr(methods, "METHODS", ["labelled", *methods.METHODS])


def labelled(name="old", held=None, **changes):
    return node(name, held or pod(app="web", cpu=3), labels={"go": "yes"}, **changes)


@pytest.mark.parametrize("consolidation", [False, True])
def test_a_replacement_that_saves_nothing_is_ready_before_any_eviction(consolidation):
    world = World(group(boot_time=90), labelled(), consolidation_enabled=consolidation)

    assert not world.run(80).told(Act.EVICT)
    assert (world.run(MINUTE).deleted, world.launches, world.pending) == (["old"], {"web": 1}, set())
    assert world.told(Act.DELETE)[0].reason == Labelled()


def test_nothing_is_bought_if_the_pods_have_room():
    world = World(labelled(), node("other", pod(owner=None))).run(MINUTE)

    assert (world.deleted, world.launches) == (["old"], {})


@pytest.mark.parametrize("at_once", [1, 3])
def test_each_of_several_nodes_gets_one_replacement(at_once):
    world = World(group(boot_time=60), [labelled(name) for name in "abc"], disruption_budget=Budget(at_once))

    assert len(world.plan().commands) == at_once
    assert (sorted(world.run(10 * MINUTE).deleted), world.launches) == (list("abc"), {"web": 3})
    assert not world.told(Act.UNDO)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", [None, 0.1, 3], ids=["empty", "with room elsewhere", "full"])
@pytest.mark.parametrize("at_once", [1, 3])
def test_a_group_at_its_minimum_gets_the_new_node_first(cpu, at_once):
    nodes = [labelled(name, [pod(cpu=cpu)] if cpu else [[]]) for name in "abc"]
    world = World(
        group(min_size=3, boot_time=60), group("cheap", price=0), nodes, disruption_budget=Budget(at_once)
    )
    sizes = set()
    world.watchers.append(lambda: sizes.add(len(world.nodes)))

    assert sorted(world.run(10 * MINUTE).deleted) == list("abc")
    assert (world.launches, min(sizes), world.told(Act.UNDO)) == ({"web": 3}, 3, [])


def test_one_new_node_lets_only_one_old_node_of_a_minimum_go():
    world = World(group(min_size=2, boot_time=60), [labelled(name, [[]]) for name in "ab"])
    world.run_until(lambda: world.launches == {"web": 2}, step=0.25)
    world.cloud.group("web").members[-1].boots_at += 10 * HOUR

    assert len(world.run(10 * MINUTE).nodes) == 2


def test_a_restart_buys_no_second_replacement():
    world = World(group(min_size=1, boot_time=200), labelled(held=[[]]))
    for _ in range(3):
        world.run(30).crash()

    assert (world.run(10 * MINUTE).deleted, world.launches) == (["old"], {"web": 1})


def test_after_a_restart_the_old_node_of_a_minimum_stays_until_the_new_one_is_ready():
    world = World(group(min_size=1, boot_time=60), labelled(held=[[]]))
    world.run(30).crash()
    world.clock.sleep(40)
    world.kubelets.sync_nodes()
    (new,) = world.nodes - {"old"}
    world.edit_node(new, ready=False)

    assert not world.run(2 * MINUTE).deleted
    world.edit_node(new, ready=True)
    assert world.run(MINUTE).deleted == ["old"]


def test_only_as_many_are_replaced_as_the_minimum_needs():
    world = World(group(min_size=2, boot_time=60), [labelled(name, [[]]) for name in "abc"]).run(10 * MINUTE)

    assert (world.sizes, world.launches, world.told(Act.UNDO)) == ({"web": 2}, {"web": 2}, [])


def test_no_pod_is_planned_onto_a_node_that_is_to_go_too():
    world = World([labelled(name, pod(cpu=1)) for name in "abcd"])

    assert world.plan().commands[0].placement.existing_nodes == set()
    assert (sorted(world.run(10 * MINUTE).deleted), world.launches) == (list("abcd"), {"web": 1})


def test_of_those_that_suit_the_cheapest_is_bought_and_in_a_tie_its_own_group():
    world = World(group("unfit", price=0.5), group("other", price=1), group(price=1), labelled())

    assert world.run(MINUTE).launches == {"web": 1}


def test_metrics_and_events_give_its_reason():
    world = LiveWorld(labelled()).run(MINUTE)

    assert world.metrics["scaled_down_nodes_total{reason=labelled}"] == 1
    assert "replacing old: it is labelled to go" in [event.message for event in world.events()]


def test_the_next_cheapest_offering_is_bought_if_one_is_out_of_stock():
    world = World(group(price=1), group("dear", price=2), labelled())
    world.cloud.inject(Fault.OUT_OF_CAPACITY, "web")

    assert (world.run(2 * MINUTE).deleted, world.sizes["dear"]) == (["old"], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("things", "flags", "code"),
    [
        ([labelled(annotations={SCALE_DOWN_DISABLED: "true"})], {}, "opted-out"),
        ([labelled(held=pod(cpu=3, owner=None))], {}, "no-controller"),
        ([labelled(), budget("web", allows=0)], {}, "budget-exhausted"),
        ([labelled()], {"disruption_budget": Budget(0)}, "pool-budget-spent"),
        ([group(max_size=1), labelled()], {}, "at-max-size"),
    ],
)
def test_it_is_held_by_what_holds_any_removal(things, flags, code):
    world = World(things, **flags).run(HOUR)

    assert (world.loop.plan.kept["old"].code, world.told(Act.TAINT)) == (code, [])


def test_two_commands_of_one_plan_do_not_spend_the_same_eviction():
    world = World(labelled("a"), labelled("b"), budget("web", allows=1), disruption_budget=Budget(2))

    assert len(world.plan().commands) == 1


@pytest.mark.parametrize(("age", "hosts"), [(5, set()), (HOUR, {"stranger"})])
def test_a_new_node_of_no_group_may_be_an_awaited_machine_and_takes_no_pods(age, hosts):
    elsewhere = group("other", boot_time=HOUR, cpu=1)
    world = World(elsewhere, labelled(), node("stranger", group=None, age=age))
    world.cloud.set_target("other", 1)

    assert world.plan().commands[0].placement.existing_nodes == hosts
