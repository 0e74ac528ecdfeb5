"""A buffer's room is kept through every removal, and is never at a real pod's expense."""

from random import Random

import pytest

from autoscaler.cluster.keys import RETIRE
from autoscaler.control.notes import Act
from tests.builders import HOUR, MINUTE, apart, group, grown, node, pod, pods, spread
from tests.planning.buffers import buffer, codes, free_places, outcome, world_with
from tests.planning.gangs import LABEL, gang
from tests.planning.lifecycle import DAY, kept, set_condition

pytestmark = pytest.mark.slow

QUICK = {"scale_down_unneeded_time": MINUTE, "scale_down_delay_after_add": MINUTE, "scan_interval": 20}
CONSOLIDATES = {"consolidation_enabled": True, "expander": ("price",)}
EITHER = pytest.mark.parametrize("flags", [{}, CONSOLIDATES], ids=["scale-down", "consolidation"])


def guarded(*things, places=1, cpu=3, **flags):
    """A world that fails at any step in which the room is not there, on a node that has not begun to go."""
    world = world_with(*things, buffer(places, cpu=cpu), **QUICK | flags)

    def check():
        assert free_places(world, cpu) >= places

    world.run(1).watchers.append(check)
    return world


@EITHER
def test_it_buys_once_and_again_when_a_pod_takes_the_room_and_then_lets_go(flags):
    world = world_with(group(boot_time=60, price=1), buffer(2), **QUICK | flags)
    assert world.run(20 * MINUTE).launches == {"web": 2}
    assert [str(note.reason) for note in world.told(Act.GROW)] == [
        "CapacityBuffer default/spare lacks room for 2 pods"
    ]
    assert {reason.code for reason in world.loop.plan.kept.values()} == {"kept-for-buffer"}

    assert not world.add(pod(cpu=3)).run(1).pending
    assert world.run(10 * MINUTE).launches == {"web": 3}

    world.api.delete("CapacityBuffer", "default/spare")
    assert world.run(15 * MINUTE).sizes == {"web": 1}


@EITHER
def test_empty_nodes_go_but_for_those_that_it_needs(flags):
    world = guarded(group(size=5, price=1), places=3, cpu=2, **flags).run(20 * MINUTE)

    assert (world.sizes, world.launches) == ({"web": 2}, {})


@EITHER
def test_underused_nodes_are_drained_only_as_far_as_the_room_stays(flags):
    nodes = [node(f"n{number}", pod(app="web", cpu=1)) for number in range(4)]
    world = guarded(group(price=1), nodes, **flags).run(30 * MINUTE)

    assert (world.sizes, world.launches) == ({"web": 2}, {})


def test_room_on_a_ready_node_is_not_given_up_for_a_machine_that_is_yet_to_come():
    world = world_with(
        group(boot_time=HOUR), node("a", pod("done", cpu=3, owner=None)), buffer(), **QUICK
    ).run(MINUTE)
    assert world.launches == {"web": 1}

    world.api.delete("Pod", "default/done")

    assert world.run(5 * MINUTE).nodes == {"a"}


def test_a_node_says_so_if_its_pod_would_take_the_room():
    world = guarded(node("a", pod(cpu=1, owner=None)), node("b", pod(cpu=1))).run(5 * MINUTE)

    assert (kept(world, "b"), world.sizes) == ("room-held-by-buffer", {"web": 2})


def test_a_successor_is_kept_out_of_the_room_though_the_scheduler_favours_it():
    nodes = node("a", pod(cpu=1)), node("c", pod(cpu=2.5, owner=None)), node("spare")
    world = guarded(*nodes, cpu=3.5).run(20 * MINUTE)

    assert (world.nodes, world.launches) == ({"c", "spare"}, {})


