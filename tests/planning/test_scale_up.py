"""Which pending pods buy nodes, and how many."""

import pytest

from autoscaler.cluster.keys import CA, ZONE
from autoscaler.planning import reasons
from nodegroups import Taint
from tests.builders import HOUR, MINUTE, World, apart, daemon_set, group, grown, node, pod, pods, spread


@pytest.mark.parametrize(
    ("things", "added"),
    [
        pytest.param(pods(2, cpu=2), 1, id="small pods share a node"),
        pytest.param(pods(2, cpu=3), 2, id="large pods get one each"),
        pytest.param([pods(2, cpu=1), pods(2, cpu=3)], 2, id="small pods fill the gaps"),
        pytest.param(pods(3, memory="10Gi"), 3, id="memory counts"),
        pytest.param(pods(111, cpu="1m"), 2, id="so does the limit on pods"),
        pytest.param(pods(3, "db", **apart("db")), 3, id="pods that repel each other"),
        pytest.param([node("n1", pod(cpu=1)), pods(2, cpu=3)], 1, id="free room is used first"),
        pytest.param([node("n1", unschedulable=True), pod()], 1, id="a cordoned node is no room"),
        pytest.param([node("n1", ready=False), pod()], 1, id="nor is a broken one"),
        pytest.param([node("n1", ready=False, age=MINUTE), pod()], 0, id="but a starting one is"),
        pytest.param(pods(12, cpu=3), 10, id="the maximum holds"),
        pytest.param([daemon_set(cpu=1), pods(4, cpu=2)], 4, id="a DaemonSet takes room"),
        pytest.param(
            [daemon_set(cpu=1, nodeSelector={"pool": "other"}), pods(4, cpu=2)],
            2,
            id="unless it will not run there",
        ),
    ],
)
def test_pending_pods_grow_the_group(things, added):
    assert grown(World(group(), things).plan()).get("web", 0) == added


def test_static_pods_take_room():
    world = World(group(declares={"static_pods": [{"cpu": 1}]}), pods(4, cpu=2))

    assert grown(world.plan()) == {"web": 4}


def test_one_plan_serves_pods_that_need_different_groups():
    world = World(
        group("intel"),
        group("arm", arch="arm64"),
        group("gpu", gpus=1, taints=[Taint("gpu", "", "NoSchedule")]),
        pods(2, cpu=3, nodeSelector={"kubernetes.io/arch": "amd64"}),
        pods(3, cpu=3, nodeSelector={"kubernetes.io/arch": "arm64"}),
        pod(cpu=3, gpus=1, tolerations=[{"key": "gpu", "operator": "Exists"}]),
    )

    assert grown(world.plan()) == {"intel": 2, "arm": 3, "gpu": 1}


def test_what_one_group_cannot_hold_goes_to_the_next_in_the_same_plan():
    world = World(group("a", max_size=2), group("b", max_size=2), pods(4, cpu=3))

    assert grown(world.plan()) == {"a": 2, "b": 2}


@pytest.mark.parametrize("balance", [False, True])
def test_pods_spread_over_zones_grow_every_zone_in_one_plan_and_for_good(balance):
    zones = [group(zone, zone=zone, size=1) for zone in "abc"]
    world = World(zones, pods(30, "web", cpu=2, **spread("web")), balance_similar_node_groups=balance)

    assert grown(world.plan()) == {"a": 4, "b": 4, "c": 4}
    world.configure(scan_interval=MINUTE)
    assert world.run(25 * MINUTE).sizes == {"a": 5, "b": 5, "c": 5}
    assert (world.pending, world.deleted) == (set(), [])


def test_machines_on_their_way_are_not_bought_again_even_after_a_restart():
    world = World(group(boot_time=10 * MINUTE), pods(2, "web", cpu=3)).run(MINUTE)
    world.crash()

    assert set(world.plan().pending.values()) == {reasons.AwaitsNode("web")}
    assert world.run(10 * MINUTE).launches == {"web": 2}
    assert not world.pending


def test_machines_that_another_hand_asked_for_count_too():
    world = World(group(boot_time=MINUTE), pods(3, cpu=3))
    world.cloud.set_target("web", 2)

    assert grown(world.plan()) == {"web": 1}


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        pytest.param(pod("p", priority=-11), reasons.Expendable, id="expendable"),
        pytest.param(pod("p", owner="DaemonSet"), reasons.RunsWithNode, id="a DaemonSet's"),
        pytest.param(pod("p", resourceClaims=[{"name": "gpu"}]), reasons.NotSimulated, id="resource claim"),
        pytest.param(pod("p", cpu=5), reasons.NoGroupFits, id="oversized"),
        pytest.param(pod("p", annotations={CA + "pod-scale-up-delay": "1m"}), reasons.TooYoung, id="young"),
    ],
)
def test_some_pods_buy_nothing_and_say_why(given, reason):
    plan = World(group(), given).plan()

    assert not plan.grow
    assert isinstance(plan.pending["default/p"], reason)


def test_a_pod_at_the_expendable_cutoff_buys():
    assert grown(World(group(), pod(priority=-10)).plan()) == {"web": 1}


def test_a_gated_pod_buys_nothing():
    world = World(group(), pod("p", schedulingGates=[{"name": "quota"}]))
    world.api.edit(
        "Pod", "default/p", lambda m: m["status"]["conditions"][0].update(reason="SchedulingGated")
    )

    assert world.run(MINUTE).launches == {}


@pytest.mark.parametrize(
    ("flag", "annotation", "delay"),
    [(120, "", 120), (0, "2m", 120), (120, "10s", 120), (60, "5m", 300), (60, "soon", 60)],
)
def test_a_pod_buys_once_it_is_older_than_the_longer_delay(flag, annotation, delay):
    young = pod(annotations={CA + "pod-scale-up-delay": annotation})
    world = World(group(), young, new_pod_scale_up_delay=flag)

    assert world.run(delay - 1).launches == {}
    assert world.run(12).launches == {"web": 1}


def test_a_pod_that_no_group_takes_is_told_what_rules_out_each():
    world = World(
        group("small", cpu=2),
        group("tainted", taints=[Taint("team", "ml", "NoSchedule")]),
        group("elsewhere", zone="b"),
        group("full", max_size=0),
        group("unknown", declares=None),
        pod("p", cpu=3, nodeSelector={ZONE: "zone-a"}),
    )

    causes = dict(world.plan().pending["default/p"].groups)

    assert "cpu" in str(causes["small"])
    assert "team" in str(causes["tainted"])
    assert causes["elsewhere"].filter == "NodeAffinity"
    assert causes["full"] == reasons.AtMaxSize(0)
    assert causes["unknown"] == reasons.NoTemplate()


@pytest.mark.parametrize(("enforce", "size"), [(False, 1), (True, 3)])
def test_a_group_is_raised_to_its_minimum_only_on_request(enforce, size):
    world = World(group(min_size=3, size=1), enforce_node_group_min_size=enforce)

    assert world.run(HOUR / 4).sizes == {"web": size}


def test_nodes_bought_for_pods_count_towards_the_minimum():
    world = World(group(min_size=3), pods(2, cpu=3), enforce_node_group_min_size=True)

    assert grown(world.plan()) == {"web": 3}


def test_the_nodes_that_make_up_a_minimum_take_pending_pods_first():
    world = World(
        group("base", cpu=8, min_size=2), group("snug"), pods(2, cpu=4), enforce_node_group_min_size=True
    )

    assert grown(world.plan()) == {"base": 2}
