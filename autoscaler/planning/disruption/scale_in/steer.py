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
    at: float = -math.inf  # when it was last looked at


def steer(context: Context) -> ScaleIn:
    """Without `--optimize`, it only takes off the costs that an earlier run has left."""
    situation, now = context.situation, context.situation.now
    last, is_on = situation.memory.recall(ScaleIn), bool(situation.settings.consolidation.goal)
    is_clean = last.seen is not None and not (is_on or last.order or last.writes)
    is_recent = 0 <= now - last.at < _SCANS_BETWEEN * situation.settings.loop.scan_interval
    if is_clean or is_recent or situation.is_forecast:
        return last
    if not _is_time_to_order(situation, last):
        return _with_writes(situation, last, _steered_pods(situation)) if last.writes else last
    nodes = [each for each in context.candidates.in_service.values() if is_on and _may_go(context, each)]
    seen = hash((situation.snapshot.requested.tobytes(), *(each.name for each in nodes)))
    revision = max(situation.snapshot.revisions.values(), default=0)
    if (seen, revision) == (last.seen, last.revision) and not last.writes:
        return replace(last, at=now)
    steered, known = _steered_pods(situation), situation.snapshot.replicas["ReplicaSet"]
    replicas = {o: max(known.get(f"{o[0]}/{o[2]}", len(pods)), 1) for o, pods in steered.items()}
    scaled = frozenset(o for o, n in replicas.items() if o in last.least or last.replicas.get(o, n) != n)
    least = {o: min(replicas[o], last.least.get(o, last.replicas[o])) for o in scaled}
    order = last.order if seen == last.seen else _order(context, nodes, replicas, scaled, last.order)
    return _with_writes(situation, ScaleIn(order, now, seen, revision, replicas, least), steered)


def repelling(context: Context, scale_in: ScaleIn) -> set[str]:
    """A new pod would take the emptiest node, which is the next to go, and have to be evicted from it."""
    trends, now = context.earlier.memory.recall(Trends), context.situation.now
    falling = {pool for pool in trends.loads if trends.of(pool, now) is Trend.CHANGING}
    nodes, left, found = context.candidates.in_service, defaultdict[str, float](float), set[str]()
    for each in nodes.values() if falling else ():
        left[each.pool.name] += _REPELLING_SHARE * each.price.hourly
    for each in filter(None, map(nodes.get, scale_in.order if falling else ())):
        left[each.pool.name] -= each.price.hourly
        if each.pool.name in falling and left[each.pool.name] >= 0:
            found.add(each.name)
    return found


def _is_time_to_order(situation: Situation, last: ScaleIn) -> bool:
    """Each new order costs writes, so it waits a while for the pods that are on their way."""
    is_busy = situation.snapshot.unbound or situation.fleet.in_flight
    wait = period(situation.settings) * (_PERIODS_WHILE_BUSY if is_busy else 1)
    return not (last.order and 0 <= situation.now - last.ordered_at < wait)


def _may_go(context: Context, each: Candidate) -> bool:
    is_kept = each.name in context.candidates.blockers or each.group.reserved or each.pool.wait == math.inf
    return each.may_consolidate and not is_kept and each.group.target > each.group.min_size


def _steered_pods(situation: Situation) -> dict[Owner, list[Pod]]:
    """A ReplicaSet is left alone if a pod has a cost of the user's, or if its pods must stay spread."""
    pods: dict[Owner, list[Pod]] = defaultdict(list)
    for pod in situation.snapshot.pods.values() if situation.settings.consolidation.optimize else ():
        if pod.traits.owner_kind == "ReplicaSet" and pod.node and pod.needs_eviction:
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
    """First those for the ReplicaSets that scale, and for the nodes that go next."""
    places, fleet = {name: place for place, name in enumerate(decided.order)}, situation.fleet
    wanted: dict[str, int] = {}
    for owner, pods in steered.items():
        first = _first_to_go(situation, pods, places, decided.least.get(owner, len(pods)))
        wanted.update(zip((p.key for p in first), costs_for([p.steered_cost for p in first]), strict=True))

    def is_writable(pod: Pod) -> bool:
        group = fleet.group_of(pod.node)
        is_paused = fleet.all_paused or (group and group.paused)
        return pod.deleted is None and pod.node not in fleet.leaving and not is_paused

    wrong = [p for p in situation.snapshot.pods.values() if p.steered_cost != wanted.get(p.key)]
    wrong.sort(key=lambda pod: (pod.owner not in decided.least, places.get(pod.node, -1), pod.key))
    writes = {p.key: (p.uid, wanted.get(p.key)) for p in islice(filter(is_writable, wrong), _MOST_WRITES)}
    return replace(decided, writes=writes, at=situation.now)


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
