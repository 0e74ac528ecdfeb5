"""Which Kubernetes events a note, a plan or a failed call gives, under the Cluster Autoscaler's reasons."""

from collections.abc import Iterable
from functools import cache
from itertools import filterfalse

from autoscaler.cluster import provisioning_requests as requests
from autoscaler.cluster.kinds import KINDS
from autoscaler.cluster.pod_templates import is_virtual
from autoscaler.cluster.pods import Pod
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.control.fence import CloudCall
from autoscaler.control.notes import Act, Note
from autoscaler.live.recorder import Event, Recorder, Subject
from autoscaler.live.status import StatusWriter
from autoscaler.live.view import View
from autoscaler.planning import reasons
from autoscaler.planning.model import Grow, Remove
from autoscaler.planning.provisioning import PRIORITY_CONFIG_MAP
from autoscaler.planning.reasons import Unconsolidatable

# These pods will run without a scale-up of their own, or have not been judged yet.
_NOT_STUCK = (
    reasons.FitsExistingNode,
    reasons.AwaitsNode,
    reasons.AwaitsLanding,
    reasons.ConsumesRequest,
    reasons.Nominated,
    reasons.WillPreempt,
    reasons.TooYoung,
    reasons.PodGroupMissing,
    reasons.AwaitsGroupOfNode,
    reasons.WorkLimitReached,
    reasons.StaleView,
)
_AWAITS_ITS_TURN = (reasons.BeingRemoved, reasons.PoolBudgetSpent, reasons.RemovalsBusy, reasons.ExpectsPods)
# Consolidation has no counterpart in the Cluster Autoscaler, so it uses Karpenter's reasons.
_ON_MOVING_NODES = {Act.MOVE: "DisruptionLaunching", Act.AWAIT: "DisruptionWaitingReadiness"}
_ON_GROUPS = {Act.CREATE_GROUP: "CreatedGroup", Act.DELETE_GROUP: "DeletedGroup"}
_ON_ROLLS = {
    Act.ROLL_START: "RollStarted",
    Act.ROLL_STALL: "RollStalled",
    Act.ROLL_STOP: "RollStopped",
    Act.ROLL_RESUME: "RollResumed",
    Act.ROLL_END: "RollEnded",
}
_ON_REQUESTS = (requests.PROVISIONED, requests.BOOKING_EXPIRED, requests.FAILED)
_ON_PRIORITIES = {
    "no group matches": "PriorityConfigMapNoGroupMatched",
    "matches no pattern": "PriorityConfigMapNotMatchedGroup",
    PRIORITY_CONFIG_MAP: "PriorityConfigMapInvalid",
}


