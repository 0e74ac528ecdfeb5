"""The fault simulation: fixed seeds, on the cloud in memory and through each real adapter."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from autoscaler.control import observer
from autoscaler.control.gate import Gate
from autoscaler.planning.settings import Range
from nodegroups import Throttled
from nodegroups.testing import Fault
from tests.builders import settings
from tests.faults.batch.scenario import has_batch
from tests.faults.pools.scenario import ANY_CREATED, draw
from tests.faults.scenario import FIRST_OPTIMIZED, Mishap
from tests.faults.staged import KILL_AFTER_THE_WRITE, LAG, RESTART_ON_A_LAGGING_READ, pooled, staged
from tests.faults.trial import CLOUDS, run

QUICK_CLOUDS = ("aws", "gce", "azure", "magnum-heat", "clusterapi")


def assert_kept(seeds, cloud, **changes):
    trials = ((seed, run(seed, cloud, replace(draw(seed), **changes))) for seed in seeds)
    failures = {seed: trial.failure for seed, trial in trials if trial.failure}
    assert not failures, f"replay with: python -m tests.faults {min(failures)} --cloud={cloud}"


def test_the_promises_hold_in_memory():
    assert_kept(range(15), "memory", deceit=None)  # the planted bugs play each deceit


@pytest.mark.slow
def test_the_promises_hold_under_optimize():
    seeds = range(FIRST_OPTIMIZED, FIRST_OPTIMIZED + 24)
    assert_kept([seed for seed in seeds if draw(seed).settings.consolidation.optimize], "memory")


@pytest.mark.slow
def test_the_promises_hold_in_a_batch_cluster():
    assert_kept(filter(has_batch, range(60)), "memory")


@pytest.mark.slow
@pytest.mark.parametrize("cloud", QUICK_CLOUDS)
def test_the_promises_hold_through_each_adapter(cloud):
    assert_kept([QUICK_CLOUDS.index(cloud)], cloud, deceit=None)


@pytest.mark.slow
@pytest.mark.parametrize("cloud", QUICK_CLOUDS)
def test_groups_are_created_and_deleted_through_each_adapter(cloud):
    kills = (Mishap(0, "crash", ANY_CREATED, 0, 2, call) for call in ("create", "delete"))
    trial = run(0, cloud, pooled(next(kills), ebb=tuple(kills)))

    assert trial.failure is None
    assert any("create-group" in line for line in trial.trace)


@pytest.mark.long
@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_promises_hold_on_many_seeds(cloud):
    assert_kept(range(FIRST_OPTIMIZED + 200 if cloud == "memory" else 20), cloud)


def test_a_seed_replays_exactly():
    assert run(4).trace == run(4).trace != run(5).trace


@pytest.mark.slow
def test_seeds_replay_exactly_whatever_the_hash_seed():
    def digest(hash_seed):
        command = [sys.executable, "-m", "tests.faults", "0:100", "--jobs=1"]
        env, root = os.environ | {"PYTHONHASHSEED": hash_seed}, Path(__file__).parents[2]
        output = subprocess.run(command, env=env, cwd=root, capture_output=True, text=True, check=True).stdout
        return output.split("digest ")[1].split(";")[0]

    assert digest("1") == digest("2")


def test_a_restart_on_a_lagging_read_does_not_lower_the_size():
    trial = run(0, scenario=RESTART_ON_A_LAGGING_READ)

    assert trial.failure is None
    assert any("may not show a write from before the restart" in line for line in trial.trace)


def test_a_restart_that_cannot_read_a_group_does_not_buy_its_machines_elsewhere():
    throttled = Mishap(0.5, Fault.THROTTLED_READS, 0, 60, 0)
    trial = run(0, scenario=staged(KILL_AFTER_THE_WRITE, throttled, boot_time=70, spare=True))

    assert trial.failure is None
    assert any("skipping group g0" in line for line in trial.trace)
    assert not any("CLOUD g1" in line for line in trial.trace)


@pytest.mark.parametrize("failing", [(), (3, 4, 5)], ids=["reads work", "only its first read works"])
def test_a_restart_without_the_pool_counts_the_machine_that_it_had_just_bought(monkeypatch, failing):
    def refresh(gate, real=Gate.refresh):
        if next(numbers) in failing:
            raise Throttled("too many requests")
        real(gate)

    numbers = count(1)
    monkeypatch.setattr(Gate, "refresh", refresh)
    scenario = pooled(Mishap(0, "drop_pool", ANY_CREATED, 60, 590, "create"), sizes=(8,))
    scenario = replace(
        scenario,
        apps=[*scenario.apps, *staged(pods=0).apps],
        resizes=[(1, "web", 1)],
        settings=settings(scenario.settings, cores_total=Range(0, 10)),
    )

    trial = run(0, scenario=scenario)

    assert trial.failure is None
    assert any("CONFIG lacks pool any" in line for line in trial.trace)


def test_a_deletion_that_hangs_does_not_keep_pods_from_another_group():
    scenario = staged(size=2, pods=1, spare=True)
    trial = run(0, scenario=replace(scenario, lingering=Mishap(0, "hang", 0, 0, 0), resizes=[(80, "web", 0)]))

    assert trial.failure is None
    assert any("CLOUD g1 0 ->" in line for line in trial.trace)


def test_a_machine_lost_to_a_hand_that_no_read_showed_is_reported():
    trial = run(0, scenario=staged(LAG, Mishap(0, "hand", 0, 0, 3, "cloud")))

    assert (trial.failure, trial.promises.windows) == (None, 1)
    assert any("machine g0-1 left just after the size was changed" in line for line in trial.trace)


def test_a_machine_that_registers_under_a_hung_deletion_is_excused_only_if_it_is_drained(monkeypatch):
    scenario = staged(Mishap(100, "hang", 0, 190, 0), boot_time=220)
    scenario = replace(scenario, settings=settings(scenario.settings, max_node_provision_time=180))
    with monkeypatch.context() as planting:
        planting.setattr(observer, "late_notices", lambda *_: {})
        assert "was deleted under" in str(run(0, scenario=scenario).failure)

    assert "was deleted under" not in str(run(0, scenario=scenario).failure)
