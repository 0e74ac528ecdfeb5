"""Scenarios, and the demo, in which groups come and go."""

import re

import pytest

from autoscaler.cli.scenario_settings import read_settings
from autoscaler.sandbox.player import play
from autoscaler.sandbox.scenario.reader import read_scenario
from tests.offerings.scene import pool

WIDE = {"name": "wide", "cpu": 16, "memoryGiB": 32, "price": 3, "zones": ["b"]}
RULES = {"version": 1, "pools": [pool(consolidateAfter="1m")], "createdGroups": {"deleteAfter": "2m"}}
TWO_RUNS = {
    "machineTypes": [WIDE],
    "jobs": [{"name": "large", "cpu": 10, "runTime": "10m", "every": "30m"}],
    "settings": [{"name": "any", "flags": ["--expander=price"], "config": RULES}],
}


@pytest.mark.slow
def test_a_group_that_comes_and_goes_boots_as_its_pattern_and_is_paid_for(simulate, tmp_path):
    run = simulate("--report", tmp_path / "day.html", **TWO_RUNS)

    _, created = run["groups"]
    assert (created["origin"]["machineType"], created["origin"]["zone"]) == ("wide", "zone-b")
    assert (created["launches"], created["nodesAtEnd"], run["notes"]) == (2, 0, "")
    assert run["cost"] == pytest.approx(3 * created["nodeHours"], rel=0.01)
    assert 60 <= run["longestWaitSeconds"] <= 62


@pytest.mark.slow
def test_skipping_beats_changes_nothing(scenario):
    faults = [{"kind": "out-of-capacity", "at": "25m", "for": "8m"}]
    given, (contender,) = read_scenario(scenario(faults=faults, **TWO_RUNS), read_settings)

    quick, slow = (play(given, contender.settings, skip=skip) for skip in (True, False))

    assert quick.cloud_calls < slow.cloud_calls / 2
    assert (quick.waits, quick.cost) == (pytest.approx(slow.waits), pytest.approx(slow.cost))


@pytest.mark.slow
def test_faults_strike_created_groups_and_outlast_them(simulate):
    faults = [
        {"kind": "preempt", "at": "3m"},
        {"kind": "unhealthy", "at": "6m", "for": "22m", "condition": "Odd"},
    ]

    assert simulate(faults=faults, **TWO_RUNS | {"duration": "29m"})["podsLost"] == 1


@pytest.mark.parametrize(
    ("types", "words"),
    [
        ([WIDE, WIDE], "two machineTypes are named"),
        ([WIDE | {"zones": ["d"]}], "zones"),
        ([{"name": "x"}], "cpu"),
    ],
)
def test_a_mistake_in_the_types_is_named(cli, scenario, types, words):
    assert words in cli("simulate", scenario(machineTypes=types)).refusal


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aws", "azure", "clusterapi", "gce", "magnum"])
def test_the_demo_buys_types_that_no_group_had(cli, name):
    status, out, err = cli("demo", "--any-type", f"--cloud-provider={name}")

    acts = re.findall(r"^\d\d:\d\d  (\S+)", out, re.MULTILINE)
    assert (status, err) == (0, "")
    assert acts.count("create-group") == acts.count("delete-group") == 2
    assert len(re.findall(rf"^{name} .* on-demand +1$", out, re.MULTILINE)) == 2


@pytest.mark.slow
def test_the_demo_refuses_a_mock_that_creates_no_groups(cli):
    assert "creates no groups" in cli("demo", "--any-type", "--cloud-provider=externalgrpc").refusal
