"""What the loop would come to, were its timers up and its removals not made one after another."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from random import Random

import msgspec

from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.created_groups import patterns_in_use
from autoscaler.control.dry_run import all_at_once
from autoscaler.control.gate import Gate
from autoscaler.control.observer import Observer
from autoscaler.control.pause import PAUSE_CONFIG_MAP, read_pause
from autoscaler.control.price_basis import mixed_bases
from autoscaler.control.state import STATE_CONFIG_MAP, stored_templates
from autoscaler.explain.cluster_copy import ClusterCopy
from autoscaler.explain.landings import as_scheduled
from autoscaler.planning.disruption import ConsolidationMemory
from autoscaler.planning.model import INTERRUPTED, Command, Fleet, Memory, Offering, Plan, Remove, Situation
from autoscaler.planning.planner import make_plan
from autoscaler.planning.provisioning import ProvisioningMemory, Shortlist
from autoscaler.planning.reasons import Reason, count
from autoscaler.planning.settings import Settings, with_node_pools
from nodegroups import Provider

# A plan begins only the commands that the budgets allow at once. Further plans are made for so many seconds
# of processor time, to show the later ones.
FOLLOW_TIME = 20


@dataclass
class Forecast:
    """What the loop would come to: all that it would buy, remove and keep.

    `snapshot` and `fleet` are as they were before anything was done.
    """

    snapshot: Snapshot
    fleet: Fleet
    settings: Settings
    now: float
    plan: Plan
    """The first. It holds all that is bought for pending pods."""
    commands: list[Command] = field(default_factory=list)
    bought: dict[tuple[str, ...], dict[str, Offering]] = field(default_factory=dict)
    """By the nodes of each command, its replacements under the names that we give them."""
    destinations: dict[str, str] = field(default_factory=dict)
    """By pod key, where each pod that moves ends up."""
    kept: dict[str, Reason] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    new_node: str = "new node"  # how the names of replacements begin
    after: ClusterCopy | None = None
    """The cluster once `commands` are done, if there were any and they were played out."""
    is_cut_short: bool = False
    _noticed: Counter[str] = field(default_factory=Counter)  # by group

    @property
    def removals(self) -> list[Remove]:
        return [removal for command in self.commands for removal in command.removals]

    def take(self, plan: Plan) -> None:
        self.commands += (commands := list(map(self._as_it_will_end, plan.commands)))
        self.kept = {name: reason for name, reason in plan.kept.items() if name in self.snapshot.nodes}
        self.warnings += plan.warnings
        number = sum(map(len, self.bought.values()))
        for command in commands:
            placement = command.placement
            offerings = [*placement.replacements, *self._launched_in_place(command)]
            names = [f"{self.new_node} {n} of {each.group}" for n, each in enumerate(offerings, number + 1)]
            number += len(names)
            self.bought[command.nodes] = dict(zip(names, offerings, strict=True))
            for pod, to in placement.destinations.items():
                self.destinations[pod] = names[to] if isinstance(to, int) else to

    def _as_it_will_end(self, command: Command) -> Command:
        """A group that cannot spare a node with notice launches another, whoever deletes the machine."""
        if command.cause != INTERRUPTED:
            return command
        (removal,) = command.removals
        group = self.fleet.groups[removal.group]
        grown = sum(order.nodes for order in self.plan.grow if order.group == group.id)
        self._noticed[group.id] += 1
        in_place = group.target + grown - self._noticed[group.id] < group.min_size
        return replace(command, removals=(replace(removal, in_place=in_place),))

    def _launched_in_place(self, command: Command) -> Iterator[Offering]:
        for removal in command.removals:
            if removal.in_place and (offering := self.fleet.groups[removal.group].offering()):
                yield offering

    @property
    def outcome(self) -> tuple[Snapshot, Fleet]:
        """The cluster that it ends with. Do not change it."""
        return (self.after.snapshot, self.after.fleet()) if self.after else (self.snapshot, self.fleet)

    def situation(self) -> Situation:
        """A fresh one, to try things in."""
        return situation_of(self.snapshot, self.fleet, self.settings, self.now)


def look_ahead(
    snapshot: Snapshot, provider: Provider, settings: Settings, now: float, *, follow: bool = True
) -> Forecast:
    """It leaves `snapshot` as it is. Without `follow`, it makes the first plan only."""
    settings = _without_waits(all_at_once(with_node_pools(settings, snapshot.karpenter, snapshot.unread)))
    fleet, warnings = _observe(snapshot, provider, settings, now)
    if mixed := mixed_bases(fleet.groups.values()):
        warnings.append(mixed)
        consolidation = replace(settings.consolidation, replace_on_estimates=False)
        settings = replace(settings, consolidation=consolidation)
    forecast = first_plan(snapshot, fleet, settings, now)
    forecast.warnings[:0] = warnings
    if follow:
        play_out(forecast, FOLLOW_TIME)
    if forecast.is_cut_short:
        moves = count(len(forecast.commands), "move")
        forecast.warnings.append(f"stopped looking after {moves}; more may follow")
    return forecast


def first_plan(
    snapshot: Snapshot, fleet: Fleet, settings: Settings, now: float, new_node: str = Forecast.new_node
) -> Forecast:
    """`fleet` and `settings` are a forecast's, or made from those."""
    plan = _plan(situation_of(snapshot, fleet, settings, now))
    forecast = Forecast(snapshot, fleet, settings, now, plan, new_node=new_node)
    forecast.take(plan)
    return forecast


