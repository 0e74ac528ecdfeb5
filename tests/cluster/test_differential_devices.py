"""Our allocation of devices against the real kube-scheduler's, on seeded random clusters."""

import json
import os
from collections import Counter, defaultdict

import pytest

from autoscaler.scheduling import filters
from autoscaler.scheduling.simulation import Simulation
from tests.cluster.referee import DeviceReferee, decoded
from tests.scheduling import device_selectors as table
from tests.scheduling import manifests as m
from tests.scheduling.manifests import feasible_nodes
from tests.scheduling.random_devices import FAILING, random_devices
from tests.scheduling.random_slices import EXTENDED, LINK, selectors

FEW, MANY = range(3), range(3, 3 + int(os.environ.get("DIFFERENTIAL_CLUSTERS", "30")))

FIELDS = (
    *("selectors", "count", "allocationMode", "matchAttribute", "distinctAttribute", "adminAccess"),
    *("allocation", "generation", "resourceSliceCount", "nodeSelector", "allNodes", "consumesCounters"),
    *("taints", "tolerations", "extendedResourceName", "allowMultipleAllocations", "requestPolicy"),
    *("validValues", "step", "max", "consumedCapacity"),
)
# What a pod or its claims hold, in JSON, if it uses the feature.
FEATURES = {
    "selectors": '"selectors"',
    "several devices": '"count":2',
    "All": '"All"',
    "firstAvailable": '"firstAvailable"',
    "matchAttribute": '"matchAttribute"',
    "distinctAttribute": '"distinctAttribute"',
    "admin access": '"adminAccess"',
    "tolerations": '"tolerations"',
    "partitions": '"deviceClassName":"mig"',
    "devices of several nodes": '"deviceClassName":"nic"',
    "consumable capacity": '"bandwidth"',
    "allocated claims": '"allocation"',
    "extended resources": f'"{EXTENDED}"',
}


@pytest.fixture(scope="module")
def referee():
    with DeviceReferee() as running:
        yield running


def is_sharing(seed):
    return seed % 3 == 2


def judged(referee, seeds):
    """For each seed, the cluster, and the nodes that the scheduler found feasible for each pod."""
    found = {}
    for seed in seeds:
        served = referee.stage(random_devices(seed, sharing=is_sharing(seed)))
        with referee.scheduling(referee.gates(sharing=is_sharing(seed))) as feasible:
            found[seed] = served, dict(feasible)
    return found


def sequenced(referee, seeds):
    """For each seed, the cluster before and after its pods were tried in turn, and whether each was bound."""
    found = {}
    for seed in seeds:
        before = referee.stage(
            random_devices(seed, sharing=is_sharing(seed), ordered=True, nodes=4, pending=24)
        )
        with referee.scheduling(referee.gates(sharing=is_sharing(seed))):
            bound = {key: referee.release(key) for key in sorted(decoded(before).unbound)}
        found[seed] = before, bound, referee.served()
    return found


@pytest.fixture(scope="module")
def trials(referee):
    return judged(referee, FEW)


@pytest.fixture(scope="module")
def sequences(referee):
    return sequenced(referee, FEW)


@pytest.fixture(scope="module")
def many_trials(referee):
    return judged(referee, MANY)


@pytest.fixture(scope="module")
def many_sequences(referee):
    return sequenced(referee, MANY)


def few_and_many(name):
    return pytest.mark.parametrize("clusters", [name, pytest.param(f"many_{name}", marks=pytest.mark.long)])


def overlooking(field):
    """Removes a field, and any constraint that is made of it."""

    def without(value):
        if isinstance(value, dict):
            return {key: without(each) for key, each in value.items() if key != field}
        if isinstance(value, list):
            return [without(each) for each in value if not (field.endswith("Attribute") and field in each)]
        return value

    return lambda body: json.dumps(without(json.loads(body))).encode()


def unmade(body):
    """A pending pod as it is before the controller has made claims of its templates."""
    return (
        body
        if json.loads(body).get("spec", {}).get("nodeName")
        else overlooking("resourceClaimStatuses")(body)
    )


def simulated(served, *alterations):
    for alter in alterations:
        served = {kind: map(alter, bodies) for kind, bodies in served.items()}
    return Simulation(decoded(served))


