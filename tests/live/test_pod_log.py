"""What `record` keeps of the pods that its watch tells of."""

import csv
import json

import pytest

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.live.pod_log import PodLog
from autoscaler.sandbox.history.reader import read_history

NOON = 1_772_452_800  # 2026-03-02T12:00:00Z


class Recording:
    def __init__(self, path):
        self.path, self.now = path, NOON
        self.log = PodLog(lambda: self.now)

    def see(self, at, name, *, cpu="1", memory="1Gi", uid="one", created="12:00:00", meta=(), **spec):
        container = {"name": "main", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
        own = {"name": name, "namespace": "total", "uid": uid, "creationTimestamp": f"2026-03-02T{created}Z"}
        pod = {"metadata": own | dict(meta), "spec": {"containers": [container], **spec}}
        key, value, _ = self.log.kind.read(json.dumps(pod).encode())
        self.now = NOON + at
        self.log.kind.store(Snapshot(), key, value)

    def lose(self, at, name):
        self.now = NOON + at
        self.log.kind.store(Snapshot(), f"total/{name}", None)

    def replayed(self):
        self.log.write(self.path, NOON, NOON + 3600)
        return read_history(self.path, {}, {}, ",").pods

    def spans(self):
        return [(p.name, p.millicores, p.start - NOON, p.end and p.end - NOON) for p in self.replayed()]


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path / "pods.csv")


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def test_a_pod_has_one_row_for_each_size(recording):
    recording.see(0, "a")
    recording.see(10, "a", nodeName="n1")
    recording.see(60, "a", cpu="2")
    recording.lose(90, "a")

    assert recording.spans() == [("a", 1000, 0, 60), ("a", 2000, 60, 90)]


def test_a_pod_ends_by_the_time_that_a_namesake_came_unseen(recording):
    recording.see(0, "db-0")
    recording.see(300, "db-0", uid="two", created="12:02:00")

    assert recording.spans() == [("db-0", 1000, 0, 120), ("db-0", 1000, 120, None)]


def test_only_what_asks_the_scheduler_for_room_counts(recording):
    recording.see(0, "agent", meta=owned_by("DaemonSet", "agent"))
    recording.see(0, "etcd", meta={"annotations": {"kubernetes.io/config.mirror": "x"}})
    recording.see(0, "queued", schedulingGates=[{"name": "quota"}])
    recording.see(45, "queued", initContainers=[{"name": "init", "resources": {"requests": {"cpu": "3"}}}])

    assert recording.spans() == [("queued", 3000, 45, None)]


def test_odd_requests_do_not_keep_a_recording_from_replaying(recording):
    recording.see(0, "none", cpu="500", memory="512m")
    recording.see(0, "huge", cpu="100000")

    assert [(p.name, p.millicores, p.memory) for p in recording.replayed()] == [("none", 500_000, 1)]


@pytest.mark.parametrize(
    ("resource", "gpus"),
    [
        ("amd.com/gpu", 2),
        ("habana.ai/gaudi", 2),
        ("nvidia.com/mig-1g.5gb", 2),
        ("nvidia.com/gpu.shared", 2),
        ("nvidia.com/gpumem", 0),
    ],
)
def test_gpus_count_by_any_of_their_names(recording, resource, gpus):
    recording.see(0, "a", containers=[{"name": "main", "resources": {"requests": {resource: "2"}}}])

    assert [pod.gpus for pod in recording.replayed()] == [gpus]


@pytest.mark.parametrize("owner", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "'quoted", '=A("x",1)'])
def test_no_cell_is_a_formula(recording, owner):
    recording.see(0, "a", meta=owned_by("Job", owner))

    (pod,) = recording.replayed()

    assert (pod.workload, pod.is_job) == (owner, True)
    assert next(csv.DictReader(recording.path.read_text().splitlines()))["workload"] == f"'{owner}"
