import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from autoscaler.control.notes import Act, Note
from autoscaler.live.liveness import Liveness
from autoscaler.live.logs import Log
from autoscaler.live.options import Options
from autoscaler.live.serving import Reply, Server
from nodegroups import BadConfiguration
from nodegroups.testing import VirtualClock
from tests.builders import group, node, pod
from tests.live.scenes import LiveWorld


def fetch(server, path):
    with closing(HTTPConnection(server.address)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_a_page_gets_its_query_and_an_unknown_path_lists_the_pages():
    with Server(
        ("127.0.0.1", 0), {"/echo": lambda query: Reply(query["a"].encode())}, flag="address"
    ) as server:
        assert fetch(server, "/echo?a=b%2Fc") == (200, "b/c")
        assert fetch(server, "/") == (404, "No such page. There are /echo.\n")


def test_a_port_in_use_names_its_flag():
    with (
        Server(("127.0.0.1", 0), {}, flag="address") as first,
        pytest.raises(BadConfiguration, match=r"--address: cannot listen on 127.0.0.1:.*Choose another"),
    ):
        Server(first.server_address, {}, flag="address")


@pytest.mark.parametrize(
    ("beats", "silence", "status"),
    [
        pytest.param(None, 9999, 200, id="a standby"),
        pytest.param([], 1200, 200, id="a slow start"),
        pytest.param([False] * 3, 301, 500, id="a start that never succeeds"),
        pytest.param([True], 601, 500, id="a loop that hangs"),
        pytest.param([True, False, False, False], 0, 200, id="a short outage"),
        pytest.param([True, False, False, False], 1, 500, id="a long outage"),
    ],
)
def test_the_health_check_fails_only_when_a_restart_might_help(beats, silence, status):
    clock = VirtualClock()
    liveness = Liveness(Options(), clock.now)
    if beats is not None:
        liveness.begin()
    for working in beats or ():
        clock.sleep(300)
        liveness.beat(working=working)
    clock.sleep(silence)

    assert liveness.page().status == status


@pytest.mark.parametrize("logging_format", ["text", "json"])
def test_a_name_cannot_forge_a_log_line(logging_format, capsys):
    Log(logging_format).note(Note(Act.WARN, ("a\nlevel='info' \x1b[2J",)))

    [line] = capsys.readouterr().err.splitlines()
    assert line.isprintable()


@pytest.mark.parametrize(("verbosity", "subjects"), [(0, None), (4, ["a", "b"])])
def test_verbosity_names_every_subject(verbosity, subjects, capsys):
    log = Log("json", verbosity)
    log.note(Note(Act.EVICT, ("a", "b"), detail="from n"))
    log.debug("plan", "too fine for 4")

    line = json.loads(capsys.readouterr().err)
    assert (line["event"], line["message"], line.get("subjects")) == (
        "evict",
        "a and 1 more from n",
        subjects,
    )


def test_an_idle_loop_logs_nothing_and_its_last_actions_are_kept(capsys):
    world = LiveWorld(node("busy", pod(cpu=3)), pod(cpu=3), pod(cpu=64), group("spare", cpu=1)).run(60)
    assert "event='grow'" in capsys.readouterr().err

    world.run(300)

    assert capsys.readouterr().err == ""
    assert [note.act for _, note in world.reporter.recent] == [Act.GROW]
