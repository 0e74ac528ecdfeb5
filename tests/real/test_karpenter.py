"""Shadowing, taking over and handing back, beside a real Karpenter and on the nodes that it has made."""

import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from nodegroups.testing import GroupSpec, MachineType
from tests.cluster.control_plane import ControlPlane
from tests.cluster.machines import kubelets_of
from tests.cluster.operated import says
from tests.cluster.running import Autoscaler, autoscaler
from tests.cluster.test_plan import KINDS, answer, dump
from tests.cluster.workloads import NODES, daemon, node_names, pods, resize, running, stays, until, workload
from tests.karpenter.objects import ON_DEMAND, POOL, TYPE, node_pool
from tests.offerings.scene import requirement
from tests.real import karpenter, kwok_plugin
from tests.real.controllers import only_loopback, supplied
from tests.real.karpenter import CLAIMS, POOLS, STARTING, KwokCloud

pytestmark = pytest.mark.real

THEIRS = MachineType("general-4", 4, 16, 0.2)
ONLY_OURS = MachineType("memory-8", 8, 64, 0.9)
FLAGS = "--cloud-provider=kwok", "--karpenter-node-pools"
LOOP = *FLAGS, "--leader-elect=true", "--consolidation-validation-time=1s"
NODE_POOL = node_pool(
    ON_DEMAND,
    requirement("example.com/slot", "Exists"),
    metadata={"labels": {"team": "shop"}, "annotations": {"example.com/owner": "shop"}},
    template={"startupTaints": [STARTING]},
    limits={"cpu": 100},
)
OUR_WRITES = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "verbs": ["get", "list", "watch"]},
        {"level": "Metadata", "users": ["autoscaler"]},
    ],
}


