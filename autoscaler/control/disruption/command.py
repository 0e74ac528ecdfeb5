"""One command from beginning to end: taint, launch, await, validate, evict, delete; or else undo."""

from autoscaler.control.disruption.drain import Drain
from autoscaler.control.disruption.removal import Removal
from autoscaler.control.disruption.steering import Steering
from autoscaler.control.notes import Act, Note
from autoscaler.control.tasks import WHEN_WOKEN, Dependencies, GiveUp, Steps, Task, together
from autoscaler.planning import reasons
from autoscaler.planning.model import INTERRUPTED, SAVING_CAUSES, Command, InFlight, Stage
from autoscaler.planning.settings import OPTIONAL_CAUSES

# Without replacements, validation needs nothing but a plan that sees the taints.
_VALIDATION_TIME = 120
_URGENT_DELAY = 1


class CommandTask(Task):
    """A command in flight. Until their pods have left, what stops one of its nodes stops them all."""

    def __init__(self, deps: Dependencies, command: Command, steering: Steering) -> None:
        super().__init__(deps)
        self._steering = steering
        planned = {key: to for key, to in command.placement.destinations.items() if isinstance(to, str)}
        self.in_flight = InFlight(command, deps.clock.now(), destinations=planned)
        nodes = deps.snapshot.nodes
        self.removals = [Removal(deps, nodes[r.node], r.group, r.drains) for r in command.removals]
        self.has_pods_to_move = True
        self._drain: Drain | None = None

    @property
    def is_interrupted(self) -> bool:
        return self.in_flight.command.cause == INTERRUPTED

    def check(self) -> None:
        for removal in self.removals:
            removal.check()

    def reserved(self) -> set[str]:
        """The nodes whose room its pods still need."""
        return self._drain.reserved() if self._drain else set(self.in_flight.destinations.values())

    def run(self) -> Steps[None]:
        command = self.in_flight.command
        if command.saving:
            self._tell(Act.MOVE)
        if command.placement.replacements:
            self._tell(Act.AWAIT)
        try:
            yield from self._taint()
            yield from self._await_validation()
            yield from self._evict()
            yield from self._await_deletability()
        except Exception as error:  # whatever went wrong, the nodes must not stay tainted
            yield from self._undo(GiveUp.of(error))
            return
        self.has_pods_to_move = False
        pairs = zip(self.removals, self.in_flight.command.removals, strict=True)
        must_go = command.cause not in OPTIONAL_CAUSES
        yield from together(*(removal.finish(order, must_go=must_go) for removal, order in pairs))
        if command.saving and all(removal.deleted for removal in self.removals):
            self._tell(Act.SAVE)

    def _taint(self) -> Steps[None]:
        calls = yield from self.call_all(removal.taint for removal in self.removals)
        for call, order in zip(calls, self.in_flight.command.removals, strict=True):
            call.result()
            self.deps.tell(Note(Act.TAINT, (order.node,), order.reason, order=order))
        # For the scheduler to see the taints.
        delay = self.deps.settings.removal.node_delete_delay_after_taint
        yield from self.sleep(min(delay, _URGENT_DELAY) if self.is_interrupted else delay)

    def _await_validation(self) -> Steps[None]:
        """Meanwhile each plan checks the command, orders what it still lacks, and may abandon it."""
        is_replacing = bool(self.in_flight.command.placement.replacements) or self.is_interrupted
        self._set_stage(Stage.AWAITING if is_replacing else Stage.TAINTED)
        self.deps.wants_plan = True
        seconds = WHEN_WOKEN if is_replacing else _VALIDATION_TIME
        if not (yield from self.until(lambda: self.in_flight.evictable is not None, seconds, poll=seconds)):
            raise GiveUp(reasons.StaleView())

    def _evict(self) -> Steps[None]:
        self.check()
        self._set_stage(Stage.DRAINING)
        self._drain = Drain(self, self._steering, lambda: self.in_flight)
        yield from self._drain.run()

    def _await_deletability(self) -> Steps[None]:
        if self.is_interrupted:
            self.deps.wants_plan = True
            yield from self.until(lambda: self.in_flight.deletable, WHEN_WOKEN, poll=WHEN_WOKEN)

    def _undo(self, stop: GiveUp) -> Steps[None]:
        while self.is_calling:  # an eviction must not land on a node that is back in service
            yield WHEN_WOKEN
        self.has_pods_to_move = False
        if self.is_interrupted and isinstance(stop.reason, reasons.NodeGone):  # as the cloud had said
            self.removals[0].ended = True
            return
        history, now = self.deps.history, self.deps.clock.now()
        if isinstance(stop.reason, reasons.Stranded) and self.in_flight.command.saving:
            history.stranded, history.stranded_at = stop.reason.pods, now
        command = self.in_flight.command
        # A replacement that landed outside a gang's domain may well do so again.
        strayed = (
            self.in_flight.launches and isinstance(stop.reason, reasons.NoRoomElsewhere) and stop.reason.gang
        )
        if (stop.failed or strayed) and command.cause not in SAVING_CAUSES:
            history.failed_drains |= {
                n: (history.failed_drains.get(n, (0, 0))[0] + 1, now) for n in command.nodes
            }
        # A return to a preferred group keeps its own pauses, and a notice waits for none.
        has_own_pace = command.cause == "FallenBack" or isinstance(stop.reason, reasons.InterruptionNotice)
        if (self.in_flight.launches or command.saving) and not has_own_pace:  # it must not start over at once
            history.removal_failed_at |= {removal.group: now for removal in self.removals}
        yield from together(*(removal.give_up(stop) for removal in self.removals))

    def _set_stage(self, stage: Stage) -> None:
        for removal in self.removals:
            removal.stage = stage

    def _tell(self, act: Act) -> None:
        command = self.in_flight.command
        self.deps.tell(Note(act, command.nodes, command.reason, order=command))
