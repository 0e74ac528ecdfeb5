"""`plan` on a dump, and on the cluster itself, against what `run` then does there."""

import json
import subprocess
from collections import Counter

from tests.cluster.control_plane import free_port
from tests.cluster.running import COMMAND, Mock, autoscaler
from tests.cluster.workloads import NODES, budget, node_names, pod, pods, running, stays, until, workload

KINDS = {
    "/api/v1": ["Node", "Pod"],
    "/apis/apps/v1": ["ReplicaSet", "DaemonSet"],
    "/apis/policy/v1": ["PodDisruptionBudget"],
}
GROUPS = "version: 1\ngroups: [{name: small, cpu: 4, size: 5}, {name: large, cpu: 16, bootTime: 1s}]\n"


def dump(api, path, kinds=KINDS):
    """As `kubectl get KINDS -A -o json` writes it."""
    items = [
        {"apiVersion": prefix.split("/", 2)[2], "kind": kind, **item}
        for prefix, own in kinds.items()
        for kind in own
        for item in api.items(f"{prefix}/{kind.lower()}s")
    ]
    path.write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4))
    return path


def answer(*words, env=None):
    done = subprocess.run(
        [COMMAND, *map(str, words), "-o", "json"], env=env or {}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def decisions(plan):
    return {key: plan[key] for key in ("grow", "remove", "pending", "kept", "price")}


def homes(api, app):
    return [item["spec"].get("nodeName") for item in pods(api, app)]


def unschedulable(api):
    return sum(
        c.get("reason") == "Unschedulable" for p in pods(api) for c in p["status"].get("conditions", ())
    )


def fill(api):
    """Pods are placed one kind at a time, each on the one node that is left uncordoned."""
    full, light, guarded, bare, _ = names = node_names(api)

    def place(target, start):
        for name in names:
            api.patch(f"{NODES}/{name}", {"spec": {"unschedulable": name != target}})
        before = running(api)
        start()
        until(lambda: running(api), before + 1)

    place(full, lambda: workload(api, "shop", 1, cpu="2500m"))
    place(light, lambda: workload(api, "cart", 1, cpu="500m"))
    place(guarded, lambda: workload(api, "db", 1, cpu=1))
    place(bare, lambda: pod(api, "bare", cpu=1))
    for name in names:
        api.patch(f"{NODES}/{name}", {"spec": {"unschedulable": False}})
    budget(api, "db", minAvailable=1)
    workload(api, "train", 2, cpu=12)
    workload(api, "giant", 1, cpu=64)
    until(lambda: unschedulable(api), 3)
    return names


def test_a_plan_on_a_dump_is_what_run_then_does(api, control_plane, tmp_path):
    (groups := tmp_path / "groups.yaml").write_text(GROUPS)
    with Mock("gce", f"--groups={groups}", f"--kubeconfig={control_plane.kubeconfig}") as cloud:
        full, light, guarded, bare, idle = before = fill(api)
        (listing := tmp_path / "groups.json").write_text(
            json.dumps(answer("groups", *cloud.flags, env=cloud.env))
        )
        viewer = control_plane.kubeconfig_for("alice")
        control_plane.grant("alice", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}])

        plan = answer("plan", "-f", dump(api, tmp_path / "dump.json"), f"--groups={listing}")
        live = answer("plan", "--savings", f"--kubeconfig={viewer}", *cloud.flags, env=cloud.env)

        removed = {each["node"] for each in plan["remove"]}
        bought = {each["group"].rpartition("-")[2]: each["nodes"] for each in plan["grow"]}
        assert decisions(live) == decisions(plan)
        assert (removed, bought) == ({light, idle}, {"large": 2})
        assert [step["nodes"] for step in live["savings"]["steps"][:2]] == [5, 3]
        assert node_names(api) == before

        port = free_port()
        with autoscaler(control_plane.kubeconfig, *cloud.flags, f"--explain-port={port}", env=cloud.env):

            def change():
                now = set(node_names(api))
                return set(before) - now, Counter("large" if "large" in n else n for n in now - set(before))

            until(lambda: (change(), running(api)), ((removed, bought), 6))
            stays(change, (removed, bought), seconds=4)
            last = answer("plan", f"--from={port}")
            why = answer("explain", f"node/{guarded}", f"--from={port}")

        assert [each["pod"] for each in last["pending"]] == [each["pod"] for each in plan["pending"]]
        codes = [{each["node"]: each["reason"]["code"] for each in p["kept"]} for p in (plan, last)]
        assert codes[0] == {full: "in-use", guarded: "budget-exhausted", bare: "no-controller"}
        assert codes[0].items() <= codes[1].items()
        assert last["price"]["before"] == plan["price"]["after"]
        assert {"grow", "delete"} <= {each["act"] for each in last["recent"]}
        assert (why["source"], why["blockers"][0]["code"]) == ("running", "budget-exhausted")
        assert homes(api, "cart")[0] not in removed


def test_a_kind_that_may_not_be_listed_is_told(api, control_plane):
    pod(api, "waiting")
    control_plane.grant("bob", [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}])

    plan = answer("plan", f"--kubeconfig={control_plane.kubeconfig_for('bob')}")

    assert "You may not list PodDisruptionBudgets, so no budget holds a pod back." in plan["assumptions"]
