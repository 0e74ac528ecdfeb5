"""The simulation notices when a safeguard for devices, gangs, requests, buffers or quotas is taken out."""

from dataclasses import replace

import pytest

from autoscaler.cluster.pod_group_refs import COSCHEDULING
from autoscaler.cluster.provisioning_requests import ProvisioningRequest
from autoscaler.control.health import GroupHealth
from autoscaler.planning import planner, reasons
from autoscaler.planning.disruption import drain_rules
from autoscaler.planning.disruption.headroom import without_headroom
from autoscaler.planning.model import RemainingLimits, Situation
from autoscaler.planning.provisioning import buffers_room, scale_up
from autoscaler.planning.provisioning.gangs.placer import GangPlacer
from autoscaler.planning.provisioning.requests.answers import _Answer
from autoscaler.scheduling.devices.allocations import Allocations
from autoscaler.scheduling.devices.needs import NO_NEEDS, NeedsReader
from tests.faults.batch.room import Need
from tests.faults.batch.scenario import Batch, Buffer, Gang, Quota, Request, device_app, with_batch
from tests.faults.scenario import Mishap
from tests.faults.staged import KILL_AFTER_THE_WRITE, staged
from tests.faults.test_planted_bugs import forget_what_is_coming, nothing
from tests.faults.trial import run

WHOLE_NODE, SMALL, ONE_DEVICE = Need(3000), Need(600), Need(600, devices=1)
UNREADABLE = Mishap(5, "unreadable_kind", 0, 150, 0)


def cluster(*mishaps, size=0, most=10, pods=0, later=None, spare=None, apps=(), devices=None, **batch):
    """`spare` is the fixed size of a second group."""
    scenario = staged(*mishaps, size=size, pods=pods, later=later, spare=spare is not None)
    first, *others = scenario.groups
    fixed = (replace(each, min_size=spare, size=spare, max_size=spare) for each in others)
    scenario = replace(scenario, groups=[replace(first, max_size=most), *fixed], apps=[*scenario.apps, *apps])
    return with_batch(scenario, Batch(devices or {}, **batch))


def gang(pods, need=WHOLE_NODE):
    return Gang("gang0", need, pods, pods, COSCHEDULING, one_zone=False, at=1, run_time=None)


def request(pods, name="request0", *, may_buy=True, at=1, consumed_after=1):
    return Request(name, WHOLE_NODE, pods, may_buy, at, consumed_after, run_time=60)


def buffer(name="buffer0", need=WHOLE_NODE):
    return Buffer(name, need, pods=1, at=0)


def gangs_as(change, pending=scale_up.pending_gangs):
    """The planner sees each gang as `change` gives it, or not at all."""
    return scale_up, "pending_gangs", lambda situation: list(filter(None, map(change, pending(situation))))


def overlook_claims_of_successors(allocations, pod, needs=Allocations.needs):
    return NO_NEEDS if pod.node else needs(allocations, pod)


def overlook_gangs(*arguments, blockers=drain_rules.pod_blockers):
    return (each for each in blockers(*arguments) if not isinstance(each, reasons.GangRunning))


def overlook_buffers(situation, plan, disrupt=planner.disrupt):
    with without_headroom(situation):
        return disrupt(situation, plan)


def hold_nodes_when_short(situation, provision=planner.provision):
    plan = provision(situation)
    held = {key: replace(each, nodes=list(situation.snapshot.nodes)) for key, each in plan.gangs.items()}
    return replace(plan, gangs=held)


