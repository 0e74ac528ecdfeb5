"""Whom the scheduler would evict. `preempting.py` explains the notation."""

from dataclasses import replace

import pytest
from pytest import param  # noqa: PT013

from autoscaler.cluster.keys import HOSTNAME
from autoscaler.scheduling.preemption import Extender, NoPreemption, Preemption, PreemptionError
from tests.scheduling import manifests as m
from tests.scheduling.preempting import FOO, PASSING, PREEMPTED, SPREAD, Case, failing, keeping

HELP = "Preemption is not helpful for scheduling"
NONE = "No preemption victims found for incoming pod"
NEVER = NoPreemption("not eligible due to preemptionPolicy=Never.")
WAITS = NoPreemption("not eligible due to a terminating pod on the nominated node.")
NO_CANDIDATE = NoPreemption("no candidate node for preemption")
FIVE_FULL = "M3 / M3 / M3 / M3 / M3"
FEW = {"min_candidates_percentage": 40, "min_candidates": 1}


@pytest.mark.parametrize(
    ("pod", "nodes", "extenders", "expected"),
    [
        param("H0", "slot: L0", [], "n1: L0", id="a lower pod gives up the only slot"),
        param("M0", "slot: H0 / slot: L0", [], "n2: L0", id="only the node with a lower pod will do"),
        param("H0", "slot: L0 / slot: L0", [keeping("n1")], "n1: L0", id="an extender keeps the first node"),
        param("H0", "slot: L0 / slot: L0", [keeping("n2")], "n2: L0", id="an extender keeps the second node"),
    ],
)
def test_a_full_node_is_freed(pod, nodes, extenders, expected):
    assert Case(pod, nodes, extenders=extenders).told() == expected


@pytest.mark.parametrize(
    ("pod", "nodes", "unresolvable", "expected"),
    [
        param("L0", "slot: L0", [], f"0/1 nodes are available: 1 {NONE}.", id="an equal is no victim"),
        param("H0", "slot: L0", ["n1"], f"0/1 nodes are available: 1 {HELP}.", id="an unresolvable node"),
        param(
            "H3", "tiny: L0 / tiny: L0", [], "0/2 nodes are available: 2 Insufficient cpu.", id="too small"
        ),
        param(
            *("H3", "slot: H0 / tiny: L0 / slot: H0", []),
            f"0/3 nodes are available: 1 Insufficient cpu, 2 {NONE}.",
            id="too small, or without victims",
        ),
        param(
            *("H3", "tiny: L0 / tiny: L0 / tiny: - / tiny: -", ["n3", "n4"]),
            f"0/4 nodes are available: 2 Insufficient cpu, 2 {HELP}.",
            id="too small, or unresolvable",
        ),
        param(
            *("H5", "tiny: L0", []),
            "0/1 nodes are available: 1 Insufficient cpu, 1 Insufficient memory.",
            id="one node gives several reasons",
        ),
        param("M0", "slot: H0 L0", [], "0/1 nodes are available: 1 Too many pods.", id="no slot even so"),
        param(
            *("H3", " / ".join(["H3"] * 10 + ["tiny: L0"] * 2), []),
            f"0/12 nodes are available: 10 {NONE}, 2 Insufficient cpu.",
            id="counts are sorted as text",
        ),
    ],
)
def test_without_a_candidate_it_says_why_and_clears_the_nomination(pod, nodes, unresolvable, expected):
    case = Case(pod, nodes).given_results(unresolvable)

    assert case.told() == f"preemption: {expected}"
    assert case.outcome().clears_nomination


@pytest.mark.parametrize(
    ("pod", "spec"),
    [
        param("H6", {}, id="a request above the whole node"),
        param("H3", {"nodeSelector": {"disk": "ssd"}}, id="a node selector"),
        param("H3", {"affinity": m.near(m.term(HOSTNAME, "db"))}, id="pod affinity"),
        param("H3", {"topologySpreadConstraints": [m.spread("rack", "foo")]}, id="a missing spread label"),
        param("H3", {"volumes": m.mounting("absent")}, id="a missing claim"),
    ],
)
def test_no_eviction_mends(pod, spec):
    assert Case(pod, "L3", edits={"new": spec}).told() == f"preemption: 0/1 nodes are available: 1 {HELP}."


def test_evictions_free_a_single_use_claim_and_an_attach_slot():
    edits = {"new": {"volumes": m.mounting("one")}, "n1-0": {"volumes": m.mounting("one")}}
    edits["n1-1"] = {"volumes": m.mounting("two")}
    extra = [*m.bound("one", mode="ReadWriteOncePod"), *m.bound("two"), m.attach_limits("n1", {m.DRIVER: 1})]

    assert Case("H0", "M0 L0 N0", edits=edits, extra=extra).told() == "n1: M0 L0"


