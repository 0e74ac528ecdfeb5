"""The chart, rendered and applied. No image runs: the command does, with its pod's arguments and token."""

import json
import subprocess
from pathlib import Path

import pytest
import ryaml

from autoscaler.cli.command_line import read_command_line
from autoscaler.cli.process_flags import options_from
from providers.clusterapi._platforms import PLATFORMS
from tests.cluster.control_plane import helm
from tests.cluster.machine_api import READ, rule
from tests.cluster.operated import CONFIG_MAPS, says, workers
from tests.cluster.running import QUICK, Autoscaler
from tests.cluster.stock_role import FOR_CLUSTER_API, stock_kubeconfig
from tests.cluster.workloads import exists, namespace, node_names, resize, running, until, workload

CHART = Path(__file__).parents[2] / "contrib" / "chart"
FAST = dict(flag[2:].split("=") for flag in QUICK if not flag.startswith("--leader-elect")) | {
    "explain-port": 0
}


def render(**values):
    """The objects by kind."""
    command = [helm(), "template", "nodegroups", CHART, "--namespace=kube-system", "--values=-"]
    text = json.dumps({"image": {"repository": "nodegroups"}, "cloudProvider": "clusterapi"} | values)
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    found = {}
    for item in filter(None, ryaml.loads_all(done.stdout)):
        found.setdefault(item["kind"], []).append(item)
    return found


def apply(api, objects, query=""):
    for item in (item for items in objects.values() for item in items):
        root = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
        if scope := item["metadata"].get("namespace"):
            namespace(api, scope)
            root += f"/namespaces/{scope}"
        path = f"{root}/{item['kind'].lower()}s".replace("policys", "policies")
        if exists(api, old := f"{path}/{item['metadata']['name']}"):
            api.delete(old)
        api.post(f"{path}?fieldValidation=Strict{query}", item)


def pod_of(objects):
    return objects["Deployment"][0]["spec"]["template"]["spec"]


def permissions(objects):
    rules = (
        each for role in objects.get("ClusterRole", []) + objects.get("Role", []) for each in role["rules"]
    )
    return {
        (*r["apiGroups"], resource, verb) for r in rules for resource in r["resources"] for verb in r["verbs"]
    }


def as_its_account(api, control_plane, objects, folder):
    account = f"/api/v1/namespaces/kube-system/serviceaccounts/{pod_of(objects)['serviceAccountName']}"
    token = api.post(f"{account}/token", {"spec": {}})["status"]["token"]
    (path := folder / "kubeconfig").write_text(
        control_plane.kubeconfig.read_text().replace("admin-token", token)
    )
    return path


@pytest.mark.parametrize("role", ["its own", "the Cluster Autoscaler's"])
def test_it_scales_up_and_down_with_the_charts_arguments(api, control_plane, tmp_path, role):
    with workers(control_plane, tmp_path) as cloud:
        objects = render(replicas=0, extraArgs=FAST)
        if role == "its own":
            apply(api, objects)
            kubeconfig = as_its_account(api, control_plane, objects, tmp_path)
        else:  # its chart leaves bare MachineSets, which the mock makes, to rbac.additionalRules
            scale = rule("cluster.x-k8s.io", ["machinesets/scale"], ["update"])
            kubeconfig = stock_kubeconfig(control_plane, [*FOR_CLUSTER_API, scale])
        with Autoscaler(
            *pod_of(objects)["containers"][0]["args"], env={"KUBECONFIG": str(kubeconfig)}
        ) as loop:
            workload(api, "batch", 2, cpu=3)
            until(lambda: running(api), 2)
            workload(api, "web", 2, cpu="600m")  # one beside each batch pod
            until(lambda: running(api), 4)
            resize(api, "batch", 0)
            until(lambda: (len(node_names(api)), running(api)), (1, 2))
            assert loop.stop() == 0

            warnings = [line for line in loop.log.splitlines() if "level='warning'" in line]
            assert "event='evict'" in loop.log
        assert exists(api, f"{CONFIG_MAPS}/nodegroups-state") == (role == "its own")
        assert ["nodegroups-state" in line for line in warnings] == ([] if role == "its own" else [True])
        assert cloud.stop() == 0
        assert "Pods lost undrained: 0. Machines removed unnamed: 0." in cloud.log


def test_a_dry_run_can_only_read_and_that_is_enough(api, control_plane, tmp_path):
    objects = render(dryRun=True, replicas=0, extraArgs=FAST)
    assert {verb for _, _, verb in permissions(objects)} == set(READ)
    with workers(control_plane, tmp_path, size=1):
        apply(api, objects)
        env = {"KUBECONFIG": str(as_its_account(api, control_plane, objects, tmp_path))}
        with Autoscaler(*pod_of(objects)["containers"][0]["args"], env=env) as loop:
            says(loop, "would be removed")
            assert "level='warning'" not in loop.log


