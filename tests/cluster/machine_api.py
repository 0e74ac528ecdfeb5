"""The roles that docs/clusterapi.md gives, as RBAC rules."""

READ = ["get", "list", "watch"]


def rule(group, resources, verbs):
    return {"apiGroups": [group], "resources": resources, "verbs": verbs}


def machine_rules(group, scale_verb="update"):
    kinds = ["machinesets", "machinedeployments", "machinepools"]
    return [
        rule(group, [*kinds, "machines"], READ),
        rule(group, ["machines"], ["update"]),
        rule(group, [f"{kind}/scale" for kind in kinds], [scale_verb]),
    ]


CLUSTER_API_RULES = [
    *machine_rules("cluster.x-k8s.io"),
    rule("cluster.x-k8s.io", ["clusters"], ["get"]),
    rule("infrastructure.cluster.x-k8s.io", ["*"], ["get"]),
]

LIFECYCLE_RULES = [
    rule("cluster.x-k8s.io", ["machinehealthchecks"], ["list"]),
    rule("cluster.x-k8s.io", ["machines"], ["delete"]),
]

COPYING_RULES = [
    rule("cluster.x-k8s.io", ["machinedeployments", "machinesets"], ["create", "delete"]),
    rule("infrastructure.cluster.x-k8s.io", ["mockmachinetemplates"], ["create", "delete"]),
    rule("", ["configmaps"], ["get"]) | {"resourceNames": ["nodegroups-machine-types"]},
]

OPERATOR_RULES = [
    rule("autoscaling.openshift.io", ["clusterautoscalers", "machineautoscalers"], READ),
    rule("autoscaling.openshift.io", ["machineautoscalers", "machineautoscalers/status"], ["get", "update"]),
    rule("machine.openshift.io", ["machinesets"], ["update"]),
    rule("", ["events"], ["create"]),
]
