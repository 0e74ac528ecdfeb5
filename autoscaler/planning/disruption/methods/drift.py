"""Replaces the machines that were made from an older template than their group's.

The new template may be broken, so it is tried with one machine. Once a healthy node is newer than all of a
group's drifted ones, the rest follow as fast as the budgets allow. The groups that a pool creates from one
pattern share that test, and any healthy node of theirs that has not drifted passes it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from autoscaler.planning import reasons
from autoscaler.planning.disruption.candidates import Candidates
from autoscaler.planning.disruption.wants import Veto, Wants
from autoscaler.planning.model import Command, Fleet, Group, Memory, NodeState, Plan, Situation
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import lifecycle_of

_CAUSE = "Drifted"
# How long a roll stays stopped after the last sign of its failure. Then one more machine is tried.
_RETRY_TIME = 3600
_TEMPLATE_FAILURES = (reasons.NeverReady.code, reasons.NeverRegistered.code)


class _Template(NamedTuple):
    """A template that drifted nodes wait for."""

    name: str  # the id of the group that has it, or that is the pattern
    pool: str | None  # set if `groups` are those that this pool creates from it
    groups: Sequence[Group]  # those that launch it
    versions: frozenset[str]
    """The pattern's, or how the group's machines differ. Other words mean that it has changed again."""
    old: Collection[str]  # the nodes that wait
    since: float  # no older node tells of it


@dataclass(frozen=True)
class _Trial:
    """What is known of a template that has given no healthy node yet."""

    versions: frozenset[str]
    known: frozenset[str]  # the nodes that its groups have had
    excused: int
    """How many more may register and be drifted at once: those that were booting, and one to spare."""
    began: float
    failure: str | None = None
    failed_at: float = 0


@dataclass(frozen=True)
class DriftMemory:
    """The trials, by the name and pool of their template."""

    trials: Mapping[tuple[str, str | None], _Trial] = field(default_factory=dict)


def want(situation: Situation, candidates: Candidates) -> Wants:
    fleet, nodes = situation.fleet, situation.snapshot.nodes
    before = situation.memory.recall(DriftMemory).trials
    old = {
        group.id: {name: how for name, how in group.drifted.items() if name in fleet.members}
        for group in fleet.groups.values()
        if group.drifted
        and lifecycle_of(situation.settings, candidates.pools[group.id]).replace_drifted_nodes
    }
    untried, trials, stops = [], {}, {}
    for template in (*_of_groups(situation, old), *_of_patterns(fleet, old)):
        current = (n for g in template.groups for n in g.nodes if n in nodes and n not in g.drifted)
        started = (name for name in current if fleet.states[name] is not NodeState.STARTING)
        new = [name for name in started if nodes[name].created >= template.since]
        sick = {name: reason for name in new if (reason := situation.unhealthy.get(name))}
        if len(new) > len(sick):
            continue
        untried.append(template)
        key = template.name, template.pool
        trials[key] = trial = _reviewed(situation, template, before.get(key), sick)
        if trial.failure:
            stops[template.name] = reasons.RollStopped(template.name, trial.failure)
    drifted = {name: reasons.Drifted(how) for own in old.values() for name, how in own.items()}
    return Wants(
        cause=_CAUSE,
        nodes={name: drifted[name] for name in sorted(drifted, key=lambda n: (nodes[n].created, n))},
        held={name: stops[each.name] for each in untried if each.name in stops for name in each.old},
        can_wait=True,
        veto=_one_at_a_time(fleet, untried),
        plan=Plan(memory=Memory(parts=(DriftMemory(trials),))),
    )


def _of_groups(situation: Situation, old: Mapping[str, Collection[str]]) -> Iterator[_Template]:
    """`old` has the nodes that are to be replaced, by group."""
    for group_id, names in old.items():
        if names and not (group := situation.fleet.groups[group_id]).superseded:
            newest = max(situation.snapshot.nodes[name].created for name in names)
            yield _Template(group_id, None, [group], frozenset(group.drifted.values()), names, newest)


def _of_patterns(fleet: Fleet, old: Mapping[str, Collection[str]]) -> Iterator[_Template]:
    """A created group's nodes wait for each pattern of its pool, and a pattern's own for their copies."""
    by_pool: defaultdict[str, list[str]] = defaultdict(list)
    for group_id, names in old.items():
        if origin := fleet.groups[group_id].origin:
            by_pool[origin.pool] += names
    copies: defaultdict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in fleet.groups.values() if old else ():
        if group.origin and not group.superseded:
            copies[group.origin.pattern, group.origin.pool].append(group)
    for (pattern, pool), groups in copies.items():
        if waiting := [*by_pool[pool], *old.get(pattern, ())]:
            versions = frozenset(group.origin.version for group in groups if group.origin)
            yield _Template(pattern, pool, groups, versions, waiting, 0)


def _reviewed(
    situation: Situation, template: _Template, last: _Trial | None, sick: Mapping[str, reasons.Unhealthy]
) -> _Trial:
    groups, versions, now = template.groups, template.versions, situation.now
    nodes = frozenset(name for group in groups for name in group.nodes)
    if last is None or not versions <= last.versions:
        booting = sum(group.upcoming for group in groups)
        last = _Trial(versions | (last.versions if last else frozenset()), nodes, booting + 1, now)
    born_drifted = {name for group in groups for name in group.drifted} & (nodes - last.known)
    trial = replace(last, known=last.known | nodes, excused=last.excused - len(born_drifted))
    back_offs = (g.backed_off for g in groups if g.backed_off and (g.failed_at or 0) > trial.began)
    failure: str | None
    if trial.excused < 0:
        failure = "its new machines count as drifted too"
    elif sick:
        failure = f"its new node {min(sick)} is {sick[min(sick)].condition}"
    else:
        failure = next((each.cause for each in back_offs if each.error_code in _TEMPLATE_FAILURES), None)
    if failure:
        return replace(trial, failure=failure, failed_at=now)
    return trial if now - trial.failed_at < _RETRY_TIME else replace(trial, failure=None)


def _one_at_a_time(fleet: Fleet, untried: Sequence[_Template]) -> Veto:
    """No command may bring a machine of these templates while another is on its way."""
    launched: defaultdict[str, set[str]] = defaultdict(set)  # by group
    for template in untried:
        for group in template.groups:
            launched[group.id].add(template.name)

    def brings(command: Command) -> set[str]:
        groups = {offering.group for offering in command.placement.replacements}
        groups.update(removal.group for removal in command.removals if removal.in_place)
        return {name for group in groups for name in launched.get(group, ())}

    busy = {each.name for each in untried if any(g.upcoming or fleet.starting(g) for g in each.groups)}
    busy.update(name for each in fleet.in_flight for name in brings(each.command))

    def veto(command: Command) -> Reason | None:
        needed = brings(command)
        if command.takes_headroom:  # it drains first, and so gives a node up before its like is known to work
            needed |= {each.name for each in untried if each.pool and command.nodes[0] in each.old}
        if awaited := needed & busy:
            return reasons.AwaitsFirstNewNode(min(awaited))
        busy.update(needed)
        return None

    return veto
