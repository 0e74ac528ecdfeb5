"""Our filters against the real kube-scheduler's, on seeded random clusters."""

import json
import os
from collections import Counter

import pytest

from autoscaler.scheduling import filters
from autoscaler.scheduling.simulation import Simulation
from tests.cluster.referee import Referee, decoded
from tests.scheduling.manifests import feasible_nodes
from tests.scheduling.random_cluster import random_cluster

SEEDS = range(int(os.environ.get("DIFFERENTIAL_CLUSTERS", "16")))

# Kubernetes 1.34 has no NodeDeclaredFeatures. It is tested in tests/scheduling, from 1.36's source.
DECISIVE = [each for each in filters.FILTERS if each.plugin != "NodeDeclaredFeatures" and not each.implied]

FIELDS = (
    *("initContainers", "restartPolicy", "overhead", "allocatedResources", "containerStatuses", "reason"),
    *("deletionTimestamp", "hostIP", "protocol", "effect", "nodeSelector", "matchFields"),
    *("namespaces", "namespaceSelector", "minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy"),
    *("allowedTopologies", "storageCapacity", "maximumVolumeSize", "claimRef", "volumeMode", "selector"),
    *("accessModes", "volume.kubernetes.io/selected-node", "persistentVolumeName", "ephemeral", "readOnly"),
    *("gcePersistentDisk", "awsElasticBlockStore", "iscsi", "rbd"),
)


@pytest.fixture(scope="module")
def trials():
    """For each seed, the cluster, and the nodes that the scheduler found feasible for each pod."""
    found = {}
    with Referee() as referee:
        for seed in SEEDS:
            served = referee.stage(random_cluster(seed))
            with referee.scheduling() as feasible:
                found[seed] = served, dict(feasible)
    return found


def disagreements(trials, alter=lambda body: body):
    for seed, (served, feasible) in trials.items():
        sim = Simulation(decoded({kind: map(alter, bodies) for kind, bodies in served.items()}))
        for key, pod in sim.snapshot.unbound.items():
            ours, theirs = feasible_nodes(sim, pod), feasible.get(key, set())
            if ours != theirs:
                yield f"seed {seed}, {key}: only we allow {ours - theirs}, only it allows {theirs - ours}"


def test_we_agree_with_the_scheduler_on_every_pod_and_node(trials):
    assert list(disagreements(trials)) == []


def test_both_verdicts_are_common(trials):
    verdicts = Counter()
    for served, feasible in trials.values():
        snapshot = decoded(served)
        verdicts.update(node in feasible.get(key, ()) for key in snapshot.unbound for node in snapshot.nodes)
    print(f"{verdicts[True]} feasible, {verdicts[False]} not")

    assert min(verdicts[True], verdicts[False]) >= max(2000, verdicts.total() / 5)


@pytest.mark.parametrize("broken", DECISIVE, ids=lambda each: each.plugin)
def test_leaving_out_any_filter_is_caught(trials, broken, monkeypatch):
    monkeypatch.setattr(filters, "FILTERS", [each for each in filters.FILTERS if each is not broken])

    assert any(disagreements(trials))


@pytest.mark.parametrize("field", FIELDS)
def test_overlooking_a_field_is_caught(trials, field):
    assert any(disagreements(trials, lambda body: body.replace(f'"{field}":'.encode(), b'"overlooked":')))


def test_overlooking_pod_level_requests_is_caught(trials):
    def without_them(body):
        item = json.loads(body)
        if "containers" in item.get("spec", {}):
            item["spec"].pop("resources", None)
        return json.dumps(item).encode()

    assert any(disagreements(trials, without_them))
