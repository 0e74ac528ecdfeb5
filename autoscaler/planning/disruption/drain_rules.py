"""Which pods keep their node from being drained."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator

from autoscaler.cluster.budgets import Budget
from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.disruption.sole_replicas import SoleReplicas
from autoscaler.planning.model import INTERRUPTED, SAVING_CAUSES, NodeState, Situation
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import OPTIONAL_CAUSES, Allow, Pool, Settings, lifecycle_of, pool_of
from autoscaler.scheduling.devices.holders import named_claims, sharers

NOT_SAFE = ("false", "on-completion")
_SYSTEM = "kube-system"
_BY_BUDGETS = (
    reasons.BudgetExhausted,
    reasons.SeveralBudgets,
    reasons.BudgetNotSimulated,
    reasons.SharesClaim,
)
_CANNOT_AWAIT_JOBS = ("Unhealthy", "Retired", INTERRUPTED)


def drain_blockers(situation: Situation, node: str, cause: str = "Underutilized") -> Iterator[Reason]:
    """Every reason why the node may not be drained for this cause.

    Plain scale-down follows the flags alone. Otherwise the pool may waive some, and spares Jobs.
    """
    pods, group = situation.snapshot.pods_on(node), situation.fleet.group_of(node)
    if group is None:
        yield from pod_blockers(situation, pods)
        return
    settings = situation.settings
    pool = pool_of(settings, group.id)
    is_consolidated = pool.consolidates and situation.fleet.states[node] is NodeState.READY
    allow = pool.allow if is_consolidated or (cause and cause not in SAVING_CAUSES) else None
    lifecycle, is_bounded = lifecycle_of(settings, pool), grace_period(settings, pool, cause) > 0
    spared: dict[type[Reason], bool] = {
        reasons.GangRunning: cause != INTERRUPTED and not pool.allow.evict_gang_pods,
        reasons.ConsumerRunning: cause in OPTIONAL_CAUSES,
    }
    sole = SoleReplicas(situation.snapshot, settings, situation.fleet.history, situation.now)
    for pod in pods:
        is_sole = lifecycle.start_successors_first and cause != INTERRUPTED and sole.includes(pod)
        hindrance = sole.hindrance(pod) if is_sole else None
        is_evicted = not is_sole or (
            isinstance(hindrance, reasons.CannotStartFirst) and lifecycle.sole_replicas == "Evict"
        )
        for reason in pod_blockers(situation, [pod]):
            if isinstance(reason, _BY_BUDGETS):
                if is_evicted and not is_bounded:
                    yield reason
            elif type(reason) in spared:
                yield from [reason] if spared[type(reason)] else []
            elif not (allow and _is_allowed(allow, reason, pod)):
                yield reason
        if hindrance and not is_evicted:
            yield hindrance
    if allow and not allow.evict_job_pods and cause not in _CANNOT_AWAIT_JOBS:
        for pod in filter(situation.must_move, pods):
            if pod.traits.is_owned_by_any("Job") and pod.traits.safe_to_evict != "true":
                yield reasons.JobRunning(pod.key)


def grace_period(settings: Settings, pool: Pool, cause: str) -> float:
    """For how long pod budgets can hold a drain for this cause; 0 if without end.

    Money is no reason to break a budget, and an interruption has a deadline of its own.
    """
    if not cause or cause in (*OPTIONAL_CAUSES, INTERRUPTED):
        return 0
    return lifecycle_of(settings, pool).termination_grace_period


def _is_allowed(allow: Allow, reason: Reason, pod: Pod) -> bool:
    match reason:
        case reasons.NoController():
            return allow.evict_ownerless_pods and not pod.traits.owner_kind
        case reasons.LocalStorage():
            return allow.evict_local_storage_pods
        case reasons.SystemPod():
            return allow.evict_system_pods
    return False


def pod_blockers(situation: Situation, pods: Iterable[Pod]) -> Iterator[Reason]:
    """Every reason why these pods may not be evicted."""
    for pod in pods:
        if pod.namespace == _SYSTEM and pod.labels.get("component") == "kube-apiserver":
            yield reasons.ControlPlaneNode()
        if situation.snapshot.asks_to_stay(pod, situation.now):
            yield reasons.DoNotDisrupt(pod.key)
        if pod.is_daemon_or_mirror or situation.is_stuck(pod):
            continue
        if (
            pod.deleted is None
            and (gang := situation.snapshot.pod_groups.gang_of(pod, situation.snapshot.unread))
            and not situation.snapshot.is_dead(pod)
        ):
            yield reasons.GangRunning(pod.key, str(gang))
        if not situation.is_expendable(pod):
            yield from _protections(situation, pod)
        if pod.deleted is None:  # these would fail the drain, even for an expendable pod
            if (pod.key, pod.node) in situation.fleet.history.came_back:
                yield reasons.ComesBack(pod.key)
            yield from _budgets(situation, pod)


def likeness(situation: Situation, pod: Pod) -> Hashable:
    """Equal only for pods on which one plan's rules agree. A workload's pods share the objects."""
    timed = pod.deleted is not None or pod.namespace == _SYSTEM or pod.traits.do_not_disrupt
    came_back = situation.fleet.history.came_back
    if timed or pod.device_claims or (came_back and (pod.key, pod.node) in came_back):
        return pod.key
    return id(pod.traits), id(pod.labels), id(pod.shape), pod.namespace, pod.phase, pod.ready


def _protections(situation: Situation, pod: Pod) -> Iterator[Reason]:
    if pod.traits.safe_to_evict in NOT_SAFE:
        yield reasons.NotSafeToEvict(pod.key, pod.traits.safe_to_evict)
    if pod.deleted is None:
        if what := situation.sim.unsimulated(pod):
            yield reasons.NotSimulated(pod.key, what)
        yield from _controller(situation, pod)
        if pod.traits.safe_to_evict != "true":
            yield from _precautions(situation, pod)


def _controller(situation: Situation, pod: Pod) -> Iterator[Reason]:
    rules, kind = situation.settings.drain, pod.traits.owner_kind
    if rules.skip_nodes_with_custom_controller_pods and kind in situation.snapshot.replicas:
        replicas = situation.snapshot.replicas[kind].get(f"{pod.namespace}/{pod.traits.owner_name}")
        if replicas is None:
            yield reasons.NoController(pod.key)
        elif kind in ("ReplicaSet", "ReplicationController") and replicas < rules.min_replica_count:
            yield reasons.TooFewReplicas(pod.key, rules.min_replica_count)


def _precautions(situation: Situation, pod: Pod) -> Iterator[Reason]:
    """Those that `safe-to-evict=true` waives."""
    rules, kind = situation.settings.drain, pod.traits.owner_kind
    if not kind or (rules.skip_nodes_with_custom_controller_pods and kind not in situation.snapshot.replicas):
        yield reasons.NoController(pod.key)
    if (
        rules.skip_nodes_with_system_pods
        and pod.namespace == _SYSTEM
        and situation.now - pod.created < rules.blocking_system_pod_distruption_timeout
        and not situation.pdbs.covering(pod)
    ):
        yield reasons.SystemPod(pod.key)
    if rules.skip_nodes_with_local_storage and pod.traits.local_volume:
        yield reasons.LocalStorage(pod.key, pod.traits.local_volume)
    is_consumer = pod.traits.consumes is not None and situation.settings.requests.enable_provisioning_requests
    if is_consumer and not situation.snapshot.is_dead(pod):
        yield reasons.ConsumerRunning(pod.key)


def _budgets(situation: Situation, pod: Pod) -> Iterator[Reason]:
    if pod.phase == "Pending":  # the Eviction API asks no budget about it
        return
    budgets = situation.pdbs.covering(pod)
    if unread := next((budget for budget in budgets if budget.unsimulated), None):
        yield reasons.BudgetNotSimulated(unread.key, unread.unsimulated)
        return
    if len(budgets) > 1:
        yield reasons.SeveralBudgets(pod.key)
    for budget in budgets:
        if situation.pdbs.left(budget) < 1 and (pod.ready or not budget.frees_unready):
            yield reasons.BudgetExhausted(pod.key, budget.key, budget.allowed)
        elif pod.device_claims and named_claims(pod):
            yield from (each for each in shared_claim_blockers(situation, [pod.node]) if each.pod == pod.key)


def shared_claim_blockers(situation: Situation, nodes: Collection[str]) -> Iterator[reasons.SharesClaim]:
    """For the pods of these nodes that share claims, unless their budget lets all of them go at once.

    No successor starts before the last of its claim's pods has gone. So with two claims of two pods each, a
    budget of 2 may be spent on one pod of each, and never recover.
    """
    snapshot, pdbs = situation.snapshot, situation.pdbs
    if not (snapshot.with_devices and snapshot.budgets):
        return
    evicted = (pod for name in nodes for pod in snapshot.pods_on(name) if pod.needs_eviction)
    covered: dict[Budget, dict[str, str]] = defaultdict(dict)  # a claim, by pod
    for key, pods in sharers(snapshot, evicted).items():
        users = filter(None, map(snapshot.pods.get, snapshot.devices.claims[key].consumers))
        # A claim that stays allocated for pods elsewhere keeps no successor waiting.
        if {pod.node for pod in users} <= {*nodes, *situation.fleet.leaving, ""}:
            for pod in pods:
                for budget in pdbs.covering(pod):
                    covered[budget][pod.key] = key
    for budget, claims in covered.items():
        if len(claims) > max(pdbs.left(budget), 1):
            yield from (reasons.SharesClaim(pod, claim, budget.key) for pod, claim in claims.items())