@pytest.mark.parametrize("cpus", [(0.7, 0.3), (0.5, 0.5)], ids=["unlike", "alike"])
def test_a_node_with_the_room_gets_only_the_successor_that_was_planned_for_it(cpus):
    moving = node("a", *(pod(cpu=cpu) for cpu in cpus))
    full = node("c", pod(cpu=3.4, owner=None))
    spare = node("spare", pod(cpu=0.1, owner=None))
    world = guarded(moving, full, spare, cpu=3.1).run(5 * MINUTE)

    assert (world.nodes, world.launches) == ({"c", "spare"}, {})


def test_it_gives_up_no_node_that_a_gang_too_large_for_the_limit_has_counted():
    world = guarded(group(size=2), places=2, max_nodes_total=2)

    assert not codes(world.add(gang("train", 3, cpu=3)).run(5 * MINUTE))


def test_a_drained_node_that_it_would_buy_again_is_handed_back():
    nodes = node("a", pod(cpu=1.5)), node("b", pod(cpu=1.5))
    world = world_with(*nodes, buffer(), max_nodes_total=2, **QUICK).run(5 * MINUTE)

    assert (world.deleted, world.launches, free_places(world)) == ([], {}, 1)


def test_consolidation_moves_the_room_to_a_cheaper_node():
    groups = group("large", cpu=16, price=4), group("small", price=1, boot_time=60)
    world = guarded(*groups, node("n1", group="large"), **CONSOLIDATES).run(20 * MINUTE)

    assert (world.sizes, world.launches) == ({"large": 0, "small": 1}, {"small": 1})


def retire(world, name):
    world.edit_node(name, annotations={RETIRE: "true"})


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        pytest.param({}, retire, id="retire"),
        pytest.param({"max_node_age": 30 * DAY}, lambda *_: None, id="age"),
        pytest.param(
            {"replace_drifted_nodes": True}, lambda w, _: w.cloud.change_template("web"), id="drift"
        ),
    ],
)
@pytest.mark.parametrize("held", [[], [pod(cpu=1)]], ids=["idle", "in use"])
def test_a_node_that_must_go_is_replaced_first(flags, cause, held):
    world = guarded(group(boot_time=60), node("old", *held, age=40 * DAY), **flags)
    cause(world, "old")

    world.run_until(lambda: "old" not in world.nodes, step=5)

    assert free_places(world) == 1
    assert world.run(10 * MINUTE).launches == world.sizes == {"web": 1}


def test_an_unhealthy_node_is_no_room():
    world = world_with(group(boot_time=60), node("ill"), buffer(), repair_after=5 * MINUTE).run(MINUTE)
    set_condition(world, "ill", "KernelDeadlock")

    assert world.run(2 * MINUTE).sizes == {"web": 2}
    assert world.run(10 * MINUTE).launches == world.sizes == {"web": 1}
    assert world.deleted == ["ill"]


def test_an_unhealthy_node_that_is_going_is_not_taken_back_as_room():
    world = world_with(group(min_size=1, max_size=1), node("ill"), buffer(), repair_after=MINUTE).run(1)
    set_condition(world, "ill", "KernelDeadlock")

    assert (world.run(3 * MINUTE).deleted, free_places(world)) == (["ill"], 1)


def test_the_room_returns_to_a_preferred_group():
    groups = group("spot", spot=True, price=0.3, boot_time=60), group("web", price=1)
    flags = {"return_to_preferred_groups": True, "scale_down_unneeded_time": 10 * MINUTE}
    world = guarded(*groups, node("n1", pod(cpu=1)), **flags).run(40 * MINUTE)

    assert (world.sizes, free_places(world)) == ({"spot": 1, "web": 0}, 1)


def test_after_a_notice_the_new_node_is_no_surplus():
    world = world_with(group(boot_time=60, spot=True), node("n1"), buffer(), handle_interruptions=True).run(
        MINUTE
    )
    world.cloud.give_notice("n1", 120)

    assert world.run(15 * MINUTE).launches == world.sizes == {"web": 1}
    assert (world.deleted, free_places(world)) == (["n1"], 1)


