"""What follows the storm: the recovery, the calm, and the endings that a seed may draw."""

from collections import Counter

from autoscaler.control.pause import PAUSE_CONFIG_MAP
from autoscaler.sandbox import manifests
from nodegroups.testing import Fault
from tests.builders import MINUTE, apart, config_map, pod_template, settings
from tests.faults.finales import Finales
from tests.faults.odd_objects import draw_oddity
from tests.faults.promises import Broken, require
from tests.faults.scenario import App
from tests.faults.starvation import starved

_RECOVERY_TIME = 30 * MINUTE
# Longer than any delay in a scenario's settings.
_QUIET_TIME = 4 * MINUTE


class Aftermath:
    def __init__(self, trial):
        self._trial, self._finales = trial, Finales(trial)

    def play(self, lingering, sick):
        """`lingering` is the mishap that outlasts the storm, in the group `sick`."""
        trial = self._trial
        scenario = trial.scenario
        trial.log("The storm is over.")
        trial.settings, trial.slowness = settings(trial.settings, scan_interval=MINUTE), 0
        if scenario.life:
            self._finales.set_the_clock()
        if lingering:
            trial.mishaps.begin(lingering.kind, sick)
            for app in scenario.apps:
                trial.resize(app.name, 6)
            trial.pass_time(MINUTE)
            self._recover(3, but=sick)
            trial.mishaps.end(lingering.kind, sick)
        if scenario.pools and scenario.pools.obstacle == "sold out":
            self._outlast_a_stock_out()
        if scenario.life:
            self._finales.repair_then_heal()
        self._recover(4)
        self._come_to_rest()
        if scenario.life and scenario.life.finale:
            trial.log(f"FINALE {scenario.life.finale}")
            trial.promises.steady_since = None
            getattr(self._finales, scenario.life.finale)()
            self._recover(4)
            self._come_to_rest()
        if scenario.oddity is not None:
            self._host_an_odd_tenant(scenario.oddity)
        if scenario.deceit in trial.cloud.faults:
            self._be_deceived(scenario.deceit, list(trial.given)[-1])
        if trial.pools:
            trial.pools.ebb()

    def _outlast_a_stock_out(self):
        trial = self._trial
        restock = trial.mishaps.sell_out_for_good()
        for app in trial.scenario.apps:
            trial.resize(app.name, 4)
        trial.pass_time(MINUTE)
        self._recover(3)
        restock()

    def _host_an_odd_tenant(self, seed):
        """Its objects see the fleet shrink and the process restart, and then others need nodes."""
        trial = self._trial
        trial.promises.steady_since = None
        oddity = draw_oddity(seed, min(trial.api.truth.nodes, default=""), largest=200)
        trial.log(f"TENANT writes {oddity.story}")
        for manifest in oddity.manifests:
            trial.api.put(manifest)
        for app in trial.apps:
            trial.resize(app, 0)
        trial.pass_time(_QUIET_TIME)
        trial.bury(trial.process)
        trial.replace_process(1)
        trial.apps["late"] = late = App("late", 1.3, "plain", pod_template("late", cpu=1.3), 8)
        trial.api.put(manifests.replica_set(late.name, late.replicas, late.template))
        trial.pass_time(MINUTE)
        # A roll may have written just before the restart, and the new process then waits for that to show.
        self._recover(10, within=_QUIET_TIME + 2 * MINUTE * bool(trial.scenario.life))

    def _recover(self, promise, but=None, within=_RECOVERY_TIME):
        trial = self._trial
        deadline = trial.clock.now() + within + trial.mishaps.driver_pause
        while waiting := starved(trial, but):
            deadline = self._put_off(deadline)
            require(trial.clock.now() < deadline, promise, f"{waiting} could run, and still wait")
            trial.pass_time(MINUTE)

    def _put_off(self, deadline):
        """A booking is timed from the date on its condition, so the wait begins no earlier."""
        trial = self._trial
        is_early = trial.batch and trial.batch.tenants.is_booked_ahead_of(trial.loop_time())
        return max(deadline, trial.clock.now() + _RECOVERY_TIME) if is_early else deadline

    def _be_deceived(self, fault, group_id):
        """The group's load rises and falls, so that it is grown, drained and shrunk again and again."""
        trial = self._trial
        trial.promises.steady_since = None
        pinned = {"nodeSelector": trial.specs[group_id].labels}
        for name, rule in (("tide", apart("tide")), ("small", {})):
            trial.apps[name] = app = App(name, 0.1, "plain", pod_template(name, cpu=0.1, **pinned, **rule), 0)
            trial.api.put(manifests.replica_set(name, 0, app.template))

        def rise(small):
            trial.resize("tide", 4)
            trial.pass_time(3 * MINUTE)
            trial.resize("small", small)

        if fault is not Fault.FAILED_OPTIONAL_READS:
            rise(4)
        trial.log(f"MISHAP for good: {fault} {group_id}")
        trial.mishaps.begin(fault, group_id)
        trial.harm.begin(fault, group_id)
        for small in (6, 8, 10):
            trial.resize("tide", 0)
            trial.pass_time(8 * MINUTE)
            rise(small)
        if fault is Fault.FAILED_OPTIONAL_READS and trial.process.loop.fleet.groups[group_id].seen:
            self._recover(11)
        trial.mishaps.end(fault, group_id)
        trial.harm.end()
        trial.api.put(config_map(PAUSE_CONFIG_MAP))
        trial.pass_time(MINUTE)
        trial.api.delete("ConfigMap", f"kube-system/{PAUSE_CONFIG_MAP}")
        trial.pass_time(MINUTE)
        group = trial.process.loop.fleet.groups[group_id]
        require(
            not (group.stopped or group.cannot_drain), 11, f"{group_id} stays stopped once it was resumed"
        )
        self._recover(11)

    def _come_to_rest(self):
        trial = self._trial
        if trial.scenario.life:
            self._finales.converge()
        deadline, promises = trial.clock.now() + _RECOVERY_TIME + trial.mishaps.driver_pause, trial.promises
        promises.written_at = trial.clock.now()
        while True:
            trial.pass_time(MINUTE)
            nodes = trial.api.truth.nodes.values()
            ready = Counter(trial.group_of(node) for node in nodes if node.ready or node.opted_out)
            # A machine that failed is not given up if that would take its group below the minimum.
            free = ((i, spec) for i, spec in trial.specs.items() if not trial.ageing.is_held(i))
            coming = any(trial.target(i) > max(ready[i], spec.min_size) for i, spec in free)
            busy = coming or starved(trial, None) or any(node.hard_tainted is not None for node in nodes)
            if trial.batch and trial.batch.tenants.are_busy:
                busy, promises.written_at = True, trial.clock.now()
            if not busy and promises.steady_since is None:
                trial.log("All is calm.")
                promises.steady_since = trial.clock.now()
            if not busy and trial.clock.now() - promises.written_at >= _QUIET_TIME:
                break
            if trial.clock.now() > (deadline := self._put_off(deadline)):
                promises.check_no_mark_is_left(trial.process)
                raise Broken(8, "the fleet never comes to rest")
        promises.check_no_mark_is_left(trial.process)
        if trial.batch:
            trial.batch.check_the_calm()
        if trial.pools:
            trial.pools.check_the_calm()
