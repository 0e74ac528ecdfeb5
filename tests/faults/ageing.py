"""What is true of each node's later life: why it must go, and whether anything could keep it."""

import math
from typing import NamedTuple

from autoscaler.cluster.resources import CPU
from autoscaler.planning.settings import Budget
from tests.faults.life import MAX_AGE, STARTUP_TIME, UNREADY_TIME
from tests.faults.scenario import POOL

SAVING = ("Empty", "Underutilized")
_MOVABLE = ("plain", "pinned", "apart", "urgent", "sized")
_HEALTHY = {("Ready", "True"), ("KernelDeadlock", "False")}


class Facts(NamedTuple):
    """The cluster at one moment. The loop is judged by those of the last moment that it could see."""

    causes: dict[str, set[str]]
    """By node name, the causes that hold and are switched on."""
    sick: dict[str, float]
    """By node name, since when."""
    created: dict[str, float]
    """By node name, like the next."""
    pools: dict[str, object]

    def of_the_pool(self, name):
        own = [each for each in self.pools if self.pools[each] is self.pools[name]]
        return Facts(*({each: table[each] for each in own if each in table} for table in self))

    @property
    def nodes(self):
        return len(self.created)

    def nodes_before_the_sickness(self, known):
        """Those that came later may have been bought for the pods of the sick, and do not make them few."""
        onset = min((since for name, since in self.sick.items() if name in known), default=math.inf)
        return sum(created <= onset or name in self.sick for name, created in self.created.items())

    def sick_with(self, name, known):
        """Of the nodes whose group is not `known`, only those count that fell ill at about the same time."""
        return sum(
            n in known or abs(since - self.sick.get(name, math.inf)) <= 60 for n, since in self.sick.items()
        )


