"""The fourth function: offerings and created groups for a provider of three."""

from contextlib import closing
from dataclasses import replace

import pytest

from autoscaler.sandbox import manifests
from autoscaler.sandbox.sandbox import Sandbox
from nodegroups import Conflict, Pattern, Refused
from nodegroups.machines import InstanceType
from nodegroups.testing import GroupSpec, MachineCloud, VirtualClock
from nodegroups.testing.conformance import MachineConformance
from nodegroups.testing.conformance._machines import MachineChecks
from nodegroups.testing.conformance._offerings import OfferingChecks
from nodegroups.testing.conformance._scene import Scene
from tests.builders import settings
from tests.kit.machines import WEB, Hypervisor, refreshed, save_groups
from tests.kit.scripted import raising
from tests.offerings.scene import config

GPU = "nvidia.com/gpu"
PATTERN = WEB | {"machine": {"image": "debian-13", "size": "medium", "token": "1"}, "driftIgnores": ["token"]}


def kind(name, cpu, more=(), **fields):
    capacity = {"cpu": cpu, "memory": f"{4 * cpu}Gi", **dict(more)}
    return InstanceType(name=name, capacity=capacity, settings={"size": name}, price=cpu / 20, **fields)


class Shop(Hypervisor):
    types = (
        kind("small", 2),
        kind("large", 8, zones=["east", "west"], spot_price=0.1),
        kind("huge", 32),
        kind("arm", 8, arch="arm64"),
        kind("gpu", 8, {GPU: 2}),
        kind("radeon", 8, {"amd.com/gpu": 1}),
    )

    def list_instance_types(self, settings):
        return self.types


@pytest.mark.slow
class TestFourFunctions(OfferingChecks, MachineChecks):
    test_the_template_foretells_the_node = None

    @pytest.fixture
    def machines(self):
        return Shop()


def start(api, folder, pattern=PATTERN, **top):
    provider = refreshed(api, save_groups(folder, pattern, **top), clock=VirtualClock())
    provider.use_patterns([Pattern(pool="general-purpose", groups=["web"])])
    provider.refresh()
    return provider


def offerings(provider):
    """The last of each type."""
    return {each.origin.machine_type: each for each in provider.catalogue("general-purpose").offerings}


def create(provider, machine_type):
    origin = offerings(provider)[machine_type].origin
    provider.create_group(origin)
    return next(group for group in provider.node_groups() if group.id == origin.name)


@pytest.mark.parametrize(
    ("pattern", "offered"),
    [
        ({}, ["small", "large", "huge"]),
        ({"labels": {"kubernetes.io/arch": "arm64"}}, ["arm"]),
        ({"capacity": {"cpu": 4, "memory": "16Gi", GPU: 1}}, ["gpu"]),
        ({"allocatable": {"memory": "8Gi"}}, ["large", "huge"]),
    ],
)
def test_only_what_the_pattern_can_run_on_is_offered(tmp_path, pattern, offered):
    assert list(offerings(start(Shop(), tmp_path, PATTERN | pattern))) == offered


def test_a_request_has_the_patterns_bootstrap_and_the_types_size_zone_and_price(tmp_path):
    labels = {"topology.kubernetes.io/zone": "east", "csi/zone": "east", "acme/instance-size": "medium"}
    pattern = PATTERN | {"labels": labels, "allocatable": {"cpu": 3.5}, "price": 9}
    provider = start(shop := Shop(), tmp_path, pattern, cluster="c" * 25)

    (group := create(provider, "large")).increase_size(1)

    (request,) = shop.asked
    node = request.template
    assert request.settings == {"image": "debian-13", "size": "large", "token": "1"}
    assert (node.zones, node.labels["csi/zone"], node.spot) == (("west",), "west", True)
    assert (node.allocatable["cpu"], "acme/instance-size" in node.labels) == (7.5, False)
    assert (provider.group_price(group.id), provider.declared_price(group.id)) == (0.1, None)
    assert len(request.name) <= 63