def allowed(sim, pod):
    """The planner places no pod on which the scheduler would give up with an error."""
    return set() if sim.unsimulated(pod) else feasible_nodes(sim, pod)


def never_failing(body):
    """The scheduler minds a failing selector only if its search gets that far, and we always do."""
    return body.replace(FAILING.encode(), b"false")


def all_distinct(body):
    """For `distinctAttribute`, 1.34 tells devices apart. We compare their values, as 1.36 does."""
    item = json.loads(body)
    if item.get("spec", {}).get("driver") == LINK:
        item["spec"]["devices"][0]["attributes"]["port"] = {"string": item["spec"]["pool"]["name"]}
    return json.dumps(item).encode()


CAUSES = {
    "a failing selector": [never_failing],
    "distinctAttribute": [all_distinct],
    "a failing selector and distinctAttribute": [never_failing, all_distinct],
}


def why_stricter(served, alter, key, theirs):
    """The known cause without which we agree on every node, if there is one."""
    sim = simulated(served, alter)
    pod = sim.snapshot.pods[key]
    # We look for this error among idle devices. The scheduler may come to a taken one first.
    if "break the claim's constraint" in sim.unsimulated(pod) and feasible_nodes(sim, pod) == theirs:
        return "All under a constraint"
    for cause, removals in CAUSES.items():
        sim = simulated(served, alter, *removals)
        if allowed(sim, sim.snapshot.pods[key]) == theirs:
            return cause
    return None


def verdicts(trials, alter=bytes):
    """How we compare on each pod and node, and where that was."""
    for seed, (served, feasible) in trials.items():
        sim = simulated(served, alter)
        for key, pod in sim.snapshot.unbound.items():
            ours, theirs = allowed(sim, pod), feasible.get(key, set())
            cause = why_stricter(served, alter, key, theirs) if ours < theirs else None
            difference = f"stricter on {cause}" if cause else "disagreement"
            miss = "miss, not simulated" if sim.unsimulated(pod) else "miss"
            for node in sim.snapshot.nodes:
                agreed = "fit" if node in ours else miss
                where = f"seed {seed}, {key} on {node}: the scheduler allows {sorted(theirs)}"
                yield agreed if (node in ours) == (node in theirs) else difference, where


def disagreements(trials, alter=bytes):
    return (where for verdict, where in verdicts(trials, alter) if verdict == "disagreement")


def row_of(sim, name):
    return next(row for row in range(len(sim.alive)) if sim.alive[row] and sim.node(row).name == name)


def first_departure(sim, bound):
    """Place the pods in turn, and name the first of which the scheduler thought otherwise."""
    for key, expected in bound.items():
        pod = sim.snapshot.pods[key]
        nodes = allowed(sim, pod)
        if bool(nodes) != expected:
            return f"{key}: the scheduler {'bound' if expected else 'did not bind'} it"
        if nodes:
            sim.place([pod], [row_of(sim, *nodes)])
    return None


def departures(sequences, alter=bytes):
    for seed, (before, bound, _) in sequences.items():
        if found := first_departure(simulated(before, alter, overlooking("schedulingGates")), bound):
            yield f"seed {seed}, {found}"


@few_and_many("trials")
@pytest.mark.parametrize("alter", [bytes, unmade], ids=["claims", "templates"])
def test_we_agree_with_the_scheduler_on_every_pod_and_node(clusters, alter, request):
    assert list(disagreements(request.getfixturevalue(clusters), alter)) == []


@few_and_many("sequences")
def test_we_agree_on_which_pods_of_a_sequence_find_devices(clusters, request):
    assert list(departures(request.getfixturevalue(clusters))) == []


@few_and_many("sequences")
def test_pods_that_leave_free_what_the_scheduler_gave_them(clusters, request):
    for seed, (before, bound, after) in request.getfixturevalue(clusters).items():
        refused = [body for body in before["Pod"] if bound.get(key_in(body)) is False]
        sim = simulated(after | {"Pod": after["Pod"] + refused}, overlooking("schedulingGates"))
        for pod in (sim.snapshot.pods[key] for key in bound if bound[key]):
            sim.unplace(pod, row_of(sim, pod.node))

        assert first_departure(sim, bound) is None, f"seed {seed}"


def key_in(body):
    return "{namespace}/{name}".format(**json.loads(body)["metadata"])


