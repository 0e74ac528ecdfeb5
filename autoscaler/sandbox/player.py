"""Plays a scenario under one set of settings."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from msgspec import structs

from autoscaler.control.notes import Act, Note
from autoscaler.planning import reasons
from autoscaler.planning.settings import Config, Pool, Settings
from autoscaler.report.content import Decision
from autoscaler.sandbox.charges import Charges
from autoscaler.sandbox.fault_player import FaultPlayer
from autoscaler.sandbox.outcome import Outcome, OutcomeRecorder
from autoscaler.sandbox.rest import rest_time
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.scenario.model import (
    Chapter,
    EndPod,
    Event,
    FaultEvent,
    Put,
    Restart,
    Scenario,
    StartPod,
)
from nodegroups import BadConfiguration, Clock, Origin
from nodegroups.testing import MemoryCloud, MockCloud, VirtualClock

STORY, _FAULT = "story", "fault"
"""The acts of the decisions that only tell what the scenario did."""
_DAY = 86400
# How soon the cluster answers what the loop has done.
_REACTION_TIME = 0.5
# Reasons that every pod or node passes through.
_ROUTINE = (
    reasons.BeingRemoved,
    reasons.Starting,
    reasons.InUse,
    reasons.AwaitsNode,
    reasons.FitsExistingNode,
    reasons.RemovalsBusy,
    reasons.AwaitsPass,
    reasons.BeingValidated,
    reasons.ExpectsPods,
    reasons.RecentlyChanged,
)


def play(
    scenario: Scenario,
    settings: Settings,
    *,
    mock: Callable[[Clock], MockCloud] | None = None,
    listen: Callable[[Decision], None] = lambda _: None,
    progress: Callable[[float], None] = lambda _: None,
    skip: bool = True,
    price_lists: Sequence[Config] = (),
) -> Outcome:
    """Without a `mock`, on the in-memory cloud. `progress` is given the seconds played.

    Unless told not to `skip`, it passes over the beats whose plans could only repeat the last.
    A group that declares no price is charged by the first of `price_lists` that has one for it.
    """
    inherited, midnight = scenario.inheritance, VirtualClock().now()
    if inherited and mock:
        raise BadConfiguration("A dump runs only on the in-memory provider. Leave out --cloud-provider.")
    if inherited:
        midnight = max(midnight, math.ceil((inherited.newest + scenario.warm_up) / _DAY) * _DAY)
    clock = VirtualClock(midnight + scenario.starts_at - scenario.warm_up)
    with closing((mock or (inherited.cloud if inherited else MemoryCloud))(clock)) as cloud:
        if scenario.machine_types and isinstance(cloud, MemoryCloud):
            cloud.machine_types = scenario.machine_types
        return _Player(scenario, settings, cloud, clock, listen, price_lists).play(progress, skip)


class _Player:
    """One run of a scenario under one set of settings."""

    def __init__(
        self,
        scenario: Scenario,
        settings: Settings,
        cloud: MockCloud,
        clock: Clock,
        listen: Callable[[Decision], None],
        price_lists: Sequence[Config],
    ) -> None:
        self._scenario, self._cloud, self._clock, self._listen = scenario, cloud, clock, listen
        self._stirred_at = clock.now()
        self._start = self._stirred_at + scenario.warm_up
        self._midnight = self._start - scenario.starts_at
        self._events = deque((self._start + at, event) for at, event in scenario.events)
        self._sandbox = sandbox = Sandbox(cloud, clock, settings, self._tell, scenario.seed)
        self._ids = self._make_groups()
        self._origins: dict[str, Origin] = {}  # by id, of the groups that the loop has ordered to be created
        tell = partial(self._decide, _FAULT)
        self._faults = FaultPlayer(cloud, self._ids, clock, sandbox.kubelets.edit_node, tell)
        for _, event in scenario.events:
            if isinstance(event, FaultEvent):
                self._faults.check(event)
        self._boots_at: dict[str, float] = {}
        self._acted, self._calls, self._machines_due = False, 0, clock.now()
        sandbox.settings = replace(settings, config=_with_ids(settings.config, self._ids))
        if scenario.inheritance:
            scenario.inheritance.hand_over(sandbox)
        sandbox.kubelets.sync_nodes()  # those that it starts with are ready at once
        sandbox.kubelets.ready_time = scenario.node_ready_time
        sandbox.kubelets.turns_ready = self._faults.turns_ready
        sandbox.kubelets.start_time = scenario.pod_start_time
        sandbox.kubelets.shutdown_time = scenario.pod_shutdown_time
        prices = {name: spec.price for name, spec in scenario.groups.items() if spec.price is not None}
        self._recorder = OutcomeRecorder(sandbox, Charges(prices, price_lists), self._midnight, self._start)

    def play(self, progress: Callable[[float], None], skip: bool) -> Outcome:
        sandbox, clock, end = self._sandbox, self._clock, self._start + self._scenario.duration
        while True:
            now, before, self._acted = clock.now(), sandbox.api.revision, False
            self._move_the_world(now)
            last_plan, settled = sandbox.loop.plan, sandbox.api.revision
            due = sandbox.loop.step()
            self._follow_created_groups()
            self._recorder.record(sandbox.loop.fleet, sandbox.loop.plan)
            progress(max(now - self._start, 0))
            if (now := clock.now()) >= end:
                return replace(self._recorder.close(), origins={o.name: o for o in self._origins.values()})
            if self._acted or sandbox.api.revision != before:
                self._stirred_at = now
            if self._acted or sandbox.api.revision != settled:
                due = min(due, now + _REACTION_TIME)
            event = self._events[0][0] if self._events else end
            cluster_due = min(sandbox.kubelets.due, sandbox.controllers.kueue.due)
            outside = min(
                end if now >= self._start else self._start,
                event,
                self._faults.due,
                cluster_due,
                self._machines_due,
            )
            interval = sandbox.settings.loop.scan_interval
            if skip and sandbox.loop.plan is not last_plan and now - self._stirred_at >= interval:
                rest = min(rest_time(sandbox.loop, self._booting(now), now), outside - now)
                # Whole beats, so that the loop wakes just when it would have anyway.
                due += max(now + rest - due, 0) // interval * interval
            clock.sleep(max(min(due, outside) - now, 0.001))

    def _move_the_world(self, now: float) -> None:
        """The cloud's machines are listed only if they may have changed."""
        if self._faults.catch_up():
            self._stirred_at = self._machines_due = now
        while self._events and self._events[0][0] <= now:
            self._apply(event := self._events.popleft()[1])
            self._stirred_at = now
            if not isinstance(event, StartPod | EndPod):
                self._machines_due = now
        if now < self._machines_due and self._calls == self._cloud.calls:
            self._sandbox.settle_pods()
        else:
            self._sandbox.settle_cluster()
            self._calls, self._machines_due = self._cloud.calls, self._next_boot(now)

    def _make_groups(self) -> dict[str, str]:
        """Their ids, by name."""
        ids = {}
        for name, spec in self._scenario.groups.items():
            try:
                ids[name] = self._sandbox.add_group(spec)
            except ValueError as error:
                raise BadConfiguration(f"This mock cannot make group {name}: {error}.") from None
        return ids

    def _note_origins(self) -> None:
        loop = self._sandbox.loop
        ordered = (loop.offered.get(grow.group) for grow in (loop.plan.grow if loop.plan else ()))
        self._origins |= {group.id: group.origin for group in ordered if group and group.origin}

    def _follow_created_groups(self) -> None:
        """After each step, so that no fault strikes a group that has just been deleted."""
        self._note_origins()
        if self._origins:
            self._sandbox.follow_created_groups()
            names = self._sandbox.group_names
            self._faults.created = {name: group for group, name in names.items() if name not in self._ids}

    def _boot_time(self, group: str) -> float:
        """A created group's is its pattern's."""
        source = self._origins[group].pattern if group in self._origins else group
        spec = self._scenario.groups.get(self._sandbox.group_names.get(source, ""))
        return spec.boot_time if spec else 0

    def _next_boot(self, now: float) -> float:
        self._boots_at = {
            machine.id: self._boots_at.get(machine.id, now + self._boot_time(group))
            for group, machines in self._sandbox.kubelets.existing.items()
            for machine in machines
            if machine.node is None
        }
        return min((time for time in self._boots_at.values() if time > now), default=math.inf)

    def _booting(self, now: float) -> dict[str, list[float]]:
        return {
            group: [
                self._boot_time(group) for machine in machines if self._boots_at.get(machine.id, now) > now
            ]
            for group, machines in self._sandbox.kubelets.existing.items()
        }

    def _apply(self, event: Event) -> None:
        match event:
            case Put(manifest) if manifest["kind"] == "Deployment":  # to scale it must not undo a restart
                self._sandbox.api.apply(manifest)
            case Put(manifest):
                self._sandbox.api.put(manifest)
            case StartPod(pod, node):
                self._sandbox.controllers.replayed.start(pod, node)
            case EndPod(pod):
                self._sandbox.controllers.replayed.end(pod)
            case Restart():
                self._sandbox.crash()
                self._decide(_FAULT, [], "the autoscaler is killed, and starts again")
            case Chapter(story):
                self._decide(STORY, [], story)
            case _:
                self._faults.play(event)

    def _tell(self, note: Note) -> None:
        if note.act is Act.DELETE:
            self._recorder.deleted += note.subjects
        self._acted |= note.act not in (Act.KEEP, Act.WAIT)
        if not isinstance(note.reason, _ROUTINE):
            text = ": ".join(filter(None, [note.detail, str(note.reason or "")]))
            self._note_origins()
            names = {
                group: origin.name for group, origin in self._origins.items()
            } | self._sandbox.group_names
            for group, name in names.items():  # some clouds' ids are whole URLs
                text = text.replace(group, name)
            self._decide(note.act, [names.get(each, each) for each in note.subjects], text)

    def _decide(self, act: str, subjects: list[str], text: str) -> None:
        if self._clock.now() < self._start and act != Act.WARN:
            return
        decision = Decision(str(act), subjects, text, self._clock.now() - self._midnight)
        self._recorder.outcome.decisions.append(decision)
        self._listen(decision)


def _with_ids(config: Config, ids: Mapping[str, str]) -> Config:
    """A scenario knows groups by name, whatever ids its cloud gives them."""

    def named(*patterns: str) -> tuple[str, ...]:
        found = ([i for name, i in ids.items() if fnmatchcase(name, each)] or [each] for each in patterns)
        return tuple(group for groups in found for group in groups)

    def of_pool(pool: Pool) -> Pool:
        patterns = named(*pool.source.groups) if pool.source else ()
        return structs.replace(pool, groups=named(*pool.groups), pattern=patterns)

    given = config.prices.groups
    by_strength = [*reversed(given), *(name for name in given if name in ids)]
    return structs.replace(
        config,
        pools=tuple(map(of_pool, config.pools)),
        overrides=tuple(structs.replace(each, groups=named(*each.groups)) for each in config.overrides),
        prices=structs.replace(
            config.prices, groups={g: given[key] for key in by_strength for g in named(key)}
        ),
    )