def breaks_on_n1(node):
    if node == "n1":
        raise PreemptionError("failed to remove pod: p")
    return True


def test_a_filter_that_fails_on_the_only_node_fails_the_prediction_and_changes_nothing():
    case = Case("H3", "small: L0").with_filter(breaks_on_n1)

    assert case.outcome() == NoPreemption("failed to remove pod: p", failed=True)
    assert case.told() == "preemption: failed to remove pod: p"
    assert len(case.sim.pods_on(0)) == 1


def test_a_filter_that_fails_on_one_node_leaves_the_others():
    assert Case("H3", "small: L0 / small: L2").with_filter(breaks_on_n1).told() == "n2: L2"


@pytest.mark.parametrize("nodes", [param("", id="no nodes"), param("L1", id="no need for a victim")])
def test_a_question_that_makes_no_sense_is_an_error(nodes):
    assert Case("H1", nodes).outcome().failed


def counted_candidates(case, **settings):
    """The candidates, and how often the filters ran. Arithmetic alone must find the same."""
    runs = []
    found = case.candidates(**settings)
    assert case.with_filter(lambda node: runs.append(node) or True).candidates(**settings) == found
    case.demand.filters.pop(0)
    return found, len(runs)


@pytest.mark.parametrize(
    ("pod", "nodes", "passing"),
    [
        param("H0", "M0 / M0", [[]], id="the only filter always fails"),
        param("H0", "M0 / M0", [["n1", "n2"], []], id="one filter passes all and another none"),
        param("H0", "M0 / M0", [["n1"], []], id="one filter passes a node and another none"),
        param("H3", "M3 / M3", [[]], id="there would be room, but a filter refuses"),
    ],
)
def test_a_node_that_fails_with_all_victims_gone_is_tried_once(pod, nodes, passing):
    case = Case(pod, nodes)
    for names in passing:
        case.with_filter(names.__contains__)

    assert counted_candidates(case) == (set(), 2)


@pytest.mark.parametrize(
    ("pod", "nodes", "expected", "runs"),
    [
        param("H3", "M3 / M3", {"n1: M3", "n2: M3"}, 4, id="either node's pod may go"),
        param("L3", "M3 / M3", set(), 0, id="higher pods are never tried"),
        param("H3", "L1 M3 / M3", {"n1: M3", "n2: M3"}, 5, id="a lower pod that still fits stays"),
        param("H3", "M1 L1 M2 H1 / H3", {"n1: M2 L1"}, 4, id="as few go as need to"),
        param("H3", "L1@5 L1@4 M2@3 H1@2 / H3@1", {"n1: M2@3 L1@5"}, 4, id="the younger of equals goes"),
        param("H3", "L2 L2@9", {"n1: L2"}, 3, id="a pod that has not started is the youngest"),
    ],
)
def test_the_victims_on_each_node(pod, nodes, expected, runs):
    assert counted_candidates(Case(pod, nodes)) == (expected, runs)


def test_a_pod_whose_anti_affinity_bars_the_way_is_the_victim():
    case = Case("H1*", "L1* M1 H1 / H1", edits={"n1-0": {"affinity": m.apart(m.term(HOSTNAME, "foo"))}})

    assert counted_candidates(case) == ({"n1: L1*"}, 3)


def test_victims_restore_the_spread():
    case = Case("H0*", "M0* L0* / L0* / H0* H0*", edits={"new": SPREAD})

    assert counted_candidates(case) == ({"n1: L0*", "n2: L0*"}, 5)


@pytest.mark.parametrize(
    ("nodes", "disrupted", "expected", "runs"),
    [
        param("M2* M2*", [], "n1: M2* M2* v=1", 3, id="the second victim breaks the budget"),
        param("M2* M2*", ["other"], "n1: M2* M2* v=1", 3, id="an unrelated disruption changes nothing"),
        param("M2* M2*", ["n1-1"], "n1: M2* M2*", 3, id="a pod already disrupted is not counted"),
        param("M2* M2* M2*", ["n1-2"], "n1: M2* M2* M2* v=1", 4, id="but the others still are"),
    ],
)
def test_victims_beyond_a_budget_are_violations(nodes, disrupted, expected, runs):
    case = Case("H5", nodes, extra=[m.budget("foo", FOO, 1, disrupted=disrupted)])

    assert counted_candidates(case) == ({expected}, runs)


