import pytest

from autoscaler.cluster.deployments import Deployment, RestartRecord
from autoscaler.cluster.pods import Pod
from autoscaler.control.fence import Fenced
from autoscaler.live.cluster import LiveCluster
from autoscaler.live.fence import Channel
from nodegroups.kube import Client
from tests.builders import group, node, pod
from tests.live.scenes import LiveWorld


class Wire:
    def __init__(self):
        self.sent = []

    def write(self, method, path, into, body):
        self.sent.append(path)


def test_a_write_whose_lease_ends_while_it_waits_its_turn_is_not_sent(monkeypatch):
    wire, waits = Wire(), []
    monkeypatch.setattr("time.sleep", waits.append)
    channel = Channel(Client(wire), qps=0.001, burst=1, may_write=lambda: not waits)
    channel.post("/first", {})

    with pytest.raises(Fenced):
        channel.post("/second", {})
    assert wire.sent == ["/first"]


def test_a_narrower_channel_leaves_the_wider_one_open():
    wire = Wire()
    channel = Channel(Client(wire), qps=0, burst=0, may_write=lambda: True)

    with pytest.raises(Fenced):
        channel.only_while(lambda: False).post("/eviction", {})
    channel.put("/node", {})
    assert wire.sent == ["/node"]


def test_without_the_lease_the_cloud_is_neither_read_nor_written():
    world = LiveWorld(group(), node("idle"), scale_down_unneeded_time=20).run(1)
    world.leading, calls = False, world.cloud.calls

    world.add(pod(cpu=3, nodeSelector={"tier": "new"}), group("new", labels={"tier": "new"})).run(60)

    assert (world.cloud.calls, world.sizes) == (calls, {"web": 1, "new": 0})


def test_a_pod_is_deleted_or_restarted_only_while_it_may_be_evicted():
    wire, victim = Wire(), Pod(key="default/a", namespace="default")
    cluster = LiveCluster(lambda: Channel(Client(wire), 0, 0, lambda: True), None, "", lambda _: False)

    with pytest.raises(Fenced):
        cluster.delete_pod(victim, 30)
    with pytest.raises(Fenced):
        cluster.restart(Deployment(key="default/a"), victim, RestartRecord(node="uid", at=0))
    assert wire.sent == []
