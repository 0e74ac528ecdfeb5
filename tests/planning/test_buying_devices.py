"""Scale-up for pods with resource claims."""

from functools import cache
from itertools import product
from random import Random

import pytest

from autoscaler.cli.values import gpu_bounds
from autoscaler.planning import reasons
from autoscaler.planning.settings import Config, Rates
from autoscaler.planning.settings.config import Prices
from tests.builders import group, grown, node, pod, pods
from tests.planning.devices import claiming, cluster, gpu_group, partitioned_group, training, whole
from tests.scheduling import devices as d

SIZES = {1: 1.0, 4: 3.6, 8: 6.8}  # the price by the number of devices
PRICE = {"expander": ("price",)}


def sizes():
    return [gpu_group(f"g{count}", count, price=price) for count, price in SIZES.items()]


def of_model(name):
    return d.exactly(1, f'{d.attribute("model")} == "{name}"')


def memory(gib):
    return d.exactly(capacity={"requests": {"memory": f"{gib}Gi"}})


def slices(number):
    return d.exactly(1, f"{d.attribute('slices')} == {number}")


def bought_once(world):
    """What it buys. A second plan must find that enough."""
    first, second = world.plan(), world.plan(after=1)
    assert not grown(second)
    assert {reason.code for reason in second.pending.values()} == {"awaits-node"}
    return first


@pytest.mark.parametrize(
    "expander", ["least-waste", "most-pods", "least-nodes", "random", "priority", "price"]
)
def test_every_expander_buys_as_many_nodes_as_the_devices_take(expander):
    world = cluster(group("plain", cpu=64), gpu_group("gpu", 4), whole(5, 2), expander=(expander,))

    assert grown(bought_once(world)) == {"gpu": 3}


@pytest.mark.parametrize(("count", "chosen"), [(1, "g1"), (3, "g4"), (7, "g8")])
def test_least_waste_leaves_the_fewest_devices_idle(count, chosen):
    for seed in range(3):
        groups = Random(seed).sample(sizes(), 3)
        assert grown(cluster(groups, whole(1, count)).plan()) == {chosen: 1}


@pytest.mark.parametrize("expander", ["least-waste", "price"])
def test_a_pod_without_claims_does_not_buy_devices(expander):
    groups = gpu_group("gpu", 1, cpu=4, memory_gib=16), group("plain", cpu=8, memory_gib=32)

    assert grown(cluster(groups, pod(cpu=3, memory="12Gi"), expander=(expander,)).plan()) == {"plain": 1}


@pytest.mark.slow
def test_nor_does_a_burst_of_them():
    groups = gpu_group("gpu", 8, cpu=30, memory_gib=120), group("plain", cpu=32, memory_gib=128, max_size=100)
    burst = [pods(100, cpu=3, memory=f"{gib}Gi") for gib in range(1, 6)]

    assert grown(cluster(groups, burst).plan()).keys() == {"plain"}


def test_the_largest_claims_are_placed_first():
    world = cluster(gpu_group("gpu", 8), whole(2, 3, cpu=2), whole(2, 5, cpu=1))

    assert grown(bought_once(world)) == {"gpu": 2}


@pytest.mark.parametrize(
    ("groups", "pending", "fleet"),
    [
        pytest.param(sizes(), whole(13, 1), {"g8": 1, "g4": 1, "g1": 1}, id="one of each size"),
        pytest.param(
            sizes(),
            [whole(1, 5), whole(1, 3), whole(2, 2), whole(1, 1)],
            {"g8": 1, "g4": 1, "g1": 1},
            id="mixed",
        ),
        pytest.param(
            [gpu_group("g10", 10, price=1)],
            [whole(1, 5), whole(1, 4), whole(3, 3), whole(1, 2)],
            {"g10": 2},
            id="a packing that first fit misses",
        ),
        pytest.param(
            [
                gpu_group("both", "2 model=big", "2 model=small", price=4),
                gpu_group("big", "1 model=big", price=2),
                gpu_group("small", "1 model=small", price=0.5),
            ],
            [claiming(3, "b", of_model("big")), claiming(3, "s", of_model("small"))],
            {"both": 1, "big": 1, "small": 1},
            id="kinds of device",
        ),
        pytest.param(
            [gpu_group(f"g{n}", f"{n} shared=true capacity:memory=80Gi", price=n**0.9) for n in (1, 4)],
            [claiming(5, "m50", memory(50)), claiming(5, "m30", memory(30))],
            {"g4": 1, "g1": 1},
            id="shared capacity",
        ),
        pytest.param(
            [gpu_group(f"g{n}", f"{n} shared=true capacity:memory=80Gi", price=n**0.9) for n in (1, 4)],
            [claiming(3, "m50", memory(50)), claiming(2, "m45", memory(45))],
            {"g4": 1, "g1": 1},
            id="shares that no device holds two of",
        ),
        pytest.param(
            [partitioned_group(f"g{n}", n, price=n**0.9) for n in (1, 4)],
            [claiming(2, "s7", slices(7)), claiming(3, "s4", slices(4)), claiming(3, "s3", slices(3))],
            {"g4": 1, "g1": 1},
            id="partitions",
        ),
        pytest.param(
            sizes(), [claiming(2, "all", d.exactly("all")), whole(4, 2)], {"g1": 2, "g8": 1}, id="all devices"
        ),
    ],
)
def test_price_buys_the_cheapest_fleet(groups, pending, fleet):
    plan = bought_once(cluster(groups, pending, **PRICE))

    found = plan.grow[0].reason.chosen_by
    assert grown(plan) == fleet
    assert 0.5 * found.price < found.bound <= found.price + 1e-9