@pytest.mark.parametrize(("key", "is_new"), [("image", True), ("size", False), ("token", False)])
def test_a_created_group_stops_growing_only_if_its_machines_would_differ(tmp_path, key, is_new):
    provider = start(shop := Shop(), tmp_path)
    group, other = create(provider, "small"), offerings(provider)["huge"].origin

    save_groups(tmp_path, PATTERN | {"machine": PATTERN["machine"] | {key: "2"}})
    provider.refresh()

    if is_new:
        with pytest.raises(Refused):
            group.increase_size(1)
        with pytest.raises(Conflict):
            provider.create_group(other)
    else:
        group.increase_size(1)
    assert [each.settings["token"] for each in shop.asked] == (
        [] if is_new else ["2" if key == "token" else "1"]
    )


def test_a_group_that_is_created_again_gives_no_name_twice(tmp_path):
    provider = start(shop := Shop(), tmp_path)
    for _ in range(2):
        (group := create(provider, "small")).increase_size(1)
        provider.refresh()
        group.delete_nodes([each.id for each in group.instances()])
        provider.refresh()
        provider.delete_group(group.id)
        provider.refresh()

    assert len({request.name for request in shop.asked}) == 2
    assert [group.id for group in provider.node_groups()] == ["web"]


def test_created_machines_are_still_deleted_while_types_cannot_be_listed(tmp_path):
    create(start(shop := Shop(), tmp_path), "small").increase_size(1)
    shop.list_instance_types = raising(OSError("password=hunter2"))

    provider = start(shop, tmp_path)
    group, _ = provider.node_groups()
    group.delete_nodes([each.id for each in group.instances()])

    (problem,) = provider.catalogue("general-purpose").problems
    assert (shop.machines, "OSError" in problem, "hunter2" in problem) == ({}, True, False)


@pytest.mark.parametrize(
    ("api", "pattern", "problem"),
    [
        (Hypervisor, {}, "lists no machine types"),
        (Shop, {"devices": "driver=a.io count=1"}, "declares devices"),
    ],
)
def test_a_pattern_that_gives_nothing_says_why(tmp_path, api, pattern, problem):
    assert problem in start(api(), tmp_path, PATTERN | pattern).catalogue("general-purpose").problems[0]


@pytest.mark.parametrize(
    ("change", "seen"),
    [({"name": "2 cores"}, "cannot be the value"), ({"name": "twin"}, "the same settings")],
)
def test_the_suite_finds_a_badly_listed_type(change, seen):
    shop = Shop()
    shop.types = [shop.types[0], replace(shop.types[0], **change)]
    check = MachineConformance().test_each_listed_type_has_a_name_and_settings_of_its_own
    with closing(MachineCloud(shop, VirtualClock())) as cloud, pytest.raises(AssertionError, match=seen):
        check(Scene(cloud, cloud.clock, None), cloud)


@pytest.mark.slow
def test_the_loop_buys_around_a_stock_out_and_leaves_nothing():
    with closing(MachineCloud(shop := Shop(), VirtualClock())) as cloud:
        cloud.sells = lambda origin: origin.machine_type != "large"
        flags = settings(config=config(), expander=("price",), scan_interval=30)
        sandbox, template = (
            Sandbox(cloud, cloud.clock, flags, print),
            manifests.pod_template("web", "6", "1Gi"),
        )
        sandbox.add_group(GroupSpec("web", max_size=0, boot_time=30))

        sandbox.api.put(manifests.replica_set("web", 1, template))
        sandbox.run(200)
        assert [request.settings for request in shop.asked] == [{"size": "huge"}]
        assert not sandbox.api.truth.unbound

        sandbox.api.put(manifests.replica_set("web", 0, template))
        sandbox.run(1500)
        assert not shop.machines


def test_a_type_has_the_patterns_disk_unless_it_has_its_own(tmp_path):
    api, disk = Shop(), "ephemeral-storage"
    api.types = kind("small", 2), kind("roomy", 2, {disk: 900})
    pattern = PATTERN | {"capacity": PATTERN["capacity"] | {disk: 100}}

    with closing(start(api, tmp_path, pattern)) as provider:
        found = {name: each.template.capacity[disk] for name, each in offerings(provider).items()}

    assert found == {"small": 100, "roomy": 900}
