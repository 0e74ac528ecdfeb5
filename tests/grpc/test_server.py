import logging
import threading
from dataclasses import replace

import grpc
import pytest

from nodegroups import DriverProvider, LaunchError, LaunchFailure, NodeTemplate, Throttled
from nodegroups.grpc import Server
from nodegroups.grpc._wire import pb
from nodegroups.testing import Fault, GroupSpec, MemoryCloud
from nodegroups.testing._memory import GPU_LABEL, MemoryDriver
from tests.grpc.peers import Caller, encode, node, stand_in

CREATING = 2


class Driver(MemoryDriver):
    """Shows each group with `group_changes` and each machine with `machine_changes`."""

    def __init__(self, cloud):
        super().__init__(cloud)
        self.group_changes, self.machine_changes = {}, {}

    def _state(self, group_id):
        state = super()._state(group_id)
        instances = [replace(i, **self.machine_changes) for i in state.instances]
        return replace(state, instances=instances, **self.group_changes)


class CaseBlindProvider(DriverProvider):
    def match_key(self, provider_id):
        return provider_id.lower()


@pytest.fixture
def cloud(clock):
    cloud = MemoryCloud(clock)
    cloud.add_group(GroupSpec("web", size=2))
    return cloud


@pytest.fixture
def driver(cloud):
    return Driver(cloud)


@pytest.fixture
def provider(driver, clock):
    return CaseBlindProvider(driver, clock, gpu_label=GPU_LABEL)


@pytest.fixture
def server(provider, clock, stack):
    return stack.enter_context(Server(provider, "127.0.0.1:0", clock=clock))


@pytest.fixture
def call(server, stack):
    return Caller(stack.enter_context(grpc.insecure_channel(server.address)))


@pytest.fixture
def stall(driver, server, stack):
    """Makes a method of the driver wait for the event that it returns."""

    def stall(method):
        released, real = threading.Event(), getattr(driver, method)
        setattr(driver, method, lambda *args: released.wait() and real(*args))
        stack.callback(released.set)
        return released

    return stall


def names(cloud):
    return [machine.node_name for machine in cloud.machines("web")]


def run_out_of_capacity(cloud, call, requests):
    cloud.inject(Fault.OUT_OF_CAPACITY)
    call("NodeGroupIncreaseSize", id="web", delta=requests)
    return [i for i in call.instances() if i.status.error.code]


def test_groups_are_listed_even_before_the_first_refresh(call):
    assert call.raw("NodeGroups", b"") == encode((1, encode((1, "web"), (3, 10), (4, "web (0:10)"))))


def test_a_node_of_no_group_gets_an_empty_id(call):
    assert call("NodeGroupForNode", node=node("web-1")).group.id == "web"
    assert call("NodeGroupForNode", node=node("control-plane")).group.id == ""


def test_gpu_types_come_from_the_templates(cloud, call):
    cloud.add_group(GroupSpec("ml", gpus=1))

    assert call("GPULabel").label == GPU_LABEL
    assert list(call("GetAvailableGPUTypes").types) == ["generic"]


def test_cleanup_leaves_the_server_ready_for_the_next_caller(call):
    call("Cleanup")

    assert len(call.instances()) == 2


@pytest.mark.parametrize(
    ("name", "subject"),
    [("PricingNodePrice", encode((2, "web-1"))), ("NodeGroupTemplateNodeInfo", "web")],
)
def test_what_the_provider_cannot_tell_is_unimplemented(driver, call, name, subject):
    driver.group_changes = {"template": None}

    with pytest.raises(grpc.RpcError) as raised:
        call.raw(name, encode((1, subject)))

    assert raised.value.code() is grpc.StatusCode.UNIMPLEMENTED


def test_the_template_is_a_ready_node_in_the_old_field_and_the_new(driver, call):
    template = NodeTemplate(capacity={"cpu": 4}, zones=["b", "c"], static_pods=[{"cpu": "100m"}])
    driver.group_changes = {"template": template}

    reply = call("NodeGroupTemplateNodeInfo", id="web")

    assert reply.old_node == reply.node
    assert {k: v.text for k, v in reply.node.status.allocatable.items()} == {"cpu": "3900m", "pods": "109"}
    assert reply.node.metadata.labels["topology.kubernetes.io/zone"] == "b"
    assert [(c.type, c.status) for c in reply.node.status.conditions] == [("Ready", "True")]


@pytest.mark.parametrize(
    "times",
    [
        pytest.param([(8, encode((1, 7))), (9, encode((1, 8))), (10, encode((1, 9)))], id="a new caller"),
        pytest.param([(n, encode((1, (n + 4) * 10**9))) for n in (3, 4, 5)], id="an old caller"),
    ],
)
def test_an_override_is_sent_with_the_callers_other_defaults_in_both_forms(driver, call, times):
    driver.group_changes = {"options": {"scale_down_unready_time": 1.5}}
    request = encode((1, "web"), (2, encode((1, 0.25), (2, 0.75), (7, 1), *times)))

    old = [(3, encode((1, 7 * 10**9))), (4, encode((1, 15 * 10**8))), (5, encode((1, 9 * 10**9)))]
    new = [(8, encode((1, 7))), (9, encode((1, 1), (2, 5 * 10**8))), (10, encode((1, 9)))]
    assert call.raw("NodeGroupGetOptions", request) == encode(
        (1, encode((1, 0.25), (2, 0.75), *old, (7, 1), *new))
    )


