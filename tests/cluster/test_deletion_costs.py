"""Deletion costs under the real API server and ReplicaSet controller."""

from autoscaler.cluster import wire
from autoscaler.cluster.keys import DELETION_COST
from autoscaler.cluster.pods import decode_pod
from autoscaler.live.cluster import LiveCluster
from tests.cluster.workloads import PODS, pods, until, workload


def test_the_controller_follows_our_cost_and_the_users_is_left_alone(api):
    workload(api, "web", 5, schedulerName="absent")
    until(lambda: len(pods(api)), 5)
    cluster = LiveCluster(lambda: api, None, "default", None)
    first, theirs, cleared, *_ = names = [each["metadata"]["name"] for each in pods(api)]

    def look(name):
        return decode_pod(api.get(f"{PODS}/{name}", wire.Pod))

    before = look(theirs)
    api.patch(f"{PODS}/{theirs}", {"metadata": {"annotations": {DELETION_COST: "3"}}})
    cluster.set_deletion_cost(before, -9)
    for name, cost in ((cleared, -9), (cleared, None), (first, -5)):
        cluster.set_deletion_cost(look(name), cost)
    assert (look(theirs).traits.deletion_cost, look(theirs).steered_cost) == (3, None)
    assert not api.get(f"{PODS}/{cleared}")["metadata"].get("annotations")

    gone = look(first)
    api.patch("/apis/apps/v1/namespaces/default/replicasets/web", {"spec": {"replicas": 4}})
    until(lambda: [each["metadata"]["name"] for each in pods(api)], names[1:])
    cluster.set_deletion_cost(gone, -1)
