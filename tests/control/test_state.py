"""The ConfigMap that carries learned templates across a restart."""

import json
from pathlib import Path

import pytest

from nodegroups import CloudError, Denied
from tests.builders import MINUTE, World, config_map, group, grown, node, pod, pods

NAME = "nodegroups-state"
# As the first release wrote it. Never edit it: every later release must load it.
VERSION_1 = (Path(__file__).parent / "state-version-1.json").read_text()
CHECKPOINT_1 = (Path(__file__).parent / "checkpoint-version-1.json").read_text()


def stored(world):
    return world.api.objects["ConfigMap"][f"kube-system/{NAME}"]["data"]["state"]


@pytest.mark.parametrize("text", [VERSION_1, VERSION_1.replace("\n", "\r\n")], ids=["LF", "CRLF"])
def test_the_first_version_always_loads(text):
    waiting = pods(2, cpu=2, nodeSelector={"cni": "on"}, tolerations=[{"key": "team", "operator": "Exists"}])
    world = World(
        group(), config_map(NAME, state=text), waiting, pod("intolerant", nodeSelector={"cni": "on"})
    )

    plan = world.plan()

    assert grown(plan) == {"web": 2}
    assert plan.pending.keys() == {"default/intolerant"}
    assert not world.warnings


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('{"version": 2, "pools": []}', "upgrade again"),
        ('{"version": 1, "groups": {"web": 3}}', "delete it"),
        (VERSION_1[:100], "delete it"),
        ("", "delete it"),
        ('{"version": 1, "groups": {}, "x": ' + "[" * 500_000, "delete it"),
        (VERSION_1.replace("1767225600.25", "NaN"), "delete it"),
        (VERSION_1.replace("1767225600.25", "1e999"), "delete it"),
    ],
    ids=["later", "wrong", "cut short", "empty", "deep", "not a number", "infinite"],
)
def test_a_state_that_cannot_be_used_is_named_once_and_left_as_it_is(text, remedy):
    world = World(group(), config_map(NAME, state=text), pod()).run(MINUTE)

    assert world.sizes == {"web": 1}
    assert [NAME in warning and remedy in warning for warning in world.warnings] == [True]
    assert stored(world) == text


@pytest.mark.parametrize(("machines", "left"), [(1, {"n1"}), (-1, {"n1", "n2"})])
def test_the_first_checkpoint_always_loads(machines, left):
    text = CHECKPOINT_1.replace('"machines": 1', f'"machines": {machines}')
    nodes = [node(name) for name in ("n1", "n2", "n3")]
    world = World(nodes, config_map(NAME, state=text), enable_provisioning_requests=True).run(30)

    assert (world.nodes, world.warnings) == (left, [])
    assert "checkpoint" not in stored(world)


def with_writes(**writes):
    return json.dumps({"version": 1, "groups": {}, "writes": writes})


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(with_writes(web={"size": 10**9, "earlier": [0]}), id="a huge write"),
        pytest.param(with_writes(web={"size": -1, "earlier": [0]}), id="a negative write"),
        pytest.param(with_writes(gone={"size": 1, "earlier": [-(10**9)]}), id="a write from below zero"),
        pytest.param(
            with_writes(**{f"g{n}": {"size": 90_000, "earlier": []} for n in range(50)}), id="many writes"
        ),
        pytest.param(VERSION_1.replace('"cpu": 3000', '"cpu": -3000'), id="a negative amount"),
        pytest.param(VERSION_1.replace('"cpu": 3000', f'"cpu": {10**30}'), id="a huge amount"),
        pytest.param(VERSION_1.replace("1767226025.25", "1e300"), id="a time in the future"),
        pytest.param(VERSION_1.replace('"zones": [', '"zones": [' + '"a",' * 500), id="hundreds of zones"),
        pytest.param(
            VERSION_1.replace('"features"', f'"staticPods": {[{}] * 5000}, "features"'), id="a huge table"
        ),
    ],
)
def test_an_entry_that_no_run_can_have_stored_is_named_once_and_forgotten(text):
    world = World(group(), config_map(NAME, state=text), pod()).run(MINUTE)

    assert (world.sizes, world.pending) == ({"web": 1}, set())
    assert [NAME in warning and "out of range" in warning for warning in world.warnings] == [True]
    world.crash()
    assert len(world.run(MINUTE).warnings) == 1


def test_a_write_from_before_counts_only_up_to_the_maximum_of_its_group():
    state = config_map(NAME, state=with_writes(web={"size": 90_000, "earlier": [0]}))

    assert World(group(max_size=3), state).run(1).loop.fleet.groups["web"].upcoming == 3


def counting_writes(world, *errors):
    writes, errors, write = [], list(errors), world.api.write_config_map

    def counted(*call):
        writes.append(call)
        if errors:
            raise errors.pop(0)
        write(*call)

    world.api.write_config_map = counted
    return writes


def test_a_steady_cluster_is_written_once():
    world = World(node("n1", pod(cpu=4)), node("n2", pod(cpu=4)), group("idle"))
    writes = counting_writes(world)
    world.run(2 * MINUTE).crash()
    world.run(MINUTE)

    assert len(writes) == 1


def test_without_the_permission_it_says_so_once_and_does_without():
    world = World(group(), pod())
    writes = counting_writes(world, Denied("forbidden"))

    assert world.run(3 * MINUTE).sizes == {"web": 1}
    assert len(writes) == 1
    assert ["allow create and update" in warning for warning in world.warnings] == [True]


def test_a_failed_write_is_tried_again():
    world = World(node("n1", pod(cpu=4), labels={"cni": "on"}))
    counting_writes(world, CloudError("etcd is busy"))

    assert '"cni":"on"' in stored(world.run(2 * MINUTE))