@pytest.mark.parametrize("held", [[], [pod(cpu=1)]], ids=["empty", "underused"])
def test_a_command_in_flight_ends_if_a_buffer_comes_to_need_its_node(held):
    nodes = node("n1", *held), node("n2", pod(cpu=2.5, owner=None))
    world = world_with(*nodes, node_delete_delay_after_taint=30, **QUICK)
    world.run_until(lambda: world.loop.fleet and world.loop.fleet.leaving, step=5)

    world.add(buffer()).run(10 * MINUTE)

    assert (world.nodes, world.launches, world.api.evictions) == ({"n1", "n2"}, {}, 0)


def test_at_the_maximum_a_node_that_must_go_may_use_the_room_for_a_while():
    world = world_with(group(max_size=2, boot_time=60), node("old", pod(cpu=3)), node("idle"), buffer()).run(
        MINUTE
    )
    retire(world, "old")

    assert world.run(10 * MINUTE).deleted == ["old"]
    assert (world.sizes, free_places(world), world.pending) == ({"web": 2}, 1, set())


@pytest.mark.parametrize("expander", ["least-waste", "price"])
def test_a_real_pod_has_the_last_node_whatever_the_priorities(expander):
    groups = group("a", labels={"pool": "a"}), group("b", labels={"pool": "b"})
    things = (
        buffer(5, nodeSelector={"pool": "a"}, priority=1000),
        pod(nodeSelector={"pool": "b"}, priority=-10),
    )

    assert grown(world_with(*groups, *things, max_nodes_total=2, expander=(expander,)).plan()) == {
        "a": 1,
        "b": 1,
    }


@pytest.mark.parametrize(("cpu", "sizes"), [(7, {"web": 1, "large": 1}), (15, {"web": 3, "large": 0})])
def test_it_gives_up_nodes_for_a_real_pod_if_that_brings_it_within_the_limits(cpu, sizes):
    groups = group(size=3), group("large", cpu=cpu + 1, boot_time=60)
    world = world_with(*groups, buffer(3), cores_total=(0, 12), **QUICK).run(MINUTE)

    assert world.add(pod(cpu=cpu)).run(15 * MINUTE).sizes == sizes
    assert "web" not in world.launches


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "max_size", "sizes"),
    [
        pytest.param(2, 10, {"web": 1, "large": 2}, id="one node is enough"),
        pytest.param(3, 10, {"web": 0, "large": 3}, id="it takes both"),
        pytest.param(4, 10, {"web": 2, "large": 0}, id="the gang is too large for the limit"),
        pytest.param(3, 2, {"web": 2, "large": 0}, id="or for its group"),
    ],
)
def test_it_gives_up_nodes_for_a_gang_only_if_that_completes_it(members, max_size, sizes):
    quick = {"scale_down_unneeded_time": MINUTE, "scale_down_delay_after_add": 0}
    groups = group(labels={"size": "small"}), group("large", cpu=16, max_size=max_size)
    spare = buffer(2, nodeSelector={"size": "small"})
    world = world_with(*groups, node("a"), node("b"), spare, max_nodes_total=3, **quick)

    world.add(gang("train", members, cpu=10)).run(6 * MINUTE)

    assert (world.sizes, len(world.deleted)) == (sizes, 2 - sizes["web"])


@pytest.mark.parametrize(("minimum", "sizes"), [(3, {"web": 3, "large": 0}), (2, {"web": 1, "large": 2})])
def test_it_gives_up_no_node_for_a_gang_that_needs_a_member_which_fits_nowhere(minimum, sizes):
    groups = group(size=3, labels={"size": "small"}), group("large", cpu=16)
    world = world_with(*groups, buffer(3, nodeSelector={"size": "small"}), max_nodes_total=3, **QUICK)
    launcher = pod("launcher", cpu=1, owner="Job", labels={LABEL: "train"}, nodeSelector={"size": "typo"})

    world.add(gang("train", 2, minimum=minimum, cpu=10), launcher).run(6 * MINUTE)

    assert (world.sizes, len(world.deleted)) == (sizes, 3 - sizes["web"])


