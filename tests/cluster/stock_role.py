"""The permissions that the Cluster Autoscaler's Helm chart gives with its default values."""

from tests.cluster.control_plane import RBAC
from tests.cluster.machine_api import READ, rule
from tests.cluster.workloads import until

USER = "autoscaler"
_STORAGE = ["storageclasses", "csinodes", "csidrivers", "csistoragecapacities", "volumeattachments"]
_CORE = ["namespaces", "pods", "podtemplates", "services", "replicationcontrollers", "configmaps"]
_OWN = {"resourceNames": ["cluster-autoscaler"]}

CLUSTER_WIDE = [
    rule("", [*_CORE, "persistentvolumeclaims", "persistentvolumes"], READ),
    rule("", ["nodes"], [*READ, "update"]),
    rule("", ["pods/eviction"], ["create"]),
    rule("", ["pods/status"], ["update"]),
    rule("", ["events", "endpoints"], ["create", "patch"]),
    rule("", ["endpoints"], ["get", "update"]) | _OWN,
    rule("apps", ["daemonsets", "replicasets", "statefulsets"], READ),
    rule("batch", ["cronjobs"], READ),
    rule("batch", ["jobs"], [*READ, "patch"]),
    rule("policy", ["poddisruptionbudgets"], ["list", "watch"]),
    rule("storage.k8s.io", _STORAGE, READ),
    rule("resource.k8s.io", ["resourceslices", "deviceclasses", "resourceclaims"], READ),
    rule("coordination.k8s.io", ["leases"], ["create"]),
    rule("coordination.k8s.io", ["leases"], ["get", "update"]) | _OWN,
]
IN_ITS_NAMESPACE = [
    rule("", ["configmaps"], ["create"]),
    rule("", ["configmaps"], ["get", "update", "delete"]) | {"resourceNames": ["cluster-autoscaler-status"]},
]
FOR_CLUSTER_API = [
    rule(
        "cluster.x-k8s.io",
        ["machinedeployments", "machinepools", "machines", "machinesets"],
        [*READ, "update"],
    ),
    rule("cluster.x-k8s.io", ["machinedeployments/scale", "machinepools/scale"], ["get", "patch", "update"]),
]


def stock_kubeconfig(control_plane, more_rules=()):
    """For a user with just these permissions, until the next `clean`."""
    api, scope, meta = control_plane.client, f"{RBAC}/namespaces/kube-system", {"name": USER}
    api.post(f"{scope}/roles", {"metadata": meta, "rules": IN_ITS_NAMESPACE})
    binding = {"roleRef": {"kind": "Role", **meta}, "subjects": [{"kind": "User", **meta}]}
    api.post(f"{scope}/rolebindings", {"metadata": meta, **binding})
    control_plane.grant(USER, [*CLUSTER_WIDE, *more_rules])
    review = {"spec": {"user": USER, "resourceAttributes": {"verb": "list", "resource": "nodes"}}}
    until(lambda: api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"])
    return control_plane.kubeconfig_for(USER)
