"""Calls that may hang, or fail in any way, as a stranger's plugin can."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

from autoscaler.control.safe_errors import UnexpectedError, safe_error
from autoscaler.planning.reasons import span
from nodegroups import (
    BadConfiguration,
    Check,
    CloudError,
    Denied,
    NodeGroupsError,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    Throttled,
    Verdict,
)

T = TypeVar("T")


class TimedOut(NodeGroupsError):
    """A call has not returned. It may still be running."""


def within(seconds: float, call: Callable[[], T]) -> T:
    """What `call` returns. It raises only the kit's errors, and a call that hangs does not delay the exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # a plugin may call sys.exit
            outcome.set_exception(safe_error(error))

    threading.Thread(target=run, daemon=True).start()
    if not wait([outcome], min(seconds, threading.TIMEOUT_MAX)).done:
        raise TimedOut(f"there was no answer within {span(seconds)}")
    return outcome.result()


def changed_nothing(outcome: object) -> bool:
    """Whether a write that ended in this has surely not landed."""
    return isinstance(outcome, CloudError) and not isinstance(outcome, OutcomeUnknown)


def collect(seconds: float, subject: str, checks: Callable[[], Iterable[Check]]) -> list[Check]:
    """The results that come in time. If they end badly, a failure of `subject` follows them."""
    results: list[Check] = []

    def run() -> None:
        for check in checks():
            results.append(check)  # one by one, so that a later failure keeps them

    try:
        within(seconds, run)
    except NodeGroupsError as error:
        return [*results, failure(subject, error)]
    return results


def failure(subject: str, error: NodeGroupsError) -> Check:
    """A failed check, with the remedy for this kind of error."""
    remedy = next(remedy for kind, remedy in _REMEDIES if isinstance(error, kind))
    return Check(subject, Verdict.FAILED, str(error), remedy)


_REMEDIES = (
    (
        TimedOut,
        "Check the route to its endpoints, and any proxy. If they are only slow, raise --check-timeout.",
    ),
    (UnexpectedError, "Send this report to the authors of the provider, or to ours if it is a bundled one."),
    (BadConfiguration, "Correct that setting."),
    (Denied, "Check the credentials, and give them the permissions that the documentation lists."),
    ((OutOfCapacity, OverQuota), "Raise the quota, or try another zone or machine type."),
    (Throttled, "Try again later. If it lasts, find what else is calling this API, or raise its rate limit."),
    (NodeGroupsError, "Mend the cause that the message names; check the endpoint, the route and any proxy."),
)
