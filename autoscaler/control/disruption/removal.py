"""What is done to each node of a command by itself: the taint, the deletion, and the undoing."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.selectors import tolerates
from autoscaler.control.disruption import taints
from autoscaler.control.disruption.drain import check_opt_outs, list_pods
from autoscaler.control.fence import Fenced
from autoscaler.control.notes import Act, Note
from autoscaler.control.ports import Manifest
from autoscaler.control.tasks import WHEN_WOKEN, Dependencies, GiveUp, Steps, Task
from autoscaler.control.write_audit import GroupAudit
from autoscaler.control.writer import is_transient, may_have_landed
from autoscaler.planning import reasons
from autoscaler.planning.model import Remove, Stage
from autoscaler.planning.reasons import Reason
from autoscaler.scheduling.topology import REMOVAL_TAINT
from nodegroups import CloudError, Deletion

_DELETE_TIME, _DELETE_RETRY_TIME = 180, 5
_WATCH_TIME, _UNDO_RETRY_TIME = 30, 2
# Why a group buys no node for a pod that would fit on one.
_SHORTAGES = (
    reasons.AtMaxSize,
    reasons.LimitReached,
    reasons.PoolLimitReached,
    reasons.QuotaReached,
    reasons.BackedOff,
)


class Removal(Task):
    """One node on its way out, or back into service."""

    def __init__(self, deps: Dependencies, node: Node, group: str, drains: bool) -> None:
        super().__init__(deps)
        self.node = node
        self.group = group
        self.stage = Stage.TAINTING
        self.drains = drains
        self.deleted = self.ended = False
        self._may_be_deleted = False
        self._began = deps.clock.now()

    @property
    def _audit(self) -> GroupAudit:
        return self.deps.writer.audit.groups[self.group]

    @property
    def _has_notice(self) -> bool:
        """If so, a call may fail only because the cloud is taking the machine itself."""
        return self.node.name in self._audit.noticed

    def halt(self, reason: Reason) -> None:
        if self.stage is not Stage.UNDOING:
            self.stop = reason

    def taint(self) -> None:
        cordon = self.deps.settings.removal.cordon_node_before_terminating
        edit = partial(taints.begin_removal, seen=self.node, cordon=cordon, now=self._began)
        self.deps.cluster.update_node(self.node.name, edit)

    def finish(self, order: Remove, *, must_go: bool = False) -> Steps[None]:
        """Delete the machine of a drained node. Unless it `must_go`, a waiting pod may have it back."""
        try:
            timeout = self.deps.settings.removal.node_deletion_delay_timeout
            yield from self.until(lambda: not ((node := self._latest()) and node.delays_deletion), timeout)
            if not must_go and self._is_wanted():
                raise GiveUp(reasons.ExpectsPods())
            yield from self._delete(order)
        except Exception as error:  # whatever went wrong, the node must not stay tainted
            yield from self.give_up(GiveUp.of(error))
        else:
            self.deleted = self.ended = self.deps.wants_plan = True
            self.deps.history.shrunk_at[self.group] = self.deps.clock.now()
            self.deps.tell(Note(Act.DELETE, (self.node.name,), order.reason, f"from {self.group}", order))

    def give_up(self, stop: GiveUp) -> Steps[None]:
        deps, name = self.deps, self.node.name
        if stop.failed and not self._has_notice:
            deps.history.removal_failed_at[self.group] = deps.clock.now()
        elif isinstance(stop.reason, reasons.PodArrived):
            # Its successor would do the same, so another drain would only evict it again.
            pod = deps.snapshot.pods.get(stop.reason.pod)
            if pod and tolerates(pod.shape.tolerations, REMOVAL_TAINT):
                deps.history.came_back.add((pod.key, name))
        if self._may_be_deleted:  # it takes no pods until the cloud shows otherwise
            deps.tell(Note(Act.WARN, (name,), stop.reason, "stays tainted, as it may be being deleted"))
            self.ended = True
        else:
            yield from self._undo(partial(taints.undo_removal, began=self._began), stop)

    def undo_leftover(self) -> Steps[None]:
        """Undo a removal that nobody is carrying out."""
        self.stage = Stage.UNDOING
        cordons = self.deps.settings.removal.cordon_node_before_terminating
        edit = partial(taints.undo_leftover, seen=self.node, cordons=cordons)
        return self._undo(edit, GiveUp(reasons.Interrupted()))

    def _is_wanted(self) -> bool:
        """Whether a waiting pod or a buffer would buy the like of this node, now that it is empty.

        If the pod does not take it after all, it goes next time, as it then needs no drain.
        """
        node = self._latest()
        if not (self.drains and node and node.ready and not node.cordoned):
            return False
        unbound = self.deps.snapshot.unbound
        waiting = {id(why): why for key, why in self.deps.pending.items() if key in unbound}
        waiting |= {id(why): why for why in self.deps.buffer_reasons}
        causes = (dict(why.groups) for why in waiting.values() if isinstance(why, reasons.NoGroupFits))
        return any(isinstance(by_group.get(self.group), _SHORTAGES) for by_group in causes)

    def _delete(self, order: Remove) -> Steps[None]:
        clock, writer = self.deps.clock, self.deps.writer
        deadline = clock.now() + _DELETE_TIME
        error: BaseException | None = None
        while True:
            yield from self._update(partial(taints.begin_deletion, seen=self.node, now=clock.now()))
            yield from list_pods(self, [self.node.name], is_allowed=lambda _: False)
            check_opt_outs(self.deps, self.node.name)
            self.stage = Stage.DELETING
            self._audit.deleting(self.node.name)
            yield from self._send(
                deletion := writer.delete(self.group, order.instance, in_place=order.in_place)
            )
            if deletion.cancelled():  # as a rule it waited out the pause after its own last failure
                error = error or writer.hold_up(self.group)
            elif error := deletion.exception():
                self._may_be_deleted |= may_have_landed(error)
            else:
                if self._may_be_deleted or deletion.result() == Deletion.ACCEPTED:
                    self._audit.deleted(order, clock.now())
                return
            if not is_transient(error) or clock.now() >= deadline:
                if not (isinstance(error, Fenced) or self._has_notice):
                    self._audit.deletion_failed(order, error, clock.now(), in_doubt=self._may_be_deleted)
                raise error
            yield from self.sleep(_DELETE_RETRY_TIME)

    def _send(self, deletion: Future[object]) -> Steps[None]:
        """Until it has ended, or is cancelled: while it queues, what was checked before it grows old."""
        yield from self.until(lambda: deletion.done() or self.stop or not self.deps.fresh, _DELETE_RETRY_TIME)
        if deletion.cancel():
            self.check()
            if not self.deps.fresh:
                raise GiveUp(reasons.StaleView())
        while not deletion.done():
            yield WHEN_WOKEN

    def _undo(self, edit: Callable[[Manifest], bool], stop: GiveUp) -> Steps[None]:
        self.stage, self.stop, self.drains = Stage.UNDOING, None, False
        try:
            if (yield from self._keep_trying(edit)) or stop.failed:
                self.deps.tell(Note(Act.UNDO, (self.node.name,), stop.reason))
        except CloudError as error:  # the record on the node brings us back to it
            failure = reasons.CallFailed(str(error))
            self.deps.tell(Note(Act.WARN, (self.node.name,), failure, "is still tainted"))
        else:  # until the watch shows the taint gone, a plan would buy a node in place of this one
            yield from self.until(lambda: not (n := self._latest()) or n.hard_tainted is None, _WATCH_TIME)
        self.ended = True

    def _keep_trying(self, edit: Callable[[Manifest], bool]) -> Steps[bool]:
        """Meanwhile plans count on the node's room, so its taint must go as soon as it can."""
        deadline, may_have_changed = self.deps.clock.now() + _WATCH_TIME, False
        while True:
            try:
                return (yield from self._update(edit)) or may_have_changed
            except CloudError as error:
                if not is_transient(error) or self.deps.clock.now() >= deadline:
                    raise
                may_have_changed |= may_have_landed(error)
            yield from self.sleep(_UNDO_RETRY_TIME)

    def _latest(self) -> Node | None:
        return self.deps.snapshot.nodes.get(self.node.name)

    def _update(self, edit: Callable[[Manifest], bool]) -> Steps[bool]:
        return self.call(partial(self.deps.cluster.update_node, self.node.name, edit))
