"""A change of the pattern rolls the groups that were created from it."""

import pytest

from autoscaler.control.notes import Act
from nodegroups.testing import Fault
from tests.builders import HOUR, MINUTE, apart, group, node, pod, pods
from tests.offerings.scene import (
    CAPACITY_TYPE,
    CORES,
    ONE_ZONE,
    TYPE,
    config,
    pool,
    requirement,
    types,
    world,
)
from tests.planning.lifecycle import kept, spoil_new_nodes

pytestmark = pytest.mark.slow

ROLLED = {"replaceDriftedNodes": True, "consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}


def sized(*sizes):
    return [pod(f"on{cores}", cpu=cores - 0.5, nodeSelector={CORES: str(cores)}) for cores in sizes]


def drifted(*things, most=50, pattern=None, **keys):
    """The pool sees the change when it next reads its offerings, within minutes."""
    pattern = pattern or group("web", max_size=0, boot_time=60)
    rules = {"pools": [pool(ONE_ZONE, **ROLLED | keys)], "keys": {"createdGroups": {"max": most}}}
    w = world(*things, pattern=pattern, scan_interval=30, **rules).run(2 * MINUTE)
    w.cloud.change_template("web")
    w.cloud.launches.clear()
    return w


def launched(w):
    return sum(w.launches.values())


def test_one_machine_tries_the_new_pattern_and_then_the_rest_follow_together():
    w = drifted(sized(2, 4, 8))
    old = w.nodes
    w.run_until(lambda: launched(w), step=10)

    assert launched(w.run(30)) == 1
    assert "awaits-first-new-node" in {kept(w, name) for name in old}
    assert launched(w.run(90)) == 3
    assert (w.run(5 * MINUTE).nodes & old, w.pending) == (set(), set())


def never_registers(w):
    w.cloud.inject(Fault.NEVER_REGISTERS)


@pytest.mark.parametrize("spoil", [never_registers, spoil_new_nodes])
def test_a_bad_pattern_costs_one_machine(spoil):
    w = drifted(sized(2, 4, 8))
    old = w.nodes
    spoil(w)
    w.run(30 * MINUTE)

    assert (launched(w), w.told(Act.EVICT)) == (1, [])
    assert {kept(w, name) for name in old} == {"roll-stopped"}


def test_a_stopped_roll_goes_on_once_the_pattern_is_mended():
    w = drifted(sized(2, 4))
    old = w.nodes
    never_registers(w)
    w.run(25 * MINUTE).cloud.clear(Fault.NEVER_REGISTERS)
    w.cloud.change_template("web")

    assert not w.run(15 * MINUTE).nodes & old


def test_a_pattern_in_its_own_pool_shares_the_test_with_its_copies():
    pattern = group("web", max_size=5, boot_time=60)
    w = drifted(node("a", pod(cpu=3)), node("b", pod(cpu=3)), sized(8), pattern=pattern, groups=["web"])
    never_registers(w)

    assert launched(w.run(30 * MINUTE)) == 1


def test_groups_that_fill_the_cap_are_still_rolled():
    w = drifted(sized(2, 4), most=2)
    old, counts = w.nodes, set()
    w.watchers.append(lambda: counts.add(len(w.cloud.created_parts())))

    assert (w.run(20 * MINUTE).nodes & old, types(w)) == (set(), {"compute-2": 1, "compute-4": 1})
    assert max(counts) == 3


def test_superseded_groups_pass_the_cap_by_a_fifth_at_most_and_then_it_is_named():
    w = drifted(sized(2), most=1, budgets=[{"nodes": 0}])
    (old,) = w.nodes
    assert not w.run(6 * MINUTE).add(sized(8)).run(2 * MINUTE).pending

    w.configure(config=config(pool(ONE_ZONE, **ROLLED), createdGroups={"max": 1}))
    assert (kept(w.run(2 * MINUTE), old), len(w.cloud.created_parts())) == ("too-many-groups", 2)


def test_at_the_pools_limit_a_node_is_drained_first_if_its_pods_have_room():
    w = drifted(pods(2, "fill", cpu=1, nodeSelector={CORES: "2"}, **apart("fill")), limits={"nodes": 2})
    old = w.nodes
    assert {kept(w.run(6 * MINUTE), name) for name in old} == {"pool-limit-reached"}

    w.scale("fill", 0)
    for name in old:
        w.bind(name, pod("small", cpu=0.5, nodeSelector={CORES: "2"}))
    assert (w.run(10 * MINUTE).nodes & old, w.pending) == (set(), set())


def test_a_machine_on_its_way_gets_its_labels_though_the_pattern_has_changed():
    w = world(sized(4), pattern=group("web", max_size=0, boot_time=10 * MINUTE), pools=[pool(ONE_ZONE)])
    w.run(30).cloud.change_template("web")

    w.run_until(lambda: not w.pending, step=30)

    assert launched(w) == 1


def test_in_a_stock_out_a_pool_sends_one_probe_in_ten_minutes_and_pods_return_after_it():
    markets = requirement(CAPACITY_TYPE, "In", "spot", "on-demand")
    rules = pool(markets, groups=["web"], returnToPreferredGroups=True, policy="ScaleDown")
    old = [node(name, pod(name, cpu=3)) for name in "ab"]
    w = world(old, pattern=group("web", price=1, max_size=2), pools=[rules], scan_interval=30)
    w.cloud.inject(Fault.OUT_OF_CAPACITY)

    assert 2 <= len(w.run(HOUR).told(Act.GROW)) <= 6

    w.cloud.clear(Fault.OUT_OF_CAPACITY)
    assert (w.run(30 * MINUTE).nodes & {"a", "b"}, w.pending) == (set(), set())


def at_least(types):
    return requirement(TYPE, "Exists") | {"minValues": types}


def test_min_values_count_the_types_that_are_too_dear_to_replace_an_old_node():
    rules = pool(ONE_ZONE, at_least(5), maxNodeAge="1h", consolidateAfter="Never")
    w = world(pods(3, cpu=1), pools=[rules], scan_interval=30).run(2 * MINUTE)
    old, before = w.nodes, types(w)

    assert (w.run(70 * MINUTE).nodes & old, w.pending, types(w)) == (set(), set(), before)


@pytest.mark.parametrize("most_cores", [4, 8])
def test_pods_that_too_few_types_hold_together_leave_a_drifted_node_for_several(most_cores):
    w = world(pods(12, cpu=0.6), pools=[pool(ONE_ZONE, requirement(CORES, "In", "8"))], scan_interval=30)
    (old,) = w.run(2 * MINUTE).nodes
    w.configure(config=config(pool(ONE_ZONE, requirement(CORES, "Lte", most_cores), at_least(5), **ROLLED)))
    w.cloud.change_template("web")

    assert (old in w.run(20 * MINUTE).nodes, w.pending) == (False, set())
