"""Carries plans out, without ever waiting."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from functools import partial

from autoscaler.control.disruption import CommandExecutor, set_soft_taint
from autoscaler.control.notes import Act, Note, purpose
from autoscaler.control.tasks import Dependencies
from autoscaler.control.writer import Finished, is_transient
from autoscaler.planning import reasons
from autoscaler.planning.model import STRANDED_TIME, DeleteGroup, Discard, Fleet, Grow, Plan, Withdraw
from autoscaler.planning.reasons import Reason
from nodegroups import Deletion, Membership, Origin

# After this many transient errors in a row, a group is as good as broken, and its pods should go elsewhere.
_MOST_FAILURES = 6


class Actuator:
    """Sends a plan's orders to the cloud and its soft taints to the cluster. Commands go to `executor`."""

    def __init__(self, deps: Dependencies, back_off: Callable[[str, Reason], None]) -> None:
        self._deps = deps
        self._back_off = back_off
        self.executor = CommandExecutor(deps)
        self.due = float("inf")
        """When `advance` should next be called, unless a finished call wakes the loop first."""
        self.wants_refresh = False
        self._discards: dict[Discard, Future[object]] = {}
        self._soft_tainting: Future[None] | None = None
        self._swept: set[str] = set()
        self._creating: dict[str, Origin] = {}  # those that we have ordered, until they are seen to exist
        self._problems: dict[str, str] = {}
        """By group; under "" for soft taints."""

    @property
    def idle(self) -> bool:
        return self.executor.idle and self._deps.writer.idle

    @property
    def discarding(self) -> set[Membership]:
        """The machines that were given up for having no node, and whose deletion cannot be called off."""
        sent = (discard for discard, deletion in self._discards.items() if deletion.running())
        return {Membership(discard.group, discard.instance) for discard in sent}

    def node_opened(self) -> bool:
        """It may be a machine's that was given up. Returns whether a plan must tell that at once."""
        for deletion in self._discards.values():
            deletion.cancel()  # unless it is sent; that plan asks again for those that still have no node
        return bool(self._discards)

    def halt(self, reason: Reason, groups: Collection[str] | None = None) -> None:
        """Undo the removals that have not been sent to the cloud yet, in these groups or in all."""
        self.executor.halt(reason, groups)
        for discard, deletion in self._discards.items():
            if groups is None or discard.group in groups:
                deletion.cancel()

    def sweep(self, fleet: Fleet) -> None:
        """Undo what an earlier run left unfinished, and forget what no longer matters."""
        readable = {group.id for group in fleet.groups.values() if not group.unreadable}
        new_groups = readable - self._swept
        self._swept = (self._swept | readable) & fleet.groups.keys()
        for group in (each for each in fleet.groups.values() if each.exists):
            self._created(group.id)  # its first increase may have failed
        self._forget({*fleet.groups, *fleet.unfinished})
        self.executor.undo_leftovers(fleet, new_groups)
        if not self._deps.settings.scale_down.max_bulk_soft_taint_count:  # then no plan will lift them
            nodes = self._deps.snapshot.nodes
            names = (name for name, member in fleet.members.items() if member.group_id in new_groups)
            self._set_soft_taints({name: False for name in names if nodes[name].soft_tainted}, float("inf"))

    def start(self, plan: Plan, fleet: Fleet) -> None:
        deps = self._deps
        for withdraw in plan.withdraw:
            deps.writer.send(withdraw, deps.clock.now())
        for empty in plan.delete_groups:
            deps.writer.send(empty, deps.clock.now())
        for grow in plan.grow:
            group = fleet.groups[grow.group]
            if group.origin and not group.exists:
                self._creating[group.id] = group.origin
            deps.writer.send(grow, deps.clock.now(), group.origin)
        if nodes := sum(grow.nodes for grow in plan.grow):
            recent = deps.history.orders_within(deps.settings.loop.scan_interval, deps.clock.now())
            deps.history.ordered = [*recent, (deps.clock.now(), nodes)]
        wanted = {(discard.group, discard.instance): discard for discard in plan.discard}
        for discard, deletion in self._discards.items():
            if not wanted.pop((discard.group, discard.instance), None):
                deletion.cancel()  # it has registered after all
        for discard in wanted.values():
            self._discards[discard] = deps.writer.delete(
                discard.group, discard.instance, in_place=discard.in_place, forced=discard.forced
            )
        self.executor.start(plan, fleet)
        self._set_soft_taints(plan.soft_taints, deps.settings.scale_down.max_bulk_soft_taint_time)

    def advance(self) -> None:
        """Take in the calls that have finished, and move each command on as far as it can go."""
        writer, now = self._deps.writer, self._deps.clock.now()
        while True:
            for finished in writer.collect(now):
                if isinstance(finished.order, DeleteGroup):
                    self._deleted_group(finished.order, finished.error)
                else:
                    self._resized(finished.order, finished, now)
            self._collect_discards()
            self.due = min(self.executor.advance(), writer.due(now))
            if not (self._deps.fresh and writer.flush(now)):
                return

    def warnings(self) -> list[str]:
        return list(self._problems.values())

    def _forget(self, groups: Collection[str]) -> None:
        history, snapshot, now = self._deps.history, self._deps.snapshot, self._deps.clock.now()
        self._problems = {key: text for key, text in self._problems.items() if key in groups or not key}
        self._creating = {group: origin for group, origin in self._creating.items() if group in groups}
        for times in (history.grown_at, history.shrunk_at, history.removal_failed_at):
            # The latest time is kept even if its group is gone, as a pause may be the whole cluster's.
            for group in times.keys() - groups - {max(times, key=times.__getitem__, default="")}:
                del times[group]
        history.failed_drains = {n: each for n, each in history.failed_drains.items() if n in snapshot.nodes}
        pods = snapshot.pods
        history.came_back &= {(key, pods[key].node) for key, _ in history.came_back if key in pods}
        if any(key in snapshot.unbound for key in history.stranded):
            history.stranded_at = now
        elif now - history.stranded_at >= STRANDED_TIME:
            history.stranded = ()

    def _created(self, group: str) -> None:
        if origin := self._creating.pop(group, None):
            self._deps.tell(Note(Act.CREATE_GROUP, (group,), detail=purpose(origin)))

    def _deleted_group(self, order: DeleteGroup, error: BaseException | None) -> None:
        if error:
            self._problems[order.group] = f"{order.group} is empty, but could not be deleted: {error}"
        else:
            self._deps.wants_plan = True  # a pod may wait for room for another group
            self._deps.tell(Note(Act.DELETE_GROUP, (order.group,), order.reason))

    def _resized(self, order: Grow | Withdraw, resized: Finished, now: float) -> None:
        error = resized.error
        after = order.size + (order.nodes if isinstance(order, Grow) else -order.requests)
        if error is None:
            self._created(order.group)
            self._problems.pop(order.group, None)
            act = Act.GROW if isinstance(order, Grow) else Act.WITHDRAW
            self._deps.tell(Note(act, (order.group,), order.reason, f"from {order.size} to {after}", order))
        else:
            self._problems[order.group] = f"{order.group} could not be resized to {after}: {error}"
            self.wants_refresh = True
        if isinstance(order, Grow):
            self._deps.wants_plan = True
            if (error is None or is_transient(error)) and not isinstance(order.reason, reasons.Replaces):
                self._deps.history.grown_at[order.group] = now
            if error and (not is_transient(error) or resized.failures >= _MOST_FAILURES):
                self._back_off(order.group, reasons.LaunchFailed(type(error).__name__, str(error)))

    def _collect_discards(self) -> None:
        for discard in [discard for discard, deletion in self._discards.items() if deletion.done()]:
            deletion, group = self._discards.pop(discard), discard.group
            if deletion.cancelled():
                continue
            if error := deletion.exception():
                self._problems[group] = f"{group} could not delete a machine with no node: {error}"
            else:
                self._problems.pop(group, None)
                if deletion.result() == Deletion.ACCEPTED:
                    self._deps.writer.audit.groups[group].discarded(discard.instance, self._deps.clock.now())
                note = Note(Act.DISCARD, (discard.instance,), discard.reason, f"from {group}", discard)
                self._deps.tell(note)

    def _set_soft_taints(self, changes: Mapping[str, bool], seconds: float) -> None:
        deps = self._deps

        def apply() -> None:
            deadline = deps.clock.now() + seconds
            for name, wanted in changes.items():
                if (now := deps.clock.now()) >= deadline:
                    return
                deps.cluster.update_node(name, partial(set_soft_taint, wanted=wanted, now=now))

        if self._soft_tainting and self._soft_tainting.done():
            self._problems.pop("", None)
            if error := self._soft_tainting.exception():
                self._problems[""] = f"a soft taint could not be changed: {error}"
            self._soft_tainting = None
        if changes and self._soft_tainting is None:
            self._soft_tainting = deps.executor.submit(apply)
