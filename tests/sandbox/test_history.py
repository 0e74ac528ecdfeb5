"""Reading a history of pods, and replaying it."""

import json
from pathlib import Path

import pytest

from autoscaler.cli.scenario_settings import read_settings
from autoscaler.sandbox import parallel
from autoscaler.sandbox.history import reader
from autoscaler.sandbox.scenario import replay
from autoscaler.sandbox.scenario.model import EndPod, StartPod
from autoscaler.sandbox.scenario.reader import read_scenario
from nodegroups import BadConfiguration
from tests.sandbox.conftest import WEB

HERE = Path(__file__).parent
TITLES = "name,cpu,memory,start,end\n"
GI = 2**30


@pytest.fixture
def history(tmp_path):
    def write(text):
        (path := tmp_path / "pods.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def read(path, **keys):
    """The scenario, and each pod as its name, millicores, bytes, GPUs, start and end."""
    scenario, _ = read_scenario(path, read_settings, (), keys)
    ends = {event.pod: at for at, event in scenario.events if isinstance(event, EndPod)}
    starts = [(at, event.pod) for at, event in scenario.events if isinstance(event, StartPod)]
    return scenario, [(p.name, p.millicores, p.memory, p.gpus, at, ends.get(p)) for at, p in starts]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        pytest.param(TITLES + "a,500m,2Gi,0,600", {}, id="quantities"),
        pytest.param(TITLES + "-,-,-,-,-\na,500m,2Gi,0,600", {}, id="a row of dashes"),
        pytest.param(
            "\ufeffName, CPU, Memory, Start, End\r\n\r\na, 0.5, 2 GiB, 0, 600\r\n,,,,\r\n", {}, id="as saved"
        ),
        pytest.param(
            "Pods of May\n" + TITLES + "a,.5,2147483648,0,600\nTotal,.5,2Gi,,", {}, id="title and total"
        ),
        pytest.param(
            "pod,cpu_milli,Memory (MiB),creation_time,deletion_time\na,500,2048,0,600",
            {},
            id="units in titles",
        ),
        pytest.param(
            TITLES + "a,500,2,0,10",
            {"units": {"cpu": "m", "memory": "Gi", "time": "minutes"}},
            id="given units",
        ),
        pytest.param(
            "who,cpu,memory,on,off\na,.5,2Gi,0,600",
            {"columns": {"name": "Who", "start": "on", "end": "off"}},
            id="named",
        ),
        pytest.param("name;cpu;memory;start;end\na;.5;2Gi;0;600", {"delimiter": ";"}, id="semicolons"),
        pytest.param(
            "NAME  CPU  MEMORY  START  END\na     .5   2Gi     0      600", {"delimiter": " "}, id="aligned"
        ),
        pytest.param(TITLES + "a,.5,2Gi,1772442000,1772442600", {}, id="epoch"),
        pytest.param(TITLES + "a,.5,2Gi,1772442000000,1772442600000", {}, id="epoch in milliseconds"),
        pytest.param(TITLES + "a,.5,2Gi,2026-03-02 9:00,2026-03-02T11:10:00+02:00", {}, id="zones"),
        pytest.param(
            TITLES + "a,.5,2Gi,2026-03-02 09:00:00 +0000 UTC,2026-03-02T09:10:00.000000000Z", {}, id="from Go"
        ),
        pytest.param(
            "name,kind,cpu,memory,start,end\na,,.5,2Gi,0,600\nb,DaemonSet,1,1Gi,0,600", {}, id="a DaemonSet"
        ),
        pytest.param(
            "instance_sn,cpu_limit,cpu_request,rdma_request,memory_request,max_instance_per_node,"
            "scheduled_time,creation_time,deletion_time\na,9,0.5,1,2.0,-1,30.0,0.0,600.0",
            {},
            id="the columns of Alibaba's trace",
        ),
    ],
)
def test_each_spelling_gives_the_same_pod(history, text, keys):
    assert read(history(text), **keys)[1] == [("a", 500, 2 * GI, 0, 0, 600)]


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        (TITLES + "a,1,512,0,9", {}, "line 2, column memory: 512 has no unit. Say which with --unit memory="),
        (TITLES + "a,1,4194304,0,9", {}, "4194304 has no unit"),
        (TITLES + "a,100,1Gi,0,9\nb,250,1Gi,0,9", {}, "line 3, column cpu: 250 has no unit"),
        (TITLES + "a,100,1Gi,0,9\nb,250,1Gi,0,9\nc,1,1Gi,0,9", {}, "250 has no unit"),
        ("CPU   MEMORY   START   END\n1     1Gi      0       9", {}, "--delimiter=' '"),
        (TITLES + "a,1,512m,0,9", {}, "line 2, column memory: 512m is in thousandths of a byte"),
        (TITLES + 'a,"0,5",1Gi,0,9', {}, "line 2, column cpu: '0,5' is not an amount"),
        (TITLES + "a,-1,1Gi,0,9", {}, "is negative"),
        (TITLES + "a,1,1Gi,01/02/2026,", {}, "column start: '01/02/2026' is not a time"),
        (TITLES + "a,1,1Gi,46083.25,46083.5", {}, "a spreadsheet's count of days"),
        (TITLES + "a,1,1Gi,0,1772442000", {}, "Write both alike"),
        (TITLES + "\na,1,1Gi,9,5", {}, "line 3, column end: the pod ends before it starts"),
        (TITLES + "a,1,1Gi,0", {}, "line 2: it has 4 cells, under 5 titles"),
        (TITLES + 'a,1,1Gi,0,9\n"b,1,1Gi,0,9', {}, "line 3: unexpected end of data"),
        (TITLES + "a,1,1Gi,0,9999999", {}, "--offset=2754h --duration=24h"),
        (TITLES + "a,1,1Gi,0,9", {"offset": "1h"}, "lasts only 9s"),
        (TITLES + "a,1,1Gi,,", {}, "--duration=1h"),
        (TITLES + "a,1,1Gi,0,9", {"columns": {"end": "over"}}, "there is no column 'over'"),
        (TITLES + "a,1,1Gi,0,9", {"units": {"cpu": "Gi"}}, "'Gi' is no unit of cpu"),
        ("name,cpu,memory,start,over\na,1,1Gi,0,9", {}, "Name it with --column end=TITLE"),
        ("cpu,CPU,memory,start,end\n1,1,1Gi,0,9", {}, "two columns are titled"),
        ("name;cpu;memory;start;end\na;0,5;1Gi;0;9", {}, "--delimiter"),
        ("cpu,memory,start,end,history_version\n1,1Gi,0,9,2", {}, "this release reads version 1"),
        (TITLES.encode("utf-16"), {}, "Save it as CSV in UTF-8"),
        (TITLES, {}, "it has no pod"),
        ("", {}, "it is empty"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(history, text, keys, words):
    with pytest.raises(BadConfiguration, match=r"pods\.csv: ") as caught:
        read(history(text), **keys)

    assert words in str(caught.value)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_a_file_past_a_limit_is_refused(history, monkeypatch, limit):
    monkeypatch.setattr(reader, limit, 2)

    with pytest.raises(BadConfiguration, match="Export a shorter time"):
        read(history(TITLES + "a,1,1Gi,0,9\n" * 3))


def test_a_window_has_what_runs_in_it_and_says_what_it_leaves_out(history):
    rows = "early,1,1Gi,,60,x\nthrough,1,1Gi,,,x\ninside,1,1Gi,3700,3800,x\nlate,1,1Gi,9000,,x"

    scenario, pods = read(history("name,cpu,memory,start,end,team\n" + rows), offset="1h", duration="1h")

    assert [(name, *times) for name, _, _, _, *times in pods] == [
        ("through", -1800, None),
        ("inside", 100, 200),
    ]
    assert "Ignored: 2 pods" in scenario.notes[0]
    assert "These columns are ignored: team." in scenario.notes


@pytest.mark.parametrize("never", ["", "NULL", "0001-01-01T00:00:00Z", "9999-12-31 23:59:59"])
def test_each_spelling_of_no_end_outlasts_the_history(history, never):
    rows = f"a,1,1Gi,2026-03-02 09:00,{never}\nb,1,1Gi,2026-03-02 09:00,2026-03-02 09:10"

    scenario, pods = read(history(TITLES + rows))

    assert (scenario.duration, [pod[-1] for pod in pods]) == (600, [None, 600])


def test_a_history_alone_sets_each_goal_against_the_defaults(history):
    flags = ["--optimize=cost", "--scan-interval=20s", "--optimize", "calm"]

    _, sets = read_scenario(history(TITLES + "a,1,1Gi,0,9"), read_settings, flags)

    assert [(each.name, each.settings.consolidation.optimize) for each in sets] == [
        ("default rules", ""),
        ("--optimize=cost", "cost"),
        ("--optimize=calm", "calm"),
    ]
    assert {each.settings.loop.scan_interval for each in sets} == {20}


def test_a_recording_of_version_1_keeps_opening():
    scenario, pods = read(HERE / "history-version-1.csv")

    assert (scenario.duration, scenario.starts_at) == (3600, 9 * 3600)
    assert pods == [
        ("web-7d9c-a", 3000, 2 * GI, 0, -1800, 1200),
        ("web-7d9c-b", 2500, GI // 2, 0, 600, None),
        ("train-x", 1000, GI, 1, 1800, 2400),
    ]


@pytest.mark.slow
def test_a_history_alone_is_compared_on_groups_that_hold_its_pods(cli, history):
    rows = "a,1,1Gi,0,0,\n" * 3 + "wide,128,1Gi,0,60,\ntall,1,900Gi,0,60,\ngpus,90,8Gi,8,60,\ngpu,1,8Gi,1,60,"

    status, out, err = cli(
        "simulate", history("name,cpu,memory,gpus,start,end\n" + rows), "--duration=10m", "-o=json"
    )

    assert (status, err) == (0, "")
    answer = json.loads(out)
    assert [(run["podsWaited"], run["stillWaiting"]) for run in answer["runs"]] == [(7, 0), (7, 0)]
    assert "cpu (4 cores, 32 GiB, 0.28 an hour), cpu-large (192 cores, 1,536 GiB" in " ".join(answer["notes"])


@pytest.mark.slow
def test_what_ran_before_the_start_has_its_nodes_by_then(simulate, history):
    run = simulate(history=history(TITLES + "a,3,1Gi,,\nb,3,1Gi,,1200").name)

    assert (run["launches"], run["podsWaited"], run["mostNodes"]) == (0, 0, 2)
    assert run["nodeHours"] * 60 == pytest.approx(60 + 20 + 10, abs=0.5)


@pytest.mark.slow
def test_an_evicted_pod_comes_back_and_ends_at_its_recorded_time(simulate, history):
    rows = "big-1,3,1Gi,0,600\nsmall-1,1,1Gi,0,2400\nbig-2,3,1Gi,300,600\nsmall-2,1,1Gi,300,1800"

    run = simulate(history={"file": history(TITLES + rows).name})

    assert (run["launches"], run["evictions"], run["groups"][0]["nodesAtEnd"]) == (2, 1, 0)
    assert run["nodeHours"] * 60 == pytest.approx(20 + 50 - 5, abs=1)


@pytest.mark.slow
def test_a_pod_that_is_lost_with_its_machine_comes_back(simulate, history):
    run = simulate(history=history(TITLES + "a,3,1Gi,,").name, faults=[{"kind": "preempt", "at": "10m"}])

    assert (run["podsLost"], run["podsWaited"], run["stillWaiting"]) == (1, 1, 0)


def test_a_pod_that_the_dump_has_too_starts_once_and_on_its_node(scenario, history):
    dump = HERE / "version-1-dump.yaml"
    alone, _ = read(scenario(start={"dump": str(dump)}))
    path = history("namespace,name,cpu,memory,start,end\nstore,db-0,1,1Gi,,600")

    both, _ = read(scenario(start={"dump": str(dump)}, history=path.name, groups=[WEB]))

    assert both.inheritance.pods == alone.inheritance.pods - 1
    assert [(at, event.node) for at, event in both.events if isinstance(event, StartPod)] == [(0, "old-2")]


def test_a_long_and_busy_history_is_scanned_less_often_unless_a_flag_says_otherwise(history, monkeypatch):
    monkeypatch.setattr(replay, "_SCANS_TIMES_PODS", 60 * 1001)
    path = history(TITLES + "".join(f"a{n},1,1Gi,{n * 100},{n * 100 + 50}\n" for n in range(30)))

    def intervals(*flags):
        scenario, sets = read_scenario(path, read_settings, flags)
        return {each.settings.loop.scan_interval for each in sets}, "--scan-interval=" in " ".join(
            scenario.notes
        )

    assert intervals() == ({60}, True)
    assert intervals("--scan-interval=10s") == ({10}, False)


@pytest.mark.slow
def test_sets_that_are_played_side_by_side_come_out_the_same(cli, scenario, monkeypatch):
    sets = [{"name": "slow"}, {"name": "quick", "flags": ["--scale-down-unneeded-time=1m"]}]
    dump, history = {"dump": str(HERE / "version-1-dump.yaml")}, str(HERE / "history-version-1.csv")
    path = scenario(start=dump, history=history, settings=sets)
    in_turn = cli("simulate", path, "-o=json")
    monkeypatch.setattr(parallel, "_ALONE_TIME", 0)
    monkeypatch.setattr(parallel.os, "cpu_count", lambda: 2)

    assert cli("simulate", path, "-o=json") == in_turn
    assert len({run["cost"] for run in json.loads(in_turn.out)["runs"]}) == 2