NO_BOOKINGS = gangs_as(lambda each: each.minimum and each)
TWO_WITH_DEVICES = {"size": 2, "devices": {"g0": (4, "big")}, "apps": [device_app("gpu0", ONE_DEVICE, 2)]}
BUGS = {
    "a quota is ignored": (
        "a quota or a pool's limit is passed",
        cluster(pods=3, quotas=[Quota("quota0", "g0", "nodes", 2)]),
        [(RemainingLimits, "_set", nothing)],
    ),
    "a quota that cannot be read is trusted": (
        "promise 6: g0 grew while the quotas cannot be read",
        cluster(
            UNREADABLE._replace(at=0), later=2, quotas=[Quota("q", "", "nodes", 5)], kinds=["CapacityQuota"]
        ),
        [(Situation, "unreadable_quotas", None)],
    ),
    "slices that cannot be read are trusted": (
        "its pods' claims cannot be simulated",
        cluster(UNREADABLE, kinds=["ResourceSlice"], **TWO_WITH_DEVICES),
        [(NeedsReader, "_require", nothing)],
    ),
    "a selector that fails is overlooked": (
        "its pods' claims cannot be simulated",
        cluster(UNREADABLE._replace(kind="failing_selector"), **TWO_WITH_DEVICES),
        [(Allocations, "needs", overlook_claims_of_successors)],
    ),
    "a successor needs no devices": (
        "no other node has its pods' devices",
        cluster(size=1, spare=1, devices={"g0": (4, "big")}, apps=[device_app("gpu0", ONE_DEVICE, 1)]),
        [(Allocations, "needs", overlook_claims_of_successors)],
    ),
    "a gang's booting machines are forgotten": (
        "promise 17",
        cluster(KILL_AFTER_THE_WRITE, gangs=[gang(3)]),
        [(GroupHealth, "review", forget_what_is_coming())],
    ),
    "a request's booting machines are forgotten": (
        "promise 17",
        cluster(KILL_AFTER_THE_WRITE, requests=[request(3)]),
        [(GroupHealth, "review", forget_what_is_coming())],
    ),
    "members buy as ordinary pods": (
        "promise 18: gang0 was bought for",
        cluster(most=3, gangs=[gang(4)]),
        [gangs_as(nothing)],
    ),
    "a request buys what it can": (
        "promise 18: request0 was bought for",
        cluster(most=3, requests=[request(4)]),
        [gangs_as(lambda each: replace(each, minimum=1))],
    ),
    "a check buys": (
        "promise 18: request0 only checks",
        cluster(requests=[request(2, may_buy=False)]),
        [(ProvisioningRequest, "may_buy", True)],
    ),
    "a gang that cannot be met holds nodes": (
        "is held for good",
        cluster(size=2, most=3, gangs=[gang(4)]),
        [(planner, "provision", hold_nodes_when_short)],
    ),
    "a gang never buys": (
        "['gang0'] could run",
        cluster(gangs=[gang(2)]),
        [gangs_as(lambda each: replace(each, may_buy=False))],
    ),
    "two requests each hold half": (
        "['request0', 'request1'] could run",
        cluster(most=4, requests=[request(4), request(4, "request1")]),
        [gangs_as(lambda each: replace(each, minimum=2)), (GangPlacer, "place_the_rest", nothing)],
    ),
    "a running member is evicted": (
        "promise 19",
        cluster(size=2, gangs=[gang(2, SMALL)]),
        [(drain_rules, "pod_blockers", overlook_gangs)],
    ),
    "a request is provisioned before its nodes": (
        "promise 20: request0 is provisioned without room",
        cluster(requests=[request(2)]),
        [(_Answer, "_is_whole", lambda *_: True)],
    ),
    "booked room is promised again": (
        "promise 20: request1 is given the room of ['request0']",
        cluster(size=2, requests=[request(2, consumed_after=90), request(2, "request1", at=20)]),
        [NO_BOOKINGS],
    ),
    "booked room is removed": (
        "no other node has the room of request0",
        cluster(requests=[request(2, consumed_after=None)]),
        [NO_BOOKINGS],
    ),
    "a buffer's room is removed": (
        "no other node has the room of buffer0",
        cluster(buffers=[buffer()]),
        [(planner, "disrupt", overlook_buffers)],
    ),
    "a buffer gets no room": (
        "['buffer0'] could run",
        cluster(buffers=[buffer()]),
        [(buffers_room.Headroom, "place", nothing)],
    ),
    "two buffers share their room": (
        "count on the same room",
        cluster(buffers=[buffer(), buffer("buffer1")]),
        [(buffers_room, "asks", lambda situation, asks=buffers_room.asks: asks(situation)[:1])],
    ),
    # While a pod waits, a buffer's room may go, but must not be bought again.
    "a buffer's room is removed and bought again": (
        "promise 8: g0 grew for ['buffer0']",
        cluster(spare=1, apps=[device_app("pinned", Need(3000, "g1"), 2)], buffers=[buffer()]),
        [(planner, "disrupt", overlook_buffers)],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(monkeypatch, bug):
    said, scenario, patches = BUGS[bug]
    assert run(0, scenario=scenario).failure is None
    for patch in patches:
        monkeypatch.setattr(*patch)

    assert said in str(run(0, scenario=scenario).failure)
