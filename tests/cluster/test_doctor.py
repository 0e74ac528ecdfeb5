"""`autoscaler doctor` on a real API server, with a mock cloud whose machines become its nodes."""

import json
import os
import signal
import subprocess
from datetime import UTC, datetime

import pytest

from autoscaler.doctor.canary.node import TAINT
from tests.cluster.machine_api import READ, rule
from tests.cluster.running import COMMAND, Mock, autoscaler
from tests.cluster.stock_role import CLUSTER_WIDE, stock_kubeconfig
from tests.cluster.workloads import NODES, daemon, pods, until, workload

GROUPS = '{version: 1, groups: [{name: web, size: 1, bootTime: 1s, taints: ["booting:NoSchedule"]}]}'
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
BEYOND_STOCK = [
    rule("", ["limitranges"], READ),
    rule("node.k8s.io", ["runtimeclasses"], READ),
    rule("resource.k8s.io", ["resourceclaimtemplates"], READ),
    rule("", ["configmaps"], ["update"]) | {"resourceNames": ["nodegroups-state"]},
]


@pytest.fixture
def cloud(api, control_plane, tmp_path):
    (groups := tmp_path / "groups.yaml").write_text(GROUPS)
    with Mock("azure", f"--groups={groups}", f"--kubeconfig={control_plane.kubeconfig}") as cloud:
        until(lambda: len(api.items(NODES)), 1)
        yield cloud


def start(cloud, kubeconfig, *flags):
    words = [COMMAND, "doctor", "-o", "json", f"--kubeconfig={kubeconfig}", *cloud.flags, *flags]
    env = {"PATH": os.environ["PATH"], **cloud.env}
    return subprocess.Popen(words, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def outcome(process, answer=None):
    """The exit status, and by subject the verdicts of the findings."""
    try:
        checks = json.loads(process.communicate(answer, timeout=120)[0])["checks"]
    finally:
        process.kill()
    print(*(check for check in checks if check["verdict"] != "passed" or check["area"] == "canary"), sep="\n")
    findings = (check for check in checks if check["verdict"] in ("warning", "failed"))
    return process.returncode, {check["subject"]: check["verdict"] for check in findings}


def tainted(api):
    taints = {node["metadata"]["name"]: node["spec"].get("taints", ()) for node in api.items(NODES)}
    return [name for name, own in taints.items() if any(taint["key"] == TAINT for taint in own)]


def test_the_stock_role_gives_only_warnings_and_our_own_autoscaler_is_no_rival(api, control_plane, cloud):
    kubeconfig = stock_kubeconfig(control_plane)
    with autoscaler(kubeconfig, *cloud.flags, "--leader-elect", env=cloud.env):
        until(lambda: any("status" in each.get("data", ()) for each in api.items(CONFIG_MAPS)))

        status, findings = outcome(start(cloud, kubeconfig))

    lacking = [
        "list, watch limitranges",
        "list, watch runtimeclasses.node.k8s.io",
        "list, watch resourceclaimtemplates.resource.k8s.io",
        "get, update configmaps nodegroups-state in namespace kube-system",
    ]
    assert (status, findings) == (0, {f"permission to {each}": "warning" for each in lacking})


def test_a_role_that_may_not_evict_and_a_rival_fail_and_no_canary_begins(api, control_plane, cloud):
    rules = [each for each in CLUSTER_WIDE if each["resources"] != ["pods/eviction"]]
    more = (
        rule("", ["configmaps"], ["create", "update", "delete"]),
        rule("coordination.k8s.io", ["leases"], ["list"]),
    )
    control_plane.grant("alice", [*rules, *BEYOND_STOCK, *more])
    review = {"spec": {"user": "alice", "resourceAttributes": {"verb": "list", "resource": "nodes"}}}
    until(lambda: api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"])
    renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": "ca-0", "leaseDurationSeconds": 600, "renewTime": renewed}
    api.post(LEASES, {"metadata": {"name": "cluster-autoscaler-2"}, "spec": spec})
    try:
        status, findings = outcome(
            start(cloud, control_plane.kubeconfig_for("alice"), "--canary=web", "--yes")
        )
    finally:
        api.delete(f"{LEASES}/cluster-autoscaler-2")

    failed = ["permission to create pods/eviction", "Lease kube-system/cluster-autoscaler-2", "starting"]
    assert (status, findings) == (1, dict.fromkeys(failed, "failed"))
    assert "machines" not in cloud.log.partition("\n")[2]


def test_a_canary_asks_first_and_after_sigterm_evicts_what_landed_and_deletes_its_machine(
    api, control_plane, cloud
):
    kubeconfig = stock_kubeconfig(control_plane, BEYOND_STOCK)
    (old,) = (node["metadata"]["name"] for node in api.items(NODES))
    daemon(api)
    # Nothing lifts that taint, so the canary waits for its node to start until it gets the signal.
    flags = (
        "--canary=web",
        "--scan-interval=1s",
        "--node-delete-delay-after-taint=0",
        "--startup-taint=booting",
    )

    assert outcome(start(cloud, kubeconfig, *flags), "n\n") == (1, {"starting": "failed"})
    assert "machines" not in cloud.log.partition("\n")[2]

    process = start(cloud, kubeconfig, *flags)
    process.stdin.write("y\n")
    process.stdin.flush()
    until(lambda: len(tainted(api)), 1)
    workload(api, "bold", 1, nodeName=tainted(api)[0])
    until(lambda: len(pods(api, "bold")), 1)
    (first,) = pods(api, "bold")
    api.patch(
        "/apis/apps/v1/namespaces/default/replicasets/bold",
        {"spec": {"template": {"spec": {"nodeName": old}}}},
    )
    process.send_signal(signal.SIGTERM)

    assert outcome(process) == (128 + signal.SIGTERM, {})
    until(lambda: [node["metadata"]["name"] for node in api.items(NODES)], [old])
    assert first["metadata"]["uid"] not in {each["metadata"]["uid"] for each in pods(api, "bold")}
    cloud.stop()
    assert "Pods lost undrained: 0. Machines removed unnamed: 0." in cloud.log
