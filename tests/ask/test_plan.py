import json
import select
import socket

import pytest

from tests.ask.objects import CA, SECRET, budget, busy_cluster, cluster_autoscaler, grown, named, node, pod
from tests.planning.quotas import quota


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return [shape(item) for item in value[:1]] if isinstance(value, list) else type(value).__name__


def test_it_tells_what_is_bought_removed_left_pending_and_kept(ask):
    plan = ask(busy_cluster(), "plan")

    assert [(each["group"], each["nodes"], each["pods"]) for each in plan["grow"]] == [
        ("gpu", 1, ["default/train-2"])
    ]
    assert {each["node"]: each["pods"] for each in plan["remove"]} == {
        "idle": [],
        "light": [{"pod": "default/cart-1", "to": "full"}],
    }
    assert named(plan["pending"], "pod") == {"default/giant-1": "no-group-fits"}
    assert named(plan["kept"], "node") == {"full": "in-use", "gpu-1": "in-use"}
    assert "timers counted as elapsed" in plan["assumptions"][0]


def test_the_keys_of_version_1_stay(ask):
    reason = {"code": "str", "message": "str"}

    plan = ask(busy_cluster(), "plan")

    assert plan["version"] == 1
    assert shape(plan | {"remove": plan["remove"][1:]}) == {
        "createGroups": [],
        "deleteGroups": [],
        "version": "int",
        "source": "str",
        "time": "str",
        "assumptions": ["str"],
        "warnings": [],
        "backOffs": [],
        "recent": [],
        "wanted": [],
        "rolls": [],
        "buffers": [],
        "requests": [],
        "gangs": [],
        "groups": [
            {
                "group": "str",
                "minSize": "int",
                "maxSize": "int",
                "size": "int",
                "sizeAfter": "int",
                "hourlyPrice": "float",
                "priceSource": "str",
            }
        ],
        "grow": [
            {
                "group": "str",
                "nodes": "int",
                "size": "int",
                "pods": ["str"],
                "hourlyPrice": "float",
                "reason": reason,
            }
        ],
        "remove": [
            {
                "node": "str",
                "group": "str",
                "hourlyPrice": "float",
                "pods": [{"pod": "str", "to": "str"}],
                "cause": "str",
                "inPlace": "bool",
                "reason": reason,
            }
        ],
        "replace": [],
        "giveUp": [],
        "pending": [{"pod": "str", "reason": reason}],
        "kept": [{"node": "str", "reason": reason}],
        "price": {"before": "float", "after": "float", "estimated": "bool", "sources": ["str"]},
        "added": "NoneType",
        "clusterAutoscaler": "NoneType",
        "savings": "NoneType",
    }


def test_the_price_before_and_after_follows_the_given_prices(ask, save):
    config = save("version: 1\nprices: {groups: {web: 0.25, gpu: 2}}", name="config.yaml")

    plan = ask(busy_cluster(), "plan", f"--config={config}")

    assert plan["price"] == {"before": 2.75, "after": 4.25, "estimated": False, "sources": ["from --config"]}


def test_neither_timers_nor_limits_on_parallelism_hide_a_removal(ask):
    light = [[node(f"n{n}"), pod(f"app-{n}", f"n{n}", cpu="100m")] for n in range(15)]

    plan = ask(light, "plan", "--scale-down-unneeded-time=5h", "--max-drain-parallelism=1")

    (survivor,) = named(plan["kept"], "node")
    assert len(plan["remove"]) == 14
    assert {move["to"] for each in plan["remove"] for move in each["pods"]} == {survivor}


def test_the_stop_button_holds(ask):
    pause = {"kind": "ConfigMap", "metadata": {"name": "nodegroups-pause", "namespace": "kube-system"}}
    elsewhere = {"kind": "ConfigMap", "metadata": {"name": "nodegroups-pause", "namespace": "default"}}

    assert named(ask([node("idle"), pause], "plan")["kept"], "node") == {"idle": "group-blocked"}
    assert named(ask([node("idle"), elsewhere], "plan")["remove"], "node") == {"idle": "empty"}


def test_a_node_that_was_starting_in_an_old_dump_is_still_starting(ask):
    starting = node("new", ready=False)
    starting["status"]["conditions"][0]["lastHeartbeatTime"] = "2024-05-01T08:00:30Z"

    plan = ask([starting], "plan")

    assert (plan["time"], named(plan["kept"], "node")) == ("2024-05-01T08:00:30Z", {"new": "starting"})


