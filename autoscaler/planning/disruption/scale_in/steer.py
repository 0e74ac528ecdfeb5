"""Decides which pods carry a deletion cost of ours, and which nodes new pods should keep off."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from autoscaler.cluster.keys import ZONE
from autoscaler.cluster.pods import Pod
from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidate
from autoscaler.planning.disruption.context import Context
from autoscaler.planning.disruption.scale_in.costs import costs_for
from autoscaler.planning.disruption.scale_in.order import Contents, Owner, removal_order
from autoscaler.planning.model import Situation, Trend, Trends, period, size_of

_SCANS_BETWEEN = 3
_MOST_WRITES = 100  # in that time
_PERIODS_WHILE_BUSY = 4
# A write that has been asked for so often goes behind the others, lest those that are refused fill each turn.
_TURNS = 3
# While load falls, the first nodes of a pool's order, up to this share of its price, carry the soft taint.
_REPELLING_SHARE = 0.1


@dataclass(frozen=True)
class ScaleIn:
    """The last decision, and what it was made from."""

    order: Sequence[str] = ()  # the nodes, from the one that should go first
    ordered_at: float = -math.inf
    seen: int | None = None  # a hash of what was requested then, and of the nodes that could go
    revision: int = 0  # the latest of any pod
    replicas: Mapping[Owner, int] = field(default_factory=dict)
    least: Mapping[Owner, int] = field(default_factory=dict)
    """For the ReplicaSets whose size has been seen to change, the smallest that it was."""
    writes: Mapping[str, tuple[str, int | None]] = field(default_factory=dict)
    """By pod key, its UID and the cost that it should have instead of its present one."""
    asked: Mapping[str, int] = field(default_factory=dict)
    """By key, each pod whose cost is not as it should be, and how often it has been among `writes`."""
    at: float = -math.inf  # when it was last looked at


def steer(context: Context) -> ScaleIn:
    """Without `--optimize`, it only takes off the costs that an earlier run has left."""
    decided = _decide(context)
    if not decided.writes:
        return decided
    # It may be from an earlier plan, and a pause may have begun since.
    pods = filter(None, map(context.situation.snapshot.pods.get, decided.writes))
    writes = {pod.key: decided.writes[pod.key] for pod in pods if _is_writable(context.situation, pod)}
    return replace(decided, writes=writes)


def _decide(context: Context) -> ScaleIn:
    situation, now = context.situation, context.situation.now
    last, is_on = situation.memory.recall(ScaleIn), bool(situation.settings.consolidation.goal)
    is_clean = last.seen is not None and not (is_on or last.order or last.asked)
    is_recent = 0 <= now - last.at < _SCANS_BETWEEN * situation.settings.loop.scan_interval
    if is_clean or is_recent or situation.is_forecast:
        return last
    if not _is_time_to_order(situation, last):
        return _with_writes(situation, last, _steered_pods(situation)) if last.asked else last
    nodes = [each for each in context.candidates.in_service.values() if is_on and _may_go(context, each)]
    nodes = _without_prepaid(context, nodes)
    seen = hash((situation.snapshot.requested.tobytes(), *(each.name for each in nodes)))
    revision = max(situation.snapshot.revisions.values(), default=0)
    if (seen, revision) == (last.seen, last.revision) and not last.asked:
        return replace(last, at=now)
    steered, known = _steered_pods(situation), situation.snapshot.replicas["ReplicaSet"]
    replicas = {o: max(known.get(f"{o[0]}/{o[2]}", len(pods)), 1) for o, pods in steered.items()}
    scaled = frozenset(o for o, n in replicas.items() if o in last.least or last.replicas.get(o, n) != n)
    least = {o: min(replicas[o], last.least.get(o, last.replicas[o])) for o in scaled}
    order = last.order if seen == last.seen else _order(context, nodes, replicas, scaled, last.order)
    decided = ScaleIn(order, now, seen, revision, replicas, least, asked=last.asked)
    return _with_writes(situation, decided, steered)


def repelling(context: Context, scale_in: ScaleIn) -> set[str]:
    """A new pod would take the emptiest node, which is the next to go, and have to be evicted from it."""
    trends, now = context.earlier.memory.recall(Trends), context.situation.now
    falling = {pool for pool in trends.loads if trends.of(pool, now) is Trend.CHANGING}
    nodes, left, found = context.candidates.in_service, defaultdict[str, float](float), set[str]()
    for each in nodes.values() if falling else ():
        left[each.pool.name] += _REPELLING_SHARE * each.price.hourly
    for each in filter(None, map(nodes.get, scale_in.order if falling else ())):
        left[each.pool.name] -= each.price.hourly
        is_first = each.pool.name in falling and left[each.pool.name] >= 0
        if is_first and _may_go(context, each) and not each.group.status.cannot_shrink:
            found.add(each.name)
    return found


def _is_time_to_order(situation: Situation, last: ScaleIn) -> bool:
    """Each new order costs writes, so it waits a while for the pods that are on their way."""
    is_busy = situation.snapshot.unbound or situation.fleet.in_flight
    wait = period(situation.settings) * (_PERIODS_WHILE_BUSY if is_busy else 1)
    if not (last.order and 0 <= situation.now - last.ordered_at < wait):
        return True
    # Our costs would outrank one that the user has just set, so they must go now.
    theirs = (pod for pod in situation.snapshot.pods.values() if pod.traits.deletion_cost is not None)
    return any(pod.owner in last.replicas and _may_be_dropped(pod) for pod in theirs)


def _may_go(context: Context, each: Candidate) -> bool:
    is_kept = each.name in context.candidates.blockers or each.group.reserved or each.pool.wait == math.inf
    return each.may_consolidate and not is_kept and each.group.target > each.group.min_size


def _without_prepaid(context: Context, nodes: list[Candidate]) -> list[Candidate]:
    """To empty a node that a savings plan pays for saves nothing. One of each group and price is asked."""
    if not context.situation.settings.config.savings_plans:
        return nodes
    alike = {(each.group.id, each.spot, each.price): each.name for each in nodes}
    prepaid = {key for key, name in alike.items() if context.replacements.spot.is_committed([name])}
    return [each for each in nodes if (each.group.id, each.spot, each.price) not in prepaid]


def _may_be_dropped(pod: Pod) -> bool:
    return pod.traits.owner_kind == "ReplicaSet" and bool(pod.node) and pod.needs_eviction


def _is_writable(situation: Situation, pod: Pod) -> bool:
    """A node of no group of ours may be another autoscaler's, and so may the costs on its pods."""
    group = situation.fleet.group_of(pod.node)
    return group is not None and not group.paused