@pytest.mark.parametrize(
    ("values", "more_groups"),
    [
        ({"cloudProvider": "aws", "nodes": ["0:9:web"], "env": {"AWS_REGION": "eu-west-1"}}, set()),
        ({"cloudProvider": "gce", "autoDiscovery": ["mig:namePrefix=a,min=0,max=9"]}, set()),
        ({"cloudProvider": "azure", "cloudConfig": {"secretName": "azure"}}, set()),
        ({"cloudProvider": "magnum", "clusterName": "prod", "config": {"version": 1}}, set()),
        ({"cloudProvider": "clusterapi", "clusterapi": {"local": False}}, set()),
        (
            {"clusterapi": {"namespaces": ["default"]}},
            {"cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"},
        ),
        ({"cloudProvider": "openshift"}, {"machine.openshift.io"}),
        (
            {"cloudProvider": "openshift", "openshift": {"resources": True}},
            {"machine.openshift.io", "autoscaling.openshift.io"},
        ),
    ],
)
def test_each_provider_gets_valid_objects_and_only_its_own_permissions(api, values, more_groups):
    objects = render(**values)
    apply(api, objects, "&dryRun=All")

    usual = {"", "apps", "batch", "policy", "node.k8s.io", "storage.k8s.io", "coordination.k8s.io"}
    usual |= {"resource.k8s.io", "scheduling.k8s.io", "scheduling.x-k8s.io"}
    usual |= {"scheduling.volcano.sh", "batch.volcano.sh"}
    assert {group for group, _, _ in permissions(objects)} == usual | more_groups
    assert objects["Deployment"][0]["spec"]["replicas"] == 2
    line = read_command_line([*pod_of(objects)["containers"][0]["args"], "--config="], {})
    assert (line.cloud.name, line.ignored, line.refused) == (
        values.get("cloudProvider", "clusterapi"),
        {},
        {},
    )


def test_in_a_management_cluster_it_leads_in_the_workload_cluster_and_may_touch_only_machines(api):
    where = {"workloadKubeconfig": {"secretName": "prod-kubeconfig"}, "workloadNamespace": "scaling"}
    objects = render(
        autoDiscovery=["clusterapi:clusterName=prod"], clusterapi=where | {"namespaces": ["prod"]}
    )
    apply(api, objects, "&dryRun=All")

    (container,) = pod_of(objects)["containers"]
    assert {group for group, _, _ in permissions(objects)} == {
        "cluster.x-k8s.io",
        "infrastructure.cluster.x-k8s.io",
    }
    assert {verb for _, resource, verb in permissions(objects) if resource == "clusters"} == {"get"}
    assert "ClusterRole" not in objects
    assert {"name": "workload", "secret": {"secretName": "prod-kubeconfig"}} in pod_of(objects)["volumes"]
    assert {"name": "workload", "mountPath": "/etc/nodegroups/workload", "readOnly": True} in container[
        "volumeMounts"
    ]
    assert set(container["args"]) >= {
        "--kubeconfig=/etc/nodegroups/workload/value",
        "--namespace=scaling",
        "--clusterapi-cloud-config-authoritative=true",
    }
    assert not read_command_line(container["args"], {}).refused


def test_azures_workload_identity_gets_the_label_annotation_and_switch_that_it_needs():
    objects = render(cloudProvider="azure", azure={"workloadIdentity": {"clientId": "0000-dummy"}})

    template = objects["Deployment"][0]["spec"]["template"]
    assert template["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    assert objects["ServiceAccount"][0]["metadata"]["annotations"] == {
        "azure.workload.identity/client-id": "0000-dummy"
    }
    assert template["spec"]["containers"][0]["env"] == [
        {"name": "ARM_USE_WORKLOAD_IDENTITY_EXTENSION", "value": "true"}
    ]


