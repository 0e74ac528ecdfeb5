"""The sandbox's scheduler against the real one, on the workloads of the cost benchmark."""

from random import Random

import numpy as np
import pytest

from autoscaler.cli.command_line import read_command_line
from autoscaler.cluster import keys
from autoscaler.sandbox import manifests
from autoscaler.sandbox.api import SimulatedApi
from autoscaler.sandbox.player import play
from autoscaler.sandbox.scenario.model import Put, Scenario
from autoscaler.sandbox.scores import Scores
from autoscaler.scheduling.filters import Demand
from autoscaler.scheduling.simulation import Simulation
from contrib.benchmarks import cost, trial
from contrib.benchmarks.contestants import CONTESTANTS
from contrib.benchmarks.runs import Run
from contrib.benchmarks.workloads import CATALOGUE, DAEMON_MIB, DAEMON_MILLI, WORKLOADS
from nodegroups.testing import VirtualClock
from tests.builders import apart, pod_template
from tests.cluster import workloads
from tests.cluster.workloads import HOST, NODES, ZONE, until

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SHAPES = {"services": ("c8", "m8", "r8", "c16", "m16", "r16"), "batch": ("c64", "m32", "m64", "r64")}
PODS_JUDGED = 120


def wishes(app, number):
    """A few of the apps use each of the scores that the benchmark's own leave idle."""
    own = {"labelSelector": {"matchLabels": {"app": app.name}}}
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["z1"]}]}
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway", **own}
    term = {"weight": 50, "podAffinityTerm": {"topologyKey": HOST, **own}}
    choices = {
        1: {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 20, "preference": in_zone}]}}},
        2: {"topologySpreadConstraints": [rule]},
        3: {"affinity": {"podAntiAffinity": {PREFERRED: [term]}}},
    }
    return apart(app.name) if app.one_to_a_node else choices.get(number % 8, {})


def make_nodes(api, shapes):
    for number in range(24):
        spec = CATALOGUE[shapes[number % len(shapes)]]
        name, labels = f"n{number}", {ZONE: f"z{number % 5 % 3}"}
        workloads.node(api, name, spec.cpu, f"{spec.memory_gib}Gi", labels=labels)
        taints = [{"key": keys.SOFT_TAINT, "effect": "PreferNoSchedule"}] * (number % 11 == 0)
        api.patch(f"{NODES}/{name}", {"spec": {"taints": taints}})


def tried(api, app, known):
    """The app's one new pod, once the scheduler has given its verdict."""
    new = [pod for pod in workloads.pods(api, app) if pod["metadata"]["name"] not in known]
    return next((pod for pod in new if pod["status"].get("conditions")), None)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_real_scheduler_always_picks_a_node_that_scores_highest_here(api, workload):
    apps, ours, known = WORKLOADS[workload](Random(1)), SimulatedApi(VirtualClock()), set()
    make_nodes(api, SHAPES[workload])
    for node in api.items(NODES):
        ours.put(node | {"kind": "Node"})
    for number, app in enumerate(apps):
        workloads.workload(api, app.name, 0, f"{app.milli}m", f"{app.mib}Mi", **wishes(app, number))
    queue = [app.name for app in apps for _ in range(app.replicas)]
    Random(1).shuffle(queue)

    odds, wrong = [], []
    for number, app in enumerate(queue[:PODS_JUDGED], 1):
        workloads.resize(api, app, queue[:number].count(app))
        until(lambda app=app: bool(tried(api, app, known)), seconds=20)
        real = tried(api, app, known) | {"kind": "Pod"}
        known.add(name := real["metadata"]["name"])
        ours.put(real | {"spec": real["spec"] | {"nodeName": ""}})
        ours.truth.settle()
        pod, sim = ours.truth.pods[f"default/{name}"], Simulation(ours.truth)
        best = {None}
        if len(rows := Demand(sim, pod).feasible(np.flatnonzero(sim.alive))):
            scores = Scores(ours, sim).of(pod, rows)
            best = {sim.node(row).name for row in rows[scores == scores.max()]}
            odds.append(len(best) / len(rows))
        if (chosen := real["spec"].get("nodeName")) not in best:
            wrong.append((name, chosen, best))
        ours.put(real)

    print(
        f"{workload}: {len(odds)} pods placed, {len(wrong)} elsewhere; chance would agree {np.mean(odds):.0%}"
    )
    assert not wrong
    assert np.mean(odds) < 0.5, "so many ties would make any scores pass"


def simulated_price(apps, flags):
    agent = pod_template("agent", cpu=f"{DAEMON_MILLI}m", memory=f"{DAEMON_MIB}Mi")
    objects = [manifests.daemon_set("agent", agent)]
    for app in apps:
        spec = apart(app.name) if app.one_to_a_node else {}
        template = pod_template(app.name, cpu=f"{app.milli}m", memory=f"{app.mib}Mi", **spec)
        objects.append(manifests.replica_set(app.name, app.replicas, template))
    scenario = Scenario(
        name="cost",
        duration=120,
        starts_at=0,
        seed=0,
        node_ready_time=trial.WARM_UP_SECONDS,
        pod_start_time=0,
        pod_shutdown_time=0,
        groups=CATALOGUE,
        inheritance=None,
        events=[(0, Put(each)) for each in objects],
        notes=(),
    )
    words = [*CONTESTANTS["price"].flags.split(), *trial.FLAGS.split(), *flags]
    samples = play(scenario, read_command_line(words, {}).settings).samples
    return next(sample.hourly_cost for sample in samples if not sample.waiting)


@pytest.mark.long
@pytest.mark.parametrize("expander", ["price", "least-waste"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_simulated_fleet_costs_what_the_real_one_does_once_every_pod_runs(workload, expander, monkeypatch):
    monkeypatch.setattr(trial, "WARM_UP_SECONDS", 10)  # as in a scenario, so that nominations come in time
    apps, flags = (
        WORKLOADS[workload](Random(1)),
        [f"--expander={expander}", "--scale-down-enabled=false"],
    )

    with trial.trial(Run(CONTESTANTS["price"], workload, 1, flags=flags), apps) as cluster:
        real, _ = cost.settle(cluster, apps, set(), quiet=0)
    simulated = simulated_price(apps, flags) / real["bound"]

    print(f"{workload}, {expander}: real {real['ratio_then']}, simulated {simulated:.3f} times the bound")
    assert simulated == pytest.approx(real["ratio_then"], rel=0.1)
