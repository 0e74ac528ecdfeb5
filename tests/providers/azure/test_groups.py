"""Discovery, refusals and instances."""

import json

import pytest
from werkzeug import Response

from nodegroups import (
    BadConfiguration,
    InstanceState,
    LaunchFailure,
    Membership,
    NodeIdentity,
    NodesSpec,
)
from tests.providers.azure.scene import states


def bounds(azure, *discovery, nodes=()):
    azure.connect(discovery=discovery, nodes=[NodesSpec.parse(spec) for spec in nodes]).refresh()
    return {group.id: (group.min_size, group.max_size) for group in azure.provider.node_groups()}


def tags(**values):
    return {"tags": {"min": None, "max": None, **values}}


def condition(provisioning, *codes):
    statuses = [{"code": code} for code in codes]
    return {"properties": {"provisioningState": provisioning, "instanceView": {"statuses": statuses}}}


@pytest.mark.parametrize(
    ("discovery", "nodes", "found"),
    [
        pytest.param(
            ["label:env=prod,min=1,max=9"], [], {"web": (1, 9), "db": (2, 4)}, id="tags beat the spec"
        ),
        pytest.param(["label:env=prod"], [], {"db": (2, 4)}, id="a set with no bounds is skipped"),
        pytest.param(["label:env=Prod,min=1,max=9"], [], {}, id="values match exactly"),
        pytest.param(
            ["label:env=prod,min=1,max=9", "label:tier=front,min=0,max=7"],
            [],
            {"web": (1, 7)},
            id="repeated specs narrow the sets and the bounds",
        ),
        pytest.param(["label:env=prod"], ["0:3:DB"], {"DB": (0, 3)}, id="a name wins, in any case"),
    ],
)
def test_which_sets_are_managed(azure, discovery, nodes, found):
    azure.add("web", tags(env="prod", tier="front"))
    azure.add("db", tags(env="prod", min="2", max="4"))

    assert bounds(azure, *discovery, nodes=nodes) == found


@pytest.mark.parametrize(
    ("discovery", "nodes", "words"),
    [
        ([], [], "No scale set is selected"),
        (["asg:tag=x"], [], "label:"),
        (["label:env"], [], "key=value"),
        (["label:min=1,max=2"], [], "needs tags"),
        (["label:env=prod,max=many"], [], "whole number"),
        (["label:env=prod,min=3,max=2"], [], "min above max"),
        ([], ["0:3:pool/Standard_D4s_v5"], "VirtualMachines"),
        ([], ["0:3:web", "0:4:WEB"], "twice"),
    ],
)
def test_a_bad_selection_is_explained(azure, discovery, nodes, words):
    with pytest.raises(BadConfiguration, match=words):
        bounds(azure, *discovery, nodes=nodes)


def test_a_named_set_that_does_not_exist_is_a_warning(azure):
    azure.add("web")

    assert bounds(azure, nodes=["0:3:web", "0:3:wbe"]) == {"web": (0, 3)}
    assert "wbe: resource group Mock-Nodes has no such scale set" in azure.provider.warnings()[0]


@pytest.mark.parametrize(
    ("patch", "env", "words"),
    [
        ({"properties": {"overprovision": True}}, {}, "Set overprovision to false"),
        (
            {"properties": {"orchestrationMode": "Flexible"}},
            {"AZURE_ENABLE_VMSS_FLEX": "0"},
            "enableVmssFlex",
        ),
        (
            {"sku": None, "properties": {"orchestrationMode": "Flexible", "virtualMachineProfile": None}},
            {},
            "no scaling profile",
        ),
        ({"tags": {"max": "ten"}}, {}, "its tag max is 'ten'"),
        ({"tags": {"min": "11"}}, {}, "min 11 but max 10"),
    ],
)
def test_a_set_that_cannot_be_driven_is_skipped_alone(azure, patch, env, words):
    azure.add("odd", patch)
    azure.start(env=env)

    assert [group.id for group in azure.provider.node_groups()] == ["web"]
    assert words in azure.provider.warnings()[0]


