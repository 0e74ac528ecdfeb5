"""The Azure adapter and its mock, judged by the SDK's schemas. With `-s`, it prints what it checked."""

import json
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from types import SimpleNamespace

import msgspec
import pytest
from azure.mgmt.compute import models
from werkzeug import Request, Response

from nodegroups import CapacityType
from nodegroups.testing import GroupSpec, VirtualClock
from nodegroups.testing.conformance import ProviderConformance
from providers.azure import _pattern_wire, _wire, plugin
from providers.azure.mock import AzureCloud
from providers.azure.mock._resources import set_path
from tests.providers.azure import patterns
from tests.providers.azure.scene import Azure
from tests.real import azure_sdk
from tests.real.schemas import Inspector, ListOf, Object, run_the_loop

pytestmark = pytest.mark.slow

VERSION = "api-version=2026-04-01"


@pytest.fixture(scope="module")
def tally():
    yield (inspector := Inspector(azure_sdk))
    print(f"\nazure-mgmt-compute {version('azure-mgmt-compute')}: {dict(inspector.counts)}")
    print(*sorted(inspector.operations))


@pytest.fixture
def inspector(tally):
    yield tally
    assert tally.take() == []


class TestUniform(ProviderConformance):
    @pytest.fixture
    def cloud(self, clock, inspector):
        return inspector.watch(AzureCloud(clock))


@pytest.mark.long
class TestFlexible(ProviderConformance):
    @pytest.fixture
    def cloud(self, clock, inspector):
        return inspector.watch(AzureCloud(clock, flexible=True))


@pytest.mark.parametrize("flexible", [False, True], ids=["uniform", "flexible"])
def test_the_loop_keeps_to_the_schemas(inspector, flexible):
    before = inspector.counts["replies"]

    run_the_loop(inspector.watch(AzureCloud(VirtualClock(), flexible=flexible)))

    assert inspector.counts["replies"] > before


def test_an_upgrade_a_standby_pool_and_a_forced_deletion_keep_to_the_schemas(inspector):
    with closing(inspector.watch(AzureCloud(VirtualClock(), flexible=True, aks=True))) as cloud:
        cloud.add_group(GroupSpec("web", size=1, spot=True, gpus=1))
        cloud.set_upgrade("web", "Completed")
        cloud.add_standby("web", "spare")
        context = replace(cloud.context(), env={"AZURE_ENABLE_FORCE_DELETE": "true"})
        with closing(plugin.create(context)) as provider:
            provider.refresh()
            provider.node_groups()[0].delete_nodes([cloud.machines("web")[0].id])

        assert cloud.target("web") == 0


@pytest.mark.parametrize("flexible", [False, True], ids=["uniform", "flexible"])
def test_drift_and_automatic_repairs_keep_to_the_schemas(inspector, flexible):
    with closing(inspector.watch(AzureCloud(VirtualClock(), flexible=flexible))) as cloud:
        cloud.add_group(GroupSpec("web", size=1))
        cloud.change_template("web")
        cloud.amend("web", {"properties": {"automaticRepairsPolicy": {"enabled": True}}})
        with closing(cloud.create_provider()) as provider:
            provider.refresh()
            (instance,) = provider.node_groups()[0].instances()

        assert all((instance.drift, instance.repaired_by))


@pytest.mark.parametrize("flexible", [False, True], ids=["uniform", "flexible"])
def test_the_copies_of_a_full_pattern_keep_to_the_schemas(inspector, flexible):
    with closing(inspector.watch(Azure(flexible=flexible))) as cloud:
        patterns.add_full_pattern(cloud)
        held = {
            "capacityReservationGroup": {"id": cloud.add_reservation("held", patterns.D8, "1", 3, used=1)}
        }
        cloud.amend("web", patterns.profile(capacityReservation=held))
        found = patterns.catalogue(cloud)

        for kind in CapacityType:
            cloud.provider.create_group(patterns.offering(found, kind=kind).origin)

        assert len(cloud.created_parts()) == 3