def test_a_group_without_overrides_sends_no_options(call):
    defaults = pb.Options(scale_down_utilization_threshold=0.3, scale_down_unneeded_time={"seconds": 5})

    assert not call("NodeGroupGetOptions", id="web", defaults=defaults).HasField("options")


@pytest.mark.parametrize(
    ("name", "group", "delta", "cause"),
    [
        ("NodeGroupIncreaseSize", "web", 0, "positive delta"),
        ("NodeGroupIncreaseSize", "web", -1, "positive delta"),
        ("NodeGroupIncreaseSize", "web", 9, "maximum is 10"),
        ("NodeGroupIncreaseSize", "nowhere", 1, "no group 'nowhere'"),
        ("NodeGroupDecreaseTargetSize", "web", 1, "negative delta"),
        ("NodeGroupDecreaseTargetSize", "web", -1, "would remove one"),
    ],
)
def test_a_wrong_resize_is_refused(cloud, call, name, group, delta, cause):
    code, words = call.failure(name, id=group, delta=delta)

    assert (code, cloud.target("web")) == ("FAILED_PRECONDITION", 2)
    assert cause in words


def test_a_negative_delta_withdraws_open_requests(cloud, call):
    run_out_of_capacity(cloud, call, 3)

    call.raw("NodeGroupDecreaseTargetSize", encode((1, -2), (2, "web")))

    assert (cloud.target("web"), cloud.unnamed_victims) == (3, [])


def test_an_increase_from_a_size_that_has_changed_since_it_was_read_is_a_conflict(cloud, call):
    call("NodeGroupTargetSize", id="web")
    cloud.set_target("web", 5)
    call("Refresh")

    assert call.failure("NodeGroupIncreaseSize", id="web", delta=1)[0] == "ABORTED"
    assert cloud.target("web") == 5


def test_acknowledged_writes_add_up_without_a_read_between_them(cloud, call):
    call("NodeGroupTargetSize", id="web")
    call("NodeGroupIncreaseSize", id="web", delta=1)
    call("NodeGroupIncreaseSize", id="web", delta=1)
    call("NodeGroupDeleteNodes", id="web", nodes=[node("web-1")])
    call("NodeGroupIncreaseSize", id="web", delta=2)

    assert cloud.target("web") == 5


def test_repeating_an_increase_that_timed_out_buys_once(cloud, call, stall):
    call("NodeGroupTargetSize", id="web")
    released = stall("grow")
    assert call.failure("NodeGroupIncreaseSize", id="web", delta=2, timeout=0.2)[0] == "DEADLINE_EXCEEDED"
    call("NodeGroupTargetSize", id="web")
    released.set()

    call("NodeGroupIncreaseSize", id="web", delta=2)

    assert cloud.target("web") == 4


def test_a_deletion_that_waited_out_its_callers_patience_is_never_sent(cloud, server, call, stall):
    call("Refresh")
    released = stall("grow")
    call.failure("NodeGroupIncreaseSize", id="web", delta=1, timeout=0.2)
    call.failure("NodeGroupDeleteNodes", id="web", nodes=[node("web-1")], timeout=0.2)
    released.set()
    server.close()

    assert "web-1" in names(cloud)


def test_a_slow_cloud_is_answered_for_from_its_last_reading_but_not_for_ever(call, stall, clock):
    call("Refresh")
    stall("read_all")

    call("Refresh", timeout=1)
    assert call("NodeGroupTargetSize", id="web").size == 2
    clock.sleep(180)
    assert call.failure("Refresh", timeout=0.2)[0] in ("UNAVAILABLE", "DEADLINE_EXCEEDED")


def test_deleting_a_node_twice_costs_one_machine(cloud, call):
    for _ in range(2):
        call.raw(
            "NodeGroupDeleteNodes", encode((1, encode((1, "memory:///web-2"), (2, "web-2"))), (2, "web"))
        )
        call("Refresh")

    assert (names(cloud), cloud.target("web")) == (["web-1"], 1)


def test_a_node_of_another_group_spoils_the_whole_deletion(cloud, call):
    cloud.add_group(GroupSpec("batch", size=1))

    _, words = call.failure("NodeGroupDeleteNodes", id="web", nodes=[node("web-1"), node("batch-3")])

    assert "belongs to batch" in words
    assert (cloud.target("web"), cloud.target("batch")) == (2, 1)


def test_a_deletion_that_partly_failed_does_not_claim_that_nothing_changed(driver, call):
    real = driver.delete
    driver.delete = lambda group, doomed: real(group, doomed[:1]) | {doomed[1].id: Throttled("slow down")}

    assert (
        call.failure("NodeGroupDeleteNodes", id="web", nodes=[node("web-1"), node("web-2")])[0] == "UNKNOWN"
    )


