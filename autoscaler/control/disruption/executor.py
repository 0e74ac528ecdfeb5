"""Owns the commands in flight."""

from collections.abc import Collection
from dataclasses import replace

from autoscaler.control.disruption.command import CommandTask
from autoscaler.control.disruption.removal import Removal
from autoscaler.control.disruption.steering import Steering
from autoscaler.control.tasks import Dependencies, Steps, advance
from autoscaler.control.write_audit import DOUBT_TIME
from autoscaler.planning import reasons
from autoscaler.planning.model import Fleet, InFlight, Launch, Leaving, NodeState, Plan, Stage
from autoscaler.planning.reasons import Reason


class CommandExecutor:
    """Runs each command, and each undoing of a leftover, side by side. The planner only reads its state."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._commands: list[CommandTask] = []  # those whose pods have not all left
        self._removals: dict[str, Removal] = {}
        self._running: list[Steps[None]] = []
        self._steering = Steering(deps, lambda: {n for task in self._commands for n in task.reserved()})
        self._steer = self._steering.run()
        self._ours: set[str] | None = None
        """The nodes whose removal we began, or found begun when we started."""
        self._noticed: set[str] = set()
        """The nodes with notice whose drain has not begun, as another removal may have to be undone first."""

    @property
    def leaving(self) -> dict[str, Leaving]:
        return {name: Leaving(each.group, each.stage, each.drains) for name, each in self._removals.items()}

    @property
    def in_flight(self) -> list[InFlight]:
        return [task.in_flight for task in self._commands]

    @property
    def idle(self) -> bool:
        return not (self._running or self._steering.tainted)

    def halt(self, reason: Reason, groups: Collection[str] | None = None) -> None:
        for removal in self._removals.values():
            if groups is None or removal.group in groups:
                removal.halt(reason)

    def start(self, plan: Plan, fleet: Fleet) -> None:
        self._steering.managed = fleet.members.keys()
        self._steering.with_kept_room = plan.nodes_with_kept_room & fleet.destinations
        self._deps.pending = plan.pending
        self._deps.buffer_reasons = tuple(why for each in plan.buffers.values() for why in each.reasons)
        tasks = {task.in_flight.command.nodes: task for task in self._commands}
        for validation in plan.validations:
            task = tasks[validation.command.nodes]
            asked = (fleet.groups[grow.group] for grow in validation.launch)
            launches = {g.id: Launch(self._deps.clock.now(), frozenset(g.nodes), g.upcoming) for g in asked}
            task.in_flight = replace(
                task.in_flight,
                command=validation.command,
                launches={**launches, **task.in_flight.launches},
                destinations=validation.destinations,
                evictable=validation.evictable,
                deletable=validation.deletable,
            )
        for name, reason in plan.abandon.items():
            self._removals[name].halt(reason)
        self._halt_doomed_drains(fleet)
        for command in plan.commands:
            task = CommandTask(self._deps, command, self._steering)
            self._commands.append(task)
            self._removals |= {removal.node.name: removal for removal in task.removals}
            self._running.append(task.run())
            if self._ours is not None:  # one may begin and fail between two sweeps
                self._ours.update(command.nodes)
        draining = {removal.node.name for t in self._commands if t.is_interrupted for removal in t.removals}
        self._noticed = fleet.notices.keys() - draining

    def _halt_doomed_drains(self, fleet: Fleet) -> None:
        """A plan checks a command only until its evictions begin."""
        for removal in (
            removal for task in self._commands if not task.is_interrupted for removal in task.removals
        ):
            group = fleet.groups.get(removal.group)
            if reason := group and (group.stopped or (group.cannot_drain if removal.drains else None)):
                removal.halt(reason)

    def advance(self) -> float:
        """Move each on as far as it can go. Returns when the next is due."""
        for removal in self._removals.values():
            if removal.stage.undecided and not self._deps.fresh:
                removal.halt(reasons.StaleView())
        advance(self._running)
        due = min(next(self._steer), advance(self._running))  # a wave that was just let go begins at once
        if not self._steering.waves:  # and after the last, the soft taints go at once
            due = min(due, next(self._steer))
        self._commands = [task for task in self._commands if task.has_pods_to_move]
        self._deps.wants_plan |= any(each.ended for n, each in self._removals.items() if n in self._noticed)
        self._removals = {name: removal for name, removal in self._removals.items() if not removal.ended}
        self._deps.wants_plan |= any(removal.stage is Stage.TAINTED for removal in self._removals.values())
        return due

    def undo_leftovers(self, fleet: Fleet, new_groups: Collection[str]) -> None:
        """Roll back the removals that nobody is carrying out and the cloud has not accepted."""
        nodes = self._deps.snapshot.nodes
        recorded = {name for name, node in nodes.items() if node.removal}
        self._ours = (recorded if self._ours is None else recorded & self._ours) | self._removals.keys()
        for name, node in nodes.items():
            if node.hard_tainted is None or name in self._removals:
                continue
            group = fleet.group_of(name)
            if node.removal is None:  # another's taint, unless it was there when we started
                is_leftover = group is not None and group.id in new_groups
            elif (since := node.removal.deleting_since) is None:
                is_leftover = bool(group) or name in self._ours  # another autoscaler may manage the rest
            else:
                is_old = abs(self._deps.clock.now() - since) > DOUBT_TIME  # its writer's clock may be ahead
                is_leftover = is_old and group is not None and not group.unreadable
            if is_leftover and fleet.states[name] is not NodeState.DELETING:
                self._removals[name] = Removal(self._deps, node, group.id if group else "", drains=False)
                self._running.append(self._removals[name].undo_leftover())
