"""The promises, checked against what is true in the cloud and the cluster, at each write and each step."""

from collections import Counter
from contextlib import contextmanager
from itertools import accumulate

from autoscaler.cluster import keys
from autoscaler.planning import reasons
from autoscaler.planning.disruption.scale_in.steer import ScaleIn
from autoscaler.planning.model import Trend, Trends
from autoscaler.planning.settings import pool_of
from nodegroups import Throttled
from nodegroups.testing import Fault
from tests.faults.latecomers import Latecomers

_LAUNCH_FAULTS = (Fault.OUT_OF_CAPACITY, Fault.OVER_QUOTA, Fault.NEVER_REGISTERS, Fault.DYING_LAUNCHES)
_JOURNAL_TIME = 120


class Broken(BaseException):
    """Not an `Exception`, which the loop would take for a failed call."""

    def __init__(self, promise, how):
        super().__init__(f"promise {promise}: {how}")
        self.promise = promise


def require(condition, promise, how):
    if not condition:
        raise Broken(promise, how)


class Promises:
    def __init__(self, trial):
        self._trial, self._cloud, self._truth = trial, trial.cloud, trial.api.truth
        self.era = 0
        """Rises with whatever may call for another purchase."""
        self.upsets = 0
        """Likewise, with whatever of that the cluster does not show."""
        self.opted_out = set()
        self.refused = set()
        """The UIDs of the pods whose eviction a pod budget has refused."""
        self.written_at = 0
        self.windows = 0
        """How many writes met a hand that no read could have shown."""
        self.steady_since = None
        """Set once nothing but the loop changes anything."""
        self._shrunk_in_peace = set()
        self._bought_in, self._landed = {}, []
        self._machines, self._accounted, self._seen = set(), set(), None
        self._grown_at = {}
        self._handled, self._hidden_hands, self._to_report = set(), set(), {}
        self._failed_launches, self._plan = set(), None
        self.latecomers = Latecomers(trial)

    def excuse(self, machine_ids):
        self._accounted.update(machine_ids)
        self.upset()

    def upset(self):
        self.era += 1
        self.upsets += 1

    def has_shrunk_in_peace(self, group_id):
        return self.steady_since is not None and group_id in self._shrunk_in_peace

    @contextmanager
    def hand_on(self, group_id):
        before = self._machines_of(group_id)
        yield
        self.excuse(before.keys() - self._machines_of(group_id).keys())
        self._accounted.update(self._cloud.unnamed_victims)
        self._handled.add(group_id)
        if self._has(Fault.STALE_READS, group_id):
            self._hidden_hands.add(group_id)

    def look(self):
        """After the cluster has moved."""
        self.latecomers.look()
        machines = {m.id for group_id in self._trial.specs for m in self._machines_of(group_id).values()}
        self._accounted.update(
            m.id for group in self._cloud.groups.values() for m in group.members if m.dies_at
        )
        for group_id in filter(self._picks_victims, self._trial.specs):
            self._handled.add(group_id)
            self.excuse(self._cloud.unnamed_victims)
        lost = sorted({*self._machines - machines, *self._cloud.unnamed_victims} - self._accounted)
        require(not lost, 1, f"{lost} went without being named")
        self._machines = machines
        self._hidden_hands = {group for group in self._hidden_hands if self._has(Fault.STALE_READS, group)}
        nodes = {(n.uid, n.ready, n.hard_tainted) for n in self._truth.nodes.values()}
        seen = nodes, {pod.uid for pod in self._truth.pods.values()}
        self.era += seen != self._seen
        self._seen = seen
        self._failed_launches = {
            group_id
            for group_id in self._trial.specs
            if any(self._has(fault, group_id) for fault in _LAUNCH_FAULTS)
            or self._trial.mishaps.is_sold_out(group_id)
            or (group_id in self._failed_launches and self._coming(group_id))
        }
        self.era += bool(self._failed_launches)
        self.upsets += bool(self._failed_launches)

    def stepped(self, process):
        loop = process.loop
        self._check_reports(process)
        if (plan := loop.plan) is None or plan is self._plan:
            return
        self._plan, seen = plan, loop.snapshot
        self._trial.harm.stepped(loop.fleet)
        waiting = {key for key, pod in seen.unbound.items() if pod.unschedulable and pod.deleted is None}
        silent = waiting - {key for grow in plan.grow for key in grow.pods} - plan.pending.keys()
        silent |= seen.nodes.keys() - {order.node for order in plan.remove} - plan.kept.keys()
        require(not silent, 9, f"no reason is given for {sorted(silent)}")
        for name, node in seen.nodes.items():
            begun = node.removal and not node.removal.deleting_since
            if begun and node == self._truth.nodes.get(name) and not loop.fleet.stale:
                require(name in loop.fleet.leaving, 4, f"nobody carries out or undoes the removal of {name}")

    def update_node(self, process, name, edit):
        before = self._truth.nodes.get(name)
        changed = self._trial.api.update_node(name, edit)
        if changed:
            self.written_at = self._trial.clock.now()
        if changed and before.hard_tainted is None and self._truth.nodes[name].hard_tainted is not None:
            require(process.origin.fresh, 5, f"{name} was tainted on a stale view")
            require(not before.opted_out, 6, f"{name} was tainted though it had opted out")
            rules = self._trial.settings.consolidation
            if self.latecomers.tainted(process, before):
                return changed
            if self._trial.batch:
                self._trial.batch.removals.tainted(process.origin, before)
            if self._trial.scenario.life:
                self._trial.renewals.tainted(process, before)
            elif rules.disruption_budget:
                nodes = (n for n in self._truth.nodes.values() if not self.latecomers.includes(n.name))
                nodes = (n for n in nodes if self._trial.pool_of(n) is self._trial.pool_of(before))
                out = sorted(n.name for n in nodes if n.hard_tainted is not None)
                require(len(out) <= rules.disruption_budget.nodes, 6, f"{out} are out of service at once")
        return changed

    def update_status(self, process, kind, key, edit):
        self._trial.mishaps.may_refuse_status()
        before = self._trial.batch.provisioned()
        if changed := self._trial.api.update_status(kind, key, edit):
            self.written_at = self._trial.clock.now()
            self._trial.batch.status_written(process, before)
        return changed

    def evict(self, process, pod, grace):
        self._check_ending(process, pod)
        self._trial.renewals.evicted(pod)
        try:
            self._trial.api.evict(pod, grace)
        except Throttled:
            self.refused.add(pod.uid)
            raise

    def delete_pod(self, process, pod, grace):
        self._check_ending(process, pod)
        self._trial.renewals.deleted(process, pod)
        self._trial.api.delete_pod(pod, grace)

    def restart(self, process, deployment, pod, record):
        self._check_ending(process, pod)
        self._trial.api.restart(deployment, pod, record)
        self._trial.renewals.restarted(pod)

    def _check_ending(self, process, pod):
        require(process.fresh, 5, f"{pod.key} was evicted on a stale view")
        rule = self._trial.rule_of(pod)
        require(rule not in ("not safe", "do not disrupt"), 6, f"{pod.key} was evicted against its wish")
        is_guess = rule == "claims" or (pod.shape.unsimulated and not pod.is_daemon_or_mirror)
        is_doomed = (
            self._trial.renewals.cause_of(pod.node) == "Interrupted" or pod.key not in self._truth.pods
        )
        is_doomed |= self.latecomers.includes(pod.node)
        require(is_doomed or not is_guess, 7, f"{pod.key} was evicted on a guess")
        self._trial.harm.evicted(pod)
        if self._trial.batch:
            self._trial.batch.removals.evicted(pod)

    @contextmanager
    def cloud_write(self, process, group_id, expected, change, named, in_place):
        before, machines = self._trial.target(group_id), self._machines_of(group_id)
        try:
            yield
        finally:
            self._trial.follow_created_groups()
            after, left = self._trial.target(group_id), self._machines_of(group_id)
            gone = {i: machine for i, machine in machines.items() if i not in left}
            self._accounted.update(named)
            asked = [machines[i] for i in named if i in machines]
            self._trial.harm.written(group_id, before, after, asked, gone.values())
            if after != before or gone:
                self._trial.log(f"CLOUD {group_id} {before} -> {after} {' '.join(gone)}")
                self.written_at = self._trial.clock.now()
                require(process.leads, 5, f"{group_id} was written to without the lease")
                require(not self._has(Fault.THROTTLED_READS, group_id), 2, "a write followed a failed read")
                if group_id in self._hidden_hands:
                    self._expect_report(process, group_id, gone.keys() - set(named))
                else:
                    self._check_size(group_id, before, after, expected, change, named)
                    require(after == before or not in_place, 2, f"to replace {named} changed the size")
                    is_named = gone.keys() <= set(named) or self._picks_victims(group_id)
                    require(is_named, 1, f"the cloud picked {sorted(gone)}")
                    if change > 0:
                        self._check_limits(process, group_id)
                        self._check_purchase(process.origin, group_id, expected)
                        self._grown_at[group_id] = self._trial.clock.now()
                if named:
                    self._check_deletion(process, group_id, [gone[i] for i in named if i in gone], in_place)
                self.era += change <= 0
                self.upsets += change <= 0

    def _check_size(self, group_id, before, after, expected, change, named):
        spec = self._trial.specs[group_id]
        if named:
            require(0 <= before - after <= len(named), 2, f"{named} took {group_id} from {before} to {after}")
        else:
            meant = f"from {expected} by {change:+}"
            require((before, after) == (expected, expected + change), 2, f"{before} -> {after}, not {meant}")
        require(spec.min_size <= after <= spec.max_size, 6, f"{group_id} left its bounds, at {after}")

    def _check_deletion(self, process, group_id, machines, in_place):
        require(process.origin.fresh, 5, "a deletion was sent on a stale view")
        now, on_time = self._trial.clock.now(), process.is_on_time
        for machine in machines:
            if node := self._truth.nodes.get(machine.node_name):
                is_late = machine.id in process.origin.given_up
                is_kept = node.uid in self.opted_out and not is_late
                require(not is_kept, 6, f"{node.name} was deleted though it had opted out")
                for pod in self._truth.pods_on(node.name):
                    evicted = pod.deleted is not None and (pod.deleted <= now or not on_time)
                    may_end = pod.is_daemon_or_mirror or (is_late and self.latecomers.is_past_help(pod))
                    require(evicted or may_end, 1, f"{node.name} was deleted under {pod.key}")
                self._trial.renewals.machine_deleted(group_id, node.name, in_place)
                if batch := self._trial.batch:
                    batch.removals.check(node)
                if self.steady_since is not None and not (batch and batch.views.lacks_driver(node)):
                    self._shrunk_in_peace.add(group_id)

    def _check_purchase(self, origin, group_id, size):
        for grow in (each for each in origin.plan.grow if (each.group, each.size) == (group_id, size)):
            self._trial.renewals.bought(origin, grow)
            if self._trial.batch:
                self._trial.batch.purchases.bought(origin, grow)
            if isinstance(grow.reason, reasons.PodsNeedRoom):
                # A removal may also let older pods in under the cluster's limits.
                if self._shrunk_in_peace and self.steady_since is not None:
                    pods = filter(None, map(self._truth.pods.get, grow.pods))
                    evicted = any(pod.created >= self.steady_since for pod in pods)
                    churn = evicted or group_id in self._shrunk_in_peace
                    require(not churn, 8, f"{group_id} grew to replace a node just removed")
                again = [key for key in grow.pods if self._is_provided_for(key, origin)]
                misled = (self._misled(self._bought_in[key], {group_id: size}) for key in again)
                how = f"{group_id} grew for {again}, whose machines are on their way"
                require(len(again) <= max(misled, default=0), 4, how)
                self._bought_in |= dict.fromkeys(grow.pods, origin)
                self._landed.append(grow)

    def _is_provided_for(self, key, origin):
        """A write that hung may land after a later purchase, and the pods of a refused one need room too."""
        earlier = self._bought_in.get(key)
        return (
            earlier is not None
            and earlier.era == self.era
            and earlier.at <= origin.at
            and all(grow in self._landed for grow in earlier.plan.grow if grow.pods)
        )

    def _misled(self, origin, sizes):
        """How many pods a plan seated on machines that were never bought. They may take others' seats."""
        sizes = {group_id: self._trial.target(group_id) for group_id in self._trial.specs} | sizes
        in_vain = [
            reasons.AwaitsNode(g.id) for g in origin.fleet.groups.values() if g.target > sizes.get(g.id, 0)
        ]
        return sum(reason in in_vain for reason in origin.plan.pending.values())

    def _check_limits(self, process, grown):
        """What another hand added is not counted until the loop has been able to read it.

        Nor is what was asked for too long before a restart to be in the journal, and had no node yet.
        """
        origin, forgotten = process.origin, process.started_at - _JOURNAL_TIME
        read = {group.id for group in origin.fleet.groups.values() if not group.unreadable}
        unread = {group_id for group_id, at in self._grown_at.items() if at < forgotten} - read
        sizes = Counter({group_id: self._trial.target(group_id) for group_id in self._trial.specs})
        old = (node for node in self._truth.nodes.values() if node.created < process.started_at - 1)
        nodes = Counter(map(self._trial.group_of, old))
        for group_id in (self._handled | unread) - {grow.group for grow in origin.plan.grow}:
            known = origin.fleet.groups.get(group_id)
            sizes[group_id] = min(sizes[group_id], known.target if known else nodes[group_id])
        for grow in origin.plan.grow:
            if grow.group in self._handled:
                sizes[grow.group] = min(sizes[grow.group], grow.size + grow.nodes)
        require(self._trial.within_limits(sizes), 6, f"the cluster's limits are passed, at {dict(sizes)}")
        require(self._trial.may_grow_to(sizes, grown), 6, f"a quota or a pool's limit is passed: {+sizes}")

    def meets_hidden_hand(self, group_id, machines):
        """For a group that is deleted: whether no read could show that someone had just grown it."""
        if is_hidden := group_id in self._hidden_hands:
            self.windows += 1
            self.excuse(machines)
        return is_hidden

    def _expect_report(self, process, group_id, victims):
        """The one window: a size is set outright, on a read that does not show another hand's change yet."""
        self.windows += 1
        self.excuse([*victims, *self._cloud.unnamed_victims])
        (group,) = (group for group in process.provider.node_groups() if group.id == group_id)
        known = {instance.id for instance in group.instances() if instance.state == "running"}
        self._to_report |= dict.fromkeys(sorted(victims & known), (process, self._trial.clock.now()))

    def _check_reports(self, process):
        for victim, (witness, since) in list(self._to_report.items()):
            if witness is not process or any(f"machine {victim} left" in line for line in self._trial.trace):
                del self._to_report[victim]
            elif self.steady_since is not None:
                require(self._trial.clock.now() - since < 120, 1, f"the loss of {victim} was never reported")

    def check_no_mark_is_left(self, process):
        may_go = {
            *process.loop.plan.memory.unneeded_since,
            *self._first_to_empty(process.loop, process.clock.now()),
        }
        for name, node in self._trial.api.objects["Node"].items():
            taints = {taint["key"] for taint in node["spec"].get("taints", ())}
            marks = taints & {keys.HARD_TAINT} | node["metadata"].get("annotations", {}).keys() & {
                keys.REMOVAL
            }
            if not (name in may_go or self._trial.ageing.may_repel(name)):
                marks |= taints & {keys.SOFT_TAINT}
            require(not (marks or node["spec"].get("unschedulable")), 4, f"{name} is left with {marks}")

    def _first_to_empty(self, loop, now):
        """A tenth by price of each pool whose load is changing, or was so at the last scan."""
        memory, fleet = loop.plan.memory, loop.fleet
        pools = {name: pool_of(loop.settings, each.group_id).name for name, each in fleet.members.items()}
        for pool, load in memory.recall(Trends).loads.items():
            if Trend.CHANGING in (load.trend(now), load.trend(now - loop.settings.loop.scan_interval)):
                prices = {name: fleet.prices[name].hourly for name in pools if pools[name] == pool}
                order = [name for name in memory.recall(ScaleIn).order if name in prices]
                sums = zip(order, accumulate(map(prices.get, order)), strict=True)
                yield from (name for name, total in sums if total <= sum(prices.values()) / 10 + 1e-9)

    def _has(self, fault, group_id):
        return self._trial.mishaps.active[fault, group_id]

    def _picks_victims(self, group_id):
        return self._has(Fault.IGNORED_NAMES, group_id) or self._has(Fault.UNDONE_RESIZES, group_id)

    def _coming(self, group_id):
        return self._trial.target(group_id) - sum(bool(m.node) for m in self._trial.machines(group_id))

    def _machines_of(self, group_id):
        return {machine.id: machine for machine in self._trial.machines(group_id)}
