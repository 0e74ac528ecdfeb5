import importlib
import pkgutil
import string

import pytest

import autoscaler
from autoscaler.explain.remedies import REMEDIES
from autoscaler.planning.reasons import Reason
from tests.ask.objects import CA, budget, busy_cluster, node, pod

NEED_NO_REMEDY = {
    "they tell why something is done": """
        BelowMinSize CheapestFleet Consolidated Empty PodsAreExpected PodsNeedRoom Replaces Underused Unready
        LaunchFailed NeverReady NeverRegistered SmallestFleet SpreadFleet GracePeriodOver
        PodsHaveNotice SuccessorFirst
        AwaitsItsTurn AwaitsRoom NoLongerWanted Drifted Expired InterruptionNotice Retired Unhealthy""",
    "they pass by themselves": """
        AwaitsLanding AwaitsNode AwaitsPass BeingRemoved BeingValidated ExpectsPods FitsExistingNode
        NeededAgain NeedsStartingNode Nominated PoolInFlux Starting WillPreempt WorkLimitReached""",
    "they tell why a removal was undone": """
        CallFailed EvictionFailed Interrupted NodeGone PodArrived ReplacementFailed ReplacementLate
        ShuttingDown Stranded SuccessorLate""",
    "their remedy is in their words, or in their parts": "MayBeRegistered NoGroupFits Unconsolidatable",
    "they belong to a return to a preferred group": "FallenBack MachineAwaited NextProbe Probe",
    "they belong to a gang": "AvoidedByGang AwaitsGroupOfNode GangsNeedRoom NoFreeRoom PodGroupMissing",
    "they tell how far a request has come": "GivenBack RequestAwaitsNodes RequestHasRoom",
    "they belong to a buffer": "BufferNeedsRoom BufferNotPlanned",
    "they tell why a created group is deleted": "GroupStoodEmpty MakesRoomForGroup",
    "they tell why a static pool is resized": "AboveReplicas AwaitsReplica BelowReplicas",
    "nothing is wrong": "NotAMachine",
}


def descendants(base):
    return [each for child in base.__subclasses__() for each in (child, *descendants(child))]


def test_every_reason_has_a_remedy_or_is_known_to_need_none():
    for package in ("planning", "control"):
        path = f"{autoscaler.__path__[0]}/{package}"
        for module in pkgutil.walk_packages([path], f"autoscaler.{package}."):
            importlib.import_module(module.name)
    ours = [each for each in descendants(Reason) if each.__module__.startswith("autoscaler.")]

    # A method's own reason tells why a node goes.
    without = {each.__name__ for each in ours if each not in REMEDIES and ".methods." not in each.__module__}

    assert without == set(" ".join(NEED_NO_REMEDY.values()).split())


def test_each_reason_is_worded_with_its_own_fields_only():
    for reason in descendants(Reason):
        if reason.__str__ is Reason.__str__ and not reason.__subclasses__():
            fields = {name for _, name, _, _ in string.Formatter().parse(reason.text) if name}
            assert fields <= reason.__dataclass_fields__.keys(), reason


def test_remedies_name_only_fields_that_their_reasons_have():
    for reason, remedy in REMEDIES.items():
        fields = {name for _, name, _, _ in string.Formatter().parse(remedy) if name}
        assert fields <= reason.__dataclass_fields__.keys(), reason


def test_a_node_is_told_every_blocker_with_its_remedy_and_the_saving(ask):
    objects = [
        node("n", annotations={CA + "scale-down-disabled": "true"}),
        pod("bare-1", "n", owner=""),
        pod("cache-1", "n", volumes=[{"name": "scratch", "emptyDir": {}}]),
        pod("db-1", "n"),
        budget("db"),
        node("other", "large", cpu=8),
        pod("shop-1", "other", cpu=6),
    ]

    answer = ask(objects, "explain", "node/n", "--nodes=1:5:web")

    assert [each["code"] for each in answer["blockers"]] == [
        "opted-out",
        "at-min-size",
        "in-use",
        "no-controller",
        "local-storage",
        "budget-exhausted",
        "no-room-elsewhere",
    ]
    assert all(each["remedy"] for each in answer["blockers"])
    assert "safe-to-evict-local-volumes=scratch" in answer["blockers"][4]["remedy"]
    assert answer["saving"] == {
        "hourlyPrice": 0.204,
        "estimated": True,
        "atMost": True,
        "source": "estimated from cores, memory and GPUs",
    }


def test_what_a_pool_allows_is_no_blocker(ask, save):
    config = save(
        "version: 1\npools: [{name: p, groups: [web], allow: {evictOwnerlessPods: true}}]", name="c.yaml"
    )
    objects = [node("n"), pod("bare-1", "n", owner="", cpu=3), pod("batch-1", "n", owner="Job")]

    answer = ask(objects, "explain", "node/n", f"--config={config}")

    assert [each["code"] for each in answer["blockers"]] == ["job-running"]


def test_a_node_that_goes_is_told_where_its_pods_go(ask):
    answer = ask(busy_cluster(), "explain", "node/light")

    assert (answer["verdict"], answer["pods"]) == ("removed", [{"pod": "default/cart-1", "to": "full"}])


def verdicts(answer):
    return {each["group"]: each["reason"] and each["reason"]["code"] for each in answer["groups"]}


def test_a_pod_is_told_what_rules_each_group_out(ask):
    stuck = ask(busy_cluster(), "explain", "pod/default/train-2", "--nodes=0:1:gpu")
    served = ask(busy_cluster(), "explain", "pod/train-2")

    assert (stuck["verdict"], verdicts(stuck)) == ("pending", {"gpu": "at-max-size", "web": "does-not-fit"})
    assert (served["to"], verdicts(served)) == ("gpu", {"gpu": None, "web": "does-not-fit"})
    assert sum(each["nodes"] for each in stuck["nodes"]) == 4


def test_a_pod_is_told_whom_it_should_preempt(ask):
    objects = [node("n"), pod("low-1", "n", cpu=3), pod("high-1", cpu=3, priority=1000)]

    answer = ask(objects, "explain", "pod/default/high-1")

    assert answer["preemption"] == {"node": "n", "victims": ["default/low-1"]}


@pytest.mark.parametrize(
    ("subject", "said"),
    [
        ("node/full", "That holds up a saving of 0.204 an hour"),
        ("Node/idle", "Node idle of web goes: it is empty"),
        ("pod/default/cart-1", "moves from light to full"),
        ("pod/default/shop-1", "is on full."),
        ("pod/default/train-2", "gpu: grows for it"),
        ("po/default/giant-1", "buys no node: no group can take it."),
    ],
)
def test_each_fate_reads_as_text(cli, save, subject, said):
    out = cli("explain", subject, "-f", save(*busy_cluster())).out

    assert said in out.replace("at most ", "")
    assert "Planned afresh" in out


@pytest.mark.parametrize(
    ("subject", "said"),
    [
        ("node/ligth", "Did you mean node/light?"),
        ("pod/shop/cart-1", "Did you mean pod/default/cart-1?"),
        ("deployment/cart", "Write pod/NAMESPACE/NAME, node/NAME, "),
    ],
)
def test_an_unknown_subject_gets_a_suggestion(cli, save, subject, said):
    assert said in cli("explain", subject, "-f", save(*busy_cluster())).refusal