class Ageing:
    """Worked out from the cloud and the cluster, and never by the planner's code."""

    def __init__(self, trial):
        self._trial, self._cloud, self._truth = trial, trial.cloud, trial.api.truth
        self.flags = trial.settings.lifecycle
        self.pool = next(iter(trial.settings.config.pools), None)
        self.noticed = set()
        """Node UIDs."""
        self._been_ready, self._sick_since = set(), {}
        self.facts = Facts({}, {}, {}, {})

    def look(self):
        now, nodes = self._trial.clock.now(), [n for n in self._truth.nodes.values() if POOL in n.labels]
        self._sick_since = {n.uid: self._sick_since.get(n.uid, now) for n in nodes if _is_sick(n)}
        self._been_ready.update(node.uid for node in nodes if node.ready)
        old = self._drifted()
        causes = {node.name: self._causes(node, node.name in old, now) for node in nodes}
        # A young one may be taken to be starting, and a tainted one to have gone.
        judged = (node for node in nodes if now - node.created > STARTUP_TIME and node.hard_tainted is None)
        sick = {node.name: self._sick_since[node.uid] for node in judged if node.uid in self._sick_since}
        pools = {node.name: self._trial.pool_of(node) for node in nodes}
        self.facts = Facts(causes, sick, {node.name: node.created for node in nodes}, pools)

    def _drifted(self):
        cloud, created = self._cloud, self._trial.created
        return {
            cloud.node_name(group, member)
            for group in cloud.groups.values()
            for member in group.staying()
            if member.template_version < group.template_version or (created and created.is_outdated(group.id))
        }

    def _causes(self, node, is_old, now):
        flags, preferred = self.flags, self._trial.scenario.life.preferred
        loops_time = process.clock.now() if (process := self._trial.process) else now
        sick_for = now - self._sick_since.get(node.uid, math.inf)
        holds = {
            "Drifted": flags.replace_drifted_nodes and is_old,
            "Expired": flags.max_node_age and max(now, loops_time) - node.created >= 0.9 * MAX_AGE,
            "Unhealthy": flags.repair_after and sick_for >= 0,
            "Retired": node.asks_to_retire,
            "Interrupted": flags.handle_interruptions and node.uid in self.noticed,
            "FallenBack": preferred and node.labels[POOL] != preferred,
        }
        return {cause for cause, true in holds.items() if true}

    def may_repel(self, name):
        """Whether pods that landed on it would soon have to move again."""
        node = self._truth.nodes[name]
        is_old = self.flags.max_node_age and self._trial.clock.now() - node.created >= 0.8 * MAX_AGE
        created = self._trial.created
        is_old = is_old or (created and created.is_rolled_by_its_node_pool(self._trial.group_of(node)))
        return bool(is_old or self.facts.causes.get(name) or _is_sick(node))

    def is_dead(self, node):
        """Whether it has been down for too long to hope that its pods serve."""
        return not node.ready and (node.uid not in self._been_ready or self.sick_for(node) >= UNREADY_TIME)

    def sick_for(self, node):
        return self._trial.clock.now() - self._sick_since.get(node.uid, math.inf)

    def budget(self, cause, now):
        """How many ready nodes may be out of service for it."""
        flags = self._trial.settings.consolidation
        consolidates = self.pool.policy != "ScaleDown" if self.pool else flags.consolidation_enabled
        applies = consolidates or cause not in SAVING
        given = self.pool.budgets if self.pool and applies else None
        usual = [Budget("10%")] * (applies and not (flags.optimize and cause == "Empty"))
        budgets = given or ([flags.disruption_budget] if flags.disruption_budget else usual)
        most = min((self._allowed(each, cause, now) for each in budgets), default=math.inf)
        return self._allowed(Budget("10%"), cause, now) if most == math.inf and cause not in SAVING else most

    def _allowed(self, budget, cause, now):
        if (budget.reasons and cause not in budget.reasons) or (budget.schedule and now % 86400 >= 180):
            return math.inf
        return math.ceil(max(self.facts.nodes, 1) / 10) if budget.nodes == "10%" else budget.nodes

    def has_room(self, node):
        """Whether the ready nodes might hold its pods. It errs towards yes."""
        hosts = [
            n for n in self._truth.nodes.values() if n.ready and n.hard_tainted is None and n is not node
        ]
        free = {n.name: n.allocatable.get(CPU, 0) - sum(map(_cpu, self._staying(n))) for n in hosts}
        pods = [pod for pod in self._staying(node) if not pod.is_daemon_or_mirror]

        def fits(pod):
            roomy = (n for n in hosts if POOL in n.labels and _cpu(pod) <= free[n.name])
            return any(self._selects(pod, self._trial.group_of(n)) for n in roomy)

        return all(map(fits, pods)) and sum(map(_cpu, pods)) <= sum(max(each, 0) for each in free.values())

    def needs_a_purchase(self, node):
        """Whether its pods lack room elsewhere, and its own group could give it. It errs towards no."""
        pods = [pod for pod in self._staying(node) if not pod.is_daemon_or_mirror]
        are_movable = all(self._trial.rule_of(pod) in (*_MOVABLE, "sole") for pod in pods)
        return are_movable and not self.has_room(node) and self._can_buy(self._trial.group_of(node))

    def is_held(self, group_id):
        """Under `OnDelete`, a MachineDeployment gives up no new Machine while it has an old one."""
        if (group := self._cloud.groups.get(group_id)) is None:
            return False
        has_old = any(member.template_version < group.template_version for member in group.staying())
        return has_old and getattr(self._cloud, "kind", None) == "MachineDeployment"

    def _can_buy(self, group_id):
        """Another such machine. For a created group's, a new group may have to be created."""
        trial = self._trial
        return trial.can_grow(group_id) or (
            group_id not in trial.given and trial.can_grow(trial.created.like(group_id))
        )

    def owed(self):
        """The nodes that must go, and that nothing could keep. It errs towards none."""
        self.look()
        now = self._trial.clock.now()
        return {
            name: causes
            for name, found in self.facts.causes.items()
            if (causes := sorted(c for c in found if self._is_owed(self._truth.nodes[name], c, now)))
        }

    def _is_owed(self, node, cause, now):
        trial, truth = self._trial, self._truth
        sick = [n for n in truth.nodes.values() if _is_sick(n)]
        if cause == "Unhealthy":
            is_due = sick == [node]
        else:
            is_due = (
                not sick and cause != "Interrupted" and (cause != "Expired" or now - node.created >= MAX_AGE)
            )
        if not is_due or node.opted_out or not self.budget(cause, now):
            return False
        if (cause == "Drifted" and not self._cloud.shows_drift) or not self.may_drain(node, cause):
            return False
        own = trial.group_of(node)
        if cause == "Drifted" and not (own in trial.given or trial.created.is_offered(own)):
            return False
        if self.is_held(own) and cause != "Drifted":
            return False
        home = trial.ids[trial.scenario.life.preferred] if cause == "FallenBack" else own
        spec, own_spec, can_buy = trial.specs[home], trial.specs[own], self._can_buy(home)
        pods = [pod for pod in self._staying(node) if not pod.is_daemon_or_mirror]
        is_spare = trial.target(own) > own_spec.min_size
        if cause == "FallenBack":
            fits = sum(map(_cpu, self._staying(node))) <= 1000 * spec.cpu and spec.price <= own_spec.price
            fits &= all(self._selects(pod, home) for pod in pods)
            return bool(pods) and fits and can_buy and is_spare
        return can_buy or (not pods and (is_spare or trial.can_replace(own)))

    def may_drain(self, node, cause):
        is_bounded = (
            self.pool and self.pool.termination_grace_period and cause not in ("FallenBack", "Interrupted")
        )
        for pod in (pod for pod in self._staying(node) if not pod.is_daemon_or_mirror):
            app, budget = self._trial.app_of(pod), self._truth.budgets.get(f"default/{pod.labels.get('app')}")
            starts_first = self.flags.start_successors_first and cause != "Interrupted"
            if app is None or app.rule not in (*_MOVABLE, "sole"):
                return False
            if starts_first and app.rule == "sole" and node.ready:
                continue
            if (
                starts_first
                and self.pool
                and self.pool.sole_replicas == "Keep"
                and self._trial.replicas(app) == 1
            ):
                return False
            if budget and not budget.allowed and not is_bounded:
                return False
        return True

    def _staying(self, node):
        return [pod for pod in self._truth.pods_on(node.name) if pod.deleted is None]

    def _selects(self, pod, group_id):
        app = self._trial.app_of(pod)
        return app is None or app.selects(self._trial.specs[group_id])


def _is_sick(node):
    return any(
        c.type in ("Ready", "KernelDeadlock") and (c.type, c.status) not in _HEALTHY for c in node.conditions
    )


def _cpu(pod):
    return dict(pod.shape.requests).get(CPU, 0)
