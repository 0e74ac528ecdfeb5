"""How far each ProvisioningRequest has come: by its conditions, and by what the last plan remembered."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from autoscaler.cluster.provisioning_requests import (
    BOOKING_EXPIRED,
    CAPACITY_ORDERED,
    FAILED,
    PROVISIONED,
    ProvisioningRequest,
)
from autoscaler.planning import reasons
from autoscaler.planning.model import Delivery, RequestOutcome, RequestState, Situation, StatusCondition
from autoscaler.planning.reasons import Reason

BOOKING_TIME, WEEK = 600, 7 * 24 * 3600
MOST_PODS = 20_000
PROVISIONING = "CapacityIsProvisioning"
"""The reason of `Provisioned=False` while nodes are on their way."""
# A fresh watch has shown a write by then, so one that it has not shown was never made.
_WRITE_TIME = 60


class Verdict(NamedTuple):
    """A true `Provisioned` or `Failed` that a plan has asked for."""

    condition: StatusCondition
    time: float


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """What is remembered of a request whose conditions do not show a verdict yet."""

    key: str
    outcome: RequestOutcome | None = None  # the last
    verdict: Verdict | None = None
    deliveries: Mapping[str, Delivery] = field(default_factory=dict)  # by group
    failed_groups: frozenset[str] = frozenset()
    tops_up: bool = False
    """Whether it keeps what the failed groups delivered, since the others cannot take all its pods."""
    back_off: float = 0
    retry_at: float = -math.inf


@dataclass(frozen=True)
class RequestsMemory:
    """The attempts of the requests that have no verdict yet. A restart ends their back-offs."""

    attempts: Mapping[str, Attempt] = field(default_factory=dict)  # by UID


class Deadline(NamedTuple):
    """When a request that is not provisioned fails."""

    time: float
    limit: float
    counted_from: str


def progress_of_all(situation: Situation) -> list["Progress"]:
    """Of the requests that are ours to answer, oldest first."""
    settings, requests = situation.settings.requests, situation.snapshot.provisioning_requests
    if not (requests and settings.enable_provisioning_requests):
        return []
    attempts = situation.memory.recall(RequestsMemory).attempts
    ours = (each for each in requests.values() if each.is_for(settings.check_capacity_processor_instance))
    ordered = sorted(ours, key=lambda each: (each.created, each.key))
    return [Progress(situation, each, attempts.get(each.uid)) for each in ordered]


def valid_for(request: ProvisioningRequest) -> int | None:
    """Its `ValidUntilSeconds`, if that is a number of seconds."""
    text = request.parameters.get("ValidUntilSeconds", "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else None


class Progress:
    """One request as a plan finds it."""

    def __init__(self, situation: Situation, request: ProvisioningRequest, attempt: Attempt | None) -> None:
        self._situation, self.request = situation, request
        self.attempt = attempt = attempt or Attempt(key=request.key)
        if (verdict := attempt.verdict) and situation.now - verdict.time >= _WRITE_TIME:
            self.attempt = replace(self.attempt, verdict=None)
        if failed := {name for name, each in attempt.deliveries.items() if each.has_failed(situation.fleet)}:
            self.attempt = replace(self.attempt, failed_groups=attempt.failed_groups | failed)

    @property
    def has_failed(self) -> bool:
        return self._since(FAILED) is not None

    @property
    def booked_until(self) -> float | None:
        """None unless it was provisioned."""
        if (expired := self.request.since(BOOKING_EXPIRED)) is not None:
            return min(expired, self._situation.now)
        return None if (since := self._since(PROVISIONED)) is None else since + BOOKING_TIME

    @property
    def has_ended(self) -> bool:
        until = self.booked_until
        return self.has_failed or (until is not None and until <= self._situation.now)

    @property
    def awaits_nodes(self) -> bool:
        shown = self.request.conditions.get(PROVISIONED)
        is_shown = shown is not None and shown.reason == PROVISIONING
        return (
            is_shown
            if self.attempt.outcome is None
            else self.attempt.outcome.state is RequestState.PROVISIONING
        )

    @property
    def is_backed_off(self) -> bool:
        return self._situation.now < min(self.attempt.retry_at, self.deadline.time)

    @property
    def avoided_groups(self) -> frozenset[str]:
        return frozenset() if self.attempt.tops_up else self.attempt.failed_groups

    @property
    def deadline(self) -> Deadline:
        request, limit = self.request, self._situation.settings.requests.provisioning_request_timeout
        given, ordered = valid_for(request), request.since(CAPACITY_ORDERED)
        if given is None and limit and ordered is not None:
            return Deadline(ordered + limit, limit, "the first order for it")
        limit = WEEK if given is None else min(given, WEEK)
        created = request.created or self._situation.now  # a manifest that was never stored has no time
        return Deadline(created + limit, limit, "its creation")

    @property
    def defect(self) -> Reason | None:
        """Why its pods cannot be made."""
        request, templates = self.request, self._situation.snapshot.pod_templates
        if not 0 < request.size <= MOST_PODS or any(each.pods < 1 for each in request.pod_sets):
            return reasons.RequestSizeRefused(MOST_PODS)
        missing = (each.template for each in request.pod_sets if each.template not in templates)
        return next(map(reasons.PodTemplateMissing, missing), None)

    def _since(self, condition: str) -> float | None:
        """Our own verdict counts until the watch shows it, or else its room would be promised twice."""
        shown, verdict = self.request.since(condition), self.attempt.verdict
        return verdict.time if shown is None and verdict and verdict.condition.type == condition else shown