def unknown_fields(ours, theirs, path):
    """The fields that our struct decodes and none of these models has."""
    if isinstance(ours, msgspec.inspect.UnionType):
        ours = ours.types[0]
    ours = getattr(ours, "item_type", ours)
    theirs = [kind.item if isinstance(kind, ListOf) else kind for kind in theirs]
    for field in getattr(ours, "fields", ()):
        name = field.encode_name
        if kinds := [k.fields()[name].kind for k in theirs if isinstance(k, Object) and name in k.fields()]:
            yield from unknown_fields(field.type, kinds, f"{path}.{name}")
        else:
            yield f"{path}.{name}"


@pytest.mark.parametrize(
    ("struct", "names", "unknown"),
    [
        (
            _wire.ScaleSet,
            "VirtualMachineScaleSet",
            [".properties.virtualMachineProfile.osProfile.computerName"],
        ),
        (_wire.Machine, "VirtualMachine VirtualMachineScaleSetVM", []),
        (_wire.Upgrade, "RollingUpgradeStatusInfo", [".properties.runningStatus.message"]),
        (_wire.ResourceSku, "ResourceSku", []),
        (_pattern_wire.Model, "VirtualMachineScaleSet", []),
        (_pattern_wire.CapacityReservation, "CapacityReservation", []),
        (_pattern_wire.ReservationGroup, "CapacityReservationGroup", []),
    ],
)
def test_the_fields_that_we_decode_exist(struct, names, unknown):
    """Those in `unknown` belong to a struct that is shared with another model, and are not read from this."""
    theirs = [azure_sdk.kind_of(getattr(models, name)) for name in names.split()]

    assert list(unknown_fields(msgspec.inspect.type_info(struct), theirs, "")) == unknown


@pytest.mark.parametrize(
    ("line", "body", "status", "reply", "difference"),
    [
        (f"POST /remove?{VERSION}", None, 202, None, "there is no POST"),
        ("POST /delete", {"instanceIds": []}, 202, None, "requires api-version"),
        ("POST /delete?api-version=2019-01-01", {"instanceIds": []}, 202, None, "not a version"),
        (f"POST /delete?{VERSION}&force=true", {"instanceIds": []}, 202, None, "has no force"),
        (f"POST /delete?{VERSION}&forceDeletion=1", {"instanceIds": []}, 202, None, "not a boolean"),
        (f"POST /delete?{VERSION}", {}, 202, None, "requires instanceIds"),
        (f"POST /delete?{VERSION}", {"instanceIds": [1]}, 202, None, "1 is not str"),
        (f"POST /delete?{VERSION}", {"instanceIds": []}, 204, None, "does not expect HTTP 204"),
        (f"PATCH ?{VERSION}", {"sku": {"size": 1}}, 200, {"location": "x"}, "Sku has no size"),
        (f"PATCH ?{VERSION}", {"identity": {"tenantId": "t"}}, 200, {"location": "x"}, "is read-only"),
        (f"GET ?{VERSION}", None, 200, {}, "requires location"),
        (
            f"GET ?{VERSION}",
            None,
            200,
            {"location": "x", "properties": {"orchestrationMode": "Flex"}},
            "'Flex'",
        ),
        (f"GET ?{VERSION}", None, 404, {"Error": {}}, "has no Error"),
    ],
)
def test_the_check_can_fail(line, body, status, reply, difference):
    method, ending = line.split(" ")
    answer = Response("" if reply is None else json.dumps(reply), status, content_type="application/json")
    inspector = Inspector(azure_sdk)

    cloud = inspector.watch(SimpleNamespace(handle=lambda _: answer))
    cloud.handle(Request.from_values(set_path("web") + ending, method=method, json=body))

    (found,) = inspector.take()
    assert difference in found
