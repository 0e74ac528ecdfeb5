"""Carries plans out, without ever waiting."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from autoscaler.control import taints
from autoscaler.control.notes import Act, Note
from autoscaler.control.removal import Removal
from autoscaler.control.steps import Steps, Tools
from autoscaler.control.writer import Resized, is_passing
from autoscaler.planning import reasons
from autoscaler.planning.fleet import Fleet, Leaving, NodeState, Stage
from autoscaler.planning.plan import Discard, Grow, Memory, Plan
from autoscaler.planning.reasons import Reason

# After this many passing errors in a row, a group is as good as broken, and its pods should go elsewhere.
_PATIENCE = 6
# How long a cloud may take to show a deletion that it accepted just before we crashed.
_DOUBT_TIME = 90


class Actuator:
    def __init__(self, tools: Tools, back_off: Callable[[str, Reason], None]) -> None:
        self._tools, self._back_off = tools, back_off
        self.memory = Memory()
        self.due = float("inf")
        """When `advance` should next be called, unless a finished call wakes the loop first."""
        self.wants_plan = self.wants_refresh = False
        self._removals: dict[str, tuple[Removal, Steps[None]]] = {}
        self._discards: dict[Discard, Future[None]] = {}
        self._soft_tainting: Future[None] | None = None
        self._swept: set[str] = set()
        self._problems: dict[str, str] = {}

    @property
    def leaving(self) -> dict[str, Leaving]:
        return {name: removal.leaving for name, (removal, _) in self._removals.items()}

    @property
    def idle(self) -> bool:
        """Whether no removal and no write to the cloud is under way."""
        return not self._removals and self._tools.writer.idle

    def halt(self, reason: Reason, groups: Collection[str] | None = None) -> None:
        """Undo what has not been sent to the cloud yet, in these groups or in all."""
        for removal, _ in self._removals.values():
            if removal.stage is not Stage.UNDOING and (groups is None or removal.group in groups):
                removal.stop = reason
        for discard, ticket in self._discards.items():
            if groups is None or discard.group in groups:
                ticket.cancel()

    def sweep(self, fleet: Fleet) -> None:
        """Roll back the removals that nobody is carrying out and the cloud has not accepted."""
        readable = {group.id for group in fleet.groups.values() if not group.unreadable}
        starting, self._swept = readable - self._swept, (self._swept | readable) & fleet.groups.keys()
        unwanted = {}
        for name, node in self._tools.snapshot.nodes.items():
            if (node.hard_tainted is None and not node.soft_tainted) or name in self._removals:
                continue
            group = fleet.members[name].group_id if name in fleet.members else ""
            if node.removal is None:  # another's taint, unless it was there when we started
                leftover = node.hard_tainted is not None and group in starting
            elif (since := node.removal.deleting_since) is None:
                leftover = True
            else:
                leftover = group in readable and self._tools.clock.now() - since > _DOUBT_TIME
            if leftover and fleet.states[name] is not NodeState.DELETING:
                removal = Removal(self._tools, node, group, Stage.UNDOING)
                self._removals[name] = removal, removal.clean_up()
            if node.soft_tainted and group in starting:
                unwanted[name] = False
        if not self._tools.settings.scale_down.max_bulk_soft_taint_count:
            self._set_soft_taints(unwanted, float("inf"))

    def start(self, plan: Plan) -> None:
        tools, now = self._tools, self._tools.clock.now()
        self.memory = plan.memory
        for withdraw in plan.withdraw:
            tools.writer.resize(withdraw, now)
        for grow in plan.grow:
            tools.writer.resize(grow, now)
        underway = {(discard.group, discard.instance) for discard in self._discards}
        for discard in plan.discard:
            if (discard.group, discard.instance) not in underway:
                self._discards[discard] = tools.writer.delete(discard.group, discard.instance)
        for name, pods in plan.confirm.items():
            self._removals[name][0].judged = pods
        for name, reason in plan.abandon.items():
            self._removals[name][0].stop = reason
        for order in plan.remove:
            removal = Removal(
                tools, tools.snapshot.nodes[order.node], order.group, Stage.TAINTING, drains=order.drains
            )
            self._removals[order.node] = removal, removal.carry_out(order)
        self._set_soft_taints(plan.soft_taints, tools.settings.scale_down.max_bulk_soft_taint_time)
        wanted = {(discard.group, discard.instance) for discard in plan.discard}
        for discard, ticket in self._discards.items():
            if (discard.group, discard.instance) not in wanted:
                ticket.cancel()  # it has registered after all

    def advance(self) -> None:
        """Take in the calls that have finished, and move each removal on as far as it can go."""
        writer, now = self._tools.writer, self._tools.clock.now()
        while True:
            for resized in writer.collect(now):
                self._resized(resized, now)
            self._collect_discards()
            self.due = min([writer.due(now), *map(self._advance_removal, list(self._removals))])
            if not (self._tools.fresh and writer.flush(now)):
                return

    def warnings(self) -> list[str]:
        return list(self._problems.values())

    def _advance_removal(self, name: str) -> float:
        removal, steps = self._removals[name]
        if not self._tools.fresh and removal.stage in (Stage.TAINTING, Stage.TAINTED, Stage.DRAINING):
            removal.stop = reasons.StaleView()
        due = next(steps, None)
        self.wants_plan |= removal.stage is Stage.TAINTED or (due is None and removal.deleted)
        if due is not None:
            return due
        del self._removals[name]
        memory, now = self.memory, self._tools.clock.now()
        if removal.deleted:
            self.memory = replace(memory, shrunk_at={**memory.shrunk_at, removal.group: now})
        elif removal.failed:
            self.memory = replace(memory, removal_failed_at={**memory.removal_failed_at, removal.group: now})
        return float("inf")

    def _resized(self, resized: Resized, now: float) -> None:
        action, error = resized.action, resized.error
        after = action.size + (action.nodes if isinstance(action, Grow) else -action.requests)
        if error is None:
            self._problems.pop(action.group, None)
            act = Act.GROW if isinstance(action, Grow) else Act.WITHDRAW
            self._tools.tell(
                Note(act, (action.group,), action.reason, f"from {action.size} to {after}", action)
            )
        else:
            self._problems[action.group] = f"{action.group} could not be resized to {after}: {error}"
            self.wants_refresh = True
        if isinstance(action, Grow):
            self.wants_plan = True
            if error is None or is_passing(error):
                self.memory = replace(self.memory, grown_at={**self.memory.grown_at, action.group: now})
            if error and (not is_passing(error) or resized.failures >= _PATIENCE):
                self._back_off(action.group, reasons.LaunchFailed(type(error).__name__, str(error)))

    def _collect_discards(self) -> None:
        for discard, ticket in list(self._discards.items()):
            if ticket.done():
                del self._discards[discard]
                if ticket.cancelled():
                    continue
                if error := ticket.exception():
                    self._problems[discard.group] = (
                        f"{discard.group} could not delete a machine with no node: {error}"
                    )
                else:
                    self._problems.pop(discard.group, None)
                    self._tools.tell(
                        Note(
                            Act.DISCARD, (discard.instance,), discard.reason, f"from {discard.group}", discard
                        )
                    )

    def _set_soft_taints(self, changes: Mapping[str, bool], seconds: float) -> None:
        tools = self._tools

        def apply() -> None:
            deadline = tools.clock.now() + seconds
            for name, wanted in changes.items():
                if (now := tools.clock.now()) >= deadline:
                    return
                tools.cluster.update_node(name, partial(taints.set_soft_taint, wanted=wanted, now=now))

        if self._soft_tainting and self._soft_tainting.done():
            self._problems.pop("", None)
            if error := self._soft_tainting.exception():
                self._problems[""] = f"a soft taint could not be changed: {error}"
            self._soft_tainting = None
        if changes and self._soft_tainting is None:
            self._soft_tainting = tools.executor.submit(apply)
