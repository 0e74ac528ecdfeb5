import json
import sys
from pathlib import Path

import pytest

from autoscaler.cli.scenario_settings import read_settings
from autoscaler.sandbox.player import play
from autoscaler.sandbox.scenario.reader import read_scenario
from tests.builders import pod_template
from tests.cli.names import every_mock
from tests.sandbox.conftest import WEB

HERE = Path(__file__).parent
DUMP = {"dump": str(HERE / "version-1-dump.yaml")}
THREE = [{"name": "app", "cpu": 3, "replicas": 3}]


def test_the_accounts_of_three_pods_that_each_need_a_node(simulate):
    run = simulate(workloads=THREE)

    assert (run["launches"], run["mostNodes"], run["evictions"], run["podsWaited"]) == (3, 3, 0, 3)
    assert run["cost"] == run["nodeHours"] == pytest.approx(3, abs=0.01)
    assert run["longestWaitSeconds"] == pytest.approx(60, abs=1)
    assert run["waitSeconds"] == pytest.approx(180, abs=3)


def test_a_pod_that_never_gets_a_node_waits_to_the_end(simulate):
    run = simulate(workloads=[{"name": "huge", "cpu": 5, "replicas": 1}])

    assert (run["cost"], run["stillWaiting"], run["longestWaitSeconds"]) == (0, 1, 3600)


def test_a_job_runs_in_waves_and_its_node_goes_ten_minutes_later(simulate):
    run = simulate(jobs=[{"name": "job", "cpu": 3, "pods": 3, "parallelism": 1, "runTime": "5m"}])

    assert run["nodeHours"] * 60 == pytest.approx(1 + 3 * 5 + 10, abs=0.5)


def test_a_ramp_moves_evenly_between_its_points(scenario):
    path = scenario(workloads=[{"name": "app", "cpu": 1, "replicas": {"0h": 0, "30m": 9}, "ramp": "10m"}])

    events = read_scenario(path, read_settings)[0].events

    assert [(at, put.manifest["spec"]["replicas"]) for at, put in events] == [
        (0, 0),
        (600, 3),
        (1200, 6),
        (1800, 9),
    ]


def test_pods_wait_out_a_stock_out(simulate):
    run = simulate(workloads=THREE, faults=[{"kind": "out-of-capacity", "for": "10m"}])

    assert 600 < run["longestWaitSeconds"] < 1200
    assert run["stillWaiting"] == 0


def test_a_fault_holds_until_the_last_of_its_kind_ends(simulate):
    faults = [{"kind": "over-quota", "for": "5m"}, {"kind": "over-quota", "group": "web"}]

    assert simulate(workloads=THREE, faults=faults)["stillWaiting"] == 3


def test_preempted_machines_lose_their_pods_and_a_restart_buys_nothing_twice(simulate):
    faults = [{"kind": "restart", "at": "20s"}, {"kind": "preempt", "at": "10m", "machines": 2}]

    run = simulate(workloads=THREE, faults=faults)

    assert (run["podsLost"], run["launches"]) == (2, 5)


def test_sets_of_settings_stand_side_by_side(cli, scenario):
    sets = [{"name": "free"}, {"name": "capped \x1b[31m", "flags": ["--max-nodes-total=1"]}]

    status, out, err = cli("simulate", scenario(workloads=THREE, settings=sets))

    rows = {line.split("  ")[0]: line.split() for line in out.splitlines()}
    assert (status, err) == (0, "")
    assert rows["cost"] == ["cost", "3.00", "1.00", "(-67%)"]
    assert "capped \\x1b[31m" in out


def test_a_flag_on_the_command_line_outranks_the_scenarios(simulate):
    sets = [{"name": "capped", "flags": ["--max-nodes-total=1"]}]

    assert simulate("--max-nodes-total", "2", workloads=THREE, settings=sets)["mostNodes"] == 2


def test_a_guessed_price_is_owned_up_to(simulate):
    assert "price of web is an estimate" in simulate(groups=[{"name": "web"}], workloads=THREE)["notes"]


@pytest.mark.slow
def test_all_sets_of_settings_are_charged_alike(cli, scenario):
    listed = {"name": "listed", "config": {"version": 1, "prices": {"groups": {"web": 30}}}}
    file = scenario(groups=[{"name": "web"}], workloads=THREE, settings=[{"name": "plain"}, listed])

    out = cli("simulate", file).out

    assert "(+0%)" in out
    assert "Prices: from --config." in out
    assert "All are charged alike" in out


