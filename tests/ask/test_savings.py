"""`plan --savings` on dumps."""

import pytest

from tests.ask.objects import CA, budget, node, pod
from tests.builders import apart
from tests.karpenter.objects import EC2_CLASS, POOL, TYPE, node_pool
from tests.offerings.scene import CAPACITY_TYPE, ZONE

pytestmark = pytest.mark.slow

ARCH = "kubernetes.io/arch"
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}


@pytest.fixture
def steps(ask, save):
    """By name. A node of group `web` costs 1, and one of `small` 0.2, unless other prices are given."""

    def run(objects, *flags, prices="groups: {web: 1, small: 0.2}"):
        config = [f"--config={save(f'version: 1{chr(10)}prices: {{{prices}}}', name='c.yaml')}"] * bool(
            prices
        )
        savings = ask(objects, "plan", "--savings", *config, *flags)["savings"]
        hourly = [step["hourlyPrice"] for step in savings["steps"]]
        assert hourly == sorted(hourly, reverse=True)
        return {step["step"]: step for step in savings["steps"]} | {"all": savings}

    return run


def hourly(found):
    return [step["hourlyPrice"] for step in found["all"]["steps"]]


def costs(step):
    return {each["subject"]: each["hourlyPrice"] for each in step["blockers"]}


def aws(name, machine_type, cpu, pool="web", **labels):
    return node(name, pool, cpu=cpu, labels={TYPE: machine_type, ZONE: "us-east-1a", ARCH: "amd64"} | labels)


def test_each_step_has_its_price_its_saving_and_its_pods(steps):
    small = [node("s", "small", cpu=2), pod("d-1", "s", cpu=2)]
    large = [node(name) for name in ("idle", "light", "full")]

    found = steps(
        [*small, *large, pod("a-1", "light", cpu=1), pod("b-1", "full", cpu=1), pod("b-2", "full", cpu=2)]
    )

    assert hourly(found) == [3.2, 1.2, 0.6, 0.6, 0.6]
    assert [step["monthlySaving"] for step in found["all"]["steps"]] == [0, 1460, 1898, 1898, 1898]
    assert found["scale-down"]["movedPods"] == ["default/a-1"]
    assert found["consolidation"]["movedPods"] == ["default/a-1", "default/b-1", "default/b-2"]
    assert found["consolidation"]["machines"] == {"small": 3}
    assert (found["all"]["sources"], found["all"]["currency"]) == (["from --config"], None)
    assert "No other machine type is known for small" in " ".join(found["all"]["assumptions"])


def test_optimize_decides_the_later_steps_and_is_named_as_their_need(steps):
    objects = [aws("n", "m6i.2xlarge", 8), [pod(f"a-{n}", "n") for n in range(6)]]

    cost, calm = (steps(objects, f"--optimize={goal}", prices="") for goal in ("cost", "calm"))

    assert [len(each["any-type"]["movedPods"]) for each in (cost, calm)] == [6, 0]
    assert calm["scale-down"]["needs"] == "autoscaler run"
    assert calm["consolidation"]["needs"].startswith("--optimize=calm ")
    assert "steady" in str(calm["all"]["assumptions"])


def test_the_bound_counts_overhead_and_selectors_and_no_blocker(steps):
    picky = pod("a-1", "n", cpu=1.5, nodeSelector={"eks.amazonaws.com/nodegroup": "web"}, owner="")
    daemons = [pod(f"agent-{name}", name, owner="DaemonSet", cpu=1) for name in "ns"]

    found = steps([node("n"), node("s", "small", cpu=4), picky, *daemons, pod("b-1", "s", cpu=3, owner="")])

    assert found["bound"]["hourlyPrice"] == pytest.approx(1.5 / 3 * 1 + 3 / 3 * 0.2)


