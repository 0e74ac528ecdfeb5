"""A NodePool buys and removes nodes with Karpenter's meaning."""

import pytest

from autoscaler.control.notes import Act
from nodegroups import Taint
from tests.builders import HOUR, MINUTE, group, pod, pods, spread, taint
from tests.consolidation.scene import DO_NOT_DISRUPT
from tests.karpenter.objects import ON_DEMAND, POOL, TYPE, node_pool, overlay, theirs, world
from tests.offerings.scene import CAPACITY_TYPE, requirement, types

pytestmark = pytest.mark.slow

FPGA = "example.com/fpga"


def labels(w, key):
    return sorted(node.labels.get(key) for node in w.api.truth.nodes.values())


def only(machine_type):
    return requirement(TYPE, "In", machine_type)


def test_it_buys_spot_unless_told_otherwise_and_its_template_reaches_the_node():
    given = node_pool(metadata={"labels": {"team": "shop"}, "annotations": {"owner": "shop"}})
    w = world(given, pod(cpu=7, nodeSelector={"team": "shop", POOL: "general"})).run(2 * MINUTE)

    (node,) = w.api.truth.nodes.values()
    assert (w.created, w.pending) == ({("compute-8", "zone-a", "spot"): 1}, set())
    assert node.annotations["owner"] == "shop"
    assert not any(key.endswith("nodeclass") for key in node.labels), "Karpenter would claim it"


def test_a_well_known_label_in_the_template_is_a_requirement():
    w = world(node_pool(metadata={"labels": {CAPACITY_TYPE: "on-demand"}}), pod()).run(MINUTE)

    assert w.created == {("compute-2", "zone-a", "on-demand"): 1}


def test_a_label_is_custom_though_its_domain_begins_like_karpenters():
    given = {"karpenter.example.com/profile": "web"}
    w = world(node_pool(metadata={"labels": given}), pod(nodeSelector=given)).run(2 * MINUTE)

    assert (len(w.nodes), w.pending) == (1, set())


def test_the_first_plan_waits_for_its_offerings_though_the_watches_are_slower_than_the_cloud():
    w = world(node_pool(), pod(), pattern=group("web"))
    w.api.watching = w.api.fresh = False
    w.run(5)
    assert not w.cloud.calls

    w.api.watching = w.api.fresh = True
    assert (types(w.run(MINUTE)), w.sizes["web"], w.warnings) == ({"compute-2": 1}, 0, [])


def test_without_the_flag_it_is_not_read():
    assert not world(node_pool(), pod(), karpenter_node_pools=False).run(MINUTE).created


@pytest.mark.parametrize(
    ("weights", "winner"),
    [
        pytest.param(({}, {}), "b", id="the later name, whatever the price"),
        pytest.param(({"weight": 1}, {}), "a", id="the heavier"),
    ],
)
def test_the_first_pool_that_fits_wins(weights, winner):
    a, b = node_pool(only("compute-2"), name="a", **weights[0]), node_pool(only("memory-8"), name="b")

    assert labels(world(a, b, pod()).run(2 * MINUTE), POOL) == [winner]


def test_limits_hold():
    w = world(node_pool(only("compute-4"), limits={"cpu": "8"}), pods(3, cpu=3)).run(2 * MINUTE)

    assert (types(w), len(w.pending)) == ({"compute-4": 2}, 1)


@pytest.mark.parametrize(
    ("rule", "selected", "values"),
    [
        pytest.param(requirement("team", "Exists"), ["shop", "bank"], ["bank", "shop"], id="any value"),
        pytest.param(requirement("team", "In", "a", "b"), ["b", "c"], ["b"], id="only those listed"),
        pytest.param(requirement("team", "In", "a", "b"), [None], ["a"], id="a pod that does not choose"),
        pytest.param(requirement("other", "Exists"), ["shop"], [], id="a key that the pool does not define"),
    ],
)
def test_a_pod_chooses_the_value_of_a_custom_key(rule, selected, values):
    wanted = [pod(nodeSelector={"team": value} if value else {}) for value in selected]
    w = world(node_pool(rule, only("compute-2")), wanted).run(2 * MINUTE)

    assert (labels(w, "team"), len(w.pending)) == (values, len(selected) - len(values))


def test_pods_that_spread_over_a_custom_key_get_each_value():
    given = node_pool(requirement("slot", "In", "1", "2"), only("compute-2"))
    w = world(given, pods(2, "web", cpu=2, **spread("web", "slot", minDomains=2))).run(2 * MINUTE)

    assert (labels(w, "slot"), w.pending) == (["1", "2"], set())


@pytest.mark.parametrize(("key", "values"), [(CAPACITY_TYPE, ["on-demand", "spot"]), ("slot", [*"1234"])])
def test_pods_that_spread_get_the_values_that_the_cheapest_types_lack(key, values):
    web = pods(16, "web", cpu=1, **spread("web", key, minDomains=len(values)))
    w = world(node_pool(requirement(key, "In", *values)), web).run(2 * MINUTE)

    assert (sorted(set(labels(w, key))), w.pending) == (values, set())


def test_a_pattern_that_lacks_the_taints_buys_nothing():
    tolerant = pod(tolerations=[{"operator": "Exists"}])
    w = world(node_pool(template={"taints": [taint("shop")]}), tolerant).run(MINUTE)

    assert not w.created
    assert "web lacks the NodePool's taint shop:NoSchedule" in "\n".join(w.warnings)