def _steered_pods(situation: Situation) -> dict[Owner, list[Pod]]:
    """A ReplicaSet is left alone if a pod has a cost of the user's, or if its pods must stay spread."""
    pods: dict[Owner, list[Pod]] = defaultdict(list)
    for pod in situation.snapshot.pods.values() if situation.settings.consolidation.optimize else ():
        if _may_be_dropped(pod):
            pods[pod.owner].append(pod)
    return {
        owner: own
        for owner, own in pods.items()
        if len(own) > 2 and not any(p.traits.deletion_cost is not None or p.shape.spread for p in own)
    }


def _order(
    context: Context,
    nodes: Sequence[Candidate],
    replicas: Mapping[Owner, int],
    scaled: frozenset[Owner],
    before: Sequence[str],
) -> list[str]:
    """Nodes that must go anyway come first."""
    snapshot, places = context.situation.snapshot, {name: place for place, name in enumerate(before)}
    names, contents = [], []
    for each in sorted(nodes, key=lambda each: (places.get(each.name, -1), each.name)):
        pods = [pod for pod in snapshot.pods_on(each.name) if pod.needs_eviction]
        steered = Counter(pod.owner for pod in pods if pod.owner in replicas)
        others = len(pods) - steered.total()
        if not others or isinstance(context.drain_blocker(each), reasons.BudgetExhausted | None):
            names.append(each.name)
            used = size_of(snapshot.requested[each.row]) / max(size_of(snapshot.allocatable[each.row]), 1e-9)
            contents.append(Contents(each.price.hourly, used, steered, others))
    order = (names[index] for index in removal_order(contents, replicas, scaled))
    return sorted(order, key=lambda name: name not in context.causes)


def _with_writes(situation: Situation, decided: ScaleIn, steered: Mapping[Owner, list[Pod]]) -> ScaleIn:
    """First for the ReplicaSets that are to be left alone, then those that scale; the next node first."""
    places, leaving = {name: place for place, name in enumerate(decided.order)}, situation.fleet.leaving
    wanted: dict[str, int] = {}
    for owner, pods in steered.items():
        first = _first_to_go(situation, pods, places, decided.least.get(owner, len(pods)))
        wanted.update(zip((p.key for p in first), costs_for([p.steered_cost for p in first]), strict=True))

    def turn(pod: Pod) -> tuple[int, bool, bool, int, str]:
        rounds, owner = decided.asked.get(pod.key, 0) // _TURNS, pod.owner
        return rounds, owner in steered, owner not in decided.least, places.get(pod.node, -1), pod.key

    differing = (p for p in situation.snapshot.pods.values() if p.steered_cost != wanted.get(p.key))
    wrong = sorted((p for p in differing if p.deleted is None and p.node not in leaving), key=turn)
    due = islice((pod for pod in wrong if _is_writable(situation, pod)), _MOST_WRITES)
    writes = {pod.key: (pod.uid, wanted.get(pod.key)) for pod in due}
    asked = {pod.key: decided.asked.get(pod.key, 0) + (pod.key in writes) for pod in wrong}
    return replace(decided, writes=writes, asked=asked, at=situation.now)


def _first_to_go(situation: Situation, pods: list[Pod], places: Mapping[str, int], least: int) -> list[Pod]:
    """Half of a ReplicaSet's pods, or all but the `least` that it has had, in order.

    The rest keep all its zones and capacity types, and two nodes. To spare writes, only the first third
    is in strict order, and a pod keeps its cost a quarter further down.
    """
    nodes, spot = situation.snapshot.nodes, situation.fleet.spot_nodes
    pods = sorted(pods, key=lambda p: (places.get(p.node, len(places)), p.steered_cost or 0, p.key))
    last = {(p.node in spot, nodes[p.node].labels.get(ZONE)): p for p in pods if p.node in nodes}
    staying = list(last.values())
    if len(staying) == 1:
        staying += islice((pod for pod in reversed(pods) if pod.node != staying[0].node), 1)
    keys = {pod.key for pod in staying}
    free = [pod for pod in pods if pod.node in places and pod.key not in keys]
    strict = -(-len(pods) // 3)
    given = max(strict, len(pods) // 2, len(pods) - least)
    keeping = (pod for pod in free[given : given + len(pods) // 4] if pod.steered_cost is not None)
    return [*free[:strict], *sorted([*free[strict:given], *keeping], key=lambda pod: pod.steered_cost or 0)]