@few_and_many("trials")
def test_both_verdicts_are_common_and_we_are_seldom_stricter(clusters, request):
    counts = Counter(verdict for verdict, _ in verdicts(request.getfixturevalue(clusters)))
    print(dict(counts))

    assert min(counts["fit"], counts["miss"]) >= counts.total() / 5
    assert sum(counts[name] for name in counts if "stricter" in name) <= counts.total() / 25


def features(served):
    """Those that each pod uses, by its key."""
    claims = {json.loads(body)["metadata"]["name"]: body for body in served["ResourceClaim"]}
    for body in served["Pod"]:
        pod = json.loads(body)
        entries = pod["spec"].get("resourceClaims", []) + pod["status"].get("resourceClaimStatuses", [])
        parts = [claims[each["resourceClaimName"]] for each in entries if "resourceClaimName" in each]
        text = b"".join(parts).decode() + json.dumps(pod["spec"]["containers"])
        yield key_in(body), [name for name, sign in FEATURES.items() if sign in text]


@pytest.mark.long
def test_every_feature_has_fits_and_misses(many_trials):
    counts = defaultdict(Counter)
    for served, feasible in many_trials.values():
        snapshot, used = decoded(served), dict(features(served))
        for key in snapshot.unbound:
            for name in used[key]:
                counts[name].update(node in feasible.get(key, ()) for node in snapshot.nodes)
    print({name: (each[True], each[False]) for name, each in counts.items()})

    assert [name for name in FEATURES if min(counts[name][True], counts[name][False]) < 10] == []


@few_and_many("sequences")
def test_both_outcomes_of_a_turn_are_common(clusters, request):
    turns = Counter(
        each for _, bound, _ in request.getfixturevalue(clusters).values() for each in bound.values()
    )
    print(f"{turns[True]} bound, {turns[False]} not")

    assert min(turns[True], turns[False]) >= turns.total() / 5


@pytest.mark.long
@pytest.mark.parametrize("field", FIELDS)
def test_overlooking_a_field_is_caught(many_trials, many_sequences, field):
    assert any(disagreements(many_trials, overlooking(field))) or any(
        departures(many_sequences, overlooking(field))
    )


def test_leaving_out_the_filter_is_caught(trials, monkeypatch):
    monkeypatch.setattr(filters, "FILTERS", [each for each in filters.FILTERS if each is not filters.DEVICES])

    assert any(disagreements(trials))


def test_overlooking_what_is_allocated_is_caught(trials):
    assert any(disagreements(trials, overlooking("allocation")))


@pytest.mark.long
def test_taking_devices_in_another_order_is_caught(many_sequences):
    def backwards(body):
        item = json.loads(body)
        if "pool" in item.get("spec", {}):
            item["spec"]["devices"].reverse()
        return json.dumps(item).encode()

    assert any(departures(many_sequences, backwards))


def scheduler_verdicts(referee, expressions):
    """What the scheduler makes of each selector on the tables' device: True, False, or None if it fails."""
    pool = {"name": "node", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": table.DRIVER, "pool": pool, "nodeName": "node", "devices": [table.DEVICE]}
    made = [
        m.node("node"),
        m.thing("DeviceClass", "any", spec={}),
        m.thing("ResourceSlice", "node", spec=spec),
    ]
    names = {expression: f"pod-{index}" for index, expression in enumerate(expressions)}
    for expression, name in names.items():
        request = {"name": "r", "exactly": {"deviceClassName": "any", "selectors": selectors(expression)}}
        made.append(
            m.thing(
                "ResourceClaim", name, {"namespace": "default"}, spec={"devices": {"requests": [request]}}
            )
        )
        made.append(m.pod(name, resourceClaims=[{"name": "c", "resourceClaimName": name}]))
    referee.stage(made)
    with referee.scheduling(referee.gates(sharing=True)) as feasible:
        failed = referee.failures()
        return {e: None if f"default/{n}" in failed else f"default/{n}" in feasible for e, n in names.items()}


def test_the_tables_of_selectors_hold_for_the_scheduler(referee):
    expected = (
        dict.fromkeys(table.TRUE, True) | dict.fromkeys(table.FALSE, False) | dict.fromkeys(table.FAILING)
    )

    assert scheduler_verdicts(referee, expected) == expected