def test_a_new_type_keeps_the_capacity_type_and_the_architecture(steps):
    spot, arm = {"eks.amazonaws.com/capacityType": "SPOT"}, {ARCH: "arm64"}
    nodes = [
        aws("x", "m5.4xlarge", 16),
        aws("s", "m5.4xlarge", 16, "spot", **spot),
        aws("g", "m6g.4xlarge", 16, "arm", **arm),
    ]
    pods = [
        pod(f"{name}-1", name, cpu=3, **apart("none", ZONE), nodeSelector=own)
        for name, own in (
            ("x", {"eks.amazonaws.com/nodegroup": "web"}),
            ("s", spot),
            ("g", {"eks.amazonaws.com/nodegroup": "arm"}),
        )
    ]

    together = steps([*nodes, *pods], prices="")
    alone = [steps(list(pair), prices="")["any-type"] for pair in zip(nodes, pods, strict=True)]

    on_demand, on_spot, on_arm = (next(iter(step["machines"])) for step in alone)
    assert [name.partition(".")[2] for name in (on_demand, on_spot, on_arm)] == ["xlarge"] * 3
    assert ["g" in name.partition(".")[0] for name in (on_demand, on_spot, on_arm)] == [False, False, True]
    assert alone[1]["hourlyPrice"] < 0.6 * alone[0]["hourlyPrice"]
    assert together["any-type"]["hourlyPrice"] == pytest.approx(sum(step["hourlyPrice"] for step in alone))
    assert together["consolidation"]["monthlySaving"] == 0


def test_a_pod_that_selects_its_family_gets_no_other_type(steps):
    family = {"karpenter.k8s.aws/instance-family": "m5"}

    found = steps([aws("n", "m5.4xlarge", 16, **family), pod("a-1", "n", nodeSelector=family)], prices="")

    assert found["any-type"]["machines"] == {"m5.4xlarge": 1}
    free = steps([aws("n", "m5.4xlarge", 16), pod("a-1", "n")], prices="")["any-type"]
    assert costs(found["any-type"]) == {
        "the node selector of ReplicaSet default/a": pytest.approx(0.768 - free["hourlyPrice"])
    }


def test_it_says_that_a_managed_group_cannot_be_a_pattern(steps):
    managed, own = (aws("n", "m5.4xlarge", 16, pool) for pool in ("web", None))

    said = [
        " ".join(steps([each, pod("a-1", "n")], prices="")["all"]["assumptions"]) for each in (managed, own)
    ]

    assert ["cannot copy a group of EKS" in each for each in said] == [True, False]


def test_pods_without_requests_are_said_to_inflate_the_savings(steps):
    sized = pod("a-1", "n")
    sized["spec"]["containers"][0]["resources"]["requests"]["memory"] = "1Gi"

    first, *_ = steps([node("n"), sized, pod("b-1", "n", cpu=0)])["all"]["assumptions"]

    assert "1 of 2 pods seem to need none, such as default/b-1" in first
    assert "too high" not in str(steps([node("n"), sized])["all"]["assumptions"])


def test_the_system_pool_of_aks_keeps_two_nodes(steps):
    system = [node(f"n{n}", labels={"kubernetes.azure.com/mode": "system"}) for n in range(3)]

    assert [steps(system, *flags)["any-type"]["nodes"] for flags in ([], ["--nodes=1:9:web"])] == [2, 1]


def test_autopilot_s_nodes_are_no_saving(steps):
    found = steps([node("gk3-shop-pool-2-a1", None, labels={"cloud.google.com/gke-nodepool": "pool-2"})])

    assert hourly(found) == [0] * 5
    assert "1 node of GKE Autopilot" in str(found["all"]["assumptions"])


def test_new_types_are_priced_in_the_currency_of_the_given_prices(steps):
    objects = [aws("n", "m5.4xlarge", 16), pod("a-1", "n", cpu=3)]

    dollars, yen = steps(objects, prices=""), steps(objects, prices="instanceTypes: {m5.4xlarge: 120}")

    rate = 120 / dollars["now"]["hourlyPrice"]
    assert hourly(yen) == pytest.approx([price * rate for price in hourly(dollars)], rel=1e-4)
    assert yen["any-type"]["monthlySaving"] > 0
    assert (dollars["all"]["currency"], yen["all"]["estimated"]) == ("USD", True)
    assert "scaled" in yen["all"]["sources"][-1]


def test_other_nodes_and_pending_pods_are_in_no_figure(steps):
    others = [
        node("k", None, labels={POOL: "general"}),
        node("f", None, labels={"eks.amazonaws.com/compute-type": "fargate"}),
        node("c", labels={"node-role.kubernetes.io/control-plane": ""}),
    ]

    found = steps([*others, node("n", cpu=8), pod("a-1", "n", cpu=8), pod("b-1", cpu=8)])

    said = " ".join(found["all"]["assumptions"])
    assert hourly(found)[:4] == [1] * 4
    assert "1 node of Karpenter, 1 node of AWS Fargate, 1 node in no group" in said
    assert "1 pending pod" in said
    assert "1 node still to come, at 1.000 an hour" in said


