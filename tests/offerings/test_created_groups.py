"""A pool with a pattern buys any machine type, and its groups come and go by themselves."""

import msgspec
import pytest

from autoscaler.control.notes import Act
from autoscaler.planning import reasons
from autoscaler.sandbox.api import timestamp
from nodegroups import Origin, Taint
from nodegroups.testing import Fault, GroupSpec, MachineType
from tests.builders import HOUR, MINUTE, config_map, group, node, pod, pods
from tests.offerings.scene import (
    CAPACITY_TYPE,
    CORES,
    ONE_ZONE,
    TYPE,
    ZONE,
    config,
    pool,
    requirement,
    types,
    world,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("wanted", "requirements", "bought"),
    [
        pytest.param(pod(cpu=7), [], "compute-8", id="the cheapest that fits"),
        pytest.param(pod(cpu=1, memory="30Gi"), [], "memory-4", id="by its memory"),
        pytest.param(pod(), [requirement(CORES, "Gte", 16)], "compute-16", id="Gte takes the bound"),
        pytest.param(pod(), [requirement(CORES, "Gt", "16")], "compute-32", id="Gt does not"),
        pytest.param(
            pod(),
            [requirement("beta.kubernetes.io/instance-type", "In", "memory-8")],
            "memory-8",
            id="an old key",
        ),
        pytest.param(pod(nodeSelector={CORES: "4"}), [], "compute-4", id="a pod selects by our label"),
    ],
)
def test_a_pod_buys_a_type_that_no_group_had(wanted, requirements, bought):
    w = world(wanted, pools=[pool(ONE_ZONE, *requirements)]).run(MINUTE)

    assert (w.created, w.pending) == ({(bought, "zone-a", "on-demand"): 1}, set())
    assert bought in str(w.told(Act.CREATE_GROUP)[0])


def test_spot_is_bought_only_if_the_pool_asks_for_it():
    w = world(pod(), pools=[pool(ONE_ZONE, requirement(CAPACITY_TYPE, "In", "spot", "on-demand"))]).run(
        MINUTE
    )

    assert w.created == {("compute-2", "zone-a", "spot"): 1}


def test_a_sold_out_offering_rests_alone_and_the_next_best_follows_at_once():
    w = world(pod(cpu=7), pools=[pool(ONE_ZONE)])
    w.cloud.sells = lambda origin: origin.machine_type != "compute-8"

    w.run_until(lambda: w.told(Act.BACK_OFF), step=0.25)
    assert w.run_until(lambda: "general-8" in types(w), step=0.25) <= 2
    assert (types(w.run(MINUTE)), w.pending) == ({"general-8": 1}, set())


def test_a_failure_that_all_offerings_share_does_not_create_a_group_for_each():
    w = world(pod(), pools=[pool(ONE_ZONE)])
    w.cloud.inject(Fault.OVER_QUOTA)

    assert len(w.run(4 * MINUTE).created) == 8


def test_a_group_goes_once_it_has_stood_empty_and_its_pattern_stays():
    w = world(pod("job"), pools=[pool(ONE_ZONE, consolidateAfter="1m")]).run(MINUTE)
    w.scale("job", 0)

    w.run_until(lambda: not types(w), step=10)
    assert 9 * MINUTE < w.run_until(lambda: not w.created, step=10) < 11 * MINUTE
    assert list(w.cloud.groups) == ["web"]


def test_no_group_is_deleted_while_removals_are_paused():
    w = world(pod("job"), pools=[pool(ONE_ZONE, consolidateAfter="1m")]).run(MINUTE)
    w.scale("job", 0)
    w.run_until(lambda: not types(w), step=10)

    assert w.add(config_map("nodegroups-pause")).run(15 * MINUTE).created


