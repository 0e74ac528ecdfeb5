from fractions import Fraction

import pytest

from nodegroups import BadConfiguration, Context, GroupOptions, NodesSpec, Taint
from nodegroups.machines import MachineProvider
from tests.kit.machines import WEB, Hypervisor, refreshed, save_groups

FILE = """\
version: 1
cluster: prod
groups:
  - name: web
    minSize: 1
    maxSize: 5
    capacity: {cpu: 0.5, memory: 16Gi}
    allocatable: {memory: 15Gi}
    labels: {release: "1.10", topology.kubernetes.io/zone: rack-1}
    taints: [dedicated=web:NoSchedule]
    options: {scaleDownUnneededTime: 5m, ignoreDaemonsetsUtilization: true}
    machine:
"""


@pytest.fixture
def read(tmp_path):
    def open_file(text):
        (tmp_path / "groups.yaml").write_bytes(text.encode())
        return refreshed(Hypervisor(), tmp_path / "groups.yaml")

    return open_file


@pytest.mark.parametrize(
    "text",
    [FILE, "\ufeff" + FILE.replace("\n", "\r\n"), f"---\n{FILE}---\n"],
    ids=["clean", "saved on Windows", "between document markers"],
)
def test_a_group_is_read_whole(read, text):
    (web,) = read(text).node_groups()
    template = web.template_node_info()

    assert (web.id, web.min_size, web.max_size) == ("web", 1, 5)
    assert template.capacity == {"cpu": Fraction(1, 2), "memory": 16 * 2**30, "pods": 110}
    assert template.allocatable == template.capacity | {"memory": 15 * 2**30}
    assert (template.labels["release"], template.labels["kubernetes.io/arch"]) == ("1.10", "amd64")
    assert (template.taints, template.zones) == ((Taint("dedicated", "web"),), ("rack-1",))
    assert web.options(GroupOptions()) == GroupOptions(
        scale_down_unneeded_time=300, ignore_daemonsets_utilization=True
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("", "0 YAML documents", id="empty"),
        pytest.param(f"{FILE}---\n{FILE}", "2 YAML documents", id="two documents"),
        pytest.param("- web", "expected a mapping", id="a list"),
        pytest.param(
            FILE.replace("version: 1", "version: 2\nnovelty: 1"), "`version: 1`", id="a later version"
        ),
        pytest.param(FILE + "deletenodes: true", "Did you mean 'deleteNodes'", id="another letter case"),
        pytest.param(
            FILE.replace("cluster: prod\n", ""), "missing required field `cluster`", id="no cluster"
        ),
        pytest.param(FILE.replace("prod", "Prod_1"), "lower-case", id="a cluster unfit for a host name"),
        pytest.param(FILE + "    name: batch", "line 13, column 5: 'name' is given twice", id="a lost dash"),
        pytest.param(FILE + "      key: [hunter2", "line 13", id="broken YAML"),
        pytest.param(FILE + "      key: !!int hunter2", "not plain YAML", id="a wrong tag"),
        pytest.param("[" * 600, "not plain YAML", id="endless nesting"),
        pytest.param(FILE + "#" * 2**18, "over 256 KiB", id="too large"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, text, message):
    with pytest.raises(BadConfiguration, match=rf"groups\.yaml: .*{message}") as caught:
        read(text)

    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"maxsize": 3}, "Did you mean 'maxSize'?"),
        ({"flavour": "big"}, "Use name, maxSize,"),
        ({"minSize": 11}, "raise maxSize to at least 11"),
        ({"maxSize": "ten"}, "at `maxSize`"),
        ({"minSize": -1}, ">= 0"),
        ({"name": "Web"}, "lower-case"),
        ({"name": None}, "group number 1: "),
        ({"capacity": {"cpu": 4}}, "needs cpu and memory"),
        ({"capacity": {"cpu": 4, "memory": "16GB"}}, "capacity.memory: '16GB' is not a quantity"),
        ({"allocatable": {"cpu": 5}}, "allocatable.cpu is more than capacity.cpu"),
        ({"labels": {"release": 1.10}}, "Put it in quotes"),
        ({"taints": ["gpu=true"]}, "has no effect"),
        ({"options": {"scaleDownUnneededTime": 5}}, "not a duration"),
    ],
)
def test_a_bad_group_is_skipped_alone(tmp_path, change, message):
    provider = refreshed(Hypervisor(), save_groups(tmp_path, WEB | change, WEB | {"name": "batch"}))

    assert [group.id for group in provider.node_groups()] == ["batch"]
    (warning,) = provider.warnings()
    assert "groups.yaml" in warning
    assert message in warning


def test_two_groups_of_one_name_are_both_skipped(tmp_path):
    provider = refreshed(Hypervisor(), save_groups(tmp_path, WEB, WEB))

    assert provider.node_groups() == []
    assert "two groups have this name" in provider.warnings()[0]


@pytest.mark.parametrize(
    ("top", "max_size", "warnings"),
    [
        pytest.param({}, 3, 0, id="a good edit applies"),
        pytest.param({"version": 0}, 10, 1, id="a bad edit keeps the last good groups"),
        pytest.param({"cluster": "other"}, 10, 1, id="a new cluster name needs a restart"),
    ],
)
def test_editing_the_file(tmp_path, top, max_size, warnings):
    provider = refreshed(Hypervisor(), save_groups(tmp_path))

    save_groups(tmp_path, WEB | {"maxSize": 3}, **top)
    provider.refresh()

    assert (provider.node_groups()[0].max_size, len(provider.warnings())) == (max_size, warnings)


def test_groups_come_from_the_file_only(tmp_path):
    for context in (Context(), Context(cloud_config=save_groups(tmp_path), nodes=[NodesSpec(0, 1, "web")])):
        with pytest.raises(BadConfiguration, match="Name it with --cloud-config"):
            MachineProvider(Hypervisor(), context)


def test_a_price_is_declared_and_a_bad_one_is_named(read):
    assert read(FILE + "    price: 0.25\n").declared_price("web") == 0.25
    assert "price: '0,25' has a comma" in read(FILE + "    price: 0,25\n").warnings()[0]


def test_devices_are_declared_and_bad_ones_are_named(read):
    (group,) = read(FILE + "    devices: driver=a.io count=2\n").node_groups()

    assert [len(pool.devices) for pool in group.template_node_info().devices] == [2]
    assert "devices: it must start with the driver" in read(FILE + "    devices: count=2\n").warnings()[0]
