"""Promise 15, and sharper checks of 12: one thing befalls a calm cluster, and only `kill -9` besides."""

from autoscaler.planning import reasons
from autoscaler.planning.settings import Condition
from autoscaler.sandbox.scenario.model import Heal, Machines, NewTemplate, Sicken
from nodegroups.testing import Fault, MemoryCloud
from tests.builders import HOUR, MINUTE
from tests.faults.promises import require
from tests.faults.scenario import POOL

# A group whose new nodes keep falling ill is given a pause of up to four hours.
_LONGEST_WAIT = 5 * HOUR
# Near a deadline, an eviction that a pod budget allows must be made within this time.
_RETRY_TIME = 5


class Finales:
    def __init__(self, trial):
        self._trial, self._random, self._truth = trial, trial.random, trial.api.truth
        self._ageing, self._renewals, self._play = trial.ageing, trial.renewals, trial.faults.play

    def set_the_clock(self):
        """A node's age and conditions are timed by the cluster's clock, so ours must agree in the end."""
        trial = self._trial
        trial.mishaps.clock_error = 0
        if trial.process and not trial.process.is_on_time:
            trial.bury(trial.process)
            trial.replace_process(1)
            trial.pass_time(2)

    def repair_then_heal(self):
        self.converge()
        self._play(Heal(Machines(most=None)))

    def converge(self):
        """Every node goes that must, unless something could keep it."""
        trial, deadline = self._trial, self._trial.clock.now() + _LONGEST_WAIT
        while owed := self._ageing.owed():
            plan = trial.process and trial.process.loop.plan
            kept = {name: str(plan.kept.get(name)) for name in owed} if plan else {}
            require(trial.clock.now() < deadline, 15, f"{owed} must go, and could: {kept}")
            trial.pass_time(MINUTE)

    def roll(self):
        self._play(NewTemplate(None, is_bad=False))
        self._pass_with_kills(5 * MINUTE)

    def bad_template(self):
        trial, group_id = self._trial, self._random.choice(list(self._trial.given))
        name, launches = trial.specs[group_id].name, self._renewals.launches
        before, said = launches["Drifted", group_id], len(trial.trace)
        self._play(NewTemplate(name, is_bad=True))
        kills = self._pass_with_kills(4 * MINUTE)
        trial.pass_time(10 * MINUTE)
        tried = launches["Drifted", group_id] - before
        require(tried <= 1 + kills, 12, f"{tried} machines of a bad template were launched for {name}")
        stopped = str(reasons.RollStopped(group_id, "")).partition(": ")[0]
        causes = (
            self._ageing.facts.causes.get(node.name)
            for node in self._truth.nodes.values()
            if node.labels[POOL] == name and not node.opted_out
        )
        is_left = any(each and each - {"FallenBack"} == {"Drifted"} for each in causes)
        is_told = any(stopped in line for line in trial.trace[said:])
        require(is_told or not (tried and is_left), 12, f"nothing says that the roll of {name} has stopped")
        self._play(NewTemplate(name, is_bad=False))

    def notice(self):
        """It buys at once, and no pod that may be evicted is on the machine when it is taken."""
        trial, nodes = self._trial, sorted(self._truth.nodes.values(), key=lambda node: node.name)
        if not (nodes := [node for node in nodes if node.ready and not node.opted_out]):
            return
        node, lost = self._random.choice(nodes), len(trial.kubelets.casualties)
        # Through an adapter, a cloud's own notices come by a thread or a poll.
        is_prompt = isinstance(trial.cloud, MemoryCloud) or not trial.cloud.shows_notices
        is_owed, bought = is_prompt and self._ageing.needs_a_purchase(node), self._renewals.purchases
        # Compute Engine's maintenance is read once a minute, and its taint names no deadline.
        is_maintenance = (
            node.provider_id.startswith("gce:") and not trial.kubelets.machines[node.name].node.spot
        )
        if is_maintenance and not trial.cloud.shows_notices:
            return
        trial.give_notice(Machines(node=node.name), seconds := (6 if is_maintenance else 2) * MINUTE)
        deadline = trial.clock.now() + seconds
        trial.pass_time(1)
        require(
            not is_owed or self._renewals.purchases > bought,
            13,
            f"{node.name}'s notice bought nothing at once",
        )
        self._pass_with_kills(MINUTE)
        trial.pass_time(deadline - 1 - trial.clock.now())
        allowing = {
            key for key, since in self._renewals.allows_since.items() if since <= deadline - _RETRY_TIME
        }
        held = self._truth.budgets.keys() - allowing
        trial.pass_time(MINUTE + 2)
        for pod in trial.kubelets.casualties[lost:]:
            is_held = f"default/{pod.labels['app']}" in held
            is_held |= trial.rule_of(pod) in ("not safe", "do not disrupt")
            require(is_held, 13, f"{pod.key} had {seconds} s of notice, and went with its machine")

    def plague(self):
        """`Renewals` sees to it that repair stands back. Then all but one node recover."""
        self._play(Sicken(Machines(most=None), Condition("KernelDeadlock")))
        self._pass_with_kills(4 * MINUTE)
        for name in sorted(self._truth.nodes)[1:]:
            self._play(Heal(Machines(node=name)))
        self.converge()
        self._play(Heal(Machines(most=None)))

    def stock_out(self):
        """The preferred group loses its machines, and has none for half an hour."""
        trial, preferred = self._trial, self._trial.scenario.life.preferred
        if preferred is None:
            return
        group_id = trial.ids[preferred]
        trial.mishaps.begin(Fault.OUT_OF_CAPACITY, group_id)
        for machine in trial.cloud.machines(group_id):
            trial.preempt(machine)
        self._pass_with_kills(10 * MINUTE)
        renewals = self._renewals
        moved, probes = renewals.deletions["FallenBack"], renewals.probes
        trial.pass_time(20 * MINUTE)
        moved, probes = renewals.deletions["FallenBack"] - moved, renewals.probes - probes
        require(probes <= 3, 8, f"{probes} probes were sent during a stock-out")
        has_none = all(node.labels[POOL] != preferred for node in self._truth.nodes.values())
        require(not (moved and has_none), 8, f"{moved} nodes went for a group that delivers nothing")
        trial.mishaps.end(Fault.OUT_OF_CAPACITY, group_id)

    def _pass_with_kills(self, seconds):
        """Returns how many it aimed at the writes of that time."""
        mishaps, kills = self._trial.mishaps, self._random.randint(0, 2)
        for _ in range(max(kills, 1)):
            if kills:
                mishaps.kill_within(self._random.randint(1, 14))
            self._trial.pass_time(seconds / max(kills, 1))
        mishaps.disarm()
        return kills
