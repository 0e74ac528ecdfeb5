"""Pods read from a real API server's protobuf, against the same pods read from its JSON."""

import msgspec
import pytest

from autoscaler.cluster import wire
from autoscaler.live.pod_numbers import POD
from nodegroups.kube._events import Changed
from nodegroups.kube._protobuf import INLINE
from nodegroups.kube._watch import Watch
from tests.cluster.referee import Referee
from tests.cluster.workloads import PODS, pod
from tests.scheduling.random_cluster import random_cluster

RARE_SOURCES = [
    {"hostPath": {"path": "/data"}},
    {"emptyDir": {"medium": "Memory"}},
    {"persistentVolumeClaim": {"claimName": "data", "readOnly": True}},
    {"awsElasticBlockStore": {"volumeID": "vol-1", "readOnly": True}},
    {"iscsi": {"targetPortal": "portal", "iqn": "iqn.2001-04.com.example:disk", "lun": 0, "readOnly": True}},
    {"cinder": {"volumeID": "disk", "readOnly": True}},
    {"azureDisk": {"diskName": "disk", "diskURI": "https://account/disk.vhd", "readOnly": True}},
    {"rbd": {"monitors": ["one", "two"], "image": "disk", "pool": "other", "readOnly": True}},
]
# Kubernetes 1.34 drops these, so their numbers rest on 1.36's source alone.
NEWER = ("restart_policy_rules", "status.allocated_resources", "status.resources")


def add_what_random_clusters_lack(api):
    owner = {"apiVersion": "v1", "kind": "Thing", "name": "boss", "uid": "1", "controller": True}
    volumes = [source | {"name": f"v{number}"} for number, source in enumerate(RARE_SOURCES)]
    pod(api, "zz-disks", gpu=1, volumes=volumes, terminationGracePeriodSeconds=0)
    api.patch(
        f"{PODS}/zz-disks", {"metadata": {"ownerReferences": [owner], "annotations": {"a": "é", "b": ""}}}
    )
    status = {"nominatedNodeName": "there", "startTime": "2026-01-02T03:04:05Z"}
    api.patch(f"{PODS}/zz-disks/status", {"status": status})
    claims = [{"name": "device", "resourceClaimName": "device"}]
    pod(api, "zz-gated", schedulingGates=[{"name": "wait"}], resourceClaims=claims, hostUsers=False)
    pod(api, "zz-meek", hostNetwork=True, priority=-5, preemptionPolicy="Never")


@pytest.fixture(scope="module")
def readings():
    """All pods from protobuf, but for the first of each list; and all from JSON."""
    ours, plain = [], []
    with Referee() as referee:
        for seed in range(3):
            referee.stage(random_cluster(seed))
            add_what_random_clusters_lack(referee.client)
            ours += listed(referee.client, POD)
            plain += referee.client.items("/api/v1/pods", wire.Pod)
        misnumbered = listed(referee.client, POD | {"status": 3})
    return ours, plain, misnumbered


def listed(client, numbers):
    events = []
    watch = Watch(client, "/api/v1/pods", wire.Pod, events.append, params={"limit": 1}, numbers=numbers)
    watch.start()
    try:
        assert watch.wait_listed(60), watch.error
    finally:
        watch.stop()
    return [event.item for event in events if isinstance(event, Changed)]


def numbered(numbers, prefix=""):
    """The path of each field, with its place in a table. Several paths can lead to one place."""
    for name, entry in numbers.items():
        path = prefix if name == INLINE else f"{prefix}.{name}"
        yield from [(path, (id(numbers), name))] if isinstance(entry, int) else numbered(entry[1], path)


def given(value, path=""):
    """The paths of the fields that differ from their defaults."""
    yield path
    if isinstance(value, msgspec.Struct):
        for field in msgspec.structs.fields(value):
            if (inner := getattr(value, field.name)) not in (field.default, {}):
                yield from given(inner, f"{path}.{field.name}")
    elif isinstance(value, tuple):
        for item in value:
            yield from given(item, path)


def test_both_give_the_same_pods(readings):
    ours, plain, _ = readings

    assert ours == plain


def test_the_later_pages_do_come_as_protobuf(readings):
    *_, misnumbered = readings

    assert all(each.status == wire.PodStatus() for each in misnumbered[1:])
    assert misnumbered[-1].metadata.name


def test_a_pod_that_cannot_be_decoded_stops_no_other():
    with Referee() as referee:
        for name in ("a", "b", "c"):
            pod(referee.client, name)
        referee.client.patch(f"{PODS}/b/status", {"status": {"startTime": "0000-06-01T00:00:00Z"}})

        assert {each.metadata.name for each in listed(referee.client, POD)} == {"a", "c"}


def test_the_pods_use_every_number(readings):
    ours, *_ = readings
    places = {path: place for path, place in numbered(POD) if not any(name in path for name in NEWER)}
    used = {places.get(path) for each in ours for path in given(each)}

    assert [path for path, place in places.items() if place not in used] == []