def test_the_groups_of_a_pool_that_was_removed_are_still_emptied_and_deleted():
    w = world(pod("job"), pools=[pool(ONE_ZONE)], scan_interval=60).run(5 * MINUTE)
    w.crash()
    w.configure(config=msgspec.structs.replace(config(), pools=()))
    w.scale("job", 0)

    assert not w.run(HOUR).cloud.created_parts()


@pytest.mark.parametrize("fault", [Fault.LOST_REPLY, Fault.STALE_READS])
def test_a_restart_just_after_an_order_buys_nothing_twice(fault):
    w = world(pod(cpu=7), pools=[pool(ONE_ZONE)], pattern=group("web", max_size=0, boot_time=100))
    w.cloud.inject(fault)
    w.plan()
    w.crash()
    w.run(30).cloud.clear(fault)

    assert (types(w.run(5 * MINUTE)), w.pending) == ({"compute-8": 1}, set())


def test_at_the_cap_a_pod_waits_until_an_empty_group_has_made_way():
    small, large = (
        pod(name, nodeSelector={CORES: cores}) for name, cores in (("small", "2"), ("large", "8"))
    )
    w = world(small, pools=[pool(ONE_ZONE, consolidateAfter="0s")], keys={"createdGroups": {"max": 1}})
    w.run(MINUTE).add(large).run(MINUTE)

    assert types(w) == {"compute-2": 1}
    assert "createdGroups.max allows only 1 group" in str(w.loop.plan.pending["default/large"])
    w.scale("small", 0)
    assert w.run(3 * MINUTE).created == {("compute-8", "zone-a", "on-demand"): 1}


def test_a_pool_keeps_to_its_limits_and_then_a_lighter_one_is_used():
    first = pool(ONE_ZONE, requirement(TYPE, "In", "memory-4"), name="first", weight=10, limits={"cpu": 8})
    w = world(pods(3, cpu=3), pools=[pool(ONE_ZONE, consolidateAfter="Never"), first]).run(MINUTE)

    assert (types(w), w.pending) == ({"memory-4": 2, "compute-4": 1}, set())


def test_a_limit_also_holds_for_groups_that_somebody_made():
    limited = {"name": "made", "groups": ["web"], "limits": {"nodes": 2}}
    w = world(pods(3, cpu=3), pattern=group("web"), pools=[limited]).run(MINUTE)

    (reason,) = w.loop.plan.pending.values()
    assert (w.sizes, reason.groups[0][1]) == ({"web": 2}, reasons.PoolLimitReached("made", "nodes"))


def test_offerings_have_the_labels_and_taints_that_the_patterns_nodes_show():
    pattern = group("web", max_size=1, really={"labels": {"team": "shop"}, "taints": [Taint("shop")]})
    tolerant = pod(cpu=7, nodeSelector={"team": "shop"}, tolerations=[{"operator": "Exists"}])
    w = world(node("n1"), tolerant, pod("other", cpu=12), pattern=pattern, pools=[pool(ONE_ZONE)])

    assert (types(w.run(5 * MINUTE)), w.pending) == ({"compute-8": 1}, {"default/other"})


def test_an_undeclared_taint_is_learned_from_one_node_for_all_offerings():
    pattern = group("web", max_size=0, really={"taints": [Taint("shop")]})
    w = world(pod(), pattern=pattern, pools=[pool(ONE_ZONE)], scan_interval=60).run(30 * MINUTE)

    assert len(w.told(Act.CREATE_GROUP)) == 1


def test_a_new_image_of_the_pattern_rolls_its_created_groups():
    w = world(pod(cpu=3), pools=[pool(ONE_ZONE, replaceDriftedNodes=True)], scan_interval=30).run(MINUTE)
    before = w.nodes
    w.cloud.change_template("web")

    w.run(30 * MINUTE)

    assert [each.origin.version for each in w.cloud.groups.values() if each.origin] == ["2"]
    assert (types(w), w.pending, w.nodes & before) == ({"compute-4": 1}, set(), set())


