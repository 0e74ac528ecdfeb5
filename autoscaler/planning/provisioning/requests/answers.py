"""Turns what came of each ProvisioningRequest's gang into its conditions."""

import math
from collections.abc import Iterator
from dataclasses import replace

from autoscaler.cluster.provisioning_requests import (
    ACCEPTED,
    BOOKING_EXPIRED,
    CAPACITY_ORDERED,
    FAILED,
    KIND,
    PROVISIONED,
    ProvisioningRequest,
)
from autoscaler.planning import reasons
from autoscaler.planning.model import (
    Cleanup,
    Delivery,
    GangOutcome,
    GangState,
    GiveBack,
    Memory,
    NodeState,
    Plan,
    RequestOutcome,
    RequestState,
    Situation,
    StatusCondition,
    StatusUpdate,
)
from autoscaler.planning.provisioning.requests.demand import request_gang_key, started_consumers
from autoscaler.planning.provisioning.requests.progress import (
    BOOKING_TIME,
    PROVISIONING,
    WEEK,
    Attempt,
    Progress,
    RequestsMemory,
    Verdict,
    progress_of_all,
    valid_for,
)
from autoscaler.planning.reasons import Reason

# A request may be seen before the PodTemplates that were made just before it.
_TEMPLATE_TIME = 30
_SOON = 1
_LONGEST_MESSAGE = 2000
_NOT_FOUND = "CapacityIsNotFound"


def answer_requests(situation: Situation, provisioned: Plan) -> Plan:
    """`provisioned` has the outcomes of the gangs."""
    memory = situation.memory.recall(RequestsMemory)
    if KIND in situation.snapshot.unread:  # what we have of them may be out of date
        return Plan(memory=Memory(parts=(memory,)))
    before = memory.attempts
    answers = [_Answer(situation, each) for each in progress_of_all(situation)]
    if not (answers or before):
        return Plan()
    for answer in answers:
        answer.decide(provisioned.gangs.get(request_gang_key(answer.request.key)))
    known = {each.request.uid for each in answers}
    deleted = (attempt for uid, attempt in before.items() if uid not in known)
    given_back = [each for attempt in deleted for each in _give_back(situation, attempt, "was deleted")]
    attempts = {each.request.uid: each.attempt for each in answers if not each.is_settled}
    return Plan(
        memory=Memory(parts=(RequestsMemory(attempts),)),
        requests={each.request.key: each.attempt.outcome for each in answers if each.attempt.outcome},
        statuses=[update for each in answers if (update := each.status())],
        cleanups=[Cleanup(KIND, each.request.key, each.request.uid) for each in answers if each.is_old],
        give_back=[*given_back, *(back for each in answers for back in each.given_back)],
        warnings=[text for each in answers if not each.is_settled for text in _warnings(each.request)],
        due=min((each.due for each in answers), default=math.inf),
    )


def _give_back(situation: Situation, attempt: Attempt, why: str) -> list[GiveBack]:
    reason = reasons.GivenBack(attempt.key, why)
    return [GiveBack(each, reason, situation.now) for each in attempt.deliveries.values()]


def _warnings(request: ProvisioningRequest) -> Iterator[str]:
    if "ValidUntilSeconds" in request.parameters and valid_for(request) is None:
        yield f"{KIND} {request.key}: ValidUntilSeconds is ignored; write a whole number of seconds"
    if request.parameters.get("noRetry", "true") not in ("true", "false"):
        yield f"{KIND} {request.key}: noRetry is ignored; write true or false"


