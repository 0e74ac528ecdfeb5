"""An answer names the cause that the user can mend, and counts only what `run` would do."""

import pytest

from tests.ask.objects import budget, named, node, pod
from tests.scheduling import devices

COMPUTE_TYPE, NODE_POOL = "eks.amazonaws.com/compute-type", "karpenter.sh/nodepool"


def one_at_a_time():
    return [budget("web", allows=1), *([node(f"n{n}", cpu=8), pod(f"web-{n}", f"n{n}")] for n in range(6))]


@pytest.mark.parametrize("flags", [(), pytest.param(["--consolidation-enabled"], marks=pytest.mark.slow)])
def test_a_budget_of_one_slows_removals_and_stops_none(ask, flags):
    assert len(ask(one_at_a_time(), "plan", *flags)["remove"]) == 5


def test_a_node_that_takes_pods_before_it_goes_is_told_so(ask):
    last = ask(one_at_a_time(), "plan")["remove"][-1]["node"]

    answer = ask(one_at_a_time(), "explain", f"node/{last}")

    assert f"its {len(answer['pods']) + len(answer['receives'])} pods" in answer["reason"]["message"]


def test_the_node_that_takes_the_pods_is_not_told_of_their_budget(ask):
    (last,) = named(ask(one_at_a_time(), "plan")["kept"], "node")

    answer = ask(one_at_a_time(), "explain", f"node/{last}")

    assert len(answer["receives"]) == 5
    assert "budget" not in str(answer["blockers"])


@pytest.mark.parametrize(
    ("labels", "manager", "remedy"),
    [
        ({NODE_POOL: "web"}, "Karpenter", "--karpenter-node-pools"),
        ({"karpenter.sh/provisioner-name": "default"}, "Karpenter", "--karpenter-node-pools"),
        ({NODE_POOL: "system", COMPUTE_TYPE: "auto"}, "EKS Auto Mode", None),
        ({COMPUTE_TYPE: "fargate"}, "AWS Fargate", None),
    ],
)
def test_another_manager_s_node_saves_nothing_and_is_told_whose_it_is(ask, labels, manager, remedy):
    ours = [node("ours"), pod("shop-1", "ours", cpu=4)]
    theirs = [
        node("idle", None, labels=labels),
        node("busy", None, labels=labels),
        pod("a", "busy", owner=""),
    ]

    plan, answer = ask([*ours, *theirs], "plan"), ask([*ours, *theirs], "explain", "node/busy")

    assert (plan["remove"], plan["price"]) == ([], ask(ours, "plan")["price"])
    (blocker,) = answer["blockers"]
    assert manager in blocker["message"]
    assert remedy in blocker["remedy"] if remedy else blocker["remedy"] is None
    assert answer["saving"] is None


@pytest.mark.parametrize(
    ("ready", "cordoned", "said"), [(False, False, "not ready"), (True, True, "cordoned")]
)
def test_a_node_that_takes_no_pods_is_not_said_to_be_merely_busy(ask, ready, cordoned, said):
    ailing = node("n", ready=ready)
    ailing["spec"]["unschedulable"] = cordoned
    objects = [ailing, pod("shop-1", "n", cpu=3), node("other", "large", cpu=8), pod("a-1", "other", cpu=5)]

    answer = ask(objects, "explain", "node/n")

    assert answer["blockers"][0]["message"] == f"it is {said}"
    assert "Lower its pods' requests" not in str(answer)
    assert ask(objects, "plan")["kept"][0]["reason"]["message"].startswith(f"it is {said}, and 75%")


@pytest.mark.parametrize(
    ("gate", "remedy"), [("kueue.x-k8s.io/admission", "Kueue"), ("a.io/b", "controller")]
)
def test_a_gated_pod_is_told_its_gate_and_nothing_of_groups(ask, gate, remedy):
    gated = pod("job-1", schedulingGates=[{"name": gate}])
    gated["status"]["conditions"][0]["reason"] = "SchedulingGated"

    answer = ask([node("n"), gated], "explain", "pod/job-1")

    assert answer["reason"]["message"] == f"it is held by the scheduling gate {gate}"
    assert remedy in answer["reason"]["remedy"]
    assert answer["groups"] == answer["nodes"] == []


@pytest.mark.parametrize("is_tried", [True, False])
def test_a_claim_that_the_dump_lacks_is_asked_for_and_no_group_could_take_it(ask, is_tried):
    waiting = pod("train-0", resourceClaims=devices.from_templates("gpu"))
    waiting["status"]["conditions"] *= is_tried

    answer = ask([node("n"), waiting], "explain", "pod/train-0")

    assert "needs the devices of claim template default/gpu" in answer["reason"]["message"]
    assert "resourceclaimtemplates" in answer["reason"]["remedy"]
    assert answer["groups"] == []


@pytest.mark.parametrize(
    ("cpu", "said"),
    [
        (3.5, "not enough cpu: 1 goes to daemons, most to DaemonSet default/agent"),
        (4, "not enough cpu: 1 goes to daemons, and 0.1 is kept for the kubelet's reserve"),
        (5, "not enough cpu"),
    ],
)
def test_overhead_is_blamed_only_if_the_machine_is_large_enough(ask, cpu, said):
    reserving = node("n")
    reserving["status"]["allocatable"] = reserving["status"]["capacity"] | {"cpu": "3900m"}
    objects = [reserving, pod("agent-1", "n", owner="DaemonSet"), pod("shop-1", cpu=cpu)]

    (verdict,) = ask(objects, "explain", "pod/shop-1")["groups"]

    assert verdict["reason"]["message"] == said


def test_a_node_that_its_daemons_fill_is_told_which(ask):
    daemons = [
        pod("agent-1", "n", owner="DaemonSet", cpu=1.5),
        pod("logs-1", "n", owner="DaemonSet", cpu=0.5),
    ]

    in_use, *_ = ask([node("n"), *daemons, pod("shop-1", "n", cpu=0.5)], "explain", "node/n")["blockers"]

    assert "25% without its daemons, of which DaemonSet default/agent takes most" in in_use["message"]
    assert "--ignore-daemonsets-utilization" in in_use["remedy"]
