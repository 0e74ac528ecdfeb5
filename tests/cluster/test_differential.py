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
from tests.scheduling.random_volumes import MIGRATED, random_volumes

SEEDS = range(int(os.environ.get("DIFFERENTIAL_CLUSTERS", "16")))
VOLUME_SEEDS = SEEDS[: len(SEEDS) * 3 // 8]

# Kubernetes 1.34 has no NodeDeclaredFeatures. It is tested in tests/scheduling, from 1.36's source.
# The scheduler has no filter for terms past our limits, or for a gang's domain. See tests/planning.
# These clusters have no devices: test_differential_devices.py leaves that filter out.
DECISIVE = [
    each
    for each in filters.FILTERS
    if each.plugin not in ("NodeDeclaredFeatures", "DynamicResources", "PodGroup")
    and not each.implied
    and each is not filters.UNREAD_TERMS
]

FIELDS = (
    *("initContainers", "restartPolicy", "overhead", "allocatedResources", "containerStatuses", "reason"),
    *("deletionTimestamp", "hostIP", "protocol", "effect", "nodeSelector", "matchFields"),
    *("namespaces", "namespaceSelector", "minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy"),
    *("allowedTopologies", "storageCapacity", "maximumVolumeSize", "claimRef", "volumeMode", "selector"),
    *("accessModes", "volume.kubernetes.io/selected-node", "persistentVolumeName", "ephemeral", "readOnly"),
    *("gcePersistentDisk", "awsElasticBlockStore", "iscsi", "rbd"),
)
VOLUME_FIELDS = (MIGRATED, "cinder", "azureDisk", "portworxVolume", "nodeTopology", "volumeClaimTemplate")


@pytest.fixture(scope="module")
def referee():
    with Referee() as running:
        yield running


def judged(referee, make_cluster, seeds):
    """For each seed, the cluster, and the nodes that the scheduler found feasible for each pod."""
    found = {}
    for seed in seeds:
        served = referee.stage(make_cluster(seed))
        with referee.scheduling() as feasible:
            found[seed] = served, dict(feasible)
    return found


@pytest.fixture(scope="module")
def trials(referee):
    return judged(referee, random_cluster, SEEDS)


@pytest.fixture(scope="module")
def volume_trials(referee):
    return judged(referee, random_volumes, VOLUME_SEEDS)


def questions(snapshot):
    """Each pod that we judge, with the key of the pod that the scheduler judged: itself, or its successor."""
    for key, pod in snapshot.unbound.items():
        yield key, pod
        if pod.name.startswith("after-"):
            yield key, snapshot.pods[key.replace("after-", "")]


def disagreements(trials, alter=lambda body: body):
    for seed, (served, feasible) in trials.items():
        sim = Simulation(decoded({kind: map(alter, bodies) for kind, bodies in served.items()}))
        for key, pod in questions(sim.snapshot):
            ours, theirs = feasible_nodes(sim, pod), feasible.get(key, set())
            if ours != theirs:
                yield f"seed {seed}, {pod.key}: only we allow {ours - theirs}, only it allows {theirs - ours}"


def test_we_agree_with_the_scheduler_on_every_pod_and_node(trials):
    assert list(disagreements(trials)) == []


def test_we_agree_on_in_tree_volumes_on_each_nodes_capacity_and_on_successors(volume_trials):
    assert list(disagreements(volume_trials)) == []


@pytest.mark.parametrize("clusters", ["trials", "volume_trials"])
def test_both_verdicts_are_common(clusters, request):
    verdicts = Counter()
    for served, feasible in request.getfixturevalue(clusters).values():
        snapshot = decoded(served)
        keys = [key for key, _ in questions(snapshot)]
        verdicts.update(node in feasible.get(key, ()) for key in keys for node in snapshot.nodes)
    print(f"{verdicts[True]} feasible, {verdicts[False]} not")

    assert min(verdicts[True], verdicts[False]) >= max(2000, verdicts.total() / 5)


@pytest.mark.parametrize("broken", DECISIVE, ids=lambda each: each.plugin)
def test_leaving_out_any_filter_is_caught(trials, broken, monkeypatch):
    monkeypatch.setattr(filters, "FILTERS", [each for each in filters.FILTERS if each is not broken])

    assert any(disagreements(trials))


def overlooking(field):
    return lambda body: body.replace(f'"{field}":'.encode(), b'"overlooked":')


@pytest.mark.parametrize("field", FIELDS)
def test_overlooking_a_field_is_caught(trials, field):
    assert any(disagreements(trials, overlooking(field)))


@pytest.mark.parametrize("field", VOLUME_FIELDS)
def test_overlooking_a_field_of_a_volume_is_caught(volume_trials, field):
    assert any(disagreements(volume_trials, overlooking(field)))


def test_overlooking_pod_level_requests_is_caught(trials):
    def without_them(body):
        item = json.loads(body)
        if "containers" in item.get("spec", {}):
            item["spec"].pop("resources", None)
        return json.dumps(item).encode()

    assert any(disagreements(trials, without_them))