def test_consolidation_creates_the_group_of_a_cheaper_node():
    w = world(
        pod("big", cpu=12), pod("small"), pools=[pool(ONE_ZONE, consolidateAfter="1m")], scan_interval=30
    )
    w.cloud.machine_types = [MachineType("small", 2, 8, 0.1), MachineType("large", 16, 64, 0.7)]
    assert types(w.run(MINUTE)) == {"large": 1}
    w.scale("big", 0)

    assert (types(w.run(10 * MINUTE)), w.pending) == ({"small": 1}, set())


def test_a_replacement_is_given_time_for_our_labels_however_old_it_seems():
    pattern, pools = group("web", max_size=0, boot_time=0), [pool(ONE_ZONE, consolidateAfter="1m")]
    w = world(pod(nodeSelector={CORES: "2"}), pattern=pattern, pools=pools, scan_interval=60)
    w.cloud.machine_types = [MachineType("dear", 2, 8, 0.7)]
    w.run(MINUTE).cloud.machine_types = [MachineType("dear", 2, 8, 0.7), MachineType("cheap", 2, 8, 0.1)]
    born = {"creationTimestamp": timestamp(w.clock.now() - HOUR)}  # as if our clock were ahead

    def backdate():
        for name in w.nodes:
            w.api.edit("Node", name, lambda manifest: manifest["metadata"].update(born))

    w.watchers.append(backdate)

    assert (types(w.run(12 * MINUTE)), w.told(Act.UNDO)) == ({"cheap": 1}, [])


def test_consolidation_does_not_keep_trying_a_group_that_cannot_be_created():
    w = world(
        pod("big", cpu=12), pod("small"), pools=[pool(ONE_ZONE, consolidateAfter="1m")], scan_interval=60
    )
    w.cloud.machine_types = [MachineType("small", 2, 8, 0.1), MachineType("large", 16, 64, 0.7)]
    w.run(MINUTE).cloud.inject(Fault.THROTTLED_WRITES)
    w.scale("big", 0)

    assert len(w.run(50 * MINUTE).told(Act.TAINT)) == 1
    w.cloud.clear(Fault.THROTTLED_WRITES)
    assert types(w.run(30 * MINUTE)) == {"small": 1}


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        (pool(pattern="wbe"), "pool any: no managed group is 'wbe'"),
        (pool(requirement("instance-cpus", "Gt", 2)), "offerings meets its requirement on instance-cpus"),
    ],
)
def test_a_pool_that_offers_nothing_says_why(given, warning):
    w = world(pod(), pools=[given]).run(20)

    assert not w.created
    assert warning in "\n".join(w.warnings)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pool(requirement(CORES, "Gt", "four")), "Gt takes one whole number"),
        (pool(requirement(ZONE, "In")), "admits nothing"),
        (pool(requirement(ZONE, "Exists", "a")), "takes no values"),
        (pool(limits={"cpus": 4}), "'cpus' is no resource"),
        (pool(limits={"cpu": -1}), "cannot be negative"),
        (pool(name="my pool"), "labels its nodes"),
        ({"name": "any", "groups": ["web"], "requirements": [ONE_ZONE]}, "name a group as pattern"),
    ],
)
def test_a_mistake_in_a_pool_is_refused(given, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        config(given)


def test_what_is_left_of_a_group_is_deleted_but_not_during_a_pause():
    w = world(
        config_map("nodegroups-pause"), pools=[pool(ONE_ZONE)], keys={"createdGroups": {"deleteAfter": "1m"}}
    )
    origin = Origin(pool="any", pattern="web", machine_type="compute-2")
    w.cloud.add_created_group(GroupSpec(origin.name), origin)
    w.cloud.unfinished.add(origin.name)

    assert w.run(3 * MINUTE).cloud.created_parts() == [origin.name]
    w.api.delete("ConfigMap", "kube-system/nodegroups-pause")
    assert not w.run(3 * MINUTE).cloud.created_parts()
