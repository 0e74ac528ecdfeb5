"""The ConfigMap that carries learned templates across a restart."""

from pathlib import Path

import pytest

from nodegroups import CloudError, Denied
from tests.builders import MINUTE, World, config_map, group, grown, node, pod, pods

NAME = "nodegroups-state"
# As the first release wrote it. Never edit it: every later release must load it.
VERSION_1 = (Path(__file__).parent / "state-version-1.json").read_text()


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
    ],
    ids=["later", "wrong", "cut short", "empty"],
)
def test_a_state_that_cannot_be_used_is_named_once_and_left_as_it_is(text, remedy):
    world = World(group(), config_map(NAME, state=text), pod()).run(MINUTE)

    assert world.sizes == {"web": 1}
    assert [NAME in warning and remedy in warning for warning in world.warnings] == [True]
    assert stored(world) == text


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