def test_moving_pods_to_karpenter_s_nodes_is_no_saving_and_to_a_fixed_node_it_is(steps):
    ours = node("n"), pod("a-1", "n", cpu=2)

    assert hourly(steps([*ours, node("k", None, labels={POOL: "general"})])) == [1, 1, 1, 1, 0.5]
    assert hourly(steps([*ours, node("metal", None)])) == [1, 0, 0, 0, 0]


def test_a_node_that_a_pending_pod_needs_is_no_saving(steps):
    assert hourly(steps([node("n"), pod("a-1", cpu=4)])) == [1] * 5


def test_with_the_flag_karpenter_s_nodes_count_and_their_expiry_moves_no_pod(steps):
    general = node_pool(pattern=None, template={"nodeClassRef": EC2_CLASS, "expireAfter": "1h"})
    labels = {POOL: "general", CAPACITY_TYPE: "on-demand"}
    nodes = [aws(name, "m5.4xlarge", 16, None, **labels) for name in ("n", "idle")]

    found = steps([general, *nodes, pod("a-1", "n", cpu=3)], "--karpenter-node-pools", prices="")

    assert [found[name]["nodes"] for name in ("now", "scale-down", "consolidation", "any-type")] == [
        2,
        1,
        1,
        1,
    ]
    assert (found["consolidation"]["movedPods"], found["any-type"]["movedPods"]) == ([], ["default/a-1"])


def beside_a_roomy_node(*things):
    pinned = pod("shop-1", "roomy", cpu=2.5, nodeSelector={"kubernetes.io/hostname": "roomy"})
    return [node("roomy"), pinned, node("n"), *things]


def beside_a_busy_pool(*things, taint="", **labels):
    """Node `n` would go, if its pod could run on `busy`."""
    busy = node("busy", "small", cpu=16, labels=labels)
    busy["spec"]["taints"] = [{"key": taint, "effect": "NoSchedule"}] * bool(taint)
    own = node("n", labels={ARCH: "amd64", ZONE: "a"})
    return [busy, pod("shop-1", "busy", cpu=12, tolerations=[{"operator": "Exists"}]), own, *things]


def in_zone_a():
    there = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]}
    claim = {"metadata": {"name": "data", "namespace": "default"}, "spec": {"volumeName": "disk"}}
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    volume = {"metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": there}}}
    return [
        pod("db-1", "n", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **claim},
        {"apiVersion": "v1", "kind": "PersistentVolume", **volume},
    ]


ON_WEB = pod("db-1", "n", nodeSelector={"eks.amazonaws.com/nodegroup": "web"})
SELECTOR = "the node selector of ReplicaSet default/db"


@pytest.mark.parametrize(
    ("objects", "busy", "expected"),
    [
        pytest.param([ON_WEB], {}, {SELECTOR: 1}, id="a selector"),
        pytest.param([pod("db-1", "n")], {"taint": "team"}, {"taint team": 1}, id="a taint"),
        pytest.param([ON_WEB], {"taint": "team"}, {SELECTOR: 0.5, "taint team": 0.5}, id="both"),
        pytest.param(in_zone_a(), {}, {"the volumes of ReplicaSet default/db": 1}, id="a zonal volume"),
        pytest.param([ON_WEB], {ARCH: "arm64"}, {}, id="another architecture is no remedy"),
        pytest.param([ON_WEB], {"taint": "CriticalAddonsOnly"}, {}, id="nor is the system's pool"),
    ],
)
def test_a_rule_on_nodes_costs_what_lifting_it_saves(steps, objects, busy, expected):
    step = steps(beside_a_busy_pool(*objects, **{ARCH: "amd64"} | busy))["scale-down"]

    assert (step["hourlyPrice"], costs(step)) == (1.2, expected)
    assert all(each["reason"]["remedy"] for each in step["blockers"])