def test_a_startup_taint_need_not_be_tolerated_and_is_waited_for():
    pattern = group("web", max_size=0, taints=[Taint("agent")])
    w = world(node_pool(template={"startupTaints": [taint("agent")]}), pod(), pattern=pattern).run(8 * MINUTE)
    (name,) = w.nodes

    w.edit_node(name, taints=[])
    assert (w.run(MINUTE).pending, len(w.told(Act.GROW))) == (set(), 1)


@pytest.mark.parametrize(
    ("disruption", "left"),
    [
        pytest.param({}, 0, id="at once, by default"),
        pytest.param({"consolidateAfter": "Never"}, 1, id="never"),
        pytest.param({"budgets": [{"nodes": "0"}]}, 1, id="a budget of none"),
        pytest.param(
            {"budgets": [{"nodes": "0", "schedule": "0 0 ? * *", "duration": "24h0m0s"}]}, 1, id="all day"
        ),
        pytest.param({"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]}, 0, id="one for another reason"),
    ],
)
def test_an_empty_node_goes_as_the_pool_says(disruption, left):
    w = world(node_pool(disruption=disruption), pod("job")).run(2 * MINUTE)
    w.scale("job", 0)

    assert len(w.run(3 * MINUTE).nodes) == left


@pytest.mark.parametrize(
    ("policy", "small_pods", "goes"),
    [("WhenEmptyOrUnderutilized", 20, True), ("Balanced", 20, False), ("Balanced", 2, True)],
)
def test_under_balanced_a_node_goes_only_if_that_is_worth_its_share_of_the_pods(policy, small_pods, goes):
    """To delete it saves a fifth. It has 21 parts of the pool's 29, or 3 of 11."""
    full = [theirs(f"full{n}", pod(cpu=3), annotations=DO_NOT_DISRUPT) for n in range(4)]
    given = node_pool(only("general-4"), ON_DEMAND, disruption={"consolidationPolicy": policy})
    w = world(given, full, theirs("crowded", *pods(small_pods, cpu=0.1))).run(5 * MINUTE)

    assert w.deleted == ["crowded"] * goes


def test_a_node_expires_whatever_the_budgets():
    given = node_pool(template={"expireAfter": "1h"}, disruption={"budgets": [{"nodes": "0"}]})
    w = world(given, pod(), scan_interval=300).run(45 * MINUTE)
    first = w.nodes
    assert not w.deleted

    assert (set(w.run(25 * MINUTE).deleted), w.pending) == (first, set())


@pytest.mark.parametrize(
    "changed",
    [
        pytest.param(node_pool(ON_DEMAND, metadata={"labels": {"team": "a"}}), id="a requirement"),
        pytest.param(node_pool(metadata={"labels": {"team": "b"}}), id="a label"),
        pytest.param(
            node_pool(requirement("slot", "Exists"), metadata={"labels": {"team": "a"}}), id="a key"
        ),
    ],
)
def test_a_change_of_the_pool_replaces_its_nodes(changed):
    w = world(node_pool(metadata={"labels": {"team": "a"}}), pod()).run(2 * MINUTE)
    first = w.nodes

    w.add(changed).run(10 * MINUTE)

    assert (set(w.deleted), len(w.nodes), w.pending) == (first, 1, set())


def test_a_replacement_is_awaited_until_it_has_the_label_that_its_pod_selects():
    team = {"labels": {"team": "a"}}
    w = world(node_pool(metadata=team), pod(nodeSelector=team["labels"])).run(2 * MINUTE)
    first = w.nodes

    w.add(node_pool(ON_DEMAND, metadata=team)).run(10 * MINUTE)

    assert (set(w.deleted), w.told(Act.UNDO)) == (first, [])


@pytest.mark.parametrize(
    "overlays",
    [
        pytest.param([overlay(only("memory-8"), price="0.01")], id="a price"),
        pytest.param([overlay(only("memory-8"), priceAdjustment="-95%")], id="a share"),
        pytest.param(
            [overlay(only("memory-8"), name="a", price="0.01", weight=2), overlay(name="b", price="1")],
            id="the heavier wins",
        ),
    ],
)
def test_an_overlay_sets_the_price_of_offerings_and_of_their_nodes(overlays):
    w = world(node_pool(ON_DEMAND), overlays, pod()).run(HOUR / 6)

    assert (types(w), w.deleted) == ({"memory-8": 1}, [])


def test_an_overlay_adds_an_extended_resource():
    wanting = pod()
    wanting.template["spec"]["containers"][0]["resources"]["requests"][FPGA] = 1
    w = world(node_pool(), overlay(only("general-8"), capacity={FPGA: 1}), wanting).run(5 * MINUTE)

    assert types(w) == {"general-8": 1}


def test_nodes_with_more_values_of_a_custom_key_than_are_on_offer_are_all_rolled():
    teams = [pod(f"p{n}", nodeSelector={"team": f"t{n}"}) for n in range(10)]
    given = node_pool(
        requirement("team", "Exists"),
        only("compute-2"),
        ON_DEMAND,
        disruption={"budgets": [{"nodes": "100%"}]},
    )
    w = world(given, teams).run(3 * MINUTE)
    old = w.nodes
    w.cloud.change_template("web")

    assert (len(old), w.run(20 * MINUTE).nodes & old, w.pending) == (10, set(), set())