@pytest.mark.parametrize(
    ("patch", "words", "maximum"),
    [
        ({"properties": {"singlePlacementGroup": True}}, "singlePlacementGroup limits it to 100", 100),
        ({"properties": {"spotRestorePolicy": {"enabled": True}}}, "Spot restore", 300),
        (
            {"properties": {"resiliencyPolicy": {"automaticZoneRebalancingPolicy": {"enabled": True}}}},
            "undrained",
            300,
        ),
        ({"etag": None}, "no ETag", 300),
    ],
)
def test_a_hazard_is_a_warning_on_a_group_that_still_grows(azure, patch, words, maximum):
    web = azure.start(patch, max_size=300)
    web.increase_size(1)

    assert words in web.status().warnings[0]
    assert (web.max_size, azure.target("web")) == (maximum, 1)


def test_a_set_that_is_being_deleted_takes_no_write(azure):
    status = azure.start({"properties": {"provisioningState": "Deleting"}}).status()

    assert status.cannot_grow == status.cannot_shrink == "it is being deleted"


def test_a_node_matches_in_any_letter_case_or_by_name(either):
    web = either.start(size=1)
    (machine,) = either.machines("web")
    nodes = [
        NodeIdentity(name="x", provider_id=machine.provider_id.upper()),
        NodeIdentity(name=machine.node_name),
    ]

    assert [either.provider.instance_for_node(node) for node in nodes] == [Membership("web", machine.id)] * 2
    assert [(i.provider_id, i.created) for i in web.instances()] == [
        (machine.provider_id, either.clock.now())
    ]


@pytest.mark.parametrize(
    ("patch", "failure"),
    [
        (condition("Failed", "ProvisioningState/failed/AllocationFailed"), LaunchFailure.OUT_OF_CAPACITY),
        (condition("Failed", "ProvisioningState/failed/QuotaExceeded"), LaunchFailure.OVER_QUOTA),
        (condition("Failed", "PowerState/stopped"), LaunchFailure.OTHER),
        (condition("Failed", "ProvisioningState/failed/VMExtensionError", "PowerState/running"), None),
        (condition("Failed", "PowerState/starting"), None),
        ({"properties": {"provisioningState": "Failed", "instanceView": None}}, None),
    ],
)
def test_failed_is_a_launch_error_only_for_a_machine_that_is_not_up(either, patch, failure):
    either.add(size=1)
    either.amend(*either.ids(), patch)
    either.connect().refresh()

    (instance,) = either.found("web").instances()
    assert (instance.error and instance.error.kind) == failure
    assert instance.state is (InstanceState.CREATING if failure else InstanceState.RUNNING)


def test_a_machine_that_once_ran_is_never_a_failed_launch(azure):
    web = azure.start(size=1)
    azure.amend(*azure.ids(), condition("Failed", "PowerState/deallocated"))

    azure.tick(300)

    assert [(i.state, i.error) for i in web.instances()] == [(InstanceState.RUNNING, None)]


@pytest.mark.parametrize("provisioning", ["Updating", None])
def test_an_update_keeps_the_last_state(azure, provisioning):
    web = azure.start(size=1, boot_time=600)
    web.increase_size(1)
    azure.tick()
    for machine in azure.ids():
        azure.amend(machine, {"properties": {"provisioningState": provisioning}})

    azure.tick()

    assert states(web) == [InstanceState.RUNNING, InstanceState.CREATING]


def test_a_member_with_no_id_is_left_out(azure):
    azure.add(size=2)
    nameless, named = azure.ids()
    azure.amend(nameless, {"id": ""})
    azure.connect().refresh()

    assert [instance.id for instance in azure.found("web").instances()] == [named]


def test_nulls_and_azures_seven_digit_times_are_read(azure):
    azure.add(size=1)
    azure.amend("web_1", {"properties": {"timeCreated": "2026-01-01T00:00:01.5000000+00:00"}})

    def with_nulls(usual):
        page = usual().get_json()
        page["value"][0]["zones"] = page["value"][0]["tags"]["owner"] = None
        return Response(json.dumps(page), content_type="application/json")

    azure.once("GET", "/virtualMachineScaleSets", with_nulls)
    azure.connect().refresh()

    assert [instance.created for instance in azure.found("web").instances()] == [azure.clock.now() + 1.5]
