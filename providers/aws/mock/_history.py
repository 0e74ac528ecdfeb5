"""A mock group's scaling activities and instance refreshes, which moto does not keep."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from nodegroups import LaunchFailure

_RETRY = 60
_CAUSES = {
    LaunchFailure.OUT_OF_CAPACITY: (
        "We currently do not have sufficient {type} capacity in the Availability Zone you requested ({zone})."
    ),
    LaunchFailure.OVER_QUOTA: (
        "You have requested more vCPU capacity than your current vCPU limit of 32 allows for the instance "
        "bucket that the specified instance type belongs to."
    ),
}


@dataclass
class History:
    group: str
    activities: list[dict[str, Any]] = field(default_factory=list)
    """Newest first, as are the refreshes."""
    refreshes: list[dict[str, Any]] = field(default_factory=list)
    _last_failure: tuple[object, float] = (None, 0)

    def record(self, description: str, now: float, status: str = "Successful", message: str = "") -> None:
        moment = datetime.fromtimestamp(now, UTC)
        activity = {
            "ActivityId": f"00000000-0000-4000-8000-{len(self.activities):012x}",
            "AutoScalingGroupName": self.group,
            "Description": description,
            "Cause": "The desired and the actual capacity differed.",
            "StartTime": moment,
            "EndTime": moment,
            "StatusCode": status,
            "StatusMessage": message or None,
        }
        self.activities.insert(0, activity)

    def fail(self, cause: LaunchFailure | str, now: float, request: int, **place: str) -> None:
        """AWS tries once for each change of the size, and then again now and then."""
        attempt, when = self._last_failure
        if attempt != (cause, request) or now - when >= _RETRY:
            self._last_failure = (cause, request), now
            words = _CAUSES[cause].format(**place) if isinstance(cause, LaunchFailure) else cause
            message = f"{words} Launching EC2 instance failed."
            self.record(f"Launching a new EC2 instance.  Status Reason: {message}", now, "Failed", message)

    @property
    def refreshing(self) -> bool:
        return bool(self.refreshes) and self.refreshes[0]["Status"] == "InProgress"
