"""Promises 12 to 14: a needed node goes only for a true cause, within its budgets, and in a safe order."""

from collections import Counter
from dataclasses import dataclass

from autoscaler.planning import reasons
from autoscaler.planning.model import Command
from tests.faults.ageing import SAVING
from tests.faults.promises import require

_ROOM_FIRST = ("Drifted", "Expired", "Retired", "FallenBack")
_MAY_PASS_BUDGETS = ("Drifted", "Expired", "Retired", "Unhealthy")
_TOLD_BY_THE_CLOUD = ("Drifted", "Interrupted")
_GRACE_PERIOD = 100


@dataclass
class _Removal:
    """One that has begun, by the taint on its node."""

    command: Command
    decided_at: float
    tainted_at: float
    was_ready: bool
    had_room: bool = False


class Renewals:
    """The loop is asked only for the cause that it claims."""

    def __init__(self, trial):
        self._trial, self._truth, self._ageing = trial, trial.api.truth, trial.ageing
        self._removals = {}
        """By node UID."""
        self._restarts = Counter()
        """By node name."""
        self._bought, self._seen = {}, None
        self.allows_since = {}
        """By key, since when each pod budget has allowed an eviction without a break."""
        self.launches = Counter()
        """By cause and group id, the machines that commands have brought."""
        self.deletions = Counter()
        """By cause."""
        self.probes = self.purchases = 0

    def look(self):
        nodes, now = self._truth.nodes.values(), self._trial.clock.now()
        allowing = (key for key, budget in self._truth.budgets.items() if budget.allowed > 0)
        self.allows_since = {key: self.allows_since.get(key, now) for key in allowing}
        for node in nodes:
            if (removal := self._removals.get(node.uid)) and node.hard_tainted is not None:
                removal.had_room = removal.had_room or self._ageing.has_room(node)
        seen = (
            {(node.uid, node.ready, *self._ageing.facts.causes.get(node.name, ())) for node in nodes},
            {pod.uid for pod in self._truth.pods.values()},
            self._trial.promises.upsets,
        )
        if seen != self._seen:
            self._bought, self._seen = {}, seen

    def cause_of(self, node_name):
        node = self._truth.nodes.get(node_name)
        return removal.command.cause if node and (removal := self._removals.get(node.uid)) else None

    def tainted(self, process, node):
        origin, now = process.origin, self._trial.clock.now()
        command = next(each for each in origin.plan.commands if node.name in each.nodes)
        cause, facts = command.cause, origin.facts
        was_ready = node.ready and origin.fleet.states[node.name].name == "READY"
        self._removals[node.uid] = removal = _Removal(command, origin.at, now, was_ready)
        is_true = cause in SAVING or cause in facts.causes.get(node.name, ())
        if not is_true and cause in _TOLD_BY_THE_CLOUD:  # which is heard even while the cluster is not seen
            self._ageing.look()
            is_true = cause in self._ageing.facts.causes.get(node.name, ())
        require(is_true, 12, f"{node.name} is not {cause}, or that is off")
        if cause == "Unhealthy":
            facts = facts.of_the_pool(node.name)
            sick = facts.sick_with(node.name, origin.fleet.members)
            size = facts.nodes_before_the_sickness(origin.fleet.members)
            is_few = sick <= max(1, size / 5)
            require(is_few, 12, f"{node.name} is repaired, with {sick} of {size} sick")
            lasted = self._ageing.sick_for(node)
            is_early = (
                0 <= lasted < self._ageing.flags.repair_after - 2 and origin.at == now and process.fresh
            )
            require(not (is_early and process.is_on_time), 12, f"{node.name} is repaired after {lasted} s")
        if cause != "Interrupted" and was_ready:
            self._check_budget(node, removal, process)

    def _check_budget(self, node, removal, process):
        def counts(other):
            is_ahead = other.decided_at < removal.decided_at or other.command.cause == removal.command.cause
            return other.was_ready and other.decided_at <= removal.decided_at and is_ahead

        tainted = (n for n in self._truth.nodes.values() if n.hard_tainted is not None)
        tainted = (n for n in tainted if self._trial.pool_of(n) is self._trial.pool_of(node))
        out = sorted(n.name for n in tainted if n.uid in self._removals and counts(self._removals[n.uid]))
        cause, when = removal.command.cause, removal.decided_at if process.is_on_time else 3600
        require(
            len(out) <= self._ageing.budget(cause, when), 6, f"{out} are out of service, as one is {cause}"
        )

    def evicted(self, pod):
        """Before the Eviction API is asked."""
        if removal := self._removal_under(pod):
            self._check_room(pod, removal)
            self._check_sole_replica(pod, removal)

    def restarted(self, pod):
        require(self._ageing.flags.start_successors_first, 14, f"{pod.key} was restarted, though that is off")
        if removal := self._removal_under(pod):
            self._check_room(pod, removal)
            self._restarts[pod.node] += 1
            require(self._restarts[pod.node] <= 2, 14, f"{pod.key} was restarted again and again")

    def deleted(self, process, pod):
        """A pod is deleted, which no budget can refuse."""
        pool = self._ageing.pool
        require(pool and pool.termination_grace_period, 6, f"{pod.key} was deleted, with no grace period set")
        if removal := self._removal_under(pod):
            cause, waited = removal.command.cause, self._trial.clock.now() - removal.tainted_at
            require(cause in _MAY_PASS_BUDGETS, 6, f"{pod.key} was deleted from a node that is {cause}")
            is_due = waited >= _GRACE_PERIOD - pod.traits.grace - 5 * (not process.is_on_time)
            require(is_due, 6, f"{pod.key} was deleted past its budget after only {waited} s")

    def _removal_under(self, pod):
        current, node = self._truth.pods.get(pod.key), self._truth.nodes.get(pod.node)
        is_live = (
            current and current.uid == pod.uid and current.deleted is None and not pod.is_daemon_or_mirror
        )
        return self._removals.get(node.uid) if is_live and node else None

    def _check_room(self, pod, removal):
        cause, node = removal.command.cause, self._truth.nodes[pod.node]
        is_excused = self._ageing.is_dead(node) or (
            cause == "Retired" and not (removal.was_ready and node.ready)
        )
        if cause in _ROOM_FIRST and not is_excused:
            require(
                removal.had_room, 13, f"{pod.key} left a node that is {cause} before a ready node had room"
            )

    def _check_sole_replica(self, pod, removal):
        ageing, app = self._ageing, self._trial.app_of(pod)
        if not (ageing.flags.start_successors_first and app and app.rule == "sole"):
            return
        serving = [
            p.key
            for p in self._truth.pods.values()
            if self._trial.app_of(p) is app and p.ready and not p.deleted
        ]
        keeps = ageing.pool and ageing.pool.sole_replicas == "Keep"
        has_failed = self._restarts[pod.node] >= 2 or self._truth.deployment_of(pod).stalled
        # A pod that is not ready in the loop's view has nothing to lose.
        is_excused = removal.command.cause == "Interrupted" or not pod.ready or (has_failed and not keeps)
        require(
            is_excused or serving != [pod.key], 14, f"{pod.key} was evicted before its successor was ready"
        )

    def machine_deleted(self, group_id, node_name, in_place):
        self.deletions[cause := self.cause_of(node_name)] += 1
        self.launches[cause, group_id] += in_place

    def bought(self, origin, grow):
        """Nothing is bought twice for a node that must go, while nothing has changed and no other must go."""
        plan, facts = origin.plan, origin.facts
        self.purchases += 1
        self.probes += isinstance(grow.reason, reasons.Probe)
        commands = (each.command for each in origin.fleet.in_flight)
        command = next((c for c in commands if grow.reason == reasons.Replaces(c.nodes)), None)
        if command:
            self.launches[command.cause, grow.group] += grow.nodes
        if command and command.cause not in SAVING:
            is_alone = {*plan.wanted, *origin.fleet.leaving} <= set(command.nodes) and not plan.pending
            total = self._bought[command.nodes] = self._bought.get(command.nodes, 0) + grow.nodes
            is_twice = is_alone and total > len(command.placement.replacements)
            require(not is_twice, 4, f"{total} machines were bought in place of {command.nodes}")
        pods = (pod for key in grow.pods if (pod := self._truth.pods.get(key)))
        for key in (pod.key for pod in pods if "Interrupted" in facts.causes.get(pod.node, ())):
            earlier = self._bought.setdefault(key, origin.at)
            require(earlier >= origin.at or plan.pending, 4, f"{key} has notice, and was bought for twice")
