import threading
from fractions import Fraction

import pytest

from nodegroups import (
    CloudError,
    Conflict,
    Deletion,
    Denied,
    GroupOptions,
    InstanceState,
    LaunchFailure,
    NodeIdentity,
    NodeTemplate,
    OutcomeUnknown,
    OutOfCapacity,
    Refused,
    Taint,
    open_provider,
)
from nodegroups.grpc._convert import template_from_wire, template_to_wire
from nodegroups.grpc._wire import pb
from tests.control.devices import partitions
from tests.grpc.peers import STAND_IN, Stranger, encode, fail


@pytest.fixture
def stranger(stack):
    stranger = Stranger()
    stack.callback(stranger.close)
    return stranger


@pytest.fixture
def connect(stranger, stack, tmp_path, clock):
    def connect(timeout="30s"):
        config = tmp_path / "grpc.yaml"
        config.write_text(f"address: {stranger.address}\ngrpc_timeout: {timeout}\n")
        provider = open_provider("externalgrpc", cloud_config=config, env={}, clock=clock)
        stack.callback(provider.close)
        return provider

    return connect


@pytest.fixture
def web(connect):
    return lambda **settings: connect(**settings).node_groups()[0]


def kubernetes_node(cpu):
    amounts = [(n, encode((1, "cpu"), (2, encode((1, text))))) for n, text in ((1, "8"), (2, cpu))]
    labels = {"kubernetes.io/hostname": "x", "topology.kubernetes.io/zone": "attic"}
    return encode(
        (1, encode((1, "x"), (5, "a uid"), *((11, encode((1, k), (2, v))) for k, v in labels.items()))),
        (2, encode((5, encode((1, "team"), (2, "ml"), (3, "NoExecute"))))),
        (3, encode(*amounts)),
    )


def test_a_server_with_only_the_required_calls_is_enough(connect):
    provider = connect()

    (group,) = provider.node_groups()
    assert (group.id, group.max_size, group.target_size(), provider.gpu_label) == ("web", 5, 2, "rack/gpu")
    assert [(i.provider_id, i.state) for i in group.instances()] == [
        ("rack://1", InstanceState.RUNNING),
        ("rack://2", InstanceState.RUNNING),
    ]
    assert (group.template_node_info(), group.status().warnings) == (None, ())
    assert group.options(GroupOptions(max_node_provision_time=7)).max_node_provision_time == 7


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param([(1, kubernetes_node("7500m"))], id="an old server"),
        pytest.param([(2, kubernetes_node("7500m"))], id="a new server"),
        pytest.param([(1, kubernetes_node("1")), (2, kubernetes_node("7500m"))], id="the new field wins"),
    ],
)
def test_the_template_is_read_from_a_kubernetes_node(stranger, web, fields):
    stranger.answers["NodeGroupTemplateNodeInfo"] = encode(*fields)

    template = web().template_node_info()

    assert (template.capacity["cpu"], template.allocatable["cpu"]) == (8, Fraction(15, 2))
    assert (template.labels, template.zones) == ({"topology.kubernetes.io/zone": "attic"}, ("attic",))
    assert template.taints == (Taint("team", "ml", "NoExecute"),)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(encode((2, kubernetes_node("lots"))), "'lots' is not a quantity"), (fail("UNKNOWN"), "says no")],
    ids=["a bad quantity", "an error"],
)
def test_a_broken_template_is_a_warning_and_the_group_still_scales(stranger, web, answer, cause):
    stranger.answers["NodeGroupTemplateNodeInfo"] = answer
    group = web()

    group.increase_size(1)

    assert cause in group.status().warnings[0]
    assert stranger.target == 3


@pytest.mark.parametrize(
    "times",
    [
        pytest.param([(3, encode((1, 90 * 10**9)))], id="an old server"),
        pytest.param([(8, encode((1, 90)))], id="a new server"),
        pytest.param([(3, encode((1, 1))), (8, encode((1, 90)))], id="the new field wins"),
    ],
)
def test_a_time_that_the_server_leaves_out_keeps_its_default(stranger, web, times):
    stranger.answers["NodeGroupGetOptions"] = encode((1, encode(*times)))

    options = web().options(GroupOptions(max_node_provision_time=77))

    assert (options.scale_down_unneeded_time, options.max_node_provision_time) == (90, 77)