def cheapest(counts, numbers):
    """By trying every way to fill every node."""

    @cache
    def rest(left):
        fills = (fill for fill in product(*(range(n + 1) for n in left)) if any(fill))
        used = {fill: sum(n * count for n, count in zip(fill, counts, strict=True)) for fill in fills}
        return min(
            (
                min(price for size, price in SIZES.items() if size >= devices)
                + rest(tuple(a - b for a, b in zip(left, fill, strict=True)))
                for fill, devices in used.items()
                if devices <= max(SIZES)
            ),
            default=0,
        )

    return rest(numbers)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_price_agrees_with_an_exhaustive_search(seed):
    random = Random(seed)
    counts, numbers = random.sample(range(1, 9), 3), tuple(random.randint(1, 6) for _ in range(3))

    plan = bought_once(cluster(sizes(), map(whole, numbers, counts), **PRICE))

    found = plan.grow[0].reason.chosen_by
    assert found.bound <= found.price + 1e-9
    assert found.price == pytest.approx(cheapest(counts, numbers))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_no_pod_is_planned_onto_a_node_without_a_device_for_it(seed):
    """Unselective claims take devices that others need, so the order of placing matters."""
    random = Random(seed)
    kinds = {"any": d.exactly(), "two": d.exactly(2), "big": of_model("big"), "small": of_model("small")}
    numbers = {name: random.randint(1, 6) for name in kinds}
    pending = [claiming(numbers[name], name, kinds[name], cpu=random.randint(1, 4)) for name in kinds]

    plan = bought_once(cluster(gpu_group("g", "1 model=big", "3 model=small", price=1), pending, **PRICE))

    nodes = grown(plan)["g"]
    assert nodes >= max(numbers["big"], (sum(numbers.values()) + numbers["two"]) / 4)


def test_pods_that_share_a_claim_buy_one_node():
    sharing = pods(3, "pair", resourceClaims=d.naming("ours"))

    assert grown(bought_once(cluster(sizes(), d.claim("ours"), sharing, **PRICE))) == {"g1": 1}


def test_prices_count_cards_and_not_their_partitions():
    config = Config(version=1, prices=Prices(rates=Rates(core=0, gib=0, gpu=2)))
    world = cluster(
        gpu_group("whole", 4), partitioned_group("parts", 2), node("n", group="whole"), config=config
    )
    world.plan()

    fleet = world.loop.fleet
    assert {g.id: g.offering().price.hourly for g in fleet.groups.values()} == {"whole": 8, "parts": 4}
    assert fleet.prices["n"].hourly == 8


def test_a_card_that_is_also_published_for_passthrough_is_priced_once():
    config = Config(version=1, prices=Prices(rates=Rates(core=0, gib=0, gpu=2)))
    card = "resource.kubernetes.io/pciBusID=0000:07:00.0"
    world = cluster(gpu_group("both", f"1 type=gpu {card}", f"1 type=vfio {card}"), config=config)
    world.plan()

    assert world.loop.fleet.groups["both"].offering().price.hourly == 2


def test_gpu_total_counts_the_devices_of_nodes_and_of_those_to_come():
    typed = gpu_group("gpu", 4, labels={"nodegroups/gpu": "h100"})
    world = cluster(typed, node("n", group="gpu"), whole(5, 4), gpu_total=(gpu_bounds("h100:0:13"),))

    assert grown(world.plan()) == {"gpu": 2}
    assert "h100 GPUs" in "".join(map(str, world.plan(after=1).pending.values()))


@pytest.mark.parametrize(
    ("other", "fleet"),
    [
        pytest.param("2 productName=T4", {"a": 1, "b": 1}, id="the same devices"),
        pytest.param("8 productName=T4", {"a": 2}, id="more of them"),
        pytest.param("2 productName=H100", {"a": 2}, id="another product"),
    ],
)
def test_only_groups_with_like_devices_are_balanced(other, fleet):
    groups = gpu_group("a", "2 productName=T4", zone="a", price=1), gpu_group("b", other, zone="b", price=9)

    assert grown(cluster(groups, whole(2, 2), balance_similar_node_groups=True, **PRICE).plan()) == fleet


@pytest.mark.parametrize(
    ("claims", "fleet"),
    [([], {"a": 1, "b": 2}), (d.from_templates("gpu"), {"a": 3})],
    ids=["cores", "claims"],
)
def test_a_group_that_has_had_no_node_is_balanced_but_for_pods_that_need_devices(claims, fleet):
    groups = group("a", zone="a"), group("b", zone="b")
    full = node("n", pod(cpu=4), group="a"), d.resource_slice("n", d.gpus(1))
    world = cluster(groups, full, balance_similar_node_groups=True)
    world.plan()

    assert grown(world.add(pods(3, cpu=3, resourceClaims=claims)).plan(after=1)) == fleet


@pytest.mark.parametrize(("devices", "fleet"), [(2, {}), (1, {"gpu": 1})])
def test_a_pod_preempts_for_cores_but_not_for_a_device(devices, fleet):
    low = node("n", pod("low", cpu=32, owner=None), group="gpu")
    world = cluster(gpu_group("gpu", devices), low, training("x", "n"), whole(1, 1, priority=10))

    plan = world.plan()

    assert grown(plan) == fleet
    assert isinstance(plan.pending.get("default/x1-p1"), reasons.WillPreempt) == (not fleet)


def test_nominations_follow_the_devices_and_the_largest_claims_come_first():
    world = cluster(gpu_group("gpu", 4), whole(1, 1), whole(1, 3), whole(1, 4))
    world.plan()
    world.kubelets.sync_nodes()

    nominations = world.plan(after=1).nominations

    large, middling, small = (f"default/x{count}-p1" for count in (4, 3, 1))
    assert list(nominations) == [large, middling, small]
    assert nominations[large] != nominations[middling] == nominations[small]