def test_an_instance_is_listed_as_its_node_spells_the_provider_id(call):
    call("NodeGroupForNode", node=node("web-1", "memory:///WEB-1"))

    assert [i.id for i in call.instances()] == ["memory:///WEB-1", "memory:///web-2"]


def test_a_machine_without_a_provider_id_is_listed_and_can_be_deleted(cloud, driver, call):
    driver.machine_changes = {"provider_id": None}
    first, _ = call.instances()
    assert call("NodeGroupForNode", node=stand_in(first.id)).group.id == "web"

    call("NodeGroupDeleteNodes", id="web", nodes=[stand_in(first.id)])

    assert names(cloud) == ["web-2"]


def test_a_machine_that_has_since_become_a_node_is_not_deleted_as_unregistered(cloud, driver, call):
    driver.machine_changes = {"provider_id": None}
    first, _ = call.instances()
    driver.machine_changes = {}
    call("Refresh")
    call("NodeGroupForNode", node=node("web-1"))

    assert "must be drained" in call.failure("NodeGroupDeleteNodes", id="web", nodes=[stand_in(first.id)])[1]
    assert names(cloud) == ["web-1", "web-2"]


def test_a_node_without_a_provider_id_does_not_look_unregistered_until_it_is_gone(cloud, driver, call, clock):
    cloud.remove("web", "web-2")
    driver.machine_changes = {"provider_id": None, "node_name": "rack-7"}
    assert call("NodeGroupForNode", node=node("rack-7", "")).group.id == "web"

    assert call.instances() == []
    clock.sleep(600)
    assert len(call.instances()) == 1


def test_a_failed_launch_shows_its_error_unless_it_is_a_node(driver, call):
    driver.machine_changes = {"error": LaunchError(LaunchFailure.OTHER, "", "bad image")}
    call("NodeGroupForNode", node=node("web-1"))

    healthy = encode((1, "memory:///web-1"), (2, encode((1, 1))))
    error = encode((1, "other"), (2, "bad image"), (3, 99))
    failed = encode((1, "memory:///web-2"), (2, encode((1, CREATING), (2, error))))
    assert call.raw("NodeGroupNodes", encode((1, "web"))) == encode((1, healthy), (1, failed))


def test_failing_requests_are_placeholders_whose_deletion_withdraws_each_once(cloud, call):
    placeholders = run_out_of_capacity(cloud, call, 3)
    assert [(p.status.state, p.status.error.error_class) for p in placeholders] == [(CREATING, 1)] * 3

    for _ in range(2):
        call("NodeGroupDeleteNodes", id="web", nodes=[stand_in(placeholders[0].id)])

    assert (cloud.target("web"), names(cloud)) == (4, ["web-1", "web-2"])
    assert call.instances()[2:] == placeholders[1:]


@pytest.mark.parametrize("refreshed", [True, False], ids=["as the server knows", "unknown to the server"])
def test_deleting_a_placeholder_that_got_its_machine_costs_no_machine(cloud, call, refreshed):
    (placeholder,) = run_out_of_capacity(cloud, call, 1)
    cloud.clear(Fault.OUT_OF_CAPACITY)

    if refreshed:
        call("Refresh")
        call("NodeGroupDeleteNodes", id="web", nodes=[stand_in(placeholder.id)])
    else:
        call.failure("NodeGroupDeleteNodes", id="web", nodes=[stand_in(placeholder.id)])

    assert (len(names(cloud)), cloud.unnamed_victims) == (3, [])


def test_placeholders_are_withdrawn_down_to_the_minimum(cloud, driver, call):
    placeholders = run_out_of_capacity(cloud, call, 3)
    driver.group_changes = {"min_size": 3}
    call("Refresh")

    call("NodeGroupDeleteNodes", id="web", nodes=[stand_in(p.id) for p in placeholders])

    assert cloud.target("web") == 3


def test_the_words_of_a_providers_crash_reach_neither_caller_nor_log(provider, call, caplog):
    secret = "hunter2"

    def crash(*_, **__):
        raise RuntimeError(f"POST /login?password={secret}")

    call("Refresh")
    provider.node_groups()[0].increase_size = crash

    assert call.failure("NodeGroupIncreaseSize", id="web", delta=1) == (
        "UNKNOWN",
        "the provider raised RuntimeError",
    )
    assert "in crash" in caplog.text
    assert secret not in caplog.text


def test_a_very_long_error_keeps_its_code(driver, call):
    def throttle(*_):
        raise Throttled("慢" * 20_000)

    driver.grow = throttle

    code, words = call.failure("NodeGroupIncreaseSize", id="web", delta=1)
    assert (code, words[:2]) == ("RESOURCE_EXHAUSTED", "慢慢")


def test_a_providers_warning_is_logged_once(cloud, call, caplog):
    cloud.inject(Fault.THROTTLED_READS, "web")

    with caplog.at_level(logging.WARNING):
        call("Refresh")
        call("Refresh")

    assert caplog.messages == ["skipping group web: too many reads"]
