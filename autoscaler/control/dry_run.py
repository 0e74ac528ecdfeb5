"""A dry run: tells once what each plan would do, and compares that with what another autoscaler does."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.notes import Act, Note, Tell, purpose
from autoscaler.planning.model import INTERRUPTED, Command, Fleet, Group, Grow, NodeState, Plan
from autoscaler.planning.reasons import Reason, count, span
from autoscaler.planning.settings import Settings

_REPORT_TIME = 600
_EXAMPLES = 20
_MANY = 1_000_000
_Verdicts = dict[str, Reason | None]


def all_at_once(settings: Settings) -> Settings:
    """No removal ever ends in a dry run, so a limit on those in flight would hide all but the first."""
    limits = replace(settings.scale_down, max_scale_down_parallelism=_MANY, max_drain_parallelism=_MANY)
    return replace(settings, scale_down=limits)


@dataclass
class Comparison:
    """Our plans beside what happened. "They" are whoever else scales the cluster."""

    only_ours: dict[str, tuple[float, Reason]] = field(default_factory=dict)
    """The nodes that we would have removed and that are still there, with when and why."""
    both: int = 0
    only_theirs: int = 0
    their_latest: dict[str, Reason] = field(default_factory=dict)
    """The last few of `only_theirs`, with why we would have kept each."""
    we_add: Counter[str] = field(default_factory=Counter)
    they_add: Counter[str] = field(default_factory=Counter)


class DryRun:
    """What takes the actuator's place in a dry run."""

    def __init__(self, tell: Tell) -> None:
        self._tell = tell
        self.comparison = Comparison()
        self._served: set[str] = set()  # the pending pods that we would have bought for
        self._told: set[tuple[object, ...]] = set()
        self._wanted: dict[str, int] = {}  # by group, the target that we would have reached
        self._targets: dict[str, int] = {}
        self._verdicts: _Verdicts = {}  # by managed node, why we would keep it; None if we find it unneeded
        self._began_at: float | None = None
        self._reported_at: float | None = None
        self._changed = False

    def follow(self, plan: Plan, fleet: Fleet, snapshot: Snapshot, now: float) -> list[str]:
        """Returns the groups that count as grown."""
        if fleet.stale:
            return []
        grown = self._note_their_growth(fleet, snapshot)
        self._began_at = now if self._began_at is None else self._began_at
        self._served &= snapshot.unbound.keys() | {pod for grow in plan.grow for pod in grow.pods}
        grown += [grow.group for grow in plan.grow if self._would_grow(grow, fleet.groups[grow.group])]
        self._would_repair(plan)
        self._note_their_removals(plan, fleet, snapshot)
        for command in plan.commands:
            if new := [name for name in command.nodes if name not in self.comparison.only_ours]:
                self.comparison.only_ours.update(dict.fromkeys(new, (now, command.reason)))
                self._would(new, command.reason, _outcome(command, fleet))
        self._reported_at = now if self._reported_at is None else self._reported_at
        if self._changed and now - self._reported_at >= _REPORT_TIME:
            self.report(now)
        return grown

    def report(self, now: float) -> None:
        seen, self._reported_at, self._changed = self.comparison, now, False
        totals = (
            f"only we would remove {count(len(seen.only_ours), 'node')}; another hand removed {seen.both} "
            f"that we found unneeded too, and {seen.only_theirs} that we would have kept; "
            f"we would have added {count(seen.we_add.total(), 'node')}, and it added {seen.they_add.total()}"
        )
        self._tell(Note(Act.COMPARE, (), detail=totals))
        for name, (since, reason) in seen.only_ours.items():
            detail = f"is still there {span(now - since)} after we chose it"
            self._tell(Note(Act.COMPARE, (name,), reason, detail))
        for name, reason in seen.their_latest.items():
            self._tell(Note(Act.COMPARE, (name,), reason, "is gone, but we would have kept it"))
        for group in sorted(seen.we_add | seen.they_add):
            if (ours := seen.we_add[group]) != (theirs := seen.they_add[group]):
                self._tell(Note(Act.COMPARE, (group,), None, f"grew by {theirs}; we would have added {ours}"))

    def _note_their_growth(self, fleet: Fleet, snapshot: Snapshot) -> list[str]:
        """Their scale-up starts our cooldown too: we would have made it, had they not been first."""
        before = self._targets
        groups = [group for group in fleet.groups.values() if group.exists]
        if (began := self._began_at) is not None:  # Karpenter's first machine of a type is a new group
            for group in (each for each in groups if each.origin and each.id not in before):
                before[group.id] = sum(snapshot.nodes[name].created < began for name in group.nodes)
        self._targets = {g.id: before.get(g.id, -1) if g.unreadable else g.target for g in groups}
        added = {i: size - before[i] for i, size in self._targets.items() if 0 <= before.get(i, -1) < size}
        self.comparison.they_add.update(added)
        self._changed |= bool(added)
        self._wanted = {i: size for i, size in self._wanted.items() if before.get(i) == self._targets.get(i)}
        return list(added)

    def _would_grow(self, grow: Grow, group: Group) -> bool:
        """Returns whether it is news. Pods that stay pending may get another group in each plan."""
        after, earlier = grow.size + grow.nodes, self._wanted.get(grow.group, grow.size)
        if self._served.issuperset(grow.pods) if grow.pods else after <= earlier:
            return False
        self._served.update(grow.pods)
        self._wanted[grow.group] = max(after, earlier)
        self.comparison.we_add[grow.group] += max(0, after - earlier)
        first = f"be created {purpose(group.origin)}, and " if group.origin and not group.exists else ""
        self._would([grow.group], grow.reason, f"would {first}grow from {grow.size} to {after}")
        return True

    def _would_repair(self, plan: Plan) -> None:
        repairs: dict[tuple[object, ...], tuple[str, Reason, str]] = {}
        for order in plan.withdraw:
            detail = f"would shrink from {order.size} to {order.size - order.requests}"
            repairs[order.group, detail] = order.group, order.reason, detail
        for lost in plan.discard:
            detail = f"would be deleted from {lost.group}"
            repairs[lost.group, lost.instance] = lost.instance, lost.reason, detail
        for empty in plan.delete_groups:
            repairs[empty.group, None] = empty.group, empty.reason, "would be deleted"
        for key, (subject, reason, detail) in repairs.items():
            if key not in self._told:
                self._would([subject], reason, detail)
        self._told = set(repairs)

    def _note_their_removals(self, plan: Plan, fleet: Fleet, snapshot: Snapshot) -> None:
        seen, before = self.comparison, self._verdicts
        self._verdicts = _verdicts(plan, fleet, snapshot, before)
        for name in before.keys() - self._verdicts.keys():
            chosen, self._changed = seen.only_ours.pop(name, None), True
            if chosen or (objection := before[name]) is None:
                seen.both += 1
            else:
                seen.only_theirs += 1
                seen.their_latest = dict([*seen.their_latest.items(), (name, objection)][-_EXAMPLES:])

    def _would(self, subjects: Iterable[str], reason: Reason, detail: str) -> None:
        self._changed = True
        self._tell(Note(Act.WOULD, tuple(subjects), reason, detail))


def _outcome(command: Command, fleet: Fleet) -> str:
    if command.cause == INTERRUPTED:
        return "would be drained"
    if command.removals[0].in_place:
        return f"would be drained, and then replaced in {command.removals[0].group}"
    if bought := Counter(offering.group for offering in command.placement.replacements):
        parts = (f"{number} in {_named(fleet.groups[group])}" for group, number in bought.items())
        return f"would be replaced by {', '.join(parts)}"
    return "would be removed" if command.saving else f"would be removed from {command.removals[0].group}"


def _named(group: Group) -> str:
    return f"a new group {purpose(group.origin)}" if group.origin and not group.exists else group.id


def _verdicts(plan: Plan, fleet: Fleet, snapshot: Snapshot, before: _Verdicts) -> _Verdicts:
    """Once they have begun on a node, what counts is what we thought of it before."""
    verdicts = {}
    for name, node in snapshot.nodes.items():
        is_untouched = node.hard_tainted is None and fleet.states[name] is not NodeState.DELETING
        if name in fleet.members and is_untouched:
            may_go = name in plan.memory.unneeded_since or name in fleet.notices
            verdicts[name] = None if may_go else plan.kept.get(name)
        elif name in before:
            verdicts[name] = before[name]
    return verdicts
