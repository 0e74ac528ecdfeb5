import pytest

from autoscaler.live.logs import Log
from autoscaler.live.recorder import Event, Recorder, Subject
from nodegroups import Denied
from nodegroups.testing import Fault, VirtualClock
from tests.builders import config_map, group, node, pod, taint
from tests.live.scenes import LiveWorld, Store
from tests.planning.requests import request

STATUS = "cluster-autoscaler-status"
QUICK = {"scale_down_unneeded_time": 20, "max_node_provision_time": 30, "max_nodes_total": 5}


@pytest.mark.parametrize(
    ("things", "fault", "expected"),
    [
        pytest.param(
            [group(), pod("app")],
            None,
            {("app", "TriggeredScaleUp"), (STATUS, "ScaledUpGroup")},
            id="a scale-up",
        ),
        pytest.param(
            [group(), pod("app", cpu=64)], None, {("app", "NotTriggerScaleUp")}, id="a pod that fits nowhere"
        ),
        pytest.param(
            [node("idle")], None, {("idle", "ScaleDown"), (STATUS, "ScaleDownEmpty")}, id="an empty node"
        ),
        pytest.param(
            [node("light", pod("app")), node("heavy", pod(cpu=3))],
            None,
            {("light", "ScaleDown"), ("app", "ScaleDown"), (STATUS, "ScaleDown")},
            id="a drain",
        ),
        pytest.param(
            [node("left", pod(cpu=3), taints=[taint("ToBeDeletedByClusterAutoscaler", "1")])],
            None,
            {("left", "ClusterAutoscalerCleanup")},
            id="a leftover taint",
        ),
        pytest.param(
            [[node(f"n{i}", ready=False) for i in range(4)]],
            None,
            {(STATUS, "ClusterUnhealthy")},
            id="an outage",
        ),
        pytest.param(
            [[node(f"n{i}", pod(cpu=4)) for i in range(5)], pod("app")],
            None,
            {(STATUS, "MaxNodesTotalReached"), ("app", "NotTriggerScaleUp")},
            id="a full cluster",
        ),
        pytest.param(
            [group(size=0), pod("app")],
            Fault.THROTTLED_WRITES,
            {(STATUS, "FailedToScaleUpGroup"), ("app", "NotTriggerScaleUp")},
            id="a refused increase",
        ),
        pytest.param(
            [group(), pod("app")],
            Fault.NEVER_REGISTERS,
            {(STATUS, reason) for reason in ("ScaledUpGroup", "ScaleUpTimedOut", "DeleteUnregistered")}
            | {("app", "TriggeredScaleUp"), ("app", "NotTriggerScaleUp")},
            id="a machine that never registers",
        ),
    ],
)
def test_events_have_the_cluster_autoscalers_reasons(things, fault, expected):
    world = LiveWorld(*things, **QUICK)
    if fault:
        world.cloud.inject(fault)

    assert {(event.on, event.reason) for event in world.run(90).events()} == expected


@pytest.mark.parametrize(
    ("priorities", "reason"), [("[", "Invalid"), ("1: [a]", "NotMatchedGroup"), ("1: [c]", "NoGroupMatched")]
)
def test_bad_priorities_are_told_on_their_config_map(priorities, reason):
    name = "cluster-autoscaler-priority-expander"
    world = LiveWorld(
        group("a"), group("b"), pod(), config_map(name, priorities=priorities), expander=("priority",)
    )

    found = [(event.reason, event.type) for event in world.run(5).events() if event.on == name]

    assert found == [(f"PriorityConfigMap{reason}", "Warning")]


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        (2, [("CapacityIsProvisioning", "Normal"), ("CapacityIsProvisioned", "Normal")]),
        (99, [("CapacityIsNotFound", "Normal"), ("Expired", "Warning")]),
    ],
)
def test_a_request_is_told_how_it_stands(pods, expected):
    things = group(boot_time=10), request("r", pods, ValidUntilSeconds="30")
    world = LiveWorld(things, enable_provisioning_requests=True)

    events = [event for event in world.run(40).events() if event.on == "r"]

    assert [(event.reason, event.type) for event in events] == expected
    assert {event.involvedObject["apiVersion"] for event in events} == {"autoscaling.x-k8s.io/v1"}


def test_without_the_status_config_map_there_is_none_and_no_event_on_it():
    world = LiveWorld(group(), pod("app"), options={"write_status_configmap": False}).run(5)

    assert [event.on for event in world.events()] == ["app"]
    assert world.store.writes == 1


@pytest.mark.parametrize(("duplicates", "count"), [(False, 2), (True, 31)])
def test_a_standing_reason_is_one_event_whose_count_rises(duplicates, count):
    world = LiveWorld(group(), pod(cpu=64), options={"record_duplicated_events": duplicates})

    assert [event.count for event in world.run(315).events()] == [count]


def about(name, reason="NotTriggerScaleUp"):
    return Event(Subject("Pod", "default", name), reason, "a message")


def test_a_flood_of_pods_is_cut_short_and_keeps_no_other_event_waiting():
    store = Store()
    recorder = Recorder(store, Log(), VirtualClock().now, duplicates=False)

    taken = sum(recorder.record(about(f"pod-{i}"), bulk=True) for i in range(1500))
    recorder.record(about("evicted", "ScaleDown"))
    recorder.start()
    recorder.flush(30)

    assert (taken, len(store.objects), store.of_kind("events")[0]["reason"]) == (1000, 1001, "ScaleDown")


def test_a_missing_permission_is_named_once(capsys):
    store = Store()
    store.error = Denied("forbidden")
    recorder = Recorder(store, Log(), VirtualClock().now, duplicates=False)
    recorder.start()
    for name in "abc":
        recorder.record(about(name))
    recorder.flush(30)

    assert capsys.readouterr().err.count("allow create and patch on events") == 1