def test_echoed_defaults_are_told_from_overrides_that_happen_to_equal_them(stranger, web):
    def answer(request, _):
        request.defaults.scale_down_utilization_threshold = 0.5
        request.defaults.ignore_daemonsets_utilization = False
        return pb.OptionsReply(options=request.defaults)

    stranger.answers["NodeGroupGetOptions"] = answer
    kept = {"scale_down_gpu_utilization_threshold": 0.1, "scale_down_unneeded_time": 5}
    ours = GroupOptions(scale_down_utilization_threshold=0.9, ignore_daemonsets_utilization=True, **kept)

    assert web().options(ours) == GroupOptions(**kept)


@pytest.mark.parametrize(
    ("state", "code", "error_class", "kind"),
    [
        pytest.param(2, "STOCKOUT", 1, LaunchFailure.OUT_OF_CAPACITY, id="out of resources"),
        pytest.param(2, "QUOTA_EXCEEDED", 1, LaunchFailure.OVER_QUOTA, id="a quota"),
        pytest.param(2, "BAD_IMAGE", 99, LaunchFailure.OTHER, id="another cause"),
        pytest.param(2, "", 1, None, id="an error without a code is none"),
        pytest.param(1, "DISK_FULL", 99, None, id="a running machine has not failed to launch"),
    ],
)
def test_failed_launches_are_classified(stranger, web, state, code, error_class, kind):
    status = encode((1, state), (2, encode((1, code), (3, error_class))))
    stranger.answers["NodeGroupNodes"] = encode((1, encode((1, "rack://1"), (2, status))))

    (instance,) = web().instances()

    assert (instance.error and instance.error.kind) == kind


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("RESOURCE_EXHAUSTED", OutOfCapacity),
        ("PERMISSION_DENIED", Denied),
        ("UNAUTHENTICATED", Denied),
        ("INVALID_ARGUMENT", Refused),
        ("ABORTED", Conflict),
        ("UNKNOWN", CloudError),
        ("UNAVAILABLE", OutcomeUnknown),
        ("INTERNAL", OutcomeUnknown),
    ],
)
def test_a_failed_increase_is_classified_by_its_status(stranger, web, code, error):
    stranger.answers["NodeGroupIncreaseSize"] = fail(code)

    with pytest.raises(CloudError, match="the stranger says no") as raised:
        web().increase_size(1)

    assert type(raised.value) is error


def test_an_increase_that_landed_despite_a_plain_error_succeeds(stranger, web):
    stranger.answers["NodeGroupIncreaseSize"] = lambda *call: (
        stranger.resize(*call) and fail("UNKNOWN")(*call)
    )

    web().increase_size(1, expected=2)

    assert stranger.target == 3


def test_a_plain_error_leaves_a_deletion_in_doubt(stranger, web):
    stranger.answers["NodeGroupDeleteNodes"] = fail("UNKNOWN")

    assert isinstance(web().delete_nodes(["rack://1"])["rack://1"], OutcomeUnknown)


def test_a_write_that_times_out_has_an_unknown_outcome_and_is_sent_once(stranger, web, stack):
    released = threading.Event()
    stack.callback(released.set)
    stranger.answers["NodeGroupIncreaseSize"] = lambda *call: released.wait() and stranger.resize(*call)
    group = web(timeout="1s")

    with pytest.raises(OutcomeUnknown, match="raise grpc_timeout"):
        group.increase_size(1, expected=2)
    with pytest.raises(OutcomeUnknown):
        group.increase_size(1, expected=2)

    assert len(stranger.requests["NodeGroupIncreaseSize"]) == 1


def test_a_withdrawal_is_sent_as_a_negative_delta(stranger, web):
    stranger.target = 4

    web().decrease_target_size(2)

    assert stranger.target == 2