def play_out(forecast: Forecast, seconds: float, *, revisits: bool = False) -> None:
    """Carry each plan out on a copy of the cluster and plan again, until nothing more goes.

    With `revisits` a replacement may go in its turn, as in `run`. A list of moves is clearer without.
    """
    plan, out_of_time = forecast.plan, _within(seconds)
    while plan.remove or plan.memory.recall(ConsolidationMemory).is_searching:
        if forecast.after is None:
            upcoming = {grow.group: grow.nodes for grow in plan.grow}
            forecast.after = ClusterCopy(forecast.snapshot, forecast.fleet, upcoming)
        for command in plan.commands:
            forecast.after.add(forecast.bought[command.nodes], forecast.now, may_go=revisits)
        forecast.after.remove([order.node for order in plan.remove], forecast.destinations)
        if out_of_time():
            forecast.is_cut_short = True
            return
        recall = plan.memory.recall
        memory = Memory(parts=(recall(ProvisioningMemory), recall(Shortlist), _search_so_far(plan)))
        plan = _plan(situation_of(*forecast.outcome, forecast.settings, forecast.now, memory))
        forecast.take(plan)


def _observe(
    snapshot: Snapshot, provider: Provider, settings: Settings, now: float
) -> tuple[Fleet, list[str]]:
    gate, warnings = Gate(provider), []
    observer = Observer(gate, snapshot, lambda _: None)
    try:
        for group_id, learned in stored_templates(snapshot).items():
            observer.tracker(group_id, now).learned = learned
    except ValueError as error:
        warnings.append(f"planning without learned templates: ConfigMap {STATE_CONFIG_MAP} {error}")
    if (patterns := patterns_in_use(settings, snapshot, observer.known_groups)) is not None:
        gate.use_patterns(patterns)
        gate.ask("refresh", gate.refresh, None)
    fleet = observer.with_offerings(observer.observe(settings, now), now)
    pause = read_pause(snapshot.config_map(PAUSE_CONFIG_MAP), fleet.groups)
    groups = {
        group.id: replace(
            group, options=replace(group.options, scale_down_unneeded_time=0, scale_down_unready_time=0)
        )
        for group in fleet.groups.values()
    }
    return pause.applied_to(replace(fleet, groups=groups)), [
        *gate.warnings(),
        *warnings,
        *observer.created.warnings,
        *filter(None, [pause.warning]),
    ]


def _without_waits(settings: Settings) -> Settings:
    pools = tuple(
        pool if pool.wait in (None, math.inf) else msgspec.structs.replace(pool, consolidate_after=0)
        for pool in settings.config.pools
    )
    created = settings.config.created_groups
    if created.empty_time < math.inf:
        created = msgspec.structs.replace(created, delete_after=0)
    return replace(
        settings,
        scale_up=replace(settings.scale_up, new_pod_scale_up_delay=0),
        scale_down=replace(settings.scale_down, scale_down_delay_after_add=0),
        consolidation=replace(
            settings.consolidation, consolidation_validation_time=0, replace_on_estimates=True
        ),
        config=msgspec.structs.replace(settings.config, pools=pools, created_groups=created),
    )


def _within(seconds: float) -> Callable[[], bool]:
    deadline = time.process_time() + seconds
    return lambda: time.process_time() > deadline


def situation_of(
    snapshot: Snapshot, fleet: Fleet, settings: Settings, now: float, memory: Memory | None = None
) -> Situation:
    return Situation(
        snapshot=snapshot,
        fleet=fleet,
        memory=memory or Memory(),
        settings=settings,
        now=now,
        random=Random(0),
        work_limit=_within,
        is_forecast=True,
    )


def _plan(situation: Situation) -> Plan:
    return as_scheduled(situation, make_plan(situation))


def _search_so_far(plan: Plan) -> ConsolidationMemory:
    last = plan.memory.recall(ConsolidationMemory)
    return ConsolidationMemory(
        churn=last.churn, verdicts=last.verdicts, tried=last.tried, repacked=last.repacked
    )
