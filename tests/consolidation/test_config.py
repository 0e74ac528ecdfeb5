import re
from pathlib import Path

import msgspec
import pytest

from autoscaler.cli import main
from autoscaler.cli.config_file import read_config
from autoscaler.cluster.keys import INSTANCE_TYPE
from autoscaler.cluster.nodes import Node
from autoscaler.planning.settings import Config
from nodegroups import BadConfiguration, GroupOptions
from tests.builders import World, group, grown, node, pod

MANUAL = (Path(__file__).parents[2] / "docs" / "config.md").read_text()
GIB = 2**30


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "config.yaml").write_bytes(text.encode())
        return read_config(path)

    return read


def machine(cpu=4, gib=16, gpus=0, kind=""):
    amounts = {"cpu": cpu * 1000, "memory": gib * GIB, "nvidia.com/gpu": gpus}
    return Node(name="n", labels={INSTANCE_TYPE: kind}, capacity=amounts, allocatable=amounts)


def test_the_manuals_example_reads_alike_however_it_was_saved(read):
    example = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]

    assert read(example).pools
    assert read("\ufeff---\r\n" + example.replace("\n", "\r\n") + "---\r\n") == read(example)


def test_the_manual_names_every_key():
    sections = msgspec.json.schema(Config)["$defs"].values()

    assert not {key for section in sections for key in section["properties"] if f"`{key}`" not in MANUAL}


@pytest.mark.parametrize(
    ("group_id", "of", "price"),
    [
        pytest.param("web-a", machine(kind="m5.large"), 1, id="by group"),
        pytest.param("web-b", machine(kind="m5.large"), 2, id="by pattern"),
        pytest.param("db", machine(kind="m5.large"), 3, id="by instance type"),
        pytest.param("db", machine(), 4 * 0.1 + 16 * 0.01, id="by rates"),
        pytest.param("db", machine(gpus=1), None, id="not for GPUs that have no rate"),
    ],
)
def test_the_most_particular_price_holds(read, group_id, of, price):
    config = read("""
        version: 1
        prices: {groups: {"web-*": 2, web-a: 1}, instanceTypes: {m5.large: 3}, rates: {core: 0.1, gib: 0.01}}
    """)

    assert config.price(group_id, of) == pytest.approx(price)


def test_the_first_override_to_set_an_option_wins(read):
    config = read("""
        version: 1
        overrides:
        - {groups: [gpu], scaleDownUnneededTime: 1h}
        - {groups: ["*"], scaleDownUnneededTime: 0, ignoreDaemonsetsUtilization: true}
    """)

    assert config.options("gpu", GroupOptions()) == GroupOptions(
        scale_down_unneeded_time=3600, ignore_daemonsets_utilization=True
    )
    assert World(node("n1"), config=config).plan().remove


def test_a_pool_limits_the_size_of_what_is_bought(read):
    config = read("{version: 1, pools: [{name: all, groups: ['*'], maxNodeSize: {cpu: 8, memory: 32Gi}}]}")
    groups = (
        group("many-cores", cpu=16),
        group("much-memory", memory_gib=64),
        group("fine", cpu=8, memory_gib=32),
    )

    assert grown(World(groups, pod(cpu=3), config=config).plan()) == {"fine": 1}


def in_pool(text):
    return f"{{version: 1, pools: [{{name: a, groups: [a], {text}}}]}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pools: []", "version is missing"),
        ("{version: 1, pool: []}", "there is no key 'pool'. Did you mean 'pools'?"),
        ("{version: 1, pools: {name: a}}", "pools: expected a list"),
        ("{version: 1, pools: [{name: a}]}", "pools[0]: a pool needs groups, or a pattern"),
        ("{version: 1, pools: [{name: a, groups: []}, {name: a, groups: []}]}", "two pools are named 'a'"),
        ("{version: 1, pools: [{name: other-groups, groups: []}]}", "choose another"),
        ("{version: 1, prices: {groups: {a: -1}}}", "prices: Expected `float` >= 0.0"),
        ("{version: 1, prices: {groups: {a: .nan}}}", "prices: Expected `float`"),
        ("{version: 1, overrides: [{groups: [a], scaleDownUnneededTime: soon}]}", "write it like 30s"),
        (in_pool("consolidateAfter: 30"), "consolidateAfter: '30' is not a duration"),
        (in_pool("consolidateAfter: 1d"), "write it like 30s, 10m or 1h30m, or Never"),
        (in_pool("expireAfter: 0s"), "expireAfter must be above 0s"),
        (in_pool("policy: whenempty"), "use WhenEmptyOrUnderutilized or WhenEmpty or ScaleDown"),
        (in_pool("allow: {spottospot: true}"), "pools[0].allow: there is no key 'spottospot'. Did you mean"),
        (in_pool("maxNodeSize: {memory: '-1e999'}"), "a node size must be above 0"),
        (in_pool("maxNodeSize: {memory: 64GB}"), "write it like 2, 500m, 100M or 16Gi"),
        (in_pool("budgets: [{nodes: 120%}]"), "pools[0].budgets[0]: '120%' is not a number of nodes"),
        (in_pool("budgets: [{nodes: 1, reasons: [Bored]}]"), "use Empty or Underutilized or Drifted"),
        (in_pool("budgets: [{nodes: 1, schedule: '@daily'}]"), "give both or neither"),
        (
            in_pool("budgets: [{nodes: 1, schedule: '0 25 * * *', duration: 1h}]"),
            "not a cron line (bad hour)",
        ),
        (in_pool("budgets: [{nodes: 1, schedule: '0 0 9 * * *', duration: 1h}]"), "it needs five fields"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, text, message):
    with pytest.raises(BadConfiguration, match=rf"--config .*config.yaml: .*{re.escape(message)}"):
        read(text)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config=missing.yaml", "missing.yaml: it cannot be read"),
        ("--disruption-budget=many", "like 3, or 10%"),
    ],
)
def test_a_bad_flag_stops_the_command(flag, message, capsys):
    assert main(["run", flag]) == 2
    assert message in capsys.readouterr().err