def oversized(number):
    """Each large node holds one pod that must be alone, and that a small node would do for."""
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    large = [[node(f"l{n}", "large", cpu=16), pod(f"db-{n}", f"l{n}", affinity=apart)] for n in range(number)]
    return [*large, node("s", "small", cpu=2), pod("shop-1", "s", cpu=2, owner="")]


@pytest.mark.slow
def test_no_replacement_rests_on_a_given_price_against_an_estimate(ask, save):
    in_yen = save("version: 1\nprices: {groups: {large: 120}}", name="config.yaml")

    plan = ask(oversized(3), "plan", "--consolidation-enabled", f"--config={in_yen}")

    assert plan["replace"] == []
    assert plan["price"]["sources"] == ["estimated from cores, memory and GPUs", "from --config"]
    assert any("large (from --config) and small (estimated" in each for each in plan["warnings"])


def test_every_replacement_is_shown_and_marked_as_an_estimate(ask, cli, save):
    plan = ask(oversized(3), "plan", "--consolidation-enabled")

    bought = [purchase for each in plan["replace"] for purchase in each["buys"]]
    assert sorted(name for each in plan["replace"] for name in each["nodes"]) == ["l0", "l1", "l2"]
    assert [purchase["group"] for purchase in bought] == ["small"] * 3
    assert {move["to"] for each in plan["remove"] for move in each["pods"]} == {p["node"] for p in bought}
    assert all(each["estimated"] for each in plan["replace"])
    saved = plan["price"]["before"] - plan["price"]["after"]
    assert saved == pytest.approx(sum(each["saving"] for each in plan["replace"]))
    assert named(plan["kept"], "node") == {"s": "no-controller"}
    assert "(estimate)" in cli("plan", "-f", save(*oversized(3)), "--consolidation-enabled").out


def test_later_replacements_keep_to_a_group_s_maximum(ask):
    plan = ask(oversized(3), "plan", "--consolidation-enabled", "--nodes=0:3:small")

    assert {each["group"]: each["sizeAfter"] for each in plan["groups"]} == {"large": 1, "small": 3}


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        pytest.param([], "no Pods, so every node looks empty", id="pods"),
        pytest.param([pod("a-1", "n")], "no PodDisruptionBudgets", id="budgets"),
        pytest.param([pod("a-1", "n")], "no ReplicaSets, so the controllers", id="controllers"),
        pytest.param([pod("a-1", "n", owner="DaemonSet")], "no DaemonSets", id="daemon sets"),
        pytest.param(
            [pod("a-1", "n", volumes=[{"persistentVolumeClaim": {"claimName": "c"}}])],
            "no PersistentVolumeClaims",
            id="claims",
        ),
    ],
)
def test_a_missing_kind_is_told(ask, objects, said):
    assert any(said in line for line in ask([node("n"), *objects], "plan")["assumptions"])


def test_a_kind_that_is_there_or_does_not_matter_is_not_told(ask):
    told = " ".join(ask([node("n"), pod("a-1", "n", owner=""), budget("a")], "plan")["assumptions"])

    assert "The dump has no" not in told


def test_a_missing_daemon_set_still_takes_room_on_a_new_node(ask):
    objects = [node("n"), pod("agent-1", "n", owner="DaemonSet", cpu=1), pod("a-1", "n", cpu=3)]

    assert grown(ask([*objects, pod("b-1", cpu=2), pod("b-2", cpu=2)], "plan")) == {"web": 2}


def test_many_nodes_fit_a_screen_unless_all_are_asked_for(cli, save):
    full = [[node(f"full{n}"), pod(f"a-{n}", f"full{n}", cpu=f"{2500 + n * 10}m")] for n in range(100)]
    bare = [[node(f"bare{n}"), pod(f"b-{n}", f"bare{n}", owner="")] for n in range(50)]
    light = [[node(f"light{n}"), pod(f"c-{n}", f"light{n}", cpu="100m")] for n in range(50)]
    dump = save(*full, *bare, *light, [pod(f"giant-{n}", cpu=64) for n in range(50)])

    short, whole = cli("plan", "-f", dump).out, cli("plan", "-f", dump, "--all").out

    assert len(short.splitlines()) <= 40
    assert "Keep 150 nodes" in short
    assert all(f"{kind}49" in whole for kind in ("full", "bare", "light", "giant-", "default/c-"))


