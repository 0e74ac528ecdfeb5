"""The command line of the benchmarks of price. Their figures are not judged."""

import json
import os
import subprocess
import sys

import pytest

from tests.kit.distributions import ROOT

pytestmark = pytest.mark.slow


def day(*words, **env):
    command = [sys.executable, "-m", "contrib.benchmarks.day", *words]
    env |= {name: os.environ[name] for name in os.environ.keys() & {"PATH", "KUBE_BIN"}}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def line(seed, ratio, moved):
    run = {"who": "calm", "workload": "day", "seed": seed, "types": 0, "flags": []}
    return json.dumps(run | {"ratio": ratio, "pods_added": 9, "pods_moved": moved, "pod_seconds_pending": 5})


def test_kept_runs_are_averaged_and_a_peer_without_a_binary_is_skipped(tmp_path):
    (results := tmp_path / "day.jsonl").write_text(f"{line(1, 1, 10)}\n{line(2, 1.2, 20)}\n{line(3, 9, 9)}\n")

    done = day("--who=calm,karpenter", f"--results={results}", "1", "2")

    assert done.stdout.endswith("| day | nodegroups, `--optimize=calm` | 1, 2 | 1.10 | 9 | 15 | 5 |\n")
    assert "Skipped karpenter: set KARPENTER_BIN" in done.stderr
    assert done.returncode == 0


def test_a_binary_that_is_not_there_stops_it_at_once(tmp_path):
    done = day("1", CLUSTER_AUTOSCALER_BIN=str(tmp_path / "absent"))

    assert (done.returncode, done.stdout) == (2, "")
    assert "absent) does not exist" in done.stderr


@pytest.mark.long
def test_the_first_steps_of_a_day_are_played():
    done = day("--who=price", "--steps=2", "1")

    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout.splitlines()[0])
    assert figures["ratio"] >= 1
    assert figures["pods_added"] > 0