@pytest.mark.parametrize(("given", "lease"), [({}, 137), ({"leader-elect-lease-duration": "60s"}, 60)])
def test_on_openshift_its_metrics_can_be_scraped_and_its_lease_is_the_operators(given, lease):
    objects = render(cloudProvider="openshift", extraArgs=given)

    policy, template = objects["NetworkPolicy"][0]["spec"], objects["Deployment"][0]["spec"]["template"]
    assert policy["podSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert policy["ingress"] == [{"ports": [{"protocol": "TCP", "port": 8085}]}]
    flags = read_command_line(pod_of(objects)["containers"][0]["args"], {}).flags
    assert options_from(flags).election.lease_duration == lease


def test_an_upgrade_that_reuses_values_needs_no_default_of_the_newer_ones():
    older = {"workloadKubeconfig": None, "workloadNamespace": None}
    assert pod_of(render(azure=None, clusterapi=older)) == pod_of(render())

    moved = older | {"workloadKubeconfig": {"secretName": "prod-kubeconfig", "key": None}}
    pod = pod_of(render(azure=None, clusterapi=moved, autoDiscovery=["clusterapi:clusterName=prod"]))
    assert {"--kubeconfig=/etc/nodegroups/workload/value", "--namespace=kube-system"} <= set(
        pod["containers"][0]["args"]
    )


def test_its_pod_meets_the_restricted_security_standard(api):
    namespace(api, "restricted")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.patch("/api/v1/namespaces/restricted", {"metadata": {"labels": labels}})

    pod = {"metadata": {"name": "nodegroups"}, "spec": pod_of(render())}
    admitted = api.post("/api/v1/namespaces/restricted/pods?dryRun=All", pod)

    assert admitted["spec"]["containers"][0]["volumeMounts"] == [{"name": "tmp", "mountPath": "/tmp"}]


def test_values_of_any_type_become_flags():
    given = {"max-nodes-total": 1_000_000, "status-taint": ["a", "b: c"], "scale-down-enabled": False}

    settings = read_command_line(pod_of(render(extraArgs=given))["containers"][0]["args"], {}).settings

    assert (settings.limits.max_nodes_total, settings.health.status_taint) == (1_000_000, ("a", "b: c"))
    assert not settings.scale_down.scale_down_enabled


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"cloudProvider": ""}, "Set cloudProvider"),
        ({"clusterapi": {"workloadKubeconfig": {"secretName": "prod-kubeconfig"}}}, "every cluster"),
        ({"dryrun": True}, "dryrun"),
        ({"clusterapi": {"workloadKubeConfig": {"secretName": "prod-kubeconfig"}}}, "workloadKubeConfig"),
        ({"clusterapi": {"workloadKubeconfig": {"secret": "prod-kubeconfig"}}}, "secret"),
        ({"azure": {"workloadIdentity": {"clientID": "0000-dummy"}}}, "clientID"),
        ({"extraArgs": {"leader-elect": False}}, "every replica would act"),
    ],
)
def test_dangerous_values_are_refused(values, complaint):
    with pytest.raises(ValueError, match=complaint):
        render(**values)


def pools(**keys):
    return {"config": {"version": 1, "pools": [{"name": "a", "groups": ["a"]} | keys]}}


COPYING = {
    (group, resource, verb)
    for group, resources in {
        "cluster.x-k8s.io": ["machinedeployments", "machinesets"],
        "infrastructure.cluster.x-k8s.io": [f"{k.lower()}s" for k in PLATFORMS if k.endswith("Template")],
    }.items()
    for resource in resources
    for verb in ("create", "delete")
}
RESTARTS = {("apps", "deployments", verb) for verb in ("list", "watch", "patch")}


@pytest.mark.parametrize(
    ("values", "more"),
    [
        ({"extraArgs": {"start-successors-first": True}}, RESTARTS),
        ({"extraArgs": {"start-successors-first": "false", "repair-after": 0}}, set()),
        (pools(startSuccessorsFirst=True), RESTARTS),
        ({"extraArgs": {"optimize": "calm"}}, {("", "pods", "patch")}),
        (pools(pattern="MachineSet/*"), COPYING),
        ({"rbac": {"createGroups": True}}, COPYING),
        (
            {"extraArgs": {"capacity-quotas-enabled": True}},
            {("autoscaling.x-k8s.io", "capacityquotas", verb) for verb in ("get", "list", "watch")}
            | {("autoscaling.x-k8s.io", "capacityquotas/status", "update")},
        ),
        (pools(terminationGracePeriod="1h"), {("", "pods", "delete")}),
        (pools(terminationGracePeriod="Never", startSuccessorsFirst=False), set()),
        (pools(repairAfter="30m"), {("cluster.x-k8s.io", "machinehealthchecks", "list")}),
        ({"extraArgs": {"replace-drifted-nodes": True}}, {("infrastructure.cluster.x-k8s.io", "*", "list")}),
        ({"rbac": {"deleteMachines": True}}, {("cluster.x-k8s.io", "machines", "delete")}),
        (
            {
                "cloudProvider": "openshift",
                "rbac": {"deleteMachines": True},
                "extraArgs": {"repair-after": "1h"},
            },
            {
                ("machine.openshift.io", "machines", "delete"),
                ("machine.openshift.io", "machinehealthchecks", "list"),
            },
        ),
    ],
)
def test_the_role_gains_only_what_is_turned_on(values, more):
    usual = permissions(render(cloudProvider=values.get("cloudProvider", "clusterapi")))

    assert permissions(render(**values)) ^ usual == more


@pytest.mark.parametrize(
    ("flag", "value", "is_on"),
    [
        pytest.param("start-successors-first", None, True, id="a bare flag"),
        pytest.param("start-successors-first", [True, False], False, id="the last of a list"),
        pytest.param("start-successors-first", [], False, id="an empty list"),
        pytest.param("repair-after", "0m", False, id="no time"),
        pytest.param("repair-after", "0h30m", True, id="some time"),
    ],
)
def test_the_role_reads_a_flag_as_the_command_does(flag, value, is_on):
    assert (permissions(render(extraArgs={flag: value})) > permissions(render())) is is_on
