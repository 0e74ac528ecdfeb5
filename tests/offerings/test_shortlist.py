"""Pruning a catalogue loses nothing that a pod, a limit or a command needs, and a pool buys by price."""

from random import Random

import pytest

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.planning import reasons
from autoscaler.planning.provisioning import Shortlist
from nodegroups.testing import MachineType
from tests.builders import MINUTE, apart, daemon_set, group, grown, node, pod, pods, spread
from tests.offerings.scene import CORES, ONE_ZONE, TYPE, ZONE, pool, requirement, selling, types, world
from tests.planning.gangs import native_group, native_members

pytestmark = pytest.mark.slow

BEST, WORSE = MachineType("best", 8, 32, 0.1), MachineType("worse", 4, 16, 0.2)


def volume_for(claim, key, value):
    terms = [{"matchExpressions": [requirement(key, "In", value)]}]
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    meta = {"name": claim, "namespace": "default", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": claim}, "spec": spec},
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": meta,
            "spec": {"volumeName": claim},
        },
    ]


def quota(key, value):
    spec = {"selector": {"matchLabels": {key: value}}, "limits": {"resources": {"nodes": 0}}}
    return {
        "apiVersion": "autoscaling.x-k8s.io/v1alpha1",
        "kind": "CapacityQuota",
        "metadata": {"name": "q"},
        "spec": spec,
    }


def test_a_dominated_offering_is_left_out():
    w = selling(world(pod(), pools=[pool(ONE_ZONE)]), BEST, WORSE)

    plan = w.plan()

    assert list(plan.memory.recall(Shortlist).kinds) == list(grown(plan))
    assert types(w.run(MINUTE)) == {"best": 1}


@pytest.mark.parametrize(
    ("things", "keys", "flags"),
    [
        pytest.param([pod(nodeSelector={CORES: "4"})], {}, {}, id="a pod selects it"),
        pytest.param(
            [pod(cpu=3), daemon_set(cpu=6, nodeSelector={TYPE: "best"})], {}, {}, id="a DaemonSet spares it"
        ),
        pytest.param(
            [
                pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
                volume_for("data", TYPE, "worse"),
            ],
            {},
            {},
            id="a volume needs it",
        ),
        pytest.param([pod(), quota(TYPE, "best")], {}, {"capacity_quotas_enabled": True}, id="a quota"),
        pytest.param([pod()], {"limits": {"cpu": 6}}, {}, id="the pool's limit"),
        pytest.param([pod()], {"maxNodeSize": {"cpu": 6}}, {}, id="the size of a node"),
    ],
)
def test_a_dominated_offering_is_bought_where_only_it_will_do(things, keys, flags):
    w = selling(world(things, pools=[pool(ONE_ZONE, **keys)], **flags), BEST, WORSE)

    (order,) = w.plan().grow

    assert "worse" in order.group


def test_an_offering_comes_back_when_the_one_that_dominates_it_is_sold_out():
    w = selling(world(pod(), pools=[pool(ONE_ZONE)]), BEST, WORSE)
    w.cloud.sells = lambda origin: origin.machine_type != "best"

    assert (types(w.run(MINUTE)), w.pending) == ({"worse": 1}, set())


def test_an_offering_comes_back_for_a_pod_that_arrives_later_or_a_new_price():
    w = selling(
        world(pod(cpu=7), pools=[pool(ONE_ZONE, consolidateAfter="Never")]),
        MachineType("other", 8, 32, 0.15),
        BEST,
        WORSE,
    )
    w.run(30).add(pod(cpu=4, nodeSelector={TYPE: "worse"})).run(30)
    assert types(w) == {"best": 1, "worse": 1}

    selling(w, MachineType("other", 8, 32, 0.05), BEST, WORSE).run(6 * MINUTE).add(pod(cpu=6)).run(30)
    assert types(w) == {"best": 1, "worse": 1, "other": 1}


@pytest.mark.parametrize("seed", range(6))
def test_one_pod_gets_the_cheapest_of_all_the_types_that_hold_it(seed):
    random = Random(seed)
    kinds = [
        MachineType(f"t{n}", random.randint(1, 16), random.randint(1, 64), random.randint(10, 999) / 100)
        for n in range(40)
    ]
    cpu, gib = random.randint(1, 10), random.randint(1, 40)
    w = selling(world(pod(cpu=cpu, memory=f"{gib}Gi")), *kinds).run(5)

    best = min((k for k in kinds if k.cpu >= cpu and k.memory_gib >= gib), key=lambda kind: kind.price)
    assert types(w) == {best.name: 1}


@pytest.mark.parametrize("expander", ["least-waste", "random", "most-pods", "priority"])
def test_a_pool_is_bought_by_price_whatever_the_expander(expander):
    w = selling(world(pod(cpu=4), pattern=group("web"), expander=(expander,)), BEST, WORSE).run(30)

    assert (types(w), w.sizes) == ({"best": 1}, {"web": 0})