@pytest.mark.parametrize(
    ("nodes", "budget", "expected"),
    [
        param("M2 L2*", m.budget("b", FOO, 0), "n1: M2", id="a protected pod is spared first"),
        param("M2 L2*", m.budget("b", {}, 0), "n1: L2*", id="an empty selector protects none"),
        param("M2 L2*", m.budget("b", FOO, 0, namespace="lab"), "n1: L2*", id="nor does another namespace's"),
        param(
            *("M2* L2", m.budget("b", {"matchExpressions": [m.expression("app", "DoesNotExist")]}, 0)),
            "n1: L2",
            id="a pod without labels is never protected",
        ),
        param("L3* / M3", m.budget("b", FOO, 0), "n2: M3", id="fewer violations beat a lower priority"),
        param("L3*", m.budget("b", FOO, 0), "n1: L3* v=1", id="a budget never forbids"),
    ],
)
def test_budgets_steer_the_choice(nodes, budget, expected):
    assert Case("H3", nodes, extra=[budget]).told() == expected


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        param(FIVE_FULL, {"n5: M3", "n1: M3"}, id="it wraps round"),
        param("M3 / V3 / M3 / M3 / V3", {"n1: M3", "n3: M3"}, id="nodes without victims do not count"),
    ],
)
def test_the_search_starts_at_the_offset_and_stops_with_enough_candidates(nodes, expected):
    assert counted_candidates(Case("H3", nodes), offset=4, **FEW) == (expected, 4)


def test_each_attempt_starts_afresh_from_its_own_offset():
    case = Case("H3", FIVE_FULL)

    attempts = [counted_candidates(case, offset=offset, **FEW) for offset in (4, 1, 3)]

    assert attempts == [({f"n{a}: M3", f"n{b}: M3"}, 4) for a, b in ("51", "23", "45")]


def test_the_search_goes_on_until_a_candidate_breaks_no_budget():
    case = Case("H3", "M3* / M3* / M3 / M3 / M3*", extra=[m.budget("foo", FOO, 0)])

    found = counted_candidates(case, offset=4, min_candidates_percentage=40, min_candidates=2)

    assert found == ({"n5: M3* v=1", "n1: M3* v=1", "n3: M3"}, 8)


def test_by_default_the_search_stops_at_a_hundred_candidates():
    assert len(Case("H3", " / ".join(["M3"] * 120)).candidates()) == 100


@pytest.mark.parametrize(
    ("pod", "nodes", "chosen"),
    [
        param("H3", "M3 / M3", "n1", id="a tie goes to the first by name"),
        param("H5", "M2 M3 / M2 L2 / L2 L2", "n3", id="the lowest top victim"),
        param("H5", "M2 M3 / M3 L2 / M2 M2", "n2", id="the lowest sum of priorities"),
        param("H5", "M1 N1 M1 N1 / M3 N2 / M2 N1 L1", "n2", id="more negative victims do not lower the sum"),
        param("H5", "M1 N1 N1 / M3 N2 / M2 N1 L1", "n2", id="nor does one more"),
        param("V5", "M1 L1 L1 / H3 / M2 L1 L1 L2 / M2 M1 M1 N1", "n1", id="the top victim, then the sum"),
        param("H5", "L1 Z1 Z1 / L1 Z1", "n2", id="with equal sums, the fewest victims"),
        param("H5", "M2@2 M2@2 / M2@3 M2@3 / M2@1 M2@1", "n2", id="the latest start"),
        param("H5", "M2@4 M2@2 / M2@5 M2@1 / M2@3 M2@6", "n3", id="a node's earliest start counts"),
        param("H5", "L2@4 M2@2 / M2@6 L2@1 / L2@3 M2@5", "n2", id="only top victims' starts count"),
    ],
)
def test_the_least_harmful_node_is_chosen(pod, nodes, chosen):
    assert Case(pod, nodes).outcome().node == chosen


@pytest.mark.parametrize(
    ("legacy", "victim", "marked", "unresolvable", "eligible"),
    [
        param(True, "L0", False, ["n1"], True, id="its nominated node has become unresolvable"),
        param(True, "L0", False, [], False, id="in legacy mode it waits for any terminating pod"),
        param(True, "L0", True, [], False, id="in legacy mode it waits for its victim"),
        param(False, "L0", True, [], False, id="it waits for its victim"),
        param(False, "L0", False, [], True, id="it does not wait for a pod that is merely terminating"),
        param(False, "H0", True, [], True, id="it does not wait for an equal"),
    ],
)
def test_whether_a_nominated_pod_may_preempt_again(legacy, victim, marked, unresolvable, eligible):
    leaving = {"meta": m.terminating(), "status": {"conditions": [PREEMPTED] if marked else []}}
    edits = {"new": {"status": {"nominatedNodeName": "n1"}}, "n1-0": leaving}

    found = (
        Case("H0", f"slot: {victim} / slot: L0", edits=edits, legacy=legacy)
        .given_results(unresolvable)
        .outcome()
    )

    assert isinstance(found, Preemption) if eligible else found == WAITS


