"""Sorts Compute Engine's failures into the kit's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from google.api_core.exceptions import GoogleAPICallError
from google.protobuf.json_format import ParseError
from urllib3.exceptions import ConnectTimeoutError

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

_OUT_OF_STOCK = re.compile(r"RESOURCE_POOL_EXHAUSTED|INSUFFICIENT_CAPACITY")
_FATAL_CODE = re.compile(r"IP_SPACE_EXHAUSTED|PERMISSIONS_ERROR")
_FATAL_MESSAGE = re.compile(
    r"vmExternalIpAccess|Unsupported TPU configuration|[Rr]eservation|have sufficient capacity"
)
SCOPE_REMEDY = (
    "Give the VM the cloud-platform access scope (the default scopes do not reach Compute Engine), "
    "or set GOOGLE_APPLICATION_CREDENTIALS."
)
_BY_REASON: dict[str, type[CloudError]] = {
    # Throttling comes as a 403, like a missing permission.
    "RATELIMITEXCEEDED": Throttled,
    "USERRATELIMITEXCEEDED": Throttled,
    "RESOURCEOPERATIONRATEEXCEEDED": Throttled,
    "RESOURCENOTREADY": Conflict,
    "RESOURCEALREADYEXISTS": Conflict,
    "PERMISSIONSERROR": Denied,
}


class Missing(Refused):
    """There is no such resource."""


class TimedOut(CloudError):
    """A read got no answer in time."""


_BY_STATUS: dict[int, type[CloudError]] = {
    401: Denied,
    403: Denied,
    404: Missing,
    409: Conflict,
    412: Conflict,
    429: Throttled,
}


def launch_error(code: str, message: str) -> LaunchError:
    if _OUT_OF_STOCK.search(code):
        return LaunchError(LaunchFailure.OUT_OF_CAPACITY, code, message)
    over_quota = "QUOTA" in code.upper()
    return LaunchError(LaunchFailure.OVER_QUOTA if over_quota else LaunchFailure.OTHER, code, message)


def is_fatal(error: LaunchError) -> bool:
    """Whether it is known to keep a VM from ever starting."""
    return error.kind is not LaunchFailure.OTHER or bool(
        _FATAL_CODE.search(error.code) or _FATAL_MESSAGE.search(error.message)
    )


def error_for(reason: str) -> type[CloudError] | None:
    """The kit's error for an HTTP error's reason or an operation's code, which differ in spelling."""
    by_kind = {LaunchFailure.OUT_OF_CAPACITY: OutOfCapacity, LaunchFailure.OVER_QUOTA: OverQuota}
    return _BY_REASON.get(reason.upper().replace("_", "")) or by_kind.get(launch_error(reason, "").kind)


@contextmanager
def translated(action: str, *, write: bool = False) -> Iterator[None]:
    """Raise the kit's error for whatever the SDK raises. `action` follows "cannot" in its message."""
    unclear = OutcomeUnknown if write else CloudError
    try:
        yield
    except GoogleAPICallError as error:
        status = int(error.code or 500)
        detail: Any = next(iter(error.errors), None)
        detail = detail if isinstance(detail, dict) else {}
        fallback = Refused if write and 400 <= status < 500 and status not in (408, 499) else unclear
        kind = error_for(detail.get("reason", "")) or _BY_STATUS.get(status, fallback)
        message = detail.get("message") or error.message
        if "insufficient authentication scopes" in error.message.lower():
            message = f"its token lacks a scope. {SCOPE_REMEDY}"
        raise kind(f"cannot {action}: {message}") from error
    except requests.RequestException as error:
        # urllib3 files a refused connection and a failed look-up under this class too.
        unsent = error.args and isinstance(getattr(error.args[0], "reason", None), ConnectTimeoutError)
        kind = CloudError if unsent else unclear
        if not write and isinstance(error, requests.Timeout):
            kind = TimedOut
        raise kind(f"cannot {action}: Compute Engine did not answer ({type(error).__name__})") from error
    except (ParseError, UnicodeDecodeError) as error:
        raise unclear(f"cannot {action}: the reply is not from Compute Engine's API") from error
