"""The simulation notices when a safeguard is taken out. Each bug names the promises that it may break."""

from dataclasses import replace
from itertools import count

import pytest

from autoscaler.control import actuator, journal, loop, state, writer
from autoscaler.control.backlog import Backlog
from autoscaler.control.disruption import drain
from autoscaler.control.gate import Gate
from autoscaler.control.health import GroupHealth
from autoscaler.control.notes import ChangeReporter
from autoscaler.control.tracker import GroupTracker
from autoscaler.control.write_audit import GroupAudit
from autoscaler.planning.disruption import drain_rules
from autoscaler.planning.disruption.reschedule import Rescheduler
from autoscaler.planning.model import RemainingLimits
from autoscaler.sandbox import claims, scheduling_pass
from autoscaler.scheduling import simulation
from autoscaler.scheduling.daemons import Daemons
from autoscaler.scheduling.devices.allocations import Allocations
from autoscaler.scheduling.devices.needs import NO_NEEDS
from nodegroups import CloudError, _write_history
from nodegroups._write_history import WriteHistory
from nodegroups.testing import Fault
from nodegroups.testing._memory import MemoryDriver
from tests.faults.odd_objects import draw_oddity
from tests.faults.scenario import Mishap, draw
from tests.faults.staged import RESTART_ON_A_LAGGING_READ, staged
from tests.faults.trial import run


def nothing(*_, **__):
    return None


def no_steps(*_, **__):
    return iter(())


def shrink_unnamed(driver, group, instances):
    driver._cloud.resize(group.id, group.target - len(instances))
    return {}


def call_unfenced(_gate, _call, _permit, function):
    return function()


def believe_every_view(step=loop.Loop.step):
    def credulous(self):
        sync = self._deps.cluster.sync
        self._deps.cluster.sync = lambda snapshot: sync(snapshot)._replace(
            fresh=bool(self.plan) or sync(snapshot).fresh
        )
        try:
            return step(self)
        finally:
            self._deps.cluster.sync = sync

    return credulous


def forget_what_is_coming(review=GroupHealth.review):
    def forgetful(*arguments):
        deliveries, failure = review(*arguments)
        return replace(deliveries, upcoming=0), failure

    return forgetful


def overlook_pods_without_room(*arguments, reschedule=Rescheduler.reschedule, **keywords):
    return reschedule(*arguments, **keywords)[0], []


def lose_the_reasons(_changes, plan):
    plan.pending.clear()


BUGS = {
    "a machine goes undrained": ({1}, [(drain.Drain, "run", no_steps), (drain, "holds_node", nothing)]),
    "the cloud picks the victim": ({1}, [(MemoryDriver, "delete", shrink_unnamed)]),
    "a lagging read is believed": ({1, 2, 4, 6}, [(WriteHistory, "lags", nothing)]),
    "a failed group is never given up": ({3}, [(GroupHealth, "fail", nothing)]),
    "nothing is rolled back": ({4}, [(actuator.Actuator, "sweep", nothing)]),
    "booting machines are forgotten": ({4}, [(GroupHealth, "review", forget_what_is_coming())]),
    "a stale view is believed": ({5}, [(loop.Loop, "step", believe_every_view())]),
    "the lease is not checked": (
        {5},
        [(Gate, "_call", call_unfenced), (state.StateStore, "_save_before_write", nothing)],
    ),
    "limits are ignored": ({6}, [(RemainingLimits, "exceeded", lambda *_: [])]),
    "writes in flight are not counted": ({4, 6}, [(writer.Writer, "asked", lambda *_: {})]),
    "pods are drained whatever the rules and the room": (
        {6, 7, 8},
        [(Rescheduler, "reschedule", overlook_pods_without_room), (drain_rules, "pod_blockers", no_steps)],
    ),
    # Each drain is undone and begun again, so a taint may be found at the end.
    "pods are drained with nowhere to go": (
        {4, 8},
        [(Rescheduler, "reschedule", overlook_pods_without_room)],
    ),
    "a pod waits with no reason": ({9}, [(ChangeReporter, "explain", lose_the_reasons)]),
}
QUICK = ("the cloud picks the victim", "a pod waits with no reason")