@pytest.fixture
def cluster(tmp_path):
    """Karpenter runs, and has made a node for each of the three pods of `web`."""
    binary, definitions = supplied(*karpenter.BINARY), supplied(*karpenter.DEFINITIONS, folder=True)
    (policy := tmp_path / "audit.json").write_text(json.dumps(OUR_WRITES))
    audit = f"--audit-policy-file={policy}", f"--audit-log-path={tmp_path / 'writes'}"
    with ExitStack() as stack:
        stack.enter_context(only_loopback())  # no flag keeps Karpenter's metrics off other interfaces
        plane = stack.enter_context(ControlPlane(api_server_flags=audit))
        plane.grant("autoscaler", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
        api, env = plane.client, karpenter.prepare(plane, definitions, [THEIRS], boot_seconds=1)
        cloud = stack.enter_context(closing(KwokCloud(api, [THEIRS, ONLY_OURS], warm_up=1)))
        cloud.add_group(GroupSpec("web", max_size=0, price=THEIRS.price))
        kubelets, _ = stack.enter_context(kubelets_of(api, cloud, 0, cloud.follow))
        api.post(POOLS, NODE_POOL)
        daemon(api)
        workload(api, "web", 3, cpu=3, nodeSelector={"team": "shop"})

        def start_karpenter():
            return stack.enter_context(Autoscaler(command=[binary], env=env))

        first = start_karpenter()
        until(lambda: (running(api, "web"), initialized(api)), (3, 3), seconds=180)
        yield SimpleNamespace(
            api=api,
            cloud=cloud,
            karpenter=first,
            start_karpenter=start_karpenter,
            kubeconfig=plane.kubeconfig_for("autoscaler"),
            env=kwok_plugin.serve(cloud, tmp_path),
            writes=(tmp_path / "writes").read_text,
        )
        assert not kubelets.casualties
        assert not cloud.unnamed_victims


def initialized(api):
    statuses = (claim.get("status", {}) for claim in api.items(CLAIMS))
    conditions = (each for status in statuses for each in status.get("conditions", ()))
    return sum((each["type"], each["status"]) == ("Initialized", "True") for each in conditions)


def claims(api):
    """Their names, by node."""
    return {claim["status"].get("nodeName"): claim["metadata"]["name"] for claim in api.items(CLAIMS)}


def homes(api, app):
    return {each["metadata"]["uid"]: each["spec"].get("nodeName") for each in pods(api, app)}


def warnings(loop):
    return [line for line in loop.log.splitlines() if "level='warning'" in line]


def test_a_shadow_shows_what_it_would_save_and_writes_nothing(cluster, tmp_path):
    api, theirs = cluster.api, node_names(cluster.api)

    def plan():
        return answer("plan", f"--kubeconfig={cluster.kubeconfig}", *FLAGS, env=cluster.env)

    alike = plan()
    assert (alike["grow"], alike["remove"], alike["warnings"]) == ([], [], [])
    assert alike["price"]["before"] == pytest.approx(3 * THEIRS.price)

    cluster.cloud.machine_types.append(MachineType("compute-4", 4, 8, THEIRS.price / 2))
    cheaper = plan()
    assert cheaper["remove"]
    assert cheaper["price"]["after"] < cheaper["price"]["before"]
    with autoscaler(cluster.kubeconfig, *LOOP, "--dry-run", env=cluster.env) as shadow:
        says(shadow, "event='would'")
        assert shadow.stop() == 0
        assert not warnings(shadow)
    assert (cluster.writes(), cluster.cloud.created_parts(), node_names(api)) == ("", [], theirs)

    cluster.karpenter.stop()  # or it might be the first to remove the empty node
    resize(api, "web", 2)
    until(lambda: len(pods(api, "web")), 2)
    kinds = KINDS | {"/apis/karpenter.sh/v1": ["NodePool", "NodeClaim"]}
    offline = answer("plan", "--karpenter-node-pools", "-f", dump(api, tmp_path / "dump.json", kinds))
    assert {each["node"] for each in offline["remove"]} == set(theirs) - set(homes(api, "web").values())
    assert offline["price"]["after"] == pytest.approx(offline["price"]["before"] * 2 / 3, rel=0.01)
    assert not offline["grow"]


def test_it_stands_by_takes_over_and_hands_back(cluster):
    api, before = cluster.api, homes(cluster.api, "web")
    workload(api, "cache", 1, cpu=7, memory="60Gi", nodeSelector={TYPE: ONLY_OURS.name, "team": "shop"})
    with autoscaler(cluster.kubeconfig, *LOOP, env=cluster.env) as loop:
        says(loop, "standing by until Karpenter")
        stays(lambda: (cluster.writes(), cluster.cloud.created_parts()), ("", []), seconds=20)

        cluster.karpenter.stop()
        until(lambda: running(api, "cache"), 1)
        assert "/leases" in cluster.writes()
        stays(lambda: homes(api, "web"), before, seconds=5)
        (ours,) = homes(api, "cache").values()
        assert api.get(f"{NODES}/{ours}")["metadata"]["labels"][POOL] == "general"

        resize(api, "web", 2)
        until(lambda: len(pods(api, "web")), 2)
        emptied_later, handed_back = busy = sorted(homes(api, "web").values())
        until(lambda: (sorted(claims(api)), node_names(api)), (busy, sorted([*busy, ours])))
        assert homes(api, "web").items() < before.items()

        api.delete(f"{CLAIMS}/{claims(api)[emptied_later]}")
        until(lambda: (list(claims(api)), emptied_later in node_names(api)), ([handed_back], False))
        until(lambda: running(api, "web"), 2)
        assert loop.stop() == 0
        assert not warnings(loop)

    # With no pod left, Karpenter removes every node that it takes for its own.
    all_ours = sorted(set(node_names(api)) - {handed_back})
    for app in ("web", "cache"):
        resize(api, app, 0)
    cluster.start_karpenter()
    until(lambda: (claims(api), node_names(api)), ({}, all_ours), seconds=180)
    assert len(all_ours) == 2
    for node in api.items(NODES):
        assert not node["spec"].get("taints")
        assert not node["metadata"].get("finalizers")
