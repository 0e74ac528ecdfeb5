"""Decoding, equivalence classes, and keeping the snapshot up to date."""

import random
import weakref

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import param  # noqa: PT013

from autoscaler.cluster.budgets import RemainingPdbs
from autoscaler.cluster.keys import HOSTNAME
from autoscaler.cluster.kind import Stub, key_of
from autoscaler.cluster.kinds import KINDS, load
from autoscaler.scheduling.simulation import Simulation
from tests.scheduling import manifests as m
from tests.scheduling.random_cluster import random_cluster


def decoded(**fields):
    return m.snapshot_of([m.pod(**fields)]).pods["default/new"]


def init(cpu, **fields):
    return m.container({"cpu": cpu}, name="init", **fields)


def sidecar(cpu):
    return init(cpu, restartPolicy="Always")


def resized(held, reason="Deferred", **fields):
    status = {"name": "main", "resources": {"requests": {"cpu": held}}, **fields}
    condition = {"type": "PodResizePending", "status": "True", "reason": reason}
    return {"status": {"containerStatuses": [status], "conditions": [condition]}}


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        param({"initContainers": [init("3"), init("2")]}, 3000, id="the largest init container"),
        param({"initContainers": [sidecar("2")]}, 3000, id="a sidecar adds"),
        param({"initContainers": [sidecar("2"), init("4")]}, 6000, id="also to later init containers"),
        param({"initContainers": [init("4"), sidecar("2")]}, 4000, id="but not to earlier ones"),
        param({"overhead": {"cpu": "250m"}}, 1250, id="overhead adds"),
        param(
            {"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "1"}}, 3000, id="pod level replaces"
        ),
        param({"resources": {"requests": {"memory": "1"}}}, 1000, id="only what it names"),
        param({"containers": [m.container({"cpu": "400u"})] * 2}, 1, id="the sum is rounded up once"),
        param({"containers": [m.container(resources={"limits": {"cpu": 2}})]}, 2000, id="a limit stands in"),
        param({"on": "a", **resized("2")}, 2000, id="shrinking holds the old amount"),
        param({"on": "a", **resized("500m")}, 1000, id="growing holds the new"),
        param({"on": "a", **resized("500m", "Infeasible")}, 500, id="unless it cannot be had"),
        param(
            {"on": "a", **resized("2", allocatedResources={"cpu": "3"})}, 3000, id="what is allocated counts"
        ),
        param(
            {
                "on": "a",
                "resources": {"requests": {"cpu": "2"}},
                "status": {"resources": {"requests": {"cpu": "3"}}},
            },
            3000,
            id="a resize at pod level, as in 1.36",
        ),
        param(resized("2"), 1000, id="a pending pod asks for its spec"),
    ],
)
def test_what_a_pod_of_one_core_requests(fields, millicores):
    assert decoded(asks={"cpu": "1"}, **fields).shape.amounts["cpu"] == millicores


@pytest.mark.parametrize(
    ("annotations", "trait", "expected"),
    [
        ({"karpenter.sh/do-not-disrupt": "true"}, "do_not_disrupt", float("inf")),
        ({"karpenter.sh/do-not-evict": "true"}, "do_not_disrupt", float("inf")),
        ({"karpenter.sh/do-not-disrupt": "false"}, "do_not_disrupt", 0),
        ({"controller.kubernetes.io/pod-deletion-cost": "-7"}, "deletion_cost", -7),
        ({"controller.kubernetes.io/pod-deletion-cost": "dear"}, "deletion_cost", 0),
    ],
)
def test_annotations_become_traits(annotations, trait, expected):
    assert getattr(decoded(meta={"annotations": annotations}).traits, trait) == expected


def stateful_pod(index):
    name = f"db-{index}"
    labels = {"app": "db", "statefulset.kubernetes.io/pod-name": name, "shard": str(index % 4)}
    affinity, volumes = m.apart(m.term(HOSTNAME, "db")), m.mounting(f"data-{name}")
    fields = {"on": f"node-{index}", "hostname": name, "asks": {"cpu": "1"}}
    return m.pod(name, labels=labels, affinity=affinity, volumes=volumes, **fields)


def test_a_thousand_pods_of_a_stateful_set_share_a_class():
    snapshot = m.snapshot_of(map(stateful_pod, range(1000)))

    assert [pod_class.members for pod_class in snapshot.classes] == [1000]


def test_daemon_pods_share_a_class_though_each_is_pinned_to_its_node():
    def daemon_pod(node):
        pin = {"nodeSelectorTerms": [{"matchFields": [m.expression("metadata.name", "In", node)]}]}
        owner = {"ownerReferences": [{"kind": "DaemonSet", "name": "logs", "controller": True}]}
        return m.pod(f"logs-{node}", on=node, meta=owner, affinity={"nodeAffinity": {m.REQUIRED: pin}})

    assert len(m.snapshot_of(map(daemon_pod, "abc")).classes) == 1


def test_a_new_selector_key_splits_a_class_until_its_reader_goes():
    snapshot = m.snapshot_of(map(stateful_pod, range(12)))
    reader = m.pod(
        affinity=m.near({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"shard": "0"}}})
    )

    load(snapshot, reader)
    snapshot.settle()
    assert sorted(pod_class.members for pod_class in snapshot.classes) == [1, 3, 3, 3, 3]

    load(snapshot, reader, removed=True)
    snapshot.settle()
    assert [pod_class.members for pod_class in snapshot.classes] == [12]


