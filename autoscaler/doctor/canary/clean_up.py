"""Deletes the canary's machine or withdraws its request; or else says what is left."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from autoscaler.control.safe_errors import safe_error
from autoscaler.doctor.calls import changed_nothing, within
from autoscaler.doctor.canary.claim import Claim
from autoscaler.doctor.canary.node import TAINT
from autoscaler.doctor.canary.tracker import Tracker
from autoscaler.doctor.report import some_of
from autoscaler.doctor.survey import Survey
from autoscaler.planning.reasons import span
from nodegroups import (
    Check,
    Conflict,
    Deletion,
    Denied,
    Membership,
    NodeGroupsError,
    OutcomeUnknown,
    Refused,
    Throttled,
    Verdict,
)

# How long the cloud may take to agree, and then to stop listing the machine.
_AGREEING_TIME = _LEAVING_TIME = 300
# A machine may be launching before it is listed, and to lower the size then lets the cloud pick a victim.
_LISTING_TIME = 180


class _MustStay(Exception):
    """Trying again would not help."""


class CleanUp:
    """Each step reads the group afresh, and does the one thing that is safe then."""

    def __init__(
        self, tracker: Tracker, claim: Claim, interrupts: Callable[[], int], say: Callable[[str], None]
    ) -> None:
        self._tracker, self._claim, self._interrupts, self._say = tracker, claim, interrupts, say
        self._clock, self._group_id = tracker.clock, tracker.group_id
        self._result = partial(Check, "cleaning up", group_id=tracker.group_id)
        self._may_be_deleted = False
        """Whether a deletion has landed, or may have."""
        self._bystanders: set[str] = set()
        """The group's other machines, as they were whenever the cloud took up the deletion of ours."""

    def run(self) -> Check:
        self._say(
            "cleaning up" + "; a second signal would leave things as they are" * bool(self._interrupts())
        )
        began, told = self._clock.now(), None
        while True:
            try:
                if (waiting := self._step(self._tracker.read())) is None:
                    return self._done()
            except _MustStay as reason:
                return self._left(str(reason))
            except Exception as error:  # a read or a write that fails now may work in a moment
                waiting = str(safe_error(error))
            if waiting != told:
                self._say(f"waiting: {waiting}")
                told = waiting
            self._tracker.rest(self._is_abandoned)
            if self._is_abandoned() or self._clock.now() - began > self._patience():
                return self._left(waiting)

    def _is_abandoned(self) -> bool:
        return self._interrupts() > 1

    def _patience(self) -> float:
        removal = self._tracker.settings.removal
        drain_time = removal.max_pod_eviction_time + removal.max_graceful_termination_sec
        return _AGREEING_TIME + (drain_time if self._tracker.node else 0)

    def _step(self, survey: Survey) -> str | None:
        """Returns what it waits for, or None once nothing is left."""
        claim, gate = self._claim, self._tracker.gate
        if claim.machine:
            try:
                return self._delete(claim.machine.id, survey)
            except (Denied, Refused) as error:
                raise _MustStay(error) from None
        if claim.is_undone or (self._may_be_deleted and claim.disturbance):
            return None
        if claim.doubt:
            raise _MustStay(claim.doubt)
        if claim.new:
            return "the new machine must be seen once more"
        if not claim.launch_error and self._clock.now() < claim.asked_at + _LISTING_TIME:
            return f"its machine may still come, for up to {span(_LISTING_TIME)} after the request"
        # If the cloud refuses, the machine may yet come, and can then be deleted by name.
        within(self._tracker.timeout, partial(gate.decrease_target_size, self._group_id, 1, claim.size))
        return "the group must show that the request is withdrawn"

    def _delete(self, machine: str, survey: Survey) -> str | None:
        tracker = self._tracker
        if lost := self._lost_bystanders():
            raise _MustStay(lost)
        if why := survey.pause.applied_to(survey.fleet).groups[self._group_id].cannot_shrink:
            return f"the group cannot shrink: {why}"  # and so its node is not drained yet
        self._require_no_other_node(machine, survey)
        if tracker.node and (waiting := tracker.node.drain(survey)):
            return waiting
        delete = partial(tracker.gate.delete_nodes, self._group_id, [machine])
        try:
            outcome = within(tracker.timeout, delete).get(machine)
        except NodeGroupsError as error:
            outcome = error
        if outcome is Deletion.ALREADY_GONE:
            return f"machine {machine} had gone already, which may not have lowered the size"
        if not isinstance(outcome, Throttled | Conflict):
            self._bystanders |= self._claim.staying - {machine}
        self._may_be_deleted |= not changed_nothing(outcome)
        if isinstance(outcome, Deletion):
            return None
        raise outcome if isinstance(outcome, Exception) else OutcomeUnknown("the provider gave no outcome")

    def _lost_bystanders(self) -> str | None:
        """While ours stays, this is the sign of a cloud that picks its own victim."""
        if lost := self._bystanders - self._claim.staying:
            return f"{some_of(lost)} went when its deletion was asked for, so the cloud may ignore names"
        return None

    def _require_no_other_node(self, machine: str, survey: Survey) -> None:
        """The machine must run no pod through a node that we do not know to be its own."""
        tracker, members = self._tracker, survey.fleet.members
        for name, node in survey.snapshot.nodes.items():
            if tracker.node and node.uid == tracker.node.uid:
                continue
            if members.get(name) == Membership(self._group_id, machine):
                raise Refused(f"it is behind node {name}, which is not known to have come with it")
            is_unexplained = not tracker.node and name not in members and node.uid not in tracker.old_nodes
            if is_unexplained and any(not pod.is_daemon_or_mirror for pod in tracker.cluster.pods_on(name)):
                raise Refused(f"it may be the new node {name}, which has pods and matches no machine")

    def _done(self) -> Check:
        claim = self._claim
        if not self._may_be_deleted:
            return self._result(Verdict.PASSED, "neither a machine nor a request is left")
        agreed, was_alone = f"the cloud has agreed to delete machine {claim.proven}", not claim.disturbance
        self._say(agreed)
        has_gone = self._await_deletion(was_alone)
        if self._interrupts():
            return self._result(Verdict.PASSED, agreed)
        if not has_gone and (lost := self._lost_bystanders()):
            remedy = "Unless something else removed that, do not let an autoscaler shrink this group."
            return self._result(Verdict.FAILED, f"machine {claim.proven} is still listed, but {lost}", remedy)
        if not has_gone:
            found = f"{agreed}, but still lists it after {span(_LEAVING_TIME)}"
            return self._result(Verdict.WARNING, found, "See that it goes. A lifecycle hook may hold it.")
        if was_alone and not claim.is_undone:
            found = f"machine {claim.proven} is deleted, but the group has grown back"
            remedy = "Unless an autoscaler has just done that, find the controller that puts its size back."
            return self._result(Verdict.WARNING, found, remedy)
        return self._result(Verdict.PASSED, f"machine {claim.proven} is deleted")

    def _await_deletion(self, was_alone: bool) -> bool:
        """Returns whether the machine has left the list. The size may take longer to show that."""
        claim, deadline, has_gone = self._claim, self._clock.now() + _LEAVING_TIME, False
        while not self._interrupts() and self._clock.now() <= deadline:
            with suppress(Exception):  # it is read again
                instances = self._tracker.read().readings[self._group_id].instances
                has_gone = all(each.id != claim.proven for each in instances)
            if has_gone and (claim.is_undone or claim.new or not was_alone):
                break
            self._tracker.rest(self._interrupts)
        return has_gone

    def _left(self, why: str) -> Check:
        claim, node = self._claim, self._tracker.node
        by_name = "by name, in a way that lowers the group's size"
        if claim.machine and node:
            taint = f", with the taint {TAINT}" if node.tainted_at is not None else ""
            left = f"machine {claim.proven} is left as node {node.name}{taint}"
            remedy = f"Drain the node, and delete that machine {by_name}. Or lift the taint, and keep it."
        elif claim.machine:
            left, remedy = (
                f"machine {claim.proven} is left",
                f"Drain its node if it has one, and delete it {by_name}.",
            )
        elif claim.new:
            left = f"these new machines are left, and one may be the canary's: {some_of(claim.new)}"
            remedy = f"Let an autoscaler remove what is not needed, or drain one and delete it {by_name}."
        else:
            left = "the request for one machine may still be open"
            remedy = f"Withdraw it in the cloud, or let the machine come and delete it {by_name}."
        sizes = f"the group's size was {claim.size_before}, and was last seen at {claim.size}"
        return self._result(Verdict.FAILED, f"{left}; {sizes}. It was not cleaned up, as {why}", remedy)