def test_eligibility_is_settled_before_any_node_is_looked_at():
    assert Case("H0", "", legacy=True).outcome() == NoPreemption("no nodes available", failed=True)
    assert Case("H0", "", legacy=True, edits={"new": {"preemptionPolicy": "Never"}}).outcome() == NEVER


@pytest.mark.parametrize(
    ("rival", "expected"),
    [
        param(1000, "n1: M2 L2", id="an equal keeps its room"),
        param(999, "n1: L2", id="a lower one does not"),
    ],
)
def test_pods_nominated_to_the_node_count(rival, expected):
    case = Case("H3", "M2 L2", extra=[m.pod("rival", asks={"cpu": "200m"}, priority=rival)])
    case.predictor = replace(case.predictor, nominated={"n1": [case.sim.snapshot.pods["default/rival"]]})

    assert case.told() == expected


def test_a_pod_must_also_fit_without_those_nominated():
    edits = {"new": {"affinity": m.near(m.term(HOSTNAME, "foo"))}}
    case = Case("H3", "L3*", edits=edits, extra=[m.pod("friend", labels={"app": "foo"}, priority=1000)])
    case.predictor = replace(case.predictor, nominated={"n1": [case.sim.snapshot.pods["default/friend"]]})

    assert case.outcome().clears_nomination


LOWER = {"preemptionPolicy": "PreemptLowerPriority"}
GPUS_ONLY = frozenset({"example.com/gpu"})


@pytest.mark.parametrize(
    ("pod", "spec", "nodes", "extenders", "expected"),
    [
        param("H5", LOWER, "L1 L1 / H3 / M2", [], "n1: L1 L1", id="two low pods rather than a middling one"),
        param("H5", {}, "L1 L1 / H3 / M2", [], "n1: L1 L1", id="a pod with no policy preempts"),
        param("H0*", SPREAD, "H0* H0* / L0* / H0* H0*", [], "n2: L0*", id="a victim for the spread's sake"),
        param("H5", LOWER, "M1 L1 / - / M3", [], "n3: M3", id="without extenders, the least harm"),
        param(
            "H5", LOWER, "M1 L1 / - / M3", [PASSING, keeping("n1")], "n1: M1 L1", id="extenders in a chain"
        ),
        param("H5", LOWER, "M1 L1 / M3 / -", [keeping()], NO_CANDIDATE, id="an extender denies all"),
        param(
            *("H5", LOWER, "M1 L1 / M3 / -", [failing(ignorable=True), keeping("n1")], "n1: M1 L1"),
            id="an ignorable extender's error is passed over",
        ),
        param(
            *("H5", LOWER, "M1 L1 / M3", [keeping("n1", managed_resources=GPUS_ONLY), PASSING], "n2: M3"),
            id="an extender with no interest is not asked",
        ),
        param("H5", {"preemptionPolicy": "Never"}, "L1 L1 / H3 / M2", [], NEVER, id="a pod may opt out"),
    ],
)
def test_a_prediction_changes_nothing_and_is_not_made_twice(pod, spec, nodes, extenders, expected):
    case = Case(pod, nodes, edits={"new": spec}, extenders=extenders)
    before = case.sim.free.tolist(), dict(case.sim.snapshot.pods)

    found = case.outcome()

    assert (case.sim.free.tolist(), case.sim.snapshot.pods) == before
    if isinstance(expected, NoPreemption):
        assert found == case.outcome() == expected
    else:
        assert case.describe(found) == expected
        leaving = {"meta": m.terminating(), "status": {"conditions": [PREEMPTED]}}
        edits = {victim.name: leaving for victim in found.victims}
        edits["new"] = spec | {"status": {"nominatedNodeName": found.node}}
        assert Case(pod, nodes, edits=edits, extenders=extenders).outcome() == WAITS


def sparing(**settings):
    """An extender that keeps only the first victim of n1, and none of n2."""

    def process(_, found):
        return {node: replace(f, victims=f.victims[: node == "n1"]) for node, f in found.items()}

    return Extender(process, **settings)


@pytest.mark.parametrize(
    ("extenders", "expected"),
    [
        param([failing()], "preemption: the extender is down", id="an error fails the prediction"),
        param([keeping(), failing()], str(NO_CANDIDATE), id="an empty answer ends the chain"),
        param([Extender(None)], "n2: M3", id="one that takes no part is passed over"),
        param([keeping("n1", managed_resources=frozenset({"cpu"}))], "n1: M1 L1", id="one with an interest"),
        param([sparing(ignorable=True)], "n1: M1", id="an ignorable one's node without victims is dropped"),
        param(
            [sparing()], "preemption: expected at least one victim pod on node 'n2'", id="else it is an error"
        ),
    ],
)
def test_extenders(extenders, expected):
    assert Case("H5", "M1 L1 / M3", extenders=extenders).told() == expected