def test_other_groups_are_left_to_the_expander_and_a_heavier_one_comes_first():
    made = [
        group(name, cpu=cpu, price=price, labels={"team": "db"})
        for name, cpu, price in (("snug", 4, 9), ("cheap", 16, 1))
    ]
    heavy = {"name": "heavy", "groups": ["own"], "weight": 1}
    things = made, group("own", max_size=1, price=9), pod(cpu=4, nodeSelector={"team": "db"}), pods(2, cpu=3)
    w = selling(world(things, pools=[pool(), heavy], expander=("least-waste",)), BEST).run(30)

    assert (types(w), w.sizes) == ({"best": 1}, {"web": 0, "snug": 1, "cheap": 0, "own": 1})


def test_zones_share_purchases_at_one_price_though_the_types_differ():
    w = world([pod(nodeSelector={TYPE: f"compute-{cores}"}) for cores in (2, 4, 8)]).run(30)

    assert len({zone for _, zone, _ in w.created}) == 3


def test_pods_spread_over_zones_that_each_have_another_best_type():
    kinds = [MachineType(f"of-{zone}", 4, 16, 0.1 + n / 100, zones=[zone]) for n, zone in enumerate("abc")]
    full = [[group(zone, zone=zone, max_size=1), node(f"n-{zone}", pod(cpu=4), group=zone)] for zone in "abc"]
    w = selling(world(full, pods(24, "web", **spread("web"))), *kinds)

    assert sorted(grown(w.plan()).values()) == [2, 2, 2]


def test_a_group_that_exists_wins_at_an_equal_price():
    w = world(pod(cpu=4, nodeSelector={TYPE: "second"}), pools=[pool(ONE_ZONE)])
    selling(w, MachineType("first", 4, 16, 0.2), MachineType("second", 4, 16, 0.2)).run(30)

    assert types(w.add(pod(cpu=3)).run(30)) == {"second": 2}


def test_few_groups_are_not_all_spent_on_zones_while_a_pod_needs_another_type():
    things = pods(6, "web", cpu=2, **apart("web")), pod(memory="500Gi")
    w = world(things, keys={"createdGroups": {"max": 2}}).run(30)

    assert (len(w.created), w.pending) == (2, set())


@pytest.mark.parametrize(("within", "cpu", "cores"), [(HOSTNAME, 5, 16), (ZONE, 32, 96)])
def test_a_gang_buys_the_cheapest_within_its_domain(within, cpu, cores):
    w = world(
        native_group("job", 3, within), native_members("job", 3, cpu=cpu), expander=("least-waste",)
    ).run(30)

    assert len({zone for _, zone, _ in w.created}) == 1
    assert sum(int(name.removeprefix("compute-")) * n for name, n in types(w).items()) == cores


@pytest.mark.parametrize(
    ("wanted", "keys", "why"),
    [
        (pod(cpu=100), {}, "not enough cpu"),
        (pod(nodeSelector={"team": "db"}), {}, "node selector or affinity does not match"),
        (pod(cpu=100, nodeSelector={ZONE: "zone-c"}), {}, "not enough cpu"),
        (pod(), {"limits": {"cpu": 1}}, "a new node would pass the limit on cpu of pool"),
    ],
)
def test_a_pod_that_fits_no_offering_gets_one_reason_for_each_pool(wanted, keys, why):
    w = world(wanted, pools=[pool(**keys), pool(name="more", **keys)])

    (reason,) = w.plan().pending.values()

    assert sorted(name for name, _ in reason.named) == ["pool any", "pool more", "web"]
    assert f"pool any: {why}" in str(reason)


def test_min_values_refuse_a_pod_that_too_few_types_hold():
    w = world(
        pod("large", memory="200Gi"),
        pod("small"),
        pools=[pool(ONE_ZONE, requirement(TYPE, "Exists") | {"minValues": 4})],
    )

    plan = w.plan()

    assert plan.pending["default/large"].named[-1] == ("pool any", reasons.TooLittleChoice(TYPE, 4, 3))
    assert [order.pods for order in plan.grow] == [("default/small",)]


@pytest.mark.parametrize(("least", "nodes"), [(1, 1), (2, 2), (3, 4)])
def test_min_values_keep_each_nodes_pods_to_what_enough_types_hold(least, nodes):
    w = world(pods(16), pools=[pool(ONE_ZONE, requirement(TYPE, "Exists") | {"minValues": least})])
    selling(w, MachineType("large", 16, 64, 0.1), MachineType("medium", 8, 32, 0.2), WORSE)

    assert sum(grown(w.plan()).values()) == nodes
    assert (types(w.run(30)), w.pending) == ({"large": nodes}, set())


def test_a_purchase_with_no_time_to_search_still_mixes_types():
    things = pods(64, "web", cpu=2, memory="4Gi"), pods(64, "db", cpu=1, memory="30Gi"), pod(cpu=60)
    w = world(things, pools=[pool(ONE_ZONE)], max_binpacking_time=1e-9)

    w.plan()

    assert {name.partition("-")[0] for name in types(w.run(5))} >= {"compute", "memory"}
