"""The simulation notices when a safeguard of a node's later life is taken out, and says which."""

from dataclasses import replace

import pytest

from autoscaler.control.disruption import evictions
from autoscaler.control.health import GroupHealth
from autoscaler.planning.disruption import drain_rules, validate
from autoscaler.planning.disruption.methods import age, drift, fall_back, interruption, repair, retire
from autoscaler.planning.disruption.sole_replicas import SoleReplicas
from autoscaler.planning.disruption.vacate import Vacator
from autoscaler.planning.model import Validation
from autoscaler.planning.settings import Budget, LifecycleSettings
from nodegroups.testing._memory import MemoryDriver
from tests.builders import HOUR, pod_template, settings
from tests.faults.life import SOLE, Life, draw
from tests.faults.scenario import App, Mishap
from tests.faults.staged import staged
from tests.faults.test_planted_bugs import forget_what_is_coming
from tests.faults.trial import run


def evict_while_it_boots(validator, spare, check=validate._Validator.run):
    outcome = check(validator, spare)
    if not (isinstance(outcome, Validation) and validator._in_flight.launches):
        return outcome
    return replace(outcome, evictable=frozenset(p.uid for p in validator._situation.snapshot.pods.values()))


def never_stop(*arguments, review=drift._reviewed):
    return replace(review(*arguments), failure=None)


def heed_only_general_budgets(budget, *arguments, allowed=Budget.allowed):
    return None if budget.reasons else allowed(budget, *arguments)


def ignore_the_flag(*_):
    return LifecycleSettings(replace_drifted_nodes=True)


def want_none(*arguments, want=retire.want):
    return replace(want(*arguments), nodes={})


def hurry(*arguments, period=drain_rules.grace_period):
    return period(*arguments) / 10


def forget_the_order(validator, owed=validate._Validator._owed):
    validator._in_flight = replace(validator._in_flight, launches={})
    return owed(validator)


def wait_too_long(*_):
    return -60


def probe_at_will(returns, each, command, veto=fall_back._Returns._veto):
    returns._records = {g: replace(r, probed_at=-1e9) for g, r in returns._records.items()}
    return veto(returns, each, command)


def restart_only_once(rules, pod, includes=SoleReplicas.includes):
    deployment = rules.snapshot.deployment_of(pod)
    was_restarted = deployment and deployment.restart and not rules.snapshot.earlier_restart(pod)
    return includes(rules, pod) and not was_restarted


# Each has what the failure must say, the finale of the seeds to try, and the patches.
BUGS = {
    "pods leave while the new node boots": (
        "before a ready node had room",
        None,
        [(validate._Validator, "run", evict_while_it_boots)],
    ),
    "a roll goes on with a bad template": (
        "machines of a bad template",
        "bad_template",
        [(drift, "_one_at_a_time", lambda *_: lambda _: None), (drift, "_reviewed", never_stop)],
    ),
    "repair does not stand back": ("is repaired, with", "plague", [(repair, "_MOST_UNHEALTHY", 1)]),
    "budgets by cause are ignored": (
        "out of service",
        None,
        [(Budget, "allowed", heed_only_general_budgets)],
    ),
    "drift is acted on though it is off": (
        "is not Drifted",
        None,
        [(drift, "lifecycle_of", ignore_the_flag)],
    ),
    "nodes expire too young": ("is not Expired", None, [(age, "_JITTER", 0.9)]),
    "a retired node is forgotten": ("must go, and could", None, [(retire, "want", want_none)]),
    "a full group is never rolled": (
        "must go, and could",
        "roll",
        [(Vacator, "_drain_first_blocker", lambda _, __, full, *___: full)],
    ),
    "a pod budget is passed too soon": ("past its budget", None, [(evictions, "grace_period", hurry)]),
    "a replacement is bought twice": (
        "were bought in place of",
        None,
        [(validate._Validator, "_owed", forget_the_order)],
    ),
    "a sole replica is just evicted": (
        "before its successor was ready",
        None,
        [(SoleReplicas, "includes", lambda *_: False)],
    ),
    "under notice, a refused eviction is not tried again in time": (
        "went with its machine",
        "notice",
        [(evictions.Evictions, "retry_time", 200)],
    ),
    "a notice's drain waits for room to the end": (
        "went with its machine",
        "notice",
        [(interruption._Review, "_drain_time", wait_too_long)],
    ),
    "a notice waits for the next scan": (
        "bought nothing at once",
        "notice",
        [(MemoryDriver, "watch_notices", lambda *_: None)],
    ),
    "a machine on its way for a notice is forgotten": (
        "has notice, and was bought for twice",
        "notice",
        [(GroupHealth, "review", forget_what_is_coming())],
    ),
    "a stock-out is probed without a pause": (
        "during a stock-out",
        "stock_out",
        [
            (fall_back._Record, "pause_ends", property(lambda _: 0)),
            (fall_back._Returns, "_veto", probe_at_will),
        ],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(monkeypatch, bug):
    said, finale, patches = BUGS[bug]
    seeds = (seed for seed in range(500) if (life := draw(seed).life) and finale in (None, life.finale))
    with monkeypatch.context() as planting:
        for patch in patches:
            planting.setattr(*patch)

        seed = next((seed for seed in seeds if said in str(run(seed, scenario=draw(seed)).failure)), None)

    assert seed is not None
    assert run(seed, scenario=draw(seed)).failure is None


def assert_caught(monkeypatch, said, scenario, *patch):
    """For what few seeds draw."""
    scenario = replace(scenario, life=Life(ages=(HOUR,)))
    with monkeypatch.context() as planting:
        planting.setattr(*patch)
        assert said in str(run(0, scenario=scenario).failure)

    assert run(0, scenario=scenario).failure is None


@pytest.mark.slow
def test_a_sole_replica_that_is_evicted_at_its_second_move_is_caught(monkeypatch):
    scenario = staged(Mishap(10, "retire", 0, 0, 0), Mishap(150, "retire", 0, 0, 0))
    scenario = replace(
        scenario,
        apps=[App(SOLE, 3, "sole", pod_template(SOLE, cpu=3), 1)],
        settings=settings(scenario.settings, start_successors_first=True),
    )

    said = "before its successor was ready"
    assert_caught(monkeypatch, said, scenario, SoleReplicas, "includes", restart_only_once)


@pytest.mark.slow
def test_a_repair_that_counts_the_nodes_bought_since_is_caught(monkeypatch):
    """Two of eight nodes fall ill, and four more are bought."""
    scenario = staged(Mishap(10, "plague", 0, 200, 2), size=8, pods=8)
    scenario = replace(
        scenario,
        groups=[replace(scenario.groups[0], max_size=20)],
        settings=settings(scenario.settings, repair_after=90),
        resizes=[(20, "web", 12)],
    )

    said = "is repaired, with 2 of 8 sick"
    assert_caught(monkeypatch, said, scenario, repair, "_size_when", lambda _, nodes, __: len(nodes))