@pytest.mark.parametrize("launcher_first", [True, False])
@pytest.mark.parametrize(("workers", "sizes"), [(2, {"web": 1, "large": 2}), (3, {"web": 2, "large": 0})])
def test_it_gives_up_the_nodes_that_a_gang_has_not_counted_on(workers, sizes, launcher_first):
    small = {"size": "small"}
    groups = group(size=2, labels=small), group("large", cpu=16)
    world = world_with(*groups, buffer(2, nodeSelector=small), max_nodes_total=3, **QUICK)
    launcher = pod("launcher", cpu=3, owner="Job", labels={LABEL: "train"}, nodeSelector=small)
    job = [launcher, gang("train", workers, minimum=workers + 1, cpu=10)]

    world.add(job if launcher_first else job[::-1]).run(6 * MINUTE)

    assert (world.sizes, len(world.deleted)) == (sizes, 2 - sizes["web"])


def test_it_counts_on_no_preemption_but_on_the_room_of_expendable_pods():
    def bought(priority):
        return grown(world_with(node("n1", pod(cpu=3, priority=priority)), buffer(priority=1000)).plan())

    assert (bought(0), bought(-100)) == ({"web": 1}, {})


def test_a_real_pod_is_not_moved_to_a_neighbour_that_does_not_exist():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "spare"}}}
    near = {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    nodes = node("a", pod(cpu=2.5, owner=None)), node("b", pod(cpu=0.5, **near))
    world = world_with(*nodes, buffer(cpu=0.5), **QUICK).run(10 * MINUTE)

    assert (world.api.evictions, world.pending) == (0, set())


@EITHER
def test_one_that_fits_nowhere_holds_nothing_up(flags):
    nodes = [node(f"n{number}", pod(app="web", cpu=1)) for number in range(2)]
    world = world_with(group(price=1), nodes, node("idle"), buffer(3, cpu=64), **QUICK | flags).run(
        20 * MINUTE
    )

    assert (world.sizes, codes(world)) == ({"web": 1}, ["no-group-fits"])


def test_its_pods_stay_where_they_are_when_room_opens_elsewhere():
    world = world_with(
        node("a", pod(cpu=1), pod(app="web", cpu=3)), node("b", pod(cpu=3)), buffer(cpu=1)
    ).run(1)
    world.scale("web", 0)

    assert outcome(world.run(MINUTE)).nodes == {"b": 1}


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_that_is_left_alone_comes_to_rest_with_its_room(seed):
    random = Random(seed)
    groups = [
        group(
            f"{cpu}-{zone}",
            cpu=cpu,
            price=cpu * random.uniform(0.8, 1.2),
            boot_time=60,
            max_size=30,
            zone=zone,
        )
        for cpu in (4, 8)
        for zone in "ab"
    ]
    flags = QUICK | random.choice([{}, CONSOLIDATES, {"consolidation_enabled": True}])
    world = world_with(
        groups,
        [pods(random.randint(1, 8), f"w{n}", cpu=random.choice([0.5, 1, 3])) for n in range(3)],
        **flags,
    )
    for name in "xyz":
        rules = random.choice([{}, {}, apart(name), spread(name)])
        world.add(buffer(random.randint(1, 4), name, cpu=random.choice([0.5, 2, 3.5]), **rules))
    world.run(10 * MINUTE).scale("w0", 1)
    world.scale("w1", 2)

    before = world.run(HOUR).launches, list(world.deleted), world.loop.plan.buffers
    after = world.run(HOUR).launches, world.deleted, world.loop.plan.buffers

    assert before == after
    assert all(each.ready == each.pods for each in after[2].values())
    assert not world.pending
