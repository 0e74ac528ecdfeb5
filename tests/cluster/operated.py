"""A mock cloud in a test cluster, and what an operator sees of the autoscaler that scales it."""

import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from tests.cluster.running import Mock
from tests.cluster.workloads import NODES, until
from tests.live.scenes import samples

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
STATUS = f"{CONFIG_MAPS}/cluster-autoscaler-status"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
LEASE = f"{LEASES}/cluster-autoscaler"


@contextmanager
def workers(control_plane, folder, size=0):
    """Cluster API's, since every write to that cloud goes through the API server and its RBAC."""
    (file := folder / "groups.yaml").write_text(
        f"version: 1\ngroups: [{{name: workers, minSize: 0, size: {size}}}]\n"
    )
    with Mock("clusterapi", f"--groups={file}", f"--kubeconfig={control_plane.kubeconfig}") as cloud:
        yield cloud


def says(process, text):
    until(lambda: text in process.log)


def page(process, path):
    says(process, "serving /metrics")
    with closing(
        HTTPConnection(re.search(r"/health-check on (127\.0\.0\.1:\d+)", process.log)[1])
    ) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def metric(process, name):
    return samples(page(process, "/metrics")[1]).get(name)


def being_removed(api):
    """The nodes that have the hard taint or a cordon."""
    return [
        item["metadata"]["name"]
        for item in api.items(NODES)
        if item["spec"].get("unschedulable") or "ToBeDeletedByClusterAutoscaler" in str(item["spec"])
    ]