@pytest.mark.parametrize("words", [["plan"], ["plan", "-o", "json"], ["explain", "node/n"]])
def test_names_stay_text_and_no_environment_is_shown(cli, save, words):
    hostile = "\x1b]0;x\x07\x9b2J[red]"
    objects = [node("n", hostile), pod(f"{hostile}-1", "n", annotations={CA + "safe-to-evict": "false"})]

    out = cli(*words, "-f", save(*objects, cluster_autoscaler("./cluster-autoscaler"))).out

    assert "2J[red]-1" in out
    assert out.replace("\n", "").isprintable()
    assert SECRET not in out


THEIRS = [
    "--cloud-provider=aws",
    "--cloud-config=/etc/nowhere",
    "--v",
    "4",
    "--scale-down-utilization-threshold=0.1",
    "--cluster-name=$(PASSWORD)",
    "--no-such-flag=1",
    "--estimator=other",
]


@pytest.mark.parametrize(
    "command",
    [["./cluster-autoscaler", *THEIRS], ["sh", "-c", "exec /cluster-autoscaler " + " \\\n".join(THEIRS)]],
    ids=["directly", "through a shell"],
)
def test_the_cluster_autoscaler_s_flags_are_taken_on_request_and_ours_win(ask, command):
    objects = [*busy_cluster(), cluster_autoscaler(*command)]

    def removed(*flags):
        return sorted(named(ask(objects, "plan", *flags)["remove"], "node"))

    theirs = ask(objects, "plan")["clusterAutoscaler"]
    assert theirs["deployment"] == "kube-system/cluster-autoscaler"
    assert sorted(each["flag"] for each in theirs["refused"]) == ["--estimator", "--no-such-flag"]
    assert (removed(), removed("--ca-flags")) == (["idle", "light"], ["idle"])
    assert removed("--ca-flags", "--scale-down-utilization-threshold=0.4") == ["idle", "light"]


def test_their_flags_cannot_be_taken_without_their_deployment(cli, save):
    assert (
        "no Deployment of the Cluster Autoscaler" in cli("plan", "-f", save(node("n")), "--ca-flags").refusal
    )


def test_with_neither_cluster_nor_dump_both_ways_are_named(cli, tmp_path):
    assert "Or give a dump with -f" in cli("plan", f"--kubeconfig={tmp_path / 'none'}").refusal


def test_the_report_shows_the_plan_and_the_output_stays_json(cli, save, tmp_path):
    dump, report = save(*busy_cluster(), *oversized(1)), tmp_path / "plan.html"

    result = cli("plan", "-f", dump, "--consolidation-enabled", "-o", "json", f"--report={report}")

    assert json.loads(result.out)["remove"]
    assert all(text in report.read_text() for text in ("default/giant-1", "idle", "After the plan"))
    assert SECRET not in report.read_text()


def test_no_file_or_server_that_their_deployment_names_is_opened(ask, tmp_path):
    (harmless := tmp_path / "scheduler.yaml").write_text("{apiVersion: v1, kind: KubeSchedulerConfiguration}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"--grpc-expander-url=127.0.0.1:{server.getsockname()[1]}"
        theirs = "--expander=grpc", url, "--grpc-expander-cert=a.pem", f"--scheduler-config-file={harmless}"
        objects = [*busy_cluster(), cluster_autoscaler("./cluster-autoscaler", *theirs)]

        answer = ask(objects, "plan", "--ca-flags")

        assert not select.select([server], [], [], 0)[0]
    assert any("only autoscaler run asks" in warning for warning in answer["warnings"])
    assert [each["flag"] for each in answer["clusterAutoscaler"]["refused"]] == ["--scheduler-config-file"]


def test_a_quota_in_a_dump_limits_what_is_bought(ask):
    objects = [node("n"), pod("shop-1", "n", cpu=3), pod("shop-2", cpu=3), quota(nodes=1)]

    assert "CapacityQuota q" in str(ask(objects, "plan", "--capacity-quotas-enabled"))
    assert "CapacityQuota q" not in str(ask(objects, "plan"))