def test_a_deletion_carries_the_node_or_else_a_stand_in(stranger, connect):
    provider = connect()
    provider.instance_for_node(NodeIdentity(name="one", provider_id="rack://1", labels={"shelf": "7"}))
    provider.refresh()

    provider.node_groups()[0].delete_nodes(["rack://1", "rack://2"])

    (request,) = stranger.requests["NodeGroupDeleteNodes"]
    assert list(request.nodes) == [
        pb.NodeRef(name="one", provider_id="rack://1", labels={"shelf": "7"}),
        pb.NodeRef(name="rack://2", provider_id="rack://2", annotations={STAND_IN: "unregistered"}),
    ]


def test_machines_without_a_node_are_kept_while_the_server_claims_a_node_without_a_machine(
    stranger, connect, clock
):
    stranger.answers["NodeGroupForNode"] = pb.NodeOwner(group={"id": "web"})
    provider = connect()
    provider.instance_for_node(NodeIdentity(name="one", provider_id="rack://1"))
    provider.instance_for_node(NodeIdentity(name="two", provider_id="RACK:///2"))
    provider.refresh()
    (group,) = provider.node_groups()

    outcomes = group.delete_nodes(["rack://1", "rack://2"])

    assert outcomes["rack://1"] is Deletion.ACCEPTED
    assert isinstance(outcomes["rack://2"], Refused)
    assert "claims node two" in group.status().warnings[0]
    clock.sleep(120)  # in which that node is no longer seen
    provider.refresh()
    assert group.delete_nodes(["rack://2"]) == {"rack://2": Deletion.ACCEPTED}


def test_the_server_is_not_asked_about_an_unmanaged_node_at_every_refresh(stranger, connect):
    provider = connect()

    for _ in range(3):
        provider.instance_for_node(NodeIdentity(name="control-plane", provider_id="elsewhere://1"))
        provider.refresh()

    assert len(stranger.requests["NodeGroupForNode"]) == 1


def test_an_all_or_nothing_group_takes_no_partial_change(stranger, web):
    stranger.answers["NodeGroupGetOptions"] = encode((1, encode((6, 1))))
    group = web()

    with pytest.raises(Refused, match="zeroOrMaxNodeScaling"):
        group.increase_size(1)
    with pytest.raises(Refused, match="zeroOrMaxNodeScaling"):
        group.delete_nodes(["rack://1"])
    group.increase_size(3)

    assert "zeroOrMaxNodeScaling" in group.status().cannot_shrink
    assert stranger.target == 5


def test_a_group_with_impossible_bounds_is_skipped_alone(stranger, connect):
    stranger.answers["NodeGroups"].groups.add(id="odd", min_size=3, max_size=1)

    provider = connect()

    assert [group.id for group in provider.node_groups()] == ["web"]
    assert "bounds 3..1" in provider.warnings()[0]


def test_groups_stay_listed_with_unknown_sizes_while_the_server_is_down(stranger, connect):
    provider = connect()
    stranger.close()

    with pytest.raises(CloudError, match=stranger.address):
        provider.refresh()
    with pytest.raises(CloudError):
        provider.node_groups()[0].target_size()


def annotated_template(key, value):
    return encode((2, kubernetes_node("8") + encode((1, encode((12, encode((1, key), (2, value))))))))


def test_any_server_can_declare_devices_by_an_annotation(stranger, web):
    stranger.answers["NodeGroupTemplateNodeInfo"] = annotated_template(
        "nodegroups/devices", "driver=a.io count=3"
    )

    assert [(pool.driver, len(pool.devices)) for pool in web().template_node_info().devices] == [("a.io", 3)]


def test_partitions_cross_the_wire():
    template = NodeTemplate(capacity={"cpu": 4}, devices=partitions("a"))

    assert template_from_wire(template_to_wire(template, "web")).devices == template.devices


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("nodegroups/devices", "3", "must start with the driver"),
        ("nodegroups/device-pools", "[", "is not a JSON list"),
        ("nodegroups/device-pools", '[{"driver": 3}]', "its devices cannot be read"),
    ],
)
def test_devices_that_cannot_be_read_are_a_warning(stranger, web, key, value, cause):
    stranger.answers["NodeGroupTemplateNodeInfo"] = annotated_template(key, value)

    assert cause in web().status().warnings[0]
