"""`--allowed-scheduler-names` and `--bypassed-scheduler-names`."""

import pytest

from autoscaler.cli.command_line import read_command_line
from autoscaler.planning import reasons
from nodegroups import BadConfiguration
from tests.builders import World, group, grown, node, pod, unneeded
from tests.planning.gangs import gang


def untried(world, name, **spec):
    world.add(pod(name, cpu=3, **spec))
    world.api.edit("Pod", f"default/{name}", lambda manifest: manifest["status"].update(conditions=[]))
    return world


def test_only_the_pods_of_an_allowed_scheduler_buy():
    waiting = pod("ours", cpu=3), pod("theirs", cpu=3, schedulerName="other")

    plan = World(group(), waiting, allowed_scheduler_names=("default-scheduler",)).plan()

    assert [grow.pods for grow in plan.grow] == [("default/ours",)]
    assert plan.pending == {"default/theirs": reasons.SchedulerNotAllowed("other")}


def test_the_running_pods_of_another_scheduler_keep_their_node():
    world = World(node("n1", pod(cpu=3, schedulerName="other")), allowed_scheduler_names=("ours",))

    assert unneeded(world.plan()) == set()


@pytest.mark.parametrize(
    ("spec", "bought"),
    [
        pytest.param({"schedulerName": "slow"}, {"web": 1}, id="bypassed"),
        pytest.param({}, {}, id="another scheduler's"),
        pytest.param({"schedulerName": "slow", "schedulingGates": [{"name": "a"}]}, {}, id="gated"),
    ],
)
def test_an_untried_pod_buys_only_if_its_scheduler_is_bypassed(spec, bought):
    world = untried(World(group(), bypassed_scheduler_names=("slow",)), "new", **spec)

    assert grown(world.plan()) == bought


def test_a_bypassed_pod_brings_a_plan_at_once_and_buys_once():
    world = World(group(boot_time=60), bypassed_scheduler_names=("default-scheduler",))
    world.plan()
    start = world.clock.now()

    assert grown(untried(world, "new").plan()) == {"web": 1}
    assert world.clock.now() - start < 1
    assert grown(world.plan()) == {}


def test_names_are_listed_or_repeated_and_the_bypassed_must_be_allowed():
    allowed = ["--allowed-scheduler-names=a,b", "--allowed-scheduler-names=c"]

    assert read_command_line(allowed, {}).settings.schedulers.allowed_scheduler_names == ("a", "b", "c")
    with pytest.raises(BadConfiguration, match="has d, which --allowed-scheduler-names lacks"):
        read_command_line([*allowed, "--bypassed-scheduler-names=a,d"], {})


def test_the_gang_of_another_scheduler_buys_nothing():
    plan = World(group(), gang("job", 2, schedulerName="other"), allowed_scheduler_names=("ours",)).plan()

    assert (grown(plan), set(plan.pending.values())) == ({}, {reasons.SchedulerNotAllowed("other")})


@pytest.mark.parametrize(("most", "bought"), [(2, {"web": 2}), (1, {})])
def test_the_untried_gang_of_a_bypassed_scheduler_buys_all_or_nothing(most, bought):
    world = World(
        group(max_size=most), gang("job", 2, schedulerName="slow"), bypassed_scheduler_names=("slow",)
    )
    for key in world.pending:
        world.api.edit("Pod", key, lambda manifest: manifest["status"].update(conditions=[]))

    assert grown(world.plan()) == bought