@pytest.mark.parametrize("bug", [pytest.param(b, marks=[] if b in QUICK else pytest.mark.slow) for b in BUGS])
def test_a_planted_bug_is_caught(monkeypatch, bug):
    promises, patches = BUGS[bug]
    for patch in patches:
        monkeypatch.setattr(*patch)

    failures = (run(seed, scenario=replace(draw(seed), deceit=None)).failure for seed in range(1000))

    assert any(failure and failure.promise in promises for failure in failures)


@pytest.mark.slow
def test_draining_a_pod_whose_claim_we_cannot_see_is_caught(monkeypatch):
    """Such a drawn pod stays pending, so here the scheduler runs it, as if it alone could see the claim."""

    def failure(seed):
        return run(seed, scenario=replace(draw(seed), deceit=None)).failure

    for name in ("lacks_claims", "reserve"):
        monkeypatch.setattr(claims, name, nothing)
    monkeypatch.setattr(claims, "bound_without_devices", no_steps)
    monkeypatch.setattr(scheduling_pass, "lacks_class", nothing)
    seeds = (seed for seed in range(300) if any(app.rule == "claims" for app in draw(seed).apps))
    with monkeypatch.context() as bug:
        bug.setattr(Allocations, "needs", lambda *_: NO_NEEDS)
        caught = next(seed for seed in seeds if (broken := failure(seed)) and broken.promise == 7)

    assert failure(caught) is None


def test_a_daemon_set_that_is_charged_where_it_cannot_fit_is_caught(monkeypatch):
    seed = next(seed for seed in count() if "{'cpu': '64'}" in draw_oddity(seed, "", largest=1).story)
    scenario = replace(staged(), oddity=seed)
    assert run(0, scenario=scenario).failure is None

    monkeypatch.setattr(simulation, "land", lambda pods, *_: Daemons(list(pods)))

    assert run(0, scenario=scenario).failure.promise == 10


def need_the_template(gate, *arguments, read=Gate.read_group):
    reading = read(gate, *arguments)
    return reading if reading.template else replace(reading, target=CloudError("there is no template"))


def trust_the_cloud(_audit, group, _now):
    return group


TRUSTING = (GroupAudit, "applied_to", trust_the_cloud)
DECEITS = {
    "only machines are timed": (
        replace(staged(spare=True), lingering=Mishap(0, Fault.DYING_LAUNCHES, 0, 0, 0)),
        [(Backlog, "overdue", lambda *_: 0)],
    ),
    "drains go on after a failed deletion": (replace(staged(), deceit=Fault.FAILED_DELETIONS), [TRUSTING]),
    "an optional read holds up a group": (
        replace(staged(), deceit=Fault.FAILED_OPTIONAL_READS),
        [(Gate, "read_group", need_the_template)],
    ),
    "an unreadable template buys": (
        replace(staged(spare=True), deceit=Fault.FAILED_OPTIONAL_READS),
        [(GroupTracker, "_is_shown_by_nodes", lambda _: True)],
    ),
    "a bystander stops nothing": (
        replace(staged(), deceit=Fault.IGNORED_NAMES),
        [TRUSTING, (_write_history, "_check_names", nothing)],
    ),
    "a rival stops nothing": (replace(staged(), deceit=Fault.UNDONE_RESIZES), [TRUSTING]),
}


@pytest.mark.slow
@pytest.mark.parametrize("bug", DECEITS)
def test_trust_in_a_cloud_that_does_not_do_as_it_says_is_caught(monkeypatch, bug):
    scenario, patches = DECEITS[bug]
    assert run(0, scenario=scenario).failure is None
    for patch in patches:
        monkeypatch.setattr(*patch)

    assert run(0, scenario=scenario).failure.promise == (3 if scenario.lingering else 11)


def test_a_restart_that_forgets_its_writes_is_caught(monkeypatch):
    monkeypatch.setattr(journal.Journal, "inherit", nothing)

    assert run(0, scenario=RESTART_ON_A_LAGGING_READ).failure.promise == 2
