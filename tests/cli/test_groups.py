import json

import pytest

from nodegroups import Taint, parse_quantity
from nodegroups.testing import Fault, GroupSpec
from tests.cli.names import every_mock

HOSTILE = "[red]x[/] :smile: \x1b[2J\nforged"


def annotate(cloud, name, annotations):
    cloud.objects.patch(cloud.path("MachineSet", name), {"metadata": {"annotations": annotations}})


@every_mock(quick=["clusterapi"])
def test_json_gives_bounds_size_machines_and_template(cli, served, name):
    cloud, flags = served(name)
    web = cloud.add_group(GroupSpec("web", min_size=1, max_size=7, size=2, cpu=8, memory_gib=32))

    status, out, err = cli("groups", *flags, "-o", "json")

    (group,) = json.loads(out)["groups"]
    assert (status, err) == (0, "")
    assert (group["id"], group["minSize"], group["maxSize"], group["targetSize"]) == (web, 1, 7, 2)
    assert {i["id"] for i in group["instances"]} == {machine.id for machine in cloud.machines(web)}
    assert parse_quantity(group["template"]["capacity"]["cpu"]) == 8


def test_the_table_shows_what_the_next_node_would_be(cli, served):
    cloud, flags = served("clusterapi")
    cloud.add_group(GroupSpec("train", max_size=4, size=1, gpus=2, taints=[Taint("gpu", "yes")]))

    _, row = cli("groups", *flags).out.splitlines()

    assert row.split() == [
        *("MachineSet/nodegroups-mock/train", "0", "4", "1"),
        *("cpu=4", "memory=16Gi", "nvidia.com/gpu=2", "pods=110", "zone-a", "gpu=yes:NoSchedule"),
    ]


def test_the_table_shortens_urls_that_stay_distinct_and_rounds_bytes(cli, served):
    cloud, flags = served("externalgrpc")
    for url in ("https://cloud/a/web", "https://cloud/b/web", "https://cloud/a/db"):
        cloud.add_group(GroupSpec(url, memory_gib=15.6427))

    rows = [row.split() for row in cli("groups", *flags).out.splitlines()[1:]]

    assert {row[0] for row in rows} == {"https://cloud/a/web", "https://cloud/b/web", "db"}
    assert all("memory=15.6Gi" in row for row in rows)


@pytest.mark.slow
def test_a_groups_price_and_spot_machines_are_shown(cli, served):
    cloud, flags = served("aws")
    cloud.add_group(GroupSpec("web", price=1.5, spot=True))

    (group,) = json.loads(cli("groups", *flags, "-o", "json").out)["groups"]

    assert (group["hourlyPrice"], group["template"]["spot"]) == (1.5, True)
    assert "spot 1.5/h (declared)" in cli("groups", *flags).out


def test_finding_nothing_says_where_to_look(cli, served):
    _, flags = served("clusterapi")

    status, out, _ = cli("groups", *flags)

    assert status == 0
    assert "No group was found. Check --nodes" in out


def test_a_group_with_bad_settings_is_skipped_with_a_warning(cli, served):
    cloud, flags = served("clusterapi")
    good = cloud.add_group(GroupSpec("good"))
    cloud.add_group(GroupSpec("typo"))
    annotate(cloud, "typo", {cloud.api.max_key: "ten"})

    status, out, _ = cli("groups", *flags)
    report = json.loads(cli("groups", *flags, "--output=json").out)

    assert (status, [group["id"] for group in report["groups"]]) == (0, [good])
    (warning,) = report["warnings"]
    assert "typo" in warning
    assert "'ten'" in warning
    assert f"warning: {warning}" in out


def test_a_failed_launch_is_a_warning(cli, served):
    cloud, flags = served("clusterapi")
    web = cloud.add_group(GroupSpec("web"))
    cloud.inject(Fault.OUT_OF_CAPACITY)
    cloud.set_target(web, 2)

    assert cli("groups", *flags).out.count(f"warning: {web}: a launch failed") == 1


def test_hostile_names_stay_text(cli, served):
    cloud, flags = served("externalgrpc")
    cloud.add_group(GroupSpec(HOSTILE, taints=[Taint(HOSTILE)]))

    _, row = cli("groups", *flags).out.splitlines()
    (group,) = json.loads(cli("groups", *flags, "-o=json").out)["groups"]

    assert row.count(r"[red]x[/] :smile: \x1b[2J\nforged") == 2
    assert group["id"] == HOSTILE


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_cloud_that_cannot_be_read_is_an_error_and_not_an_empty_list(cli, served, output):
    cloud, flags = served("gce")
    cloud.add_group(GroupSpec("web"))
    cloud.inject(Fault.THROTTLED_READS)

    status, out, err = cli("groups", *flags, "-o", output)

    assert (status, out) == (1, "")
    assert "Rate Limit Exceeded" in err


@every_mock(quick=["clusterapi"])
def test_devices_are_declared_on_every_cloud_and_replace_the_plugins_gpus(cli, served, name):
    cloud, flags = served(name)
    attributes = {
        f"attribute{number}": f"NVIDIA H100 {number}" for number in range(20)
    }  # too long for one tag
    words = " ".join(f"{key}={value}" for key, value in attributes.items())
    devices = f"driver=gpu.nvidia.com count=2 {words} capacity:memory=80Gi"
    web = cloud.add_group(GroupSpec("web", size=1, gpus=2, devices=devices))

    (group,) = json.loads(cli("groups", *flags, "-o", "json").out)["groups"]

    each = {"attributes": attributes, "capacity": {"memory": "80Gi"}}
    pool = {"driver": "gpu.nvidia.com", "devices": [{"name": f"device-{n}", **each} for n in range(2)]}
    assert (group["template"]["devices"], group["warnings"]) == ([pool], [])
    assert "nvidia.com/gpu" not in group["template"]["capacity"]
    assert "gpu.nvidia.com=2" in cli("groups", *flags).out.split()
    assert [len(pool.devices) for pool in cloud.machines(web)[0].node.devices] == [2]
