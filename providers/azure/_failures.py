"""Azure's error codes, in the kit's terms."""

from collections.abc import Sequence

from nodegroups import (
    CloudError,
    Conflict,
    Denied,
    LaunchError,
    LaunchFailure,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    Refused,
    Throttled,
)
from providers.azure._wire import Problem, Status

_NO_STOCK = {
    "allocationfailed",
    "zonalallocationfailed",
    "overconstrainedallocationrequest",
    "overconstrainedzonalallocationrequest",
    "skunotavailable",
}
_QUOTA_WORDS = ("family cores quota", "total regional cores quota", "lowprioritycores")
_BY_FAILURE = {LaunchFailure.OUT_OF_CAPACITY: OutOfCapacity, LaunchFailure.OVER_QUOTA: OverQuota}
_BY_STATUS = {401: Denied, 403: Denied, 409: Conflict, 412: Conflict, 429: Throttled}


class Rejected(Exception):
    """Azure answered with an error."""

    def __init__(self, status: int, problem: Problem) -> None:
        self.status, self.problem = status, problem

    def translated(self, doing: str, *, write: bool) -> CloudError:
        text = f"cannot {doing}: {describe(self.problem)}"
        if self.status >= 500 or self.status == 408:
            return OutcomeUnknown(text) if write else CloudError(text)
        if not write:
            return (_BY_STATUS[self.status] if self.status in (401, 403, 429) else CloudError)(text)
        if self.status != 429 and (shortage := _BY_FAILURE.get(launch_error(self.problem.causes()).kind)):
            return shortage(text)
        if self.status == 409 and self.problem.code not in ("Conflict", "AnotherOperationInProgress"):
            return Refused(
                text
            )  # Azure uses 409 for broken rules too, and a repeat only spends the allowance
        return _BY_STATUS.get(self.status, Refused)(text)


def describe(problem: Status) -> str:
    return f"{problem.code}: {problem.message}" if problem.message else problem.code


def launch_error(causes: Sequence[Status]) -> LaunchError:
    """The first cause that is a shortage, else the first."""
    for cause in causes:
        code, message = cause.code.lower(), cause.message.lower()
        if code in _NO_STOCK:
            return LaunchError(LaunchFailure.OUT_OF_CAPACITY, cause.code, cause.message)
        if code == "quotaexceeded" or (
            code == "operationnotallowed" and any(words in message for words in _QUOTA_WORDS)
        ):
            return LaunchError(LaunchFailure.OVER_QUOTA, cause.code, cause.message)
    return LaunchError(LaunchFailure.OTHER, causes[0].code, causes[0].message)