class _Answer:
    """One plan's answer to one request."""

    def __init__(self, situation: Situation, progress: Progress) -> None:
        self._situation, self._progress, self._settings = situation, progress, situation.settings.requests
        self.request, self.attempt = progress.request, progress.attempt
        self.given_back: list[GiveBack] = []
        self.due = math.inf
        self._conditions: list[StatusCondition] = []

    @property
    def is_settled(self) -> bool:
        """Whether its conditions say all that there is to remember."""
        return any(self.request.since(each) is not None for each in (PROVISIONED, FAILED))

    @property
    def is_old(self) -> bool:
        times = [since for each in (PROVISIONED, FAILED) if (since := self.request.since(each)) is not None]
        return bool(times) and self._situation.now - max(times) >= WEEK

    def status(self) -> StatusUpdate | None:
        request = self.request
        shown = {(name, *each[:3]) for name, each in request.conditions.items()}
        changed = [each for each in self._conditions if each not in shown]
        return (
            StatusUpdate(kind=KIND, key=request.key, uid=request.uid, conditions=changed) if changed else None
        )

    def decide(self, outcome: GangOutcome | None) -> None:
        progress = self._progress
        if progress.has_failed:
            self._stay_failed()
        elif (until := progress.booked_until) is not None:
            self._stay_booked(until, outcome)
        else:
            self._set(ACCEPTED, True, "Accepted", "the autoscaler has taken it up")
            self._try(outcome)

    def _stay_failed(self) -> None:
        verdict = self.attempt.verdict
        if verdict and self.request.since(FAILED) is None:
            self._conditions.append(verdict.condition)
        else:
            self._conclude(
                RequestState.FAILED, reasons.RequestFailed(self.request.conditions[FAILED].message)
            )
        self._release("has failed")

    def _stay_booked(self, until: float, outcome: GangOutcome | None) -> None:
        if self._situation.now >= until:
            if self.request.since(BOOKING_EXPIRED) is None:
                self._set(BOOKING_EXPIRED, True, "CapacityReservationTimeExpired", reasons.BookingOver())
            self._conclude(RequestState.EXPIRED, reasons.BookingOver())
            return
        self._conclude(RequestState.BOOKED, reasons.RequestHasRoom(), until)
        verdict, defect = self.attempt.verdict, self._progress.defect
        if defect and self._is_final(defect) and not self._consumers_have_started():
            self._fail("FailedToBookCapacity", defect)
        elif verdict and not self.is_settled and outcome and self._is_whole(outcome):
            self._conditions.append(verdict.condition)

    def _try(self, outcome: GangOutcome | None) -> None:
        progress, now = self._progress, self._situation.now
        deadline, defect = progress.deadline, progress.defect
        if defect and self._is_final(defect):
            self._fail("FailedToCreatePods", defect)
        elif outcome and outcome.state is not GangState.SHORT and self._is_whole(outcome):
            self._grant()
        elif now >= deadline.time:
            last = str(self.attempt.outcome.reason) if self.attempt.outcome else ""
            self._fail("Expired", reasons.RequestTimedOut(deadline.limit, deadline.counted_from, last))
        elif defect:
            self._conclude(RequestState.WAITING, defect, self.request.created + _TEMPLATE_TIME)
        elif outcome is None and progress.is_backed_off and self.attempt.outcome:
            self._wait(self.attempt.outcome.reason)
        elif outcome is None or outcome.is_undecided:
            self._stay_undecided(outcome)
        elif outcome.state is GangState.SHORT:
            self._miss(outcome)
        else:
            self._await_nodes(outcome)
        if not self.attempt.verdict:
            self._plan_by(deadline.time)

    def _is_whole(self, outcome: GangOutcome) -> bool:
        """Whether all its pods have room: on ready nodes, or with early timing on any that a cloud owes."""
        if len(outcome.rows) < len(outcome.gang.pods) or outcome.buys:
            return False
        if self._settings.provisioning_request_wait_for_nodes:
            return not outcome.awaits
        # A write that is in flight, or may have been lost, counts as upcoming too.
        groups = (self._situation.fleet.groups[name] for name in outcome.awaits)
        return not any(group.unconfirmed or group.unreadable for group in groups)

    def _is_final(self, defect: Reason) -> bool:
        if not isinstance(defect, reasons.PodTemplateMissing):
            return True
        is_late = self._situation.now >= self.request.created + _TEMPLATE_TIME
        return is_late and "PodTemplate" not in self._situation.snapshot.unread

    def _consumers_have_started(self) -> bool:
        return len(started_consumers(self._situation.snapshot).get(self.request.key, ())) >= self.request.size

    def _grant(self) -> None:
        was_bought = self.attempt.deliveries or self.request.since(CAPACITY_ORDERED) is not None
        self._leave_failed_groups()
        reason = reasons.RequestHasRoom()
        self._set(PROVISIONED, True, "CapacityIsProvisioned" if was_bought else "CapacityIsFound", reason)
        self.attempt = Attempt(
            key=self.request.key, verdict=Verdict(self._conditions[-1], self._situation.now)
        )
        self._conclude(RequestState.BOOKED, reason, self._situation.now + BOOKING_TIME)

    def _fail(self, code: str, reason: Reason) -> None:
        self._release("has failed")
        self._set(FAILED, True, code, reason)
        self.attempt = Attempt(
            key=self.request.key, verdict=Verdict(self._conditions[-1], self._situation.now)
        )
        self._conclude(RequestState.FAILED, reason)

    def _await_nodes(self, outcome: GangOutcome) -> None:
        reason = reasons.RequestAwaitsNodes(tuple(sorted({*outcome.awaits, *outcome.buys})))
        self._set(PROVISIONED, False, PROVISIONING, reason)
        self._conclude(RequestState.PROVISIONING, reason)
        if self.request.may_buy:
            self._set(CAPACITY_ORDERED, True, "NodesRequested", "nodes have been asked for")
            self._leave_failed_groups()
            deliveries = {group: self._delivery(group, outcome) for group in reason.groups}
            self.attempt = replace(self.attempt, deliveries={**self.attempt.deliveries, **deliveries})

    def _delivery(self, group_id: str, outcome: GangOutcome) -> Delivery:
        fleet, bought = self._situation.fleet, outcome.buys.get(group_id, 0)
        group, known = fleet.groups[group_id], self.attempt.deliveries.get(group_id)
        if known is None:
            earlier = frozenset(name for name in group.nodes if fleet.states[name] is not NodeState.STARTING)
            known = Delivery(group=group_id, machines=0, ordered_at=-math.inf, earlier=earlier)
        machines = len({*known.nodes(group)} & {*outcome.nodes}) + outcome.awaits.get(group_id, 0) + bought
        ordered_at = self._situation.now if bought else known.ordered_at
        return replace(known, machines=max(known.machines, machines), ordered_at=ordered_at)

    def _miss(self, outcome: GangOutcome) -> None:
        request = self.request
        cause = outcome.reason.cause if isinstance(outcome.reason, reasons.GangShort) else outcome.reason
        reason = reasons.RequestLacksRoom(outcome.short, request.size, cause)
        if self._progress.avoided_groups:
            self.attempt = replace(self.attempt, tops_up=True)
            self._plan_by(self._situation.now + _SOON)
        elif request.parameters.get("noRetry") == "true" and not request.may_buy:
            self._fail(_NOT_FOUND, reason)
        else:
            self._back_off(reason)

    def _back_off(self, reason: Reason) -> None:
        self._release("cannot be met in full")
        doubled = min(2 * self.attempt.back_off, self._settings.provisioning_request_max_backoff_time)
        wait = doubled or self._settings.provisioning_request_initial_backoff_time
        self.attempt = Attempt(key=self.request.key, back_off=wait, retry_at=self._situation.now + wait)
        self._wait(reason)

    def _wait(self, reason: Reason) -> None:
        self._set(PROVISIONED, False, _NOT_FOUND, reason)
        self._conclude(RequestState.WAITING, reason, self.attempt.retry_at)

    def _stay_undecided(self, outcome: GangOutcome | None) -> None:
        """One that uses up a plan's time backs off, lest it keep all later ones from their turn."""
        reason = (outcome and outcome.reason) or reasons.WorkLimitReached()
        if self._progress.awaits_nodes:
            self._conclude(RequestState.PROVISIONING, reason)
        elif outcome and isinstance(reason, reasons.WorkLimitReached):
            self._back_off(reason)
        else:
            self._conclude(RequestState.WAITING, reason, self._situation.now + _SOON)

    def _leave_failed_groups(self) -> None:
        avoided, deliveries = self._progress.avoided_groups, self.attempt.deliveries
        left = replace(self.attempt, deliveries={g: each for g, each in deliveries.items() if g in avoided})
        self.given_back += _give_back(
            self._situation, left, "has moved to another group after a failed launch"
        )
        self.attempt = replace(
            self.attempt, deliveries={g: d for g, d in deliveries.items() if g not in avoided}
        )

    def _release(self, why: str) -> None:
        self.given_back += _give_back(self._situation, self.attempt, why)
        self.attempt = replace(self.attempt, deliveries={})

    def _set(self, condition: str, holds: bool, code: str, message: Reason | str) -> None:
        self._conditions.append(StatusCondition(condition, holds, code, str(message)[:_LONGEST_MESSAGE]))

    def _conclude(self, state: RequestState, reason: Reason, until: float = math.inf) -> None:
        self.attempt = replace(self.attempt, outcome=RequestOutcome(state, reason))
        self._plan_by(until)

    def _plan_by(self, time: float) -> None:
        if time > self._situation.now:
            self.due = min(self.due, time)
