"""CapacityQuotas on a real API server, under a role that has only what the chart adds for them."""

from tests.cluster.machine_api import rule
from tests.cluster.operated import workers
from tests.cluster.running import autoscaler
from tests.cluster.stock_role import FOR_CLUSTER_API, USER, stock_kubeconfig
from tests.cluster.workloads import define, node_names, running, stays, until, workload
from tests.planning.quotas import quota

GROUP = "autoscaling.x-k8s.io"
QUOTAS = f"/apis/{GROUP}/v1alpha1/capacityquotas"


def status(api, name):
    found = api.get(f"{QUOTAS}/{name}").get("status", {})
    conditions = {(c["type"], c["status"], c["observedGeneration"]) for c in found.get("conditions", ())}
    return found.get("used", {}).get("resources"), conditions


def test_nothing_is_bought_until_quotas_can_be_read_and_then_up_to_them(api, control_plane, tmp_path):
    rules = [
        rule(GROUP, ["capacityquotas"], ["get", "list", "watch"]),
        rule(GROUP, ["capacityquotas/status"], ["update"]),
    ]
    scale = rule("cluster.x-k8s.io", ["machinesets/scale"], ["update"])
    define(api, GROUP, "v1alpha1", "CapacityQuota", {"status": {}}, scope="Cluster")
    api.post(QUOTAS, quota(nodes=1, cpu="1k", memory="1Ti"))
    api.post(QUOTAS, quota("bad", selector={"matchExpressions": [{"key": "a", "operator": "In"}]}, nodes=0))
    workload(api, "web", 2, cpu=3)
    kubeconfig = stock_kubeconfig(control_plane, [*FOR_CLUSTER_API, scale])
    with (
        workers(control_plane, tmp_path) as cloud,
        autoscaler(kubeconfig, *cloud.flags, "--capacity-quotas-enabled") as loop,
    ):
        until(lambda: "not buying: the CapacityQuotas cannot be read" in loop.log)
        stays(lambda: len(node_names(api)), 0, seconds=2)

        control_plane.grant(USER, rules)
        used = {"nodes": "1", "cpu": "4", "memory": "16Gi"}
        until(lambda: status(api, "q"), (used, {("Valid", "True", 1), ("Reconciled", "True", 1)}))
        until(lambda: status(api, "bad"), (None, {("Valid", "False", 1), ("Reconciled", "False", 1)}))
        stays(lambda: (len(node_names(api)), api.get(f"{QUOTAS}/q")), (1, api.get(f"{QUOTAS}/q")), seconds=2)

        api.put(f"{QUOTAS}/q", api.get(f"{QUOTAS}/q") | {"spec": quota(nodes=2)["spec"]})
        until(lambda: running(api), 2)
        until(lambda: status(api, "q"), ({"nodes": "2"}, {("Valid", "True", 2), ("Reconciled", "True", 2)}))