class Events:
    """The translator of notes, plans and failed calls into Kubernetes events.

    All but `called` are for the loop's thread, since they read the snapshot.
    """

    def __init__(self, recorder: Recorder, snapshot: Snapshot, namespace: str, status: StatusWriter | None):
        self._recorder, self._snapshot, self._namespace, self._status = recorder, snapshot, namespace, status
        self._held: dict[str, type[reasons.Reason]] = {}  # by the name of each node that must go and cannot

    def told(self, note: Note) -> None:
        if note.act in (Act.TAINT, Act.EVICT, Act.DELETE, Act.UNDO):
            self._removal(note)
        elif note.act is Act.GROW and isinstance(grow := note.order, Grow):
            size = grow.size + grow.nodes
            self._on_status(
                "ScaledUpGroup", f"Scale-up: group {grow.group} size set to {size}: {note.reason}"
            )
            message = f"pod triggered scale-up: {grow.group} {grow.size}->{size}"
            self._on_pods(filterfalse(is_virtual, grow.pods), "TriggeredScaleUp", message)
        elif note.act in _ON_GROUPS:
            self._on_status(_ON_GROUPS[note.act], f"Group {note}")
        elif note.act is Act.DISCARD:
            self._on_status("DeleteUnregistered", f"Removed unregistered machine {note}")
        elif note.act in _ON_MOVING_NODES:
            doing = "consolidating" if isinstance(note.reason, reasons.Consolidated) else "replacing"
            self._on_nodes(note.subjects, _ON_MOVING_NODES[note.act], f"{doing} {note}")
        elif note.act is Act.SAVE:
            self._on_status("Consolidated", str(note))
        elif note.act is Act.KEEP and isinstance(note.reason, Unconsolidatable):
            self._on_nodes(note.subjects, "Unconsolidatable", str(note.reason), bulk=True)
        elif note.act is Act.WANT and isinstance(note.reason, reasons.InterruptionNotice):
            self._on_nodes(note.subjects, "InterruptionNotice", str(note.reason), warning=True)
        elif note.act is Act.WANT:
            self._on_nodes(note.subjects, "DisruptionWanted", f"the node must go: {note.reason}", bulk=True)
        elif note.act in _ON_ROLLS:
            is_trouble = note.act in (Act.ROLL_STALL, Act.ROLL_STOP)
            self._on_status(_ON_ROLLS[note.act], f"Pool {note}", warning=is_trouble)

    def launch_failed(self, note: Note) -> None:
        reason = "ScaleUpFailed" if isinstance(note.reason, reasons.LaunchFailed) else "ScaleUpTimedOut"
        self._on_status(reason, f"Backing off {note}", warning=True)

    def called(self, call: CloudCall, view: View | None) -> None:
        lost = {discard.instance for discard in view.plan.discard} if view else set()
        if call.failed_to_grow:
            reason, what = "FailedToScaleUpGroup", "Scale-up failed"
        elif call.error and call.name == "decrease_target_size":
            reason, what = "FailedToRevertScaleUp", "Requests could not be withdrawn"
        elif call.error and call.name == "delete_group":
            reason, what = "FailedToDeleteGroup", "Deletion failed"
        elif lost.intersection(call.failed_instances):
            reason, what = "DeleteUnregisteredFailed", "Unregistered machines could not be deleted"
        else:
            return
        self._on_status(reason, f"{what} for group {call.group}: {call.error}", warning=True)

    def planned(self, view: View) -> None:
        if not view.healthy:
            self._on_status(
                "ClusterUnhealthy", "Cluster is unhealthy: too many nodes are unready", warning=True
            )
        if "nodes" in view.limits_reached:
            most = view.settings.limits.max_nodes_total
            self._on_status(
                "MaxNodesTotalReached", f"Max total nodes in cluster reached: {most}", warning=True
            )
        if view.fleet.history.stranded:
            self._on_status("ConsolidationPaused", "Evicted pods stayed pending", warning=True)
        for warning in view.plan.warnings:
            if PRIORITY_CONFIG_MAP in warning:
                subject = Subject("ConfigMap", self._namespace, PRIORITY_CONFIG_MAP)
                reason = next(name for words, name in _ON_PRIORITIES.items() if words in warning)
                self._recorder.record(Event(subject, reason, warning, warning=True))
        self._explain_pending(view)
        self._explain_wanted(view)
        self._answer_requests(view)

    def _answer_requests(self, view: View) -> None:
        kind = KINDS[requests.KIND]
        for update in (each for each in view.plan.statuses if each.kind == kind.name):
            namespace, _, name = update.key.partition("/")
            subject = Subject(kind.name, namespace, name, update.uid, kind.api_version)
            for each in update.conditions:
                if each.type in _ON_REQUESTS:
                    event = Event(subject, each.reason, each.message, warning=each.type == requests.FAILED)
                    self._recorder.record(event, bulk=True)

    def _explain_wanted(self, view: View) -> None:
        """Once for each kind of reason, since some count the seconds."""
        before, kept = self._held, view.plan.kept
        self._held = {name: type(kept[name]) for name in view.plan.wanted if name in kept}
        for name, kind in self._held.items():
            if kind is not before.get(name) and kind not in _AWAITS_ITS_TURN:
                message = f"the node must go, as {view.plan.wanted[name]}; but {kept[name]}"
                self._on_nodes([name], "DisruptionBlocked", message, bulk=True)

    def _explain_pending(self, view: View) -> None:
        by_id = {id(reason): reason for reason in view.plan.pending.values()}
        message = cache(lambda number: f"pod didn't trigger scale-up: {by_id[number]}")
        for key, reason in view.plan.pending.items():
            if not isinstance(reason, _NOT_STUCK) and (pod := view.unbound.get(key)):
                event = Event(_subject(pod), "NotTriggerScaleUp", message(id(reason)))
                if not self._recorder.record(event, bulk=True):
                    return

    def _removal(self, note: Note) -> None:
        names, reason = note.subjects, note.reason
        if note.act is Act.TAINT:
            self._on_nodes(names, "ScaleDown", f"marked the node as toBeDeleted/unschedulable: {reason}")
        elif isinstance(reason, reasons.SuccessorFirst):
            self._on_pods(names, "SuccessorFirst", str(reason), bulk=False)
        elif isinstance(reason, reasons.GracePeriodOver):
            self._on_pods(names, "TerminationGracePeriodOver", str(reason), warning=True, bulk=False)
        elif note.act is Act.EVICT:
            message = "deleting pod for node scale down" + (f": {reason}" if reason else "")
            self._on_pods(names, "ScaleDown", message, bulk=False)
        elif note.act is Act.DELETE:
            self._on_nodes(names, "ScaleDown", f"node removed by cluster autoscaler: {reason}")
            drained = isinstance(note.order, Remove) and note.order.drains
            self._on_status("ScaleDown" if drained else "ScaleDownEmpty", f"Scale-down: removed node {note}")
        elif isinstance(reason, reasons.Interrupted):
            self._on_nodes(names, "ClusterAutoscalerCleanup", f"made the node schedulable: {reason}")
        else:
            self._on_nodes(names, "ScaleDownFailed", f"the removal was undone: {reason}", warning=True)
            for key, what in reason.failures if isinstance(reason, reasons.EvictionFailed) else ():
                self._on_pods([key], "ScaleDownFailed", f"the pod {what}", warning=True, bulk=False)

    def _on_pods(
        self, keys: Iterable[str], reason: str, message: str, *, warning: bool = False, bulk: bool = True
    ) -> None:
        for key in keys:
            namespace, _, name = key.partition("/")
            subject = (
                _subject(pod) if (pod := self._snapshot.pods.get(key)) else Subject("Pod", namespace, name)
            )
            if not self._recorder.record(Event(subject, reason, message, warning), bulk=bulk):
                return

    def _on_nodes(
        self, names: Iterable[str], reason: str, message: str, *, warning: bool = False, bulk: bool = False
    ) -> None:
        for name in names:
            subject = Subject("Node", "", name, node.uid if (node := self._snapshot.nodes.get(name)) else "")
            if not self._recorder.record(Event(subject, reason, message, warning), bulk=bulk):
                return

    def _on_status(self, reason: str, message: str, *, warning: bool = False) -> None:
        if status := self._status:
            subject = Subject("ConfigMap", self._namespace, status.name, status.uid)
            self._recorder.record(Event(subject, reason, message, warning))


def _subject(pod: Pod) -> Subject:
    return Subject("Pod", pod.namespace, pod.name, pod.uid)
