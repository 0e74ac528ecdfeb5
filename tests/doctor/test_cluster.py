"""The checks of the cluster's API, and of the other autoscalers in it."""

import re
from datetime import UTC, datetime

import pytest
import ryaml

from autoscaler.doctor.permissions import permissions
from autoscaler.live.options import Options
from autoscaler.planning.settings import Config, Pool
from nodegroups.testing import VirtualClock
from tests.builders import HOUR, World, daemon_set, group, node, pod, settings, taint
from tests.doctor.api_server import REVIEWS
from tests.kit.distributions import ROOT

NOW = VirtualClock().now()
OURS = "nodegroups-6d4b75cb6d-x7k2p_0a1b2c3d"
THEIRS = "cluster-autoscaler-7c9f8d6b5-q2w4z"
THEIR_IMAGE = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0"


def lease(holder, name="cluster-autoscaler", namespace="kube-system", age=1):
    renewed = datetime.fromtimestamp(NOW - age, UTC).isoformat()
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed}
    return {"kind": "Lease", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def status(manager, age=5):
    updated = datetime.fromtimestamp(NOW - age, UTC).strftime("%Y-%m-%d %H:%M:%S.123456789 +0000 UTC")
    metadata = {
        "name": "cluster-autoscaler-status",
        "namespace": "kube-system",
        "annotations": {"cluster-autoscaler.kubernetes.io/last-updated": updated},
        "managedFields": [{"manager": manager, "fieldsV1": {"f:data": {"f:status": {}}}}],
    }
    return {"kind": "ConfigMap", "metadata": metadata, "data": {"status": ""}}


def deployment(name, image, replicas=1, kind="Deployment", **container):
    template = {"spec": {"containers": [{"image": image, **container}]}}
    metadata = {"name": name, "namespace": "kube-system"}
    return {"kind": kind, "metadata": metadata, "spec": {"replicas": replicas, "template": template}}


def being_removed(age, **more):
    return node("n2", taints=[taint("ToBeDeletedByClusterAutoscaler", str(int(NOW - age)))], **more)


def nodes(things):
    return [each for each in things if not isinstance(each, dict)]


def manifests(things):
    return [each for each in things if isinstance(each, dict)]


def test_a_sound_set_up_gives_no_finding_and_only_access_reviews_are_posted(doctor, server):
    world = World(
        group("web"), group("gpu", gpus=1), node("n1", pod()), node("g1", group="gpu"), daemon_set()
    )
    world.cloud.resize = world.cloud.remove = lambda *_: pytest.fail("the cloud was written to")

    results = doctor(world)

    assert results.findings == []
    assert [check.subject for check in results.having("not-checked")] == ["endpoints and permissions"]
    assert {(each.method, each.path) for each in server.requests if each.method != "GET"} == {
        ("POST", REVIEWS)
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("denied", "verdict", "remedy"),
    [
        ("create pods/eviction", "failed", "Allow create on pods/eviction in the autoscaler's ClusterRole."),
        ("update nodes", "failed", "Allow update on nodes"),
        ("watch poddisruptionbudgets", "failed", "Allow watch on poddisruptionbudgets.policy"),
        ("update leases", "failed", "leases.coordination.k8s.io cluster-autoscaler in namespace kube-system"),
        ("list csidrivers", "warning", "Allow list on csidrivers.storage.k8s.io"),
        ("patch events", "warning", "Allow patch on events"),
        ("sign-in", "failed", "Check the credentials"),
    ],
)
def test_a_missing_permission_is_named(doctor, server, denied, verdict, remedy):
    server.denied.add(denied)

    (finding,) = doctor(node("n1")).findings

    assert finding.verdict == verdict
    assert remedy in finding.remedy


@pytest.mark.slow
def test_permissions_that_these_flags_do_not_use_are_not_asked_for(doctor, server):
    server.denied |= {"create leases", "update leases", "delete configmaps"}
    assert doctor(node("n1"), options=Options(election=None, write_status_configmap=False)).findings == []

    server.denied |= {"update nodes", "create pods/eviction"}
    results = doctor(node("n1"), options=Options(dry_run=True))
    assert results.findings == []
    assert results.only("not-checked", "permissions to write")


@pytest.mark.slow
def test_a_gang_scheduler_that_is_not_installed_needs_no_permission(doctor, server):
    server.denied.add("list queues")
    assert [each.verdict for each in doctor(node("n1")).findings] == ["warning"]

    server.unserved.add("scheduling.volcano.sh")
    assert doctor(node("n1")).findings == []


def test_the_permissions_are_those_that_the_chart_gives():
    text = (ROOT / "contrib/chart/templates/_rules.tpl").read_text()
    blocks = re.findall(r'define "nodegroups.rules.(?:cluster|namespace)" }}(.*?)\n\n', text, re.DOTALL)
    rules = [rule for block in blocks for rule in ryaml.loads(re.sub(r"{{.*?}}", "", block))]
    given = {
        (verb, f"{plural}.{rule['apiGroups'][0]}".rstrip(".") + slash + part)
        for rule in rules
        for plural, slash, part in (resource.partition("/") for resource in rule["resources"])
        for verb in rule["verbs"]
    }

    bounded = Config(version=1, pools=(Pool(name="a", groups=("a",), termination_grace_period="1h"),))
    draining = settings(start_successors_first=True, config=bounded)
    buffers = {"capacity_buffer_controller_enabled": True, "capacity_buffer_pod_injection_enabled": True}
    all_on = settings(draining, enable_provisioning_requests=True, capacity_quotas_enabled=True, **buffers)
    all_on = settings(all_on, karpenter_node_pools=True, optimize="cost")
    checked, drains, usual = (
        {(verb, each.resource) for each in permissions(Options(), flags) for verb in each.verbs}
        for flags in (all_on, draining, settings())
    )

    assert checked == given - {("patch", "pods/status")}  # without it, an update is sent
    restarts = {(verb, "deployments.apps") for verb in ("list", "watch", "patch")}
    assert drains - usual == {("delete", "pods"), *restarts}


@pytest.mark.slow
def test_the_namespace_of_the_lease_must_exist(doctor):
    (finding,) = doctor(node("n1"), options=Options(namespace="capi-system")).findings

    assert (finding.subject, finding.verdict) == ("namespace capi-system", "failed")


@pytest.mark.slow
def test_an_api_that_is_not_served_fails_unless_it_is_optional(doctor, server):
    server.unserved |= {"poddisruptionbudgets", "csistoragecapacities"}

    (finding,) = doctor(node("n1")).findings

    assert (finding.subject, finding.verdict) == ("endpoint /apis/policy/v1/poddisruptionbudgets", "failed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("things", "verdict", "found"),
    [
        pytest.param([lease(THEIRS, namespace="other")], "failed", "both would act", id="on another lease"),
        pytest.param(
            [lease(THEIRS), status("cluster-autoscaler"), deployment("cluster-autoscaler", THEIR_IMAGE)],
            "warning",
            "would only stand by",
            id="on our lease, told once",
        ),
        pytest.param([status("cluster-autoscaler")], "failed", "has written it", id="run by the cloud"),
        pytest.param([lease(OURS), status("cluster-autoscaler")], "failed", "has written", id="beside ours"),
        pytest.param([deployment("ca", THEIR_IMAGE)], "warning", "a Cluster Autoscaler", id="its deployment"),
        pytest.param([being_removed(60)], "warning", "began to remove n2", id="its fresh taint"),
        pytest.param(
            [lease("karpenter-5f7-abc_1b4e28ba-2fa1-11d2-883f-0016d3cca427", "karpenter-leader-election")],
            "failed",
            "Karpenter is running",
            id="Karpenter's lease",
        ),
        pytest.param(
            [deployment("k", "public.ecr.aws/karpenter/controller:1.8.0@sha256:00")],
            "warning",
            "runs Karpenter",
            id="Karpenter's deployment",
        ),
        pytest.param(
            [node("n2", taints=[taint("karpenter.sh/disrupted")], age=2 * HOUR)],
            "warning",
            "Karpenter is removing n2",
            id="Karpenter's taint",
        ),
        pytest.param([lease(OURS, namespace="other")], "warning", "would act beside", id="ours, elsewhere"),
    ],
)
def test_another_autoscaler_is_found(doctor, things, verdict, found):
    (finding,) = doctor(node("n1"), nodes(things), unwatched=manifests(things)).findings

    assert finding.verdict == verdict
    assert found in finding.found


@pytest.mark.slow
@pytest.mark.parametrize(
    "things",
    [
        pytest.param(
            [
                lease(OURS),
                status("nodegroups"),
                deployment("nodegroups", "registry.example/ours:1", command=["./cluster-autoscaler"]),
                being_removed(
                    60,
                    annotations={"nodegroups/removal": f'{{"taint": "{int(NOW - 60)}", "cordoned": true}}'},
                ),
            ],
            id="our own, started by the Cluster Autoscaler's command",
        ),
        pytest.param(
            [
                lease(THEIRS, age=HOUR),
                status("cluster-autoscaler", age=HOUR),
                deployment("ca", THEIR_IMAGE, replicas=0),
                being_removed(HOUR),
            ],
            id="one that was stopped",
        ),
        pytest.param(
            [
                lease("op-1_x", "cluster-autoscaler-operator-leader"),
                deployment("op", "quay.io/cluster-autoscaler-operator:4"),
                deployment("dns", "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1"),
            ],
            id="others of a like name",
        ),
    ],
)
def test_these_are_no_rivals(doctor, things):
    assert doctor(node("n1"), nodes(things), unwatched=manifests(things)).findings == []


@pytest.mark.slow
def test_a_role_that_may_list_neither_leases_nor_deployments_still_finds_them(doctor, server):
    server.denied |= {"list leases", "list deployments"}

    results = doctor(
        node("n1"), unwatched=[lease(THEIRS), deployment("ca-5f7", THEIR_IMAGE, kind="ReplicaSet")]
    )

    subjects = [finding.subject for finding in results.findings]
    assert subjects == ["Lease kube-system/cluster-autoscaler", "ReplicaSet kube-system/ca-5f7"]
    assert results.only("not-checked", "other Leases")


@pytest.mark.slow
def test_a_dry_run_may_go_beside_another_autoscaler(doctor):
    theirs = lease(THEIRS, namespace="other")

    assert doctor(node("n1"), unwatched=[theirs], options=Options(dry_run=True)).findings == []
