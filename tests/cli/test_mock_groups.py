import re
from pathlib import Path

import pytest

from autoscaler.sandbox.scenario.groups import read_groups
from nodegroups import Taint
from nodegroups.testing import GroupSpec

MANUAL = Path(__file__).parents[2] / "docs" / "simulate.md"
EXAMPLE = re.search(r"### Groups\n.*?```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


def one(settings):
    return f"version: 1\ngroups:\n- {{name: web, {settings}}}\n"


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(EXAMPLE, id="as printed"),
        pytest.param("\ufeff" + EXAMPLE.replace("\n", "\r\n"), id="from Windows"),
        pytest.param(f"---\n{EXAMPLE}---\n", id="between separators"),
    ],
)
def test_the_manuals_example_is_read(tmp_path, saved):
    (tmp_path / "groups.yaml").write_bytes(saved.encode())

    assert read_groups(tmp_path / "groups.yaml") == [
        GroupSpec("web", min_size=1, size=1, max_size=20, boot_time=30, labels={"tier": "front"}, price=0.19),
        GroupSpec("train", cpu=8, memory_gib=32, gpus=1, zone="b", taints=(Taint("nvidia.com/gpu", "true"),)),
    ]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("groups: [{name: web}]", "This release reads `version: 1`"),
        ("version: 1\ngroups: []", "it has no group. List one"),
        ("version: 1\ngroups: [web]", "group number 1: expected a mapping"),
        ("version: 1\ngroups:\n- name: a\n  name: b", "line 4, column 3: 'name' is given twice"),
        ("version: 1\ngroups: [{name: a}, {name: a}]", "group a: two groups have this name"),
        ("version: 1\ngroups: [{name: Web_1}]", "Use at most 25 lower-case letters"),
        (one("max_size: 3"), "group web: there is no key 'max_size'. Did you mean 'maxSize'?"),
        (one("memory: 16Gi"), "Did you mean 'memoryGiB'?"),
        (one("cpu: 0"), "group web: Expected `int` >= 1 - at `cpu`"),
        (one("minSize: 5, maxSize: 3"), "Lower minSize, or raise maxSize to at least 5"),
        (one("size: 11"), "its size 11 is outside minSize 0 to maxSize 10"),
        (one("zone: us-east-1a"), "no zone 'us-east-1a'. Use one of a, b, c"),
        (one("arch: x86_64"), "Use one of amd64, arm64"),
        (one("labels: {spot: yes}"), "label 'spot' as text. Put it in quotes"),
        (one("labels: {team: 'a,b'}"), "no node can have the label or taint 'team=a,b'"),
        (one("taints: [gpu]"), "'gpu' has no effect; end it with one"),
        (one("bootTime: 30"), "bootTime: '30'"),
        (one("driverTime: 30"), "driverTime: '30'"),
        (one("devices: count=2"), "group web: devices: it must start with the driver"),
        (one("bootTime: -1s"), "use 0s or more"),
        pytest.param(one("") + "#" * 2**18, "over 256 KiB. List fewer groups", id="too large"),
        pytest.param("\udcff", "Save it as UTF-8", id="not text"),
    ],
)
def test_a_mistake_is_told_with_its_place_and_remedy(cli, tmp_path, text, told):
    (file := tmp_path / "groups.yaml").write_text(text, errors="surrogateescape")

    refusal = cli("mock", "gce", f"--groups={file}").refusal

    assert refusal.startswith(f"autoscaler: {file}: ")
    assert told in refusal