@pytest.mark.parametrize(
    ("objects", "flags", "subject", "remedy"),
    [
        ([pod("db-1", "n"), budget("db")], [], "disruption budget default/db", "Loosen budget"),
        ([pod("db-1", "n", **SCRATCH)], [], "local volume scratch", "safe-to-evict-local-volumes"),
        ([pod("db-1", "n", owner="")], [], "the pods without a controller in default", "Deployment"),
        (
            [pod("db-1", "n", annotations={CA + "safe-to-evict": "false"})],
            [],
            "ReplicaSet default/db",
            "Remove the annotation",
        ),
        ([pod("db-1", "n", **apart("shop"))], [], "ReplicaSet default/db", "preference"),
        ([pod("db-1", "n")], ["--nodes=2:9:web"], "the minimum of group web", "Lower the group's minimum"),
        ([pod("db-1", "n")], ["--disruption-budget=0"], "the autoscaler's flags", "--disruption-budget"),
    ],
)
def test_a_blocker_costs_what_mending_it_saves(steps, objects, flags, subject, remedy):
    found = steps(beside_a_roomy_node(*objects), *flags)

    for name in ("scale-down", "consolidation", "any-type"):
        assert (found[name]["hourlyPrice"], costs(found[name])) == (2, {subject: 1})
        assert remedy in found[name]["blockers"][0]["reason"]["remedy"]


def test_blockers_of_one_node_share_its_cost_and_a_harmless_rule_bears_none(steps):
    held = pod("db-1", "n", **SCRATCH, **apart("db")), budget("db")

    step = steps(beside_a_roomy_node(*held))["scale-down"]

    assert costs(step) == {"disruption budget default/db": 0.5, "local volume scratch": 0.5}
    assert step["blockers"][0]["sharedWith"] == ["local volume scratch"]


def test_a_blocker_on_a_node_that_is_needed_anyway_costs_nothing(steps):
    found = steps([node("n"), pod("db-1", "n", cpu=1), budget("db"), node("m"), pod("a-1", "m", cpu=1)])

    assert (found["any-type"]["hourlyPrice"], costs(found["any-type"])) == (1, {})


def test_only_the_five_costliest_are_listed(steps):
    held = [
        [node(f"n{n}", f"g{n}"), pod(f"a{n}-1", f"n{n}", cpu="100m"), budget(f"a{n}")] for n in range(1, 8)
    ]
    prices = ", ".join(f"g{n}: {n}" for n in range(1, 8))

    found = steps(
        [node("roomy"), pod("shop-1", "roomy", cpu=3), *held], prices=f"groups: {{web: 1, {prices}}}"
    )

    assert list(costs(found["scale-down"]).values()) == [7, 6, 5, 4, 3]


def test_a_step_that_runs_out_of_time_says_so(steps, cli, save):
    light = [[node(f"n{n}"), pod(f"web-{n}", f"n{n}", cpu="100m")] for n in range(6)]
    objects = [budget("web", allows=1), *light, node("held"), pod("db-1", "held", cpu=3, owner="")]

    step = steps(objects, "--savings-time=0s")["scale-down"]
    text = cli("plan", "--savings", "--savings-time=0s", "-f", save(*objects)).out

    assert (step["cutShort"], step["nodes"], step["blockers"][0]["accuracy"]) == (True, 6, "at-most")
    assert all(words in text for words in ("at least", "at most", "Raise --savings-time"))


def test_text_and_report_have_the_same_figures_and_names_stay_text(cli, save, tmp_path):
    hostile = {"volumes": [{"name": "<b>\x1b[2J", "emptyDir": {}}]}
    dump, report = save(*beside_a_roomy_node(pod("db-1", "n", **hostile), node("idle"))), tmp_path / "r.html"

    text = cli("plan", "--savings", "-f", dump, f"--report={report}").out

    for words in ("After plain scale-down", "149 (33%)", "safe-to-evict-local-volumes", "estimated from"):
        assert words in text
        assert words in report.read_text()
    assert text.replace("\n", "").isprintable()
    assert "volume &lt;b&gt;\\x1b" in report.read_text()


def test_a_cluster_with_no_node_of_ours_says_so(cli, save, tmp_path):
    dump = save(node("k", None, labels={POOL: "general"}))

    text = cli("plan", "--savings", "-f", dump, f"--report={tmp_path / 'r.html'}").out

    assert text.startswith("Nothing can be priced")
    assert "Nothing can be priced" in (tmp_path / "r.html").read_text()
    assert "--karpenter-node-pools" in text


@pytest.mark.parametrize("flag", ["--from=8087", "--add=new.yaml"])
def test_what_does_not_go_with_it_is_refused(cli, flag):
    assert "--savings" in cli("plan", "--savings", flag).refusal
