from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscaler.cluster.keys import ZONE
from tests.builders import apart, daemon_set, node, pod, pods, spread
from tests.buying.shop import bought, offer, solve, tight

CATALOGUE = [offer("small", 2, 8, 0.12), offer("compute", 8, 16, 0.34), offer("memory", 8, 64, 0.5)]


@pytest.mark.parametrize(
    ("things", "fleet"),
    [
        pytest.param([pod(cpu=1)], {"small": 1}, id="one pod gets the cheapest node that holds it"),
        pytest.param([pods(9, cpu=1)], {"compute": 1, "small": 1}, id="the remainder gets a small node"),
        pytest.param(
            [pods(8, cpu=1, memory="1Gi"), pods(8, cpu=1, memory="8Gi")],
            {"compute": 1, "memory": 1},
            id="each shape of pod gets its shape of node",
        ),
        pytest.param([pods(3, "db", **apart("db"))], {"small": 3}, id="pods that keep apart get small nodes"),
        pytest.param([daemon_set(cpu=1), pods(4, cpu=1)], {"compute": 1}, id="daemons make small nodes dear"),
        pytest.param([node("n1", group=None), pods(6, cpu=1)], {"small": 1}, id="free room is used first"),
        pytest.param([node("n1", group=None), pods(4, cpu=1)], {}, id="free room is enough"),
    ],
)
def test_the_cheapest_fleet(things, fleet):
    solution, _ = solve(CATALOGUE, *things)

    assert (bought(solution), solution.unplaced) == (fleet, 0)


def test_it_finds_the_packing_that_first_fit_misses_unless_it_has_no_time():
    ten = [offer("ten", 10, 16, 1)]

    searched, hurried = solve(ten, tight(5))[0], solve(ten, tight(5), work=0)[0]

    assert (searched.price, searched.bound) == (10, pytest.approx(10))
    assert hurried.price > 10
    assert hurried.unplaced == 0


def test_it_packs_existing_nodes_as_tightly_with_nothing_on_offer_that_helps():
    nodes = [node(name, group=None, cpu=10) for name in ("n1", "n2")]

    solution, _ = solve([offer("tiny", 1, 1, 1)], nodes, tight())

    assert (solution.price, solution.unplaced) == (0, 0)


def test_a_pod_that_fits_nothing_is_left_and_the_others_are_served():
    solution, _ = solve(CATALOGUE, pod(cpu=99), pod(cpu=1))

    assert (bought(solution), solution.unplaced) == ({"small": 1}, 1)


@pytest.mark.slow
def test_more_sizes_than_the_search_can_tell_apart_still_pack_well():
    random = Random(1)
    sizes = [
        pod(cpu=f"{random.randint(100, 2000)}m", memory=f"{random.randint(100, 8000)}Mi") for _ in range(150)
    ]

    solution, _ = solve(CATALOGUE, sizes)

    assert solution.unplaced == 0
    assert solution.price < 1.15 * solution.bound


OFFERS = st.lists(
    st.tuples(
        st.sampled_from([2, 4, 8, 16]),
        st.sampled_from([4, 16, 64]),
        st.sampled_from([0, 0.1, 0.25, 0.4, 1]),
        st.sampled_from([1, 3, 1000]),
        st.sampled_from("ab"),
    ),
    min_size=1,
    max_size=5,
)
APPS = st.lists(
    st.tuples(
        st.integers(1, 9), st.integers(1, 6), st.integers(1, 12), st.sampled_from([None, None, apart, spread])
    ),
    min_size=1,
    max_size=5,
)


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(OFFERS, APPS)
def test_any_answer_is_valid_repeatable_and_between_the_bound_and_the_greedy_one(shapes, apps):
    offers = [offer(f"g{number}", *shape) for number, shape in enumerate(shapes)]
    things = [
        pods(replicas, f"app{number}", cpu=cpu, memory=f"{gib}Gi", **(rule(f"app{number}") if rule else {}))
        for number, (replicas, cpu, gib, rule) in enumerate(apps)
    ]

    solution, sim = solve(offers, things)
    greedy, _ = solve(offers, things, work=0)

    assert (solution.unplaced, round(solution.price, 9)) <= (greedy.unplaced, round(greedy.price, 9))
    assert solution.bound <= solution.price + 1e-6
    assert bought(solve(offers, things)[0]) == bought(solution)
    assert all(bought(solution)[each.id] <= each.max_size for each in offers)
    assert (sim.free[sim.alive] >= 0).all()
    placed = solution.estimate.pods()
    assert len({each.key for each, _ in placed}) == sum(app[0] for app in apps) - solution.unplaced
    kept_apart = Counter((each.labels["app"], row) for each, row in placed if each.shape.anti_affinity)
    assert set(kept_apart.values()) <= {1}


def test_spread_pods_stay_even_when_one_zone_is_dearer():
    offers = [offer("a", 8, 32, 1, zone="a"), offer("b", 8, 32, 3, zone="b"), offer("b2", 2, 8, 1, zone="b")]
    full = [node(f"n{zone}", pod(cpu=4), group=None, labels={ZONE: zone}) for zone in "ab"]

    solution, sim = solve(offers, full, pods(16, "web", cpu=1, **spread("web")))

    assert Counter(sim.node(row).labels[ZONE] for _, row in solution.estimate.pods()) == {"a": 8, "b": 8}
    assert bought(solution) == {"a": 1, "b": 1}
