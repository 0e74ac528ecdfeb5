"""Observe, plan, act."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import replace
from random import Random

from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.actuator import Actuator
from autoscaler.control.buffers import BufferController
from autoscaler.control.created_groups import patterns_in_use
from autoscaler.control.deletion_costs import DeletionCostWriter
from autoscaler.control.dry_run import DryRun, all_at_once
from autoscaler.control.fence import NO_FENCE, Fence
from autoscaler.control.gate import Gate
from autoscaler.control.karpenter.reader import NodePoolReader
from autoscaler.control.karpenter.take_over import TakeOver
from autoscaler.control.node_labels import NodeLabeller
from autoscaler.control.nominations import Nominator
from autoscaler.control.notes import ChangeReporter, Tell
from autoscaler.control.notices import NoticeListener
from autoscaler.control.observer import Observer
from autoscaler.control.pause import PAUSE_CONFIG_MAP, PAUSED, Pause, read_pause
from autoscaler.control.plan_timer import PlanTimer
from autoscaler.control.ports import Cluster
from autoscaler.control.price_basis import mixed_bases
from autoscaler.control.refresher import Refresher
from autoscaler.control.state import StateStore
from autoscaler.control.statuses import StatusWriter
from autoscaler.control.tasks import Dependencies
from autoscaler.control.write_audit import stop_warnings
from autoscaler.control.writer import Writer
from autoscaler.planning.checkpoint import checkpoint_of, restored
from autoscaler.planning.model import Fleet, Group, Memory, Plan, RemoteExpander, Situation, WorkLimit
from autoscaler.planning.planner import make_plan
from autoscaler.planning.reasons import Reason
from autoscaler.planning.settings import Settings, decides_by_price
from nodegroups import Clock, Pattern, Provider

_NEVER = float("inf")
# How long a plan waits for the refresh that its scan began.
_REFRESH_WAIT = 1.0
_SHORT_INTERVAL = 1.0
# While pods wait, a refresh that failed is tried again after this long, then after twice as long, and so on.
_FIRST_RETRY = 0.5


class ShuttingDown(Reason):
    text = "the autoscaler is shutting down"


class Loop:
    """The autoscaler, without threads or a clock of its own.

    Call `step` when it says to, when a call on an executor ends, and when a pod becomes unschedulable.
    """

    def __init__(
        self,
        *,
        cluster: Cluster,
        provider: Provider,
        settings: Callable[[], Settings],
        clock: Clock,
        executor: Executor,
        cloud_executor: Executor,
        work_limit: WorkLimit,
        tell: Tell,
        seed: int = 0,
        dry_run: bool = False,
        fence: Fence = NO_FENCE,
        timed: Callable[[str], AbstractContextManager[object]] = nullcontext,
        wake: Callable[[], None] = lambda: None,
        remote_expander: RemoteExpander | None = None,
    ) -> None:
        """`timed` measures a stage, given its name. `wake` asks for a step, from any thread."""
        self._timed = timed
        self._settings = settings
        self._work_limit = work_limit
        self._remote_expander = remote_expander
        self._random = Random(seed)
        self.snapshot = Snapshot()
        self.fleet: Fleet | None = None
        self.offered: Mapping[str, Group] = {}
        """The groups that the last plan chose from: those of `fleet`, and those that could be created."""
        self.plan: Plan | None = None
        self.pause = Pause()
        self.dry_run = DryRun(tell) if dry_run else None
        self._stopping = self._has_unmatched_nodes = self._has_state = False
        self._state = StateStore(cluster, executor, clock)
        self._gate = Gate(provider, fence, self._state.journal)
        self._writer = Writer(self._gate, cloud_executor)
        self._deps = Dependencies(cluster, self.snapshot, self._writer, executor, clock, tell, settings())
        self._refresher = Refresher(self._gate, cloud_executor)
        self._observer = Observer(self._gate, self.snapshot, tell)
        self._actuator = Actuator(self._deps, self._back_off)
        self._nominator = Nominator(self._deps)
        self._deletion_costs = DeletionCostWriter(self._deps)
        self._labeller = NodeLabeller(self._deps)
        self._node_pools = NodePoolReader(self._deps)
        self._take_over = TakeOver(self._deps, self._gate)
        self._statuses = StatusWriter(self._deps)
        self._buffers = BufferController(self._deps)
        self._changes = ChangeReporter(tell, clock, dry_run=dry_run)
        self._listener = NoticeListener(self._gate, self.snapshot, wake, acts=not dry_run)
        self._timer = PlanTimer()
        self._scanned_at, self._retry_time = -_NEVER, _NEVER

    @property
    def settings(self) -> Settings:
        return self._deps.settings

    @property
    def idle(self) -> bool:
        """Whether no removal and no write to the cloud is under way."""
        return self._actuator.idle

    @property
    def working(self) -> bool:
        """Whether both the cluster and the cloud can be read."""
        return self._deps.fresh and self._refresher.tried and not self._refresher.warning

    def stop(self) -> None:
        """From now on, steps only finish or undo what is under way. Safe in a signal handler."""
        self._stopping = True

    def may_evict(self, pod: Pod) -> bool:
        """For an eviction that has waited its turn on another thread to ask at the last moment."""
        member = self.fleet.members.get(pod.node) if self.fleet else None
        is_paused = self.pause.covers(member.group_id if member else "")
        return self._deps.fresh and not (self._stopping or is_paused)

    def step(self) -> float:
        """Do what is due. Returns the time of the next step."""
        deps, actuator, now = self._deps, self._actuator, self._deps.clock.now()
        news = deps.cluster.sync(self.snapshot)
        recovered = news.fresh and not deps.fresh
        deps.fresh = news.fresh
        self._node_pools.read()
        switched = self._apply_pause()
        may_be_given_up = news.node_opened and actuator.node_opened()
        actuator.advance()
        if self._stopping:
            self._deletion_costs.stop()
            return actuator.due
        self._buffers.read()
        if news.node_opened and self.fleet and (self.snapshot.unbound or self.fleet.notices):
            # Until the next refresh such a node is in no group, and pods cannot be nominated to it.
            self._has_unmatched_nodes |= not self.snapshot.nodes.keys() <= self.fleet.states.keys()
        noticed = self._listener.take(news.marked)
        if noticed and self.fleet:  # it may be for a node that is newer than the last refresh
            self._has_unmatched_nodes |= any(group.upcoming for group in self.fleet.groups.values())
        if noticed or news.retiring or may_be_given_up:
            self._timer.plan_urgently(now)
        scan = self._refresh(now)
        if news.pods_wait or not news.schedulers.isdisjoint(
            self.settings.schedulers.bypassed_scheduler_names
        ):
            self._timer.pod_came(now)
        self._plan_if_wanted(
            recovered or switched or news.changed or (news.node_opened and self._awaits_nodes()), now
        )
        is_due = self._timer.take(self.snapshot, self.settings, now)
        if is_due and self._refresher.tried and news.fresh and not self._has_state:
            self._load_state(now)
        if is_due and self._refresher.tried and (news.fresh or self.plan):
            with self._timed("main"):
                self._plan_and_act(now)
            self._plan_if_wanted(False, now)
        self._listener.listen()
        self._nominator.advance(busy=bool(actuator.executor.leaving))
        self._statuses.advance()
        self._buffers.store()
        self._changes.warn([*news.warnings, *self._warnings()])
        return min(scan, self._timer.due, actuator.due)

    def _load_state(self, now: float) -> None:
        was_looking = self._patterns() is not None
        for group_id, learned in self._state.load(self.snapshot).items():
            self._observer.tracker(group_id, now).learned = learned
        self._has_state = True
        # It names groups of pools that have left the config. Their machines count toward the limits.
        if not was_looking and self._patterns() is not None:
            self._refresher.start_over()
            self._timer.plan_by(now)

    def _patterns(self) -> list[Pattern] | None:
        known = [*self._observer.known_groups, *self._state.journal.creations.stored]
        return patterns_in_use(self.settings, self.snapshot, known)

    def _apply_pause(self) -> bool:
        """Returns whether the pause has changed."""
        before, data = self.pause, self.snapshot.config_map(PAUSE_CONFIG_MAP)
        self.pause = read_pause(data, [] if data is None else self._gate.group_ids())
        if self._stopping:
            self._actuator.halt(ShuttingDown())
        elif data is not None:
            self._actuator.halt(PAUSED, self.pause.groups)
        return self.pause != before

    def _refresh(self, now: float) -> float:
        """Each scan begins with a refresh, and plans when that ends. Returns the time of the next scan."""
        pools = self._node_pools
        if pools.is_awaited:
            return now + _SHORT_INTERVAL  # so that the first plan has the NodePools' offerings and machines
        has_cause = pools.has_news or not self._refresher.tried
        is_wanted = self._actuator.wants_refresh or (has_cause and self._refresher.idle)
        if is_wanted or not 0 <= now - self._scanned_at < self._scan_interval:
            self._actuator.wants_refresh = self._has_unmatched_nodes = False
            pools.has_news &= not self._refresher.idle
            self._scanned_at = now
            self._gate.use_patterns(self._patterns())
            self._refresher.begin()
            self._timer.plan_by(now + _REFRESH_WAIT)
        interval = self.settings.loop.scan_interval
        if self._refresher.collect(now):
            longer = _FIRST_RETRY if self._retry_time == _NEVER else self._retry_time * 2
            self._retry_time = min(longer, interval) if self._refresher.warning else _NEVER
            self._gate.failures.clear()
            pools.given = self._gate.ask("flag_overrides", self._settings, pools.given)
            pools.read()
            self._timer.plan_by(now)
            if not self._refresher.tried:
                return now
        if self._refresher.read_around(self.fleet, interval, now):
            self._timer.plan_by(now)
        return min(self._scanned_at + self._scan_interval, self._refresher.due)

    @property
    def _scan_interval(self) -> float:
        interval = self._deps.settings.loop.scan_interval
        retry = self._retry_time if self.snapshot.unbound else _NEVER
        return min(interval, retry, _SHORT_INTERVAL if self._has_unmatched_nodes else _NEVER)

    def _awaits_nodes(self) -> bool:
        noticed = self.fleet and self.fleet.notices
        return bool(self.snapshot.unbound or self._actuator.executor.leaving or noticed)

    def _plan_if_wanted(self, changed: bool, now: float) -> None:
        if self._deps.wants_plan or changed:
            self._deps.wants_plan = False
            self._timer.plan_soon(now)

    def _plan_and_act(self, now: float) -> None:
        deps = self._deps
        with self._timed("updateClusterState"):
            self.fleet = self._observe(now)
            with_offerings = self._observer.with_offerings(self.fleet, now)
            self.offered = with_offerings.groups
        self._listener.follow(deps.settings, self.fleet.groups)
        situation = Situation(
            snapshot=self.snapshot,
            fleet=with_offerings,
            memory=self.plan.memory if self.plan else self._first_memory(now),
            settings=all_at_once(deps.settings) if self.dry_run else deps.settings,
            now=now,
            random=self._random,
            work_limit=self._work_limit,
            timed=self._timed,
            remote_expander=self._remote_expander,
        )
        self.plan = make_plan(situation)
        if self.dry_run:
            grown = self.dry_run.follow(self.plan, with_offerings, self.snapshot, now)
            deps.history.grown_at |= dict.fromkeys(grown, now)
        elif not self._stopping:
            if not self.plan.memory.interrupted:
                self._state.checkpoint = checkpoint_of(self.plan)
            self._state.save(self._observer.learned, now)
            self._actuator.start(self.plan, with_offerings)
            if deps.fresh:  # a stale plan has none, and the last ones still hold
                self._nominator.carry_out(self.plan)
                self._labeller.carry_out(self.fleet)
                self._take_over.carry_out(self.fleet)
                self._statuses.carry_out(self.plan)
                self._buffers.carry_out(self.plan)
            self._deletion_costs.carry_out(self.plan)
            self._actuator.advance()
        self._changes.explain(self.plan)
        self._timer.planned_at = deps.clock.now()
        self._timer.plan_by(self.plan.due if self.plan.due > now else _NEVER)

    def _first_memory(self, now: float) -> Memory:
        memory = Memory.at_start(self.snapshot, self.settings, now)
        return restored(self._state.checkpoint, memory, self.snapshot, now)

    def _observe(self, now: float) -> Fleet:
        deps, journal, executor = self._deps, self._state.journal, self._actuator.executor
        outdated = self._refresher.outdated(now, max(120, 3 * deps.settings.loop.scan_interval))
        asked = self._writer.asked(now)
        fleet = self._observer.observe(
            deps.settings,
            now,
            asked=asked,
            awaited=journal.awaited,
            discarding=self._actuator.discarding,
            outdated=outdated,
            fresh=deps.fresh,
        )
        self._apply_pause()  # a refresh may have found new groups since the step began
        fleet = self._audited(replace(journal.applied_to(fleet, now), leaving=executor.leaving), now)
        fleet = self.pause.applied_to(self._writer.applied_to(fleet, now))
        if deps.fresh and not self.dry_run:
            self._actuator.sweep(fleet)
        fleet = replace(fleet, leaving=executor.leaving, in_flight=executor.in_flight)
        unlisted = journal.creations.unlisted(self._observer.created.origins, now)
        return replace(fleet, maybe_created=unlisted, history=deepcopy(deps.history), stale=not deps.fresh)

    def _audited(self, fleet: Fleet, now: float) -> Fleet:
        audit = self._writer.audit
        is_matched = "instance_for_node" not in self._gate.failures  # or nodes would seem to have gone
        if self._deps.fresh and is_matched:
            for group_id, cause in audit.review(fleet, self._writer.writing, now):
                self._back_off(group_id, cause)
                health = self._observer.tracker(group_id, now).health
                group = replace(fleet.groups[group_id], backed_off=health.backed_off(now), failed_at=now)
                fleet = replace(fleet, groups={**fleet.groups, group_id: group})
        return audit.applied_to(fleet, self.pause, self._observer.known_groups, now)

    def _back_off(self, group_id: str, cause: Reason) -> None:
        now = self._deps.clock.now()
        self._observer.tracker(group_id, now).health.fail(cause, self._deps.settings.health, now)

    def _warnings(self) -> list[str]:
        warnings = [self._refresher.warning, self._state.warning, self.pause.warning if self.plan else None]
        warnings += [self._nominator.warning, *self._gate.warnings(), *self._actuator.warnings()]
        warnings += [*self._statuses.warnings, *self._buffers.warnings, self._labeller.warning]
        warnings += [
            self._take_over.warning,
            self._deletion_costs.warning,
            self._remote_expander.warning if self._remote_expander else None,
        ]
        if self.fleet and self.plan:
            warnings += [*self.plan.warnings, *stop_warnings(self.fleet), *self._observer.created.warnings]
            for group in self.fleet.groups.values():
                warnings += (f"{group.id}: {warning}" for warning in group.status.warnings)
                if group.unreadable and not self._refresher.warning:
                    warnings.append(f"{group.id}: {group.unreadable}")
            weighed = (g for g in self.fleet.groups.values() if decides_by_price(self.settings, g.id))
            warnings.append(mixed_bases(weighed))
            may_create = any(pool.source for pool in self.settings.config.pools)
            if not (self.fleet.groups or self._refresher.warning or may_create):
                remedy = "check --nodes, --node-group-auto-discovery, and the groups' tags"
                warnings.append(f"no group was found; {remedy}")
        return [warning for warning in warnings if warning]
