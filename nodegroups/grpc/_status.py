"""The kit's errors as gRPC statuses."""

from grpc import StatusCode

from nodegroups import (
    CloudError,
    Conflict,
    Denied,
    OutcomeUnknown,
    OutOfCapacity,
    OverQuota,
    Refused,
    Throttled,
)

ERROR_TRAILER = "nodegroups-error"
"""Names the error's class, since some classes share a code. Other clients ignore it."""

CODES: dict[type[CloudError], StatusCode] = {
    OutOfCapacity: StatusCode.RESOURCE_EXHAUSTED,
    OverQuota: StatusCode.RESOURCE_EXHAUSTED,
    Throttled: StatusCode.RESOURCE_EXHAUSTED,
    Denied: StatusCode.PERMISSION_DENIED,
    Refused: StatusCode.FAILED_PRECONDITION,
    Conflict: StatusCode.ABORTED,
    OutcomeUnknown: StatusCode.UNKNOWN,
    CloudError: StatusCode.UNAVAILABLE,
}