def entries(thing):
    """How many items all the tables within it hold."""
    if isinstance(thing, np.ndarray):
        return thing.size
    if isinstance(thing, dict | list | set | tuple):
        return sum(1 + entries(item) for item in (thing.values() if isinstance(thing, dict) else thing))
    return entries(vars(thing)) if hasattr(thing, "__dict__") else 0


def test_no_table_grows_with_what_once_existed():
    snapshot, sizes, shapes = m.snapshot_of([]), set(), []
    for index in range(20):
        name = f"once-{index}"
        apart = m.apart({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {name: name}}})
        fields = {"labels": {name: name}, "asks": {f"example.com/{name}": "1"}, "affinity": apart}
        pod = m.pod(name, on=name, namespace=name, volumes=m.mounting(name), meta=m.terminating(), **fields)
        daemon_set = m.thing("DaemonSet", name, spec={"template": m.pod(**fields)})
        for manifest in (m.node(name), pod, daemon_set):
            load(snapshot, manifest)
        snapshot.settle()
        shapes.append(weakref.ref(snapshot.pods[f"{name}/{name}"].shape))
        for manifest in (m.node(name), pod, daemon_set):
            load(snapshot, manifest, removed=True)
        snapshot.settle()
        sizes.add(entries(snapshot))

    assert len(snapshot.classes) == 0
    assert len(sizes) == 1
    assert not any(shape() for shape in shapes)


def contents(snapshot):
    """All that it says, free of the numbering of rows and columns."""
    names = {row: name for name, row in snapshot.rows.items()}
    layers = snapshot.allocatable, snapshot.requested, snapshot.requested_by_daemons
    sim = Simulation(snapshot)
    return (
        [
            {(n, r): a[row, c] for row, n in names.items() for c, r in enumerate(snapshot.resources)}
            for a in layers
        ],
        {name: {pod.key for pod in snapshot.pods_on(name)} for name in snapshot.rows},
        {
            (c.shape, c.namespace, c.terminating, *c.labels.items()): (
                c.members,
                {names[r]: n for r, n in c.rows.items()},
            )
            for c in snapshot.classes
        },
        (snapshot.pods, snapshot.unbound, snapshot.terminating, snapshot.with_volumes, snapshot.claim_users),
        {key: m.feasible_nodes(sim, pod) for key, pod in snapshot.unbound.items()},
    )


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6))
def test_a_snapshot_kept_up_to_date_equals_one_built_afresh(seed):
    rng, snapshot, present = random.Random(seed), m.snapshot_of([]), {}
    # The two have names in common, so that objects are changed as well as added and removed.
    versions = [each for s in (seed, seed + 1) for each in random_cluster(s, nodes=4, running=10, pending=6)]
    for manifest in rng.choices(versions, k=250):
        key = manifest["kind"], manifest["metadata"].get("namespace"), manifest["metadata"]["name"]
        present[key] = None if rng.random() < 0.3 else manifest
        load(snapshot, manifest, removed=present[key] is None)
        if rng.random() < 0.2:
            snapshot.settle()
    snapshot.settle()

    assert contents(snapshot) == contents(m.snapshot_of(filter(None, present.values())))


def with_unreadable(manifest, *others):
    """A snapshot that holds what the watches keep in place of this object."""
    snapshot, kind, stub = m.snapshot_of(others), KINDS[manifest["kind"]], msgspec.convert(manifest, Stub)
    with pytest.raises(ValueError, match=r"quantity|Expected"):
        load(snapshot, manifest)
    kind.store(snapshot, key_of(stub), kind.stand_in(stub))
    snapshot.settle()
    return snapshot


@pytest.mark.parametrize(
    ("unreadable", "expected"),
    [
        param(m.pod("old", on="a", asks={"cpu": "lots"}), "b", id="a pod fills its node"),
        param(m.node("a", offers={"cpu": "lots"}), "b", id="a node is closed"),
        param(m.attach_limits("a", {m.DRIVER: "lots"}), "b", id="a node's attach limit is reached"),
        param(m.claim("data", size="lots"), "", id="a claim is missing"),
        param(m.volume("data", size="lots"), "", id="a volume is lost"),
    ],
)
def test_no_pod_is_moved_on_the_strength_of_an_unreadable_object(unreadable, expected):
    others = m.node("a"), m.node("b"), *m.bound("data"), m.pod(volumes=m.mounting("data"))
    snapshot = with_unreadable(unreadable, *others)

    assert m.feasible_nodes(Simulation(snapshot), snapshot.pods["default/new"]) == set(expected)


def test_an_unreadable_pod_stays_on_its_node_as_one_that_cannot_be_simulated():
    (pod,) = with_unreadable(m.pod(on="a", priority="high"), m.node("a")).pods_on("a")

    assert pod.shape.unsimulated == "could not be read"


def test_an_unreadable_budget_allows_no_eviction_in_its_namespace():
    snapshot = with_unreadable(m.budget("web", {"matchLabels": {"app": "web"}}, "lots"), m.pod())
    budgets = RemainingPdbs(snapshot.budgets.values())

    assert [budgets.left(budget) for budget in budgets.covering(snapshot.pods["default/new"])] == [0]