def test_only_a_terminal_gets_a_progress_bar(cli, scenario, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)

    assert "100%" in cli("simulate", scenario(), env={"TERM": "xterm"}).err


def test_included_manifests_run_and_can_be_scaled_by_name(simulate, tmp_path):
    def controller(kind, name):
        spec = {"replicas": 1, "template": pod_template(name, cpu=3)}
        return {"kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec}

    included = [controller("Deployment", "api"), controller("StatefulSet", "db"), {"kind": "Service"}]
    (tmp_path / "shop.json").write_text(json.dumps(included))

    run = simulate(manifests=["shop.json"], workloads=[{"name": "shop/api", "replicas": {"0h": 1, "30m": 4}}])

    assert run["mostNodes"] == 5
    assert "not simulated: Service" in run["notes"]


def test_a_dumps_two_underused_nodes_become_one_and_no_secret_is_repeated(simulate, tmp_path):
    report = tmp_path / "report.html"

    run = simulate("--report", report, groups=[], start=DUMP | {"groups": [{"name": "old", "price": 6}]})

    assert (run["groups"][0]["nodesAtEnd"], run["evictions"], run["launches"], run["podsLost"]) == (
        1,
        1,
        0,
        0,
    )
    assert run["cost"] == pytest.approx(7, abs=0.05)
    assert "1 node, cpu 70%" in report.read_text()  # the evicted pod came back
    assert "hunter2" not in report.read_text() + json.dumps(run)


def test_a_dumps_group_grows_by_nodes_like_its_own(simulate):
    run = simulate(groups=[], start=DUMP, workloads=[{"name": "store/cart", "replicas": 7}])

    assert (run["mostNodes"], run["stillWaiting"]) == (4, 0)


def test_a_dumps_unreadable_objects_are_named_and_left_out(simulate, tmp_path):
    stored = {"name": "odd", "uid": "1", "resourceVersion": "7"}
    spec = {"nodeName": "old-1", "containers": [{"resources": {"requests": {"cpu": "1e99999"}}}]}
    odd = [
        {"kind": "Pod", "metadata": stored | {"namespace": "store"}, "spec": spec},
        {"kind": "Node", "metadata": stored | {"creationTimestamp": "0000-01-01T00:00:00Z"}},
        {"kind": "Pod", "metadata": {"name": "on-odd", "namespace": "store"}, "spec": {"nodeName": "odd"}},
    ]
    (tmp_path / "dump.yaml").write_text(f"{Path(DUMP['dump']).read_text()}---\n{json.dumps(odd)}")

    run = simulate(groups=[], start={"dump": "dump.yaml"})

    assert run["groups"][0]["nodesAtEnd"] == 1
    assert "Pod store/odd cannot be read" in run["notes"]
    assert "Node odd cannot be read" in run["notes"]


def test_the_frozen_sample_of_version_1_still_runs(cli):
    status, out, _ = cli("simulate", HERE / "version-1.yaml", "-o=json")

    (run,) = json.loads(out)["runs"]
    assert (status, run["stillWaiting"]) == (0, 0)
    assert all(group["nodeHours"] for group in run["groups"])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--consolidation-enabled"]], ids=["plain", "consolidating"])
def test_skipping_quiet_time_changes_nothing_but_the_work(scenario, flags):
    load = [{"name": "app", "cpu": 1, "replicas": {"0h": 11, "17m": 3, "43m": 6}}]
    path = scenario(workloads=load, faults=[{"kind": "over-quota", "at": "40m", "for": "4m"}])
    day, (only,) = read_scenario(path, read_settings, flags)

    quick, slow = (play(day, only.settings, skip=skip) for skip in (True, False))

    assert quick.samples[-1].nodes["web"] < quick.most_nodes < quick.launches
    assert (quick.samples, quick.waits) == (slow.samples, slow.waits)
    assert quick.cloud_calls < slow.cloud_calls / 3


@every_mock(quick=["openshift"])
def test_a_scenario_and_its_config_know_groups_by_name_on_any_cloud(simulate, name):
    config = {"version": 1, "overrides": [{"groups": ["web"], "scaleDownUnneededTime": "1m"}]}
    sets = [{"name": "quick", "flags": ["--scale-down-delay-after-add=0s"], "config": config}]
    load = [{"name": "app", "cpu": 3, "replicas": {"0h": 2, "3m": 1}}]

    run = simulate(f"--cloud-provider={name}", duration="6m", groups=[WEB], workloads=load, settings=sets)

    assert (run["launches"], run["groups"][0]["nodesAtEnd"], run["notes"]) == (2, 1, "")
